"""A model of two levels: each level's is specified alone, and they are joined as the blocks `within` and `between`.

A column that both levels name is the sum of a part in each. Its mean is the between part's to model.

For an ordinal column, that sum is its underlying variable. The part within has the thresholds and, by default, an
error variance of 1. The part between is a continuous variable whose intercept is 0 by default.
"""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from dmgpy.data import column_names, expand_columns
from dmgpy.errors import InputError, listing
from dmgpy.graphs.variables import mentioned_names
from dmgpy.mixed.model.covariates import Covariates
from dmgpy.mixed.model.definitions import check_definitions
from dmgpy.mixed.model.matching import share_labels, specify
from dmgpy.mixed.model.multiblock.equality import Equality
from dmgpy.mixed.model.multiblock.joining import join_blocks
from dmgpy.mixed.model.parameters import in_block
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.model.statements import Model
from dmgpy.syntax import statements as syntax
from dmgpy.syntax.levels import has_levels, statements_at_level
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED, LEVELS, Edge, Statement


def specify_levels(model: Model, data: object, ignore: str | Sequence[str] | None) -> Specification:
    """`specify`, for a model that has lines at a level."""
    if not (data is None or isinstance(data, pd.DataFrame)):
        raise InputError("a two-level model cannot be fitted to a covariance matrix", "Give the table of rows")
    _check_supported(model)
    if data is not None and not any(isinstance(line, syntax.Cluster) for line in model.statements):
        remedy = "Name it with --cluster, with `cluster=` in Python, or on a line such as `cluster school`"
        raise InputError("the model has two levels, but no column is named for the rows' clusters", remedy)
    common = [line for line in model.statements if not isinstance(line, syntax.Definition)]
    parts = _specify_parts(model, common, data, ignore)
    within, between = parts.values()
    if ranked := listing(dict.fromkeys([*within.ranked, *between.ranked])):
        cause = f"the rank likelihood of {ranked} is of independent rows, so it cannot have two levels"
        raise InputError(cause, "Transform those columns, as by a logarithm, in place of ranks")
    if not (shared := [name for name in within.observed if name in between.observed]):
        remedy = "Name each outcome at both: in lavaan syntax `y ~~ y` under `level: 2`, or `y <-> y @ between`"
        raise InputError("no column is at both levels, so nothing would make a cluster's rows alike", remedy)

    definitions = [line for line in model.statements if isinstance(line, syntax.Definition)]
    specification = replace(
        join_blocks(parts),
        skipped=[name for name in within.skipped if name in between.skipped],
        covariates=_joined_covariates(parts, shared),
        warnings=list(dict.fromkeys([*within.warnings, *between.warnings])),
        statements=[*_merged_statements(parts), *definitions],
        ordinal={in_block(name, LEVELS[0]): levels for name, levels in within.ordinal.items()}
        | {in_block(name, LEVELS[1]): levels for name, levels in between.ordinal.items() if name not in shared},
        definitions=definitions,
        has_levels=True,
    )
    for part, _ in specification.decomposed:
        intercept = specification.intercept(part)
        if intercept.value is None and not (intercept.free or intercept.label or intercept.prior):
            intercept.value, intercept.by_default = 0.0, True
    share_labels(specification)
    check_definitions(definitions, {p.label for p in specification.parameters if p.label})
    return specification


def describe_levels(specification: Specification) -> str:
    """The line "Levels" of an output: the columns at each."""
    if not specification.has_levels:
        return ""
    within, between = ([*map(specification.written_name, block.observed)] for block in specification.blocks)
    columns = {
        "at both": [name for name in within if name in between],
        "only within": [name for name in within if name not in between],
        "only between": [name for name in between if name not in within],
    }
    lists = "; ".join(f"{listing(names, 30)} {where}" for where, names in columns.items() if names)
    return f"within and between {specification.cluster or 'clusters'}: {lists}"


def is_two_level(statements: Sequence[Statement]) -> bool:
    """Whether `within` and `between` name levels, and not groups."""
    return has_levels(statements) and not any(isinstance(line, syntax.Group) for line in statements)


def check_one_level(statements: Sequence[Statement], what: str, remedy: str) -> None:
    """Refuse a two-level model to `what`, which would take its rows as independent."""
    if is_two_level(statements):
        raise InputError(f"{what} is not available for a two-level model", remedy)


