"""The prior in force: what the user states, and for the rest dmgBayes's defaults after a `df` line, or else ours."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import networkx as nx
import numpy as np

from dmgpy.errors import InputError, listing
from dmgpy.mixed.model.growth import Basis
from dmgpy.mixed.model.moments import Moments, joined
from dmgpy.mixed.model.prior.coefficients import Gaussian, Regression
from dmgpy.mixed.model.prior.default import DefaultPrior
from dmgpy.mixed.model.prior.differences import Scales, intercept_differences, wiggles, without_members
from dmgpy.mixed.model.prior.districts import InverseWishart
from dmgpy.mixed.model.prior.joint import THRESHOLD_VARIANCE, Prior
from dmgpy.mixed.model.prior.stated import stated_variances, with_stated_correlations
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.model.units import Units, standard_units


def choose_prior(
    written: Specification, moments: Sequence[Moments], scales: Mapping[str, float], centres: Mapping[str, float]
) -> Prior:
    """The prior of every free parameter. `scales` and `centres` override those of the data."""
    sample, degrees = joined(moments), written.degrees
    basis = Basis(written, orthogonal=not degrees and set(written.latent).isdisjoint([*scales, *centres]))
    specification = basis.specification
    units = standard_units(specification, sample, scales, centres)
    gaussians = {
        parameter: Gaussian(*parameter.prior) if isinstance(parameter.prior, tuple) else Gaussian(0.0, 1.0)
        for parameter in specification.of_kind("coefficient", "intercept")
        if parameter.value is None and (parameter.prior or degrees)
    }
    districts = _stated_districts(specification)
    held = {name for district in districts for name in district.vertices}
    errors = specification.of_kind("variance", "covariance")
    stated = frozenset([*gaussians, *(p for p in errors if p.target in held or (p.prior and p.value is None))])
    stated = stated.union(p for tie in specification.approximate_ties for p in tie if p.value is None)
    count = sum(parameter.prior is not None for parameter in written.parameters) + len(written.scale_entries)
    changes = f", with {count} given" if count else ""
    if degrees:
        description = f"dmgBayes's, df {degrees.df:g}{' per district' if degrees.per_district else ''}{changes}"
        caution = (
            "" if degrees.per_district else "`df` counts every variable of the model, so it is stronger than it looks."
        )
        factors = list(wiggles(specification, units, gaussians, Scales()))
        gaussians = without_members(gaussians, factors)
        prior = Prior(description, basis, units, gaussians, districts=[*districts], stated=stated, caution=caution)
        return _given_constraints(replace(prior, differences=factors))
    default = DefaultPrior(specification, sample, units, held, unseen=set(scales))
    gaussians |= default.gaussians
    factors = list(wiggles(specification, default.units, gaussians, default.scales))
    gaussians = without_members(gaussians, factors)
    factors += intercept_differences(specification, sample, default.units, gaussians, default.scales, scales.keys())
    prior = Prior(
        f"the default, weak and free of units and markers{changes}",
        basis,
        default.units,
        without_members(gaussians, factors),
        default.regressions,
        default.directions,
        {**default.variances, **stated_variances(specification, default.units)},
        [*districts, *with_stated_correlations(specification, default.districts)],
        stated,
        factors,
        _threshold_variance(specification, units),
    )
    return _given_constraints(prior)


def _given_constraints(prior: Prior) -> Prior:
    """The prior with its Gaussians conditional on the linear constraints."""
    gaussians, regressions = dict(prior.gaussians), list(prior.regressions)
    for plane, ties in prior.basis.specification.constrained_ties():
        if ties[0][0] in gaussians:
            leaders = [tie[0] for tie in ties]
            regressions.append(Regression.on_plane(plane, leaders, [gaussians[p] for p in leaders], prior.units))
            gaussians = {p: gaussian for p, gaussian in gaussians.items() if p.label not in plane.labels}
    return replace(prior, gaussians=gaussians, regressions=regressions)


def _threshold_variance(specification: Specification, units: Units) -> float:
    """Tied thresholds are equal in the data's units, where their variables' ancestors' means add to their spread."""
    directed, constrained = specification.graph.directed, specification.threshold_order.constrained
    shifts = (sum((units.centres[a] / units.scales[a]) ** 2 for a in nx.ancestors(directed, y)) for y in constrained)
    return THRESHOLD_VARIANCE * (1 + max(shifts, default=0) / 10)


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
