"""A saturated district that is drawn outright: against a twin, the prior, a closed form and the Hamiltonian move."""

import numpy as np
import pytest
from scipy.stats import chi2, invwishart, norm, rankdata

from dmgpy import Model, gibbs
from dmgpy.mixed.mcmc.sampler import sampler_for
from dmgpy.mixed.mcmc.saturated_covariates import DistrictSampler
from dmgpy.mixed.model.prior.conjugate import conjugate_districts
from dmgpy.mixed.problem import build_problem
from tests.harness import Z_LIMIT, worst, z_between, z_of_means
from tests.mixed import twins

WIDE = "correlated a b c d e f g h\n"


def district_sampler(model, frame):
    problem = build_problem(model, frame)
    return DistrictSampler(problem.specification, *conjugate_districts(problem.prior, problem.moments))


def slow_step(district, intercepts, v, rng):
    n, nu, scale, spread, offset, precision = district
    size = len(scale)
    rates = np.linalg.inv(v).diagonal() / 2 + 1 / (nu * spread + 1e-300)
    u = [rng.gamma(nu / 2 + 1, 1 / rate) if each else 0.0 for each, rate in zip(spread, rates, strict=True)]
    chol, root, gain = np.linalg.cholesky(scale + np.diag(u)), np.linalg.cholesky(v), 0.0
    bartlett, z = np.linalg.solve(root, chol), np.linalg.solve(root, intercepts) * np.sqrt(n)
    for i in range(size):
        freedom = nu + n - size + i
        d = freedom / 2 - 1 / 3
        old = np.array([*bartlett[i, :i], z[i], 3 * np.sqrt(d) * (np.cbrt(bartlett[i, i] ** 2 / (2 * d)) - 1)])
        *bartlett[i, :i], z[i], x = -0.4 * old + np.sqrt(0.84) * rng.standard_normal(i + 2)
        roots = 1 + np.array([old[-1], x]) / (3 * np.sqrt(d))
        bartlett[i, i] = np.sqrt(2 * d * roots[1] ** 3)
        gain += np.diff(chi2.logpdf(2 * d * roots**3, freedom) + 2 * np.log(roots) - norm.logpdf([old[-1], x]))[0]
    root = chol @ np.linalg.inv(bartlett)
    proposed = root @ z / np.sqrt(n)
    gain += precision @ ((intercepts - offset) ** 2 - (proposed - offset) ** 2) / 2
    return (proposed, root @ root.T) if rng.random() < np.exp(gain) else (intercepts, v)


def test_the_kernel_equals_its_twin():
    sampler = district_sampler(Model("correlated a b c d", "b <-> b 2\n_INT -> c 1 0.1"), twins.noise("abcd", 7))
    chain, rng, lower = sampler.start(np.random.default_rng(0)), np.random.default_rng(1), np.tril_indices(4)
    intercepts, v = np.zeros(4), np.eye(4)
    chain.state[:], chain.rng = [*intercepts, *v[lower], *np.ones(4)], np.random.default_rng(1)
    for _ in range(30):
        sampler.advance(chain, 1, 1)
        intercepts, v = slow_step(sampler.district, intercepts, v, rng)
        np.testing.assert_allclose(chain.state, [*intercepts, *v[lower], *np.linalg.inv(v).diagonal()], atol=1e-9)


def geweke(plant=lambda district: district, rows=3, replicates=4000):
    """Standard errors between the prior's draws and where rounds of fresh data and steps took them."""
    frame, rng, lower = twins.noise("abc", rows), np.random.default_rng(1), np.tril_indices(3)
    frame = (frame - frame.mean()) / frame.std()
    model = Model("correlated a b c", "b <-> b 2\n_INT -> a 1 2\n_INT -> b 0 2\n_INT -> c 0 2", scales={"c": 2.0})
    sampler = district_sampler(model, frame)
    chain, district = sampler.start(rng), sampler.district
    scales = [np.diag([rng.exponential(2), 2, rng.exponential(2 * 2**2)]) for _ in range(replicates)]
    before = np.array([[*rng.normal([1, 0, 0], 2**0.5), *invwishart.rvs(4, u, 1, rng)[lower]] for u in scales])
    after, v = before.copy(), np.zeros((3, 3))
    for values in after:
        for _ in range(3):
            v[lower] = v.T[lower] = values[3:]
            y = values[:3] + rng.standard_normal((rows, 3)) @ np.linalg.cholesky(v).T
            mean, scale = y.mean(axis=0), (rows - 1) * np.cov(y.T) + np.diag([0, 2, 0])
            sampler.district = plant(district._replace(scale=scale, offset=district.offset - mean))
            chain.state[:] = [*values[:3] - mean, *values[3:], *np.linalg.inv(v).diagonal()]
            values[:] = sampler.advance(chain, 1, 2)[0]
            values[:3] += mean
    ranks = rankdata([*before, *after], axis=0).reshape(2, replicates, -1) / (2 * replicates) - 0.5
    change = np.hstack([ranks[1] - ranks[0], ranks[1] ** 2 - ranks[0] ** 2])
    assert change[:, :9].std(axis=0).min() > 0.15
    return change.mean(axis=0) / change.std(axis=0) * np.sqrt(replicates)


