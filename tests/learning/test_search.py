import functools
import itertools
import math

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_t

from dmgpy import covariance
from dmgpy.covariance import vertex_score
from dmgpy.data import CovarianceData
from dmgpy.graphs.classes import hasse_order, is_homogeneous
from dmgpy.learning import learn, methods, search
from dmgpy.learning.bowfree import SPOUSE_COST, BowFreeGraphs
from dmgpy.learning.constraints import constrain
from dmgpy.learning.homogeneous import HomogeneousGraphs, chance_penalty
from dmgpy.learning.interventions import no_regimes
from dmgpy.learning.search import ALIKE, no_moves
from dmgpy.syntax.knowledge import parse_knowledge
from tests.learning import plain


def random_table(seed, size, n):
    rng = np.random.default_rng(seed)
    mixing = np.eye(size) + rng.normal(0, 0.7, (size, size)) * (rng.random((size, size)) < 1.5 / size)
    return plain.frame(rng.standard_normal((n, size)) @ mixing + 0.3 * rng.standard_normal((n, size)))


def population(names, directed, bidirected=(), n=5000):
    """The exact covariance matrix of a model whose coefficients are 0.7, and error covariances 0.5."""
    weights, errors = np.eye(len(names)), np.eye(len(names))
    for source, target in directed:
        weights[names.index(target), names.index(source)] = -0.7
    for one, other in bidirected:
        errors[names.index(one), names.index(other)] = errors[names.index(other), names.index(one)] = 0.5
    total = np.linalg.inv(weights)
    return CovarianceData(pd.DataFrame(total @ errors @ total.T, columns=list(names)), n)


def homogeneous_scores(data):
    n, size = data.shape
    scatter, scale, scores = (n - 1) * data.cov().to_numpy(), np.diag(data.var()), {}
    for joined in plain.all_graphs(size):
        if order := hasse_order(nx.from_numpy_array(joined)):
            parents = [[other for other in order[:k] if joined[vertex, other]] for k, vertex in enumerate(order)]
            terms = (vertex_score(*own, scatter, n - 1, scale) for own in zip(order, parents, strict=True))
            scores[joined.tobytes()] = joined, sum(terms)
    return list(scores.values())


def test_the_recursion_finds_the_best_of_all_homogeneous_graphs():
    data = random_table(1, 5, 40) * [1, 10, 1e-3, 5, 1e4]
    graphs = homogeneous_scores(data)
    free = max(graphs, key=lambda graph: graph[1])[0]
    (i, j), (k, m) = np.argwhere(free)[0], np.argwhere(np.triu(~free, 1))[0]
    for knowledge, penalty in [("", 0), ("", 3), (f"forbid x{i} -- x{j}\nrequire x{k} <-> x{m}", 0)]:
        allowed = [graph for graph in graphs if not knowledge or graph[0][k, m] > graph[0][i, j]]
        joined, score = max(allowed, key=lambda graph: graph[1] - penalty * graph[0].sum() / 2)
        result = learn(data, "homogeneous", knowledge=knowledge, penalty=penalty, jobs=1)
        assert (plain.marks_of(result) > 0).tolist() == joined.tolist() and result.details["exact"]
        assert result.details["log_marginal_likelihood"] == pytest.approx(score, abs=1e-8)

    for edge in learn(data, "homogeneous", penalty=0, jobs=1).edges.itertuples():
        pair = int(edge.source[1]), int(edge.target[1])
        joined, apart = (max(score for own, score in graphs if own[pair] == state) for state in (True, False))
        assert edge.probability == pytest.approx(1 / (1 + math.exp(apart - joined)), abs=0.01)


def test_the_empty_graphs_marginal_likelihood_is_a_product_of_student_densities():
    data = random_table(2, 2, 12)
    contrasts = np.linalg.svd(np.ones((1, 12)))[2][1:] @ data.to_numpy()
    exact = sum(multivariate_t(shape=own @ own / 11 / 3 * np.eye(11), df=3).logpdf(own) for own in contrasts.T)
    result = learn(data, "homogeneous", knowledge="forbid x0 -- x1", jobs=1)
    assert result.details["log_marginal_likelihood"] == pytest.approx(exact)


