"""The one door for tables and matrices in files, whose format is told by their content."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from dmgpy.data import (
    ROW_NAMES,
    CovarianceData,
    Missing,
    blank_codes,
    column_names,
    expand_columns,
    matrix_values,
    matrix_without_n,
    mostly_numbers,
    place,
    select_columns,
    split_summaries,
)
from dmgpy.data.covariances import is_covariance
from dmgpy.errors import InputError, Place, listing
from dmgpy.files.cells import as_written
from dmgpy.files.delimited import check_no_totals, parse_table, written_cells
from dmgpy.files.layout import check_same_names
from dmgpy.files.matrices import fill_triangle, headless_matrix, take_summaries
from dmgpy.files.names import Names, read_names
from dmgpy.files.statistical import is_statistical, read_statistical, without_blanks
from dmgpy.files.surveys import without_questions
from dmgpy.files.text import decode, read_bytes, read_start
from dmgpy.files.workbook import is_workbook, workbook_text
from dmgpy.mixed.model.multiblock.groups import group_rows

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".sav", ".dta", ".sas7bdat", ".rds", ".RData", ".parquet")

_MOST_MATRIX_LINES = 1000  # A longer table that cannot be read is not tried as a matrix.


def read_table(
    path: str | Path, *, names: Names = None, missing: Missing = None, as_text: str | Sequence[str] | None = ()
) -> pd.DataFrame:
    """Read a table from text, a workbook, or a file of SPSS, Stata, SAS, R or Parquet.

    Parameters
    ----------
    path : str or Path
        The file.
    names : str, Path or list of str, optional
        The names of the columns of a file that has no header: "A,B,C", a list, or a file that holds them.
    missing : str, number, list or dict, optional
        Codes for missing values: text as for `--missing`, numbers, or a dict of either by column.
    as_text : str or list of str, optional
        Columns to keep exactly as they are written, such as ids.

    Returns
    -------
    DataFrame
        Indexed by the file's lines, or by its rows from 1, with its path in `attrs["source"]`. Row names are in the
        column "(row names)". A column that is not numbers throughout stays text; an analysis that uses it names the
        cell at fault.
    """
    header, source = read_names(names), _source(path)
    if is_statistical(read_start(path)):
        stored = _stored_table(path, header)
        frame = blank_codes(without_blanks(stored), missing)
        for name in expand_columns(as_text, frame.columns):
            frame[name] = as_written(stored[name])
        return frame
    text = without_questions(_table_text(path))
    frame = blank_codes(_text_table(text, source, header), missing)
    if kept := expand_columns(as_text, frame.columns):
        frame[kept] = written_cells(text, source, header).loc[frame.index, kept]
    return frame


def check_labels(frame: pd.DataFrame, column: str, path: Path, names: Names) -> None:
    """Refuse the labels of groups or clusters that differ in the file but were read as one number, as 1.1 and 1.10."""
    (numbers,) = select_columns(frame, [column])
    if numbers.dtype.kind != "f" or not ((numbers % 1 > 0) | (numbers.abs() >= 2**53)).any():
        return
    cells = read_table(path, names=names, as_text=[column])[column].str.strip()
    firsts = cells.groupby(numbers).transform("first")
    if len(merged := np.flatnonzero(numbers.notna() & (cells != firsts))):
        row = int(merged[0])
        cause = f"{firsts.iloc[row]} and {cells.iloc[row]} are written differently, but are read as one number"
        remedy = "Spell them alike if they are one label, and otherwise put a letter before each label in the column"
        raise InputError(cause, remedy, place(frame, row, column))


def read_covariance(path: str | Path, n: int, *, names: Names = None) -> CovarianceData:
    """Read a covariance matrix, or correlations with a row `SD`. It may have a row `MEAN`.

    Parameters
    ----------
    path : str or Path
        The file.
    n : int
        The number of rows behind the matrix.
    names : str, Path or list of str, optional
        The names of the variables, if the file has none.

    Returns
    -------
    CovarianceData
    """
    return CovarianceData(read_matrix(path, names=names), n)


def read_covariances(
    path: str | Path, column: str, sizes: Sequence[int], *, names: Names = None
) -> dict[str, CovarianceData]:
    """A matrix for each group, one under another, with the group's name in `column`. Each has its entry of `sizes`."""
    header, is_stored = read_names(names), is_statistical(read_start(path))
    frame = _stored_table(path, header) if is_stored else parse_table(_table_text(path), _source(path), header)
    groups = group_rows(frame, column)
    if len(groups) != len(sizes):
        cause = f"--n gives {len(sizes)} sizes, but the file has the matrices of {listing(groups)}"
        raise InputError(cause, "Give one size for each, in that order", place(frame))
    rest = frame.loc[:, [name != column for name in column_names(frame)]]
    parts = (_labelled_matrix(rest.iloc[rows]) for rows in groups.values())
    return {group: CovarianceData(matrix, n) for group, matrix, n in zip(groups, parts, sizes, strict=True)}


