"""Integrals over the error covariance V alone: the prior's normaliser, and a bi-directed graph's likelihood."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import networkx as nx
import numpy as np

from dmgpy.covariance.normalizer import Effort, log_normalizer
from dmgpy.errors import Unavailable
from dmgpy.graphs.mixed import MixedGraph
from dmgpy.mixed.evidence.joint import Joint
from dmgpy.mixed.evidence.multimodal import FLAT, log_flat_row, log_volume
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.prior_density import spouse_counts, standard_scale
from dmgpy.mixed.model.priors import District, Gaussian, Prior
from dmgpy.mixed.observation.choose import from_moments
from dmgpy.mixed.problem import Problem
from dmgpy.mixed.target import start
from dmgpy.sampling.bridge import StudentT, log_integral_near
from dmgpy.sampling.estimates import Estimate
from dmgpy.syntax.statements import DIRECTED, INTERCEPT


@dataclass(frozen=True)
class Part:
    """Districts that labels join, with their parameters. The prior makes parts independent of each other.

    `restricted` says that the prior is a density cut down to a constraint, so that its normaliser has no formula.
    """

    problem: Problem
    districts: list[District]
    parameters: list[Parameter]
    restricted: bool

    @property
    def vertices(self) -> list[str]:
        return self.problem.specification.graph.in_order(name for own in self.districts for name in own.vertices)

    @property
    def is_plain(self) -> bool:
        """Whether it is one district with nothing fixed or tied."""
        labels = [parameter.label for parameter in self.parameters if parameter.label]
        return len(set(labels)) == len(labels) and all(parameter.value is None for parameter in self.parameters)

    @property
    def graph(self) -> nx.Graph:
        edges = [(p.source, p.target) for p in self.parameters if p.kind == "covariance"]
        return MixedGraph(self.vertices, (), edges).bidirected

    def alone(self, n: int, correlation: np.ndarray, sd: np.ndarray) -> Problem:
        """The model of these errors alone, seen in n rows of mean zero; with none, its posterior is the prior.

        The scatter is n sd_i sd_j correlation_ij. One more row goes to flat intercepts.
        """
        vertices, scales = self.vertices, self.problem.prior.scales
        intercepts = [Parameter(INTERCEPT, DIRECTED, name) for name in vertices]
        specification = replace(
            self.problem.specification,
            graph=MixedGraph(vertices, (), self.graph.edges),
            observed=vertices,
            latent=[],
            numbering=vertices,
            ordinal={},
            scale_entries=[],
            definitions=[],
            parameters=[*self.parameters, *intercepts],
        )
        sample = from_moments(specification, Moments(n + 1, np.zeros(len(vertices)), sd, correlation, has_means=False))
        gaussians = {p: Gaussian(0.0, FLAT * scales[p.target] ** 2, centred=True) for p in intercepts}
        own = {name: scales[name] for name in vertices}
        return Problem(specification, sample, Prior("", own, dict.fromkeys(vertices, 0.0), gaussians, self.districts))

    def prior_alone(self) -> Problem:
        scales = np.array([self.problem.prior.scales[name] for name in self.vertices])
        return self.alone(0, np.eye(len(scales)), scales)

    def log_prior_constant(self, effort: Effort, rng: np.random.Generator) -> Estimate:
        """The integral, in standard units, of the prior's terms in the `Target`.

        Unrestricted, a district has I_G(a, U) with 1 for each u_i that is learnt, over Gamma(nu/2 + 1) / nu for each
        of those, or over Gamma(nu/2) where V_ii is fixed or tied to an earlier one.
        """
        if self.restricted:
            return _log_restricted(self.prior_alone(), effort, rng)
        total, graph, leaders = Estimate(0.0), self.graph, _leaders(self.parameters)
        target_error = effort.target_error / math.sqrt(len(self.districts))
        for district in self.districts:
            scale = standard_scale(self.problem, district)
            for k, nu in enumerate(district.a - 2 - spouse_counts(self.problem, district)):
                variance = self.problem.specification.variance(district.vertices[k])
                if math.isnan(scale[k, k]) or variance.value == 0:
                    scale[k, k] = 1.0
                    total -= Estimate(math.lgamma(nu / 2) - math.log(2) * (variance in leaders))
            found = log_normalizer(
                MixedGraph(district.vertices, (), graph.edges(district.vertices)).bidirected,
                district.a,
                scale,
                n_samples=effort.n_samples,
                target_error=target_error,
                monte_carlo=effort.monte_carlo,
                seed=rng,
            )
            total += Estimate(found.value, found.standard_error)
        return total


def _log_restricted(problem: Problem, effort: Effort, rng: np.random.Generator) -> Estimate:
    """By importance sampling where that works, and else by a chain.

    Beside a fixed or tied covariance, the `Target` takes covariances as they are: a funnel, since their range grows
    with the variances. Here each is tanh(y) times the least of its pairs' bounds sqrt(V_ii V_jj).
    """
    joint = Joint(problem)
    target, ties = joint.target, joint.target.ties
    direct = [k for k, own in enumerate(ties) if own[0].kind == "covariance" and own[0].source in target.direct]
    coordinate = {parameter: k for k, own in enumerate(ties) for parameter in own}

    def log_variance(points: np.ndarray, name: str) -> np.ndarray:
        variance = problem.specification.variance(name)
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
        root = np.diag([1.0 if own[0].kind == "variance" else len(ties) ** -0.5 for own in ties])
        with suppress(Unavailable):
            found = log_integral_near(
                log_density, StudentT(centre, root, 4.0), effort.n_samples, effort.target_error / 2, rng
            )
            return found + log_flat_row(problem)
    return log_volume(problem, effort, rng)


def parts_of(problem: Problem) -> list[Part]:
    districts, parameters = problem.prior.districts, problem.specification.of_kind("variance", "covariance")
    home = {name: k for k, district in enumerate(districts) for name in district.vertices}
    given = {name for own in districts for name, u in zip(own.vertices, own.u.diagonal(), strict=True) if u > 0}
    joined, first = nx.utils.UnionFind(range(len(districts))), dict[str, int]()
    for parameter in parameters:
        if parameter.label and parameter.value is None:
            joined.union(first.setdefault(parameter.label, home[parameter.source]), home[parameter.source])
    members: dict[int, list[Parameter]] = {}
    for parameter in parameters:
        members.setdefault(joined[home[parameter.source]], []).append(parameter)
    parts = []
    for own in members.values():
        leaders = _leaders(own)
        held = [p for p in own if p not in leaders and (p.kind == "covariance" or (p.source in given and p.value != 0))]
        parts.append(Part(problem, [districts[k] for k in sorted({home[p.source] for p in own})], own, bool(held)))
    return parts


def _leaders(parameters: list[Parameter]) -> set[Parameter]:
    """The free parameters, with only the first of those that are tied."""
    return set({p.label or p: p for p in reversed(parameters) if p.value is None}.values())
