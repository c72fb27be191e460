"""The information bound: what an experiment can gain at most, and what a given design gains."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dmgpy.arguments import checked
from dmgpy.chain.coding import as_runs
from dmgpy.chain.experiments.covariates import Covariates
from dmgpy.chain.experiments.plan import Plan, coding_of
from dmgpy.chain.guess import Guess
from dmgpy.chain.labelled import solvable
from dmgpy.data import expand_columns
from dmgpy.data.missing import NONE, Missing
from dmgpy.errors import InputError, listing
from dmgpy.results import Result, matrix_dict
from dmgpy.tables import Table


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Bound(Result):
    """The design criteria with no experiment, with a given design, and at the information bound.

    Attributes
    ----------
    criteria : DataFrame
        The rows "no experiment", "design" (if one is given) and "bound". The columns are S, D, A, E and
        D_factor = exp((D - D with no experiment) / (k (k+1)/2)), for k responses.
    verdict : str
        One sentence on what an experiment can gain.
    kind : str
        The kind of prior.
    n : int
        The runs in all, with the existing ones.
    predictors : list of str
        The columns of the design matrix.
    warnings : list of str
        Reasons to doubt the result.
    """

    kind: str
    n: int
    predictors: list[str]
    criteria: pd.DataFrame
    verdict: str
    warnings: list[str]

    def facts(self) -> dict[str, str]:
        return {"Runs": f"{self.n:,} in all", "Prior": self.kind, "Predictors": listing(self.predictors) or "any"}

    def tables(self, in_full: bool = False) -> list[Table]:
        return [criteria_table(self.criteria, self.verdict)]

    def to_dict(self) -> dict[str, Any]:
        return {
            "prior": self.kind,
            "n": self.n,
            "predictors": list(self.predictors),
            "criteria": matrix_dict(self.criteria),
            "verdict": self.verdict,
            "warnings": list(self.warnings),
        }


def criteria_table(criteria: pd.DataFrame, verdict: str) -> Table:
    rows = [[str(name), *(f"{value:.6g}" for value in row)] for name, row in criteria.iterrows()]
    return Table("Design criteria", ["", "S (low)", "D (high)", "A (low)", "E (high)", "D-factor"], rows, verdict)


@checked
def bound(
    guess: Guess,
    design: object = None,
    *,
    runs: int | None = None,
    existing: object = None,
    covariates: str | Sequence[str] | None = None,
    missing: Missing = None,
) -> Bound:
    """Say what a design, or any design of so many runs, can teach about the network.

    Parameters
    ----------
    guess : Guess
        The network and the direct effects that are assumed, from `Fit.guess` or from other knowledge.
    design : DataFrame, optional
        A design to judge, with a row for each run.
    runs : int, optional
        The number of new runs, without a `design`.
    existing : DataFrame, optional
        Runs already made, which the new ones join.
    covariates : str or list of str, optional
        Predictors that can only be observed. They vary as in the pilot, whatever `design` has for them.
    missing : str, number, list or dict, optional
        Codes that stand for missing values, as `--missing` takes them, or a dict of them by column.

    Returns
    -------
    Bound

    References
    ----------
    Shen and Solis-Lemus, arXiv:2107.01306.
    """
    sheet = None if design is None else as_runs(design, NONE)  # a plan has settings, and no codes
    earlier = None if existing is None else as_runs(existing, missing)
    if sheet is not None and runs not in (None, len(sheet)):
        raise InputError(f"the design has {len(sheet)} runs, not {runs}", "Leave out --runs")
    if sheet is None and runs is None:
        raise InputError("the size of the experiment is not given", "Give --runs or --design")
    with solvable():
        coding = coding_of(guess, sheet)
        unknown = Covariates.of(
            coding, expand_columns(covariates, coding.columns), earlier if guess.settings is None else guess.settings
        )
        x = unknown.completed(np.zeros((1, len(unknown.others.predictors)))) if sheet is None else unknown.matrix(sheet)
        plan = Plan.of(guess, unknown, len(x) if runs is None else runs, earlier, x.mean(axis=0))
        criteria = plan.criteria(None if sheet is None else plan.rows(x))
    return Bound(
        kind=plan.problem.prior.kind,
        n=plan.problem.n,
        predictors=coding.predictors,
        criteria=criteria,
        verdict=plan.verdict(criteria),
        warnings=plan.warnings,
    )
