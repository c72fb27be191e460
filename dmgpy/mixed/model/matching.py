"""Matching a model's statements to the data's columns, and applying the defaults."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import networkx as nx

from dmgpy.data import Data, column_names, expand_columns
from dmgpy.errors import InputError, Place, listing
from dmgpy.graphs.mixed import MixedGraph
from dmgpy.graphs.variables import choose_variables, mentioned_names
from dmgpy.mixed.model.constraints import sets_scale
from dmgpy.mixed.model.covariates import (
    binary_covariates,
    check_independent,
    code_covariates,
    declared_ordinals,
    exogenous_predictors,
    find_covariates,
    join_covariates,
)
from dmgpy.mixed.model.defaults import settle_defaults
from dmgpy.mixed.model.definitions import check_definitions
from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.prior.stated import complete_priors, prior_of
from dmgpy.mixed.model.products import (
    auxiliary_edges,
    check_continuous,
    find_products,
    join_lone_factors,
    link_factors,
    main_effect_warnings,
)
from dmgpy.mixed.model.ranks import with_ranks
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.model.statements import Model
from dmgpy.spelling import respelling
from dmgpy.syntax import statements as syntax
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED, INTERCEPT, THRESHOLD, Statement


def specify(model: Model, data: Data | None, ignore: str | Sequence[str] | None = None) -> Specification:
    """Match a model to the data's columns, or with no data to its `latent` lines, and apply the defaults."""
    statements, columns = list(model.statements), None
    if data is not None:
        columns = column_names(data)
        statements = [_expand_ranges(line, columns) for line in statements]
        statements.append(syntax.Ordinals(tuple(model.ordinal_columns(columns))))
        statements = with_ranks(model, statements, columns, data)
    statements, products = (statements, {}) if model.legacy else find_products(statements, data)
    settled, warnings = settle_defaults(statements, model.defaults, None if columns is None else [*columns, *products])
    settled = link_factors(settled, products)
    warnings += main_effect_warnings(settled, products)
    binary = {} if model.legacy else binary_covariates(settled, data)
    covariates = replace(find_covariates(settled, data, binary, literal=model.legacy), products=products)
    is_undecided = data is None or getattr(data, "empty", False)
    may_be_binary = exogenous_predictors(settled) if is_undecided else binary.keys()
    check_continuous(settled, products, declared_ordinals(settled).keys() - may_be_binary)
    settled = join_lone_factors(join_covariates(settled, covariates), covariates.free)
    statements, data = code_covariates(settled, data, covariates, binary)
    chosen = choose_variables(statements, data, ignore, model.legacy)
    graph, ordinal = chosen.graph, declared_ordinals(statements)
    continuous = [name for name in chosen.observed if name not in ordinal]
    auxiliary = auxiliary_edges(statements, covariates.coded_products, continuous)
    graph.directed.add_edges_from((edge.source, edge.target) for edge in auxiliary)
    _check_cycles(graph, statements)
    check_independent(statements, graph)
    if covariates.held:
        warnings.append(
            f"The {len(covariates.held):,} covariates are too many, or too collinear, for a parameter for each pair. "
            "Standardised figures and R² use their sample correlations, but tests of fit and the imputation of their "
            "missing values take them as independent. A `correlated` line joins them, and `independent` parts them."
        )
    if model.is_all_ordinal:  # a graph with no directed edge takes in columns that it does not name
        ordinal |= dict.fromkeys(set(chosen.observed).difference(mentioned_names(statements)), ())
    if model.is_all_ranked:
        unnamed = graph.in_order(set(chosen.observed).difference(ordinal, mentioned_names(statements)))
        ordinal, settled = ordinal | dict.fromkeys(unnamed, ()), [*settled, syntax.Ranks(tuple(unnamed))]
    if predictors := graph.in_order(exogenous_predictors(statements) & (ordinal.keys() - syntax.ranked_names(settled))):
        warnings.append(
            f"The effects of the ordinal predictors {listing(predictors)} are those of their latent responses. To "
            "use a predictor's observed values, as lavaan does, do not list it as ordinal."
        )
    specification = Specification(
        graph,
        chosen.observed,
        chosen.latent,
        chosen.skipped,
        model.numbering or graph.vertices,
        {name: ordinal[name] for name in chosen.observed if name in ordinal},
        covariates,
        next(iter(_only(syntax.Degrees, statements)), None),
        [line for line in _only(syntax.ScalePrior, statements) if not line.fixed],
        _only(syntax.Definition, statements),
        [*chosen.warnings, *warnings],
        statements=settled,
    )
    specification.parameters = [*_parameters(graph, specification.numbering), *_thresholds(specification, statements)]
    for line in statements:
        _apply(specification, line)
    share_labels(specification)
    _apply_defaults(specification, model.defaults.std_lv)
    complete_priors(specification, statements)
    _check_fixed_errors(specification)
    check_definitions(specification.definitions, {p.label for p in specification.parameters if p.label})
    return specification


