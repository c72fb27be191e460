"""Rows in clusters, as the observations of a two-level model's blocks."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NoReturn

import numpy as np
import pandas as pd

from dmgpy.data import data_warnings, missing_codes, place
from dmgpy.errors import InputError, Unavailable
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.multiblock.groups import row_codes
from dmgpy.mixed.model.parameters import without_block
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.observation.base import Observations
from dmgpy.mixed.observation.categories import incomplete_factors
from dmgpy.mixed.observation.cluster_densities import ClusterDensities
from dmgpy.mixed.observation.cluster_moments import cluster_moments
from dmgpy.mixed.observation.continuous import IncompleteRows, Rows
from dmgpy.mixed.observation.sample import Coding, sample_moments
from dmgpy.tables import counted

if TYPE_CHECKING:
    from dmgpy.mixed.observation.fit_check import FitCheck
    from dmgpy.mixed.observation.likelihood import Likelihood
    from dmgpy.mixed.observation.two_level import TwoLevelLikelihood

LEAST_CLUSTERS, FEW_CLUSTERS = 5, 20
NEGLIGIBLE = 1e-6
"""A spread of this share of a column's is rounding."""


def observe_levels(specification: Specification, data: pd.DataFrame) -> list[Observations]:
    """The observations within and between, from a table whose columns vary as their levels require."""
    frame, column, blocks = specification.covariates.code(data), specification.cluster or "", specification.blocks
    codings = [Coding(b.observed, {}, specification.covariates, missing_codes(data), b.name) for b in blocks]
    inner, outer = (coding.written for coding in codings)
    names = list(dict.fromkeys([*inner, *outer]))
    values = Coding(names, {}, specification.covariates, missing_codes(data)).values(frame)
    kept, warnings = np.flatnonzero(~np.isnan(values).all(axis=1)), data_warnings(frame, names)
    if empty := len(values) - len(kept):
        warnings.append(f"Rows with no value in any of the model's columns were left out: {empty:,}.")
    values, (cluster, labels) = values[kept], _cluster_numbers(frame, column, kept)
    sums, counts = (_cluster_sums(part, cluster) for part in (np.nan_to_num(values), ~np.isnan(values)))
    means = np.where(counts, sums / counts.clip(1), np.nan)
    deviations = values - means[cluster]
    _check_variation(np.nan_to_num(deviations), means, names, inner, outer, frame, kept)

    p, at, lines = len(inner), [names.index(name) for name in outer], frame.iloc[:, :0].copy()
    shared = np.array([(j, k) for k, j in enumerate(at) if j < p]).T
    tables = [
        _table(blocks[0], codings[0], values[:, :p], kept, lines),
        _table(blocks[1], codings[1], means[:, at], kept[np.unique(cluster, return_index=True)[1]], lines),
    ]
    parts, seen = values[:, :p].copy(), counts[:, shared[0]]
    parts[:, shared[0]] = deviations[:, shared[0]] * np.sqrt((seen.sum(axis=0) - 1) / (seen - 1).clip(0).sum(axis=0))
    sample = cluster_moments(values[:, :p], cluster, means[:, at], shared)
    moments = [replace(sample_moments(parts), clusters=sample), tables[1].moments]
    both = BothLevels(tables, moments, cluster, labels)
    within, between = LevelRows(0, both), LevelRows(1, both)
    within.warnings = warnings
    if len(means) < max(FEW_CLUSTERS, len(outer) + 1):
        between.warnings.append(
            f"There are only {len(means)} clusters. The prior matters to the estimates between them, and maximum "
            "likelihood's standard errors there are too small."
        )
    return [within, between]


def _cluster_sums(values: np.ndarray, cluster: np.ndarray) -> np.ndarray:
    return np.column_stack([np.bincount(cluster, column) for column in values.T])


