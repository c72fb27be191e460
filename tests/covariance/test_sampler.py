import pickle

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dmgpy.covariance import CovarianceWishart, exact
from dmgpy.covariance.districts import split
from dmgpy.covariance.estimators import sampled_average
from dmgpy.covariance.recipes import Recipe
from dmgpy.covariance.sampler import DistrictSampler
from dmgpy.covariance.sweeps import Sweeps
from tests.covariance.cases import BRANCHED, NESTED, REFERENCE, YEAST, distribution_of, fifty, graph_of, random_scale
from tests.harness import Z_LIMIT, worst, z_between, z_of_means, z_of_sds


def free(graph, matrices):
    """The free entries of a matrix, or of a stack of draws as one chain."""
    entries = np.asarray(matrices)[..., *np.nonzero(np.triu(nx.to_numpy_array(graph) + np.eye(len(graph))))]
    return entries[None] if entries.ndim == 2 else entries


def slow_sweep(adjacent, scale, matrix, normals, divisors):
    """Each full conditional straight from its formula, with every inverse taken afresh."""
    chol, normals = np.linalg.cholesky(matrix), list(normals)
    lower, variances = chol / np.diag(chol), np.diag(chol) ** 2
    for v in range(len(scale)):
        later = v + np.flatnonzero(adjacent[v, v:])[::-1]
        row, omega = np.linalg.inv(lower)[v], np.linalg.inv(lower * variances @ lower.T)
        precision = omega[np.ix_(later, later)] * (row @ scale @ row)
        lower[later, v] += np.linalg.solve(precision, (omega @ scale @ row)[later])
        lower[later, v] += np.linalg.solve(np.linalg.cholesky(precision).T, [normals.pop(0) for _ in later])
    whitener = np.linalg.inv(lower)
    return lower * np.diag(whitener @ scale @ whitener.T) / divisors @ lower.T


@pytest.mark.parametrize("seed", range(5))
def test_the_sweep_equals_its_slow_twin(seed):
    rng, graph = np.random.default_rng(seed), nx.connected_watts_strogatz_graph(12, 2 + 2 * (seed % 2), 0.5, seed=seed)
    (district,) = split(nx.complete_to_chordal_graph(graph)[0])
    sweeps, scale, matrix = Sweeps(district), random_scale(12, seed), np.eye(12)
    normals, divisors = rng.standard_normal((3, district.n_later.sum())), rng.chisquare(20, (3, 12))
    draws = sweeps.run(scale, sweeps.factorize(matrix), normals, divisors, np.ones(3, dtype=bool))
    for draw, *noise in zip(draws, normals, divisors, strict=True):
        matrix = slow_sweep(district.adjacent, scale, matrix, *noise)
        assert_allclose(district.matrix(draw), matrix, atol=1e-9)
    assert_allclose(sweeps.mean_precision(draws), np.linalg.inv(district.matrix(draws)).mean(axis=0), atol=1e-7)


def test_the_sweep_without_noise():
    case = REFERENCE["density_and_conditionals"]
    (district,), expected = distribution_of(case).districts, case["noise_free_sweep"]
    factor = (sweeps := Sweeps(district)).factorize(np.array(case["Sigma"]))
    sweeps.run(np.array(case["U"]), factor, np.zeros((1, 6)), np.ones((1, 5)), np.zeros(1, dtype=bool))
    assert_allclose(np.tril(district.matrix(factor)), np.tril(expected["L"], -1) + np.diag(expected["q"]), atol=1e-10)


@pytest.mark.parametrize("case", REFERENCE["decomposable"]["cases"], ids=lambda case: case["name"])
def test_gibbs_meets_quadrature(case):
    distribution = distribution_of(case)
    draws = distribution.sample(40_000, seed=1)
    sds = free(distribution.graph, case["sd_of_Sigma_entries"])
    assert worst(z_of_means(free(distribution.graph, draws), free(distribution.graph, case["E_Sigma"]))) < Z_LIMIT
    assert worst(z_of_sds(free(distribution.graph, draws), sds, 0.005 * sds)) < Z_LIMIT
    assert worst(z_of_means(np.linalg.inv(draws).reshape(1, len(draws), -1), np.ravel(case["E_Sigma_inv"]))) < Z_LIMIT
    batches = np.split(free(distribution.graph, draws)[0], 40)
    steins = free(distribution.graph, [sampled_average(distribution.districts[0], batch, "stein") for batch in batches])
    assert worst(z_of_means(steins, free(distribution.graph, case["stein_estimate_in_PG"]))) < Z_LIMIT


