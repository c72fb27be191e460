"""Choosing the next experiment, and saying how good it is."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pandas as pd

from dmgpy.chain.coding import complete_rows
from dmgpy.chain.experiments import misspecification, regions
from dmgpy.chain.experiments.baselines import compare_with_baselines
from dmgpy.chain.experiments.plan import Plan, coding_of
from dmgpy.chain.experiments.regions import Range
from dmgpy.chain.experiments.search import Box, Candidates
from dmgpy.chain.guess import Guess
from dmgpy.chain.hyperparameters import stated_effects
from dmgpy.chain.independent import MOST_UNKNOWNS_ITERATED, check_size
from dmgpy.chain.labelled import solvable
from dmgpy.chain.laplace import CRITERIA, Criterion
from dmgpy.chain.priors import Prior
from dmgpy.data import select_columns
from dmgpy.errors import InputError, listing
from dmgpy.sampling.chains import choose_seed
from dmgpy.sampling.workers import workers

MOST_RUNS = 10_000
MOST_ENTRIES = 1_000_000
"""The limit on runs times predictors."""
LEAST_FOR_THREADS = 60
"""With fewer predictors and responses the time goes to Python, and threads only wait on each other."""

Item = TypeVar("Item")


@dataclass(frozen=True)
class Design:
    """`sheet` has a row per new run, in random order. `criteria` and `verdict` are as `bound` gives them.

    `comparison` holds the chosen criterion's `value` for this design, its rivals and the ceiling that no design in
    the region passes. `lead` is the share of a rival's value by which this design is better (for D, in the D-factor).
    Rivals drawn at random have standard errors, `mcse` and `lead_mcse`. `gap` is the ceiling's lead over this design.
    `if_wrong` holds simulated Stein losses when the true effects differ from the guess. `prior` is what the design
    assumes of the effects, for the fit that follows; it is None when that fit takes the pilot's rows instead.
    """

    sheet: pd.DataFrame
    kind: str
    criterion: Criterion
    n: int
    intercept: bool
    criteria: pd.DataFrame
    verdict: str
    comparison: pd.DataFrame
    if_wrong: pd.DataFrame | None
    repetitions: int
    prior: Prior | None
    seed: int
    warnings: list[str]

    @property
    def gap(self) -> float:
        """The most by which any other design from the same region is better, as a share."""
        lead = self.comparison["lead"]["ceiling"]
        return abs(float(lead / (1 + lead if self.criterion in "DE" else 1 - lead)))


def design(
    guess: Guess,
    runs: int,
    *,
    bounds: Range | None = None,
    ranges: Mapping[str, Range] | None = None,
    candidates: pd.DataFrame | None = None,
    existing: pd.DataFrame | None = None,
    criterion: Criterion = "S",
    starts: int = 5,
    repetitions: int | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[str, int, int], None] | None = None,
) -> Design:
    """The best `runs` runs to add to the `existing` ones: rows of `candidates`, or points within bounds.

    A predictor's bounds are those in `ranges`, else `bounds`, else its range in the pilot; a factor takes any level.
    `repetitions` is the number of simulated experiments behind `if_wrong`, and 0 skips them.
    """
    coding, seed = coding_of(guess, candidates), choose_seed(seed)
    _check_options(guess, runs, len(coding.predictors), criterion, starts, repetitions)
    search_rng, simulation_rng, baseline_rng, order_rng = np.random.default_rng(seed).spawn(4)
    warnings: list[str] = []
    if candidates is None:
        limits, warnings = regions.ranges_of(coding, bounds, ranges or {})
        candidates = regions.corners(coding, limits, order_rng) if coding.factors else None
    elif bounds is not None or ranges:
        raise InputError("both bounds and candidates are given", "Give one or the other")
    else:
        candidates, warnings = complete_rows(candidates, coding.columns)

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
        points = np.array(list(limits.values())).T if candidates is None else coding.matrix(candidates)
        plan = Plan.of(guess, coding, runs, existing, points.mean(axis=0))
        _check_gain(plan)
        distinct = np.unique(points, axis=0, return_index=True)[1]
        region = Box(*plan.rows(points)) if candidates is None else Candidates(plan.rows(points[distinct]))
        outcomes = plan.problem.searches(criterion, region, search_rng.spawn(starts), executor)
        found = order_rng.permutation(max(tracked("searching", outcomes, starts), key=lambda outcome: outcome[0])[1])
        if candidates is None:
            sheet = pd.DataFrame(_box_values(plan, found, *points), columns=coding.columns)
        else:
            sheet = pd.concat(select_columns(candidates, coding.columns), axis=1, keys=coding.columns)
            sheet = sheet.iloc[distinct[found]].reset_index(drop=True)
        rows = plan.rows(coding.matrix(sheet))
        criteria = plan.criteria(rows)
        comparison = compare_with_baselines(plan, criterion, region, points, rows, criteria, baseline_rng)
        repetitions = misspecification.default_repetitions(plan) if repetitions is None else repetitions
        losses = misspecification.simulated_losses(plan, rows, simulation_rng.spawn(repetitions), executor)
        if_wrong = (
            misspecification.loss_table(np.array(tracked("simulating", losses, repetitions))) if repetitions else None
        )
        warnings += (
            plan.warnings + _intercept_warnings(plan, criterion, rows) + misspecification.harm_warnings(if_wrong)
        )
        prior = (
            stated_effects(plan.fitting_prior, coding.predictors, plan.responses)
            if plan.fitting_prior is plan.belief
            else None
        )
    return Design(
        sheet=sheet,
        kind=plan.problem.prior.kind,
        criterion=criterion,
        n=plan.problem.n,
        intercept=plan.intercept,
        criteria=criteria,
        verdict=plan.verdict(criteria),
        comparison=comparison,
        if_wrong=if_wrong,
        repetitions=repetitions,
        prior=prior,
        seed=seed,
        warnings=list(dict.fromkeys(warnings)),
    )


def _check_options(guess: Guess, runs: int, p: int, criterion: str, starts: int, repetitions: int | None) -> None:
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
    if criterion not in CRITERIA:
        raise InputError(f"there is no criterion {criterion}", f"Choose from {listing(CRITERIA)}")
    most = min(MOST_RUNS, MOST_ENTRIES // p)
    if not 1 <= runs <= most:
        raise InputError(f"the number of runs is {runs:,}", f"Give 1 to {most:,}, and repeat the sheet for more")
    if not 1 <= starts <= 1000:
        raise InputError(f"the number of starts is {starts:,}", "Give 1 to 1,000")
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
    centred = (every := np.vstack([old, rows])) - every.mean(axis=0)
    none, designed, left = (objective(x.T @ x - old.T @ old)[0] for x in (0 * every, every, centred))
    if left - none >= 0.9 * (designed - none) - 1e-12:
        return []
    kept = max(left - none, 0) / (designed - none)
    return [
        "The design assumes that the responses' means without treatment are known to be 0. If they will be estimated,"
        f" as `chain fit` does by default, it keeps {kept:.0%} of its gain: give --intercept."
    ]
