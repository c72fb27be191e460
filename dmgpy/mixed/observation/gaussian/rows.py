"""Rows of continuous values: complete, or with values missing at random."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dmgpy.data import place
from dmgpy.errors import InputError, Place, listing
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.parameters import without_block
from dmgpy.mixed.observation.base import Observations, are_equal, other_data
from dmgpy.mixed.observation.categories import MOST_CELLS, incomplete_factors
from dmgpy.mixed.observation.design import condense, design_effect
from dmgpy.mixed.observation.sample import Coding, listwise_covariance, sample_moments, shape, standardized

if TYPE_CHECKING:
    from dmgpy.mixed.observation.gaussian.likelihood import Likelihood
    from dmgpy.mixed.observation.gaussian.scores import RowScores
    from dmgpy.mixed.observation.marginal import ExpectationStep
    from dmgpy.mixed.observation.row_densities import RowDensities
    from dmgpy.mixed.target.density import Target

FEW_LEVELS = 7
_CELLS_AT_ONCE = 100_000


class Rows(Observations):
    """Complete rows, and the base of all others. `positions` are those of the coded `values` in their table, and
    `lines` is that table with no columns, which knows where each row stands."""

    has_rows = True

    def __init__(
        self,
        block: Block,
        coding: Coding,
        values: np.ndarray,
        positions: np.ndarray,
        lines: pd.DataFrame,
        weights: np.ndarray | None = None,
    ) -> None:
        graph, latent = block.graph, set(block.latent)
        ordinal = [graph.index[name] for name in coding.levels]
        super().__init__(block, coding, sample_moments(values, ordinal, weights))
        self.values, self.positions, self._lines, self.weights = values, positions, lines, weights
        continuous = [name for name in block.observed if name not in coding.levels]
        indicators = [name for name in continuous if latent.intersection(graph.directed.pred[name])]
        if coarse := [name for name in indicators if _has_few_levels(values[:, graph.index[name]])]:
            coarse = [without_block(name, block.name) for name in coarse]
            self.warnings.append(
                f"These indicators have at most {FEW_LEVELS} whole-number values but are treated as continuous: "
                f"{listing(coarse)}. If they are ordered categories, list them on an `ordinal` line or with --ordinal."
            )

    def restricted(self, block: Block) -> Observations:
        at, rows = [self.block.graph.index[name] for name in block.observed], self.rows_showing(block.observed)
        values, levels = self.values[:, at][rows], self.coding.levels
        coding = replace(
            self.coding,
            columns=[self.coding.columns[j] for j in at],
            levels={name: levels[name] for name in block.observed if name in levels},
        )
        kind = type(self) if coding.levels else IncompleteRows if np.isnan(values).any() else Rows
        weights = None if self.weights is None else self.weights[rows]
        restricted = kind(block, coding, values, self.positions[rows], self._lines, weights)
        restricted.clusters = None if self.clusters is None else self.clusters[rows]
        return restricted

    def rows_showing(self, names: list[str]) -> np.ndarray:
        return np.flatnonzero(~np.isnan(self.values[:, [self.block.graph.index[name] for name in names]]).all(axis=1))

    @property
    def dummies(self) -> dict[str, float]:
        names = self.block.graph.in_order(self.block.exogenous - self.coding.levels.keys())
        levels = {name: _few_values(self.values[:, self.block.graph.index[name]], 2) for name in names}
        return {name: float(np.ptp(values)) for name, values in levels.items() if len(values) == 2}

    def match(self, other: Observations, both: str) -> np.ndarray:
        if not isinstance(other, Rows):
            return other.match(self, both)
        if odd := sorted(set(self.coding.levels) ^ set(other.coding.levels)):
            cause = f"{both} differ in whether {listing(odd)} is ordinal, and a probability is not a density"
            raise InputError(cause, "Treat each column in one way throughout")
        columns = [other.block.graph.index[name] for name in self.block.observed]
        ours, theirs, names = self.values, other.values[:, columns], list(self.block.observed)
        if self.weights is not None or other.weights is not None:
            ours, theirs = (
                np.column_stack([values, part.row_weights / part.row_weights.max()])
                for values, part in ((ours, self), (theirs, other))
            )
            names.append("the weights")
        order, differs = np.arange(len(theirs)), np.asarray(~are_equal(ours, theirs).all(axis=0))
        if differs.any():
            order[np.lexsort(ours.T)] = np.lexsort(theirs.T)
            if not are_equal(ours, theirs[order]).all():
                differing = listing(compress(names, differs))
                raise other_data(f"{both} are fitted to different rows: the values of {differing} differ")
        return order

    def units(self) -> np.ndarray:
        return self.positions if self.clusters is None else self.clusters

    def unit_densities(self, rows: np.ndarray) -> tuple[RowDensities, np.ndarray, np.ndarray]:
        if self.clusters is None or not self.moments.sufficient:
            return super().unit_densities(rows)
        values, members, counts = condense(self.values[rows], self.clusters[rows], self.row_weights[rows])
        return self.densities(values), members, counts

    def leverages(self) -> np.ndarray:
        """The mean fourth power of a row's whitened continuous values, plus the rarity of the columns that it has;
        times its squared weight."""
        moments, is_continuous = self.moments, [name not in self.coding.levels for name in self.block.observed]
        eigenvalues, vectors = np.linalg.eigh(moments.correlation)
        whitener = (vectors / np.sqrt(eigenvalues.clip(1e-3))) @ vectors.T * (is_continuous / moments.sd)[:, None]
        found, rarity = [], moments.n / self.counts
        for rows in np.array_split(self.values, 1 + self.values.size // _CELLS_AT_ONCE):
            is_shown = ~np.isnan(rows)
            squares = np.square(np.where(is_shown, rows - moments.mean, 0.0) @ whitener)
            found.append(np.einsum("ri,ri->r", squares, squares) / 3 + is_shown @ rarity)
        return np.concatenate(found) * self.row_weights**2

    def place(self, row: int) -> Place:
        return place(self._lines, int(self.positions[row]))

    def shapes(self) -> dict[str, tuple[float, float]]:
        block, weights = self.block, self.row_weights
        others = block.exogenous.union(self.coding.levels, block.products)
        return {name: shape(self.values[:, j], weights) for j, name in enumerate(block.observed) if name not in others}

    def design_effect(self) -> float:
        if self.clusters is None and self.weights is None:
            return 1.0
        return design_effect(self.values, self.units(), self.row_weights)

    def scores(self, point: np.ndarray, saturated: bool = False) -> RowScores:
        from dmgpy.mixed.observation.gaussian.scores import RowScores

        likelihood = self.likelihood  # Unavailable, for rows that have none
        (mean,), (covariance,) = standardized(self.moments, *self.block.observed_moments(point[None]))
        if saturated:
            maximum = likelihood.saturate((mean, covariance), tolerance=1e-9, singular=1e-13)
            mean, covariance = maximum.mean, maximum.covariance
        return RowScores(self.values, self.moments, self.clusters, self.row_weights, mean, covariance)

    def rows(self, purpose: str) -> pd.DataFrame:
        return pd.DataFrame(self.values, self.positions, self.block.observed, copy=False)

    def training_densities(self, part: slice | np.ndarray = slice(None)) -> RowDensities:
        return self.densities(self.values[part])

    @property
    def _training_values(self) -> np.ndarray:
        return self.values


class IncompleteRows(Rows):
    """Rows with missing values. The sampler imputes them, and all else integrates them out, as FIML does."""

    information = "observed"

    def __init__(
        self,
        block: Block,
        coding: Coding,
        values: np.ndarray,
        positions: np.ndarray,
        lines: pd.DataFrame,
        weights: np.ndarray | None = None,
    ) -> None:
        super().__init__(block, coding, values, positions, lines, weights)
        together, p = self.moments.together, len(block.observed)
        never_together = [
            block.table[column].name
            for edges in (block.equations.coefficients, block.equations.errors)
            for column, source, target in zip(edges.columns, edges.sources, edges.targets, strict=True)
            if source < p and target < p and not together[source, target]
        ]
        if never_together:
            self.warnings.append(
                f"No row has both ends of {listing(never_together)}, so the rest of the model and the prior decide it."
            )
        factors = incomplete_factors(block, coding.covariates, values, values)
        names = [block.observed[column] for factor in factors for column in factor.columns]
        if gaussian := [name for name in names if name not in self.imputed_categories]:
            self.warnings.append(
                f"The missing values of {listing(gaussian)} are imputed as Gaussian, not as categories. That needs the "
                f"incomplete categorical covariates to be all joined, and to cross to at most {MOST_CELLS:,} cells."
            )

    @cached_property
    def counts(self) -> np.ndarray:
        return (~np.isnan(self.values)).sum(axis=0)

    @property
    def weighted_counts(self) -> np.ndarray:
        return self.counts if self.weights is None else self.weights @ ~np.isnan(self.values)

    def _listwise(self, columns: list[int]) -> tuple[int, np.ndarray]:
        return listwise_covariance(self.values[:, columns])

    @property
    def rows_to_augment(self) -> np.ndarray:
        return self.values

    @property
    def gaussian_rows(self) -> np.ndarray | None:
        return None if self.imputed_categories else self.values

    def expectation_step(self, target: Target) -> ExpectationStep:
        from dmgpy.mixed.observation.marginal import FimlStep

        return FimlStep(target, self.block, self.values, self.weights)

    @cached_property
    def likelihood(self) -> Likelihood:
        from dmgpy.mixed.observation.gaussian.fiml import FimlLikelihood

        return FimlLikelihood((self.values - self.moments.mean) / self.moments.sd, self.weights)

    def complete_moments(self, purpose: str, other_remedy: str) -> Moments:
        row, column = np.argwhere(np.isnan(self.values))[0].tolist()
        cause = f"the value is missing ({self.n_missing:,} in all), and {purpose} needs complete rows"
        where = place(self._lines, int(self.positions[row]), self.coding.written[column])
        raise InputError(cause, f"Remove the incomplete rows, {other_remedy}", where)

    def information_patterns(self, most: int) -> list[tuple[float, np.ndarray]]:
        """Where the patterns are too many, evenly spaced rows stand for them all."""
        from dmgpy.mixed.observation.patterns import find_patterns, pattern_order

        missing, total = np.isnan(self.values), self.moments.total_weight
        order = pattern_order(missing)
        missing, weights = missing[order], self.row_weights[order]
        first_row = find_patterns(missing).first_row
        if len(first_row) > most + 1:
            missing = missing[np.searchsorted(weights.cumsum(), (np.arange(most) + 0.5) * total / most)]
            first_row, weights = find_patterns(missing).first_row, np.full(most, total / most)
        counts = np.add.reduceat(weights, first_row[:-1])
        return [(count, np.flatnonzero(~missing[row])) for count, row in zip(counts, first_row, strict=False)]


def _few_values(column: np.ndarray, most: int) -> np.ndarray:
    """A column's distinct values, or none if they are more than `most`."""
    for part in (column[:100], column):  # the first rows settle most columns
        if len(levels := np.unique(part[~np.isnan(part)])) > most:
            return levels[:0]
    return levels


def _has_few_levels(column: np.ndarray) -> bool:
    levels = _few_values(column, FEW_LEVELS)
    return 0 < 2 * len(levels) < len(column) and not (levels % 1).any()
