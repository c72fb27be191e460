"""The rows that a chain completes where values are missing or ordinal: the arrays behind `kernels.imputation`."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dmgpy.mixed.kernels.conditional import Patterns
from dmgpy.mixed.kernels.factor import Pattern
from dmgpy.mixed.kernels.imputation import Missing, Table
from dmgpy.mixed.kernels.ordinal import Ordinal
from dmgpy.mixed.kernels.ranks import Ranks
from dmgpy.mixed.kernels.rows import padded
from dmgpy.mixed.kernels.slices import N_LANE_ROWS, TILE
from dmgpy.mixed.model.ranks import not_ranked
from dmgpy.mixed.observation.completion.missing_cells import CategoricalStart, missing_cells
from dmgpy.mixed.observation.completion.missing_factors import FactorStart, missing_factors
from dmgpy.mixed.observation.completion.rank_order import RankedColumn, start_ranks
from dmgpy.mixed.observation.patterns import PackedRows, pack, pattern_order
from dmgpy.mixed.observation.sample import normal_scores
from dmgpy.mixed.target.density import Target
from dmgpy.mixed.target.layout import indices, sparse_pattern


class _OrdinalColumn(NamedTuple):
    """`block` counts those in the table, and `levels` are in the order of its rows. A ranked column has none."""

    block: int
    column: int
    levels: np.ndarray


class Augmentation:
    """What every chain's table starts from. With only Gaussian values its size depends on the patterns, not the rows.

    `rows` has each block's coded rows, or None where its moments are sufficient. The table has `n_spare` columns
    past the widest block's, for values that differ from row to row. Its rows are each block's in their `orders`.
    """

    def __init__(self, target: Target, rows: Sequence[np.ndarray | None], n_spare: int = 0) -> None:
        self._n_spare, self.orders = n_spare, list[np.ndarray]()
        self._target, self._blocks = target, [k for k, values in enumerate(rows) if values is not None]
        self._ordinal: dict[str, _OrdinalColumn] = {}
        self._ranked: dict[str, np.ndarray] = {}
        self._factors = {k: FactorStart(target, k, self._coded(k, np.asarray(rows[k]))) for k in self._blocks}
        self._categorical = {k: CategoricalStart(target, k, start.values) for k, start in self._factors.items()}
        self._packed = [self._pack(b, k, self._categorical[k].values) for b, k in enumerate(self._blocks)]
        self.effort = 10 * sum(packed.rows.size for packed in self._packed)
        """A measure of the work in one step."""

    def _coded(self, k: int, values: np.ndarray) -> np.ndarray:
        """Block k's values with a level of -1 for a missing ordinal one, which is drawn with its column."""
        specification = self._target.specification
        is_ordinal = [bool(specification.ordinal.get(name)) for name in specification.blocks[k].observed]
        return np.where(np.isnan(values) & is_ordinal, -1.0, values) if any(is_ordinal) else values

    def _pack(self, b: int, k: int, values: np.ndarray) -> PackedRows:
        """Block k's rows in standard units, as the table's block b."""
        target, observed = self._target, self._target.layout.observed[k]
        rows = np.column_stack([np.ones(len(values)), (values - target.centre[observed]) / target.scale[observed]])
        order, names = pattern_order(np.isnan(rows)), target.specification.blocks[k].observed
        ordinal = {}
        for column, name in enumerate(names, 1):
            if name in target.specification.ranked:
                ordinal[name], self._ranked[name] = _OrdinalColumn(b, column, np.zeros(0)), values[order, column - 1]
            elif name in target.specification.ordinal:
                ordinal[name] = _OrdinalColumn(b, column, values[order, column - 1].astype(np.int8))
        self._ordinal |= ordinal
        self.orders.append(order)
        needs_each_row = ordinal or self._categorical[k].tables or self._factors[k].products or self._n_spare
        return pack(rows, compress=not needs_each_row)

    def new_table(self) -> Table:
        layout, packed = self._target.layout, self._packed
        sizes = [block.rows.shape[1] for block in packed]
        counts = [(len(block.rows), len(block.counts)) for block in packed]
        size, end, bounds = max(sizes) + self._n_spare, np.cumsum(counts, axis=0), np.array(layout.block_bounds)
        unit = layout.identity_panel(size)
        width = unit.z.shape[1]
        values, complete_scatter = padded(end[-1, 0], width), np.zeros((len(packed), size, width))
        variables, unknown = np.zeros((len(packed), size), dtype=np.uint32), np.zeros((len(values), size), dtype=bool)
        for b, block in enumerate(packed):
            rows, (first_row, first_column, column) = slice(end[b, 0] - len(block.rows), end[b, 0]), block.patterns
            values[rows, : sizes[b]], complete_scatter[b, : sizes[b], : sizes[b]] = block.rows, block.complete_scatter
            variables[b, : sizes[b] - 1] = layout.observed[self._blocks[b]]
            missing = np.zeros((len(block.counts), size), dtype=bool)
            missing[np.repeat(np.arange(len(missing)), np.diff(first_column)), column] = True
            unknown[rows] = np.repeat(missing, np.diff(first_row), axis=0)
        ordinal = self._new_ordinal(np.column_stack([end - counts, end])[:, ::2], width)
        for column, (first_row, end_row) in zip(ordinal.column, ordinal.rows, strict=True):
            unknown[first_row:end_row, column] = True
        if len(ordinal.thresholds):
            self._start_ordinal(ordinal, values)
        cells = missing_cells(list(self._categorical.values()), (end - counts)[:, 0])
        unknown[cells.row[:, None], cells.columns[cells.table]] = True
        is_filled = self._filled_factors(unknown.shape, end[:, 0])
        unknown |= is_filled
        unknown[:, 0] = False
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
            cells=cells,
            products=missing_factors(list(self._factors.values()), is_filled, end[:, 0]),
            ordinal=ordinal,
            ranks=self._start_ranks((end - counts)[:, 0], values),
            unit=unit,
            precisions=padded(len(packed) * size, width).reshape(-1, size, width),
            scatter=padded(width, width),
            spare=padded(size + 1, width),
        )

    def _filled_factors(self, shape: tuple[int, ...], end_rows: np.ndarray) -> np.ndarray:
        """Marks the table's missing products, and their missing continuous factors."""
        is_filled = np.zeros(shape, dtype=bool)
        for start, order, end in zip(self._factors.values(), self.orders, end_rows, strict=True):
            if start.products:
                is_filled[end - len(order) : end, 1 : 1 + start.values.shape[1]] = start.is_filled[order]
        return is_filled

    def _new_ordinal(self, rows: np.ndarray, width: int) -> Ordinal:
        """`rows` has each block's first row in the table, and its end."""
        order, size, moving = self._target.specification.threshold_order, self._target.size, self._target.ordinal
        variables, number = self._ordinal.values(), {name: k for k, name in enumerate(self._ordinal)}
        blocks = indices([variable.block for variable in variables])
        by_block = [np.flatnonzero(blocks == b).tolist() for b in range(len(rows))]
        n_tiles = [0] * len(rows)
        for block, _, codes in variables:
            n_tiles[block] = max(n_tiles[block], math.ceil(len(codes) / TILE))
        levels = np.full((len(variables), max(n_tiles) * TILE), -1, np.int8)
        between: list[Counter[int]] = [Counter() for _ in order.distinct]
        for row, (name, variable) in zip(levels, self._ordinal.items(), strict=True):
            row[: len(variable.levels)] = variable.levels
            for level, (low, high) in enumerate(pairwise(order.numbers(name)), 1):
                between[low][high] += int(np.count_nonzero(variable.levels == level))
                between[high][low] = between[low][high]
        coordinates = np.full((len(order.scales), 2), -1)
        for k, names in enumerate(moving):
            coordinates[order.scale_of[names[0]]] = k, size - len(moving) + k
        first = np.searchsorted([order.scale_of[p.target] for p in order.distinct], np.arange(len(order.scales) + 1))
        most, is_free = np.diff(first).max(initial=0), np.array([p.value is None for p in order.distinct], dtype=bool)
        n_shapes = np.diff(np.append(0, is_free.cumsum())[first]) - (coordinates[:, 0] >= 0)
        most_tied = max(
            Counter((order.scale_of[name], v.block) for name, v in self._ordinal.items()).values(), default=0
        )
        stretch = padded(2 * len(rows), width).reshape(2, len(rows), width)
        stretch[1] = 1.0
        return Ordinal(
            blocks,
            column=indices([variable.column for variable in variables]),
            rows=rows[blocks],
            level=levels,
            cuts=sparse_pattern([order.numbers(name) for name in self._ordinal]),
            variables=sparse_pattern(by_block),
            first_tile=np.cumsum([0, *n_tiles]),
            thresholds=np.zeros(len(order.distinct)),
            is_free=is_free,
            scales=sparse_pattern([[number[name] for name in names] for names in order.scales]),
            first=first,
            moments=np.zeros((len(order.scales), 2)),
            coordinates=coordinates,
            has_shape=np.array([n_shapes[order.scale_of[name]] > 0 for name in self._ordinal], dtype=bool),
            neighbours=sparse_pattern([list(counts) for counts in between]),
            between=np.array([count for counts in between for count in counts.values()], dtype=float),
            tiles=padded(sum(n_tiles) * width, TILE).reshape(-1, width, TILE),
            lanes=padded(N_LANE_ROWS, TILE),
            bounds=np.tile([-math.inf, math.inf], (most + 2, 1)),
            lines=np.zeros((most + 2, 2)),
            shares=padded(most_tied * most, TILE),
            stretch=stretch,
            shift=np.zeros(most),
            pull=np.zeros(most),
            curvature=np.zeros((most, most)),
            prior_sums=np.zeros(len(self._target.terms.thresholds.weights)),
        )

    def _start_ordinal(self, ordinal: Ordinal, values: np.ndarray) -> None:
        """Set thresholds that about give each level its share at a variance of 2, and values within their levels."""
        specification = self._target.specification
        order, scores, wanted = specification.threshold_order, {}, {}
        for name in not_ranked(specification):
            levels = self._ordinal[name].levels
            scores[name], cuts = normal_scores(levels[levels >= 0], len(specification.ordinal[name]))
            wanted[name] = math.sqrt(2) * cuts
        ordinal.thresholds[:] = order.near(wanted)
        for (name, (_, column, levels)), first_row in zip(self._ordinal.items(), ordinal.rows[:, 0], strict=True):
            if name not in wanted:
                continue
            old, new = (
                [cuts[0] - 20, *cuts, cuts[-1] + 20] for cuts in (wanted[name], ordinal.thresholds[order.numbers(name)])
            )
            values[first_row + np.flatnonzero(levels < 0), column] = 0.0
            values[first_row + np.flatnonzero(levels >= 0), column] = np.interp(math.sqrt(2) * scores[name], old, new)

    def _start_ranks(self, first_rows: np.ndarray, values: np.ndarray) -> Ranks:
        columns = []
        for name, scores in self._ranked.items():
            block, column, _ = self._ordinal[name]
            columns.append(RankedColumn(block, column, first_rows[block], scores))
        return start_ranks(columns, values, math.sqrt(2))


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
