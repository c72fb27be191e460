"""A model in several groups: each group's is specified alone, and they are joined as the blocks of one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias, TypeVar

import numpy as np
import pandas as pd

from dmgpy.data import CovarianceData, Data, Missing, as_data, column_names, expand_columns, place, select_columns
from dmgpy.data.categories import level_name
from dmgpy.data.value_labels import value_labels
from dmgpy.errors import InputError, listing
from dmgpy.graphs.variables import mentioned_names
from dmgpy.mixed.model.constraints import solve_constraints
from dmgpy.mixed.model.covariates import Covariates
from dmgpy.mixed.model.definitions import check_definitions
from dmgpy.mixed.model.matching import specify
from dmgpy.mixed.model.moments import block_diagonal
from dmgpy.mixed.model.multiblock.equality import OF_EQUALITY, Equality, apply_equality
from dmgpy.mixed.model.multiblock.joining import join_blocks
from dmgpy.mixed.model.multiblock.levels import specify_levels
from dmgpy.mixed.model.multiblock.occasions import specify_occasions
from dmgpy.mixed.model.parameters import in_block
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.model.statements import Model
from dmgpy.mixed.model.weights import read_weights, weighted_correlations
from dmgpy.syntax import statements as syntax
from dmgpy.syntax.groups import check_groups, statements_in_group
from dmgpy.syntax.levels import has_levels
from dmgpy.syntax.statements import LEVELS, Edge, Statement

Samples: TypeAlias = Data | dict[str, CovarianceData]
"""The data of all the groups: one table, or a matrix for each."""

MOST_VARIABLES = 20_000
"""Over all the groups."""
LEAST_ROWS = 3

_OF_ALL_GROUPS = (*OF_EQUALITY, syntax.Definition)

ColumnLine = TypeVar("ColumnLine", syntax.Group, syntax.Cluster, syntax.Weights)
_ROLES = {
    syntax.Group: ("groups", "For groups by two columns, join their values in a new column"),
    syntax.Cluster: ("clusters", "If one is nested in the other, keep the larger units"),
    syntax.Weights: ("weights", "For two stages of sampling, multiply their weights in a new column"),
}
"""What each line's column gives, and what to do with two such columns."""


def as_samples(data: object, missing: Missing = None) -> Samples:
    """`as_data`, which also takes a dict of matrices by group."""
    if isinstance(data, Mapping) and any(isinstance(matrix, CovarianceData) for matrix in data.values()):
        if not all(isinstance(matrix, CovarianceData) for matrix in data.values()):
            raise InputError("only some of the groups have a matrix", "Give each as CovarianceData(matrix, n)")
        return {str(name): matrix for name, matrix in data.items()}
    return as_data(data, missing)


def column_line(statements: Sequence[Statement], kind: type[ColumnLine]) -> ColumnLine | None:
    """The line that names the column of the groups, the clusters or the weights. There may be only one such column."""
    lines, (what, advice) = [line for line in statements if isinstance(line, kind)], _ROLES[kind]
    for line in lines:
        if line != lines[0]:
            cause = f"the {what} are by both {lines[0].column} and {line.column}"
            raise InputError(cause, f"Keep one. {advice}", line.place)
    return next(iter(lines), None)


def design_lines(statements: Sequence[Statement]) -> dict[str, syntax.Cluster | syntax.Weights]:
    """Those that say how the rows were sampled, under "clusters" and "weights"."""
    lines = column_line(statements, syntax.Cluster), column_line(statements, syntax.Weights)
    return {_ROLES[type(line)][0]: line for line in lines if line}


def row_codes(frame: pd.DataFrame, column: str, what: str) -> tuple[np.ndarray, list[str]]:
    """Each row's group or cluster, as `what` says, numbered in order of first appearance; and their names."""
    codes, values = pd.factorize(select_columns(frame, [column])[0])
    if (lacking := codes < 0).any():
        cause = f"the row has no {what} ({lacking.sum():,} of {len(frame):,} rows have none)"
        remedy = f"Fill in its {what}, or remove the rows that have none"
        raise InputError(cause, remedy, place(frame, int(lacking.argmax()), column))
    labels = value_labels(frame, column)
    names = [labels.get(value) or level_name(value) for value in values]
    if len(set(names)) < len(names):
        names = [level_name(value) for value in values]
    return pd.factorize(np.array(names, dtype=object))[0][codes], list(dict.fromkeys(names))  # 1 and "1" are one


