"""A covariance or correlation matrix in place of the rows, and how to recognise one."""

import re
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from dmgpy.data.collinearity import collinear_columns
from dmgpy.data.columns import ROW_NAME_HEADERS, column_name, column_names, place
from dmgpy.data.frames import as_frame
from dmgpy.data.numeric import matrix_values, mostly_numbers
from dmgpy.errors import InputError, Place, listing

_SUMMARIES = {
    "SD": re.compile(r"(?i)s\.?d\.?s?|std|(st|std|standard)[._ ]*dev(iations?|s|\.)?"),
    "MEAN": re.compile(r"(?i)m|means?"),
    "N": re.compile(r"(?i)n"),
}


@dataclass(frozen=True, eq=False)
class CovarianceData:
    """A sample covariance matrix, in place of the rows.

    Parameters
    ----------
    matrix : DataFrame
        Covariances with the divisor n - 1, or correlations and a row `SD`. It may have a row `MEAN`. One triangle is
        enough, and row names are optional.
    n : int
        The number of rows behind the matrix.
    mean : Series, optional
        The means by name, if the matrix has no row of them.
    """

    matrix: pd.DataFrame
    n: int
    mean: pd.Series | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "matrix", as_frame(self.matrix))
        where = place(self.matrix)
        if not isinstance(self.n, Real) or self.n % 1 != 0 or self.n < 2:
            raise InputError(f"n is {self.n}", "Give the number of rows behind the matrix, 2 or more", where)
        square, summaries = split_summaries(self.matrix)
        matrix = _symmetric(square)
        if "SD" in summaries:
            matrix = _scaled(matrix, _by_variable(summaries["SD"], matrix, "SD"))
        mean = summaries.get("MEAN") if self.mean is None else self.mean
        if mean is not None:
            object.__setattr__(self, "mean", _by_variable(mean, matrix, "mean"))
        _check_rank(matrix, int(self.n), where)
        object.__setattr__(self, "matrix", matrix)
        object.__setattr__(self, "n", int(self.n))

    @property
    def columns(self) -> pd.Index:
        return self.matrix.columns

    @property
    def index(self) -> pd.Index:
        return self.matrix.index

    @property
    def attrs(self) -> dict:
        return self.matrix.attrs


def matrix_without_n(where: Place) -> InputError:
    remedy = "Give the number of rows behind it with --n, or in Python as CovarianceData(matrix, n)"
    return InputError("the table is a covariance or correlation matrix, and not rows of data", remedy, where)


def holds_covariances(frame: pd.DataFrame) -> bool:
    """Whether a table is a covariance or correlation matrix: its rows have its columns' names, or it is symmetric."""
    if len(frame) < 2 or abs(len(frame) - frame.shape[1]) > len(_SUMMARIES) + 1:
        return False
    if frame.shape[1] and (column_names(frame)[0] in ROW_NAME_HEADERS or not mostly_numbers(frame.iloc[:, 0])):
        frame = frame.iloc[:, 1:].set_axis(frame.iloc[:, 0].astype(str))
    square, _ = split_summaries(frame)
    if square.shape[0] != square.shape[1] or not all(dtype.kind in "iuf" for dtype in square.dtypes):
        return False
    if sorted(map(column_name, square.index)) == sorted(column_names(square)) and square.index.dtype.kind == "O":
        return True
    return len(square) > 2 and is_covariance(square.to_numpy(dtype=float, na_value=np.nan))


def is_covariance(square: np.ndarray) -> bool:
    """Whether a square table, or its one filled triangle, is symmetric and holds correlations within their bounds."""
    full = np.where(np.isnan(square), square.T, square)
    if not np.isfinite(full).all() or full.diagonal().min() <= 0:
        return False
    scale = np.sqrt(full.diagonal())
    correlation = full / scale / scale[:, None]
    is_diagonal = np.count_nonzero(full) == len(full)  # As a design that varies one factor at a time is.
    return not is_diagonal and np.allclose(correlation, correlation.T, atol=0.011) and np.abs(correlation).max() < 1.001


def summary_kind(label: object) -> str | None:
    """Which of SD, MEAN and N the label of a matrix's row or column spells, if any."""
    return next((kind for kind, pattern in _SUMMARIES.items() if pattern.fullmatch(str(label).strip())), None)


