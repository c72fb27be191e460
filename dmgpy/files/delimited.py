"""A table in text with any common separator."""

import csv
import io
import re
import warnings
from collections.abc import Iterable
from functools import partial

import numpy as np
import pandas as pd

from dmgpy.data import ROW_NAMES, place
from dmgpy.errors import InputError, Place
from dmgpy.files.cells import MISSING, decimal_mark, is_number, tidy_column
from dmgpy.files.layout import Layout, Row, find_layout, lines_of, ragged, split_rows

EXACT_FLOATS = {"float_precision": "round_trip"} if pd.__version__.startswith(("2.", "3.0.")) else {}
"""Options for `pandas.read_csv`. Before 3.1, its default parser may miss a float's last digits."""
_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum|summe|gesamt|somme|average|mean|mittelwert|moyenne):?")


def check_no_totals(frame: pd.DataFrame) -> None:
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


def written_cells(text: str, source: str, names: list[str] | None) -> pd.DataFrame:
    """The cells of `parse_table` as they are written, with empty rows too."""
    layout = find_layout(text, source, names)
    return _read_body(text, layout, source, as_text=True).set_axis(layout.names, axis=1)


def parse_table(text: str, source: str, names: list[str] | None) -> pd.DataFrame:
    """The table, indexed by line and without its empty rows. `names` are for text that has no header."""
    layout = find_layout(text, source, names)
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


def _read_body(text: str, layout: Layout, source: str, as_text: bool = False) -> pd.DataFrame:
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
        **EXACT_FLOATS,
    )
    if as_text:
        read = partial(read, dtype=str, na_values=[""])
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
    n_lines = text.count("\n", start)
    if start < len(text) and not text.endswith("\n"):
        n_lines += 1
    if len(frame) == n_lines:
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
