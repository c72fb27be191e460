"""The prior's factors as the arrays of `kernels.prior`: the one place where they are lowered to a density.

`coordinate` gives each tie's first parameter its coordinate. Unless `in_coordinates`, the density is that of the
canonical form, in which directions and correlations are uniform: it has none of the terms that carry it to the user's
parameters. Its mode, and its power, so do not depend on the markers.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np

from dmgpy.mixed.kernels.coordinates import Coordinates
from dmgpy.mixed.kernels.prior import ErrorTerms, Products, ScaledTerms, StatedTerms, Sums
from dmgpy.mixed.kernels.rows import padded
from dmgpy.mixed.kernels.threshold_prior import ThresholdTerms
from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.prior.coefficients import Direction
from dmgpy.mixed.model.prior.districts import InverseWishart, StatedCorrelations
from dmgpy.mixed.model.prior.joint import Prior
from dmgpy.mixed.model.prior.thresholds import ThresholdPrior
from dmgpy.mixed.model.prior.variances import StatedVariance, VariancePrior
from dmgpy.mixed.target.layout import Layout, indices, sparse_pattern


def scaled_terms(
    prior: Prior, layout: Layout, coordinate: Mapping[Parameter, int], slots: Coordinates, in_coordinates: bool
) -> ScaledTerms:
    size, sums = len(slots.times), DifferenceSums(prior, layout, slots)
    number = {direction: c for c, direction in enumerate([*prior.directions, None])}

    def place(direction: Direction, parameter: Parameter | None) -> int:
        if parameter is None:
            return sums.markers.get(direction, size)
        return sums.means.get(parameter, coordinate[parameter])

    entries = [
        (place(direction, parameter), 0.0, weight, number[child], number[None])
        for direction in prior.directions
        for parameter, weight, child in zip(direction.parameters, direction.weights, direction.children, strict=True)
    ]
    gaussians = [
        (coordinate[parameter], 0.0, 1 / regression.variance, number[regression.child], number[None])
        for regression in prior.regressions
        for parameter in regression.parameters
        if regression.variance < math.inf
    ]
    for parameter, gaussian in prior.gaussians.items():
        if parameter in coordinate and gaussian.variance < math.inf:
            unit, scaling = prior.units.of(parameter), (number[gaussian.child], number[gaussian.parent])
            mean = 0.0 if parameter.kind == "intercept" else gaussian.mean / unit
            gaussians.append((coordinate[parameter], mean, unit**2 / gaussian.variance, *scaling))
    for factor in prior.differences:
        first, scaling = factor.parameters[0], (number[factor.child], number[factor.parent])
        gaussians += [(k, 0.0, 1 / factor.variance, *scaling) for k in sums.deviations[first]]
        if of_mean := factor.mean:
            unit, scaling = prior.units.of(first), (number[of_mean.child], number[of_mean.parent])
            gaussians.append((sums.means[first], of_mean.mean / unit, unit**2 / of_mean.variance, *scaling))
    variances = {
        parameter: factor
        for parameter, factor in prior.variances.items()
        if parameter in layout.slot and isinstance(factor, VariancePrior)
    }
    directions = indices([number[factor.direction] for factor in variances.values()])

    power = np.zeros(len(number))
    if in_coordinates:
        power[:-1] -= [direction.sign * len(direction.weights) / 2 for direction in prior.directions]
        for *_, child, parent in entries + gaussians:
            power[child] += 0.5
            power[parent] -= 0.5
        for factor in prior.differences:  # its deviations sum to 0
            power[number[factor.child]] -= 0.5
            power[number[factor.parent]] += 0.5
        np.add.at(power, directions, 1.0)
    return ScaledTerms(
        first=indices([0, *accumulate(len(direction.weights) for direction in prior.directions)]),
        entries=_products(entries),
        sign=np.array([direction.sign for direction in prior.directions], dtype=int),
        power=power,
        gaussians=_products(gaussians),
        variance=indices([layout.slot[parameter] - layout.first_entry for parameter in variances]),
        direction=directions,
        rate=np.array([2 * factor.rate / factor.nu for factor in variances.values()], dtype=float),
        tail=np.array([factor.nu / 2 + 1 for factor in variances.values()], dtype=float),
        sums=sums.arrays(),
    )


class DifferenceSums:
    """The mean and the deviations of each `Differences`, as sums of the coordinates. By its first parameter, `means`
    and `deviations` have their places in t; and by direction, `markers` has that of the mean over the fixed value."""

    def __init__(self, prior: Prior, layout: Layout, slots: Coordinates) -> None:
        one = len(slots.times)
        self._rows: list[tuple[int, int, float]] = []
        self._next = one + 1
        self.means: dict[Parameter, int] = {}
        self.deviations: dict[Parameter, list[int]] = {}
        self.markers: dict[Direction | None, int] = {}
        in_slot: dict[int, list[tuple[int, float]]] = {}
        for slot, k, weight in zip(slots.slot.tolist(), slots.coordinate.tolist(), slots.weight.tolist(), strict=True):
            in_slot.setdefault(slot, []).append((k, weight))

        def times(parameter: Parameter, factor: float) -> list[tuple[int, float]]:
            slot = layout.slot[parameter]
            return [(k, factor * weight) for k, weight in [(one, slots.base[slot]), *in_slot.get(slot, [])]]

        for factor in prior.differences:
            first, values = factor.parameters[0], list(map(times, factor.parameters, factor.ratios))
            if factor.is_anchored:
                values[0] = [(one, factor.origin), *(term for shift in factor.shifts.items() for term in times(*shift))]
            mean = self.means[first] = self._add([(k, weight / len(values)) for value in values for k, weight in value])
            self.deviations[first] = [self._add([*value, (mean, -1.0)]) for value in values]
            if factor.is_marker:
                self.markers[factor.parent] = self._add([(mean, 1 / factor.origin)])

    def _add(self, terms: list[tuple[int, float]]) -> int:
        self._rows += [(self._next, k, weight) for k, weight in terms if weight]
        self._next += 1
        return self._next - 1

    def arrays(self) -> Sums:
        total, term, weight = np.array(self._rows, dtype=float).reshape(-1, 3).T.copy()
        return Sums(indices(total), indices(term), weight)


def stated_terms(prior: Prior, layout: Layout, in_coordinates: bool) -> StatedTerms:
    """The canonical form of a variance's prior is the density of the q that it is stated for: that of z, over q. In
    coordinates it is that of z over V, where log V = (z - shift) / exponent; the shift's part is in the constant."""
    specification, variances, covariances = prior.basis.specification, {}, {}
    for parameter, factor in prior.variances.items():
        if isinstance(factor, StatedVariance) and parameter in layout.slot:
            density = factor.log_density
            density = density._replace(power=density.power - (1 / factor.exponent if in_coordinates else 1))
            variances[layout.slot[parameter]] = (factor.exponent, factor.exponent * math.log(factor.unit), *density)
    for parameter, pair in prior.correlations.items():
        if parameter in layout.slot:
            entries = (parameter, specification.variance(parameter.source), specification.variance(parameter.target))
            a, b, weight = np.array([pair.a - 1, pair.b - 1, pair.precision / 2]) / pair.n_tied
            covariances[tuple(layout.slot[entry] for entry in entries)] = (a, b, pair.mean, weight)
    return StatedTerms(
        indices(np.array(list(variances)) - layout.first_entry),
        np.array(list(variances.values()), dtype=float).reshape(-1, 10),
        indices(np.array(list(covariances)).reshape(-1, 3) - layout.first_entry),
        np.array(list(covariances.values()), dtype=float).reshape(-1, 4),
    )


