"""The errors' covariance V by itself: its prior's normaliser, and the model of a bi-directed graph on centred data."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import networkx as nx
import numpy as np

from dmgpy.covariance.normalizer import Effort, log_normalizer
from dmgpy.errors import Unavailable
from dmgpy.graphs.mixed import MixedGraph
from dmgpy.mixed.evidence.joint import Joint
from dmgpy.mixed.evidence.multimodal import log_volume
from dmgpy.mixed.model.growth import Basis
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.prior.districts import DistrictPrior, InverseWishart
from dmgpy.mixed.model.prior.joint import Prior
from dmgpy.mixed.model.units import Units
from dmgpy.mixed.target import start
from dmgpy.mixed.target.density import Target
from dmgpy.mixed.target.explicit import Density
from dmgpy.sampling.bridge import StudentT, log_integral_near
from dmgpy.sampling.estimates import Estimate
from dmgpy.syntax.statements import DIRECTED, INTERCEPT


@dataclass(frozen=True)
class Errors:
    """Districts that labels join, with their parameters. The prior makes each such set independent of the others."""

    prior: Prior
    districts: list[DistrictPrior]
    parameters: list[Parameter]

    @property
    def vertices(self) -> list[str]:
        """Block after block."""
        variances = [parameter for parameter in self.parameters if parameter.kind == "variance"]
        blocks = [block.name for block in self.prior.basis.specification.blocks]
        return [variance.target for variance in sorted(variances, key=lambda variance: blocks.index(variance.block))]

    @property
    def leaders(self) -> set[Parameter]:
        """The free parameters, with only the first of those that are tied."""
        firsts: dict[object, Parameter] = {}
        for parameter in self.parameters:
            if parameter.value is None:
                firsts.setdefault(parameter.label or parameter, parameter)
        return set(firsts.values())

    @property
    def is_plain(self) -> bool:
        """Whether it is one district with nothing fixed or tied."""
        return len(self.leaders) == len(self.parameters)

    @property
    def has_formula(self) -> bool:
        """A density that is cut down to a constraint has no formula for its normaliser."""
        scaled = {name for district in self.districts for name in district.given_scales}
        held = set(self.parameters) - self.leaders
        return all(district.has_formula for district in self.districts) and not any(
            p.kind == "covariance" or (p.source in scaled and p.value != 0) for p in held
        )

    @property
    def graph(self) -> nx.Graph:
        edges = [(p.source, p.target) for p in self.parameters if p.kind == "covariance"]
        return MixedGraph(self.vertices, (), edges).bidirected

    def target(self, moments: Sequence[Moments] = ()) -> Target:
        """The model of these errors alone, with means of zero, at a precision of 1. With no moments, their prior."""
        vertices, whole = self.vertices, self.prior.basis.specification
        means = [Parameter(INTERCEPT, DIRECTED, name, 0.0, block=whole.block_of(name)) for name in vertices]
        specification = whole.restricted(MixedGraph(vertices, (), self.graph.edges), [*self.parameters, *means])
        units = Units({name: self.prior.units.scales[name] for name in vertices}, dict.fromkeys(vertices, 0.0))
        variances = {p: replace(self.prior.variances[p], direction=None) for p in self.parameters if self._has_prior(p)}
        return Target(Prior("", Basis(specification), units, variances=variances, districts=self.districts), moments)

    def _has_prior(self, parameter: Parameter) -> bool:
        return parameter in self.prior.variances and parameter.value is None

    def log_normalizer(self, effort: Effort, rng: np.random.Generator) -> Estimate:
        """The integral, in standard units, of the prior's terms in the `Target`."""
        if not self.has_formula:
            return _log_integral(self.target(), effort, rng)
        total = Estimate(-sum(self.prior.variances[p].log_constant for p in filter(self._has_prior, self.parameters)))
        effort = replace(effort, target_error=effort.target_error / math.sqrt(len(self.districts)))
        for district in self.districts:
            if isinstance(district, InverseWishart):
                total += self._log_inverse_wishart(district, effort, rng)
            else:
                total += Estimate(district.log_volume)
        return total

    def _log_inverse_wishart(self, district: InverseWishart, effort: Effort, rng: np.random.Generator) -> Estimate:
        """I_G(a, U) with 1 for each u_i that is learnt, over Gamma(nu/2 + 1) / u_mean for each of those, or over
        Gamma(nu/2) where V_ii is fixed or tied to an earlier one."""
        scale, leaders, total = district.standard_u(self.prior.units.scales), self.leaders, 0.0
        for k, (name, nu) in enumerate(zip(district.vertices, district.nu, strict=True)):
            variance = self.prior.basis.specification.variance(name)
            if math.isnan(scale[k, k]) or variance.value == 0:
                scale[k, k] = 1.0
                total -= math.lgamma(nu / 2) - (math.log(2 * district.u_mean[k] / nu) if variance in leaders else 0)
        found = log_normalizer(
            MixedGraph(district.vertices, (), self.graph.edges(district.vertices)).bidirected,
            district.a,
            scale,
            n_samples=effort.n_samples,
            target_error=effort.target_error,
            monte_carlo=effort.monte_carlo,
            seed=rng,
        )
        return Estimate(total + found.value, found.standard_error)


