"""Finding a table in text from its first rows: the separator, the header, row names and the decimal mark."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, tee
from typing import NamedTuple

from dmgpy.data import ROW_NAMES
from dmgpy.errors import InputError, Place, listing
from dmgpy.files.cells import clean, decimal_mark, digits_in_numbers, is_missing, is_number

MAX_COLUMNS = 100_000
MAX_LINE_LENGTH = 10_000_000
SEPARATORS = ("\t", ";", ",", "|", " ")  # A space stands for any run of spaces and tabs.

_SAMPLE_ROWS = 100
_SAMPLE_CELLS = 20_000


class Row(NamedTuple):
    line: int
    last_line: int  # A quoted cell may span lines.
    cells: list[str]
    text: str

    @property
    def quoted(self) -> bool:
        return self.text.rstrip().endswith('"')


@dataclass(frozen=True)
class Layout:
    separator: str
    header: Row
    names: list[str]  # One for each cell of a data row; "" where the header has none.
    decimal: str | None
    short_header: bool  # As R writes it: no cell above the row names.


def lines_of(text: str) -> Iterator[str]:
    return (match.group() for match in re.finditer(r"[^\n]*\n|[^\n]+", text))


def split_rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """Every row, blank ones too. A row with a quote that is never closed runs to the end, or to a csv.Error."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
    lines, copies = tee(lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    for cells in reader:
        text = "".join(islice(copies, reader.line_num + 1 - line))
        yield Row(line, reader.line_num, [cell.strip() for cell in cells], text)
        line = reader.line_num + 1


def filled_rows(text: str, separator: str, most: float = float("inf")) -> list[Row]:
    """The rows that hold anything: all of them, or a sample from the top of about `most` cells."""
    rows: list[Row] = []
    try:
        for row in split_rows(lines_of(text), separator):
            if any(row.cells):
                rows.append(row)
                most -= max(len(row.cells), _SAMPLE_CELLS // _SAMPLE_ROWS)
                if most < 0 and len(rows) >= 12:
                    break
    except csv.Error:  # With the right separator, reading the body reports this with its line.
        pass
    return rows


def find_layout(text: str, source: str, names: list[str] | None = None) -> Layout:
    """Of the separators under which a header fits the rows, choose the one that puts most digits in numbers.

    `names` stand in for a header that the text lacks.
    """
    _check_size(text, source)
    top = text[:1_000_000]
    present = [separator for separator in SEPARATORS if separator in top or (separator == " " and "\t" in top)]
    splits = [(separator, filled_rows(text, separator, _SAMPLE_CELLS)) for separator in dict.fromkeys(["\t", *present])]
    guesses = [_Guess(separator, rows) for separator, rows in splits if rows]
    if not guesses:
        raise InputError("the file holds no table", "Give it a header, and a row of values a line", Place(source))
    best = max(guesses, key=_Guess.merit)
    if names is None:
        return best.layout(source)
    fitting = [guess for guess in guesses if guess.takes(names)]
    if fitting and (headless := max(fitting, key=lambda guess: guess.digits)).starts_with_data():
        return headless.layout_under(names, source)
    if (widest := max(guesses, key=lambda guess: (guess.digits, guess.width))).starts_with_data():
        cause = f"the rows have {widest.width} cells, but {len(names)} names are given"
        raise InputError(cause, "Give a name for each column, in order", Place(source, widest.rows[0].line))
    layout = best.layout(source)
    check_same_names(layout.names, names, Place(source, layout.header.line))
    return layout


def check_same_names(header: list[str], names: list[str] | None, where: Place) -> None:
    """A table may have a header beside given names, as new rows for a model may, but it is not renamed."""
    found = set(header) - {"", ROW_NAMES}
    if names is not None and not (found <= set(names) or found >= set(names)):
        cause = f"names are given, but the table has other names already: {listing(filter(None, header))}"
        raise InputError(cause, "Leave out --names (in Python, names=), or remove the header", where)


def _check_size(text: str, source: str) -> None:
    start = 0
    while len(text) - start > MAX_LINE_LENGTH:
        end = text.rfind("\n", start, start + MAX_LINE_LENGTH + 1)
        if end < 0:
            where = Place(source, text.count("\n", 0, start) + 1)
            cause = f"the line is over the limit of {MAX_LINE_LENGTH:,} characters"
            raise InputError(cause, "Check that this is a table, with a row a line", where)
        start = end + 1


class _Guess:
    """The first rows as one separator splits them."""

    def __init__(self, separator: str, rows: list[Row]) -> None:
        self.separator, self.rows = separator, rows
        numbers = [[is_number(cell) for cell in row.cells[:2000]] for row in rows]
        widths = Counter(len(row.cells) for row, flags in zip(rows, numbers, strict=True) if any(flags))
        widths = widths or Counter(len(row.cells) for row in reversed(rows))
        self.width = widths.most_common(1)[0][0]
        full = [flags for row, flags in zip(rows, numbers, strict=True) if len(row.cells) == self.width]
        lower = full[len(full) // 2 :]
        self.numeric = [column for column, flags in enumerate(zip(*lower, strict=True)) if any(flags)]
        body = [row.cells for row in rows if len(row.cells) == self.width]
        self.used = sum(map(any, zip(*body[len(body) // 2 :], strict=True)))
        self.header = self._find_header()
        # Wide rows are judged by their first cells.
        cells = (cell for row in rows[self.header + 1 :] if len(row.cells) == self.width for cell in row.cells[:2000])
        self.digits = digits_in_numbers(cells) * max(1, self.width / 2000)

    def _is_data(self, row: Row) -> bool:
        """Whether the row is numbers or gaps in most of the columns that hold numbers further down."""
        if len(row.cells) != self.width:
            return False
        cells = self._in_numeric_columns(row)
        words = sum(not (is_number(cell) or is_missing(cell)) for cell in cells)
        return any(map(is_number, cells)) and 2 * words <= len(cells)

    def _fits(self, row: Row) -> bool:
        """Whether the row could name the columns, as a title, padded with empty cells or not, could not."""
        cells = self._header_cells(row)
        if len(cells) != self.width:
            return False
        named = [not is_missing(cell) for cell in cells]
        named[0] |= any(named)
        return 2 * sum(named) > self.used and 2 * sum(named[column] for column in self.numeric) >= len(self.numeric)

    def _header_cells(self, row: Row) -> list[str]:
        cells = row.cells
        if len(cells) == self.width + 1 and cells[0] == "#":  # As numpy.savetxt writes it.
            return cells[1:]
        if len(cells) == self.width - 1:
            ends_empty = all(not other.cells[-1] for other in self.rows if len(other.cells) == self.width)
            return [*cells, ""] if ends_empty else ["", *cells]
        return cells if any(cells[self.width :]) else cells[: self.width]

    def _find_header(self) -> int:
        """The last row that fits above the data. In a table with no numbers it is the first that fits."""
        if not self.numeric:
            exact = (index for index, row in enumerate(self.rows) if len(row.cells) == self.width and self._fits(row))
            first = next(exact, 0)
            above = self.rows[first - 1].cells if first else []
            is_short_header = len(above) == self.width - 1 > 1 and self.separator != " "
            return first - 1 if is_short_header else first
        fitting: list[int] = []
        for index, row in enumerate(self.rows):
            if fitting and self._is_data(row):
                break
            if self._fits(row):
                fitting.append(index)

        def rank(index: int) -> tuple[bool, bool, int]:
            row = self.rows[index]
            return self._is_complete(row), not any(map(is_number, row.cells)), index

        return max(fitting, key=rank, default=0)

    def _is_complete(self, row: Row) -> bool:
        return self._fits(row) and sum(map(bool, self._header_cells(row)[1:])) >= self.used - 1

    def merit(self) -> tuple[bool, bool, float, bool]:
        header = self.rows[self.header]
        divides = len(header.cells) > 1 and self.width > 1 and self._fits(header) and not self._lacks_names(header)
        # Decimal commas in one column, "1,5", look like two columns of integers, but not under a header "a,b".
        undivided = self.width == 1 and (any(sign in header.cells[0] for sign in ",;|") or self._hides_cells())
        # Spaces also split text such as "wave 2", so they must do clearly better than a real separator.
        digits = self.digits * (0.6 if self.separator == " " else 1)
        return not undivided, divides and digits > 0, digits, divides

    def _hides_cells(self) -> bool:
        """Whether a first cell, such as "1 2", is several numbers. "1 200" may be one."""
        cells = (row.cells[0] for row in self.rows[1:] if not is_number(row.cells[0]))
        return any(len(words := cell.split()) > 1 and all(map(is_number, words)) for cell in cells)

    def _lacks_names(self, row: Row) -> bool:
        """Whether the row is data. Numbers may be names if they are quoted, years or a count, or stand among names."""
        row = row._replace(cells=self._header_cells(row))
        if not self._is_data(row) or (row.quoted and not self.rows[-1].quoted):
            return False
        numbers = [cell for cell in row.cells if is_number(cell)]
        if not all(cell.isdigit() and len(cell) < 19 for cell in numbers):
            return True
        codes = [int(cell) for cell in numbers]
        if codes != sorted(set(codes)):
            return True
        among_names = any(not is_number(cell) and not is_missing(cell) for cell in self._in_numeric_columns(row))
        is_count = codes[-1] - codes[0] == len(codes) - 1 and (len(codes) > 5 or (codes[0] == 0 and row.line == 1))
        return not (among_names or is_count or (len(codes) > 1 and codes[0] >= 1900 and codes[-1] <= 2100))

    def _in_numeric_columns(self, row: Row) -> list[str]:
        return [row.cells[column] for column in self.numeric]

    def takes(self, names: list[str]) -> bool:
        """Whether the rows have a cell for each name, and at most a separator after the last."""
        ends_empty = not any(row.cells[-1] for row in self.rows)
        return self.width == len(names) or (self.width == len(names) + 1 and ends_empty)

    def starts_with_data(self) -> bool:
        return self._is_data(self.rows[0])

    def layout_under(self, names: list[str], source: str) -> Layout:
        padded = names + [""] * (self.width - len(names))
        return Layout(self.separator, Row(0, 0, padded, ""), padded, self._decimal(self.rows, padded, source), False)

    def layout(self, source: str) -> Layout:
        header, where = self.rows[self.header], Place(source, self.rows[self.header].line)
        if self.width > MAX_COLUMNS:
            cause = f"the table has {self.width:,} columns, and the limit is {MAX_COLUMNS:,}"
            raise InputError(cause, "Keep the columns that you need", where)
        if self._lacks_names(header):
            self._check_under_names(source)
            remedy = "Add a header, or give the names with --names A,B,C (in Python, names=)"
            raise InputError("the table starts with numbers, not names", remedy, where)
        self._check_one_header(source)
        names = [" ".join(clean(cell.strip("\ufeff\u200b")).split("\n")) for cell in self._header_cells(header)]
        short = len(names) > len(header.cells) and not names[0]
        if len(names) > 1 and not names[0]:
            names[0] = ROW_NAMES
        if repeated := [name for name, count in Counter(names).most_common() if name and count > 1]:
            positions = " and ".join(str(index + 1) for index, name in enumerate(names) if name == repeated[0])
            raise InputError(f"the name {repeated[0]} is repeated, in columns {positions}", "Rename one of them", where)
        return Layout(self.separator, header, names, self._decimal(self.rows[self.header + 1 :], names, source), short)

    def _decimal(self, body: list[Row], names: list[str], source: str) -> str | None:
        decimal = decimal_mark(cell for row in body for cell in row.cells[:2000])
        if decimal is None and self.separator == ";":
            self._check_points(body, names, source)
        return decimal

    def _check_under_names(self, source: str) -> None:
        """Numbers were taken for the header. If there are words above them, it is the rows that do not fit."""
        worded = [index for index, row in enumerate(self.rows[: self.header]) if not all(map(is_number, row.cells))]
        if worded:
            names, *rows = self.rows[worded[-1] :]
            if row := next((row for row in rows if len(row.cells) != len(names.cells)), None):
                raise ragged(len(row.cells), len(names.cells), names.line, Place(source, row.line))

    def _check_points(self, body: list[Row], names: list[str], source: str) -> None:
        """Semicolons suggest a locale in which 3.060, in a column that also has 980, is a whole number."""
        rows = [row for row in body if len(row.cells) == len(names) == self.width]
        for column in self.numeric:
            pointed = [row for row in rows if "." in row.cells[column] and is_number(row.cells[column])]
            if pointed and any(row.cells[column].isdigit() and len(row.cells[column]) > 1 for row in rows):
                cause = f"{pointed[0].cells[column]!r} is ambiguous: its point may be for decimals or for thousands"
                remedy = "Remove any thousands separators; if there are none, separate the cells with commas or tabs"
                raise InputError(cause, remedy, Place(source, pointed[0].line, names[column]))

    def _check_one_header(self, source: str) -> None:
        if self.header == 0 or not self.numeric:
            return
        above, header = self.rows[self.header - 1 : self.header + 1]
        touching = above.last_line + 1 == header.line and len(above.cells) == len(header.cells)
        is_title = above.cells[0].startswith("#") or (header.quoted and '"' not in above.text)
        if touching and self._is_complete(above) and not is_title:
            cause = (
                f"both this line and line {above.line} could be the header: they have text where the rest has numbers"
            )
            remedy = "Keep one line of names, or put an empty line under a title"
            raise InputError(cause, remedy, Place(source, header.line))


def ragged(count: int, width: int, header_line: int, where: Place) -> InputError:
    header = f"the header, on line {header_line}," if header_line else "the list of names"
    cause = f"the row has {count} {'cell' if count == 1 else 'cells'}, but {header} calls for {width}"
    remedy = "Give every row a cell for each column: write NA for a missing one, and quote text that holds a separator"
    return InputError(cause, remedy, where)
