"""The prior on how a parameter differs between groups or occasions.

Independent wide priors would expect intercepts to differ by many standard deviations, and a Bayes factor would then
find nearly any two equal. So a parameter's values are their mean, which has the prior that one tied parameter would,
plus exchangeable Gaussian deviations. `wiggle` states their size; for intercepts that are not tied it has a default.

Under `wiggle`, an intercept's unit is its item's standard deviation within the groups, and a loading's is the root mean
square of its latent's loadings. Variances, covariances and thresholds stay exactly equal, and the degrees of freedom
are those of the exact model.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

import networkx as nx
import numpy as np

from dmgpy.errors import InputError, listing
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.prior.coefficients import LOG_2PI, Direction, Gaussian, Precisions, Values
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.model.units import Units, children_first
from dmgpy.syntax.statements import DIRECTED

DIFFERENCE_SD = 1.0
"""Of the difference between two groups' intercepts, in standard deviations of all the groups' rows together."""
FARTHEST_ORIGIN = 4
"""Under `wiggle`, how many standard deviations the mean of a latent's predictor may be from 0."""


@dataclass(frozen=True, eq=False)
class Differences:
    """The values u_g = `ratios[g]` * (parameter g in its standard units) have the density

        p(mean of u) exp(-sum (u_g - mean of u)^2 / (2 v)),    v = `variance` * P[`parent`] / P[`child`]

    so that any two differ by N(0, 2 v). p is `mean`, or else a `Direction` gives it. Or the first parameter is fixed:
    then there is no p, and u_1 is `origin` plus the `shifts` times some coefficients, which centres an intercept.

    If it `is_marker`, the first is fixed only to give a latent its units. Its direction then takes the mean for its
    fixed entry, so that the marker differs between the groups as any other loading does.
    """

    parameters: list[Parameter]
    ratios: np.ndarray
    variance: float
    mean: Gaussian | None
    child: Direction | None
    parent: Direction | None
    origin: float = 0.0
    shifts: dict[Parameter, float] = field(default_factory=dict)
    is_marker: bool = False

    @property
    def is_anchored(self) -> bool:
        return self.parameters[0].value is not None

    def log_constant(self, unit: float) -> float:
        """`unit` is the first parameter's."""
        size = len(self.parameters)
        total = float(np.log(self.ratios).sum())
        total -= ((size - 1) * (LOG_2PI + math.log(self.variance)) + math.log(size)) / 2
        if self.mean:
            total += self.mean.log_constant(unit)
        return total

    def with_strength(self, strength: float) -> "Differences":
        return replace(self, variance=self.variance / strength, mean=self.mean and self.mean.with_strength(strength))

    def draw(self, values: Values, precisions: Precisions, unit: float, size: int, rng: np.random.Generator) -> None:
        """Add the parameters to `values`, which has those of the `shifts`, and the mean if a direction drew it."""
        deviations = self._deviations(precisions, size, rng)
        if self.is_anchored:
            mean = self.origin + sum(weight * values[p] for p, weight in self.shifts.items()) - deviations[0]
        else:
            mean = self.mean.draw(precisions, size, rng) / unit if self.mean else values[self.parameters[0]]
        values |= dict(zip(self.parameters, (mean + deviations) / self.ratios[:, None], strict=True))

    def draw_marker(self, values: Values, precisions: Precisions, size: int, rng: np.random.Generator) -> np.ndarray:
        """The direction was drawn with the marker's mean fixed. Change the latent's units so that the first group's is,
        and return the factor by which that multiplies its loadings."""
        loadings = self.origin + self._deviations(precisions, size, rng)
        factor = self.origin / loadings[0]
        values |= dict(zip(self.parameters, factor * loadings / self.ratios[:, None], strict=True))
        return factor

    def _deviations(self, precisions: Precisions, size: int, rng: np.random.Generator) -> np.ndarray:
        sd = np.sqrt(self.variance * precisions[self.parent] / precisions[self.child])
        noise = sd * rng.standard_normal((len(self.parameters), size))
        return noise - noise.mean(axis=0)

    def describe(self, unit: float) -> str:
        """`unit` is the first parameter's."""
        difference = Gaussian(0.0, 2 * self.variance * unit**2, child=self.child, parent=self.parent).describe()
        return f"any two groups differ by {difference}" + (
            f"; their mean is {self.mean.describe()}" if self.mean else ""
        )


@dataclass(frozen=True)
class Scales:
    """What the default prior takes a variable's scale to be: `spread` standard units, rescaled by its direction."""

    spread: Mapping[str, float] = field(default_factory=dict)
    directions: Mapping[str, Direction] = field(default_factory=dict)

    def common_direction(self, names: list[str]) -> Direction | None:
        """The one that rescales all these variables, if it has any free loading."""
        first, *others = {self.directions.get(name) for name in names}
        return first if first and not others and (len(first.weights) > 1 or first.anchor) else None


def wiggles(
    specification: Specification, units: Units, gaussians: Mapping[Parameter, Gaussian], scales: Scales
) -> Iterator[Differences]:
    """A factor for each approximate tie. `gaussians` has the priors that the ties would have."""
    _check_origins(specification, units)
    for tie in specification.approximate_ties:
        factor = _differences(tie, specification.wiggle or 0.0, units, gaussians, scales)
        if factor.parent and tie[0].value and tie[0].source in specification.latent:
            edges = (p for name in factor.parent.variables for p in specification.loadings(name))
            factor = replace(factor, is_marker=[p for p in edges if p.value] == [tie[0]])
        yield factor


