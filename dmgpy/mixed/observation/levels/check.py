"""The posterior predictive check of a two-level model, by its deviance from the model saturated at both levels."""

import math
from functools import cached_property

import numpy as np
from scipy.special import digamma

from dmgpy.errors import Unavailable
from dmgpy.mixed.observation.fit_check import Deviance, Discrepancy, FitCheck, ScoreResiduals
from dmgpy.mixed.observation.gaussian.likelihood import correlations
from dmgpy.mixed.observation.levels.both import BothLevels
from dmgpy.mixed.observation.levels.likelihood import TwoLevelLikelihood

REPLICATES = 20_000


class LevelCheck(FitCheck):
    """That of level k. The deviance is no sum over the levels, so the level within has all of it, and its baseline.
    Each level has its moments, its residuals and its part of a replicate's deviance."""

    def __init__(
        self, k: int, both: BothLevels, draws: np.ndarray, centre: np.ndarray, rng: np.random.Generator
    ) -> None:
        super().__init__(both.blocks[k], both.moments[k], centre)
        self._k, self._both, self._blocks, self._draws, self._rng = k, both, both.blocks, draws, rng

    @property
    def _likelihood(self) -> TwoLevelLikelihood:
        return self._both.likelihood

    @cached_property
    def _deviances(self) -> np.ndarray:
        """At the centre, and then at each draw."""
        points = np.vstack([self.centre, self._draws])
        if self._k:
            return np.zeros(len(points))
        batches = max(self._blocks, key=lambda block: block.equations.size).equations.batches(points)
        logliks = [
            self._likelihood.logliks([block.observed_moments(batch) for block in self._blocks]) for batch in batches
        ]
        return 2 * (self._likelihood.saturated.loglik - np.concatenate(logliks))

    def discrepancies(self) -> dict[str, Discrepancy]:
        """A replicate's is a chi-square times Bartlett's factor, E(deviance) / moments, for n independent rows.
        That is exact in the mean for complete clusters of one size, unless a variance between is near 0."""
        p, n = len(self.block.observed), self._likelihood.independent_rows[self._k]
        if n <= p:
            raise Unavailable(f"the level {self.block.name} has too few rows or clusters for its {p} columns")
        expected = n * (p * math.log(n / 2) - digamma((n - np.arange(1, p + 1)) / 2).sum())
        replicated = expected / (p * (p + 3) / 2) * self._rng.chisquare(self._likelihood.n_moments[self._k], REPLICATES)
        return {"ppp": Discrepancy(self._deviances[1:], replicated, at_centre=self._deviances[0])}

    def deviance(self, covariates: set[str]) -> Deviance:
        baseline, baseline_df = 0.0, 0
        if not self._k:
            marks = (np.array([name in covariates for name in block.observed]) for block in self._blocks)
            joined = [np.outer(marked, marked) | np.eye(len(marked), dtype=bool) for marked in marks]
            baseline = max(2 * (self._likelihood.saturated.loglik - self._likelihood.maximum(joined).loglik), 0.0)
            pairs = zip(self._likelihood.moments, joined, strict=True)
            baseline_df = sum(int((level.together & ~mask).sum()) for level, mask in pairs) // 2
        n_moments = self._likelihood.n_moments[self._k]
        return Deviance(self._deviances[1:], self._deviances[0], n_moments, baseline, baseline_df)

    def residual_correlations(self) -> np.ndarray:
        """A variable to which a draw gives no variance correlates with none."""
        saturated = correlations(self._likelihood.saturated.covariances[self._k])[self.ends]
        covariances = (self.block.observed_moments(batch)[1] for batch in self.block.equations.batches(self._draws))
        with np.errstate(invalid="ignore", divide="ignore"):
            return saturated - np.nan_to_num(np.vstack([correlations(part)[:, *self.ends] for part in covariances]))

    def score_residuals(self) -> ScoreResiduals:
        raise Unavailable("the model has two levels. The residual correlations show where each level misfits")
