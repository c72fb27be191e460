"""The prior in force: what the user states, and for the rest dmgBayes's defaults after a `df` line, or else ours."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from dmgpy.errors import InputError, listing
from dmgpy.mixed.model.growth import Basis
from dmgpy.mixed.model.moments import Moments, joined
from dmgpy.mixed.model.prior.coefficients import Gaussian, Regression
from dmgpy.mixed.model.prior.default import DefaultPrior, widening_by_means
from dmgpy.mixed.model.prior.differences import Scales, intercept_differences, wiggles, without_members
from dmgpy.mixed.model.prior.districts import InverseWishart
from dmgpy.mixed.model.prior.joint import Prior
from dmgpy.mixed.model.prior.stated import stated_variances, with_stated_correlations
from dmgpy.mixed.model.prior.thresholds import THRESHOLD_VARIANCE, differing_items
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.model.units import Units, standard_units
from dmgpy.syntax.statements import Degrees


def choose_prior(
    written: Specification, moments: Sequence[Moments], scales: Mapping[str, float], centres: Mapping[str, float]
) -> Prior:
    """The prior of every free parameter. `scales` and `centres` override those of the data."""
    sample = joined(moments)
    basis = Basis(written, orthogonal=not written.degrees and set(written.latent).isdisjoint([*scales, *centres]))
    prior = _stated_prior(basis, standard_units(basis.specification, sample, scales, centres))
    if written.degrees:
        prior = _with_dmgbayes_defaults(prior, written.degrees)
    else:
        prior = _with_defaults(prior, sample, unseen=set(scales))
    if count := sum(parameter.prior is not None for parameter in written.parameters) + len(written.scale_entries):
        prior = replace(prior, description=f"{prior.description}, with {count} given")
    return _given_constraints(prior)


def _stated_prior(basis: Basis, units: Units) -> Prior:
    """The Gaussians and inverse Wisharts that the user states. A `df` line states them all."""
    specification = basis.specification
    gaussians = {
        parameter: Gaussian(*parameter.prior) if isinstance(parameter.prior, tuple) else Gaussian(0.0, 1.0)
        for parameter in specification.of_kind("coefficient", "intercept")
        if parameter.value is None and (parameter.prior or specification.degrees)
    }
    districts = _stated_districts(specification)
    in_districts = {name for district in districts for name in district.vertices}
    errors = specification.of_kind("variance", "covariance")
    stated = [
        *gaussians,
        *(p for p in errors if p.target in in_districts or (p.prior and p.value is None)),
        *(p for tie in specification.approximate_ties for p in tie if p.value is None),
    ]
    return Prior("", basis, units, gaussians, districts=list(districts), stated=frozenset(stated))


def _with_dmgbayes_defaults(prior: Prior, degrees: Degrees) -> Prior:
    description, caution = f"dmgBayes's, df {degrees.df:g}", ""
    if degrees.per_district:
        description += " per district"
    else:
        caution = "`df` counts every variable of the model, so it is stronger than it looks."
    differences = list(wiggles(prior.basis.specification, prior.units, prior.gaussians, Scales()))
    gaussians = without_members(prior.gaussians, differences)
    return replace(prior, description=description, gaussians=gaussians, differences=differences, caution=caution)


def _with_defaults(prior: Prior, sample: Moments, unseen: set[str]) -> Prior:
    """The prior is to use nothing of the data of the `unseen` variables, whose scales are given."""
    specification = prior.basis.specification
    in_districts = {name for district in prior.districts for name in district.vertices}
    default = DefaultPrior(specification, sample, prior.units, in_districts, unseen)
    gaussians = prior.gaussians | default.gaussians
    differences = list(wiggles(specification, default.units, gaussians, default.scales))
    gaussians = without_members(gaussians, differences)
    differences += intercept_differences(specification, sample, default.units, gaussians, default.scales, unseen)
    widening = widening_by_means(specification, prior.units, specification.threshold_order.constrained)
    return replace(
        prior,
        description="the default, weak and free of units and markers",
        units=default.units,
        gaussians=without_members(gaussians, differences),
        regressions=default.regressions,
        directions=default.directions,
        variances={**default.variances, **stated_variances(specification, default.units)},
        districts=[*prior.districts, *with_stated_correlations(specification, default.districts)],
        differences=differences,
        threshold_items=differing_items(specification, prior.units),
        threshold_variance=THRESHOLD_VARIANCE * widening,
    )


def _given_constraints(prior: Prior) -> Prior:
    """The prior with its Gaussians conditional on the linear constraints."""
    gaussians, regressions = dict(prior.gaussians), list(prior.regressions)
    for plane, ties in prior.basis.specification.constrained_ties():
        if ties[0][0] in gaussians:
            leaders = [tie[0] for tie in ties]
            regressions.append(Regression.on_plane(plane, leaders, [gaussians[p] for p in leaders], prior.units))
            gaussians = {p: gaussian for p, gaussian in gaussians.items() if p.label not in plane.labels}
    return replace(prior, gaussians=gaussians, regressions=regressions)


def _stated_districts(specification: Specification) -> list[InverseWishart]:
    """All under dmgBayes's prior, and else those with a given entry of U."""
    graph, degrees, entries = specification.graph, specification.degrees, specification.scale_entries
    districts, named = [], {entry.source for entry in entries}
    where: dict[str, tuple[InverseWishart, int]] = {}
    for vertices in graph.districts():
        if degrees or named.intersection(vertices):
            counts = np.array([len(graph.bidirected[vertex]) for vertex in vertices])
            a, u = 2.0 * counts + 4, np.diag(np.full(len(vertices), 1.0 if degrees else np.nan))
            if degrees:
                a[:] = degrees.df + 2 * len(vertices if degrees.per_district else graph.vertices)
            districts.append(InverseWishart(vertices, counts, a, u))
            where |= {vertex: (districts[-1], k) for k, vertex in enumerate(vertices)}

    crossed = {}
    for entry in entries:
        (district, i), (other, j) = where[entry.source], where.get(entry.target, (None, 0))
        if entry.source == entry.target and not entry.value > 0:
            cause = f"U is not positive definite: its entry for {entry.source} is {entry.value:g}"
            raise InputError(cause, "Give a positive number", entry.place)
        if district is other:
            district.u[i, j] = district.u[j, i] = entry.value
            if i != j and entry.value:
                crossed[district] = entry
        elif entry.value and not degrees:  # dmgBayes takes a whole matrix, of which such an entry has no effect
            cause = f"there is a prior for {entry.source} <-> {entry.target}, but no bi-directed edges connect the two"
            raise InputError(cause, "Add the edge, or remove this line", entry.place)
    for district, entry in crossed.items():
        if lacking := [name for name, u in zip(district.vertices, district.u.diagonal(), strict=True) if np.isnan(u)]:
            remedy = f"Add a line such as `{lacking[0]} <-> {lacking[0]} 1` for each of {listing(lacking)}"
            raise InputError("an entry of U off its diagonal needs its district's whole diagonal", remedy, entry.place)
        root = np.sqrt(district.u.diagonal())
        if np.linalg.eigvalsh(district.u / root / root[:, None])[0] < 1e-12:
            cause = f"U is not positive definite on {listing(district.vertices)}"
            raise InputError(cause, "Make its diagonal entries larger, or the others smaller", entry.place)
    return districts
