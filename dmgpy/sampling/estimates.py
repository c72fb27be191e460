"""A Monte Carlo estimate with its error, or the reason why there is none."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

LEAST_SPREAD_DRAWS, MOST_SPREAD_DRAWS = 100, 2000


@dataclass(frozen=True)
class Estimate:
    """An estimate and its Monte Carlo standard error. Sums and differences take their terms as independent."""

    value: float
    standard_error: float = 0.0

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value + other.value, math.hypot(self.standard_error, other.standard_error))

    def __sub__(self, other: "Estimate") -> "Estimate":
        return self + Estimate(-other.value, other.standard_error)


def spread_draws(values: np.ndarray, work: float) -> np.ndarray:
    """Evenly spaced draws, the fewer the more `work` each takes: about one unit for each random number's worth."""
    wanted = int(np.clip(1e5 / np.sqrt(max(work, 1)), LEAST_SPREAD_DRAWS, MOST_SPREAD_DRAWS))
    return evenly_spaced(values, wanted)


def thinned(values: np.ndarray, most: float) -> np.ndarray:
    """Every k-th draw, for the least k that leaves at most so many."""
    return values[:: math.ceil(len(values) / most)]


def evenly_spaced(values: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of the draws, with the first and the last."""
    return values[np.linspace(0, len(values) - 1, min(count, len(values))).astype(int)]


def mean_error(values: np.ndarray) -> np.ndarray:
    """The Monte Carlo error of the mean over the first axis, by batch means."""
    from dmgpy.sampling.diagnostics import batch_error  # loads SciPy, which `dmgpy check` does without

    return batch_error(_batch_weights(len(values)) @ (values - values[0]))


@lru_cache(4)
def _batch_weights(count: int) -> np.ndarray:
    from dmgpy.sampling.diagnostics import batches_of

    return np.array([np.bincount(batch, minlength=count) / len(batch) for batch in batches_of(np.arange(count))])
