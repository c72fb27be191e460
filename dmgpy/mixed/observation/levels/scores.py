"""The latents, random intercepts and missing values of rows in clusters, given all that each cluster shows.

Under a draw, a cluster's effects are b ~ N(m, K), as `levels.densities` finds. A row's variables are v + S b, where
v ~ N(mu, C) are those within and S adds each effect to its column. With o the row's observed columns,
G = C[:, o] C[o, o]^-1 and H = S - G S[o], they are

    mu + G (y[o] - mu[o]) + H b + e,    e ~ N(0, C - G C[o, :])
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.parameters import without_block
from dmgpy.mixed.observation.levels.densities import ClusterDensities, rows_by_pattern
from dmgpy.mixed.observation.levels.table import ClusteredTable
from dmgpy.mixed.observation.prediction.factor_scores import (
    describe_levels,
    describe_mixtures,
    figure_columns,
    level_names,
    table_of,
)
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
    """`levels` has each ordinal column's, by its written name. `hidden` has the positions of each level's latents,
    and then of its columns that have a missing value."""

    def __init__(self, blocks: list[Block], table: ClusteredTable, levels: Mapping[str, list[str]]) -> None:
        self.blocks, self.table, self._levels, self._values = blocks, table, levels, [table.within, table.between]
        self.hidden = [
            np.append(np.arange(values.shape[1], block.equations.size), np.flatnonzero(np.isnan(values).any(axis=0)))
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
        figures = [np.full((len(self.hidden[k]), 5, len(self._values[k])), np.nan) for k in range(2)]
        n_parts = min(len(self.table.names), math.ceil(self._work * len(draws) / VALUES_AT_ONCE))
        for clusters in np.array_split(np.arange(len(self.table.names)), n_parts):
            rows, part = self.table.of_clusters(clusters)
            for k, moments in enumerate(self._moments(part, draws, rng)):
                self._describe(k, clusters if k else rows, moments, draws, level, figures[k])
        drawn = list(self.joint_draws(plausible, rng))
        return [self._level_scores(k, figures[k], [batch[k] for batch in drawn], plausible) for k in range(2)]

    def joint_draws(self, draws: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """A few draws at a time: the `hidden` variables by draw and row, and by draw and cluster."""
        step = max(1, VALUES_AT_ONCE // self._work)
        return (self._draw_hidden(self.table, draws[first : first + step], rng) for first in range(0, len(draws), step))

    def _draw_hidden(
        self, table: ClusteredTable, draws: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        given = ClusterDensities(self.blocks, table).condition(draws)
        between = given.mean + (_root(given.covariance) @ rng.standard_normal((*given.mean.shape, 1)))[..., 0]
        within = np.empty((len(draws), len(table.within), len(self.hidden[0])))
        if not within.size:
            return within, between[:, :, self.hidden[1]]
        for rows, means, slopes, residual in self._regressions(table, draws):
            effects = between[:, table.cluster[rows][:, None], table.shared[1]]
            within[:, rows] = means + effects @ slopes.mT + rng.standard_normal(means.shape) @ _root(residual).mT
        return within, between[:, :, self.hidden[1]]

    def _describe(
        self, k: int, positions: np.ndarray, moments: np.ndarray, draws: np.ndarray, level: float, figures: np.ndarray
    ) -> None:
        """Fill in the `figures` of what is unknown in level k's rows at these `positions`."""
        values, cuts = self._values[k][positions], self.blocks[k].cuts(draws)
        for j, found, means, variances in zip(self.hidden[k], figures, *moments, strict=True):
            unknown = np.flatnonzero(np.isnan(values[:, j])) if j < values.shape[1] else np.arange(len(values))
            if len(unknown):
                mixture = means[:, unknown], np.sqrt(variances[:, unknown].clip(0))
                described = (
                    describe_levels(*mixture, cuts[j], level) if j in cuts else describe_mixtures(*mixture, level)
                )
                found[:, positions[unknown]] = described

    def _moments(self, table: ClusteredTable, draws: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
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

    def _level_scores(self, k: int, figures: np.ndarray, drawn: list[np.ndarray], draws: np.ndarray) -> LevelScores:
        """With the plausible values `drawn` under these `draws`. A known value stands for itself."""
        block, values, columns, plausible, filled = self.blocks[k], self._values[k], [], [], {}
        names = [without_block(block.graph.vertices[j], block.name) for j in self.hidden[k]]
        sets, cuts = np.concatenate([np.empty((0, len(values), len(names))), *drawn]), block.cuts(draws)
        for j, name, found, of_name in zip(
            self.hidden[k].tolist(), names, figures, sets.transpose(2, 0, 1), strict=True
        ):
            levels = self._levels[name] if j in cuts else None
            if levels:
                of_name[:] = (cuts[j][:, 1:, None] < of_name[:, None]).sum(axis=1)
            if j < values.shape[1] and not (k and j in self.table.shared[1]):
                known = ~np.isnan(values[:, j])
                found[0, known] = of_name[:, known] = values[known, j]
                filled[name] = int((~known).sum())
            columns += figure_columns(name, found, levels)
            plausible += [(f"{name}_pv{n}", level_names(v, levels) if levels else v) for n, v in enumerate(of_name, 1)]
        return LevelScores(table_of([*columns, *plausible], len(values)), names, filled)


def _root(covariance: np.ndarray) -> np.ndarray:
    """Of matrices that may be singular, and in any units."""
    sd = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1).clip(0))[..., None]
    unit = np.where(sd > 0, sd, 1.0)
    eigenvalues, vectors = np.linalg.eigh((covariance / unit / unit.mT).clip(-1, 1))
    return sd * vectors * np.sqrt(eigenvalues.clip(0))[..., None, :]
