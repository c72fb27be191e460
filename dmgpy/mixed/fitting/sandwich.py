"""Huber and White's standard errors at a maximum, and the scaled chi-square: lavaan's MLR.

With H the observed information and B the sum of the squared weighted scores of the rows or clusters, the estimates'
covariance is H^-1 B H^-1. The chi-square is divided by (tr(H1^-1 B1) - tr(H^-1 B)) / df, where H1 and B1 are the
saturated model's (Yuan and Bentler, 2000, in the form that Mplus uses).
"""

from typing import NamedTuple

import numpy as np

from dmgpy.errors import Unavailable
from dmgpy.mixed.observation.design import cluster_totals, small_sample_factor
from dmgpy.mixed.problem import Problem

MOST_PARAMETERS = 1000
"""Past this the dense information takes far longer than the fit, so only clusters or weights call for it."""


class Sandwich(NamedTuple):
    """`slopes` are moves of the estimates, one a row, whose squares sum to their covariance. `trace` is tr(H^-1 B)."""

    slopes: np.ndarray
    trace: float


def sandwich(problem: Problem, point: np.ndarray, axes: np.ndarray, least: float = 0.0) -> Sandwich:
    """From the estimates, and `axes` whose squares sum to H^-1. Along them B is the identity for Gaussian rows.

    No direction's variance is taken as less than `least` times its plain one.
    """
    blocks, meat = problem.observations, np.zeros((len(axes), len(axes)))
    totals = np.zeros((problem.n_clusters, len(axes)))
    for block in blocks:
        factor = np.sqrt(small_sample_factor(block.clusters))
        for rows, scores in block.scores(point).along(block.block, point, axes):
            if block.clusters is None:
                meat += scores.T @ scores
            else:
                present, sums = cluster_totals(block.clusters[rows], scores)
                totals[present] += factor * sums
    eigenvalues, vectors = np.linalg.eigh(meat + totals.T @ totals)
    return Sandwich((vectors * np.sqrt(eigenvalues.clip(least))).T @ axes, float(eigenvalues.sum()))


def scaling_factor(problem: Problem, point: np.ndarray, trace: float, df: int) -> float:
    """Unavailable if it is not positive, as can happen with few degrees of freedom and a poor fit."""
    saturated = sum(block.scores(point, saturated=True).saturated_trace() for block in problem.observations)
    if saturated <= trace:
        raise Unavailable("its scaling factor is not positive")
    return (saturated - trace) / df
