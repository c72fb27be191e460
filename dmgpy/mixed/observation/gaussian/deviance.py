"""The posterior predictive check of continuous data, by the deviance: twice the log-likelihood of the saturated
model, less that of a draw. Variables are in the sample's standard units."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from dmgpy.errors import Unavailable
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.prior.coefficients import LOG_2PI
from dmgpy.mixed.observation.fit_check import Deviance, Discrepancy, FitCheck, ScoreResiduals
from dmgpy.mixed.observation.gaussian.likelihood import NO_MAXIMUM, Likelihood, Saturated, correlations, moments_of
from dmgpy.mixed.observation.gaussian.precision import SparsePrecision, is_sparse
from dmgpy.mixed.observation.sample import standardized
from dmgpy.sampling.diagnostics import batches_of


class DevianceCheck(FitCheck):
    def __init__(
        self,
        block: Block,
        moments: Moments,
        likelihood: Likelihood,
        draws: np.ndarray,
        centre: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(block, moments, centre)
        self._likelihood, self._rng = likelihood, rng
        by_district = moments.sufficient and not block.latent and is_sparse(block, moments)
        logliks = [sparse_logliks(block, moments, draws)] if by_district else []
        self._implied, done = np.empty((len(draws), len(self.pairs))), 0
        self._means, self._sd = np.empty((2, len(draws), len(block.observed)))
        self._average = np.zeros_like(moments.correlation)
        for means, covariances in standard_moments(block, moments, draws):
            self._average += covariances.sum(axis=0) / len(draws)
            if not by_district:
                logliks.append(likelihood.logliks(means, covariances))
            rows = slice(done, done + len(means))
            self._implied[rows] = correlations(covariances)[:, *self.ends]
            self._means[rows], self._sd[rows] = means, np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
            done += len(means)
        self._logliks = np.concatenate(logliks)
        (self._mean,), (self._covariance,) = next(standard_moments(block, moments, centre[None]))
        try:
            self._maximum: Saturated | None = likelihood.saturate((self._mean, self._covariance))
        except Unavailable:
            self._maximum = None

    @property
    def _saturated(self) -> Saturated:
        if self._maximum is None:
            raise Unavailable(NO_MAXIMUM)
        return self._maximum

    @cached_property
    def _by_draw(self) -> np.ndarray:
        deviances = 2 * (self._saturated.loglik - self._logliks)
        if not self.moments.has_means:  # what free means would add, so that the figures are those of the rows
            deviances += self._rng.chisquare(self._likelihood.p, len(deviances))
        return deviances

    def discrepancies(self) -> dict[str, Discrepancy]:
        observed, truth = self._by_draw, (self._mean, self._covariance)
        replicated = self._likelihood.replicate_deviances(truth, self._rng)
        return {"ppp": Discrepancy(observed, replicated, at_centre=self._at_centre)}

    @property
    def _at_centre(self) -> float:
        return 2 * (self._saturated.loglik - self._likelihood.logliks(self._mean[None], self._covariance[None])[0])

    def deviance(self, covariates: set[str]) -> Deviance:
        likelihood, saturated = self._likelihood, self._saturated.loglik
        parts = [(sign, likelihood.of_columns(columns)) for sign, columns in self.baseline_sets(covariates)]
        baseline = sum(sign * part.saturate((np.zeros(part.p), np.eye(part.p))).loglik for sign, part in parts)
        return Deviance(
            by_draw=self._by_draw,
            at_centre=self._at_centre,
            n_moments=likelihood.n_moments,
            baseline=2 * (saturated - baseline),
            baseline_df=likelihood.n_moments - sum(sign * part.n_moments for sign, part in parts),
        )

    def residual_correlations(self) -> np.ndarray:
        sample = self.moments.correlation if self.moments.sufficient else correlations(self._saturated.covariance)
        return sample[self.ends] - self._implied

    def standardized_residuals(self, with_means: bool, is_scalable: bool) -> np.ndarray:
        """Bentler's. As in lavaan, the means always count where values are missing.

        A posterior's variances are on average too large, by a few parts in n. That is no misfit, so the draws of a
        scalable model are taken at the common multiple that fits best, where a maximum is already.
        """
        if self.moments.sufficient:
            mean, covariance = moments_of(self._likelihood.scatter)
        else:
            mean, covariance, with_means = self._saturated.mean, self._saturated.covariance, True
        sd, (i, j) = np.sqrt(covariance.diagonal()), self.ends
        ratios = self._sd / sd
        if is_scalable and len(ratios) > 1:
            scatter = covariance + np.outer(mean - self._mean, mean - self._mean)
            ratios *= np.sqrt(np.trace(np.linalg.solve(self._average, scatter)) / len(sd))
        residuals = [correlations(covariance)[i, j] - self._implied * ratios[:, i] * ratios[:, j], 1 - ratios**2]
        if with_means and self.moments.has_means:
            residuals.append((mean - self._means) / sd)
        return np.hstack(residuals)

    def score_residuals(self) -> ScoreResiduals:
        mean, covariance = self._likelihood.expected_moments(self._mean, self._covariance)
        sd, shift = np.sqrt(self._covariance.diagonal()), mean - self._mean
        residual = (covariance + np.outer(shift, shift) - self._covariance) / sd / sd[:, None]
        return ScoreResiduals(shift / sd, residual, np.empty((0, *residual.shape)))


def standard_moments(block: Block, moments: Moments, draws: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The observed variables' implied means and covariances, for a few draws at a time."""
    for batch in block.equations.batches(draws):
        yield standardized(moments, *block.observed_moments(batch))


def sparse_logliks(block: Block, moments: Moments, draws: np.ndarray) -> np.ndarray:
    """`Likelihood.logliks`, for complete data and a sparse model with no latent."""
    precision, scatter = SparsePrecision(block), np.pad(moments.scatter_weight * moments.covariance, (1, 0))
    i, j, scatter[0, 0] = precision.first, precision.second, moments.total_weight
    if not moments.has_means:
        draws = draws.copy()
        draws[:, block.equations.intercepts.columns] = 0.0
    weights = scatter[i, j] * np.where(i == j, -0.5, -1.0)
    logliks = [weights @ precision.entries(batch, moments.mean) for batch in batches_of(draws)]
    return np.concatenate(logliks) + moments.total_weight * (np.log(moments.sd) + LOG_2PI / 2).sum()
