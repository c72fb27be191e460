"""The draw of categorical covariates' missing values, under a general location model (Olkin and Tate, 1961).

The rest of the sweep takes the dummies d as Gaussian. Their Gaussian moments integrate out to
m(d) = |U + scatter|^-power, and their cells' Dirichlet probabilities to an urn's. So weighting the Gaussian posterior
by urn(d) / m(d) leaves d multinomial, and all else Gaussian given d. With z a 1 and a cell's dummies, and M the sum of
U and the other rows' z z', a row is in that cell with a probability proportional to

    (its count among the other rows + its prior count) (1 + z' M^-1 z)^power exp(-y' precision y / 2).
"""

import math
from typing import NamedTuple

import numpy as np

from dmgpy.compiled import inner_kernel
from dmgpy.dense import cholesky, solve_lower
from dmgpy.mixed.kernels.factor import Pattern
from dmgpy.mixed.kernels.products import MissingFactors, clear_products, form_products
from dmgpy.mixed.kernels.rows import dot_rows


class MissingCells(NamedTuple):
    """Block b has the entries from `first[b]` to before `first[b + 1]`. Entry e is the row `row[e]`, which is now in
    `cell[e]` of the contingency table `table[e]`, and may be in any of its `candidates`.

    Table t has `size[t]` `columns`, of which the first is the 1, and the sum M in `scatter[t]`. Each cell has its z in
    `design`, and its rows and prior count in `counts`. `work` has two rows more than M.
    """

    first: np.ndarray
    row: np.ndarray
    table: np.ndarray
    cell: np.ndarray
    candidates: Pattern
    size: np.ndarray
    columns: np.ndarray
    power: np.ndarray
    scatter: np.ndarray
    design: np.ndarray
    counts: np.ndarray
    work: np.ndarray


@inner_kernel
def draw_cells(
    cells: MissingCells,
    products: MissingFactors,
    b: int,
    values: np.ndarray,
    precision: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Redraw each of block b's entries, as the candidate whose log weight plus a Gumbel variate is greatest."""
    design, chol, white, slope = cells.design, cells.work, cells.work[-1], cells.work[-2]
    for e in range(cells.first[b], cells.first[b + 1]):
        r, t, old = cells.row[e], cells.table[e], cells.cell[e]
        size, columns, scatter = cells.size[t], cells.columns[t], cells.scatter[t]
        cells.counts[old] -= 1.0
        clear_products(products, b, values, r)
        for i in range(size):
            slope[i] = dot_rows(precision, columns[i], values, r)
            for j in range(i + 1):
                scatter[i, j] -= design[old, i] * design[old, j]
                chol[i, j] = scatter[i, j]
        highest = -1e300
        if cholesky(chol, size):
            for c in cells.candidates.column[cells.candidates.start[e] : cells.candidates.start[e + 1]]:
                height, leverage = math.log(cells.counts[c] / rng.standard_exponential()), 0.0
                for i in range(size):
                    white[i], step = design[c, i], design[c, i] - design[old, i]
                    values[r, columns[i]] = design[c, i]
                    height -= step * slope[i]
                    for j in range(size):
                        height -= 0.5 * step * precision[columns[i], columns[j]] * (design[c, j] - design[old, j])
                height -= form_products(products, b, values, r, precision)
                solve_lower(chol, white, size)
                for i in range(size):
                    leverage += white[i] * white[i]
                height += cells.power[t] * math.log1p(leverage)
                if height > highest:
                    highest, cells.cell[e] = height, c
        new = cells.cell[e]
        cells.counts[new] += 1.0
        for i in range(size):
            values[r, columns[i]] = design[new, i]
            for j in range(i + 1):
                scatter[i, j] += design[new, i] * design[new, j]
        form_products(products, b, values, r, precision)
