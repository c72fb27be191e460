"""The curves of a path diagram's edges, and the places of their labels. A point is a complex number, x + iy."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from dmgpy.report.placement import Node

_T = np.linspace(0, 1, 65)
_BENDS = (0.12, 0.2, 0.3, 0.42, 0.56, 0.75)
_SLIDES = np.array([0, 1, -1, 2, -2, 3, -3, 4, -4, 5, -5, 6, -6]) * 0.06


@dataclass
class Arrow:
    """An edge along the cubic Bezier curve of four `controls`. `spot` is the centre of its label, if it has room."""

    source: str
    target: str
    two_headed: bool
    label_half: complex
    controls: np.ndarray
    spot: complex | None = None

    def at(self, t: np.ndarray = _T) -> np.ndarray:
        return _bezier(self.controls, t)


def route(arrows: Sequence[Arrow], nodes: Mapping[str, Node]) -> None:
    """Give each arrow its least bent curve that clears the other variables and the arrows between the same two."""
    centres = np.array([node.centre for node in nodes.values()])
    halves = np.array([node.half for node in nodes.values()]) + (5 + 3j)
    position = {name: k for k, name in enumerate(nodes)}
    columns = [node.centre.real for node in nodes.values() if node.side]
    inside = complex(np.mean(columns) if len(set(columns)) > 1 else -1e6, 0) if columns else None
    middles: dict[frozenset[str], list[complex]] = {}
    for side in (1, -1):
        _route_outside(
            [arrow for arrow in arrows if nodes[arrow.source].side == nodes[arrow.target].side == side], nodes
        )
    for arrow in arrows:
        start, end = nodes[arrow.source], nodes[arrow.target]
        if start.side and start.side == end.side:
            continue
        others = np.delete(np.arange(len(nodes)), [position[arrow.source], position[arrow.target]])
        taken, least = middles.setdefault(frozenset([arrow.source, arrow.target]), []), np.inf
        for controls in _candidates(start, end, arrow.two_headed, inside, centres.mean()):
            points = _bezier(controls, _T)
            cost = _within(points, centres[others], halves[others]).any(axis=0).sum()
            cost += sum(abs(points[len(_T) // 2] - middle) < 18 for middle in taken)
            if cost < least:
                arrow.controls, least = controls, cost
            if not cost:
                break
        taken.append(arrow.at()[len(_T) // 2])
        arrow.controls = _between_borders(arrow.controls, start, end)


def place_labels(arrows: Sequence[Arrow], nodes: Mapping[str, Node]) -> int:
    """Put each label on its curve, clear of variables and labels, and where it can be, of the other curves.

    Returns the number that found no room.
    """
    centres, halves = [node.centre for node in nodes.values()], [node.half for node in nodes.values()]
    curves = np.array([arrow.at() for arrow in arrows])
    waiting = sorted((k for k, a in enumerate(arrows) if a.label_half), key=lambda k: np.abs(np.diff(curves[k])).sum())
    for k in waiting:
        arrow = arrows[k]
        is_loading = bool(nodes[arrow.target].side and not nodes[arrow.source].side)
        spots = arrow.at(((0.62 if is_loading else 0.5) + _SLIDES).clip(0.1, 0.9))
        blocked = _within(spots, np.array(centres), np.array(halves) + arrow.label_half + (1 + 1j)).any(axis=1)
        heads = curves[k, [0, -1] if arrow.two_headed else [-1]]
        blocked |= _within(spots, heads, np.array(arrow.label_half + (5 + 5j))).any(axis=1)
        crossings = _within(np.delete(curves, k, axis=0), spots, np.array(arrow.label_half)).any(axis=1).sum(axis=0)
        arrow.spot = None if blocked.all() else complex(spots[np.where(blocked, np.inf, crossings).argmin()])
        if arrow.spot is not None:
            centres.append(arrow.spot)
            halves.append(arrow.label_half)
    return sum(arrows[k].spot is None for k in waiting)


def _route_outside(arrows: list[Arrow], nodes: Mapping[str, Node]) -> None:
    """Arcs beside one column of indicators. Those whose spans overlap get separate lanes, the shortest inmost."""
    spans = [sorted(nodes[end].centre.imag for end in (arrow.source, arrow.target)) for arrow in arrows]
    width = max((2 * arrow.label_half.real + 4 for arrow in arrows), default=0)
    lanes: list[tuple[float, float, int]] = []
    for arrow, (top, bottom) in sorted(zip(arrows, spans, strict=True), key=lambda pair: pair[1][1] - pair[1][0]):
        nested = [lane for above, below, lane in lanes if top <= above and below <= bottom]
        taken = {lane for above, below, lane in lanes if above < bottom and top < below}
        lane = next(lane for lane in count(max(nested, default=0)) if lane not in taken)
        lanes.append((top, bottom, lane))
        start, end = nodes[arrow.source], nodes[arrow.target]
        first, last = (node.centre + node.side * node.half.real for node in (start, end))
        shift = 0.45j * start.half.imag * np.sign((last - first).imag)
        reach = start.side * (14 + width / 2 + lane * max(width, 10)) / 0.75
        arrow.controls = np.array([first + shift, first + shift + reach, last - shift + reach, last - shift])


def _candidates(
    start: Node, end: Node, two_headed: bool, inside: complex | None, middle: complex
) -> Iterator[np.ndarray]:
    """Curves from the best downwards. They bend away from the indicators or, with none, from the graph's middle."""
    facing = np.sign((end.centre - start.centre).real)  # an indicator's arrows meet at the middle of its side
    first = start.centre + facing * abs(start.side) * start.half.real
    last = end.centre - facing * abs(end.side) * end.half.real
    chord, centre = last - first, (first + last) / 2
    toward = centre - middle if inside is None else inside.real - centre.real
    sign = 1 if (toward * (1j * chord).conjugate()).real >= 0 else -1
    in_a_column = inside is not None and not chord.real
    signs = [sign] if in_a_column and (two_headed or start.is_latent) else [sign, -sign]
    least_bend = 0
    if two_headed:
        least_bend = 2 if in_a_column else 1
    bends = [side * bend for bend in _BENDS[least_bend:] for side in signs]
    for bend in bends if two_headed else [0, *bends]:
        yield first + chord * np.array([0, 0.25 + 1j * bend, 0.75 + 1j * bend, 1])


def _bezier(controls: np.ndarray, t: np.ndarray) -> np.ndarray:
    a, b, c, d = controls
    return (1 - t) ** 3 * a + 3 * t * (1 - t) * ((1 - t) * b + t * c) + t**3 * d


def _within(points: np.ndarray, centres: np.ndarray, halves: np.ndarray) -> np.ndarray:
    """Whether each point lies in each box, along a new last axis."""
    offsets = points[..., None] - centres
    return (np.abs(offsets.real) < halves.real) & (np.abs(offsets.imag) < halves.imag)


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
