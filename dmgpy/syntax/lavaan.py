"""lavaan syntax to statements, with every default made explicit; and the same defaults for a graph."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from dmgpy.errors import InputError, Place
from dmgpy.syntax.ambiguity import check_written_for_sem
from dmgpy.syntax.defaults import DefaultsOptions, ParameterTable, Switches, parse_switches
from dmgpy.syntax.equalities import equate, label_references
from dmgpy.syntax.formulas import Formulas, read_formulas
from dmgpy.syntax.parsing import check_ends
from dmgpy.syntax.statements import (
    BIDIRECTED,
    DIRECTED,
    INTERCEPT,
    LEVELS,
    THRESHOLD,
    AppliedDefaults,
    Cyclic,
    Defaults,
    DistributionPrior,
    Edge,
    Latents,
    NotAColumn,
    Ordinals,
    Orthogonal,
    Position,
    Statement,
    Threshold,
    Variables,
)
from dmgpy.syntax.terms import Key, Term, merge


def parse_lavaan(text: str, source: str = "model", options: DefaultsOptions | None = None) -> list[Statement]:
    """The statements of a lavaan model, under the defaults that the options or its lines choose, or else `sem`'s.

    A latent's coefficients that lavaan leaves free are marked `free`, so that no marker is chosen among them later.
    """
    options, formulas = options or DefaultsOptions(), read_formulas(text, source)
    lines = formulas.keyword_lines
    declared = [name for line in lines if isinstance(line, Latents) for name in line.names]
    tables = {group: ParameterTable(terms, declared) for group, terms in _terms_by_block(formulas).items()}
    table = next(iter(tables.values()))
    chosen = options.chosen(lines)
    switches = options.added_to(chosen or parse_switches("sem"), lines)
    if chosen is None:
        check_written_for_sem(table, switches, formulas.used_labels())

    groups = {group: _parameters(tables[group], switches, formulas, group) for group in tables}
    references = label_references(next(iter(groups.values())), table, formulas)
    terms = [replace(term, group=group) for group, parameters in groups.items() for term in parameters.values()]
    terms, definitions = equate(terms, references, formulas)

    if formulas.level:  # the variables and the latents of both
        table = ParameterTable([Term(t.left, t.operator, t.right, t.place) for t in formulas.terms], declared)
    statements: list[Statement] = [Cyclic(place=Place(source))]
    statements += (Latents((name,), place=table.places[name]) for name in table.loadings)
    statements += (Variables((name,), place=place) for name, place in table.places.items() if name not in table.latents)
    statements += _statements(terms if formulas.level else _shared_by_groups(terms), table, switches, Place(source))
    ordered = {term.left: term.place for term in formulas.thresholds}
    statements += (Ordinals((name,), place=place) for name, place in ordered.items())
    statements += (line for line in lines if not isinstance(line, Edge | Defaults | Orthogonal))
    return [*statements, *definitions, *_possible_products(formulas)]


def apply_defaults(statements: Sequence[Statement], latents: set[str], switches: Switches) -> list[Statement]:
    """A graph's statements under lavaan's defaults.

    A latent's edges to columns are its loadings or, if it has none, its edges to latents. Other edges are regressions.
    """
    edges = [line for line in statements if isinstance(line, Edge)]
    measured = {edge.source for edge in edges if edge.arrow == DIRECTED and edge.target not in latents}

    def as_term(edge: Edge) -> Term:
        if edge.arrow == BIDIRECTED:
            left, operator, right = edge.source, "~~", edge.target
        elif edge.source in latents and not (edge.target in latents and edge.source in measured):
            left, operator, right = edge.source, "=~", edge.target
        else:
            left, operator, right = edge.target, "~", edge.source
        return Term(left, operator, right, edge.place, edge.label, edge.value, edge.free)

    table = ParameterTable([as_term(edge) for edge in edges], latents)
    completed = _statements(table.complete(switches).values(), table, switches, None)
    variances = [edge for edge in edges if edge.is_variance]  # These may be a variable's only mention.
    return [*completed, *variances, *(line for line in statements if not isinstance(line, Edge))]


def _terms_by_block(formulas: Formulas) -> dict[str | Position | None, list[Term]]:
    """The terms of each level, or of each group that `c(a, b)*` speaks of, or else all of them."""
    if not formulas.level:
        return {group: [term.in_group(group) for term in formulas.terms] for group in formulas.groups()}
    for term in formulas.terms:
        if term.group is None:
            raise InputError(f"`{term}` stands before the first `level:` line", "Move it under its level", term.place)
        if term.by_group:
            raise InputError(f"`{term}` has settings for groups, in a two-level model", "Give it one", term.place)
        if "~" in (term.label or ""):
            cause = f"`{term.label}` does not say of which level it is"
            raise InputError(cause, "Give the equal parameters one label, as in `a*y2`", term.place)
    return {level: [term for term in formulas.terms if term.group == level] for level in LEVELS}


def _parameters(
    table: ParameterTable, switches: Switches, formulas: Formulas, group: str | Position | None
) -> dict[Key, Term]:
    """Every parameter of one group."""
    parameters = table.complete(switches)
    covariances = [line for line in formulas.keyword_lines if isinstance(line, Edge)]
    if formulas.level:
        covariances = [edge for edge in covariances if {edge.source, edge.target} <= table.places.keys()]
    _add_correlated(parameters, table, covariances)
    for term in (threshold.in_group(group) for threshold in formulas.thresholds):
        parameters[term.key] = merge(parameters.get(term.key, term), term)
    return parameters


def _shared_by_groups(terms: list[Term]) -> Iterator[Term]:
    """The terms, with one in place of those that are alike in every group."""
    by_key: dict[Key, list[Term]] = {}
    for term in terms:
        by_key.setdefault(term.key, []).append(term)
    for versions in by_key.values():
        alike = {replace(term, group=None) for term in versions}
        yield from alike if len(alike) == 1 else versions


def _add_correlated(parameters: dict[Key, Term], table: ParameterTable, covariances: list[Edge]) -> None:
    """Add the pairs of `correlated` lines. Unlike `~~`, these leave a covariate exogenous, with its covariances."""
    for edge in covariances:
        term = Term(edge.source, "~~", edge.target, edge.place)
        if not table.is_written(term):
            parameters[term.key] = term
        elif (written := table.written[term.key]).value == 0:
            cause = f"`correlated` joins {edge.source} and {edge.target}, but their covariance is fixed at 0"
            raise InputError(cause, f"Remove `{written.left} ~~ 0*{written.right}`, or this line", edge.place)


def _possible_products(formulas: Formulas) -> Iterator[NotAColumn]:
    """`y ~ x1*x2` is an interaction to R's `lm`. A name that a constraint or definition uses is plainly a label."""
    used = formulas.used_labels()
    for term in formulas.possible_products:
        if term.label and term.label not in used:
            label, predictor = term.label, term.right
            cause = f"in `{term.left} ~ {label}*{predictor}`, {label} is a label, but it is also a variable"
            remedy = (
                f"An interaction is written `{label}:{predictor}`, or added to the data as a column. "
                f'If a label is meant, rename it or write `label("{label}")*{predictor}`'
            )
            yield NotAColumn(label, cause, remedy, place=term.place)


