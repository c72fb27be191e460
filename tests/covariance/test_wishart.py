import math

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from dmgpy.covariance import CovarianceWishart, loss, maximum_likelihood, vertex_score
from dmgpy.covariance.districts import split
from dmgpy.covariance.recipes import Recipe
from dmgpy.errors import InputError
from tests.covariance.cases import BRANCHED, NESTED, REFERENCE, YEAST, distribution_of, fifty, graph_of, random_scale


@pytest.mark.parametrize("case", REFERENCE["homogeneous"]["cases"], ids=lambda case: case["name"])
def test_closed_forms(case):
    distribution, rows, laplace = distribution_of(case), np.array(case["Y"]), case["block_laplace"]
    found = {
        "log_z": distribution.log_normalizer().value,
        "E_Sigma": distribution.mean(),
        "E_Sigma_inv": distribution.mean_precision(),
        "E_logdet": distribution.mean_log_determinant(),
        "E_exp_minus_tr_Theta_Sigma_inv": distribution.laplace_transform(case["Theta"]),
        "stein_estimate_in_PG": distribution.estimate("stein"),
        "mode_Sigma_coordinates": distribution.estimate("mode"),
        "mode_LD_coordinates": distribution.estimate("mode-ld"),
        "log_marginal_likelihood": distribution.log_marginal_likelihood(rows.T @ rows, 6).value,
        "posterior_mean": distribution.update(rows.T @ rows, 6).mean(),
        "mle": maximum_likelihood(distribution.graph, rows.T @ rows / 6).covariance,
    }
    for key, value in found.items():
        assert_allclose(value, case[key], rtol=1e-9, err_msg=key)
    assert_allclose(distribution.estimate("precision"), np.linalg.inv(case["E_Sigma_inv"]), rtol=1e-8)
    transform = distribution.regression_laplace_transform(
        laplace["vertex"], laplace["lam"], dict(enumerate(laplace["w"]))
    )
    assert transform == pytest.approx(laplace["value"], rel=1e-9)


def test_transforms_at_their_limits():
    distribution = CovarianceWishart(nx.empty_graph(1), [[5000.0]], 5002)
    assert distribution.regression_laplace_transform(0, 0.5, {}) == pytest.approx(
        stats.invgamma(2500, scale=2500).expect(lambda x: np.exp(-x / 2), lb=0.8, ub=1.3)
    )
    assert (
        distribution.regression_laplace_transform(0, -0.1, {})
        == distribution.laplace_transform([[-2500.0]])
        == math.inf
    )


def test_the_density():
    case = REFERENCE["density_and_conditionals"]
    distribution = distribution_of(case)
    assert distribution.log_kernel(case["Sigma"]) == pytest.approx(case["log_kernel_Sigma"], abs=1e-9)
    assert distribution.log_kernel(np.array(case["Sigma"]) + 0.01) == distribution.log_kernel(-np.eye(5)) == -math.inf


def test_the_g_inverse_wishart_is_a_special_case():
    scale, matrix = random_scale(4, 1), random_scale(4, 2)
    complete = CovarianceWishart.g_inverse_wishart(nx.complete_graph(4), 11, scale)
    density = complete.log_kernel(matrix) - complete.log_normalizer().value
    assert density == pytest.approx(stats.invwishart(6, scale).logpdf(matrix))
    distribution, diagonal = CovarianceWishart.g_inverse_wishart(BRANCHED, 11, np.eye(8)), np.arange(1.0, 9.0)
    assert distribution.log_kernel(np.diag(diagonal)) == pytest.approx(
        -np.sum(11 * np.log(diagonal) + 1 / diagonal) / 2
    )


def test_the_fifty_vertex_posterior():
    graph, sigma = fifty()
    prior = Recipe.parse("zero").hyperparameters(split(graph), 100 * sigma, 100)
    posterior = CovarianceWishart(graph, prior.scale, prior.alpha).update(100 * sigma, 100)
    assert_allclose(posterior.mean(), sigma * 100 / 101, rtol=1e-9)
    assert posterior.log_normalizer().value == pytest.approx(-3024.249633308, abs=1e-8)


@pytest.mark.parametrize(
    ("graph", "estimator"),
    [(NESTED, name) for name in ("mean", "precision", "stein", "mode")] + [(BRANCHED, "mode"), (BRANCHED, "mode-ld")],
)
def test_estimates_follow_the_units(graph, estimator):
    scale, spread = random_scale(len(graph), 3), np.logspace(-6, 8, len(graph))
    units = np.outer(spread, spread)
    plain, scaled = (CovarianceWishart(graph, u, 20).estimate(estimator) for u in (scale, scale * units))
    assert_allclose(scaled / units, plain, atol=1e-10)


def test_a_searched_mode_is_the_top_of_the_density():
    distribution = CovarianceWishart(BRANCHED, random_scale(8, 4), np.arange(8) + 9)
    mode = distribution.estimate("mode")
    for row, column in [*BRANCHED.edges, *zip(range(8), range(8), strict=True)]:
        step = np.zeros((8, 8))
        step[row, column] = step[column, row] = 1e-5
        assert distribution.log_kernel(mode) > max(
            distribution.log_kernel(mode + step), distribution.log_kernel(mode - step)
        )


@pytest.mark.parametrize("name", ["squared", "entropy", "precision", "stein"])
def test_each_bayes_estimator_beats_the_others_at_its_loss(name):
    distribution = distribution_of(REFERENCE["homogeneous"]["cases"][2])
    draws, own = distribution.sample(600, seed=1), {"squared": "mean", "entropy": "mean"}.get(name, name)
    rivals = ["mean", "stein", "mode"] + ["precision"] * (name == "precision")
    estimates = np.array([distribution.estimate(rival) for rival in rivals])
    assert rivals[np.sum([loss(name, estimates, truth) for truth in draws], axis=0).argmin()] == own