def _table(block: Block, coding: Coding, values: np.ndarray, positions: np.ndarray, lines: pd.DataFrame) -> Rows:
    """One level's values, as if they were independent rows."""
    for factor in incomplete_factors(block, coding.covariates, values, values):
        column = factor.columns[0]
        cause = "the category is missing, and a two-level model cannot impute a binary or categorical covariate"
        where = place(lines, int(positions[np.isnan(values[:, column]).argmax()]))
        raise InputError(f"in {coding.written[column]}, {cause}", "Fill it in, or remove such rows", where)
    return (IncompleteRows if np.isnan(values).any() else Rows)(block, coding, values, positions, lines)


def _cluster_numbers(frame: pd.DataFrame, column: str, kept: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Those of the `kept` rows, and the clusters' names."""
    codes, names = row_codes(frame, column, "cluster")
    (cluster, used), where = pd.factorize(codes[kept]), place(frame, None, column)
    if (count := cluster.max() + 1) < LEAST_CLUSTERS:
        cause = f"a two-level model needs at least {LEAST_CLUSTERS} clusters, and the rows are in {count}"
        raise InputError(cause, "Fit one level, with so few as groups (--group) or as a covariate", where)
    if count == len(cluster):
        cause = "every cluster has one row, so nothing tells the two levels apart"
        raise InputError(cause, "Name the column that the rows of a cluster share, or fit one level", where)
    return cluster, [names[code] for code in used]


def _check_variation(
    deviations: np.ndarray,
    means: np.ndarray,
    names: list[str],
    inner: list[str],
    outer: list[str],
    frame: pd.DataFrame,
    kept: np.ndarray,
) -> None:
    spreads = np.nanmax(means, axis=0) - np.nanmin(means, axis=0)
    for name, within, between in zip(names, np.abs(deviations).T, spreads, strict=True):
        rounding, where = NEGLIGIBLE * (within.max() + between), place(frame, None, name)
        if name not in inner and within.max() > rounding:
            cause = f"{name} is only at the level between, but it varies within this row's cluster"
            remedy = "Correct the value, name the column at the level within too, or use its clusters' means"
            raise InputError(cause, remedy, place(frame, int(kept[within.argmax()]), name))
        if name in inner and within.max() <= rounding:
            cause = f"{name} is constant in each cluster, so it has no variance at the level within"
            raise InputError(cause, "Name it only at the level between", where)
        if name in outer and between <= rounding:
            cause = f"{name} has the same mean in every cluster, so it has no variance at the level between"
            raise InputError(cause, "Name it only at the level within, or use its values before centring", where)


def _refuse(what: str) -> NoReturn:
    cause = f"{what} are not available for a two-level model"
    remedy = "Use `fit` to test it, `compare` to judge its predictions, and in Python `cluster_scores` for its clusters"
    raise InputError(cause, remedy)


@dataclass(frozen=True)
class BothLevels:
    """What the two levels share. Their `tables` are the rows and the clusters' means, and `moments` their rough ones.
    `cluster` is each row's, among `names`."""

    tables: list[Rows]
    moments: list[Moments]
    cluster: np.ndarray
    names: list[str]

    @property
    def blocks(self) -> list[Block]:
        return [table.block for table in self.tables]

    @cached_property
    def likelihood(self) -> TwoLevelLikelihood:
        from dmgpy.mixed.observation.two_level import TwoLevelLikelihood

        return TwoLevelLikelihood(self.moments)


class LevelRows(Observations):
    """Level k of two.

    The likelihood is no product over the levels. It belongs to the level within, whose `likelihood_blocks` are both.
    """

    information = "observed"

    def __init__(self, k: int, both: BothLevels) -> None:
        self._k, self._both, self._table, self._sizes = k, both, both.tables[k], np.bincount(both.cluster)
        super().__init__(self._table.block, self._table.coding, replace(both.moments[k], sufficient=False))
        self._blocks = [] if k else both.blocks
        other = set(both.tables[1 - k].coding.written)
        self._parts = {name for name in self.block.observed if without_block(name, self.block.name) in other}

    @property
    def counts(self) -> np.ndarray:
        return self.moments.counts

    @property
    def n_missing(self) -> int:
        """A cluster effect is no value of the table."""
        lacking = zip(self.block.observed, self.moments.n - self.counts, strict=True)
        return sum(int(count) for name, count in lacking if self._blocks or name not in self._parts)

    def _listwise(self, columns: list[int]) -> tuple[int, np.ndarray]:
        rows = self._table.values[:, columns]
        rows = rows[~np.isnan(rows).any(axis=1)]
        if len(rows) < 3 or len(columns) < 2 or not np.ptp(rows, axis=0).all():
            return 0, np.eye(len(columns))
        return super()._listwise(columns) if len(rows) == self.moments.n else (len(rows), np.cov(rows.T))

    @property
    def dummies(self) -> dict[str, float]:
        return {name: distance for name, distance in self._table.dummies.items() if name not in self._parts}

    def facts(self) -> dict[str, str]:
        sizes = " to ".join(f"{size:,}" for size in np.unique([self._sizes.min(), self._sizes.max()]))
        missing = f", with {counted(self.n_missing, 'missing value')}" if self.n_missing else ""
        return {"Rows": f"{self._sizes.sum():,}, in {len(self._sizes):,} clusters of {sizes}{missing}", "Ordinal": ""}

    def described(self) -> tuple[Observations, str]:
        return self._table, ", over the rows" if self.moments.clusters else ", over the clusters' means"

    def sample_statistics(self) -> dict[tuple[str, str], float]:
        return {key: value for key, value in super().sample_statistics().items() if key[0] not in self._parts}

    def restricted(self, block: Block) -> Observations:
        """As independent rows, which only the columns at this level alone are. The others serve to `match`."""
        return self._table.restricted(block)

    def rows_showing(self, names: list[str]) -> np.ndarray:
        return self._table.rows_showing(names)

    def match(self, other: Observations, both: str) -> np.ndarray:
        return self._table.match(other.restricted(other.block), both)

    @property
    def likelihood_blocks(self) -> list[Block]:
        return self._blocks

    def loglik(self, mean: np.ndarray, covariance: np.ndarray) -> float:
        p = len(self.block.observed)
        implied = [(mean[None, part], covariance[None, part, part]) for part in (slice(p), slice(p, None))]
        return float(self._both.likelihood.logliks(implied)[0])

    def chi_square(self, mean: np.ndarray, covariance: np.ndarray) -> float:
        return max(2 * (self._both.likelihood.saturated.loglik - self.loglik(mean, covariance)), 0.0)

    @property
    def check_work(self) -> float:
        sample = self.moments.clusters
        return 5 * len(self.block.observed) ** 2 + (sample.means.size + sample.pooled.size if sample else 0)

    def check_fit(self, draws: np.ndarray, centre: np.ndarray, rng: np.random.Generator) -> FitCheck:
        from dmgpy.mixed.observation.level_check import LevelCheck

        return LevelCheck(self._k, self._both.blocks, self._both.likelihood, draws, centre, rng)

    @cached_property
    def likelihood(self) -> Likelihood:
        raise Unavailable("the likelihood of a two-level model is no product over its rows")

    def complete_moments(self, purpose: str, other_remedy: str) -> NoReturn:
        raise InputError(f"{purpose} needs independent rows, and the model has two levels", "Fit one level")

    def rows(self, purpose: str) -> NoReturn:
        _refuse(purpose)

    def training_densities(self, part: slice | np.ndarray = slice(None)) -> NoReturn:
        raise Unavailable("the rows of a two-level model are not independent, so none can be left out alone")

    def cluster_densities(self, given: Collection[str] = ()) -> ClusterDensities:
        both = self._both
        assert both.moments[0].clusters
        tables, shared = [table.values for table in both.tables], both.moments[0].clusters.shared
        return ClusterDensities(both.blocks, tables, both.cluster, both.names, shared, given)

    def as_rows(self, table: object, missing: object = None) -> NoReturn:
        _refuse("predictions and densities for new rows")

    def replicate(self, draws: np.ndarray, rng: np.random.Generator) -> NoReturn:
        _refuse("replicated rows")

    def simulated(self, values: np.ndarray, draws: np.ndarray) -> NoReturn:
        _refuse("simulated rows")