def _expand_ranges(line: Statement, columns: list[str]) -> Statement:
    """`ordinal Q1:Q9`"""
    if not isinstance(line, syntax.Ordinals):
        return line
    try:
        return replace(line, names=tuple(expand_columns(line.names, columns)))
    except InputError as error:
        raise InputError(error.cause, error.remedy, line.place) from None


def _only(kind: type, statements: Iterable[Statement]) -> list:
    return [line for line in statements if isinstance(line, kind)]


def _check_cycles(graph: MixedGraph, statements: list[Statement]) -> None:
    arrows = {(edge.source, edge.target): edge for edge in _only(syntax.Edge, statements) if edge.arrow == DIRECTED}
    for (source, target), edge in arrows.items():
        if source == target:
            raise InputError(f"{source} points to itself", f"For its variance, write {source} <-> {source}", edge.place)
    if not _only(syntax.Cyclic, statements) and (cycle := graph.directed_cycle()):
        steps = set(zip(cycle, [*cycle[1:], cycle[0]], strict=True))
        closing = [edge for pair, edge in arrows.items() if pair in steps][-1]
        cause = f"the graph has the directed cycle {' -> '.join([*cycle, cycle[0]])}"
        raise InputError(
            cause, "Remove one of its edges or, if feedback is meant, add the line `cyclic`", closing.place
        )


def _parameters(graph: MixedGraph, numbering: list[str]) -> list[Parameter]:
    number = {name: k for k, name in enumerate(numbering)}
    parameters = []
    for name in numbering:
        sources = [*sorted(graph.parents(name), key=number.__getitem__), INTERCEPT]
        parameters += [Parameter(source, DIRECTED, name) for source in sources]
    for name in numbering:
        later = sorted(
            (spouse for spouse in graph.spouses(name) if number[spouse] > number[name]), key=number.__getitem__
        )
        parameters += [Parameter(name, BIDIRECTED, target) for target in [name, *later]]
    return parameters


def _thresholds(specification: Specification, statements: list[Statement]) -> list[Parameter]:
    """Those that a line names. The others wait for the data."""
    lines = {(line.variable, line.number): line for line in _only(syntax.Threshold, statements)}
    for (name, _), line in lines.items():
        if name not in specification.ordinal:
            cause = f"{name} has a threshold, but is not an ordinal column of the model"
            raise InputError(cause, f"Add the line `ordinal {name}`, or remove the threshold", line.place)
    return [Parameter(f"t{k}", THRESHOLD, name, place=line.place) for (name, k), line in lines.items()]


def _apply(specification: Specification, line: Statement) -> None:
    """Give a parameter what one line says of it."""
    match line:
        case syntax.Edge():
            if parameter := specification.find(line.source, line.arrow, line.target):  # `<->` at 0 is no edge
                _set(parameter, "value", line.value, line.place)
                _set(parameter, "label", line.label, line.place)
                parameter.free |= line.free or (line.source == INTERCEPT and line.value is None)
                parameter.place = parameter.place or line.place
        case syntax.Threshold():
            threshold = specification.find(f"t{line.number}", THRESHOLD, line.variable)
            assert threshold is not None
            _set(threshold, "value", line.value, line.place)
            _set(threshold, "label", line.label, line.place)
        case syntax.CoefficientPrior():
            parameter = _named(specification, line.source, DIRECTED, line.target, line.place)
            if line.fixed:
                _set(parameter, "value", line.mean, line.place)
            else:
                _set(parameter, "prior", (line.mean, line.variance), line.place)
        case syntax.DistributionPrior():
            parameter = _named(specification, line.source, line.arrow, line.target, line.place)
            _set(parameter, "prior", prior_of(line, parameter), line.place)
        case syntax.ScalePrior(fixed=True):
            parameter = _named(specification, line.source, BIDIRECTED, line.target, line.place)
            _set(parameter, "value", line.value, line.place)
        case syntax.ScalePrior():
            _check_names(specification, line.source, line.target, line.place)


