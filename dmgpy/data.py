"""The data as engines take it: columns found by name and checked, with the place of whatever is wrong."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TypeAlias

import numpy as np
import pandas as pd

from dmgpy.errors import InputError, Place, listing
from dmgpy.spelling import suggestion

ROW_NAMES = "(row names)"
"""What a table's first column is called when its header gives it no name."""

STRAY_POINT = " (in a table of decimal commas)"
"""Appended to a cell such as 1.234 in such a table, which would otherwise pass for a plain number."""

_ROW_NAME_HEADERS = (ROW_NAMES, "", "Unnamed: 0")
_LOOKS_NUMERIC = re.compile(r"(?i)[-+−–(<>$€£\s]{0,4}(?:[.,]?\d[\d.,'’\s]*(?:e[-+]?\d+)?|inf(?:inity)?)[%)$€£]?")
_COLLINEAR = 1e-12  # The share of a column's variance that may be left by rounding alone.


@dataclass(frozen=True, eq=False)
class CovarianceData:
    """A sample covariance matrix (divisor n - 1) of `n` rows. One triangle is enough, and row names are optional."""

    matrix: pd.DataFrame
    n: int

    def __post_init__(self) -> None:
        where = place(self.matrix)
        if not isinstance(self.n, Real) or self.n % 1 != 0 or self.n < 2:
            raise InputError(f"n is {self.n}", "Give the number of rows behind the matrix, 2 or more", where)
        matrix = _symmetric(self.matrix)
        _check_rank(matrix, int(self.n), where)
        object.__setattr__(self, "matrix", matrix)
        object.__setattr__(self, "n", int(self.n))

    @property
    def columns(self) -> pd.Index:
        return self.matrix.columns


Data: TypeAlias = pd.DataFrame | CovarianceData


def _symmetric(frame: pd.DataFrame) -> pd.DataFrame:
    """The full matrix, with its rows in the order of its columns."""
    names, where = column_names(frame), place(frame)
    if not names or len(frame) != len(names):
        cause = f"the covariance matrix has {len(frame)} rows and {len(names)} columns"
        raise InputError(cause, "Give a square matrix, or give the table of rows without n", where)
    values = numeric_values(frame, names, missing=True, constant=True)
    rows = [_name(label) for label in frame.index]
    if sorted(rows) == sorted(names):
        values = values[pd.Index(rows).get_indexer(pd.Index(names))]
    elif not all(row.isdigit() for row in rows):
        cause = f"the matrix's row and column names differ in {listing(sorted(set(rows) ^ set(names)))}"
        raise InputError(cause, "Give its rows and columns the same names", where)
    values = np.where(np.isnan(values), values.T, values)
    for i, j in np.argwhere(np.isnan(values))[:1]:
        what = f"variance of {names[i]}" if i == j else f"covariance of {names[i]} and {names[j]}"
        raise InputError(f"the {what} is missing", "Fill it in", where)
    for i in np.flatnonzero(values.diagonal() <= 0)[:1]:
        raise InputError(f"the variance of {names[i]} is {values[i, i]:g}", "Correct it, or remove the variable", where)
    scale = np.sqrt(values.diagonal())
    for i, j in np.argwhere(np.abs(values - values.T) > 1e-6 * np.outer(scale, scale))[:1]:
        cause = f"the matrix is not symmetric: {names[i]} and {names[j]} have {values[i, j]:g} and {values[j, i]:g}"
        raise InputError(cause, "Correct one of the two, or leave the upper triangle empty", where)
    matrix = pd.DataFrame((values + values.T) / 2, index=names, columns=names)
    matrix.attrs.update(frame.attrs)
    return matrix


def _check_rank(matrix: pd.DataFrame, n: int, where: Place) -> None:
    scale = np.sqrt(np.diag(matrix))
    eigenvalues = np.linalg.eigvalsh(matrix.to_numpy() / np.outer(scale, scale))
    rounding = 1e-8 * eigenvalues[-1]
    culprits = collinear_columns(matrix.to_numpy(), list(matrix.columns))
    if eigenvalues[0] < -rounding:
        cause = f"the matrix is not positive definite: no data has these covariances among {listing(culprits)}"
        raise InputError(cause, "Check them for a slip, or give more digits", where)
    if culprits and n > len(matrix):
        raise InputError(f"the matrix is singular: {listing(culprits)} are collinear", "Remove one of them", where)
    if (rank := int((eigenvalues > rounding).sum())) >= n:
        raise InputError(f"the matrix has rank {rank}, but {n} rows give {n - 1} at most", "Check n", where)


def place(frame: Data, row_position: int | None = None, column: str | None = None) -> Place:
    """Where a row or cell stands: by its line, in a table that was read from a file, and else by its row's label."""
    table = frame.matrix if isinstance(frame, CovarianceData) else frame
    source = table.attrs.get("source", "data")
    if row_position is None:
        return Place(source, None, column)
    label = table.index[row_position]
    if "source" in table.attrs and table.index.name == "line":
        return Place(source, int(label), column)
    return Place(f"{source}, row {label}", None, column)


def _name(label: object) -> str:
    return unicodedata.normalize("NFC", str(label))


def column_names(data: Data) -> list[str]:
    """The columns as a graph spells them: as text, with accents composed."""
    return [_name(label) for label in data.columns]


