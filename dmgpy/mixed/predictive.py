"""The density of rows under each draw, with the latents and the missing cells integrated out."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtri_exp

from dmgpy.mixed.implied import BATCH_CELLS
from dmgpy.mixed.problem import Problem
from dmgpy.mixed.sample import gap_patterns
from dmgpy.sampling.diagnostics import batch_error, batches_of

_ROWS_AT_ONCE = 2000
LEAST_SPARSE = 40
"""With fewer variables, dense matrices are quicker."""


@dataclass(frozen=True)
class PredictiveLoglik:
    """The log of each row's posterior-mean density; `mcse` is the Monte Carlo standard error of their sum."""

    rows: np.ndarray
    mcse: float

    @property
    def sum(self) -> float:
        return float(self.rows.sum())

    @property
    def mean(self) -> float:
        return float(self.rows.mean())


def predictive_loglik(
    problem: Problem, draws: np.ndarray, rows: np.ndarray, rng: np.random.Generator
) -> PredictiveLoglik:
    """`draws` has a row for each draw, chain after chain, and `rows` is coded as `Sample.values` is."""
    batches = batches_of(draws)
    totals = np.full((len(batches), len(rows)), -np.inf)
    for total, batch in zip(totals, batches, strict=True):
        for members, densities in log_densities(problem, batch, rows, rng):
            peak = densities.max(axis=0)
            total[members] = np.logaddexp(total[members], peak + np.log(np.exp(densities - peak).sum(axis=0)))
    pooled = logsumexp(totals, axis=0) - math.log(len(draws))
    sizes = np.array([len(batch) for batch in batches])
    return PredictiveLoglik(pooled, float(batch_error(np.exp(totals - pooled).sum(axis=1) / sizes)))


