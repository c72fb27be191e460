"""The Gibbs sweep over covariance graphs and their matrices: Wang's (2015) sampler, with a point mass for its spike.

With E of N free pairs joined, the target on positive definite V that is zero off the graph is

    |V|^(-n/2) exp(-tr(V^-1 S) / 2) * prod exp(-V_ii / 2) * prod over edges N(V_ij; 0, SLAB) * E! (N - E)!

times EMPTY if E = 0.

Take vertex i out: W inverts the rest of V, M = W S W and h = W S[:, i]. Write beta = V[spouses, i] and
gamma = V_ii - beta' W beta. Given gamma, beta is Gaussian with precision Q = M / gamma + W + I / SLAB and linear term
h / gamma, so it integrates out and each spouse can be drawn in or out. Given beta, gamma is generalised inverse
Gaussian. With t = e_i - W beta, r = t' S t and u = W S t / gamma + t r / (2 gamma^2), the vertex goes back in by

    V^-1 = W + t t' / gamma        V^-1 S V^-1 = M + t u' + u t'

so a vertex with d spouses in a district of c costs O(m c + m d^2), and S itself is never read. Only the lower
triangles of those two matrices are updated, and a row is completed when it is needed.
"""

import math
from typing import NamedTuple

import numpy as np

from dmgpy.chain.mgig.gig import draw_gig
from dmgpy.compiled import as_int, inner_kernel, outer_kernel
from dmgpy.dense import add_multiple, cholesky
from dmgpy.learning.tableau import Tableau, flip, new_tableau

SLAB = 0.4**2
EMPTY = 5.0
"""The empty graph's extra weight. Without it, one table of independent columns in eight gets an edge."""
GROUP_TRIES = 3
ROUNDING = 1e-15
"""Entries of t under this are what rounding has left between districts that were once joined."""


class Space(NamedTuple):
    """The `free` pairs, and groups of close variables: group g is `members[starts[g]:starts[g + 1]]`."""

    free: np.ndarray
    n_free: int
    starts: np.ndarray
    members: np.ndarray


def workspace(size: int) -> tuple[Tableau, np.ndarray, np.ndarray, np.ndarray]:
    """The last four arguments of `run_sweeps`."""
    return new_tableau(size), np.zeros((size, size)), np.zeros((6, size)), np.zeros(size, np.int64)


@outer_kernel
def run_sweeps(
    rng: np.random.Generator,
    n_sweeps: int,
    n: float,
    space: Space,
    joined: np.ndarray,
    matrix: np.ndarray,
    inverse: np.ndarray,
    crossed: np.ndarray,
    sums: np.ndarray,
    tableau: Tableau,
    chol: np.ndarray,
    vectors: np.ndarray,
    support: np.ndarray,
) -> int:
    """Update the graph `joined` and V, its `matrix`. Returns -1, or the vertex at which rounding broke the sweep.

    `inverse` and `crossed` come in as V^-1 and V^-1 S V^-1, and are used up. Each update of vertex i adds to row i of
    `sums[0]` each edge's conditional probability, and to that of `sums[1]` the new row of V.
    """
    size, n_edges = len(matrix), as_int(0)
    t, u, old_t, old_u, h, beta = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4], vectors[5]
    spouses, gamma = tableau.spouses, 1.0
    for i in range(size):
        t[i] = u[i] = 0.0
        for j in range(i):
            n_edges += joined[i, j] and space.free[i, j]
    for step in range(n_sweeps * size):
        i = step % size
        _complete(inverse, crossed, i)
        old_gamma = 1.0 / (inverse[i, i] + t[i] * t[i] / gamma)
        corner = crossed[i, i] + 2.0 * t[i] * u[i]
        for j in range(size):
            old_t[j] = (inverse[i, j] + t[i] * t[j] / gamma) * old_gamma
            old_u[j] = crossed[i, j] + t[i] * u[j] + u[i] * t[j] - 0.5 * corner * old_t[j]
            h[j] = (old_u[j] - 0.5 * corner * old_t[j]) * old_gamma
        _exchange(inverse, crossed, t, u, gamma, old_t, old_u, old_gamma, i, support)
        gamma, squares = old_gamma, corner * old_gamma * old_gamma

        for j in range(size):  # from the old residual's products back to h, and to S_ii in `squares`
            if joined[i, j]:
                _complete(inverse, crossed, j)
                squares += matrix[i, j] * h[j]
        for j in range(size):
            if joined[i, j]:
                add_multiple(h, matrix[i, j], crossed[j])
        for j in range(size):
            squares += matrix[i, j] * h[j] if joined[i, j] else 0.0
            tableau.diagonal[j] = crossed[j, j] / gamma + inverse[j, j] + 1.0 / SLAB
            tableau.linear[j] = h[j] / gamma
            tableau.inside[j] = False
        spouses[0] = 0
        for j in range(size):
            if joined[i, j]:
                flip(tableau, j, inverse, crossed, gamma)
        n_edges = _draw_spouses(rng, space, tableau, i, n_edges, inverse, crossed, gamma, sums[0, i])

        count = spouses[0]
        for a in range(count):
            beta[a] = rng.standard_normal()
            for b in range(a + 1):
                chol[a, b] = -tableau.rows[spouses[a + 1], spouses[b + 1]]
        if not cholesky(chol, count):
            return i
        for j in range(size):
            t[j], u[j] = 0.0, h[j]
            matrix[i, j] = 0.0
        for a in range(count):
            j = spouses[a + 1]
            matrix[i, j] = tableau.linear[j]
            for b in range(a + 1):
                matrix[i, j] += chol[a, b] * beta[b]
            add_multiple(t, -matrix[i, j], inverse[j])
            add_multiple(u, -matrix[i, j], crossed[j])
        explained = 0.0
        for j in range(size):
            squares -= matrix[i, j] * (h[j] + u[j])
            explained -= matrix[i, j] * t[j]
        gamma = draw_gig(rng, 1.0 - 0.5 * n, 1.0, squares)
        if not gamma > 1e-9 * explained:
            return i
        matrix[i, i], t[i], u[i] = gamma + explained, 1.0, 0.0
        for j in range(size):
            u[j] = (u[j] + 0.5 * t[j] * squares / gamma) / gamma
            matrix[j, i] = matrix[i, j]
            joined[i, j] = joined[j, i] = tableau.inside[j]
            sums[1, i, j] += matrix[i, j]
    return -1


