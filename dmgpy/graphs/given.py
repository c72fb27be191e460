"""A graph in any form that the Python functions take, as statements."""

from collections.abc import Iterable
from typing import TypeAlias

import networkx as nx

from dmgpy.graphs.mixed import MixedGraph
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED, Edge, Statement

GraphLike: TypeAlias = str | nx.Graph | MixedGraph | Iterable[Statement]


def as_statements(graph: GraphLike) -> list[Statement]:
    """Text is a `.graph` file's. A DiGraph's edges are directed, and a Graph's are bi-directed."""
    if isinstance(graph, str):
        from dmgpy.syntax.graph import parse_graph

        return parse_graph(graph)
    if isinstance(graph, MixedGraph):
        return as_statements(graph.directed) + as_statements(graph.bidirected)
    if isinstance(graph, nx.Graph):
        arrow = DIRECTED if graph.is_directed() else BIDIRECTED
        edges = [Edge(str(source), arrow, str(target)) for source, target in graph.edges()]
        return [*edges, *(Edge(str(name), BIDIRECTED, str(name)) for name in nx.isolates(graph))]
    return list(graph)