def log_densities(
    problem: Problem, draws: np.ndarray, rows: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks (positions of rows, log densities by draw and row), which cover each row's draws in order.

    Ordinal cells have no closed form. Their probability, given the row's continuous cells, is estimated without bias
    by one sequential draw of the underlying values (the GHK simulator), so that its mean over draws is right.
    """
    if factorises(problem) and not np.isnan(rows).any():
        return _sparse_densities(problem, draws, rows)
    return _dense_densities(problem, draws, rows, rng)


def factorises(problem: Problem) -> bool:
    """Whether a complete row's density is a product over districts, and these are small enough for that to pay."""
    specification, p = problem.specification, problem.equations.size
    if p < LEAST_SPARSE or specification.latent or problem.thresholds:
        return False
    directed = specification.graph.directed
    parts = list(nx.connected_components(specification.graph.bidirected))
    entries = sum(len(part) * sum(1 + len(directed.pred[name]) for name in part) for part in parts)
    return entries < p**2 / 5 and nx.is_directed_acyclic_graph(directed)


def whiteners(problem: Problem, draws: np.ndarray) -> Iterator[tuple[Any, np.ndarray, float]]:
    """For each draw of a model that `factorises`: a sparse W, a shift and c, with log p(y) = c - |W y - shift|^2 / 2.

    With V = L L', district by district, W = L^-1 (I - B) and the shift is L^-1 mu.
    """
    from scipy.sparse import csr_array

    equations, graph, p = problem.equations, problem.specification.graph, problem.equations.size
    edges, errors, own = equations.coefficients, equations.errors, np.arange(p)
    column = np.full((p, p), -1)  # which is a column of zeros
    column[errors.sources, errors.targets] = column[errors.targets, errors.sources] = errors.columns
    by_size: dict[int, list[list[int]]] = {}
    for part in nx.connected_components(nx.compose(graph.bidirected, nx.empty_graph(graph.vertices))):
        by_size.setdefault(len(part), []).append(sorted(graph.index[name] for name in part))
    blocks = [np.broadcast_arrays(at[:, :, None], at[:, None]) for at in map(np.array, by_size.values())]
    in_blocks = tuple(np.concatenate([block[k].ravel() for block in blocks]) for k in (0, 1))
    in_equations = np.append(own, edges.targets), np.append(own, edges.sources)
    step = max(1, BATCH_CELLS // (len(in_blocks[0]) + draws.shape[1]))
    for first in range(0, len(draws), step):
        batch = np.pad(draws[first : first + step], [(0, 0), (0, 1)])
        roots = (np.linalg.inv(np.linalg.cholesky(batch[:, column[*block]])) for block in blocks)
        for draw, entries in zip(batch, np.hstack([root.reshape(len(batch), -1) for root in roots]), strict=True):
            root, intercepts = csr_array((entries, in_blocks), (p, p)), np.zeros(p)
            intercepts[equations.intercepts.targets] = draw[equations.intercepts.columns]
            structure = csr_array((np.append(np.ones(p), -draw[edges.columns]), in_equations), (p, p))
            yield root @ structure, root @ intercepts, np.log(root.diagonal()).sum() - p / 2 * math.log(2 * math.pi)


def _sparse_densities(problem: Problem, draws: np.ndarray, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for part in np.array_split(np.arange(len(rows)), -(-rows.size // (2 * BATCH_CELLS))):
        columns = np.ascontiguousarray(rows[part].T)
        for whitener, shift, constant in whiteners(problem, draws):
            white = whitener @ columns
            white -= shift[:, None]
            yield part, constant - 0.5 * np.einsum("vr,vr->r", white, white)[None]


def _dense_densities(
    problem: Problem, draws: np.ndarray, rows: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    equations, p = problem.equations, rows.shape[1]
    is_ordinal = np.array([name in problem.thresholds for name in problem.specification.observed])
    patterns = [(members, np.setdiff1d(np.arange(p), missing)) for members, missing in gap_patterns(rows)]
    for batch in equations.batches(draws, p * min(max(len(members) for members, _ in patterns), _ROWS_AT_ONCE)):
        mean, covariance, cuts = equations.mean(batch), equations.covariance(batch), problem.cuts(batch)
        for members, seen in patterns:
            exact, cut = seen[~is_ordinal[seen]], seen[is_ordinal[seen]]
            order, k = np.concatenate([exact, cut]), len(exact)
            sd = np.sqrt(covariance[:, order, order])
            chol = np.linalg.cholesky(covariance[:, order[:, None], order] / sd[:, None] / sd[:, :, None])
            whitener = np.linalg.inv(chol[:, :k, :k]) / sd[:, None, :k]
            constant = np.log(np.diagonal(whitener, axis1=1, axis2=2)).sum(axis=1) - k / 2 * math.log(2 * math.pi)
            chol *= sd[:, :, None]
            for part in np.array_split(members, -(-len(members) // _ROWS_AT_ONCE)):
                white = np.zeros((len(batch), len(order), len(part)))
                np.matmul(whitener, rows[np.ix_(part, exact)].T - mean[:, exact, None], out=white[:, :k])
                total = constant[:, None] - 0.5 * np.einsum("dvr,dvr->dr", white, white)
                for j, variable in enumerate(cut, k):
                    centre = mean[:, variable, None] + (chol[:, j, None, :j] @ white[:, :j])[:, 0]
                    level = rows[part, variable].astype(int)
                    low, high = ((cuts[variable][:, level + up] - centre) / chol[:, j, j, None] for up in (0, 1))
                    log_mass, white[:, j] = truncated_normals(low, high, rng)
                    total += log_mass
                yield part, total


def truncated_normals(low: np.ndarray, high: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The log of the standard normal's mass between the bounds, and a draw from there. Accurate far into the tails."""
    upper = low > -high
    low, high = np.where(upper, -high, low), np.where(upper, -low, high)
    log_high = log_ndtr(high)
    share = -np.expm1(log_ndtr(low) - log_high)
    draws = ndtri_exp(log_high + np.log1p(-share * rng.random(share.shape)))
    return log_high + np.log(share), np.where(upper, -draws, draws)
