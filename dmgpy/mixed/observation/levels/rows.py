"""Rows in clusters, as the observations of a two-level model's blocks."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NoReturn

import numpy as np
import pandas as pd

from dmgpy.data import Missing, data_warnings, missing_codes, place
from dmgpy.errors import InputError, Unavailable
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.parameters import without_block
from dmgpy.mixed.model.prior.default import ORDINAL_SPREAD
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.observation.base import Observations
from dmgpy.mixed.observation.design import read_clusters
from dmgpy.mixed.observation.gaussian.rows import IncompleteRows, Rows
from dmgpy.mixed.observation.levels.both import NO_LIKELIHOOD, BothLevels
from dmgpy.mixed.observation.levels.moments import cluster_moments
from dmgpy.mixed.observation.levels.table import (
    NEGLIGIBLE,
    ClusteredTable,
    cluster_means,
    cluster_sums,
    clustered_table,
)
from dmgpy.mixed.observation.ordinal.rows import OrdinalRows
from dmgpy.mixed.observation.sample import Coding, choose_levels, listwise_covariance, normal_scores, sample_moments

if TYPE_CHECKING:
    from dmgpy.mixed.observation.fit_check import FitCheck
    from dmgpy.mixed.observation.levels.densities import ClusterDensities
    from dmgpy.mixed.observation.levels.scores import ClusterScores
    from dmgpy.mixed.observation.row_densities import RowDensities
    from dmgpy.mixed.target.density import Target

LEAST_CLUSTERS, FEW_CLUSTERS = 5, 20
CENTRED = 0.01
"""A mean square between clusters under this share of that within is the rounding of a centred column. Sampling alone
would make the two about equal."""


def observe_levels(specification: Specification, data: pd.DataFrame) -> tuple[Specification, list[Observations]]:
    """`observe`, for a table whose columns vary as their levels require."""
    frame, column, warnings = specification.covariates.code(data), specification.cluster or "", list[str]()
    found, written = choose_levels(specification, frame, warnings), specification.written_name
    ordinal = {name: found[written(name)] for name in specification.ordinal}
    specification = specification.with_thresholds(ordinal)
    blocks = specification.blocks
    coding = Coding(specification.written_columns, found, specification.covariates, missing_codes(data))
    codings = [
        replace(coding, columns=b.observed, levels={n: ordinal[n] for n in b.observed if n in ordinal}, block=b.name)
        for b in blocks
    ]
    values = coding.values(frame)
    warnings += data_warnings(frame, [name for name in coding.columns if name not in found])
    kept, lines = np.flatnonzero(~np.isnan(values).all(axis=1)), frame.iloc[:, :0].copy()
    if empty := len(values) - len(kept):
        warnings.append(f"Rows with no value in any of the model's columns were left out: {empty:,}.")
    cluster, names = _cluster_numbers(frame, column, kept)
    table = clustered_table(values[kept], [level.written for level in codings], cluster, names, lines.iloc[kept])
    _check_variation(table, codings[0].written, frame)
    parts, between = _rough_parts(table, [name in ordinal for name in blocks[0].observed])
    separate = [
        _as_independent(blocks[0], codings[0], table.within, kept, lines),
        _as_independent(blocks[1], codings[1], between, kept[np.unique(cluster, return_index=True)[1]], lines),
    ]
    if ordinal:  # a chain fills in all the values, and gives the statistics anew at each step
        completed = np.nan_to_num(table.within), cluster, np.nan_to_num(between)
        sample = cluster_moments(*completed, table.shared, compress=False)
    else:
        sample = cluster_moments(table.within, cluster, table.between, table.shared)
    moments = [replace(sample_moments(parts), clusters=sample), separate[1].moments]
    both = BothLevels(table, coding, column, separate, moments)
    both.check_categories(table, lines.iloc[kept])
    levels: list[Observations] = [LevelRows(0, both), LevelRows(1, both)]
    levels[0].warnings = warnings
    if len(names) < max(FEW_CLUSTERS, between.shape[1] + 1):
        levels[1].warnings.append(
            f"There are only {len(names)} clusters. The prior matters to the estimates between them, and maximum "
            "likelihood's standard errors there are too small."
        )
    return specification, levels


def _rough_parts(table: ClusteredTable, is_ordinal: list[bool]) -> tuple[np.ndarray, np.ndarray]:
    """The columns within and between, with each shared one split into its clusters' means and the rest.

    An ordinal column stands as its normal scores, in units that give the rest the `ORDINAL_SPREAD` of the prior.
    """
    (inner, outer), parts, between = table.shared, table.within.copy(), table.between.copy()
    for column in (parts[:, j] for j in np.flatnonzero(is_ordinal)):
        column[~np.isnan(column)] = normal_scores(column[~np.isnan(column)].astype(int))[0]
    means, seen = cluster_means(parts[:, inner], table.cluster), cluster_sums(~np.isnan(parts[:, inner]), table.cluster)
    parts[:, inner] -= means[table.cluster]
    parts[:, inner] *= np.sqrt((seen.sum(axis=0) - 1) / (seen - 1).clip(0).sum(axis=0))
    underlying = (means - np.nanmean(means, axis=0)) * ORDINAL_SPREAD / np.nanstd(parts[:, inner], axis=0)
    between[:, outer] = np.where(np.array(is_ordinal)[inner], underlying, means)
    return parts, between


def _as_independent(
    block: Block, coding: Coding, values: np.ndarray, positions: np.ndarray, lines: pd.DataFrame
) -> Rows:
    kind = OrdinalRows if coding.levels else IncompleteRows if np.isnan(values).any() else Rows
    return kind(block, coding, values, positions, lines)


def _cluster_numbers(frame: pd.DataFrame, column: str, kept: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Those of the `kept` rows, and the clusters' names."""
    codes, names = read_clusters(frame, column)
    (cluster, used), where = pd.factorize(codes[kept]), place(frame, None, column)
    if (count := cluster.max() + 1) < LEAST_CLUSTERS:
        cause = f"a two-level model needs at least {LEAST_CLUSTERS} clusters, and the rows are in {count}"
        raise InputError(cause, "Fit one level, with so few as groups (--group) or as a covariate", where)
    if count == len(cluster):
        cause = "every cluster has one row, so nothing tells the two levels apart"
        raise InputError(cause, "Name the column that the rows of a cluster share, or fit one level", where)
    return cluster, [names[code] for code in used]


