"""Which columns a model uses, and which of its names are latent."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import networkx as nx

from dmgpy.data import Data, column_names, expand_columns, measured_columns, numeric_columns
from dmgpy.errors import InputError, Place
from dmgpy.graphs.mixed import MixedGraph
from dmgpy.spelling import check_encoding, respelling, suggestion
from dmgpy.syntax import statements as syntax
from dmgpy.syntax.statements import DIRECTED, INTERCEPT, Statement

MOST_VARIABLES = 5000


@dataclass(frozen=True)
class ModelVariables:
    """The graph's vertices are `observed`, in the data's order, and then `latent`, in order of first mention."""

    observed: list[str]
    latent: list[str]
    skipped: list[str]
    graph: MixedGraph
    warnings: list[str]


def choose_variables(
    statements: Sequence[Statement],
    data: Data | None,
    ignore: str | Sequence[str] | None = None,
    legacy: bool = False,
    *,
    unmeasured: bool = False,
) -> ModelVariables:
    """Match a model's names to the data's columns. With no data, every name not declared latent is observed.

    The model's columns are those that it names. Unless it has lavaan's defaults, every numeric column but an id counts
    under dmgBayes's prior, and when there is no directed edge. A name that is no column is a latent, unless it looks
    like a mistake. For `legacy`, see `Model`. `unmeasured` allows a declared latent that has no observed descendant.
    """
    mentions = mentioned_names(statements)
    declared = {name for line in statements if isinstance(line, syntax.Latents) for name in line.names}
    columns = [name for name in mentions if name not in declared] if data is None else column_names(data)
    ignored = set(expand_columns(ignore, columns))
    available = set(columns) - ignored
    if not legacy:
        _check_readings(statements, mentions, declared, columns)
    _check_roles(statements, mentions, declared, columns, ignored)

    edges = [line for line in statements if isinstance(line, syntax.Edge) and line.source != INTERCEPT]
    directed = [(edge.source, edge.target) for edge in edges if edge.arrow == DIRECTED]
    bidirected = [(edge.source, edge.target) for edge in edges if edge.is_covariance and edge.value != 0]
    has_dmgbayes_prior = any(isinstance(line, syntax.Degrees) for line in statements)
    numeric: list[str] = []
    warnings: list[str] = []
    if data is not None and (has_dmgbayes_prior or not directed):
        if legacy:
            numeric = numeric_columns(data)
        elif not any(isinstance(line, syntax.AppliedDefaults) for line in statements):
            numeric, warnings = measured_columns(data, named=mentions.keys() | ignored)
    used = {*mentions, *numeric}
    observed = [name for name in columns if name in used and name in available]
    latent = [name for name in mentions if name not in available]
    if (count := len(observed) + len(latent)) > MOST_VARIABLES:
        cause = f"the model has {count:,} variables, and the limit is {MOST_VARIABLES:,}"
        raise InputError(cause, "Model fewer at a time, or drop columns with --ignore")
    graph = MixedGraph(observed + latent, directed, bidirected)

    unnamed = [name for name in columns if name not in mentions and name in available]
    misspellings = list(_misspelt_columns(graph, observed, mentions, declared, unnamed, unmeasured))
    if misspellings and not (has_dmgbayes_prior and observed):
        raise misspellings[0]
    if not observed:
        raise InputError("the model has no observed variable", "Name at least one numeric column in the graph")
    skipped = [name for name in columns if name not in used or name in ignored]
    return ModelVariables(observed, latent, skipped, graph, [*warnings, *map(str, misspellings)])


def mentioned_names(statements: Iterable[Statement]) -> dict[str, Place | None]:
    """Each name in the graph, with the place where it first stands."""
    mentions: dict[str, Place | None] = {}
    for line in statements:
        if isinstance(line, syntax.Edge | syntax.Variables | syntax.Latents | syntax.Ordinals):
            for name in (line.source, line.target) if isinstance(line, syntax.Edge) else line.names:
                mentions.setdefault(name, line.place)
    mentions.pop(INTERCEPT, None)
    return mentions


def _check_readings(
    statements: Iterable[Statement], mentions: dict[str, Place | None], declared: set[str], columns: list[str]
) -> None:
    """Refuse a text in which a column was taken for a label, a comment or, in another encoding, a latent."""
    known = set(columns)
    for line in statements:
        if isinstance(line, syntax.NotAColumn) and (line.name in known or line.name in declared):
            raise InputError(line.cause, line.remedy, line.place)
    for name, place in mentions.items():
        if name not in known and name not in declared:
            check_encoding(name, columns, place)


def _check_roles(
    statements: Iterable[Statement],
    mentions: dict[str, Place | None],
    declared: set[str],
    columns: list[str],
    ignored: set[str],
) -> None:
    for name in columns:
        if name in declared and name not in ignored:
            remedy = f"Rename the latent, or drop the column with --ignore {name}"
            raise InputError(f"{name} is declared latent but is a column of the data", remedy, mentions[name])
        if name in mentions and name in ignored and name not in declared:
            remedy = f"Remove its edges, stop ignoring it, or add the line `latent {name}`"
            raise InputError(f"the graph names {name}, which is ignored", remedy, mentions[name])
    known = set(columns)
    for line in statements:
        for name in line.names if isinstance(line, syntax.Variables | syntax.Ordinals) else ():
            if name not in known:
                raise InputError(f"{name} is not a column of the data", _respell(name, columns), line.place)


def _misspelt_columns(
    graph: MixedGraph,
    observed: list[str],
    mentions: dict[str, Place | None],
    declared: set[str],
    unnamed: list[str],
    unmeasured: bool,
) -> Iterable[InputError]:
    """Latents that are probably misspelt columns."""
    measured = {name for layer in nx.bfs_layers(graph.directed.reverse(copy=False), observed) for name in layer}
    for name in graph.vertices[len(observed) :]:
        if name not in declared and (meant := suggestion(name, unnamed)):
            remedy = f"Write {meant} or, if a latent is meant, add the line `latent {name}`"
            yield InputError(f"{name} is not a column of the data, but {meant} is", remedy, mentions[name])
        elif name not in measured and not (unmeasured and name in declared):
            cause = f"{name} is not a column of the data, and as a latent it has no observed descendant"
            yield InputError(cause, _respell(name, observed + unnamed) + ", or give it indicators", mentions[name])


def _respell(name: str, columns: Sequence[str]) -> str:
    return respelling(name, columns, "Check its spelling against the data's header")
