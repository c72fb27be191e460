"""The rows that a chain completes where values are missing or ordinal: the arrays behind `kernels.imputation`."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from dmgpy.mixed.kernels.conditional import Patterns
from dmgpy.mixed.kernels.factor import Pattern
from dmgpy.mixed.kernels.imputation import Missing, Table
from dmgpy.mixed.kernels.ordinal import SHIFT, Ordinal
from dmgpy.mixed.kernels.rows import padded
from dmgpy.mixed.observation.patterns import PackedRows, pack, pattern_order
from dmgpy.mixed.observation.sample import normal_scores
from dmgpy.mixed.target.density import Target
from dmgpy.mixed.target.layout import indices


class _OrdinalColumn(NamedTuple):
    column: int
    levels: np.ndarray
    thresholds: np.ndarray


class Augmentation:
    """What every chain's table starts from. With no ordinal variable its size depends on the patterns, not the rows.

    `rows` has each block's coded rows, or None where its moments are sufficient.
    """

    def __init__(self, target: Target, rows: Sequence[np.ndarray | None]) -> None:
        self._target, self._blocks = target, [k for k, values in enumerate(rows) if values is not None]
        parts = [self._pack(k, values) for k, values in enumerate(rows) if values is not None]
        self._packed, self._ordinal = [packed for packed, _ in parts], [columns for _, columns in parts]
        self.effort = 10 * sum(packed.rows.size for packed in self._packed)
        """A measure of the work in one step."""

    def _pack(self, k: int, values: np.ndarray) -> tuple[PackedRows, list[_OrdinalColumn]]:
        """Block k's rows in standard units, with a start for each ordinal variable's values and thresholds."""
        target, observed = self._target, self._target.layout.observed[k]
        rows = np.column_stack([np.ones(len(values)), (values - target.centre[observed]) / target.scale[observed]])
        order, ordinal = pattern_order(np.isnan(rows)), []
        for column, name in enumerate(target.specification.blocks[k].observed, 1):
            if name in target.specification.ordinal:
                levels = np.nan_to_num(values[:, column - 1], nan=-1).astype(np.int8)
                scores, thresholds = normal_scores(levels[levels >= 0])
                rows[levels >= 0, column] = math.sqrt(2) * scores
                ordinal.append(_OrdinalColumn(column, levels[order], math.sqrt(2) * thresholds))
        return pack(rows, compress=not ordinal), ordinal

    def new_table(self) -> Table:
        layout, packed = self._target.layout, self._packed
        sizes = [block.rows.shape[1] for block in packed]
        counts = [
            (len(block.rows), len(block.counts), len(ordinal))
            for block, ordinal in zip(packed, self._ordinal, strict=True)
        ]
        size, end, bounds = max(sizes), np.cumsum(counts, axis=0), np.array(layout.block_bounds)
        unit = layout.new_panel([0] * len(layout.observed), size)
        for observed in layout.observed:
            unit.z[observed, 1 + np.arange(len(observed))] = 1.0
        width = unit.z.shape[1]
        values, complete_scatter = padded(end[-1, 0], width), np.zeros((len(packed), size, width))
        variables, unknown = np.zeros((len(packed), size), dtype=np.uint32), np.zeros((len(values), size), dtype=bool)
        for b, (block, ordinal) in enumerate(zip(packed, self._ordinal, strict=True)):
            rows, (first_row, first_column, column) = slice(end[b, 0] - len(block.rows), end[b, 0]), block.patterns
            values[rows, : sizes[b]], complete_scatter[b, : sizes[b], : sizes[b]] = block.rows, block.complete_scatter
            variables[b, : sizes[b] - 1] = layout.observed[self._blocks[b]]
            missing = np.zeros((len(block.counts), size), dtype=bool)
            missing[np.repeat(np.arange(len(missing)), np.diff(first_column)), column] = True
            unknown[rows] = np.repeat(missing, np.diff(first_row), axis=0)
            unknown[rows, [variable.column for variable in ordinal]] = True
        return Table(
            values,
            np.array(sizes),
            variables,
            first=np.column_stack([end - counts, bounds[:-1][self._blocks]]),
            end=np.column_stack([end, bounds[1:][self._blocks]]),
            complete_scatter=complete_scatter,
            unknown=Pattern(indices([0, *unknown.sum(axis=1).cumsum()]), indices(np.nonzero(unknown)[1])),
            settled=np.zeros_like(complete_scatter),
            missing=missing_values(packed),
            ordinal=self._new_ordinal(),
            unit=unit,
            precision=padded(size, width),
            scatter=padded(size, width),
            spare=padded(size + 1, width),
        )

    def _new_ordinal(self) -> Ordinal:
        variables, size = [variable for block in self._ordinal for variable in block], self._target.size
        levels = np.zeros((len(variables), max((len(variable.levels) for variable in variables), default=0)), np.int8)
        for row, variable in zip(levels, variables, strict=True):
            row[: len(variable.levels)] = variable.levels
        counts = [len(variable.thresholds) for variable in variables]
        return Ordinal(
            column=indices([variable.column for variable in variables]),
            level=levels,
            first=indices([0, *accumulate(counts)]),
            thresholds=np.concatenate([[], *(variable.thresholds for variable in variables)]),
            moments=np.zeros((len(variables), 2)),
            coordinates=indices([(k, size - len(variables) + k) for k in range(len(variables))]).reshape(-1, 2),
            sums=np.zeros((SHIFT + 1, max(counts, default=0) + 1)),
        )


def missing_values(blocks: Sequence[PackedRows]) -> Missing:
    """The missing values of the blocks' rows, one after another, with new room to draw them."""

    def starts(parts: list[np.ndarray]) -> np.ndarray:
        return indices(np.concatenate([[0], *map(np.diff, parts)]).cumsum())

    first_rows, first_columns, columns = map(list, zip(*(block.patterns for block in blocks), strict=True))
    size = max(block.rows.shape[1] for block in blocks)
    return Missing(
        Patterns(starts(first_rows), starts(first_columns), np.concatenate(columns)),
        np.concatenate([block.freedom for block in blocks]),
        np.concatenate([block.lead for block in blocks]),
        chol=np.zeros((size, size)),
        vector=np.zeros(size),
    )
