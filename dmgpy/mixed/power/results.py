"""What `power` returns."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from dmgpy.arguments import checked, whole_number
from dmgpy.errors import InputError, listing
from dmgpy.mixed.estimates import sections
from dmgpy.mixed.model.parameters import in_block
from dmgpy.mixed.power.design import Design
from dmgpy.mixed.power.repetition import Experiment, Outcome
from dmgpy.mixed.power.truth import Truth
from dmgpy.mixed.problem import Problem
from dmgpy.results import Result, plain, rows_dict
from dmgpy.tables import Table, counted, fixed, number, with_mcse

STANDARDIZED = "standardized_"


@dataclass(frozen=True)
class SampleSize:
    """The repetitions of one design. `summary` has a row for each quantity, and `failures` counts each cause."""

    design: Design
    summary: pd.DataFrame
    not_converged: int
    failures: dict[str, int]

    @property
    def n(self) -> int:
        return self.design.n

    @classmethod
    def of(cls, design: Design, outcomes: list[Outcome], truth: Truth, names: list[str]) -> Self:
        figures = np.array([outcome.figures for outcome in outcomes])
        raw, standardized = _summary(figures[:, 0], truth.raw), _summary(figures[:, 1], truth.standardized)
        summary = raw.join(standardized.add_prefix(STANDARDIZED)).set_axis(pd.Index(names, name="parameter"))
        failures = Counter(outcome.failure for outcome in outcomes if outcome.failure)
        return cls(design, summary, sum(not outcome.converged for outcome in outcomes), dict(failures.most_common()))


def _summary(figures: np.ndarray, truth: np.ndarray) -> pd.DataFrame:
    """Coverage is among the repetitions that give an interval. Power is among all: no interval detects nothing."""
    estimate, lower, upper = (pd.DataFrame(part) for part in np.moveaxis(figures, 1, 0))
    intervals = (upper - lower).count()
    covered = ((lower <= truth) & (upper >= truth)).sum().where(np.isfinite(truth))
    detected = ((lower > 0) | (upper < 0)).sum()
    return pd.DataFrame(
        {
            "truth": truth,
            "bias": estimate.mean() - truth,
            "bias_mcse": estimate.sem(),
            "sd": estimate.std(),
            "width": (upper - lower).mean(),
            "width_mcse": (upper - lower).sem(),
            "coverage": covered / intervals,
            "coverage_mcse": share_error(covered, intervals),
            "power": detected / len(figures),
            "power_mcse": share_error(detected, len(figures)),
            "intervals": intervals,
        }
    )


def share_error(count: Any, total: Any) -> Any:
    """sqrt(p (1 - p) / total), with p = (count + 1/2) / (total + 1) so that a share of 0 or 1 has an error too."""
    share = (count + 0.5) / (total + 1)
    return np.sqrt(share * (1 - share) / total)


@dataclass(frozen=True)
class Reach:
    """The `n` at which a `parameter` has this `power`, with its Monte Carlo error; or None if no size came near.

    It counts this `unit`: "rows" or "clusters".
    """

    parameter: str
    power: float
    n: int | None = None
    n_mcse: float = math.nan
    unit: str = "rows"

    def describe(self) -> str:
        size = "none of the sizes tried"
        if self.n is not None:
            count = with_mcse(f"{self.n:,}", self.n_mcse, ",.0f")
            size = f"n = {count}" if self.unit == "rows" else f"{count} {self.unit}"
        return f"power {self.power:g} for {self.parameter} at {size}"


@dataclass(repr=False)
class PowerStudy(Result):
    """Bias, coverage and power at each of some sample sizes. `problem` is the model on one large simulated table."""

    experiment: Experiment
    problem: Problem
    truth: Truth
    repetitions: int
    sizes: list[SampleSize]
    reach: Reach | None = None

    def summary(self) -> pd.DataFrame:
        """A row for each n, or each `clusters` and `cluster_size`, and each quantity that is estimated.

        Returns
        -------
        DataFrame
            `truth`; the estimates' `bias` and `sd`; the intervals' mean `width`, `coverage` and `power`, which is how
            often they exclude 0; Monte Carlo errors, such as `bias_mcse`; and how many repetitions gave `intervals`.
            Each is there again with `standardized_` before it.
        """
        tables = {tuple(size.design.labels.values()): size.summary.loc[self.names] for size in self.sizes}
        return pd.concat(tables, names=list(self.sizes[0].design.labels))

    @checked
    def simulate(self, n: int | None = None, repetition: int = 0) -> pd.DataFrame:
        """A simulated table, with its missing values.

        Parameters
        ----------
        n : int, optional
            Its rows or, with two levels, its clusters, of the study's least size. By default, the study's fewest.
        repetition : int, default 0
            Which of the study's tables of that size.

        Returns
        -------
        DataFrame
        """
        design = self.sizes[0].design
        if n is not None:
            design = replace(design, count=whole_number(n, "number of clusters" if design.sizes else "number of rows"))
        return self.experiment.table(design, whole_number(repetition, "repetition", least=0))

    @cached_property
    def sections(self) -> dict[str, list[str]]:
        return estimated_names(self.problem)

    @property
    def names(self) -> list[str]:
        return [name for names in self.sections.values() for name in names]

    def hardest_to_detect(self) -> list[str]:
        """The coefficients, covariances and definitions that are not 0, those with the least power first."""
        others = {p.name for p in self.problem.specification.of_kind("variance", "intercept", "threshold")}
        means = self.summary().groupby("parameter", sort=False)[["truth", "power"]].mean()
        means = means.sort_values("power", kind="stable")
        return [name for name in means.index[means["truth"] != 0] if name not in others] or list(means.index)

    @cached_property
    def warnings(self) -> list[str]:  # type: ignore[override]
        warnings = [*self.problem.warnings, *self._undeclared_latents()]
        if self.truth.violations:
            warnings.append(
                f"The model is not true of the population: {listing(self.truth.violations, 6)}. Bias and coverage are "
                "against the population's values of the same names."
            )
        if unknown := [name for name in self.names if np.isnan(self.sizes[0].summary.loc[name, "truth"])]:
            warnings.append(f"The population has no value for {listing(unknown)}, so there is no bias or coverage.")
        for size in self.sizes:
            warnings += self._lost_repetitions(size)
        return warnings

    def _undeclared_latents(self) -> Iterator[str]:
        """With no data, nothing but a `latent` line tells a graph's factors from its columns."""
        specification = self.problem.specification
        graph = specification.blocks[0].graph
        only_parents = Counter(parents[0] for parents in map(graph.parents, graph.vertices) if len(parents) == 1)
        factors = [specification.written_name(name) for name, children in only_parents.items() if children > 2]
        if factors and not specification.latent and not specification.defaults:
            yield f"{listing(factors)} is simulated as a column. If it is latent, add the line `latent {factors[0]}`."

    def _lost_repetitions(self, size: SampleSize) -> Iterator[str]:
        start, is_ml = f"Of {counted(self.repetitions, 'repetition')} at {size.design}", self.experiment.method == "ml"
        missed = "They count against power, and not in bias or coverage."
        if failed := sum(size.failures.values()):
            yield f"{start}, {failed:,} failed, as when {next(iter(size.failures))}. {missed}"
        if size.not_converged:
            kept = missed if is_ml else "Their draws count as they are."
            yield f"{start}, {size.not_converged:,} did not converge. {kept}"
        fitted = self.repetitions - failed - (size.not_converged if is_ml else 0)
        lacking = fitted - size.summary.loc[self.names, "intervals"]
        if names := [f"{name} ({count:,})" for name, count in lacking.items() if count]:
            yield f"{start}, some fits gave no interval for {listing(names, 6)}. Its coverage is among the others."

    def facts(self) -> dict[str, str]:
        experiment, model, specification = self.experiment, self.problem.facts(), self.problem.specification
        if specification.group:
            shares = (
                f"{rows.block.name} ({rows.moments.n / self.problem.n:.0%})" for rows in self.problem.observations
            )
            model["Groups"] = f"by {specification.group}: {listing(shares)}"
        method = {
            "gibbs": f"posterior means and {100 * experiment.level:g}% credible intervals",
            "ml": f"maximum likelihood, with {100 * experiment.level:g}% Wald intervals",
        }[experiment.method]
        each = "size" if specification.has_levels else "n"
        left_out = ("Rows", "Prior") if experiment.method == "ml" else ("Rows",)
        return {
            "Truth": experiment.population.description,
            **{label: text for label, text in model.items() if label not in left_out},
            "Missing": experiment.missingness.describe(),
            "Method": f"{method}; {counted(self.repetitions, 'repetition')} at each {each}, seed {experiment.seed}",
            "Reach": self.reach.describe() if self.reach else "",
        }

    def tables(self, in_full: bool = False) -> list[Table]:
        """Without `in_full`, a search for n shows its path and then the size nearest to its end."""
        tables, sizes = [], self.sizes
        if reach := self.reach:
            powers = [size.summary.loc[reach.parameter] for size in sizes]
            rows = [[f"{size.design.count:,}", _share(row, "power")] for size, row in zip(sizes, powers, strict=True)]
            tables.append(
                Table(f"Power for {reach.parameter}", [next(iter(sizes[0].design.labels)), "power"], rows, n_labels=0)
            )
            if not in_full:
                sizes = [min(sizes, key=lambda size: abs(size.design.count - (reach.n or sizes[-1].design.count)))]
        prefixes = ["", STANDARDIZED] if in_full else [""]
        return [*tables, *(self._table(size, prefix) for size in sizes for prefix in prefixes)]

    def _table(self, size: SampleSize, prefix: str) -> Table:
        figures = size.summary.filter(regex=f"^{prefix}").rename(columns=lambda key: key.removeprefix(prefix))
        variances = {parameter.name for parameter in self.problem.specification.of_kind("variance")}
        rows = []
        for heading, names in self.sections.items():
            rows.append([heading])
            for name, row in figures.loc[names].to_dict("index").items():
                error = row["bias_mcse"]
                bias = with_mcse(number(row["bias"], 10 * error), error) if math.isfinite(row["bias"]) else ""
                spreads = [number(row[key], 10 * row["sd"]) for key in ("sd", "width")]
                power = "" if name in variances else _share(row, "power")
                rows.append([f"  {name}", number(row["truth"]), bias, *spreads, _share(row, "coverage"), power])
        title = f"{size.design}{', standardised' if prefix else ''}: {sum(size.failures.values()):,} failed, "
        title += f"{size.not_converged:,} not converged"
        return Table(title, ["", "truth", "bias", "sd", "width", "coverage", "power"], rows)

    def to_dict(self) -> dict[str, Any]:
        experiment = self.experiment
        results = [
            {
                "n": size.n,
                **size.design.labels,
                "not_converged": size.not_converged,
                "failed": sum(size.failures.values()),
                "failures": size.failures,
                "parameters": rows_dict(size.summary.loc[self.names]),
            }
            for size in self.sizes
        ]
        return {
            "command": "power",
            **{key: getattr(experiment, key) for key in ("method", "level", "seed")},
            "repetitions": self.repetitions,
            "truth": experiment.population.description,
            **{key: self.problem.to_dict()[key] for key in ("observed", "latent", "markers", "levels", "defaults")},
            "prior": None if experiment.method == "ml" else self.problem.prior.description,
            "missing_rate": experiment.missingness.rates,
            "missing_given": experiment.missingness.given,
            "unidentified": self.problem.unidentified,
            "results": results,
            "reach": plain(asdict(self.reach)) if self.reach else None,
            "warnings": self.warnings,
        }


def _share(row: Any, key: str) -> str:
    return with_mcse(fixed(row[key]), row[f"{key}_mcse"], ".3f") if math.isfinite(row[key]) else ""


def estimated_names(problem: Problem) -> dict[str, list[str]]:
    """Under each heading of a fit's table, the quantities that get an interval there."""
    parts = sections(problem, {name: {"mean": 0.0} for name in problem.columns}, problem.unidentified)
    names = {
        heading: [in_block(name, block) for name, rows in part.items() for block in rows if not rows[block]["status"]]
        for heading, part in parts.items()
    }
    if not any(names.values()):
        raise InputError("the model has no free parameter that data can determine", "Free one, or identify the model")
    return {heading: part for heading, part in names.items() if part}
