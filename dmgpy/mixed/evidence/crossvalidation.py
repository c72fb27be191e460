"""Leave-one-out cross-validation by Pareto-smoothed importance sampling, and WAIC (Vehtari, Gelman and Gabry, 2017).

A row's density has its latents and missing values integrated out, so that leaving it out moves only the parameters.
With clusters, each row is predicted without its whole cluster; with weights, its score counts by its weight.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

from dmgpy.arguments import checked
from dmgpy.errors import InputError, Unavailable, listing
from dmgpy.mixed.evidence.marginal import check_agreement, smooth_weights
from dmgpy.mixed.model.multiblock.groups import row_codes
from dmgpy.mixed.observation.base import Observations
from dmgpy.mixed.observation.design import cluster_totals
from dmgpy.mixed.observation.row_densities import RowDensities
from dmgpy.mixed.posterior import Posterior
from dmgpy.mixed.problem import Problem
from dmgpy.results import Result, plain
from dmgpy.sampling.estimates import mean_error, thinned
from dmgpy.tables import Table, error_text, fixed

LEAST_DRAWS, FEW_DRAWS, MOST_DRAWS = 100, 500, 4000
DENSITIES, DENSITIES_AT_ONCE = 20_000_000, 8_000_000
CELLS, CUBES, MOST_CUBES = 1e9, 4e10, 1e9
"""Budgets, over all draws, of the table's cells and of p^3 for each matrix factorised; and one draw's limit of that."""
EFFORT = 1e6
"""A budget, over all draws, of the microseconds of any other work."""
MOST_TOTALS = 100_000_000
"""With clusters or weights, every unit's log-likelihood under every draw is held at once."""
STEADY = 0.01
"""A row whose log density varies less than this over the draws has weights too even to need smoothing."""
MOST_PARETO_K = 0.7


@dataclass(frozen=True)
class Elpd:
    """The expected log predictive density of each row, and the effective number of parameters.

    `se` is the standard error of `total` over samples of rows, and `mcse` its Monte Carlo error. Where the entries of
    `rows` stand for unequal shares of the table, those are their `sizes`, and the error is that of a ratio.
    """

    rows: np.ndarray
    parameters: float
    mcse: float
    sizes: np.ndarray | None = None

    @property
    def total(self) -> float:
        return float(self.rows.sum())

    @property
    def se(self) -> float:
        return error_of_sum(self.rows if self.sizes is None else self.rows - self.sizes * self.total / self.sizes.sum())


@dataclass(repr=False)
class CrossValidation(Result):
    """PSIS-LOO and WAIC. `pareto_k` is NaN for a row whose weights needed no smoothing."""

    loo: Elpd
    waic: Elpd
    pareto_k: np.ndarray
    warnings: list[str]
    unit: str = "row"
    """What is left out, and has an entry in each array: a "row", or a "cluster" if the model has any."""

    def figures(self) -> dict[str, float]:
        """The totals, under the names that `Comparison.table` gives them."""
        figures: dict[str, float] = {}
        for kind, elpd in {"loo": self.loo, "waic": self.waic}.items():
            figures |= {f"elpd_{kind}": elpd.total, f"elpd_{kind}_se": elpd.se, f"elpd_{kind}_mcse": elpd.mcse}
            figures[f"p_{kind}"] = elpd.parameters
        return figures | {"pareto_k": float(np.fmax.reduce(self.pareto_k))}

    def to_dict(self) -> dict[str, Any]:
        return plain({**self.figures(), "n": len(self.pareto_k), "warnings": self.warnings})

    def tables(self, in_full: bool = False) -> list[Table]:
        rows = [
            [name, fixed(elpd.total, 2), error_text(elpd.mcse), fixed(elpd.se, 2), fixed(elpd.parameters, 1)]
            for name, elpd in {"elpd LOO": self.loo, "elpd WAIC": self.waic}.items()
        ]
        return [Table("Cross-validation", header(self.unit), rows)]


def header(unit: str) -> list[str]:
    return ["", "value", "MC error", f"standard error over {unit}s", "effective parameters"]


def error_of_sum(rows: np.ndarray) -> float:
    return math.sqrt(len(rows) * rows.var(ddof=1))


@checked
def cross_validate(posterior: Posterior) -> CrossValidation:
    """Estimate how well a model predicts rows left out, by PSIS-LOO and WAIC.

    Parameters
    ----------
    posterior : Posterior
        From `gibbs` or `load_posterior`.

    Returns
    -------
    CrossValidation

    Raises
    ------
    InputError
        If they are not available for these data or draws. It says why.
    """
    try:
        return leave_one_out(posterior)
    except Unavailable as reason:
        remedy = "Remove the cause or, unless it is ranks or two levels of ordinal columns, use a .test file"
        raise InputError(f"cross-validation is not available: {reason}", remedy) from None


