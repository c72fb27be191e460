from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from dmgpy.data import CovarianceData
from dmgpy.errors import InputError
from dmgpy.learning import averaging, learn
from dmgpy.learning.averaging import _errors, prior_probability
from dmgpy.learning.bidirected import GraphSampler, State
from dmgpy.learning.constraints import constrain
from dmgpy.learning.inputs import Standardized, standardize
from dmgpy.learning.summaries import choose_by_fdr
from dmgpy.sampling.diagnostics import batch_error
from dmgpy.syntax.knowledge import parse_knowledge
from tests.harness import Z_LIMIT, worst
from tests.learning import plain

PATH = np.array([[1, 0.85, 0.3, 0], [0.85, 1, 0.3, 0], [0.3, 0.3, 1, 0.5], [0, 0, 0.5, 1]])
FOUR = CovarianceData(
    plain.frame(np.array([[1, 0.65, 0.3, 0], [0.65, 1, 0.4, 0.1], [0.3, 0.4, 1, 0.62], [0, 0.1, 0.62, 1]])), 8
)


def sampler_of(sample, knowledge=""):
    return GraphSampler.of(sample, constrain(parse_knowledge(knowledge), sample.names, [], False))


def table(n, seed=0):
    return plain.frame(plain.draw_rows(np.random.default_rng(seed), PATH, n))


def eliminate(matrices, scatter):
    """Positive definiteness, log|V| and tr(V^-1 S) for matrices stacked along the last axis."""
    matrices, rows = matrices.copy(), np.linalg.cholesky(scatter)[:, :, None] * np.ones(matrices.shape[2])
    definite, log_det, trace = True, 0.0, 0.0
    for k in range(len(matrices)):
        definite = definite & (matrices[k, k] > 0)
        pivot = np.where(definite, matrices[k, k], 1.0)
        log_det, trace = log_det + np.log(pivot), trace + (rows[k] ** 2).sum(axis=0) / pivot
        factors = (matrices[k + 1 :, k] / pivot * definite)[:, None]
        matrices[k + 1 :] -= factors * matrices[k]
        rows[k + 1 :] -= factors * rows[k]
    return definite, log_det, trace


