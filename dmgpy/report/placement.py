"""Where a path diagram's variables stand. A point is a complex number, x + iy.

The usual kinds of model get the layout that their readers expect. Factors stand in a column, or in two that face each
other, with their indicators on the outside; mediators stand off the direct path; for repeated measures, see waves.py.
Graphviz places any other graph. It is not given the usual kinds, as it reorders their waves and indicators.
"""

from collections.abc import Mapping
from typing import Any

import networkx as nx
import numpy as np

from dmgpy.errors import InputError, import_extra
from dmgpy.graphs.mixed import MixedGraph
from dmgpy.report.nodes import (
    DOWN,
    LEFT,
    RIGHT,
    UP,
    Nodes,
    along,
    equalize,
    fan_out,
    indicators,
    layers,
    place_beside,
    within,
)
from dmgpy.report.waves import place_waves

MOST_IN_A_COLUMN, MOST_MEDIATORS = 24, 6
MOST_LAYERED_EDGES, MOST_UNTANGLED = 300, 80
WIDEST = 20_000
"""The largest drawing, in points, that a user's positions may ask for."""
_GAP, _STARTS = 8.0, 12


def place(graph: MixedGraph, nodes: Nodes, room: float, is_network: bool = False) -> None:
    """Set every centre. `room` stretches the distances, and is 1 at the tightest. Springs place a network."""
    if not nodes:
        return
    if is_network:
        _place_by_springs(graph, nodes, room)
    elif place_waves(graph, nodes, room):
        return
    elif by_factor := indicators(graph, nodes):
        _place_around_factors(graph, nodes, by_factor, room)
    elif not _place_mediation(graph, nodes, room):
        n_directed, n_bidirected = graph.directed.number_of_edges(), graph.bidirected.number_of_edges()
        if 0 < n_directed <= MOST_LAYERED_EDGES and n_bidirected <= 3 * n_directed:
            _place_in_layers(graph, nodes, room)
        else:
            _place_by_springs(graph, nodes, room)


def move_to(graph: MixedGraph, nodes: Nodes, positions: Mapping[str, complex], room: float) -> None:
    """Move placed variables to a user's positions, on the smallest scale that leaves room between them.

    A variable with no position keeps its offset from the nearest in the graph that has one.
    """
    _turn_outwards(graph, nodes, positions, room)
    names = list(nodes)
    joined = graph.directed.to_undirected(as_view=True)
    paths = nx.multi_source_dijkstra_path(joined, list(positions))

    def anchor(name: str) -> str:
        if name in paths:
            return paths[name][0]
        return min(positions, key=lambda other: abs(nodes[other].centre - nodes[name].centre))

    anchors = np.array([names.index(anchor(name)) for name in names])
    centres, halves = (np.array([getattr(nodes[name], part) for name in names]) for part in ("centre", "half"))
    wanted, offsets = np.array([positions[names[k]] for k in anchors]), centres - centres[anchors]
    has_edge = nx.to_numpy_array(nx.compose(graph.bidirected, joined), names) > 0
    needed = halves[:, None] + halves + room * np.where(has_edge, 60 + 42j, 12 + 8j)
    apart, shifted = wanted[:, None] - wanted, offsets[:, None] - offsets
    scales = np.full(apart.shape, np.inf)  # For each pair, the least that parts them along one of the axes.
    for part in (np.real, np.imag):
        lacking = part(needed) - np.sign(part(apart)) * part(shifted)
        scales = np.minimum(scales, np.divide(lacking, abs(part(apart)), out=scales.copy(), where=part(apart) != 0))
    scales[anchors[:, None] == anchors] = 0
    scale = max(scales.max(), 1e-3 / (abs(apart).max() or 1))
    if scale == np.inf or scale * abs(apart).max() > WIDEST:
        first, second = (names[anchors[k]] for k in np.unravel_index(scales.argmax(), scales.shape))
        raise InputError(f"the positions of {first} and {second} are too close to draw", "Move them apart")
    for name, centre in zip(names, scale * (wanted - wanted[0]) + offsets, strict=True):
        nodes[name].centre = complex(centre)
    for name in positions:
        nodes[name].side = 0j


