"""Khare and Rajaratnam's block Gibbs sampler on one district under an elimination order, where Sigma = L D L'.

Let C be the later neighbours of v, Omega = Sigma^-1, and W what remains of U once the columns of L before v are
eliminated from it. With q = W[v, v] and g = W[>v, v],

    L[C, v] ~ N(Omega[C, C]^-1 Omega[C, >v] g / q, Omega[C, C]^-1 / q),        D_v = q / chisq(alpha_v - 2).

Omega[>v, >v] involves only columns not yet redrawn, so one Omega serves a sweep, at O(m^2 + m |E| + sum c_v^3).

A `factor` is laid out like Sigma's free entries: for each v, D_v and then L[C, v], at `starts[v]` onwards. `members`
holds their rows. No column up to v has a row past `reach[v]`, which spares most reading down columns.
"""

import math

import numpy as np

from dmgpy.compiled import inner_kernel, outer_kernel
from dmgpy.covariance.districts import District, sparse_rows
from dmgpy.dense import add_multiple, cholesky, solve_lower, solve_upper
from dmgpy.errors import InputError, listing

NEGLIGIBLE = 1e-100
"""Omega and W fade along a long band. Entries under this are set to zero, as subnormal numbers are very slow."""


class Sweeps:
    """The sweep and its companions, for one district."""

    def __init__(self, district: District) -> None:
        self.district = district
        starts, members = sparse_rows(np.triu(district.closed))
        self.pattern = starts, members, np.maximum.accumulate(members[starts[1:] - 1])

    def run(
        self, scale: np.ndarray, factor: np.ndarray, normals: np.ndarray, divisors: np.ndarray, kept: np.ndarray
    ) -> np.ndarray:
        """Sweep `factor` in place once for each row of `normals` (one an edge) and `divisors` (of q, one a vertex).

        Returns Sigma's free entries after the sweeps where `kept` is true. `scale` should have a diagonal near 1.
        """
        size, most = len(scale), self.district.n_later.max()
        entries = np.empty((kept.sum(), len(factor)))
        work = np.empty((size, size)), np.empty((size, size)), np.empty((most, most)), np.empty((2, size))
        if not _run(*self.pattern, scale, factor, normals, divisors, kept, entries, *work):
            cause = f"the covariance matrix of {listing(self.district.names)} became singular in floating point"
            raise InputError(cause, "Drop a column that is nearly a combination of others, or use a stronger prior")
        return entries

    def factorize(self, matrix: np.ndarray) -> np.ndarray:
        chol = np.linalg.cholesky(matrix)
        pivots = np.diag(chol)
        return (chol.T / pivots[:, None] + np.diag(pivots**2 - 1))[self.district.entries]

    def mean_precision(self, entries: np.ndarray) -> np.ndarray:
        """The mean of Sigma^-1 over draws of its free entries, at O(m |E|) for each."""
        total, work = np.zeros((2, len(self.district), len(self.district)))
        _add_precisions(*self.pattern, np.array(entries, order="C"), total, work)
        return (total + np.triu(total, 1).T) / len(entries)


@inner_kernel
def _fill_precision(
    starts: np.ndarray, members: np.ndarray, reach: np.ndarray, factor: np.ndarray, omega: np.ndarray
) -> None:
    """Omega[v, >v] = -L[C, v]' Omega[C, >v] and Omega[v, v] = 1 / D_v - L[C, v]' Omega[C, v], from the last v."""
    size = len(omega)
    for v in range(size - 1, -1, -1):
        row, diagonal = omega[v, v + 1 :], 1.0 / factor[starts[v]]
        for j in range(len(row)):
            row[j] = 0.0
        for k in range(starts[v] + 1, starts[v + 1]):
            add_multiple(row, -factor[k], omega[members[k], v + 1 :])
        for k in range(starts[v] + 1, starts[v + 1]):
            diagonal -= factor[k] * omega[v, members[k]]
        omega[v, v] = diagonal
        for j in range(len(row)):
            row[j] = row[j] if abs(row[j]) > NEGLIGIBLE else 0.0
        for j in range(v + 1, reach[v] + 1):
            omega[j, v] = omega[v, j]


