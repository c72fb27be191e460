"""`ClusterScores` where some columns are ordinal.

Their underlying values have no exact draw. So a Gibbs sampler runs through the draws, a few sweeps at each, and the
scores under a draw are those of the table as it then stands.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.observation.levels.scores import ClusterScores
from dmgpy.mixed.observation.levels.table import ClusteredTable
from dmgpy.mixed.observation.prediction.conditionals import SWEEPS
from dmgpy.sampling.estimates import spread_draws

FIRST_SWEEPS = 40
WORK_OF_A_DRAW = 100_000


class OrdinalClusterScores(ClusterScores):
    def thinned(self, draws: np.ndarray) -> np.ndarray:
        return spread_draws(draws, WORK_OF_A_DRAW + 4 * SWEEPS * self._work)

    def joint_draws(self, draws: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for draw, completed in self._completions(self.table, draws, rng):
            yield self._draw_hidden(completed, draw, rng)

    def _moments(self, table: ClusteredTable, draws: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        given = super()._moments
        by_draw = [given(completed, draw, rng) for draw, completed in self._completions(table, draws, rng)]
        return [np.concatenate(level, axis=2) for level in zip(*by_draw, strict=True)]

    def _completions(
        self, table: ClusteredTable, draws: np.ndarray, rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, ClusteredTable]]:
        """Each draw, as a batch of one, and the table with underlying values in place of the levels that it shows."""
        completed = replace(table, within=table.within.copy(), between=table.between.copy())
        codes, values = (table.within, table.between), (completed.within, completed.between)
        for number, draw in enumerate(draws[:, None]):
            columns = [(k, j, bounds) for k in range(2) for j, (bounds,) in self.blocks[k].cuts(draw).items()]
            if number == 0:
                for k, j, bounds in columns:
                    _draw_levels(values[k][:, j], codes[k][:, j], bounds, np.zeros(len(codes[k])), 1.0, rng)
            for _ in range(SWEEPS if number else FIRST_SWEEPS):
                parts = self._filled(completed, draw, rng)
                for k, j, bounds in columns:
                    mean, sd = _given_the_rest(self.blocks[k], draw, parts[k], j)
                    before = values[k][:, j].copy()
                    _draw_levels(values[k][:, j], codes[k][:, j], bounds, before - parts[k][:, j] + mean, sd, rng)
                    parts[k][:, j] += np.nan_to_num(values[k][:, j] - before)
            yield draw, completed

    def _filled(self, table: ClusteredTable, draw: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """Each level's observed variables, with the cluster effects and the missing values drawn."""
        parts = [table.within.copy(), table.between.copy()]
        for part, at, (drawn,) in zip(parts, self.hidden, self._draw_hidden(table, draw, rng), strict=True):
            part[:, at[at < part.shape[1]]] = drawn[:, at < part.shape[1]]
        parts[0][:, table.shared[0]] -= parts[1][table.cluster][:, table.shared[1]]
        return parts


def _given_the_rest(block: Block, draw: np.ndarray, rows: np.ndarray, j: int) -> tuple[np.ndarray, float]:
    """Column j's means and standard deviation, given the other columns."""
    others = np.delete(np.arange(rows.shape[1]), j)
    (mean,), (covariance,) = block.equations.mean(draw), block.equations.covariance(draw)
    weights = np.linalg.lstsq(covariance[np.ix_(others, others)], covariance[others, j], rcond=0)[0]
    variance = covariance[j, j] - weights @ covariance[others, j]
    return mean[j] + (rows[:, others] - mean[others]) @ weights, float(np.sqrt(variance))


def _draw_levels(
    values: np.ndarray, codes: np.ndarray, bounds: np.ndarray, means: np.ndarray, sd: float, rng: np.random.Generator
) -> None:
    """Draw the `values` that have a code from normals cut to their levels, by inversion in the nearer tail."""
    seen = ~np.isnan(codes)
    low, high = ((bounds[codes[seen].astype(int) + side] - means[seen]) / sd for side in (0, 1))
    sign = np.where(low > -high, -1.0, 1.0)
    below, above = log_ndtr(np.minimum(sign * low, sign * high)), log_ndtr(np.maximum(sign * low, sign * high))
    shares = above + np.log1p(rng.random(len(low)) * np.expm1(below - above))
    values[seen] = means[seen] + sd * sign * ndtri_exp(shares)