def _check_origins(specification: Specification, units: Units) -> None:
    """Intercepts are compared where the latent is 0. A predictor whose values are far from 0 puts the latent far from
    there, and the wiggle of the loadings then adds to that of the intercepts: the prior would pull its slope to 0."""
    wiggling, graph = [p for tie in specification.approximate_ties for p in tie], specification.graph
    items, latent = {p.target for p in wiggling if p.kind == "intercept"}, set(specification.latent)
    measured = {p.source for p in wiggling if p.source in latent and p.target in items}
    measured = latent & measured.union(*(nx.ancestors(graph.directed, name) for name in measured))
    predictors = {parent for name in measured for parent in graph.parents(name)} - latent
    columns = {factor for name in predictors for factor in specification.products.get(name, [name])}
    far = {
        specification.written_name(name)
        for name in columns.difference(specification.dummies)
        if abs(units.centres[name]) > FARTHEST_ORIGIN * units.scales[name]
    }
    if far:
        cause = (
            f"the mean of {listing(sorted(far))} is over {FARTHEST_ORIGIN} standard deviations from 0, so a wiggle of "
            "both loadings and intercepts would pull its effect on a latent toward 0"
        )
        raise InputError(cause, "Subtract one number near its mean from the whole column, or leave out `wiggle`")


def intercept_differences(
    specification: Specification,
    sample: Moments,
    units: Units,
    gaussians: Mapping[Parameter, Gaussian],
    scales: Scales,
    unseen: Collection[str],
) -> Iterator[Differences]:
    """A factor for each variable whose intercepts have the default prior and are not tied; but not for a covariate.

    The scales of the `unseen` variables are given, and their data are not to be used.
    """
    inflation = _inflation(specification, sample, units, unseen)
    leaders = specification.leaders()
    for key, names in specification.counterparts.items():
        intercepts = [specification.intercept(name) for name in names if name not in specification.exogenous]
        free = [p for p in intercepts if p.value is None]
        members = [*[p for p in intercepts if p.value is not None][:1], *free]
        if len(members) < 2 or not all(gaussians[p].centred and gaussians[p].variance < math.inf for p in free):
            continue
        factor = _differences(members, DIFFERENCE_SD * inflation[key], units, gaussians, scales)
        if factor.is_anchored:
            factor = _with_centred_anchor(factor, specification, units, leaders)
        yield factor


def _with_centred_anchor(
    factor: Differences, specification: Specification, units: Units, leaders: Mapping[Parameter, Parameter]
) -> Differences:
    """On the centred variables, the fixed intercept a of y is a - c_y + sum_j b_j c_j, with c the centres."""
    name = factor.parameters[0].target
    origin = factor.origin - units.centres[name] / units.scales[name]
    shifts: dict[Parameter, float] = {}
    for parent in specification.graph.parents(name):
        edge = specification.find(parent, DIRECTED, name)
        assert edge is not None
        weight = units.centres[parent] / units.scales[name]
        if edge.value is not None:
            origin += weight * edge.value
        elif weight:
            shifts[leaders[edge]] = shifts.get(leaders[edge], 0.0) + weight * units.of(leaders[edge])
    return replace(factor, origin=origin, shifts=shifts)


def _differences(
    members: list[Parameter], sd: float, units: Units, gaussians: Mapping[Parameter, Gaussian], scales: Scales
) -> Differences:
    first, unit = members[0], units.of(members[0])
    spread = scales.spread.get(first.target, 1.0) / scales.spread.get(first.source, 1.0)
    return Differences(
        members,
        ratios=np.array([units.of(parameter) / unit for parameter in members]),
        variance=(sd * spread * units.of_tie(members) / unit) ** 2 / 2,
        mean=gaussians.get(first),
        child=scales.common_direction([parameter.target for parameter in members]),
        parent=scales.common_direction([parameter.source for parameter in members]),
        origin=(first.value or 0.0) / unit,
    )


def _inflation(
    specification: Specification, sample: Moments, units: Units, unseen: Collection[str]
) -> dict[str, float]:
    """By first name: a column's standard deviation over all the groups, as a multiple of that within them. A latent has
    the greatest of its children's."""
    index, inflation = specification.graph.index, dict.fromkeys(specification.counterparts, 1.0)
    for key, names in specification.counterparts.items():
        if index[names[0]] < len(sample.mean) and names[0] not in unseen and names[0] not in specification.ordinal:
            at = [index[name] for name in names]
            gaps = (sample.mean[at] - units.centres[names[0]]) / units.scales[names[0]]
            inflation[key] = math.sqrt(1 + np.average(gaps**2, weights=np.maximum(sample.counts[at], 1)))
    for name in children_first(specification):
        if (key := specification.first_name(name)) in inflation:
            children = map(specification.first_name, specification.graph.children(name))
            inflation[key] = max([inflation[key], *(inflation.get(child, 1.0) for child in children)])
    return inflation


def without_members(gaussians: Mapping[Parameter, Gaussian], factors: list[Differences]) -> dict[Parameter, Gaussian]:
    """The Gaussians, flat for the free members of these factors. That of an intercept still says if it is centred."""
    members = [p for factor in factors for p in factor.parameters if p.value is None]
    flat = {p: replace(gaussians.get(p, Gaussian(0.0, 1.0)), variance=math.inf) for p in members}
    return {**gaussians, **flat}