def enumerate_graphs(size, likelihood, count):
    """Each graph's probability in 20 batches, by importance sampling: covariances from the prior, variances near 1."""
    rng = np.random.default_rng(1)
    draws, logs = (
        plain.unconstrained_prior(rng, size, count).transpose(1, 2, 0).copy(),
        rng.normal(0, 0.55, (size, count)),
    )
    draws[range(size), range(size)] = np.exp(logs)
    weights = np.exp((logs - np.exp(logs) / 2 + (logs / 0.55) ** 2 / 2).sum(axis=0))
    n_pairs, masses = size * (size - 1) // 2, []
    for joined in plain.all_graphs(size):
        values = weights * likelihood(draws * (joined | np.eye(size, dtype=bool))[:, :, None])
        masses.append(values.reshape(20, -1).mean(axis=1) * plain.graph_weight(joined.sum() // 2, n_pairs))
    masses = np.array(masses).T
    shares = masses.mean(axis=0) / masses.mean(axis=0).sum()
    return shares + (masses - shares * masses.sum(axis=1, keepdims=True)) / masses.mean(axis=0).sum()


def visits(sampler, n_draws, n_sweeps=1):
    """How often the chain is at each graph, in 40 batches."""
    rng, size = np.random.default_rng(2), len(sampler.required)
    state, upper, codes = sampler.start(rng), np.triu_indices(size, 1), []
    for _ in range(n_draws):
        sampler.sweep(state, rng, n_sweeps)
        codes.append(state.joined[upper] @ 2 ** np.arange(len(upper[0])))
    return np.eye(2 ** len(upper[0]))[codes].reshape(40, n_draws // 40, -1).mean(axis=1)


def z_of_visits(visited, exact, n_draws):
    """A graph that is seldom visited gets at least the error of independent draws."""
    shares = exact.mean(axis=0)
    error = np.maximum(batch_error(visited), np.sqrt((shares + 1 / n_draws) / n_draws))
    return (visited.mean(axis=0) - shares) / np.hypot(error, batch_error(exact))


@pytest.fixture(scope="module")
def four():
    sample = standardize(FOUR, None, 4)

    def likelihood(matrices):
        definite, log_det, trace = eliminate(matrices, sample.scatter)
        return definite * np.exp(-(7 * log_det + trace) / 2)

    return sample, enumerate_graphs(4, likelihood, 60_000)


def test_graphs_are_visited_as_enumerating_all_64_says(four):
    sample, exact = four
    sampler = sampler_of(sample)
    assert len(sampler.space.members) >= 2  # so groups are flipped too
    assert worst(z_of_visits(visits(sampler, 16_000, 3), exact, 16_000)) < Z_LIMIT


def test_the_enumeration_rejects_a_wrong_prior(four):
    sample, exact = four
    sampler = sampler_of(sample)
    wrong = replace(sampler, space=sampler.space._replace(n_free=7))
    assert worst(z_of_visits(visits(wrong, 4000, 3), exact, 4000)) > Z_LIMIT


@pytest.mark.parametrize("knowledge", ["", "require x0 <-> x3\nforbid x1 -- x2"])
def test_edge_probabilities_match_the_enumeration(four, knowledge):
    bits = np.arange(64)[:, None] >> np.arange(6) & 1
    exact = four[1]
    if knowledge:  # the prior then weighs the counts of the four free pairs
        weights = [plain.graph_weight(np.clip(k - 1, 0, 4), 4) / plain.graph_weight(k, 6) for k in bits.sum(axis=1)]
        exact = exact * weights * (bits[:, 2] > bits[:, 3])
    exact = exact @ bits / exact.sum(axis=1, keepdims=True)
    edges = learn(FOUR, knowledge=knowledge, seed=1, jobs=1).edges
    for k, (i, j) in enumerate(zip(*np.triu_indices(4, 1), strict=True)):
        if (name := f"x{i} <-> x{j}") in edges.index:
            error = np.hypot(edges.loc[name, "mcse"], batch_error(exact)[k])
            assert abs(edges.loc[name, "probability"] - exact[:, k].mean()) <= Z_LIMIT * error + 1e-12
    assert ("x1 <-> x2" in edges.index) != bool(knowledge)


def test_missing_cells_match_the_enumeration():
    rows = table(14).to_numpy()[:, :3].copy()
    rows[:6, 0] = rows[6:8, 1] = rows[7, 2] = np.nan  # six rows share a pattern, and so are compressed
    sample = standardize(plain.frame(rows), None, 3)

    def likelihood(matrices):
        """Of the cells that are there, with the means integrated out."""
        matrices = matrices.transpose(2, 0, 1)
        definite = (np.linalg.det(matrices) > 0) & (np.linalg.det(matrices[:, :2, :2]) > 0)
        matrices = matrices[definite]
        total, precision, linear = 0.0, np.zeros_like(matrices), np.zeros((len(matrices), 3))
        for seen in np.unique(~np.isnan(rows), axis=0):
            own, at = sample.incomplete[(np.isnan(rows) != seen).all(axis=1)][:, seen], np.flatnonzero(seen)
            inverse = np.linalg.inv(matrices[:, at[:, None], at])
            total += len(own) * np.log(np.linalg.det(inverse)) - (inverse * (own.T @ own)).sum(axis=(1, 2))
            precision[:, at[:, None], at] += len(own) * inverse
            linear[:, at] += inverse @ own.sum(axis=0)
        total += (linear * np.linalg.solve(precision, linear[..., None])[..., 0]).sum(axis=1)
        values = np.zeros(len(definite))
        values[definite] = np.exp(total / 2) / np.sqrt(np.linalg.det(precision))
        return values

    exact = enumerate_graphs(3, likelihood, 30_000)
    assert worst(z_of_visits(visits(sampler_of(sample), 6000), exact, 6000)) < Z_LIMIT


@pytest.mark.parametrize("n", [5, 60])
def test_the_kernel_takes_the_plain_sweeps_path(n):
    sample = standardize(plain.frame(plain.draw_rows(np.random.default_rng(n), np.kron(np.eye(2), PATH), n)), None, 8)
    sampler = sampler_of(sample)
    sampler = replace(sampler, space=sampler.space._replace(starts=sampler.space.starts[:1]))
    state = sampler.start(np.random.default_rng(0))
    joined, matrix, rng = state.joined.copy(), state.matrix.copy(), np.random.default_rng(1)
    sampler.sweep(state, np.random.default_rng(1), 12)
    n_edges = 0
    for _ in range(12):
        plain.sweep(rng, joined, matrix, sample.scatter, n - 1)
        n_edges += joined.sum()
    assert n_edges and (joined == state.joined).all()
    np.testing.assert_allclose(state.matrix, matrix, rtol=1e-6)


@pytest.fixture(scope="module")
def prior_draws():
    """Matrices on five variables from the prior, by rejection."""
    rng = np.random.default_rng(3)
    shares = rng.random((8000, 1, 1)) * (rng.random((8000, 1, 1)) < 11 / 15)  # 11 counts, and 4 more parts for none
    upper = np.triu(rng.random((8000, 5, 5)) < shares, 1)
    matrices = plain.unconstrained_prior(rng, 5, 8000) * (upper | upper.mT | np.eye(5, dtype=bool))
    return matrices[np.linalg.eigvalsh(matrices)[:, 0] > 0]


def test_probabilities_are_calibrated_on_data_from_the_prior(prior_draws):
    """Within each band of probability, a data set's true edges less their probabilities have mean zero."""
    rng, lower, surpluses = np.random.default_rng(4), np.tril_indices(5, -1), []
    for truth in prior_draws[:400]:
        rows = plain.draw_rows(rng, truth, 30)
        sampler = sampler_of(Standardized(list("abcde"), [], 31, np.ones(5), rows.T @ rows / 30))
        state = State(np.zeros((5, 5), bool), np.eye(5), None)
        sampler.sweep(state, rng, 50)
        claimed = sampler.sweep(state, rng, 200)[lower]
        band = np.digitize(claimed, [0.1, 0.3, 0.6, 0.9])
        surpluses.append(np.bincount(band, (truth[lower] != 0) - claimed, 5))
    assert worst(np.mean(surpluses, axis=0) / batch_error(np.array(surpluses))) < Z_LIMIT


def test_the_prior_probability_is_the_real_one(prior_draws):
    shares = ((prior_draws != 0).sum(axis=(1, 2)) - 5) / 20
    sample = standardize(plain.frame(np.random.default_rng(0).standard_normal((9, 5))), None, 5)
    value, error = prior_probability(sampler_of(sample), 1)
    assert abs(value - shares.mean()) < Z_LIMIT * np.hypot(error, batch_error(shares)) < 0.5 - value


def test_independent_columns_nearly_always_give_no_edge():
    tables = [plain.frame(rng.standard_normal((100, 10))) for rng in np.random.default_rng(5).spawn(200)]
    rng, found = np.random.default_rng(6), 0
    for sampler in (sampler_of(standardize(own, None, 10)) for own in tables):
        found += (np.tril(sampler.sweep(sampler.start(rng), rng, 200), -1) > 0.5).any()
    assert found <= 12


def test_units_workers_and_a_covariance_matrix_change_nothing():
    data, units = table(50), np.array([1e-6, 1, -30, 1e8])
    base = learn(data, sweeps=200, seed=1, jobs=1)
    for other, scale in [(data * abs(units) + 1e3 * units, abs(units)), (CovarianceData(data.cov(), 50), np.ones(4))]:
        result = learn(other, sweeps=200, seed=1, jobs=2)
        pd.testing.assert_frame_equal(result.edges.sort_index(), base.edges.sort_index(), atol=1e-6)
        np.testing.assert_allclose(result.covariance / np.outer(scale, scale), base.covariance, atol=1e-6)


def test_a_large_sample_gives_the_true_graph_and_covariance():
    result = learn(CovarianceData(pd.DataFrame(4 * PATH, columns=list("abcd")), 10**6), seed=1, jobs=1)
    assert sorted(result.chosen.index) == ["a <-> b", "a <-> c", "b <-> c", "c <-> d"]
    np.testing.assert_allclose(result.covariance, 4 * PATH, atol=1e-3)


def test_fewer_rows_than_variables():
    rows = np.random.default_rng(7).standard_normal((20, 40))
    rows[:, 1] += 3 * rows[:, 0]
    result = learn(plain.frame(rows), seed=1, jobs=1)
    assert result.converged and result.edges.index[0] == "x0 <-> x1" and result.edges["probability"].iloc[0] > 0.99
    assert np.linalg.eigvalsh(result.covariance)[0] > 0


def test_a_run_goes_on_until_its_error_is_met_or_says_that_it_is_not():
    longer, cut = (learn(table(30), error=0.001, sweeps=own, seed=1, jobs=1) for own in (None, 100))
    assert longer.converged and longer.edges["mcse"].max() <= 0.001 and longer.details["sweeps"] > 4000
    assert cut.converged is False and "Monte Carlo error is over 0.001" in cut.warnings[0]


def test_stages_pool_their_sweeps_as_one_run_of_that_length_does():
    staged = learn(table(30), error=0.001, seed=1, jobs=1)
    whole = learn(table(30), sweeps=staged.details["sweeps"], seed=1, jobs=1)
    assert staged.details["sweeps"] > 8000  # so batches have merged
    pd.testing.assert_series_equal(staged.edges["probability"], whole.edges["probability"], atol=1e-9)


def test_an_automatic_run_stops_at_its_cap(monkeypatch):
    monkeypatch.setattr(averaging, "MOST_WORK", 2e7)
    result = learn(table(30), error=1e-4, seed=1, jobs=1)
    assert result.converged is False and 4000 < result.details["sweeps"] <= 10_000


def test_the_kernel_takes_the_plain_path_over_many_small_districts():
    rows = plain.draw_rows(np.random.default_rng(0), np.kron(PATH, np.eye(12)), 200)
    sample = standardize(plain.frame(rows), None, 48)
    sampler = sampler_of(sample)
    sampler = replace(sampler, space=sampler.space._replace(starts=sampler.space.starts[:1]))
    state = sampler.start(np.random.default_rng(0))
    joined, matrix, rng = state.joined.copy(), state.matrix.copy(), np.random.default_rng(1)
    sampler.sweep(state, np.random.default_rng(1), 4)
    for _ in range(4):
        plain.sweep(rng, joined, matrix, sample.scatter, 199)
    assert (joined == state.joined).all()
    np.testing.assert_allclose(state.matrix, matrix, rtol=1e-6)


@pytest.mark.parametrize(
    ("common", "options", "message"), [(1, {"factors": 0}, "must be sparse"), (0, {"chains": 64}, "memory")]
)
def test_a_wide_table_that_would_take_too_much_is_refused(common, options, message):
    rows = np.random.default_rng(0).standard_normal((100, 801))
    with pytest.raises(InputError, match=message):
        learn(plain.frame(rows[:, 1:] + common * rows[:, :1]), **options)


def test_chains_in_separate_modes_get_the_error_of_their_disagreement():
    assert _errors(np.repeat([0.0, 0, 1, 1], 16).reshape(4, 16, 1))[0] == pytest.approx(12**-0.5)


def test_fdr_takes_the_most_edges_within_the_rate():
    probability = np.array([0.6, 0.99, 0.1, 0.95, 0.8])
    assert choose_by_fdr(probability, 0.1).tolist() == [False, True, False, True, True]
    assert not choose_by_fdr(probability, 0.005).any()


def test_only_a_default_run_may_leave_a_few_of_many_edges_over_the_target(monkeypatch):
    errors = np.zeros((40, 40))
    errors[0, 1:8] = errors[1:8, 0] = 0.03  # 7 of 780 pairs
    monkeypatch.setattr(
        averaging, "_averages", lambda *given, real=averaging._averages: replace(real(*given), probability_mcse=errors)
    )
    monkeypatch.setattr(averaging, "ENOUGH_WORK", 0)
    data = plain.frame(np.random.default_rng(0).standard_normal((50, 40)))
    result = learn(data, sweeps=20, seed=1, jobs=1)
    assert result.converged and "over 0.02 for x0 <-> x" in result.warnings[0]
    assert learn(data, sweeps=20, error=0.02, seed=1, jobs=1).converged is False
    errors[0, 8] = errors[8, 0] = 0.03
    assert learn(data, sweeps=20, seed=1, jobs=1).converged is False
