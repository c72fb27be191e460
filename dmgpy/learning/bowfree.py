"""Acyclic mixed graphs without bows, scored by penalised maximum likelihood (Nowzohour and others, 2017).

The log-likelihood is a sum over districts, each given its parents, so a change to one pair refits two districts at
most, by `district_fit`.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import networkx as nx
import numpy as np

from dmgpy.compiled import as_int, inner_kernel, outer_kernel
from dmgpy.covariance.matrices import standardized
from dmgpy.dense import copy
from dmgpy.learning.constraints import BACKWARD, BOTH, FORWARD, MIRROR, NONE, Constraints
from dmgpy.learning.district_fit import Work, district_fit, new_work
from dmgpy.learning.interventions import Regimes
from dmgpy.learning.orders import OrderSearch
from dmgpy.learning.search import ALIKE, TIE, Plan, no_moves

LEAST_MARGIN = 3.5
"""With 3, 6% of the edges that held in random graphs were wrong."""
SPOUSE_COST = 2 * TIE
"""Of graphs that fit equally, the search prefers the one with fewest bi-directed edges: it is the cheapest to fit."""


@dataclass(frozen=True)
class BowFreeGraphs:
    """A `Space` of matrices of marks. The score is the log-likelihood, less the empty graph's, less `penalty` an edge.

    A move (i, j, state) gives a pair that state.
    """

    correlation: np.ndarray
    n: int
    penalty: float
    constraints: Constraints
    regimes: Regimes
    n_kinds = 4

    @property
    def margin(self) -> float:
        """A missed weak edge is what most often makes a wrong direction look settled.

        So a graph with one more edge must count as alike unless it loses even without the penalty's log(m).
        """
        return LEAST_MARGIN + math.log(len(self.correlation))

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

    def guess(self, rng: np.random.Generator) -> np.ndarray:
        """A good graph of directed edges, and of any bi-directed ones that the knowledge requires."""
        return OrderSearch(self.correlation, self.n, self.penalty, self.constraints, self.regimes).run(rng)

    def without(self, i: int, j: int, state: int) -> "BowFreeGraphs | None":
        if self.constraints.required[i, j]:
            return None
        allowed = self.constraints.allowed.copy()
        allowed[i, j, state] = allowed[j, i, MIRROR[state]] = False
        return replace(self, constraints=replace(self.constraints, allowed=allowed))

    def workspace(self) -> Work:
        return new_work(self.correlation, self.regimes)

    def walk(self, graph: np.ndarray, plan: Plan, state_scores: np.ndarray, work: Work) -> float:
        allowed, before = self.constraints.allowed, self.constraints.before
        return _walk(graph, plan, state_scores, self.regimes, float(self.n), self.penalty, allowed, before, work)

    def marks(self, graph: np.ndarray) -> np.ndarray:
        return graph

    def estimate(self, graph: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The maximum log-likelihood of a row, and the mean and covariance of rows with no intervention.

        The likelihood is that of the values which were not set.
        """
        size, work = len(graph), self.workspace()
        score = self.walk(graph.copy(), no_moves(), np.zeros((size, size, 4)), work)
        score += (self.penalty * np.count_nonzero(graph) + SPOUSE_COST * np.count_nonzero(graph == BOTH)) / 2
        n_values = size - self.regimes.shares @ self.regimes.targets.sum(axis=1)
        total = np.linalg.inv(work.fitted_errors[:, :size])
        mean = -total @ work.fitted_errors[:, size] if len(self.regimes.shares) else np.zeros(size)
        covariance = total @ np.linalg.solve(work.fitted_precision, total.T)
        return score / self.n - (size + n_values * math.log(2 * math.pi)) / 2, mean, covariance


@outer_kernel
def _walk(
    best_marks: np.ndarray,
    plan: Plan,
    state_scores: np.ndarray,
    regimes: Regimes,
    n: float,
    penalty: float,
    allowed: np.ndarray,
    before: np.ndarray,
    work: Work,
) -> float:
    size, marks, score = len(best_marks), work.marks, 0.0
    copy(marks, best_marks)
    for i in range(size):
        fit = district_fit(i, as_int(-1), regimes, n, work)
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
            fit = district_fit(j if turn % 2 else i, i if turn % 2 else -1, regimes, n, work)
            gain += fit if turn >= 2 else -fit
        cost = _cost(state, penalty) - _cost(old, penalty)
        proposed = score + gain - cost
        state_scores[i, j, state] = max(state_scores[i, j, state], proposed)
        if proposed > plan.floor and plan.weights[step] * gain - cost > plan.thresholds[step]:
            score = proposed
            if score > best - 4 * ALIKE:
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
