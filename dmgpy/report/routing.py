"""The curves of a path diagram's edges, and the places of their labels. A point is a complex number, x + iy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from dmgpy.report.nodes import Node, along, within

_T = np.linspace(0, 1, 65)
_BENDS = (0.12, 0.2, 0.3, 0.42, 0.56, 0.75)
_SLIDES = np.array([0, 1, -1, 2, -2, 3, -3, 4, -4, 5, -5, 6, -6]) * 0.06
_CLEAR = 7 + 7j
"""A label that is nearer than this to another curve could be read as that one's."""


@dataclass
class Arrow:
    """An edge along the cubic Bezier curve of four `controls`. `spot` is the centre of its label, if it has room."""

    source: str
    target: str
    n_heads: int
    label_half: complex
    controls: np.ndarray
    spot: complex | None = None

    def at(self, t: np.ndarray = _T) -> np.ndarray:
        return _bezier(self.controls, t)


def route(arrows: Sequence[Arrow], nodes: Mapping[str, Node]) -> int:
    """Give each arrow its least bent curve that clears the other variables and the arrows between the same two.

    Returns the number that have no such curve.
    """
    centres = np.array([node.centre for node in nodes.values()])
    halves = np.array([node.half for node in nodes.values()]) + (5 + 3j)
    position = {name: k for k, name in enumerate(nodes)}
    directed = {(arrow.source, arrow.target) for arrow in arrows if arrow.n_heads == 1}
    children: dict[str, list[str]] = {name: [] for name in nodes}
    for arrow in arrows:
        if arrow.n_heads == 1:
            children[arrow.source].append(arrow.target)
    lines: dict[tuple[complex, int], list[Arrow]] = {}
    middles: dict[frozenset[str], list[complex]] = {}
    n_blocked = 0
    for arrow in arrows:
        start, end, ends = nodes[arrow.source], nodes[arrow.target], frozenset([arrow.source, arrow.target])
        if arrow.n_heads == 2 and start.side and _line(start) == _line(end):
            lines.setdefault(_line(start), []).append(arrow)
            continue
        others = np.delete(np.arange(len(nodes)), [position[name] for name in ends])
        crowd = [nodes[child].centre for name in sorted(ends) for child in children[name] if child not in ends]
        is_reciprocal = arrow.n_heads == 1 and (arrow.target, arrow.source) in directed
        taken, least = middles.setdefault(ends, []), np.inf
        straight = start.centre + _T * (end.centre - start.centre)
        is_detour = arrow.n_heads == 2 and bool(within(straight, centres[others], halves[others]).any())
        bends = _bends(start, end, arrow.n_heads == 2, is_reciprocal, complex(np.mean(crowd or centres)))
        for controls in (_curve(start, end, bend, is_detour) for bend in bends):
            points = _bezier(controls, _T)
            cost = within(points, centres[others], halves[others]).any(axis=0).sum()
            cost += sum(abs(points[len(_T) // 2] - middle) < 24 for middle in taken)
            if cost < least:
                arrow.controls, least = controls, cost
            if not cost:
                break
        n_blocked += bool(least)
        taken.append(arrow.at()[len(_T) // 2])
        arrow.controls = _between_borders(arrow.controls, start, end)
    for (side, _), outside in lines.items():
        _route_outside(outside, nodes, side)
    return n_blocked


def _line(node: Node) -> tuple[complex, int]:
    """The same for the indicators of one row or column."""
    return node.side, round(along(node.centre, node.side))


def place_labels(arrows: Sequence[Arrow], nodes: Mapping[str, Node]) -> tuple[int, int]:
    """Put each label on its curve, clear of variables and labels, and where it can be, of the other curves.

    Returns the number that found no room, and the number that lie on another curve.
    """
    centres, halves = [node.centre for node in nodes.values()], [node.half for node in nodes.values()]
    curves = np.array([arrow.at() for arrow in arrows])
    waiting = sorted((k for k, a in enumerate(arrows) if a.label_half), key=lambda k: np.abs(np.diff(curves[k])).sum())
    n_covering = 0
    for k in waiting:
        arrow = arrows[k]
        is_loading = bool(nodes[arrow.target].side and not nodes[arrow.source].side)
        spots = arrow.at(((0.62 if is_loading else 0.5) + _SLIDES).clip(0.1, 0.9))
        blocked = within(spots, np.array(centres), np.array(halves) + arrow.label_half + (1 + 1j)).any(axis=1)
        heads = curves[k, [0, -1] if arrow.n_heads == 2 else [-1]]
        blocked |= within(spots, heads, np.array(arrow.label_half + (5 + 5j))).any(axis=1)
        others = np.delete(curves, k, axis=0).ravel()
        others = others[abs(others - spots[0]) < abs(spots - spots[0]).max() + abs(arrow.label_half + _CLEAR)]
        crossings, near = (within(others, spots, np.array(arrow.label_half + gap)).sum(axis=0) for gap in (0, _CLEAR))
        arrow.spot = None
        if not blocked.all():
            best = np.where(blocked, np.inf, 10 * crossings + near).argmin()
            arrow.spot = complex(spots[best])
            n_covering += bool(crossings[best])
            centres.append(arrow.spot)
            halves.append(arrow.label_half)
    return sum(arrows[k].spot is None for k in waiting), n_covering


def _route_outside(arrows: list[Arrow], nodes: Mapping[str, Node], side: complex) -> None:
    """Arcs beside one line of indicators. Those whose spans overlap get separate lanes, the shortest inmost."""
    across = 1j * side
    spans = [sorted(along(nodes[end].centre, across) for end in (arrow.source, arrow.target)) for arrow in arrows]
    width = max(2 * abs(along(arrow.label_half, side)) + 4 for arrow in arrows)
    lanes: list[tuple[float, float, int]] = []
    for arrow, (low, high) in sorted(zip(arrows, spans, strict=True), key=lambda pair: pair[1][1] - pair[1][0]):
        nested = [lane for first, last, lane in lanes if low <= first and last <= high]
        taken = {lane for first, last, lane in lanes if first < high and low < last}
        lane = next(lane for lane in count(max(nested, default=0)) if lane not in taken)
        lanes.append((low, high, lane))
        start, end = nodes[arrow.source], nodes[arrow.target]
        tail, head = (node.centre + side * node.reach(side) for node in (start, end))
        shift = 0.45 * across * start.reach(across) * np.sign(along(head - tail, across))
        reach = side * (14 + width / 2 + lane * max(width, 10)) / 0.75
        arrow.controls = np.array([tail + shift, tail + shift + reach, head - shift + reach, head - shift])


def _bends(start: Node, end: Node, is_arc: bool, is_reciprocal: bool, crowd: complex) -> list[float]:
    """From the best downwards. A curve bends away from the `crowd`, and two opposite arrows from each other."""
    chord = end.centre - start.centre
    away = 1 if along(start.centre - crowd, 1j * chord) >= 0 else -1
    if is_reciprocal:
        return [bend * sign for sign in (1, -1) for bend in _BENDS[1:]]
    in_a_column = start.is_latent and end.is_latent and not chord.real  # whose other side has the indicators
    bends = [bend * sign for bend in _BENDS for sign in ([away] if in_a_column else [away, -away])]
    return [bend for bend in bends if abs(bend) > _BENDS[0]] if is_arc else [0, *bends]


def _curve(start: Node, end: Node, bend: float, is_detour: bool) -> np.ndarray:
    """A detour joins the variables' flanks, so that its heads stay clear of those of shorter arcs."""
    first, last = _anchor(start, end), _anchor(end, start)
    if is_detour:
        outward = 0.85j * np.sign(bend) * (last - first) / abs(last - first)
        first, last = (n.centre + complex(outward.real * n.half.real, outward.imag * n.half.imag) for n in (start, end))
    return first + (last - first) * np.array([0, 0.25 + 1j * bend, 0.75 + 1j * bend, 1])


def _anchor(node: Node, other: Node) -> complex:
    """Where an edge aims. An indicator's edges end along one of its sides."""
    offset, across = other.centre - node.centre, 1j * node.side
    distance = along(offset, node.side)
    if abs(distance) <= node.reach(node.side) + other.reach(node.side):
        return node.centre
    slant = 0.7 * node.reach(across) * along(offset, across) / abs(offset)
    return node.centre + np.sign(distance) * node.side * node.reach(node.side) + slant * across


def _bezier(controls: np.ndarray, t: np.ndarray) -> np.ndarray:
    a, b, c, d = controls
    return (1 - t) ** 3 * a + 3 * t * (1 - t) * ((1 - t) * b + t * c) + t**3 * d


def _between_borders(controls: np.ndarray, start: Node, end: Node) -> np.ndarray:
    """The part of a curve that lies outside its two ends' shapes."""
    t = np.linspace(0, 1, 2001)
    points = _bezier(controls, t)
    outside = np.ones(len(t), dtype=bool)
    for node in (start, end):
        x, y = (points - node.centre).real / node.half.real, (points - node.centre).imag / node.half.imag
        outside &= (np.hypot(x, y) if node.is_latent else np.maximum(abs(x), abs(y))) >= 1
    first, last = t[outside][[0, -1]]
    a, b, c, d = _bezier(controls, np.linspace(first, last, 4))
    return np.array([a, (-5 * a + 18 * b - 9 * c + 2 * d) / 6, (2 * a - 9 * b + 18 * c - 5 * d) / 6, d])
