"""Rows with ordinal columns: Gaussian variables that thresholds cut into levels, as in a probit model."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NoReturn

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from dmgpy.errors import InputError, Unavailable, listing
from dmgpy.mixed.model.parameters import without_block
from dmgpy.mixed.observation.base import Observations
from dmgpy.mixed.observation.gaussian.rows import IncompleteRows

if TYPE_CHECKING:
    from dmgpy.mixed.observation.fit_check import FitCheck
    from dmgpy.mixed.observation.marginal import ExpectationStep
    from dmgpy.mixed.observation.row_densities import RowDensities
    from dmgpy.mixed.target.density import Target

NO_CLOSED_FORM = "the likelihood of ordinal columns has no closed form"


class OrdinalRows(IncompleteRows):
    """Other columns may be continuous, and any may have missing values."""

    def facts(self) -> dict[str, str]:
        orders = (
            f"{without_block(name, self.block.name)} ({' < '.join(levels)})"
            for name, levels in self.coding.levels.items()
        )
        return super().facts() | {"Ordinal": listing(orders, 100)}

    @property
    def gaussian_rows(self) -> None:
        return None

    def expectation_step(self, target: Target) -> ExpectationStep:
        from dmgpy.mixed.observation.ordinal.probit import PropagationStep

        return PropagationStep(target, self.block, self.values, self.row_weights)

    @property
    def likelihood(self) -> NoReturn:
        raise Unavailable(NO_CLOSED_FORM)

    def complete_moments(self, purpose: str, other_remedy: str) -> NoReturn:
        cause = f"{listing(self.coding.levels)} is ordinal, and {purpose} takes only continuous columns"
        raise InputError(cause, "Treat it as continuous, or leave it out")

    @property
    def check_work(self) -> float:
        from dmgpy.mixed.observation.ordinal.pairwise import work_per_draw

        return work_per_draw(self.block, self.moments, self.values)

    def check_fit(self, draws: np.ndarray, centre: np.ndarray, rng: np.random.Generator) -> FitCheck:
        from dmgpy.mixed.observation.ordinal.pairwise import PairwiseCheck

        with threadpool_limits(1):  # BLAS's threads wait on each other in thousands of small products
            return PairwiseCheck(self.block, self.moments, self.values, self.weights, draws, centre, rng)

    def information_patterns(self, most: int) -> list[tuple[float, np.ndarray]]:
        """The check fills the missing values in."""
        return Observations.information_patterns(self, most)

    @property
    def scale_free(self) -> list[int]:
        return list(range(len(self.block.observed)))

    def training_densities(self, part: slice | np.ndarray = slice(None)) -> RowDensities:
        from dmgpy.mixed.observation.mixture import MixtureDensities
        from dmgpy.mixed.observation.ordinal.densities import PropagatedDensities

        rows, smooth = self.values[part], partial(PropagatedDensities, self.block, self.moments)
        mixture = self._mixture(rows)
        return MixtureDensities(replace(mixture, gaussian=smooth), rows) if mixture else smooth(rows)

    def unit_densities(self, rows: np.ndarray) -> tuple[RowDensities, np.ndarray, np.ndarray]:
        from dmgpy.mixed.observation.ordinal.densities import LinearizedDensities

        if self.imputed_categories:  # a mixture needs each cell's whole density
            return super().unit_densities(rows)
        densities = LinearizedDensities(self.block, self.moments, self.values[rows])
        return densities, np.arange(len(rows)), self.row_weights[rows]

    def _gaussian_densities(self, rows: np.ndarray) -> RowDensities:
        from dmgpy.mixed.observation.row_densities import SimulatedDensities

        return SimulatedDensities(self.block, rows)

    def simulated(self, values: np.ndarray, draws: np.ndarray) -> pd.DataFrame:
        frame = super().simulated(values, draws)
        for j, cuts in self.block.cuts(draws).items():
            name, codes = self.block.observed[j], (cuts[:, 1:] < values[:, j, None]).sum(axis=1)
            frame[name] = pd.Categorical.from_codes(codes, pd.Index(self.coding.levels[name]), ordered=True)
        return frame
