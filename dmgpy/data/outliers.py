"""Gross outliers, and the warnings that name them. benchmarks/screening.py measures the rule's false alarms."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dmgpy.data.columns import column_names, place
from dmgpy.data.covariances import CovarianceData
from dmgpy.data.inputs import Data
from dmgpy.errors import listing

_MOST_OUTLIER_WARNINGS = 5


def data_warnings(data: Data, names: Sequence[str]) -> list[str]:
    """A warning for each of the named columns that has a gross outlier, with its line and what it moves."""
    if isinstance(data, CovarianceData):
        return []
    wanted = set(names)
    columns = {
        name: column.to_numpy(dtype=float, na_value=np.nan)
        for name, (_, column) in zip(column_names(data), data.items(), strict=True)
        if name in wanted and column.dtype.kind in "iuf"
    }
    outliers = {name: rows for name, numbers in columns.items() if len(rows := gross_outliers(numbers))}
    shown, others = list(outliers)[:_MOST_OUTLIER_WARNINGS], list(outliers)[_MOST_OUTLIER_WARNINGS:]
    warnings = [_outlier_warning(data, columns, name, outliers[name]) for name in shown]
    if others:
        warnings.append(f"There are gross outliers in {listing(others)} too.")
    return warnings


def _outlier_warning(frame: pd.DataFrame, columns: dict[str, np.ndarray], name: str, rows: np.ndarray) -> str:
    table = pd.DataFrame(columns)
    column, rest = table[name], table[name].drop(index=rows)
    subject, verb = f"{column[rows[0]]:g} is an outlier", "It moves"
    if len(rows) > 1:
        subject, verb = f"{column[rows[0]]:g} and {len(rows) - 1} more are outliers", "They move"
    moved = (
        f"the column's mean from {rest.mean():.4g} to {column.mean():.4g}, "
        f"its SD from {rest.std():.4g} to {column.std():.4g}"
    )
    with np.errstate(all="ignore"):
        before, after = (table.drop(columns=name).corrwith(values) for values in (rest, column))
    if len(change := (after - before).abs().dropna()):
        other = change.idxmax()
        moved += f", and its correlation with {other} from {before[other]:.2f} to {after[other]:.2f}"
    return (
        f"{place(frame, int(rows[0]), name)}: {subject}, where the other values run from {rest.min():g} to "
        f"{rest.max():g}. {verb} {moved}. If it is a slip, correct it or write NA."
    )


def gross_outliers(numbers: np.ndarray) -> np.ndarray:
    """The positions of up to ten values that lie far from all the others and inflate the variance by half or more.

    Far means 8 of the others' standard deviations from their mean, and twice as far as any of them.
    """
    is_missing = np.isnan(numbers)
    values = numbers[~is_missing] if is_missing.any() else numbers
    most, none = min(10, len(values) // 10), np.arange(0)
    if most == 0:
        return none
    deviations = values - values.mean()
    if max(deviations.max(), -deviations.min()) ** 2 < deviations @ deviations / (4 * most):
        return none
    distances = np.abs(values - np.median(values))
    order = np.argsort(-distances, kind="stable")
    farthest = distances[order[: most + 1]]
    for last in np.flatnonzero(farthest[:-1] > 2 * farthest[1:])[::-1]:
        rest = values[order[last + 1 :]]
        if abs(values[order[last]] - rest.mean()) > 8 * rest.std() and values.var() > 1.5 * rest.var() > 0:
            return np.flatnonzero(~is_missing)[order[: last + 1]]
    return none
