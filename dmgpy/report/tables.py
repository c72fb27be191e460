"""Figures and tables as text, which the terminal and the page both show. It loads no numeric library."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

MOST_ROWS = 500
VERDICTS = {True: "converged", False: "NOT CONVERGED", None: "one chain cannot show convergence"}


@dataclass(frozen=True)
class Table:
    """The first `n_labels` columns are words, and the others figures."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    n_labels: int = 1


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


def bounds_header(level: float) -> list[str]:
    return [f"{50 - 50 * level:g}%", f"{50 + 50 * level:g}%"]


def first_rows(total: int, most: int, where: str) -> str:
    return f"These are the first {most:,} of {total:,}; {where}." if total > most else ""


def estimates_table(title: str, parameters: Mapping[str, Mapping[str, Any]], level: float, note: str = "") -> Table:
    """From the `parameters` of a run's summary, with the columns that they have."""
    rows = list(parameters.items())[:MOST_ROWS]
    lower, upper = bounds_header(level)
    titles = {"estimate": "estimate", "se": "se", "mean": "mean", "mcse": "MC error", "sd": "sd"}
    titles |= {"lower": lower, "upper": upper, "standardized": "standardised", "ess_bulk": "ESS", "rhat": "R-hat"}
    keys = [key for key in titles if any(fixed(row.get(key)) for _, row in rows)]

    def cell(row: Mapping[str, Any], key: str) -> str:
        if row.get("sd") == 0 and key in ("mcse", "sd", "lower", "upper"):
            return "fixed" * (key == "sd")
        if decimals := {"standardized": 3, "rhat": 3}.get(key):
            return fixed(row.get(key), decimals)
        formats = {"mcse": error_text, "ess_bulk": lambda value: fixed(value, 0)}
        if key in formats:
            return formats[key](row.get(key))
        return number(row.get(key), row.get("sd", row.get("se")))

    cells = [[name, *(cell(row, key) for key in keys)] for name, row in rows]
    more = first_rows(len(parameters), MOST_ROWS, "the run's JSON has them all")
    return Table(title, ["", *map(titles.__getitem__, keys)], cells, f"{note} {more}".strip())