@pytest.mark.parametrize(("seed", "knowledge"), [(3, ""), (4, "require x0 <-> x1\nforbid x1 -- x2\nrequire x2 -- x3")])
def test_local_search_reaches_the_recursions_graph(seed, knowledge, monkeypatch):
    data = random_table(seed, 12, 100)
    exact = learn(data, "homogeneous", knowledge=knowledge, jobs=1)
    monkeypatch.setattr(methods, "MOST_EXACT", 0)
    local = learn(data, "homogeneous", knowledge=knowledge, seed=1, jobs=1)
    assert not local.details["exact"] and is_homogeneous(local.graph.bidirected)
    assert set(local.chosen.index) == set(exact.chosen.index)


def test_district_fits_add_up_to_the_plain_fit():
    rng, sample = np.random.default_rng(5), random_table(5, 7, 300).corr().to_numpy().copy()
    space = BowFreeGraphs(sample, 300, 0.0, constrain([], list("abcdefg"), [], True), no_regimes(7))
    nothing, work = no_moves(), space.workspace()
    for _ in range(12):
        marks, order = np.triu(rng.choice([0, 1, 3], (7, 7), p=[0.5, 0.25, 0.25]), 1), rng.permutation(7)
        marks = np.ascontiguousarray((marks + np.array([0, 2, 1, 3])[marks].T)[np.ix_(order, order)], np.int8)
        score = space.walk(marks, nothing, np.zeros((7, 7, 4)), work) + SPOUSE_COST * (marks == 3).sum() / 2
        fit = plain.mean_loglik(plain.fit_mixed(marks, sample), sample) - plain.mean_loglik(np.eye(7), sample)
        assert score == pytest.approx(300 * fit, abs=0.01)


def test_the_search_agrees_with_scoring_every_bow_free_graph():
    data, graphs = random_table(6, 3, 80), list(plain.all_bow_free(3))
    sample = data.cov(ddof=0).to_numpy()
    fits = np.array([80 * plain.mean_loglik(plain.fit_mixed(marks, sample), sample) for marks in graphs])
    scores = fits - [(math.log(80) / 2 + math.log(3)) * (marks > 0).sum() / 2 for marks in graphs]
    result = learn(data, "mixed", seed=1, jobs=1)
    assert len(result.chosen) and result.details["loglik"] == pytest.approx(fits[scores.argmax()], abs=0.01)
    for edge in result.chosen.itertuples():
        pair = int(edge.source[1]), int(edge.target[1])
        states = {marks[pair] for marks, score in zip(graphs, scores, strict=True) if score > scores.max() - ALIKE}
        assert {edge.arrow, *edge.alike} == {["absent", "->", "<-", "<->"][state] for state in states}


def standings(result):
    return {name: set(alike) for name, alike in result.chosen["alike"].items()}


def test_only_directions_that_the_data_fix_hold():
    assert standings(learn(population("abcd", ["ac", "bc", "cd"]), "mixed", seed=1, jobs=1)) == {
        "a -> c": {"<->"},
        "b -> c": {"<->"},
        "c -> d": set(),
    }
    chain = learn(population("abcde", ["ab", "bc", "cd", "de"]), "mixed", seed=1, jobs=1)
    assert list(standings(chain).values()) == [{"<-", "<->"}] * 4
    np.testing.assert_allclose(chain.chosen["probability"], 1 / 3, atol=0.01)


def test_a_hidden_common_cause_is_found_whatever_the_units_and_workers():
    data = population("abcd", ["ab", "dc"], ["bc"])
    result = learn(data, "mixed", seed=1, jobs=1)
    assert standings(result) == {"a -> b": {"<->"}, "d -> c": {"<->"}, "b <-> c": set()}
    units = np.array([1e-6, 1, 1e3, 1e8])
    other = learn(CovarianceData(data.matrix * np.outer(units, units), data.n), "mixed", seed=1, jobs=2)
    assert standings(other) == standings(result)


def test_knowledge_settles_directions():
    data = population("abc", ["ab", "bc"])
    result = learn(data, "mixed", knowledge="require a -> b", seed=1, jobs=1)
    assert standings(result) == {"a -> b": set(), "b -> c": set()}
    result = learn(data, "mixed", knowledge="forbid a -- b\nrequire a -- c", seed=1, jobs=1)
    assert plain.marks_of(result)[0].astype(bool).tolist() == [False, False, True]


def test_no_path_leads_to_an_earlier_tier_even_through_a_variable_in_none():
    data = population("abcde", ["ac", "bc", "cd", "de"])
    assert nx.has_path(learn(data, "mixed", seed=1, jobs=1).graph.directed, "c", "e")
    assert not nx.has_path(
        learn(data, "mixed", knowledge="tier 1 e\ntier 2 c", seed=1, jobs=1).graph.directed, "c", "e"
    )


