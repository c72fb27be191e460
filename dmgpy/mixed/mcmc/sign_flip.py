"""A move between the two modes of a latent whose marker is too weak to fix its sign.

Flipping the latent negates every coordinate with one end in it, and changes only the marker's fit. The metric is
flipped with it, so the chain is tuned to either mode. The map is its own inverse and keeps volume.
"""

import math

import numpy as np

from dmgpy.mixed.kernels.hamiltonian import CENTRE, LOG_DENSITY, POINT, Flow
from dmgpy.mixed.kernels.log_density import Work
from dmgpy.mixed.kernels.rows import LANES
from dmgpy.mixed.target.density import Target

WITHIN_REACH = 12.0
"""In nats. A flip that loses more at each of a few typical points is not tried."""


def sign_flips(target: Target, work: Work, points: np.ndarray) -> list[np.ndarray]:
    """The signs that flip each latent worth trying, with any that share its loadings, judged at typical `points`."""
    specification, found = target.specification, []
    heights = target.evaluate(work, points)[0]
    together = {name: direction.variables for direction in target.prior.directions for name in direction.variables}
    index = specification.graph.index
    ends = np.array([[index.get(first.source, -1), index[first.target]] for first, *_ in target.ties]).reshape(-1, 2)
    for names in dict.fromkeys(tuple(together.get(name, [name])) for name in specification.markers):
        signs, is_inside = np.ones(target.size), np.isin(ends, [index[name] for name in names])
        signs[len(target.ordinal) + np.flatnonzero(is_inside[:, 0] != is_inside[:, 1])] = -1
        turned = any(loading.value is None for loading in specification.loadings(names[0]))
        if turned and (target.evaluate(work, points * signs)[0] > heights - WITHIN_REACH).any():
            found.append(signs)
    return found


def try_sign_flip(
    target: Target, work: Work, flow: Flow, candidates: list[np.ndarray], rng: np.random.Generator
) -> None:
    signs = candidates[rng.integers(len(candidates))]
    point = flow.state[POINT, : target.size]
    (here, there), _ = target.evaluate(work, np.array([point, point * signs]))
    # Barker's rule: with even modes, Metropolis's would swing between them in lockstep, which thinning could hide.
    if there - here > rng.logistic():
        signs = np.pad(signs, (0, flow.state.shape[1] - target.size))
        flow.state[[POINT, CENTRE]] *= signs
        flow.root.values[:] *= signs[flow.root.column[:, None, None] + np.arange(LANES)]
        for tiles in (flow.transpose, flow.inverse):
            tiles.values[:] *= signs[tiles.row[:, None, None] + np.arange(LANES)[:, None]]
        flow.numbers[LOG_DENSITY] = math.nan
