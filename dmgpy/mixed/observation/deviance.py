"""The posterior predictive check of continuous data, by the deviance: twice the log-likelihood of the saturated
model, less that of a draw. Variables are in the sample's standard units."""

from collections.abc import Iterator
from functools import cached_property

import networkx as nx
import numpy as np

from dmgpy.errors import Unavailable
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.distributions import LOG_2PI
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.observation.fit_check import Deviance, Discrepancy, FitCheck, ScoreResiduals
from dmgpy.mixed.observation.likelihood import NO_MAXIMUM, Likelihood, Saturated, correlations
from dmgpy.mixed.observation.precision import SparsePrecision, is_sparse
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
        for means, covariances in standard_moments(block, moments, draws):
            if not by_district:
                logliks.append(likelihood.logliks(means, covariances))
            self._implied[done : done + len(means)] = correlations(covariances)[:, *self.ends]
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
        truth = self._mean, self._covariance
        return {"ppp": Discrepancy(self._by_draw, self._likelihood.replicate_deviances(truth, self._rng))}

    def deviance(self) -> Deviance:
        """As in lavaan, correlated covariates stay correlated in the baseline model."""
        likelihood, saturated, graph = self._likelihood, self._saturated.loglik, self.block.graph
        sets = [*nx.connected_components(graph.bidirected.subgraph(self.block.exogenous))]
        sets += [{name} for name in self.block.observed if name not in self.block.exogenous]
        parts = [likelihood.of_columns(sorted(graph.index[name] for name in names)) for names in sorted(sets, key=min)]
        baseline = sum(part.saturate((np.zeros(part.p), np.eye(part.p))).loglik for part in parts)
        return Deviance(
            by_draw=self._by_draw,
            at_centre=2 * (saturated - likelihood.logliks(self._mean[None], self._covariance[None])[0]),
            n_moments=likelihood.n_moments,
            baseline=2 * (saturated - baseline),
            baseline_df=likelihood.n_moments - sum(part.n_moments for part in parts),
        )

    def residual_correlations(self) -> np.ndarray:
        sample = self.moments.correlation if self.moments.sufficient else correlations(self._saturated.covariance)
        return sample[self.ends] - self._implied

    def score_residuals(self) -> ScoreResiduals:
        mean, covariance = self._likelihood.expected_moments(self._mean, self._covariance)
        sd, shift = np.sqrt(self._covariance.diagonal()), mean - self._mean
        residual = (covariance + np.outer(shift, shift) - self._covariance) / sd / sd[:, None]
        return ScoreResiduals(shift / sd, residual, np.empty((0, *residual.shape)))


def standard_moments(block: Block, moments: Moments, draws: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The observed variables' implied means and covariances, for a few draws at a time."""
    equations, p = block.equations, len(block.observed)
    for batch in equations.batches(draws):
        yield standardized(moments, equations.mean(batch)[:, :p], equations.covariance(batch)[:, :p, :p])


def sparse_logliks(block: Block, moments: Moments, draws: np.ndarray) -> np.ndarray:
    """`Likelihood.logliks`, for complete data and a sparse model with no latent."""
    precision, scatter = SparsePrecision(block), np.pad((moments.n - 1) * moments.covariance, (1, 0))
    i, j, scatter[0, 0] = precision.first, precision.second, moments.n
    if not moments.has_means:
        draws = draws.copy()
        draws[:, block.equations.intercepts.columns] = 0.0
    weights = scatter[i, j] * np.where(i == j, -0.5, -1.0)
    logliks = [weights @ precision.entries(batch, moments.mean) for batch in batches_of(draws)]
    return np.concatenate(logliks) + moments.n * (np.log(moments.sd) + LOG_2PI / 2).sum()