def split_summaries(frame: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, pd.Series]]:
    """A matrix without its rows or columns of SDs, means and counts, and those by kind. A variable may be called M."""
    rows, columns = [column_name(label) for label in frame.index], column_names(frame)
    extra_rows = {kind: k for k, name in enumerate(rows) if (kind := summary_kind(name)) and name not in columns}
    extra_columns = {kind: k for k, name in enumerate(columns) if (kind := summary_kind(name)) and name not in rows}
    if len(rows) - len(extra_rows) == len(columns):
        extra_columns = {}
    kept_rows = np.delete(np.arange(len(rows)), list(extra_rows.values()))
    kept_columns = np.delete(np.arange(len(columns)), list(extra_columns.values()))
    summaries = {kind: frame.iloc[k, kept_columns] for kind, k in extra_rows.items()}
    summaries |= {kind: frame.iloc[kept_rows, k] for kind, k in extra_columns.items()}
    return frame.iloc[kept_rows, kept_columns], summaries


def _by_variable(given: Any, matrix: pd.DataFrame, what: str) -> pd.Series:
    """A number for each of the matrix's variables: by name or, from a plain list, in their order."""
    numbers = pd.to_numeric(pd.Series(given), errors="coerce").astype(float)
    if numbers.index.dtype.kind == "i" and len(numbers) == len(matrix):
        numbers = numbers.set_axis(matrix.columns)
    numbers = numbers.rename(index=column_name).reindex(matrix.columns).rename(None)
    if len(lacking := numbers.index[~np.isfinite(numbers)]):
        raise InputError(f"the {what} of {lacking[0]} is missing, or is no number", "Fill it in", place(matrix))
    return numbers


def _scaled(matrix: pd.DataFrame, sd: pd.Series) -> pd.DataFrame:
    """Covariances, from correlations and standard deviations. Covariances that agree with them stay as they are."""
    if len(not_positive := sd.index[sd <= 0]):
        name = not_positive[0]
        raise InputError(f"the SD of {name} is {sd[name]:g}", "Correct it, or remove the variable", place(matrix))
    diagonal = np.diag(matrix)
    if np.allclose(diagonal, 1):
        covariances = matrix * np.outer(sd, sd)
        covariances.attrs = matrix.attrs
        return covariances
    if len(differing := sd.index[~np.isclose(np.sqrt(diagonal), sd, rtol=0.02)]):
        name = differing[0]
        cause = f"{name} has {matrix.loc[name, name]:g} on the diagonal, which is neither 1 nor the square of its SD"
        raise InputError(cause, "Give correlations with 1 on the diagonal, or remove the SDs", place(matrix))
    return matrix


def _symmetric(frame: pd.DataFrame) -> pd.DataFrame:
    """The full matrix, with its rows in the order of its columns."""
    names, where = column_names(frame), place(frame)
    if not names or len(frame) != len(names):
        cause = f"the covariance matrix has {len(frame)} rows and {len(names)} columns"
        if extra := [label for label in frame.index if isinstance(label, str) and column_name(label) not in names]:
            cause += f", and no column for {listing(extra, most=3)}"
        remedy = "Give a square matrix, with any further rows called SD and MEAN, or give the table of rows without n"
        raise InputError(cause, remedy, where)
    values = matrix_values(frame, names)
    rows = [column_name(label) for label in frame.index]
    if sorted(rows) == sorted(names):
        values = values[pd.Index(rows).get_indexer(pd.Index(names))]
    elif not all(row.isdigit() for row in rows):
        cause = f"the matrix's row and column names differ in {listing(sorted(set(rows) ^ set(names)))}"
        raise InputError(cause, "Give its rows and columns the same names", where)
    values = np.where(np.isnan(values), values.T, values)
    if len(empty := np.argwhere(np.isnan(values))):
        i, j = empty[0]
        what = f"variance of {names[i]}" if i == j else f"covariance of {names[i]} and {names[j]}"
        raise InputError(f"the {what} is missing", "Fill it in", where)
    if len(not_positive := np.flatnonzero(values.diagonal() <= 0)):
        i = not_positive[0]
        raise InputError(f"the variance of {names[i]} is {values[i, i]:g}", "Correct it, or remove the variable", where)
    scale = np.sqrt(values.diagonal())
    if len(asymmetric := np.argwhere(np.abs(values - values.T) > 1e-6 * np.outer(scale, scale))):
        i, j = asymmetric[0]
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
        remedy = "Check n. If the matrix is a model's estimate, such as `learn` writes, give the table of rows instead"
        raise InputError(f"the matrix has rank {rank}, but {n} rows give {n - 1} at most", remedy, where)
