"""The sweep operator on a symmetric matrix Q and a vector, for regressions that gain or lose one term at a time."""

from typing import NamedTuple

import numpy as np

from dmgpy.compiled import inner_kernel
from dmgpy.mixed.kernels.rows import add_row, padded


class Tableau(NamedTuple):
    """Q and its linear term, swept on the spouses A: H_AA = -Q_AA^-1, H_Aj = Q_AA^-1 Q_Aj, and Schur complements.

    Only the spouses' `rows` are kept, with the `diagonal` and the `linear` column, which is beta's mean at A.
    `spouses` lists A, after its length, and `inside` marks it.
    """

    rows: np.ndarray
    diagonal: np.ndarray
    linear: np.ndarray
    spouses: np.ndarray
    inside: np.ndarray


def new_tableau(size: int) -> Tableau:
    return Tableau(
        padded(size, size), np.zeros(size), np.zeros(size), np.zeros(size + 1, np.int64), np.zeros(size, bool)
    )


@inner_kernel
def flip(tableau: Tableau, j: int, inverse: np.ndarray, crossed: np.ndarray, gamma: float) -> None:
    """Sweep j into the spouses, or out of them, in O(m d), where Q is `crossed / gamma + inverse` off its diagonal."""
    rows, diagonal, linear, spouses, inside = tableau
    row, size, count = rows[j], len(rows), spouses[0]
    if inside[j]:
        for a in range(1, count):
            if spouses[a] == j:
                spouses[a] = spouses[count]
        count -= 1
    else:
        for k in range(size):
            row[k] = crossed[j, k] / gamma + inverse[j, k]
        for a in spouses[1 : count + 1]:
            add_row(rows, j, -crossed[j, a] / gamma - inverse[j, a], rows, a)
        for a in spouses[1 : count + 1]:
            row[a] = rows[a, j]
    pivot, linear_pivot = diagonal[j], linear[j]
    scale = (-1.0 if inside[j] else 1.0) / pivot
    for a in spouses[1 : count + 1]:
        add_row(rows, a, -row[a] / pivot, rows, j)
        rows[a, j] = row[a] * scale
    for k in range(size):
        diagonal[k] -= row[k] * row[k] / pivot
        linear[k] -= row[k] * linear_pivot / pivot
        row[k] *= scale
    row[j] = diagonal[j] = -1.0 / pivot
    linear[j] = linear_pivot * scale
    inside[j] = not inside[j]
    if inside[j]:
        count += 1
        spouses[count] = j
    spouses[0] = count
