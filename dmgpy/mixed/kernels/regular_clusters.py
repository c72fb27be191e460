"""The E step for the clusters that have one pattern at each level, as all have in complete data.

They differ only in their sizes n, and their effects have the precision P = n A + B. So the work of `kernels.clusters`
runs for all of them at once, in vector lanes: one for each row of a root of their means' scatter, and one for each
size and effect, which yields that column of a root of P^-1. With P = L D L', no lane needs a square root.
"""

from typing import NamedTuple

import numpy as np

from dmgpy.compiled import inner_kernel
from dmgpy.mixed.kernels.logs import NO_LOGS, add_log, sum_logs
from dmgpy.mixed.kernels.rows import (
    add_products,
    add_row,
    dot_rows,
    invert_row,
    mix_rows,
    multiply_rows,
    set_row,
    stretch_row,
)

SIZE, ONE, IS_MEAN = range(3)
WITHIN, BETWEEN, PULL = range(3)
"""The rows of `spare`: each lane's weight in the scatter at each level, and one for sums."""


class RegularClusters(NamedTuple):
    """Level k has the pattern `patterns[k]`, and its means in `columns[k]`: a row for each column, and then room for
    each shared one with its effect. Column c, so completed, is the row `completed[k, c]`.

    `constants` has each lane's SIZE, a ONE, and whether it IS_MEAN. The lanes for P^-1 follow those of the means, q
    for each size, which `counts[g]` clusters have. They are marked in row s of `units` by 1, and of `shares` by their
    count. The rest is scratch: `factor[s]` has L D left of the diagonal and on it, and -L' to its right.
    """

    patterns: np.ndarray
    columns: np.ndarray
    completed: np.ndarray
    constants: np.ndarray
    n_means: int
    counts: np.ndarray
    units: np.ndarray
    shares: np.ndarray
    factor: np.ndarray
    inverses: np.ndarray
    effects: np.ndarray
    spare: np.ndarray


@inner_kernel
def add_regular_clusters(
    regular: RegularClusters,
    widths: np.ndarray,
    shared: np.ndarray,
    weights: np.ndarray,
    forms: np.ndarray,
    scatters: np.ndarray,
    with_value: bool,
) -> float:
    """Add them to the shared columns' rows of their patterns' `scatters`. Returns their effects' entropy."""
    within, between, q = forms[regular.patterns[0]], forms[regular.patterns[1]], len(regular.effects)
    constants, factor, effects, spare = regular.constants, regular.factor, regular.effects, regular.spare
    for s in range(q):
        for t in range(s + 1):
            of_rows = weights[0, s] * weights[0, t] * within[shared[0, s], shared[0, t]]
            mix_rows(factor[s], t, of_rows, constants, SIZE, between[shared[1, s], shared[1, t]], constants, ONE)
        set_row(spare, PULL, -weights[0, s] * within[shared[0, s], 0], regular.columns[0], 0)
        for c in range(1, widths[0]):
            add_row(spare, PULL, -weights[0, s] * within[shared[0, s], c], regular.columns[0], c)
        set_row(effects, s, -between[shared[1, s], 0], regular.columns[1], 0)
        for c in range(1, widths[1]):
            if regular.completed[1, c] == c:
                add_row(effects, s, -between[shared[1, s], c], regular.columns[1], c)
        add_products(effects, s, spare, PULL, constants, SIZE)
    _solve(regular)

    for k in range(2):
        columns, scatter = regular.columns[k], scatters[regular.patterns[k]]
        for s in range(q):
            mix_rows(columns, widths[k] + s, 1.0, columns, shared[k, s], weights[k, s], effects, s)
        for s in range(q):
            multiply_rows(spare, PULL, columns, widths[k] + s, spare, k)
            for c in range(widths[k]):
                scatter[shared[k, s], c] += dot_rows(spare, PULL, columns, regular.completed[k, c])
    logs, count = NO_LOGS, 0.0
    for g in range(len(regular.counts) if with_value else 0):
        count += regular.counts[g]
        for s in range(q):
            logs = add_log(logs, 0.5 * regular.counts[g], regular.inverses[s, regular.n_means + g * q])
    return sum_logs(logs) + 0.5 * q * count


@inner_kernel
def _solve(regular: RegularClusters) -> None:
    """From P in `factor` and the pull in `effects`, to the effects and each lane's weight at each level."""
    factor, inverses, effects, spare = regular.factor, regular.inverses, regular.effects, regular.spare
    for s in range(len(effects)):
        for t in range(s + 1):
            for j in range(t):
                add_products(factor[s], t, factor[s], j, factor[j], t)
            if t < s:
                multiply_rows(factor[t], s, factor[s], t, inverses, t)
                set_row(factor[t], s, -1.0, factor[t], s)
                add_products(effects, s, factor[t], s, effects, t)
        invert_row(inverses, s, factor[s], s)
    set_row(spare, BETWEEN, 1.0, regular.constants, IS_MEAN)
    for s in range(len(effects) - 1, -1, -1):
        stretch_row(effects, s, inverses, s, regular.units, s)
        for t in range(s + 1, len(effects)):
            add_products(effects, s, factor[s], t, effects, t)
        add_products(spare, BETWEEN, regular.shares, s, inverses, s)
    multiply_rows(spare, WITHIN, spare, BETWEEN, regular.constants, SIZE)
