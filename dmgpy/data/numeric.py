"""Columns as arrays of floats, or the reason why a cell is no number."""

import re
from collections.abc import Sequence
from numbers import Real

import numpy as np
import pandas as pd

from dmgpy.data.columns import place, select_columns
from dmgpy.data.missing import NONE, blank_codes
from dmgpy.data.suspected import check_codes
from dmgpy.errors import InputError

STRAY_POINT = " (in a table of decimal commas)"
"""Appended to a cell such as 1.234 in such a table, which would otherwise pass for a plain number."""
_LOOKS_NUMERIC = re.compile(r"(?i)[-+−–(<>$€£\s]{0,4}(?:[.,]?\d[\d.,'’\s]*(?:e[-+]?\d+)?|inf(?:inity)?)[%)$€£]?")


def mostly_numbers(column: pd.Series) -> bool:
    """Whether at least half of the filled cells, of up to 2,000 spread evenly, are numbers in some spelling."""
    if pd.api.types.is_numeric_dtype(column):
        return True
    cells = column.dropna()
    sample = cells.iloc[:: len(cells) // 2000 + 1].tolist()
    numbers = sum(isinstance(cell, Real | np.bool_) or _looks_numeric(str(cell)) for cell in sample)
    return 2 * numbers >= len(sample)


def _looks_numeric(text: str) -> bool:
    is_date = re.fullmatch(r"\d{1,4}\.\d\d?\.\d{2,4}", text)
    return (
        len(text) < 100 and not is_date and _LOOKS_NUMERIC.fullmatch(text.removesuffix(STRAY_POINT).strip()) is not None
    )


def matrix_values(frame: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """`numeric_values` for a matrix of parameters, in which any number is a real one and any cell may be empty."""
    return numeric_values(blank_codes(frame, NONE), names, missing=True, constant=True)


def numeric_values(
    frame: pd.DataFrame,
    names: Sequence[str],
    *,
    missing: bool = False,
    constant: bool = False,
    training: np.ndarray | None = None,
) -> np.ndarray:
    """The named columns as a new (rows, columns) array of floats. A value that looks like a missing code is refused.

    `missing` allows NaN cells, and `constant` a column with a single value. With both, a column may be wholly missing,
    as in rows to be predicted. Such rows may be too few to show a code, so they are judged together with `training`,
    the same columns of the rows that were fitted.
    """
    columns = select_columns(frame, names)
    if len(frame) == 0:
        raise InputError("the table has no rows", "Give it data under its header", place(frame))
    values = np.empty((len(names), len(frame)))
    for name, column, numbers in zip(names, columns, values, strict=True):
        numbers[:] = _floats(frame, name, column)
        is_missing = np.isnan(numbers)
        if len(huge := np.flatnonzero(np.abs(numbers) > 1e150)):
            row = int(huge[0])
            cause = "the value is infinite" if np.isinf(numbers[row]) else f"{numbers[row]:g} is too large to square"
            raise InputError(cause, "Correct it, or write NA if it is missing", place(frame, row, name))
        if is_missing.all() and not (missing and constant):
            raise InputError("the column is wholly missing", "Leave it out of the model", place(frame, None, name))
        if is_missing.any() and not missing:
            cause = f"the cell is missing ({is_missing.sum():,} in this column), and this analysis needs complete rows"
            remedy = "Remove the incomplete rows or the column, or use `gibbs`, which handles missing values"
            raise InputError(cause, remedy, place(frame, int(is_missing.argmax()), name))
        if not constant and (least := np.nanmin(numbers)) == np.nanmax(numbers):
            if len(frame) == 1:
                raise InputError("the table has one row, so no column varies", "Give two rows or more", place(frame))
            cause = f"the column is constant: every value is {least:g}"
            raise InputError(cause, "Leave it out of the model", place(frame, None, name))
    check_codes(frame, names, values if training is None else np.hstack([values, training.T]))
    return np.ascontiguousarray(values.T)


def _floats(frame: pd.DataFrame, name: str, column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=float, na_value=np.nan)
    if column.dtype.kind in "mMc":
        raise InputError(f"the column holds {column.dtype} values", "Convert it to numbers", place(frame, None, name))
    numbers = np.full(len(column), np.nan)
    filled = np.flatnonzero(column.notna()).tolist()
    for row, cell in zip(filled, column.iloc[filled].tolist(), strict=True):
        try:
            numbers[row] = float(cell.replace("_", "?") if isinstance(cell, str) else cell)  # Python would read 1_0.
        except (TypeError, ValueError, OverflowError):
            raise InputError(*_not_a_number(str(cell)[:60], column), place(frame, row, name)) from None
    return numbers


def _not_a_number(cell: str, column: pd.Series) -> tuple[str, str]:
    """The cause and the remedy."""
    plain = "Write plain numbers, with one decimal mark throughout and no thousands separators or units"
    if cell.endswith(STRAY_POINT):
        return f"{cell.removesuffix(STRAY_POINT)!r} is ambiguous: it has a point, in a table of decimal commas", plain
    if re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", cell):
        return f"{cell!r} is ambiguous: its mark may be for decimals or for thousands", plain
    if _looks_numeric(cell):
        return f"{cell!r} is not a plain number", plain
    if mostly_numbers(column):
        return (
            f"{cell!r} is not a number",
            "Correct it or, if it means missing, give it to --missing (in Python, missing=)",
        )
    return f"the column holds text, such as {cell!r}", "Code it as numbers, or leave it out of the model"