def _log_integral(target: Target, effort: Effort, rng: np.random.Generator) -> Estimate:
    """By importance sampling where that works, and else by a chain.

    Beside a fixed or tied covariance, the `Target` takes covariances as they are: a funnel, since their range grows
    with the variances. Here each is tanh(y) times the least of its pairs' bounds sqrt(V_ii V_jj).
    """
    joint, ties = Joint(Density(target)), target.ties
    direct = [k for k, tie in enumerate(ties) if tie[0].kind == "covariance" and tie[0].source in target.direct]
    coordinate = {parameter: k for k, tie in enumerate(ties) for parameter in tie}

    def log_variance(points: np.ndarray, name: str) -> np.ndarray:
        variance = target.specification.variance(name)
        if variance.value:
            return np.full(len(points), math.log(variance.value))
        return points[:, coordinate[variance]] + math.log(target.unit[ties[coordinate[variance]][0]])

    def log_density(points: np.ndarray) -> np.ndarray:
        points, total = points.clip(-100, 100), np.zeros(len(points))
        for k in direct:
            bounds = [log_variance(points, p.source) + log_variance(points, p.target) for p in ties[k]]
            log_bound = np.min(bounds, axis=0) / 2 - math.log(target.unit[ties[k][0]])
            total += log_bound - 2 * np.log(np.cosh(points[:, k]))
            points[:, k] = np.exp(log_bound) * np.tanh(points[:, k])
        return total + joint(points)[0]

    if ties:
        centre = start.scatter(target, target.new_work(), np.zeros(len(ties)), 0.0, rng)
        root = np.diag([1.0 if tie[0].kind == "variance" else len(ties) ** -0.5 for tie in ties])
        with suppress(Unavailable):
            proposal = StudentT(centre, root, 4.0)
            return log_integral_near(log_density, proposal, effort.n_samples, effort.target_error / 2, rng)
    return log_volume(target, effort, rng)


def independent_errors(prior: Prior) -> list[Errors]:
    districts, parameters = prior.districts, prior.basis.specification.of_kind("variance", "covariance")
    home = {name: k for k, district in enumerate(districts) for name in district.vertices}
    joined, first = nx.utils.UnionFind(range(len(districts))), dict[str, int]()
    for parameter in parameters:
        if parameter.label and parameter.value is None:
            joined.union(first.setdefault(parameter.label, home[parameter.source]), home[parameter.source])
    members: dict[int, list[Parameter]] = {}
    for parameter in parameters:
        members.setdefault(joined[home[parameter.source]], []).append(parameter)
    return [
        Errors(prior, [districts[k] for k in sorted({home[p.source] for p in together})], together)
        for together in members.values()
    ]
