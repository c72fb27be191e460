"""The values that `predict --do` gives to variables."""

import math
import re
from collections.abc import Mapping, Sequence

from dmgpy.data.categories import dummy_names, level_name
from dmgpy.errors import InputError, listing
from dmgpy.mixed.model.parameters import in_block
from dmgpy.mixed.model.ranks import not_ranked
from dmgpy.mixed.model.specification import Specification
from dmgpy.spelling import respelling

Do = Mapping[str, object] | Sequence[str]
"""{"X": 1}, "X=1", "X=1,Z=0" or a list of such texts."""

_BEFORE_A_SETTING = re.compile(r",(?=[^,=]*=)")


def read_settings(do: Do) -> dict[str, str]:
    """Each variable's value, as text."""
    if isinstance(do, Mapping):
        return {name: level_name(value) for name, value in do.items()}
    settings: dict[str, str] = {}
    for part in (part for text in do for part in _BEFORE_A_SETTING.split(text)):
        name, _, value = map(str.strip, part.partition("="))
        if not (name and value):
            raise InputError(f"the intervention {part!r} lacks a variable or a value", "Write it as in X=1")
        if settings.setdefault(name, value) != value:
            raise InputError(f"{name} is set to both {settings[name]} and {value}", "Predict under one at a time")
    return settings


def coded_settings(specification: Specification, settings: Mapping[str, str]) -> dict[str, dict[str, float]]:
    """By block, the number for each of its variables that is set. A categorical covariate's level sets its dummies."""
    covariates = specification.covariates
    categorical, variables = covariates.references, specification.written_names(specification.variables)
    dummies = set(covariates.coded(categorical))
    known = [
        *categorical,
        *(name for name in variables if name not in dummies and name not in covariates.coded_products),
    ]
    latent_responses = specification.written_names(not_ranked(specification))
    numbers: dict[str, float] = {}
    for name, value in settings.items():
        if name not in known:
            remedy = respelling(name, known, f"Its variables are {listing(known)}")
            raise InputError(f"{name} is not a variable of the model, so it cannot be set", remedy)
        if name in latent_responses:
            cause = f"{name} is ordinal: its effects are those of its latent response, which a level does not fix"
            raise InputError(cause, "Fit it as a continuous column, or set another variable")
        if name in categorical:
            numbers |= _dummy_values(name, value, covariates.levels[name])
        else:
            numbers[name] = _number(name, value)
    blocks = {}
    for block in specification.blocks:
        named = {in_block(name, block.name): number for name, number in numbers.items()}
        blocks[block.name] = {name: number for name, number in named.items() if name in block.graph.index}
    return blocks


def _number(name: str, value: str) -> float:
    try:
        number = float(value.replace("−", "-"))
    except ValueError:
        number = math.nan
    if not abs(number) < 1e100:
        raise InputError(f"{name} is set to {value}", "Give a finite number, with a point for decimals")
    return number


def _dummy_values(name: str, value: str, levels: Sequence) -> dict[str, float]:
    names = [level_name(level) for level in levels]
    if value not in names:
        raise InputError(f"{name} has no level {value}", f"Its levels are {listing(names)}")
    return {dummy: float(level == value) for dummy, level in zip(dummy_names(name, levels), names[1:], strict=True)}
