"""A table as numbers, and its sample moments."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dmgpy.categories import level_codes
from dmgpy.data import numeric_values
from dmgpy.missing_codes import MissingCodes
from dmgpy.mixed.model.covariates import Covariates
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.parameters import without_block


@dataclass(frozen=True)
class Coding:
    """How a table becomes numbers: its `columns` in order, with NaN for a missing value and, for an ordinal one, its
    position in `levels`. `covariates` and `missing_codes` are those of the training rows."""

    columns: list[str]
    levels: dict[str, list[str]]
    covariates: Covariates
    missing_codes: MissingCodes
    block: str = ""
    """The block whose variables `columns` and `levels` name."""

    @property
    def written(self) -> list[str]:
        """The columns' names in a table."""
        return [without_block(name, self.block) for name in self.columns]

    def values(self, frame: pd.DataFrame, training: np.ndarray | None = None, *, is_new: bool = False) -> np.ndarray:
        """From a table whose covariates are dummies. New rows may have a constant or empty column, and are screened
        for missing-value codes together with the `training` values."""
        written = self.written
        continuous = [k for k, name in enumerate(self.columns) if name not in self.levels]
        names, training = [written[k] for k in continuous], None if training is None else training[:, continuous]
        numbers = numeric_values(frame, names, missing=True, constant=is_new, training=training)
        if not self.levels:
            return numbers
        values = np.empty((len(frame), len(self.columns)))
        values[:, continuous] = numbers
        for name, levels in self.levels.items():
            codes = level_codes(frame, without_block(name, self.block), levels)
            values[:, self.columns.index(name)] = np.where(codes < 0, np.nan, codes)
        return values


def sample_moments(values: np.ndarray, ordinal: Sequence[int] = ()) -> Moments:
    """Missing values count as their column's mean, and the `ordinal` columns as their normal scores."""
    missing, scores = np.isnan(values), values.copy()
    for column in ordinal:
        observed = ~missing[:, column]
        scores[observed, column] = normal_scores(values[observed, column].astype(int))[0]
    pairs = pair_counts(values) if missing.any() else None
    if pairs is None:  # which spares most passes over a large table
        counts, mean = len(scores), np.ones(len(scores)) @ scores / len(scores)
        scores -= mean
    else:
        counts, mean = len(scores) - missing.sum(axis=0), np.nanmean(scores, axis=0)
        scores = np.where(missing, 0.0, scores - mean)
    scatter = scores.T @ scores
    root = np.sqrt(scatter.diagonal())
    sd, correlation = root / np.sqrt(counts - 1), scatter / root / root[:, None]
    return Moments(len(values), mean, sd, correlation, sufficient=pairs is None and not ordinal, pair_counts=pairs)


def pair_counts(values: np.ndarray) -> np.ndarray:
    """How many rows have both columns of each pair."""
    observed = (~np.isnan(values)).astype(np.float32)
    return observed.T @ observed


def normal_scores(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Standard normal values at the middle of each value's level, and the thresholds that give the levels' shares."""
    from scipy.special import ndtri  # slow to import, and `check` needs it for nothing else

    shares = np.bincount(codes) / len(codes)
    below = np.cumsum(shares)
    return ndtri(below - shares / 2)[codes], ndtri(below[:-1])


def standardized(moments: Moments, means: np.ndarray, covariances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Implied moments in the sample's standard units. A sample that has no means has none to miss, so they are 0."""
    shifts = (means - moments.mean) / moments.sd if moments.has_means else np.zeros_like(means)
    return shifts, covariances / moments.sd / moments.sd[:, None]
