"""How each kind of graph is learned.

Edges are judged on data made fit for a Gaussian likelihood. The estimate is of the values' own covariances.
"""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dmgpy.data import Data, place
from dmgpy.errors import InputError, listing
from dmgpy.learning.averaging import average, check_memory, prior_probability
from dmgpy.learning.bidirected import GraphSampler
from dmgpy.learning.bowfree import BowFreeGraphs
from dmgpy.learning.constraints import Constraints
from dmgpy.learning.factor_count import choose_factors, most_factors
from dmgpy.learning.factors import with_positive_sums
from dmgpy.learning.homogeneous import MOST_EXACT, HomogeneousGraphs, chance_penalty
from dmgpy.learning.inputs import LEAST_ROWS, Standardized
from dmgpy.learning.interventions import no_regimes, regimes_of, row_groups, set_values, without_causes
from dmgpy.learning.search import perturb_edges, search
from dmgpy.learning.summaries import sampled_fields, searched_fields
from dmgpy.learning.tails import (
    cross_kurtosis,
    variance_ridge,
    with_even_rows,
    with_least_information,
    with_normal_scores,
)
from dmgpy.syntax.knowledge import Intervention

LEAST_ESTIMATE_SWEEPS = 100
"""Chains that serve only the estimate are a fifth as long as those for the edges, but no shorter than this."""
LIKELIHOODS = ("log_marginal_likelihood", "loglik", "bic")
"""The figures that need a density of the values, which ranks lack."""


@dataclass(frozen=True)
class Task:
    data: Data
    sample: Standardized
    constraints: Constraints
    interventions: list[Intervention]
    options: dict[str, Any]
    seed: int
    executor: Executor
    progress: Callable[[str, float, float], None]


class Found(NamedTuple):
    """The fields of a `LearnedGraph`, the options in force, and the estimate's means in standard units."""

    fields: dict[str, Any]
    options: dict[str, Any]
    shift: np.ndarray | float = 0.0


