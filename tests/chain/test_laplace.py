from dataclasses import replace

import numpy as np
import pytest

from dmgpy.chain.independent import IndependentPosterior
from dmgpy.chain.laplace import CRITERIA, SpectralLaplace, information_bound, laplace
from dmgpy.chain.matrices import cholesky, kronecker_form, unvec, unvech, vec, vech
from dmgpy.chain.model import ConjugatePosterior, Hyperparameters, Regression, information_gain
from dmgpy.chain.simulation.networks import network
from dmgpy.chain.simulation.study import study_prior
from tests.chain.cases import (
    FOUR,
    FOUR_DATA,
    KINDS,
    REFERENCE,
    arrays,
    assert_close,
    expected,
    four_numbers,
    log_posterior,
)

PRIORS = {kind: four_numbers(kind) for kind in KINDS} | {"known effects": four_numbers("independent", [1, 4])}


def at(prior, x=FOUR["X"]):
    return laplace(prior, FOUR["Omega"], FOUR["B"], x.T @ x, len(x))


def differences(function, point, step):
    return np.array([function(point + move) - function(point - move) for move in step * np.eye(len(point))]) / (
        2 * step
    )


def test_scalar_case_by_hand():
    given, wanted = (arrays(REFERENCE["scalar"][part]) for part in ("inputs", "expected"))
    prior = Hyperparameters("mgig", given["lambda"], given["Phi"], given["Psi"], given["B0"], 1 / given["Lambda"])
    data = Regression.of_rows(given["X"], given["Y"])
    posterior = ConjugatePosterior.of(prior, data)
    found = {
        "nu": posterior.marginal.nu,
        "c": posterior.c,
        "Phi_post": posterior.marginal.phi,
        "Psi_post": posterior.marginal.psi,
        "Omega_map": posterior.mode[0],
        "B_map": posterior.mode[1],
        "P": laplace(prior, *posterior.mode, data.gram, 4).matrix(),
        "gain": information_gain(prior, data.gram, posterior.chol_q)[1],
        "gain_bound": information_gain(prior, 1e14 * data.gram, cholesky(1e14 * data.gram + prior.precision))[1],
    }
    for name, value in wanted.items():
        assert_close(found[name], value, 1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_every_reference_value_of_the_four_priors(kind):
    prior, wanted = PRIORS[kind], expected(kind)
    local, null = at(prior), at(prior, 0 * FOUR["X"])
    limits = information_bound(prior, FOUR["Omega"], FOUR["B"], 8)
    found = {"c": prior.curvature(8), "P": local.matrix(), "variances_vech": vech(local.variances())}
    for name in CRITERIA:
        found |= {name: local.value(name), f"{name}_null": null.value(name), f"{name}_bound": limits[name]}
        found[f"d{name}_dX"] = 2 * FOUR["X"] @ local.gradient(name)
    if kind == "independent":
        found["Omega_map"], found["B_map"] = IndependentPosterior(prior, FOUR_DATA, found["c"]).mode
    else:
        posterior, huge = ConjugatePosterior.of(prior, FOUR_DATA), 1e13 * FOUR_DATA.gram
        found["Omega_map"], found["B_map"] = posterior.mode
        found |= {"nu": posterior.marginal.nu, "Phi_post": posterior.marginal.phi, "Psi_post": posterior.marginal.psi}
        found |= {"Theta": posterior.slopes, "K": posterior.offset, "Omega_marginal_mode": posterior.marginal_mode}
        found["gain"] = information_gain(prior, FOUR_DATA.gram, posterior.chol_q)[1]
        found["gain_bound"] = information_gain(prior, huge, cholesky(huge + prior.precision))[1]
    for name, value in wanted.items():
        assert_close(found[name], value, 1e-6 if name.endswith("_dX") else 1e-9)


@pytest.mark.parametrize("name", PRIORS)
def test_precision_is_the_schur_complement_of_a_finite_difference_hessian(name):
    prior = PRIORS[name]
    free = np.arange(6) if prior.free is None else prior.free

    def density(point):
        entries = vec(FOUR["B"]).copy()
        entries[free] = point[6:]
        return log_posterior(prior, FOUR["X"], FOUR["Y"], unvech(point[:6], 3), unvec(entries, 3))

    point = np.append(vech(FOUR["Omega"]), vec(FOUR["B"])[free])
    hessian = -differences(lambda near: differences(density, near, 1e-4), point, 1e-4)
    assert_close(at(prior).matrix(), np.linalg.inv(np.linalg.inv(hessian)[:6, :6]), 1e-5)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("name", ["independent", "known effects"])
def test_dense_gradients_equal_finite_differences(name, criterion):
    x, prior = FOUR["X"], PRIORS[name]
    wanted = differences(lambda rows: at(prior, rows.reshape(x.shape)).value(criterion), x.ravel(), 1e-5)
    assert_close((2 * x @ at(prior).gradient(criterion)).ravel(), wanted, 1e-6)


def test_the_independent_density_and_its_gradient_follow_the_definition():
    prior = PRIORS["known effects"]
    posterior = IndependentPosterior(prior, FOUR_DATA, prior.curvature(8))

    def slow(point):
        return log_posterior(prior, FOUR["X"], FOUR["Y"], unvech(point[:6], 3), posterior.effects(point[6:]))

    point = np.append(vech(FOUR["Omega"]), [0.3, -1, 2, 0.5])
    value, *gradients = posterior.log_density(FOUR["Omega"], point[6:])
    assert_close(value, slow(point))
    assert_close(np.concatenate(gradients), differences(slow, point, 1e-5), 1e-7)


def test_the_bound_with_known_effects_is_the_limit_of_ever_larger_designs():
    prior = PRIORS["known effects"]
    limits, huge = information_bound(prior, FOUR["Omega"], FOUR["B"], 8), at(prior, 1e4 * FOUR["X"])
    assert limits["D"] == np.inf
    for criterion in "SAE":
        assert_close(limits[criterion], huge.value(criterion), 1e-5)


def test_fifty_responses():
    omega = network("ar1", 50)
    local = laplace(study_prior("mgig-certain", omega, np.eye(50)), omega, np.eye(50), 36 * np.eye(50), 200)
    for criterion, value in REFERENCE["large"]["expected"].items():
        assert_close(local.value(criterion), value, 1e-8)


@pytest.mark.parametrize("unit", [1, 1e-8, 1e8])
def test_lanczos_equals_dense_algebra_in_any_unit(unit):
    rng, omega = np.random.default_rng(0), network("ar2", 14) * unit**2
    prior = replace(study_prior("mgig-certain", omega, rng.normal(size=(14, 14)) * unit), psi=0 * omega)
    x, move = rng.normal(size=(2, 30, 14))

    def local(rows):
        return laplace(prior, omega, prior.mean, rows.T @ rows, 30)

    assert_close(local(x).value("E"), np.linalg.eigvalsh(local(x).matrix())[0], 1e-8)
    slope = (local(x + 1e-5 * move).value("E") - local(x - 1e-5 * move).value("E")) / 2e-5
    assert_close(np.vdot(2 * x @ local(x).gradient("E"), move), slope, 1e-5)


@pytest.mark.parametrize(
    "omega", [np.eye(16), network("block", 16), network("circle", 16), np.diag(np.arange(1.0, 17))]
)
def test_the_least_eigenvalue_is_found_whatever_the_networks_symmetry(omega):
    for strength in (0, 50):
        local = laplace(study_prior("mgig-certain", omega, np.eye(16)), omega, np.eye(16), strength * np.eye(16), 40)
        assert_close(local.value("E"), np.linalg.eigvalsh(local.matrix())[0], 1e-8)


@pytest.mark.parametrize("decades", [0, 2, 12])
def test_sums_over_four_indices_equal_their_slow_twins(decades):
    rng, omega = np.random.default_rng(decades), network("ar2", 40)
    offset = rng.standard_normal((3, 40))
    local = SpectralLaplace(5.0, omega, np.diag(np.logspace(0, decades, 40)), offset)
    w, r, turned = local.w, local.r, offset @ local.v
    crossed = np.einsum("ij,ai,bi,aj,bj->ab", r, w, w, w, w)
    np.testing.assert_allclose(local.variances(), (w**2 @ r @ w.T**2 + crossed) / 2, rtol=1e-9)
    inner, fourfold = w.T @ w, np.einsum("ai,al,aj,ij,jl->il", w, w, w**2, r, r)
    middle = (inner * r) @ (inner * r) + inner * (r * inner.diagonal() @ r) + 2 * fourfold
    np.testing.assert_allclose(local.gradient("A"), -turned @ middle @ turned.T / 4, rtol=1e-9)


def test_kronecker_form_equals_the_duplication_matrix():
    duplication = np.column_stack([vec(unvech(unit, 3)) for unit in np.eye(6)])
    left, right = FOUR["Phi"], FOUR["Omega"]
    assert_close(kronecker_form(left, right), duplication.T @ np.kron(left, right) @ duplication)
