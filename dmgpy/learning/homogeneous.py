"""Homogeneous covariance graphs, scored by their exact marginal likelihood.

Such a graph is a rooted forest in which each vertex is joined to all its descendants. Under the prior with U = I and
alpha_i = 2 n_i + 5, whose mean is I on every graph, the log marginal likelihood is the sum over vertices of
`covariance.homogeneous.vertex_score`. For a vertex r with the k descendants D, and A = I + S, that is

    f(r, D) = constant_k - ((n + k + 3) / 2) (log|A[D + r]| - log|A[D]|) - log|A[D]| / 2
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.special import betaincinv

from dmgpy.compiled import as_int, inner_kernel, outer_kernel
from dmgpy.covariance.homogeneous import vertex_score
from dmgpy.covariance.wishart import CovarianceWishart
from dmgpy.dense import cholesky, copy
from dmgpy.learning.constraints import BOTH, NONE, Constraints, conflict
from dmgpy.learning.score_cache import ScoreCache, look_up, new_cache, store
from dmgpy.learning.search import ALIKE, Plan, no_moves

MOST_EXACT = 18
"""The subset recursion takes 3^m / 2 steps: about a second here."""
FALSE_ALARMS = 0.05
"""The share of tables of independent columns that may get an edge, under the default penalty."""
ROOT = -1
GRAFT, HANG, CROWN, SWAP, LIFT, ISOLATE = range(6)


class Terms(NamedTuple):
    """What f needs. `constants` includes the edges' penalty, and `required` lists pairs."""

    posterior: np.ndarray
    n: float
    constants: np.ndarray
    forbidden: np.ndarray
    required: np.ndarray


class Work(NamedTuple):
    cache: ScoreCache
    forests: np.ndarray
    keys: np.ndarray
    members: np.ndarray
    chol: np.ndarray


@dataclass(frozen=True)
class HomogeneousGraphs:
    """A `Space` of forests, each an array of parents. `n` counts degrees of freedom: the rows less one.

    A move (i, j, kind) grafts i's subtree below j, hangs i alone below j, puts i alone above j, swaps the two, lifts
    i's subtree by a level, or isolates i.
    """

    scatter: np.ndarray
    n: int
    penalty: float
    constraints: Constraints
    n_kinds = 6
    margin = ALIKE

    @cached_property
    def closeness(self) -> np.ndarray:
        return np.abs(self.scatter) / self.n

    @cached_property
    def terms(self) -> Terms:
        size = len(self.scatter)
        zero, unit = np.zeros((size, size)), np.eye(size)
        constants = [vertex_score(k, range(k), zero, self.n, unit) - k * self.penalty for k in range(size)]
        required = np.ascontiguousarray(np.argwhere(np.triu(self.constraints.required)))
        forbidden = self.constraints.forbidden & (unit == 0)
        return Terms(unit + self.scatter, float(self.n), np.array(constants), forbidden, required)

    def start(self) -> np.ndarray:
        """A forest that fits the knowledge. Variables that required edges connect need one that may join them all."""
        required, forbidden = nx.from_numpy_array(self.constraints.required), self.terms.forbidden
        parents, pending = np.full(len(forbidden), ROOT), [(ROOT, list(required))]
        for parent, vertices in pending:  # grows as it is read
            for part in map(sorted, nx.connected_components(required.subgraph(vertices))):
                hubs = [vertex for vertex in part if not forbidden[vertex, part].any()]
                if not hubs:
                    lines = self.constraints.lines_on((i, j) for i in part for j in part if i < j)
                    cause = "no homogeneous graph has these required edges and lacks these forbidden ones"
                    raise conflict(cause, lines, "Remove one of these lines, or use --kind bidirected")
                hub = max(hubs, key=lambda vertex: len(required[vertex]))
                parents[hub] = parent
                pending.append((hub, [vertex for vertex in part if vertex != hub]))
        return parents

    def guess(self, rng: np.random.Generator) -> None:
        return None

    def without(self, i: int, j: int, state: int) -> None:
        return None

    def workspace(self) -> Work:
        size = len(self.scatter)
        return Work(
            cache=new_cache((2, size), 2**19),
            forests=np.zeros((2, size), np.int64),
            keys=np.zeros(size, np.int64),
            members=np.zeros(size, np.int64),
            chol=np.zeros((size, size)),
        )

    def walk(self, graph: np.ndarray, plan: Plan, state_scores: np.ndarray, work: Work) -> float:
        score = _walk(graph, plan, state_scores, self.terms, work)
        states = self.marks(graph)[:, :, None]
        np.put_along_axis(state_scores, states, np.maximum(np.take_along_axis(state_scores, states, 2), score), 2)
        return score

    def marks(self, graph: np.ndarray) -> np.ndarray:
        marks, below, above = np.zeros((len(graph), len(graph)), np.int8), np.arange(len(graph)), graph
        while len(below := below[above != ROOT]):
            above = above[above != ROOT]
            marks[below, above] = marks[above, below] = BOTH
            above = graph[above]
        return marks

    def estimate(self, forest: np.ndarray) -> tuple[float, np.ndarray]:
        """The log marginal likelihood of a forest, and the posterior mean of the covariance matrix on it."""
        size, joined = len(forest), self.marks(forest) > 0
        score = self.walk(forest.copy(), no_moves(), np.zeros((size, size, 4)), self.workspace())
        order = np.argsort(joined.sum(axis=1), kind="stable")
        rank = np.argsort(order)
        alpha = 2 * (joined & (rank[:, None] > rank)).sum(axis=1) + 5 + self.n
        posterior = CovarianceWishart(nx.from_numpy_array(joined), self.terms.posterior, alpha, order.tolist())
        return score + self.penalty * np.count_nonzero(joined) / 2, posterior.mean()

    def best(self) -> np.ndarray:
        """The best forest of all, by recursion over subsets A, which are held as bits:

        tree(A) = max over r in A of f(r, A - r) + forest(A - r)
        forest(A) = max over B that holds A's first vertex of tree(B) + forest(A - B)
        """
        size = len(self.scatter)
        bits = 1 << np.arange(size)
        masks = self.terms.forbidden @ bits, self.constraints.required @ bits
        hubs, parts, _ = choices = np.zeros((3, 2**size), np.int64)
        _recurse(self.terms, *masks, np.zeros((3, 2**size)), choices, self.workspace())
        parents, pending = np.full(size, ROOT), [(ROOT, 2**size - 1)]
        for parent, subset in pending:  # grows as it is read
            if subset:
                part = parts[subset]
                parents[hubs[part]] = parent
                pending += [(hubs[part], part ^ (1 << hubs[part])), (parent, subset ^ part)]
        return parents


