"""An .xlsx, .xls or .ods workbook as text, a line a row, so that it is read as any other table is."""

import csv
import io
import re
import warnings
from collections.abc import Iterator
from itertools import product
from typing import Any, TypeAlias
from xml.etree import ElementTree
from zipfile import ZipFile

from dmgpy.errors import InputError, Place
from dmgpy.files.cells import is_number, number_text

_ZIP, _XLS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

Cell: TypeAlias = tuple[int, int]
"""A row and a column, from 0."""


def is_workbook(content: bytes) -> bool:
    return content.startswith((_ZIP, _XLS))


def workbook_text(content: bytes, source: str) -> str:
    """The first visible sheet that has two rows with numbers, or else the first that has anything."""
    try:
        archive = ZipFile(io.BytesIO(content)) if content.startswith(_ZIP) else None
        is_ods = archive is not None and "content.xml" in archive.namelist()
        sheet, values = _choose_sheet(content, load_merged=not is_ods)
        if archive is not None and is_ods:
            merged, formulas = _ods_structure(archive.read("content.xml"), sheet.name)
        else:
            merged = sheet.merged_cell_ranges or []
            formulas = _xlsx_formulas(content, sheet.name) if archive and _has_empty_formula(archive) else []
    except Exception as error:  # A damaged archive fails in zipfile, zlib, an XML parser or either library.
        cause = "the file is an archive, but no .xlsx, .xls or .ods workbook that can be read"
        raise InputError(cause, "Save the table again as .xlsx or CSV, with no password", Place(source)) from error
    for row, column in formulas:
        if row >= len(values) or column >= len(values[row]) or values[row][column] is None:
            cause = "the cell holds a formula with no stored value, as the program that wrote it computes none"
            remedy = "Open the workbook in Excel or LibreOffice, and save it again"
            raise InputError(cause, remedy, Place(source, row + 1, column + 1))
    rows = [[_cell_text(value) for value in row] for row in values]
    for first, last in merged:
        _fill_merged(rows, first, last)
    return _text(rows)


def _choose_sheet(content: bytes, load_merged: bool) -> tuple[Any, list[list]]:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    fallback: tuple[Any, list[list]] = None, []
    for about in book.sheets_metadata:
        if about.visible == SheetVisibleEnum.Visible and about.typ == SheetTypeEnum.WorkSheet:
            sheet = book.get_sheet_by_name(about.name, load_merged_cells=load_merged)
            values: list[list] = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
            numbered = (row for row in values if any(is_number(_cell_text(value)) for value in row))
            if next(numbered, None) and next(numbered, None):
                return sheet, values
            if not fallback[1]:
                fallback = sheet, values
    return fallback


def _cell_text(value: object) -> str:
    if isinstance(value, float):
        return number_text(value)
    # An error, such as #DIV/0!, has its text as its value.
    return "" if value is None else " ".join(str(getattr(value, "value", value)).splitlines())


def _has_empty_formula(archive: ZipFile) -> bool:
    """Whether some formula is followed by no value. This spares most workbooks a second, slow reading."""
    sheets = (archive.read(name) for name in archive.namelist() if "worksheets/" in name)
    return any(re.search(rb"(?:</(?:\w+:)?f>|<(?:\w+:)?f [^>]*/>)(?!\s*<(?:\w+:)?v>[^<])", sheet) for sheet in sheets)


def _xlsx_formulas(content: bytes, sheet: str) -> list[Cell]:
    """The cells with formulas, which calamine does not tell from others."""
    from openpyxl import load_workbook

    with warnings.catch_warnings(action="ignore"):  # About styles and extensions, which hold no values.
        cells = load_workbook(io.BytesIO(content), read_only=True)[sheet]
        cells.reset_dimensions()  # Some programs record a wrong size.
        return [(cell.row - 1, cell.column - 1) for row in cells.iter_rows() for cell in row if cell.data_type == "f"]


def _ods_structure(document: bytes, sheet: str) -> tuple[list[tuple[Cell, Cell]], list[Cell]]:
    """The merged ranges, and the cells with formulas that show nothing. calamine reports neither for this format."""
    merged, formulas = [], []
    tables = ElementTree.fromstring(document).iter(f"{_ODS_TABLE}table")
    table = next(table for table in tables if table.get(f"{_ODS_TABLE}name") == sheet)
    for row, cells in _positions(table.iter(f"{_ODS_TABLE}table-row"), "rows"):
        for column, cell in _positions(iter(cells), "columns"):
            height, width = (int(cell.get(f"{_ODS_TABLE}number-{axis}-spanned", 1)) for axis in ("rows", "columns"))
            if height * width > 1:
                merged.append(((row, column), (row + height - 1, column + width - 1)))
            if cell.get(f"{_ODS_TABLE}formula") and len(cell) == 0:
                formulas.append((row, column))
    return merged, formulas


def _positions(elements: Iterator[ElementTree.Element], axis: str) -> Iterator[tuple[int, ElementTree.Element]]:
    position = 0
    for element in elements:
        yield position, element
        position += int(element.get(f"{_ODS_TABLE}number-{axis}-repeated", 1))


def _fill_merged(rows: list[list[str]], first: Cell, last: Cell) -> None:
    """Give merged cells their value. Text goes only downwards, since text across columns is a title."""
    (top, left), (bottom, right) = first, last
    if top < len(rows) and left < len(rows[top]):
        value = rows[top][left]
        columns = range(left, min(right + 1, len(rows[top]))) if is_number(value) else [left]
        for row, column in product(rows[top : bottom + 1], columns):
            row[column] = value


def _text(rows: list[list[str]]) -> str:
    used = [position for position, cells in enumerate(zip(*rows, strict=True)) if any(cells)] or [0]
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(row[used[0] : used[-1] + 1] for row in rows)
    return text.getvalue()
