import math

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from scipy.special import multigammaln

from dmgpy import CovarianceData, InputError, Model
from dmgpy.covariance.normalizer import log_normalizer
from dmgpy.mixed.evidence import multimodal
from dmgpy.mixed.evidence.bidirected import score_bidirected
from tests.harness import Z_LIMIT
from tests.mixed.cases import load

TESTS = load("examples/abilities")[1][[f"x{k}" for k in range(1, 10)]]
HOMOGENEOUS = "x1 <-> x2\nx2 <-> x3\ncorrelated x4 x5 x6\nx7 <-> x8"


def z(first, second):
    gap = first.log_marginal_likelihood - second.log_marginal_likelihood
    return abs(gap) / math.hypot(first.standard_error, second.standard_error)


def scatter_of(frame):
    return (len(frame) - 1) * frame.cov().to_numpy()


def test_a_complete_graph_has_the_inverse_wishart_evidence():
    frame, u = TESTS[["x1", "x2", "x3"]], np.array([[2, 0.5, 0], [0.5, 1, 0], [0, 0, 3]])
    score = score_bidirected(Model("correlated x1 x2 x3", "df 3\nx1 <-> x1 2\nx3 <-> x3 3\nx1 <-> x2 0.5"), frame)
    n, nu = len(frame), 3 + 2 * 3 - 4
    exact = multigammaln((nu + n) / 2, 3) - multigammaln(nu / 2, 3) - 1.5 * n * math.log(math.pi)
    exact += nu / 2 * np.linalg.slogdet(u)[1] - (nu + n) / 2 * np.linalg.slogdet(u + scatter_of(frame))[1]
    assert (score.method, score.standard_error) == ("closed form", 0)
    assert score.log_marginal_likelihood == pytest.approx(exact, abs=1e-8)


@pytest.mark.parametrize("n", [2, 3, 301])
def test_an_isolated_column_under_the_default_prior_matches_quadrature(n):
    values = TESTS["x1"][:n]
    score, centred, s = score_bidirected("variables x1", values.to_frame()), values - values.mean(), values.std()

    def joint(log_v):
        prior = log_v - 2 * math.log(s) - 2 * math.log1p(math.exp(log_v) / s**2)
        return math.exp(
            stats.norm.logpdf(centred, 0, math.exp(log_v / 2)).sum() + prior - score.log_marginal_likelihood
        )

    assert score.method == "quadrature"
    assert integrate.quad(joint, -20, 30, points=[2 * math.log(s)], limit=200)[0] == pytest.approx(1, abs=1e-7)


def test_the_default_prior_is_the_stated_one_averaged_over_its_scale():
    frame, rng = TESTS[["x1", "x2"]][:20], np.random.default_rng(0)
    u = rng.exponential(2 * frame.var().to_numpy(), (200_000, 2))[:, :, None] * np.eye(2)
    logs = multigammaln(23 / 2, 2) - multigammaln(3 / 2, 2) - 20 * math.log(math.pi)
    logs = logs + 1.5 * np.linalg.slogdet(u)[1] - 11.5 * np.linalg.slogdet(u + scatter_of(frame))[1]
    score = score_bidirected("x1 <-> x2", frame, seed=1)
    ratios = np.exp(logs - score.log_marginal_likelihood)
    assert abs(ratios.mean() - 1) < Z_LIMIT * math.hypot(stats.sem(ratios), score.standard_error)


@pytest.mark.parametrize(("priors", "rows"), [("df 3", 301), ("df 1 per-district\nx1 <-> x1 4", 4), ("", 301)])
def test_sampling_agrees_with_the_exact_path(priors, rows):
    model = Model(HOMOGENEOUS, priors)
    sampled = score_bidirected(model, TESTS[:rows], monte_carlo=True, seed=1)
    assert sampled.method == "bridge sampling"
    assert 0 < sampled.standard_error < 0.02
    assert z(sampled, score_bidirected(model, TESTS[:rows], seed=2)) < Z_LIMIT


def test_the_spread_over_seeds_matches_the_standard_error():
    model, frame = Model("x1 <-> x2\nx2 <-> x3", "df 3"), TESTS[["x1", "x2", "x3"]]
    exact = score_bidirected(model, frame).log_marginal_likelihood
    scores = [score_bidirected(model, frame, 1000, monte_carlo=True, seed=seed) for seed in range(20)]
    errors = np.array([(own.log_marginal_likelihood - exact) / own.standard_error for own in scores])
    assert stats.chi2.ppf(0.001, 20) < (errors**2).sum() < stats.chi2.ppf(0.999, 20)


