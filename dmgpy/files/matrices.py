"""Matrices as they are published: one triangle, rows of SDs and means, and often no names."""

import numpy as np
import pandas as pd

from dmgpy.data import summary_kind
from dmgpy.errors import InputError, Place
from dmgpy.files.cells import clean, decimal_mark, digits_in_numbers, is_missing, is_number, to_float
from dmgpy.files.layout import SEPARATORS, Row, filled_rows


def fill_triangle(text: str) -> str:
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


def _split(text: str) -> tuple[list[Row], str]:
    """The rows, under the separator that puts most digits in numbers, and their decimal mark."""

    def digits(separator: str) -> int:
        return digits_in_numbers(cell for row in filled_rows(top, separator) for cell in row.cells)

    top = text[:50_000]
    rows = filled_rows(text, max(("\t", ";", "|", ",", " "), key=digits))
    return rows, decimal_mark(cell for row in rows[:100] for cell in row.cells[:100]) or "."


def _numbers(row: Row, start: int, mark: str, source: str) -> list[float]:
    """A row's numbers from the cell `start` on, without its empty cells."""
    numbers = []
    for cell in row.cells[start:]:
        if (number := to_float(cell, mark)) is not None:
            numbers.append(number)
        elif not is_missing(cell):
            raise InputError(f"{cell!r} is not a plain number", "Correct it", Place(source, row.line))
    return numbers


def take_summaries(text: str, source: str, names: list[str] | None) -> tuple[str, dict[str, tuple[list[float], Place]]]:
    """The text with its rows of SDs, means and counts emptied, and their numbers by label. M may be a variable."""
    rows, mark = _split(text)
    lines, summaries = text.split("\n"), {}
    for row in rows:
        start = next((k for k, cell in enumerate(row.cells) if is_number(cell)), 0)
        label = " ".join(row.cells[:start]).strip()
        if summary_kind(label) and label not in (names or ()) and sum(label in other.cells for other in rows) <= 1:
            numbers = _numbers(row, start, mark, source)
            if summary_kind(label) != "N":
                summaries[label] = numbers, Place(source, row.line)
            lines[row.line - 1] = ""
    return "\n".join(lines), summaries


def headless_matrix(text: str, source: str, names: list[str]) -> pd.DataFrame | None:
    """A square matrix or a triangle, whose rows may wrap or start with their names. None if the text has a header."""
    rows, mark = _split(text)
    if not rows or not any(map(is_number, rows[0].cells)):
        return None
    labelled = [clean(row.cells[0]) for row in rows] == names
    lines = [_numbers(row, 1 if labelled else 0, mark, source) for row in rows]
    numbers, size = [number for line in lines for number in line], len(names)
    triangle = size * (size + 1) // 2
    lengths = [len(line) for line in lines]
    # Unlabelled means and SDs can bring a triangle to the size of a square.
    is_square = len(numbers) == size**2 and (size == 1 or lengths[-size:] != list(range(1, size + 1)))
    if not is_square and len(numbers) != triangle:
        cause = f"the file's {len(numbers)} numbers are no triangle ({triangle}) or square ({size**2}) for {size} names"
        remedy = "Check the names, keep the diagonal, and start any row of means or SDs with the word MEAN or SD"
        raise InputError(cause, remedy, Place(source))
    values = np.full((size, size), np.nan)
    if is_square:
        values[:] = np.reshape(numbers, (size, size))
    else:
        is_upper = lengths == list(range(size, 0, -1))
        values[np.triu_indices(size) if is_upper else np.tril_indices(size)] = numbers
    return pd.DataFrame(values, index=names, columns=names)
