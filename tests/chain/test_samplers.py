from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from dmgpy.chain import fit
from dmgpy.chain.independent import IndependentPosterior
from dmgpy.chain.matrices import unvec, vec, vech
from dmgpy.chain.model import ConjugatePosterior, Regression
from dmgpy.chain.parameters import Parameters
from dmgpy.chain.samplers import ConjugateSampler, IndependentSampler
from tests.chain.cases import (
    FOUR,
    FOUR_DATA,
    FOUR_FRAME,
    KINDS,
    REFERENCE,
    XS,
    YS,
    arrays,
    expected,
    four_numbers,
    four_prior,
)
from tests.harness import Z_LIMIT, worst, z_between, z_of_means, z_of_sds

PARAMETERS = Parameters(XS, YS, np.zeros(2), np.zeros(3))


def sampler_of(prior, data):
    if prior.kind == "independent":
        return IndependentSampler(IndependentPosterior(prior, data, prior.curvature(data.n)), PARAMETERS)
    return ConjugateSampler(ConjugatePosterior.of(prior, data), PARAMETERS)


@pytest.mark.parametrize("kind", ["mgig", "independent"])
def test_omega_matches_importance_sampling(kind):
    result = fit(FOUR_FRAME, XS, YS, four_prior(kind), intercept=False, seed=1, jobs=1, chains=2)
    draws, wanted = result.run.draws[:, :, :6], arrays(REFERENCE["posterior_moments"][KINDS[kind]])
    assert result.converged
    assert worst(z_of_means(draws, vech(wanted["mean"]), vech(wanted["mean_se"]))) < 4
    assert worst(z_of_sds(draws, vech(wanted["sd"]))) < 4


@pytest.mark.parametrize("kind", ["flat", "wishart"])
def test_independent_draws_match_closed_forms(kind):
    """Omega is Wishart, and the marginal effects are matrix t."""
    draws = fit(FOUR_FRAME, XS, YS, four_prior(kind), intercept=False, seed=1, ess=4000).run.draws
    wanted = expected(kind)
    distribution, q = (
        stats.wishart(2 * wanted["nu"], np.linalg.inv(wanted["Phi_post"])),
        FOUR_DATA.gram + four_numbers(kind).precision,
    )
    sds = np.sqrt(np.outer(np.linalg.inv(q).diagonal(), wanted["Phi_post"].diagonal()) / (2 * wanted["nu"] - 4))
    means = [*vech(distribution.mean()), *vec(wanted["Theta"] @ distribution.mean()), *vec(wanted["Theta"])]
    assert worst(z_of_means(draws[:, :, np.r_[:6, 9:21]], means)) < Z_LIMIT
    assert worst(z_of_sds(draws[:, :, np.r_[:6, 15:21]], [*vech(np.sqrt(distribution.var())), *vec(sds)])) < Z_LIMIT


def prior_draws(prior, rng, count):
    omegas = stats.wishart(2 * prior.df, np.linalg.inv(prior.phi)).rvs(count, rng)
    effects = []
    for omega in omegas:
        entries = vec(prior.mean).copy()
        spread = np.linalg.inv(prior.precision)
        spread = np.kron(omega, spread) if prior.free is None else spread
        entries[slice(None) if prior.free is None else prior.free] += np.linalg.cholesky(spread) @ rng.normal(
            size=len(spread)
        )
        effects.append(unvec(entries, 3))
    return omegas, np.array(effects)


def simulated(omega, effects, rng, x=FOUR["X"][:3]):
    sigma = np.linalg.inv(omega)
    return Regression.of_rows(x, x @ effects @ sigma + rng.normal(size=(len(x), 3)) @ np.linalg.cholesky(sigma).T)


@pytest.mark.parametrize(("slip", "count"), [(0, 2500), (0.5, 800)])
def test_joint_distribution_with_known_effects(slip, count):
    """Geweke's test: steps that alternate with fresh data must keep the prior. Half a unit more in c is caught."""
    rng, prior = np.random.default_rng(2), replace(four_numbers("independent", [1, 4]), psi=np.zeros((3, 3)))
    omegas, effects = prior_draws(prior, rng, 4000)
    sampler = sampler_of(prior, simulated(omegas[0], effects[0], rng))
    state, kept = sampler.start(rng), []
    state.omega, state.free, state.step_size = omegas[0], vec(effects[0])[prior.free], 0.6
    for _ in range(count):
        data = simulated(state.omega, sampler.posterior.effects(state.free), rng)
        sampler.posterior = IndependentPosterior(prior, data, prior.curvature(data.n) + 3 * slip)
        kept.append(sampler.advance(state, rng, 1, 1)[0])
    columns = np.r_[:6, 9 + prior.free]
    z = z_between(np.array(kept)[None][:, :, columns], PARAMETERS.rows(omegas, effects)[None][:, :, columns])
    assert (worst(z) < Z_LIMIT) == (slip == 0)


def test_mgig_draws_are_calibrated():
    """A posterior draw, given data from a prior draw, is a prior draw."""
    rng, prior = np.random.default_rng(4), replace(four_numbers("mgig"), psi=np.zeros((3, 3)))
    omegas, effects = prior_draws(prior, rng, 4000)
    samplers = (sampler_of(prior, simulated(*truth, rng)) for truth in zip(omegas[:1000], effects, strict=False))
    draws = np.array([sampler.advance(sampler.start(rng), rng, 1, 1)[0] for sampler in samplers])
    assert worst(z_between(draws[None], PARAMETERS.rows(omegas, effects)[None, 1000:])) < Z_LIMIT


def test_strong_effects_and_a_known_zero_still_mix():
    rng, x = np.random.default_rng(5), np.tile(FOUR["X"], (5, 1))
    truth = 300 * FOUR["B0"]
    prior = four_numbers("independent", [4])
    sampler = sampler_of(replace(prior, precision=1e-10 * prior.precision), simulated(FOUR["Omega"], truth, rng, x))
    state = sampler.start(rng)
    while not sampler.warm_up(state, rng):
        pass
    draws = sampler.advance(state, rng, 400, 1)[:, :6]
    assert max(np.corrcoef(column[1:], column[:-1])[0, 1] for column in draws.T) < 0.5


@pytest.mark.parametrize("kind", KINDS)
def test_draws_do_not_depend_on_batching(kind):
    def run(batches):
        sampler, rng = sampler_of(four_numbers(kind), FOUR_DATA), np.random.default_rng(1)
        state = sampler.start(rng)
        return np.vstack([sampler.advance(state, rng, size, 1) for size in batches])

    assert np.array_equal(run([7]), run([1, 4, 2]))
