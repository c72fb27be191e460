"""The marginal likelihood of a bi-directed graph on centred data, as a product over its districts."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from dmgpy.arguments import checked
from dmgpy.covariance.normalizer import Effort
from dmgpy.data import Data, Missing, as_data
from dmgpy.errors import InputError, listing
from dmgpy.mixed.evidence.district_scores import BRIDGE, METHODS, SAMPLED, DistrictScore, choose_method, score_district
from dmgpy.mixed.evidence.prior_normalizer import Errors, independent_errors
from dmgpy.mixed.model.statements import Model
from dmgpy.mixed.problem import Problem, build_problem
from dmgpy.results import Result, plain
from dmgpy.sampling.chains import choose_seed
from dmgpy.sampling.estimates import Estimate
from dmgpy.sampling.workers import workers
from dmgpy.syntax import statements as syntax
from dmgpy.tables import Table

TARGET_ERROR = 0.02
MOST_SAMPLES = 2_000_000
MOST_BRIDGED = 2000
"""The variances and covariances of a district that needs bridge sampling."""
MOST_KEPT = 400_000_000
"""Those, over all the samples asked for."""
MOST_DISTRICTS_SHOWN = 30


@dataclass(frozen=True, repr=False)
class Score(Result):
    """`method` is the least exact of the districts': closed form, quadrature, importance or bridge sampling."""

    log_marginal_likelihood: float
    standard_error: float
    method: str
    districts: list[DistrictScore]
    n: int
    variables: list[str]
    skipped: list[str]
    prior: str
    seed: int
    warnings: list[str]

    def facts(self) -> dict[str, str]:
        return {
            "Rows": f"{self.n:,}, centred",
            "Columns": listing(self.variables, 100),
            "Skipped": listing(self.skipped, 100),
            "Prior": self.prior,
            "Method": f"{self.method}, seed {self.seed}" if self.method in SAMPLED else self.method,
        }

    def tables(self, in_full: bool = False) -> list[Table]:
        figure = f"{self.log_marginal_likelihood:.3f} (standard error {self.standard_error:.2g})"
        total = Table(f"Log marginal likelihood {figure}", [], [])
        if len(self.districts) == 1 or (len(self.districts) > MOST_DISTRICTS_SHOWN and not in_full):
            return [total]
        rows = [
            [
                listing(part.variables, 6),
                f"{part.log_marginal_likelihood:.3f}",
                f"{part.standard_error:.2g}",
                part.method,
            ]
            for part in self.districts
        ]
        return [Table("", ["District", "log factor", "standard error", "method"], rows), total]

    def to_dict(self) -> dict[str, Any]:
        return plain({"command": "score-bidirected", **asdict(self)})


