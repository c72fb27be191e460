"""The posterior predictive check of a model with ranked columns, on rows that are completed under each draw.

If the model is true, such rows are a Gaussian sample under that draw, so a replicate's moments are Wishart. Where
values are tied or missing, the completed ones fit the model, so each residual is divided by the share of the
information that is left.
"""

import math

import numpy as np

from dmgpy.errors import Unavailable
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.observation.completion.completed_rows import UnderlyingRows
from dmgpy.mixed.observation.fit_check import Deviance, Discrepancy, FitCheck, ScoreResiduals
from dmgpy.mixed.observation.gaussian.likelihood import correlations
from dmgpy.mixed.observation.ordinal.underlying import LEAST_SHARE, UnderlyingDeviance, calibrated
from dmgpy.mixed.observation.ranks.margins import pair_information
from dmgpy.sampling.wishart import wishart_root

FIRST_SWEEPS, SWEEPS = 50, 4


def work_per_draw(rows: np.ndarray) -> float:
    return SWEEPS * 2 * rows.size + 20 * rows.shape[1] ** 2 + 20_000


class RankCheck(FitCheck):
    """Of the arrays by table and draw, the first table is the data and the second a replicate."""

    def __init__(
        self,
        block: Block,
        moments: Moments,
        rows: np.ndarray,
        underlying: list[int],
        draws: np.ndarray,
        centre: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(block, moments, centre)
        (n, p), table = rows.shape, UnderlyingRows(block, moments, rows, underlying)
        mean, covariance = table.distribution(centre[None])
        table.complete(mean, covariance, FIRST_SWEEPS, rng)
        self._at_centre = correlations(covariance)
        self._implied, means = np.empty((len(draws), p, p)), np.empty((2, len(draws), p))
        covariances = np.empty((2, len(draws), p, p))
        for d, draw in enumerate(draws):
            mean, covariance = table.distribution(draw[None])
            table.complete(mean, covariance, SWEEPS, rng)
            found, scatter = table.moments()
            sd, self._implied[d] = np.sqrt(covariance.diagonal()), correlations(covariance)
            means[0, d], covariances[0, d] = (found - mean) / sd, scatter / n / sd / sd[:, None]
            root = np.linalg.cholesky(self._implied[d])
            replicate = wishart_root(n - 1, p, rng) @ root.T
            means[1, d], covariances[1, d] = root @ rng.standard_normal(p) / math.sqrt(n), replicate.T @ replicate / n
        self._errors = (correlations(covariances) - self._implied) * moments.together
        self._information = pair_information(rows, underlying)
        self._information[underlying, underlying] = 1.0  # their means and variances are only noise
        self._deviance = UnderlyingDeviance(self._implied, self._errors, self._information)
        sds = np.sqrt(np.diagonal(covariances, axis1=2, axis2=3))
        self._observed, self._replicated = n * self._deviance.of_draws(means, sds, np.zeros_like(sds))
        self._n_moments = len(self.pairs) + 2 * (p - len(underlying))

    def discrepancies(self) -> dict[str, Discrepancy]:
        if not len(self.pairs):
            raise Unavailable("the model has no pair of columns")
        if self.moments.n <= len(self.block.observed):
            raise Unavailable("there are no more rows than columns")
        return {"ppp": Discrepancy(self._observed, self._replicated, is_paired=True)}

    def deviance(self, covariates: set[str]) -> Deviance:
        if any(parameter.prior for parameter in self.block.table):
            raise Unavailable("ranks give no likelihood by which to count the parameters that a stated prior leaves")
        baseline, baseline_df = self._deviance.of_baseline(self.baseline_sets(covariates), self.ends, self.moments.n)
        return Deviance(
            by_draw=calibrated(self._observed, self._replicated, self._n_moments),
            at_centre=math.nan,
            n_moments=self._n_moments,
            baseline=baseline,
            baseline_df=baseline_df,
            excess_variance=max(float(self._replicated.var()) - 2 * self._n_moments, 0.0),
        )

    @property
    def _estimate(self) -> np.ndarray:
        """The data's correlations."""
        return (self._implied + self._errors[0] / self._information.clip(LEAST_SHARE)).mean(axis=0)

    def residual_correlations(self) -> np.ndarray:
        return (self._estimate - self._implied)[:, *self.ends]

    def score_residuals(self) -> ScoreResiduals:
        """Averaged over completions, an error has the variance of a replicate's times the share of information."""
        replicates = self._errors[1] * np.sqrt(self._information) / self._information.clip(LEAST_SHARE)
        return ScoreResiduals(np.zeros(len(self._at_centre)), self._estimate - self._at_centre, replicates)
