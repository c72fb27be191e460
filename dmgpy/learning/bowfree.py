"""Acyclic mixed graphs without bows, scored by penalised maximum likelihood (Nowzohour and others, 2017).

The log-likelihood is a sum over districts, each given its parents, so a change to one pair refits two districts at
most. A district is fitted by residual iterative conditional fitting (Drton, Eichler and Richardson, 2009).

Where an intervention set a variable, the value that it would have taken is missing. Its district is then fitted by
EM, on the vector (x, 1, d), where d is that value less the one that was set, and 0 in the other rows.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import networkx as nx
import numpy as np

from dmgpy.compiled import as_int, inner_kernel, outer_kernel
from dmgpy.covariance.matrices import standardized
from dmgpy.dense import add_multiple, cholesky, copy, solve_lower, solve_upper
from dmgpy.learning.constraints import BACKWARD, BOTH, FORWARD, MIRROR, NONE, Constraints
from dmgpy.learning.interventions import Regimes
from dmgpy.learning.orders import OrderSearch
from dmgpy.learning.score_cache import ScoreCache, look_up, new_cache, store
from dmgpy.learning.search import ALIKE, TIE, Plan, no_moves

MOST_CYCLES, MOST_EM_CYCLES = 60, 300
LEAST_MARGIN = 3.5
"""With 3, 6% of the edges that held in random graphs were wrong."""
SPOUSE_COST = 2 * TIE
"""Of graphs that fit equally, the search prefers the one with fewest bi-directed edges: it is the cheapest to fit."""


class Work(NamedTuple):
    """A cache, a graph and buffers. A row of `errors` or `regressors` is a combination c of the variables, then c S.

    `sample` is S, on (x, 1, d) if there are interventions. Each fit leaves its members' errors, and their precision,
    in the rows of `fitted_errors` and `fitted_precision`.
    """

    cache: ScoreCache
    marks: np.ndarray
    members: np.ndarray
    seen: np.ndarray
    precision: np.ndarray
    errors: np.ndarray
    regressors: np.ndarray
    gram: np.ndarray
    vectors: np.ndarray
    sample: np.ndarray
    targets: np.ndarray
    fitted_errors: np.ndarray
    fitted_precision: np.ndarray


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
        size, n_targets = len(self.correlation), int(np.count_nonzero(self.regimes.slots >= 0))
        width = size + 1 + n_targets if n_targets else size
        sample = np.eye(width)
        sample[:size, :size] = self.correlation
        return Work(
            cache=new_cache((size, size, 4), 2**19),
            marks=np.zeros((size, size), np.int8),
            members=np.zeros(size, np.int64),
            seen=np.zeros(size, bool),
            precision=np.zeros((size, size)),
            errors=np.zeros((size, 2 * width)),
            regressors=np.zeros((size + 1, 2 * width)),
            gram=np.zeros((size + 1, size + 1)),
            vectors=np.zeros((2, size + 1)),
            sample=sample,
            targets=np.zeros(size, np.int64),
            fitted_errors=np.zeros((size, 2 * width)),
            fitted_precision=np.zeros((size, size)),
        )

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
        fit = _district_fit(i, as_int(-1), regimes, n, work)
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
            fit = _district_fit(j if turn % 2 else i, i if turn % 2 else -1, regimes, n, work)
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


@inner_kernel
def _district_fit(vertex: int, unless: int, regimes: Regimes, n: float, work: Work) -> float:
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
        fit = _fit(members[:count], regimes, n, work)
        store(work.cache, key, fit)
    return fit


@inner_kernel
def _fit(members: np.ndarray, regimes: Regimes, n: float, work: Work) -> float:
    """The maximum of -(n / 2) (log|V| + tr(V^-1 E) - k), for k members whose errors have the sample covariance E.

    Each member is regressed in turn on its parents and on W e at its spouses, where e holds the other members' errors
    and W inverts their covariance. The first cycle leaves the spouses out. Minus infinity if a regression is singular.
    """
    sample, size, k = work.sample, len(work.marks), len(members)
    marks, precision, errors, regressors, gram = work.marks, work.precision, work.errors, work.regressors, work.gram
    slopes, row = work.vectors[0], work.vectors[1]
    has_targets = False
    for a in range(k):
        for b in range(k):
            precision[a, b] = a == b
        has_targets = has_targets or regimes.slots[members[a]] >= 0
    if has_targets:
        _clear_differences(sample, size + 1)
    log_det, fit = 0.0, -math.inf
    for cycle in range(MOST_EM_CYCLES if has_targets else MOST_CYCLES if k > 1 else 1):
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
            if has_targets:
                _set_variable(regressors[count], sample, size)
                count += 1
            n_parents = count
            for b in range(k if cycle else 0):
                if marks[i, members[b]] == BOTH:
                    for j in range(2 * len(sample)):
                        regressors[count, j] = 0.0
                    for c in range(k):
                        add_multiple(regressors[count], precision[b, c], errors[c])
                    count += 1
            _set_variable(regressors[count], sample, i)
            slot = regimes.slots[i]
            if slot >= 0:
                regressors[count, slot] = 1.0
                for j in range(len(sample)):
                    regressors[count, len(sample) + j] += sample[slot, j]
            for r in range(count + 1):
                for s in range(r + 1):
                    gram[r, s] = _covariance(regressors[r], regressors[s])
            if not cholesky(gram, count + 1):
                return -math.inf
            for r in range(count):
                slopes[r] = gram[count, r]
            solve_upper(gram, slopes, count)

            copy(errors[a], regressors[count])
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
        trace = _expect(members, regimes, work) if has_targets else 0.0
        for a in range(k):
            for b in range(a + 1):
                trace += (2 - (a == b)) * precision[a, b] * _covariance(errors[a], errors[b])
        previous, fit = fit, -0.5 * n * (log_det + trace - k)
        if fit - previous < TIE / 10:
            break
    for a in range(k):
        copy(work.fitted_errors[members[a]], errors[a])
        for b in range(k):
            work.fitted_precision[members[a], members[b]] = precision[a, b]
    return fit


@inner_kernel
def _expect(members: np.ndarray, regimes: Regimes, work: Work) -> float:
    """The E step: fill in S at d. Returns what turns log|V| + tr(V^-1 E) into that of the values that were not set.

    With K = V^-1, T a regime's targets among the members, and e the errors that the recorded values give, d_T is
    N(-K_TT^-1 K_T. e, K_TT^-1). So the regime adds its share of the rows times log|K_TT| - |T|.
    """
    sample, precision, errors, gram, targets = work.sample, work.precision, work.errors, work.gram, work.targets
    known, width, k, total = len(work.marks) + 1, len(sample), len(members), 0.0
    slopes, column = work.regressors, work.vectors[0]  # of d on (x, 1), and then those times the regime's moments
    _clear_differences(sample, known)
    for regime in range(len(regimes.shares)):
        share, moments, count = regimes.shares[regime], regimes.moments[regime], as_int(0)
        for a in range(k):
            if regimes.targets[regime, members[a]]:
                targets[count] = a
                count += 1
        for r in range(count):
            for s in range(r + 1):
                gram[r, s] = precision[targets[r], targets[s]]
            for j in range(2 * width):
                slopes[r, j] = 0.0
        cholesky(gram, count)
        for j in range(known + count if count else 0):  # the last columns are those of K_TT^-1
            for r in range(count):
                column[r] = j - known == r
                for b in range(k if j < known else 0):
                    column[r] -= precision[targets[r], b] * errors[b, j]
            solve_lower(gram, column, count)
            solve_upper(gram, column, count)
            for r in range(count):
                slopes[r, j] = column[r]
                if j < known:
                    add_multiple(slopes[r, width : width + known], column[r], moments[j])
        for r in range(count):
            total += share * (2.0 * math.log(gram[r, r]) - 1.0)
            slot = regimes.slots[members[targets[r]]]
            for j in range(known):
                sample[j, slot] = sample[slot, j] = sample[slot, j] + slopes[r, width + j]
            for s in range(count):
                product = share * slopes[r, known + s] + _covariance(slopes[r], slopes[s])
                sample[slot, regimes.slots[members[targets[s]]]] += product
    for a in range(k):
        for j in range(width):
            errors[a, width + j] = 0.0
        for j in range(width):
            if errors[a, j] != 0.0:
                add_multiple(errors[a, width:], errors[a, j], sample[j])
    return total


@inner_kernel
def _clear_differences(sample: np.ndarray, first: int) -> None:
    for slot in range(first, len(sample)):
        for j in range(len(sample)):
            sample[slot, j] = sample[j, slot] = 0.0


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
