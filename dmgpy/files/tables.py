"""The one table reader: text with any common separator, or an .xlsx workbook."""

import csv
import io
import re
import warnings
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from dmgpy.data import ROW_NAMES, CovarianceData, blank_codes, column_names, matrix_values, mostly_numbers, place
from dmgpy.errors import InputError, Place
from dmgpy.files.cells import MISSING, decimal_mark, is_number, tidy_column
from dmgpy.files.layout import SEPARATORS, Layout, Row, filled_rows, find_layout, lines_of, ragged, split_rows
from dmgpy.files.text import decode, read_bytes
from dmgpy.files.workbook import is_workbook, workbook_text
from dmgpy.missing_codes import Missing

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".sav", ".dta", ".sas7bdat", ".rds", ".RData", ".parquet")
Names = str | Path | Sequence[str] | None

_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum|summe|gesamt|somme|average|mean|mittelwert|moyenne):?")


def read_table(
    path: str | Path, *, names: Names = None, missing: Missing = None, as_text: str | Sequence[str] | None = ()
) -> pd.DataFrame:
    """A table, indexed by the file's line numbers, with its path in `attrs["source"]`.

    Empty rows are left out. Row names are kept as text in the column `ROW_NAMES`. A column that is not numbers
    throughout stays text, and `data.numeric_values` names the cell at fault if the column is used.
    """
    frame = _parse(_table_text(path), str(path))
    _check_no_totals(frame)
    return blank_codes(frame, missing)


def read_covariance(path: str | Path, n: int, *, names: Names = None) -> CovarianceData:
    """A covariance matrix of `n` rows."""
    return CovarianceData(read_matrix(path), n)


def read_matrix(path: str | Path) -> pd.DataFrame:
    """A matrix of floats, indexed by its row names, which a square one may omit. Cells left out are NaN."""
    frame = _parse(_fill_triangle(_table_text(path)), str(path))
    names = column_names(frame)
    first = frame.iloc[:, 0]
    if names[0] == ROW_NAMES or not mostly_numbers(first):
        rows, names = first.fillna("").astype(str).tolist(), names[1:]
        for row in np.flatnonzero(first.duplicated() | first.isna())[:1]:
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


def _check_no_totals(frame: pd.DataFrame) -> None:
    """Refuse a last row that sums up the others: by its label, or by being their sum in two or more columns."""
    if len(frame) < 4:
        return
    is_numeric = np.array([dtype.kind in "if" for dtype in frame.dtypes])
    labelled = any(
        _TOTAL.fullmatch(str(column.iloc[-1])) and (column == column.iloc[-1]).sum() == 1
        for _, column in frame.loc[:, ~is_numeric].items()
    )
    numbers = frame.loc[:, is_numeric].iloc[:, :20]
    last, others = numbers.iloc[-1].dropna(), numbers.iloc[:-1]
    with np.errstate(all="ignore"):
        sums = (abs(others[name].sum() - value) <= 1e-9 * abs(value) for name, value in last.items())
        stands_out = (others[name].max() < value for name, value in last.items())
        summed = len(frame) > 5 and all(sums) and sum(stands_out) >= 2
    if (labelled and len(last)) or summed:
        remedy = "Remove it: every row under the header counts as data"
        raise InputError("the last row is a total or an average of the others", remedy, place(frame, len(frame) - 1))


def _table_text(path: str | Path) -> str:
    content = read_bytes(path)
    return (workbook_text if is_workbook(content) else decode)(content, str(path))


def _fill_triangle(text: str) -> str:
    """Pad the rows of a lower triangle, each a cell longer than the last, with NA."""
    for separator in filter(text.__contains__, SEPARATORS):
        rows = filled_rows(text, separator)
        if len(rows) < 3 or not is_number(rows[-1].cells[-1]):
            continue
        width, size = len(rows[-1].cells), 1
        while size < len(rows) - 1 and len(rows[-size - 1].cells) == width - size:
            size += 1
        if size >= max(2, width - 1):
            lines = text.split("\n")
            for row in rows[-size:]:
                lines[row.last_line - 1] += f"{separator}NA" * (width - len(row.cells))
            return "\n".join(lines)
    return text


def _parse(text: str, source: str) -> pd.DataFrame:
    text = text.removesuffix("\x1a")  # The end-of-file mark of DOS programs.
    layout = find_layout(text, source)
    frame = _read_body(text, layout, source)
    texts = [position for position, dtype in enumerate(frame.dtypes) if dtype.kind == "O"]
    if texts:
        values = (position for position in texts if layout.names[position] != ROW_NAMES)
        cells = (str(cell).strip() for position in values for cell in frame[position].dropna().unique()[:1000])
        mark = layout.decimal or decimal_mark(cells) or "."
        for position in texts:
            is_names = layout.names[position] == ROW_NAMES
            frame[position] = tidy_column(frame[position], None if is_names else mark)
    filled = frame.notna().to_numpy()
    _check_names(frame, filled, layout, source)
    kept = [index for index, name in enumerate(layout.names) if name and (name != ROW_NAMES or filled[:, index].any())]
    if len(kept) < len(layout.names) or not filled.any(axis=1).all():
        frame = frame.iloc[filled.any(axis=1), kept]
    frame.columns = pd.Index([layout.names[index] for index in kept])
    frame.attrs["source"] = source
    return frame


