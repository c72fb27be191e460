"""The prior in force: dmgBayes's when a `df` line is given, and otherwise the unit-free default. See docs/priors.md."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import networkx as nx
import numpy as np

from dmgpy.errors import InputError, listing
from dmgpy.mixed.model.moments import Moments, joined
from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.specification import Specification

COEFFICIENT_VARIANCE = 10.0
INTERCEPT_VARIANCE = 100.0


@dataclass(frozen=True)
class Gaussian:
    """The prior of a coefficient or intercept. If `centred`, it is for the intercept of the centred variables."""

    mean: float
    variance: float
    centred: bool = False


@dataclass(frozen=True)
class District:
    """V ~ GIW(a, U) on these vertices, with density |V|^(-a/2) exp(-tr(V^-1 U) / 2) / I(a, U).

    Where U_ii is NaN it has the prior Exponential(mean nu_i s_i^2), with nu_i = a - 2 - (the number of i's spouses).
    """

    vertices: list[str]
    a: float
    u: np.ndarray


@dataclass(frozen=True)
class Prior:
    """All in the data's units. `scales` are the s_i, and `centres` what is subtracted to centre each variable."""

    description: str
    scales: dict[str, float]
    centres: dict[str, float]
    gaussians: dict[Parameter, Gaussian]
    districts: list[District]


def choose_prior(
    specification: Specification, moments: Sequence[Moments], scales: Mapping[str, float], centres: Mapping[str, float]
) -> Prior:
    """The prior of every free parameter. `scales` and `centres` override those of the data."""
    for name, scale in scales.items():
        if not 0 < scale < math.inf:
            raise InputError(f"the scale of {name} is {scale}", "Give a positive number")
    if strangers := [name for name in (*scales, *centres) if name not in specification.graph.index]:
        raise InputError(f"a scale or centre is given for {listing(strangers)}", "Name only the model's variables")
    ordinal, sample = specification.ordinal, joined(moments)
    scales = {**dict(zip(specification.observed, sample.sd, strict=True)), **dict.fromkeys(ordinal, 1.0), **scales}
    centres = {**dict(zip(specification.observed, sample.mean, strict=True)), **dict.fromkeys(ordinal, 0.0), **centres}
    for name in children_first(specification):
        marker, variance = specification.marker(name), specification.variance(name).value
        if marker and marker.value and marker.target in scales:
            scales.setdefault(name, scales[marker.target] / abs(marker.value))
        scales.setdefault(name, math.sqrt(variance or 1.0))
        centres.setdefault(name, _latent_centre(specification, name, centres))

    gaussians: dict[Parameter, Gaussian] = {}
    for tie in specification.free_ties():
        if tie[0].kind in ("coefficient", "intercept"):
            gaussians |= dict.fromkeys(tie, _gaussian(specification, tie, scales, centres))
    return Prior(_describe(specification), scales, centres, gaussians, _districts(specification))


def uncentred(specification: Specification, prior: Prior) -> set[str]:
    """The variables whose intercept is given in the data's units.

    One that is 0 by default is taken on the centred data, so that shifting a column changes nothing, and `Readout`
    moves its origin afterwards. But that needs children whose intercepts can take up the move.
    """
    intercepts, gaussians = specification.of_kind("intercept"), prior.gaussians
    found = [p.target for p in intercepts if not (p.by_default or (p in gaussians and gaussians[p].centred))]
    names = set(found)
    for name in found:  # grows as it is read
        for parent in set(specification.graph.directed.pred[name]) - names:
            if specification.intercept(parent).by_default:
                names.add(parent)
                found.append(parent)
    return names


def movable(specification: Specification, prior: Prior) -> np.ndarray:
    """For each variable, whether its intercept is 0 by default on the centred data, so that its origin moves."""
    names = uncentred(specification, prior)
    return np.array(
        [specification.intercept(name).by_default and name not in names for name in specification.variables]
    )


def children_first(specification: Specification) -> list[str]:
    """The latents, each after its latent children, except within a cycle."""
    return list(nx.dfs_postorder_nodes(nx.DiGraph(_latent_children(specification))))


def _latent_children(specification: Specification) -> dict[str, list[str]]:
    latent, graph = set(specification.latent), specification.graph
    return {name: [child for child in graph.children(name) if child in latent] for name in specification.latent}


def _latent_centre(specification: Specification, name: str, centres: Mapping[str, float]) -> float:
    """Where a marker with a known intercept puts the latent's mean. A growth slope, with uneven loadings, is at 0."""
    own, marker = specification.intercept(name), specification.marker(name)
    uneven = len({loading.value for loading in specification.loadings(name)} - {None}) > 1
    if own.value is not None or not marker or not marker.value or uneven:
        return 0.0
    intercept = specification.intercept(marker.target)
    known = intercept.prior[0] if intercept.prior else intercept.value
    return 0.0 if known is None else (centres.get(marker.target, 0.0) - known) / marker.value


def _gaussian(
    specification: Specification, tie: list[Parameter], scales: Mapping[str, float], centres: Mapping[str, float]
) -> Gaussian:
    """The prior that a tie of equal parameters shares: that of the first."""
    first, scale = tie[0], scales[tie[0].target]
    if first.prior or specification.degrees:
        return Gaussian(*(first.prior or (0.0, 1.0)))
    if first.kind == "coefficient":
        return Gaussian(0.0, COEFFICIENT_VARIANCE * (scale / scales[first.source]) ** 2)
    if len(tie) == 1:
        return Gaussian(0.0, INTERCEPT_VARIANCE * scale**2, centred=True)
    # Equal intercepts are equal in the data's units, where the parents' means add to their spread.
    spread = sum((centres[parent] / scales[parent]) ** 2 for parent in specification.graph.parents(first.target))
    return Gaussian(centres[first.target], (INTERCEPT_VARIANCE + COEFFICIENT_VARIANCE * spread) * scale**2)


def _districts(specification: Specification) -> list[District]:
    graph, degrees = specification.graph, specification.degrees
    districts = []
    where: dict[str, tuple[District, int]] = {}
    for vertices in graph.districts():
        if degrees:
            a = degrees.df + 2 * len(vertices if degrees.per_district else graph.vertices)
        else:
            a = 2 * max(len(graph.bidirected[vertex]) for vertex in vertices) + 4
        districts.append(District(vertices, a, np.diag(np.full(len(vertices), 1.0 if degrees else np.nan))))
        where |= {vertex: (districts[-1], k) for k, vertex in enumerate(vertices)}

    entries = specification.scale_entries
    for entry in entries:
        (district, i), (other, j) = where[entry.source], where[entry.target]
        if entry.source == entry.target and not entry.value > 0:
            cause = f"U is not positive definite: its entry for {entry.source} is {entry.value:g}"
            raise InputError(cause, "Give a positive number", entry.place)
        if district is other:
            district.u[i, j] = district.u[j, i] = entry.value
        elif entry.value:
            cause = f"there is a prior for {entry.source} <-> {entry.target}, but no bi-directed edges connect the two"
            if specification.numbering is specification.variables:  # dmgBayes's R call takes a whole matrix
                raise InputError(cause, "Add the edge, or remove this line", entry.place)
    crossed = {where[e.source][0].vertices[0]: e for e in entries if e.source != e.target and e.value}
    for vertex, entry in crossed.items():
        district = where[vertex][0]
        if lacking := [name for name, u in zip(district.vertices, district.u.diagonal(), strict=True) if np.isnan(u)]:
            remedy = f"Add a line such as `{lacking[0]} <-> {lacking[0]} 1` for each of {listing(lacking)}"
            raise InputError("an entry of U off its diagonal needs its district's whole diagonal", remedy, entry.place)
        root = np.sqrt(district.u.diagonal())
        if np.linalg.eigvalsh(district.u / root / root[:, None])[0] < 1e-12:
            cause = f"U is not positive definite on {listing(district.vertices)}"
            raise InputError(cause, "Make its diagonal entries larger, or the others smaller", entry.place)
    return districts


def _describe(specification: Specification) -> str:
    given = sum(p.prior is not None for p in specification.parameters) + len(specification.scale_entries)
    changes = f", with {given} given" * bool(given)
    if degrees := specification.degrees:
        return f"dmgBayes's, df {degrees.df:g}" + " per district" * degrees.per_district + changes
    return "the default, weak and free of units" + changes
