"""The one place that asks how the data are observed."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dmgpy.data import CovarianceData, data_warnings, missing_codes, place
from dmgpy.data.missing import MissingCodes
from dmgpy.errors import InputError, listing
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.multiblock.equality import with_equal_thresholds
from dmgpy.mixed.model.multiblock.groups import Samples, group_rows
from dmgpy.mixed.model.ranks import check_ranks
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.model.weights import read_weights
from dmgpy.mixed.observation.base import Observations
from dmgpy.mixed.observation.design import check_clusters, check_weights, read_clusters
from dmgpy.mixed.observation.gaussian.matrix import CovarianceMatrix
from dmgpy.mixed.observation.gaussian.rows import IncompleteRows, Rows
from dmgpy.mixed.observation.levels.rows import observe_levels
from dmgpy.mixed.observation.ordinal.rows import OrdinalRows
from dmgpy.mixed.observation.products.auxiliary import with_fixed_auxiliary
from dmgpy.mixed.observation.products.equations import lacks_factor
from dmgpy.mixed.observation.products.rows import IncompleteProducts, OrdinalIncompleteProducts
from dmgpy.mixed.observation.ranks.rows import RankedRows
from dmgpy.mixed.observation.sample import Coding, choose_levels


def observe(specification: Specification, data: Samples) -> tuple[Specification, list[Observations]]:
    """The parameter table with the thresholds that the data call for, and each of its blocks' observations."""
    check_ranks(specification, isinstance(data, pd.DataFrame))
    if not isinstance(data, pd.DataFrame):
        return specification, _matrices(specification, data if isinstance(data, dict) else {"": data})
    if specification.has_levels:
        return observe_levels(specification, data)

    lines, kept, weights, warnings = data.iloc[:, :0].copy(), np.arange(len(data)), None, list[str]()
    if specification.weights:
        weights = read_weights(data, specification.weights)
        if len(kept := np.flatnonzero(weights)) < len(data):
            warnings.append(f"Rows of weight 0 were left out: {len(data) - len(kept):,}.")
            data, weights = data.iloc[kept], weights[kept]
    frame, written = specification.covariates.code(data), specification.written_name
    found = choose_levels(with_equal_thresholds(specification), frame, warnings)
    specification = with_equal_thresholds(specification, {name: found[written(name)] for name in specification.ordinal})
    codings = [_coding(specification, block, missing_codes(data)) for block in specification.blocks]
    values = codings[0].values(frame)
    is_empty = np.isnan(values).all(axis=1)
    if empty := int(is_empty.sum()):
        warnings.append(f"Rows with no value in any of the model's columns were left out: {empty:,}.")
    warnings += data_warnings(frame, [name for name in codings[0].written if name not in found])
    groups = group_rows(frame, specification.group) if specification.group else {"": np.arange(len(frame))}
    tables = []
    for block, coding in zip(specification.blocks, codings, strict=True):
        positions = groups[block.name][~is_empty[groups[block.name]]]
        rows = values if len(positions) == len(values) else values[positions]
        _check_products(block, rows, frame)
        if specification.group:
            warnings += _check_group(block, coding, rows, frame, specification.threshold_order.constrained)
        if (lacking := lacks_factor(block, rows)).any():
            if coding.ranked:
                cause = f"a factor of a product is missing (in {lacking.sum():,} rows), which ranks do not allow"
                where = place(frame, int(positions[lacking.argmax()]))
                raise InputError(cause, "Remove those rows, or leave out the ranks", where)
            row_weights = np.ones(len(rows)) if weights is None else weights[positions]
            specification = with_fixed_auxiliary(specification, block, rows, row_weights)
        tables.append((coding, rows, positions))
    if weights is not None:
        weights = weights / weights[np.concatenate([positions for *_, positions in tables])].mean()
    observations: list[Observations] = []
    for block, (coding, rows, positions) in zip(specification.blocks, tables, strict=True):
        kind = _kind(block, coding, rows)
        part: Observations = kind(
            block, coding, rows, kept[positions], lines, None if weights is None else weights[positions]
        )
        if part.intractable and (specification.weights or specification.cluster):
            cause = f"weights and clusters need each row's likelihood, which has no closed form, as {part.intractable}"
            raise InputError(cause, "Remove those rows, or leave out the weights and clusters", place(frame))
        if part.weights is not None:
            if names := listing(part.imputed_categories):
                cause = f"with weights, the missing values of {names} cannot be imputed as categories"
                remedy = "Give the rows that lack them the weight 0, or leave those covariates out"
                raise InputError(cause, remedy, place(frame))
            heaviest = place(frame, int(positions[part.weights.argmax()]), specification.weights)
            warnings += check_weights(part.weights, heaviest, block.name)
        observations.append(part)
    if column := specification.cluster:
        codes, _ = read_clusters(frame.loc[~is_empty, [column]], column)
        for part, (*_, positions) in zip(observations, tables, strict=True):
            part.clusters = codes[np.cumsum(~is_empty)[positions] - 1]
            warnings += check_clusters(part.clusters, frame, column, part.block.name)
    observations[0].warnings = [*warnings, *observations[0].warnings]
    return specification, observations