def _check_names(specification: Specification, source: str, target: str, place: Place | None) -> None:
    for name in (source, target):
        if name not in specification.graph.index and name != INTERCEPT:
            remedy = respelling(name, specification.variables, "Add it to the graph, or remove this line")
            raise InputError(f"{name} is not a variable of the model", remedy, place)


def _named(specification: Specification, source: str, arrow: str, target: str, place: Place | None) -> Parameter:
    _check_names(specification, source, target, place)
    if parameter := specification.find(source, arrow, target):
        return parameter
    reverse = specification.find(target, arrow, source)
    remedy = f"The graph has {reverse.name}: turn one round" if reverse else "Add the edge, or remove this line"
    raise InputError(f"there is a prior for {source} {arrow} {target}, but the graph has no such edge", remedy, place)


def _set(parameter: Parameter, attribute: str, given: object, place: Place | None) -> None:
    earlier = getattr(parameter, attribute)
    if given is None or given == earlier:
        return
    if earlier is not None:
        tied = f" (or one labelled {parameter.label})" if parameter.label and attribute != "label" else ""
        cause = f"{parameter.name}{tied} is given the {attribute} {given} and also {earlier}"
        raise InputError(cause, "Keep one of the two", place)
    setattr(parameter, attribute, given)
    parameter.place = place


def share_labels(specification: Specification) -> None:
    """Give all the parameters with one label the value and the prior that any of them has."""
    for first, *others in specification.ties():
        for other in others:
            if other.kind != first.kind:
                cause = f"the label {first.label} ties the {first.kind} {first.name} to the {other.kind} {other.name}"
                raise InputError(cause, "Only parameters of one kind can be equal: use two labels", other.place)
            _set(first, "value", other.value, other.place)
            _set(first, "prior", other.prior, other.place)
        for other in others:
            other.value, other.prior = first.value, first.prior


def _apply_defaults(specification: Specification, std_lv: bool) -> None:
    """Fix what gives latents and ordinal variables their origin and units. dmgBayes's prior fixes no latent's."""

    def fix(parameter: Parameter, value: float) -> bool:
        if parameter.value is not None or parameter.free or parameter.prior:
            return False
        parameter.value, parameter.by_default = value, True
        if parameter.label:
            share_labels(specification)
        return True

    for name in specification.ordinal:
        fix(specification.variance(name), 1.0)
        fix(specification.intercept(name), 0.0)
    for name in specification.latent:
        if std_lv:
            fix(specification.variance(name), 1.0)
        if not specification.degrees:
            fix(specification.intercept(name), 0.0)
        if specification.marker(name) or specification.variance(name).value:
            continue
        loadings = specification.loadings(name)
        if sets_scale(_only(syntax.Constraint, specification.statements), loadings):
            continue
        if specification.degrees or not any(fix(loading, 1.0) for loading in loadings):
            example = f"`{loadings[0].name} 1 1 true` in the priors" if loadings else "give it an indicator"
            specification.warnings.append(
                f"Nothing fixes the scale of the latent {name}, so the prior alone sets it. "
                f"Fix a loading ({example}) or its variance (--std-lv)."
            )


def _check_fixed_errors(specification: Specification) -> None:
    """A variance fixed at 0 makes a variable a function of its parents: a latent with none is a constant."""
    graph = specification.graph
    added = specification.defaults.added if specification.defaults else ()
    by_defaults = {edge.name for edge in added if edge.added_by == "auto.var"}
    with_errors = [name for name in graph.vertices if specification.variance(name).value != 0]
    varying = {name for layer in nx.bfs_layers(graph.directed, with_errors) for name in layer}
    for variance in specification.of_kind("variance"):
        name, value = variance.target, variance.value
        if value is not None and value < 0:
            raise InputError(f"{variance.name} is fixed at {value:g}", "A variance cannot be negative", variance.place)
        if value != 0:
            continue
        freeing = f"free the variance (in lavaan syntax, `{name} ~~ {name}`)"
        if variance.name in by_defaults:
            freeing += ". Without `auto.var`, `--defaults lavaan` fixes variances at 0: `lavaan,auto.var` frees them"
        if spouses := graph.spouses(name):
            cause = f"{variance.name} is fixed at 0, so {name} can have no covariance with {listing(spouses)}"
            raise InputError(cause, f"Remove the covariance, or {freeing}", variance.place)
        if name not in varying and graph.index[name] < len(specification.observed):
            cause = f"{variance.name} is fixed at 0 and {name} has no parent that varies, so it would be constant"
            raise InputError(cause, f"Give it a parent, or {freeing}", variance.place)