def test_the_steps_keep_the_joint_distribution():
    assert worst(geweke()) < Z_LIMIT


@pytest.mark.parametrize("field", ["n", "spread", "precision"])
def test_a_planted_bug_is_caught(field):
    assert worst(geweke(lambda district: district._replace(**{field: 2 * getattr(district, field)}))) > Z_LIMIT


def test_the_mean_is_the_inverse_wisharts():
    frame = twins.noise("abcdefgh", 12) * np.geomspace(0.1, 100, 8)
    posterior = gibbs(Model(WIDE, "df 3\n" + "".join(f"_INT -> {y} 0 1e12\n" for y in frame)), frame, seed=1)
    assert all(state.covariates for state in posterior.run.states)
    expected, pairs = (11 * frame.cov() + np.eye(8)) / (3 + 11 - 2), np.array(list(frame))[np.array(np.triu_indices(8))]
    draws = posterior.run.draws[:, :, [posterior.run.names.index(f"{x} <-> {y}") for x, y in pairs.T]]
    assert worst(z_of_means(draws, np.array([expected.loc[x, y] for x, y in pairs.T]))) < Z_LIMIT


@pytest.mark.parametrize("kind", ["complete", "missing and ordinal"])
def test_a_whole_model_agrees_with_the_hamiltonian_move(kind, monkeypatch):
    graph = WIDE + "a <-> h = s\na -> F = k\nb -> F\nF -> i\nF -> j\nF -> l\nboth := s * k"
    frame = twins.noise("abcdefghijl", 25)
    frame = (frame + np.outer(frame["a"] + frame["c"], [0] * 8 + [1] * 3)) * np.geomspace(1e-3, 1e3, 11) + 5
    if kind != "complete":
        frame, graph = frame.assign(j=frame["j"].mask(frame.index < 5), l=frame["l"].rank() // 9), f"{graph}\nordinal l"
    split = gibbs(graph, frame, seed=1)
    monkeypatch.setattr("dmgpy.mixed.mcmc.sampler.conjugate_districts", lambda *_: [])
    whole = gibbs(graph, frame, seed=2)
    assert [len(own.run.states[0].covariates) for own in (split, whole)] == [1, 0]
    assert split.run.names == whole.run.names
    varies = whole.run.diagnostics.varies
    assert (split.run.diagnostics.varies == varies).all()
    assert worst(z_between(split.run.draws[:, :, varies], whole.run.draws[:, :, varies])) < Z_LIMIT


@pytest.mark.parametrize(
    ("lines", "priors"),
    [
        ("i -> a", ""),
        ("a <-> i", ""),
        ("a <-> b = 0.1", ""),
        ("a <-> a = v\ni <-> i = v", ""),
        ("_INT -> a = 0", ""),
        ("", "_INT -> a 50 1"),
        ("ordinal j\ncorrelated a b c d e f g h j", ""),
    ],
)
def test_a_district_that_is_not_independent_and_conjugate_stays_with_the_rest(lines, priors):
    frame = twins.noise("abcdefghi", 30).assign(j=[1, 2, 3] * 10)
    assert sampler_for(build_problem(Model(WIDE), frame))._covariates
    assert not sampler_for(build_problem(Model(WIDE + lines, priors), frame))._covariates


def test_draws_do_not_depend_on_how_steps_are_batched():
    sampler = sampler_for(build_problem(WIDE + "a -> i", twins.noise("abcdefghi", 30)), alone=False)

    def run(*counts):
        state = sampler.start(rng := np.random.default_rng(0))
        return np.concatenate([sampler.advance(state, rng, count, 2) for count in counts])

    np.testing.assert_array_equal(run(5), run(2, 3))
