"""Blocks: the parts of a model whose rows are independent of each other's, so that the log-likelihood is their sum."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from dmgpy.graphs.mixed import MixedGraph
from dmgpy.mixed.model.implied import Equations
from dmgpy.mixed.model.parameters import Parameter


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

    def cuts(self, values: np.ndarray) -> dict[int, np.ndarray]:
        """By an ordinal variable's position, the bounds of its levels in each draw, from minus to plus infinity."""
        thresholds, ends = self.equations.thresholds, np.full((len(values), 1), np.inf)
        return {
            position: np.hstack([-ends, values[:, thresholds.columns[thresholds.targets == position]], ends])
            for position in np.unique(thresholds.targets).tolist()
        }