def test_a_cycle_that_fits_agrees_with_sampling_by_rows():
    _, data = load("examples/stress", 72)
    graph = nx.empty_graph(data.columns)
    graph.add_edges_from(nx.cycle_graph("YXUV").edges)
    after = log_normalizer(graph, 11 + 72, np.eye(4) + 71 * data.matrix.to_numpy(), seed=1)
    ratio = after - log_normalizer(graph, 11, seed=2)
    score = score_bidirected(Model(graph, "df 3"), data, seed=3)
    gap = score.log_marginal_likelihood - ratio.value + 144 * math.log(2 * math.pi)
    assert abs(gap) < Z_LIMIT * math.hypot(score.standard_error, ratio.standard_error)


def test_every_mode_of_a_wrong_graph_counts(monkeypatch):
    """These correlations have the symmetries of the 4-cycle, and its posterior has modes that are images of each
    other. Any one of them alone falls short by the log of their number."""
    names, found, search = list("abcd"), [], multimodal._find_modes
    matrix = pd.DataFrame(0.1 * np.eye(4) + 0.9, columns=names)
    model, data = Model(nx.cycle_graph(names), "df 3"), CovarianceData(matrix, 2000)
    monkeypatch.setattr(multimodal, "_find_modes", lambda *given: found.append(search(*given)) or found[-1])
    whole = score_bidirected(model, data, seed=1)
    monkeypatch.setattr(multimodal, "_find_modes", lambda *_: found[0][:1])
    one = score_bidirected(model, data, seed=2)
    assert len(found[0]) == 2
    gap = whole.log_marginal_likelihood - one.log_marginal_likelihood - math.log(2)
    assert abs(gap) < Z_LIMIT * math.hypot(whole.standard_error, one.standard_error)


def test_units_and_origins_change_only_the_jacobian():
    frame, graph = TESTS[["x1", "x2", "x3", "x4"]], nx.cycle_graph(["x1", "x2", "x3", "x4"])
    plain = score_bidirected(graph, frame, seed=1)
    moved = score_bidirected(graph, frame * [1e-6, 1, 1e6, 1] + [0, 1e8, 0, 0], seed=2)
    assert z(plain, moved) < Z_LIMIT
    assert plain == score_bidirected(graph, frame, seed=1, jobs=1)


def test_a_covariance_matrix_scores_as_its_rows_do():
    model = Model(HOMOGENEOUS, "df 3")
    scores = [score_bidirected(model, data) for data in (TESTS, CovarianceData(TESTS.cov(), len(TESTS)))]
    assert scores[0].log_marginal_likelihood == pytest.approx(scores[1].log_marginal_likelihood, abs=1e-8)


def test_tied_variances_under_the_stated_prior_have_their_conjugate_evidence():
    frame, shape, rate = TESTS[["x1", "x2"]], 7 - 1, 1.0
    score = score_bidirected(Model("x1 <-> x1 = v\nx2 <-> x2 = v", "df 3"), frame, seed=1)
    n, half = len(frame), np.trace(scatter_of(frame)) / 2
    exact = (
        math.lgamma(shape + n) - math.lgamma(shape) - (shape + n) * math.log(rate + half) - n * math.log(2 * math.pi)
    )
    assert abs(score.log_marginal_likelihood - exact) < Z_LIMIT * score.standard_error


@pytest.mark.parametrize(
    ("graph", "priors", "cause"),
    [
        ("x1 <-> x2\nx2 -> x3", "", "line 2: x2 -> x3 is a directed edge"),
        ("x1 <-> x2\nlatent F", "", "line 2: F is latent"),
        ("x1 <-> x2\nx1 <-> F", "df 3", "line 2: F is not a column"),
        ("x1 <-> x2", "df 0", "df"),
        ("x1 <-> x2", "df 3\nx1 <-> x2 5", "not positive definite"),
    ],
)
def test_bad_models_are_refused(graph, priors, cause):
    with pytest.raises(InputError, match=cause):
        score_bidirected(Model(graph, priors), TESTS)


def test_a_missing_cell_is_refused_with_its_place():
    frame = TESTS.copy()
    frame.iloc[4, 2] = np.nan
    with pytest.raises(InputError, match=r"line 6, column 'x3'.*missing.*dmgpy compare"):
        score_bidirected("x1 <-> x2", frame)
