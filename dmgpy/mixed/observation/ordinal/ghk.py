"""The density of a row's observed values, each given those before it: for rows with ordinal values, or few values.

Ordinal values have no closed form. Their probability, given the continuous ones, is estimated without bias by one
draw of their underlying values in turn (the GHK simulator), so that its mean over the posterior's draws is right.
"""

import math
from collections.abc import Iterator

import numpy as np

from dmgpy.compiled import kernel
from dmgpy.mixed.kernels.conditional import factor_submatrix
from dmgpy.mixed.kernels.truncated import normal_mass, truncated_normal
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.implied import BATCH_CELLS
from dmgpy.mixed.model.prior.coefficients import LOG_2PI
from dmgpy.mixed.observation.patterns import find_patterns
from dmgpy.mixed.observation.prediction.conditionals import standard_bounds


def ghk_densities(
    block: Block, draws: np.ndarray, rows: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[slice, np.ndarray]]:
    """Slices of the rows, with their log densities by row and draw. The rows are best in `pattern_order`."""
    equations, p, cuts = block.equations, rows.shape[1], block.cuts(draws)
    mean, covariance = equations.mean(draws)[:, :p].copy(), equations.covariance(draws)[:, :p, :p].copy()
    bounds, is_ordinal = standard_bounds(cuts, mean, np.ones_like(mean)), np.isin(np.arange(p), list(cuts))
    order, step = np.argsort(is_ordinal, kind="stable"), max(1, BATCH_CELLS // (len(draws) * p))
    for first in range(0, len(rows), step):
        part = np.ascontiguousarray(rows[first : first + step])
        first_row, first_column, column = find_patterns(~np.isnan(part[:, order]))
        logs = np.empty((len(part), len(draws)))
        _simulate(first_row, first_column, order[column], part, is_ordinal, mean, covariance, bounds, rng, logs)
        yield slice(first, first + step), logs


@kernel
def _simulate(
    first_row: np.ndarray,
    first_column: np.ndarray,
    column: np.ndarray,
    rows: np.ndarray,
    is_ordinal: np.ndarray,
    mean: np.ndarray,
    covariance: np.ndarray,
    bounds: np.ndarray,
    rng: np.random.Generator,
    logs: np.ndarray,
) -> None:
    """The patterns list the observed columns, continuous ones first. `bounds` are about the means."""
    p = rows.shape[1]
    chol, white = np.empty((p, p)), np.empty(p)
    for d in range(len(mean)):
        for g in range(len(first_row) - 1):
            columns = column[first_column[g] : first_column[g + 1]]
            factor_submatrix(covariance[d], columns, chol)
            for r in range(first_row[g], first_row[g + 1]):
                total = 0.0
                for i in range(len(columns)):
                    j, centre, sd = columns[i], 0.0, chol[i, i]
                    for k in range(i):
                        centre += chol[i, k] * white[k]
                    if is_ordinal[j]:
                        level = int(rows[r, j])
                        low, high = (bounds[d, j, level] - centre) / sd, (bounds[d, j, level + 1] - centre) / sd
                        white[i] = truncated_normal(low, high, rng)
                        mass, exponent = normal_mass(low, high)
                        total += math.log(mass) + exponent
                    else:
                        white[i] = (rows[r, j] - mean[d, j] - centre) / sd
                        total -= math.log(sd) + 0.5 * (LOG_2PI + white[i] * white[i])
                logs[r, d] = total
