"""`graph`: from a model, and any data, to what its graph implies."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from dmgpy.arguments import checked
from dmgpy.data import Data, as_data, column_names, data_warnings, expand_columns, numeric_values
from dmgpy.data.categories import is_categorical
from dmgpy.errors import InputError, listing
from dmgpy.graphs.adjustment import BackDoor
from dmgpy.graphs.equivalence import replacements
from dmgpy.graphs.independence_tests import independence_tests
from dmgpy.graphs.independences import MOST_PAIRS, Independence, implied_independences
from dmgpy.graphs.mixed import MixedGraph
from dmgpy.graphs.separation import Separation
from dmgpy.graphs.variables import choose_variables
from dmgpy.implications.effect import examine_effect
from dmgpy.implications.results import Implications, check_distinct, named_variables
from dmgpy.mixed.model.covariates import binary_covariates, declared_ordinals
from dmgpy.mixed.model.defaults import settle_defaults
from dmgpy.mixed.model.multiblock.groups import column_line, design_lines
from dmgpy.mixed.model.multiblock.levels import check_one_level
from dmgpy.mixed.model.products import find_products, through_factors
from dmgpy.mixed.model.ranks import ranks_need_rows, with_ranks
from dmgpy.mixed.model.statements import Model
from dmgpy.mixed.observation.ranks.margins import rank_scores, tie_efficiency
from dmgpy.syntax import statements as syntax
from dmgpy.syntax.dagitty import Question
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED, INTERCEPT, Edge, Statement

MOST_VARIABLES = 1000
FEW_TIES = 0.99
"""The `tie_efficiency` from which a ranked column's normal scores hold its underlying variable fixed."""


@checked
def graph(
    model: Any,
    data: Any = None,
    *,
    source: str | None = None,
    target: str | None = None,
    given: Sequence[str] | None = None,
    ignore: Sequence[str] | None = None,
    missing: Any = None,
) -> Implications:
    """Say what a graph, as written, implies: independences, equivalent edges, and how to estimate an effect.

    Where there is no adjustment set or instrument, the effect gets the local check of identification that parameters
    get, with fixed values and labels counted, and with an ordinal column's latent response taken as observed.
    `identified` is None if that check is needed and the model is too large for it. With feedback, two variables that no
    edge joins may have no separating set, and an effect has no adjustment set if its source is on a cycle with its
    target or with a variable on the way.

    Parameters
    ----------
    model : Model, str, list of str, or networkx graph
        A model, or its text in any syntax. With no data, its `latent` lines name the latents.
    data : table or CovarianceData, optional
        To test the independences on. A name that is no column is then a latent.
    source, target : str, optional
        The cause and the outcome of a total effect. By default, a dagitty graph's exposure and outcome.
    given : list of str, optional
        Also say whether these variables separate the source from the target.
    ignore : str or list of str, optional
        Columns to leave out.
    missing : str, number, list or dict, optional
        Codes for missing values.

    Returns
    -------
    Implications
    """
    model = model if isinstance(model, Model) else Model(model)
    check_one_level(
        model.statements, "`graph`", "Its edges join parts of columns. Ask of one level's lines, with no data"
    )
    data = None if data is None else as_data(data, missing)
    columns = None if data is None else column_names(data)
    statements, products = find_products(_of_all_groups(model.statements), data)
    statements, warnings = settle_defaults(statements, model.defaults, columns and [*columns, *products])
    if products:
        statements = through_factors(statements, products)
        warnings.append(
            f"The edges of {listing(products)} are read as edges from its factors. Independences and adjustment sets "
            "hold with products too, but the tests, instruments and equivalent edges are those of a linear model."
        )
    if line := column_line(statements, syntax.Group):
        warnings.append(f"This is the graph within each group. Any tests pool the groups of {line.column}.")
    design = design_lines(statements)
    if design and isinstance(data, pd.DataFrame):
        ignore = [*expand_columns(ignore, data.columns), *(line.column for line in design.values())]
    chosen = choose_variables(statements, data, ignore, unmeasured=True)
    observed, latent = chosen.observed, chosen.latent
    warnings += chosen.warnings
    if (count := len(observed) + len(latent)) > MOST_VARIABLES:
        cause = f"the graph has {count:,} variables, and the limit is {MOST_VARIABLES:,}"
        raise InputError(cause, "Ask about a part of it")
    lines = _parameter_lines(statements, {*observed, *latent})
    written = _written_graph([*observed, *latent], lines)
    separation = Separation(written)

    effect = None
    if ends := _question(source, target, given, statements, written, warnings):
        effect = examine_effect(BackDoor(separation, observed, *ends), lines, latent, model, warnings)
        if given is not None:
            given = named_variables(given, written)
            check_distinct([*ends, *given])

    independences, is_cut = implied_independences(separation, observed)
    if is_cut:
        warnings.append(f"The independences are those of the first {MOST_PAIRS:,} pairs with no edge. There are more.")
    tests, categorical = None, []
    if design and data is not None:
        warnings.append(
            "The independences are not tested, as the tests need a simple random sample. "
            f"`assess` allows for {' and '.join(design)}."
        )
    elif data is not None and not (isinstance(data, pd.DataFrame) and data.empty):
        data, ordinal = _for_linear_tests(model, statements, observed, data)
        tests = pd.DataFrame(independences, columns=Independence._fields)
        tests = tests.join(independence_tests(independences, data, ordinal, warnings))
        warnings += data_warnings(data, observed)
        if isinstance(data, pd.DataFrame):
            categorical = [name for name in observed if name not in ordinal and is_categorical(data, name)]
    equivalent = replacements(written, lines, latent, categorical)
    asked = None if given is None else list(given)
    return Implications(written, observed, latent, independences, tests, equivalent, effect, asked, warnings)


