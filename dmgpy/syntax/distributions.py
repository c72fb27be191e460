"""Distributions as people state them, such as `normal(0, .1)` or `gamma(1, .5)[sd]`, with blavaan's meanings."""

import re
from dataclasses import replace

from dmgpy.errors import InputError, Place, listing
from dmgpy.spelling import respelling
from dmgpy.syntax.parsing import excerpt, number, positive
from dmgpy.syntax.statements import DIRECTED, Distribution

ARGUMENTS = {
    "normal": ("mean", "sd"),
    "student_t": ("df", "location", "scale"),
    "cauchy": ("location", "scale"),
    "half_normal": ("sd",),
    "half_t": ("df", "scale"),
    "half_cauchy": ("scale",),
    "exponential": ("rate",),
    "gamma": ("shape", "rate"),
    "inv_gamma": ("shape", "scale"),
    "lognormal": ("meanlog", "sdlog"),
    "beta": ("a", "b"),
    "lkj": ("eta",),
}
FAMILIES = {
    "coefficient": ("normal",),
    "variance": tuple(family for family in ARGUMENTS if family not in ("beta", "lkj")),
    "correlation": ("beta", "normal"),
    "correlation matrix": ("beta", "normal", "lkj"),
}
CLASSES = {
    **dict.fromkeys(("loadings", "regressions", "intercepts", "means"), "coefficient"),
    **dict.fromkeys(("residuals", "lv.variances"), "variance"),
    "correlations": "correlation matrix",
}
EXPONENTS = {"sd": 0.5, "var": 1.0, "prec": -1.0}
"""The power of the variance that each word in brackets stands for."""
LARGEST = 1e50

_SIGNED = ("mean", "location", "meanlog")
_JAGS = ("dnorm", "dgamma", "dbeta", "dexp", "dt", "dlnorm", "dunif", "dwish")


def subject_of(source: str, arrow: str, target: str) -> str:
    """What an edge's prior is for, as a key of `FAMILIES`."""
    if arrow == DIRECTED:
        return "coefficient"
    return "variance" if source == target else "correlation"


def parse_distribution(text: str, subject: str, place: Place) -> Distribution:
    """Read the prior of a `subject`. As in blavaan, a variance's `gamma` with no brackets is for the precision."""
    found = re.fullmatch(r"\s*([\w.-]+)\s*\(([^()]*)\)\s*(?:\[\s*(\w*)\s*\]\s*)?", text)
    if not found:
        remedy = "Write one such as normal(0, 0.1), gamma(1, 0.5)[sd] or beta(2, 2)"
        raise InputError(f"`{excerpt(text)}` is not a distribution", remedy, place)
    family, words, on = found[1].lower().replace("-", "_"), found[2].split(","), found[3]
    _check_family(family if family in ARGUMENTS else found[1], subject, place)
    names = ARGUMENTS[family]
    if len(words) != len(names) or not all(map(str.strip, words)):
        cause = f"`{excerpt(text)}` has the wrong number of arguments"
        raise InputError(cause, f"Write {family}({', '.join(names)}), with decimal points in the numbers", place)
    arguments = tuple(_argument(word.strip(), name, family, place) for name, word in zip(names, words, strict=True))
    distribution = Distribution(family, arguments)
    if subject != "variance":
        if on is not None:
            raise InputError(f"`[{on}]` stands in the prior of a {subject}", "Remove it: it is for variances", place)
        if subject != "coefficient" and family == "normal" and abs(arguments[0]) > 1:
            cause = f"`{distribution}` is for the correlation, and its mean is beyond 1"
            raise InputError(cause, "Give a mean from -1 to 1", place)
        return distribution
    if on is None and family == "gamma":
        on = "prec"
    if on not in EXPONENTS:
        remedy = f"Write {distribution}[sd] for the standard deviation, or end it in [var] or [prec]"
        raise InputError(f"`{excerpt(text)}` does not say which measure of spread it is for", remedy, place)
    if family in ("normal", "student_t", "cauchy") and arguments[-2] < 0:
        raise InputError(f"`{distribution}` is for a positive quantity", "Centre it at 0 or above", place)
    return replace(distribution, on=on)


def _check_family(family: str, subject: str, place: Place) -> None:
    choices = f"A {subject} takes {listing(FAMILIES[subject], len(ARGUMENTS))}"
    if family in _JAGS:
        remedy = f"Use Stan's names and parameters, in which normal(0, 10) has the standard deviation 10. {choices}"
        raise InputError(f"`{family}` is JAGS's name for a distribution", remedy, place)
    if family not in ARGUMENTS:
        remedy = respelling(family, FAMILIES[subject], choices)
        raise InputError(f"there is no distribution called `{excerpt(family)}`", remedy, place)
    if family == "lkj" and subject == "correlation":
        remedy = "Write the line `prior correlations lkj(2)` or, for this one alone, use beta(2, 2)"
        raise InputError("`lkj` is for whole correlation matrices", remedy, place)
    if family not in FAMILIES[subject]:
        raise InputError(f"`{family}` is not supported as the prior of a {subject}", choices, place)


def _argument(word: str, name: str, family: str, place: Place) -> float:
    what = f"the {name} of `{family}`"
    value = number(word, place) if name in _SIGNED else positive(word, what, place)
    if abs(value) > LARGEST or (name not in _SIGNED and value < 1 / LARGEST):
        raise InputError(f"{what} is {word}", f"Give a size from {1 / LARGEST:g} to {LARGEST:g}", place)
    return value
