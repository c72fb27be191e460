"""Rows with ranked columns: each is an unknown increasing function of a Gaussian variable, as in a Gaussian copula.

The likelihood is the probability that those variables are in the data's order (Hoff, 2007, "Extending the rank
likelihood for semiparametric copula estimation", Annals of Applied Statistics). It is no product over the rows.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, NoReturn

import numpy as np
import pandas as pd

from dmgpy.errors import InputError, Unavailable, listing
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.parameters import without_block
from dmgpy.mixed.observation.ordinal.rows import OrdinalRows
from dmgpy.mixed.observation.ranks.margins import Margin, Margins, in_column_units, rank_scores
from dmgpy.mixed.observation.sample import Coding, normal_scores

if TYPE_CHECKING:
    from dmgpy.mixed.observation.fit_check import FitCheck
    from dmgpy.mixed.observation.prediction.intervention import Intervention
    from dmgpy.mixed.target.density import Target

MARGIN_DRAWS, MARGIN_SWEEPS = 200, 60


class RankedRows(OrdinalRows):
    """Other columns may be continuous or ordinal, and any may have missing values.

    `values` has the ranked columns' normal scores, so that nothing but predictions can depend on more than their order.
    """

    has_rows = False

    def __init__(
        self,
        block: Block,
        coding: Coding,
        values: np.ndarray,
        positions: np.ndarray,
        lines: pd.DataFrame,
        weights: np.ndarray | None = None,
    ) -> None:
        self._as_given, self._ranked = values, [block.graph.index[name] for name in coding.ranked]
        scores = values.copy()
        for j in self._ranked:
            scores[:, j] = rank_scores(values[:, j])
        super().__init__(block, coding, scores, positions, lines, weights)
        self.moments = replace(self.moments, sufficient=False)
        self._names = listing(without_block(name, block.name) for name in coding.ranked)

    def sample_statistics(self) -> dict[tuple[str, str], float]:
        return {key: value for key, value in super().sample_statistics().items() if key[0] not in self.coding.ranked}

    def rows(self, purpose: str) -> pd.DataFrame:
        return pd.DataFrame(self._as_given, self.positions, self.block.observed, copy=False)

    @property
    def _training_values(self) -> np.ndarray:
        return self._as_given

    # What needs a likelihood of the values

    @property
    def _no_density(self) -> str:
        return f"only the order of {self._names} is modelled, so no row has a density"

    def restricted(self, block: Block) -> NoReturn:
        """Every comparison starts here."""
        remedy = "Judge each model by `assess`, or fit the largest and read the intervals of its extra edges"
        raise InputError(f"models with ranks are not compared by likelihood: {self._no_density}", remedy)

    def expectation_step(self, target: Target) -> NoReturn:
        cause = f"the rank likelihood of {self._names} can be sampled, but has no value to maximise or integrate"
        raise InputError(cause, "Use `dmgpy gibbs`, and judge the model by `assess`")

    def complete_moments(self, purpose: str, other_remedy: str) -> NoReturn:
        raise InputError(f"{purpose} needs a likelihood, but {self._no_density}", "Use `dmgpy learn` with --ranks")

    def training_densities(self, part: slice | np.ndarray = slice(None)) -> NoReturn:
        raise Unavailable(self._no_density)

    def densities(self, rows: np.ndarray) -> NoReturn:
        raise InputError(f"held-out rows cannot be scored: {self._no_density}", "Check `predict` against them instead")

    def scores(self, point: np.ndarray, saturated: bool = False) -> NoReturn:
        raise Unavailable(self._no_density)

    # What completes the rows again

    @property
    def check_work(self) -> float:
        from dmgpy.mixed.observation.ranks.check import work_per_draw

        return work_per_draw(self.values)

    def check_fit(self, draws: np.ndarray, centre: np.ndarray, rng: np.random.Generator) -> FitCheck:
        from dmgpy.mixed.observation.ranks.check import RankCheck

        return RankCheck(self.block, self.moments, self.values, self._underlying, draws, centre, rng)

    def margins(self, draws: np.ndarray) -> Margins:
        """A column's empirical quantiles, matched to the mean of its underlying values' order statistics under the
        draws' mean moments. Normal quantiles would be wrong where values are missing at random, or a covariate is
        skewed."""
        from dmgpy.mixed.observation.completion.completed_rows import UnderlyingRows

        if self.block.products:
            cause = f"a product makes the variables behind the ranked {self._names} non-Gaussian, so none is predicted"
            raise InputError(cause, "Use ordinal or transformed columns in place of ranks")
        rows, rng = UnderlyingRows(self.block, self.moments, self.values, self._underlying), np.random.default_rng(0)
        mean, covariance = rows.distribution(draws[:: 1 + len(draws) // MARGIN_DRAWS])
        rows.complete(mean, covariance, MARGIN_SWEEPS, rng)
        is_missing, total = np.isnan(self.values[rows.order]), np.zeros(self.values.shape)
        for _ in range(MARGIN_SWEEPS):
            rows.complete(mean, covariance, 1, rng)
            total += np.sort(np.where(is_missing, np.inf, rows.values), axis=0)
        return {j: Margin.of(self._as_given[:, j], total[: self.counts[j], j] / MARGIN_SWEEPS) for j in self._ranked}

    @property
    def _underlying(self) -> list[int]:
        """Outside the chain, an ordinal column counts as ranked too, which leaves its thresholds free."""
        return sorted([*self._ranked, *(self.block.graph.index[name] for name in self.coding.levels)])

    def plausible_values(
        self,
        draws: np.ndarray,
        rows: np.ndarray,
        rng: np.random.Generator,
        wanted: np.ndarray,
        intervention: Intervention,
    ) -> pd.DataFrame:
        """Each under its draw's margins, or the sets would differ too little where values are missing at random."""
        one_set = super().plausible_values
        sets = [one_set(draw[None], rows, rng, wanted, intervention) for draw in draws]
        columns = {f"{name.removesuffix('1')}{k}": each[name] for name in sets[0] for k, each in enumerate(sets, 1)}
        return pd.DataFrame(columns)

    def replicate(self, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return in_column_units(self.block, self.margins(draws), draws, super().replicate(draws, rng))

    def simulated(self, values: np.ndarray, draws: np.ndarray) -> pd.DataFrame:
        """The prior says nothing of a ranked column's margin, so it gets the data's."""
        scores = {j: normal_scores(np.arange(self.counts[j]))[0] for j in self._ranked}
        margins = {j: Margin.of(self._as_given[:, j], rising) for j, rising in scores.items()}
        return super().simulated(in_column_units(self.block, margins, draws, values[:, None].copy())[:, 0], draws)
