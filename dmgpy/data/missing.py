"""What `--missing` and `missing=` say: which values stand for missing ones, and in which columns."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Self, TypeAlias

import numpy as np
import pandas as pd

from dmgpy.data.columns import (
    ROW_NAMES,
    column_names,
    expand_columns,
)
from dmgpy.errors import InputError

EVERY_COLUMN = ""
NONE = "none"
"""In place of a code: whatever else looks like one is a real value."""
Code: TypeAlias = float | str
_ITEM = re.compile(r'(?:"[^"]*"|[^,;])+')


@dataclass(frozen=True)
class MissingCodes:
    """The codes by column. They were checked against one table, and apply to whichever columns another has."""

    codes: dict[str, list[Code]] = field(default_factory=dict)

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self:
        """The codes that have been applied to a table."""
        return cls(json.loads(frame.attrs.get("missing", "{}")))

    def record(self, frame: pd.DataFrame) -> None:
        """Add these to the table's codes. They are kept as text, since pandas copies `attrs` at every step."""
        earlier = self.of(frame).codes
        merged = {name: list(dict.fromkeys(earlier.get(name, []) + codes)) for name, codes in self.codes.items()}
        frame.attrs["missing"] = json.dumps(earlier | merged)

    def in_column(self, name: str) -> list[Code]:
        return [*self.codes.get(EVERY_COLUMN, []), *self.codes.get(name, [])]


Missing: TypeAlias = str | float | Iterable[str | float] | Mapping[str, object] | MissingCodes | None


def blank_codes(frame: pd.DataFrame, missing: Missing) -> pd.DataFrame:
    """A copy of the table with NaN for each code, and with a record of the codes for later checks."""
    if missing is None:
        return frame
    names = column_names(frame)
    settled = parse_missing(missing, names)
    blanked = frame.copy(deep=False)
    for position, name in enumerate(names):
        if (codes := settled.in_column(name)) and name != ROW_NAMES:
            column = frame.iloc[:, position]
            if (coded := cells_with_codes(column, codes)).any():
                blanked.isetitem(position, _without(column, coded))
    settled.record(blanked)
    return blanked


def _without(column: pd.Series, coded: np.ndarray) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_categories(column[coded].unique().tolist())
    rest = column.mask(coded)
    if rest.dtype.kind == "O" and (numbers := pd.to_numeric(rest, errors="coerce")).count() == rest.count():
        return numbers
    return rest


def parse_missing(missing: Missing, columns: list[str]) -> MissingCodes:
    """Read text such as "-99,age=998,999", numbers, a list of either, or a dict by column."""
    if isinstance(missing, MissingCodes):
        return missing
    codes: dict[str, list[Code]] = {}
    for target, code in _pairs(missing, EVERY_COLUMN, columns):
        for name in expand_columns(target, columns) if target else [EVERY_COLUMN]:
            codes.setdefault(name, []).append(code)
    return MissingCodes(codes)


def _pairs(given: object, target: str, columns: list[str]) -> Iterator[tuple[str, Code]]:
    if isinstance(given, str):
        yield from _written_pairs(given, target, columns)
    elif isinstance(given, Real) and not isinstance(given, bool):
        yield target, float(given)
    elif isinstance(given, Mapping):
        for name, codes in given.items():
            yield from _pairs(NONE if codes is None else codes, str(name), columns)
    elif isinstance(given, Iterable):
        for item in given:
            yield from _pairs(item, target, columns)
    elif given is not None:
        raise InputError(f"missing is {given!r}", 'Give codes, such as [-99, 999] or {"age": 999}, or "none"')


def _written_pairs(text: str, target: str, columns: list[str]) -> Iterator[tuple[str, Code]]:
    """`name=` holds for the codes that follow it, and for the columns listed just before it, as in `x1,x2=9`."""
    listed: list[str] = []
    for item in _ITEM.findall(text):
        name, equals, word = (part.strip() for part in item.rpartition("="))
        if equals:
            target, listed = ",".join([*listed, name]), []
        elif word.strip('"') in columns and _number(word) is None:
            listed.append(word)
            continue
        if equals and not (name and word):
            raise InputError(f"the missing-value code {item!r} is incomplete", "Write COLUMN=CODE, as in age=999")
        numbers = [_number(part) for part in word.split()]
        if None in numbers:
            yield target, NONE if word.lower() == NONE else word.strip('"')
        else:
            yield from ((target, number) for number in numbers if number is not None)
    if listed:
        raise InputError(f"{listed[-1]} is a column, and no missing-value code", f"Write {listed[-1]}=CODE")


def _number(cell: object) -> float | None:
    try:
        return float(str(cell).replace("−", "-"))
    except ValueError:
        return None


def cells_with_codes(column: pd.Series, codes: list[Code]) -> np.ndarray:
    """Which cells hold one of the codes. -99 matches -99.0 and the text "-99" too."""
    numbers = [code for code in codes if not isinstance(code, str)]
    if column.dtype.kind in "iuf":
        values = column.to_numpy(dtype=float, na_value=np.nan)
        # Stata and SPSS often hold 99.9 in single precision.
        return np.isin(values, [*numbers, *(float(np.float32(code)) for code in numbers if code % 1)])
    if column.dtype.kind != "O":  # Dates, and true or false.
        return np.zeros(len(column), bool)
    words = {code for code in codes if code != NONE}
    positions, cells = pd.factorize(column.astype(str))
    return np.array([*(cell in words or _number(cell) in numbers for cell in cells), False])[positions]
