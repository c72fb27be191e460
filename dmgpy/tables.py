"""Numbers and tables as plain text and as HTML, for the terminal, notebooks and the report.

It loads no numeric library.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from html import escape
from itertools import islice
from textwrap import fill
from typing import Any

MOST_ROWS = 500
LINE_WIDTH, LABEL_WIDTH = 110, 10
VERDICTS = {True: "converged", False: "NOT CONVERGED", None: "one chain cannot show convergence"}


@dataclass(frozen=True)
class Table:
    """Cells of text under a title. The first `n_labels` columns are words, and the others numbers.

    A row may stop short, and one of a single cell is a heading. A table with no rows shows only its title and its note.
    `spans` are titles above the header, from left to right, each with the number of columns that it covers.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    n_labels: int = 1
    spans: Sequence[tuple[str, int]] = ()

    def is_heading(self, row: Sequence[str]) -> bool:
        return len(row) == 1 < len(self.header)

    def padded(self, row: Sequence[str]) -> list[str]:
        return _padded(row, len(self.header))

    def head(self, most: int, where: str) -> "Table":
        """The first `most` rows. If there are more, the note says `where` they are."""
        note = sentences(self.note, first_rows(len(self.rows), most, where))
        return replace(self, rows=self.rows[:most], note=note)

    def to_text(self) -> str:
        body = aligned(self.header, self.rows, self.n_labels, self.spans) if self.rows else ""
        return "\n".join(part for part in (self.title, body, _wrapped(self.note)) if part)

    def to_html(self) -> str:
        """All text is escaped, so that a variable's name is never markup."""
        if self.rows:
            rows = "".join(f"{self._html_row(row, 'td')}\n" for row in self.rows)
            spans = "".join(f'<th colspan="{n}" style="text-align: center">{escape(t)}</th>' for t, n in self.spans)
            header = (f"<tr>{spans}</tr>" if spans else "") + self._html_row(self.header, "th")
            head = f"<caption>{escape(self.title)}</caption>\n<thead>{header}</thead>"
            body = f"<table>\n{head}\n<tbody>\n{rows}</tbody>\n</table>"
        else:
            body = f'<div class="title">{escape(self.title)}</div>'
        note = f'<p class="note">{escape(self.note)}</p>' if self.note else ""
        return f'<div class="table">{body}{note}</div>'

    def _html_row(self, row: Sequence[str], tag: str) -> str:
        cells = [escape(cell) for cell in self.padded(row)]
        if self.is_heading(row):
            cells[0] = f"<strong>{cells[0]}</strong>"
        labels = [f'<{tag} style="text-align: left">{cell}</{tag}>' for cell in cells[: self.n_labels]]
        numbers = [f"<{tag}>{cell}</{tag}>" for cell in cells[self.n_labels :]]
        return f"<tr>{''.join(labels + numbers)}</tr>"


