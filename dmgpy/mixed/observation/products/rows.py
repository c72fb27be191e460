"""Rows that lack a factor of a product, and show what that product affects.

Such a row is not Gaussian. The sampler draws its factors and forms the products from them, and all else integrates
them out where that has a closed form. The auxiliary equations would tilt both, so they are fixed and divided out.
"""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from dmgpy.errors import InputError, Unavailable, listing
from dmgpy.mixed.observation.gaussian.rows import IncompleteRows
from dmgpy.mixed.observation.ordinal.rows import OrdinalRows
from dmgpy.mixed.observation.products.equations import lacks_factor

if TYPE_CHECKING:
    from dmgpy.mixed.observation.fit_check import FitCheck
    from dmgpy.mixed.observation.gaussian.scores import RowScores
    from dmgpy.mixed.observation.marginal import ExpectationStep
    from dmgpy.mixed.observation.products.likelihood import LinearRows
    from dmgpy.mixed.observation.row_densities import RowDensities
    from dmgpy.mixed.target.density import Target


class IncompleteProducts(IncompleteRows):
    @cached_property
    def intractable(self) -> str:  # type: ignore[override]
        if (rows := lacks_factor(self.block, self.values, least=2)).any():
            return f"a product has two missing factors, or is the square of one, in {self._listed(rows)}"
        return ""

    @property
    def has_rows(self) -> bool:  # type: ignore[override]
        return not self.intractable

    @property
    def gaussian_rows(self) -> None:
        return None

    def _listed(self, rows: np.ndarray) -> str:
        return f"row{'s' if rows.sum() > 1 else ''} {listing(self.positions[rows] + 1)}"

    @property
    def _lacking(self) -> str:
        return f"a factor of a product is missing in {self._listed(lacks_factor(self.block, self.values))}"

    @cached_property
    def _linear_rows(self) -> LinearRows:
        from dmgpy.mixed.observation.products.likelihood import LinearRows

        self._check_tractable()
        return LinearRows(self.block, self.moments, self.values, self.moments.mean, self.moments.sd)

    def _check_tractable(self) -> None:
        if self.intractable:
            raise Unavailable(self.intractable)

    def expectation_step(self, target: Target) -> ExpectationStep:
        from dmgpy.mixed.observation.products.likelihood import ProductStep

        self._check_tractable()
        return ProductStep(target, self.block, self.moments, self.values, self.row_weights)

    def loglik(self, mean: np.ndarray, covariance: np.ndarray) -> float:
        return float(self.row_weights @ self._linear_rows.log_densities(mean[None], covariance[None])[:, 0])

    def chi_square(self, mean: np.ndarray, covariance: np.ndarray) -> NoReturn:
        raise Unavailable(self._untestable)

    @property
    def _untestable(self) -> str:
        return f"{self._lacking}, and only data without such rows have a saturated model"

    @property
    def check_work(self) -> float:
        return 1.0

    def check_fit(self, draws: np.ndarray, centre: np.ndarray, rng: np.random.Generator) -> FitCheck:
        from dmgpy.mixed.observation.fit_check import NoCheck

        return NoCheck(self.block, self.moments, centre, self._untestable)

    def scores(self, point: np.ndarray, saturated: bool = False) -> RowScores:
        from dmgpy.mixed.observation.products.likelihood import ProductScores

        return ProductScores(self._linear_rows, self.row_weights)

    def training_densities(self, part: slice | np.ndarray = slice(None)) -> RowDensities:
        self._check_tractable()
        return super().training_densities(part)

    def _gaussian_densities(self, rows: np.ndarray) -> RowDensities:
        from dmgpy.mixed.observation.products.likelihood import ProductDensities

        if self.coding.levels:
            return super()._gaussian_densities(rows)
        return ProductDensities(self.block, self.moments, rows)

    def check_latent_draws(self) -> NoReturn:
        remedy = "Use `dmgpy predict --plausible 20`, or remove those rows"
        raise InputError(f"draws of the latents are not available, as {self._lacking}", remedy)


class OrdinalIncompleteProducts(IncompleteProducts, OrdinalRows):
    @cached_property
    def intractable(self) -> str:  # type: ignore[override]
        return f"the model has ordinal columns, and {self._lacking}"
