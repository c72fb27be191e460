"""Acyclic mixed graphs without bows, scored by penalised maximum likelihood (Nowzohour and others, 2017).

The log-likelihood is a sum over districts, each given its parents, so a change to one pair refits two districts at
most. A district is fitted by residual iterative conditional fitting (Drton, Eichler and Richardson, 2009).
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import networkx as nx
import numpy as np

from dmgpy.compiled import as_int, inner_kernel, outer_kernel
from dmgpy.covariance.matrices import standardized
from dmgpy.dense import add_multiple, cholesky, copy, solve_upper
from dmgpy.learning.constraints import BACKWARD, BOTH, FORWARD, MIRROR, NONE, Constraints
from dmgpy.learning.score_cache import ScoreCache, look_up, new_cache, store
from dmgpy.learning.search import ALIKE, TIE, Plan

MOST_CYCLES = 60
SPOUSE_COST = 2 * TIE
"""Of graphs that fit equally, the search prefers the one with fewest bi-directed edges: it is the cheapest to fit."""


class Work(NamedTuple):
    """A cache, a graph and buffers. A row of `errors` or `regressors` is a combination c of the variables, then c S."""

    cache: ScoreCache
    marks: np.ndarray
    members: np.ndarray
    seen: np.ndarray
    precision: np.ndarray
    errors: np.ndarray
    regressors: np.ndarray
    gram: np.ndarray
    vectors: np.ndarray


@dataclass(frozen=True)
class BowFreeGraphs:
    """A `Space` of matrices of marks. The score is the log-likelihood, less the empty graph's, less `penalty` an edge.

    A move (i, j, state) gives a pair that state.
    """

    correlation: np.ndarray
    n: int
    penalty: float
    constraints: Constraints
    n_kinds = 4

    @cached_property
    def closeness(self) -> np.ndarray:
        """The size of each partial correlation."""
        return np.abs(standardized(np.linalg.inv(self.correlation))[0])

    def start(self) -> np.ndarray:
        """The required edges alone, along an order that the knowledge allows."""
        allowed = self.constraints.allowed
        marks = np.zeros(allowed.shape[:2], np.int8)
        rank = np.argsort(list(nx.topological_sort(self.constraints.precedence())))
        for i, j in np.argwhere(self.constraints.required & (rank[:, None] < rank)):
            marks[i, j] = FORWARD if allowed[i, j, FORWARD] else BOTH
            marks[j, i] = MIRROR[marks[i, j]]
        return marks

    def workspace(self) -> Work:
        size = len(self.correlation)
        return Work(
            cache=new_cache((size, size, 4), 2**19),
            marks=np.zeros((size, size), np.int8),
            members=np.zeros(size, np.int64),
            seen=np.zeros(size, bool),
            precision=np.zeros((size, size)),
            errors=np.zeros((size, 2 * size)),
            regressors=np.zeros((size, 2 * size)),
            gram=np.zeros((size, size)),
            vectors=np.zeros((2, size)),
        )

    def walk(self, graph: np.ndarray, plan: Plan, state_scores: np.ndarray, work: Work) -> float:
        allowed, before = self.constraints.allowed, self.constraints.before
        return _walk(graph, plan, state_scores, self.correlation, float(self.n), self.penalty, allowed, before, work)

    def marks(self, graph: np.ndarray) -> np.ndarray:
        return graph


@outer_kernel
def _walk(
    best_marks: np.ndarray,
    plan: Plan,
    state_scores: np.ndarray,
    sample: np.ndarray,
    n: float,
    penalty: float,
    allowed: np.ndarray,
    before: np.ndarray,
    work: Work,
) -> float:
    size, marks, score = len(sample), work.marks, 0.0
    copy(marks, best_marks)
    for i in range(size):
        fit = _district_fit(i, as_int(-1), sample, n, work)
        score += fit if work.members[0] == i else 0.0
        for j in range(i):
            score -= _cost(as_int(marks[i, j]), penalty)
    best = score
    _record_scores(state_scores, marks, score)
    for step in range(len(plan.moves)):
        i, j, state = plan.moves[step, 0], plan.moves[step, 1], plan.moves[step, 2]
        old = as_int(marks[i, j])
        mirrored = state == BACKWARD or (i > j and state != FORWARD)  # the pair (j, i) has this move
        if mirrored or state == old or not allowed[i, j, state]:
            continue
        if state == FORWARD and _reaches(j, i, before, work):
            continue
        gain = 0.0
        for turn in range(4):  # both ends' districts, before the change and after it
            if turn == 2:
                _set(marks, i, j, state)
            fit = _district_fit(j if turn % 2 else i, i if turn % 2 else -1, sample, n, work)
            gain += fit if turn >= 2 else -fit
        cost = _cost(state, penalty) - _cost(old, penalty)
        proposed = score + gain - cost
        state_scores[i, j, state] = max(state_scores[i, j, state], proposed)
        if proposed > plan.floor and plan.weights[step] * gain - cost > plan.thresholds[step]:
            score = proposed
            if score > best - 3 * ALIKE:
                _record_scores(state_scores, marks, score)
            if score > best - 1e-9:
                best = score
                copy(best_marks, marks)
        else:
            _set(marks, i, j, old)
    return best


@inner_kernel
def _cost(state: int, penalty: float) -> float:
    return 0.0 if state == NONE else penalty + SPOUSE_COST * (state == BOTH)


@inner_kernel
def _set(marks: np.ndarray, i: int, j: int, state: int) -> None:
    marks[i, j], marks[j, i] = state, MIRROR[state]


@inner_kernel
def _record_scores(state_scores: np.ndarray, marks: np.ndarray, score: float) -> None:
    for i in range(len(marks)):
        for j in range(i + 1):
            state_scores[i, j, marks[i, j]] = max(state_scores[i, j, marks[i, j]], score)


@inner_kernel
def _reaches(start: int, goal: int, before: np.ndarray, work: Work) -> bool:
    """Whether directed edges and the tiers' order lead from start to goal, other than by an edge between the two."""
    marks, queue, seen = work.marks, work.members, work.seen
    for j in range(len(seen)):
        seen[j] = j == start
    queue[0], done, count = start, 0, 1
    while done < count and not seen[goal]:
        i, done = queue[done], done + 1
        for j in range(len(seen)):
            if (marks[i, j] == FORWARD or before[i, j]) and not seen[j] and (i != start or j != goal):
                queue[count], seen[j] = j, True
                count += 1
    return seen[goal]


