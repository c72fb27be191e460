"""Each cluster's density under each draw, and the distribution of its variables between, given all that it shows.

Given its cluster-level columns, a cluster's variables b are N(m, C). Its rows have the log density
c + g'b - b'W b / 2. So with h = g - W m and K = (I + C W)^-1 C, b is N(m + K h, K), and the rows' marginal log density
is theirs at m, plus (h'K h - log|I + C W|) / 2. Nothing needs C's inverse, which a variance fixed at 0 would deny.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.observation.gaussian.likelihood import quadratic_forms
from dmgpy.mixed.observation.levels.table import ClusteredTable
from dmgpy.mixed.observation.row_densities import RowDensities
from dmgpy.sampling.estimates import spread_draws

CELLS_AT_ONCE = 2_000_000


class Conditional(NamedTuple):
    """By draw and cluster: its log density, and the `mean` and `covariance` of the variables between."""

    log_density: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray


class _Pattern(NamedTuple):
    """The `clusters` that have rows with just these `columns`, and each one's scatter of a 1 and those."""

    columns: np.ndarray
    clusters: np.ndarray
    scatters: np.ndarray

    def forms(self, mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        forms = quadratic_forms(mean[:, self.columns], covariance[:, self.columns[:, None], self.columns])
        forms[:, 0, 0] += len(self.columns) * math.log(2 * math.pi)
        return forms

    def log_densities(self, forms: np.ndarray) -> np.ndarray:
        return -np.tensordot(forms, self.scatters, axes=([1, 2], [1, 2])) / 2


def rows_by_pattern(is_seen: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each set of columns that some rows show, with those rows."""
    keys = np.packbits(is_seen, axis=1)
    _, pattern, counts = np.unique(keys.view(f"V{keys.shape[1]}").ravel(), return_inverse=True, return_counts=True)
    for rows in np.split(np.argsort(pattern, kind="stable"), np.cumsum(counts))[:-1]:
        yield np.flatnonzero(is_seen[rows[0]]), rows


def _patterns(values: np.ndarray, cluster: np.ndarray, used: np.ndarray) -> Iterator[_Pattern]:
    """Of the `used` columns."""
    for seen, rows in rows_by_pattern(~np.isnan(values) & used):
        if len(seen):
            columns = np.vstack([np.ones(len(rows)), values[np.ix_(rows, seen)].T])
            clusters, cell = np.unique(cluster[rows], return_inverse=True)
            scatters = [[np.bincount(cell, first * second) for second in columns] for first in columns]
            yield _Pattern(seen, clusters, np.transpose(scatters))


class ClusterDensities:
    """Those of a table's clusters, conditional on the `given` variables, which are exogenous and at one level."""

    def __init__(self, blocks: list[Block], table: ClusteredTable, given: Collection[str] = ()) -> None:
        self._blocks, self._shared, self.names, self.n = blocks, table.shared, table.names, len(table.names)
        tables = [table.within, table.between]
        self._origins = [np.nansum(values, axis=0) / np.isfinite(values).sum(axis=0).clip(1) for values in tables]
        centred = [values - origin for values, origin in zip(tables, self._origins, strict=True)]
        levels = list(zip(centred, (table.cluster, np.arange(self.n)), blocks, strict=True))
        self._all = [list(_patterns(rows, of, np.ones(rows.shape[1], dtype=bool))) for rows, of, _ in levels]
        self._given = [list(_patterns(rows, of, np.isin(b.observed, list(given)))) for rows, of, b in levels]
        self.work = self.n * blocks[1].equations.size ** 2 + sum(p.scatters.size for p in self._all[0])
        """The values in one draw's arrays."""

    def batches(self, draws: np.ndarray) -> Iterator[Conditional]:
        """`condition`, a few draws at a time."""
        count = min(len(draws), math.ceil(len(draws) * self.work / CELLS_AT_ONCE))
        return map(self.condition, np.array_split(draws, count))

    def condition(self, draws: np.ndarray) -> Conditional:
        moments, logs = [self._centred_moments(k, draws) for k in range(2)], np.zeros((len(draws), self.n))
        for patterns, level in zip(self._given, moments, strict=True):
            for pattern in patterns:
                logs[:, pattern.clusters] -= pattern.log_densities(pattern.forms(*level))

        mean, covariance = (np.repeat(moment[:, None], self.n, axis=1) for moment in moments[1])
        for pattern in self._all[1]:
            forms, crossed = pattern.forms(*moments[1]), moments[1][1][:, pattern.columns]
            logs[:, pattern.clusters] += pattern.log_densities(forms)
            mean[:, pattern.clusters] += pattern.scatters[:, 0] @ forms[:, :, 1:] @ crossed
            covariance[:, pattern.clusters] -= (crossed.mT @ forms[:, 1:, 1:] @ crossed)[:, None]
        mean[..., : len(self._origins[1])] += self._origins[1]
        return self.given_rows(draws, Conditional(logs, mean, covariance))

    def given_rows(self, draws: np.ndarray, prior: Conditional) -> Conditional:
        """The `prior`, updated by the columns within."""
        (inner, outer), moments, logs = self._shared, self._centred_moments(0, draws), prior.log_density.copy()
        slope, curvature = np.zeros((*logs.shape, len(inner))), np.zeros((*logs.shape, len(inner), len(inner)))
        for pattern in self._all[0]:
            forms, picks = pattern.forms(*moments), np.pad(pattern.columns[:, None] == inner, [(1, 0), (0, 0)])
            logs[:, pattern.clusters] += pattern.log_densities(forms)
            slope[:, pattern.clusters] += pattern.scatters[:, 0] @ (forms @ picks)
            curvature[:, pattern.clusters] += pattern.scatters[:, :1, :1] * (picks.T @ forms @ picks)[:, None]

        centre, crossed = prior.mean[..., outer], prior.covariance[..., outer, :]
        gradient = slope - (curvature @ centre[..., None])[..., 0]
        system = np.eye(len(inner)) + curvature @ crossed[..., outer]
        solved = np.linalg.solve(system, np.concatenate([gradient[..., None], curvature @ crossed], axis=-1))
        shift = (solved[..., :1] * crossed).sum(axis=-2)
        quadratic = ((slope + gradient) * centre + gradient * shift[..., outer]).sum(axis=-1)
        logs += quadratic / 2 - np.linalg.slogdet(system)[1] / 2
        return Conditional(logs, prior.mean + shift, prior.covariance - crossed.mT @ solved[..., 1:])

    def _centred_moments(self, k: int, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        equations, origin = self._blocks[k].equations, self._origins[k]
        return equations.mean(draws) - np.pad(origin, (0, equations.size - len(origin))), equations.covariance(draws)


class HeldOutDensities(RowDensities):
    """Of each new row's columns within, given its cluster's columns between and any `training` rows of that cluster.

    The `rows` have the columns within, those between, and last the cluster's number: past the training clusters' if
    it is none of them.
    """

    def __init__(self, blocks: list[Block], training: ClusteredTable, rows: np.ndarray) -> None:
        super().__init__(blocks[0], rows)
        self._blocks, self._training = blocks, training

    def log_means(
        self, draws: np.ndarray, rng: np.random.Generator, jobs: int | None, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return super().log_means(
            spread_draws(draws, len(self.rows) * self._blocks[1].equations.size), rng, jobs, weights
        )

    def _tiles(
        self, draws: np.ndarray, rows: np.ndarray, rng: np.random.Generator
    ) -> Iterator[tuple[slice, np.ndarray]]:
        p, step = len(self.block.observed), max(1, CELLS_AT_ONCE // (len(draws) * self._blocks[1].equations.size ** 2))
        for part in (slice(first, first + step) for first in range(0, len(rows), step)):
            within, between, numbers = rows[part, :p], rows[part, p:-1], rows[part, -1].astype(int)
            clusters, example, of_row = np.unique(numbers, return_index=True, return_inverse=True)
            _, known = self._training.of_clusters(clusters[clusters < len(self._training.names)])
            known = replace(known, between=between[example], names=[""] * len(clusters))
            _, mean, covariance = ClusterDensities(self._blocks, known).condition(draws)
            prior = Conditional(np.zeros((len(draws), len(within))), mean[:, of_row], covariance[:, of_row])
            alone = ClusteredTable(within, between, np.arange(len(within)), [""] * len(within), known.shared)
            yield part, ClusterDensities(self._blocks, alone).given_rows(draws, prior).log_density.T
