"""Path diagrams: boxes for observed variables, ellipses for latents, and a label on each edge."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType

import numpy as np

from dmgpy.arguments import checked
from dmgpy.errors import InputError
from dmgpy.graphs.mixed import MixedGraph
from dmgpy.report import svg
from dmgpy.report.nodes import Node
from dmgpy.report.placement import move_to, place
from dmgpy.report.routing import Arrow, place_labels, route
from dmgpy.spelling import respelling

MOST_VERTICES, MOST_EDGES, MOST_LABELS = 500, 1500, 300
MOST_SIDE_BY_SIDE = 3
_ROOMS = (1.0, 1.2, 1.45, 1.8, 2.3)
_TIDIEST_ROOM, MOST_TIDIED = 1.45, 100
"""A drawing of at most so many edges grows this far to keep its curves clear of labels and variables."""
_LABEL_SIZE, _LONGEST_NAME, _HEAD, _MARGIN, _TITLE_HEIGHT = 9.5, 36, 6.5, 10, 22
_POSITIVE, _NEGATIVE = svg.COLOURS[0], svg.COLOURS[-1]

Positions = Mapping[str, tuple[float, float]]


@dataclass(frozen=True)
class Edge:
    """`weight` is from -1 to 1, or None."""

    source: str
    target: str
    n_heads: int
    name: str
    label: str
    is_dashed: bool
    weight: float | None


@dataclass(frozen=True)
class Panel:
    """What one drawing shows. `notes` has the text under each variable's name."""

    notes: dict[str, str]
    latent: frozenset[str]
    edges: list[Edge]
    is_network: bool


class PathDiagram(svg.Svg):
    """The text of an SVG file, which can be drawn again with other positions.

    Attributes
    ----------
    positions : dict
        Each variable's (x, y), in points, with y running downwards.
    """

    panels: dict[str, Panel]
    stacked: bool
    positions: dict[str, tuple[float, float]]
    given_positions: Positions

    @checked
    def with_positions(self, positions: Positions) -> "PathDiagram":
        """The same diagram, with some or all of its variables moved.

        Parameters
        ----------
        positions : dict
            As for `path_diagram`.

        Returns
        -------
        PathDiagram
        """
        return _draw(self.panels, self.stacked, positions)