@checked
def score_bidirected(
    model: Any,
    data: object,
    n_samples: int | None = None,
    *,
    monte_carlo: bool = False,
    seed: int | None = None,
    ignore: str | Sequence[str] | None = None,
    missing: Missing = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Score:
    """The marginal likelihood of a bi-directed graph, on centred data.

    With S the scatter, log p(data) = -(n m / 2) log(2 pi) + log I_G(a + n, U + S) - log I_G(a, U). Under the default
    prior U is integrated out too.

    Parameters
    ----------
    model : Model, str, list of str or networkx graph
        A `Model`, or whatever it takes as its graph.
    data : DataFrame or CovarianceData
        Complete rows, or their covariance matrix.
    n_samples : int, optional
        The least draws for each integral with no closed form. By default, enough for a standard error under 0.02.
    monte_carlo : bool, default False
        Sample even where a formula is exact.
    seed : int, optional
        The result depends on it alone, whatever the `jobs` or the `scheduler`.
    ignore : str or list of str, optional
        Columns to leave out.
    missing : str, number, list or dict, optional
        Codes for missing values, for all columns or by column.
    jobs : int, optional
        Threads to use; by default, one for each core.
    scheduler : str, optional
        The address of a Dask scheduler to run on.

    Returns
    -------
    Score
    """
    if n_samples is not None and not 1 <= n_samples <= MOST_SAMPLES:
        raise InputError(f"the number of samples is {n_samples}", f"Give from 1 to {MOST_SAMPLES:,}, or leave it out")
    seed = choose_seed(seed)
    problem = _bidirected_problem(model if isinstance(model, Model) else Model(model), as_data(data, missing), ignore)
    (sample,) = problem.moments
    parts = independent_errors(problem.prior)
    methods = [BRIDGE if monte_carlo else choose_method(part) for part in parts]
    for part, method in zip(parts, methods, strict=True):
        if method == BRIDGE:
            _check_bridged_size(part, n_samples)
    n_integrals = 2 * max(sum(method in SAMPLED for method in methods), 1)  # the posterior's and the prior's
    effort = Effort(n_samples, TARGET_ERROR / math.sqrt(n_integrals), monte_carlo)
    tasks = list(zip(parts, methods, np.random.default_rng(seed).spawn(len(parts)), strict=True))
    with workers(jobs, scheduler) as executor:
        sampled = {
            k: executor.submit(score_district, sample, *task, effort)
            for k, task in enumerate(tasks)
            if methods[k] in SAMPLED
        }
        districts = [
            sampled[k].result() if k in sampled else score_district(sample, *task, effort)
            for k, task in enumerate(tasks)
        ]

    total = sum(
        (Estimate(district.log_marginal_likelihood, district.standard_error) for district in districts), Estimate(0.0)
    )
    specification = problem.specification
    warnings = [*specification.warnings, *problem.observations[0].warnings]
    if n_samples is None and total.standard_error > TARGET_ERROR:
        warnings.append(f"Sampling stopped at a standard error of {total.standard_error:.2g}. Give N_SAMPLES for more.")
    if any(p.prior or p.value is not None or p.label for p in specification.of_kind("intercept")):
        warnings.append("The data is centred, so what the model says of intercepts is not used.")
    return Score(
        total.value,
        total.standard_error,
        max((district.method for district in districts), key=METHODS.index),
        districts,
        problem.n,
        specification.observed,
        specification.skipped,
        problem.prior.description,
        seed,
        warnings,
    )


def _check_bridged_size(part: Errors, n_samples: int | None) -> None:
    if (size := len(part.parameters)) > MOST_BRIDGED:
        raise InputError(
            f"the district of {listing(part.vertices)} has {size:,} variances and covariances, and the limit for "
            f"one that needs bridge sampling is {MOST_BRIDGED}",
            "Remove edges to split it into smaller districts",
        )
    if (n_samples or 0) * size > MOST_KEPT:
        cause = f"{n_samples:,} samples of the district of {listing(part.vertices)} would not fit in memory"
        raise InputError(cause, f"Give at most {MOST_KEPT // size:,}")


def _bidirected_problem(model: Model, data: Data, ignore: str | Sequence[str] | None) -> Problem:
    remedy = "or use `dmgpy compare`, which takes any continuous model"
    for line in model.statements:
        if isinstance(line, syntax.Edge) and line.arrow == syntax.DIRECTED and line.source != syntax.INTERCEPT:
            cause = f"{line.source} -> {line.target} is a directed edge, and only bi-directed graphs are scored"
            raise InputError(cause, f"Write <->, {remedy}", line.place)
        if isinstance(line, syntax.Latents) and line.names:
            cause = f"{listing(line.names)} is latent, and a scored graph has only observed variables"
            raise InputError(cause, f"Remove it, {remedy}", line.place)
    problem = build_problem(model, data, ignore)
    specification = problem.specification
    if specification.group:
        raise InputError("the model has groups, and a scored graph has one", f"Score each group alone, {remedy}")
    if specification.cluster or specification.weights:
        what = "clusters" if specification.cluster else "weights"
        cause = f"the model has {what}, and a score takes the rows as a simple random sample"
        raise InputError(cause, f"Use `dmgpy compare`, whose LOO allows for {what}, or leave them out")
    if specification.latent:
        name, edges = specification.latent[0], specification.of_kind("covariance", "variance")
        where = next((p.place for p in edges if name in (p.source, p.target) and p.place), None)
        cause = f"{name} is not a column of the data, and a scored graph can have no latent"
        raise InputError(cause, f"Check its spelling, {remedy}", where)
    for observations in problem.observations:
        observations.complete_moments("a bi-directed graph's score", remedy)
    return problem
