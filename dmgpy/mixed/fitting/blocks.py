"""The sets of parameters that a fit can take one at a time, and the limits on their sizes."""

from itertools import pairwise

import networkx as nx
import numpy as np

from dmgpy.errors import InputError
from dmgpy.mixed.identification import MOST_PARAMETERS
from dmgpy.mixed.problem import Problem
from dmgpy.mixed.sample import Sample
from dmgpy.mixed.specification import Parameter, Specification

HANDY = 128
"""Small blocks are joined up to this size, under which Python's own work outweighs the algebra."""
MOST_IN_ALL = 8000


def independent_blocks(specification: Specification, sample: Sample, groups: list[list[Parameter]]) -> list[np.ndarray]:
    """Positions in `groups`, so that likelihood and prior are products with a factor for each block.

    With complete data and no latents there is one for each district, unless a cycle or a label joins several.
    """
    if len(groups) <= HANDY or specification.latent or not sample.is_complete:
        return [np.arange(len(groups))]
    graph, parts = specification.graph, nx.utils.UnionFind()
    loops = (pair for own in nx.strongly_connected_components(graph.directed) for pair in pairwise(own))
    for names in [*graph.bidirected.edges, *loops, *([p.target for p in group] for group in groups)]:
        parts.union(*names)
    members: dict[str, list[int]] = {}
    for k, group in enumerate(groups):
        members.setdefault(parts[group[0].target], []).append(k)
    blocks: list[list[int]] = [[]]
    for own in members.values():
        if blocks[-1] and len(blocks[-1]) + len(own) > HANDY:
            blocks.append([])
        blocks[-1] += own
    return [np.sort(own) for own in blocks]


def check_size(problem: Problem, splits: bool) -> None:
    """A block's time grows as the cube of its size, and the memory as the square of all of them together."""
    groups = problem.specification.free_groups()
    blocks = independent_blocks(problem.specification, problem.sample, groups) if splits else [groups]
    remedy = "Use `dmgpy gibbs` or, for a bi-directed graph, `dmgpy covariance fit`"
    if (count := max(map(len, blocks))) > MOST_PARAMETERS:
        cause = f"{count:,} free parameters must be estimated together, and `fit` takes {MOST_PARAMETERS:,} at most"
        raise InputError(cause, remedy)
    if len(groups) > MOST_IN_ALL:
        raise InputError(
            f"the model has {len(groups):,} free parameters, and `fit` takes {MOST_IN_ALL:,} at most", remedy
        )
