"""The draw of a product's missing factors, with each product kept equal to its factors'.

A row y has the density exp(-y' P y / 2), where P is the precision less the products' auxiliary equations. Given the
rest of its row a factor is Gaussian, unless a product has it twice. One slice sampler (Neal, 2003) serves both cases.
"""

from typing import NamedTuple

import numpy as np

from dmgpy.compiled import inner_kernel
from dmgpy.mixed.kernels.factor import Pattern
from dmgpy.mixed.kernels.rows import add_row, dot_rows

SLICE_WIDTH = 6.0
"""In the factor's standard deviations."""


class MissingFactors(NamedTuple):
    """Block b has the products from `first[b]` to before `first[b + 1]`. Product j is the table's `column[j]`, and row
    j of `factors` lists its factors' columns. Its auxiliary equation has the standardised error `equations[j]` . y.

    Column c of block b holds (value - `centre[b, c]`) / `scale[b, c]`, and `is_squared[b, c]` if a product has it
    twice. That block lacks a continuous factor at [`rows[e]`, `columns[e]`] for each e from `first_entry[b]` to before
    `first_entry[b + 1]`.
    """

    first: np.ndarray
    column: np.ndarray
    factors: Pattern
    equations: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    is_squared: np.ndarray
    first_entry: np.ndarray
    rows: np.ndarray
    columns: np.ndarray


@inner_kernel
def remove_auxiliary(products: MissingFactors, b: int, precision: np.ndarray) -> None:
    """Take the auxiliary equations out of block b's precision."""
    for j in range(products.first[b], products.first[b + 1]):
        for c in range(len(precision)):
            add_row(precision, c, -products.equations[j, c], products.equations, j)


@inner_kernel
def clear_products(products: MissingFactors, b: int, values: np.ndarray, r: int) -> None:
    for j in range(products.first[b], products.first[b + 1]):
        values[r, products.column[j]] = 0.0


@inner_kernel
def form_products(products: MissingFactors, b: int, values: np.ndarray, r: int, precision: np.ndarray) -> float:
    """Set row r's products from their factors. Returns the terms of y' P y / 2 that have a product."""
    centre, scale, total = products.centre[b], products.scale[b], 0.0
    clear_products(products, b, values, r)
    for j in range(products.first[b], products.first[b + 1]):
        c, product = products.column[j], 1.0
        for factor in products.factors.column[products.factors.start[j] : products.factors.start[j + 1]]:
            product *= centre[factor] + scale[factor] * values[r, factor]
        value = (product - centre[c]) / scale[c]
        total += value * (dot_rows(precision, c, values, r) + 0.5 * precision[c, c] * value)
        values[r, c] = value
    return total


@inner_kernel
def draw_factors(
    products: MissingFactors, b: int, values: np.ndarray, precision: np.ndarray, rng: np.random.Generator
) -> None:
    """Move each of block b's missing continuous factors, given the rest of its row."""
    for e in range(products.first_entry[b], products.first_entry[b + 1]):
        r, c = products.rows[e], products.columns[e]
        present = values[r, c]
        if products.is_squared[b, c]:
            present = _reflect(products, b, values, r, c, precision, rng)
        ceiling = _energy(products, b, values, r, c, present, precision) + rng.standard_exponential()
        left = present - SLICE_WIDTH * rng.random()
        right = left + SLICE_WIDTH
        while True:
            value = left + (right - left) * rng.random()
            if _energy(products, b, values, r, c, value, precision) <= ceiling or not right - left > 1e-14:
                break
            left, right = (value, right) if value < present else (left, value)


@inner_kernel
def _energy(
    products: MissingFactors, b: int, values: np.ndarray, r: int, c: int, value: float, precision: np.ndarray
) -> float:
    """Give row r this `value` of the factor c. Returns the terms of y' P y / 2 that depend on it."""
    clear_products(products, b, values, r)
    values[r, c] = value
    alone = value * (dot_rows(precision, c, values, r) - 0.5 * precision[c, c] * value)
    return alone + form_products(products, b, values, r, precision)


@inner_kernel
def _reflect(
    products: MissingFactors,
    b: int,
    values: np.ndarray,
    r: int,
    c: int,
    precision: np.ndarray,
    rng: np.random.Generator,
) -> float:
    """A Metropolis move to the other root of a square. The energy is a4 z^4 + a3 z^3 + ..., whose two minima lie about
    -a3 / (4 a4): in its third and fourth differences at 0, that is -d3 / d4."""
    present, third, fourth = values[r, c], 0.0, 0.0
    for k in range(5):
        energy = _energy(products, b, values, r, c, k - 2.0, precision)
        third += (-0.5, 1.0, 0.0, -1.0, 0.5)[k] * energy
        fourth += (1.0, -4.0, 6.0, -4.0, 1.0)[k] * energy
    if not fourth > 1e-8:
        return present
    proposed = -2.0 * third / fourth - present
    ceiling = _energy(products, b, values, r, c, present, precision) + rng.standard_exponential()
    return proposed if _energy(products, b, values, r, c, proposed, precision) < ceiling else present
