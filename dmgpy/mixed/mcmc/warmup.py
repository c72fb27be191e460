"""Tuning the duration of the Hamiltonian move. Only counts decide, never clocks."""

import math

import numpy as np

LEAST_DURATION = 2.1
"""Past a quarter turn, so that successive draws of a Gaussian are a little anticorrelated."""
LONGEST_DURATION = 30.0


def slowest_correlation(points: np.ndarray) -> float:
    """The greatest correlation of any coordinate between successive points."""
    centred = points - points.mean(axis=0)
    jumps, spread = (np.diff(centred, axis=0) ** 2).sum(axis=0), (centred**2).sum(axis=0)
    return float(1 - (jumps / (2 * spread).clip(1e-300)).min(initial=2))


def next_duration(duration: float, correlation: float, acceptance: float, most: float) -> float:
    """A longer duration, if the slowest coordinate turns by under a quarter: its correlation is its turn's cosine.

    Only halfway there, on a log scale: what is slow through a long tail or a second mode gains less than a Gaussian.
    """
    turn = math.acos(np.clip(1 - (1 - correlation) / max(acceptance, 0.5), -1, 0.9))
    return float(np.clip(math.sqrt(LEAST_DURATION * duration * min(1.85 / turn, 2.5)), LEAST_DURATION, most))


def overrelaxed_duration(correlation: float) -> float:
    """The longest turn that pays where completing the data slows the chain, to this `correlation`.

    Half a turn helps the slowest coordinate most, but leaves the squares of the others as they were. With a cosine
    of -correlation^(1/4), those have the correlation's root.
    """
    return max(LEAST_DURATION, math.acos(-(max(correlation, 0.0) ** 0.25)))
