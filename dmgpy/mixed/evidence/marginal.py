"""The marginal likelihood of any mixed graph model, from its posterior's draws."""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dmgpy.arguments import checked
from dmgpy.covariance.normalizer import Effort
from dmgpy.errors import InputError, Unavailable, listing
from dmgpy.mixed.evidence.conditioning import covariates_alone, source_columns, variables_of, with_detached_products
from dmgpy.mixed.evidence.joint import Joint
from dmgpy.mixed.evidence.prior_normalizer import independent_errors
from dmgpy.mixed.model.prior.conjugate import conditionable, marginal_prior
from dmgpy.mixed.model.prior.joint import Prior
from dmgpy.mixed.observation.density import exact_density
from dmgpy.mixed.posterior import Posterior, sample_posterior
from dmgpy.mixed.problem import Problem
from dmgpy.results import Result, plain
from dmgpy.sampling.bridge import check_size, log_integral
from dmgpy.sampling.chains import RunLength
from dmgpy.sampling.estimates import Estimate, mean_error, thinned
from dmgpy.tables import Table, error_text, fixed

PRIOR_ERROR = 0.01
MOST_RHAT = 1.05
MOST_DRAWS, REWEIGHTED_DRAWS = 20_000, 4000
EFFORT, ENOUGH_ERROR = 2e6, 0.15
"""A run whose draws take more microseconds to evaluate is first tried on a third of them, and the error to be met."""
MOST_PARETO_K, MOST_REWEIGHTING_ERROR = 0.5, 0.1


@dataclass(frozen=True, repr=False, kw_only=True)
class MarginalLikelihood(Result, Estimate):
    """The `value` of log p(data | the `given` columns), with its Monte Carlo `standard_error`."""

    given: list[str]
    prior: str
    strength: float
    warnings: list[str]

    def facts(self) -> dict[str, str]:
        prior = self.prior if self.strength == 1 else f"{self.prior}, at {self.strength:g} times its strength"
        return {"Given": listing(self.given, 100), "Prior": prior}

    def tables(self, in_full: bool = False) -> list[Table]:
        row = ["Log marginal likelihood", fixed(self.value), error_text(self.standard_error)]
        return [Table("", ["", "estimate", "MC error"], [row])]

    def to_dict(self) -> dict[str, Any]:
        fields = asdict(self)
        return plain({"log_marginal_likelihood": fields.pop("value"), **fields})


@checked
def marginal_likelihood(
    posterior: Posterior, *, given: str | Sequence[str] = (), strength: float = 1.0, seed: int | None = None
) -> MarginalLikelihood:
    """Estimate log p(data) by bridge sampling.

    At `strength` k, each Gaussian prior's variance is divided by k. In each district, the excess of the exponent a over
    2 max(degree) + 2 is multiplied by k and U changes in step, so that the prior stays proper and keeps its scale. The
    draws are reweighted to that prior or, if the weights are too uneven, sampled again under it. Halving k costs a
    model about 0.35 for each coefficient.

    Parameters
    ----------
    posterior : Posterior
        From `gibbs` or `load_posterior`.
    given : str or list of str, optional
        Covariates to condition on, for log p(the other columns | these). `compare` chooses them itself.
    strength : float, default 1
        The prior's information, as a multiple of that in the run's prior.
    seed : int, optional
        By default, the run's seed fixes the result.

    Returns
    -------
    MarginalLikelihood
        Its `value` and Monte Carlo `standard_error`.

    Raises
    ------
    InputError
        If it is not available for these data or draws. It says why.
    """
    if not 0 < strength < math.inf:
        raise InputError(f"the prior's strength is {strength:g}", "Give a positive number")
    problem, columns = posterior.problem, [given] if isinstance(given, str) else list(given)
    problem.prior.require_current("the marginal likelihood")
    names = variables_of(problem, columns)
    allowed = {source_columns(problem)[name] for name in conditionable(problem.prior, names)}
    if refused := [column for column in columns if column not in allowed]:
        cause = f"{listing(refused)} is not an exogenous continuous column of the model, so it cannot be given"
        raise InputError(cause, "Give only covariates, together with those that they are joined to")
    evidence = Evidence(posterior, posterior.rng(3) if seed is None else np.random.default_rng(seed), names)
    try:
        found = evidence.at_strength(strength)
    except Unavailable as reason:
        remedy = "Run longer, or compare by cross-validation, where the cause allows"
        raise InputError(f"the marginal likelihood is not available: {reason}", remedy) from None
    prior, warnings = problem.prior.description, list(posterior.run.warnings)
    return MarginalLikelihood(
        found.value, found.standard_error, given=columns, prior=prior, strength=strength, warnings=warnings
    )


def check_agreement(posterior: Posterior) -> None:
    """Refuse chains that sample different distributions: neither their integral nor their predictions mean anything."""
    rhat = np.nan_to_num(posterior.run.diagnostics.rhat)
    if rhat.max() > MOST_RHAT:
        raise Unavailable(f"the chains disagree (R-hat {rhat.max():.2f} on {posterior.run.names[rhat.argmax()]})")


def smooth_weights(logs: np.ndarray) -> tuple[np.ndarray, float]:
    """The logs of the weights exp(-logs), Pareto-smoothed and summing to 1, and their tail's k."""
    from arviz_stats.base import array_stats  # slow to import, and even weights never need it

    return array_stats.psislw(logs)