def read_matrix(path: str | Path, *, names: Names = None) -> pd.DataFrame:
    """A matrix of floats, indexed by its row names, which a square one may omit. Cells left out are NaN."""
    header, source = read_names(names), _source(path)
    if is_statistical(read_start(path)):
        return _labelled_matrix(_stored_table(path, header))
    return _text_matrix(_table_text(path), source, header)


def _source(path: object) -> str:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"the path is of type {type(path).__name__}", "Give the name of a file")
    return str(path)


def _stored_table(path: str | Path, names: list[str] | None) -> pd.DataFrame:
    frame = read_statistical(Path(path))
    frame.attrs["source"] = str(path)
    check_same_names(column_names(frame), names, place(frame))
    return frame


def _table_text(path: str | Path) -> str:
    content = read_bytes(path)
    text = (workbook_text if is_workbook(content) else decode)(content, str(path))
    return text.removesuffix("\x1a")  # The end-of-file mark of DOS programs.


def _text_table(text: str, source: str, names: list[str] | None) -> pd.DataFrame:
    try:
        frame = parse_table(text, source, names)
        check_no_totals(frame)
    except InputError:
        if _is_covariance_text(text, source, names):  # A triangle is ragged, and a row of means is a total.
            raise matrix_without_n(Place(source)) from None
        raise
    return frame


def _is_covariance_text(text: str, source: str, names: list[str] | None) -> bool:
    if text.count("\n") > _MOST_MATRIX_LINES:
        return False
    try:
        square, _ = split_summaries(_text_matrix(text, source, names))
    except InputError:
        return False
    return len(square) == square.shape[1] > 1 and is_covariance(square.to_numpy())


def _text_matrix(text: str, source: str, names: list[str] | None) -> pd.DataFrame:
    text, summaries = take_summaries(text, source, names)
    matrix = None if names is None else headless_matrix(text, source, names)
    if matrix is None:
        matrix = _labelled_matrix(parse_table(fill_triangle(text), source, names))
    for label, (numbers, where) in summaries.items():
        if len(numbers) != matrix.shape[1]:
            cause = f"the row {label} has {len(numbers)} numbers, and the matrix has {matrix.shape[1]} columns"
            raise InputError(cause, "Give it a number for each column", where)
        matrix.loc[label] = numbers
    matrix.attrs["source"] = source
    return matrix


def _labelled_matrix(frame: pd.DataFrame) -> pd.DataFrame:
    names = column_names(frame)
    first = frame.iloc[:, 0]
    if names[0] == ROW_NAMES or not mostly_numbers(first):
        rows, names = first.fillna("").astype(str).tolist(), names[1:]
        if len(unnamed := np.flatnonzero(first.duplicated() | first.isna())):
            row = unnamed[0]
            cause = f"the row name {rows[row]} is repeated" if rows[row] else "the row has no name"
            raise InputError(cause, "Give each row its own name", place(frame, row))
    elif len(frame) == len(names):
        rows = names
    else:
        cause = f"the matrix has {len(frame)} rows and {len(names)} columns, and no row names"
        raise InputError(cause, "Put each row's name in a first column", place(frame))
    matrix = pd.DataFrame(matrix_values(frame, names), index=rows, columns=names)
    matrix.attrs.update(frame.attrs)
    return matrix
