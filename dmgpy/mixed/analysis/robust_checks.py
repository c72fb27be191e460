"""What the test of fit and the modification indices allow for heavy tails, clusters and weights."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from dmgpy.errors import InputError, Unavailable
from dmgpy.mixed.fitting import Fit, fit_problem
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.observation.fit_check import Deviance, Discrepancy, ScoreResiduals
from dmgpy.mixed.problem import Problem

REPLICATES, LEAST_REPLICATES, _CELLS = 1000, 200, 4_000_000
LEAST_EXCESS = 0.02
"""Of kurtosis. To allow for less would change a score test by less than the Monte Carlo error that it adds."""


@dataclass(frozen=True)
class Allowance:
    """A true model's misfit is `factor` times what independent Gaussian rows would give, for this `reason`."""

    factor: float = 1.0
    reason: str = ""

    def on_discrepancy(self, discrepancy: Discrepancy) -> Discrepancy:
        """A deviance is the misfit `at_centre` plus the posterior's spread, and only the first is inflated. A paired
        discrepancy has no such parts, so its replicates are inflated."""
        if discrepancy.is_paired:
            return replace(discrepancy, replicated=self.factor * discrepancy.replicated)
        return replace(discrepancy, observed=discrepancy.observed - discrepancy.at_centre * (1 - 1 / self.factor))

    def on_deviance(self, deviance: Deviance, df: int) -> Deviance:
        """The noncentrality is the chi-square less `factor` times its degrees of freedom."""
        excess = self.factor - 1
        return replace(
            deviance,
            by_draw=deviance.by_draw - excess * df,
            at_centre=deviance.at_centre - excess * df,
            baseline=deviance.baseline - excess * deviance.baseline_df,
            excess_variance=2 * deviance.n_moments * ((self.factor * deviance.scale) ** 2 - 1),
        )


def allowance(problem: Problem, centre: np.ndarray, maximum: Fit | None) -> Allowance:
    """None, unless there is a design, or the rows' kurtosis is three standard errors, and 2%, over a Gaussian's.

    The factor is that of the scaled chi-square, but at least 1. Where there is none, it is the kurtosis times the
    design effect.
    """
    shares = np.array([block.moments.n / problem.n for block in problem.observations])
    kurtosis, reasons = 1.0, [problem.design] if problem.design else []
    with suppress(Unavailable):
        found = [block.scores(centre).kurtosis(_covariates(block.block)) for block in problem.observations]
        mean = float(shares @ [estimate.value for estimate in found])
        error = math.hypot(*(shares * [estimate.standard_error for estimate in found]))
        if mean > 1 + max(3 * error, LEAST_EXCESS):
            kurtosis, reasons = mean, [*reasons, "heavy tails"]
    if not reasons:
        return Allowance()
    if maximum is None or maximum.method != "ml":
        with suppress(InputError):
            maximum = fit_problem(problem, "ml")
    factor = maximum.scaling_factor if maximum and maximum.converged else None
    if factor is None:
        factor = kurtosis * float(shares @ [block.design_effect() for block in problem.observations])
    return Allowance(max(factor, 1.0), " and ".join(reasons))


def _covariates(block: Block) -> list[int]:
    """Their distribution has no bearing on the test."""
    return [j for j, name in enumerate(block.observed) if name in block.exogenous or name in block.products]


def robust_residuals(
    problem: Problem, centre: np.ndarray, residuals: list[ScoreResiduals], factor: float
) -> list[ScoreResiduals]:
    """With replicates made of the rows' or clusters' scores, so that each score test has its sandwich variance: exactly
    if those are no more than the replicates. Data with no scores get the one `factor` for every test."""
    blocks, rng = problem.observations, np.random.default_rng(0)
    try:
        scores, units = [block.scores(centre) for block in blocks], [block.units() for block in blocks]
        n_units = max(int(part.max()) for part in units) + 1
        count = int(np.clip(_CELLS // len(blocks[0].block.observed) ** 2, LEAST_REPLICATES, REPLICATES))
        signs = rng.choice([-1.0, 1.0], n_units)
        found = [part.replicates(unit % count, signs[unit], count) for part, unit in zip(scores, units, strict=True)]
    except Unavailable:
        return [replace(residual, inflation=factor) for residual in residuals]
    return [
        replace(residual, replicates=covariances, mean_replicates=means)
        for residual, (means, covariances) in zip(residuals, found, strict=True)
    ]
