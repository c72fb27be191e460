"""Adjustment sets and instruments for the total effect of X on Y in a linear model.

The effect t is the change in Y for a unit of X when X is set from outside. Y - tX is then what Y would be in the
back-door graph, which lacks X's edges towards Y. A variable is the same in both graphs unless it descends from one of
those edges, and is then forbidden. So Z is an adjustment set if neither it nor X is forbidden and it separates X from Y
in the back-door graph. Z is an instrument given W if neither is forbidden, W separates Z from Y in the back-door graph,
and W does not separate Z from X in the whole graph. The argument holds with cycles too.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import networkx as nx
import numpy as np

from dmgpy.graphs.mixed import MixedGraph
from dmgpy.graphs.separation import Separation

MOST_SEARCHED_IN_FULL = 12
"""With at most so many variables to choose from, every set is tried as an instrument's condition."""


class Instrument(NamedTuple):
    """The effect is cov(name, Y | given) / cov(name, X | given)."""

    name: str
    given: list[str]


def causal_vertices(graph: MixedGraph, source: str, target: str) -> set[str]:
    """The vertices on directed walks from `source` to `target` that never return to `source`, which is left out."""
    others = nx.restricted_view(graph.directed, [source], [])
    return nx.descendants(graph.directed, source) & (nx.ancestors(others, target) | {target})


class BackDoor:
    """The back-door graph of one effect, and the observed variables that may serve to estimate it."""

    def __init__(self, separation: Separation, observed: Sequence[str], source: str, target: str) -> None:
        graph = separation.graph
        self.source, self.target, self.whole = source, target, separation
        self.causal = causal_vertices(graph, source, target)
        kept = [(tail, head) for tail, head in graph.directed.edges if tail != source or head not in self.causal]
        self.separation = Separation(MixedGraph(graph.vertices, kept, graph.bidirected.edges))
        forbidden = {name for layer in nx.bfs_layers(graph.directed, list(self.causal)) for name in layer}
        self.has_feedback = source in forbidden
        self.allowed = [name for name in observed if name not in forbidden and name not in (source, target)]

    def adjustment_sets(self) -> Iterator[list[str]]:
        """The minimal sets Z for which the effect is X's coefficient in the regression of Y on X and Z."""
        if not self.has_feedback:
            yield from self.separation.minimal_separators(self.source, self.target, self.allowed)

    @property
    def is_searched_in_full(self) -> bool:
        return len(self.allowed) <= MOST_SEARCHED_IN_FULL

    def instruments(self) -> list[Instrument]:
        """Each instrument, with one set to condition on.

        To decide whether a variable has any such set is NP-hard. In a small graph all are tried, smallest first. In a
        large one only the separator nearest to Y is, which serves if any set of the two's ancestors does.
        """
        mask = self.separation.mask
        allowed, source, target = mask(self.allowed), mask([self.source]), mask([self.target])
        candidates = np.eye(allowed.size, dtype=bool)[allowed[0]]
        if self.is_searched_in_full:
            members = np.arange(2 ** len(candidates))[:, None] >> np.arange(len(candidates)) & 1
            subsets = members[np.argsort(members.sum(axis=1), kind="stable")].astype(bool) @ candidates
            tried, subset = np.nonzero(~subsets.T[allowed[0]])
            given = subsets[subset]
            excluded = self.separation.separated(candidates[tried], target, given)
        else:
            tried = np.arange(len(candidates))
            excluded, given = self.separation.nearest(target, candidates, allowed)
        valid = np.flatnonzero(excluded & ~self.whole.separated(candidates[tried], source, given))
        _, firsts = np.unique(tried[valid], return_index=True)
        return [Instrument(self.allowed[tried[k]], self.separation.names(given[k])) for k in valid[firsts]]
