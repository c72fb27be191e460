"""The moderators of a model with products, and the values at which `effects` sets them."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from dmgpy.data.categories import level_name
from dmgpy.errors import InputError, listing
from dmgpy.mixed.model.parameters import in_block
from dmgpy.mixed.observation.base import Observations
from dmgpy.mixed.problem import Problem
from dmgpy.spelling import respelling
from dmgpy.tables import number

At: TypeAlias = str | Sequence[str] | Mapping[str, Any] | None
Point = dict[str, float]
"""Values of factors."""

MOST_VALUES = 50
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?"
_EXAMPLE = "as in z=2.5,4 or z=-1sd,mean,+1sd"


@dataclass(frozen=True)
class Moderator:
    """`points` are the values to show, by their labels. `span` is its range in the data, unless it has only levels."""

    name: str
    block: str
    points: dict[str, Point]
    span: tuple[float, float] | None

    @property
    def variable(self) -> str:
        return in_block(self.name, self.block)

    @property
    def columns(self) -> list[str]:
        """The variable itself, or its dummies."""
        return list(next(iter(self.points.values())))


def factor_means(problem: Problem) -> Point:
    """Over the rows of each factor's block that have it."""
    means: Point = {}
    for observations in problem.observations:
        for factors in observations.block.products.values():
            means |= {name: observations.sample_statistics()[name, "mean"] for name in factors}
    return means


def choose_moderators(problem: Problem, at: At, sources: Collection[str], warnings: list[str]) -> list[Moderator]:
    """Those that `at` names. Without it, all of each product's factors but the one whose effect they moderate: one of
    the `sources`, or else a mediator, or else the first."""
    specification, asked = problem.specification, _read(at)
    covariates, first = specification.covariates, specification.blocks[0]
    factors = list(dict.fromkeys(factor for factors in covariates.products.values() for factor in factors))
    for name in asked:
        if not factors:
            remedy = f"Add a product, as in `x:{name} -> y` or `y ~ x + {name} + x:{name}`, and run again"
            raise InputError(f"the model has no product, so no effect depends on {name}", remedy)
        if name not in factors:
            remedy = respelling(name, factors, f"Choose among {listing(factors)}")
            raise InputError(f"{name} is in no product, so no effect depends on it", remedy)

    def priority(factor: str) -> tuple[bool, bool]:
        """Whether it is a source, and whether it is a mediator."""
        variable = in_block(covariates.coded([factor])[0], first.name)
        is_source = factor in specification.written_names(sources) or variable in sources
        return is_source, variable not in first.exogenous

    if not asked:
        for written in covariates.products.values():
            others = list(written)
            others.remove(max(written, key=priority))
            asked |= {name: [] for name in others}
    return [
        _moderator(block, name, covariates.levels.get(name), words, warnings)
        for block in problem.observations
        for name, words in asked.items()
    ]


def _read(at: At) -> dict[str, list[str]]:
    """Each moderator's values, as words."""
    if at is None:
        return {}
    if isinstance(at, Mapping):
        given = [(str(name), values) for name, values in at.items()]
    else:
        parts = (str(text).partition("=") for text in ([at] if isinstance(at, str) else at))
        given = [(name, values) for name, _, values in parts]
    asked: dict[str, list[str]] = {}
    for name, values in given:
        words = asked.setdefault(name.strip(), [])
        if values is None:
            continue
        listed = values.split(",") if isinstance(values, str) else np.ravel(values).tolist()
        words += filter(None, (level_name(value).strip() for value in listed))
        if len(words) > MOST_VALUES:
            raise InputError(f"{name} is given {len(words):,} values", f"Give at most {MOST_VALUES}")
    return asked


def _moderator(
    observations: Observations, name: str, levels: list | None, words: list[str], warnings: list[str]
) -> Moderator:
    block = observations.block.name
    if levels:
        names = [level_name(level) for level in levels]
        dummies = [in_block(dummy, block) for dummy in observations.coding.covariates.coded([name])]
        if word := next((word for word in words if word not in names), None):
            raise InputError(f"{name} has no level {word}", respelling(word, names, f"Choose among {listing(names)}"))
        codes = dict(zip(names, np.eye(len(names))[:, 1:].tolist(), strict=True))
        return Moderator(name, block, {w: dict(zip(dummies, codes[w], strict=True)) for w in words or names}, None)

    variable = in_block(name, block)
    column = observations.rows("products")[variable].dropna()
    low, high, is_binary = float(column.min()), float(column.max()), column.nunique() == 2
    moments = [observations.sample_statistics()[variable, what] for what in ("mean", "sd")]
    if words:
        values = _values(name, words, *moments)
    elif is_binary:
        values = {level_name(low): low, level_name(high): high}
    else:
        below, mean, above = _values(name, ["-1sd", "mean", "+1sd"], *moments).items()
        first = below if below[1] >= low else (f"{low:.4g} (least)", low)
        values = dict([first, mean, above if above[1] <= high else (f"{high:.4g} (greatest)", high)])
    if outside := [label for label, value in values.items() if not low <= value <= high]:
        warnings.append(f"{variable} runs from {low:g} to {high:g}, so effects at {listing(outside)} are extrapolated.")
    points = {label: {variable: value} for label, value in values.items()}
    return Moderator(name, block, points, None if is_binary else (low, high))


def _values(name: str, words: list[str], mean: float, sd: float) -> dict[str, float]:
    """By label. Beside values in standard deviations, 0 is the mean."""
    values, has_sd = {}, any(word.lower().endswith("sd") for word in words)
    for word in words:
        text = word.lower().replace("−", "-").replace(" ", "")
        if text == "mean" or (has_sd and text == "0"):
            text = "0sd"
        if not (match := re.fullmatch(f"({_NUMBER})(sd)?", text)):
            raise InputError(f"the value {word!r} of {name} cannot be read", f"Give numbers or sds, {_EXAMPLE}")
        amount = float(match[1])
        if match[2]:
            value = mean + amount * sd
            values[f"{number(value, sd)} ({f'{amount:+g} sd' if amount else 'mean'})"] = value
        else:
            values[level_name(amount)] = amount
    return values