@checked
def path_diagram(
    graph: MixedGraph,
    latent: Iterable[str] = (),
    labels: Mapping[str, str] = MappingProxyType({}),
    dashed: Iterable[str] = (),
    undirected: bool = False,
    *,
    weights: Mapping[str, float] = MappingProxyType({}),
    positions: Positions = MappingProxyType({}),
) -> PathDiagram:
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
        Draw a network, whose bi-directed edges are straight links with no heads, as a chain graph's are.
    weights : dict
        Numbers for edges. An edge is as thick as its number is large: blue if positive, and red if negative.
    positions : dict
        An (x, y) for some or all variables, in any units, with y running downwards. A variable that has none moves
        with the nearest that has, as indicators do with their factor.

    Returns
    -------
    PathDiagram
        The text of an SVG file, which a notebook shows as a picture. It has `to_png()` and `to_pdf()`.
    """
    ends = [(a, b, 1) for a, b in graph.directed.edges]
    ends += [(a, b, 0 if undirected else 2) for a, b in graph.bidirected.edges]
    if len(graph.vertices) > MOST_VERTICES or len(ends) > MOST_EDGES:
        cause = f"a graph of {len(graph.vertices):,} variables and {len(ends):,} edges is too large to draw"
        raise InputError(cause, f"Draw a part with at most {MOST_VERTICES} variables and {MOST_EDGES:,} edges")
    weights = {name: weight for name, weight in weights.items() if math.isfinite(weight)}
    dashed, heaviest = set(dashed), max(map(abs, weights.values()), default=0) or 1
    known, edges = {*labels, *dashed, *weights}, []
    for source, target, n_heads in ends:
        name = f"{source} {'->' if n_heads == 1 else '<->'} {target}"
        if n_heads != 1 and f"{target} <-> {source}" in known:
            name = f"{target} <-> {source}"
        weight = weights[name] / heaviest if name in weights else None
        edges.append(Edge(source, target, n_heads, name, labels.get(name, ""), name in dashed, weight))
    notes = {name: labels.get(f"{name} <-> {name}", "") for name in graph.vertices}
    return _draw({"": Panel(notes, frozenset(latent), edges, undirected)}, False, positions)


@checked
def diagram_panels(diagrams: Mapping[str, PathDiagram], *, stacked: bool = False) -> PathDiagram:
    """Join path diagrams into one figure, each under its title.

    Parameters
    ----------
    diagrams : dict
        What `path_diagram` returned, by title. Positions that any was given are kept.
    stacked : bool
        One above another, each with its own layout, as for levels. By default they are side by side, three to a row,
        and a variable has the same position in each, as for groups.

    Returns
    -------
    PathDiagram
    """
    if not diagrams or any(len(diagram.panels) > 1 for diagram in diagrams.values()):
        raise InputError("each panel must be one diagram", "Give a dict from titles to what path_diagram returned")
    panels = {title: panel for title, diagram in diagrams.items() for panel in diagram.panels.values()}
    positions = {name: point for diagram in diagrams.values() for name, point in diagram.given_positions.items()}
    return _draw(panels, stacked, positions)


@dataclass(frozen=True)
class _Drawing:
    """A panel, laid out."""

    panel: Panel
    nodes: dict[str, Node]
    arrows: list[Arrow]


def _draw(panels: dict[str, Panel], stacked: bool, positions: Positions) -> PathDiagram:
    variables = [name for panel in panels.values() for name in panel.notes]
    for name, point in positions.items():
        if name not in variables:
            remedy = respelling(name, variables, "Remove it")
            raise InputError(f"there is a position for {name}, which is not in the diagram", remedy)
        if not all(abs(coordinate) < 1e100 for coordinate in point):
            raise InputError(f"the position of {name} is {point}", "Give two finite numbers")
    groups = [[panel] for panel in panels.values()] if stacked else [list(panels.values())]
    laid_out = [_lay_out(group, positions) for group in groups]
    drawings = [drawing for group in laid_out for drawing in group]
    frames = [_frame(group) for group in laid_out for _ in group]

    title_height = _TITLE_HEIGHT if any(panels) else 0
    titles = [svg.shorten(title, 60) for title in panels]
    width = max(*(size.real for _, size in frames), *(1.15 * svg.text_width(title) + 2 * _MARGIN for title in titles))
    n_columns = 1 if stacked else math.ceil(len(panels) / math.ceil(len(panels) / MOST_SIDE_BY_SIDE))
    parts, top, bottom = [], 0.0, 0.0
    for k, (title, drawing, (corner, size)) in enumerate(zip(titles, drawings, frames, strict=True)):
        left = k % n_columns * (width + _MARGIN)
        if k % n_columns == 0:
            top = bottom
        if title:
            parts.append(svg.text(title, left + width / 2, top + 14, font_weight="bold", class_="title"))
        parts += _draw_panel(drawing, complex(left + (width - size.real) / 2, top + title_height) - corner)
        bottom = top + title_height + size.imag
    width = n_columns * (width + _MARGIN) - _MARGIN
    pairs = (pair for drawing in drawings for pair in zip(drawing.panel.edges, drawing.arrows, strict=True))
    if unplaced := sum(bool(edge.label) and arrow.spot is None for edge, arrow in pairs):
        note = f"Labels with no room: {unplaced:,}. Point at an edge to see its label."
        parts.append(svg.text(note, _MARGIN, bottom + 4, "start", _LABEL_SIZE, fill=svg.GREY))
        width, bottom = max(width, svg.text_width(note, _LABEL_SIZE) + 2 * _MARGIN), bottom + 16

    diagram = PathDiagram(svg.picture("Path diagram", parts, width, bottom))
    diagram.panels, diagram.stacked, diagram.given_positions = panels, stacked, dict(positions)
    centres = {name: complex(node.centre) for drawing in drawings for name, node in drawing.nodes.items()}
    diagram.positions = {name: (round(centre.real, 1), round(centre.imag, 1)) for name, centre in centres.items()}
    return diagram


def _lay_out(panels: Sequence[Panel], positions: Positions) -> list[_Drawing]:
    """Place the panels' variables together, in the least room that serves their labels."""
    edges = [edge for panel in panels for edge in panel.edges]
    graph = MixedGraph(
        (name for panel in panels for name in panel.notes),
        ((edge.source, edge.target) for edge in edges if edge.n_heads == 1),
        ((edge.source, edge.target) for edge in edges if edge.n_heads != 1),
    )
    latent = {name for panel in panels for name in panel.latent}
    notes = {name: max((panel.notes.get(name, "") for panel in panels), key=len) for name in graph.vertices}
    points = {name: complex(*point) for name, point in positions.items() if name in graph.index}
    attempts = []
    for room in _ROOMS:
        nodes = {name: _node(name, notes[name], name in latent) for name in graph.vertices}
        place(graph, nodes, room, panels[0].is_network)
        if points:
            move_to(graph, nodes, points, room)
        drawings = [_Drawing(panel, {name: nodes[name] for name in panel.notes}, _arrows(panel)) for panel in panels]
        n_blocked = sum(route(drawing.arrows, drawing.nodes) for drawing in drawings)
        n_unplaced, n_covering = np.sum([place_labels(drawing.arrows, drawing.nodes) for drawing in drawings], axis=0)
        attempts.append(((n_unplaced, n_blocked, n_covering, room), drawings))
        is_tidy_enough = not (n_blocked or n_covering) or room >= _TIDIEST_ROOM or len(edges) > MOST_TIDIED
        if is_tidy_enough and not n_unplaced:
            break
    return min(attempts, key=lambda attempt: attempt[0])[1]


