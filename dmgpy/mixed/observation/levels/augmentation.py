"""The table of a two-level model with ordinal columns: the arrays behind `kernels.cluster_effects`."""

from collections.abc import Sequence

import numpy as np

from dmgpy.mixed.kernels.cluster_effects import ClusterRows
from dmgpy.mixed.kernels.factor import Pattern
from dmgpy.mixed.kernels.imputation import Table
from dmgpy.mixed.kernels.rows import padded
from dmgpy.mixed.observation.completion.augmentation import Augmentation
from dmgpy.mixed.target.density import Target
from dmgpy.mixed.target.layout import indices


class ClusterAugmentation(Augmentation):
    """`rows` has the coded columns within, and those between. Every missing value is drawn too, so that clusters of
    one size stay alike."""

    def __init__(self, target: Target, rows: Sequence[np.ndarray | None]) -> None:
        sample, (within, between) = target.moments[0].clusters, (np.array(level) for level in rows)
        assert sample
        self._sample, (inner, outer) = sample, sample.shared
        self._parts, self._effects = target.layout.observed[0][inner], target.layout.observed[1][outer]
        names, ordinal = target.specification.blocks[0].observed, target.specification.ordinal
        within[:, inner] -= np.where([names[j] in ordinal for j in inner], 0.0, target.centre[self._effects])
        between[:, outer] = target.centre[self._effects]
        super().__init__(target, [within, between], n_spare=len(inner))

    def new_table(self) -> Table:
        """The spare columns enter the equations within as the effects do. Any value may change, so all are unknown."""
        table, sample, scale = super().new_table(), self._sample, self._target.scale
        first_effect, q = int(table.sizes.max()), len(self._parts)
        table.unit.z[self._parts, first_effect + np.arange(q)] = -scale[self._effects] / scale[self._parts]
        (row_order, cluster_order), (n, width) = self.orders, table.values.shape
        number = np.argsort(cluster_order)
        cluster = indices(number[sample.cluster[row_order]])
        rows = ClusterRows(
            first_effect,
            cluster,
            sizes=np.bincount(cluster).astype(float),
            order=indices(number[sample.order]),
            sums=padded(len(number), width),
            change=np.zeros(q),
        )
        unknown = Pattern(
            indices(np.arange(n + 1) * (first_effect - 1)), indices(np.tile(np.arange(1, first_effect), n))
        )
        return table._replace(clusters=rows, unknown=unknown)