def learn_bidirected(task: Task) -> Found:
    sample, constraints, options = task.sample, task.constraints, task.options
    check_memory(options["chains"], len(sample.names))
    judged = with_even_rows(with_normal_scores(sample))
    if (n_factors := options["factors"]) == "auto":
        task.progress("choosing the number of factors", 0, 1)
        n_factors = choose_factors(judged, constraints, np.random.default_rng(task.seed))
    elif n_factors > (most := most_factors(judged)):
        cause = f"--factors is {n_factors}, and {len(sample.names)} columns in {sample.n:,} rows can identify {most}"
        raise InputError(cause, f"Give {most} at most, or auto")
    sampler = GraphSampler.of(judged, constraints, n_factors)
    run = options["chains"], task.seed, task.executor, task.progress
    means = estimate = average(sampler, options["sweeps"], options["error"], *run)
    if judged.normal_scores:
        sweeps = min(max(means.sweeps // 5, LEAST_ESTIMATE_SWEEPS), means.sweeps)
        estimate = average(GraphSampler.of(with_even_rows(sample), constraints, n_factors), sweeps, None, *run)

    fields, prior = sampled_fields(constraints, options, means), prior_probability(sampler, task.seed)
    fields["details"] |= {"prior_edge_probability": prior[0], "prior_edge_probability_mcse": prior[1]}
    fields["details"] |= {"missing_cells": sample.n_missing, "factors": n_factors}
    fields["covariance_mcse"] = _in_units(sample, estimate.covariance_mcse)
    if n_factors:
        axes, sizes, _ = np.linalg.svd(estimate.loadings, full_matrices=False)
        names = _factor_names(n_factors, [*sample.names, *sample.skipped])
        fields["loadings"] = pd.DataFrame(with_positive_sums(axes * sizes), sample.names, names)
    return Found(_with_estimate(fields, judged, estimate.covariance, variance_ridge(sample)), options)


def learn_homogeneous(task: Task) -> Found:
    _check_complete(task, "homogeneous")
    sample, constraints, options = task.sample, task.constraints, dict(task.options)
    judged, size = _for_a_search(sample), len(sample.names)
    if options["penalty"] is None:
        options["penalty"] = chance_penalty(size, judged.effective_n - 1)
    space = HomogeneousGraphs(judged.scatter, judged.effective_n - 1, options["penalty"], constraints)
    if size <= MOST_EXACT:
        space.start()  # refuses knowledge that no forest fits
        options["restarts"], found = None, perturb_edges(space, space.best(), np.random.SeedSequence(0))
    else:
        found = search(space, options["restarts"], task.seed, task.executor, task.progress)

    fields = searched_fields(space, constraints, found, size <= MOST_EXACT)
    on_values = replace(space, scatter=(sample.n - 1) * sample.correlation, n=sample.n - 1)
    score, covariance = on_values.estimate(found.graph)
    fields["details"]["log_marginal_likelihood"] = float(score) - (sample.n - 1) * float(np.log(sample.sd).sum())
    return Found(_with_estimate(fields, judged, covariance, variance_ridge(sample)), options)


def learn_mixed(task: Task) -> Found:
    _check_complete(task, "mixed")
    sample, constraints, options = task.sample, task.constraints, dict(task.options)
    n, size = sample.n, len(sample.names)
    if n < size + LEAST_ROWS:
        cause = f"--kind mixed needs {LEAST_ROWS} more rows than variables, and there are {n} for {size}"
        raise InputError(cause, "Drop columns with --ignore, or use --kind bidirected", place(task.data))
    if task.interventions:
        was_set = set_values(task.data, task.interventions, sample.names)
        assert sample.rows is not None
        counts = was_set.sum(axis=0)
        always = counts == n
        constraints = without_causes(constraints, always, task.interventions)
        regimes = regimes_of(sample.rows, was_set & ~always)
        largest = max(row_groups(was_set), key=len)  # a mixture of regimes would pass for heavy tails
        judged = replace(sample, kappa=cross_kurtosis(sample.rows[np.ix_(largest, ~was_set[largest[0]])]))
    else:
        counts, regimes, judged = np.zeros(size, int), no_regimes(size), _for_a_search(sample)
    if options["penalty"] is None:
        options["penalty"] = math.log(size)
    penalty = math.log(judged.effective_n) / 2 + options["penalty"]
    space = BowFreeGraphs(judged.correlation, judged.effective_n, penalty, constraints, regimes)
    found = search(space, options["restarts"], task.seed, task.executor, task.progress)

    fields, to_ml = searched_fields(space, constraints, found, False), (n - 1) / n
    row_loglik, mean, covariance = replace(space, correlation=sample.correlation, n=n).estimate(found.graph)
    n_values = n * (1 - regimes.shares @ regimes.targets)
    loglik = float(n * row_loglik) - float(n_values @ np.log(sample.sd * math.sqrt(to_ml)))
    bic = -2 * loglik + (int(np.count_nonzero(found.graph)) // 2 + 2 * size) * math.log(n)
    set_counts = {name: int(count) for name, count in zip(sample.names, counts, strict=True) if count}
    fields["details"] |= {"loglik": loglik, "bic": bic, "interventions": set_counts}
    ridge = 0.0 if task.interventions else variance_ridge(sample)
    return Found(_with_estimate(fields, judged, covariance * to_ml, ridge), options, mean * math.sqrt(to_ml))


def _for_a_search(sample: Standardized) -> Standardized:
    return with_least_information(with_even_rows(with_normal_scores(sample)))


def _check_complete(task: Task, kind: str) -> None:
    sample = task.sample
    if sample.incomplete is not None and not sample.ranked:
        names = listing(np.array(sample.names)[np.isnan(sample.incomplete).any(axis=0)])
        cause = f"--kind {kind} needs complete rows, and values are missing in {names} ({sample.n_missing:,} in all)"
        remedy = "Remove the incomplete rows or those columns, or use --kind bidirected"
        raise InputError(cause, remedy, place(task.data))


def _with_estimate(
    fields: dict[str, Any], judged: Standardized, covariance: np.ndarray, ridge: float
) -> dict[str, Any]:
    """The ridge goes on each variance given the other variables, so that a near dependence among them survives it."""
    if ridge:
        covariance = covariance + np.diag(ridge / np.linalg.inv(covariance).diagonal())
    tails = {
        "normal_scores": judged.normal_scores,
        "rescaled_rows": judged.rescaled_rows,
        "effective_n": judged.effective_n,
        "ridge": ridge,
    }
    details = fields["details"] | {"tails": tails, "ranks": [judged.names[k] for k in judged.ranked]}
    if judged.ranked:
        sd = np.ones(len(covariance))
        sd[judged.ranked] = np.sqrt(covariance.diagonal()[judged.ranked])
        covariance = covariance / np.outer(sd, sd)
        details |= dict.fromkeys(details.keys() & LIKELIHOODS)
    return fields | {"covariance": _in_units(judged, covariance), "details": details}


def _in_units(sample: Standardized, matrix: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame((matrix + matrix.T) / 2 * np.outer(sample.sd, sample.sd), sample.names, sample.names)


def _factor_names(count: int, columns: list[str]) -> list[str]:
    """F1, F2 and so on, with as many Fs as it takes to differ from the columns."""
    taken, stem = {name.upper() for name in columns}, "F"
    while not taken.isdisjoint(names := [f"{stem}{k + 1}" for k in range(count)]):
        stem += "F"
    return names
