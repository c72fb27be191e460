"""Data augmentation under any mean and covariance, for work outside a mixed graph model's sampler."""

from collections.abc import Sequence

import numpy as np

from dmgpy.compiled import outer_kernel
from dmgpy.mixed.kernels.imputation import Missing, draw_missing
from dmgpy.mixed.kernels.ranks import Ranks, update_ranks
from dmgpy.mixed.kernels.rows import padded
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.observation.completion.augmentation import missing_values
from dmgpy.mixed.observation.completion.rank_order import RankedColumn, start_ranks
from dmgpy.mixed.observation.gaussian.deviance import standard_moments
from dmgpy.mixed.observation.patterns import pack, pattern_order


class CompletedRows:
    """One chain's table, from rows in standard units with NaN for a missing value. Of the `ranked` columns only the
    order counts. With none, many rows that share a missing-value pattern are replaced by a few.

    `order` has the position among the given rows of each row of `values`, if any column is ranked.
    """

    def __init__(self, rows: np.ndarray, ranked: Sequence[int] = ()) -> None:
        table = np.column_stack([np.ones(len(rows)), rows])
        packed, size = pack(table, compress=not len(ranked)), table.shape[1]
        self._known, self._missing, self.n = packed.complete_scatter, missing_values([packed]), len(rows)
        self._table, self._precision = padded(len(packed.rows), size), padded(size, size)
        self._table[:, :size], self.order = packed.rows, pattern_order(np.isnan(table))
        self._ranks = start_ranks([RankedColumn(0, j + 1, 0, rows[self.order, j]) for j in ranked], self._table)

    @property
    def values(self) -> np.ndarray:
        """A view of the completed rows."""
        return self._table[:, 1 : len(self._known)]

    def redraw(self, mean: np.ndarray, precision: np.ndarray, rng: np.random.Generator) -> None:
        """One sweep over the missing values and those that underlie ranks."""
        self._precision[1:, 1 : len(self._known)], self._precision[1:, 0] = precision, -precision @ mean
        _fill(self._missing, self._ranks, self._table, self._precision[None], rng)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The completed rows' mean and centred scatter."""
        size = len(self._known)
        products = self._known + (self._table.T @ self._table)[:size, :size]
        mean = products[0, 1:] / self.n
        return mean, products[1:, 1:] - self.n * np.outer(mean, mean)


class UnderlyingRows(CompletedRows):
    """A block's rows, completed under one draw after another. The `underlying` columns, of which only the order counts,
    are in each draw's standard scores, which change little from draw to draw. The rest are in the sample's."""

    def __init__(self, block: Block, moments: Moments, rows: np.ndarray, underlying: list[int]) -> None:
        super().__init__((rows - moments.mean) / moments.sd, underlying)
        self._block, self._sample, self._underlying = block, moments, underlying

    def distribution(self, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the covariance in the table's units, averaged over some draws."""
        is_underlying = np.isin(range(len(self._sample.sd)), self._underlying)
        mean, covariance = [], []
        for means, covariances in standard_moments(self._block, self._sample, draws):
            sd = np.where(is_underlying, np.sqrt(np.diagonal(covariances, axis1=1, axis2=2)), 1.0)
            mean.append(np.where(is_underlying, 0.0, means).sum(axis=0))
            covariance.append((covariances / sd[:, None] / sd[:, :, None]).sum(axis=0))
        return np.sum(mean, axis=0) / len(draws), np.sum(covariance, axis=0) / len(draws)

    def complete(self, mean: np.ndarray, covariance: np.ndarray, sweeps: int, rng: np.random.Generator) -> None:
        precision = np.linalg.inv(covariance)
        for _ in range(sweeps):
            self.redraw(mean, precision, rng)


@outer_kernel
def _fill(missing: Missing, ranks: Ranks, table: np.ndarray, precisions: np.ndarray, rng: np.random.Generator) -> None:
    """The way in from Python, since only a kernel may call these."""
    draw_missing(missing, 0, len(missing.patterns.first_row) - 1, table, precisions[0], rng)
    update_ranks(ranks, table, precisions, rng)
