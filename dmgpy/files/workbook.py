"""An .xlsx workbook as text, a line a row, so that it is read as any other table is."""

import csv
import io
import warnings
from itertools import chain

from dmgpy.errors import InputError, Place
from dmgpy.files.cells import is_number


def is_workbook(content: bytes) -> bool:
    return content.startswith(b"PK\x03\x04")


def workbook_text(content: bytes, source: str) -> str:
    """The first visible sheet that has two rows with numbers, or else the first that has anything."""
    from openpyxl import load_workbook

    fallback: list[list[str]] = []
    try:
        with warnings.catch_warnings(action="ignore"):  # About styles and extensions, which hold no values.
            for sheet in load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # Some programs record a wrong size.
                    rows = [_cells(row) for row in sheet.iter_rows(values_only=True)]
                    numbered = (row for row in rows if any(map(is_number, row)))
                    if next(numbered, None) and next(numbered, None):
                        return _text(rows)
                    fallback = fallback if any(chain(*fallback)) else rows
    except Exception as error:  # A damaged archive fails in zipfile, zlib, the XML parser or openpyxl itself.
        cause = "the file is an archive, but no .xlsx workbook that can be read"
        raise InputError(cause, "Save the table again as .xlsx or CSV", Place(source)) from error
    return _text(fallback)


def _cells(row: tuple[object, ...]) -> list[str]:
    cells = ["" if value is None else " ".join(str(value).splitlines()) for value in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _text(rows: list[list[str]]) -> str:
    width, text = max(map(len, rows), default=0), io.StringIO()
    margin = min((next(i for i, cell in enumerate(row) if cell) for row in rows if row), default=0)
    padded = ((row + [""] * (width - len(row)))[margin:] for row in rows)
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(padded)
    return text.getvalue()
