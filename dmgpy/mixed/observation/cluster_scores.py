"""The latents, random intercepts and missing values of rows in clusters, given all that each cluster shows.

Under a draw, a cluster's effects are b ~ N(m, K), as `cluster_densities` finds. A row's variables are v + S b, where
v ~ N(mu, C) are those within and S adds each effect to its column. With o the row's observed columns,
G = C[:, o] C[o, o]^-1 and H = S - G S[o], they are

    mu + G (y[o] - mu[o]) + H b + e,    e ~ N(0, C - G C[o, :])
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.parameters import without_block
from dmgpy.mixed.observation.cluster_densities import ClusterDensities, rows_by_pattern
from dmgpy.mixed.observation.clustered_table import ClusteredTable
from dmgpy.mixed.observation.factor_scores import describe_mixtures
from dmgpy.sampling.estimates import spread_draws

VALUES_AT_ONCE = 4_000_000


class LevelScores(NamedTuple):
    """`table` has a row for each row, or for each cluster, and the columns of `Prediction.table` for these `names`.
    `filled` counts each column's missing values."""

    table: pd.DataFrame
    names: list[str]
    filled: dict[str, int]


class _Regression(NamedTuple):
    """For the `rows` of one pattern, by draw: their variables' means where b = 0, H, and the covariance of e."""

    rows: np.ndarray
    means: np.ndarray
    slopes: np.ndarray
    residual: np.ndarray


