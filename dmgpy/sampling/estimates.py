"""A Monte Carlo estimate with its error, or the reason why there is none."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from dmgpy.sampling.diagnostics import batch_error, batches_of


class Unavailable(Exception):
    """An estimate is not available. The message says why."""


@dataclass(frozen=True)
class Estimate:
    """An estimate and its Monte Carlo standard error. Sums and differences take their terms as independent."""

    value: float
    standard_error: float = 0.0

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value + other.value, math.hypot(self.standard_error, other.standard_error))

    def __sub__(self, other: "Estimate") -> "Estimate":
        return self + Estimate(-other.value, other.standard_error)


def mean_error(values: np.ndarray) -> np.ndarray:
    """The Monte Carlo error of the mean over the first axis, by batch means."""
    return batch_error(_batch_weights(len(values)) @ (values - values[0]))


@lru_cache(4)
def _batch_weights(count: int) -> np.ndarray:
    return np.array([np.bincount(batch, minlength=count) / len(batch) for batch in batches_of(np.arange(count))])