def group_rows(frame: pd.DataFrame, column: str) -> dict[str, np.ndarray]:
    """The positions of each group's rows, with the groups in order of first appearance and named by any value label."""
    codes, names = row_codes(frame, column, "group")
    rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return dict(zip(names, rows, strict=True))


def specify_model(model: Model, data: Samples | None, ignore: str | Sequence[str] | None = None) -> Specification:
    """`specify`, for a model that may have clusters, weights, groups or occasions, and constraints across them."""
    design, weights = design_lines(model.statements), None
    for what, line in design.items():
        _check_design_column(model, what, line, data)
    columns = {what: line.column for what, line in design.items()}
    if columns and isinstance(data, pd.DataFrame):
        ignore = [*expand_columns(ignore, data.columns), *columns.values()]
        if "weights" in columns and not data.empty:
            weights = read_weights(data, columns["weights"])
            data, weights = data[weights > 0], weights[weights > 0]
    specification = _specify_blocks(model, data, ignore)
    specification.cluster, specification.weights = columns.get("clusters"), columns.get("weights")
    specification.skipped = [name for name in specification.skipped if name not in columns.values()]
    if data is not None and (specification.group or weights is not None):
        specification.covariates = _with_block_correlations(specification, data, weights)
    if lines := [line for line in model.statements if isinstance(line, syntax.Constraint)]:
        return replace(specification, planes=solve_constraints(lines, specification.parameters))
    return specification


def _check_design_column(model: Model, what: str, line: syntax.Cluster | syntax.Weights, data: Samples | None) -> None:
    if line.column in (mentions := mentioned_names(model.statements)):
        cause = f"{line.column} marks the {what}, so it cannot be in the model too"
        raise InputError(cause, f"Remove it from the model, or leave out the {what}", mentions[line.column])
    if isinstance(data, pd.DataFrame):
        select_columns(data, [line.column])
    elif data is not None:
        cause = f"the model has {what}, but a covariance matrix has no rows"
        raise InputError(cause, f"Give the table of rows, or leave out the {what}", line.place)


def _specify_blocks(model: Model, data: Samples | None, ignore: str | Sequence[str] | None) -> Specification:
    line, equality = column_line(model.statements, syntax.Group), Equality.of(model.statements)
    if has_levels(model.statements) and not _are_groups_named_as_levels(line, data):
        return specify_levels(model, data, ignore)
    if line is None and not isinstance(data, dict):
        check_groups(model.statements, [])
        if model.occasions:
            return specify_occasions(model, data, ignore, equality)
        equality.check_unused()
        return specify(model, data, ignore)
    if model.occasions:
        raise InputError("the model has both groups and occasions", "Tie the occasions' parameters with labels")

    line = line or syntax.Group("group")
    names, warnings = _group_names(model, line, data)
    check_groups(model.statements, names)
    columns = next(iter(data.values())) if isinstance(data, dict) else data
    if columns is not None and line.column in column_names(columns):
        ignore = [*expand_columns(ignore, columns.columns), line.column]
    parts: dict[str, Specification] = {}
    known: dict[tuple[Statement, ...], Specification] = {}
    common = [statement for statement in model.statements if not isinstance(statement, (syntax.Group, *_OF_ALL_GROUPS))]
    for number, name in enumerate(names, 1):
        alone = model.with_statements(statements_in_group(common, name, number))
        if (key := tuple(alone.statements)) not in known:
            known[key] = specify(alone, columns, ignore)
        parts[name] = known[key]
        if (count := len(names) * len(parts[name].variables)) > MOST_VARIABLES:
            cause = f"the {len(names):,} groups have {count:,} variables in all, and the limit is {MOST_VARIABLES:,}"
            raise InputError(cause, "Merge some groups, or model fewer variables", line.place)

    specification = _join(parts, line.column)
    specification.warnings += warnings
    specification.statements += [line, *(s for s in model.statements if isinstance(s, _OF_ALL_GROUPS))]
    specification.definitions = [s for s in model.statements if isinstance(s, syntax.Definition)]
    apply_equality(specification, equality)
    check_definitions(specification.definitions, {p.label for p in specification.parameters if p.label})
    return specification


def _are_groups_named_as_levels(line: syntax.Group | None, data: Samples | None) -> bool:
    """Whether `@ within` and `@ between` may name groups, as they do where the data have one called so."""
    if line and isinstance(data, pd.DataFrame) and not data.empty:
        return any(name in LEVELS for name in group_rows(data, line.column))
    return isinstance(data, dict) and any(name in LEVELS for name in data)


