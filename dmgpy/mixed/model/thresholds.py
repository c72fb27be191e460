"""The order of the thresholds. Each ordinal variable's rise, and a label or a value ties some to others'."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

import networkx as nx
import numpy as np

from dmgpy.errors import InputError, listing
from dmgpy.mixed.model.parameters import Parameter

WEIGHTED_DRAWS = 20_000


class ThresholdOrder:
    """From each ordinal variable's thresholds, lowest first. A tie is represented by its first threshold.

    Attributes
    ----------
    scales
        The sets of variables that share thresholds, and so their origin and units.
    distinct
        One threshold of each tie: scale after scale, and within one in a rising order.
    number
        The position in `distinct` of every threshold's tie.
    below
        An edge from each position in `distinct` to those next above it.
    constrained
        The variables with a fixed or tied threshold.
    """

    def __init__(self, by_variable: Mapping[str, Sequence[Parameter]]) -> None:
        ties: dict[object, Parameter] = {}
        first = {p: ties.setdefault(p.label or p, p) for thresholds in by_variable.values() for p in thresholds}
        order, joined = nx.DiGraph(), nx.utils.UnionFind(by_variable)
        order.add_nodes_from(ties.values())
        for name, thresholds in by_variable.items():
            order.add_edges_from(pairwise(first[p] for p in thresholds))
            joined.union(name, *(first[p].target for p in thresholds))
        scales: dict[str, list[str]] = {}
        for name in by_variable:
            scales.setdefault(joined[name], []).append(name)
        self.by_variable, self.scales = by_variable, list(scales.values())
        self.scale_of = {name: k for k, names in enumerate(self.scales) for name in names}
        self.distinct = sorted(_rising(order), key=lambda p: self.scale_of[p.target])
        position = {p: k for k, p in enumerate(self.distinct)}
        self.number = {p: position[leader] for p, leader in first.items()}
        self.below = nx.relabel_nodes(order, position)
        self.ceilings = self._ceilings()
        shared = {leader for p, leader in first.items() if p is not leader}
        self.constrained = {p.target for p, leader in first.items() if leader in shared or p.value is not None}

    @property
    def free_scales(self) -> list[list[str]]:
        """The scales that no fixed threshold holds in place."""
        held = {self.scale_of[p.target] for p in self.distinct if p.value is not None}
        return [names for k, names in enumerate(self.scales) if k not in held]

    def numbers(self, name: str) -> list[int]:
        """The positions in `distinct` of a variable's thresholds."""
        return [self.number[p] for p in self.by_variable[name]]

    def _ceilings(self) -> list[float]:
        """For each of `distinct`, the least fixed value above it."""
        ceilings = [math.inf] * len(self.distinct)
        for k, threshold in reversed(list(enumerate(self.distinct))):
            above = (ceilings[j] if (value := self.distinct[j].value) is None else value for j in self.below.succ[k])
            ceilings[k] = min(above, default=math.inf)
            if threshold.value is not None and threshold.value >= ceilings[k]:
                cause = f"{threshold.name} is fixed at {threshold.value:g}, and a higher threshold at {ceilings[k]:g}"
                raise InputError(cause, "Give thresholds values that rise from t1 upwards", threshold.place)
        return ceilings

    def near(self, wanted: Mapping[str, np.ndarray]) -> np.ndarray:
        """Values for `distinct` that keep the order, near the mean of those `wanted` for each variable's thresholds."""
        at = np.concatenate([self.numbers(name) for name in wanted])
        values = np.bincount(at, np.concatenate([*wanted.values()])) / np.bincount(at)
        for k, (threshold, high) in enumerate(zip(self.distinct, self.ceilings, strict=True)):
            low = max((values[j] for j in self.below.pred[k]), default=-math.inf)
            margin = min(0.1, (high - low) / 4)
            if threshold.value is not None:
                values[k] = threshold.value
            elif not low < values[k] < high:
                values[k] = np.clip(values[k], low + margin, high - margin)
        return values

    def draw(self, sd: float, size: int, rng: np.random.Generator) -> np.ndarray:
        """Draws of `distinct`, whose free ones are N(0, sd^2) given their order."""
        parts = []
        for members in self._members():
            values, logs = self._weighted_draws(members, sd, size, rng)
            if np.ptp(logs) > 1e-6:
                values, logs = self._weighted_draws(members, sd, 20 * size, rng)
                weights = np.exp(logs - logs.max())
                values = values[rng.choice(len(values), size, p=weights / weights.sum())]
            parts.append(values)
        return np.hstack([np.zeros((size, 0)), *parts])

    def log_normalizer(self, sd: float, rng: np.random.Generator) -> tuple[float, float]:
        """The log of the integral of exp(-t't / 2 sd^2) over the free thresholds t, in their order; and its Monte
        Carlo error."""
        n_free = sum(p.value is None for p in self.distinct)
        total, variance = n_free * math.log(sd * math.sqrt(2 * math.pi)), 0.0
        for members in self._members():
            logs = self._weighted_draws(members, sd, WEIGHTED_DRAWS, rng)[1]
            weights = np.exp(logs - logs.max())
            total += logs.max() + math.log(weights.mean())
            variance += weights.var() / weights.mean() ** 2 / len(weights)
        return total, math.sqrt(variance)

    def _members(self) -> list[np.ndarray]:
        """Each scale's positions in `distinct`."""
        scale = np.array([self.scale_of[p.target] for p in self.distinct])
        return [np.flatnonzero(scale == k) for k in np.unique(scale)]

    def _weighted_draws(
        self, members: np.ndarray, sd: float, size: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Importance draws of one scale's thresholds, with log weights whose mean weight is the chance of the order.

        Each is drawn, as a probability, as the least of h uniform values between those below it and its ceiling, where
        h counts it and the free ones in between. That is exact, with equal weights, unless one has two next below it.
        """
        from scipy.special import ndtr, ndtri  # slow to import, and `check` needs it for nothing else

        drawn: dict[int, np.ndarray] = {}
        logs = np.zeros(size)
        for k in members.tolist():
            if (value := self.distinct[k].value) is not None:
                drawn[k] = np.full(size, value)
                continue
            low = ndtr(np.max([np.full(size, -np.inf), *(drawn[j] for j in self.below.pred[k])], axis=0) / sd)
            above = (j for j in nx.descendants(self.below, k) if self.distinct[j].value is None)
            h = 1 + sum(self.ceilings[j] == self.ceilings[k] for j in above)
            room, rest = ndtr(self.ceilings[k] / sd) - low, (1 - rng.random(size)) ** (1 / h)
            drawn[k] = sd * ndtri(low + room * (1 - rest))
            logs += np.log(room / h) - (h - 1) * np.log(rest)
        return np.column_stack(list(drawn.values())), logs


def _rising(order: nx.DiGraph) -> list[Parameter]:
    try:
        return list(nx.topological_sort(order))
    except nx.NetworkXUnfeasible:
        cycle = [threshold for threshold, _ in nx.find_cycle(order)]
        cause = f"the labels on {listing(p.name for p in cycle)} make a threshold equal to a higher one"
        raise InputError(cause, "Use each label once on a variable, and in one order on all", cycle[0].place) from None
