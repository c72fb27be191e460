"""What `design` returns, and its facts and tables. Those are made from its summary, so that a saved design has them."""

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from dmgpy.chain.experiments.bound import criteria_table
from dmgpy.chain.laplace import Criterion
from dmgpy.chain.priors import Prior
from dmgpy.data.categories import level_name
from dmgpy.errors import listing
from dmgpy.results import Result, Summary, matrix_dict, plain
from dmgpy.tables import Table, with_mcse


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Design(Result):
    """The runs that teach most about the network, and how good they are.

    Attributes
    ----------
    sheet : DataFrame
        The predictors of each new run, in random order.
    worksheet : DataFrame
        The same to be filled in: with run numbers, the candidates' other columns, and empty ones for what is measured.
    fit_arguments : dict
        `fit(filled_worksheet, **fit_arguments)` is the fit that was simulated. Add `existing` if the design had it.
    criteria, verdict : DataFrame, str
        As `bound` gives them for this design.
    comparison : DataFrame
        The chosen criterion's `value` for this design, for the baselines, and for the ceiling that no design in the
        region passes. `lead` is the share of a baseline's value by which this design is better (for D, in the
        D-factor). Baselines that are drawn at random have Monte Carlo errors, `mcse` and `lead_mcse`.
    gap : float
        The ceiling's lead over this design.
    if_wrong : DataFrame or None
        The Stein losses of that fit's posterior mean, with their errors, over `repetitions` simulated experiments whose
        effects are as guessed, or differ from that.
    prior : Prior
        The prior of that fit.
    covariates : list of str
        The predictors that the design does not set.
    limits : dict
        The columns of `cost` and `subject`, the `budget`, what is `spent`, and whether `repeats` are allowed.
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
    worksheet: pd.DataFrame
    fit_arguments: dict[str, Any]
    covariates: list[str]
    limits: dict[str, Any]
    kind: str
    criterion: Criterion
    n: int
    intercept: bool
    criteria: pd.DataFrame
    verdict: str
    comparison: pd.DataFrame
    if_wrong: pd.DataFrame | None
    repetitions: int
    seed: int
    warnings: list[str]

    @property
    def prior(self) -> Prior:
        return self.fit_arguments["prior"]

    @property
    def gap(self) -> float:
        """The most by which any other design from the same region is better, as a share."""
        lead = self.comparison["lead"]["ceiling"]
        return abs(float(lead / (1 + lead if self.criterion in ("D", "E") else 1 - lead)))

    def facts(self) -> dict[str, str]:
        return design_facts(self.to_dict())

    def tables(self, in_full: bool = False) -> list[Table]:
        summary = self.to_dict()
        return [*design_tables(summary), *([runs_table(summary)] if in_full else [])]

    def to_dict(self) -> dict[str, Any]:
        filled = self.worksheet.dropna(axis=1, how="all")
        return {
            "command": "chain design",
            "prior": self.kind,
            "criterion": self.criterion,
            "runs": len(self.sheet),
            "n": self.n,
            "intercept": self.intercept,
            "seed": self.seed,
            "predictors": list(self.fit_arguments["predictors"]),
            "covariates": list(self.covariates),
            "limits": plain(self.limits),
            "sheet": {
                name: ["" if pd.isna(cell) else level_name(cell) for cell in column] for name, column in filled.items()
            },
            "criteria": matrix_dict(self.criteria),
            "verdict": self.verdict,
            "comparison": matrix_dict(self.comparison),
            "gap": self.gap,
            "repetitions": self.repetitions,
            "if_wrong": None if self.if_wrong is None else matrix_dict(self.if_wrong),
            "warnings": list(self.warnings),
        }


def design_facts(summary: Summary) -> dict[str, str]:
    covariates, limits = summary["covariates"], summary["limits"]
    settable = listing([name for name in summary["predictors"] if name not in covariates], 100)
    facts = {
        "Design": "{criterion}-optimal, of {runs:,} runs ({n:,} in all), seed {seed}".format_map(summary),
        "Set": settable if covariates else f"{settable}. Name any that can only be observed with --covariates",
        "Observed": listing(covariates, 100),
        "Prior": f"{summary['prior']}, {'with' if summary['intercept'] else 'without'} an intercept",
    }
    if limits["cost"]:
        facts["Cost"] = f"{limits['spent']:,.10g} of the budget of {limits['budget']:,.10g}"
    if not limits["repeats"]:
        facts["Repeats"] = f"none: each {limits['subject'] or 'candidate'} has one run at most"
    return facts


def design_tables(summary: Summary) -> list[Table]:
    criteria = pd.DataFrame.from_dict(summary["criteria"], orient="index", dtype=float).fillna(math.inf)
    tables = [criteria_table(criteria, summary["verdict"]), _comparison_table(summary)]
    return tables if summary["if_wrong"] is None else [*tables, _loss_table(summary)]


def runs_table(summary: Summary) -> Table:
    sheet = summary["sheet"]
    return Table("The runs, in random order", list(sheet), list(zip(*sheet.values(), strict=True)), n_labels=0)


def _comparison_table(summary: Summary) -> Table:
    rows = []
    for name, row in summary["comparison"].items():
        lead = "" if name in ("design", "ceiling") else with_mcse(f"{row['lead']:+.1%}", row["lead_mcse"], ".1%")
        rows.append([name, with_mcse(f"{row['value']:.6g}", row["mcse"]), lead])
    gap = math.ceil(summary["gap"] * 1e4) / 1e4
    note = f"Gap to the ceiling: no design of as many runs from the same choices is more than {gap:.2%} better."
    return Table("Against other designs", ["", summary["criterion"], "this design's lead"], rows, note)


def _loss_table(summary: Summary) -> Table:
    rows = [
        [
            name,
            *(with_mcse(f"{row[key]:.3g}", row[f"{key}_mcse"]) for key in ("design", "no_experiment")),
            with_mcse(f"{row['change']:+.1%}", row["change_mcse"], ".1%"),
        ]
        for name, row in summary["if_wrong"].items()
    ]
    title = f"Stein loss of `chain fit` over {summary['repetitions']:,} simulated experiments, if the true effects are"
    note = "Choose the number of runs by this table. S only ranks designs of one size, and runs low with few runs."
    return Table(title, ["", "this design", "no experiment", "change"], rows, note)
