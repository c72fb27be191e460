import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose

from dmgpy.covariance import maxima, maximum_likelihood
from dmgpy.covariance.conditional_fitting import fit_conditionally
from dmgpy.covariance.districts import split
from dmgpy.errors import InputError
from tests.covariance.cases import REFERENCE, YEAST, graph_of, random_scale


@pytest.mark.parametrize("case", REFERENCE["icf"]["cases"], ids=lambda case: case["name"])
def test_small_graphs(case):
    found = maximum_likelihood(graph_of(4, case["edges"]), case["S"])
    assert_allclose(found.covariance, case["mle"], atol=1e-8)
    assert found.deviance_per_row == pytest.approx(case["deviance_per_observation"])


@pytest.mark.parametrize("case", REFERENCE["yeast"]["graphs"].values())
def test_yeast_in_any_units(case):
    units = np.outer(spread := np.logspace(-6, 8, 8), spread)
    found = maximum_likelihood(graph_of(8, case["edges"]), YEAST * units)
    assert_allclose(found.covariance / units, case["mle"], atol=1e-7)
    assert (134 * found.deviance_per_row, found.df, found.warnings) == (pytest.approx(case["deviance"]), case["df"], [])


def slow_cycle(adjacent, sample, matrix):
    for v in range(len(sample)):
        rest = np.arange(len(sample)) != v
        inverse = np.linalg.inv(matrix[np.ix_(rest, rest)])
        pseudo, spouses = inverse[adjacent[v, rest]], adjacent[v]
        cross = pseudo @ sample[rest, v]
        beta = np.linalg.solve(pseudo @ sample[np.ix_(rest, rest)] @ pseudo.T, cross)
        matrix[v, spouses] = matrix[spouses, v] = beta
        matrix[v, v] = sample[v, v] - beta @ cross + beta @ pseudo[:, spouses[rest]] @ beta
    return matrix


@pytest.mark.parametrize("seed", range(3))
def test_conditional_fitting_equals_its_slow_twin_and_solves_the_likelihood_equations(seed):
    graph, sample = nx.connected_watts_strogatz_graph(12, 4, 0.5, seed=seed), random_scale(12, seed)
    (district,) = split(graph, range(12))
    slow = slow_cycle(district.adjacent, sample, slow_cycle(district.adjacent, sample, np.eye(12)))
    assert_allclose(fit_conditionally(district, sample, np.eye(12), 2), slow, atol=1e-10)
    precision = np.linalg.inv(maximum_likelihood(graph, sample).covariance)
    assert_allclose((precision @ sample @ precision - precision)[district.closed], 0, atol=1e-7)


def test_restarts_find_a_higher_maximum():
    graph, sample = nx.cycle_graph(4), np.cov(np.random.default_rng(76).standard_normal((4, 5)))
    first, best = maximum_likelihood(graph, sample, restarts=0), maximum_likelihood(graph, sample)
    assert best.deviance_per_row < first.deviance_per_row - 0.05
    assert "several local maxima" in best.warnings[0]


def test_an_unfinished_search_is_reported(monkeypatch):
    monkeypatch.setattr(maxima, "MOST_ROUNDS", 1)
    assert "still moving" in maximum_likelihood(nx.cycle_graph(8), YEAST).warnings[0]


def test_only_districts_need_full_rank():
    sample = np.cov(np.random.default_rng(1).standard_normal((6, 4)))
    found = maximum_likelihood(graph_of(6, [(0, 1), (2, 3)]), sample)
    assert found.deviance_per_row is None and found.covariance[0, 1] == pytest.approx(sample[0, 1])
    with pytest.raises(InputError, match="positive definite"):
        maximum_likelihood(nx.path_graph(6), sample)
