"""The joint prior of all the parameters: its factors, its constant, draws from it and its description."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from dmgpy.errors import InputError
from dmgpy.mixed.model.growth import Basis
from dmgpy.mixed.model.origins import Origins
from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.prior.coefficients import Direction, Gaussian, Precisions, Regression, Values
from dmgpy.mixed.model.prior.differences import Differences
from dmgpy.mixed.model.prior.districts import DistrictPrior, InverseWishart, StatedCorrelation, StatedCorrelations
from dmgpy.mixed.model.prior.thresholds import THRESHOLD_VARIANCE, ItemThresholds, ThresholdPrior
from dmgpy.mixed.model.prior.variances import StatedVariance, VariancePrior
from dmgpy.mixed.model.units import Units


@dataclass(frozen=True)
class Prior:
    """A product of factors, on the parameters of `basis.specification`.

    `gaussians` has an entry for each parameter of a tie, and `variances` for the first. A direction comes after those
    of its children. `stated` holds the parameters whose prior the user chose: with a `df` line, all.
    """

    description: str
    basis: Basis
    units: Units
    gaussians: dict[Parameter, Gaussian] = field(default_factory=dict)
    regressions: list[Regression] = field(default_factory=list)
    directions: list[Direction] = field(default_factory=list)
    variances: dict[Parameter, VariancePrior | StatedVariance] = field(default_factory=dict)
    districts: list[DistrictPrior] = field(default_factory=list)
    stated: frozenset[Parameter] = frozenset()
    differences: list[Differences] = field(default_factory=list)
    """Their members' `gaussians` are flat."""
    threshold_variance: float = THRESHOLD_VARIANCE
    threshold_items: list[ItemThresholds] = field(default_factory=list)
    caution: str = ""
    """What a user should know of this prior if it conflicts with the data."""
    is_retired: bool = False
    """Whether a saved run was drawn under the earlier default that `description` names, and not under these factors."""

    @cached_property
    def origins(self) -> Origins:
        centred = {parameter for parameter, gaussian in self.gaussians.items() if gaussian.centred}
        return Origins(self.basis.specification, self.units, centred)

    @cached_property
    def thresholds(self) -> ThresholdPrior:
        return ThresholdPrior(self.basis.specification.threshold_order, self.threshold_variance, self.threshold_items)

    @property
    def exponents(self) -> dict[str, float]:
        """Each inverse Wishart's a_i, in whose rising order V must be factorised."""
        districts = (district for district in self.districts if isinstance(district, InverseWishart))
        return {name: a for district in districts for name, a in zip(district.vertices, district.a, strict=True)}

    @cached_property
    def correlations(self) -> dict[Parameter, StatedCorrelation]:
        """The covariances whose correlations each have a stated prior."""
        districts = (district for district in self.districts if isinstance(district, StatedCorrelations))
        return {parameter: pair for district in districts for parameter, pair in district.pairs.items()}

    @property
    def informative(self) -> set[Parameter]:
        """The parameters whose stated prior is narrow enough to stand in for data. A Gaussian's standard deviation
        must be under 1 in standard units, which is that of the default."""
        gaussians = {p: gaussian for p, gaussian in self.gaussians.items() if p in self.stated}
        variances = {p: factor for p, factor in self.variances.items() if isinstance(factor, StatedVariance)}
        return {
            *(p for p, gaussian in gaussians.items() if gaussian.variance < self.units.of(p) ** 2),
            *(p for p, factor in variances.items() if factor.is_informative),
            *(p for p, pair in self.correlations.items() if pair.is_informative),
        }

    def require_current(self, what: str) -> None:
        """Refuse to give `what` for a saved run whose prior these factors are not."""
        if self.is_retired:
            cause = f"this run was sampled under an earlier default prior, so {what} is not available"
            raise InputError(cause, "Sample it again, with `dmgpy gibbs` or in Python `gibbs`")

    def is_symmetric(self, parameter: Parameter) -> bool:
        """Whether changing the parameter's sign leaves its factor as it is."""
        if parameter in self.correlations:
            return self.correlations[parameter].is_symmetric
        return parameter not in self.gaussians or not self.gaussians[parameter].mean

    def without_default_errors(self) -> "Prior":
        """The prior less the variances' and inverse Wisharts' defaults, which take their size from the data."""
        variance = self.basis.specification.variance
        return replace(
            self,
            variances={parameter: factor for parameter, factor in self.variances.items() if parameter in self.stated},
            districts=[
                district
                for district in self.districts
                if isinstance(district, StatedCorrelations)
                or (isinstance(district, InverseWishart) and variance(district.vertices[0]) in self.stated)
            ],
        )

    def flat(self) -> "Prior":
        """No prior, in the same units. Intercepts are centred, where they lose no digits, unless they have a label.

        Correlated parents keep their whitened coordinates. A constraint's depend on the prior, so they are dropped.
        """
        constrained = {label for plane in self.basis.specification.planes for label in plane.labels}
        regressions = [
            replace(regression, variance=math.inf, child=None)
            for regression in self.regressions
            if regression.parameters[0].label not in constrained
        ]
        gaussians = {
            parameter: Gaussian(gaussian.mean, math.inf) if parameter.label else Gaussian(0.0, math.inf, centred=True)
            for parameter, gaussian in self.gaussians.items()
            if parameter.kind == "intercept"
        }
        return Prior("none", self.basis, self.units, gaussians, regressions)

    def with_strength(self, strength: float) -> "Prior":
        """The prior with the same centre and `strength` times the information. What is uniform stays so."""
        return replace(
            self,
            gaussians={parameter: prior.with_strength(strength) for parameter, prior in self.gaussians.items()},
            regressions=[prior.with_strength(strength) for prior in self.regressions],
            variances={parameter: prior.with_strength(strength) for parameter, prior in self.variances.items()},
            districts=[prior.with_strength(strength) for prior in self.districts],
            threshold_variance=self.threshold_variance / strength,
            threshold_items=[prior.with_strength(strength) for prior in self.threshold_items],
            differences=[prior.with_strength(strength) for prior in self.differences],
        )

    def log_constant(self, coordinates: Mapping[Parameter, int]) -> float:
        """What the kernel's density in these coordinates lacks, apart from the normalisers of the errors' prior."""
        total = sum(regression.log_constant for regression in self.regressions)
        total += sum(direction.log_constant for direction in self.directions)
        total += sum(factor.log_constant(self.units.of(factor.parameters[0])) for factor in self.differences)
        for parameter, gaussian in self.gaussians.items():
            if parameter in coordinates and gaussian.variance < math.inf:
                total += gaussian.log_constant(self.units.of(parameter))
        for anchor in (direction.anchor for direction in self.directions if direction.anchor):
            total += self.variances[anchor].log_constant + math.log((anchor.value or 0) / self.units.of(anchor))
        return total

    def draw_coefficients(self, size: int, rng: np.random.Generator) -> tuple[Values, Precisions]:
        """Draws of the coefficients and intercepts, and the precisions that they give the directions."""
        values: Values = {}
        precisions: dict[Direction | None, np.ndarray | float] = {None: 1.0}
        for direction in self.directions:
            anchored = np.zeros(0)
            if anchor := direction.anchor:
                anchored = self.variances[anchor].draw(size, rng) * self.units.of(anchor) / (anchor.value or 1)
            precisions[direction] = direction.draw(values, precisions, anchored, size, rng)
            for marker in (factor for factor in self.differences if factor.is_marker and factor.parent is direction):
                factor = marker.draw_marker(values, precisions, size, rng)
                values |= {p: factor * values[p] for p in direction.parameters if p}
                precisions[direction] = factor**2 * precisions[direction]
        for regression in self.regressions:
            regression.draw(values, precisions, size, rng)
        for first, *_ in self.basis.specification.free_ties():
            if first in self.gaussians and self.gaussians[first].variance < math.inf:
                values[first] = self.gaussians[first].draw(precisions, size, rng) / self.units.of(first)
        for differences in (factor for factor in self.differences if not factor.is_marker):
            differences.draw(values, precisions, self.units.of(differences.parameters[0]), size, rng)
        return values, precisions

    def assemble(self, drawn: Values, precisions: Precisions, size: int, rng: np.random.Generator) -> np.ndarray:
        """The user's draws, from those of the coefficients and of the errors at a precision of 1."""
        specification = self.basis.specification
        values, position = np.zeros((size, len(specification.parameters))), specification.position
        rescaled: dict[str, np.ndarray | float] = dict.fromkeys(specification.variables, 1.0)
        for tie in specification.free_ties():
            if tie[0] in self.variances:
                rescaled |= {p.target: precisions[self.variances[tie[0]].direction] ** -0.5 for p in tie}
        for plane, ties in specification.constrained_ties():
            free = [drawn[first] * self.units.of(first) for first, *_ in ties[: len(plane.free)]]
            allowed = plane.offset[:, None] + plane.basis @ free
            drawn = drawn | {tie[0]: row / self.units.of(tie[0]) for tie, row in zip(ties, allowed, strict=True)}
        for tie in specification.ties():
            first, at = tie[0], [position[parameter] for parameter in tie]
            if first.value is not None:
                values[:, at] = first.value
            elif first.kind in ("variance", "covariance"):
                unit = self.units.of(first) * rescaled[first.source] * rescaled[first.target]
                values[:, at] = (drawn[first] * unit)[:, None]
            elif first.kind != "threshold":
                values[:, at] = drawn[first][:, None] * self.units.of(first)
        order = specification.threshold_order
        thresholds = self.thresholds.draw(size, rng)
        values[:, [position[p] for p in order.number]] = thresholds[:, list(order.number.values())]
        locations = (specification.parameters[k] for k in self.origins.columns)
        moved = [p.kind == "threshold" or (p in self.gaussians and self.gaussians[p].centred) for p in locations]
        values[:, self.origins.columns[moved]] += self.origins.offsets(values)[:, moved]
        return self.basis.written.with_definitions(self.basis.to_written(values))

    def describe(self) -> Iterator[tuple[str, str]]:
        """Each of the user's parameters, with its prior in words."""
        written, orthogonal = self.basis.written, self.basis.latents
        leaders = written.leaders()
        districts = {name: district for district in self.districts for name in district.vertices}
        regressions = {parameter: factor for factor in self.regressions for parameter in factor.parameters}
        directions = {parameter: factor for factor in self.directions for parameter in factor.parameters}
        differences = {parameter: factor for factor in self.differences for parameter in factor.parameters}

        def text(parameter: Parameter) -> str:
            unit = self.units.of(parameter)
            if parameter.kind == "threshold":
                return self.thresholds.describe(parameter)
            if any(parameter.label in plane.dependent for plane in written.planes):
                return "set by the constraints"
            if parameter in differences:
                first = differences[parameter].parameters[0]
                mean = f"; their mean has a {directions[first].describe()}" if first in directions else ""
                return differences[parameter].describe(self.units.of(first)) + mean
            if parameter in self.gaussians:
                return self.gaussians[parameter].describe()
            if parameter in directions:
                return directions[parameter].describe()
            if parameter in regressions:
                return regressions[parameter].describe(parameter, unit)
            if parameter in self.variances:
                return self.variances[parameter].describe(unit)
            return districts[parameter.target].describe(parameter, unit)

        for parameter in written.parameters:
            if parameter.value is not None:
                reason = ", by default" if parameter.by_default else ""
                yield parameter.name, f"fixed at {parameter.value:.10g}{reason}"
            elif leaders[parameter] is not parameter:
                yield parameter.name, f"equal to {leaders[parameter].name}"
            elif orthogonal.intersection([parameter.source, parameter.target]):
                yield parameter.name, f"{text(parameter)}, for the orthogonalised growth factors"
            else:
                yield parameter.name, text(parameter)