def _check_variation(table: ClusteredTable, names: list[str], frame: pd.DataFrame) -> None:
    """Of the columns within, which have these `names`."""
    means = cluster_means(table.within, table.cluster)
    deviations, shared = np.nan_to_num(table.within - means[table.cluster]), table.shared[0]
    spreads = np.nanmax(means, axis=0) - np.nanmin(means, axis=0)
    for j, (name, within, between) in enumerate(zip(names, np.abs(deviations).max(axis=0), spreads, strict=True)):
        where = place(frame, None, name)
        if within <= NEGLIGIBLE * (within + between):
            cause = f"{name} is constant in each cluster, so it has no variance at the level within"
            raise InputError(cause, "Name it only at the level between", where)
        if j in shared and _is_centred(table.within[:, j], means[:, j], table.cluster):
            cause = f"{name} has the same mean in every cluster, so it has no variance at the level between"
            raise InputError(cause, "Name it only at the level within, or use its values before centring", where)


def _is_centred(values: np.ndarray, means: np.ndarray, cluster: np.ndarray) -> bool:
    """Whether a column's cluster `means` are alike, by the F ratio of its analysis of variance."""
    is_seen, count = ~np.isnan(values), np.count_nonzero(~np.isnan(means))
    fitted = means[cluster[is_seen]]
    between, within = fitted.var() / max(count - 1, 1), np.var(values[is_seen] - fitted) / (len(fitted) - count)
    return bool(between < CENTRED * within)


