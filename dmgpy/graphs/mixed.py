"""A graph with directed and bi-directed edges."""

from collections.abc import Iterable

import networkx as nx


class MixedGraph:
    """Two networkx graphs on the same vertices. Results list vertices in the order in which they were given."""

    def __init__(
        self,
        vertices: Iterable[str] = (),
        directed: Iterable[tuple[str, str]] = (),
        bidirected: Iterable[tuple[str, str]] = (),
    ) -> None:
        directed, bidirected = list(directed), list(bidirected)
        self.vertices = list(dict.fromkeys([*vertices, *(end for edge in directed + bidirected for end in edge)]))
        self.index = {vertex: number for number, vertex in enumerate(self.vertices)}
        self.directed: nx.DiGraph = nx.DiGraph()
        self.bidirected: nx.Graph = nx.Graph()
        for graph, edges in ((self.directed, directed), (self.bidirected, bidirected)):
            graph.add_nodes_from(self.vertices)
            graph.add_edges_from(edges)

    def in_order(self, vertices: Iterable[str]) -> list[str]:
        return sorted(vertices, key=self.index.__getitem__)

    def subgraph(self, vertices: list[str]) -> "MixedGraph":
        """These vertices, with the edges among them."""
        kept = set(vertices)
        edges = (graph.edges(vertices) for graph in (self.directed, self.bidirected))
        return MixedGraph(vertices, *([edge for edge in kind if edge[1] in kept] for kind in edges))

    def parents(self, vertex: str) -> list[str]:
        return self.in_order(self.directed.predecessors(vertex))

    def children(self, vertex: str) -> list[str]:
        """In the order in which their edges were given, since a latent's first child is its marker."""
        return list(self.directed.successors(vertex))

    def spouses(self, vertex: str) -> list[str]:
        """The vertices that a bi-directed edge joins to this one."""
        return self.in_order(self.bidirected.neighbors(vertex))

    def districts(self) -> list[list[str]]:
        """The connected components of the bi-directed edges."""
        return [self.in_order(component) for component in nx.connected_components(self.bidirected)]

    def loops(self) -> list[list[str]]:
        """The sets of vertices that directed cycles join."""
        return [self.in_order(part) for part in nx.strongly_connected_components(self.directed) if len(part) > 1]

    def directed_cycle(self) -> list[str] | None:
        """The vertices along some directed cycle, if there is one."""
        if nx.is_directed_acyclic_graph(self.directed):
            return None
        return [edge[0] for edge in nx.find_cycle(self.directed)]