def _kind(block: Block, coding: Coding, rows: np.ndarray) -> type[Rows]:
    if lacks_factor(block, rows).any():
        return OrdinalIncompleteProducts if coding.levels else IncompleteProducts
    if coding.ranked:
        return RankedRows
    if coding.levels:
        return OrdinalRows
    return IncompleteRows if np.isnan(rows).any() else Rows


def _coding(specification: Specification, block: Block, codes: MissingCodes) -> Coding:
    ranked = tuple(name for name in specification.ranked if name in block.graph.index)
    ordinal = (name for name in block.observed if name in specification.ordinal and name not in ranked)
    levels = {name: list(specification.ordinal[name]) for name in ordinal}
    return Coding(block.observed, levels, specification.covariates, codes, block.name, ranked)


def _matrices(specification: Specification, matrices: dict[str, CovarianceData]) -> list[Observations]:
    first = next(iter(matrices.values()))
    if specification.ordinal:
        names = dict.fromkeys(map(specification.written_name, specification.ordinal))
        cause = f"{listing(names)} cannot be ordinal in a covariance matrix"
        raise InputError(cause, "Give the table of rows", place(first))
    lacking = [group for group, matrix in matrices.items() if matrix.mean is None]
    if lacking and len(lacking) < len(matrices):
        cause = f"some groups' matrices have means, but not that of {listing(lacking)}"
        raise InputError(cause, "Give each a row MEAN, or none", place(first))
    if lacking and (kinds := [kind for kind in specification.equal if kind in ("intercepts", "means")]):
        cause = f"the {listing(kinds)} are to be equal, but the data have no means"
        raise InputError(cause, "Give each matrix a row MEAN, or give the table of rows", place(first))
    return [
        CovarianceMatrix.of_data(block, _coding(specification, block, MissingCodes()), matrices[block.name])
        for block in specification.blocks
    ]


def _check_products(block: Block, rows: np.ndarray, frame: pd.DataFrame) -> None:
    for name in block.products:
        values = rows[:, block.graph.index[name]]
        if len(np.unique(values[~np.isnan(values)])) < 2:
            cause = f"the product {name} does not vary over the rows that have all its factors"
            raise InputError(cause, "Leave it out, or merge the levels that never occur together", place(frame))


def _check_group(block: Block, coding: Coding, rows: np.ndarray, frame: pd.DataFrame, tied: set[str]) -> list[str]:
    """Refuse a group whose rows cannot place one of its parameters. Returns a warning if they are few.

    The variables with `tied` thresholds may lack a level.
    """
    leaving = "Merge the group with another, remove its rows, or leave the column out"
    for name, column, values in zip(block.observed, coding.written, rows.T, strict=True):
        seen, where = np.unique(values[~np.isnan(values)]), place(frame, None, column)
        if not len(seen):
            raise InputError(f"{column} is wholly missing in the group {block.name}", leaving, where)
        if name not in coding.levels and len(seen) == 1:
            raise InputError(
                f"{column} is constant in the group {block.name}: every value is {seen[0]:g}", leaving, where
            )
        empty = [level for code, level in enumerate(coding.levels.get(name, ())) if code not in seen]
        if empty and (name not in tied or len(seen) == 1):
            cause = f"no row of the group {block.name} has {column} at the level {listing(empty)}"
            raise InputError(cause, "Merge that level with the next, or tie the groups with --equal thresholds", where)
    if len(rows) > len(block.observed):
        return []
    return [
        f"The group {block.name} has {len(rows)} rows, too few for {len(block.observed)} columns: the prior, and what "
        "is equal across groups, decide its estimates."
    ]


def from_moments(specification: Specification, moments: Sequence[Moments]) -> list[Observations]:
    """Observations that are no more than each block's moments."""
    return [
        CovarianceMatrix(block, Coding(block.observed, {}, specification.covariates, MissingCodes(), block.name), given)
        for block, given in zip(specification.blocks, moments, strict=True)
    ]
