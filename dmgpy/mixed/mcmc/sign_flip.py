"""A move between the two modes of a latent whose sign only a weak marker, or a stated prior, decides; or of a column
with very few values.

Flipping the latent negates every coordinate with one end in it, and changes only the marker's fit and that prior. The
metric is flipped with it, so the chain is tuned to either mode. The map is its own inverse and keeps volume.
"""

import math

import networkx as nx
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
    index, markers = specification.graph.index, specification.markers
    nearly_latent = [
        name for name, n in zip(target.layout.order, target.terms.n, strict=True) if target.n_seen[name] < n / 10
    ]
    together = nx.utils.UnionFind([*specification.latent, *nearly_latent])
    for tie in target.ties:
        if tie[0].kind == "coefficient" and all(parameter.source in together.parents for parameter in tie):
            together.union(*(parameter.source for parameter in tie))
    ends = np.array([[index.get(first.source, -1), index[first.target]] for first, *_ in target.ties]).reshape(-1, 2)
    for names in together.to_sets():
        if all(loading.value is not None for name in names for loading in specification.loadings(name)):
            continue
        signs, is_inside = np.ones(target.size), np.isin(ends, [index[name] for name in names])
        signs[len(target.ordinal) + np.flatnonzero(is_inside[:, 0] != is_inside[:, 1])] = -1
        gains = target.evaluate(work, points * signs)[0] - heights
        is_mirror = names.isdisjoint(markers) and (np.abs(gains) < 1e-6).all()  # which the readout aligns
        if not is_mirror and (gains > -WITHIN_REACH).any():
            found.append(signs)
    return found


def settle_signs(
    target: Target, work: Work, flow: Flow, points: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    """Try each flip once, so that the chain leaves a far lesser mode. Returns the `sign_flips` from where it ends."""
    candidates = sign_flips(target, work, points)
    taken = [signs for signs in candidates if try_sign_flip(target, work, flow, [signs], rng)]
    return sign_flips(target, work, points * np.prod(taken, axis=0)) if taken else candidates


def try_sign_flip(
    target: Target, work: Work, flow: Flow, candidates: list[np.ndarray], rng: np.random.Generator
) -> bool:
    signs = candidates[rng.integers(len(candidates))]
    point = flow.state[POINT, : target.size]
    (here, there), _ = target.evaluate(work, np.array([point, point * signs]))
    # Barker's rule: with even modes, Metropolis's would swing between them in lockstep, which thinning could hide.
    if is_taken := bool(there - here > rng.logistic()):
        signs = np.pad(signs, (0, flow.state.shape[1] - target.size))
        flow.state[[POINT, CENTRE]] *= signs
        last = slice(flow.root.bounds[1], None)
        flow.root.values[last] *= signs[flow.root.column[last, None, None] + np.arange(LANES)]
        for tiles in (flow.transpose, flow.inverse):
            first = slice(tiles.bounds[2])
            tiles.values[first] *= signs[tiles.row[first, None, None] + np.arange(LANES)[:, None]]
        flow.numbers[LOG_DENSITY] = math.nan
    return is_taken
