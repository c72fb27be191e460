"""The elimination order on which the Wishart distribution depends."""

from collections.abc import Hashable, Sequence

import networkx as nx

from dmgpy.errors import InputError
from dmgpy.graphs import classes


def decomposable_order(graph: nx.Graph, order: Sequence | None = None) -> list:
    """The order given, once checked, or else one that is found."""
    if graph.is_directed():
        raise InputError("the graph is directed", "Give an undirected networkx graph")
    if cycle := classes.chordless_cycle(graph):
        shown = [*cycle[:10], "...", cycle[-1], cycle[0]] if len(cycle) > 11 else [*cycle, cycle[0]]
        cause = f"the graph is not decomposable: the cycle {' <-> '.join(map(str, shown))} has no chord"
        raise InputError(cause, "Add a chord, or use `dmgpy gibbs` or the estimator `ml`, which take any graph")
    if order is None:
        return layered_order(graph)
    classes.check_order(graph, order)
    return list(order)


def layered_order(graph: nx.Graph) -> list:
    """An elimination order of a decomposable graph under which `alpha2` does not depend on the vertices' numbering.

    At each step, all the simplicial vertices of least degree go at once. Two of them have the same D_i in either order
    if they are not joined, and the same product of D_i and the same exponent if they are. Degrees rise wherever an
    elimination order allows it, so a tail goes before its clique, and a homogeneous graph gets a Hasse order.
    """
    bit = {vertex: 1 << number for number, vertex in enumerate(graph)}
    closed = {vertex: sum(bit[other] for other in {vertex, *graph[vertex]}) for vertex in graph}
    order, left = list[Hashable](), sum(bit.values())

    def is_simplicial(vertex: Hashable) -> bool:
        family = closed[vertex] & left
        return all(family & closed[other] == family for other in graph[vertex] if bit[other] & left)

    simplicial = set(filter(is_simplicial, graph))
    while simplicial:
        least = min(len(graph[vertex]) for vertex in simplicial)
        layer = sorted((vertex for vertex in simplicial if len(graph[vertex]) == least), key=bit.__getitem__)
        order += layer
        left -= sum(bit[vertex] for vertex in layer)
        neighbours = {other for vertex in layer for other in graph[vertex] if bit[other] & left}
        simplicial = simplicial.difference(layer).union(filter(is_simplicial, neighbours - simplicial))
    return order
