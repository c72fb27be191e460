"""The margins of ranked columns: their normal scores, and the way between their values and standard scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Self

import numpy as np

from dmgpy.errors import InputError
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.observation.sample import normal_scores, pair_counts


def rank_scores(column: np.ndarray) -> np.ndarray:
    """The normal quantile of each value's middle rank. They keep the column's order, ties and missing values, and are
    the same for any increasing transform of it."""
    scores, is_seen = np.full(len(column), np.nan), ~np.isnan(column)
    scores[is_seen] = normal_scores(np.unique(column[is_seen], return_inverse=True)[1])[0]
    return scores


def tie_efficiency(column: np.ndarray) -> float:
    """The share of a Gaussian variable's variance that this column's levels explain: near 1 with no ties, and 2 / pi
    for two equal levels. The information on a weak correlation is in proportion to it."""
    codes = np.unique(column[~np.isnan(column)], return_inverse=True)[1]
    heights = np.pad(np.exp(-(normal_scores(codes)[1] ** 2) / 2), 1)
    return float(np.sum(np.diff(heights) ** 2 / np.bincount(codes)) * len(codes) / (2 * np.pi))


def pair_information(rows: np.ndarray, ranked: Sequence[int]) -> np.ndarray:
    """For each pair of columns, the share of complete Gaussian rows' information on a weak correlation that is left by
    the missing values, and by the ties in the `ranked` columns."""
    efficiency = np.ones(rows.shape[1])
    efficiency[list(ranked)] = [tie_efficiency(rows[:, j]) for j in ranked]
    of_pairs = np.outer(efficiency, efficiency)
    np.fill_diagonal(of_pairs, 1.0)
    return of_pairs * pair_counts(rows) / len(rows)


@dataclass(frozen=True, eq=False)
class Margin:
    """A column is `values[k]` where its underlying variable's standard score lies from `cuts[k]` to `cuts[k + 1]`, and
    `scores[k]` is that score's mean there."""

    values: np.ndarray
    cuts: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, column: np.ndarray, rising: np.ndarray) -> Self:
        """Match the column's values, in their order, to as many `rising` standard scores."""
        values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        ends = counts.cumsum()
        cuts = np.concatenate([[-np.inf], (rising[ends[:-1] - 1] + rising[ends[:-1]]) / 2, [np.inf]])
        return cls(values, cuts, np.add.reduceat(rising, ends - counts) / counts)

    def quantiles(self, scores: np.ndarray) -> np.ndarray:
        """The values at some standard scores."""
        return self.values[np.searchsorted(self.cuts[1:-1], scores)]

    def bounds(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and greatest standard scores of some values. One that is between two of the column's stands at
        their cut, and one beyond them all counts as the nearest."""
        inside = np.nan_to_num(values).clip(self.values[0], self.values[-1])
        return self.cuts[np.searchsorted(self.values, inside)], self.cuts[np.searchsorted(self.values, inside, "right")]

    def score(self, name: str, value: float) -> float:
        """The standard score that stands for a value to which the column `name` is set."""
        if not self.values[0] <= value <= self.values[-1]:
            cause = f"{name} is ranked, so it has no scale beyond its values in the data, and it is set to {value:g}"
            raise InputError(cause, f"Give a value from {self.values[0]:g} to {self.values[-1]:g}")
        k = np.searchsorted(self.values, value)
        return float(self.scores[k] if self.values[k] == value else self.cuts[k])


Margins = Mapping[int, Margin]
"""By a ranked column's position in its block."""
NO_MARGINS: Margins = MappingProxyType({})


def means_and_sds(block: Block, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The observed variables' implied means and standard deviations, by draw."""
    equations, p = block.equations, len(block.observed)
    variances = [equations.covariance(batch)[:, range(p), range(p)] for batch in equations.batches(draws)]
    return equations.mean(draws)[:, :p], np.sqrt(np.concatenate(variances))


def in_column_units(block: Block, margins: Margins, draws: np.ndarray, values: np.ndarray) -> np.ndarray:
    """In `values`, by draw, row and variable, replace each ranked column's underlying value by the column's."""
    if margins:
        mean, sd = means_and_sds(block, draws)
        for j, margin in margins.items():
            values[:, :, j] = margin.quantiles((values[:, :, j] - mean[:, j, None]) / sd[:, j, None])
    return values