@inner_kernel
def _district_fit(vertex: int, unless: int, sample: np.ndarray, n: float, work: Work) -> float:
    """The fit of a vertex's district, which is left in `members`; 0 if it holds the vertex `unless`."""
    marks, members, seen, words = work.marks, work.members, work.seen, work.cache.words
    for j in range(len(seen)):
        seen[j] = j == vertex
    members[0], done, count, key = vertex, 0, 1, 0
    while done < count:
        i, done = members[done], done + 1
        key += words[i, i, NONE]
        for j in range(len(seen)):
            if marks[i, j] >= BACKWARD:
                key += words[i, j, marks[i, j]]
                if marks[i, j] == BOTH and not seen[j]:
                    members[count], seen[j] = j, True
                    count += 1
    if unless >= 0 and seen[unless]:
        return 0.0
    count = 0
    for j in range(len(seen)):  # in order, so that the fit does not depend on the way in
        if seen[j]:
            members[count] = j
            count += 1
    fit = look_up(work.cache, key)
    if math.isnan(fit):
        fit = _fit(members[:count], sample, n, work)
        store(work.cache, key, fit)
    return fit


@inner_kernel
def _fit(members: np.ndarray, sample: np.ndarray, n: float, work: Work) -> float:
    """The maximum of -(n / 2) (log|V| + tr(V^-1 E) - k), for k members whose errors have the sample covariance E.

    Each member is regressed in turn on its parents and on W e at its spouses, where e holds the other members' errors
    and W inverts their covariance. The first cycle leaves the spouses out. Minus infinity if a regression is singular.
    """
    size, k = len(sample), len(members)
    marks, precision, errors, regressors, gram = work.marks, work.precision, work.errors, work.regressors, work.gram
    slopes, row = work.vectors[0], work.vectors[1]
    for a in range(k):
        for b in range(k):
            precision[a, b] = a == b
    log_det, fit = 0.0, -math.inf
    for cycle in range(MOST_CYCLES if k > 1 else 1):
        for a in range(k):
            i, count = members[a], as_int(0)
            log_det += math.log(precision[a, a])
            for b in range(k):
                row[b] = precision[a, b]
            _add_outer(precision, row, -1.0 / row[a], k)
            for j in range(size):
                if marks[i, j] == BACKWARD:
                    _set_variable(regressors[count], sample, j)
                    count += 1
            n_parents = count
            for b in range(k if cycle else 0):
                if marks[i, members[b]] == BOTH:
                    for j in range(2 * size):
                        regressors[count, j] = 0.0
                    for c in range(k):
                        add_multiple(regressors[count], precision[b, c], errors[c])
                    count += 1
            _set_variable(regressors[count], sample, i)
            for r in range(count + 1):
                for s in range(r + 1):
                    gram[r, s] = _covariance(regressors[r], regressors[s])
            if not cholesky(gram, count + 1):
                return -math.inf
            for r in range(count):
                slopes[r] = gram[count, r]
            solve_upper(gram, slopes, count)

            _set_variable(errors[a], sample, i)
            for r in range(n_parents):
                add_multiple(errors[a], -slopes[r], regressors[r])
            for b in range(k):
                row[b] = b == a
            r = n_parents
            for b in range(k if cycle else 0):
                if marks[i, members[b]] == BOTH:
                    add_multiple(row[:k], -slopes[r], precision[b])
                    r += 1
            variance = gram[count, count] ** 2
            _add_outer(precision, row, 1.0 / variance, k)
            log_det += math.log(variance)
        trace = 0.0
        for a in range(k):
            for b in range(a + 1):
                trace += (2 - (a == b)) * precision[a, b] * _covariance(errors[a], errors[b])
        previous, fit = fit, -0.5 * n * (log_det + trace - k)
        if fit - previous < TIE / 10:
            break
    return fit


@inner_kernel
def _set_variable(combination: np.ndarray, sample: np.ndarray, i: int) -> None:
    size = len(sample)
    for j in range(size):
        combination[j], combination[size + j] = 0.0, sample[i, j]
    combination[i] = 1.0


@inner_kernel
def _covariance(one: np.ndarray, other: np.ndarray) -> float:
    size, total = len(one) // 2, 0.0
    products = other[size:]
    for j in range(size):
        total += one[j] * products[j]
    return total


@inner_kernel
def _add_outer(matrix: np.ndarray, vector: np.ndarray, factor: float, size: int) -> None:
    for a in range(size):
        add_multiple(matrix[a, :size], factor * vector[a], vector)