def _of_all_groups(statements: list[Statement]) -> list[Statement]:
    """One graph for all the groups: it has each edge that any has, fixed only where all fix it alike."""
    specific = {line.name for line in statements if isinstance(line, Edge) and line.group is not None}
    by_edge: dict[str, list[Edge]] = {}
    for line in statements:
        if isinstance(line, Edge) and line.name in specific:  # a line for all holds in the groups that have none
            by_edge.setdefault(line.name, []).append(line)
    merged = [line for line in statements if not isinstance(line, Edge) or line.name not in by_edge]
    for first, *others in by_edge.values():
        is_alike = bool(others) and all(other.value == first.value for other in others)
        merged.append(replace(first, group=None, label=None, value=first.value if is_alike else None))
    return [line for line in merged if getattr(line, "group", None) is None]


def _parameter_lines(statements: list[Statement], variables: set[str]) -> list[Edge]:
    """The lines on parameters, with the values that the priors fix."""
    lines = [line for line in statements if isinstance(line, Edge)]
    parameters = {(line.source, line.arrow, line.target) for line in lines}
    parameters |= {(head, arrow, tail) for tail, arrow, head in parameters if arrow == BIDIRECTED}
    parameters |= {key for name in variables for key in [(INTERCEPT, DIRECTED, name), (name, BIDIRECTED, name)]}
    for line in statements:
        if isinstance(line, syntax.CoefficientPrior) and line.fixed:
            lines.append(Edge(line.source, DIRECTED, line.target, value=line.mean, place=line.place))
        elif isinstance(line, syntax.ScalePrior) and line.fixed:
            lines.append(Edge(line.source, BIDIRECTED, line.target, value=line.value, place=line.place))
    return [line for line in lines if (line.source, line.arrow, line.target) in parameters]


def _written_graph(vertices: list[str], lines: list[Edge]) -> MixedGraph:
    """An edge that is fixed at 0, itself or through its label, is no edge."""
    edges = [line for line in lines if line.source not in (INTERCEPT, line.target)]
    zero_labels = {line.label for line in lines if line.value == 0 and line.label}
    graph = MixedGraph(vertices)
    for arrow, part in ((DIRECTED, graph.directed), (BIDIRECTED, graph.bidirected)):
        written = [edge for edge in edges if edge.arrow == arrow]
        part.add_edges_from((edge.source, edge.target) for edge in written)
        part.remove_edges_from((e.source, e.target) for e in written if e.value == 0 or e.label in zero_labels)
    return graph


def _for_linear_tests(
    model: Model, statements: list[Statement], observed: list[str], data: Data
) -> tuple[Data, dict[str, tuple[str, ...]]]:
    """The data with normal scores for the ranked columns; and the columns that stand for latent responses, with any
    declared levels. A binary covariate stands for itself, and so do the scores of a column with few ties."""
    columns = column_names(data)
    lines = [syntax.Variables(tuple(observed)), syntax.Ordinals(tuple(model.ordinal_columns(columns)))]
    statements = with_ranks(model, [*statements, *lines], columns, data)
    ordinal = declared_ordinals(statements)
    for name in binary_covariates(statements, data):
        del ordinal[name]
    if not (ranked := [name for name in expand_columns(syntax.ranked_names(statements), columns) if name in observed]):
        return data, ordinal
    if not isinstance(data, pd.DataFrame):
        raise ranks_need_rows(listing(ranked))
    data = data.copy()
    for name in (name for name in ranked if not is_categorical(data, name)):
        scores = rank_scores(numeric_values(data, [name], missing=True)[:, 0])
        data.isetitem(columns.index(name), scores)
        if tie_efficiency(scores) > FEW_TIES:
            ordinal.pop(name, None)
        else:
            ordinal[name] = ()
    return data, ordinal


def _question(
    source: str | None,
    target: str | None,
    given: Sequence[str] | None,
    statements: list[Statement],
    graph: MixedGraph,
    warnings: list[str],
) -> list[str]:
    """The cause and the outcome, or nothing if no effect is asked about."""
    remedy = "Give one variable to --from and one to --to (in Python, source= and target=)"
    marked = next((line for line in statements if isinstance(line, Question)), Question((), ()))
    sources = marked.exposures if source is None else named_variables([source], graph)
    targets = marked.outcomes if target is None else named_variables([target], graph)
    if len(sources) == len(targets) == 1:
        check_distinct([*sources, *targets])
        return [*sources, *targets]
    if (source, target, given) != (None, None, None):
        raise InputError("the question needs one cause and one outcome", remedy)
    if sources:
        warnings.append(f"The graph has several exposures or outcomes, so no effect is examined. {remedy}.")
    return []
