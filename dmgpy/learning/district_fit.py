"""The maximum likelihood of one district of a graph without bows, given its parents.

A district is fitted by residual iterative conditional fitting (Drton, Eichler and Richardson, 2009).

Where an intervention set a variable, the value that it would have taken is missing. Its district is then fitted by
EM, on the vector (x, 1, d), where d is that value less the one that was set, and 0 in the other rows.
"""

import math
from typing import NamedTuple

import numpy as np

from dmgpy.compiled import as_int, inner_kernel
from dmgpy.dense import add_multiple, cholesky, copy, solve_lower, solve_upper
from dmgpy.learning.constraints import BACKWARD, BOTH, NONE
from dmgpy.learning.interventions import Regimes
from dmgpy.learning.score_cache import ScoreCache, look_up, new_cache, store
from dmgpy.learning.search import TIE

MOST_CYCLES, MOST_EM_CYCLES = 60, 300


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


def new_work(correlation: np.ndarray, regimes: Regimes) -> Work:
    size, n_targets = len(correlation), int(np.count_nonzero(regimes.slots >= 0))
    width = size + 1 + n_targets if n_targets else size
    sample = np.eye(width)
    sample[:size, :size] = correlation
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


@inner_kernel
def district_fit(vertex: int, unless: int, regimes: Regimes, n: float, work: Work) -> float:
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
