"""The runs that a design may choose from, with their ids, costs and subjects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dmgpy.chain.coding import as_runs, complete_rows
from dmgpy.chain.experiments import regions
from dmgpy.chain.experiments.covariates import Covariates
from dmgpy.chain.experiments.limited import LimitedCandidates
from dmgpy.chain.experiments.regions import Range
from dmgpy.chain.experiments.search import Box, Candidates
from dmgpy.data import ROW_NAMES, column_names, expand_columns, matrix_values, place, select_columns
from dmgpy.data.missing import NONE
from dmgpy.errors import InputError, listing

MOST_CHOICES = 200_000
"""The limit on candidates times the settings that each may be given."""
ROUNDING = 1e-12
"""Costs such as 0.1 may add up to this share over the budget."""


@dataclass(frozen=True)
class Limits:
    """The options that limit the use of candidates. `cost` and `subject` name columns."""

    cost: str | None = None
    budget: float | None = None
    subject: str | None = None
    repeats: bool = True

    def resolved(self, columns: Sequence[str], predictors: Sequence[str]) -> "Limits":
        """For candidates with these columns. One called subject is used, and one called cost must be."""
        unused = {name.casefold(): name for name in columns if name not in predictors}
        if self.cost is None and "cost" in unused:
            name = unused["cost"]
            remedy = f"Give --cost {name} with --budget, or --ignore {name}"
            raise InputError(f"the candidates have a column {name}, which the design would pass over", remedy)
        if (self.cost is None) != (self.budget is None):
            raise InputError("a budget and a column of costs go together", "Give both --cost and --budget")
        if self.budget is not None and not 0 < self.budget < 1e100:
            raise InputError(f"the budget is {self.budget:g}", "Give a positive number")
        cost, subject = (_one_column(name, columns) for name in (self.cost, self.subject or unused.get("subject")))
        return Limits(cost, self.budget, subject, self.repeats and subject is None)


@dataclass(frozen=True, eq=False)
class Choices:
    """`points` are rows of X: one for each row of `table` or, with no table, a box's lowest and highest corner."""

    points: np.ndarray
    warnings: list[str]
    table: pd.DataFrame | None = None
    limits: Limits = Limits()
    costs: np.ndarray | None = None
    units: np.ndarray | None = None

    @classmethod
    def within_bounds(
        cls, covariates: Covariates, bounds: Range | None, ranges: Mapping[str, Range], rng: np.random.Generator
    ) -> "Choices":
        """A box or, with factors, its corners at every level."""
        coding = covariates.others
        if not coding.columns:
            raise InputError(
                "every predictor is a covariate, so nothing can be set", "Give --candidates to choose from"
            )
        limits, warnings = regions.ranges_of(coding, bounds, ranges)
        if not coding.factors:
            return cls(covariates.completed(np.array(list(limits.values())).T), warnings)
        table = regions.corners(coding, limits, rng).drop_duplicates()
        return cls(covariates.matrix(as_runs(table, NONE)), warnings, table)

    @classmethod
    def among(
        cls,
        candidates: pd.DataFrame,
        covariates: Covariates,
        limits: Limits,
        bounds: Range | None,
        ranges: Mapping[str, Range],
        rng: np.random.Generator,
    ) -> "Choices":
        """The candidates, each at every corner of the bounds of the predictors that they lack."""
        coding, columns = covariates.others, column_names(candidates)
        given, free = coding.part(columns), coding.part(set(coding.columns) - set(columns))
        if not free.columns and (bounds is not None or ranges):
            raise InputError(
                "both bounds and candidates are given, and these have every predictor", "Give one or the other"
            )
        limits = limits.resolved(columns, coding.columns)
        candidates, warnings = complete_rows(candidates, given.columns)
        given.matrix(candidates)  # names a cell that is at fault by its line
        costs, units = _costs(candidates, limits.cost), _units(candidates, limits)
        table, rows = _with_ids(candidates), np.arange(len(candidates))
        table[given.columns] = given.settings(candidates)
        if free.columns:
            box, more = regions.ranges_of(free, bounds, ranges)
            corners = regions.corners(free, box, rng)
            if len(table) * len(corners) > MOST_CHOICES:
                cause = (
                    f"{len(table):,} candidates with {len(corners):,} settings each are over {MOST_CHOICES:,} choices"
                )
                raise InputError(cause, f"Give fewer candidates, or give them the columns {listing(free.columns)}")
            table, rows, warnings = table.merge(corners, how="cross"), rows.repeat(len(corners)), warnings + more
        points = covariates.matrix(as_runs(table, NONE))
        kept = np.arange(len(table))
        if units is None:  # of equal rows only the cheapest is of use
            by_cost = np.argsort(costs[rows], kind="stable")
            kept = by_cost[np.unique(points[by_cost], axis=0, return_index=True)[1]]
        rows = rows[kept]
        return cls(
            points[kept], warnings, table.iloc[kept], limits, costs[rows], None if units is None else units[rows]
        )

    def region(self, rows: np.ndarray) -> Box | Candidates:
        """For the search, whose `rows` are the points as a plan has them."""
        if self.table is None:
            return Box(*rows)
        if self.costs is None or self.limits == Limits():
            return Candidates(rows)
        return LimitedCandidates(rows, self.costs, (self.limits.budget or 0) * (1 + ROUNDING), self.units)

    def check(self, region: Box | Candidates, runs: int) -> None:
        """Refuse more runs than the limits allow."""
        if not isinstance(region, LimitedCandidates) or (most := region.most_runs(runs)) == runs:
            return
        if (count := len(cheapest := region.cheapest(runs))) == runs:
            cause = f"the cheapest {runs:,} runs cost {region.costs[cheapest].sum():g}, and the budget buys {most:,}"
            raise InputError(cause, "Raise --budget, or lower --runs")
        if subject := self.limits.subject:
            cause = (
                f"the column {subject} has {count:,} subjects for {runs:,} runs, and runs on one are not independent"
            )
            raise InputError(cause, f"Lower --runs, add subjects, or give --ignore {subject} to allow repeats")
        raise InputError(f"there are {count:,} candidates for {runs:,} runs", "Lower --runs, or leave out --no-repeats")