def _group_names(model: Model, line: syntax.Group, data: Samples | None) -> tuple[list[str], list[str]]:
    """The groups' names, and a warning if there are no rows to take them from."""
    if line.column in (mentions := mentioned_names(model.statements)):
        cause = f"{line.column} divides the rows into groups, so it is constant in each and cannot be in the model"
        raise InputError(cause, "Remove it from the model, or model it in place of the groups", mentions[line.column])
    if isinstance(data, CovarianceData):
        remedy = "Stack a matrix for each group and give their sizes, as in --n 156,145; in Python, give a dict of them"
        raise InputError("the model has groups, but the data are one matrix", remedy, place(data))
    if isinstance(data, dict):
        if len(data) < 2:
            raise InputError("there is a matrix for only one group", "Give two or more, or give that matrix alone")
        return list(data), []
    if data is None or data.empty:
        if data is not None:
            select_columns(data, [line.column])
        groups = [s.group for s in model.statements if isinstance(s, syntax.ParameterStatement)]
        names = list(dict.fromkeys(group for group in groups if isinstance(group, str)))
        count = next((group.count for group in groups if isinstance(group, syntax.Position)), 2)
        names += [f"group {number}" for number in range(len(names) + 1, count + 1)]
        return names, [f"With no rows to show the groups, they are taken to be {listing(names)}."]

    rows, where = group_rows(data, line.column), place(data, None, line.column)
    if len(rows) < 2:
        raise InputError(f"every row is in the group {listing(rows)}", "Leave out the groups", where)
    if small := [f"{name} ({len(members)})" for name, members in rows.items() if len(members) < LEAST_ROWS]:
        cause = f"a group needs at least {LEAST_ROWS} rows, and these have too few: {listing(small)}"
        first = next(members[0] for members in rows.values() if len(members) < LEAST_ROWS)
        remedy = "Check the groups' spelling, merge the small ones, or remove their rows"
        raise InputError(cause, remedy, place(data, int(first), line.column))
    return list(rows), []


def _join(parts: Mapping[str, Specification], column: str) -> Specification:
    """The groups' models side by side, with each variable called `X @ group`."""
    first = next(iter(parts.values()))
    for group, part in parts.items():
        if odd := sorted(set(part.observed) ^ set(first.observed)):
            cause = f"the groups {next(iter(parts))} and {group} differ in whether they model {listing(odd)}"
            raise InputError(cause, f"Give every group the same columns: add the line `variables {' '.join(odd)}`")

    counterparts: dict[str, list[str]] = {}
    for group, part in parts.items():
        for name in part.variables:
            counterparts.setdefault(name, []).append(in_block(name, group))
    return replace(
        join_blocks(parts),
        skipped=[name for name in first.skipped if name != column],
        warnings=[text for text in first.warnings if all(text in part.warnings for part in parts.values())],
        statements=_merged_statements(parts),
        group=column,
        counterparts=counterparts,
    )


def _with_block_correlations(specification: Specification, data: Samples, weights: np.ndarray | None) -> Covariates:
    """The held covariates keep each group's correlations, under any weights."""
    covariates, column = specification.covariates, specification.group
    if covariates.correlation is None:
        return covariates
    names = covariates.coded(covariates.held)
    if isinstance(data, pd.DataFrame):
        values = pd.concat(select_columns(covariates.code(data), names), axis=1).astype(float).to_numpy()
        groups = group_rows(data, column) if column else {"": np.arange(len(data))}
        weights = np.ones(len(data)) if weights is None else weights
        parts = {group: weighted_correlations(values[rows], weights[rows]) for group, rows in groups.items()}
    else:
        matrices = data if isinstance(data, dict) else {"": data}
        parts = {group: given.matrix.loc[names, names].to_numpy() for group, given in matrices.items()}
    joined = block_diagonal([np.nan_to_num(part) for part in parts.values()])
    labels, sd = [in_block(name, group) for group in parts for name in names], np.sqrt(joined.diagonal()).clip(1e-300)
    return replace(covariates, correlation=pd.DataFrame(joined / sd / sd[:, None], labels, labels))


def _merged_statements(parts: Mapping[str, Specification]) -> list[Statement]:
    """The first group's, with each edge that not all groups have given for those that do."""
    first = next(iter(parts.values())).statements
    shared = set(first).intersection(*(part.statements for part in parts.values()))
    merged = [line for line in first if line in shared or not isinstance(line, syntax.ParameterStatement)]
    for group, part in parts.items():
        merged += [replace(s, group=group) for s in part.statements if isinstance(s, Edge) and s not in shared]
    return merged
