"""The density of a row's known cells, each given those before it: for rows with ordinal cells, or with few cells.

Ordinal cells have no closed form. Their probability, given the continuous ones, is estimated without bias by one
draw of their underlying values in turn (the GHK simulator), so that its mean over the posterior's draws is right.
"""

import math
from collections.abc import Iterator

import numpy as np

from dmgpy.compiled import bare_kernel, kernel
from dmgpy.dense import cholesky
from dmgpy.mixed.kernels.ordinal import truncated_normal
from dmgpy.mixed.model.implied import BATCH_CELLS
from dmgpy.mixed.observation.conditionals import standard_bounds
from dmgpy.mixed.observation.precision import LOG_2PI
from dmgpy.mixed.problem import Problem


def sequential_densities(
    problem: Problem, draws: np.ndarray, rows: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[slice, np.ndarray]]:
    """Slices of the rows, with their log densities by row and draw. Rows with the same gaps are best together."""
    equations, p = problem.equations, rows.shape[1]
    mean, covariance = equations.mean(draws)[:, :p].copy(), equations.covariance(draws)[:, :p, :p].copy()
    bounds = standard_bounds(problem.specification.blocks[0].cuts(draws), mean, np.ones_like(mean))
    is_ordinal = np.isin(np.arange(p), equations.thresholds.targets)
    order, step = np.argsort(is_ordinal, kind="stable"), max(1, BATCH_CELLS // (len(draws) * p))
    for part in (slice(first, first + step) for first in range(0, len(rows), step)):
        logs = np.empty((len(rows[part]), len(draws)))
        _simulate(np.ascontiguousarray(rows[part]), order, is_ordinal, mean, covariance, bounds, rng, logs)
        yield part, logs


@kernel
def _simulate(
    rows: np.ndarray,
    order: np.ndarray,
    is_ordinal: np.ndarray,
    mean: np.ndarray,
    covariance: np.ndarray,
    bounds: np.ndarray,
    rng: np.random.Generator,
    logs: np.ndarray,
) -> None:
    """Take a row's known cells in `order`, each given those before it. `bounds` are about the means."""
    p = len(order)
    columns, chol, white = np.empty(p, np.int64), np.empty((p, p)), np.empty(p)
    for d in range(len(mean)):
        size = 0
        for r in range(len(rows)):
            same, found = True, 0
            for j in order:
                if not math.isnan(rows[r, j]):
                    same = same and found < size and columns[found] == j
                    columns[found] = j
                    found += 1
            if not same or found != size:
                size = found
                for i in range(size):
                    for j in range(i + 1):
                        chol[i, j] = covariance[d, columns[i], columns[j]]
                cholesky(chol, size)
            total = 0.0
            for i in range(size):
                j, centre, sd = columns[i], 0.0, chol[i, i]
                for k in range(i):
                    centre += chol[i, k] * white[k]
                if is_ordinal[j]:
                    level = int(rows[r, j])
                    low, high = (bounds[d, j, level] - centre) / sd, (bounds[d, j, level + 1] - centre) / sd
                    white[i] = truncated_normal(low, high, rng)
                    total += log_mass(low, high)
                else:
                    white[i] = (rows[r, j] - mean[d, j] - centre) / sd
                    total -= math.log(sd) + 0.5 * (LOG_2PI + white[i] * white[i])
            logs[r, d] = total


@bare_kernel
def log_mass(low: float, high: float) -> float:
    """The log of the standard normal's mass between the bounds. Where that would underflow, the tail past x is
    phi(x) / (x + 1 / (x + 2 / x)), from Laplace's continued fraction."""
    if low < -high:
        low, high = -high, -low
    if low < 30.0:
        return math.log(0.5 * (math.erfc(low / math.sqrt(2.0)) - math.erfc(high / math.sqrt(2.0))))
    near, far = 1.0 / (low + 1.0 / (low + 2.0 / low)), 1.0 / (high + 1.0 / (high + 2.0 / high))
    return math.log(near - far * math.exp(0.5 * (low - high) * (low + high))) - 0.5 * (LOG_2PI + low * low)
