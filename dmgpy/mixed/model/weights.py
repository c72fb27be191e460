"""Sampling weights: how many of the population each row stands for, up to a common factor."""

import numpy as np
import pandas as pd

from dmgpy.data import blank_codes, missing_codes, numeric_values, place
from dmgpy.data.missing import NONE
from dmgpy.errors import InputError


def read_weights(frame: pd.DataFrame, column: str) -> np.ndarray:
    """Each row's, as a share of the greatest. Any positive number is a real weight, and none is taken for a code."""
    (weights,) = numeric_values(blank_codes(frame, NONE), [column], missing=True, constant=True).T
    if (lacking := np.isnan(weights)).any():
        cause = f"the row has no weight ({lacking.sum():,} of {len(frame):,} rows have none)"
        remedy = "Fill in its weight, or write 0 to leave the row out"
        if missing_codes(frame).in_column(column):
            remedy += ". If its weight is among the missing-value codes, give those by column, as in age=999"
        raise InputError(cause, remedy, place(frame, int(lacking.argmax()), column))
    if (negative := weights < 0).any():
        row = int(negative.argmax())
        cause = f"the weight is {weights[row]:g}, and none may be negative ({negative.sum():,} of {len(frame):,} are)"
        raise InputError(cause, "Correct it, or write 0 to leave the row out", place(frame, row, column))
    if not weights.any():
        raise InputError("every weight is 0", "Name the column of sampling weights", place(frame, None, column))
    return weights / weights.max()


def weighted_correlations(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of each pair of columns, in the rows that have both. NaN where one of them does not vary there."""
    shown = ~np.isnan(values)
    x, w = np.where(shown, values - np.nanmean(values, axis=0), 0.0), shown * weights[:, None]
    with np.errstate(all="ignore"):
        totals = shown.T @ w
        means = x.T @ w / totals
        sd = np.sqrt((x * x).T @ w / totals - means**2)
        return (x.T @ (x * w) / totals - means * means.T) / (sd * sd.T)
