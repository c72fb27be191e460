"""What each row would have been, had some variables S been set to the values x.

An intervention replaces the equations of S, and leaves the row's other errors as they are. That is the same as moving
the errors of S just far enough, so with F = (I - B)^-1 the row Y becomes

    Y + T (x - Y_S),    T = F[:, S] F[S, S]^-1.

It holds with latents, correlated errors and feedback. T has the total effects once the edges into S are cut.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import networkx as nx
import numpy as np

from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.parameters import without_block
from dmgpy.mixed.model.products import causal_graph
from dmgpy.mixed.observation.prediction.conditionals import Conditionals, GivenRows, Hidden
from dmgpy.mixed.observation.ranks.margins import Margins, means_and_sds


@dataclass(frozen=True)
class Intervention:
    """`settings` has values for some of a block's variables, or for none."""

    block: Block
    settings: Mapping[str, float]

    @cached_property
    def fixed(self) -> list[int]:
        """The positions of the variables that are set."""
        return [self.block.graph.index[name] for name in self.settings]

    @cached_property
    def changed(self) -> list[int]:
        """The positions of the others that it moves."""
        graph = self.block.graph
        arrows = causal_graph(graph.directed, self.block.products)
        reached = {name for layer in nx.bfs_layers(arrows, list(self.settings)) for name in layer}
        return sorted(graph.index[name] for name in reached.difference(self.settings))

    def effects(self, draws: np.ndarray) -> np.ndarray:
        """T, by draw, changed variable and set variable."""
        units = np.eye(len(self.fixed))[:, :, None]
        columns = np.moveaxis(self.block.equations.unrolled.solve(draws, np.array(self.fixed), units), 2, 0)
        return columns[:, self.changed] @ np.linalg.inv(columns[:, self.fixed])

    def values(self, draws: np.ndarray, margins: Margins) -> np.ndarray:
        """x, by draw and set variable. A ranked column's value stands for the mean of what underlies it."""
        values = np.tile(list(self.settings.values()), (len(draws), 1))
        for k, (j, (name, value)) in enumerate(zip(self.fixed, self.settings.items(), strict=True)):
            if j in margins:
                mean, sd = means_and_sds(self.block, draws)
                values[:, k] = mean[:, j] + sd[:, j] * margins[j].score(without_block(name, self.block.name), value)
        return values

    def apply(self, draws: np.ndarray, values: np.ndarray, margins: Margins) -> None:
        """Move the changed variables among the `values` drawn for some rows, by draw, row and variable."""
        if self.changed:
            shifts = self.values(draws, margins)[:, None] - values[:, :, self.fixed]
            values[:, :, self.changed] += shifts @ self.effects(draws).mT


class Counterfactuals(Conditionals):
    """Y + T (x - Y_S) is linear in a row's standard scores and in what they leave unknown of its latents."""

    def __init__(self, intervention: Intervention, draws: np.ndarray, any_missing: bool, margins: Margins) -> None:
        super().__init__(intervention.block, draws, any_missing)
        self._intervention, self._effects = intervention, intervention.effects(draws)
        self._settings = intervention.values(draws, margins)
        n_draws, q, p = self.coefficients.shape
        of_latents = self._moved(self.sd[:, :, None] * np.eye(p + q, q, -p))
        self._variances = np.einsum("dcl,dcl->dc", of_latents @ self.latent_covariance, of_latents).clip(0)
        self._combinations = np.empty((n_draws, q + len(intervention.changed), p if any_missing else 0))
        """The weights on a row's scores of the latents and then of the changed variables. Missing values need them."""
        if any_missing:
            self._combinations[:, :q] = self.coefficients
            self._combinations[:, q:] = self._moved(self.sd[:, :, None] * np.eye(p + q, p))
            self._combinations[:, q:] += of_latents @ self.coefficients

    def moments(self, rows: GivenRows, rng: np.random.Generator) -> Iterator[Hidden]:
        """A changed variable's are those after the intervention, in every row."""
        (n, p), changed, size = rows.values.shape, self._intervention.changed, self.sd.shape[1]
        scores, variances = self._imputed(rows, rng, self._combinations)
        latents = self.coefficients @ scores.mT
        yield from (hidden for hidden in self._hidden(rows, scores, latents, variances) if hidden[0] not in changed)

        def mean_of(j: int) -> np.ndarray:
            return self.mean[:, j, None] + self.sd[:, j, None] * (scores[:, :, j] if j < p else latents[:, j - p])

        shifts = self._settings[:, :, None] - np.stack([mean_of(j) for j in self._intervention.fixed], axis=1)
        for k, j in enumerate(changed):
            sds = np.sqrt(variances[:, :, size + k] + self._variances[:, k, None])
            yield j, np.arange(n), mean_of(j) + np.einsum("ds,dsr->dr", self._effects[:, k], shifts), sds

    def _moved(self, values: np.ndarray) -> np.ndarray:
        """Y - T Y_S at the changed variables, for Y by draw, variable and anything else."""
        return values[:, self._intervention.changed] - self._effects @ values[:, self._intervention.fixed]