class ClusterScores:
    """`hidden` has the positions of each level's latents, and then of its columns that have a missing value."""

    def __init__(self, blocks: list[Block], table: ClusteredTable) -> None:
        self.blocks, self.table, self._values = blocks, table, [table.within, table.between]
        self.hidden = [
            np.array(
                [*range(values.shape[1], block.equations.size), *np.flatnonzero(np.isnan(values).any(axis=0))], int
            )
            for block, values in zip(blocks, self._values, strict=True)
        ]
        within, between = (block.equations.size for block in blocks)
        self._work = len(table.within) * within + len(table.between) * between**2

    def thinned(self, draws: np.ndarray) -> np.ndarray:
        """As many as `scores` can afford."""
        return spread_draws(draws, self._work / 2)

    def scores(
        self, draws: np.ndarray, level: float, plausible: np.ndarray, rng: np.random.Generator
    ) -> list[LevelScores]:
        """Within and between: the mixtures over the `draws`, and one joint draw under each of those `plausible`."""
        figures = [
            np.full((len(at), 5, len(values)), np.nan) for at, values in zip(self.hidden, self._values, strict=True)
        ]
        n_parts = min(len(self.table.names), math.ceil(self._work * len(draws) / VALUES_AT_ONCE))
        for clusters in np.array_split(np.arange(len(self.table.names)), n_parts):
            rows, part = self.table.of_clusters(clusters)
            for k, (positions, moments) in enumerate(zip((rows, clusters), self._moments(part, draws), strict=True)):
                for j, found, means, variances in zip(self.hidden[k], figures[k], *moments, strict=True):
                    unknown = self._is_unknown(k, j, positions)
                    if unknown.any():
                        sds = np.sqrt(variances[:, unknown].clip(0))
                        found[:, positions[unknown]] = describe_mixtures(means[:, unknown], sds, level)
        drawn = list(self.joint_draws(plausible, rng))
        return [self._level_scores(k, figures[k], [batch[k] for batch in drawn]) for k in range(2)]

    def joint_draws(self, draws: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """A few draws at a time: the `hidden` variables by draw and row, and by draw and cluster."""
        table, densities = self.table, ClusterDensities(self.blocks, self.table)
        step = max(1, VALUES_AT_ONCE // self._work)
        for batch in (draws[first : first + step] for first in range(0, len(draws), step)):
            given = densities.condition(batch)
            between = given.mean + (_root(given.covariance) @ rng.standard_normal((*given.mean.shape, 1)))[..., 0]
            within = np.empty((len(batch), len(table.within), len(self.hidden[0])))
            for rows, means, slopes, residual in self._regressions(table, batch):
                effects = between[:, table.cluster[rows]][:, :, table.shared[1]]
                within[:, rows] = means + effects @ slopes.mT + rng.standard_normal(means.shape) @ _root(residual).mT
            yield within, between[:, :, self.hidden[1]]

    def _is_unknown(self, k: int, j: int, positions: np.ndarray) -> np.ndarray:
        values = self._values[k]
        return np.isnan(values[positions, j]) if j < values.shape[1] else np.ones(len(positions), dtype=bool)

    def _moments(self, table: ClusteredTable, draws: np.ndarray) -> list[np.ndarray]:
        """Each level's means and variances, by hidden variable, draw and row."""
        given = ClusterDensities(self.blocks, table).condition(draws)
        effects, at = table.shared[1], self.hidden[1]
        mean, covariance = given.mean[:, :, effects], given.covariance[:, :, effects[:, None], effects]
        within = np.empty((2, len(draws), len(table.within), len(self.hidden[0])))
        for rows, means, slopes, residual in self._regressions(table, draws):
            clusters, of_row = np.unique(table.cluster[rows], return_inverse=True)
            spread = ((slopes[:, None] @ covariance[:, clusters]) * slopes[:, None]).sum(axis=-1)
            within[0][:, rows] = means + (mean[:, clusters] @ slopes.mT)[:, of_row]
            within[1][:, rows] = np.diagonal(residual, axis1=1, axis2=2)[:, None] + spread[:, of_row]
        between = np.array([given.mean[:, :, at], given.covariance[:, :, at, at]])
        return [np.moveaxis(moments, 3, 1) for moments in (within, between)]

    def _regressions(self, table: ClusteredTable, draws: np.ndarray) -> Iterator[_Regression]:
        equations, at = self.blocks[0].equations, self.hidden[0]
        mean, covariance = equations.mean(draws), equations.covariance(draws)
        adds = np.equal.outer(np.arange(equations.size), table.shared[0])
        for seen, rows in rows_by_pattern(~np.isnan(table.within)):
            crossed = covariance[:, seen[:, None], at]
            weights = np.linalg.solve(covariance[:, seen[:, None], seen], crossed)
            means = mean[:, None, at] + (table.within[np.ix_(rows, seen)] - mean[:, None, seen]) @ weights
            residual = covariance[:, at[:, None], at] - crossed.mT @ weights
            yield _Regression(rows, means, adds[at] - weights.mT @ adds[seen], residual)

    def _level_scores(self, k: int, figures: np.ndarray, drawn: list[np.ndarray]) -> LevelScores:
        """A value that is known stands as its own mean and plausible value."""
        block, values = self.blocks[k], self._values[k]
        names = [without_block(block.graph.vertices[j], block.name) for j in self.hidden[k]]
        sets, filled = np.concatenate([np.empty((0, len(values), len(names))), *drawn]).transpose(2, 0, 1), {}
        for j, name, found, plausible in zip(self.hidden[k], names, figures, sets, strict=True):
            if j < values.shape[1] and not (k and j in self.table.shared[1]):
                known = ~np.isnan(values[:, j])
                found[0, known] = plausible[:, known] = values[known, j]
                filled[name] = int((~known).sum())
        columns = [name + end for name in names for end in ("", "_sd", "_lower", "_upper", "_mcse")]
        columns += [f"{name}_pv{number + 1}" for name in names for number in range(sets.shape[1])]
        cells = np.vstack([part.reshape(-1, len(values)) for part in (figures, sets)])
        return LevelScores(pd.DataFrame(cells.T, columns=columns), names, filled)


def _root(covariance: np.ndarray) -> np.ndarray:
    """Of matrices that may be singular, and in any units."""
    sd = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1).clip(0))[..., None]
    unit = np.where(sd > 0, sd, 1.0)
    eigenvalues, vectors = np.linalg.eigh((covariance / unit / unit.mT).clip(-1, 1))
    return sd * vectors * np.sqrt(eigenvalues.clip(0))[..., None, :]
