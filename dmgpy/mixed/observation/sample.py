"""A table as numbers, and its sample moments."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dmgpy.data import numeric_values, place
from dmgpy.data.categories import level_codes, ordinal_levels
from dmgpy.data.missing import MissingCodes
from dmgpy.errors import InputError
from dmgpy.mixed.model.covariates import Covariates
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.parameters import without_block
from dmgpy.mixed.model.specification import Specification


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
    ranked: tuple[str, ...] = ()
    """The columns of which only the order counts. They are coded as their values."""

    @property
    def written(self) -> list[str]:
        """The columns' names in a table."""
        return [without_block(name, self.block) for name in self.columns]

    @property
    def dtypes(self) -> list[type]:
        """For each column, the type of number that holds its coded values."""
        return [np.int16 if name in self.levels else np.float64 for name in self.columns]

    def values(self, frame: pd.DataFrame, training: np.ndarray | None = None, *, is_new: bool = False) -> np.ndarray:
        """From a table whose covariates are dummies. New rows may have a constant or empty column, and are screened
        for missing-value codes together with the `training` values."""
        written, products = self.written, self.covariates.coded_products
        continuous = [k for k, name in enumerate(self.columns) if name not in self.levels]
        continuous = [k for k in continuous if written[k] not in products]
        names, training = [written[k] for k in continuous], None if training is None else training[:, continuous]
        numbers = numeric_values(frame, names, missing=True, constant=is_new, training=training)
        if not (self.levels or products):
            return numbers
        values = np.empty((len(frame), len(self.columns)))
        values[:, continuous] = numbers
        for name, levels in self.levels.items():
            codes = level_codes(frame, without_block(name, self.block), levels)
            values[:, self.columns.index(name)] = np.where(codes < 0, np.nan, codes)
        for name, factors in products.items():
            values[:, written.index(name)] = values[:, [written.index(factor) for factor in factors]].prod(axis=1)
        return values


def choose_levels(specification: Specification, frame: pd.DataFrame, warnings: list[str]) -> dict[str, list[str]]:
    """Each ordinal column's levels that occur. Where thresholds are fixed or tied, their numbers must not depend on
    which levels are empty: a column then has all those declared, or all those of the columns that share its scale."""
    order, written = specification.threshold_order, specification.written_name
    declared = {written(name): levels for name, levels in specification.ordinal.items()}
    ranked = set(map(written, specification.ranked))
    constrained = set(map(written, order.constrained))
    levels = {
        name: list(given)
        if given and name in constrained
        else ordinal_levels(frame, name, given, [] if name in constrained else warnings)
        for name, given in declared.items()
        if name not in ranked
    }
    levels |= {name: [] for name in ranked}
    for names in (list(map(written, scale)) for scale in order.scales):
        widest = max(names, key=lambda name: len(levels[name]))
        for name in (name for name in names if not declared[name]):
            if set(levels[name]) <= set(levels[widest]):
                levels[name] = levels[widest]
            elif set(levels[name]) & set(levels[widest]):
                lists = f"{name} has the levels {', '.join(levels[name])} and {widest} has {', '.join(levels[widest])}"
                remedy = f"List all the levels of each, with empty ones, as in `ordinal {name} = 1 < 2 < 3 < 4`"
                raise InputError(
                    f"{lists}, so it is unclear which thresholds are tied", remedy, place(frame, column=name)
                )
    return levels


def sample_moments(values: np.ndarray, ordinal: Sequence[int] = (), weights: np.ndarray | None = None) -> Moments:
    """Missing values count as their column's mean, and the `ordinal` columns as their normal scores."""
    missing, scores = np.isnan(values), values.copy()
    weight = 1.0 if weights is None else float(weights.mean())
    shares = np.ones(len(values)) if weights is None else weights / weight
    for column in ordinal:
        observed = ~missing[:, column]
        scores[observed, column] = normal_scores(values[observed, column].astype(int), weights=shares[observed])[0]
    pairs = pair_counts(values) if missing.any() else None
    if pairs is None:  # which spares most passes over a large table
        counts = totals = len(scores)
        mean = shares @ scores / totals
        scores -= mean
    else:
        counts, totals = len(scores) - missing.sum(axis=0), shares @ ~missing
        mean = shares @ np.where(missing, 0.0, scores) / totals
        scores = np.where(missing, 0.0, scores - mean)
    if weights is not None:
        scores *= np.sqrt(shares)[:, None]
    scatter = scores.T @ scores
    root = np.sqrt(scatter.diagonal())
    sd, correlation = root / np.sqrt(totals / counts * (counts - 1)), scatter / root / root[:, None]
    sufficient = pairs is None and not ordinal
    return Moments(len(values), mean, sd, correlation, sufficient=sufficient, pair_counts=pairs, weight=weight)


def listwise_covariance(values: np.ndarray) -> tuple[int, np.ndarray]:
    """The number of complete rows and their covariance; or 0 and the identity, if they can show no collinearity."""
    rows = values[~np.isnan(values).any(axis=1)]
    if len(rows) > 2 and rows.shape[1] > 1 and np.ptp(rows, axis=0).all():
        return len(rows), np.cov(rows.T)
    return 0, np.eye(values.shape[1])


def pair_counts(values: np.ndarray) -> np.ndarray:
    """How many rows have both columns of each pair."""
    observed = (~np.isnan(values)).astype(np.float32)
    return observed.T @ observed


def normal_scores(
    codes: np.ndarray, n_levels: int = 0, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Standard normal values at the middle of each value's level, and the thresholds that give the levels' shares.

    An empty level counts as half a value.
    """
    from scipy.special import ndtri  # slow to import, and `check` needs it for nothing else

    counts = np.bincount(codes, weights, n_levels).clip(0.5)
    shares = counts / counts.sum()
    below = np.cumsum(shares)
    return ndtri(below - shares / 2)[codes], ndtri(below[:-1])


def shape(column: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The skewness and the excess kurtosis of a column's observed values."""
    shown = ~np.isnan(column)
    column, shares = column[shown], weights[shown] / weights[shown].sum()
    centred = column - shares @ column
    squares = centred * centred
    variance = shares @ squares
    return shares @ (squares * centred) / variance**1.5, shares @ (squares * squares) / variance**2 - 3


def standardized(moments: Moments, means: np.ndarray, covariances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Implied moments in the sample's standard units. A sample that has no means has none to miss, so they are 0."""
    shifts = (means - moments.mean) / moments.sd if moments.has_means else np.zeros_like(means)
    return shifts, covariances / moments.sd / moments.sd[:, None]
