"""Tetrad's text graphs: the nodes, with latents in parentheses, and then numbered edges."""

import re
from collections.abc import Iterable
from typing import cast

from dmgpy.errors import InputError, Place
from dmgpy.spelling import suggestion
from dmgpy.syntax.parsing import check_count, check_ends, numbered_lines, parse
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED, INTERCEPT, Cyclic, Edge, Latents, Statement, Variables

_HEADING = re.compile(r"(?i)(graph \w[\w ]*|\w[\w ]* triples\b[^:]*):")


def is_tetrad(text: str) -> bool:
    return re.search(r"(?i)(?:^|[\r\n])[ \t\ufeff]*graph nodes:[ \t]*(?:[\r\n]|$)", text) is not None


def parse_tetrad(text: str, source: str = "graph") -> list[Statement]:
    """The statements of a Tetrad graph. Other sections are skipped; a line `cyclic` allows cycles, as in .graph."""
    if not is_tetrad(text):
        raise InputError("there is no `Graph Nodes:` line", "Save the graph from Tetrad as text", Place(source))
    statements: list[Statement] = []
    nodes: dict[str, str] = {}  # From each spelling to the name.
    section, has_edges = "", False
    for line, place in numbered_lines(text, source):
        if line == "cyclic" and (section != "graph nodes" or nodes):
            statements.append(Cyclic(place=place))
        elif heading := _HEADING.fullmatch(line):
            section = heading[1].lower()
            if section == "graph nodes" and nodes:
                raise InputError("a second graph starts here", "Keep one graph in a file", place)
            has_edges |= section == "graph edges"
        elif line.startswith("#"):
            continue
        elif section == "graph nodes":
            statements += _nodes(line, nodes, place)
        elif section == "graph edges":
            check_count(len(statements) + 1, place)
            if edge := _edge(line, nodes, place):
                statements.append(edge)
    if not has_edges:
        raise InputError("there is no `Graph Edges:` line", "Put it after the nodes, above any edges", Place(source))
    return statements


def _nodes(line: str, nodes: dict[str, str], place: Place) -> list[Statement]:
    observed: list[str] = []
    latent: list[str] = []
    words = re.split("[;,]", line) if re.search("[;,]", line) else line.split()
    for word in filter(None, map(str.strip, words)):
        if word[0] + word[-1] == "[]":
            raise InputError(f"selection nodes such as {word} are not supported", "Remove it from the graph", place)
        name = word[1:-1] if word[0] + word[-1] == "()" and len(word) > 2 else word
        nodes[word] = nodes[name] = name
        (observed if name == word else latent).append(name)
    groups = ((Variables, observed), (Latents, latent))
    return [kind(tuple(names), place=place) for kind, names in groups if names]


def _edge(line: str, nodes: dict[str, str], place: Place) -> Edge | None:
    """None for a pair that a bootstrap lists as having no edge."""
    tree = parse("tetrad", line, place, lambda _: "Write a Tetrad edge as `1. X --> Y` or `2. X <-> Y`")
    left, marks, right = cast(list[str], tree.children)
    if marks in ("...", "…"):
        return None
    if marks not in ("-->", "<--", "<->"):
        kind = "an undirected edge" if marks == "---" else "an edge with a circle"
        remedy = "It stands for several models: choose one, and write `-->`, `<--` or `<->`"
        raise InputError(f"`{left} {marks} {right}` is {kind}, which is not supported", remedy, place)
    for word in (left, right):
        if word not in nodes:
            near = suggestion(word, nodes)
            raise InputError(f"{word} is not among the nodes", f"The nearest is {near}" if near else "Add it", place)
    source, target = (nodes[right], nodes[left]) if marks == "<--" else (nodes[left], nodes[right])
    arrow = BIDIRECTED if marks == "<->" else DIRECTED
    check_ends(source, arrow, target, place)
    return Edge(source, arrow, target, place=place)


def format_tetrad(statements: Iterable[Statement]) -> str:
    """The graph alone, as Tetrad has no place for labels, values, intercepts, variances or definitions.

    A name is written as a latent if a `Latents` statement lists it.
    """
    nodes: dict[str, bool] = {}  # Whether each is latent.
    edges: dict[object, str] = {}
    for statement in statements:
        match statement:
            case Latents(names):
                nodes |= dict.fromkeys(names, True)
            case Variables(names):
                nodes |= {name: False for name in names if name not in nodes}
            case Edge(source, arrow, target):
                nodes |= {name: False for name in (source, target) if name not in nodes and name != INTERCEPT}
                if source not in (INTERCEPT, target):
                    pair = (source, target) if arrow == DIRECTED else frozenset((source, target))
                    edges.setdefault(pair, f"{source} {'-->' if arrow == DIRECTED else '<->'} {target}")
    for name in nodes:
        if re.search(r"[\s;,]|^[(\[#]", name):
            remedy = "Rename it without spaces, commas, semicolons, or a bracket or # at its start"
            raise InputError(f"Tetrad's format cannot hold the name {name!r}", remedy)
    listed = ";".join(f"({name})" if latent else name for name, latent in nodes.items())
    numbered = "".join(f"{number}. {edge}\n" for number, edge in enumerate(edges.values(), 1))
    return f"Graph Nodes:\n{listed}\n\nGraph Edges:\n{numbered}"
