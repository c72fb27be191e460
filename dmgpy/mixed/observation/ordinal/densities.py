"""The density of each row with ordinal values under each draw, as a smooth function for cross-validation."""

from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.prior.coefficients import LOG_2PI
from dmgpy.mixed.observation.ordinal.likelihood import Probit, ProbitLikelihood, correction_draws, mean_log_ratios
from dmgpy.mixed.observation.row_densities import RowDensities
from dmgpy.sampling.diagnostics import batch_error

_CELLS_AT_ONCE = 300_000


class PropagatedDensities(RowDensities):
    """By expectation propagation, with the continuous columns in the sample's standard units."""

    def __init__(self, block: Block, moments: Moments, rows: np.ndarray) -> None:
        super().__init__(block, rows)
        self._is_continuous = ~np.isin(np.arange(rows.shape[1]), block.equations.thresholds.targets)
        self._centre = np.where(self._is_continuous, moments.mean, 0.0)
        self._scale = np.where(self._is_continuous, moments.sd, 1.0)
        self.cubes, self.effort = 0, self._effort()

    def _effort(self) -> float:
        return self._likelihood(self.rows).effort

    def _tiles(
        self, draws: np.ndarray, rows: np.ndarray, rng: np.random.Generator
    ) -> Iterator[tuple[slice, np.ndarray]]:
        likelihood = self._centred(draws, rows)
        logs = np.column_stack([likelihood.log_densities(probit) for probit in self._probits(draws)])
        constants = ~np.isnan(rows) @ (self._is_continuous * LOG_2PI / 2 + np.log(self._scale))
        yield slice(None), logs[likelihood.distinct] - constants[:, None]

    def correction(self, draws: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        likelihood, found = self._centred(draws, self.rows), np.empty(len(self.rows))
        logs, ratios = likelihood.simulate(self._probits(correction_draws(draws)), rng)
        weights = softmax(-logs, axis=0)
        corrections, deviations = mean_log_ratios(ratios, weights, power=-1)
        found[self.order] = corrections[likelihood.distinct]
        shares = (deviations.mean(axis=0) * weights) @ likelihood.counts
        return found, float(batch_error(len(shares) * shares))

    def _likelihood(self, rows: np.ndarray) -> ProbitLikelihood:
        return ProbitLikelihood(self.block, (rows - self._centre) / self._scale)

    def _centred(self, draws: np.ndarray, rows: np.ndarray) -> ProbitLikelihood:
        likelihood = self._likelihood(rows)
        likelihood.centre_on(self._probits(correction_draws(draws)))
        return likelihood

    def _probits(self, draws: np.ndarray) -> Iterator[Probit]:
        return (probit for batch in self._batches(draws) for probit in map(Probit, *batch))

    def _batches(self, draws: np.ndarray) -> Iterator[Probit]:
        """A few draws at a time, along a first axis."""
        equations, scale, p = self.block.equations, self._scale, len(self._scale)
        errors = equations.errors
        diagonal = np.flatnonzero(errors.sources == errors.targets)
        variances = errors.columns[diagonal[np.argsort(errors.targets[diagonal])]][:p]
        for batch in equations.batches(draws):
            means, covariances = self.block.observed_moments(batch)
            means, covariances = (means - self._centre) / scale, covariances / scale / scale[:, None]
            yield Probit(means, covariances, batch[:, variances] / scale**2, batch[:, equations.thresholds.columns])


class LinearizedDensities(PropagatedDensities):
    """To the first order about the draws' centre, and up to a constant for each row: all that the jackknife needs.

    One propagation then gives the rows' scores, and all the draws are one matrix product. It is linear in the moments
    and thresholds with each underlying variable standardised, as the density does not depend on their scales.
    """

    def _effort(self) -> float:
        return 10 + len(self.rows) * self._n_entries / 30_000

    def by_row(self, draws: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        features, centre = [], [np.zeros(1)] * len(Probit._fields)
        for probits in map(self._standardized, self._batches(draws)):
            upper = probits.covariance[:, *np.triu_indices(self.rows.shape[1])]
            features.append(np.hstack([probits.mean, upper, probits.thresholds]))
            centre = [total + part.sum(axis=0) / len(draws) for total, part in zip(centre, probits, strict=True)]
        moves, likelihood = np.vstack(features), self._likelihood(self.rows)
        moves = (moves - moves.mean(axis=0)).T.astype(np.float32)
        likelihood.log_densities(Probit(*centre))
        step = max(1, _CELLS_AT_ONCE // max(moves.shape))
        for part in (slice(first, first + step) for first in range(0, len(self.rows), step)):
            yield self.order[part], likelihood.scores(likelihood.distinct[part]).astype(np.float32) @ moves

    def _standardized(self, probits: Probit) -> Probit:
        """Of a batch of draws."""
        mean, covariance, error_variances, thresholds = probits
        at = self.block.equations.thresholds.targets
        origin = np.where(self._is_continuous, 0.0, mean)
        sd = np.where(self._is_continuous, 1.0, np.sqrt(np.diagonal(covariance, axis1=1, axis2=2)))
        cuts = (thresholds - origin[:, at]) / sd[:, at]
        return Probit(mean - origin, covariance / sd[:, None] / sd[:, :, None], error_variances / sd**2, cuts)
