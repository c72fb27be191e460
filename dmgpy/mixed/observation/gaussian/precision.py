"""A row's Gaussian log density under each draw, as -x'Qx / 2: x is a 1 and then the variables less their centres.

Q's corner holds the normalising constant. So the densities of many rows under many draws are one matrix product, of
the products x_i x_j with Q's entries, and a sparse model has few of those.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from dmgpy.compiled import bare_kernel
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.prior.coefficients import LOG_2PI
from dmgpy.mixed.observation.gaussian.likelihood import quadratic_forms
from dmgpy.mixed.observation.patterns import find_patterns

LEAST_SPARSE = 40
"""With fewer variables, dense matrices are quicker."""
_ZERO, _ONE = -1, -2


def is_sparse(block: Block, moments: Moments) -> bool:
    """Whether the precision of all the variables exists, and has far fewer entries than that of the observed ones.

    A variance must not be fixed near 0, beside the data's for that column or, for a latent, for any column.
    """
    p, errors = len(block.observed), block.equations.errors
    if p < LEAST_SPARSE:
        return False
    for column, source, target in zip(errors.columns, errors.sources, errors.targets, strict=True):
        value, is_root = block.table[column].value, not block.graph.parents(block.graph.vertices[target])
        if source == target and value is not None:
            scale = moments.sd[target] if target < p else 0.0 if is_root else moments.sd.max()
            if value <= 1e-6 * scale**2:
                return False
    return sum(len(family) ** 2 for _, family in _families(block)) < p**2 / 2


def _families(block: Block) -> list[tuple[list[int], list[int]]]:
    """Each district's positions, and those of the district with its parents."""
    graph, families = block.graph, []
    for district in graph.districts():
        family = {*district, *(parent for name in district for parent in graph.parents(name))}
        families.append(([graph.index[name] for name in district], sorted(graph.index[name] for name in family)))
    return families


