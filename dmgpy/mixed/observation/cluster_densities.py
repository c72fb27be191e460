"""Each cluster's density under each draw, and the distribution of its variables between, given all that it shows.

Given its cluster-level columns, a cluster's variables b are N(m, C). Its rows have the log density
c + g'b - b'W b / 2. So with h = g - W m and K = (I + C W)^-1 C, b is N(m + K h, K), and the rows' marginal log density
is theirs at m, plus (h'K h - log|I + C W|) / 2. Nothing needs C's inverse, which a variance fixed at 0 would deny.
"""

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.observation.likelihood import quadratic_forms

CELLS_AT_ONCE = 2_000_000


class Conditional(NamedTuple):
    """By draw and cluster: its log density, and the `mean` and `variance` of each variable between."""

    log_density: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


class _Pattern(NamedTuple):
    """The `clusters` that have rows with just these `columns`, and each one's scatter of a 1 and those."""

    columns: np.ndarray
    clusters: np.ndarray
    scatters: np.ndarray

    def forms(self, mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        forms = quadratic_forms(mean[:, self.columns], covariance[:, self.columns[:, None], self.columns])
        forms[:, 0, 0] += len(self.columns) * math.log(2 * math.pi)
        return forms

    def log_densities(self, forms: np.ndarray) -> np.ndarray:
        return -np.tensordot(forms, self.scatters, axes=([1, 2], [1, 2])) / 2


def _patterns(values: np.ndarray, cluster: np.ndarray, used: np.ndarray) -> Iterator[_Pattern]:
    """Of the `used` columns."""
    masks, pattern = np.unique(~np.isnan(values) & used, axis=0, return_inverse=True)
    for number, mask in enumerate(masks):
        if mask.any():
            members = np.flatnonzero(pattern.ravel() == number)
            columns = np.vstack([np.ones(len(members)), values[members][:, mask].T])
            clusters, cell = np.unique(cluster[members], return_inverse=True)
            scatters = [[np.bincount(cell, first * second) for second in columns] for first in columns]
            yield _Pattern(np.flatnonzero(mask), clusters, np.transpose(scatters))


class ClusterDensities:
    """From the two levels' `tables`, as `cluster_moments` takes them. Densities are conditional on the `given`
    variables, which are exogenous and at one level."""

    def __init__(
        self,
        blocks: list[Block],
        tables: list[np.ndarray],
        cluster: np.ndarray,
        names: list[str],
        shared: np.ndarray,
        given: Collection[str] = (),
    ) -> None:
        self._blocks, self._shared, self.names, self.n = blocks, shared, names, len(names)
        self._origins = [np.nanmean(table, axis=0) for table in tables]
        self._origins[1][shared[1]] = 0.0
        centred = [table - origin for table, origin in zip(tables, self._origins, strict=True)]
        centred[1][:, shared[1]] = np.nan
        levels = list(zip(centred, (cluster, np.arange(self.n)), blocks, strict=True))
        self._all = [list(_patterns(rows, of, np.ones(rows.shape[1], dtype=bool))) for rows, of, _ in levels]
        self._given = [list(_patterns(rows, of, np.isin(b.observed, list(given)))) for rows, of, b in levels]
        self.work = self.n * blocks[1].equations.size ** 2 + sum(p.scatters.size for p in self._all[0])
        """The values in one draw's arrays."""

    def batches(self, draws: np.ndarray) -> Iterator[Conditional]:
        """A few draws at a time."""
        count = min(len(draws), math.ceil(len(draws) * self.work / CELLS_AT_ONCE))
        return map(self._condition, np.array_split(draws, count))

    def _condition(self, draws: np.ndarray) -> Conditional:
        moments = [(block.equations.mean(draws).copy(), block.equations.covariance(draws)) for block in self._blocks]
        for (mean, _), origin in zip(moments, self._origins, strict=True):
            mean[:, : len(origin)] -= origin
        logs = np.zeros((len(draws), self.n))
        for patterns, level in zip(self._given, moments, strict=True):
            for pattern in patterns:
                logs[:, pattern.clusters] -= pattern.log_densities(pattern.forms(*level))

        mean, covariance = (np.repeat(moment[:, None], self.n, axis=1) for moment in moments[1])
        for pattern in self._all[1]:
            forms, crossed = pattern.forms(*moments[1]), moments[1][1][:, pattern.columns]
            logs[:, pattern.clusters] += pattern.log_densities(forms)
            mean[:, pattern.clusters] += pattern.scatters[:, 0] @ forms[:, :, 1:] @ crossed
            covariance[:, pattern.clusters] -= (crossed.mT @ forms[:, 1:, 1:] @ crossed)[:, None]

        inner, outer = self._shared
        slope, curvature = np.zeros((*logs.shape, len(inner))), np.zeros((*logs.shape, len(inner), len(inner)))
        for pattern in self._all[0]:
            forms, picks = pattern.forms(*moments[0]), np.pad(pattern.columns[:, None] == inner, [(1, 0), (0, 0)])
            logs[:, pattern.clusters] += pattern.log_densities(forms)
            slope[:, pattern.clusters] += pattern.scatters[:, 0] @ (forms @ picks)
            curvature[:, pattern.clusters] += pattern.scatters[:, :1, :1] * (picks.T @ forms @ picks)[:, None]

        centre, crossed = mean[..., outer], covariance[..., outer, :]
        pull = slope - (curvature @ centre[..., None])[..., 0]
        system = np.eye(len(inner)) + curvature @ crossed[..., outer]
        solved = np.linalg.solve(system, np.concatenate([pull[..., None], curvature @ crossed], axis=-1))
        shift = (solved[..., :1] * crossed).sum(axis=-2)
        logs += ((slope + pull) * centre + pull * shift[..., outer]).sum(axis=-1) / 2 - np.linalg.slogdet(system)[1] / 2
        variance = np.diagonal(covariance, axis1=-2, axis2=-1) - (crossed * solved[..., 1:]).sum(axis=-2)
        mean[..., : len(self._origins[1])] += self._origins[1]
        return Conditional(logs, mean + shift, variance.clip(0))
