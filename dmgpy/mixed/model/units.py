"""Standard units: each variable's scale and centre."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

import networkx as nx
import numpy as np

from dmgpy.errors import InputError, listing
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.constraints import least_values
from dmgpy.mixed.model.growth import GrowthFactors, growth_factors
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.specification import Specification


@dataclass(frozen=True)
class Units:
    """Variable i in standard units is (y - `centres[i]`) / `scales[i]`."""

    scales: dict[str, float]
    centres: dict[str, float]

    def of(self, parameter: Parameter) -> float:
        """What a parameter in standard units is multiplied by, to be in the data's."""
        target, source = self.scales[parameter.target], self.scales.get(parameter.source, 1.0)
        if parameter.kind == "intercept":
            return target
        return target / source if parameter.kind == "coefficient" else target * source

    def of_tie(self, tie: list[Parameter]) -> float:
        """The geometric mean, which does not depend on which parameter comes first."""
        return math.exp(fmean(math.log(self.of(parameter)) for parameter in tie))


def standard_units(
    specification: Specification, sample: Moments, scales: Mapping[str, float], centres: Mapping[str, float]
) -> Units:
    """The sample's, pooled over any groups, except where `scales` and `centres` give them. A latent's come from its
    fixed or constrained loadings or, with none, from its fixed variance. An ordinal variable's are 1 and 0."""
    for name, scale in scales.items():
        if not 0 < scale < math.inf:
            raise InputError(f"the scale of {name} is {scale}", "Give a positive number")
    if strangers := [name for name in (*scales, *centres) if name not in specification.graph.index]:
        raise InputError(f"a scale or centre is given for {listing(strangers)}", "Name only the model's variables")
    observed, ordinal = specification.observed, specification.ordinal
    mean, sd = _pooled(specification, sample)
    scales = {**dict(zip(observed, sd.tolist(), strict=True)), **dict.fromkeys(ordinal, 1.0), **scales}
    centres = {**dict(zip(observed, mean.tolist(), strict=True)), **dict.fromkeys(ordinal, 0.0), **centres}
    growth = {name: factors for factors in growth_factors(specification) for name in factors.latents}
    least, units = least_values(specification.planes), Units(scales, centres)
    for name in children_first(specification):
        loadings = [loading for loading in specification.loadings(name) if loading.target in scales]
        anchors = scale_anchors(specification, name, loadings, least)
        markers = {p.target: value for p, value in anchors.items() if p.kind == "coefficient"}
        if name not in scales:
            scales[name] = _latent_scale(specification, name, anchors, scales)
        if name not in centres:
            summed = [p.target for p in loadings if specification.intercept(p.target).label in least]
            centres[name] = _latent_centre(specification, name, markers, summed, growth.get(name), units)
    return units


def scale_anchors(
    specification: Specification, name: str, loadings: list[Parameter], least: Mapping[str, float]
) -> dict[Parameter, float]:
    """The parameters that give a latent or an ordinal variable its units, with their values: those of its `loadings`
    that are fixed; else those that a constraint keeps from 0, at their `least` values; else its fixed variance."""
    variance = specification.variance(name)
    for values in (
        {loading: loading.value for loading in loadings},
        {loading: least.get(loading.label or "") for loading in loadings},
        {variance: variance.value},
    ):
        if anchors := {parameter: value for parameter, value in values.items() if value}:
            return anchors
    return {}


def _latent_scale(
    specification: Specification, name: str, anchors: Mapping[Parameter, float], scales: Mapping[str, float]
) -> float:
    """The root of its fixed variance, or the geometric mean of its markers' scales over the root mean square of their
    loadings. With no `anchors`, the scale that it has in another group."""
    if variance := anchors.get(specification.variance(name)):
        return math.sqrt(variance)
    if anchors:
        size = math.exp(fmean(math.log(scales[loading.target]) for loading in anchors))
        return size / math.sqrt(fmean(value**2 for value in anchors.values()))
    counterparts = specification.counterparts.get(specification.first_name(name), [])
    return next((scales[other] for other in counterparts if other in scales), 1.0)


def _latent_centre(
    specification: Specification,
    name: str,
    markers: Mapping[str, float],
    summed: list[str],
    growth: GrowthFactors | None,
    units: Units,
) -> float:
    """If its mean is free, the one that gives its children their centres: a `growth` curve's by least squares, the
    average of the children whose intercepts are `summed` in a constraint, or its first marker's."""
    if specification.intercept(name).value is not None:
        return 0.0
    if growth and (levels := _levels(specification, growth.indicators, units.centres)):
        size = np.linalg.norm(growth.loadings, axis=0)
        means = np.linalg.lstsq(growth.loadings / size, levels, rcond=1e-13)[0] / size
        return float(means[growth.latents.index(name)])
    if summed:
        return units.scales[name] * fmean(units.centres[child] / units.scales[child] for child in summed)
    if len(set(markers.values())) == 1 and not _is_slope(specification, name):
        child, loading = next(iter(markers.items()))
        if levels := _levels(specification, [child], units.centres):
            return levels[0] / loading
    return 0.0


def _pooled(specification: Specification, sample: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean over the groups or occasions, and its standard deviation within them."""
    mean, sd, counts = sample.mean.copy(), sample.sd.copy(), np.maximum(sample.counts, 2)
    index = specification.graph.index
    for names in specification.counterparts.values():
        if at := [index[name] for name in names if index[name] < len(mean)]:
            mean[at] = np.average(mean[at], weights=counts[at])
            sd[at] = math.sqrt(np.average(sd[at] ** 2, weights=counts[at] - 1))
    return mean, sd


def _levels(specification: Specification, names: list[str], centres: Mapping[str, float]) -> list[float]:
    """What their parents must add to these variables' intercepts, to give them their centres; if all are known."""
    levels = []
    for name in names:
        intercept = specification.intercept(name)
        if (known := intercept.prior[0] if isinstance(intercept.prior, tuple) else intercept.value) is None:
            return []
        levels.append(centres.get(name, 0.0) - known)
    return levels


def _is_slope(specification: Specification, name: str) -> bool:
    return any(loading.value == 0 for loading in specification.loadings(name))


def children_first(model: Specification | Block) -> list[str]:
    """The latents, each after its latent children, except within a cycle."""
    latent, graph = set(model.latent), model.graph
    children = {name: [child for child in graph.children(name) if child in latent] for name in model.latent}
    return list(nx.dfs_postorder_nodes(nx.DiGraph(children)))
