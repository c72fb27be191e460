"""The districts that the rest of a model can be conditional on, because their posterior is independent of all else."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dmgpy.mixed.model.growth import Basis
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.prior.districts import DistrictPrior, InverseWishart
from dmgpy.mixed.model.prior.joint import Prior


@dataclass(frozen=True)
class ConjugateDistrict:
    """Wholly observed columns with no parents, all joined. Their intercepts have the prior N(`mean`, `variance`)."""

    prior: InverseWishart
    scales: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    sample: Moments

    @property
    def has_wide_intercepts(self) -> bool:
        """Whether their prior is so flat beside the data that a draw under a flat one is nearly always accepted."""
        sample, u = self.sample, np.nan_to_num(self.prior.u.diagonal())
        return bool((self.variance > 10 * (sample.sd**2 + u / sample.n + (sample.mean - self.mean) ** 2)).all())


def conjugate_districts(prior: Prior, moments: Sequence[Moments]) -> Iterator[ConjugateDistrict]:
    specification, units = prior.basis.written, prior.units
    for district in prior.districts:
        names = district.vertices
        if len(names) > 1 and isinstance(district, InverseWishart) and specification.is_saturated_and_exogenous(names):
            k = next(k for k, block in enumerate(specification.blocks) if names[0] in block.graph.index)
            sample = moments[k].of([specification.blocks[k].graph.index[name] for name in names])
            gaussians = {name: prior.gaussians[specification.intercept(name)] for name in names}
            mean = [g.mean + units.centres[name] if g.centred else g.mean for name, g in gaussians.items()]
            variance = [gaussian.variance for gaussian in gaussians.values()]
            if (sample.counts == sample.n).all() and np.isfinite(variance).all():
                scales = np.array([units.scales[name] for name in names])
                yield ConjugateDistrict(district, scales, np.array(mean), np.array(variance), sample)


def conditionable(prior: Prior, names: Collection[str]) -> set[str]:
    """Those of the observed `names` whose joint distribution is a model by itself: continuous, with no parent and no
    tied parameter, and either a whole district or part of one that is saturated with U given."""
    specification = prior.basis.written
    tied = {p.target for tie in specification.free_ties() if tie[0] not in specification.untied for p in tie}
    roots = {name for name in names if not specification.graph.directed.pred[name]}
    roots.difference_update(tied, specification.ordinal, *specification.decomposed)
    found: set[str] = set()
    for district in prior.districts:
        inside = roots.intersection(district.vertices)
        if len(inside) == len(district.vertices) or (
            inside
            and district.given_scales == district.vertices
            and specification.is_saturated_and_exogenous(district.vertices)
        ):
            found |= inside
    return found


def marginal_prior(prior: Prior, names: Collection[str]) -> Prior:
    """That of some `conditionable` variables. Each one left out of an inverse Wishart lowers its exponents by 2."""
    whole, kept = prior.basis.written, set(names)
    vertices = whole.graph.in_order(kept)
    parameters = [p for p in whole.parameters if p.target in kept and (p.kind == "intercept" or p.source in kept)]
    specification = whole.restricted(whole.graph.subgraph(vertices), parameters)
    districts: list[DistrictPrior] = []
    for district in prior.districts:
        at = [k for k, name in enumerate(district.vertices) if name in kept]
        if at and isinstance(district, InverseWishart):
            lost, members = len(district.vertices) - len(at), [district.vertices[k] for k in at]
            u = district.u[np.ix_(at, at)]
            districts.append(InverseWishart(members, district.degrees[at] - lost, district.a[at] - 2 * lost, u))
        elif at:
            districts.append(district)
    return Prior(
        prior.description,
        Basis(specification),
        prior.units,
        gaussians={p: prior.gaussians[p] for p in parameters if p in prior.gaussians},
        variances={p: prior.variances[p] for p in parameters if p in prior.variances},
        districts=districts,
    )
