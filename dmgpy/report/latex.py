"""Tables in LaTeX. Whatever a cell holds stays text."""

import re
from collections.abc import Iterator, Sequence

from dmgpy.report.documents import FONT_SIZES, LONG_NAME, column_widths, font_size, is_wide, span_columns, visible
from dmgpy.tables import Table

_LIGATURE = re.compile(r"(?<=[-,<>'`!?])(?=[-,<>'`])")
_PREAMBLE = r"""\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage{amsmath,amssymb,array,booktabs,longtable}
"""


def latex(tables: Sequence[Table]) -> str:
    """A whole document. Under pdfLaTeX, each of the `foreign_characters` prints as its number in Unicode."""
    page = "landscape, " if is_wide(tables) else ""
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

    size, widths = len(table.header), column_widths(table)
    first = r">{\raggedright\hangindent=2em}p{5.5cm}" if widths[0] == LONG_NAME else "l"
    columns = first + "l" * (table.n_labels - 1) + "r" * (size - table.n_labels)
    head = [r"\toprule"]
    if table.spans:
        spans = (rf"\multicolumn{{{count}}}{{c}}{{{_latex_text(title)}}}" for title, count in table.spans)
        rules = (rf"\cmidrule(lr){{{start + 1}-{end + 1}}}" for _, start, end in span_columns(table))
        head += [" & ".join(spans) + r" \\", "".join(rules)]
    head += [line(table.header), r"\midrule"]

    yield rf"\begingroup{FONT_SIZES[font_size([table])]}\setlength{{\tabcolsep}}{{4pt}}"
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
