"""Leave-one-out cross-validation by Pareto-smoothed importance sampling, and WAIC (Vehtari, Gelman and Gabry, 2017).

A row's density has its latents and missing cells integrated out, so that leaving it out moves only the parameters.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dmgpy.errors import InputError, listing
from dmgpy.mixed.evidence.marginal import check_agreement, smooth_weights, thinned
from dmgpy.mixed.observation.row_densities import IN_CACHE, Densities, log_densities
from dmgpy.mixed.posterior import Posterior
from dmgpy.sampling.estimates import Unavailable, mean_error

LEAST_DRAWS, FEW_DRAWS, MOST_DRAWS = 100, 500, 4000
DENSITIES, DENSITIES_AT_ONCE = 20_000_000, 8_000_000
CELLS, CUBES, MOST_CUBES = 1e9, 4e10, 1e9
"""Budgets, over all draws, of the table's cells and of p^3 for each matrix factorised; and one draw's limit of that."""
STEADY = 0.01
"""A row whose log density varies less than this over the draws has weights too even to need smoothing."""
MOST_PARETO_K = 0.7


@dataclass(frozen=True)
class Elpd:
    """The expected log predictive density of each row, and the effective number of parameters.

    `se` is the standard error of `total` over samples of rows, and `mcse` its Monte Carlo error.
    """

    rows: np.ndarray
    parameters: float
    mcse: float

    @property
    def total(self) -> float:
        return float(self.rows.sum())

    @property
    def se(self) -> float:
        return error_of_sum(self.rows)


@dataclass(frozen=True)
class CrossValidation:
    """`pareto_k` is NaN for a row whose weights needed no smoothing."""

    loo: Elpd
    waic: Elpd
    pareto_k: np.ndarray
    warnings: list[str]


def error_of_sum(rows: np.ndarray) -> float:
    return math.sqrt(len(rows) * rows.var(ddof=1))


def cross_validate(posterior: Posterior) -> CrossValidation:
    """PSIS-LOO and WAIC. Raises InputError, saying why, if they cannot be had."""
    try:
        return leave_one_out(posterior)
    except Unavailable as reason:
        remedy = "Hold rows out in a .test file, or remove the cause"
        raise InputError(f"cross-validation cannot be had: {reason}", remedy) from None


def leave_one_out(posterior: Posterior) -> CrossValidation:
    """With p the density of a row by draw and w its smoothed 1 / p, the row's LOO is log(sum w p / sum w) and its
    WAIC is log mean p - var log p. The Monte Carlo errors are those of each draw's first-order share in the totals."""
    sample = posterior.problem.sample
    if posterior.problem.specification.ordinal:
        raise Unavailable("the likelihood of ordinal columns has no closed form")
    if sample.values is None:
        raise Unavailable("a covariance matrix has no rows to leave out")
    if len(posterior.values) < LEAST_DRAWS:
        raise Unavailable(f"{len(posterior.values)} draws are too few; it needs {LEAST_DRAWS}")
    n, p = sample.values.shape
    cubes = max(1, Densities(posterior.problem, sample.values).cubes)
    if cubes > MOST_CUBES:
        raise Unavailable(
            f"the cubes of the sizes of the matrices to factorise at each draw sum to {cubes:,}, and the limit is "
            f"{MOST_CUBES:,.0f}"
        )
    check_agreement(posterior)

    wanted = min(DENSITIES / n, CELLS / (n * p), CUBES / cubes)
    draws = thinned(posterior.values, np.clip(wanted, FEW_DRAWS, MOST_DRAWS))
    loo, fit, penalty, pareto_k = np.full((4, sample.n), np.nan)
    (loo_shares, waic_shares), even = np.zeros((2, len(draws))), np.full(len(draws), 1 / len(draws))
    for members, logs in by_row(posterior, draws):
        centre = logs @ even
        logs -= centre[:, None]
        penalty[members] = np.einsum("rd,rd->r", logs, logs) / (len(draws) - 1)
        waic_shares -= np.einsum("rd,rd->d", logs, logs)
        for row in np.flatnonzero(uneven := penalty[members] > STEADY):
            with np.errstate(all="ignore"):  # a wild outlier's weights underflow, and its k says so
                smoothed, pareto_k[members[row]] = smooth_weights(logs[row])
            above, products = _log_mean(logs[row] + smoothed)
            loo[members[row]] = centre[row] + above + math.log(len(draws))
            loo_shares += products - len(draws) * np.exp(smoothed)
            centre[row] += (top := logs[row].max())
            logs[row] -= top

        densities = np.exp(logs, out=logs)
        means = densities @ even
        fit[members] = centre + np.log(means)
        waic_shares += (1 / means) @ densities
        weights = 1 / (densities[~uneven] if uneven.any() else densities)
        means = weights @ even
        loo[members[~uneven]] = centre[~uneven] - np.log(means)
        loo_shares -= (1 / means) @ weights

    return CrossValidation(
        Elpd(loo, float(np.sum(fit - loo)), float(mean_error(loo_shares))),
        Elpd(fit - penalty, float(penalty.sum()), float(mean_error(waic_shares))),
        pareto_k,
        list(_warnings(sample.kept + 1, (penalty > STEADY) & ~(pareto_k < MOST_PARETO_K))),
    )


def by_row(posterior: Posterior, draws: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A few training rows' positions at a time, and their log densities by row and draw."""
    rows = posterior.problem.sample.rows("densities")
    for members in np.array_split(np.arange(len(rows)), math.ceil(len(rows) * len(draws) / DENSITIES_AT_ONCE)):
        logs, done = np.empty((len(members), len(draws))), np.zeros(len(members), dtype=int)
        for part, block in log_densities(posterior.problem, draws, rows[members], posterior.rng(4)):
            logs[part, done[part[0]] : done[part[0]] + len(block)] = block.T
            done[part] += len(block)
        count = min(len(members), math.ceil(logs.size / IN_CACHE))
        yield from zip(np.array_split(members, count), np.array_split(logs, count), strict=True)


def _log_mean(logs: np.ndarray) -> tuple[float, np.ndarray]:
    """The log of the mean of the exponentials, and each over that mean."""
    ratios = np.exp(logs - logs.max())
    return logs.max() + math.log(ratios.mean()), ratios / ratios.mean()


def _warnings(numbers: np.ndarray, unreliable: np.ndarray) -> Iterator[str]:
    if unreliable.any():
        rows = f"row{'s' * int(unreliable.sum() > 1)} {listing(numbers[unreliable])}"
        yield f"LOO and WAIC are unreliable for {rows} (Pareto k over {MOST_PARETO_K}), which the posterior leans on."
