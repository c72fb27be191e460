"""What Markdown, LaTeX and Word documents share: how tables fit a page, and text without control characters."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from dmgpy.tables import Table

PORTRAIT_WIDTH, LANDSCAPE_WIDTH, LONG_NAME = 102, 138, 36
"""In characters of 9 points: the widest table on each page, and the widest first column that is not wrapped."""
FONT_SIZES = {9: r"\small", 8: r"\footnotesize", 7: r"\scriptsize"}

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    """With each control character written as its escape, such as \\x07."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), unicodedata.normalize("NFC", text))


def column_widths(table: Table) -> list[int]:
    """Each column's, in characters."""
    rows = [table.padded(row) for row in (table.header, *table.rows) if not table.is_heading(row)]
    first, *others = (max(map(len, column)) + 2 for column in zip(*rows, strict=True))
    return [min(first, LONG_NAME), *others]


def is_wide(tables: Sequence[Table]) -> bool:
    return any(sum(column_widths(table)) > PORTRAIT_WIDTH for table in tables)


def font_size(tables: Sequence[Table]) -> int:
    """In points: the greatest at which they fit a page on its side."""
    width = max(sum(column_widths(table)) for table in tables)
    return max((size for size in FONT_SIZES if size * width <= 9 * LANDSCAPE_WIDTH), default=min(FONT_SIZES))


def span_columns(table: Table) -> Iterator[tuple[str, int, int]]:
    """Each title above the header, with its first and last column."""
    first = 0
    for title, count in table.spans:
        if title:
            yield title, first, first + count - 1
        first += count