class Precision:
    """Q for the observed variables, from the inverse of their implied covariance.

    Its entries on and below the diagonal stand at the rows `first` and the columns `second`, sorted by row.
    """

    def __init__(self, block: Block) -> None:
        self._equations, self.size = block.equations, len(block.observed) + 1
        self.first, self.second = np.tril_indices(self.size)

    def entries(self, draws: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """With a column for each draw. `centre` has a value for every variable."""
        equations, p, found = self._equations, self.size - 1, []
        for batch in equations.batches(draws):
            forms = quadratic_forms((equations.mean(batch) - centre)[:, :p], equations.covariance(batch)[:, :p, :p])
            forms[:, 0, 0] += p * LOG_2PI
            found.append(forms[:, self.first, self.second].T)
        return np.ascontiguousarray(np.hstack(found))

    def neighbours(self) -> "Neighbours":
        slots = csr_array((np.arange(1, len(self.first) + 1), (self.first, self.second)), (self.size, self.size))
        both = csr_array(slots.maximum(slots.T))
        return Neighbours(*(array.astype(np.int64) for array in (both.indptr, both.indices, both.data - 1)))


class SparsePrecision(Precision):
    """Q for all the variables: the sum over districts of A' V^-1 A, where A x is the district's errors."""

    def __init__(self, block: Block) -> None:
        self._equations = equations = block.equations
        edges, errors, intercepts, m = equations.coefficients, equations.errors, equations.intercepts, equations.size
        a, v = np.full((m, m + 1), _ZERO), np.full((m, m), _ZERO)  # each entry's column in a draw
        a[edges.targets, edges.sources + 1], a[intercepts.targets, 0] = edges.columns, intercepts.columns
        a[range(m), range(1, m + 1)] = _ONE
        v[errors.sources, errors.targets] = v[errors.targets, errors.sources] = errors.columns

        alike: dict[tuple[int, int], list] = {}
        for rows, columns in _families(block):
            alike.setdefault((len(rows), len(columns)), []).append([*rows, 0, *(k + 1 for k in columns)])
        self._shapes, places = [], []
        for (count, _), members in alike.items():
            district, family = np.hsplit(np.array(members), [count])
            rows_of = district[:, :, None]
            self._shapes.append((a[rows_of, family[:, None]], v[rows_of, district[:, None]], family))
            i, j = np.tril_indices(family.shape[1])
            places.append((family[:, i] * (m + 1) + family[:, j]).ravel())
        distinct, slot = np.unique(np.concatenate(places), return_inverse=True)
        self.size, (self.first, self.second) = m + 1, np.divmod(distinct, m + 1)
        self._collect = csr_array((np.ones(len(slot)), (slot, np.arange(len(slot)))))

        loops = [np.array([block.graph.index[name] for name in loop]) for loop in block.graph.loops()]
        self._loops = [a[loop[:, None], loop + 1] for loop in loops]

    def entries(self, draws: np.ndarray, centre: np.ndarray) -> np.ndarray:
        table = np.hstack([-draws, np.tile([1.0, 0.0], (len(draws), 1))])
        constant, products = np.full(len(draws), (self.size - 1) * LOG_2PI), []
        for columns, errors, family in self._shapes:
            a, v = table[:, columns], -table[:, errors]
            a[..., 0] += np.einsum("dgij,gj->dgi", a[..., 1:], centre[family[:, 1:] - 1])
            root = np.linalg.cholesky(v)
            pivots = np.diagonal(root, axis1=2, axis2=3)[..., None]
            white = a / pivots if v.shape[2] == 1 else np.linalg.inv(root / pivots) @ (a / pivots)
            i, j = np.tril_indices(family.shape[1])
            products.append((white.mT @ white)[:, :, i, j].reshape(len(draws), -1).T)
            constant += 2 * np.log(pivots).sum(axis=(1, 2, 3))
        found = self._collect @ np.vstack(products)
        found[0] += constant - 2 * sum(np.linalg.slogdet(table[:, loop])[1] for loop in self._loops)
        return found


class Neighbours(NamedTuple):
    """Row i of Q has the entries `slot[start[i]:start[i + 1]]`, in the columns at the same places of `column`."""

    start: np.ndarray
    column: np.ndarray
    slot: np.ndarray


def integrate_missing(neighbours: Neighbours, entries: np.ndarray, x: np.ndarray, logs: np.ndarray) -> None:
    """Turn `logs`, by row and draw, from the densities with 0 for each NaN of x to those with them integrated out.

    For a row's missing values h that adds (b' Q_hh^-1 b - log|Q_hh / 2 pi|) / 2, where b = Q_hk x_k over its
    other values k. Successive rows with the same pattern share the factor of Q_hh.
    """
    patterns = find_patterns(np.isnan(x))
    most = int(np.diff(patterns.first_column).max())
    lanes = int(np.clip(4_000_000 // max(most, 1) ** 2, 8, 128))
    factor, filled, work = np.empty((most, most, lanes)), np.empty((most, most), bool), np.empty((most + 1, lanes))
    _integrate(*neighbours, *patterns, entries, x, logs, factor, filled, work, np.empty(x.shape[1], np.int64))


@bare_kernel
def _integrate(
    start: np.ndarray,
    column: np.ndarray,
    slot: np.ndarray,
    first_row: np.ndarray,
    first_hidden: np.ndarray,
    hidden_columns: np.ndarray,
    entries: np.ndarray,
    x: np.ndarray,
    logs: np.ndarray,
    factor: np.ndarray,
    filled: np.ndarray,
    work: np.ndarray,
    position: np.ndarray,
) -> None:
    """A strip of draws at a time, along the last axis, so that the loops vectorise. `factor` gets the Cholesky factor
    of Q_hh, with its diagonal inverted, only where it is `filled`. `work` holds b, and lastly the constant."""
    constant = work[len(work) - 1]
    for first in range(0, logs.shape[1], work.shape[1]):
        width = min(work.shape[1], logs.shape[1] - first)
        for g in range(len(first_row) - 1):
            hidden = hidden_columns[first_hidden[g] : first_hidden[g + 1]]
            for j in range(len(position)):
                position[j] = -1
            for i in range(len(hidden)):
                position[hidden[i]] = i
                for j in range(i):
                    filled[i, j] = False
                for e in range(start[hidden[i]], start[hidden[i] + 1]):
                    j, entry = position[column[e]], entries[slot[e], first:]
                    if j >= 0:
                        filled[i, j] = True
                        for d in range(width):
                            factor[i, j, d] = entry[d]
            _factorize(factor, filled, constant, len(hidden), width)
            for r in range(first_row[g], first_row[g + 1]):
                total = logs[r, first:]
                for d in range(width):
                    total[d] += constant[d]
                for i in range(len(hidden)):
                    b = work[i]
                    for d in range(width):
                        b[d] = 0.0
                    for e in range(start[hidden[i]], start[hidden[i] + 1]):
                        if position[column[e]] < 0:
                            value, entry = x[r, column[e]], entries[slot[e], first:]
                            for d in range(width):
                                b[d] += value * entry[d]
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
                        if not filled[i, j]:
                            filled[i, j] = True
                            for d in range(width):
                                factor[i, j, d] = 0.0
                        for d in range(width):
                            factor[i, j, d] -= factor[i, k, d] * factor[j, k, d]
