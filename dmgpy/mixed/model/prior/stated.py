"""Priors that are stated as distributions: which parameters get them, and their factors.

In a district with any such prior, the correlations are uniform over positive definite matrices, times the stated
densities, and independent of the variances. Each of k equal covariances takes the k-th root of its density. A posterior
mode is found in the quantity that a variance's prior is stated for: [sd], [var] or [prec].
"""

from collections.abc import Iterable, Sequence

from dmgpy.errors import InputError, listing
from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.prior.districts import DistrictPrior, StatedCorrelation, StatedCorrelations
from dmgpy.mixed.model.prior.variances import StatedVariance
from dmgpy.mixed.model.roles import parameter_classes
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.model.units import Units
from dmgpy.syntax.statements import ClassPrior, Distribution, DistributionPrior, Statement


def prior_of(line: DistributionPrior | ClassPrior, parameter: Parameter) -> tuple[float, float] | Distribution:
    """The line's, in the form of `Parameter.prior`."""
    if parameter.kind in ("variance", "covariance"):
        return line.distribution
    mean, sd = line.distribution.arguments
    return mean, sd**2


def complete_priors(specification: Specification, statements: Sequence[Statement]) -> None:
    """Give each free parameter that has no prior that of its class, and warn of the lines that have no effect."""
    lines: dict[str, ClassPrior] = {}
    for line in statements:
        if isinstance(line, ClassPrior) and lines.setdefault(line.kind, line) != line:
            cause = f"the {line.kind} have the priors {lines[line.kind].distribution} and {line.distribution}"
            raise InputError(cause, "Keep one of the two", line.place)
    if lines:
        _apply_classes(specification, lines)
    named = (specification.find(x.source, x.arrow, x.target) for x in statements if isinstance(x, DistributionPrior))
    if fixed := [parameter.name for parameter in named if parameter and parameter.value is not None]:
        specification.warnings.append(
            f"The prior of {listing(fixed)} has no effect, since it is fixed. Remove the prior, or free the parameter "
            "(in lavaan syntax, with `NA*`)."
        )
    _check_one_prior_a_district(specification)


def _apply_classes(specification: Specification, lines: dict[str, ClassPrior]) -> None:
    with_scales = _districts_with_scales(specification)
    classes = {
        parameter: "correlations" if parameter.kind == "covariance" else word
        for parameter, word in parameter_classes(specification).items()
    }
    unused = dict(lines)
    for tie in specification.free_ties():
        if line := next((lines[classes[p]] for p in tie if classes.get(p) in lines), None):
            unused.pop(line.kind, None)
            for parameter in tie:
                has_scale = parameter.kind in ("variance", "covariance") and parameter.target in with_scales
                if not (parameter.prior or has_scale):
                    parameter.prior, parameter.place = prior_of(line, parameter), line.place
    if unused:
        specification.warnings.append(f"The model has no free {listing(unused)}, so their prior has no effect.")


def _districts_with_scales(specification: Specification) -> set[str]:
    """The variables of those that have a given entry of U."""
    named = {entry.source for entry in specification.scale_entries}
    return {name for district in specification.graph.districts() if named.intersection(district) for name in district}


def _check_one_prior_a_district(specification: Specification) -> None:
    with_scales = _districts_with_scales(specification)
    for parameter in specification.of_kind("variance", "covariance"):
        if parameter.prior and parameter.value is None and (specification.degrees or parameter.target in with_scales):
            other = "the `df` line" if specification.degrees else "the entries of U in its district"
            cause = f"{parameter.name} has the prior {parameter.prior}, and also an inverse Wishart from {other}"
            raise InputError(cause, f"Remove this prior, or {other}", parameter.place)


def stated_variances(specification: Specification, units: Units) -> dict[Parameter, StatedVariance]:
    return {
        first: StatedVariance(first.prior, units.of(first))
        for first, *_ in specification.free_ties()
        if first.kind == "variance" and isinstance(first.prior, Distribution)
    }


def with_stated_correlations(specification: Specification, districts: Iterable[DistrictPrior]) -> list[DistrictPrior]:
    """The districts' priors, with the stated ones in place of those that are uniform."""
    pairs: dict[str, dict[Parameter, StatedCorrelation]] = {}
    etas: dict[str, float] = {}
    for tie in specification.free_ties():
        for parameter in tie:
            if parameter.kind != "covariance" or not isinstance(parameter.prior, Distribution):
                continue
            if parameter.prior.family == "lkj":
                etas[parameter.target] = parameter.prior.arguments[0]
            else:
                pairs.setdefault(parameter.target, {})[parameter] = StatedCorrelation.of(parameter.prior, len(tie))

    def stated(district: DistrictPrior) -> DistrictPrior:
        inside = {parameter: pair for name in district.vertices for parameter, pair in pairs.get(name, {}).items()}
        eta = next((etas[name] for name in district.vertices if name in etas), 1.0)
        return StatedCorrelations(district.vertices, district.degrees, inside, eta) if inside or eta != 1 else district

    return list(map(stated, districts))