def _arrows(panel: Panel) -> list[Arrow]:
    has_room = sum(bool(edge.label) for edge in panel.edges) <= MOST_LABELS
    halves = [_label_half(edge.label) if edge.label and has_room else 0j for edge in panel.edges]
    return [
        Arrow(e.source, e.target, e.n_heads, half, np.zeros(4)) for e, half in zip(panel.edges, halves, strict=True)
    ]


def _frame(drawings: list[_Drawing]) -> tuple[complex, complex]:
    """The top left corner and the size of a box that holds any of them."""
    points = np.array([point for drawing in drawings for point in _extremes(drawing.nodes, drawing.arrows)] or [0j])
    margin = complex(_MARGIN, _MARGIN)
    corner = complex(points.real.min(), points.imag.min())
    return corner - margin, complex(np.ptp(points.real), np.ptp(points.imag)) + 2 * margin


def _draw_panel(drawing: _Drawing, shift: complex) -> Iterator[str]:
    pairs = list(zip(drawing.panel.edges, drawing.arrows, strict=True))
    for edge, arrow in pairs:
        yield _draw_edge(edge, arrow, shift)
    for name, node in drawing.nodes.items():
        yield _draw_node(name, drawing.panel.notes[name], node, shift)
    for edge, arrow in pairs:
        if arrow.spot is not None:
            yield _draw_label(edge.label, arrow.spot + shift, arrow.label_half)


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


def _draw_node(name: str, note: str, node: Node, shift: complex) -> str:
    centre = node.centre + shift
    x, y = centre.real, centre.imag
    if node.is_latent:
        shape = svg.element("ellipse", cx=x, cy=y, rx=node.half.real, ry=node.half.imag, fill="#f2f2f2", stroke=svg.INK)
    else:
        shape = _box(centre, node.half, fill="white", stroke=svg.INK)
    lines = [svg.text(svg.shorten(name, _LONGEST_NAME), x, y - 6.5 if note else y)]
    if note:
        lines.append(svg.text(note, x, y + 7, size=_LABEL_SIZE - 1, fill=svg.GREY))
    return svg.element("g", svg.tooltip(name), shape, *lines, class_="variable", stroke_width=0.9)


def _draw_label(words: str, spot: complex, half: complex) -> str:
    text = svg.text(words, spot.real, spot.imag, size=_LABEL_SIZE)
    return svg.element("g", _box(spot, half, fill="white"), text, class_="label")


def _draw_edge(edge: Edge, arrow: Arrow, shift: complex) -> str:
    def pairs(points: np.ndarray) -> str:
        return " ".join(f"{point.real:.1f},{point.imag:.1f}" for point in points)

    colour, width = svg.INK if edge.n_heads == 1 else svg.GREY, 0.9
    if edge.weight is not None:
        colour, width = _NEGATIVE if edge.weight < 0 else _POSITIVE, 0.7 + 2.6 * abs(edge.weight)
    controls, heads = arrow.controls + shift, []
    for end, near in [(3, 0.97), (0, 0.03)][: edge.n_heads]:
        backward = arrow.at(np.array(near)) - arrow.controls[end]
        backward *= (_HEAD + 2 * (width - 0.9)) / abs(backward)
        corners = controls[end] + backward * np.array([0, 1 + 0.36j, 1 - 0.36j])
        heads.append(svg.element("polygon", points=pairs(corners), fill=colour))
        controls[end] += 0.8 * backward
    path = f"M{pairs(controls[:1])} C{pairs(controls[1:])}"
    dashes = "4 3" if edge.is_dashed else None
    curve = svg.element("path", d=path, fill="none", stroke=colour, stroke_width=width, stroke_dasharray=dashes)
    return svg.element("g", svg.tooltip(f"{edge.name} {edge.label}".strip()), curve, *heads, class_="edge")
