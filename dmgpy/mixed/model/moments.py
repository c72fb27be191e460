"""All that a model and its density know of a block's data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class ClusterMoments:
    """The sufficient statistics of rows in clusters, in the cells that `kernels.clusters` describes.

    A row of a level is a 1 and then its columns less their `origins`, with 0 for what is unknown. The columns that are
    at both levels stand at `shared[0]` within and at `shared[1]` between.

    Pattern m is of a `level`, lacks the entries `missing[m]`, and has `n_rows[m]` rows, whose scatter about their
    cells' means is `pooled[m]`. There are `counts[g]` clusters of kind g. Its cells, from `first_cell[g]` to the next,
    each have a `pattern` and a `size`. The `means` from `first_mean[g]` to the next are a root of the scatter of those
    clusters' means: row after row, and in each row cell after cell.

    `cluster` is each row's, and `order` has the clusters kind after kind.
    """

    shared: np.ndarray
    origins: list[np.ndarray]
    level: np.ndarray
    missing: np.ndarray
    n_rows: np.ndarray
    pooled: np.ndarray
    counts: np.ndarray
    first_cell: np.ndarray
    pattern: np.ndarray
    size: np.ndarray
    first_mean: np.ndarray
    means: np.ndarray
    cell_of_mean: np.ndarray
    cluster: np.ndarray
    order: np.ndarray

    @classmethod
    def of_patterns(
        cls, origins: list[np.ndarray], level: np.ndarray, missing: np.ndarray, n_rows: np.ndarray, pooled: np.ndarray
    ) -> Self:
        """With no cluster, and any number of blocks as the levels. `pooled` is about the `origins`, which must be
        the standard units' centres."""
        none, start = np.arange(0), np.arange(1)
        return cls(
            shared=np.zeros((len(origins), 0), dtype=int),
            origins=origins,
            level=level,
            missing=missing,
            n_rows=n_rows,
            pooled=pooled,
            counts=none,
            first_cell=start,
            pattern=none,
            size=none,
            first_mean=start,
            means=np.zeros((0, missing.shape[1])),
            cell_of_mean=none,
            cluster=none,
            order=none,
        )

    @property
    def pattern_of_mean(self) -> np.ndarray:
        return self.pattern[self.cell_of_mean]


@dataclass(frozen=True, eq=False)
class Moments:
    """The sample moments of a block's observed variables in `n` rows, with the divisor n - 1.

    Unless they are `sufficient` statistics they are rough, and serve only for units, starting points, the default prior
    and warnings: the density is then given its moments anew at each step. Without `has_means` the mean is 0.
    `pair_counts` holds the rows that show each pair of variables, if that is not all of them. The level within of a
    two-level model has the statistics of both, in `clusters`.

    The rows' mean sampling weight is `weight`, which is 1 but in groups. Their scatter is weight (n - 1) `covariance`.
    """

    n: int
    mean: np.ndarray
    sd: np.ndarray
    correlation: np.ndarray
    has_means: bool = True
    sufficient: bool = True
    pair_counts: np.ndarray | None = None
    clusters: ClusterMoments | None = None
    weight: float = 1.0

    @property
    def total_weight(self) -> float:
        """How many rows the likelihood counts."""
        return self.weight * self.n

    @property
    def scatter_weight(self) -> float:
        """What turns `covariance` into the centred scatter."""
        return self.weight * (self.n - 1)

    @property
    def covariance(self) -> np.ndarray:
        return self.correlation * self.sd * self.sd[:, None]

    @property
    def together(self) -> np.ndarray:
        """Which pairs of variables some row shows."""
        return np.ones(self.correlation.shape, dtype=bool) if self.pair_counts is None else self.pair_counts > 0

    @property
    def counts(self) -> np.ndarray:
        """The rows that show each variable."""
        return np.full(len(self.sd), self.n) if self.pair_counts is None else self.pair_counts.diagonal()

    def rows_showing(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The rows that show each of these pairs of variables."""
        return np.full(len(first), self.n) if self.pair_counts is None else self.pair_counts[first, second]

    def of(self, variables: Sequence[int]) -> "Moments":
        """Those of the variables at these positions."""
        at, pairs = list(variables), np.ix_(variables, variables)
        counts = None if self.pair_counts is None else self.pair_counts[pairs]
        return replace(
            self, mean=self.mean[at], sd=self.sd[at], correlation=self.correlation[pairs], pair_counts=counts
        )


def joined(moments: Sequence[Moments]) -> Moments:
    """The moments of all the blocks' variables, side by side. No row shows two blocks."""
    if len(moments) == 1:
        return moments[0]
    return Moments(
        sum(block.n for block in moments),
        np.concatenate([block.mean for block in moments]),
        np.concatenate([block.sd for block in moments]),
        block_diagonal([block.correlation for block in moments]),
        all(block.has_means for block in moments),
        all(block.sufficient for block in moments),
        block_diagonal([b.together * np.int32(b.n) if b.pair_counts is None else b.pair_counts for b in moments]),
    )


def block_diagonal(matrices: Sequence[np.ndarray]) -> np.ndarray:
    if len(matrices) == 1:
        return matrices[0]
    from scipy.linalg import block_diag  # slow to import, and one block needs it for nothing

    return block_diag(*matrices)
