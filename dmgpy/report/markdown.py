"""Tables in Markdown. Whatever a cell holds stays text."""

import re
from collections.abc import Sequence

from dmgpy.report.documents import span_columns, visible
from dmgpy.tables import Table, aligned

_MARKUP = re.compile(r"[\\`*\[\]|~$@^{}#&]|<(?![\d ])|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.")


def markdown(tables: Sequence[Table]) -> str:
    """Pipe tables, as GitHub, Pandoc and Quarto read them."""
    parts = []
    for table in tables:
        header = list(table.header)
        for title, first, _ in span_columns(table):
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
