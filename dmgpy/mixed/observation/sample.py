"""The training data of a model, as numbers: its moments and, where they are not enough, its rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from dmgpy.categories import MOST_LEVELS, level_codes, level_name
from dmgpy.data import CovarianceData, Data, mostly_numbers, numeric_values, place, select_columns
from dmgpy.errors import InputError, listing
from dmgpy.mixed.model.identification import pair_counts
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.specification import Specification


@dataclass(frozen=True)
class Sample:
    """The model's observed columns, in its order.

    `values` has NaN for a missing cell and, for an ordinal one, its position in `levels`; it is None when a covariance
    matrix was given, whose means are taken as 0. `kept` holds its rows' positions in the table. The moments are rough
    where cells are missing or ordinal, and then serve only for starting points, the default prior and warnings.
    """

    n: int
    values: np.ndarray | None
    kept: np.ndarray
    levels: dict[str, list[str]]
    mean: np.ndarray
    sd: np.ndarray
    correlation: np.ndarray
    warnings: list[str]

    @cached_property
    def n_missing(self) -> int:
        return 0 if self.values is None else int(np.isnan(self.values).sum())

    @cached_property
    def moments(self) -> Moments:
        counts = pair_counts(self.values) if self.n_missing and self.values is not None else None
        return Moments(self.n, self.mean, self.sd, self.correlation, self.values is not None, self.is_complete, counts)

    def rows(self, purpose: str) -> np.ndarray:
        """`values`, for work that a covariance matrix cannot serve."""
        if self.values is None:
            raise InputError(f"{purpose} cannot be had from a covariance matrix", "Give the table of rows")
        return self.values

    @property
    def is_complete(self) -> bool:
        """Whether the moments are sufficient statistics."""
        return not self.levels and not self.n_missing


def reduce_data(specification: Specification, data: Data) -> Sample:
    """Check the model's columns, and take their moments."""
    if isinstance(data, CovarianceData):
        return _from_covariance(specification, data)
    frame = specification.covariates.code(data)
    warnings: list[str] = []
    levels = {name: _levels(frame, name, declared, warnings) for name, declared in specification.ordinal.items()}
    values = observed_values(specification, levels, frame, constant=False)
    gaps = np.isnan(values)
    complete = not gaps.any()  # which spares most passes over a large table
    kept = np.arange(len(values)) if complete else np.flatnonzero(~gaps.all(axis=1))
    if empty := len(values) - len(kept):
        warnings.append(f"Rows with no value in any of the model's columns were left out: {empty:,}.")
        values, gaps = values[kept], gaps[kept]

    scores = values.copy() if complete else np.where(gaps, 0.0, values)
    for column in map(specification.graph.index.__getitem__, levels):
        present = ~gaps[:, column]
        scores[present, column] = normal_scores(values[present, column].astype(int))[0]
    counts = len(scores) - (0 if complete else gaps.sum(axis=0))
    mean = np.ones(len(scores)) @ scores / counts
    scores -= mean
    if not complete:
        scores[gaps] = 0.0
    scatter = scores.T @ scores
    root = np.sqrt(scatter.diagonal())
    sd = root / np.sqrt(counts - 1)
    return Sample(len(values), values, kept, levels, mean, sd, scatter / root / root[:, None], warnings)


def observed_values(
    specification: Specification, levels: dict[str, list[str]], frame: pd.DataFrame, constant: bool = True
) -> np.ndarray:
    """The model's columns of a table whose covariates are coded, as in `Sample.values`."""
    continuous = [name for name in specification.observed if name not in levels]
    values = numeric_values(frame, continuous, missing=True, constant=constant)
    if not levels:
        return values
    columns = dict(zip(continuous, values.T, strict=True))
    for name, own in levels.items():
        codes = level_codes(frame, name, own)
        columns[name] = np.where(codes < 0, np.nan, codes)
    return np.column_stack([columns[name] for name in specification.observed])


def gap_patterns(values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows that share each pattern of missing cells, and the columns that they lack."""
    gaps = np.isnan(values)
    packed = np.ascontiguousarray(np.packbits(gaps, axis=1))
    _, pattern, counts = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_inverse=True, return_counts=True)
    for members in np.split(np.argsort(pattern, kind="stable"), np.cumsum(counts)[:-1]):
        yield members, np.flatnonzero(gaps[members[0]])


def normal_scores(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Standard normal values at the middle of each cell's level, and the thresholds that give the levels' shares."""
    from scipy.special import ndtri  # slow to import, and `check` needs it for nothing else

    shares = np.bincount(codes) / len(codes)
    below = np.cumsum(shares)
    return ndtri(below - shares / 2)[codes], ndtri(below[:-1])


def _levels(frame: pd.DataFrame, name: str, declared: tuple[str, ...], warnings: list[str]) -> list[str]:
    """An ordinal column's levels that occur, lowest first. An empty one has no threshold that data could place."""
    (column,) = select_columns(frame, [name])
    if declared:
        possible = list(declared)
    elif isinstance(column.dtype, pd.CategoricalDtype):
        possible = [level_name(level) for level in column.cat.categories]
    elif mostly_numbers(column):
        numbers = numeric_values(frame, [name], missing=True)[:, 0]
        cells = column.iloc[np.unique(numbers, return_index=True)[1]].dropna()
        possible = [level_name(cell) for cell in cells]
        whole = all(level.lstrip("-").isdigit() for level in possible)
        if whole and int(possible[-1]) - int(possible[0]) < 2 * len(possible) - 2:  # 1, 2, 4, 5 but not 10, 20, 30
            possible = [str(level) for level in range(int(possible[0]), int(possible[-1]) + 1)]
    elif len(possible := sorted(map(level_name, column.dropna().unique()))) > 2:
        remedy = f"Give their order, lowest first, in the graph: `ordinal {name} = {' < '.join(possible[:9])}`"
        raise InputError(f"the ordinal column {name} holds text", remedy, place(frame, column=name))
    counts = np.bincount(level_codes(frame, name, possible) + 1, minlength=len(possible) + 1)[1:]
    levels = [level for level, count in zip(possible, counts, strict=True) if count]
    if not 2 <= len(levels) <= MOST_LEVELS:
        cause = f"the ordinal column {name} has {len(levels)} levels in use, and needs from 2 to {MOST_LEVELS}"
        raise InputError(cause, "Treat it as continuous, or leave it out", place(frame, column=name))
    if empty := [level for level, count in zip(possible, counts, strict=True) if not count]:
        warnings.append(f"No row has {name} at the level {listing(empty)}, so no threshold bounds that level.")
    return levels


def _from_covariance(specification: Specification, data: CovarianceData) -> Sample:
    if specification.ordinal:
        cause = f"{listing(specification.ordinal)} cannot be ordinal in a covariance matrix"
        raise InputError(cause, "Give the table of rows", place(data))
    rows, columns = ([axis.get_loc(name) for name in specification.observed] for axis in data.matrix.axes)
    covariance = data.matrix.to_numpy()[np.ix_(rows, columns)]
    sd = np.sqrt(covariance.diagonal())
    return Sample(data.n, None, np.arange(0), {}, np.zeros(len(sd)), sd, covariance / sd / sd[:, None], [])
