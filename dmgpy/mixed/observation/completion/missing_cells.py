"""The categorical covariates that a chain imputes: the arrays behind `kernels.categories`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dmgpy.mixed.kernels.categories import MissingCells
from dmgpy.mixed.model.prior.districts import InverseWishart
from dmgpy.mixed.observation.categories import ContingencyTable, contingency_tables, incomplete_factors
from dmgpy.mixed.observation.patterns import pattern_order
from dmgpy.mixed.target.density import Target
from dmgpy.mixed.target.layout import indices, sparse_pattern


class _Started(NamedTuple):
    """One table. `rows` are those that lack a level, by their places in `pattern_order`, and `cells` their start."""

    columns: list[int]
    rows: np.ndarray
    cells: np.ndarray
    candidates: list[np.ndarray]
    design: np.ndarray
    counts: np.ndarray
    scatter: np.ndarray
    power: float


class CategoricalStart:
    """Block k's coded `values`, with a level drawn for each that a categorical covariate lacks."""

    def __init__(self, target: Target, k: int, values: np.ndarray) -> None:
        self._target, self._block = target, target.specification.blocks[k]
        factors = incomplete_factors(self._block, target.specification.covariates, values, values)
        tables, rng = contingency_tables(self._block, factors, values), np.random.default_rng(0)
        self.values = values.copy() if tables else values
        cells = []
        for table in tables:
            weights = [(options, table.prior_counts[options]) for options in table.candidates(values)]
            cells.append(np.array([c[0] if len(c) == 1 else rng.choice(c, p=w / w.sum()) for c, w in weights]))
            self.values[:, table.columns] = table.values[cells[-1]]
        order = pattern_order(np.isnan(self.values)) if tables else np.arange(0)
        self.tables = [self._start(t, values[order], drawn[order]) for t, drawn in zip(tables, cells, strict=True)]

    def _start(self, table: ContingencyTable, values: np.ndarray, cells: np.ndarray) -> _Started:
        names, units = [self._block.observed[column] for column in table.columns], self._target.prior.units
        standard = (table.values - [units.centres[name] for name in names]) / [units.scales[name] for name in names]
        design, counts = np.column_stack([np.ones(len(standard)), standard]), np.bincount(cells, None, len(standard))
        nu, u = self._gaussian_prior(names)
        rows = np.flatnonzero(np.isnan(values[:, table.columns]).any(axis=1))
        return _Started(
            columns=[0, *(column + 1 for column in table.columns)],
            rows=rows,
            cells=cells[rows],
            candidates=table.candidates(values[rows]),
            design=design,
            counts=counts + table.prior_counts,
            scatter=design.T * counts @ design + np.pad(u, (1, 0)),
            power=(len(values) - 1 + nu) / 2,
        )

    def _gaussian_prior(self, names: list[str]) -> tuple[float, np.ndarray]:
        """The degrees of freedom and U of the dummies' inverse Wishart; or those of a flat prior, for a lone variance.

        Where that is not quite the prior, the cells' Dirichlet is tilted by a factor that does not grow with the rows.
        """
        prior = self._target.prior
        district = next(district for district in prior.districts if names[0] in district.vertices)
        if not isinstance(district, InverseWishart):
            return -1.0 - len(names), np.zeros((len(names), len(names)))
        at = [district.vertices.index(name) for name in names]
        nu = district.nu[at[0]] - (district.degrees[at[0]] + 1 - len(names))
        return nu, np.nan_to_num(district.standard_u(prior.units.scales)[np.ix_(at, at)])


def missing_cells(blocks: Sequence[CategoricalStart], first_rows: np.ndarray) -> MissingCells:
    """A chain's copy, for the blocks whose rows start at `first_rows` of its table."""
    tables = [table for block in blocks for table in block.tables]
    offsets = [first for block, first in zip(blocks, first_rows, strict=True) for _ in block.tables]
    first_cell = np.cumsum([0, *(len(table.counts) for table in tables)])
    most = max((len(table.columns) for table in tables), default=1)
    columns, scatter = np.zeros((len(tables), most), dtype=np.uint32), np.zeros((len(tables), most, most))
    design = np.zeros((first_cell[-1], most))
    for t, table in enumerate(tables):
        size = len(table.columns)
        columns[t, :size], scatter[t, :size, :size] = table.columns, table.scatter
        design[first_cell[t] : first_cell[t + 1], :size] = table.design
    return MissingCells(
        first=np.cumsum([0, *(sum(len(table.rows) for table in block.tables) for block in blocks)]),
        row=indices([offsets[t] + row for t, table in enumerate(tables) for row in table.rows]),
        table=indices([t for t, table in enumerate(tables) for _ in table.rows]),
        cell=indices([first_cell[t] + cell for t, table in enumerate(tables) for cell in table.cells]),
        candidates=sparse_pattern([first_cell[t] + c for t, table in enumerate(tables) for c in table.candidates]),
        size=np.array([len(table.columns) for table in tables], dtype=int),
        columns=columns,
        power=np.array([table.power for table in tables], dtype=float),
        scatter=scatter,
        design=design,
        counts=np.concatenate([[], *(table.counts for table in tables)]),
        work=np.zeros((most + 2, most)),
    )
