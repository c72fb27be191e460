"""Where a path diagram's variables stand. A point is a complex number, x + iy.

Factors stand in a column, or in two that face each other, with their indicators on the outside and the other
variables on the inside. Graphviz places a graph that has no factors.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import networkx as nx
import numpy as np

from dmgpy.errors import import_extra
from dmgpy.graphs.mixed import MixedGraph

MOST_IN_A_COLUMN = 24
MOST_LAYERED_EDGES = 300
_GAP = 8.0


@dataclass
class Node:
    """`half` is half the width and height. `side` is 1 or -1 for an indicator to the right or left of its factor."""

    half: complex
    is_latent: bool
    centre: complex = 0j
    side: int = 0


def indicators(graph: MixedGraph, latent: Collection[str]) -> dict[str, list[str]]:
    """Each factor's childless observed children. A shared one goes to the parent with fewest children."""
    by_factor: dict[str, list[str]] = {}
    for name in graph.vertices:
        parents = [parent for parent in graph.parents(name) if parent in latent]
        if parents and name not in latent and not graph.children(name):
            by_factor.setdefault(min(parents, key=graph.directed.out_degree), []).append(name)
    return by_factor


def place(graph: MixedGraph, nodes: Mapping[str, Node], room: float) -> None:
    """Set every centre. `room` stretches the distances, and is 1 at the tightest."""
    if by_factor := indicators(graph, {name for name, node in nodes.items() if node.is_latent}):
        _place_around_factors(graph, nodes, by_factor, room)
    elif nodes:
        _place_with_graphviz(graph, nodes, room)


def _layers(graph: MixedGraph) -> dict[str, int]:
    """The length of the longest path to each vertex; a cycle counts as one vertex."""
    parts = nx.condensation(graph.directed)
    depth = {part: k for k, generation in enumerate(nx.topological_generations(parts)) for part in generation}
    return {name: depth[parts.graph["mapping"][name]] for name in graph.vertices}


def _place_around_factors(
    graph: MixedGraph, nodes: Mapping[str, Node], by_factor: dict[str, list[str]], room: float
) -> None:
    layer = _layers(graph)
    factors = sorted(by_factor, key=lambda name: (layer[name], graph.index[name]))
    outer = [name for factor in factors for name in by_factor[factor]]
    inner = [name for name in graph.vertices if name not in by_factor and name not in outer]
    general = [
        name for name in inner if nodes[name].is_latent and {*nx.all_neighbors(graph.directed, name)} <= {*outer}
    ]
    if len(outer) > MOST_IN_A_COLUMN or len(general) > 1:
        general = []
    inner = [name for name in inner if name not in general]
    depths = sorted({layer[name] for name in inner})
    columns = [[name for name in inner if layer[name] == depth] for depth in depths]
    widest = max(nodes[name].half.real for name in [*factors, *inner])
    step = 2 * widest + 90 * room
    right = step * (len(columns) + 1)

    counts = np.cumsum([len(by_factor[factor]) for factor in factors])
    if len(outer) > MOST_IN_A_COLUMN and len(factors) > 1:
        split = int(np.abs(counts[:-1] - len(outer) / 2).argmin()) + 1
        _stack(nodes, by_factor, factors[:split], 0.0, -1, room)
        _stack(nodes, by_factor, factors[split:][::-1], right, 1, room)
    else:
        _stack(nodes, by_factor, factors, right, 1, room)
    for name in general:  # a bifactor model's general factor faces the others across the indicators
        last = nodes[outer[-1]]
        nodes[name].centre = complex(last.centre.real + max(150 * room, last.centre.imag) + last.half.real, 0)

    placed = {*factors, *outer}
    for k, column in reversed(list(enumerate(columns, 1))):
        wanted = {}
        for name in column:
            near = [other for other in nx.all_neighbors(graph.directed, name) if other in placed]
            wanted[name] = float(np.mean([nodes[other].centre.imag for other in near])) if near else 0.0
        pitch = 2 * max(nodes[name].half.imag for name in column) + 46 * room
        column = sorted(column, key=wanted.__getitem__)
        ideal, offsets = np.array([wanted[name] for name in column]), pitch * np.arange(len(column))
        heights = np.maximum.accumulate(ideal - offsets) + offsets
        for name, y in zip(column, heights - (heights - ideal).mean(), strict=True):
            nodes[name].centre = complex(k * step, y)
        placed.update(column)


def _stack(
    nodes: Mapping[str, Node], by_factor: dict[str, list[str]], factors: list[str], x: float, side: int, room: float
) -> None:
    """One column of factors at x, centred on y = 0, with a column of equal boxes beside it."""
    boxes = [nodes[name] for factor in factors for name in by_factor[factor]]
    half = complex(max(box.half.real for box in boxes), max(box.half.imag for box in boxes))
    pitch = 2 * half.imag + _GAP * room**2
    fan = max(85 * room, 0.3 * pitch * max(len(by_factor[factor]) for factor in factors))
    beside = x + side * (max(nodes[factor].half.real for factor in factors) + fan + half.real)
    heights = [max(pitch * len(by_factor[f]) + 1.5 * _GAP, 2 * nodes[f].half.imag + 52 * room) for f in factors]
    for factor, y in zip(factors, np.cumsum(heights) - (np.array(heights) + sum(heights)) / 2, strict=True):
        nodes[factor].centre = complex(x, y)
        for k, name in enumerate(by_factor[factor]):
            nodes[name].centre = complex(beside, y + pitch * (k - (len(by_factor[factor]) - 1) / 2))
            nodes[name].half, nodes[name].side = half, side


def _place_with_graphviz(graph: MixedGraph, nodes: Mapping[str, Node], room: float) -> None:
    """In layers from left to right if most edges are directed, and otherwise by springs. It sees no user's text."""
    n_directed, n_bidirected = graph.directed.number_of_edges(), graph.bidirected.number_of_edges()
    layered = 0 < n_directed <= MOST_LAYERED_EDGES and n_bidirected <= 3 * n_directed
    drawing = import_extra("pygraphviz", "report").AGraph(
        directed=True, strict=False, rankdir="LR", nodesep=0.65 * room, ranksep=1.1 * room, splines="false"
    )
    if not layered:
        drawing.graph_attr.update(overlap="scale", sep="+8", pack=24)
    for name, number in graph.index.items():
        half = nodes[name].half
        drawing.add_node(number, label="", shape="box", fixedsize=True, width=half.real / 36, height=half.imag / 36)
    length = room * (0.8 + max(node.half.real for node in nodes.values()) / 36)
    for source, target in [*graph.directed.edges, *([] if layered else graph.bidirected.edges)]:
        crowd = min(len(graph.bidirected[end]) + graph.directed.degree(end) for end in (source, target))
        drawing.add_edge(graph.index[source], graph.index[target], len=length * max(1, crowd / 2) ** 0.5)
    for cycle in graph.loops():
        if layered and len(cycle) == 2:
            drawing.add_subgraph([graph.index[name] for name in cycle], rank="same")
    drawing.layout("dot" if layered else "neato")
    for name, number in graph.index.items():
        nodes[name].centre = complex(*map(float, drawing.get_node(number).attr["pos"].split(","))).conjugate()
