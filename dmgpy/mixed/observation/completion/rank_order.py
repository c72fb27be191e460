"""The arrays behind `kernels.ranks`, and the underlying values that a chain starts from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dmgpy.mixed.kernels.factor import Pattern
from dmgpy.mixed.kernels.ranks import N_SUMS, Ranks
from dmgpy.mixed.observation.sample import normal_scores
from dmgpy.mixed.target.layout import indices

SEGMENT_VALUES, SEGMENT_WIDTH = 12, 0.2
"""A segment ends after about so many values or, in the tails, so much of a standard score."""


class RankedColumn(NamedTuple):
    """Where it stands in a chain's table, and any `values` in its order, with NaN for a missing one."""

    block: int
    column: int
    first_row: int
    values: np.ndarray


def start_ranks(columns: Sequence[RankedColumn], table: np.ndarray, sd: float = 1.0) -> Ranks:
    """Give the table distinct normal scores in each column's order. Ties are broken by a fixed shuffle, since the order
    of the rows may go with another column."""
    positions, levels, rng = [], [], np.random.default_rng(0)
    for _, column, first_row, values in columns:
        shuffle = rng.permutation(len(values))
        order = shuffle[np.argsort(values[shuffle], kind="stable")]
        seen = order[: np.count_nonzero(~np.isnan(values))]
        table[first_row + seen, column] = sd * normal_scores(np.arange(len(seen)))[0]
        positions.append(np.argsort(order))
        levels.append(_run_ends(values[seen]))
    segments = [_segment_ends(ends) for ends in levels]
    return Ranks(
        block=indices([column.block for column in columns]),
        column=indices([column.column for column in columns]),
        first_row=indices([column.first_row for column in columns]),
        positions=_stacked(positions),
        levels=_stacked(levels),
        segments=_stacked(segments),
        sorted=np.zeros((2, max(map(len, positions), default=0))),
        sums=np.zeros((max(map(len, segments), default=0) + 1, N_SUMS)),
    )


def _run_ends(rising: np.ndarray) -> np.ndarray:
    return np.append(np.flatnonzero(rising[1:] != rising[:-1]) + 1, len(rising))


def _segment_ends(levels: np.ndarray) -> np.ndarray:
    """Some of the levels' ends. The first segment has two knots, and so at least two values."""
    cuts = normal_scores(np.arange(levels[-1]))[1][levels[:-1] - 1]
    stretch = levels[:-1] // SEGMENT_VALUES + np.floor(cuts / SEGMENT_WIDTH)
    ends = levels[:-1][np.diff(stretch, prepend=-np.inf) > 0]
    return np.append(ends[ends > 1], levels[-1])


def _stacked(rows: list[np.ndarray]) -> Pattern:
    return Pattern(indices(np.cumsum([0, *map(len, rows)])), indices(np.concatenate([[], *rows])))