@inner_kernel
def _exchange(
    inverse: np.ndarray,
    crossed: np.ndarray,
    t: np.ndarray,
    u: np.ndarray,
    gamma: float,
    old_t: np.ndarray,
    old_u: np.ndarray,
    old_gamma: float,
    vertex: int,
    support: np.ndarray,
) -> None:
    """Put the last vertex back and take this one out, in one pass. Outside their districts, t and `old_t` are zero."""
    size, count = len(t), 0
    for j in range(size):
        a, b, c, d = t[j], u[j], old_t[j], old_u[j]
        inside = abs(a) + abs(c) > ROUNDING
        if inside:
            support[count], count = j, count + 1
            put, taken = a / gamma, c / old_gamma
            for k in range(j + 1):
                inverse[j, k] += put * t[k] - taken * old_t[k]
        if inside or 8 * count > j:
            for k in range(j + 1):
                crossed[j, k] += a * u[k] + b * t[k] - c * old_u[k] - d * old_t[k]
        else:
            for k in support[:count]:
                crossed[j, k] += b * t[k] - d * old_t[k]
    for j in range(size):
        inverse[j, vertex] = inverse[vertex, j] = crossed[j, vertex] = crossed[vertex, j] = 0.0


@inner_kernel
def _complete(inverse: np.ndarray, crossed: np.ndarray, j: int) -> None:
    for k in range(j + 1, len(inverse)):
        inverse[j, k], crossed[j, k] = inverse[k, j], crossed[k, j]


@inner_kernel
def _draw_spouses(
    rng: np.random.Generator,
    space: Space,
    tableau: Tableau,
    i: int,
    n_edges: int,
    inverse: np.ndarray,
    crossed: np.ndarray,
    gamma: float,
    probabilities: np.ndarray,
) -> int:
    """Draw each free spouse in or out, then try whole groups by Metropolis. Returns the number of free edges.

    A variable is correlated with all of a close group or with none of it, and single flips cannot cross between.
    """
    inside, n_groups = tableau.inside, len(space.starts) - 1
    for j in range(len(inside)):
        if space.free[i, j]:
            n_edges -= inside[j]
            root, exponent = _odds_terms(tableau, j, n_edges, space.n_free)
            probability = 1.0 / (1.0 + root * math.exp(-min(exponent, 500.0)))
            probabilities[j] += probability
            if (rng.random() < probability) != inside[j]:
                _complete(inverse, crossed, j)
                flip(tableau, j, inverse, crossed, gamma)
            n_edges += inside[j]
    for _ in range(min(GROUP_TRIES, n_groups)):
        g = int(rng.random() * n_groups)
        group = space.members[space.starts[g] : space.starts[g + 1]]
        adding, uniform = not inside[group[0]], True
        for j in group:
            uniform = uniform and space.free[i, j] and inside[j] != adding
        if uniform:
            log_ratio = 0.0
            for turn in range(2 * len(group)):  # the second half undoes a rejected proposal
                if turn == len(group) and math.log(rng.random()) < log_ratio:
                    break
                j = group[turn % len(group)]
                n_edges -= inside[j]
                root, exponent = _odds_terms(tableau, j, n_edges, space.n_free)
                log_ratio += (math.log(root) - exponent) * (1.0 if inside[j] else -1.0)
                _complete(inverse, crossed, j)
                flip(tableau, j, inverse, crossed, gamma)
                n_edges += inside[j]
    return n_edges


@inner_kernel
def _odds_terms(tableau: Tableau, j: int, n_others: int, n_free: int) -> tuple[float, float]:
    """The odds against spouse j are a exp(-b), given `n_others` free edges elsewhere.

    With q and z its entries of Q and the linear term once the other spouses are swept out,
    a = sqrt(SLAB q) (N - n_others) / (n_others + 1), times EMPTY if there is no other, and b = z^2 / (2 q).
    """
    pivot = abs(tableau.diagonal[j])
    precision = 1.0 / pivot if tableau.inside[j] else pivot
    prior = (n_free - n_others) / (n_others + 1) if n_others else EMPTY * n_free
    return math.sqrt(SLAB * precision) * prior, 0.5 * tableau.linear[j] ** 2 / pivot
