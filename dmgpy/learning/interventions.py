"""Rows from known interventions. In each, some variables were set from outside, which cuts the edges into them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from dmgpy.data import CovarianceData, Data, column_names, numeric_values, select_columns
from dmgpy.errors import InputError, listing
from dmgpy.learning.constraints import BACKWARD, BOTH, FORWARD, Constraints, conflict
from dmgpy.learning.inputs import LEAST_ROWS
from dmgpy.syntax.knowledge import Intervention


class Regimes(NamedTuple):
    """Groups of rows in which the same `targets` were set, with each group's share of all rows.

    `moments` are the group's sums of products of (x, 1), over the number of all rows. `slots` gives a variable that is
    ever set its place in the vector (x, 1, d) of `district_fit`, and the others -1.
    """

    targets: np.ndarray
    shares: np.ndarray
    moments: np.ndarray
    slots: np.ndarray


def no_regimes(size: int) -> Regimes:
    return Regimes(np.zeros((0, size), bool), np.zeros(0), np.zeros((0, size + 1, size + 1)), np.full(size, -1))


def regimes_of(rows: np.ndarray, was_set: np.ndarray) -> Regimes:
    """`rows` are standardised with the divisor n - 1, and `was_set` marks the values that an intervention set."""
    n, size = rows.shape
    extended = np.column_stack([rows * np.sqrt(n / (n - 1)), np.ones(n)])
    groups = [group for group in row_groups(was_set) if was_set[group[0]].any()]
    if not groups:
        return no_regimes(size)
    is_target = was_set.any(axis=0)
    return Regimes(
        targets=was_set[[group[0] for group in groups]],
        shares=np.array([len(group) / n for group in groups]),
        moments=np.array([extended[group].T @ extended[group] / n for group in groups]),
        slots=np.where(is_target, size + np.cumsum(is_target), -1),
    )


def row_groups(was_set: np.ndarray) -> list[np.ndarray]:
    """The positions of the rows in each regime."""
    return [np.asarray(rows) for rows in pd.DataFrame(was_set).groupby(list(range(was_set.shape[1]))).indices.values()]


def set_values(data: Data, lines: Sequence[Intervention], names: list[str]) -> np.ndarray:
    """Which values were set, in the rows that are not empty."""
    if isinstance(data, CovarianceData):
        cause = "interventions are told by rows, and the data are a covariance matrix"
        raise InputError(cause, "Give the rows, or remove the line", lines[0].place)
    was_set = np.zeros((len(data), len(names)), bool)
    for line in lines:
        if line.column not in column_names(data):
            remedy = f"Name the column that tells the interventions apart, of {listing(column_names(data))}"
            raise InputError(f"{line.column} is not a column of the data", remedy, line.place)
        if not (rows := _rows_of(data, line)).any():
            values = listing(map(str, select_columns(data, [line.column])[0].dropna().unique()))
            raise InputError(f"no row has {line.column} = {line.value}", f"Its values are {values}", line.place)
        was_set |= np.outer(rows, [name in line.names for name in names])
    was_set = was_set[~np.isnan(numeric_values(data, names, missing=True)).all(axis=1)]
    for name, count in zip(names, (~was_set).sum(axis=0), strict=True):
        if 0 < count < (least := len(names) + LEAST_ROWS):
            cause = f"{name} is left to its causes in only {count} rows, and finding them takes {least}"
            raise conflict(cause, [line for line in lines if name in line.names], "Add such rows, or remove them all")
    return was_set


def observational_rows(frame: pd.DataFrame, lines: Sequence[Intervention]) -> np.ndarray:
    """The rows that no line speaks of. A table without a line's column has none of that line's rows."""
    told = [_rows_of(frame, line) for line in lines if line.column in column_names(frame)]
    return ~np.any([np.zeros(len(frame), bool), *told], axis=0)


def without_causes(constraints: Constraints, always_set: np.ndarray, lines: Sequence[Intervention]) -> Constraints:
    """No edge may point at a variable that was set in every row."""
    allowed, names = constraints.allowed.copy(), constraints.names
    allowed[:, always_set, FORWARD] = allowed[always_set, :, BACKWARD] = False
    allowed[:, always_set, BOTH] = allowed[always_set, :, BOTH] = False
    for i, j in np.argwhere(~allowed.any(axis=2) & always_set[:, None]):
        cause = f"{names[i]} is set in every row, so no edge can point at it"
        raise conflict(cause, [*constraints.lines_on([(i, j)]), *(line for line in lines if names[i] in line.names)])
    return replace(constraints, allowed=allowed)


def _rows_of(frame: pd.DataFrame, line: Intervention) -> np.ndarray:
    """The value matches as text, or as a number: 1 is 1.0."""
    column = select_columns(frame, [line.column])[0]
    if column.dtype.kind == "b":
        return (column == (line.value.lower() in ("true", "1"))).to_numpy(bool, na_value=False)
    if column.dtype.kind in "iuf":
        return (column == pd.to_numeric(line.value, errors="coerce")).to_numpy(bool, na_value=False)
    return (column.astype(str).str.normalize("NFC") == line.value).to_numpy(bool, na_value=False)