def aligned(
    header: Sequence[str], rows: Iterable[Sequence[str]], n_labels: int = 1, spans: Sequence[tuple[str, int]] = ()
) -> str:
    """Plain text, never wrapped or cut: the first `n_labels` columns to the left, and the others to the right."""
    from rich.cells import cell_len

    lines = [_padded(line, len(header)) for line in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    titles, first = [], 0
    for title, count in spans:
        room = sum(widths[first : first + count]) + 2 * (count - 1)
        widths[first] += max(0, cell_len(title) + 2 - room)
        dashes = max(0, room - cell_len(title) - 2)
        titles.append(f"{'-' * (dashes // 2)} {title} {'-' * (dashes - dashes // 2)}" if title else " " * room)
        first += count

    def align(cell: str, column: int) -> str:
        spaces = " " * (widths[column] - cell_len(cell))
        return cell + spaces if column < n_labels else spaces + cell

    body = [list(map(align, line, range(len(header)))) for line in lines]
    return "\n".join("  ".join(line).rstrip() for line in ([titles, *body] if titles else body))


def _padded(row: Sequence[str], length: int) -> list[str]:
    return [*row, *[""] * (length - len(row))]


def _wrapped(text: str, label: str = "") -> str:
    """Lines break only at spaces, so that names and options stay whole."""
    indent = " " * len(label)
    return fill(
        text, LINE_WIDTH, initial_indent=label, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def facts_text(facts: Mapping[str, str]) -> str:
    """Labelled lines, leaving out the empty ones."""
    lines = {label: text for label, text in facts.items() if text}
    width = max([LABEL_WIDTH, *(len(label) + 2 for label in lines)])
    return "\n".join(_wrapped(text, label.ljust(width)) for label, text in lines.items())


def facts_html(facts: Mapping[str, str]) -> str:
    """A list of definitions, leaving out the empty ones."""
    items = "".join(f"<dt>{escape(label)}</dt><dd>{escape(text)}</dd>\n" for label, text in facts.items() if text)
    return f"<dl>\n{items}</dl>" if items else ""


def warnings_html(warnings: Iterable[str]) -> str:
    return "".join(f'<p class="warning"><strong>Warning:</strong> {escape(warning)}</p>\n' for warning in warnings)


def sentences(*parts: str) -> str:
    """Those of the `parts` that are not empty, with spaces between."""
    return " ".join(part for part in parts if part)


def counted(count: int, noun: str) -> str:
    """Such as "1 chain" or "4,000 draws"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def number(value: float | None, error: float | None = None) -> str:
    """To four significant digits or, beside an `error` such as a standard deviation, to three of that one's.

    With an error of 0 the value is exact, and is given in full.
    """
    if value is None or math.isnan(value):
        return ""
    if not error or not math.isfinite(error) or math.isinf(value):
        return f"{value:z.10g}" if error == 0 else f"{value:z.{'0f' if 1000 <= abs(value) < 1e10 else '4g'}}"
    decimals = 2 - math.floor(math.log10(error))
    if -4 <= decimals <= 8:
        return fixed(value, max(decimals, 0))
    return f"{value:.{max(0, math.floor(math.log10(abs(value) or error)) + decimals)}e}"


def fixed(value: float | None, decimals: int = 3) -> str:
    return "" if value is None or not math.isfinite(value) else f"{value:z.{decimals}f}"


def error_text(value: float | None) -> str:
    return "" if not value or not math.isfinite(value) else f"{value:.2g}"


def with_mcse(value: str, mcse: float | None, form: str = ".2g") -> str:
    """A number's text, followed by its Monte Carlo error if it has one."""
    return f"{value} +- {mcse:{form}}" if mcse and math.isfinite(mcse) else value


def run_text(n_chains: int, n_draws: int, seed: int, converged: bool | None) -> str:
    """`n_draws` counts each chain's."""
    return f"{counted(n_chains, 'chain')} of {counted(n_draws, 'draw')}, seed {seed}: {VERDICTS[converged]}"


def bounds_header(level: float) -> list[str]:
    return [f"{50 - 50 * level:g}%", f"{50 + 50 * level:g}%"]


def first_rows(total: int, most: int, where: str) -> str:
    return f"These are the first {most:,} of {total:,}; {where}." if total > most else ""


def frame_table(title: str, frame: Any, columns: Mapping[str, tuple[str, Callable]], note: str = "") -> Table:
    """From a DataFrame: its index, and each of the `columns` under a heading and in a format. Text stands as it is."""
    rows = []
    for label, row in frame.to_dict("index").items():
        cells = [row[key] if isinstance(row[key], str) else show(row[key]) for key, (_, show) in columns.items()]
        rows.append([", ".join(label) if isinstance(label, tuple) else str(label), *cells])
    return Table(title, ["", *(heading for heading, _ in columns.values())], rows, note)


def estimate_titles(level: float) -> dict[str, str]:
    """The columns that a table of estimates may have, in their order."""
    lower, upper = bounds_header(level)
    titles = {"estimate": "estimate", "mean": "mean", "mcse": "MC error", "se": "se", "sd": "sd"}
    titles |= {"robust_sd": "robust sd", "lower": lower, "upper": upper, "pvalue": "p", "p_positive": "P(>0)"}
    titles |= {"standardized": "standardised", "standardized_lower": lower, "standardized_upper": upper}
    return titles | {"ess_bulk": "ESS", "rhat": "R-hat", "identified": "identified"}


def estimate_cells(row: Mapping[str, Any], digits: int | None = None) -> dict[str, str]:
    """A row of a summary as text. A `status`, such as "fixed", stands for its spread, or for an estimate that it lacks.

    Figures have the decimals that suit the spread, or else `digits` of them, unless those would hide the spread.
    """
    status, spread = row.get("status"), row.get("sd", row.get("se"))
    texts = {key: row.get(key) or "" for key in ("label", "identified")}
    if not row.keys() & {"estimate", "mean"}:
        return texts | {"status": status or ""}
    decimals = 3 if digits is None else digits
    texts["standardized"] = fixed(row.get("standardized"), decimals)
    if (row.get("standardized_upper") or 0) - (row.get("standardized_lower") or 0) > 1e-6:
        texts |= {key: fixed(row[key], decimals) for key in ("standardized_lower", "standardized_upper")}

    def figure(value: float | None, error: float | None) -> str:
        is_visible = digits is not None and value is not None and (error or abs(value) or 1) >= 10**-digits
        return fixed(value, decimals) if is_visible else number(value, error)

    if status or row.get("sd") == 0:
        texts |= {key: figure(row[key], 0) for key in ("estimate", "mean") if key in row}
        return texts | {key: status or "fixed" for key in ("se", "sd") if key in row}
    texts |= {key: figure(row.get(key), spread) for key in ("estimate", "mean", "se", "sd", "lower", "upper")}
    texts |= {key: _probability(row.get(key)) for key in ("pvalue", "p_positive")}
    texts["robust_sd"] = figure(row.get("robust_sd"), spread) if row.get("is_robust") else ""
    texts["mcse"] = error_text(row.get("mcse"))
    return texts | {"ess_bulk": fixed(row.get("ess_bulk"), 0), "rhat": fixed(row.get("rhat"))}


def _probability(value: float | None) -> str:
    text = fixed(value)
    return {"0.000": "<0.001", "1.000": ">0.999"}.get(text, text)


def used_columns(keys: Iterable[str], rows: Collection[Mapping[str, str]]) -> list[str]:
    """Those of the `keys` that some of the `estimate_cells` fill. There is always one for the estimate."""
    return [key for key in keys if any(row.get(key) for row in rows)] or ["estimate"]


def in_columns(cells: Mapping[str, str], keys: Sequence[str]) -> list[str]:
    """Some `estimate_cells` in order. A status with no figures stands in the first column."""
    first, *others = (cells.get(key, "") for key in keys)
    return [first or cells.get("status", ""), *others]


def estimates_table(
    title: str, parameters: Mapping[str, Mapping[str, Any]], level: float, note: str = "", most: int | None = MOST_ROWS
) -> Table:
    """From the `parameters` of a run's summary, with the columns that they have."""
    rows = {name: estimate_cells(row) for name, row in islice(parameters.items(), most)}
    titles = estimate_titles(level)
    keys = used_columns(titles, rows.values())
    more = first_rows(len(parameters), len(rows), "the run's JSON has them all")
    lines = [[name, *in_columns(cells, keys)] for name, cells in rows.items()]
    return Table(title, ["", *(titles[key] for key in keys)], lines, sentences(note, more))