def test_a_labelled_scale_is_matched_by_name():
    scale = pd.DataFrame(np.diag([3.0, 2.0]), list("ba"), list("ba"))
    assert_allclose(CovarianceWishart(nx.empty_graph("ab"), scale, 5).mean(), np.diag([2, 3]))


def test_recipes():
    case = REFERENCE["hyperparameters"]
    graph, sample = graph_of(4, case["edges"]), np.array(case["S"])

    def made(*recipe):
        return Recipe.parse(*recipe).hyperparameters(split(graph, range(4)), 10 * sample, 10)

    assert_allclose(made("trace", "alpha1:8").scale, case["U_tr_diagonal"] * np.eye(4))
    assert_allclose(made("identity:3", "alpha1:8").scale, 3 * np.eye(4))
    assert_allclose(made("diagonal").scale, np.diag([1, 1, 1, 2]))
    assert_allclose(made(None, "alpha1:8").alpha, case["alpha1_c8"])
    assert_allclose(made(None, "alpha2:8").alpha, case["alpha2_c8"])
    assert_allclose(made(None, "star:8").alpha, case["alpha_star_c8_heavy_set_3"])
    assert_allclose(made(None, "star:8", [1]).alpha, [8, 10, 8, 11])
    assert not made(None, "reference").scale.any() and (made(None, "reference").alpha == 2).all()
    assert_allclose(CovarianceWishart.g_inverse_wishart(graph, 11, sample).alpha, case["giw_delta3"])
    mean = CovarianceWishart(graph, sample, case["alpha2_c8"]).mean()
    assert_allclose(mean, case["E_Sigma_with_U_equal_S_and_alpha2_c8"])


@pytest.mark.parametrize(("scale", "key"), [("identity", "tau_fixed_at_1"), ("identity:empirical", "tau_free")])
def test_empirical_bayes(scale, key):
    graph = graph_of(8, REFERENCE["model_selection"]["all_eight"]["best_edges"])
    chosen = Recipe.parse(scale, "empirical").hyperparameters(split(graph), 134 * YEAST, 134)
    score = CovarianceWishart(graph, chosen.scale, chosen.alpha).log_marginal_likelihood(134 * YEAST, 134).value
    found = {"c": chosen.c, "tau": chosen.tau, "log_marginal_likelihood": score}
    assert found == pytest.approx({"tau": 1} | REFERENCE["empirical_bayes"][key], abs=1e-4)
    assert not chosen.warnings


def test_empirical_bayes_reports_a_boundary():
    chosen = Recipe.parse(None, "empirical").hyperparameters(split(nx.star_graph(3)), 50 * np.eye(4), 50)
    assert "edge of its range" in chosen.warnings[0]


@pytest.mark.parametrize(("key", "size"), [("first_five", 5), ("all_eight", 8)])
def test_vertex_scores_sum_to_the_marginal_likelihood(key, size):
    case = REFERENCE["model_selection"][key]
    total = sum(
        vertex_score(vertex, district.places[:k][district.adjacent[k, :k]], 134 * YEAST, 134, np.eye(8))
        for district in split(graph_of(size, case["best_edges"]))
        for k, vertex in enumerate(district.places)
    )
    assert total == pytest.approx(case["log_marginal_likelihood"], abs=1e-7)


PATH, EYE = nx.path_graph(3), np.eye(3)
TWO_ROWS = np.array([[1.0, 0, 1], [0, 1, 1]])


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (lambda: CovarianceWishart(nx.cycle_graph(4), np.eye(4), 9), "cycle 0 <-> 1 <-> 2 <-> 3 <-> 0 .*gibbs"),
        (lambda: CovarianceWishart(nx.DiGraph(PATH), EYE, 9), "directed"),
        (lambda: CovarianceWishart(PATH, np.triu(EYE + 0.1), 9), "not symmetric"),
        (lambda: CovarianceWishart(PATH, np.eye(2), 9), "shape"),
        (lambda: CovarianceWishart(PATH, EYE * np.nan, 9), "missing"),
        (lambda: CovarianceWishart(PATH, EYE, [9, 9]), "alpha does not match"),
        (lambda: CovarianceWishart(PATH, EYE, 9, order=[1, 0, 2]), "not an elimination order"),
        (lambda: CovarianceWishart(PATH, EYE, 9, order=[0, 1, 2]).mean(), "needs a Hasse order"),
        (lambda: CovarianceWishart(nx.path_graph(4), np.eye(4), 9).mean(), "needs a homogeneous graph"),
        (lambda: CovarianceWishart(PATH, 2 - EYE, 9).mean(), "not positive definite"),
        (lambda: CovarianceWishart(PATH, EYE, 4).sample(1), "is improper: its shape is too small at 1"),
        (lambda: CovarianceWishart(PATH, EYE, 6).mean(), "has no mean"),
        (lambda: CovarianceWishart(PATH, 0 * EYE, 9).log_marginal_likelihood(EYE, 9), "no marginal likelihood"),
        (lambda: CovarianceWishart(PATH, 0 * EYE, 2, range(3)).update(TWO_ROWS.T @ TWO_ROWS, 2).sample(1), "improper"),
        (lambda: CovarianceWishart(PATH, EYE, 9).regression_laplace_transform(0, 1, {1: 1}), "not an earlier"),
    ],
)
def test_refusals(action, cause):
    with pytest.raises(InputError, match=cause):
        action()