def chance_penalty(size: int, n: int) -> float:
    """What a lone edge gains in log score at the correlation that the largest of independent columns seldom passes.

    With n degrees of freedom, a null squared correlation is Beta(1/2, (n - 1) / 2).
    """
    level = 1 - (1 - FALSE_ALARMS) ** (1 / math.comb(size, 2))
    correlation = math.sqrt(1 - betaincinv((n - 1) / 2, 0.5, level))
    scatter, unit = n * np.array([[1, correlation], [correlation, 1]]), np.eye(2)
    return max(0.0, vertex_score(1, [0], scatter, n, unit) - vertex_score(1, [], scatter, n, unit))


@inner_kernel
def _log_dets(terms: Terms, count: int, work: Work) -> tuple[float, float]:
    """log|A| on the first `count` members, and on all of those but the last."""
    members, chol = work.members, work.chol
    for a in range(count):
        for b in range(a + 1):
            chol[a, b] = terms.posterior[members[a], members[b]]
    cholesky(chol, count)
    below = 0.0
    for a in range(count - 1):
        below += 2.0 * math.log(chol[a, a])
    return below + 2.0 * math.log(chol[count - 1, count - 1]), below


@inner_kernel
def _term(terms: Terms, k: int, whole: float, below: float) -> float:
    return terms.constants[k] - 0.5 * (terms.n + k + 3) * (whole - below) - 0.5 * below


@outer_kernel
def _recurse(
    terms: Terms, forbidden: np.ndarray, required: np.ndarray, scores: np.ndarray, choices: np.ndarray, work: Work
) -> None:
    """Fill in, for each subset, the hub of its best tree and the first part of its best forest."""
    log_det, tree, forest = scores[0], scores[1], scores[2]
    hubs, parts, needs = choices[0], choices[1], choices[2]
    for subset in range(1, len(tree)):
        count = as_int(0)
        for vertex in range(len(required)):
            if subset >> vertex & 1:
                work.members[count] = vertex
                needs[subset] |= required[vertex]
                count += 1
        log_det[subset], tree[subset] = _log_dets(terms, count, work)[0], -math.inf
        for hub in work.members[:count]:
            rest = subset ^ (1 << hub)
            score = _term(terms, count - 1, log_det[subset], log_det[rest]) + forest[rest]
            if score > tree[subset] and not forbidden[hub] & rest:
                tree[subset], hubs[subset] = score, hub
        best, parts[subset] = tree[subset], subset
        rest = others = subset & (subset - 1)
        while rest:
            score = tree[subset ^ rest] + forest[rest]
            if score > best and not needs[subset ^ rest] & rest:
                best, parts[subset] = score, subset ^ rest
            rest = (rest - 1) & others
        forest[subset] = best