def _one_column(name: str | None, columns: Sequence[str]) -> str | None:
    if len(names := expand_columns(name, columns)) > 1:
        raise InputError(f"{name} names {len(names)} columns", "Name one")
    return next(iter(names), None)


def _costs(candidates: pd.DataFrame, column: str | None) -> np.ndarray:
    if column is None:
        return np.zeros(len(candidates))
    costs = matrix_values(candidates, [column])[:, 0]
    if len(faults := np.flatnonzero(~(costs > 0))):
        raise InputError(
            "the cost is missing or not positive",
            "Give each candidate a cost above 0",
            place(candidates, faults[0], column),
        )
    return costs


def _units(candidates: pd.DataFrame, limits: Limits) -> np.ndarray | None:
    if limits.subject is None:
        return None if limits.repeats else np.arange(len(candidates))
    (subjects,) = select_columns(candidates, [limits.subject])
    if len(blank := np.flatnonzero(subjects.isna() | (subjects == ""))):
        raise InputError("the subject is missing", "Fill it in", place(candidates, blank[0], limits.subject))
    return pd.factorize(subjects)[0]


def _with_ids(candidates: pd.DataFrame) -> pd.DataFrame:
    """A plain copy, in which row names, or the labels of a DataFrame's rows, are a column."""
    table = candidates.set_axis(column_names(candidates), axis=1).rename(columns={ROW_NAMES: "candidate"})
    name = str(table.index.name or "candidate")
    if "source" not in table.attrs and name not in table and (table.index.name or table.index.dtype.kind != "i"):
        table.insert(0, name, table.index)
    table.attrs = {}
    return table.reset_index(drop=True)
