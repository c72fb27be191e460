"""Summaries of draws with their Monte Carlo errors. Draws have the shape (chain, draw, quantity) throughout."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from dmgpy.errors import InputError

LEAST_DRAWS = 8


class Diagnostics:
    """Rank-normalised split R-hat, effective sample sizes (Vehtari and others, 2021) and standard errors.

    Each is computed on first use. It is NaN for a constant, with under eight draws, and for R-hat with one chain.
    The statistics are ArviZ's; ranking, which it would repeat for each and which takes most of its time, is done here.
    """

    def __init__(self, draws: np.ndarray) -> None:
        self.draws = draws
        with np.errstate(invalid="ignore"):
            spread = np.ptp(draws, axis=(0, 1))
            self.varies = (spread > 0) & (spread < np.inf)
            self.sd = np.where(spread == 0, 0.0, draws.std(axis=(0, 1)))

    @cached_property
    def rhat(self) -> np.ndarray:
        return self._ranked[0] if len(self.draws) > 1 else np.full(len(self.sd), np.nan)

    @cached_property
    def ess_bulk(self) -> np.ndarray:
        return self._ranked[1]

    @cached_property
    def ess_tail(self) -> np.ndarray:
        def least(column: np.ndarray) -> float:
            ordered = np.sort(column, axis=None)
            return min(_ess(_split(column <= ordered[int(share * (column.size - 1))])) for share in (0.05, 0.95))

        return self._each(least)[0]

    @cached_property
    def mcse(self) -> np.ndarray:
        """The Monte Carlo standard error of each mean."""
        return self._error(lambda column: _ess(_split(column)) ** -0.5)

    @cached_property
    def mcse_sd(self) -> np.ndarray:
        """That of each standard deviation, from the squares' own autocorrelation, which antithetic draws raise."""
        return self._error(lambda column: np.std(column**2) / 2 * _ess(_split(column**2)) ** -0.5)

    def _error(self, in_sds: Callable[[np.ndarray], float]) -> np.ndarray:
        constant = (self.sd == 0) & (self.draws.shape[0] * self.draws.shape[1] > 1)
        return np.where(constant, 0.0, self.sd * self._each(in_sds)[0])

    @cached_property
    def _ranked(self) -> np.ndarray:
        size = 2 * len(self.draws) * (self.draws.shape[1] // 2)
        scores = ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))  # of the ranks 1, 1.5, 2, ...

        def both(column: np.ndarray) -> tuple[float, float]:
            halves = _split(column)
            bulk, folded = (scores[_doubled_ranks(own)] for own in (halves, np.abs(halves - np.median(halves))))
            return max(_arviz().rhat(own, method="identity") for own in (bulk, folded)), _ess(bulk)

        return self._each(both, 2)

    def _each(self, statistic: Callable[[np.ndarray], object], n_results: int = 1) -> np.ndarray:
        """A statistic of each quantity, in standard units: ArviZ takes a range under 1e-15 for a constant."""
        values = np.full((len(self.sd), n_results), np.nan)
        if self.draws.shape[1] >= LEAST_DRAWS:
            with np.errstate(divide="ignore", invalid="ignore"):
                for k in np.flatnonzero(self.varies):
                    column = np.ascontiguousarray(self.draws[:, :, k])
                    values[k] = statistic((column - column.mean()) / self.sd[k])
        return values.T


@cache
def _arviz() -> Any:
    return import_module("arviz_stats.base").array_stats  # slow to import


def _ess(chains: np.ndarray) -> float:
    return _arviz().ess(chains, method="identity")


def _split(chains: np.ndarray) -> np.ndarray:
    half = chains.shape[1] // 2
    return np.vstack([chains[:, :half], chains[:, -half:]])


def _doubled_ranks(values: np.ndarray) -> np.ndarray:
    """Twice each value's rank from 0, where ties share their mean rank."""
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (2 * np.cumsum(counts) - counts - 1)[which].reshape(values.shape)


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


def quantiles_of(pooled: np.ndarray, probabilities: Sequence[float]) -> np.ndarray:
    """Each column's quantiles. Sorting first is several times quicker than numpy's own selection."""
    parts = np.array_split(pooled, pooled.size // 1_000_000 + 1, axis=1)
    return np.hstack(
        [np.quantile(np.sort(part.T.copy(), axis=1), probabilities, axis=1) for part in parts if part.size]
    )


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"the intervals' level is {level:g}", "Give a number between 0 and 1, such as 0.95")


def summarize(diagnostics: Diagnostics, names: Sequence[str], level: float = 0.95) -> pd.DataFrame:
    """A row per quantity; `lower` and `upper` bound the central interval of probability `level`."""
    check_level(level)
    pooled = diagnostics.draws.reshape(-1, len(names))
    probabilities = {"q05": 0.05, "median": 0.5, "q95": 0.95, "lower": (1 - level) / 2, "upper": (1 + level) / 2}
    with np.errstate(invalid="ignore"):
        mean, quantiles = pooled.mean(axis=0), quantiles_of(pooled, list(probabilities.values()))
    columns = {
        "mean": np.where(diagnostics.sd == 0, pooled[0], mean),
        "mcse": diagnostics.mcse,
        "sd": diagnostics.sd,
        **dict(zip(probabilities, quantiles, strict=True)),
        "ess_bulk": diagnostics.ess_bulk,
        "ess_tail": diagnostics.ess_tail,
        "rhat": diagnostics.rhat,
    }
    return pd.DataFrame(columns, index=pd.Index(names, name="parameter"))
