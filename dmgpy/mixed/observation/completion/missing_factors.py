"""The factors of products that a chain imputes: the arrays behind `kernels.products`."""

import math
from collections.abc import Sequence

import numpy as np

from dmgpy.mixed.kernels.products import MissingFactors
from dmgpy.mixed.kernels.rows import padded
from dmgpy.mixed.observation.categories import contingency_tables, incomplete_factors
from dmgpy.mixed.target.density import Target
from dmgpy.mixed.target.layout import indices, sparse_pattern
from dmgpy.syntax.statements import INTERCEPT


class FactorStart:
    """Block k's coded `values`, with each missing product and continuous factor at its centre. `is_filled` marks them.

    A block has no `products` to form if it lacks none, or if their auxiliary equations are free. Then no row that lacks
    one shows what it affects, and it is imputed as any other column is.
    """

    def __init__(self, target: Target, k: int, values: np.ndarray) -> None:
        self.block = block = target.specification.blocks[k]
        specification, observed, index = target.specification, target.layout.observed[k], block.graph.index
        self.centre, self.scale = np.append(0.0, target.centre[observed]), np.append(1.0, target.scale[observed])
        self.values, self.is_filled = values, np.zeros((len(values), 0), dtype=bool)
        is_fixed = all(specification.variance(name).value for name in block.products)
        is_lacking = np.isnan(values[:, [index[name] for name in block.products]]).any()
        self.products = block.products if is_fixed and is_lacking else {}
        if self.products:
            categorical = incomplete_factors(block, specification.covariates, values, values)
            tables = contingency_tables(block, categorical, values)
            columns = {index[name] for product, factors in self.products.items() for name in (product, *factors)}
            columns.difference_update(*(table.columns for table in tables))
            self.is_filled = np.isnan(values) & np.isin(range(values.shape[1]), list(columns))
            self.values = np.where(self.is_filled, self.centre[1:], values)

    def column(self, name: str) -> int:
        """In the chain's table, whose first is a 1."""
        return self.block.graph.index[name] + 1

    def equation(self, name: str) -> np.ndarray:
        """The weights on a row of that table that give a product's auxiliary error, in its standard deviations."""
        weights, variance = np.zeros(len(self.scale)), 1.0
        weights[self.column(name)] = 1.0
        for parameter in self.block.parameters:
            if parameter.target == name and parameter.value is not None:
                if parameter.kind == "variance":
                    variance = parameter.value
                else:
                    weights[0 if parameter.source == INTERCEPT else self.column(parameter.source)] = -parameter.value
        standard = weights * self.scale
        standard[0] += weights @ self.centre
        return standard / math.sqrt(variance)


def missing_factors(blocks: Sequence[FactorStart], is_filled: np.ndarray, end_rows: np.ndarray) -> MissingFactors:
    """`is_filled` marks the cells of the chain's table that the blocks filled, and their rows end at `end_rows`."""
    products = [(block, name) for block in blocks for name in block.products]
    size, is_factor = is_filled.shape[1], is_filled.copy()
    centre, scale, equations = np.zeros((len(blocks), size)), np.ones((len(blocks), size)), padded(len(products), size)
    is_squared = np.zeros(centre.shape, dtype=bool)
    for b, (block, rows) in enumerate(zip(blocks, np.split(is_factor, end_rows[:-1]), strict=True)):
        centre[b, : len(block.centre)], scale[b, : len(block.scale)] = block.centre, block.scale
        for factors in block.products.values():
            is_squared[b, [block.column(name) for name in factors if factors.count(name) > 1]] = True
        rows[:, list(map(block.column, block.products))] = False
    for equation, (block, name) in zip(equations, products, strict=True):
        equation[: len(block.scale)] = block.equation(name)
    rows, columns = np.nonzero(is_factor)
    return MissingFactors(
        first=np.cumsum([0, *(len(block.products) for block in blocks)]),
        column=indices([block.column(name) for block, name in products]),
        factors=sparse_pattern([list(map(block.column, block.products[name])) for block, name in products]),
        equations=equations,
        centre=centre,
        scale=scale,
        is_squared=is_squared,
        first_entry=np.searchsorted(rows, [0, *end_rows]),
        rows=indices(rows),
        columns=indices(columns),
    )
