"""The conditional independences that a graph implies among its observed variables."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import networkx as nx
import numpy as np

from dmgpy.graphs.separation import Separation

MOST_PAIRS = 50_000


class Independence(NamedTuple):
    """`a` and `b` are independent given all of `given`."""

    a: str
    b: str
    given: list[str]


def implied_independences(separation: Separation, observed: Sequence[str]) -> tuple[list[Independence], bool]:
    """For each pair that observed variables can separate, one minimal set that does; and whether pairs were left out.

    The set is the one nearest to the pair's later variable, which in a DAG means some of its parents.
    """
    graph = separation.graph
    joined = nx.compose(graph.bidirected, graph.directed.to_undirected())
    apart = ((a, b) for k, a in enumerate(observed) for b in observed[k + 1 :] if not joined.has_edge(a, b))
    pairs = list(islice(apart, MOST_PAIRS))
    ends = np.array([(graph.index[a], graph.index[b]) for a, b in pairs], dtype=int).reshape(-1, 2)
    order = np.array(separation.order)
    ranks, singletons = np.argsort(order)[ends], np.eye(len(order), dtype=bool)[order]
    later, earlier = singletons[ranks.max(axis=1)], singletons[ranks.min(axis=1)]
    exists, separators = separation.nearest(later, earlier, separation.mask(observed))
    independences = [Independence(*pairs[k], separation.names(separators[k])) for k in np.flatnonzero(exists).tolist()]
    return independences, next(apart, None) is not None
