"""Independent draws of Sigma on one district under a Hasse order, from the regressions of `homogeneous.py`."""

import numpy as np

from dmgpy.compiled import outer_kernel
from dmgpy.covariance.districts import District, sparse_rows
from dmgpy.covariance.homogeneous import factors


def draw(district: District, scale: np.ndarray, normals: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Sigma's free entries for each row of standard normals (one an edge) and of chi-squares on 2 a_i degrees.

    By Bartlett's decomposition, (-beta_i, 1) / sqrt(D_i) is (normals, sqrt(chi-square)) times U's whitener.
    """
    (row_starts, parents), used = sparse_rows(np.tril(district.closed)), 0
    regressions = np.empty((len(squares), len(parents)))
    for factor in factors(district, scale):
        size, count = len(factor.below), len(factor.twins)
        rows, columns = np.tril_indices(count, size - 1, size + count)
        bartlett = np.zeros((len(squares), count, size + count))
        bartlett[:, rows, columns] = normals[:, used : used + len(rows)]
        bartlett[:, range(count), range(size, size + count)] = np.sqrt(squares[:, factor.twins])
        used += len(rows)
        rows, columns = np.tril_indices(count, size, size + count)
        regressions[:, row_starts[factor.twins][rows] + columns] = (bartlett @ factor.whitener)[:, rows, columns]
    entries, work = np.empty_like(regressions), (np.empty(len(scale), dtype=np.int64), np.empty((2, len(scale))))
    _build(row_starts, parents, *sparse_rows(np.triu(district.closed)), regressions, entries, *work)
    return entries


@outer_kernel
def _build(
    row_starts: np.ndarray,
    parents: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    regressions: np.ndarray,
    entries: np.ndarray,
    ends: np.ndarray,
    vectors: np.ndarray,
) -> None:
    """Sigma[pa, i] = Sigma_pa beta_i and Sigma_ii = D_i + beta_i' Sigma[pa, i], over Sigma_pa's free entries alone.

    Row j of Sigma's upper triangle is filled from `starts[j]` to `ends[j]`. If j is a parent of i, so is all of that.
    """
    beta, across = vectors[0], vectors[1]
    for number in range(len(entries)):
        given, sigma = regressions[number], entries[number]
        for i in range(len(ends)):
            first, last = row_starts[i], row_starts[i + 1] - 1
            variance = 1.0 / given[last] ** 2
            for k in range(first, last):
                beta[parents[k]], across[parents[k]] = -given[k] / given[last], 0.0
            for k in range(first, last):
                j = parents[k]
                total = across[j] + sigma[starts[j]] * beta[j]
                for place in range(starts[j] + 1, ends[j]):
                    total += sigma[place] * beta[members[place]]
                    across[members[place]] += sigma[place] * beta[j]
                sigma[ends[j]] = total
                ends[j] += 1
                variance += beta[j] * total
            sigma[starts[i]], ends[i] = variance, starts[i] + 1