def _products(rows: Sequence[tuple]) -> Products:
    coordinate, mean, weight, child, parent = np.array(rows, dtype=float).reshape(-1, 5).T.copy()
    return Products(indices(coordinate), mean, weight, indices(child), indices(parent))


def error_terms(prior: Prior, layout: Layout, coordinate: Mapping[Parameter, int], in_coordinates: bool) -> ErrorTerms:
    """An inverse Wishart's u_i, if not given, integrates out to (Omega_ii / 2 + 1 / u_mean)^-(nu/2 + 1). Where V_ii
    is fixed or tied to an earlier one, V_ii integrates out as well, to V_ii (Omega_ii / 2)^(-nu/2)."""
    specification, m = prior.basis.specification, len(layout.order)
    pivot_power, variance_power, half_u, power, rate = np.zeros((5, m))
    spans, root = [], padded(m, max(map(len, layout.districts), default=1))
    for district in prior.districts:
        at = np.array([layout.row[name] for name in district.vertices])
        if at[0] >= m:  # the likelihood is conditional on it
            continue
        if not isinstance(district, InverseWishart):
            variance_power[at] -= district.degrees / 2 if in_coordinates else 0
            if isinstance(district, StatedCorrelations):  # det R = prod C_ii^2 / V_ii
                pivot_power[at] += 2 * (district.eta - 1)
                variance_power[at] -= district.eta - 1
            continue
        pivot_power[at], u = -district.a, district.standard_u(prior.units.scales)
        if len(at) == 1 and u[0, 0] > 0 and specification.variance(district.vertices[0]).value != 0:
            half_u[at] = u[0, 0] / 2
            continue
        spans.append((at.min(), at.max() + 1))
        for k, (name, i, nu) in enumerate(zip(district.vertices, at, district.nu, strict=True)):
            variance = specification.variance(name)
            if math.isnan(u[k, k]) and variance in coordinate:
                power[i], rate[i] = nu / 2 + 1, 1 / district.u_mean[k]
            elif math.isnan(u[k, k]) or variance.value == 0:
                power[i], u[k, k] = nu / 2, 1.0
                variance_power[i] += 1
        order = np.argsort(at)
        root[at[order], : len(at)] = np.linalg.cholesky(np.nan_to_num(u, nan=1.0)[np.ix_(order, order)])
    bounds = indices(spans).reshape(-1, 2)
    return ErrorTerms(pivot_power, variance_power, half_u, bounds, power, rate, root, layout.triangle_widths)


def threshold_terms(prior: ThresholdPrior, scales: list[list[str]], n_values: list[float]) -> ThresholdTerms:
    """`scales` are those whose location and scale are coordinates, and `n_values` counts their underlying values."""
    order, form = prior.order, prior.form
    sums: list[list[int]] = [[] for _ in order.distinct]
    for member, number in zip(form.members.tolist(), form.sums.tolist(), strict=True):
        sums[member].append(number)
    of_sums = [sum(form.weights[j] * count**2 for j, count in Counter(row).items()) for row in sums]
    scale = np.full(len(order.distinct), -1)
    for k, names in enumerate(scales):
        scale[[number for name in names for number in order.numbers(name)]] = k
    power = np.array(n_values, dtype=float) + np.bincount(scale[scale >= 0], minlength=len(scales)) - 2
    return ThresholdTerms(form.precision, form.weights, sparse_pattern(sums), form.precision + of_sums, scale, power)
