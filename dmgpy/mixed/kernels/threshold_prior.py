"""The thresholds' Gaussian prior exp(-t'Qt / 2), as `model.prior.thresholds` states it."""

from typing import NamedTuple

import numpy as np

from dmgpy.compiled import inlined
from dmgpy.mixed.kernels.factor import Pattern


class ThresholdTerms(NamedTuple):
    """t'Qt = sum_i precision_i t_i^2 + sum_j weights_j S_j^2, where row i of `sums` lists the S that t_i is added to.
    `diagonal` is Q's.

    `scale` is the number of each threshold's scale, or -1 if that has no coordinates. Each of those scales has the
    Jacobian scale^`power`.
    """

    precision: np.ndarray
    weights: np.ndarray
    sums: Pattern
    diagonal: np.ndarray
    scale: np.ndarray
    power: np.ndarray


@inlined
def set_sums(prior: ThresholdTerms, thresholds: np.ndarray, sums: np.ndarray) -> None:
    for j in range(len(prior.weights)):
        sums[j] = 0.0
    for i in range(len(prior.precision)):
        add_to_sums(prior, i, thresholds[i], sums)


@inlined
def add_to_sums(prior: ThresholdTerms, i: int, change: float, sums: np.ndarray) -> None:
    for e in range(prior.sums.start[i], prior.sums.start[i + 1]):
        sums[prior.sums.column[e]] += change


@inlined
def prior_slope(prior: ThresholdTerms, i: int, threshold: float, sums: np.ndarray) -> float:
    """(Q t)_i"""
    slope = prior.precision[i] * threshold
    for e in range(prior.sums.start[i], prior.sums.start[i + 1]):
        slope += prior.weights[prior.sums.column[e]] * sums[prior.sums.column[e]]
    return slope