def test_a_search_that_seldom_finds_its_best_again_says_so(monkeypatch):
    monkeypatch.setattr(search, "MOST_ROUNDS", 2)
    result = learn(population("abc", ["ab"]), "mixed", restarts=1, jobs=1)
    assert "Of 2 restarts" in result.warnings[0] and not result.details["stable"]


def stepwise(sample, n, penalty, child, candidates):
    """The score and parents of a greedy choice, each regression solved afresh."""

    def score(parents):
        at = sorted(parents)
        variance = sample[child, child] - sample[child, at] @ np.linalg.solve(sample[np.ix_(at, at)], sample[at, child])
        return -n / 2 * math.log(variance) - penalty * len(at)

    parents = set()
    while (better := max([parents, *(parents ^ {j} for j in candidates)], key=score)) != parents:
        parents = better
    return score(parents), parents


@pytest.mark.parametrize("knowledge", ["", "tier 1 x3\ntier 2 x0 x1\nforbid x2 -> x4"])
def test_the_search_of_orders_finds_the_best_of_all_orders(knowledge):
    rng = np.random.default_rng(8)
    sample = np.corrcoef(plain.draw_rows(rng, plain.random_dag(rng, 5, 1.4)[1], 500).T).copy()
    constraints = constrain(parse_knowledge(knowledge), [f"x{k}" for k in range(5)], [], True)
    regress = functools.cache(
        lambda child, earlier: stepwise(
            sample, 500, 4, child, [j for j in earlier if constraints.allowed[j, child, 1]]
        )[0]
    )
    best = max(
        sum(regress(child, frozenset(order[:k])) for k, child in enumerate(order))
        for order in itertools.permutations(range(5))
        if not np.tril(constraints.before[np.ix_(order, order)]).any()
    )
    space = BowFreeGraphs(sample, 500, 4.0, constraints, no_regimes(5))
    scores = [space.walk(space.guess(rng), no_moves(), np.zeros((5, 5, 4)), space.workspace()) for _ in range(6)]
    assert max(scores) == pytest.approx(best)


def test_the_edges_that_hold_in_dense_graphs_are_right_and_seeds_agree_on_them():
    n_held = n_wrong = 0
    for rng in np.random.default_rng(9).spawn(5):
        marks, truth = plain.random_dag(rng, 10, 1.8)
        data = plain.frame(plain.draw_rows(rng, truth, 5000))
        held = plain.holding(learn(data, "mixed", restarts=4, seed=1, jobs=1))
        n_held, n_wrong = n_held + np.count_nonzero(held), n_wrong + np.count_nonzero(held[held != marks])
    assert n_held >= 20 and n_wrong <= 0.05 * n_held
    assert held.any() and (plain.holding(learn(data, "mixed", restarts=4, seed=2, jobs=1)) == held).all()


@pytest.mark.parametrize("n", [20, 100])
def test_one_table_of_independent_columns_in_twenty_gets_a_homogeneous_edge(n):
    constraints, found = constrain([], list("abcdefgh"), [], False), 0
    for rng in np.random.default_rng(n).spawn(400):
        scatter = (n - 1) * np.corrcoef(rng.standard_normal((8, n)))
        space = HomogeneousGraphs(scatter, n - 1, chance_penalty(8, n - 1), constraints)
        found += space.marks(space.best()).any()
    assert abs(found - 20) < 3 * math.sqrt(400 * 0.05 * 0.95)
    assert learn(random_table(0, 8, n), "homogeneous", jobs=1).options["penalty"] == chance_penalty(8, n - 1)


def test_a_search_estimates_the_covariances_on_its_graph():
    data = random_table(3, 6, 200) * [1, 10, 0.1, 1, 1, 5]
    result = learn(data, "mixed", restarts=2, seed=1, jobs=1)
    exact = plain.fit_mixed(plain.marks_of(result), data.cov(ddof=0).to_numpy())
    np.testing.assert_allclose(result.covariance, exact, rtol=0.01, atol=1e-9)
    result = learn(data, "homogeneous", jobs=1)
    fitted = covariance.fit(result.text, data, scale="diagonal", alpha="alpha2:5", draws=False)
    np.testing.assert_allclose(result.covariance, fitted.estimate, atol=1e-9)
