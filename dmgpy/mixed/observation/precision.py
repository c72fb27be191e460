"""A row's Gaussian log density under each draw, as -x'Qx / 2: x is a 1 and then the variables less their centres.

Q's corner holds the normalising constant. So the densities of many rows under many draws are one matrix product, of
the products x_i x_j with Q's entries, and a sparse model has few of those.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from dmgpy.compiled import bare_kernel
from dmgpy.mixed.problem import Problem

LEAST_SPARSE = 40
"""With fewer variables, dense matrices are quicker."""
LOG_2PI = math.log(2 * math.pi)
_ZERO, _ONE = -1, -2


def is_sparse(problem: Problem) -> bool:
    """Whether the precision of all the variables exists, and has far fewer entries than that of the observed ones."""
    specification, p, scales = problem.specification, problem.equations.n_observed, problem.prior.scales
    if p < LEAST_SPARSE or problem.specification.ordinal:
        return False
    if any(v.value is not None and v.value < 1e-6 * scales[v.target] ** 2 for v in specification.of_kind("variance")):
        return False
    return sum(len(family) ** 2 for _, family in _families(problem)) < p**2 / 2


def _families(problem: Problem) -> list[tuple[list[int], list[int]]]:
    """Each district's positions, and those of the district with its parents."""
    graph = problem.specification.graph
    return [
        ([graph.index[name] for name in own], sorted({graph.index[v] for n in own for v in [n, *graph.parents(n)]}))
        for own in graph.districts()
    ]


