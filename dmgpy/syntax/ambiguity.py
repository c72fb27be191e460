"""Texts that read as written for lavaan's `growth()` or `lavaan()`, which `sem()` would turn into another model.

A model's text does not say which function it was written for. Most are for `sem()` or `cfa()`, so only shapes that make
little sense under their defaults count here.
"""

import re
from collections import Counter

from dmgpy.errors import InputError, Place, listing
from dmgpy.syntax.defaults import ParameterTable, Switches
from dmgpy.syntax.terms import Term

_INTERCEPT_FACTOR_NAME = re.compile(r"(?i)(i|icept|intercept)([\W_\d].*)?")


def check_written_for_sem(table: ParameterTable, sem: Switches, used_labels: set[str]) -> None:
    """Refuse a text whose author has not said whose defaults apply, if it looks written for others than `sem`.

    `used_labels` are those that its definitions and constraints name.
    """
    if within := _within_person_components(table):
        cause = "this reads as written for lavaan(), like a random-intercept panel model: sem() would give "
        cause += f"{listing(within, 3)} error variances, where lavaan() fixes them at 0"
        raise _ambiguous(cause, "lavaan", table.places[within[0]])
    if factors := _growth_factors_without_means(table):
        cause = f"this reads as a growth curve for growth(), which frees the means of {listing(factors)} and fixes "
        cause += "the indicators' intercepts at 0, where sem() does the reverse"
        raise _ambiguous(cause, "growth", table.places[factors[0]])
    if _writes_every_variance(table, used_labels) and (added := _added_by_sem(table, sem)):
        cause = "this lists every variance, as a text for lavaan() does, and unlike lavaan(), sem() would "
        cause += listing((f"{'free' if term.value is None else 'fix'} `{term}`" for term in added), 3)
        raise _ambiguous(cause, "lavaan", added[0].place)


def _ambiguous(cause: str, likely: str, place: Place | None) -> InputError:
    remedy = (
        f"Say which function it was written for: add the line `defaults {likely}` or `defaults sem`, or give "
        f'--defaults {likely} (in Python, defaults="{likely}"). The choices are sem, cfa, growth and lavaan'
    )
    if likely == "lavaan":
        remedy += ", with any switches of the call after it, as in `lavaan,int.ov.free`"
    return InputError(cause, remedy, place)


def _random_intercepts(table: ParameterTable) -> list[str]:
    """The latents that load 1 on each of several indicators. The first loading may leave its 1 to the default."""
    found = []
    for latent, loadings in table.loadings.items():
        first, *others = loadings.values()
        if others and first.value in (1, None) and not first.free and all(term.value == 1 for term in others):
            found.append(latent)
    return found


def _within_person_components(table: ParameterTable) -> list[str]:
    """Variables split into a shared factor and a latent that they alone measure, with no error variance given."""
    alone = dict.fromkeys(name for loadings in table.loadings.values() if len(loadings) == 1 for name in loadings)
    split = [name for name in alone if table.n_factors[name] > 1 and not table.is_written(table.variance(name))]
    if any(term.is_covariance and term.value == 0 for term in table.written.values()):
        # Panels of factors are often written for cfa(), with the covariances that it would add fixed at 0.
        split = [name for name in split if name not in table.latents]
    return split if len(split) > 1 else []


def _growth_factors_without_means(table: ParameterTable) -> list[str]:
    """An intercept factor and the slopes on its indicators, unless the text gives their mean structure."""
    slopes_of: dict[str, list[str]] = {}
    for latent, loadings in table.loadings.items():
        if len({abs(term.value) for term in loadings.values() if term.value is not None}) > 1:
            for indicator in loadings:
                slopes_of.setdefault(indicator, []).append(latent)
    for level in _random_intercepts(table):
        occasions = table.loadings[level].keys()
        candidates = dict.fromkeys(slope for name in occasions for slope in slopes_of.get(name, ()))
        slopes = [slope for slope in candidates if table.loadings[slope].keys() <= occasions]
        if slopes or (len(occasions) > 2 and _INTERCEPT_FACTOR_NAME.fullmatch(level)):
            needed = [level, *slopes, *(name for name in occasions if name not in table.latents)]
            if not all(table.is_written(table.intercept(name)) for name in needed):
                return [level, *slopes]
    return []


def _writes_every_variance(table: ParameterTable, used_labels: set[str]) -> bool:
    """Whether the text lists every variance, and several only to free them, which `sem()` would do by itself."""
    variances = [table.variance(name) for name in table.places if name not in table.covariates]
    tying = {label for label, count in Counter(term.label for term in variances).items() if label and count > 1}
    purposeful = tying | used_labels
    needless = [term for term in variances if term.value is None and not term.prior and term.label not in purposeful]
    return len(needless) > 1 and all(map(table.is_written, variances))


def _added_by_sem(table: ParameterTable, sem: Switches) -> list[Term]:
    """The covariances and markers that `sem()` gives the model and `lavaan()` does not."""
    switches = ("auto.cov.lv.x", "auto.cov.y", "auto.fix.first")
    added = [term for term in table.complete(sem).values() if term.added_by in switches]
    # Where nothing else gives a latent its scale, the text relies on the marker of `sem()`.
    for term in added:
        if term.added_by == "auto.fix.first":
            scales = [table.variance(term.left), *table.loadings[term.left].values()]
            if not any(scale.value for scale in scales):
                return []
    return added
