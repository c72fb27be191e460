from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from dmgpy.chain.matrices import vech
from dmgpy.chain.mgig.distribution import Mgig, Moments, divergence, stein_loss
from dmgpy.chain.mgig.gig import draw_gig
from dmgpy.chain.simulation.networks import network
from tests.chain.cases import REFERENCE, arrays, assert_close
from tests.harness import Z_LIMIT, worst, z_of_means, z_of_sds


def distribution_of(case):
    return Mgig(case["nu"], np.atleast_2d(case["Psi"]), np.atleast_2d(case["Phi"]))


def sample(distribution, n_draws, seed=1):
    rng = np.random.default_rng(seed)
    roots = distribution.roots(rng, distribution.start(rng), n_draws)
    return roots @ roots.mT


def gig_draws(q, u, v):
    rng = np.random.default_rng(0)
    return np.array([draw_gig(rng, float(q), float(u), float(v)) for _ in range(1500)])


@pytest.mark.parametrize(
    ("q", "u", "v", "exact"),
    [
        (2.5, 1.3, 0.7, stats.geninvgauss(2.5, np.sqrt(1.3 * 0.7), scale=np.sqrt(0.7 / 1.3))),
        (-3, 1e8, 1e-8, stats.geninvgauss(-3, 1, scale=1e-8)),
        (0, 0.05, 0.05, stats.geninvgauss(0, 0.05)),
        (0.05, 2, 0, stats.gamma(0.05)),
        (1e9, 2, 0, stats.gamma(1e9)),
        (-4, 0, 2, stats.invgamma(4)),
        (-0.5, 1e6, 1e6, stats.invgauss(1e-6, scale=1e6)),
    ],
)
def test_gig_draws_follow_their_law(q, u, v, exact):
    grid = np.linspace(0.05, 0.95, 10)
    shares = exact.cdf(np.quantile(gig_draws(q, u, v), grid))
    assert worst((shares - grid) / np.sqrt(grid * (1 - grid) / 1500)) < Z_LIMIT


@pytest.mark.parametrize("bad", [(1, 0, 1), (-1, 1, 0), (0, 0, 0), (1, np.nan, 1), (1, np.inf, 1), (1, -1, 1)])
def test_gig_gives_nan_for_no_density_and_does_not_hang(bad):
    assert np.isnan(gig_draws(*bad)).all()


def test_one_response_matches_bessel_moments():
    distribution, wanted = distribution_of(REFERENCE["mgig_k1"]), REFERENCE["mgig_k1"]["expected"]
    draws = sample(distribution, 20_000).reshape(1, -1, 1)
    assert worst(z_of_means(np.dstack([draws, 1 / draws]), [wanted["mean"], wanted["mean_inverse"]])) < 4
    assert worst(z_of_sds(draws, np.sqrt(wanted["var"]))) < 4
    assert distribution.log_constant == pytest.approx(wanted["logZ"], abs=0.01)


@pytest.mark.parametrize(("name", "other"), [("first", "second"), ("second", "first")])
def test_two_responses_match_quadrature(name, other):
    case = REFERENCE["mgig_k2"]
    distribution, wanted = distribution_of(case[name]), arrays(case[name]["expected"])
    draws = sample(distribution, 20_000)
    inverses, log_dets = np.linalg.inv(draws), np.linalg.slogdet(draws)[1]
    features = np.column_stack([vech(draws), vech(inverses), log_dets])[None]
    assert (
        worst(z_of_means(features, [*vech(wanted["mean"]), *vech(wanted["mean_inverse"]), wanted["mean_logdet"]])) < 4
    )
    assert worst(z_of_sds(vech(draws)[None], vech(wanted["sd"]))) < 4
    assert distribution.log_constant == pytest.approx(case[name]["logZ_approx"], abs=1e-9)
    moments = Moments(draws.mean(axis=0), inverses.mean(axis=0), log_dets.mean())
    assert divergence(distribution, distribution_of(case[other]), moments) == pytest.approx(
        case[f"KL_{name}_to_{other}"], abs=0.15
    )


@pytest.mark.parametrize(("slip", "passes"), [(0, True), (0.5, False)])
def test_moment_identity_at_fifty_responses(slip, passes):
    """E[Omega] Phi - Psi E[Omega^-1] = 2 nu I, and a sampler that is off by half in nu fails it."""
    rng = np.random.default_rng(3)
    x, y = rng.standard_normal((2, 200, 50))
    distribution = Mgig(151.0, x.T @ x, y.T @ y + 200 * network("ar2", 50))
    draws = sample(replace(distribution, nu=distribution.nu + slip), 1200)
    errors = draws @ distribution.phi - distribution.psi @ np.linalg.inv(draws) - 2 * distribution.nu * np.eye(50)
    features = np.column_stack([errors.reshape(len(draws), -1), errors.trace(axis1=1, axis2=2)])
    batches = features.reshape(200, -1, features.shape[1]).mean(axis=1)
    z = batches.mean(axis=0) / batches.std(axis=0, ddof=1) * np.sqrt(len(batches))
    assert (worst(z) < 5 and np.mean(z**2) < 1.3) == passes


def test_a_sweep_equals_its_slow_twin():
    from dmgpy.chain.mgig.sweep import sweeps

    k, nu, d = 4, 6.0, np.array([0.0, 0.5, 3.0, 40.0])
    unit = np.eye(k) + np.tril(np.random.default_rng(0).standard_normal((k, k)), -1)
    fast = sweeps(np.random.default_rng(1), nu, d, unit.copy(), 1, 1)[0]

    rng, back, n = np.random.default_rng(1), np.linalg.inv(unit), np.diag(d)
    u, v = np.diag(unit.T @ unit), np.diag(back @ n @ back.T)
    a = np.array([draw_gig(rng, nu + (k + 1) / 2 - (i + 1), u[i], v[i]) for i in range(k)])
    r = back.T @ np.diag(1 / a) @ back
    for i in range(k - 1):
        j = slice(i + 1, k)
        h = a[i] * np.eye(k - i - 1) + n[i, i] * r[j, j]
        t = np.linalg.solve(h, r[j, j] @ n[j, i]) + np.linalg.solve(np.linalg.cholesky(h).T, rng.normal(size=len(h)))
        unit[j, i] = t
        n[j, j] += n[i, i] * np.outer(t, t) - np.outer(t, n[j, i]) - np.outer(n[j, i], t)
    assert_close(fast, unit * np.sqrt(a))


@pytest.mark.parametrize(("name", "other"), [("first", "second"), ("second", "first")])
def test_wishart_divergence(name, other):
    case = REFERENCE["wishart_kl"]
    first, second = (Mgig(case[key]["df"] / 2, np.zeros((2, 2)), np.array(case[key]["Phi"])) for key in (name, other))
    assert_close(divergence(first, second, first.wishart_moments()), case[f"KL_{name}_to_{other}"], 1e-10)


def test_stein_loss_has_the_papers_direction():
    case = arrays(REFERENCE["stein"])
    assert_close(stein_loss(case["Omega"], case["Omega_hat"]), case["expected"], 1e-12)
