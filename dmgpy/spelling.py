"""What a misspelt name was probably meant to be."""

import re
import unicodedata
from collections.abc import Iterable
from os.path import commonprefix


def suggestion(name: str, candidates: Iterable[str]) -> str | None:
    """The candidate that `name` nearly is: but for letter case or, from four characters, accents, punctuation or
    one slip (a character added, dropped, changed or swapped with the next)."""
    typed = name.casefold().rstrip(",;")
    letters = _letters(typed)
    misses = []
    for candidate in candidates:
        folded = candidate.casefold()
        if folded == typed:
            misses.append((0, candidate))
        elif max(len(typed), len(folded)) >= 4:
            if letters and letters == _letters(folded):
                misses.append((1, candidate))
            elif _one_slip(typed, folded):
                misses.append((2, candidate))
    return min(misses, key=lambda miss: miss[0])[1] if misses else None


def respelling(name: str, candidates: Iterable[str], otherwise: str) -> str:
    """The remedy for a name that is none of the candidates."""
    meant = suggestion(name, candidates)
    return f"Write {meant} if that is meant" if meant else otherwise


def _letters(name: str) -> str:
    return re.sub(r"[\s._'\"‘’\u0300-\u036f-]", "", unicodedata.normalize("NFKD", name))


def _one_slip(one: str, other: str) -> bool:
    same = len(commonprefix([one, other]))
    a, b = one[same:], other[same:]
    return a[1:] in (b, b[1:]) or a == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:])