@inner_kernel
def _sweep(
    starts: np.ndarray,
    members: np.ndarray,
    reach: np.ndarray,
    scale: np.ndarray,
    factor: np.ndarray,
    normals: np.ndarray,
    divisors: np.ndarray,
    omega: np.ndarray,
    taken: np.ndarray,
    chol: np.ndarray,
    vectors: np.ndarray,
) -> bool:
    """W is held as U - A - A', with A in `taken`, so that eliminating a column writes to whole rows only."""
    size, column = len(scale), vectors[1]
    _fill_precision(starts, members, reach, factor, omega)
    for i in range(size):
        for j in range(size):
            taken[i, j] = 0.0
    for v in range(size):
        first, count = starts[v] + 1, starts[v + 1] - starts[v] - 1
        q = scale[v, v] - 2.0 * taken[v, v]
        if not q > 0.0:
            return False
        factor[starts[v]] = q / divisors[v]
        g, given, across = vectors[0, v + 1 :], scale[v, v + 1 :], taken[v, v + 1 :]
        for j in range(len(g)):
            entry = given[j] - across[j]
            g[j] = entry if abs(entry) > NEGLIGIBLE else 0.0
        for j in range(reach[v] - v):
            g[j] -= taken[v + 1 + j, v]
        # C is taken from its end. Where it is the last C without v, as in a clique, the factor is then there already.
        last = first + count - 1
        if not (v > 0 and starts[v] - starts[v - 1] == count + 2 and members[starts[v - 1] + 1] == v):
            for a in range(count):
                for b in range(a + 1):
                    chol[a, b] = omega[members[last - a], members[last - b]]
            if not cholesky(chol, count):
                return False
        for a in range(count):
            row, total = omega[members[last - a], v + 1 :], 0.0
            for j in range(len(g)):
                total += row[j] * g[j]
            column[a] = total / q
        solve_lower(chol, column, count)
        spread = 1.0 / math.sqrt(q)
        for a in range(count):
            column[a] += spread * normals[first - v - 1 + a]
        solve_upper(chol, column, count)
        for a in range(count):
            factor[last - a] = column[a]
            g[members[last - a] - v - 1] -= q * column[a] / 2.0
        for a in range(count):
            add_multiple(taken[members[last - a], v + 1 :], column[a], g)
    return True


@inner_kernel
def _add_column(
    starts: np.ndarray, members: np.ndarray, factor: np.ndarray, v: int, sign: float, to: np.ndarray
) -> None:
    """Add D_v L[C, v] L[C, v]' to the upper triangle of a matrix, or take it away."""
    for a in range(starts[v] + 1, starts[v + 1]):
        weight, row = sign * factor[starts[v]] * factor[a], to[members[a]]
        for b in range(a, starts[v + 1]):
            row[members[b]] += weight * factor[b]


@outer_kernel
def _run(
    starts: np.ndarray,
    members: np.ndarray,
    reach: np.ndarray,
    scale: np.ndarray,
    factor: np.ndarray,
    normals: np.ndarray,
    divisors: np.ndarray,
    kept: np.ndarray,
    entries: np.ndarray,
    omega: np.ndarray,
    work: np.ndarray,
    chol: np.ndarray,
    vectors: np.ndarray,
) -> bool:
    done = 0
    for sweep in range(len(kept)):
        if not _sweep(
            starts, members, reach, scale, factor, normals[sweep], divisors[sweep], omega, work, chol, vectors
        ):
            return False
        if kept[sweep]:
            for v in range(len(scale) - 1, -1, -1):
                work[v, v] = factor[starts[v]]
                for k in range(starts[v] + 1, starts[v + 1]):
                    work[v, members[k]] = factor[starts[v]] * factor[k]
                _add_column(starts, members, factor, v, 1.0, work)
            for v in range(len(scale)):
                for k in range(starts[v], starts[v + 1]):
                    entries[done, k] = work[v, members[k]]
            done += 1
    return True


@outer_kernel
def _add_precisions(
    starts: np.ndarray, members: np.ndarray, reach: np.ndarray, entries: np.ndarray, total: np.ndarray, work: np.ndarray
) -> None:
    """Overwrite each row of `entries` with its factor, and add its inverse to the upper triangle of `total`."""
    for draw in range(len(entries)):
        factor = entries[draw]
        for v in range(len(total)):
            for k in range(starts[v], starts[v + 1]):
                work[v, members[k]] = factor[k]
        for v in range(len(total)):
            factor[starts[v]] = work[v, v]
            for k in range(starts[v] + 1, starts[v + 1]):
                factor[k] = work[v, members[k]] / work[v, v]
            _add_column(starts, members, factor, v, -1.0, work)
        _fill_precision(starts, members, reach, factor, work)
        for v in range(len(total)):
            add_multiple(total[v, v:], 1.0, work[v, v:])
