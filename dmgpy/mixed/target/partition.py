"""Diagonal parts of the sampler's metric and of a fit's curvature: the coordinates that the graph joins closely."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, compress, pairwise

import networkx as nx
import numpy as np

from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.specification import Specification

MOST_DENSE = 2048
"""The most coordinates in a part of the metric, unless one variable has more. Its tuning grows as their cube."""
SMALL_PART = 64
"""Parts that are tied loosely, or not at all, are joined up to this size."""
MOST_UNBORDERED = 200
"""Past this many coordinates, the blocks get parts of their own, and what they share is the metric's border."""
MOST_JOINED = 256
"""Past this many coordinates, a latent is not joined to more of its indicators and spouses: they depend on each other
through a few directions, which the metric holds apart from its parts."""
BORDER = -1


def owning_blocks(specification: Specification, ties: Sequence[list[Parameter]]) -> np.ndarray:
    """For each tie, the number of the one block whose parameters it moves, or `BORDER` if there are several.

    A tie in a linear constraint moves the others there too.
    """
    number = {block.name: k for k, block in enumerate(specification.blocks)}
    moved = {tie[0]: list(chain(*joined)) for _, joined in specification.constrained_ties() for tie in joined}
    blocks = [{number[parameter.block] for parameter in moved.get(tie[0], tie)} for tie in ties]
    return np.array([numbers.pop() if len(numbers) == 1 else BORDER for numbers in blocks], dtype=int)


def partition_coordinates(specification: Specification, equations: list[str], owners: np.ndarray) -> list[int]:
    """Each coordinate's part, from the variable that it goes with and its owning block. Given the `BORDER`, the blocks
    are independent or nearly so."""
    is_large = len(equations) > MOST_UNBORDERED
    shared = is_large & (owners == BORDER)
    part = partition_variables(
        specification, list(compress(equations, ~shared)), MOST_DENSE, across_blocks=not is_large
    )
    return [BORDER if is_shared else part[name] for name, is_shared in zip(equations, shared, strict=True)]


def partition_variables(
    specification: Specification, equations: list[str], most: int, *, across_blocks: bool = True
) -> dict[str, int]:
    """A number for each variable, the same within a part. `equations` names each coordinate's equation.

    Given complete data, the posterior is a product over the parts that latents, districts, cycles, equal parameters
    and ordinal parents join. A latent and its indicators are tied closely, and two latents loosely. Close ties are
    cut only to keep a part within `most` coordinates.
    """
    if len(equations) <= SMALL_PART:
        return dict.fromkeys(specification.variables, 0)
    graph, latent = specification.graph, set(specification.latent)
    loose = [edge for edge in graph.directed.edges if latent.issuperset(edge)]
    measured = [
        *(edge for edge in graph.directed.out_edges(specification.latent) if edge[1] not in latent),
        *(edge for edge in graph.bidirected.edges if latent.issuperset(edge)),
    ]
    close = [
        *((first.target, other.target) for first, *others in specification.free_ties() for other in others),
        *((ties[0][0].target, tie[0].target) for _, ties in specification.constrained_ties() for tie in ties),
        *(edge for edge in graph.bidirected.edges if not latent.issuperset(edge)),
        *graph.directed.out_edges(specification.ordinal),
        *(pair for loop in graph.loops() for pair in pairwise(loop)),
    ]
    if across_blocks:
        close += [pair for names in specification.counterparts.values() for pair in pairwise(names)]
    else:
        close = [pair for pair in close if len({specification.variance(name).block for name in pair}) == 1]
    sets, size = nx.utils.UnionFind(specification.variables), Counter(equations)

    def join(pairs: Iterable[tuple[str, str]], limit: int) -> None:
        for pair in pairs:
            leaders = {sets[name] for name in pair}
            if (total := sum(size[leader] for leader in leaders)) <= limit:
                sets.union(*pair)
                size[sets[pair[0]]] = total

    join(close, most)
    join(measured, min(most, MOST_JOINED))
    join(loose, 2 * SMALL_PART)
    join(pairwise(specification.variables), SMALL_PART)
    numbers: dict[str, int] = {}
    return {name: numbers.setdefault(sets[name], len(numbers)) for name in specification.variables}


def positions(parts: Sequence[int]) -> list[np.ndarray]:
    """From each coordinate's part, the coordinates in each."""
    numbers = np.array(parts)
    return [np.flatnonzero(numbers == number) for number in np.unique(numbers)] or [np.arange(0)]


def independent_parts(
    specification: Specification, moments: Sequence[Moments], ties: list[list[Parameter]]
) -> list[np.ndarray]:
    """Positions in `ties`, so that likelihood and prior are products with a factor for each part.

    With complete data and no latents there is one for each district, unless a cycle or a label joins several.
    """
    if specification.latent or not all(block.sufficient for block in moments):
        return [np.arange(len(ties))]
    equations = [tie[0].target for tie in ties]
    part = partition_variables(specification, equations, most=len(ties))
    return positions([part[name] for name in equations])
