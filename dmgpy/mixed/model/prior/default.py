"""The default prior.

What the user chose only to write the model down must not reach the posterior of the implied moments, or a Bayes
factor: the columns' units and origins, the markers, the order of lines, the origin of time, or a linear recoding of a
variable's observed parents. So each factor is stated in a canonical form, given those before it.

Below, s_i is a column's standard deviation, pooled within any groups, or the root of 2 for an ordinal one. A district
is a set of variables that `<->` connects, and deg_i counts a variable's `<->` edges.

    a latent's loadings     A uniform direction for the vector of loading / s_child, over every free edge out of it.
                            Gaussian priors on ratios to a marker would shrink a factor with many items.
    a latent's scale s      1 / the root mean square of that vector, draw by draw, so that no marker sets it.
    observed parents        N(0, s_i^2 S^-1), with S their covariance: correlated parents may need large coefficients.
    within a feedback loop  A uniform direction for (1, -b). Feedback inflates a variable's variance, so s_i is the
                            standard deviation of y - b'x.
    any other j -> i        N(0, s_i^2 / s_j^2).
    an intercept            N(0, 100 s_i^2) on the centred variables. A latent's, if freed, is centred where its
                            indicators' known intercepts put it.
    thresholds              N(0, 25), in order, on the centred covariates.
    a variance              s_i^2 F(2, 2), whose density is (1 + v / s^2)^-2 / s^2, if it has no `<->` or its district
                            has a latent or a loop. Such a district's correlations are uniform.
    an observed district    `InverseWishart` with a_i = 2 deg_i + 4 and U = diag u, u_i exponential with mean 2 s_i^2.
    joined covariates       The same with U their sample covariance, so that no recoding of them matters.

Growth factors that are alike in the rest of the model get their prior in an orthogonal basis. If they are not, as when
only the slope has a predictor, the origin of time is part of the model, and each one's scale is widened by the root of
its variance inflation factor.

Under constraints:

    equal coefficients      The prior given for any of them, or else the default at their geometric mean scale. Equal
                            loadings count once in a direction, and their latents share a scale.
    equal intercepts        In the data's units, centred at their variables' mean, and wider for parents whose means are
                            far from 0. Equal thresholds are widened likewise.
    a linear constraint     Its parameters' Gaussian priors, given the constraint. One that sets a latent's scale leaves
                            the direction uniform.
    fixed or equal V_ii     The correlations keep their distribution. With `df` or a given u_i, and for fixed or equal
                            covariances, the density is restricted to the constraint.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from statistics import fmean, geometric_mean

import networkx as nx
import numpy as np

from dmgpy.mixed.model.constraints import Plane
from dmgpy.mixed.model.growth import growth_factors
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.prior.coefficients import Direction, Gaussian, Regression
from dmgpy.mixed.model.prior.differences import Scales
from dmgpy.mixed.model.prior.districts import DistrictPrior, InverseWishart, UniformCorrelations
from dmgpy.mixed.model.prior.variances import VariancePrior
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.model.units import Units
from dmgpy.syntax.statements import DIRECTED, LEVELS

COEFFICIENT_VARIANCE = 1.0
"""Of a standardised coefficient: the information in one row."""
INTERCEPT_VARIANCE = 100.0
ORDINAL_SPREAD = math.sqrt(2)
"""An ordinal variable's scale in the prior, as a multiple of its error's standard deviation: that of its latent
response, if its parents explain half."""

Tie = list[Parameter]


def widening_by_means(specification: Specification, units: Units, names: Iterable[str]) -> float:
    """What multiplies the prior variance of these variables' intercepts or thresholds, if they are tied or constrained.

    That holds in the data's units, where their ancestors' means add to their spread: 1 + sum (centre / scale)^2 / 10.
    """
    ancestors = (nx.ancestors(specification.graph.directed, name) for name in names)
    shifts = (math.fsum((units.centres[name] / units.scales[name]) ** 2 for name in each) for each in ancestors)
    return 1 + max(shifts, default=0.0) / 10


class DefaultPrior:
    """The factors for all that the user does not state. `held` are the variables of districts with a stated prior, and
    `unseen` those whose scale is given, so that the prior is to use nothing of their data."""

    def __init__(
        self, specification: Specification, sample: Moments, units: Units, held: set[str], unseen: set[str]
    ) -> None:
        self._specification, self._graph = specification, specification.graph
        self._sample, self._unseen = sample, unseen
        self._latent = set(specification.latent)
        self._ties = {tie[0]: tie for tie in specification.free_ties() if not tie[0].prior}
        """Those that have no prior yet. That of an approximate tie is for its mean."""
        for tie in specification.approximate_ties:
            taken = [self._ties.pop(parameter, None) for parameter in tie]
            if taken[0]:
                self._ties[tie[0]] = tie
        self._planes = dict(specification.constrained_ties())
        self._in_planes = {tie[0] for ties in self._planes.values() for tie in ties}
        self._spread = {name: ORDINAL_SPREAD if name in specification.ordinal else 1.0 for name in self._graph.vertices}
        """Each variable's scale in the prior, in standard units and before any direction rescales it."""
        self._spread |= {name: self._ranked_spread(name) for name in specification.ranked if name not in unseen}
        for factors in growth_factors(specification):
            self._spread |= dict(zip(factors.latents, factors.inflation.tolist(), strict=True))
        self._direction_of: dict[str, Direction] = {}
        errors = specification.of_kind("variance", "covariance")
        self._partly_stated = {p.target for p in errors if p.prior and p.value is None}
        self._constrained = specification.constrained_districts
        self.gaussians: dict[Parameter, Gaussian] = {}
        self.regressions: list[Regression] = []
        self.directions: list[Direction] = []
        self.variances: dict[Parameter, VariancePrior] = {}
        self.districts: list[DistrictPrior] = []

        classes = self._latent_classes()
        scales = dict(units.scales)
        for members in classes:
            shared = geometric_mean(units.scales[name] for name in members)
            scales |= {name: shared for name in members if name not in unseen}
        self.units = replace(units, scales=scales)
        for loop in self._graph.loops():
            for name in loop:
                self._add_feedback(name, set(loop))
        self._add_loadings(classes)
        for name in specification.variables:
            if parameters := self._take_observed_parents(name, self._graph.parents(name)):
                root, child = self._inverse_root(parameters), self._direction_of.get(name)
                variance = COEFFICIENT_VARIANCE * self._spread[name] ** 2
                self.regressions.append(Regression(parameters, np.zeros(len(root)), root, variance, child))
        for first, tie in self._ties.items():
            if first.kind in ("coefficient", "intercept"):
                self.gaussians |= dict.fromkeys(tie, self._gaussian(tie))
        for vertices in self._graph.districts():
            if held.isdisjoint(vertices):
                self._add_district(vertices)

    @property
    def scales(self) -> Scales:
        return Scales(self._spread, self._direction_of)

    def _ranked_spread(self, name: str) -> float:
        """1 / sqrt(1 - R^2), for the adjusted R^2 of its normal scores on its observed parents and its latent parents'
        other indicators. Ranks can show a far closer fit than levels, which `ORDINAL_SPREAD` would shrink."""
        graph, parents = self._graph, self._graph.parents(name)
        siblings = (child for parent in parents if parent in self._latent for child in graph.children(parent))
        others = graph.in_order({*parents, *siblings} - self._latent - {name})
        sample = self._sample.of([graph.index[each] for each in (name, *others)])
        if (n := sample.counts.min()) <= len(others) + 2:
            return ORDINAL_SPREAD
        among, with_it = sample.correlation[1:, 1:], sample.correlation[0, 1:]
        unexplained = (1 - with_it @ np.linalg.lstsq(among, with_it)[0]) * (n - 1) / (n - 1 - len(others))
        return float(np.clip(unexplained, 1 / n**2, 1)) ** -0.5

    # Loadings

    def _is_loading(self, tie: Tie) -> bool:
        return tie[0].kind == "coefficient" and all(parameter.source in self._latent for parameter in tie)

    def _latent_classes(self) -> list[list[str]]:
        """The latents, with those that tied loadings give one scale together."""
        joined = nx.utils.UnionFind(self._specification.latent)
        for tie in filter(self._is_loading, self._ties.values()):
            joined.union(*(parameter.source for parameter in tie))
        classes: dict[str, list[str]] = {}
        for name in self._specification.latent:
            classes.setdefault(joined[name], []).append(name)
        return list(classes.values())

    def _add_loadings(self, classes: list[list[str]]) -> None:
        """Every edge out of a latent is a loading, unless it leads back to its class: no scale may depend on itself."""
        number = {name: k for k, members in enumerate(classes) for name in members}
        between: nx.DiGraph = nx.empty_graph(len(classes), nx.DiGraph)
        between.add_edges_from((number[a], number[b]) for a, b in self._graph.directed.out_edges(number) if b in number)
        cycles = nx.condensation(between)
        for cycle in reversed(list(nx.topological_sort(cycles))):
            inside = {name for k in cycles.nodes[cycle]["members"] for name in classes[k]}
            for k in sorted(cycles.nodes[cycle]["members"]):
                edges = [p for name in classes[k] for p in self._specification.loadings(name) if p.target not in inside]
                ties = [self._ties[p] for p in edges if p in self._ties and self._is_loading(self._ties[p])]
                ties = [tie for tie in ties if inside.isdisjoint(parameter.target for parameter in tie)]
                self._add_direction(classes[k], ties, [p for p in edges if p.value])

    def _add_direction(self, latents: list[str], ties: list[Tie], fixed: Tie) -> None:
        """Fixed loadings count as one entry, as do tied ones. Where nothing fixes the scale, loadings are Gaussian.

        A constraint that fixes it, as in effects coding, is a plane that the direction points to: the entries are the
        coordinates in that plane, and its distance from zero. Loadings in other constraints are left out.
        """
        leaders = {tie[0] for tie in ties}
        planes = [(plane, held) for plane, held in self._planes.items() if leaders.issuperset(tie[0] for tie in held)]
        coding = None if fixed else next(((plane, members) for plane, members in planes if plane.offset.any()), None)
        ties = [tie for tie in ties if tie[0] not in self._in_planes]
        fixed_variances = [variance for variance in map(self._specification.variance, latents) if variance.value]
        anchor = fixed_variances[0] if fixed_variances and not (fixed or coding) else None
        if not (fixed or coding or (anchor and ties)):
            return
        sized: list[tuple[Parameter | None, float, Tie]] = [(tie[0], self.units.of(tie[0]), tie) for tie in ties]
        if fixed:
            sized.append((None, math.sqrt(fmean((p.value or 0) ** 2 for p in fixed)), fixed))
        entries = [
            (first, (size / self._coefficient_scale(tie)) ** 2, self._common_direction(p.target for p in tie))
            for first, size, tie in sized
        ]
        if coding:
            entries += self._take_plane(*coding)
        weights, children = [weight / len(entries) for _, weight, _ in entries], [child for *_, child in entries]
        direction = Direction(latents, [first for first, _, _ in entries], weights, children, anchor=anchor)
        self.directions.append(direction)
        self._direction_of |= dict.fromkeys(latents, direction)
        for tie in ties:
            del self._ties[tie[0]]
        if anchor:
            self.variances[anchor] = VariancePrior(self._spread[anchor.target] ** -2, direction)

    def _take_plane(self, plane: Plane, ties: list[Tie]) -> list[tuple[Parameter | None, float, None]]:
        """Give a plane of loadings its coordinates, and return its entries in a direction, with their weights."""
        priors = [Gaussian(0.0, self._coefficient_scale(self._ties.pop(tie[0])) ** 2) for tie in ties]
        coordinates = Regression.on_plane(plane, [tie[0] for tie in ties], priors, self.units)
        self.regressions.append(replace(coordinates, variance=math.inf))
        distance = plane.nearest(np.zeros(len(ties)), np.sqrt([prior.variance for prior in priors]))[2]
        return [*((parameter, 1.0, None) for parameter in coordinates.parameters), (None, distance, None)]

    def _common_direction(self, names: Iterable[str]) -> Direction | None:
        """The one that rescales all these variables, if any."""
        found = {self._direction_of.get(name) for name in names}
        return found.pop() if len(found) == 1 else None

    def _coefficient_scale(self, tie: Tie) -> float:
        """The child's scale over the parent's, in the data's units."""
        return self.units.of_tie(tie) * geometric_mean(self._spread[p.target] / self._spread[p.source] for p in tie)

    # Coefficients on observed parents

    def _take_observed_parents(self, name: str, parents: Iterable[str]) -> list[Parameter]:
        """Those of a variable's coefficients on these parents that are observed, untied and without a prior yet."""
        edges = (self._specification.find(parent, DIRECTED, name) for parent in parents if parent not in self._latent)
        return [self._ties.pop(edge)[0] for edge in edges if edge in self._ties and edge in self._specification.untied]

    def _covariance(self, names: list[str]) -> np.ndarray:
        """Of some observed variables, in standard units. Where the rows cannot estimate it, it is shrunk halfway to
        its diagonal."""
        sample = self._sample.of([self._graph.index[name] for name in names])
        seen = [name not in self._unseen for name in names]
        correlation = np.where(np.outer(seen, seen), sample.correlation, np.eye(len(names)))
        if len(names) > 1 and (sample.counts.min() <= len(names) + 1 or np.linalg.eigvalsh(correlation)[0] < 1e-13):
            correlation = (correlation + np.eye(len(names))) / 2
        spread = np.array([self._spread[name] for name in names])
        return correlation * spread * spread[:, None]

    def _inverse_root(self, parameters: list[Parameter]) -> np.ndarray:
        eigenvalues, vectors = np.linalg.eigh(self._covariance([parameter.source for parameter in parameters]))
        return vectors / np.sqrt(eigenvalues) @ vectors.T

    def _add_feedback(self, name: str, loop: set[str]) -> None:
        """Feedback inflates a variable's variance. So its scale is that of y - b'x, over its parents x in the loop, and
        (1, -b) has a uniform direction in their covariance's metric: it does not matter which way the equation is read.
        """
        continuous = loop - self._latent - set(self._specification.ordinal)
        parents = [parent for parent in self._graph.parents(name) if parent in continuous]
        if name not in continuous or not (parameters := self._take_observed_parents(name, parents)):
            return
        root = self._inverse_root(parameters)
        whitened = root @ self._covariance([*(parameter.source for parameter in parameters), name])[:-1, -1]
        weights = [*np.ones(len(root)), max(1 - whitened @ whitened, 1e-12)]
        direction = Direction([name], [*parameters, None], weights, [None] * len(weights), sign=-1)
        self.regressions.append(Regression(parameters, root @ whitened, root, math.inf))
        self.directions.append(direction)
        self._direction_of[name] = direction

    # The other coefficients, and the intercepts

    def _gaussian(self, tie: Tie) -> Gaussian:
        if tie[0].kind == "coefficient":
            child = self._common_direction(parameter.target for parameter in tie)
            parent = self._common_direction(parameter.source for parameter in tie)
            return Gaussian(0.0, COEFFICIENT_VARIANCE * self._coefficient_scale(tie) ** 2, child=child, parent=parent)
        names = [parameter.target for parameter in tie]
        variance = INTERCEPT_VARIANCE * (self.units.of_tie(tie) * max(self._spread[name] for name in names)) ** 2
        if tie[0].block == LEVELS[1]:
            variance *= 1 + self._shift_from_within / 10
        if len(tie) == 1 and tie[0] in self._specification.untied:
            return Gaussian(0.0, variance, centred=True)
        widening = widening_by_means(self._specification, self.units, names)
        return Gaussian(fmean(self.units.centres[name] for name in names), variance * widening)

    @cached_property
    def _shift_from_within(self) -> float:
        """Once an intercept is constrained, parts within cannot be centred, and the intercepts between must take up
        what the means of the columns within add to them. This is about its square, in standard units between."""
        specification, centres, scales = self._specification, self.units.centres, self.units.scales
        intercepts = specification.of_kind("intercept")
        is_centred = all(p.by_default or (p in specification.untied and not p.prior) for p in intercepts)
        if is_centred or not specification.decomposed:
            return 0.0
        shift = math.fsum((centres[name] / scales[name]) ** 2 for name in specification.blocks[0].observed)
        return shift * max(scales[within] / scales[between] for within, between in specification.decomposed) ** 2

    # Errors

    def _add_district(self, vertices: list[str]) -> None:
        """The data measure a latent's variance given the others with additive noise, so its prior must be flat where
        that is near 0. An observed one's they measure to a share of its size, and there the inverse Wishart's powers
        keep a large district's variances from swelling."""
        specification, degrees = self._specification, np.array([len(self._graph.bidirected[name]) for name in vertices])
        is_observed = not any(name in self._latent or name in self._direction_of for name in vertices)
        is_observed &= specification.cluster_effects.isdisjoint(vertices)
        if len(vertices) > 1 and is_observed and self._partly_stated.isdisjoint(vertices):
            u = np.diag(np.full(len(vertices), np.nan))
            if self._are_covariates(vertices):
                scales = np.array([self.units.scales[name] for name in vertices])
                u = self._covariance(vertices) * scales * scales[:, None]
            self.districts.append(InverseWishart(vertices, degrees, 2.0 * degrees + 4, u))
            return
        self.districts.append(UniformCorrelations(vertices, degrees))
        for first in map(specification.variance, vertices):
            if tie := self._ties.get(first):
                names = [parameter.target for parameter in tie]
                spread = geometric_mean(self._spread[name] for name in names)
                rate = self.units.of(first) / self.units.of_tie(tie) / spread**2
                # Under a constraint on covariances, the normaliser would change with the scale.
                direction = self._common_direction(names) if self._constrained.isdisjoint(names) else None
                self.variances[first] = VariancePrior(rate, direction)

    def _are_covariates(self, vertices: list[str]) -> bool:
        """Whether they are observed causes with all their moments free. U is then their covariance in one row, under
        which no linear recoding of them matters."""
        directed = self._graph.directed
        return (
            self._unseen.isdisjoint(vertices)
            and all(directed.succ[name] for name in vertices)
            and self._specification.is_saturated_and_exogenous(vertices)
        )