def leave_one_out(posterior: Posterior, given: Collection[str] = ()) -> CrossValidation:
    """With p the density of a row by draw, conditional on its `given` variables, and w its smoothed 1 / p, the row's
    LOO is log(sum w p / sum w) and its WAIC is log mean p - var log p. The Monte Carlo errors are those of each draw's
    first-order share in the totals, and of any `correction`."""
    has_levels = posterior.problem.specification.has_levels
    blocks = [] if has_levels else [block.training_densities() for block in posterior.problem.observations]
    if len(posterior.values) < LEAST_DRAWS:
        raise Unavailable(f"{len(posterior.values)} draws are too few; it needs {LEAST_DRAWS}")
    if has_levels:
        return _leave_clusters_out(posterior, given)
    n, cubes = posterior.problem.n, max(1, sum(block.cubes for block in blocks))
    if cubes > MOST_CUBES:
        raise Unavailable(
            f"the cubes of the sizes of the matrices to factorise at each draw sum to {cubes:,}, and the limit is "
            f"{MOST_CUBES:,.0f}"
        )
    check_agreement(posterior)

    wanted = min(DENSITIES / n, CELLS / sum(block.rows.size for block in blocks), CUBES / cubes)
    wanted = min(wanted, EFFORT / max(1.0, sum(block.effort for block in blocks)))
    draws = posterior.problem.detached(thinned(posterior.values, np.clip(wanted, FEW_DRAWS, MOST_DRAWS)))
    rng = posterior.rng(4)
    problem = posterior.problem
    parts = partial(_by_row, problem.observations, blocks, set(given), draws, rng)
    weights = np.concatenate([block.row_weights for block in problem.observations])
    units, names = _units(problem)
    if problem.design:
        found = _validate_design(parts, units, weights, names, len(draws), problem.unit)
    else:
        found = _validate(parts(), names, len(draws), "row")
    corrections, errors = zip(*(block.correction(draws, rng) for block in blocks), strict=True)
    correction = np.bincount(units, weights * np.concatenate(corrections) - problem.detached_log_densities)
    loo, waic = (
        Elpd(elpd.rows + correction, elpd.parameters, math.hypot(elpd.mcse, *errors), np.bincount(units, weights))
        for elpd in (found.loo, found.waic)
    )
    return replace(found, loo=loo, waic=waic)


def unit_numbers(problem: Problem) -> np.ndarray:
    """For each row of a model of one level, block after block, the entry that its cluster or it has in the scores."""
    if not problem.is_clustered:
        return np.arange(problem.n)
    return pd.factorize(np.concatenate([block.units() for block in problem.observations]))[0]


