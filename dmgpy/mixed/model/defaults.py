"""The part of lavaan's defaults that waits for the data, which says what is latent and what is ordinal."""

from dataclasses import replace
from itertools import combinations
from math import comb

from dmgpy.errors import listing
from dmgpy.graphs.variables import mentioned_names
from dmgpy.mixed.model.specification import Specification
from dmgpy.syntax import statements as syntax
from dmgpy.syntax.defaults import DefaultsOptions
from dmgpy.syntax.lavaan import apply_defaults
from dmgpy.syntax.parsing import check_count, format_number
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED, INTERCEPT, AppliedDefaults, Edge, Statement


def settle_defaults(
    statements: list[Statement], options: DefaultsOptions, columns: list[str] | None
) -> tuple[list[Statement], list[str]]:
    """The statements under the defaults that are asked for, and any warning. With no `columns`, only the names on
    `latent` lines are latent."""
    if not any(isinstance(line, AppliedDefaults) for line in statements):
        latents = {name for line in statements if isinstance(line, syntax.Latents) for name in line.names}
        if columns is not None:
            latents |= mentioned_names(statements).keys() - set(columns)
        if switches := options.chosen(statements):
            statements = apply_defaults(statements, latents, options.added_to(switches, statements))
        elif options.is_orthogonal(statements):
            return _with_orthogonal_latents(statements, latents), []
        else:
            return statements, []

    ordinal = {name for line in statements if isinstance(line, syntax.Ordinals) for name in line.names}
    statements = _without(statements, {edge for edge in _added(statements) if _sets_ordinal_scale(edge, ordinal)})
    apart = [set(line.names) for line in statements if isinstance(line, syntax.Independent)]
    covariances = [edge for edge in _added(statements) if edge.is_covariance and edge.label is None]
    statements = _without(statements, {e for e in covariances if any({e.source, e.target} <= names for names in apart)})
    constant = {line.target for line in statements if isinstance(line, Edge) and line.is_variance and line.value == 0}
    impossible = [
        edge
        for edge in _added(statements)
        if edge.is_covariance and edge.label is None and constant & {edge.source, edge.target}
    ]
    if not impossible:
        return statements, []
    warning = (
        f"A variance fixed at 0 allows no covariance, so the defaults leave out {listing(e.name for e in impossible)}. "
        "lavaan would estimate it, in a covariance matrix that is not positive definite. Its chi-square and degrees of "
        "freedom are these if the text fixes the covariance at 0 too, as in `i ~~ 0*s`."
    )
    return _without(statements, set(impossible)), [warning]


def describe_defaults(specification: Specification) -> dict[str, str]:
    """The line "Defaults" of an output: whose they are, and the parameters that they freed or fixed."""
    if specification.defaults is None:
        return {}
    groups: dict[str, list[str]] = {}
    for edge in specification.defaults.added:
        if edge.is_variance or edge.source == INTERCEPT:
            kind, name = "variances" if edge.is_variance else "intercepts", edge.target
        else:
            kind, name = "covariances" if edge.is_covariance else "loadings", edge.name
        heading = f"free {kind}" if edge.value is None else f"{kind} fixed at {format_number(edge.value)}"
        groups.setdefault(heading, []).append(f"{name} @ {edge.group}" if specification.has_levels else name)
    added = "; ".join(f"{heading} ({listing(names, 30)})" for heading, names in groups.items())
    return {"Defaults": f"{specification.defaults.name}, which added {added or 'nothing'}"}


def _added(statements: list[Statement]) -> tuple[Edge, ...]:
    return next(line.added for line in statements if isinstance(line, AppliedDefaults))


def _sets_ordinal_scale(edge: Edge, ordinal: set[str]) -> bool:
    """An ordinal variable's error variance is 1 and its intercept 0, whatever the switches for continuous ones say."""
    is_moment = edge.is_variance or edge.source == INTERCEPT
    return is_moment and edge.target in ordinal and edge.label is None and edge.added_by != "auto.fix.single"


def _with_orthogonal_latents(statements: list[Statement], latents: set[str]) -> list[Statement]:
    """A graph with the covariances of its exogenous latents fixed at 0, but for those that have a label or a value."""
    edges = [line for line in statements if isinstance(line, Edge) and line.source != INTERCEPT]
    exogenous = latents - {edge.target for edge in edges if edge.arrow == DIRECTED}
    check_count(len(statements) + comb(len(exogenous), 2), None)
    covariances = [edge for edge in edges if edge.is_covariance and {edge.source, edge.target} <= exogenous]
    plain = {edge for edge in covariances if edge.value is None and edge.label is None}
    kept = {frozenset((edge.source, edge.target)) for edge in covariances if edge not in plain}
    pairs = combinations([name for name in mentioned_names(statements) if name in exogenous], 2)
    zeros = [Edge(one, BIDIRECTED, other, value=0.0) for one, other in pairs if frozenset((one, other)) not in kept]
    return [*_without(statements, plain), *zeros]


def _without(statements: list[Statement], edges: set[Edge]) -> list[Statement]:
    """The statements, and the record of what the defaults added, with these edges taken out."""
    kept: list[Statement] = []
    for line in statements:
        if isinstance(line, AppliedDefaults):
            kept.append(replace(line, added=tuple(edge for edge in line.added if edge not in edges)))
        elif not (isinstance(line, Edge) and line in edges):
            kept.append(line)
    return kept