def _read_body(text: str, layout: Layout, source: str) -> pd.DataFrame:
    """The rows under the header, blank ones too, indexed by line, with the columns numbered."""
    width, separator = len(layout.names), layout.separator
    content, start = io.BytesIO(text.encode()), 0
    for _ in range(layout.header.last_line):
        start = text.find("\n", start) + 1 or len(text)
    offset = content.seek(len(text[:start].encode()))
    read = partial(
        pd.read_csv,
        sep=r"\s+" if separator == " " else separator,
        decimal=layout.decimal or ".",
        header=None,
        names=range(width),
        index_col=False,
        dtype={0: str} if layout.names[0] == ROW_NAMES else None,
        na_values=sorted(MISSING),
        keep_default_na=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)  # Of cells that it would drop.
            warnings.simplefilter("error", pd.errors.DtypeWarning)
            try:
                frame = read(content)
            except pd.errors.DtypeWarning:  # Read in pieces, which is faster, a column came out as two types.
                content.seek(offset)
                frame = read(content, low_memory=False)
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        last = _scan(text[start:], layout, source)[-1]
        raise _open_quote(Place(source, last)) from error
    first = layout.header.last_line + 1
    if len(frame) == text.count("\n", start) + (start < len(text) and text[-1] != "\n"):
        lines: Iterable[int] = range(first, first + len(frame))
        # pandas pads a short row in silence, so look again at the rows that end in a gap.
        gaps = np.flatnonzero(frame[width - 1].isna()).tolist()
        texts = text[start:].split("\n") if gaps else []
        suspects = [row for row in gaps if not _is_plainly_full(texts[row], separator, width)]
        for position, row in zip(suspects, split_rows((texts[i] for i in suspects), separator), strict=False):
            _check_width(row, layout, Place(source, first + position))
    else:
        lines = _scan(text[start:], layout, source)[: len(frame)]
    return frame.set_axis(pd.Index(lines, name="line"))


def _is_plainly_full(line: str, separator: str, width: int) -> bool:
    return '"' not in line and width == (len(line.split()) if separator == " " else line.count(separator) + 1)


def _scan(body: str, layout: Layout, source: str) -> list[int]:
    """Check every row's width, the slow way, and give the line on which each starts."""
    lines, done = [], layout.header.last_line
    try:
        for row in split_rows(lines_of(body), layout.separator):
            lines.append(done + 1)
            done = layout.header.last_line + row.last_line
            _check_width(row, layout, Place(source, lines[-1]))
            if row.last_line > row.line and not _closes_cleanly(row, layout.separator):
                raise _open_quote(Place(source, lines[-1]))
    except csv.Error as error:
        raise _open_quote(Place(source, done + 1)) from error
    return lines


def _closes_cleanly(row: Row, separator: str) -> bool:
    """Whether each quote of a row that spans lines ends a cell. A stray one swallows rows up to the next."""
    between = re.sub(r'"(?:[^"]|"")*"', '"', row.text)
    return re.search(rf'" *[^\s{separator}]' if separator != " " else r'"\S', between) is None


def _open_quote(where: Place) -> InputError:
    return InputError("a double quote opens here and is not closed", "Close it or remove it", where)


def _check_width(row: Row, layout: Layout, where: Place) -> None:
    count, width = len(row.cells), len(layout.names)
    if count == width or (count < width and not (any(row.cells) and any(layout.names[count:]))):
        return
    if row.last_line > row.line:
        raise _open_quote(where)
    raise ragged(count, width, layout.header.line, where)


def _check_names(frame: pd.DataFrame, filled: np.ndarray, layout: Layout, source: str) -> None:
    """Refuse values that have no name above them, unless they can be row names."""
    remedy = "Name every column in the header"
    for position, name in enumerate(layout.names):
        if not name and filled[:, position].any():
            line = frame.index[filled[:, position].argmax()]
            cause = f"column {position + 1} has no name, but has a value on line {line}"
            raise InputError(cause, remedy, Place(source, layout.header.line))
    if layout.short_header:
        labels = frame[0].dropna()
        measured = any(is_number(label) and not label.isdigit() for label in labels[:100])
        if not labels.is_unique or measured:
            cause = "the header has one name fewer than the rows have cells, and their first cells are no row names"
            raise InputError(cause, remedy, Place(source, layout.header.line))
