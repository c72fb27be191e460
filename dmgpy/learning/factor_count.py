"""How many common factors the data need beside a sparse graph."""

import numpy as np

from dmgpy.covariance.matrices import standardized
from dmgpy.learning.bidirected import MOST_PAIRS_EACH, GraphSampler, chance_correlation, residual_correlation
from dmgpy.learning.constraints import Constraints
from dmgpy.learning.factors import principal_loadings
from dmgpy.learning.inputs import Standardized
from dmgpy.sampling.wishart import wishart_root

MOST_AUTOMATIC, MOST_AT_ONCE = 20, 4
PILOT_SWEEPS, REPLICATES = 30, 20
LEAST_Z, LEAST_RATIO = 3.0, 1.1
"""An eigenvalue is not reproduced if it exceeds its replicates' mean by so many of their SDs, and by this ratio."""


def most_factors(sample: Standardized) -> int:
    """Ledermann's bound, past which loadings and variances outnumber the covariances; and at most half the rows."""
    size = len(sample.names)
    return min(int((2 * size + 1 - np.sqrt(8 * size + 1)) / 2), sample.effective_n // 2)


def choose_factors(sample: Standardized, constraints: Constraints, rng: np.random.Generator) -> int:
    """Add factors until data simulated from a short chain have leading eigenvalues as large as the real data's."""
    most = min(most_factors(sample), len(sample.names) // 4, MOST_AUTOMATIC)
    count = _count_for_sparsity(sample, most)
    while count < most and (more := _unreproduced(GraphSampler.of(sample, constraints, count), rng)):
        count = min(count + more, most)
    return count


def _count_for_sparsity(sample: Standardized, most: int) -> int:
    """0 if the graph is sparse. If not, the count that leaves fewest parameters, as loadings and as plain edges."""
    size, threshold = len(sample.names), max(chance_correlation(sample), 0.1)

    def n_pairs(correlation: np.ndarray) -> int:
        return int(np.triu(np.abs(correlation) > threshold, 1).sum())

    if n_pairs(sample.correlation) <= MOST_PAIRS_EACH * size:
        return 0
    loadings = principal_loadings(sample.correlation, most)
    return min(range(most + 1), key=lambda k: k * size + n_pairs(residual_correlation(sample, loadings[:, :k])))


def _unreproduced(sampler: GraphSampler, rng: np.random.Generator) -> int:
    """A posterior predictive check: how many of the next few eigenvalues, after the factors' own, fall short."""
    state, leading = sampler.start(rng), slice(sampler.n_factors, sampler.n_factors + MOST_AT_ONCE)
    sampler.sweep(state, rng, PILOT_SWEEPS)
    replicates = []
    for _ in range(REPLICATES):
        sampler.sweep(state, rng, 1)
        chol = np.linalg.cholesky(state.covariance)
        rows = wishart_root(sampler.sample.effective_n - 1, len(chol), rng) @ chol.T
        replicates.append(_eigenvalues(rows.T @ rows)[leading])
    observed, mean = _eigenvalues(sampler.scatter(state, rng))[leading], np.mean(replicates, axis=0)
    is_short = (observed > mean + LEAST_Z * np.std(replicates, axis=0, ddof=1)) & (observed > LEAST_RATIO * mean)
    return int(np.count_nonzero(is_short & (observed > 1)))


def _eigenvalues(scatter: np.ndarray) -> np.ndarray:
    return np.linalg.eigvalsh(standardized(scatter)[0])[::-1]
