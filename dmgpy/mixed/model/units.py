"""Standard units: each variable's scale and centre, and the origins that centring moves."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

import networkx as nx
import numpy as np

from dmgpy.errors import InputError, listing
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.constraints import least_values
from dmgpy.mixed.model.growth import growth_factors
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
        return {"intercept": target, "coefficient": target / source}.get(parameter.kind, target * source)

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
    least = least_values(specification.planes)
    for name in children_first(specification):
        loadings = [p for p in specification.loadings(name) if p.target in scales]
        fixed = {p.target: p.value for p in loadings if p.value}
        if fixed := fixed or {p.target: least[p.label] for p in loadings if p.label in least and least[p.label]}:
            size = math.exp(fmean(math.log(scales[child]) for child in fixed))
            scales.setdefault(name, size / math.sqrt(fmean(value**2 for value in fixed.values())))
        if variance := specification.variance(name).value:
            scales.setdefault(name, math.sqrt(variance))
        counterparts = specification.counterparts.get(specification.first_name(name), [])
        scales.setdefault(name, next((scales[other] for other in counterparts if other in scales), 1.0))
        centre = 0.0
        if specification.intercept(name).value is None:
            if name in growth and (levels := _levels(specification, growth[name].indicators, centres)):
                size = np.linalg.norm(growth[name].loadings, axis=0)
                means = np.linalg.lstsq(growth[name].loadings / size, levels, rcond=1e-13)[0] / size
                centre = means[growth[name].latents.index(name)]
            elif summed := [p.target for p in loadings if specification.intercept(p.target).label in least]:
                centre = scales[name] * fmean(centres[child] / scales[child] for child in summed)
            elif len(set(fixed.values())) == 1 and not _is_slope(specification, name):
                centre = fmean(_levels(specification, list(fixed)[:1], centres) or [0.0]) / next(iter(fixed.values()))
        centres.setdefault(name, float(centre))
    return Units(scales, centres)


def _pooled(specification: Specification, sample: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean over the groups or occasions, and its standard deviation within them."""
    mean, sd, counts = sample.mean.copy(), sample.sd.copy(), np.maximum(sample.counts, 2)
    for names in specification.counterparts.values():
        if at := [k for k in map(specification.graph.index.__getitem__, names) if k < len(mean)]:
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


class Origins:
    """Which intercepts are taken on the centred variables, and the way from those to the data's origin.

    An intercept that is 0 by default is taken on the centred data, so that shifting a column changes nothing. Its
    variable's origin is then moved, so that it is 0 in the data's units too. But that needs children whose intercepts
    can take up the move: those in `centred`, or others that move; and thresholds that are free and untied. The rest
    are `uncentred`. Where a column is at two levels, its part between takes up the move of its part within.
    """

    def __init__(self, specification: Specification, units: Units, centred: set[Parameter]) -> None:
        found = [p.target for p in specification.of_kind("intercept") if not (p.by_default or p in centred)]
        found += [
            name for name in specification.threshold_order.constrained if specification.intercept(name).by_default
        ]
        self.uncentred = set(found)
        within = {between: part for part, between in specification.decomposed}
        for name in found:  # grows as it is read
            parents = set(specification.graph.directed.pred[name])
            parents |= {within[other] for other in (name, *parents) if other in within}
            for parent in parents - self.uncentred:
                if specification.intercept(parent).by_default:
                    self.uncentred.add(parent)
                    found.append(parent)
        names, self._equations = specification.variables, specification.equations
        self._moves = np.array([specification.intercept(n).by_default and n not in self.uncentred for n in names])
        self._centres = np.where(self._moves, 0.0, [units.centres[name] for name in names])
        index = specification.graph.index
        self._parts = [(index[part], index[between], units.centres[part]) for between, part in within.items()]
        self.columns = np.concatenate([self._equations.intercepts.columns, self._equations.thresholds.columns])

    def offsets(self, values: np.ndarray) -> np.ndarray:
        """What the intercepts and thresholds, in `columns`, exceed those of the centred variables by: c - B c and c.

        c is a variable's centre, or B c for one whose origin moves. Only the coefficients in `values` are read.
        """
        equations, edges, intercepts = self._equations, self._equations.coefficients, self._equations.intercepts
        centres = np.broadcast_to(self._centres, (len(values), len(self._centres)))
        if self._parts or (self._moves[edges.targets] & ~self._moves[edges.sources]).any():
            alone = values.copy(order="K")
            alone[:, intercepts.columns] = self._centres[intercepts.targets]
            alone[:, edges.columns[~self._moves[edges.targets]]] = 0.0
            centres = equations.mean(alone)
            if self._parts:
                moves = np.zeros_like(centres)
                for within, between, centre in self._parts:
                    moves[:, between] = centres[:, within] - centre
                alone[:, intercepts.columns] -= moves[:, intercepts.targets]
                centres = equations.mean(alone)
        offsets, is_moved = centres.T.copy(), np.asarray(centres.any(axis=0))
        for column, source, target in zip(edges.columns, edges.sources, edges.targets, strict=True):
            if is_moved[source]:
                offsets[target] -= values[:, column] * centres[:, source]
        return np.vstack([offsets[intercepts.targets], centres.T[equations.thresholds.targets]]).T