def select_columns(frame: pd.DataFrame, names: Iterable[str]) -> list[pd.Series]:
    """The columns with these names, each of which must be there once."""
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(column_names(frame)):
        positions.setdefault(name, []).append(position)
    columns = []
    for name in map(_name, names):
        if name not in positions:
            raise _no_column(name, list(positions), place(frame))
        if len(positions[name]) > 1:
            raise InputError(f"several columns are called {name}", "Give each its own name", place(frame))
        columns.append(frame.iloc[:, positions[name][0]])
    return columns


def _no_column(name: str, columns: Sequence[str], where: Place | None = None) -> InputError:
    near = suggestion(name, columns)
    remedy = f"The nearest is {near}" if near else f"The columns are {listing(columns)}"
    return InputError(f"there is no column {name}", remedy, where)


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


def numeric_columns(data: Data) -> list[str]:
    """The columns of numbers, without row names. One with a stray word counts, so that using it reports the word."""
    names = column_names(data)
    if isinstance(data, CovarianceData):
        return names
    return [
        name
        for position, (name, dtype) in enumerate(zip(names, data.dtypes, strict=True))
        if name not in _ROW_NAME_HEADERS and (dtype.kind in "biuf" or mostly_numbers(data.iloc[:, position]))
    ]


def numeric_values(
    frame: pd.DataFrame, names: Sequence[str], *, missing: bool = False, constant: bool = False
) -> np.ndarray:
    """The named columns as a new (rows, columns) array of floats.

    `missing` allows NaN cells, and `constant` a column with a single value. With both, a column may be wholly missing,
    as in rows to be predicted.
    """
    columns = select_columns(frame, names)
    if len(frame) == 0:
        raise InputError("the table has no rows", "Give it data under its header", place(frame))
    values = np.empty((len(names), len(frame)))
    for name, column, numbers in zip(names, columns, values, strict=True):
        numbers[:] = _floats(frame, name, column)
        gaps = np.isnan(numbers)
        for row in np.flatnonzero(np.abs(numbers) > 1e150)[:1].tolist():
            cause = "the value is infinite" if np.isinf(numbers[row]) else f"{numbers[row]:g} is too large to square"
            raise InputError(cause, "Correct it, or write NA if it is missing", place(frame, row, name))
        if gaps.all() and not (missing and constant):
            raise InputError("the column is wholly missing", "Leave it out of the model", place(frame, None, name))
        if gaps.any() and not missing:
            cause = f"the cell is missing ({gaps.sum():,} in this column), and this analysis needs complete rows"
            remedy = "Remove the incomplete rows or the column, or use `gibbs`, which handles missing cells"
            raise InputError(cause, remedy, place(frame, int(gaps.argmax()), name))
        if not constant and (least := np.nanmin(numbers)) == np.nanmax(numbers):
            if len(frame) == 1:
                raise InputError("the table has one row, so no column varies", "Give two rows or more", place(frame))
            cause = f"the column is constant: every value is {least:g}"
            raise InputError(cause, "Leave it out of the model", place(frame, None, name))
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
        return f"{cell!r} is not a number", "Correct it, or write NA if it is missing"
    return f"the column holds text, such as {cell!r}", "Code it as numbers, or leave it out of the model"


def expand_columns(spec: str | Sequence[str] | None, columns: Iterable[object]) -> list[str]:
    """The columns that "A,B" or a range such as "Q1:Q9" names, once each. A column's own name is never split."""
    names = [_name(column) for column in columns]
    position = {name: index for index, name in enumerate(names)}

    def expand(item: str) -> list[str]:
        for whole in (item, item.strip(), item.strip().strip('"')):
            if whole in position:
                return [whole]
        for separator in ",:":
            parts = re.findall(rf'(?:"[^"]*"|[^{separator}])+', item)
            if separator == "," and parts != [item]:
                return [name for part in parts if part.strip() for name in expand(part)]
            if separator == ":" and len(parts) == 2:
                first, last = (position[expand(part)[0]] for part in parts)
                if first > last:
                    cause = f"the range {item} is empty: {names[last]} comes before {names[first]} in the table"
                    raise InputError(cause, f"Write {names[last]}:{names[first]}")
                return names[first : last + 1]
        raise _no_column(item.strip(), names)

    items = [] if spec is None else [spec] if isinstance(spec, str) else spec
    return list(dict.fromkeys(name for item in items for name in expand(_name(item))))


def collinear_columns(scatter: np.ndarray, names: Sequence[str]) -> list[str]:
    """A minimal set of columns with an exact linear relation, or none, from their centred scatter or covariance.

    Gram-Schmidt on the correlations R: row k of `basis` combines columns 0..k into a residual of unit variance.
    The first residual with no variance gives the relation, which is unique since the earlier columns have none.
    """
    scatter = np.asarray(scatter, dtype=float)
    for constant in np.flatnonzero(scatter.diagonal() <= 0)[:1].tolist():
        return [names[constant]]
    scale = np.sqrt(scatter.diagonal())
    correlation = scatter / scale / scale[:, None]
    basis = np.zeros_like(correlation)
    for k in range(len(names)):
        projection = basis[:k, :k] @ correlation[k, :k]
        weights = np.append(-projection @ basis[:k, :k], 1.0)
        variance = 1.0 - projection @ projection
        if variance <= _COLLINEAR * (weights @ weights):
            return [names[i] for i in np.flatnonzero(weights**2 > _COLLINEAR * (weights @ weights)).tolist()]
        basis[k, : k + 1] = weights / np.sqrt(variance)
    return []
