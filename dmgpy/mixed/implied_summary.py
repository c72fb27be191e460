"""The covariances that a run's draws imply, summarised without holding a matrix for each draw."""

from dataclasses import dataclass

import numpy as np

from dmgpy.mixed.model.implied import Equations
from dmgpy.mixed.model.specification import Specification
from dmgpy.sampling.diagnostics import batches_of
from dmgpy.sampling.workers import workers


@dataclass(frozen=True)
class ImpliedSummary:
    """Each draw's standard deviations of all the variables, and by block the mean covariance of the observed ones,
    with its Monte Carlo error."""

    sd: np.ndarray
    covariances: list[np.ndarray]
    mcses: list[np.ndarray]


def summarize_implied(specification: Specification, values: np.ndarray, jobs: int | None) -> ImpliedSummary:
    summary = ImpliedSummary(np.empty((len(values), len(specification.variables))), [], [])
    for block in specification.blocks:
        sd, covariance, mcse = _of_block(block.equations, values, jobs)
        summary.sd[:, [specification.graph.index[name] for name in block.graph.vertices]] = sd
        summary.covariances.append(covariance)
        summary.mcses.append(mcse)
    return summary


def _of_block(equations: Equations, values: np.ndarray, jobs: int | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The error is `batch_error`'s, from running sums of the batches' means and of their squares."""
    batches = batches_of(values)
    p, sd = equations.n_observed, np.empty((len(values), equations.size))
    total, means, squares = np.zeros((3, p, p))
    with workers(jobs) as executor:
        sums = executor.map(equations.summed_covariance, batches)
        for (summed, variances), out in zip(sums, batches_of(sd), strict=True):
            np.sqrt(variances, out=out)
            total += summed[:p, :p]
            mean = summed[:p, :p] / len(variances)
            means += mean
            squares += mean**2
    spread = (squares / len(batches) - (means / len(batches)) ** 2).clip(0)
    mcse = np.sqrt(spread / (len(batches) - 1)) if len(batches) > 1 else np.full_like(spread, np.nan)
    return sd, (total + total.T) / (2 * len(values)), mcse
