"""From a table to predictors: its complete rows, with factors as 0/1 columns."""

import unicodedata
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from dmgpy.data import (
    Missing,
    as_data,
    blank_codes,
    missing_codes,
    mostly_numbers,
    numeric_values,
    place,
    select_columns,
)
from dmgpy.data.categories import category_levels, dummy_code, dummy_names, is_categorical, level_codes, level_name
from dmgpy.errors import InputError, listing

MOST_CODES = 12
"""A column of so few values is a factor if a word recurs among its numbers. Other such words are typos."""


@dataclass(frozen=True)
class Coding:
    """A table's predictor columns, the levels of those that are factors (the reference first), and others' ranges."""

    columns: list[str]
    factors: dict[str, list[str]] = field(default_factory=dict)
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)

    @classmethod
    def of(cls, frame: pd.DataFrame, columns: list[str], factors: Sequence[str], guessed: Sequence[str]) -> "Coding":
        """Text, Categoricals and labelled values are factors, and so are the numeric columns named in `factors`.

        `guessed` names the predictors of a prior's guess. Its levels hold even where the table lacks some of them.
        """
        levels = {}
        for name, column in zip(columns, select_columns(frame, columns), strict=True):
            stated = [label[len(name) + 1 : -1] for label in guessed if label.startswith(f"{name}[")]
            if stated and name not in guessed:
                others = sorted(set(_labels(frame, name)) - set(stated))
                levels[name] = [others[0] if others else "(reference)", *stated]
            elif name in factors or is_categorical(frame, name) or _has_recurring_word(column):
                dummy_code(frame, name)  # refuses a factor with one level, or with too many
                levels[name] = [level_name(level) for level in category_levels(frame, name)]
        numeric = _numeric(frame, columns, levels)
        ranges = {name: (float(values.min()), float(values.max())) for name, values in numeric.items()}
        return cls(columns, levels, ranges)

    @property
    def predictors(self) -> list[str]:
        """The columns of X: a factor has one for each level but its reference."""
        coded = {name: dummy_names(name, levels) for name, levels in self.factors.items()}
        return [predictor for name in self.columns for predictor in coded.get(name, [name])]

    @property
    def warnings(self) -> list[str]:
        """Levels that may be one level spelled two ways. They stay apart, as genotypes such as Aa and aa must."""
        spellings = defaultdict(list)
        for name, levels in self.factors.items():
            for level in levels:
                spellings[name, unicodedata.normalize("NFKC", level).casefold().strip(" .")].append(level)
        return [
            f"The levels {listing(alike)} of {name} look alike, and are fitted apart."
            for (name, _), alike in spellings.items()
            if len(alike) > 1
        ]

    def part(self, columns: Container[str]) -> "Coding":
        """The coding of these columns alone."""
        return Coding(
            [name for name in self.columns if name in columns],
            {name: levels for name, levels in self.factors.items() if name in columns},
            {name: limits for name, limits in self.ranges.items() if name in columns},
        )

    def settings(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A table's predictor columns, with factors by their levels' names."""
        return _columns(frame, self.columns, self.factors)

    def matrix(self, frame: pd.DataFrame) -> np.ndarray:
        """X, for any table that has these columns."""
        parts, numeric = [np.empty((len(frame), 0))], _numeric(frame, self.columns, self.factors)
        for name in self.columns:
            if name in numeric:
                parts.append(numeric[name][:, None])
                continue
            labels, levels = _labels(frame, name), self.factors[name]
            codes = pd.Index(levels).get_indexer(labels)
            if len(unknown := np.flatnonzero(codes < 0)):
                row = unknown[0]
                remedy = f"Its levels in the fit or the prior are {listing(levels)}"
                raise InputError(f"{labels[row]} is no level of {name}", remedy, place(frame, row, name))
            parts.append(codes[:, None] == np.arange(1, len(levels)))
        return np.hstack(parts)


def as_rows(data: object, missing: Missing) -> pd.DataFrame:
    """`as_data`, for the functions that need rows."""
    frame = as_data(data, missing)
    if not isinstance(frame, pd.DataFrame):
        cause = "a chain graph needs rows, and this is a covariance matrix"
        raise InputError(cause, "Give the table of rows", place(frame))
    return frame


def as_runs(table: object, missing: Missing) -> pd.DataFrame:
    """The same for an experiment's runs, which may well be square and symmetric without being covariances."""
    return blank_codes(table, missing) if isinstance(table, pd.DataFrame) else as_rows(table, missing)


def complete_rows(frame: pd.DataFrame, predictors: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """The rows that have every predictor, and a warning of the others. The model is conditional on the predictors, so
    leaving those out biases nothing, unless missingness depends on the responses."""
    is_missing = np.array([column.isna() for column in select_columns(frame, predictors)], bool)
    is_missing = is_missing.reshape(len(predictors), len(frame))
    lacking, dropped = listing(np.array(predictors)[is_missing.any(axis=1)]), is_missing.any(axis=0)
    if dropped.all():
        cause = f"every row lacks one of {lacking}" if len(frame) else "the table has no rows"
        raise InputError(cause, "Give rows that have every predictor", place(frame))
    if not dropped.any():
        return frame, []
    where = f"{place(frame).source}, {frame.index.name or 'row'} {listing(frame.index[dropped])}"
    return frame[~dropped], [f"Rows that lack {lacking} are left out: {dropped.sum():,} of {len(frame):,} ({where})."]


def joined(frames: Sequence[pd.DataFrame], predictors: list[str], responses: list[str]) -> pd.DataFrame:
    """These columns of several tables as one, whose rows' labels name their tables. Factors match by their levels."""
    factors = [name for name in predictors if any(_has_words(frame, name) for frame in frames)]
    parts = [
        _columns(frame, predictors + responses, factors).set_axis(
            [f"{label} of {place(frame).source}" for label in frame.index]
        )
        for frame in frames
    ]
    table = pd.concat(parts)
    missing_codes(frames[0]).record(table)
    return table


def _has_words(frame: pd.DataFrame, name: str) -> bool:
    return is_categorical(frame, name) or not pd.api.types.is_numeric_dtype(select_columns(frame, [name])[0])


def _columns(frame: pd.DataFrame, names: list[str], factors: Container[str]) -> pd.DataFrame:
    columns = zip(names, select_columns(frame, names), strict=True)
    cells = {name: _labels(frame, name) if name in factors else column.array for name, column in columns}
    return pd.DataFrame(cells, index=range(len(frame)))


def _numeric(frame: pd.DataFrame, columns: list[str], factors: Container[str]) -> dict[str, np.ndarray]:
    names = [name for name in columns if name not in factors]
    return dict(zip(names, numeric_values(frame, names, constant=True).T, strict=True)) if names else {}


def _has_recurring_word(column: pd.Series) -> bool:
    if pd.api.types.is_numeric_dtype(column) or len(counts := column.value_counts()) > MOST_CODES:
        return False
    return any(count > 1 and not mostly_numbers(pd.Series([cell])) for cell, count in counts.items())


def _labels(frame: pd.DataFrame, name: str) -> list[str]:
    (column,) = select_columns(frame, [name])
    if len(missing_rows := np.flatnonzero(column.isna())):
        row = missing_rows[0]
        raise InputError("the value is missing", "Fill it in, or remove the row", place(frame, row, name))
    levels = [level_name(level) for level in category_levels(frame, name)]
    return [levels[code] for code in level_codes(frame, name, levels)]
