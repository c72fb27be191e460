"""What a row does not show: its latents, its missing cells and its ordinal cells' underlying values.

The work is in standard scores z, under each draw's means and standard deviations. With P the inverse of the observed
variables' correlations, a row's gaps h have the mean -P_hh^-1 P_hk z_k and the covariance P_hh^-1, given its other
cells k. Given a whole row, the latents have the mean G z and the covariance R_ll - G R_ol, for G = R_lo P.
"""

import math
from collections.abc import Iterator

import numpy as np

from dmgpy.compiled import kernel
from dmgpy.dense import cholesky, solve_lower, solve_upper
from dmgpy.mixed.kernels.ordinal import truncated_normal
from dmgpy.mixed.problem import Problem

FIRST_SWEEPS, SWEEPS = 100, 4


def hidden_draws(
    problem: Problem, draws: np.ndarray, rows: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """For a few draws at a time, every variable's value in every row, with the shape (draw, row, variable).

    `rows` is coded as `Sample.values` is.
    """
    table = Rows(rows)
    for batch in problem.equations.batches(draws, len(rows) * problem.equations.size):
        yield Conditionals(problem, batch, bool(len(table.by_pattern))).draw(table, rng)


class Rows:
    """Rows coded as `Sample.values` is.

    Ordinal cells have no exact draw, so a Gibbs sampler runs through the draws, a few sweeps at each. Its `state` is in
    standard scores, whose law changes little from draw to draw.
    """

    def __init__(self, values: np.ndarray) -> None:
        self.values = np.ascontiguousarray(values)
        self.gaps = np.isnan(self.values)
        incomplete = np.flatnonzero(self.gaps.any(axis=1))
        self.by_pattern = incomplete[np.lexsort(np.packbits(self.gaps[incomplete], axis=1).T)]
        self.state: np.ndarray | None = None


class Conditionals:
    """The laws of the hidden values given the known ones, under each of some draws.

    The precisions take most of the memory, and only rows with ordinal cells or `gaps` need them.
    """

    def __init__(self, problem: Problem, draws: np.ndarray, gaps: bool = True) -> None:
        equations, p, done = problem.equations, problem.equations.n_observed, 0
        self.mean, self.cuts, q = equations.mean(draws), problem.specification.blocks[0].cuts(draws), equations.size - p
        self.precision = np.empty((len(draws) if gaps or self.cuts else 0, p, p))
        self.sd, self.gain, self.leftover = (np.empty((len(draws), *own)) for own in [(p + q,), (q, p), (q, q)])
        for covariance in map(equations.covariance, equations.batches(draws)):
            own, done = slice(done, done + len(covariance)), done + len(covariance)
            self.sd[own] = sd = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
            correlation = covariance / sd[:, None] / sd[:, :, None]
            if len(self.precision):
                self.precision[own] = np.linalg.inv(correlation[:, :p, :p])
                self.gain[own] = correlation[:, p:, :p] @ self.precision[own]
            else:
                self.gain[own] = np.linalg.solve(correlation[:, :p, :p], correlation[:, :p, p:]).mT
            self.leftover[own] = correlation[:, p:, p:] - self.gain[own] @ correlation[:, :p, p:]

    def draw(self, rows: Rows, rng: np.random.Generator) -> np.ndarray:
        """Every variable's value, with the shape (draw, row, variable)."""
        scores = self._scores(rows, rng)
        if len(rows.by_pattern):
            scores[:, rows.gaps] = rng.standard_normal((len(scores), rows.gaps.sum()))
            _fill_gaps(scores, rows.gaps, rows.by_pattern, self.precision, self.gain, np.empty((0, 0, 0)))
        variances, axes = np.linalg.eigh(self.leftover)
        noise = rng.standard_normal((*scores.shape[:2], variances.shape[1])) * np.sqrt(variances.clip(0))[:, None]
        scores = np.concatenate([scores, scores @ self.gain.mT + noise @ axes.mT], axis=2)
        return self.mean[:, None] + self.sd[:, None] * scores

    def moments(self, rows: Rows, rng: np.random.Generator) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
        """For each variable with hidden values: its position, the rows that lack it, and by draw and row its
        Gaussian mean and sd, given the known cells and a draw of the ordinal ones' underlying values."""
        (n, p), (count, size) = rows.values.shape, self.sd.shape
        variances = np.zeros((count, n if len(rows.by_pattern) else 1, size))
        if len(rows.by_pattern) or self.cuts:
            scores = self._scores(rows, rng)
            if len(rows.by_pattern):
                scores[:, rows.gaps] = 0.0
                _fill_gaps(scores, rows.gaps, rows.by_pattern, self.precision, self.gain, variances)
            latents = self.gain @ scores.mT
        else:  # one product serves all the draws
            slopes, centre = self.gain / self.sd[:, None, :p], self.mean[0, :p]
            latents = (slopes.reshape(-1, p) @ (rows.values - centre).T).reshape(count, size - p, n)
            latents += slopes @ (centre - self.mean[:, :p])[:, :, None]
        for j in [*np.flatnonzero(rows.gaps.any(axis=0)).tolist(), *range(p, size)]:
            if j < p:
                own = np.flatnonzero(rows.gaps[:, j])
                centre, variance = scores[:, own, j], variances[:, own, j]
            else:
                own, centre = np.arange(n), latents[:, j - p]
                variance = variances[:, :, j] + self.leftover[:, j - p, j - p, None].clip(0)
            yield j, own, self.mean[:, j, None] + self.sd[:, j, None] * centre, self.sd[:, j, None] * np.sqrt(variance)

    def _scores(self, rows: Rows, rng: np.random.Generator) -> np.ndarray:
        """The known cells' standard scores, by draw, row and column. An ordinal cell's is drawn."""
        p = rows.values.shape[1]
        scores = np.subtract(rows.values, self.mean[:, None, :p], order="C")
        scores /= self.sd[:, None, :p]
        if self.cuts:
            bounds = standard_bounds(self.cuts, self.mean, self.sd)
            first = SWEEPS if rows.state is not None else FIRST_SWEEPS
            rows.state = np.zeros(rows.values.shape) if rows.state is None else rows.state
            is_ordinal = np.isin(np.arange(p), list(self.cuts))
            _draw_underlying(scores, rows.state, rows.values, is_ordinal, bounds, self.precision, first, rng)
        return scores


def standard_bounds(cuts: dict[int, np.ndarray], mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """`Problem.cuts` as standard scores, by draw, variable and level."""
    bounds = np.zeros((len(mean), mean.shape[1], max((own.shape[1] for own in cuts.values()), default=0)))
    for j, own in cuts.items():
        bounds[:, j, : own.shape[1]] = (own - mean[:, j, None]) / sd[:, j, None]
    return bounds


@kernel
def _fill_gaps(
    scores: np.ndarray,
    gaps: np.ndarray,
    order: np.ndarray,
    precision: np.ndarray,
    gain: np.ndarray,
    variances: np.ndarray,
) -> None:
    """Replace xi, which stands in the gaps, by C'^-1 (xi - C^-1 P_hk z_k), where P_hh = C C': a draw if xi is
    standard normal, and the mean if it is 0. Unless `variances` is empty, it gets the gaps' variances, and what
    they add to the latents'."""
    p = gaps.shape[1]
    columns, chol, vector, noise = np.empty(p, np.int64), np.empty((p, p)), np.empty(p), np.empty(p)
    for d in range(len(scores)):
        size = 0
        for r in order:
            same, found = True, 0
            for j in range(p):
                if gaps[r, j]:
                    same = same and found < size and columns[found] == j
                    columns[found], noise[found], scores[d, r, j] = j, scores[d, r, j], 0.0
                    found += 1
            if not same or found != size:
                size = found
                for i in range(size):
                    for j in range(i + 1):
                        chol[i, j] = precision[d, columns[i], columns[j]]
                cholesky(chol, size)
            for i in range(size):
                c, total = columns[i], 0.0
                for j in range(p):
                    total -= precision[d, c, j] * scores[d, r, j]
                vector[i] = total
            solve_lower(chol, vector, size)
            for i in range(size):
                vector[i] += noise[i]
            solve_upper(chol, vector, size)
            for i in range(size):
                scores[d, r, columns[i]] = vector[i]
            for k in range(size + gain.shape[1] if len(variances) else 0):
                for i in range(size):
                    vector[i] = gain[d, k - size, columns[i]] if k >= size else 1.0 if i == k else 0.0
                solve_lower(chol, vector, size)
                total = 0.0
                for i in range(size):
                    total += vector[i] * vector[i]
                variances[d, r, columns[k] if k < size else p + k - size] = total


@kernel
def _draw_underlying(
    scores: np.ndarray,
    state: np.ndarray,
    values: np.ndarray,
    is_ordinal: np.ndarray,
    bounds: np.ndarray,
    precision: np.ndarray,
    first_sweeps: int,
    rng: np.random.Generator,
) -> None:
    """At each draw, redraw every ordinal or missing cell of `state` given the rest of its row; copy it to `scores`."""
    n, p = values.shape
    spread = np.empty(p)
    for d in range(len(scores)):
        for j in range(p):
            spread[j] = 1.0 / math.sqrt(precision[d, j, j])
        for r in range(n):
            for j in range(p):
                if not (is_ordinal[j] or math.isnan(values[r, j])):
                    state[r, j] = scores[d, r, j]
            for _ in range(SWEEPS if d else first_sweeps):
                for j in range(p):
                    low, high = -1e300, 1e300
                    if not math.isnan(values[r, j]):
                        if not is_ordinal[j]:
                            continue
                        low, high = bounds[d, j, int(values[r, j])], bounds[d, j, int(values[r, j]) + 1]
                    total = 0.0
                    for k in range(p):
                        total += precision[d, j, k] * state[r, k]
                    centre = state[r, j] - total * spread[j] * spread[j]
                    white = truncated_normal((low - centre) / spread[j], (high - centre) / spread[j], rng)
                    state[r, j] = centre + spread[j] * white
            for j in range(p):
                scores[d, r, j] = state[r, j]
