"""The marginal likelihood of any continuous mixed graph model, from its posterior's draws."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from dmgpy.covariance.normalizer import Effort
from dmgpy.errors import InputError, Unavailable
from dmgpy.mixed.evidence.joint import Joint
from dmgpy.mixed.evidence.prior_normalizer import independent_errors
from dmgpy.mixed.model.priors import Prior
from dmgpy.mixed.observation.density import exact_density
from dmgpy.mixed.posterior import Posterior, sample_posterior
from dmgpy.mixed.problem import Problem
from dmgpy.sampling.bridge import check_size, log_integral
from dmgpy.sampling.chains import RunLength
from dmgpy.sampling.estimates import Estimate, mean_error

PRIOR_ERROR = 0.01
MOST_RHAT = 1.05
MOST_DRAWS, REWEIGHTED_DRAWS = 20_000, 4000
MOST_PARETO_K, MOST_REWEIGHTING_ERROR = 0.5, 0.1


def marginal_likelihood(posterior: Posterior, *, strength: float = 1.0, seed: int | None = None) -> Estimate:
    """log p(data) by bridge sampling, with its standard error. Raises InputError, saying why, if it is not available.

    Under a `strength` other than 1, the prior has that many times its information. By default the run's seed fixes
    the result.
    """
    if not 0 < strength < math.inf:
        raise InputError(f"the prior's strength is {strength:g}", "Give a positive number")
    evidence = Evidence(posterior, posterior.rng(3) if seed is None else np.random.default_rng(seed))
    try:
        return evidence.at_strength(strength)
    except Unavailable as reason:
        remedy = "Run longer, or compare by cross-validation, where the cause allows"
        raise InputError(f"the marginal likelihood is not available: {reason}", remedy) from None


def check_agreement(posterior: Posterior) -> None:
    """Refuse chains that sample different distributions: neither their integral nor their predictions mean anything."""
    rhat = np.nan_to_num(posterior.run.diagnostics.rhat)
    if rhat.max() > MOST_RHAT:
        raise Unavailable(f"the chains disagree (R-hat {rhat.max():.2f} on {posterior.run.names[rhat.argmax()]})")


def thinned(values: np.ndarray, most: float) -> np.ndarray:
    return values[:: math.ceil(len(values) / most)]


def smooth_weights(logs: np.ndarray) -> tuple[np.ndarray, float]:
    """The logs of the weights exp(-logs), Pareto-smoothed and summing to 1, and their tail's k."""
    from arviz_stats.base import array_stats  # slow to import, and even weights never need it

    return array_stats.psislw(logs)


class Evidence:
    """One run's marginal likelihood, under its own prior and others. Its methods raise Unavailable."""

    def __init__(self, posterior: Posterior, rng: np.random.Generator) -> None:
        self.posterior, self.rng = posterior, rng

    def at_strength(self, strength: float) -> Estimate:
        """Reweight the draws to the other prior where that is reliable, and else sample under it."""
        problem, integral = self.posterior.problem, self._integral
        if strength == 1:
            return integral - log_prior_constant(problem.prior, self.rng)
        other = replace(problem, prior=problem.prior.with_strength(strength))
        if change := self._reweighted(other):
            return integral + change - log_prior_constant(other.prior, self.rng)
        again = sample_posterior(other, RunLength(ess=400), int(self.rng.integers(10**9)), jobs=1)
        return Evidence(again, self.rng).at_strength(1)

    @cached_property
    def _joint(self) -> Joint:
        return _joint_of(self.posterior.problem)

    @cached_property
    def _points(self) -> np.ndarray:
        return self._joint.points(thinned(self.posterior.values, MOST_DRAWS))

    @cached_property
    def _integral(self) -> Estimate:
        joint = self._joint
        if self.posterior.run.mode_warnings:
            raise Unavailable("the chains missed a mode of the posterior")
        check_size(joint.target.size)
        check_agreement(self.posterior)
        return log_integral(joint, self._points, self.rng)

    @cached_property
    def _reweighted_values(self) -> np.ndarray:
        return self._joint(thinned(self._points, REWEIGHTED_DRAWS))[0]

    def _reweighted(self, other: Problem) -> Estimate | None:
        """The log of the posterior mean of the two densities' ratio, unless its tail is too heavy for a variance."""
        logs = _joint_of(other)(thinned(self._points, REWEIGHTED_DRAWS))[0] - self._reweighted_values
        if logs.std() > 0.1 and not smooth_weights(-logs)[1] < MOST_PARETO_K:
            return None
        weights = np.exp(logs - logs.max())
        error = mean_error(weights) / weights.mean()
        return (
            Estimate(float(logs.max()) + math.log(weights.mean()), float(error))
            if error < MOST_REWEIGHTING_ERROR
            else None
        )


def _joint_of(problem: Problem) -> Joint:
    return Joint(exact_density(problem.prior, problem.observations))


def log_prior_constant(prior: Prior, rng: np.random.Generator) -> Estimate:
    """The normaliser of V's prior, which `Joint` leaves out."""
    parts = independent_errors(prior)
    sampled = sum(not errors.has_formula or len(errors.vertices) > 3 for errors in parts)
    effort = Effort(target_error=PRIOR_ERROR / math.sqrt(max(sampled, 1)))
    try:
        return sum((errors.log_normalizer(effort, rng) for errors in parts), Estimate(0.0))
    except (Unavailable, InputError) as reason:
        cause = reason.cause if isinstance(reason, InputError) else reason
        raise Unavailable(f"the prior's normaliser has no formula, and sampling it failed: {cause}") from None
