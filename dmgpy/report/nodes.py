"""A diagram's variables as shapes on the page. A point is a complex number, x + iy, and y runs downwards."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import networkx as nx
import numpy as np

from dmgpy.graphs.mixed import MixedGraph

RIGHT, LEFT, DOWN, UP = 1 + 0j, -1 + 0j, 1j, -1j


@dataclass
class Node:
    """`half` is half the width and height. An indicator's `side` is the direction in which it lies from its factor."""

    half: complex
    is_latent: bool
    centre: complex = 0j
    side: complex = 0j

    def reach(self, direction: complex) -> float:
        """From the centre to the border, along one of the four directions."""
        return self.half.real if direction.real else self.half.imag


Nodes = Mapping[str, Node]


def along(point: complex, direction: complex) -> float:
    return (point * direction.conjugate()).real


def within(points: np.ndarray, centres: np.ndarray, halves: np.ndarray) -> np.ndarray:
    """Whether each point lies in each box, along a new last axis."""
    offsets = points[..., None] - centres
    return (np.abs(offsets.real) < halves.real) & (np.abs(offsets.imag) < halves.imag)


def indicators(graph: MixedGraph, nodes: Nodes) -> dict[str, list[str]]:
    """Each factor's childless observed children. A shared one goes to the parent with fewest children."""
    by_factor: dict[str, list[str]] = {}
    for name in graph.vertices:
        parents = [parent for parent in graph.parents(name) if nodes[parent].is_latent]
        if parents and not nodes[name].is_latent and not graph.children(name):
            by_factor.setdefault(min(parents, key=graph.directed.out_degree), []).append(name)
    return by_factor


def layers(graph: MixedGraph) -> dict[str, int]:
    """The length of the longest path to each vertex; a cycle counts as one vertex."""
    parts = nx.condensation(graph.directed)
    depth = {part: k for k, generation in enumerate(nx.topological_generations(parts)) for part in generation}
    return {name: depth[parts.graph["mapping"][name]] for name in graph.vertices}


def equalize(nodes: Nodes, names: Collection[str]) -> complex:
    """Give these variables the size of the largest, and return it."""
    half = complex(max(nodes[name].half.real for name in names), max(nodes[name].half.imag for name in names))
    for name in names:
        nodes[name].half = half
    return half


def spread(count: int, pitch: float) -> list[float]:
    """Even offsets about 0."""
    return (pitch * (np.arange(count) - (count - 1) / 2)).tolist()


def fan_out(nodes: Nodes, factor: str, names: Sequence[str], side: complex, room: float) -> None:
    """Line a factor's indicators up on one side of it."""
    across, box = DOWN if side.real else RIGHT, nodes[names[0]]
    pitch = 2 * box.half.imag + 8 * room if side.real else max(2 * box.half.real + 8, 38 * room)
    distance = nodes[factor].reach(side) + (85 if side.real else 48) * room + box.reach(side)
    for name, offset in zip(names, spread(len(names), pitch), strict=True):
        nodes[name].centre, nodes[name].side = nodes[factor].centre + distance * side + offset * across, side


def place_beside(
    graph: MixedGraph, nodes: Nodes, names: Sequence[str], placed: Collection[str], side: complex, room: float
) -> None:
    """Line variables up on one side of those that are placed, each as near to its neighbours as the others allow."""
    across = DOWN if side.real else RIGHT
    middle = np.mean([along(nodes[name].centre, across) for name in placed])
    wanted, farthest = {}, 0.0
    for name in names:
        neighbours = [other for other in nx.all_neighbors(graph.directed, name) if other in placed]
        offsets = [along(nodes[other].centre, across) for other in neighbours] or [float(middle)]
        wanted[name], farthest = float(np.mean(offsets)), max(farthest, float(np.ptp(offsets)))
    edge = max(along(nodes[name].centre, side) + nodes[name].reach(side) for name in placed)
    gap = max((90 if side.real else 60) * room, 0.25 * farthest)
    if len(names) > 1 and side.real:  # their edges cross, and need room for labels
        gap = max(gap, min(0.9 * farthest, 200))
    line = edge + gap + max(nodes[name].reach(side) for name in names)
    pitch = 2 * max(nodes[name].reach(across) for name in names) + (40 if side.real else 56) * room
    pitch = max(pitch, min(farthest / len(names), 2 * pitch))
    names = sorted(names, key=wanted.__getitem__)
    ideal, steps = np.array([wanted[name] for name in names]), pitch * np.arange(len(names))
    offsets = np.maximum.accumulate(ideal - steps) + steps
    for name, offset in zip(names, offsets - (offsets - ideal).mean(), strict=True):
        nodes[name].centre = line * side + offset * across


def place_rest(
    graph: MixedGraph,
    nodes: Nodes,
    placed: Collection[str],
    room: float,
    causes: complex = LEFT,
    effects: complex = RIGHT,
) -> None:
    """Put the other variables in lines on two sides, by their distance from those that are placed."""
    placed, sides = set(placed), dict[str, complex]()
    joined = graph.directed.to_undirected(as_view=True)
    rings = list(nx.bfs_layers(joined, graph.in_order(placed)))[1:]
    rings.append([name for name in graph.vertices if name not in placed.union(*rings)])
    for ring in rings:
        for name in ring:
            inherited = [sides[other] for other in joined[name] if other in sides and other in placed]
            sides[name] = inherited[0] if inherited else effects if placed & {*graph.parents(name)} else causes
        for side in dict.fromkeys([causes, effects]):
            if names := graph.in_order(name for name in ring if sides[name] == side):
                place_beside(graph, nodes, names, placed, side, room)
                placed.update(names)
