"""The base of every result: it states its facts, tables and values once, and is shown the same way everywhere."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from dmgpy.errors import listing
from dmgpy.tables import Table, facts_html, facts_text, warnings_html

if TYPE_CHECKING:
    import pandas as pd

MOST_ROWS_ECHOED = 60

Summary = Mapping[str, Any]
"""What `to_dict` gives, or the same read back from a saved run."""


class Result(ABC):
    """What a public function returns. A subclass that is a dataclass needs `repr=False`.

    Attributes
    ----------
    warnings : list of str
        Reasons to doubt the result. The command line prints them on standard error.
    """

    warnings: list[str]

    def facts(self) -> dict[str, str]:
        """The labelled lines above the tables. An empty one is not shown."""
        return {}

    @abstractmethod
    def tables(self, in_full: bool = False) -> list[Table]:
        """The tables that the command prints or, if `in_full`, those that it prints with `-v`."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """What the command prints with `--json`, less what it says of files, as plain Python values."""

    def to_text(self, in_full: bool = False) -> str:
        """The facts and tables, as the command prints them."""
        return self._text(self.tables(in_full))

    def __repr__(self) -> str:
        return "\n".join([self._text(self._short_tables()), *(f"warning: {warning}" for warning in self.warnings)])

    def _repr_html_(self) -> str:
        tables = "\n".join(table.to_html() for table in self._short_tables())
        return f"<div>{facts_html(self.facts())}{warnings_html(self.warnings)}{tables}</div>"

    def _text(self, tables: list[Table]) -> str:
        parts = [facts_text(self.facts()), *(table.to_text() for table in tables)]
        return "\n\n".join(part for part in parts if part)

    def _short_tables(self) -> list[Table]:
        return [table.head(MOST_ROWS_ECHOED, "to_text(in_full=True) has them all") for table in self.tables()]


def column_facts(summary: Summary, most: int = 12) -> dict[str, str]:
    """The rows and columns that a result used, naming at `most` so many."""
    return {
        "Rows": f"{summary['n']:,}",
        "Columns": listing(summary["variables"], most),
        "Skipped": listing(summary.get("skipped", ()), most),
    }


def plain(value: Any) -> Any:
    """The value as JSON holds it: arrays and tuples become lists, keys and paths text, and NaN and infinity None."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars, which are not looked into unless they need it
        is_finite = value.dtype.kind == "f" and (abs(value) < math.inf).all()
        return value.tolist() if is_finite else plain(value.tolist())
    return str(value) if isinstance(value, PurePath) else value


def matrix_dict(frame: "pd.DataFrame") -> dict[str, dict[str, Any]]:
    """A matrix as {row: {column: value}}, in plain values. It is quick for a million entries."""
    rows, columns = plain(frame.to_numpy(float)), [str(column) for column in frame.columns]
    return {str(name): dict(zip(columns, row, strict=True)) for name, row in zip(frame.index, rows, strict=True)}


def rows_dict(frame: "pd.DataFrame") -> dict[str, dict[str, Any]]:
    """A table with columns of any type as {row: {column: value}}, in plain values."""
    columns = {str(name): plain(column.to_numpy()) for name, column in frame.items()}
    rows = zip(frame.index, zip(*columns.values(), strict=True), strict=True)
    return {str(name): dict(zip(columns, row, strict=True)) for name, row in rows}
