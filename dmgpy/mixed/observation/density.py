"""The density of all the blocks' data, from each one's `Observations.expectation_step`."""

from collections.abc import Collection, Sequence

from dmgpy.errors import Unavailable, listing
from dmgpy.mixed.model.prior.joint import Prior
from dmgpy.mixed.observation.base import Observations
from dmgpy.mixed.observation.marginal import MarginalDensity
from dmgpy.mixed.observation.ordinal.rows import NO_CLOSED_FORM
from dmgpy.mixed.target.density import Maximized, Target
from dmgpy.mixed.target.explicit import Density


def observed_density(prior: Prior, observations: Sequence[Observations], maximize: Maximized | None = None) -> Density:
    """With the unobserved values integrated out, and a coordinate for each intercept and threshold."""
    target = Target(prior, [block.moments for block in observations], maximize, collapse=False)
    steps = {k: step for k, block in enumerate(observations) if (step := block.expectation_step(target))}
    if not target.specification.ordinal:
        return MarginalDensity(target, steps) if steps else Density(target)
    if maximize:
        raise Unavailable(NO_CLOSED_FORM)
    from dmgpy.mixed.observation.ordinal.probit import ProbitDensity

    return ProbitDensity(target, steps)


def exact_density(prior: Prior, observations: Sequence[Observations], given: Collection[str] = ()) -> Density:
    """For the marginal likelihood: exact, after its `correct`. Where the data allow, the intercepts are integrated
    out, and it is conditional on each district that is wholly `given`."""
    if names := listing(name for block in observations for name in block.imputed_categories):
        raise Unavailable(f"the missing values of {names} are imputed as categories, which the bridge cannot sum over")
    moments = [block.moments for block in observations]
    if all(block.sufficient for block in moments):
        whole = [name for d in prior.districts if set(given).issuperset(d.vertices) for name in d.vertices]
        return Density(Target(prior, moments, given=whole))
    return observed_density(prior, observations)