def _units(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """The `unit_numbers`, and what a message calls each unit."""
    units = unit_numbers(problem)
    positions = np.concatenate([block.rows("densities").index for block in problem.observations])
    if not (column := problem.specification.cluster):
        return units, positions + 1
    firsts = positions[np.unique(units, return_index=True)[1]]
    return units, np.array(row_codes(problem.inputs[1].iloc[firsts], column, "cluster")[1])


def _validate_design(
    parts: Callable[[], Iterable[tuple[np.ndarray, np.ndarray]]],
    units: np.ndarray,
    weights: np.ndarray,
    names: np.ndarray,
    n_draws: int,
    unit: str,
) -> CrossValidation:
    """`_validate`, for rows that have clusters or weights. The model says nothing of how a cluster's rows depend on
    each other, so each is predicted alone. With L = sum w log p over a unit's rows, and r its smoothed exp(-L), the
    unit's LOO is sum w log(sum r p / sum r) and its WAIC is sum w log mean p - var L."""
    if len(names) * n_draws > MOST_TOTALS:
        raise Unavailable(f"its {len(names):,} {unit}s are past the limit of {MOST_TOTALS // n_draws:,}")
    totals = np.zeros((len(names), n_draws), np.float32)
    for members, logs in parts():
        present, sums = cluster_totals(units[members], weights[members, None] * (logs - logs[:, :1]))
        totals[present] += sums
    (penalty, pareto_k), waic_shares = np.full((2, len(names)), np.nan), np.zeros(n_draws)
    for k, total in enumerate(totals):  # which becomes the log of r / mean r
        centred = total - total.mean(dtype=float)
        penalty[k] = centred @ centred / (n_draws - 1)
        waic_shares -= centred**2
        ratios = -centred
        if penalty[k] > STEADY:
            with np.errstate(all="ignore"):
                ratios, pareto_k[k] = smooth_weights(centred)
        total[:] = ratios - _log_mean(ratios)[0]

    (loo, fit), loo_shares = np.zeros((2, len(names))), np.zeros(n_draws)
    for members, logs in parts():
        at, w, ratios = units[members], weights[members], totals[units[members]]
        np.add.at(fit, at, w * (logsumexp(logs, axis=1) - math.log(n_draws)))
        np.add.at(loo, at, w * (logsumexp(logs + ratios, axis=1) - math.log(n_draws)))
        waic_shares += n_draws * w @ softmax(logs, axis=1)
        loo_shares += w @ (n_draws * softmax(logs + ratios, axis=1) - np.exp(ratios))
    return CrossValidation(
        Elpd(loo, float(np.sum(fit - loo)), float(mean_error(loo_shares))),
        Elpd(fit - penalty, float(penalty.sum()), float(mean_error(waic_shares))),
        pareto_k,
        list(_warnings(names, (penalty > STEADY) & ~(pareto_k < MOST_PARETO_K), unit)),
        unit,
    )


def _leave_clusters_out(posterior: Posterior, given: Collection[str]) -> CrossValidation:
    """A two-level model's independent units are its clusters, whose effects are integrated out."""
    clusters = posterior.problem.observations[0].cluster_densities(given)
    if clusters.work * FEW_DRAWS > CELLS:
        raise Unavailable(f"its {clusters.n:,} clusters are too many for a model of this size")
    check_agreement(posterior)
    draws = thinned(posterior.values, np.clip(DENSITIES / clusters.work, FEW_DRAWS, MOST_DRAWS))
    logs = np.hstack([batch.log_density.T for batch in clusters.batches(draws)])
    return _validate([(np.arange(clusters.n), logs)], np.array(clusters.names), len(draws), "cluster")


def _validate(
    parts: Iterable[tuple[np.ndarray, np.ndarray]], names: np.ndarray, n_draws: int, unit: str
) -> CrossValidation:
    """From a few rows' positions at a time, with their log densities by row and draw, which it overwrites."""
    loo, fit, penalty, pareto_k = np.full((4, len(names)), np.nan)
    (loo_shares, waic_shares), even = np.zeros((2, n_draws)), np.full(n_draws, 1 / n_draws)
    for members, logs in parts:
        centre = logs @ even
        logs -= centre[:, None]
        penalty[members] = np.einsum("rd,rd->r", logs, logs) / (n_draws - 1)
        waic_shares -= np.einsum("rd,rd->d", logs, logs)
        uneven = penalty[members] > STEADY
        for row in np.flatnonzero(uneven):
            with np.errstate(all="ignore"):  # a wild outlier's weights underflow, and its k says so
                smoothed, pareto_k[members[row]] = smooth_weights(logs[row])
            above, products = _log_mean(logs[row] + smoothed)
            loo[members[row]] = centre[row] + above + math.log(n_draws)
            loo_shares += products - n_draws * np.exp(smoothed)
            top = logs[row].max()  # taken out, so that no density overflows
            centre[row] += top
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
        list(_warnings(names, (penalty > STEADY) & ~(pareto_k < MOST_PARETO_K), unit)),
        unit,
    )


def _by_row(
    observations: list[Observations],
    blocks: list[RowDensities],
    given: set[str],
    draws: np.ndarray,
    rng: np.random.Generator,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A few rows' positions at a time, counted block after block, and their log densities by row and draw."""
    first = 0
    for observed, block in zip(observations, blocks, strict=True):
        names = given.intersection(observed.block.observed)
        parts = _conditional_by_row(observed, names, draws, rng) if names else block.by_row(draws, rng)
        yield from ((first + members, logs) for members, logs in parts)
        first += len(block.rows)


def _conditional_by_row(
    observations: Observations, given: set[str], draws: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """log p(row) - log p(its given values)."""
    if scored := [name for name in observations.imputed_categories if name not in given]:
        raise Unavailable(f"{listing(scored)} is imputed as a category, and is not a covariate in every model")
    covariates = observations.restricted(observations.block.restricted(given))
    rows, values = observations.rows("densities").to_numpy(), covariates.rows("densities").to_numpy()
    showing, step = observations.rows_showing(covariates.block.observed), max(1, DENSITIES_AT_ONCE // len(draws))
    for first in range(0, len(rows), step):
        start, end = np.searchsorted(showing, [first, first + step])
        marginal = np.zeros((len(rows[first : first + step]), len(draws)))
        if start < end:
            for members, logs in covariates.densities(values[start:end]).by_row(draws, rng):
                marginal[showing[start + members] - first] = logs
        for members, logs in observations.training_densities(slice(first, first + step)).by_row(draws, rng):
            yield first + members, logs - marginal[members]


def _log_mean(logs: np.ndarray) -> tuple[float, np.ndarray]:
    """The log of the mean of the exponentials, and each over that mean."""
    ratios = np.exp(logs - logs.max())
    return logs.max() + math.log(ratios.mean()), ratios / ratios.mean()


def _warnings(numbers: np.ndarray, unreliable: np.ndarray, unit: str) -> Iterator[str]:
    if unreliable.any():
        rows = f"{unit}{'s' if unreliable.sum() > 1 else ''} {listing(numbers[unreliable])}"
        yield f"LOO and WAIC are unreliable for {rows} (Pareto k over {MOST_PARETO_K}), which the posterior leans on."