def _statements(
    terms: Iterable[Term], table: ParameterTable, switches: Switches, place: Place | None
) -> list[Statement]:
    """The edges that a graph needs to say the same as these terms, and the record of what the defaults added."""
    edges: list[Edge] = []
    others: list[Statement] = []
    for term in terms:
        source, arrow, target = term.ends
        where: dict[str, Any] = {"group": term.group, "place": term.place}
        if arrow == THRESHOLD:
            others.append(Threshold(target, int(source[1:]), term.label, term.value, term.free, **where))
            continue
        if term.operator == "=~" and source == target and term.value == 0:
            continue  # `f =~ 0` only declares f.
        check_ends(source, arrow, target, term.place, term.value)
        if term.prior:
            others.append(DistributionPrior(source, arrow, target, term.prior, **where))
        fixed_by_a_graph = arrow == DIRECTED and (source in table.latents or source == INTERCEPT)  # By default.
        free = term.value is None and (term.free or fixed_by_a_graph)
        edges.append(
            Edge(
                source,
                arrow,
                target,
                term.label,
                term.value,
                free,
                added_by=term.added_by,
                is_regression=term.is_regression,
                **where,
            )
        )
    record = AppliedDefaults(switches.name, tuple(edge for edge in edges if edge.added_by), place=place)
    return [*(edge for edge in edges if not _goes_without_saying(edge, table)), *others, record]


def _goes_without_saying(edge: Edge, table: ParameterTable) -> bool:
    """Whether a graph with no such line has the same parameter."""
    if edge.label is not None or (edge.group in LEVELS and not edge.added_by):  # which puts its variable there
        return False
    if edge.is_variance:
        return edge.value is None and not edge.free
    if edge.source == INTERCEPT and edge.added_by:
        return edge.value == (0 if edge.target in table.latents else None)
    return False
