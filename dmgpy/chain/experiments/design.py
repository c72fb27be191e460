"""Choosing the next experiment, and saying how good it is."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from functools import cache
from typing import TypeVar

import numpy as np
import pandas as pd

from dmgpy.arguments import check_choice, checked, whole_number
from dmgpy.chain.coding import Coding, as_runs
from dmgpy.chain.experiments import misspecification, regions
from dmgpy.chain.experiments.baselines import compare_with_baselines
from dmgpy.chain.experiments.choices import Choices, Limits
from dmgpy.chain.experiments.covariates import Covariates
from dmgpy.chain.experiments.limited import LimitedCandidates
from dmgpy.chain.experiments.plan import RUN, Plan, coding_of
from dmgpy.chain.experiments.regions import Range
from dmgpy.chain.experiments.results import Design
from dmgpy.chain.guess import Guess
from dmgpy.chain.independent import MOST_UNKNOWNS_ITERATED, check_size
from dmgpy.chain.labelled import solvable
from dmgpy.chain.laplace import CRITERIA, Criterion
from dmgpy.data import column_names, expand_columns, select_columns
from dmgpy.data.missing import NONE, Missing
from dmgpy.errors import InputError
from dmgpy.sampling.chains import choose_seed
from dmgpy.sampling.workers import workers

MOST_RUNS = 10_000
MOST_ENTRIES = 1_000_000
"""The limit on runs times predictors."""
SIZES_TRIED = 5
"""Within a budget, so many numbers of runs are compared at a time, on ever finer grids."""
LEAST_FOR_THREADS = 60
"""With fewer predictors and responses the time goes to Python, and threads only wait on each other."""

Item = TypeVar("Item")


@checked
def design(
    guess: Guess,
    runs: int | None = None,
    *,
    bounds: Range | None = None,
    ranges: Mapping[str, Range] | None = None,
    candidates: object = None,
    covariates: str | Sequence[str] | None = None,
    cost: str | None = None,
    budget: float | None = None,
    repeats: bool = True,
    subject: str | None = None,
    ignore: str | Sequence[str] | None = None,
    existing: object = None,
    missing: Missing = None,
    criterion: Criterion = "S",
    starts: int = 5,
    repetitions: int | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[str, int, int], None] | None = None,
) -> Design:
    """Find the experiment that teaches most about the network.

    Parameters
    ----------
    guess : Guess
        The network and the direct effects that are assumed, from `Fit.guess` or from other knowledge.
    runs : int, optional
        The number of new runs. With a `budget`, by default the best number.
    bounds : (float, float), optional
        The lowest and highest value of every numeric predictor. By default, its range in the pilot.
    ranges : dict, optional
        Such bounds for single predictors, by name. A factor takes any level.
    candidates : DataFrame, optional
        Choose from these rows. With `covariates` or bounds, the predictors that they lack are set freely.
    covariates : str or list of str, optional
        Predictors that can only be observed. Unless the candidates have them, they vary as in the pilot.
    cost, budget : str, float, optional
        The candidates' column of costs, and the most that the design may cost.
    repeats : bool
        Whether a candidate may be chosen more than once.
    subject : str, optional
        A column of the candidates, each of whose values gets one run at most. By default, one called subject.
    ignore : str or list of str, optional
        Columns of the candidates to leave out.
    existing : DataFrame, optional
        Runs already made, which the new ones join.
    missing : str, number, list or dict, optional
        Codes that stand for missing values, as `--missing` takes them, or a dict of them by column.
    criterion : str
        "S", the expected Stein loss, or "D", "A" or "E", of the Laplace precision of Omega.
    starts : int
        The searches to keep the best of.
    repetitions : int, optional
        The simulated experiments behind `if_wrong`, or 0 for none. By default, fewer for larger problems.
    seed : int, optional
        The same seed gives the same result. By default one is chosen, and the result records it.
    jobs : int, optional
        Workers to use; by default one for each core. The result does not depend on it.
    scheduler : str, optional
        The address of a Dask scheduler to run on.
    progress : callable, optional
        Called with the stage, the work done and its total.

    Returns
    -------
    Design

    References
    ----------
    Shen and Solis-Lemus, arXiv:2107.01306.
    """
    table = None if candidates is None else _without(as_runs(candidates, missing), ignore)
    earlier = None if existing is None else as_runs(existing, missing)
    coding, seed, limits = coding_of(guess, table), choose_seed(seed), Limits(cost, budget, subject, repeats)
    _check_options(guess, len(coding.predictors), criterion, starts, repetitions)
    most_runs = min(MOST_RUNS, MOST_ENTRIES // len(coding.predictors))
    if runs is None and budget is None:
        raise InputError("the size of the experiment is not given", "Give --runs, or --cost and --budget")
    if runs is not None and not 1 <= runs <= most_runs:
        raise InputError(f"the number of runs is {runs:,}", f"Give 1 to {most_runs:,}, and repeat the sheet for more")
    search_rng, simulation_rng, baseline_rng, order_rng = np.random.default_rng(seed).spawn(4)
    observed, listed = expand_columns(covariates, coding.columns), [] if table is None else column_names(table)
    unlisted = [name for name in observed if name not in listed]
    unknown = Covariates.of(coding, unlisted, earlier if guess.settings is None else guess.settings)
    if table is not None:
        if not (observed or bounds or ranges):
            select_columns(table, coding.columns)  # a predictor that they lack is more likely misspelt than free
        choices = Choices.among(table, unknown, limits, bounds, ranges or {}, order_rng)
    elif limits != Limits() or ignore:
        raise InputError("costs, subjects, repeats and ignored columns are those of candidates", "Give --candidates")
    else:
        choices = Choices.within_bounds(unknown, bounds, ranges or {}, order_rng)

    @cache
    def plan_of(count: int) -> Plan:
        return Plan.of(guess, unknown, count, earlier, choices.points.mean(axis=0))

    def tracked(stage: str, items: Iterable[Item], total: int) -> list[Item]:
        done: list[Item] = []
        for item in items:
            done.append(item)
            if progress:
                progress(stage, len(done), total)
        return done

    if len(coding.predictors) + len(guess.precision) < LEAST_FOR_THREADS:
        jobs = 1 if jobs is None else jobs
    with solvable(), workers(jobs, scheduler) as executor:
        plan = plan_of(runs or most_runs)
        region = choices.region(plan.rows(choices.points))
        _check_gain(plan)
        choices.check(region, runs or 2)
        if runs is None and isinstance(region, LimitedCandidates):
            plan = plan_of(_best_size(plan_of, criterion, region, most_runs, search_rng))
        outcomes = plan.problem.searches(criterion, region, search_rng.spawn(starts), executor)
        found = order_rng.permutation(max(tracked("searching", outcomes, starts), key=lambda outcome: outcome[0])[1])
        if choices.table is None:
            values = _box_values(plan, found, *choices.points)[:, ~unknown.mask]
            chosen = pd.DataFrame(values, columns=unknown.others.columns)
        else:
            chosen = choices.table.iloc[found].reset_index(drop=True)
        rows = plan.rows(unknown.matrix(as_runs(chosen, NONE)))
        criteria = plan.criteria(rows)
        comparison = compare_with_baselines(plan, criterion, region, choices.points, rows, criteria, baseline_rng)
        repetitions = misspecification.default_repetitions(plan) if repetitions is None else repetitions
        losses = misspecification.simulated_losses(plan, rows, simulation_rng.spawn(repetitions), executor)
        if_wrong = (
            misspecification.loss_table(np.array(tracked("simulating", losses, repetitions))) if repetitions else None
        )
        warnings = choices.warnings + plan.warnings + _intercept_warnings(plan, criterion, rows)
    measured = plan.responses + ([guess.log_ratio] if guess.log_ratio else [])
    fit_arguments = {
        "predictors": coding.columns,
        "responses": plan.responses,
        "prior": plan.fitting_prior,
        "intercept": plan.intercept,
        "factors": list(coding.factors) or None,
        "log_ratio": guess.log_ratio,
        "pseudocount": guess.pseudocount or None,
    }
    spent = float(choices.costs[found].sum()) if cost and choices.costs is not None else None
    return Design(
        sheet=chosen[unknown.others.columns],
        worksheet=_worksheet(chosen, coding, measured),
        fit_arguments=fit_arguments,
        covariates=observed,
        limits=asdict(choices.limits) | {"spent": spent},
        kind=plan.problem.prior.kind,
        criterion=criterion,
        n=plan.problem.n,
        intercept=plan.intercept,
        criteria=criteria,
        verdict=plan.verdict(criteria),
        comparison=comparison,
        if_wrong=if_wrong,
        repetitions=repetitions,
        seed=seed,
        warnings=list(dict.fromkeys(warnings + misspecification.harm_warnings(if_wrong))),
    )


def _without(table: pd.DataFrame, ignore: str | Sequence[str] | None) -> pd.DataFrame:
    names = column_names(table)
    return table.loc[:, ~np.isin(names, expand_columns(ignore, names))]


def _best_size(
    plan_of: Callable[[int], Plan],
    criterion: Criterion,
    region: LimitedCandidates,
    limit: int,
    rng: np.random.Generator,
) -> int:
    """The number of runs that does best within the budget: from as many as it buys at any cost, to the most it buys."""

    @cache
    def value(runs: int) -> float:
        return plan_of(runs).problem.search(criterion, region, rng)[0]

    high = region.most_runs(limit)
    low = int(np.clip(region.budget // region.costs.max(), 2, high))
    while True:
        sizes = np.unique(np.linspace(low, high, SIZES_TRIED).round().astype(int)).tolist()
        best = int(np.argmax([value(runs) for runs in sizes]))
        if high - low < SIZES_TRIED:
            return sizes[best]
        low, high = sizes[max(best - 1, 0)], sizes[min(best + 1, len(sizes) - 1)]


def _worksheet(chosen: pd.DataFrame, coding: Coding, measured: list[str]) -> pd.DataFrame:
    """Run numbers, the candidates' other columns, the predictors, and empty columns for what is to be measured."""
    kept = chosen.drop(columns=measured, errors="ignore")
    others = kept.drop(columns=coding.columns, errors="ignore")
    sheet = pd.concat(
        [others, kept.loc[:, kept.columns.isin(coding.columns)].reindex(columns=coding.columns + measured)], axis=1
    )
    name = RUN
    while name in sheet:
        name = f"new {name}"
    sheet.insert(0, name, np.arange(1, len(sheet) + 1))
    return sheet


