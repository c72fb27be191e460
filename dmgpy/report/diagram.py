"""Path diagrams: boxes for observed variables, ellipses for latents, and a label on each edge."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from types import MappingProxyType

import numpy as np

from dmgpy.arguments import checked
from dmgpy.errors import InputError
from dmgpy.graphs.mixed import MixedGraph
from dmgpy.report import svg
from dmgpy.report.placement import Node, place
from dmgpy.report.routing import Arrow, place_labels, route

MOST_VERTICES, MOST_EDGES, MOST_LABELS = 500, 1500, 300
_ROOMS = (1.0, 1.3, 1.7, 2.3)
_LABEL_SIZE, _LONGEST_NAME, _HEAD, _MARGIN = 9.5, 36, 6.5, 10


@checked
def path_diagram(
    graph: MixedGraph,
    latent: Iterable[str] = (),
    labels: Mapping[str, str] = MappingProxyType({}),
    dashed: Iterable[str] = (),
    undirected: bool = False,
) -> svg.Svg:
    """Draw a graph, with boxes for observed variables and ellipses for latents.

    No label overlaps another or a variable. The drawing grows to make room; a label that still has none is left to its
    edge's tooltip, and a line under the drawing says so.

    Parameters
    ----------
    graph : MixedGraph
        Such as a learned graph's `graph`, or a model's.
    latent : list of str
        The latent variables.
    labels : dict
        Text for edges, which are named `X -> Y` or `X <-> Y`. `X <-> X` labels X itself.
    dashed : list of str
        The edges to dash.
    undirected : bool
        Draw the bi-directed edges with no heads, as a chain graph's links are.

    Returns
    -------
    Svg
        The text of an SVG file, which a notebook shows as a picture.
    """
    edges = [(a, b, False) for a, b in graph.directed.edges] + [(a, b, True) for a, b in graph.bidirected.edges]
    if len(graph.vertices) > MOST_VERTICES or len(edges) > MOST_EDGES:
        cause = f"a graph of {len(graph.vertices):,} variables and {len(edges):,} edges is too large to draw"
        raise InputError(cause, f"Draw a part with at most {MOST_VERTICES} variables and {MOST_EDGES:,} edges")
    latent, dashed = set(latent), set(dashed)
    known = {*labels, *dashed}
    names = [_name(*edge, known) for edge in edges]
    words = [labels.get(name, "") for name in names]
    notes = {name: labels.get(f"{name} <-> {name}", "") for name in graph.vertices}
    nodes = {name: _node(name, notes[name], name in latent) for name in graph.vertices}
    n_labels = sum(map(bool, words))
    arrows = [
        Arrow(*edge, _label_half(label) if label and n_labels <= MOST_LABELS else 0j, np.zeros(4))
        for edge, label in zip(edges, words, strict=True)
    ]
    for room in _ROOMS:
        place(graph, nodes, room)
        route(arrows, nodes)
        if not place_labels(arrows, nodes):
            break

    bidirected_heads = 0 if undirected else 2
    parts = [
        _draw_arrow(arrow, f"{name} {label}", name in dashed, bidirected_heads if arrow.two_headed else 1)
        for arrow, name, label in zip(arrows, names, words, strict=True)
    ]
    parts += [_draw_node(name, notes[name], node) for name, node in nodes.items()]
    parts += [
        _draw_label(label, a.spot, a.label_half) for a, label in zip(arrows, words, strict=True) if a.spot is not None
    ]
    points = np.array(list(_extremes(nodes, arrows)) or [0j])
    left, top = points.real.min() - _MARGIN, points.imag.min() - _MARGIN
    width, height = np.ptp(points.real) + 2 * _MARGIN, np.ptp(points.imag) + 2 * _MARGIN
    if unplaced := n_labels - sum(arrow.spot is not None for arrow in arrows):
        note = f"Labels with no room: {unplaced:,}. Point at an edge to see its label."
        parts.append(svg.text(note, left + _MARGIN, top + height + 4, "start", _LABEL_SIZE, fill=svg.GREY))
        width, height = max(width, svg.text_width(note, _LABEL_SIZE) + 2 * _MARGIN), height + 16
    return svg.picture("Path diagram", parts, width, height, left, top)


def _name(source: str, target: str, two_headed: bool, known: Collection[str]) -> str:
    if not two_headed:
        return f"{source} -> {target}"
    return reverse if (reverse := f"{target} <-> {source}") in known else f"{source} <-> {target}"


def _node(name: str, note: str, is_latent: bool) -> Node:
    width = max(svg.text_width(svg.shorten(name, _LONGEST_NAME)), svg.text_width(note, _LABEL_SIZE)) / 2
    if is_latent:
        return Node(complex(max(34, 1.15 * width + 10), 21), True)
    return Node(complex(max(17, width + 6), 15 if note else 9.5), False)


def _label_half(words: str) -> complex:
    return complex(svg.text_width(words, _LABEL_SIZE) / 2 + 1, 0.6 * _LABEL_SIZE)


def _extremes(nodes: Mapping[str, Node], arrows: list[Arrow]) -> Iterator[complex]:
    for node in nodes.values():
        yield from (node.centre - node.half, node.centre + node.half)
    for arrow in arrows:
        yield from arrow.at()
        if arrow.spot is not None:
            yield from (arrow.spot - arrow.label_half, arrow.spot + arrow.label_half)


def _box(centre: complex, half: complex, **attributes: object) -> str:
    corner = centre - half
    return svg.element("rect", x=corner.real, y=corner.imag, width=2 * half.real, height=2 * half.imag, **attributes)


def _draw_node(name: str, note: str, node: Node) -> str:
    x, y = node.centre.real, node.centre.imag
    if node.is_latent:
        shape = svg.element("ellipse", cx=x, cy=y, rx=node.half.real, ry=node.half.imag, fill="#f2f2f2", stroke=svg.INK)
    else:
        shape = _box(node.centre, node.half, fill="white", stroke=svg.INK)
    lines = [svg.text(svg.shorten(name, _LONGEST_NAME), x, y - 6.5 if note else y)]
    if note:
        lines.append(svg.text(note, x, y + 7, size=_LABEL_SIZE - 1, fill=svg.GREY))
    return svg.element("g", svg.tooltip(name), shape, *lines, class_="variable", stroke_width=0.9)


def _draw_label(words: str, spot: complex, half: complex) -> str:
    text = svg.text(words, spot.real, spot.imag, size=_LABEL_SIZE)
    return svg.element("g", _box(spot, half, fill="white"), text, class_="label")


def _draw_arrow(arrow: Arrow, title: str, is_dashed: bool, n_heads: int) -> str:
    def pairs(points: np.ndarray) -> str:
        return " ".join(f"{point.real:.1f},{point.imag:.1f}" for point in points)

    colour, controls, heads = svg.GREY if arrow.two_headed else svg.INK, arrow.controls.copy(), []
    for end, near in [(3, 0.97), (0, 0.03)][:n_heads]:
        backward = arrow.at(np.array(near)) - arrow.controls[end]
        backward *= _HEAD / abs(backward)
        corners = controls[end] + backward * np.array([0, 1 + 0.36j, 1 - 0.36j])
        heads.append(svg.element("polygon", points=pairs(corners), fill=colour))
        controls[end] += 0.8 * backward
    path = f"M{pairs(controls[:1])} C{pairs(controls[1:])}"
    dashes = "4 3" if is_dashed else None
    curve = svg.element("path", d=path, fill="none", stroke=colour, stroke_width=0.9, stroke_dasharray=dashes)
    return svg.element("g", svg.tooltip(title.strip()), curve, *heads, class_="edge")
