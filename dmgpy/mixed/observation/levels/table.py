"""A table of rows in clusters, as numbers at two levels."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from dmgpy.data import place
from dmgpy.errors import InputError

NEGLIGIBLE = 1e-6
"""A spread of this share of a column's is rounding."""


@dataclass(frozen=True)
class ClusteredTable:
    """The coded columns `within`, by row, and those `between`, by cluster. `cluster` is each row's, among `names`.

    The columns that are at both levels stand at `shared[0]` within, and are NaN at `shared[1]` between.
    """

    within: np.ndarray
    between: np.ndarray
    cluster: np.ndarray
    names: list[str]
    shared: np.ndarray

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.cluster, minlength=len(self.names))

    def of_clusters(self, chosen: np.ndarray) -> tuple[np.ndarray, Self]:
        """The positions of these clusters' rows, and their table."""
        number = np.full(len(self.names), -1)
        number[chosen] = np.arange(len(chosen))
        rows, names = np.flatnonzero(number[self.cluster] >= 0), [self.names[j] for j in chosen]
        cluster = number[self.cluster[rows]]
        return rows, replace(self, within=self.within[rows], between=self.between[chosen], cluster=cluster, names=names)


def clustered_table(
    values: np.ndarray, columns: list[list[str]], cluster: np.ndarray, names: list[str], lines: pd.DataFrame
) -> ClusteredTable:
    """`values` has the `columns` within, and then the others between. `lines` knows where each of its rows stands."""
    inner, outer = columns
    all_columns = list(dict.fromkeys([*inner, *outer]))
    means = cluster_means(values, cluster)
    for j, name in enumerate(all_columns[len(inner) :], len(inner)):
        deviations, seen = np.abs(np.nan_to_num(values[:, j] - means[cluster, j])), means[~np.isnan(means[:, j]), j]
        if len(seen) and deviations.max() > NEGLIGIBLE * max(np.ptp(seen), NEGLIGIBLE * np.abs(seen).max()):
            cause = f"{name} is only at the level between, but it varies within this row's cluster"
            remedy = "Correct the value, name the column at the level within too, or use its clusters' means"
            raise InputError(cause, remedy, place(lines, int(deviations.argmax()), name))
    means[:, : len(inner)] = np.nan
    at = [all_columns.index(name) for name in outer]
    shared = np.array([(j, k) for k, j in enumerate(at) if j < len(inner)]).T
    return ClusteredTable(values[:, : len(inner)], means[:, at], cluster, names, shared)


def cluster_sums(values: np.ndarray, cluster: np.ndarray) -> np.ndarray:
    return np.column_stack([np.bincount(cluster, column) for column in values.T])


def cluster_means(values: np.ndarray, cluster: np.ndarray) -> np.ndarray:
    """Of the observed values, and NaN where a cluster has none."""
    sums, counts = cluster_sums(np.nan_to_num(values), cluster), cluster_sums(~np.isnan(values), cluster)
    return np.where(counts, sums / counts.clip(1), np.nan)