def _check_options(guess: Guess, p: int, criterion: str, starts: int, repetitions: int | None) -> None:
    if guess.prior.kind in ("flat", "wishart"):
        cause = (
            f"under the {guess.prior.kind} prior no design helps to learn the network, so there is nothing to optimise"
        )
        remedy = "Only the number of runs matters there. To design, state the direct effects under the mgig prior"
        raise InputError(cause, remedy)
    if guess.prior.resolved("mgig").kind == "independent":
        check_size(p + guess.intercept, len(guess.precision), MOST_UNKNOWNS_ITERATED)
    if p == 0:
        raise InputError("there is no guess of the direct effects", "Give --direct-effects or --from-fit")
    check_choice(criterion, CRITERIA, "criterion")
    whole_number(starts, "number of starts", most=1000)
    if repetitions and not 2 <= repetitions <= 100_000:
        raise InputError(f"the number of repetitions is {repetitions:,}", "Give 2 to 100,000, or 0 for none")


def _check_gain(plan: Plan) -> None:
    if not plan.problem.prior.mean.any():
        raise InputError(
            "every guessed effect is 0, so no design helps", "Give a guess in which treatments have effects"
        )
    if plan.intercept and plan.problem.n < 2:
        raise InputError("a single run is spent on the intercept", "Give 2 runs or more")