def _turn_outwards(graph: MixedGraph, nodes: Nodes, positions: Mapping[str, complex], room: float) -> None:
    """Put the indicators that have no position on the outside of a factor that has one at the drawing's edge."""
    if len({point.real for point in positions.values()}) == 1:
        return
    edges = {side: max(along(point, side) for point in positions.values()) for side in (DOWN, UP, LEFT, RIGHT)}
    for factor, names in indicators(graph, nodes).items():
        if factor not in positions or any(len(graph.parents(name)) > 1 or name in positions for name in names):
            continue
        if outer := [side for side, edge in edges.items() if along(positions[factor], side) == edge]:
            fan_out(nodes, factor, names, outer[0], room)


def _place_mediation(graph: MixedGraph, nodes: Nodes, room: float) -> bool:
    """If a cause acts on the one outcome directly and through mediators, keep the direct path straight.

    The cause is the outcome's first, and any others stand below it as covariates.
    """
    sources = [name for name in graph.vertices if not graph.parents(name)]
    outcomes = [name for name in graph.vertices if not graph.children(name)]
    mediators = [name for name in graph.vertices if name not in sources + outcomes]
    if len(outcomes) != 1 or not 0 < len(mediators) <= MOST_MEDIATORS or graph.loops():
        return False
    direct = [name for name in graph.directed.pred[outcomes[0]] if name in sources]
    causes = [name for name in direct if nx.descendants(graph.directed, name).issuperset(mediators)]
    if not causes or len(sources) > MOST_MEDIATORS:
        return False
    sources.sort(key=lambda name: name != causes[0])
    half, depth = equalize(nodes, graph.vertices), layers(graph)
    step = complex(2 * half.real + (40 + 15 * len(sources)) * room, 2 * half.imag + 45 * room)
    levels = {name: k for k, name in enumerate(sources)} | {outcomes[0]: 0}
    for name in mediators:  # above and below in turn
        rank = [other for other in mediators if depth[other] == depth[name]].index(name)
        levels[name] = (rank // 2 + 1) * (1 if rank % 2 else -1)
    for name, level in levels.items():
        nodes[name].centre = complex(depth[name] * step.real, level * step.imag)
    return True


def _place_around_factors(graph: MixedGraph, nodes: Nodes, by_factor: dict[str, list[str]], room: float) -> None:
    layer = layers(graph)
    factors = sorted(by_factor, key=lambda name: (layer[name], graph.index[name]))
    outer = [name for factor in factors for name in by_factor[factor]]
    inner = [name for name in graph.vertices if name not in by_factor and name not in outer]
    general = [
        name for name in inner if nodes[name].is_latent and {*nx.all_neighbors(graph.directed, name)} <= {*outer}
    ]
    if len(outer) > MOST_IN_A_COLUMN or len(general) > 1:
        general = []
    inner = [name for name in inner if name not in general]
    columns = [[name for name in inner if layer[name] == depth] for depth in sorted({layer[name] for name in inner})]

    counts = np.cumsum([len(by_factor[factor]) for factor in factors])
    split = 0
    if len(outer) > MOST_IN_A_COLUMN and len(factors) > 1:
        split = int(np.abs(counts[:-1] - len(outer) / 2).argmin()) + 1
    _stack(graph, nodes, by_factor, factors[split:][::-1] if split else factors, 0.0, RIGHT, room)
    placed = {name for factor in factors[split:] for name in (factor, *by_factor[factor])}
    for name in general:  # a bifactor model's general factor faces the others across the indicators
        last = nodes[outer[-1]]
        nodes[name].centre = complex(last.centre.real + max(150 * room, last.centre.imag) + last.half.real, 0)
    for column in reversed(columns):
        place_beside(graph, nodes, column, placed, LEFT, room)
        placed.update(column)
    if split:
        edge = min(nodes[name].centre.real - nodes[name].half.real for name in placed)
        x = edge - 90 * room - max(nodes[factor].half.real for factor in factors[:split])
        _stack(graph, nodes, by_factor, factors[:split], x, LEFT, room)


def _stack(
    graph: MixedGraph,
    nodes: Nodes,
    by_factor: dict[str, list[str]],
    factors: list[str],
    x: float,
    side: complex,
    room: float,
) -> None:
    """One column of factors at x, centred on y = 0, with a column of equal boxes beside it."""
    half = equalize(nodes, [name for factor in factors for name in by_factor[factor]])
    pitch = 2 * half.imag + _GAP * room**2
    fan = max(85 * room, 0.3 * pitch * max(len(by_factor[factor]) for factor in factors))
    beside = x + side.real * (max(nodes[factor].half.real for factor in factors) + fan + half.real)
    gap = (85 if any(len({*loop} & {*factors}) > 1 for loop in graph.loops()) else 52) * room
    heights = [max(pitch * len(by_factor[f]) + 1.5 * _GAP, 2 * nodes[f].half.imag + gap) for f in factors]
    for factor, y in zip(factors, np.cumsum(heights) - (np.array(heights) + sum(heights)) / 2, strict=True):
        nodes[factor].centre = complex(x, y)
        for k, name in enumerate(by_factor[factor]):
            nodes[name].centre = complex(beside, y + pitch * (k - (len(by_factor[factor]) - 1) / 2))
            nodes[name].side = side


def _place_in_layers(graph: MixedGraph, nodes: Nodes, room: float) -> None:
    """From left to right. Two variables that act on each other share a layer."""
    reciprocal = [loop for loop in graph.loops() if len(loop) == 2]
    drawing = _for_graphviz(
        graph, nodes, rankdir="LR", nodesep=(1.15 if reciprocal else 0.65) * room, ranksep=1.1 * room
    )
    drawing.add_edges_from((graph.index[source], graph.index[target]) for source, target in graph.directed.edges)
    for pair in reciprocal:
        drawing.add_subgraph([graph.index[name] for name in pair], rank="same")
    for name, centre in zip(graph.vertices, _run_graphviz(drawing, "dot"), strict=True):
        nodes[name].centre = centre


def _place_by_springs(graph: MixedGraph, nodes: Nodes, room: float) -> None:
    """The least tangled of several starts. Springs see the boxes as squarer, and the result is widened to match."""
    edges = [(graph.index[a], graph.index[b]) for a, b in [*graph.directed.edges, *graph.bidirected.edges]]
    degrees = np.bincount(np.array(edges, dtype=int).ravel(), minlength=len(nodes))
    halves = np.array([nodes[name].half for name in graph.vertices])
    widening = float(np.clip(halves.real.mean() / 26, 1, 1.8))
    layouts = []
    for start in range(_STARTS if 3 < len(edges) <= MOST_UNTANGLED else 1):
        gaps = f"+{12 * room:.0f},{12 * room:.0f}"
        drawing = _for_graphviz(graph, nodes, widening, overlap="vpsc", sep=gaps, pack=12, start=start + 1)
        for first, second in edges:
            crowd = min(degrees[first], degrees[second])
            drawing.add_edge(first, second, len=1.05 * room * max(1, crowd / 3) ** 0.5)
        centres = _run_graphviz(drawing, "neato")
        layouts.append(centres.real * widening + 1j * centres.imag)
    if len(layouts) > 1:
        layouts.sort(key=lambda centres: _tangles(centres, halves, np.array(edges)))
    for name, centre in zip(graph.vertices, layouts[0], strict=True):
        nodes[name].centre = centre


def _tangles(centres: np.ndarray, halves: np.ndarray, edges: np.ndarray) -> int:
    """The crossings of straight edges, and twice the times that one runs into a variable."""
    tails, heads = centres[edges].T
    sides = [((ends - tails[:, None]) / (heads - tails)[:, None]).imag.round(9) for ends in (tails, heads)]
    straddles = sides[0] * sides[1] < 0
    points = tails[:, None] + np.linspace(0, 1, 33) * (heads - tails)[:, None]
    n_touched = within(points, centres, halves + (5 + 5j)).any(axis=1).sum() - edges.size
    return int((straddles & straddles.T).sum() // 2 + 2 * n_touched)


def _for_graphviz(graph: MixedGraph, nodes: Nodes, widening: float = 1, **attributes: object) -> Any:
    """The variables as numbered boxes, so that Graphviz sees no user's text."""
    drawing = import_extra("pygraphviz", "report").AGraph(directed=True, strict=False, splines="false", **attributes)
    for name, number in graph.index.items():
        width, height = nodes[name].half.real / 36 / widening, nodes[name].half.imag / 36
        drawing.add_node(number, label="", shape="box", fixedsize=True, width=width, height=height)
    return drawing


def _run_graphviz(drawing: Any, program: str) -> np.ndarray:
    drawing.layout(program)
    points = (drawing.get_node(number).attr["pos"].split(",") for number in range(len(drawing)))
    return np.array([complex(float(x), -float(y)) for x, y in points])
