"""Tables in a Word document. Whatever a cell holds stays text."""

import io
from collections.abc import Sequence
from typing import Any

from dmgpy.report.documents import column_widths, font_size, is_wide, span_columns, visible
from dmgpy.tables import Table


def word(tables: Sequence[Table]) -> bytes:
    """A .docx file, with rules above and below each table's header and at its foot."""
    from docx import Document
    from docx.enum.section import WD_ORIENT
    from docx.enum.style import WD_STYLE_TYPE
    from docx.enum.text import WD_ALIGN_PARAGRAPH
    from docx.shared import Cm, Pt

    document = Document()
    document.core_properties.author = document.core_properties.comments = ""
    page = document.sections[0]
    page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = Cm(2)
    if is_wide(tables):
        page.orientation, page.page_width, page.page_height = WD_ORIENT.LANDSCAPE, page.page_height, page.page_width
    document.styles["Normal"].font.name = "Times New Roman"
    styles, size = {}, Pt(font_size(tables))
    for name in ("Name", "Label", "Number", "Span", "Section", "Title", "Note"):
        styles[name] = style = document.styles.add_style(f"Table {name}", WD_STYLE_TYPE.PARAGRAPH)
        style.base_style, style.font.size = document.styles["Normal"], size
        style.paragraph_format.space_before = style.paragraph_format.space_after = Pt(1)
        style.paragraph_format.line_spacing = 1
        style.paragraph_format.keep_with_next = name in ("Section", "Title")
    styles["Name"].paragraph_format.left_indent = styles["Note"].paragraph_format.space_before = Pt(6)
    styles["Number"].paragraph_format.alignment = WD_ALIGN_PARAGRAPH.RIGHT
    styles["Span"].paragraph_format.alignment = WD_ALIGN_PARAGRAPH.CENTER
    styles["Section"].font.italic = styles["Title"].font.bold = True
    styles["Title"].font.size = styles["Title"].paragraph_format.space_before = Pt(11)

    for table in tables:
        document.add_paragraph(visible(table.title), styles["Title"])
        _add_word_table(document, table, {name: style.style_id for name, style in styles.items()})
        if table.note:
            document.add_paragraph(f"Note. {visible(table.note)}", styles["Note"])
    document.save(file := io.BytesIO())
    return file.getvalue()


def _add_word_table(document: Any, table: Table, styles: dict[str, str]) -> None:
    from docx.oxml import OxmlElement
    from docx.oxml.ns import qn

    def write(cell: Any, text: str, style: str) -> None:
        paragraph = cell.paragraphs[0]
        paragraph._p.style = styles[style]  # by its id: looking a style up takes ten times as long as the rest
        paragraph.add_run(visible(text.strip()))

    def rule(cells: Sequence[Any], *sides: str) -> None:
        for cell in cells:
            borders = OxmlElement("w:tcBorders")
            borders.extend(OxmlElement(f"w:{side}", {qn("w:val"): "single", qn("w:sz"): "6"}) for side in sides)
            cell._tc.get_or_add_tcPr().append(borders)

    page, widths = document.sections[0], column_widths(table)
    grid = document.add_table(0, 0)
    grid.autofit = False
    margins = OxmlElement("w:tblCellMar")
    margins.extend(OxmlElement(f"w:{side}", {qn("w:w"): "20", qn("w:type"): "dxa"}) for side in ("left", "right"))
    grid._tbl.tblPr.find(qn("w:tblLayout")).addnext(margins)
    for width in widths:
        grid.add_column((page.page_width - page.left_margin - page.right_margin) * width // sum(widths))
    if table.spans:
        cells = grid.add_row().cells
        for cell in cells[: table.n_labels]:
            write(cell, "", "Span")
        for title, first, last in span_columns(table):
            write(cells[first].merge(cells[last]), title, "Span")
        rule(list(dict.fromkeys(grid.rows[0].cells)), "top")
    for k, row in enumerate([table.header, *table.rows]):
        cells = grid.add_row().cells
        if table.is_heading(row):
            write(cells[0].merge(cells[-1]), row[0], "Section")
            continue
        for column, (cell, text) in enumerate(zip(cells, table.padded(row), strict=True)):
            write(cell, text, "Name" if column == 0 else "Label" if column < table.n_labels else "Number")
        if k == 0:
            rule(cells, "top", "bottom")
            for heading in grid.rows:
                heading._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))
        elif k == len(table.rows):
            rule(cells, "bottom")
