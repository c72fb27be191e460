"""Columns found by name, and the place of a row or cell for messages."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Protocol

import pandas as pd

from dmgpy.errors import InputError, Place, listing
from dmgpy.spelling import check_encoding, suggestion

ROW_NAMES = "(row names)"
"""What a table's first column is called when its header gives it no name."""
ROW_NAME_HEADERS = (ROW_NAMES, "", "Unnamed: 0")


class Labelled(Protocol):
    """A DataFrame, or `CovarianceData`."""

    @property
    def columns(self) -> pd.Index: ...

    @property
    def index(self) -> pd.Index: ...

    @property
    def attrs(self) -> dict: ...


def place(table: Labelled, row_position: int | None = None, column: str | None = None) -> Place:
    """Where a row or cell stands: by its line, in a table that was read from a file, and else by its row's label."""
    source = table.attrs.get("source", "data")
    if row_position is None:
        return Place(source, None, column)
    label = table.index[row_position]
    if "source" in table.attrs and table.index.name == "line":
        return Place(source, int(label), column)
    return Place(f"{source}, row {label}", None, column)


def column_name(label: object) -> str:
    """A label as a graph spells it: as text, with accents composed."""
    return unicodedata.normalize("NFC", str(label))


def column_names(data: Labelled) -> list[str]:
    return [column_name(label) for label in data.columns]


def select_columns(frame: pd.DataFrame, names: Iterable[str]) -> list[pd.Series]:
    """The columns with these names, each of which must be there once."""
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(column_names(frame)):
        positions.setdefault(name, []).append(position)
    columns = []
    for name in map(column_name, names):
        if name not in positions:
            raise _no_column(name, list(positions), place(frame))
        if len(positions[name]) > 1:
            raise InputError(f"several columns are called {name}", "Give each its own name", place(frame))
        columns.append(frame.iloc[:, positions[name][0]])
    return columns


def expand_columns(spec: str | Sequence[str] | None, columns: Iterable[object]) -> list[str]:
    """The columns that "A,B" or a range such as "Q1:Q9" names, once each. A name that is a column is never split."""
    names = [column_name(column) for column in columns]
    position = {name: index for index, name in enumerate(names)}

    def expand(item: str) -> list[str]:
        for whole in (item, item.strip(), item.strip().strip('"')):
            if whole in position:
                return [whole]
        for separator in ",:":
            parts = re.findall(rf'(?:"[^"]*"|[^{separator}])+', item)
            if separator == "," and parts != [item]:
                return [name for part in parts if part.strip() for name in expand(part)]
            if separator == ":" and len(parts) == 2:
                first, last = (position[expand(part)[0]] for part in parts)
                if first > last:
                    cause = f"the range {item} is empty: {names[last]} comes before {names[first]} in the table"
                    raise InputError(cause, f"Write {names[last]}:{names[first]}")
                return names[first : last + 1]
        raise _no_column(item.strip(), names)

    items = [] if spec is None else [spec] if isinstance(spec, str) else spec
    return list(dict.fromkeys(name for item in items for name in expand(column_name(item))))


def _no_column(name: str, columns: Sequence[str], where: Place | None = None) -> InputError:
    check_encoding(name, columns, where)
    near = suggestion(name, columns)
    remedy = f"The nearest is {near}" if near else f"The columns are {listing(columns)}"
    return InputError(f"there is no column {name}", remedy, where)
