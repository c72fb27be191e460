"""The thresholds' prior: Gaussian, given that each variable's rise.

A threshold with no counterpart is N(0, V). Independent priors so wide would expect groups to differ by several standard
deviations, and a Bayes factor would find nearly any thresholds equal. So threshold k of an item in group g is

    t[g, k] = m[k] + s[g] + d[g, k]

The mean m[k] over the groups is N(0, V), as one tied threshold would be. The deviations d are exchangeable Gaussians.
Where the groups share none of the item's thresholds, each also has a shift s, which stands for a free intercept.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.prior.coefficients import LOG_2PI
from dmgpy.mixed.model.prior.default import ORDINAL_SPREAD, widening_by_means
from dmgpy.mixed.model.prior.differences import DIFFERENCE_SD
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.model.thresholds import ThresholdOrder
from dmgpy.mixed.model.units import Units
from dmgpy.sampling.estimates import Estimate

THRESHOLD_VARIANCE = 25.0
THRESHOLD_DIFFERENCE_SD = 0.4
"""Of the difference between two groups' thresholds beyond any shift, in standard deviations of the latent response."""
WEIGHTED_DRAWS, CANDIDATES_PER_DRAW = 5000, 10


@dataclass(frozen=True, eq=False)
class ItemThresholds:
    """One item's thresholds in several groups or at several occasions.

    `numbers` has their positions among the distinct thresholds, by group and from the lowest up. Groups that share them
    all have one row. `means` is the order of m, which is that of any one group's.
    """

    numbers: np.ndarray
    means: ThresholdOrder
    deviation_variance: float = (THRESHOLD_DIFFERENCE_SD * ORDINAL_SPREAD) ** 2 / 2
    shift_variance: float = (DIFFERENCE_SD * ORDINAL_SPREAD) ** 2 / 2

    @property
    def is_free(self) -> np.ndarray:
        return np.array([threshold.value is None for threshold in self.means.distinct])

    @property
    def has_shifts(self) -> bool:
        return bool(self.is_free.all()) and len(np.unique(self.numbers)) == self.numbers.size

    def with_strength(self, strength: float) -> "ItemThresholds":
        deviation, shift = self.deviation_variance / strength, self.shift_variance / strength
        return replace(self, deviation_variance=deviation, shift_variance=shift)

    def squares(self, variance: float) -> Iterator[tuple[float, np.ndarray]]:
        """Pairs (w, positions), for which -2 log density is the sum of w (the sum of those thresholds)^2.

        With v the deviations' variance, a set of n distinct values has (sum t^2 - (sum t)^2 / n) / v + m^2 / V. Shifts
        of the variance u take (1 / v - 1 / (v + K u)) / K from the precision of the contrasts of the groups' K-sums.
        """
        (n_groups, n_thresholds), v = self.numbers.shape, self.deviation_variance
        for column in self.numbers.T[self.is_free]:
            distinct = np.unique(column)
            yield from ((1 / v, alone) for alone in distinct[:, None])
            yield -1 / (v * len(distinct)), distinct
            yield 1 / (variance * n_groups**2), column
        if self.has_shifts:
            weight = (1 / v - 1 / (v + n_thresholds * self.shift_variance)) / n_thresholds
            yield from ((-weight, row) for row in self.numbers)
            yield weight / n_groups, self.numbers.ravel()

    def log_normalizer(self, variance: float, rng: np.random.Generator) -> Estimate:
        """The means' integral, times the deviations', times the chance that every group's thresholds then rise."""
        (n_groups, n_thresholds), v = self.numbers.shape, self.deviation_variance
        sizes = np.array([len(np.unique(column)) for column in self.numbers.T[self.is_free]])
        deviations = np.sum((sizes - 1) * (LOG_2PI + math.log(v)) + np.log(sizes)) / 2
        if self.has_shifts:
            deviations += (n_groups - 1) * math.log(1 + n_thresholds * self.shift_variance / v) / 2
        weights = self._weighted_draws(variance, WEIGHTED_DRAWS, rng)[1]
        chance = Estimate(math.log(weights.mean()), weights.std() / weights.mean() / math.sqrt(len(weights)))
        return Estimate(*self.means.log_normalizer(math.sqrt(variance), rng)) + Estimate(float(deviations)) + chance

    def draw(self, variance: float, size: int, rng: np.random.Generator) -> np.ndarray:
        """By draw, and then as `numbers`."""
        values, weights = self._weighted_draws(variance, CANDIDATES_PER_DRAW * max(size, 100), rng)
        values = values[rng.choice(len(values), size, p=weights / weights.sum())]
        if self.has_shifts:
            shifts = rng.normal(0, math.sqrt(self.shift_variance), (size, len(self.numbers), 1))
            values += shifts - shifts.mean(axis=1, keepdims=True)
        return values

    def describe(self) -> str:
        text = f"any two groups differ by N(0, {2 * self.deviation_variance:.4g})"
        return f"{text}, and by N(0, {2 * self.shift_variance:.4g}) in all of the item's" if self.has_shifts else text

    def _weighted_draws(self, variance: float, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Importance draws of m + d, whose mean weight is the chance that all rise, given that m does.

        Given d, that needs m[k + 1] - m[k] > max_g (d[g, k] - d[g, k + 1]). So rising means are spread by those least
        distances, and weighted by the change in their density. Beside a fixed threshold, a draw can only be rejected.
        """
        distinct, places = np.unique(self.numbers, return_inverse=True)
        noise = rng.normal(0, math.sqrt(self.deviation_variance), (size, len(distinct)))
        deviations = noise[:, places.reshape(self.numbers.shape)]
        deviations -= deviations.mean(axis=1, keepdims=True)
        deviations[:, :, ~self.is_free] = 0.0
        rising = means = self.means.draw(math.sqrt(variance), size, rng)
        if self.is_free.all():
            offsets = np.pad((-np.diff(deviations)).max(axis=1).cumsum(axis=1), ((0, 0), (1, 0)))
            means = rising + offsets - offsets.mean(axis=1, keepdims=True)
        values = means[:, None] + deviations
        weights = np.exp((rising**2 - means**2).sum(axis=1) / (2 * variance))
        return values, np.where((np.diff(values) > 0).all(axis=(1, 2)), weights, 0.0)


class QuadraticForm(NamedTuple):
    """t'Qt = sum_i precision_i t_i^2 + sum_j weights_j S_j^2. Entry e adds the threshold `members[e]` to the sum
    S[`sums[e]`]."""

    precision: np.ndarray
    weights: np.ndarray
    members: np.ndarray
    sums: np.ndarray


@dataclass(frozen=True)
class ThresholdPrior:
    """The density exp(-t'Qt / 2) of the distinct thresholds t of `order`. V is `variance`."""

    order: ThresholdOrder
    variance: float
    items: list[ItemThresholds]

    @cached_property
    def _item_of(self) -> dict[int, ItemThresholds]:
        return {number: item for item in self.items for number in item.numbers.ravel().tolist()}

    @cached_property
    def _independent(self) -> ThresholdOrder:
        """The order of the thresholds that are in no item."""
        order = self.order
        if not self.items:
            return order
        names = [name for name in order.by_variable if self._item_of.keys().isdisjoint(order.numbers(name))]
        return ThresholdOrder({name: order.by_variable[name] for name in names})

    @cached_property
    def form(self) -> QuadraticForm:
        precision = np.zeros(len(self.order.distinct))
        precision[[self.order.number[p] for p in self._independent.distinct if p.value is None]] = 1 / self.variance
        weights: list[float] = []
        members: list[int] = []
        sums: list[int] = []
        for item in self.items:
            for weight, positions in item.squares(self.variance):
                if len(positions) == 1:
                    precision[positions] += weight
                else:
                    members += positions.tolist()
                    sums += [len(weights)] * len(positions)
                    weights.append(weight)
        return QuadraticForm(precision, np.array(weights), np.array(members, dtype=int), np.array(sums, dtype=int))

    def gradient(self, thresholds: np.ndarray) -> np.ndarray:
        """-Q t, for one draw."""
        precision, weights, members, sums = self.form
        weighted = weights * np.bincount(sums, thresholds[members], len(weights))
        return -precision * thresholds - np.bincount(members, weighted[sums], len(thresholds))

    def log_density(self, thresholds: np.ndarray) -> np.ndarray:
        """-t'Qt / 2, for each row."""
        precision, weights, members, sums = self.form
        total = thresholds**2 @ precision
        if len(weights):
            total += (
                np.add.reduceat(thresholds[:, members], sums.searchsorted(range(len(weights))), axis=1) ** 2 @ weights
            )
        return -total / 2

    def log_normalizer(self, rng: np.random.Generator) -> Estimate:
        independent = Estimate(*self._independent.log_normalizer(math.sqrt(self.variance), rng))
        return sum((item.log_normalizer(self.variance, rng) for item in self.items), independent)

    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        values = np.empty((size, len(self.order.distinct)))
        positions = [self.order.number[threshold] for threshold in self._independent.distinct]
        values[:, positions] = self._independent.draw(math.sqrt(self.variance), size, rng)
        for item in self.items:
            values[:, item.numbers] = item.draw(self.variance, size, rng)
        return values

    def describe(self, threshold: Parameter) -> str:
        text, number = f"N(0, {self.variance:g}), in order", self.order.number[threshold]
        item = self._item_of.get(number)
        if item is None or (item.numbers == number).all(axis=0).any():
            return text
        return f"{item.describe()}; their mean is {text}"


def differing_items(specification: Specification, units: Units) -> list[ItemThresholds]:
    """The items with the same levels in each group or at each occasion, whose thresholds are not all tied.

    An item keeps independent priors if the groups fix different thresholds or values, if labels tie it in part to
    another item or level, or if only some groups' thresholds are taken on the centred data.
    """
    order = specification.threshold_order
    items: dict[bytes, tuple[ItemThresholds, list[str]]] = {}
    for names in specification.counterparts.values():
        thresholds = [order.by_variable.get(name, []) for name in names]
        if not all(thresholds) or len({specification.ordinal[name] for name in names}) > 1:
            continue
        values = {tuple(threshold.value for threshold in row) for row in thresholds}
        numbers = np.unique([order.numbers(name) for name in names], axis=0)
        are_apart = len(np.unique(numbers)) == sum(len(np.unique(column)) for column in numbers.T)
        is_centred = {name not in order.constrained for name in names}
        has_one_origin = len(is_centred) == 1 or widening_by_means(specification, units, names) == 1
        if len(values) == 1 and None in values.pop() and len(numbers) > 1 and are_apart and has_one_origin:
            item = ItemThresholds(numbers, ThresholdOrder({names[0]: thresholds[0]}))
            items.setdefault(numbers.tobytes(), (item, []))[1].extend(names)
    return [item for item, names in items.values() if _are_whole_scales(order, names)]


def _are_whole_scales(order: ThresholdOrder, names: list[str]) -> bool:
    """Whether no other variable shares a threshold with these."""
    return all(set(names).issuperset(order.scales[scale]) for scale in {order.scale_of[name] for name in names})
