"""Latents whose sign nothing fixes: the posterior has mirror-image modes, and every draw is reported in one of them."""

from dataclasses import dataclass

import numpy as np

from dmgpy.mixed.model.units import children_first
from dmgpy.mixed.target.density import Target
from dmgpy.mixed.target.start import proxy_correlations


@dataclass(frozen=True)
class Mirror:
    """Negating the `flipped` parameters leaves the posterior as it is. It is done where `weights` . draw < 0."""

    flipped: np.ndarray
    weights: np.ndarray

    def align(self, values: np.ndarray) -> None:
        values[np.ix_(values[:, : len(self.weights)] @ self.weights < 0, self.flipped)] *= -1


def mirrors(target: Target) -> list[Mirror]:
    """The independent sets of latents that can change sign together, children first.

    Negating a set of latents negates each parameter with one end in it. That must not happen to a parameter whose
    value or prior is off zero, and must happen to all or none with one label or in one constraint: linear
    equations modulo 2, held as bits. Each mirror makes one latent go with its indicators, signed so that the first is
    positive.
    """
    specification, prior = target.specification, target.prior
    latents = children_first(specification)
    bit = {name: 1 << k for k, name in enumerate(latents)}

    def ends(one: str, other: str) -> int:
        return bit.get(one, 0) ^ bit.get(other, 0)

    equations = [ends(entry.source, entry.target) for entry in specification.scale_entries if entry.value]
    equations += [bit[name] for name in latents if prior.units.centres[name]]
    for first, *others in [*specification.ties(), *(factor.parameters for factor in prior.differences)]:
        members = ends(first.source, first.target)
        equations += [members ^ ends(other.source, other.target) for other in others]
        if first.value or not prior.is_symmetric(first):
            equations.append(members)
    for plane, ((first, *_), *rest) in specification.constrained_ties():
        members = ends(first.source, first.target)
        equations += [members ^ ends(other.source, other.target) for other, *_ in rest]
        if plane.offset.any() or any(isinstance(p.prior, tuple) and p.prior[0] for p, *_ in ([first], *rest)):
            equations.append(members)
    basis = dict(bit)
    for equation in set(equations):
        if broken := [name for name, members in basis.items() if (members & equation).bit_count() % 2]:
            dropped = basis.pop(broken.pop())
            basis |= {name: basis[name] ^ dropped for name in broken}
    if not basis:
        return []

    agreement = {
        loading: correlation[block.graph.index[name], block.graph.index[loading.target]]
        for block, correlation in proxy_correlations(target)
        for name in block.latent
        for loading in specification.loadings(name)
    }
    touching = np.array(
        [[bit.get(p.source, 0).bit_length(), bit.get(p.target, 0).bit_length()] for p in specification.parameters]
    )
    found = []
    for name, members in basis.items():
        is_member = np.array([False, *(bool(members & bit[latent]) for latent in latents)])
        flips, weights = np.logical_xor(*is_member[touching.T]), np.zeros(len(touching))
        for loading in specification.loadings(name):
            weights[specification.position[loading]] = agreement[loading] / prior.units.scales[loading.target]
        found.append(Mirror(np.flatnonzero(flips), flips * weights))
    return found
