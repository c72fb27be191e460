"""Draws of what a row does not show: its latents, its missing cells and its ordinal cells' underlying values."""

from collections.abc import Iterator

import numpy as np

from dmgpy.mixed.predictive import truncated_normals
from dmgpy.mixed.problem import Problem
from dmgpy.mixed.sample import gap_patterns

FIRST_SWEEPS, SWEEPS = 100, 4


def hidden_draws(
    problem: Problem, draws: np.ndarray, rows: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """For a few draws at a time, every variable's value in every row, with the shape (draw, row, variable).

    `rows` is coded as `Sample.values` is. Given a row's known cells k, the others h are Gaussian with the mean
    mean_h + G (y_k - mean_k), for G = Sigma_hk Sigma_kk^-1, and the covariance Sigma_hh - G Sigma_kh.
    """
    equations, (n, p) = problem.equations, rows.shape
    everything = np.arange(equations.size)
    patterns = [(members, np.setdiff1d(everything[:p], missing)) for members, missing in gap_patterns(rows)]
    underlying = _Underlying(problem, rows, rng)
    for batch in equations.batches(draws, n * equations.size):
        mean, covariance = equations.mean(batch), equations.covariance(batch)
        sd = np.sqrt(covariance[:, everything, everything])
        correlation = covariance / sd[:, None] / sd[:, :, None]
        scores = np.zeros((len(batch), n, equations.size))
        scores[:, :, :p] = (rows - mean[:, None, :p]) / sd[:, None, :p]
        if problem.thresholds:
            underlying.fill(scores, batch, mean, sd, correlation)
        for members, known in patterns:
            hidden = np.setdiff1d(everything, known)
            crossed = correlation[:, known[:, None], hidden]
            gain = np.linalg.solve(correlation[:, known[:, None], known], crossed)
            variances, axes = np.linalg.eigh(correlation[:, hidden[:, None], hidden] - crossed.mT @ gain)
            noise = rng.standard_normal((len(batch), len(members), len(hidden))) * np.sqrt(variances.clip(0))[:, None]
            scores[:, members[:, None], hidden] = scores[:, members[:, None], known] @ gain + noise @ axes.mT
        yield mean[:, None] + sd[:, None] * scores


class _Underlying:
    """Ordinal cells have no exact draw. A Gibbs sampler runs through the draws, a few sweeps at each; as it works on
    standard scores, which change little from draw to draw, it stays in equilibrium."""

    def __init__(self, problem: Problem, rows: np.ndarray, rng: np.random.Generator) -> None:
        self._problem, self._rows, self._rng = problem, rows, rng
        self._scores, self._sweeps = np.zeros(rows.shape), FIRST_SWEEPS

    def fill(
        self, scores: np.ndarray, batch: np.ndarray, mean: np.ndarray, sd: np.ndarray, correlation: np.ndarray
    ) -> None:
        cuts, gaps, own = self._problem.cuts(batch), np.isnan(self._rows), self._scores
        p, levels = len(own.T), np.nan_to_num(self._rows)
        exact = ~gaps & ~np.isin(np.arange(p), list(cuts))
        for d, precision in enumerate(np.linalg.inv(correlation[:, :p, :p])):
            own[exact] = scores[d, :, :p][exact]
            bounds = {}
            for j in np.flatnonzero(~exact.all(axis=0)).tolist():
                open_rows = np.flatnonzero(~exact[:, j])
                edges = (cuts[j][d] - mean[d, j]) / sd[d, j] if j in cuts else np.array([-np.inf, np.inf])
                level, gap = levels[open_rows, j].astype(int), gaps[open_rows, j]
                bounds[j] = open_rows, edges[level], np.where(gap, np.inf, edges[level + 1])
            for _ in range(self._sweeps):
                for j, (open_rows, low, high) in bounds.items():
                    spread = precision[j, j] ** -0.5
                    centre = (own[:, j] - own @ precision[j] / precision[j, j])[open_rows]
                    _, white = truncated_normals((low - centre) / spread, (high - centre) / spread, self._rng)
                    own[open_rows, j] = centre + spread * white
            scores[d, :, :p], self._sweeps = own, SWEEPS