class Precision:
    """Q for the observed variables, from the inverse of their implied covariance.

    Its entries on and below the diagonal stand at the rows `first` and the columns `second`, sorted by row.
    """

    def __init__(self, problem: Problem) -> None:
        self._equations, self.size = problem.equations, problem.equations.n_observed + 1
        self.first, self.second = np.tril_indices(self.size)

    def entries(self, draws: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """With a column for each draw. `centre` has a value for every variable."""
        p, found = self.size - 1, []
        for batch in self._equations.batches(draws):
            covariance, q = self._equations.covariance(batch)[:, :p, :p], np.zeros((len(batch), p + 1, p + 1))
            sd = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
            correlation = covariance / sd[:, None] / sd[:, :, None]
            q[:, 1:, 1:] = np.linalg.inv(correlation) / sd[:, None] / sd[:, :, None]
            q = (q + q.mT) / 2
            miss = (centre - self._equations.mean(batch))[:, :p]
            q[:, 1:, 0] = np.einsum("dij,dj->di", q[:, 1:, 1:], miss)
            constant = np.linalg.slogdet(correlation)[1] + 2 * np.log(sd).sum(axis=1) + p * LOG_2PI
            q[:, 0, 0] = constant + np.einsum("di,di->d", q[:, 1:, 0], miss)
            found.append(q[:, self.first, self.second].T)
        return np.ascontiguousarray(np.hstack(found))

    def neighbours(self) -> "Neighbours":
        slots = csr_array((np.arange(1, len(self.first) + 1), (self.first, self.second)), (self.size, self.size))
        both = csr_array(slots.maximum(slots.T))
        return Neighbours(*(own.astype(np.int64) for own in (both.indptr, both.indices, both.data - 1)))


class SparsePrecision(Precision):
    """Q for all the variables: the sum over districts of A' V^-1 A, where A x is the district's errors."""

    def __init__(self, problem: Problem) -> None:
        self._equations = equations = problem.equations
        edges, errors, intercepts, m = equations.coefficients, equations.errors, equations.intercepts, equations.size
        a, v = np.full((m, m + 1), _ZERO), np.full((m, m), _ZERO)  # each entry's column in a draw
        a[edges.targets, edges.sources + 1], a[intercepts.targets, 0] = edges.columns, intercepts.columns
        a[range(m), range(1, m + 1)] = _ONE
        v[errors.sources, errors.targets] = v[errors.targets, errors.sources] = errors.columns

        alike: dict[tuple[int, int], list] = {}
        for rows, columns in _families(problem):
            alike.setdefault((len(rows), len(columns)), []).append([*rows, 0, *(k + 1 for k in columns)])
        self._groups, places = [], []
        for (count, _), members in alike.items():
            own, family = np.hsplit(np.array(members), [count])
            self._groups.append((a[own[:, :, None], family[:, None]], v[own[:, :, None], own[:, None]], family))
            i, j = np.tril_indices(family.shape[1])
            places.append((family[:, i] * (m + 1) + family[:, j]).ravel())
        distinct, slot = np.unique(np.concatenate(places), return_inverse=True)
        self.size, (self.first, self.second) = m + 1, np.divmod(distinct, m + 1)
        self._collect = csr_array((np.ones(len(slot)), (slot, np.arange(len(slot)))))

        graph = problem.specification.graph
        loops = [np.array([graph.index[name] for name in own]) for own in graph.loops()]
        self._loops = [a[own[:, None], own + 1] for own in loops]

    def entries(self, draws: np.ndarray, centre: np.ndarray) -> np.ndarray:
        table = np.hstack([-draws, np.tile([1.0, 0.0], (len(draws), 1))])
        constant, blocks = np.full(len(draws), (self.size - 1) * LOG_2PI), []
        for columns, errors, family in self._groups:
            a, v = table[:, columns], -table[:, errors]
            a[..., 0] += np.einsum("dgij,gj->dgi", a[..., 1:], centre[family[:, 1:] - 1])
            root = np.linalg.cholesky(v)
            pivots = np.diagonal(root, axis1=2, axis2=3)[..., None]
            white = a / pivots if v.shape[2] == 1 else np.linalg.inv(root / pivots) @ (a / pivots)
            i, j = np.tril_indices(family.shape[1])
            blocks.append((white.mT @ white)[:, :, i, j].reshape(len(draws), -1).T)
            constant += 2 * np.log(pivots).sum(axis=(1, 2, 3))
        found = self._collect @ np.vstack(blocks)
        found[0] += constant - 2 * sum(np.linalg.slogdet(table[:, own])[1] for own in self._loops)
        return found


class Neighbours(NamedTuple):
    """Row i of Q has the entries `slot[start[i]:start[i + 1]]`, in the columns at the same places of `column`."""

    start: np.ndarray
    column: np.ndarray
    slot: np.ndarray


def integrate_gaps(neighbours: Neighbours, entries: np.ndarray, x: np.ndarray, logs: np.ndarray) -> None:
    """Turn `logs`, by row and draw, from the densities with 0 for each NaN of x to those with them integrated out.

    For a row's gaps h that adds (b' Q_hh^-1 b - log|Q_hh / 2 pi|) / 2, where b = Q_hk x_k over its other cells k.
    Successive rows with the same gaps share the factor of Q_hh.
    """
    gaps = np.isnan(x)
    most, is_new = int(gaps.sum(axis=1).max()), np.append(True, (gaps[1:] != gaps[:-1]).any(axis=1))
    lanes = int(np.clip(4_000_000 // max(most, 1) ** 2, 8, 128))
    factor, filled, work = np.empty((most, most, lanes)), np.empty((most, most), bool), np.empty((most + 1, lanes))
    _integrate(*neighbours, entries, x, is_new, logs, factor, filled, work, np.empty((2, x.shape[1]), np.int64))


@bare_kernel
def _integrate(
    start: np.ndarray,
    column: np.ndarray,
    slot: np.ndarray,
    entries: np.ndarray,
    x: np.ndarray,
    is_new: np.ndarray,
    logs: np.ndarray,
    factor: np.ndarray,
    filled: np.ndarray,
    work: np.ndarray,
    places: np.ndarray,
) -> None:
    """A strip of draws at a time, along the last axis, so that the loops vectorise. `factor` gets the Cholesky factor
    of Q_hh, with its diagonal inverted, only where it is `filled`. `work` holds b, and lastly the constant."""
    hidden, position, constant, h = places[0], places[1], work[len(work) - 1], 0
    for first in range(0, logs.shape[1], work.shape[1]):
        width = min(work.shape[1], logs.shape[1] - first)
        for r in range(len(x)):
            if is_new[r]:
                h = 0
                for j in range(x.shape[1]):
                    position[j] = -1
                    if math.isnan(x[r, j]):
                        hidden[h], position[j] = j, h
                        h += 1
                for i in range(h):
                    for j in range(i):
                        filled[i, j] = False
                    for e in range(start[hidden[i]], start[hidden[i] + 1]):
                        j, own = position[column[e]], entries[slot[e], first:]
                        if j >= 0 and j <= i:
                            filled[i, j] = True
                            for d in range(width):
                                factor[i, j, d] = own[d]
                _factorize(factor, filled, constant, h, width)
            total = logs[r, first:]
            for d in range(width):
                total[d] += constant[d]
            for i in range(h):
                b = work[i]
                for d in range(width):
                    b[d] = 0.0
                for e in range(start[hidden[i]], start[hidden[i] + 1]):
                    if position[column[e]] < 0:
                        value, own = x[r, column[e]], entries[slot[e], first:]
                        for d in range(width):
                            b[d] += value * own[d]
                for k in range(i):
                    if filled[i, k]:
                        for d in range(width):
                            b[d] -= factor[i, k, d] * work[k, d]
                for d in range(width):
                    b[d] *= factor[i, i, d]
                    total[d] += 0.5 * b[d] * b[d]


@bare_kernel
def _factorize(factor: np.ndarray, filled: np.ndarray, constant: np.ndarray, size: int, width: int) -> None:
    for d in range(width):
        constant[d] = 0.5 * size * LOG_2PI
    for k in range(size):
        for d in range(width):
            factor[k, k, d] = 1.0 / math.sqrt(factor[k, k, d])
        for d in range(width):
            constant[d] += math.log(factor[k, k, d])
        for i in range(k + 1, size):
            if filled[i, k]:
                for d in range(width):
                    factor[i, k, d] *= factor[k, k, d]
                for j in range(k + 1, i + 1):
                    if filled[j, k]:
                        for d in range(0 if filled[i, j] else width):
                            factor[i, j, d] = 0.0
                        filled[i, j] = True
                        for d in range(width):
                            factor[i, j, d] -= factor[i, k, d] * factor[j, k, d]