def _check_supported(model: Model) -> None:
    Equality.of(model.statements).check_unused()
    if model.occasions:
        raise InputError("the model has both levels and occasions", "Tie the occasions' parameters with labels")
    for line in model.statements:
        if isinstance(line, syntax.Group):
            cause = "groups are not supported in a two-level model"
            raise InputError(cause, f"Make {line.column} a covariate, or fit each group's rows apart", line.place)
        if isinstance(line, syntax.Weights):
            cause = "a two-level model takes no sampling weights, as it would need them for each level"
            remedy = "Fit one level, with the clusters and the weights, or leave out the weights"
            raise InputError(cause, remedy, line.place)
        if isinstance(line, syntax.Degrees):
            cause = "dmgBayes's prior is not defined for a two-level model"
            raise InputError(cause, "Remove the `df` line, for the default prior", line.place)
        if isinstance(line, syntax.ScalePrior) and not line.fixed:
            cause = "an entry of the prior's scale matrix is not supported in a two-level model"
            raise InputError(cause, "State a distribution, as in `Y <-> Y @ between gamma(1, 0.5)[sd]`", line.place)


def _specify_parts(
    model: Model, statements: list[Statement], data: pd.DataFrame | None, ignore: str | Sequence[str] | None
) -> dict[str, Specification]:
    """A threshold goes to the level that has its column's, wherever it is written."""
    thresholds = [replace(line, group=None) for line in statements if isinstance(line, syntax.Threshold)]
    others = [line for line in statements if not isinstance(line, syntax.Threshold)]
    inner, outer = (statements_at_level(others, level) for level in LEVELS)
    named_within, named_between = mentioned_names(inner), mentioned_names(outer)
    inner += [line for line in thresholds if line.variable in named_within]
    within = _specify_level(model, inner, LEVELS[0], data, ignore)
    outer += [line for line in thresholds if line.variable not in named_within]
    stated = {line.target for line in outer if isinstance(line, Edge) and line.is_variance and line.value is not None}
    effects = [name for name in within.ordinal if name in named_between and name not in stated]
    outer += [Edge(name, BIDIRECTED, name, free=True) for name in effects]
    between = _specify_level(model, outer, LEVELS[1], data, ignore)
    at_both = named_within.keys() & named_between.keys()
    if mixed := sorted(at_both & (within.ordinal.keys() ^ between.ordinal.keys())):
        cause = (
            f"the binary {listing(mixed)} is an ordinal outcome at one level, and an observed covariate at the other"
        )
        raise InputError(cause, "Name it at one level only, or give it a cause at both, or do not list it as ordinal")
    return dict(zip(LEVELS, (within, between), strict=True))


def _specify_level(
    model: Model, statements: list[Statement], level: str, data: pd.DataFrame | None, ignore: str | Sequence[str] | None
) -> Specification:
    alone, named = copy.copy(model), mentioned_names(statements)
    alone.statements = statements
    if not named:
        remedy = f"Name each outcome there, as in `y ~~ y` under `level: {level}`, or `y <-> y @ {level}`"
        raise InputError(f"the model has nothing at the level {level}", remedy)
    if data is not None and not any(isinstance(line, Edge) and line.arrow == DIRECTED for line in statements):
        unnamed = [name for name in column_names(data) if name not in named]  # which such a graph would take in
        ignore = [*expand_columns(ignore, data.columns), *unnamed]
    part = specify(alone, data, ignore)
    if part.products:
        cause = f"the product {listing(part.products)} is not supported in a two-level model"
        raise InputError(cause, "Add it to the data as a column, and name that column")
    if part.covariates.held:
        cause = f"the covariates at the level {level} are too many, or too collinear, for a two-level model"
        raise InputError(cause, "Leave some of them out")
    return part


def _joined_covariates(parts: Mapping[str, Specification], shared: list[str]) -> Covariates:
    """A column at both levels does not count as free: how its variance divides is a result."""
    within, between = (part.covariates for part in parts.values())
    return Covariates(
        within.levels | between.levels,
        free=[name for name in dict.fromkeys([*within.free, *between.free]) if name not in shared],
        apart=list(dict.fromkeys([*within.apart, *between.apart])),
        predictors=list(dict.fromkeys([*within.predictors, *between.predictors])),
    )


def _merged_statements(parts: Mapping[str, Specification]) -> list[Statement]:
    """Each line about a parameter with its level, the others once, and one record of what the defaults added."""
    merged: list[Statement] = []
    added: list[Edge] = []
    for level, part in parts.items():
        for line in part.statements:
            if isinstance(line, syntax.ParameterStatement):
                merged.append(replace(line, group=level))
            elif isinstance(line, syntax.AppliedDefaults):
                added += [replace(edge, group=level) for edge in line.added]
            elif line not in merged:
                merged.append(line)
    defaults = next(iter(parts.values())).defaults
    return [*merged, replace(defaults, added=tuple(added))] if defaults else merged
