"""The covariance F V F' of an acyclic model, with F = (I - B)^-1, summed over groups of draws."""

import numpy as np

from dmgpy.compiled import bare_kernel, outer_kernel
from dmgpy.mixed.kernels.rows import add_row, set_row

STRIP = 64


@outer_kernel
def sum_covariances(
    values: np.ndarray,
    edges: np.ndarray,
    entries: np.ndarray,
    order: np.ndarray,
    sums: np.ndarray,
    variances: np.ndarray,
    work: np.ndarray,
    live: np.ndarray,
) -> None:
    """From `values` (group, draw, column), fill `sums` (group, variable, variable) and `variances` (group, draw,
    variable).

    `order` is a topological one, and `edges` (sorted by target) and `entries` (of both triangles of V) have the rows
    (column of a draw, source, target) with variables by their place in it. A strip of columns is done at a time, in
    `work` (3 x variable, padded strip), which stays in the cache. By symmetry, a strip needs no variable later than
    its own. Most rows of F' are zero: `live` marks the rows of `work` that are not.
    """
    forth, total = len(order), 2 * len(order)  # where these start in `work`, after F'
    for group in range(len(values)):
        n_edges = 0
        for first in range(0, len(order), STRIP):
            end = min(first + STRIP, len(order))
            while n_edges < len(edges) and edges[n_edges, 2] < end:
                n_edges += 1
            for draw in range(values.shape[1]):
                weights = values[group, draw]
                for i in range(total if draw else len(live)):
                    live[i] = first <= i < end
                for j in range(first, end):
                    for k in range(work.shape[1]):
                        work[j, k] = k == j - first
                for e in range(n_edges - 1, -1, -1):  # F'
                    _add(work, live, edges[e, 1], weights[edges[e, 0]], edges[e, 2])
                for e in range(len(entries)):  # V F'
                    _add(work, live, forth + entries[e, 1], weights[entries[e, 0]], entries[e, 2])
                for e in range(n_edges):  # F V F'
                    _add(work, live, forth + edges[e, 2], weights[edges[e, 0]], forth + edges[e, 1])
                for i in range(end):
                    _add(work, live, total + i, 1.0, forth + i)
                for j in range(first, end):
                    variances[group, draw, order[j]] = work[forth + j, j - first]
            for j in range(first, end):
                for i in range(j + 1):
                    value = work[total + i, j - first] if live[total + i] else 0.0
                    sums[group, order[j], order[i]] = sums[group, order[i], order[j]] = value


@bare_kernel
def _add(work: np.ndarray, live: np.ndarray, i: int, a: float, j: int) -> None:
    """Row i += a * row j."""
    if live[j] and live[i]:
        add_row(work, i, a, work, j)
    elif live[j]:
        set_row(work, i, a, work, j)
        live[i] = True
