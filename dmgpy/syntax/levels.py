"""What a text says of two levels: `level: 1`, `@ between`, and the statements that hold at one level."""

from collections.abc import Sequence
from dataclasses import replace

from dmgpy.errors import InputError, Place
from dmgpy.syntax.groups import statements_in_group
from dmgpy.syntax.parsing import excerpt
from dmgpy.syntax.statements import (
    BIDIRECTED,
    INTERCEPT,
    LEVELS,
    CoefficientPrior,
    DistributionPrior,
    Edge,
    Independent,
    Latents,
    Ordinals,
    ParameterStatement,
    ScalePrior,
    Statement,
    Variables,
)

_PRIORS = (CoefficientPrior, DistributionPrior, ScalePrior)
_LISTS = (Variables, Latents, Ordinals, Independent)


def parse_level(word: str, place: Place) -> str:
    """What follows `level:`."""
    levels = {"1": "within", "2": "between", "within": "within", "between": "between"}
    if word.lower() not in levels:
        remedy = "There can be two: write `level: 1` (or within) and `level: 2` (or between), each alone on its line"
        raise InputError(f"there is no level called `{excerpt(word)}`", remedy, place)
    return levels[word.lower()]


def has_levels(statements: Sequence[Statement]) -> bool:
    return any(isinstance(line, ParameterStatement) and line.group in LEVELS for line in statements)


def statements_at_level(statements: Sequence[Statement], level: str) -> list[Statement]:
    """Those of one level, as the statements of a model with no levels.

    An edge with no level is at both. A prior, or a name on a line such as `latent`, is left out only if it is about
    what the other level alone has.
    """
    for line in statements:
        if isinstance(line, ParameterStatement) and line.group not in (None, *LEVELS):
            cause = "this line is about a group, and a two-level model has none"
            raise InputError(cause, "Give it one setting, and `@ within` or `@ between` for a level", line.place)
    by_level = {name: statements_in_group(statements, name, 0) for name in LEVELS}
    contents = {name: _contents(lines) for name, lines in by_level.items()}
    elsewhere = set().union(*contents.values()) - contents[level]
    chosen: list[Statement] = []
    for line in by_level[level]:
        if isinstance(line, _LISTS):
            if names := tuple(name for name in line.names if name not in elsewhere):
                chosen.append(replace(line, names=names))
        elif not (isinstance(line, _PRIORS) and line in statements and _parameter(line) in elsewhere):
            chosen.append(line)
    return chosen


def _parameter(line: Edge | CoefficientPrior | DistributionPrior | ScalePrior) -> object:
    """A variance or an intercept goes with its variable."""
    if line.source in (line.target, INTERCEPT):
        return line.target
    return frozenset((line.source, line.target)) if line.arrow == BIDIRECTED else (line.source, line.target)


def _contents(statements: Sequence[Statement]) -> set[object]:
    """The variables and the edges."""
    edges = [line for line in statements if isinstance(line, Edge)]
    return {item for edge in edges for item in (edge.source, edge.target, _parameter(edge))} - {INTERCEPT}
