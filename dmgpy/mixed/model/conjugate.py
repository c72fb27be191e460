"""The districts that the rest of a model can be conditional on, because their posterior is independent of all else."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dmgpy.mixed.model.distributions import InverseWishart
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.priors import Prior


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
            if (sample.counts == sample.n).all():
                scales = np.array([units.scales[name] for name in names])
                yield ConjugateDistrict(district, scales, np.array(mean), np.array(variance), sample)
