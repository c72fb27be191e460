"""The density of all the blocks' data, from each one's `Observations.expectation_step`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from dmgpy.errors import Unavailable
from dmgpy.mixed.model.priors import Prior
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.observation.base import Observations
from dmgpy.mixed.observation.marginal import CollapsedDensity, ExpectationStep, MarginalDensity
from dmgpy.mixed.observation.ordinal import NO_CLOSED_FORM
from dmgpy.mixed.target.density import Target
from dmgpy.mixed.target.explicit import Density


def observed_density(
    specification: Specification,
    prior: Prior,
    observations: Sequence[Observations],
    maximize: Literal["posterior", "likelihood"] | None = None,
) -> Density:
    """With the unobserved values integrated out, and a coordinate for each intercept and threshold."""
    moments = [block.moments for block in observations]
    if not specification.ordinal:
        target = Target(specification, prior, moments, maximize)
        return MarginalDensity(target, steps) if (steps := _steps(target, observations)) else Density(target)
    if maximize:
        raise Unavailable(NO_CLOSED_FORM)
    from dmgpy.mixed.observation.probit import ProbitDensity

    underlying = Target(replace(specification, ordinal={}), prior, moments)
    return ProbitDensity(underlying, _steps(underlying, observations))


def exact_density(target: Target, observations: Sequence[Observations]) -> CollapsedDensity | MarginalDensity:
    """For the marginal likelihood: exact, and with as few coordinates beyond the target's as the data allow."""
    if target.specification.ordinal:
        raise Unavailable(NO_CLOSED_FORM)
    return MarginalDensity(target, steps) if (steps := _steps(target, observations)) else CollapsedDensity(target)


def _steps(target: Target, observations: Sequence[Observations]) -> dict[int, ExpectationStep]:
    return {k: step for k, block in enumerate(observations) if (step := block.expectation_step(target))}
