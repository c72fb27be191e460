"""What a table's cells spell: missing values, and numbers in any locale."""

import re
import unicodedata
from collections.abc import Iterable
from string import ascii_letters

import numpy as np
import pandas as pd

from dmgpy.data import STRAY_POINT, mostly_numbers

MISSING = frozenset({"", ".", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "#N/A", "#NULL!"})
# In a column of text, these may be answers.
_MISSING_NUMBER = MISSING | {
    *("na", "n.a.", "N.A.", "NAN", "-nan", "Null", "None", "missing", "\\N", "#NV", "#N/D", "#N/B"),
    *("?", "*", "-", "--", "–", "—"),
    *(f".{letter}" for letter in f"{ascii_letters}_"),  # The extended missing values of Stata and SAS.
}

_MOST_ANSWERS = 10
"""So few different cells, if one is a word, may be a set of answers such as None, 1, 2 and 3+."""


def _number_pattern(mark: str, thousands: str) -> str:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}'’ \xa0\u202f][0-9]{{3}})+"
    return rf"[-+−–]?(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"


_NUMBER = {".": re.compile(_number_pattern(".", ",")), ",": re.compile(_number_pattern(",", "."))}
_ANY_NUMBER = re.compile("|".join(pattern.pattern for pattern in _NUMBER.values()))
_TO_PLAIN = {
    mark: str.maketrans({"−": "-", "–": "-", mark: "."} | dict.fromkeys(f"{thousands}'’ \xa0\u202f"))
    for mark, thousands in (".,", ",.")
}
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def is_number(cell: str) -> bool:
    return _ANY_NUMBER.fullmatch(cell) is not None


def digits_in_numbers(cells: Iterable[str]) -> int:
    """The right separator leaves most digits in cells that are numbers."""
    return sum(sum(map(str.isdigit, cell)) for cell in cells if is_number(cell))


def is_missing(cell: str) -> bool:
    return cell in _MISSING_NUMBER


def to_float(cell: str, mark: str) -> float | None:
    """The number that a cell spells, if any. It may have thousands separators only beside the decimal `mark`."""
    is_plain = mark in cell or ("," if mark == "." else ".") not in cell
    return float(cell.translate(_TO_PLAIN[mark])) if is_plain and _NUMBER[mark].fullmatch(cell) else None


def number_text(number: float) -> str:
    """A stored number with all its digits, and with no decimals if it is whole."""
    return f"{number:.0f}" if number.is_integer() and abs(number) < 1e20 else repr(number)


def as_written(column: pd.Series) -> pd.Series:
    """A stored column as text. A missing value stays missing."""
    cells = column.astype(object)
    return cells.map(lambda cell: number_text(cell) if isinstance(cell, float) else str(cell), na_action="ignore")


def protect(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula. `clean` takes it off again."""
    return f"'{text}" if _FORMULA.match(text) else text


def clean(text: str) -> str:
    text = unicodedata.normalize("NFC", text.strip())
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that more cells need, if either does: 2,5 needs a comma, while 3,060 could be read with both."""
    lead = sum(bool(_NUMBER[","].fullmatch(cell)) - bool(_NUMBER["."].fullmatch(cell)) for cell in cells)
    if lead == 0:
        return None
    return "," if lead > 0 else "."


def tidy_column(column: pd.Series, mark: str | None) -> pd.Series:
    """Finish a column that pandas left as text: it becomes numbers only if every cell is one, or is missing.

    In a column of numbers with a stray word, the numbers are respelt plainly, so that an error names the word.
    With no decimal `mark`, the column stays text.
    """
    codes, distinct = pd.factorize(column)
    if pd.api.types.infer_dtype(distinct) == "boolean":
        return column.astype("boolean")
    cells = [clean(str(cell)) for cell in distinct.tolist()]
    filled = np.array([not is_missing(cell) for cell in cells] + [False])[codes]
    if mark and mostly_numbers(column[filled]):
        respelt = _respell(cells, mark)
        if all(not cell or _is_plain(cell) for cell in respelt):
            return pd.Series(np.array([float(cell or "nan") for cell in [*respelt, ""]])[codes], column.index)
        are_answers = len(cells) <= _MOST_ANSWERS
        cells = [new or old for new, old in zip(respelt, cells, strict=True)] if are_answers else respelt
    texts = np.array([np.nan if cell in MISSING else cell for cell in [*cells, ""]], dtype=object)
    return pd.Series(texts[codes], column.index)


def _respell(cells: list[str], mark: str) -> list[str]:
    """Thousands separators are dropped only where some cell of the column, such as 1,234.5, proves what they are."""
    thousands = "," if mark == "." else "."
    proven = decimal_mark(cell for cell in cells if thousands in cell) == mark

    def respell(cell: str) -> str:
        if is_missing(cell):
            return ""
        if _NUMBER[mark].fullmatch(cell) and (proven or thousands not in cell):
            return cell.translate(_TO_PLAIN[mark])
        return cell + STRAY_POINT if mark == "," and "." in cell and _is_plain(cell) else cell

    return [respell(cell) for cell in cells]


def _is_plain(cell: str) -> bool:
    return (
        re.fullmatch(r"(?i)[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity)", cell) is not None
    )