class LevelRows(Observations):
    """Level k of two.

    The likelihood is no product over the levels. It belongs to the level within, whose `likelihood_blocks` are both.
    """

    information = "observed"

    def __init__(self, k: int, both: BothLevels) -> None:
        self._k, self._both, self._separate, self._sizes = k, both, both.separate[k], both.table.sizes
        super().__init__(self._separate.block, self._separate.coding, replace(both.moments[k], sufficient=False))
        self._blocks = [] if k else both.blocks
        other = set(both.separate[1 - k].coding.written)
        self._parts = {name for name in self.block.observed if without_block(name, self.block.name) in other}

    @property
    def counts(self) -> np.ndarray:
        return self.moments.counts

    @property
    def n_missing(self) -> int:
        """A cluster effect is no value of the table."""
        lacking = zip(self.block.observed, self.moments.n - self.counts, strict=True)
        return sum(int(count) for name, count in lacking if self._k == 0 or name not in self._parts)

    def _listwise(self, columns: list[int]) -> tuple[int, np.ndarray]:
        n, covariance = listwise_covariance(self._separate.values[:, columns])
        return super()._listwise(columns) if n == self.moments.n else (n, covariance)

    @property
    def cluster_sizes(self) -> list[int]:
        return self._sizes.tolist()

    @property
    def dummies(self) -> dict[str, float]:
        return {name: distance for name, distance in self._separate.dummies.items() if name not in self._parts}

    def facts(self) -> dict[str, str]:
        sizes = " to ".join(f"{size:,}" for size in np.unique([self._sizes.min(), self._sizes.max()]))
        rows = f"{self._sizes.sum():,}, in {len(self._sizes):,} clusters of {sizes}{self._with_missing}"
        ordinal = (level.facts()["Ordinal"] for level in self._both.separate)
        return {"Rows": rows, "Ordinal": ", ".join(filter(None, ordinal))}

    def described(self) -> tuple[Observations, str]:
        return self._separate, ", over the rows" if self.moments.clusters else ", over the clusters' means"

    def sample_statistics(self) -> dict[tuple[str, str], float]:
        return {key: value for key, value in super().sample_statistics().items() if key[0] not in self._parts}

    def restricted(self, block: Block) -> Observations:
        """As independent rows, which only the columns at this level alone are. The others serve to `match`."""
        return self._separate.restricted(block)

    def rows_showing(self, names: list[str]) -> np.ndarray:
        return self._separate.rows_showing(names)

    def match(self, other: Observations, both: str) -> np.ndarray:
        return self._separate.match(other.restricted(other.block), both)

    @property
    def rows_to_augment(self) -> np.ndarray | None:
        return self._separate.values if self._both.coding.levels else None

    def expectation_step(self, target: Target) -> None:
        """The target integrates the cluster effects and the missing values out."""
        if self._both.coding.levels:
            remedy = "Use `dmgpy gibbs` for its estimates, or treat the ordinal columns as continuous"
            raise InputError(f"there is no maximum or marginal likelihood, as {NO_LIKELIHOOD}", remedy)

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
        from dmgpy.mixed.observation.levels.check import LevelCheck

        return LevelCheck(self._k, self._both, draws, centre, rng)

    @property
    def likelihood(self) -> NoReturn:
        raise Unavailable("the likelihood of a two-level model is no product over its rows")

    def complete_moments(self, purpose: str, other_remedy: str) -> NoReturn:
        raise InputError(f"{purpose} needs independent rows, and the model has two levels", "Fit one level")

    def rows(self, purpose: str) -> NoReturn:
        raise InputError(f"{purpose} are not available for a two-level model", "Fit one level")

    def row_positions(self, purpose: str) -> np.ndarray:
        return self._separate.positions

    def training_densities(self, part: slice | np.ndarray = slice(None)) -> NoReturn:
        raise Unavailable("the rows of a two-level model are not independent, so none can be left out alone")

    def cluster_densities(self, given: Collection[str] = ()) -> ClusterDensities:
        from dmgpy.mixed.observation.levels.densities import ClusterDensities

        if self._both.coding.levels:
            raise Unavailable(NO_LIKELIHOOD)
        return ClusterDensities(self._both.blocks, self._both.table, given)

    def cluster_scores(self, frame: pd.DataFrame | None = None) -> ClusterScores:
        from dmgpy.mixed.observation.levels.ordinal_scores import OrdinalClusterScores
        from dmgpy.mixed.observation.levels.scores import ClusterScores

        both = self._both
        kind = OrdinalClusterScores if both.coding.levels else ClusterScores
        return kind(both.blocks, both.table if frame is None else both.read(frame), both.coding.levels)

    def code(self, table: object, missing: Missing = None) -> np.ndarray:
        """As `HeldOutDensities` takes them. A cluster with a training cluster's name is that cluster."""
        if self._both.coding.levels:
            raise InputError(f"held-out rows get no density, as {NO_LIKELIHOOD}", "Leave out the test rows")
        frame, training = self.as_rows(table, missing), self._both.table
        new, numbers = self._both.read(frame), {name: j for j, name in enumerate(training.names)}
        number = np.array([numbers.setdefault(name, len(numbers)) for name in new.names])
        n_unseen = len(numbers) - len(training.names)
        known = np.pad(training.between, [(0, n_unseen), (0, 0)], constant_values=np.nan)[number]
        if (differs := np.abs(new.between - known) > NEGLIGIBLE * self._both.moments[1].sd).any():
            j, column = np.argwhere(differs)[0]
            name = self._both.separate[1].coding.written[column]
            cause = f"the cluster {new.names[j]} has another value of {name} in the training rows"
            where = place(frame, int(np.argmax(new.cluster == j)), name)
            raise InputError(cause, "Correct the value or, if this is another cluster, give it another name", where)
        between = np.where(np.isnan(known), new.between, known)
        return np.column_stack([new.within, between[new.cluster], number[new.cluster]])

    def densities(self, rows: np.ndarray) -> RowDensities:
        from dmgpy.mixed.observation.levels.densities import HeldOutDensities

        return HeldOutDensities(self._both.blocks, self._both.table, rows)

    def latent_draws(self, draws: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Those within, and then those of the row's cluster."""
        cluster, (inner, outer) = self._both.table.cluster, (len(block.latent) for block in self._both.blocks)
        for within, between in self.cluster_scores().joint_draws(draws, rng):
            yield np.concatenate([within[:, :, :inner], between[:, cluster, :outer]], axis=2)

    def simulate(self, draws: np.ndarray, rng: np.random.Generator, is_one_sample: bool = False) -> pd.DataFrame:
        """One sample has clusters of the training clusters' sizes, in turn. Otherwise each row has one to itself."""
        (inner, outer), (within, between) = self._both.table.shared, self._both.blocks
        sizes = np.resize(self._sizes if is_one_sample else 1, len(draws))
        cluster = np.searchsorted(np.cumsum(sizes), np.arange(len(draws)), side="right")
        rows, effects = within.simulate(draws, rng), between.simulate(draws[: cluster[-1] + 1], rng)[cluster]
        rows[:, inner] += effects[:, outer]
        levels = zip(self._both.separate, (rows, effects), strict=True)
        first, second = (
            level.simulated(values, draws).set_axis(level.coding.written, axis=1) for level, values in levels
        )
        return first.join(second.drop(columns=second.columns[outer])).assign(**{self._both.column: cluster + 1})
