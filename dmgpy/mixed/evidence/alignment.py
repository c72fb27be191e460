"""Whether models are of the same rows and outcomes, and which of their rows correspond."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from dmgpy.errors import InputError, listing
from dmgpy.mixed.evidence.conditioning import common_covariates, problem_to_score, variables_of
from dmgpy.mixed.evidence.crossvalidation import unit_numbers
from dmgpy.mixed.problem import Problem


def align(names: Sequence[str], problems: Sequence[Problem]) -> tuple[list[str], list[Problem], list[np.ndarray]]:
    """Refuse models of different data. Returns the columns to condition on, the problems to score, and their rows as
    `match_data` gives them, or else their clusters."""
    given = common_covariates(problems)
    unscored = [*given, *(name for problem in problems for name in problem.specification.covariates.coded_products)]
    match_data(names, problems, unscored)
    problems = [problem_to_score(problem, given, name) for name, problem in zip(names, problems, strict=True)]
    orders = match_data(names, problems, unscored)
    if problems[0].is_clustered:
        orders = [pd.unique(unit_numbers(problem)[order]) for problem, order in zip(problems, orders, strict=True)]
    return given, problems, orders


def match_data(names: Sequence[str], problems: Sequence[Problem], given: Sequence[str] = ()) -> list[np.ndarray]:
    """Refuse models that differ in their rows, or in columns other than those `given`. Returns, for each model, the
    positions among its rows of those that all share, in the first's order."""
    outcomes = [set(p.specification.observed) - set(variables_of(p, given)) for p in problems]
    for name, problem, columns in zip(names, problems, outcomes, strict=True):
        both = f"{names[0]} and {name}"
        if problems[0].specification.has_levels != problem.specification.has_levels:
            remedy = "Compare models with the same levels. The intraclass correlations show how much clusters matter"
            raise InputError(f"of {both}, only one has two levels", remedy)
        if len({frozenset(block.name for block in p.specification.blocks) for p in (problems[0], problem)}) > 1:
            raise InputError(f"{both} divide the rows into different groups", "Give every model the same --group")
        if problems[0].design != problem.design:
            first, second = (each.design or "neither" for each in (problems[0], problem))
            cause = f"{both} differ in their clusters or weights: one has {first}, and the other {second}"
            raise InputError(cause, "Give every model the same --cluster and --weights")
        if odd := sorted(outcomes[0] ^ columns):
            remedy = "Give every model the same ones: the line `variables A B` adds columns that have no edge"
            raise InputError(f"{both} model different columns: only one has {listing(odd)}", remedy)

    observed = [set(problem.specification.observed) for problem in problems]
    common, named = set.intersection(*observed), list(zip(names, problems, strict=True))
    orders = [_matching_rows(named[0], other, common) for other in named]
    if problems[0].is_clustered:
        units = [pd.factorize(unit_numbers(p)[order])[0] for p, order in zip(problems, orders, strict=True)]
        if any((other != units[0]).any() for other in units):
            raise InputError("the models divide the rows into different clusters", "Give every model the same ones")
    for i, j in combinations(range(len(problems)), 2):
        if (shared := observed[i] & observed[j]) != common:
            _matching_rows(named[i], named[j], shared)
    return orders


def _matching_rows(first: tuple[str, Problem], second: tuple[str, Problem], columns: set[str]) -> np.ndarray:
    """For each of the first's rows that shows any of the `columns`, its position among all the second's rows."""
    both, blocks = f"{first[0]} and {second[0]}", second[1].observations
    offsets = np.cumsum([0, *(block.moments.n for block in blocks)])
    number, positions = {block.block.name: k for k, block in enumerate(blocks)}, []
    for block in first[1].observations:
        k = number[block.block.name]
        ours, theirs = (whole.restricted(whole.block.restricted(columns)) for whole in (block, blocks[k]))
        if ours.moments.n != theirs.moments.n:
            cause = f"{both} are fitted to different rows: {ours.moments.n:,} and {theirs.moments.n:,} of them"
            raise InputError(cause, "Fit every model to the same table")
        positions.append(offsets[k] + blocks[k].rows_showing(theirs.block.observed)[ours.match(theirs, both)])
    if first[1].specification.has_levels:  # whose scores are by cluster: the rows of the level between
        return positions[1] - offsets[1]
    return np.concatenate(positions)
