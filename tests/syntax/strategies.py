"""Names and numbers chosen to trip a parser."""

import unicodedata

from hypothesis import strategies as st

_WORDS = ["df", "latent", "cyclic", "ordinal", "variables", "correlated", "true", "free", "NA", "exp", "1", "-0.5"]
_PIECES = [*_WORDS, *'ab_.=<>-#"“” :,(→é数', "->", "<->", ":=", "हिं"]

names = (st.sampled_from(_WORDS) | st.lists(st.sampled_from(_PIECES), min_size=1, max_size=3).map("".join)).map(
    lambda name: unicodedata.normalize("NFC", name)
)
pairs = st.lists(names, min_size=2, max_size=2, unique=True)
numbers = st.floats(allow_nan=False, allow_infinity=False)
positives = st.floats(1e-300, 1e300)
noise = st.lists(st.sampled_from([*_PIECES, *" \n~*+;`?", "=~", "==", "_INT"]), max_size=10).map("".join)