class Evidence:
    """One run's marginal likelihood `given` some variables, under its prior and others. Its methods raise Unavailable.

    Given variables that the density cannot leave out are divided out: p(y | x) = p(y, x) / p(x).
    """

    def __init__(self, posterior: Posterior, rng: np.random.Generator, given: Collection[str] = ()) -> None:
        self.posterior, self.rng, self.given = posterior, rng, given
        specification = posterior.problem.specification
        if any(specification.variance(name).value is None for name in specification.products):
            self.posterior = self._sample(with_detached_products(posterior.problem), 1000)

    def at_strength(self, strength: float) -> Estimate:
        self.posterior.problem.check_simple_sample()
        prior = self.posterior.problem.prior
        prior = prior if strength == 1 else prior.with_strength(strength)
        found = self._under(prior)
        if self.posterior.problem.specification.products:
            found -= Estimate(float(self.posterior.problem.detached_log_densities.sum()), 0.0)
        if not self._divided:
            return found
        return found - self._covariates._under(marginal_prior(prior, self._divided))

    def _under(self, prior: Prior) -> Estimate:
        """Reweight the draws to another prior where that is reliable, and else sample under it."""
        problem, integral, scored = self.posterior.problem, self._integral, self._joint.target.layout.order
        if prior is problem.prior:
            return integral - log_prior_constant(prior, self.rng, scored)
        other = replace(problem, prior=prior)
        if change := self._reweighted(other):
            return integral + change - log_prior_constant(prior, self.rng, scored)
        return Evidence(self._sample(other, 400), self.rng, self.given)._under(prior)

    def _sample(self, problem: Problem, ess: float) -> Posterior:
        return sample_posterior(problem, RunLength(ess=ess), int(self.rng.integers(10**9)), jobs=1)

    @cached_property
    def _divided(self) -> set[str]:
        return set(self.given).intersection(self._joint.target.layout.order)

    @cached_property
    def _covariates(self) -> "Evidence":
        return Evidence(self._sample(covariates_alone(self.posterior.problem, self._divided), 1000), self.rng)

    @cached_property
    def _joint(self) -> Joint:
        return self._joint_of(self.posterior.problem)

    def _joint_of(self, problem: Problem) -> Joint:
        return Joint(exact_density(problem.prior, problem.observations, self.given))

    @cached_property
    def _points(self) -> np.ndarray:
        """Without the odd draw whose V rounding makes singular, as with growth factors on years and their squares."""
        points = self._joint.points(thinned(self.posterior.values, MOST_DRAWS))
        is_finite = np.isfinite(points).all(axis=1)
        return points[is_finite] if is_finite.mean() > 0.999 else points

    @cached_property
    def _integral(self) -> Estimate:
        density = self._joint.density
        if self.posterior.run.mode_warnings:
            raise Unavailable("the chains missed a mode of the posterior")
        check_size(density.size)
        check_agreement(self.posterior)
        correction = density.correct(self._points, self.rng)
        return self._bridge() + correction

    def _bridge(self) -> Estimate:
        joint, points = self._joint, self._points
        count = max(len(points) // 3, 4 * joint.density.size)
        if joint.density.effort * len(points) > EFFORT and 2 * count <= len(points):
            with suppress(Unavailable):
                some = points[np.linspace(0, len(points) - 1, count).astype(int)]
                found = log_integral(joint, some, self.rng, joint.values)
                if found.standard_error < ENOUGH_ERROR:
                    return found
        return log_integral(joint, points, self.rng, joint.values)

    def _prior_values(self, problem: Problem) -> np.ndarray:
        joint = self._joint_of(problem)
        return joint.density.evaluate_prior(thinned(self._points, REWEIGHTED_DRAWS)) + joint.constant

    @cached_property
    def _reweighted_values(self) -> np.ndarray:
        return self._prior_values(self.posterior.problem)

    def _reweighted(self, other: Problem) -> Estimate | None:
        """The log of the posterior mean of the two densities' ratio, unless its tail is too heavy for a variance."""
        logs = self._prior_values(other) - self._reweighted_values
        if logs.std() > 0.1 and not smooth_weights(-logs)[1] < MOST_PARETO_K:
            return None
        weights = np.exp(logs - logs.max())
        error = mean_error(weights) / weights.mean()
        if not error < MOST_REWEIGHTING_ERROR:
            return None
        return Estimate(float(logs.max()) + math.log(weights.mean()), float(error))


def log_prior_constant(prior: Prior, rng: np.random.Generator, scored: Collection[str]) -> Estimate:
    """The normaliser of the prior on the `scored` variables' V and on the thresholds, which `Joint` leaves out."""
    parts = [errors for errors in independent_errors(prior) if errors.vertices[0] in scored]
    sampled = sum(not errors.has_formula or len(errors.vertices) > 3 for errors in parts)
    effort = Effort(target_error=PRIOR_ERROR / math.sqrt(max(sampled, 1)))
    thresholds = prior.thresholds.log_normalizer(rng)
    try:
        return sum((errors.log_normalizer(effort, rng) for errors in parts), thresholds)
    except (Unavailable, InputError) as reason:
        cause = reason.cause if isinstance(reason, InputError) else reason
        raise Unavailable(f"the prior's normaliser has no formula, and sampling it failed: {cause}") from None
