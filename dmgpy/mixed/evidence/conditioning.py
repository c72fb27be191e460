"""Scores given the covariates: which columns those are, and the covariates' model by itself."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import combinations, product

import numpy as np

from dmgpy.errors import InputError, listing
from dmgpy.mixed.model.covariates import ADDED_BY
from dmgpy.mixed.model.multiblock.levels import check_one_level
from dmgpy.mixed.model.parameters import without_block
from dmgpy.mixed.model.prior.conjugate import conditionable, marginal_prior
from dmgpy.mixed.observation.choose import observe
from dmgpy.mixed.problem import Problem, build_problem, model_prior
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED, Edge, Statement, Variables


def source_columns(problem: Problem) -> dict[str, str]:
    """Each observed variable's column in the table, before blocks and dummies renamed it."""
    covariates, blocks = problem.specification.covariates, problem.specification.blocks
    factors = {dummy: name for name in covariates.levels for dummy in covariates.coded([name])}
    plain = {name: without_block(name, block.name) for block in blocks for name in block.observed}
    return {name: factors.get(column, column) for name, column in plain.items()}


def variables_of(problem: Problem, columns: Collection[str]) -> list[str]:
    return [name for name, column in source_columns(problem).items() if column in columns]


def common_covariates(problems: Sequence[Problem]) -> list[str]:
    """The columns that are exogenous in every model that has them, and a predictor in at least one."""
    sources = [source_columns(problem) for problem in problems]
    given = dict.fromkeys(
        column
        for problem, source in zip(problems, sources, strict=True)
        for name, column in source.items()
        if name in problem.specification.exogenous
    )
    while True:
        refused = set()
        for problem, source in zip(problems, sources, strict=True):
            names = set(variables_of(problem, given))
            refused |= {source[name] for name in names - conditionable(problem.prior, names)}
        if not refused:
            return list(given)
        given = {column: None for column in given if column not in refused}


def covariates_alone(problem: Problem, names: Collection[str]) -> Problem:
    """The model of these `conditionable` variables, under the prior that the whole model gives them."""
    prior = marginal_prior(problem.prior, names)
    whole = {observations.block.name: observations for observations in problem.observations}
    specification = prior.basis.written
    return Problem(specification, [whole[block.name].restricted(block) for block in specification.blocks], prior)


def with_detached_products(problem: Problem) -> Problem:
    """The problem with its auxiliary equations fixed, so that they add only a known constant to its evidence."""
    specification, (model, data, _) = problem.specification, problem.inputs
    values = problem.detached(np.zeros((1, len(specification.parameters))))[0].tolist()
    parameters = [
        replace(p, value=value) if p.name in specification.auxiliary else p
        for p, value in zip(specification.parameters, values, strict=True)
    ]
    specification, observations = observe(replace(specification, parameters=parameters), data)
    prior = model_prior(model, specification, problem.moments)
    return Problem(specification, observations, prior, inputs=problem.inputs)


def problem_to_score(problem: Problem, given: Sequence[str], name: str) -> Problem:
    """The problem itself, unless its prior is retired or it needs the `given` columns that it does not use.

    It needs them if a predictor of its is scored too, or has missing values. A model with more covariates would
    otherwise gain by predicting that one, whatever they do for the outcomes. So they join it, with no effect.
    """
    specification, source = problem.specification, source_columns(problem)
    predictors = specification.graph.in_order(specification.exogenous)
    predictors = [variable for variable in predictors if source[variable] in specification.covariates.predictors]
    incomplete = {variable for block in problem.observations for variable in block.incomplete_columns}
    used = list(dict.fromkeys(source[variable] for variable in predictors))
    unused = [column for column in given if column not in used]
    if specification.covariates.held or all(source[v] in given and v not in incomplete for v in predictors):
        unused = []
    if not (unused or problem.prior.is_retired):
        return problem

    model, data, ignore = problem.inputs
    lines: list[Statement] = []
    if unused:
        what = f"scoring {name} given {listing(unused)}, which it lacks, beside a covariate that is scored too,"
        check_one_level(model.statements, what, "Give every model the same covariates, with 0* for no effect")
        children = (edge.target for edge in specification.of_kind("coefficient"))
        outcome = specification.written_name(next(name for name in children if name not in specification.products))
        pairs = [*product(unused, used), *combinations(unused, 2)]
        lines = [Variables(tuple(unused)), *(Edge(column, DIRECTED, outcome, value=0.0) for column in unused)]
        lines += [Edge(one, BIDIRECTED, other, added_by=ADDED_BY) for one, other in pairs]
    try:
        extended = build_problem(model.with_statements([*model.statements, *lines]), data, ignore)
    except InputError as error:
        cause = f"{name} must be scored given {listing(unused)}, as the other models are, but {error.cause}"
        raise InputError(cause, "Fit every model to the same table, with no covariate ignored") from None
    names = variables_of(extended, given)
    if not conditionable(extended.prior, names).issuperset(names):
        cause = f"{name} cannot be scored given {listing(given)}, as the moments of its covariates are constrained"
        raise InputError(cause, "Remove its `independent` line and any constraint on them, or compare fewer models")
    return extended
