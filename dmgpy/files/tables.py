"""The one table reader: text with any common separator, or an .xlsx workbook."""

import csv
import io
import re
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from dmgpy.data import ROW_NAMES, column_names, mostly_numbers, numeric_values, place
from dmgpy.errors import InputError, Place
from dmgpy.files.cells import MISSING, decimal_mark, is_number, tidy_column
from dmgpy.files.layout import SEPARATORS, Layout, Row, filled_rows, find_layout, lines_of, split_rows
from dmgpy.files.text import decode, read_bytes
from dmgpy.files.workbook import is_workbook, workbook_text

# Past this size, pandas's own float parser is used: it is much faster, and exact to 15 digits rather than 17.
_EXACT_BYTES = 5_000_000


def read_table(path: str | Path) -> pd.DataFrame:
    """A table, indexed by the file's line numbers, with its path in `attrs["source"]`.

    Empty rows are left out. Row names are kept as text in the column `ROW_NAMES`. A column that is not numbers
    throughout stays text, and `data.numeric_values` names the cell at fault if the column is used.
    """
    return _parse(_table_text(path), str(path))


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
    matrix = pd.DataFrame(numeric_values(frame, names, missing=True, constant=True), index=rows, columns=names)
    matrix.attrs.update(frame.attrs)
    return matrix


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
    start = 0
    for _ in range(layout.header.last_line):
        start = text.find("\n", start) + 1 or len(text)
    frame = _read_body(text[start:], layout, source)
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


def _read_body(body: str, layout: Layout, source: str) -> pd.DataFrame:
    """The rows under the header, blank ones too, indexed by line, with the columns numbered."""
    width, separator = len(layout.names), layout.separator
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            frame = pd.read_csv(
                io.BytesIO(body.encode()),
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
                low_memory=False,
                float_precision="round_trip" if len(body) < _EXACT_BYTES else None,
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        last = _scan(body, layout, source)[-1]
        raise _open_quote(Place(source, last)) from error
    first = layout.header.last_line + 1
    if len(frame) == body.count("\n") + (body[-1:] not in "\n"):
        lines: Iterable[int] = range(first, first + len(frame))
        # pandas pads a short row in silence, so look again at the rows that end in a gap.
        suspects = np.flatnonzero(frame[width - 1].isna())
        texts = body.split("\n") if len(suspects) else []
        for position, row in zip(suspects, split_rows((texts[i] for i in suspects), separator), strict=True):
            _check_width(row, layout, Place(source, first + int(position)))
    else:
        lines = _scan(body, layout, source)[: len(frame)]
    return frame.set_axis(pd.Index(lines, name="line"))


def _scan(body: str, layout: Layout, source: str) -> list[int]:
    """Check every row's width, the slow way, and give the line on which each starts."""
    lines, done = [], layout.header.last_line
    try:
        for row in split_rows(lines_of(body), layout.separator):
            lines.append(done + 1)
            done = layout.header.last_line + row.last_line
            _check_width(row, layout, Place(source, lines[-1]))
    except csv.Error as error:
        raise _open_quote(Place(source, done + 1)) from error
    return lines


def _open_quote(where: Place) -> InputError:
    return InputError("a double quote opens here and is not closed", "Close it or remove it", where)


def _check_width(row: Row, layout: Layout, where: Place) -> None:
    count, width = len(row.cells), len(layout.names)
    if count == width or (count < width and not (any(row.cells) and any(layout.names[count:]))):
        return
    if row.last_line > row.line:
        raise _open_quote(where)
    others = "the other rows have" if layout.short_header else f"the header, on line {layout.header.line}, has"
    remedy = "Give every row a cell for each column: write NA for a missing one, and quote text that holds a separator"
    raise InputError(f"the row has {count} cell{'s' * (count != 1)}, but {others} {width}", remedy, where)


def _check_names(frame: pd.DataFrame, filled: np.ndarray, layout: Layout, source: str) -> None:
    """Refuse values that have no name above them, unless they can be row names."""
    remedy = "Name every column in the header"
    for position, name in enumerate(layout.names):
        if not name and filled[:, position].any():
            line = frame.index[filled[:, position].argmax()]
            cause = f"column {position + 1} has no name, but has a value on line {line}"
            raise InputError(cause, remedy, Place(source, layout.header.line))
    if layout.names[0] == ROW_NAMES:
        labels = frame[0].dropna()
        measured = len(labels) and all(re.fullmatch(r"-?\d+([.,]\d+)?", label) for label in labels[:100])
        measured = measured and not all(label.isdigit() for label in labels[:100]) and layout.short_header
        if measured or (layout.short_header and not labels.is_unique):
            cause = "the header has one name fewer than the rows have cells, and their first cells are no row names"
            raise InputError(cause, remedy, Place(source, layout.header.line))
