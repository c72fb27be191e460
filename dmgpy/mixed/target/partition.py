"""Blocks of the sampler's metric and of a fit's curvature: the coordinates that the graph ties most closely."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise

import networkx as nx
import numpy as np

from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.specification import Specification

MOST_DENSE = 2048
"""The most coordinates in a block of the metric, unless one variable has more. Its tuning grows as their cube."""
HANDY = 64
"""Blocks that are tied loosely, or not at all, are joined up to this size."""


def variable_blocks(specification: Specification, owners: list[str], most: int) -> dict[str, int]:
    """A number for each variable, the same within a block. `owners` names each coordinate's equation.

    Given complete data, the posterior is a product over the parts that latents, districts, cycles, equal parameters
    and ordinal parents join. A latent and its indicators are tied closely, and two latents loosely. Close ties are
    cut only to keep a block within `most` coordinates.
    """
    if len(owners) <= HANDY:
        return dict.fromkeys(specification.variables, 0)
    graph, latent = specification.graph, set(specification.latent)
    loose = [edge for edge in graph.directed.edges if latent.issuperset(edge)]
    close = [
        *((first.target, other.target) for first, *others in specification.free_ties() for other in others),
        *(edge for edge in graph.directed.out_edges(specification.latent) if edge[1] not in latent),
        *graph.bidirected.edges,
        *graph.directed.out_edges(specification.ordinal),
        *(pair for loop in graph.loops() for pair in pairwise(loop)),
    ]
    parts, size = nx.utils.UnionFind(specification.variables), Counter(owners)

    def join(pairs: Iterable[tuple[str, str]], limit: int) -> None:
        for pair in pairs:
            leaders = {parts[name] for name in pair}
            if (total := sum(size[leader] for leader in leaders)) <= limit:
                parts.union(*pair)
                size[parts[pair[0]]] = total

    join(close, most)
    join(loose, 2 * HANDY)
    join(pairwise(specification.variables), HANDY)
    numbers: dict[str, int] = {}
    return {name: numbers.setdefault(parts[name], len(numbers)) for name in specification.variables}


def positions(block: dict[str, int], owners: list[str]) -> list[np.ndarray]:
    """The coordinates in each block."""
    numbers = np.array([block[name] for name in owners])
    return [np.flatnonzero(numbers == number) for number in np.unique(numbers)] or [np.arange(0)]


def independent_blocks(
    specification: Specification, moments: Sequence[Moments], ties: list[list[Parameter]]
) -> list[np.ndarray]:
    """Positions in `ties`, so that likelihood and prior are products with a factor for each block.

    With complete data and no latents there is one for each district, unless a cycle or a label joins several.
    """
    if specification.latent or not all(block.sufficient for block in moments):
        return [np.arange(len(ties))]
    owners = [tie[0].target for tie in ties]
    return positions(variable_blocks(specification, owners, most=len(ties)), owners)
