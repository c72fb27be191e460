"""Writes the .xls and .ods workbooks in this folder. Needs xlwt and odfpy."""

import xlwt
from odf.opendocument import OpenDocumentSpreadsheet
from odf.table import CoveredTableCell, Table, TableCell, TableRow
from odf.text import P

ROWS = [["school", "größe", "n"], ["north", 1.5, 1], [None, 2.25, None], ["east", 1 / 3, 4]]

book = xlwt.Workbook()
sheet = book.add_sheet("data")
for row, values in enumerate(ROWS):
    for column, value in enumerate(values):
        if value == "north":
            sheet.write_merge(row, row + 1, column, column, value)
        elif value is not None:
            sheet.write(row, column, value)
book.save("merged.xls")


def ods_cell(value, is_first, formula):
    if value is None:
        return CoveredTableCell() if is_first else TableCell(**formula)
    cell = TableCell(valuetype="string") if isinstance(value, str) else TableCell(valuetype="float", value=value)
    cell.addElement(P(text=str(value)))
    if value == "north":
        cell.setAttribute("numberrowsspanned", 2)
    return cell


for name, formula in (("merged.ods", {}), ("formula.ods", {"formula": "of:=[.C2]+1"})):
    document, table = OpenDocumentSpreadsheet(), Table(name="data")
    for values in ROWS:
        table.addElement(cells := TableRow())
        for column, value in enumerate(values):
            cells.addElement(ods_cell(value, column == 0, formula))
    document.spreadsheet.addElement(table)
    document.save(name)