def _box_values(plan: Plan, rows: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The rows in the predictors' units, to a millionth of each range, with signs balanced where that is free."""
    x = rows[:, int(plan.intercept) :] + plan.origin
    if not plan.intercept and (low == -high).all():
        x = regions.balanced(x, plan.problem.existing.sum(axis=0))
    for column, least, most in zip(x.T, low, high, strict=True):
        near = 1e-6 * (most - least)
        rounded = column.round(-math.floor(math.log10(near or 1)))
        column[:] = np.select([column <= least + near, column >= most - near], [least, most], rounded)
    return x + 0.0  # no negative zeros


def _intercept_warnings(plan: Plan, criterion: Criterion, rows: np.ndarray) -> list[str]:
    """`fit` estimates the responses' means by default, which centres X. Say so if a design for known means suffers."""
    if plan.intercept:
        return []
    objective, old = plan.problem.objective(criterion), plan.problem.existing
    every = np.vstack([old, rows])
    variants = np.zeros_like(every), every, every - every.mean(axis=0)
    none, designed, left = (objective(x.T @ x - old.T @ old)[0] for x in variants)
    if left - none >= 0.9 * (designed - none) - 1e-12:
        return []
    kept = max(left - none, 0) / (designed - none)
    return [
        "The design assumes that the responses' means without treatment are known to be 0. If they will be estimated,"
        f" as `chain fit` does by default, it keeps {kept:.0%} of its gain: give --intercept."
    ]
