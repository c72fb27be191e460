from dataclasses import replace

import numpy as np
import pytest

import dmgpy
from dmgpy.data import CovarianceData
from dmgpy.learning import factors, learn
from dmgpy.learning.bidirected import GraphSampler, State
from dmgpy.learning.constraints import constrain
from dmgpy.learning.factors import Factors
from dmgpy.learning.inputs import Standardized
from dmgpy.sampling.diagnostics import batch_error
from tests.harness import Z_LIMIT, worst
from tests.learning import plain

RATE = 0.4  # so that the loadings are large enough for a few rows to bear on them


def prior_states(rng, count):
    """Three variables and two factors, by rejection."""
    upper = np.triu(rng.random((count, 3, 3)) < rng.random((count, 1, 1)) * (rng.random((count, 1, 1)) < 1 / 2), 1)
    joined = upper | upper.mT
    matrices = plain.unconstrained_prior(rng, 3, count) * (joined | np.eye(3, dtype=bool))
    variances, means = RATE / rng.gamma(1, size=(count, 2)), rng.normal(0, 0.5, count)
    loadings = rng.standard_normal((count, 3, 2)) * np.sqrt(variances)[:, None] + means[:, None, None] * [1, 0]
    return [
        State(joined[k], matrices[k], None, Factors(loadings[k], variances[k], means[k]))
        for k in np.flatnonzero(np.linalg.eigvalsh(matrices)[:, 0] > 0)
    ]


def features(state, scatter):
    common, covariance = state.factors, state.covariance
    sizes = [*(common.loadings**2).sum(axis=0), *common.variances, common.mean**2, state.matrix.trace()]
    fit = np.trace(np.linalg.solve(covariance, scatter))
    return [*np.log([*sizes, fit]), state.joined.sum(), np.tanh(common.mean * common.loadings[:, 0].sum())]


def geweke(n):
    """A draw from the prior is one from the posterior of the data that it gives, and sweeps must keep it so."""
    rng, sample = np.random.default_rng(n), Standardized(list("abc"), [], n + 1, np.ones(3), np.eye(3))
    sampler = replace(GraphSampler.of(sample, constrain([], sample.names, [], False)), loadings=np.eye(3, 2))
    changes = []
    for state in prior_states(rng, 2000):
        rows = plain.draw_rows(rng, state.covariance, n)
        before = features(state, scatter := rows.T @ rows)
        replace(sampler, sample=replace(sample, correlation=scatter / n)).sweep(state, rng, 4)
        changes.append(np.subtract(features(state, scatter), before))
    return worst(np.mean(changes, axis=0) / batch_error(np.array(changes)))


@pytest.mark.parametrize("n", [2, 6])
def test_the_joint_distribution_is_kept_with_fewer_rows_than_variables_or_more(n, monkeypatch):
    monkeypatch.setattr(factors, "RATE", RATE)
    assert geweke(n) < Z_LIMIT


@pytest.mark.parametrize("bug", ["draw_gig", "wishart_root"])
def test_the_joint_distribution_shows_a_wrong_jacobian_or_wrong_scores(bug, monkeypatch):
    right = getattr(factors, bug)
    wrong = {
        "draw_gig": lambda rng, q, u, v: right(rng, q - 0.5, u, v),
        "wishart_root": lambda *given: 0.7 * right(*given),
    }
    monkeypatch.setattr(factors, "RATE", RATE)
    monkeypatch.setattr(factors, bug, wrong[bug])
    assert geweke(6) > Z_LIMIT


def market(size, n, seed=0):
    """One factor of weak loadings, and a residual edge between the first two variables."""
    rng = np.random.default_rng(seed)
    loadings, errors = rng.uniform(0.3, 0.55, size), 0.8 * np.eye(size)
    errors[0, 1] = errors[1, 0] = 0.6
    truth = np.outer(loadings, loadings) + errors
    return plain.frame(plain.draw_rows(rng, truth, n)), truth


@pytest.mark.parametrize("share_missing", [0, 0.1])
def test_a_portfolios_variance_is_right_with_fewer_rows_than_assets(share_missing):
    data, truth = market(60, 50)
    seen = data.mask(np.random.default_rng(1).random(data.shape) < share_missing)
    result = learn(seen, sweeps=100, chains=2, seed=1, jobs=1)
    assert result.details["factors"] == 1 and list(result.chosen.index) == ["x0 <-> x1"]
    assert result.covariance.to_numpy().mean() == pytest.approx(data.mean(axis=1).var(), rel=0.15)
    alone = learn(seen, factors=0, sweeps=40, chains=1, seed=1, jobs=1)
    assert plain.mean_loglik(result.covariance, truth) > plain.mean_loglik(alone.covariance, truth) + 1


def test_a_sparse_graph_or_independent_columns_take_no_factor():
    for rng in np.random.default_rng(2).spawn(6):
        blocks = np.kron(np.eye(10), np.eye(3) + rng.choice([0, 1.0]))
        assert (
            learn(plain.frame(plain.draw_rows(rng, blocks, 80)), sweeps=20, chains=1, seed=1, jobs=1).loadings is None
        )


def test_many_rows_give_the_true_loadings_and_a_graph_that_has_them_as_latents():
    loadings, errors = np.column_stack([np.full(10, 0.6), np.linspace(-0.5, 0.5, 10)]), np.zeros((10, 10))
    errors[0, 5] = errors[5, 0] = 0.2
    truth = loadings @ loadings.T + errors
    np.fill_diagonal(truth, 1)
    data = CovarianceData(plain.frame(truth).rename(columns={"x9": "f1"}), 20_000)
    result = learn(data, factors=2, sweeps=400, chains=2, seed=1, jobs=1)
    assert list(result.chosen.index) == ["x0 <-> x5"] and list(result.loadings) == ["FF1", "FF2"]
    np.testing.assert_allclose(result.loadings.abs(), np.abs(loadings), atol=0.02)
    np.testing.assert_allclose(result.covariance, truth, atol=0.01)
    fit = dmgpy.fit(dmgpy.Model(result.text), data).to_dict()
    assert fit["chisq"] < 0.01 and fit["df"] == 55 - 19 - 11 and not fit["unidentified"]