@outer_kernel
def _walk(best_forest: np.ndarray, plan: Plan, state_scores: np.ndarray, terms: Terms, work: Work) -> float:
    """The weights temper the whole score, since the marginal likelihood includes the penalty."""
    forest, proposal = work.forests[0], work.forests[1]
    copy(forest, best_forest)
    best = score = _score(forest, terms, work)
    for step in range(len(plan.moves)):
        copy(proposal, forest)
        if not _move(proposal, plan.moves[step, 0], plan.moves[step, 1], plan.moves[step, 2]):
            continue
        proposed = _score(proposal, terms, work)
        if proposed > best - 40.0:
            _record_scores(state_scores, forest, proposal, proposed)
        if proposed > plan.floor and plan.weights[step] * (proposed - score) > plan.thresholds[step]:
            score = proposed
            copy(forest, proposal)
            if score > best - 1e-9:
                best = score
                copy(best_forest, forest)
    return best


@inner_kernel
def _descends(forest: np.ndarray, vertex: int, ancestor: int) -> bool:
    while vertex != ROOT and vertex != ancestor:
        vertex = forest[vertex]
    return vertex == ancestor


@inner_kernel
def _joined(forest: np.ndarray, i: int, j: int) -> bool:
    return _descends(forest, i, j) or _descends(forest, j, i)


@inner_kernel
def _move(forest: np.ndarray, i: int, j: int, kind: int) -> bool:
    """Make the move, if there is one to make."""
    if kind == GRAFT:
        possible = not _descends(forest, j, i)
        forest[i] = j
        return possible
    if kind == SWAP:
        forest[i], forest[j] = forest[j], forest[i]
        for vertex in range(len(forest)):
            forest[vertex] = j if forest[vertex] == i else i if forest[vertex] == j else forest[vertex]
        return i < j
    if kind >= LIFT and (i == j or not _joined(forest, i, j) or (kind == LIFT and not _descends(forest, i, j))):
        return False
    if kind == LIFT:
        forest[i] = forest[j]
        return True
    for vertex in range(len(forest)):
        forest[vertex] = forest[i] if forest[vertex] == i else forest[vertex]
    forest[i] = j if kind == HANG else forest[j] if kind == CROWN else ROOT
    if kind == CROWN:
        forest[j] = i
    return True


@inner_kernel
def _score(forest: np.ndarray, terms: Terms, work: Work) -> float:
    """The sum of f; minus infinity if the forest goes against the knowledge."""
    for pair in range(len(terms.required)):
        if not _joined(forest, terms.required[pair, 0], terms.required[pair, 1]):
            return -math.inf
    size, keys, words, total = len(forest), work.keys, work.cache.words, 0.0
    copy(keys, words[0])
    for vertex in range(size):
        above = forest[vertex]
        while above != ROOT:
            if terms.forbidden[vertex, above]:
                return -math.inf
            keys[above] += words[1, vertex]
            above = forest[above]
    for hub in range(size):
        term = look_up(work.cache, keys[hub])
        if math.isnan(term):
            k = as_int(0)
            for vertex in range(size):
                if vertex != hub and _descends(forest, vertex, hub):
                    work.members[k] = vertex
                    k += 1
            work.members[k] = hub
            whole, below = _log_dets(terms, k + 1, work)
            term = _term(terms, k, whole, below)
            store(work.cache, keys[hub], term)
        total += term
    return total


@inner_kernel
def _record_scores(state_scores: np.ndarray, forest: np.ndarray, proposal: np.ndarray, score: float) -> None:
    """Credit a proposal's score to the edges that it has, and to the absence of those that it drops."""
    for vertex in range(len(forest)):
        above = proposal[vertex]
        while above != ROOT:
            state_scores[vertex, above, BOTH] = max(state_scores[vertex, above, BOTH], score)
            above = proposal[above]
        above = forest[vertex]
        while above != ROOT:
            if score > state_scores[vertex, above, NONE] and not _joined(proposal, vertex, above):
                state_scores[vertex, above, NONE] = score
            above = forest[above]
