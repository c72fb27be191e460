"""The table that a chain completes when cells are missing or ordinal: the arrays behind `kernels.imputation`."""

import math
from itertools import accumulate, pairwise

import numpy as np

from dmgpy.covariance.districts import sparse_rows
from dmgpy.mixed.kernels.factor import Pattern
from dmgpy.mixed.kernels.gaussian import new_block
from dmgpy.mixed.kernels.imputation import Gaps, Table
from dmgpy.mixed.kernels.ordinal import SHIFT, Ordinal
from dmgpy.mixed.kernels.rows import padded
from dmgpy.mixed.observation.patterns import pack, pattern_order
from dmgpy.mixed.observation.sample import normal_scores
from dmgpy.mixed.target.density import Target
from dmgpy.mixed.target.layout import indices


class Completion:
    """What every chain's table starts from. With no ordinal variable its size depends on the patterns, not the rows."""

    def __init__(self, target: Target, values: np.ndarray) -> None:
        specification, observed = target.specification, target.layout.observed
        self._target = target
        rows = np.column_stack([np.ones(len(values)), (values - target.centre[observed]) / target.scale[observed]])
        self._columns = indices([specification.graph.index[name] + 1 for name in specification.ordinal])
        levels = np.nan_to_num(values[:, self._columns - 1].T, nan=-1).astype(np.int8)
        self._thresholds = [np.zeros(0)]
        for column, own in zip(self._columns, levels, strict=True):
            scores, thresholds = normal_scores(own[own >= 0])
            rows[own >= 0, column] = math.sqrt(2) * scores
            self._thresholds.append(math.sqrt(2) * thresholds)

        packed, size = pack(rows, compress=not specification.ordinal), rows.shape[1]
        self._known_scatter, self._values = packed.complete_scatter, packed.rows
        self._gaps = Gaps(*packed.patterns, packed.freedom, packed.lead, np.zeros((size, size)), np.zeros(size))
        self._levels = np.ascontiguousarray(levels[:, pattern_order(np.isnan(rows))])
        unknown, gaps = np.zeros(self._values.shape, dtype=bool), self._gaps
        for own, missing in zip(pairwise(gaps.first_row), pairwise(gaps.first_column), strict=True):
            unknown[slice(*own), gaps.column[slice(*missing)]] = True
        unknown[:, self._columns] = True
        self._unknown = Pattern(*map(indices, sparse_rows(unknown)))
        self.cells = self._values.size * 10
        """A measure of the work in one step."""

    def new_table(self) -> Table:
        target, size = self._target, len(self._known_scatter)
        layout, n_ordinal = target.layout, len(self._columns)
        unit = new_block([0, len(layout.order)], len(layout.arrows.latent), size)
        unit.z[layout.observed, np.arange(1, size)] = 1.0
        heights = len(self._values), size, size, size, size, size + 1
        values, known, settled, precision, scatter, spare = (padded(n, unit.z.shape[1]) for n in heights)
        values[:, :size], known[:, :size] = self._values, self._known_scatter
        gaps = self._gaps._replace(chol=np.zeros((size, size)), vector=np.zeros(size))  # each chain's own scratch
        ordinal = Ordinal(
            self._columns,
            self._levels,
            indices(list(accumulate(map(len, self._thresholds)))),
            np.concatenate(self._thresholds),
            np.zeros((n_ordinal, 2)),
            indices(target.terms.coordinates.coordinate[layout.n_slots :]).reshape(-1, 2),
            np.zeros((SHIFT + 1, max(map(len, self._thresholds)) + 1)),
        )
        return Table(
            values, known, self._unknown, settled, layout.observed, gaps, ordinal, unit, precision, scatter, spare
        )
