"""Slow, obvious versions of what dmgpy.learning does quickly, and random graphs to try them on."""

import itertools
import math

import networkx as nx
import numpy as np
import pandas as pd

from dmgpy.chain.mgig.gig import draw_gig

SLAB = 0.16


def graph_weight(n_edges, n_pairs):
    """A graph's prior factor: each count of edges is as likely as another, but none five times as likely."""
    return (1 if n_edges else 5) / math.comb(n_pairs, n_edges)


def frame(rows):
    return pd.DataFrame(rows, columns=[f"x{k}" for k in range(rows.shape[1])])


def draw_rows(rng, covariance, n):
    return rng.standard_normal((n, len(covariance))) @ np.linalg.cholesky(covariance).T


def sweep(rng, joined, matrix, scatter, n):
    """One Gibbs sweep in place, straight from the formulas. Spouses are kept in the order that the kernel has."""
    size, n_pairs = len(matrix), math.comb(len(matrix), 2)
    for i in range(size):
        rest = np.arange(size) != i
        inverse = np.zeros((size, size))
        inverse[np.ix_(rest, rest)] = np.linalg.inv(matrix[np.ix_(rest, rest)])
        crossed, linear = inverse @ scatter @ inverse, inverse @ scatter[i]
        gamma = matrix[i, i] - matrix[i] @ inverse @ matrix[i]
        precision = crossed / gamma + inverse + np.eye(size) / SLAB
        spouses = list(np.flatnonzero(joined[i]))
        for j in np.flatnonzero(rest):
            others, elsewhere = [k for k in spouses if k != j], joined.sum() // 2 - joined[i, j]
            gain = _evidence(precision, linear / gamma, [*others, j]) - _evidence(precision, linear / gamma, others)
            log_odds = gain + _log_prior_odds(elsewhere, n_pairs)
            joined[i, j] = joined[j, i] = rng.random() < 1 / (1 + math.exp(-log_odds))
            if joined[i, j] and j not in spouses:
                spouses.append(j)
            elif j in spouses and not joined[i, j]:
                spouses[spouses.index(j)] = spouses[-1]
                spouses.pop()
        spread, beta = np.linalg.inv(precision[np.ix_(spouses, spouses)]), np.zeros(size)
        beta[spouses] = spread @ linear[spouses] / gamma + np.linalg.cholesky(spread) @ rng.standard_normal(
            len(spouses)
        )
        gamma = draw_gig(rng, 1 - n / 2, 1.0, scatter[i, i] - 2 * linear @ beta + beta @ crossed @ beta)
        matrix[i] = matrix[:, i] = beta
        matrix[i, i] = gamma + beta @ inverse @ beta


def _log_prior_odds(elsewhere, n_pairs):
    return math.log((elsewhere + 1) / (n_pairs - elsewhere) / (1 if elsewhere else 5))


def _evidence(precision, linear, spouses):
    block = precision[np.ix_(spouses, spouses)]
    return (linear[spouses] @ np.linalg.solve(block, linear[spouses]) - np.linalg.slogdet(SLAB * block)[1]) / 2


def all_graphs(size):
    """Every adjacency matrix; bit k of its position is the k-th pair of the upper triangle."""
    for bits in itertools.product([False, True], repeat=math.comb(size, 2)):
        joined = np.zeros((size, size), bool)
        joined[np.triu_indices(size, 1)] = bits[::-1]
        yield joined | joined.T


def unconstrained_prior(rng, size, count):
    """Matrices with every entry drawn from its prior factor, whether positive definite or not."""
    upper = np.triu(rng.normal(0, SLAB**0.5, (count, size, size)), 1)
    return upper + upper.mT + rng.exponential(2, (count, size, 1)) * np.eye(size)


def all_bow_free(size):
    """Every acyclic mixed graph without bows, as marks."""
    for states in itertools.product(range(4), repeat=math.comb(size, 2)):
        marks = np.zeros((size, size), np.int8)
        marks[np.triu_indices(size, 1)] = states
        marks += np.array([0, 2, 1, 3], np.int8)[marks].T
        if nx.is_directed_acyclic_graph(nx.DiGraph(marks == 1)):
            yield marks


def fit_mixed(marks, sample, cycles=200):
    """The maximum likelihood covariance matrix of a bow-free graph, by conditional fitting on all variables at once."""
    size = len(sample)
    unit, weights, errors = np.eye(size), np.eye(size), np.diag(np.diag(sample))
    for _ in range(cycles):
        before = errors.copy()
        for i in range(size):
            rest, parents, spouses = np.arange(size) != i, marks[i] == 2, marks[i] == 3
            inverse = np.zeros((size, size))
            inverse[np.ix_(rest, rest)] = np.linalg.inv(errors[np.ix_(rest, rest)])
            regressors = np.vstack([unit[parents], inverse[spouses] @ weights])
            slopes = np.linalg.solve(regressors @ sample @ regressors.T, regressors @ sample[i])
            weights[i, parents] = -slopes[: parents.sum()]
            errors[i, spouses] = errors[spouses, i] = slopes[parents.sum() :]
            errors[i, i] = sample[i, i] - slopes @ regressors @ sample[i] + errors[i] @ inverse @ errors[i]
        if np.abs(errors - before).max() < 1e-7:
            break
    total = np.linalg.inv(weights)
    return total @ errors @ total.T


def mean_loglik(covariance, sample):
    """The mean log density of rows with these second moments about the model's mean."""
    return -(np.linalg.slogdet(2 * np.pi * covariance)[1] + np.trace(np.linalg.solve(covariance, sample))) / 2


def marks_of(result):
    marks, index = np.zeros((len(result.variables),) * 2, np.int8), result.graph.index
    for source, arrow, target in result.chosen[["source", "arrow", "target"]].to_numpy():
        marks[index[source], index[target]], marks[index[target], index[source]] = (1, 2) if arrow == "->" else (3, 3)
    return marks


def heavy_rows(rng, covariance, n, kind):
    """Multivariate t with 5 degrees of freedom, lognormal, or Gaussian rows. Zero covariances stay zero."""
    rows = draw_rows(rng, covariance, n)
    if kind == "t5":
        return rows / np.sqrt(rng.chisquare(5, (n, 1)) / 3)
    return np.exp(rows / np.sqrt(covariance.diagonal())) if kind == "lognormal" else rows


def random_dag(rng, size, edges_each):
    """Marks and covariance, with coefficients of size 0.3 to 0.8."""
    pairs = np.array(np.triu_indices(size, 1))[:, rng.choice(math.comb(size, 2), round(edges_each * size), False)]
    edges, order = np.zeros((size, size), np.int8), rng.permutation(size)
    edges[tuple(pairs)] = 1
    edges = np.ascontiguousarray(edges[np.ix_(order, order)])
    weights = edges * rng.uniform(0.3, 0.8, edges.shape) * rng.choice([-1, 1], edges.shape)
    total = np.linalg.inv(np.eye(size) - weights.T)
    return edges + 2 * edges.T, total @ total.T


def holding(result):
    """The marks of the edges that hold."""
    marks, index = marks_of(result), result.graph.index
    for edge in result.chosen[result.chosen["alike"].map(len) > 0].itertuples():
        marks[index[edge.source], index[edge.target]] = marks[index[edge.target], index[edge.source]] = 0
    return marks
