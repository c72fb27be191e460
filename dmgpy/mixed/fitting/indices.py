"""RMSEA, CFI, TLI and SRMR, defined and pooled over blocks as lavaan does."""

import math
import operator
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.special import chndtr, chndtrinc

from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.parameters import in_block
from dmgpy.mixed.observation.fit_check import Deviance, FitCheck
from dmgpy.mixed.problem import Problem
from dmgpy.sampling.estimates import Estimate, mean_error
from dmgpy.syntax.statements import BIDIRECTED, INTERCEPT, Edge


@dataclass(frozen=True)
class ChiSquare:
    """A model's test against the saturated one. Its noncentrality measures the misfit in the population.

    The statistic's excess over `df` is `scale` times a chi-square's.
    """

    statistic: float
    df: float
    scale: float = 1.0

    @property
    def noncentrality(self) -> float:
        return max(self.statistic - self.df, 0.0)

    def interval(self, level: float) -> np.ndarray:
        """The noncentralities at which the statistic is the upper and the lower quantile (Steiger and Lind's)."""
        statistic = max(self.df + (self.statistic - self.df) / self.scale, 0)

        def at(probability: float) -> float:
            if chndtr(statistic, self.df, 0) <= probability:
                return 0.0
            return self.scale * float(chndtrinc(statistic, self.df, probability))

        return np.array([at((1 + level) / 2), at((1 - level) / 2)])


def rmsea(problem: Problem, noncentrality: np.ndarray | float, df: float) -> np.ndarray:
    """sqrt(G noncentrality / (n df)), for G groups with n rows in all."""
    return np.sqrt(len(problem.samples) * np.maximum(noncentrality, 0) / (problem.n * df))


def cfi(noncentrality: np.ndarray | float, baseline: ChiSquare) -> np.ndarray:
    """1 less the noncentrality's share of the baseline model's, kept between 0 and 1."""
    return np.clip(1 - noncentrality / max(baseline.noncentrality, 1e-9), 0, 1)


def tli(model: ChiSquare, baseline: ChiSquare) -> float:
    """1 - (X / df - 1) / (X0 / df0 - 1). It is 1 for a model with no degrees of freedom."""
    if model.df <= 0 or baseline.df <= 0 or baseline.statistic == baseline.df:
        return 1.0
    return 1 - (model.statistic / model.df - 1) / (baseline.statistic / baseline.df - 1)


def total_deviance(problem: Problem, checks: list[FitCheck]) -> Deviance:
    covariates = set().union(*(baseline_covariates(problem, check.block) for check in checks))
    return reduce(operator.add, (check.deviance(covariates) for check in checks))


def baseline_covariates(problem: Problem, block: Block) -> set[str]:
    """Covariates stay correlated in the baseline model. But in a lavaan text, a variable whose variance, covariance or
    intercept is written is no covariate."""
    specification = problem.specification
    lines = [line for line in specification.statements if isinstance(line, Edge)] if specification.defaults else []
    lines = [line for line in lines if line.group == block.name] if specification.has_levels else lines
    of_moments = [line for line in lines if line.arrow == BIDIRECTED or line.source == INTERCEPT]
    modelled = {name for line in of_moments if not line.added_by for name in (line.source, line.target)}
    return block.exogenous - modelled - {in_block(name, block.name) for name in modelled}


def srmr(problem: Problem, checks: list[FitCheck]) -> Estimate:
    """The groups' root mean square residuals, averaged by their rows; or the sum of two levels'."""
    shares = np.array(
        [1.0 if problem.specification.has_levels else check.moments.total_weight / problem.n for check in checks]
    )
    roots, linearized = _root_mean_squares(problem, checks)
    return Estimate(float(shares @ roots), float(mean_error(shares @ linearized)))


def block_srmrs(problem: Problem, checks: list[FitCheck]) -> list[Estimate]:
    roots, linearized = _root_mean_squares(problem, checks)
    return [Estimate(float(root), float(mean_error(by_draw))) for root, by_draw in zip(roots, linearized, strict=True)]


def _root_mean_squares(problem: Problem, checks: list[FitCheck]) -> tuple[np.ndarray, np.ndarray]:
    """Each block's, and its linear approximation by draw. The means count where lavaan would model them: in groups,
    or if the model states an intercept.

    It is of the residuals' means over the draws: the mean of each draw's would add the posterior's spread to it.
    """
    specification = problem.specification
    intercepts = specification.of_kind("intercept")
    with_means = len(checks) > 1 or any(p.free or p.label or not (p.value is None or p.by_default) for p in intercepts)
    fixed = {parameter.target for parameter in specification.of_kind("variance", "covariance") if parameter.value}
    has_stated_variance = any(parameter.kind == "variance" for parameter in problem.prior.stated)
    is_scalable = not has_stated_variance and fixed <= set(specification.latent) - set(specification.markers)
    roots, linearized = [], []
    for check in checks:
        residuals = check.standardized_residuals(with_means, is_scalable)
        means = residuals.mean(axis=0)
        roots.append(math.sqrt((means**2).mean()))
        linearized.append(residuals @ means / (len(means) * roots[-1] or 1))
    return np.array(roots), np.array(linearized)
