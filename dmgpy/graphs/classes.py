"""Decomposable and homogeneous graphs: tests, witnesses and vertex orders.

A graph is decomposable when it has no chordless cycle of four or more vertices. It then has an elimination order, in
which each vertex's later neighbours form a clique. It is homogeneous when, further, it has no induced path of four
vertices. It then has a Hasse order, in which N[u] is a subset of N[v] for each edge from an earlier u to a later v;
N[v] is v with its neighbours. Results depend on the order of the graph's vertices, never on that of its edges.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import networkx as nx

from dmgpy.errors import InputError, listing


def is_decomposable(graph: nx.Graph) -> bool:
    return elimination_order(graph) is not None


def is_homogeneous(graph: nx.Graph) -> bool:
    return hasse_order(graph) is not None


def search_order(graph: nx.Graph) -> list:
    """Maximum cardinality search, reversed: an elimination order if there is one, and near to one otherwise.

    Ties go to the higher degree, which makes it a Hasse order on each homogeneous component.
    """
    size = len(graph)
    priority = {vertex: len(graph[vertex]) * size + number for number, vertex in enumerate(graph)}
    visited = []
    while priority:
        vertex = max(priority, key=priority.__getitem__)
        del priority[vertex]
        visited.append(vertex)
        for neighbour in graph[vertex]:
            if neighbour in priority:
                priority[neighbour] += size * (size + 1)
    return visited[::-1]


def elimination_order(graph: nx.Graph) -> list | None:
    """An elimination order that is a Hasse order on each homogeneous component; None if not decomposable."""
    order = search_order(graph)
    return order if is_elimination_order(graph, order) else None


def hasse_order(graph: nx.Graph) -> list | None:
    """A Hasse order, in which hubs come last; None if the graph is not homogeneous."""
    order = _by_degree(graph)
    return order if is_hasse_order(graph, order) else None


def is_elimination_order(graph: nx.Graph, order: Sequence) -> bool:
    return _unjoined_later_pair(_neighbourhoods(graph, order)) is None


def is_hasse_order(graph: nx.Graph, order: Sequence) -> bool:
    return _unnested_edge(_neighbourhoods(graph, order)) is None


def chordless_cycle(graph: nx.Graph) -> list | None:
    """The vertices along a chordless cycle of four or more; None if the graph is decomposable."""
    order = search_order(graph)
    neighbourhoods = _neighbourhoods(graph, order)
    if (failure := _unjoined_later_pair(neighbourhoods)) is None:
        return None
    vertex = failure[0]
    after = (1 << len(order)) - (2 << vertex)
    ends, beyond = after & neighbourhoods[vertex], after & ~neighbourhoods[vertex]
    # A shortest path that joins two unjoined later neighbours through later non-neighbours closes the cycle.
    paths = (_shortest_path(neighbourhoods, end, beyond, ends & ~neighbourhoods[end]) for end in _members(ends))
    return [order[number] for number in (vertex, *next(filter(None, paths)))]


def induced_path(graph: nx.Graph) -> list | None:
    """Four vertices a - u - v - b with no chord a - v or u - b; None if the graph is homogeneous.

    They are an induced path or, if a and b are joined, a chordless cycle.
    """
    order = _by_degree(graph)
    neighbourhoods = _neighbourhoods(graph, order)
    if (edge := _unnested_edge(neighbourhoods)) is None:
        return None
    u, v = edge
    a, b = _first(neighbourhoods[u] & ~neighbourhoods[v]), _first(neighbourhoods[v] & ~neighbourhoods[u])
    return [order[number] for number in (a, u, v, b)]


def check_order(graph: nx.Graph, order: Sequence) -> None:
    """Refuse an order that is not an elimination order of the whole graph, and say why."""
    remedy = "List each variable once, or give no order and one will be found"
    if unknown := [vertex for vertex in order if vertex not in graph]:
        raise InputError(f"the order names {listing(unknown)}, which the graph lacks", remedy)
    counts = Counter(order)
    if repeated := [vertex for vertex, count in counts.items() if count > 1]:
        raise InputError(f"the order repeats {listing(repeated)}", remedy)
    if absent := [vertex for vertex in graph if vertex not in counts]:
        raise InputError(f"the order leaves out {listing(absent)}", remedy)
    if failure := _unjoined_later_pair(_neighbourhoods(graph, order)):
        vertex, first, second = (order[number] for number in failure)
        cause = f"this is not an elimination order: {vertex} precedes its neighbours {first} and {second}, "
        raise InputError(cause + "which are not joined", "Give no order and one will be found")


def _by_degree(graph: nx.Graph) -> list:
    """From the fewest neighbours to the most. A self-loop does not count."""
    return sorted(graph, key=lambda vertex: len(graph[vertex]) - int(graph.has_edge(vertex, vertex)))


def _neighbourhoods(graph: nx.Graph, order: Sequence) -> list[int]:
    """Each N[v] as a set of bits, which stand for places in the order."""
    bits = {vertex: 1 << number for number, vertex in enumerate(order)}
    return [bits[vertex] | sum(map(bits.__getitem__, graph[vertex])) for vertex in order]


def _first(members: int) -> int:
    return (members & -members).bit_length() - 1


def _members(members: int) -> Iterator[int]:
    while members:
        yield _first(members)
        members &= members - 1


def _later(neighbourhoods: list[int], vertex: int) -> int:
    return neighbourhoods[vertex] >> (vertex + 1) << (vertex + 1)


def _unjoined_later_pair(neighbourhoods: list[int]) -> tuple[int, int, int] | None:
    """The last vertex that has two unjoined later neighbours, and those two."""
    for vertex in reversed(range(len(neighbourhoods))):
        if (later := _later(neighbourhoods, vertex)) and (unjoined := later & ~neighbourhoods[_first(later)]):
            return vertex, _first(later), _first(unjoined)
    return None


def _unnested_edge(neighbourhoods: list[int]) -> tuple[int, int] | None:
    """An edge u < v where N[u] is not within N[v]. Inclusion is transitive, so each u's first v is enough."""
    for u in range(len(neighbourhoods)):
        if (later := _later(neighbourhoods, u)) and neighbourhoods[u] & ~neighbourhoods[_first(later)]:
            return u, _first(later)
    return None


def _shortest_path(neighbourhoods: list[int], start: int, through: int, goals: int) -> list[int] | None:
    paths = [[start]]
    for path in paths:  # grows as it is read: a breadth-first search
        if reached := neighbourhoods[path[-1]] & goals:
            return [*path, _first(reached)]
        paths += [[*path, step] for step in _members(neighbourhoods[path[-1]] & through)]
        through &= ~neighbourhoods[path[-1]]
    return None
