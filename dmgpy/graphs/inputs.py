"""A graph in any form that the Python functions take, as statements."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import TypeAlias

import networkx as nx

from dmgpy.errors import InputError
from dmgpy.graphs.mixed import MixedGraph
from dmgpy.syntax.defaults import DefaultsOptions
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED, Edge, Statement, as_written
from dmgpy.syntax.texts import is_lavaan, parse_model_text

GraphLike: TypeAlias = str | nx.Graph | MixedGraph | Iterable[str] | Iterable[Statement]

_FORMS = "Give the text of a .graph or .lav file, a list of its lines, or a networkx graph"


def as_statements(graph: GraphLike, options: DefaultsOptions | None = None) -> list[Statement]:
    """Text, or a list of lines, is in any syntax. A DiGraph's edges are directed, and a Graph's bi-directed."""
    _refuse_path(graph, "model")
    if isinstance(graph, str):
        lavaan = is_lavaan(graph)
        return parse_model_text(graph, "model" if lavaan else "graph", options or DefaultsOptions(), lavaan=lavaan)
    if isinstance(graph, MixedGraph):
        return as_written(as_statements(graph.directed) + as_statements(graph.bidirected))
    if isinstance(graph, nx.Graph):
        arrow = DIRECTED if graph.is_directed() else BIDIRECTED
        edges = [Edge(str(source), arrow, str(target)) for source, target in graph.edges()]
        return [*edges, *(Edge(str(name), BIDIRECTED, str(name)) for name in nx.isolates(graph))]
    if isinstance(graph, Mapping):
        remedy = f"{_FORMS}, such as networkx.DiGraph(children) for a dict of each variable's children"
        raise InputError("the model is a dict, which does not say which way its edges point", remedy)
    if hasattr(graph, "columns"):
        raise InputError("the model is a table", f"Give the model first, and then the data. {_FORMS}")
    if isinstance(graph, bytes) or not isinstance(graph, Iterable):
        raise InputError(f"the model is of the type {type(graph).__name__}", _FORMS)
    items = list(graph)
    if len(statements := [item for item in items if isinstance(item, Statement)]) == len(items):
        return statements
    return as_statements(as_text(items, "model"), options)


def as_text(text: object, what: str) -> str:
    """The text of a model or of priors, from that or from a list of its lines."""
    _refuse_path(text, what)
    if isinstance(text, str):
        return text
    if not isinstance(text, list | tuple):
        raise InputError(f"a {type(text).__name__} is given as the {what}", "Give text, or a list of lines")
    for line in text:
        if not isinstance(line, str):
            remedy = 'Give each line as text, such as "X -> Y"; or, for pairs, give networkx.DiGraph of them'
            raise InputError(f"{line!r:.70} is given as a line of the {what}", remedy)
    return "\n".join(line.rstrip("\r\n") for line in text)


def _refuse_path(given: object, what: str) -> None:
    names_a_file = isinstance(given, str) and re.fullmatch(r"(?i)[^\n~>#]*\.(graph|lav|dagitty|priors|txt)", given)
    if names_a_file or isinstance(given, os.PathLike):
        remedy = f'Give the text of the file: pathlib.Path({str(given)!r}).read_text("utf-8")'
        raise InputError(f"a file's name is given as the {what}", remedy)