def test_exact_draws_equal_their_slow_twin():
    district, rng = split(NESTED)[0], np.random.default_rng(1)
    scale, whitener = random_scale(len(district), 1), np.zeros((len(district),) * 2)
    normals, squares = rng.standard_normal((1, district.n_later.sum())), rng.chisquare(9, (1, len(district)))
    noise = iter(normals[0])
    for vertex in np.concatenate([twins for _, twins in district.twin_classes]):
        family = np.flatnonzero(district.closed[vertex, : vertex + 1])
        bartlett = [*(next(noise) for _ in family[1:]), np.sqrt(squares[0, vertex])]
        whitener[vertex, family] = bartlett @ np.linalg.inv(np.linalg.cholesky(scale[np.ix_(family, family)]))
    found = district.matrix(exact.draw(district, scale, normals, squares)[0])
    assert_allclose(found, np.linalg.inv(whitener.T @ whitener), atol=1e-12)


def test_exact_draws_gibbs_draws_and_closed_forms_agree():
    distribution = CovarianceWishart(NESTED, random_scale(9, 1), 18 + np.arange(9))
    direct, swept = distribution.sample(20_000, seed=1), distribution.sample(20_000, seed=2, gibbs=True)
    assert worst(z_of_means(free(NESTED, direct), free(NESTED, distribution.mean()))) < Z_LIMIT
    assert worst(z_of_means(free(NESTED, np.linalg.inv(direct)), free(NESTED, distribution.mean_precision()))) < Z_LIMIT
    assert worst(z_between(free(NESTED, direct), free(NESTED, swept))) < Z_LIMIT
    assert np.count_nonzero(direct[0]) == np.count_nonzero(swept[0]) == 9 + 2 * len(NESTED.edges)


@pytest.mark.parametrize("name", ["sparse", "dense_plus_chord"])
def test_the_yeast_posteriors(name):
    case = REFERENCE["yeast"]["graphs"][name]
    graph = graph_of(8, case["edges"])
    chosen = Recipe.parse("trace").hyperparameters(split(graph, case["order"]), 134 * YEAST, 134)
    prior = CovarianceWishart(graph, chosen.scale, chosen.alpha, case["order"])
    draws = free(graph, prior.update(134 * YEAST, 134).sample(20_000, seed=1))
    assert worst(z_of_means(draws, free(graph, case["posterior_mean"]), 3e-4)) < Z_LIMIT
    score = prior.log_marginal_likelihood(134 * YEAST, 134, seed=1)
    error = np.hypot(score.standard_error, case["log_marginal_likelihood_se"])
    assert abs(score.value - case["log_marginal_likelihood"]) < Z_LIMIT * error < 0.05


def test_the_fifty_vertex_error():
    graph, sigma = fifty()
    alpha = Recipe.parse("zero").hyperparameters(split(graph), sigma, 1).alpha
    distribution = CovarianceWishart(graph, 100 * sigma, alpha + 100)
    error = distribution.sample(5000, seed=1, gibbs=True).mean(axis=0) - distribution.mean()
    assert np.linalg.norm(error, 2) <= 0.018 * np.linalg.norm(distribution.mean(), 2)


@pytest.mark.parametrize(("miscount", "passes"), [(0, True), (1, False)])
def test_the_joint_distribution(miscount, passes):
    """Geweke's test: drawing rows and then sweeping their posterior leaves the prior alone, unless n is miscounted."""
    (district,), rng = split(nx.path_graph(4)), np.random.default_rng(1)
    scale, alpha, sweeps = random_scale(4, 2), np.array([9.0, 11, 10, 12]), Sweeps(district)
    prior = DistrictSampler(district, scale, alpha).sample(20_000, rng)
    chain, kept = [prior[-1]], np.ones(1, dtype=bool)
    factor = sweeps.factorize(district.matrix(chain[0]))
    for _ in range(6000):
        rows = np.linalg.cholesky(district.matrix(chain[-1])) @ rng.standard_normal((4, 3))
        noise = rng.standard_normal((1, 3)), rng.chisquare(alpha + 3 + miscount - 2, (1, 4))
        chain.append(sweeps.run(scale + rows @ rows.T, factor, *noise, kept)[0])
    assert (worst(z_between(np.array([chain]), prior[None])) < Z_LIMIT) == passes


def test_draws_do_not_depend_on_batches_or_pickling():
    graph = nx.disjoint_union(NESTED, BRANCHED)
    sampler, rng = CovarianceWishart(graph, random_scale(17, 1), 20).sampler(), np.random.default_rng(1)
    sampler.compile()
    state = sampler.start(rng)
    other, other_state = pickle.loads(pickle.dumps((sampler, state)))
    pieces = [other.advance(other_state, rng, count, 3) for count in (1, 4, 2)]
    assert_array_equal(sampler.advance(state, rng, 7, 3), np.concatenate(pieces))
