"""Which coordinates share a block of the metric: those that the graph ties most closely."""

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

import networkx as nx

from dmgpy.mixed.specification import Specification

MOST_DENSE = 1000
"""The most coordinates in a block, unless one variable has more. A block's tuning grows as the cube of its size."""
HANDY = 64
"""Blocks that are tied loosely, or not at all, are joined up to this size."""


def variable_blocks(specification: Specification, n_coordinates: Counter[str]) -> dict[str, int]:
    """A number for each variable, the same within a block. `n_coordinates` counts those of each one's equation.

    Given complete data, the posterior is a product over the parts that latents, districts, cycles, equal parameters
    and ordinal parents join. A latent and its indicators are tied closely, and two latents loosely.
    """
    graph, latent = specification.graph, set(specification.latent)
    loose = [edge for edge in graph.directed.edges if latent.issuperset(edge)]
    loops = [sorted(part) for part in nx.strongly_connected_components(graph.directed)]
    close = [
        *((first.target, other.target) for first, *others in specification.free_groups() for other in others),
        *(edge for edge in graph.directed.out_edges(specification.latent) if edge[1] not in latent),
        *graph.bidirected.edges,
        *graph.directed.out_edges(specification.ordinal),
        *(pair for part in loops for pair in pairwise(part)),
    ]
    parts, size = nx.utils.UnionFind(specification.variables), Counter(n_coordinates)

    def join(pairs: Iterable[tuple[str, str]], most: int) -> None:
        for pair in pairs:
            leaders = {parts[name] for name in pair}
            if (total := sum(size[leader] for leader in leaders)) <= most:
                parts.union(*pair)
                size[parts[pair[0]]] = total

    join(close, MOST_DENSE)
    join(loose, 2 * HANDY)
    join(pairwise(specification.variables), HANDY)
    numbers: dict[str, int] = {}
    return {name: numbers.setdefault(parts[name], len(numbers)) for name in specification.variables}
