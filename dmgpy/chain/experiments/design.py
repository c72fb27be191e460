"""Choosing the next experiment, and saying how good it is."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from dmgpy.arguments import check_choice, checked
from dmgpy.categories import level_name
from dmgpy.chain.coding import as_runs, complete_rows
from dmgpy.chain.experiments import misspecification, regions
from dmgpy.chain.experiments.baselines import compare_with_baselines
from dmgpy.chain.experiments.bound import criteria_table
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
from dmgpy.errors import InputError
from dmgpy.missing_codes import NONE, Missing
from dmgpy.results import Result, matrix_dict
from dmgpy.sampling.chains import choose_seed
from dmgpy.sampling.workers import workers
from dmgpy.tables import Table, with_mcse

MOST_RUNS = 10_000
MOST_ENTRIES = 1_000_000
"""The limit on runs times predictors."""
LEAST_FOR_THREADS = 60
"""With fewer predictors and responses the time goes to Python, and threads only wait on each other."""

Item = TypeVar("Item")


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Design(Result):
    """The runs that teach most about the network, and how good they are.

    Attributes
    ----------
    sheet : DataFrame
        A row for each new run, in random order.
    criteria, verdict : DataFrame, str
        As `bound` gives them for this design.
    comparison : DataFrame
        The chosen criterion's `value` for this design, for the baselines, and for the ceiling that no design in the
        region passes. `lead` is the share of a baseline's value by which this design is better (for D, in the
        D-factor). Baselines that are drawn at random have Monte Carlo errors, `mcse` and `lead_mcse`.
    gap : float
        The ceiling's lead over this design.
    if_wrong : DataFrame or None
        Stein losses, with their errors, over `repetitions` simulated experiments whose effects differ from the guess.
    prior : Prior or None
        What the design assumes of the effects, for the fit that follows. None if that fit takes the pilot's rows.
    kind, criterion : str
        The kind of prior, and the criterion that was optimised.
    n, seed : int
        The runs in all, with the existing ones, and the seed that repeats the search.
    intercept : bool
        Whether the design allows for estimating the responses' means.
    warnings : list of str
        Reasons to doubt the result.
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

    def facts(self) -> dict[str, str]:
        return {
            "Design": f"{self.criterion}-optimal, of {len(self.sheet):,} runs ({self.n:,} in all), seed {self.seed}",
            "Prior": f"{self.kind}, {'with' if self.intercept else 'without'} an intercept",
        }

    def tables(self, in_full: bool = False) -> list[Table]:
        tables = [criteria_table(self.criteria, self.verdict), self._comparison_table()]
        if self.if_wrong is not None:
            tables.append(self._robustness_table(self.if_wrong))
        if in_full:
            rows = [list(map(level_name, run)) for run in self.sheet.itertuples(index=False)]
            tables.append(Table("The runs, in random order", list(self.sheet), rows, n_labels=0))
        return tables

    def to_dict(self) -> dict[str, Any]:
        return {
            "prior": self.kind,
            "criterion": self.criterion,
            "runs": len(self.sheet),
            "n": self.n,
            "intercept": self.intercept,
            "seed": self.seed,
            "criteria": matrix_dict(self.criteria),
            "verdict": self.verdict,
            "comparison": matrix_dict(self.comparison),
            "gap": self.gap,
            "repetitions": self.repetitions,
            "if_wrong": None if self.if_wrong is None else matrix_dict(self.if_wrong),
            "warnings": list(self.warnings),
        }

    def _comparison_table(self) -> Table:
        rows = []
        for name, row in self.comparison.iterrows():
            lead = "" if name in ("design", "ceiling") else with_mcse(f"{row['lead']:+.1%}", row["lead_mcse"], ".1%")
            rows.append([str(name), with_mcse(f"{row['value']:.6g}", row["mcse"]), lead])
        gap = math.ceil(self.gap * 1e4) / 1e4
        note = f"Gap to the ceiling: no design from the same choices is more than {gap:.2%} better."
        return Table("Against other designs", ["", self.criterion, "this design's lead"], rows, note)

    def _robustness_table(self, losses: pd.DataFrame) -> Table:
        rows = [
            [
                str(name),
                *(with_mcse(f"{row[key]:.3g}", row[f"{key}_mcse"]) for key in ("design", "no_experiment")),
                with_mcse(f"{row['change']:+.1%}", row["change_mcse"], ".1%"),
            ]
            for name, row in losses.iterrows()
        ]
        title = f"Stein loss over {self.repetitions:,} simulated experiments, if the true effects are"
        return Table(title, ["", "this design", "no experiment", "change"], rows)


@checked
def design(
    guess: Guess,
    runs: int,
    *,
    bounds: Range | None = None,
    ranges: Mapping[str, Range] | None = None,
    candidates: object = None,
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
    runs : int
        The number of new runs.
    bounds : (float, float), optional
        The lowest and highest value of every numeric predictor. By default, its range in the pilot.
    ranges : dict, optional
        Such bounds for single predictors, by name. A factor takes any level.
    candidates : DataFrame, optional
        Choose from these rows, with repeats, in place of bounds.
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
    choices = None if candidates is None else as_runs(candidates, missing)
    earlier = None if existing is None else as_runs(existing, missing)
    coding, seed = coding_of(guess, choices), choose_seed(seed)
    _check_options(guess, runs, len(coding.predictors), criterion, starts, repetitions)
    search_rng, simulation_rng, baseline_rng, order_rng = np.random.default_rng(seed).spawn(4)
    warnings: list[str] = []
    if choices is None:
        limits, warnings = regions.ranges_of(coding, bounds, ranges or {})
        choices = as_runs(regions.corners(coding, limits, order_rng), NONE) if coding.factors else None
    elif bounds is not None or ranges:
        raise InputError("both bounds and candidates are given", "Give one or the other")
    else:
        choices, warnings = complete_rows(choices, coding.columns)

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
        points = np.array(list(limits.values())).T if choices is None else coding.matrix(choices)
        plan = Plan.of(guess, coding, runs, earlier, points.mean(axis=0))
        _check_gain(plan)
        distinct = np.unique(points, axis=0, return_index=True)[1]
        region = Box(*plan.rows(points)) if choices is None else Candidates(plan.rows(points[distinct]))
        outcomes = plan.problem.searches(criterion, region, search_rng.spawn(starts), executor)
        found = order_rng.permutation(max(tracked("searching", outcomes, starts), key=lambda outcome: outcome[0])[1])
        if choices is None:
            sheet = pd.DataFrame(_box_values(plan, found, *points), columns=coding.columns)
        else:
            sheet = pd.concat(select_columns(choices, coding.columns), axis=1, keys=coding.columns)
            sheet = sheet.iloc[distinct[found]].reset_index(drop=True)
        rows = plan.rows(coding.matrix(as_runs(sheet, NONE)))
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
    check_choice(criterion, CRITERIA, "criterion")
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
