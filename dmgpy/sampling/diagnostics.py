"""Summaries of draws with their Monte Carlo errors. Draws have the shape (chain, draw, quantity) throughout."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from dmgpy.errors import InputError

LEAST_DRAWS = 4


class Diagnostics:
    """Rank-normalised split R-hat, effective sample sizes (Vehtari and others, 2021) and standard errors.

    Each is computed on first use. It is NaN for a constant, with under four draws, and for R-hat with one chain.
    """

    def __init__(self, draws: np.ndarray) -> None:
        self.draws = draws
        self.varies = np.ptp(draws, axis=(0, 1)) > 0
        self.sd = np.where(self.varies, draws.std(axis=(0, 1)), 0.0)

    @cached_property
    def rhat(self) -> np.ndarray:
        return self._each("rhat") if len(self.draws) > 1 else np.full(len(self.sd), np.nan)

    @cached_property
    def ess_bulk(self) -> np.ndarray:
        return self._each("ess", method="bulk")

    @cached_property
    def ess_tail(self) -> np.ndarray:
        return self._each("ess", method="tail", prob=(0.05, 0.95))

    @cached_property
    def mcse(self) -> np.ndarray:
        """The Monte Carlo standard error of each mean."""
        return np.where(self.varies, self.sd * self._each("mcse", method="mean"), 0.0)

    @cached_property
    def mcse_sd(self) -> np.ndarray:
        """The Monte Carlo standard error of each standard deviation."""
        return np.where(self.varies, self.sd * self._each("mcse", method="sd"), 0.0)

    def _each(self, name: str, **options: object) -> np.ndarray:
        from arviz_stats.base import array_stats  # slow to import

        statistic: Callable = getattr(array_stats, name)
        values = np.full(len(self.sd), np.nan)
        if self.draws.shape[1] >= LEAST_DRAWS:
            with np.errstate(divide="ignore", invalid="ignore"):
                for k in np.flatnonzero(self.varies):
                    column = self.draws[:, :, k]
                    # In standard units: ArviZ takes a range under 1e-15 for a constant.
                    values[k] = statistic((column - column[0, 0]) / self.sd[k], **options)
        return values


def batches_of(draws: np.ndarray) -> list[np.ndarray]:
    """Up to 32 runs of successive draws, for the error of a mean whose terms are too many to keep."""
    return np.array_split(draws, min(32, len(draws)))


def batch_error(means: np.ndarray) -> np.ndarray:
    """The standard error of a mean, from its batches' means along the first axis."""
    return means.std(axis=0, ddof=1) / np.sqrt(len(means)) if len(means) > 1 else np.full(means.shape[1:], np.nan)


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"the intervals' level is {level:g}", "Give a number between 0 and 1, such as 0.95")


def summarize(diagnostics: Diagnostics, names: Sequence[str], level: float = 0.95) -> pd.DataFrame:
    """A row per quantity; `lower` and `upper` bound the central interval of probability `level`."""
    check_level(level)
    pooled = diagnostics.draws.reshape(-1, len(names))
    probabilities = {"q05": 0.05, "median": 0.5, "q95": 0.95, "lower": (1 - level) / 2, "upper": (1 + level) / 2}
    quantiles = np.quantile(pooled.T, list(probabilities.values()), axis=1)
    columns = {
        "mean": np.where(diagnostics.varies, pooled.mean(axis=0), pooled[0]),
        "mcse": diagnostics.mcse,
        "sd": diagnostics.sd,
        **dict(zip(probabilities, quantiles, strict=True)),
        "ess_bulk": diagnostics.ess_bulk,
        "ess_tail": diagnostics.ess_tail,
        "rhat": diagnostics.rhat,
    }
    return pd.DataFrame(columns, index=pd.Index(names, name="parameter"))
