"""Tables as Markdown, LaTeX and Word documents. Whatever a cell holds stays text."""

import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

from dmgpy.tables import Table, aligned

PORTRAIT_WIDTH, LANDSCAPE_WIDTH, LONG_NAME = 102, 138, 36
"""In characters of 9 points: the widest table on each page, and the widest first column that is not wrapped."""
_FONT_SIZES = {9: r"\small", 8: r"\footnotesize", 7: r"\scriptsize"}

_MARKUP = re.compile(r"[\\`*\[\]|~$@^{}#&]|<(?![\d ])|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")
_LIGATURE = re.compile(r"(?<=[-,<>'`!?])(?=[-,<>'`])")
_PREAMBLE = r"""\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage{amsmath,amssymb,array,booktabs,longtable}
"""


def visible(text: str) -> str:
    """With each control character written as its escape, such as \\x07."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), unicodedata.normalize("NFC", text))


def _widths(table: Table) -> list[int]:
    """Each column's, in characters."""
    rows = [table.padded(row) for row in (table.header, *table.rows) if not table.is_heading(row)]
    first, *others = (max(map(len, column)) + 2 for column in zip(*rows, strict=True))
    return [min(first, LONG_NAME), *others]


def _is_wide(tables: Sequence[Table]) -> bool:
    return any(sum(_widths(table)) > PORTRAIT_WIDTH for table in tables)


def _font_size(tables: Sequence[Table]) -> int:
    """In points: the greatest at which they fit a page on its side."""
    width = max(sum(_widths(table)) for table in tables)
    return max((size for size in _FONT_SIZES if size * width <= 9 * LANDSCAPE_WIDTH), default=min(_FONT_SIZES))


def _spans(table: Table) -> Iterator[tuple[str, int, int]]:
    """Each title above the header, with its first and last column."""
    first = 0
    for title, count in table.spans:
        if title:
            yield title, first, first + count - 1
        first += count


# Markdown


def markdown(tables: Sequence[Table]) -> str:
    """Pipe tables, as GitHub, Pandoc and Quarto read them."""
    parts = []
    for table in tables:
        header = list(table.header)
        for title, first, _ in _spans(table):
            header[first] = f"{title}: {header[first]}"
        rule = [":--" if k < table.n_labels else "--:" for k in range(len(header))]
        rows = [
            table.padded([f"**{_markdown_text(row[0])}**"] if table.is_heading(row) else list(map(_markdown_text, row)))
            for row in table.rows
        ]
        lines = [[f"| {cell}" for cell in row] + ["|"] for row in (list(map(_markdown_text, header)), rule, *rows)]
        body = aligned(lines[0], lines[1:], n_labels=len(header))
        parts += [f"**{_markdown_text(table.title)}**", body, _markdown_text(table.note)]
    return "\n\n".join(part for part in parts if part) + "\n"


def _markdown_text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", visible(text.strip()))


# LaTeX


def latex(tables: Sequence[Table]) -> str:
    """A whole document. Under pdfLaTeX, each of the `foreign_characters` prints as its number in Unicode."""
    page = "landscape, " if _is_wide(tables) else ""
    lines = [_PREAMBLE + rf"\usepackage[{page}margin=2cm]{{geometry}}"]
    if foreign := foreign_characters(tables):
        numbers = [rf"\DeclareUnicodeCharacter{{{ord(letter):04X}}}{{[U+{ord(letter):04X}]}}" for letter in foreign]
        lines += [r"\usepackage{iftex}", r"\ifPDFTeX", *numbers, r"\else", r"\usepackage{fontspec}", r"\fi"]
    lines += [r"\begin{document}", *(line for table in tables for line in _longtable(table)), r"\end{document}"]
    return "\n".join(lines) + "\n"


def foreign_characters(tables: Sequence[Table]) -> list[str]:
    """Those that LaTeX's standard fonts lack."""
    rows = (row for t in tables for row in (*t.rows, t.header, [t.title, t.note], [title for title, _ in t.spans]))
    letters = set(visible("".join(cell for row in rows for cell in row)))
    return sorted(letter for letter in letters if not _is_standard(letter))


def _is_standard(letter: str) -> bool:
    """Latin and Greek letters, and common signs."""
    is_latin = letter < "\u0180" and letter not in "¸ĦħĸŉŦŧſĿŀ"
    return is_latin or "α" <= letter <= "ω" or letter in "ΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡΣΤΥΦΧΨΩ–—‘’“”„…‰€←→↔−≤≥≠"


def _latex_text(text: str) -> str:
    from pylatexenc.latexencode import unicode_to_latex

    def escaped(part: str) -> str:
        return "".join(unicode_to_latex(letter) if _is_standard(letter) else letter for letter in part)

    if re.fullmatch(r"[A-Za-z0-9. ]*", text):  # most cells
        return text
    return "{}".join(map(escaped, _LIGATURE.split(visible(text))))


def _longtable(table: Table) -> Iterator[str]:
    def line(cells: Sequence[str]) -> str:
        return " & ".join(_latex_text(cell.strip()) for cell in table.padded(cells)) + r" \\"

    size, widths = len(table.header), _widths(table)
    first = r">{\raggedright\hangindent=2em}p{5.5cm}" if widths[0] == LONG_NAME else "l"
    columns = first + "l" * (table.n_labels - 1) + "r" * (size - table.n_labels)
    head = [r"\toprule"]
    if table.spans:
        spans = (rf"\multicolumn{{{count}}}{{c}}{{{_latex_text(title)}}}" for title, count in table.spans)
        rules = (rf"\cmidrule(lr){{{start + 1}-{end + 1}}}" for _, start, end in _spans(table))
        head += [" & ".join(spans) + r" \\", "".join(rules)]
    head += [line(table.header), r"\midrule"]

    yield rf"\begingroup{_FONT_SIZES[_font_size([table])]}\setlength{{\tabcolsep}}{{4pt}}"
    yield rf"\begin{{longtable}}{{{columns}}}"
    yield from [rf"\caption{{{_latex_text(table.title)}}} \\", *head, r"\endfirsthead", *head, r"\endhead"]
    yield from [r"\bottomrule", r"\endfoot"]
    for row in table.rows:
        if table.is_heading(row):
            yield rf"\multicolumn{{{size}}}{{l}}{{\textit{{{_latex_text(row[0])}}}}} \\*"
        else:
            yield r"\quad " + line(row)
    yield r"\end{longtable}"
    if table.note:
        yield rf"\noindent\textit{{Note.}} {_latex_text(table.note)}\par"
    yield r"\endgroup"


# Word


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
    if _is_wide(tables):
        page.orientation, page.page_width, page.page_height = WD_ORIENT.LANDSCAPE, page.page_height, page.page_width
    document.styles["Normal"].font.name = "Times New Roman"
    styles, font_size = {}, Pt(_font_size(tables))
    for name in ("Name", "Label", "Number", "Span", "Section", "Title", "Note"):
        styles[name] = style = document.styles.add_style(f"Table {name}", WD_STYLE_TYPE.PARAGRAPH)
        style.base_style, style.font.size = document.styles["Normal"], font_size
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

    page, widths = document.sections[0], _widths(table)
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
        for title, first, last in _spans(table):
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
