"""Covariates that all correlate: a district that is sampled apart from the rest of the model.

The posterior of a wholly observed district with no parents is independent of all else, and the rest of the model is
then conditional on it. If it is also saturated, V can be drawn outright, where the Hamiltonian move would carry a
coordinate for each pair.
"""

from dataclasses import dataclass

import numpy as np

from dmgpy.mixed.kernels.saturated import INVERSE, Saturated, sweep_saturated
from dmgpy.mixed.model.prior.conjugate import ConjugateDistrict
from dmgpy.mixed.model.specification import Specification
from dmgpy.syntax.statements import BIDIRECTED

WARM_UP_STEPS = 100
LEAST_APART = 3
"""A pair stays in the Hamiltonian move, where it costs next to nothing."""


@dataclass
class DistrictChain:
    """It has a generator to itself, so that the draws do not depend on how steps are batched."""

    state: np.ndarray
    rng: np.random.Generator


class DistrictSampler:
    """Its draws are of these `columns` of the model's, in the data's units."""

    def __init__(self, specification: Specification, conjugate: ConjugateDistrict) -> None:
        prior, moments = conjugate.prior, conjugate.sample
        self.vertices = names = prior.vertices
        unit, (i, j) = moments.sd, np.tril_indices(len(names))
        self.district = Saturated(
            n=moments.total_weight,
            nu=float(prior.a[0]) - 1.0 - len(names),
            scale=moments.scatter_weight * moments.correlation + np.nan_to_num(prior.u) / np.outer(unit, unit),
            spread=np.where(np.isnan(prior.u.diagonal()), prior.u_mean / prior.nu * (conjugate.scales / unit) ** 2, 0),
            offset=(conjugate.mean - moments.mean) / unit,
            precision=unit**2 / conjugate.variance,
        )
        entries = [specification.find(names[a], BIDIRECTED, names[b]) for a, b in zip(i, j, strict=True)]
        self.columns = [specification.position[p] for p in (*map(specification.intercept, names), *entries) if p]
        self._units, self._mean = np.append(unit, unit[i] * unit[j]), moments.mean
        self.effort = len(names) ** 3 // 2

    def start(self, rng: np.random.Generator) -> DistrictChain:
        """Warmed up from a dispersed Omega, and the data's moments."""
        size, district = len(self._mean), self.district
        v = (district.scale + np.eye(size)) / (district.n + district.nu)
        state = np.concatenate([np.zeros(size), v[np.tril_indices(size)], np.exp(rng.standard_normal(size))])
        chain = DistrictChain(state, rng.spawn(1)[0])
        self.advance(chain, 1, WARM_UP_STEPS)
        return chain

    def advance(self, chain: DistrictChain, n_draws: int, step: int) -> np.ndarray:
        size, records = len(self._mean), np.empty((n_draws, len(self.columns)))
        sweep_saturated(self.district, chain.state, np.empty((INVERSE + 2, size, size)), chain.rng, step, records)
        records *= self._units
        records[:, :size] += self._mean
        return records
