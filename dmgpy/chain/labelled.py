"""Matrices that users bring, checked and put in the model's order by their names."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pandas as pd

from dmgpy.covariance.matrices import standardized, symmetrized
from dmgpy.data import column_names, matrix_values, place
from dmgpy.errors import InputError, Place, listing

ROUNDING = 1e-6
"""How far from symmetric a saved matrix may be, relative to its diagonal."""
SINGULAR = 1e-13


@contextmanager
def solvable() -> Iterator[None]:
    """Report a matrix that rounding has left singular, or an overflow, as the bad input that it is."""
    try:
        with np.errstate(over="raise", invalid="raise", divide="raise"):
            yield
    except (np.linalg.LinAlgError, FloatingPointError, OverflowError) as error:
        cause = "the problem is singular to working precision"
        remedy = "Remove nearly collinear columns, centre those far from 0, or make the prior less extreme"
        raise InputError(cause, remedy) from error


def matched_by_name(
    matrix: pd.DataFrame, rows: Sequence[str], columns: Sequence[str], what: str, mirror: bool = False
) -> np.ndarray:
    """The entries of `what`, which must have just these rows and columns. `mirror` fills empty ones by symmetry."""
    found_rows, found_columns = column_names(matrix.T), column_names(matrix)
    for side, found, wanted in (("rows", found_rows, rows), ("columns", found_columns, columns)):
        if sorted(found) == sorted(wanted):
            continue
        faults = {
            "lack": [name for name in wanted if name not in found],
            "include": [name for name in found if name not in wanted],
            "repeat": [name for name, count in Counter(found).items() if count > 1],
        }
        cause = f"the {side} of {what} " + " and ".join(
            f"{verb} {listing(names)}" for verb, names in faults.items() if names
        )
        transposed = sorted(found_columns) == sorted(rows) and sorted(found_rows) == sorted(columns)
        remedy = "Swap its rows and columns" if transposed else f"Give it the {side} {listing(wanted)}"
        raise InputError(cause, remedy, _where(matrix))
    values = matrix_values(matrix, columns)[[found_rows.index(name) for name in rows]]
    if mirror:
        values = np.where(np.isnan(values), values.T, values)
    if len(empty := np.argwhere(np.isnan(values))):
        i, j = empty[0]
        raise InputError(f"the entry of {what} for {rows[i]} and {columns[j]} is empty", "Fill it in", _where(matrix))
    return values


def _where(matrix: pd.DataFrame) -> Place | None:
    return place(matrix) if "source" in matrix.attrs else None


def as_positive_definite(
    given: float | pd.DataFrame, names: Sequence[str], what: str, zero_rows: bool = False
) -> np.ndarray:
    """A symmetric positive definite matrix; a number stands for that multiple of the identity.

    One triangle is enough. With `zero_rows`, some variables may have nothing but zeros.
    """
    if not isinstance(given, pd.DataFrame):
        if not (1e-100 <= given <= 1e100 or (zero_rows and given == 0)):
            raise InputError(f"{what} is {given:g}", "Give a positive number, from 1e-100 to 1e100")
        return given * np.eye(len(names))
    matrix = matched_by_name(given, names, names, what, mirror=True)
    kept = np.flatnonzero(matrix.any(axis=0) | matrix.any(axis=1)) if zero_rows else np.arange(len(names))
    part, remedy = matrix[np.ix_(kept, kept)], "Check its entries, and that they were saved with enough digits"
    if len(not_positive := np.flatnonzero(part.diagonal() <= 0)):
        i = not_positive[0]
        cause = f"{what} is not positive definite: its diagonal has {part[i, i]:g} for {names[kept[i]]}"
        raise InputError(cause, remedy, _where(given))
    part = standardized(part)[0]
    if len(asymmetric := np.argwhere(np.abs(part - part.T) > ROUNDING)):
        i, j = kept[asymmetric[0]]
        cause = f"{what} is not symmetric: {matrix[i, j]:g} and {matrix[j, i]:g} stand for {names[i]} and {names[j]}"
        raise InputError(cause, "Make the two equal", _where(given))
    if len(kept) and (least := np.linalg.eigvalsh(symmetrized(part))[0]) < SINGULAR:
        cause = f"{what} is not positive definite: scaled to a unit diagonal, it has the eigenvalue {least:.3g}"
        raise InputError(cause, remedy, _where(given))
    return symmetrized(matrix)
