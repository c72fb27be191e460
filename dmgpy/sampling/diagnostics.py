"""Summaries of draws with their Monte Carlo errors. Draws have the shape (chain, draw, quantity) throughout."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from dmgpy.errors import InputError
from dmgpy.sampling.mixing import RankScores, effective_size, scale_reduction, split
from dmgpy.sampling.workers import in_threads

LEAST_DRAWS = 8
_BLOCK_VALUES = 100_000


class Diagnostics:
    """Rank-normalised split R-hat, effective sample sizes (Vehtari and others, 2021) and standard errors.

    Each is computed on first use, on `jobs` threads. It is NaN for a constant, with under eight draws, and for R-hat
    with one chain.
    """

    def __init__(self, draws: np.ndarray, jobs: int | None = 1) -> None:
        self.draws, self.jobs = draws, jobs

    @cached_property
    def varies(self) -> np.ndarray:
        return (self._range > 0) & (self._range < np.inf)

    @cached_property
    def mean(self) -> np.ndarray:
        return np.where(self._range == 0, self.draws[0, 0], self._moments[0])

    @cached_property
    def sd(self) -> np.ndarray:
        return np.where(self._range == 0, 0.0, self._moments[1])

    @cached_property
    def mcse(self) -> np.ndarray:
        """The Monte Carlo standard error of each mean."""
        return self._error(self._moments[2])

    @cached_property
    def mcse_sd(self) -> np.ndarray:
        """That of each standard deviation, from the squares' autocorrelation, which antithetic draws raise."""

        def in_sds(block: np.ndarray) -> list[np.ndarray]:
            squares = (block - block.mean(axis=(1, 2), keepdims=True)) ** 2
            squares /= squares.mean(axis=(1, 2), keepdims=True)
            return [squares.std(axis=(1, 2)) / 2 / np.sqrt(effective_size(split(squares)))]

        return self._error(self._each(in_sds)[0])

    @cached_property
    def rhat(self) -> np.ndarray:
        return self._where_defined(self._ranked[1] if len(self.draws) > 1 else np.nan)

    @cached_property
    def ess_bulk(self) -> np.ndarray:
        return self._where_defined(self._ranked[0])

    @cached_property
    def ess_tail(self) -> np.ndarray:
        def least(block: np.ndarray) -> list[np.ndarray]:
            ordered, halves = np.sort(block.reshape(len(block), -1)), split(block)
            bounds = (ordered[:, int(share * (ordered.shape[1] - 1)), None, None] for share in (0.05, 0.95))
            return [np.minimum(*(effective_size(halves <= bound) for bound in bounds))]

        return self._where_defined(self._each(least)[0])

    @cached_property
    def _range(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return np.ptp(self.draws, axis=(0, 1))

    @cached_property
    def _moments(self) -> np.ndarray:
        """Each mean and standard deviation, and the mean's error in standard deviations."""

        def moments(block: np.ndarray) -> list[np.ndarray]:
            return [block.mean(axis=(1, 2)), block.std(axis=(1, 2)), effective_size(split(block)) ** -0.5]

        return self._each(moments)

    @cached_property
    def _ranked(self) -> np.ndarray:
        """Each bulk effective size and, with several chains, R-hat."""
        n_chains, n_draws, n_quantities = self.draws.shape
        if n_draws < LEAST_DRAWS:
            return np.full((2, n_quantities), np.nan)
        scores = RankScores(2 * n_chains * (n_draws // 2))

        def both(block: np.ndarray) -> list[np.ndarray]:
            if n_chains == 1:
                return [effective_size(next(scores(split(block))))]
            bulk, folded = scores(split(block))
            return [effective_size(bulk), np.fmax(scale_reduction(bulk), scale_reduction(folded))]

        return self._each(both)

    def _each(self, statistics: Callable[[np.ndarray], Sequence[np.ndarray]]) -> np.ndarray:
        return _by_blocks(statistics, self.draws, self.jobs)

    def _where_defined(self, values: np.ndarray | float) -> np.ndarray:
        return np.where(self.varies & (self.draws.shape[1] >= LEAST_DRAWS), values, np.nan)

    def _error(self, in_sds: np.ndarray) -> np.ndarray:
        constant = (self._range == 0) & (self.draws.shape[0] * self.draws.shape[1] > 1)
        return np.where(constant, 0.0, self.sd * self._where_defined(in_sds))


def _by_blocks(
    statistics: Callable[[np.ndarray], Sequence[np.ndarray]], draws: np.ndarray, jobs: int | None
) -> np.ndarray:
    """A row for each statistic, and a column for each quantity. `statistics` gets a few quantities at a time, which
    stay in the cache, along the first axis of a copy."""
    width = max(1, _BLOCK_VALUES * draws.shape[-1] // max(draws.size, 1))

    def of_block(first: int) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.array(statistics(np.moveaxis(draws[..., first : first + width], -1, 0).astype(float, order="C")))

    return np.hstack(in_threads(of_block, range(0, draws.shape[-1], width), jobs))


def rough_rhat(chains: Sequence[np.ndarray]) -> float:
    """The greatest plain R-hat of chains of unequal lengths: quick enough to show while they run."""
    if len(chains := [chain for chain in chains if len(chain) >= LEAST_DRAWS]) < 2:
        return np.nan
    with np.errstate(all="ignore"):
        between = np.var([(chain - chains[0][0]).mean(axis=0) for chain in chains], axis=0, ddof=1)
        ratios = between / np.mean([(chain - chains[0][0]).var(axis=0) for chain in chains], axis=0)
    return float(np.sqrt(1 + ratios[np.isfinite(ratios)].max(initial=0)))


def batches_of(draws: np.ndarray) -> list[np.ndarray]:
    """Up to 32 runs of successive draws, for the error of a mean whose terms are too many to keep."""
    return np.array_split(draws, min(32, len(draws)))


def batch_error(means: np.ndarray) -> np.ndarray:
    """The standard error of a mean, from its batches' means along the first axis."""
    return means.std(axis=0, ddof=1) / np.sqrt(len(means)) if len(means) > 1 else np.full(means.shape[1:], np.nan)


def quantiles_of(pooled: np.ndarray, probabilities: Sequence[float], jobs: int | None = 1) -> np.ndarray:
    """Each column's quantiles, as `numpy.quantile` gives them. Sorting is several times quicker than its selection."""
    positions = np.multiply(probabilities, len(pooled) - 1)

    def interpolate(block: np.ndarray) -> list[np.ndarray]:
        block.sort()
        low, high = block[:, np.floor(positions).astype(int)], block[:, np.ceil(positions).astype(int)]
        return list(np.where(np.isnan(block[:, -1:]), np.nan, low + (high - low) * (positions % 1)).T)

    return _by_blocks(interpolate, pooled, jobs)


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"the intervals' level is {level:g}", "Give a number between 0 and 1, such as 0.95")


def summarize(diagnostics: Diagnostics, names: Sequence[str], level: float = 0.95) -> pd.DataFrame:
    """A row per quantity; `lower` and `upper` bound the central interval of probability `level`."""
    check_level(level)
    probabilities = {"q05": 0.05, "median": 0.5, "q95": 0.95, "lower": (1 - level) / 2, "upper": (1 + level) / 2}
    quantiles = quantiles_of(diagnostics.draws.reshape(-1, len(names)), list(probabilities.values()), diagnostics.jobs)
    columns = {
        "mean": diagnostics.mean,
        "mcse": diagnostics.mcse,
        "sd": diagnostics.sd,
        **dict(zip(probabilities, quantiles, strict=True)),
        "ess_bulk": diagnostics.ess_bulk,
        "ess_tail": diagnostics.ess_tail,
        "rhat": diagnostics.rhat,
    }
    return pd.DataFrame(columns, index=pd.Index(names, name="parameter"))
