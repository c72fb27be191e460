"""The deviance of continuous data: twice the log-likelihood of the saturated model, less that of a draw.

Variables are in the sample's standard units.
"""

from collections.abc import Iterator

import networkx as nx
import numpy as np

from dmgpy.mixed.analysis.summaries import exogenous
from dmgpy.mixed.observation.likelihood import Likelihood, Maximum
from dmgpy.mixed.observation.precision import LOG_2PI, SparsePrecision
from dmgpy.mixed.problem import Problem
from dmgpy.sampling.diagnostics import batches_of
from dmgpy.sampling.estimates import Unavailable


def standard_moments(problem: Problem, draws: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The observed variables' implied means and covariances, for a few draws at a time.

    A covariance matrix has no means to miss, so they are then 0.
    """
    equations, sample, p = problem.equations, problem.sample, problem.equations.n_observed
    for batch in equations.batches(draws):
        covariances = equations.covariance(batch)[:, :p, :p] / sample.sd / sample.sd[:, None]
        yield (equations.mean(batch)[:, :p] - sample.mean) / sample.sd * (sample.values is not None), covariances


def sparse_logliks(problem: Problem, draws: np.ndarray) -> np.ndarray:
    """The log-likelihoods of `Likelihood.expect`, for complete data and a sparse model with no latent."""
    sample, precision, equations = problem.sample, SparsePrecision(problem), problem.equations
    i, j = precision.first, precision.second
    scatter = np.pad((sample.n - 1) * sample.correlation * sample.sd * sample.sd[:, None], (1, 0))
    scatter[0, 0], weights = sample.n, np.where(i == j, -0.5, -1.0)
    if sample.values is None:
        draws = draws.copy()
        draws[:, equations.intercepts.columns] = 0.0
    logliks = [scatter[i, j] * weights @ precision.entries(own, sample.mean) for own in batches_of(draws)]
    return np.concatenate(logliks) + sample.n * (np.log(sample.sd) + LOG_2PI / 2).sum()


def replicate_deviances(likelihood: Likelihood, truth: tuple, rng: np.random.Generator) -> np.ndarray:
    """Draws of the deviance of new data like these, at the moments that generated them.

    For complete data its law is free of those moments: by Bartlett's decomposition, it is that of
    sum_i [c_i - n - n log(c_i / n)] + chi2(p (p + 1) / 2), with c_i ~ chi2(n - i) for i = 1..p. Gaps raise its mean
    by about p^2 (1 / m - 1 / n) / 6 standard deviations, if m rows have each pair. Where that is more than 0.02,
    tables with the same gaps are simulated from `truth`, a mean and a covariance.
    """
    n, p, counts = likelihood.n, likelihood.p, likelihood.pair_counts()
    if likelihood.table is None or p**2 * (1 / counts[counts > 0].min() - 1 / n) / 6 <= 0.02:
        size = int(np.clip(400_000 // p, 5000, 20_000))
        pivots = rng.chisquare(n - np.arange(1, p + 1), (size, p))
        law = (pivots - n - n * np.log(pivots / n)).sum(axis=1) + rng.chisquare(p * (p + 1) / 2, size)
        return law if counts.all() else rng.chisquare(count_moments(likelihood), size) * law.mean() / (p * (p + 3) / 2)
    gaps, (mean, covariance) = np.isnan(likelihood.table), truth
    root, deviances, size = np.linalg.cholesky(covariance), [], int(np.clip(1e4 / likelihood.work**0.5, 50, 400))
    for attempt in range(size):
        replicate = Likelihood(np.where(gaps, np.nan, mean + rng.standard_normal(gaps.shape) @ root.T))
        try:
            top = replicate.maximize(truth, 5e-3).loglik
            deviances.append(2 * (top - replicate.expect(mean[None], covariance[None])[0][0]))
        except Unavailable:
            if attempt - len(deviances) >= size // 20:
                raise Unavailable("with so many gaps, the saturated model often has no maximum in new data") from None
    return np.array(deviances)


def count_moments(likelihood: Likelihood) -> int:
    """The means, variances and covariances that the data show."""
    return likelihood.p + int(np.triu(likelihood.pair_counts() > 0).sum())


def baseline(problem: Problem, likelihood: Likelihood, saturated: Maximum) -> tuple[float, int]:
    """The chi-square and degrees of freedom of independence. As in lavaan, correlated covariates stay correlated."""
    graph, observed = problem.specification.graph, problem.specification.observed
    covariates = exogenous(problem.specification)
    blocks = [*nx.connected_components(graph.bidirected.subgraph(covariates)), *({n} for n in {*observed} - covariates)]
    parts = (likelihood.part(columns) for columns in sorted(sorted(graph.index[n] for n in block) for block in blocks))
    loglik, moments = np.sum([(part.maximize().loglik, count_moments(part)) for part in parts], axis=0)
    return 2 * (saturated.loglik - loglik), count_moments(likelihood) - round(moments)
