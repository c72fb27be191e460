"""Blocks: the parts of a model whose rows are independent of each other's, so that the log-likelihood is their sum."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from dmgpy.graphs.mixed import MixedGraph
from dmgpy.mixed.model.implied import Equations
from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.products import Products


@dataclass(frozen=True, eq=False)
class Block:
    """The variables of one set of rows, such as a group. Blocks share no variable, only tied parameters.

    `graph` has the vertices `observed` and then `latent`. `table` is the whole model's parameters, in a draw's order,
    and this block's stand at `columns`.
    """

    name: str
    graph: MixedGraph
    observed: list[str]
    latent: list[str]
    table: list[Parameter]
    columns: list[int]
    held_correlation: pd.DataFrame | None = None
    products: Products = field(default_factory=dict)
    """Each comes after those that affect it."""

    @property
    def parameters(self) -> list[Parameter]:
        return [self.table[k] for k in self.columns]

    @cached_property
    def equations(self) -> Equations:
        """This block's implied moments, from the whole model's draws."""
        return Equations(self.graph, len(self.observed), self.table, self.columns, self.held_correlation)

    @cached_property
    def exogenous(self) -> set[str]:
        """The covariates: columns with a child and no parent."""
        directed = self.graph.directed
        return {name for name in self.observed if directed.succ[name] and not directed.pred[name]}

    def restricted(self, names: Collection[str]) -> "Block":
        """These observed variables alone. Its equations hold only if none of them has a parent."""
        observed = [name for name in self.observed if name in names]
        return Block(self.name, self.graph.subgraph(observed), observed, [], self.table, self.columns)

    def with_equation(
        self, draws: np.ndarray, name: str, slopes: Mapping[str, float], intercept: float, variance: float
    ) -> np.ndarray:
        """The draws with another equation for a variable. A parent that has no slope here gets 0."""
        draws = draws.copy()
        for k, parameter in zip(self.columns, self.parameters, strict=True):
            if parameter.target != name:
                continue
            if parameter.kind == "intercept":
                draws[:, k] = intercept
            elif parameter.kind == "variance":
                draws[:, k] = variance
            else:
                draws[:, k] = slopes.get(parameter.source, 0.0)
        return draws

    def simulate(self, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The observed variables in one row for each draw. A product is formed from its factors, and then acts."""
        for name in self.products:
            draws = self.with_equation(draws, name, {}, 0.0, 0.0)
        rows, index = self.equations.simulate(draws, rng), self.graph.index
        for name, factors in self.products.items():
            effects = self.equations.unrolled.solve(draws, np.array([index[name]]), np.ones((1, 1)))[: rows.shape[1]]
            rows += (rows[:, [index[factor] for factor in factors]].prod(axis=1) * effects).T
        return rows

    def observed_moments(self, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The observed variables' implied means and covariances, by draw."""
        p = len(self.observed)
        return self.equations.mean(draws)[:, :p], self.equations.covariance(draws)[:, :p, :p]

    def cuts(self, values: np.ndarray) -> dict[int, np.ndarray]:
        """By an ordinal variable's position, the bounds of its levels in each draw, from minus to plus infinity."""
        thresholds, ends = self.equations.thresholds, np.full((len(values), 1), np.inf)
        return {
            position: np.hstack([-ends, values[:, thresholds.columns[thresholds.targets == position]], ends])
            for position in np.unique(thresholds.targets).tolist()
        }
