"""Diagrams of repeated measures, in which time runs from left to right: cross-lagged panels and growth curves."""

import re
from collections import Counter
from itertools import pairwise

from dmgpy.graphs.mixed import MixedGraph
from dmgpy.report.nodes import DOWN, UP, Nodes, equalize, fan_out, indicators, layers, place_beside, place_rest, spread

# How names mark a wave: by their last number, their first, their last digit, or their last word.
_WAVE_MARKS = (r"(.*?)(\d{1,9})(\D*)", r"(\D*)(\d{1,9})(.*)", r"(.*)(\d)(\D*)", r"(.+[_. ])([^_. ]+)()")

Series = dict[str, int]
"""One quantity's variables in the order of time, each with its column."""


def place_waves(graph: MixedGraph, nodes: Nodes, room: float) -> bool:
    """Set every centre, if the model is of repeated measures."""
    if panel := _find_panel(graph, nodes):
        _place_panel(graph, nodes, panel, room)
    elif curves := _find_curves(graph, nodes):
        _place_curves(graph, nodes, curves, room)
    else:
        return False
    return True


def _find_panel(graph: MixedGraph, nodes: Nodes) -> list[Series]:
    """Chains of arrows between names that differ only in their wave: two or more, or one of three or more latents."""
    depth, measures = layers(graph), {name for names in indicators(graph, nodes).values() for name in names}
    for mark in _WAVE_MARKS:
        stems: dict[tuple[str, str], dict[str, str]] = {}
        for name in sorted(graph.vertices, key=depth.__getitem__):
            if match := re.fullmatch(mark, name):
                stems.setdefault((match[1], match[3]), {})[name] = match[2]
        chains = [
            waves
            for waves in stems.values()
            if len(waves) > 1 and all(graph.directed.has_edge(a, b) and depth[a] < depth[b] for a, b in pairwise(waves))
        ]
        members = {name for chain in chains for name in chain}
        is_simplex = len(members) > 2 and all(nodes[name].is_latent for name in members)
        others = [name for name in graph.vertices if graph.parents(name) and name not in members | measures]
        if (len(chains) > 1 or is_simplex) and len(others) < len(members):
            labels = list(dict.fromkeys(wave for chain in sorted(chains, key=len)[::-1] for wave in chain.values()))
            if all(label.isdecimal() for label in labels):
                labels.sort(key=int)
            chains.sort(key=lambda chain: min(map(graph.index.__getitem__, chain)))
            return [{name: labels.index(wave) for name, wave in chain.items()} for chain in chains]
    return []


def _place_panel(graph: MixedGraph, nodes: Nodes, panel: list[Series], room: float) -> None:
    """A row for each series. The outer rows have their indicators outside, and past those their random intercepts."""
    members = [name for series in panel for name in series]
    by_factor = {
        factor: [name for name in names if name not in members]
        for factor, names in indicators(graph, nodes).items()
        if factor in members
    }
    measures = [name for names in by_factor.values() for name in names]
    half = equalize(nodes, members)
    for name, names in by_factor.items():  # about the origin, to measure how much room each wave takes
        if names:
            equalize(nodes, names)
            fan_out(nodes, name, names, DOWN, room)
    extents = [nodes[name].centre + nodes[name].half for name in measures] or [0j]
    step = max(2 * half.real + (50 + 25 * len(panel)) * room, 2 * max(point.real for point in extents) + 24)
    fan = max(point.imag for point in extents) - half.imag
    y = 0.0
    for row, series in enumerate(panel):
        side = UP if row == 0 or row < len(panel) - 1 else DOWN
        y += 2 * half.imag + 72 * room
        if side == UP and any(map(by_factor.get, series)):
            y += fan
        for name, column in series.items():
            nodes[name].centre = complex(column * step, y)
            if by_factor.get(name):
                fan_out(nodes, name, by_factor[name], side, room)

    placed = {*members, *measures}
    for series, side in ((panel[0], UP), (panel[-1], DOWN)):
        outer = {*series, *(measure for name in series for measure in by_factor.get(name, []))}
        traits = [name for name in graph.vertices if name not in placed and nodes[name].is_latent]
        if traits := [name for name in traits if len(outer.intersection(graph.children(name))) > 1]:
            place_beside(graph, nodes, traits, placed, side, room)
            if len(panel) > 1:  # towards the first wave, so that the covariances of traits can pass around it
                shift = min(nodes[name].centre.real for name in traits) - step / 2
                for name in traits:
                    nodes[name].centre -= max(shift, 0)
            placed.update(traits)
    place_rest(graph, nodes, placed, room)


def _find_curves(graph: MixedGraph, nodes: Nodes) -> list[tuple[list[str], list[str]]]:
    """Each curve's factors and measures. Two of the factors load on all the measures, or on all but one."""
    measures = {
        factor: [name for name in graph.children(factor) if not nodes[name].is_latent]
        for factor in graph.vertices
        if nodes[factor].is_latent
    }
    curves, taken = [], set[str]()
    for level in sorted(measures, key=lambda factor: -len(measures[factor])):
        waves = measures[level]
        factors = [factor for factor, names in measures.items() if len(names) > 1 and {*names} <= {*waves}]
        n_full = sum(len(measures[factor]) >= len(waves) - 1 for factor in factors)
        if len(waves) > 2 and n_full > 1 and taken.isdisjoint(waves):
            curves.append((factors, _without_outcomes(waves)))
            taken.update(waves)
    return sorted(curves, key=lambda curve: graph.index[curve[0][0]])


def _without_outcomes(children: list[str]) -> list[str]:
    """If most of a curve's children differ only in a number, those are its waves, and the others are outcomes."""
    stems = {name: re.sub(r"\d+", "#", name) for name in children}
    ((commonest, count),) = Counter(stems.values()).most_common(1)
    return [name for name in children if stems[name] == commonest or count < max(3, len(children) / 2)]


def _place_curves(graph: MixedGraph, nodes: Nodes, curves: list[tuple[list[str], list[str]]], room: float) -> None:
    """Factors over a row of measures. Several curves stand in two rows, with the factors on the inside."""
    box = equalize(nodes, [name for _, waves in curves for name in waves])
    oval = equalize(nodes, [name for factors, _ in curves for name in factors])
    sides = [DOWN] if len(curves) == 1 else [UP, DOWN]
    placed, left = set[str](), dict.fromkeys(sides, 0.0)
    for k, (factors, waves) in enumerate(curves):
        side = sides[k % len(sides)]
        pitch = max(2 * box.real + 20, (30 + 22 * len(factors)) * room)
        apart = max(2 * oval.real + 50 * room, pitch * len(waves) / (len(factors) + 0.5))
        width = max(pitch * len(waves), apart * len(factors))
        middle = left[side] + width / 2 + side * (oval.imag + 45 * room)
        fan = max(oval.imag + 85 * room, 0.36 * width)
        for name, offset in zip(factors, spread(len(factors), apart), strict=True):
            nodes[name].centre = middle + offset
        for name, offset in zip(waves, spread(len(waves), pitch), strict=True):
            nodes[name].centre, nodes[name].side = middle + offset + side * fan, side
        left[side] += width + 30 * room
        placed.update(factors, waves)

    for side in sides:  # covariates that vary with time
        row = {name for name in placed if nodes[name].side == side}
        varying = [name for name in graph.vertices if name not in placed and len(graph.children(name)) == 1]
        if varying := [name for name in varying if graph.children(name)[0] in row]:
            place_beside(graph, nodes, varying, placed, side, 0.7 * room)
            placed.update(varying)
    if len(curves) == 1:
        place_rest(graph, nodes, placed, room, UP, UP)
    else:
        place_rest(graph, nodes, placed, room)
