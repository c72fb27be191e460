"""What `invariance` returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from dmgpy.errors import listing
from dmgpy.mixed.posterior import Posterior
from dmgpy.results import Result, plain
from dmgpy.tables import Table, bounds_header, error_text, fixed, frame_table, sentences

NAMED = 0.75
"""A parameter is said to differ if its probability of that is higher."""
WORTH_SHOWING = 0.25


@dataclass(repr=False)
class Invariance(Result):
    """Whether a model measures the same things in each group, or at each occasion.

    Attributes
    ----------
    steps : DataFrame
        A row for each model: the steps of the ladder, and then any that free the `differing` parameters. Its log Bayes
        factor and its `elpd_diff` are against the model named in `against`.
    supported : str
        The highest step of the ladder that holds for every parameter.
    parameters : DataFrame
        Each loading, intercept and threshold that was examined, with the `probability` that it differs. If it does,
        `difference` is its value in the `highest` group less that in the `lowest`, in standard deviations of its item.
    differing : list of str
        Those whose probability is over 0.75.
    means : DataFrame
        By latent and group, the mean less the first group's, in pooled standard deviations, under the `final` model.
    conclusions : list of str
        What may be compared, in words.
    posteriors : dict of Posterior
        Each model's.
    options : dict
        The `equal` and `free` that give the `final` model.
    """

    steps: pd.DataFrame
    supported: str
    parameters: pd.DataFrame
    differing: list[str]
    means: pd.DataFrame
    conclusions: list[str]
    posteriors: dict[str, Posterior]
    final: str
    options: dict[str, list[str]]
    reference: str
    level: float
    seed: int
    notes: list[str]
    warnings: list[str]

    @property
    def posterior(self) -> Posterior:
        """That of the scalar model, less the parameters that differ."""
        return self.posteriors[self.final]

    @property
    def mean_intervals(self) -> pd.DataFrame:
        """`means`, as `dmgpy.report.interval_plot` takes them."""
        return self.means[["mean", "lower", "upper"]].set_axis([", ".join(pair) for pair in self.means.index])

    def facts(self) -> dict[str, str]:
        facts = self.posterior.problem.facts()
        shown = {key: facts[key] for key in ("Rows", "Groups", "Occasions", "Ordinal", "Latents", "Prior")}
        return shown | {"Seed": str(self.seed), "Supported": self.supported, "Differing": listing(self.differing, 100)}

    def tables(self, in_full: bool = False) -> list[Table]:
        lower, upper = bounds_header(self.level)
        columns = {"mean": ("difference", fixed), "mcse": ("MC error", error_text)}
        columns |= {"lower": (lower, fixed), "upper": (upper, fixed)}
        title = (
            f"Latent means less those of {self.reference}, in pooled standard deviations, under the {self.final} model"
        )
        tables = [self._ladder(), self._parameters(in_full), frame_table(title, self.means, columns)]
        conclusions = [
            Table("" if k else "What may be compared", [], [], text) for k, text in enumerate(self.conclusions)
        ]
        return [*(table for table in tables if table.rows or table.note), *conclusions]

    def _ladder(self) -> Table:
        def cell(value: float, error: float = math.nan, decimals: int = 2) -> str:
            text = "" if math.isnan(value) else f"{value:.{decimals}f}"
            return f"{text} ({error:.{decimals}f})" if text and not math.isnan(error) else text

        header = ["", "against", "df", "p-value", "RMSEA", "CFI", "log Bayes factor", "elpd LOO", "difference"]
        rows = [
            [
                str(name),
                row["against"],
                str(row["df"]),
                *(cell(row[key], decimals=3) for key in ("ppp", "rmsea", "cfi")),
                cell(row["log_bayes_factor"], row["log_bayes_factor_mcse"]),
                cell(row["elpd_loo"], row["elpd_loo_mcse"]),
                cell(row["elpd_diff"], row["elpd_diff_se"], 1),
            ]
            for name, row in self.steps.to_dict("index").items()
        ]
        worst = self.steps[["ppp_mcse", "rmsea_mcse", "cfi_mcse"]].max(axis=None)
        note = (
            "A positive log Bayes factor or difference favours the row's model. Brackets have Monte Carlo errors, and "
            f"for the difference its standard error over rows. The fit indices' errors are at most {worst:.1g}."
        )
        return Table("The ladder", header, rows, sentences(note, *self.notes), n_labels=2)

    def _parameters(self, in_full: bool) -> Table:
        shown = self.parameters.sort_values("probability", ascending=False, kind="stable")
        shown = shown if in_full else shown[shown["probability"] > WORTH_SHOWING]
        lower, upper = bounds_header(self.level)
        columns: dict[str, tuple[str, Callable]] = {
            "probability": ("probability", fixed),
            "probability_mcse": ("MC error", error_text),
        }
        columns |= {"highest": ("highest in", str), "lowest": ("lowest in", str), "difference": ("by", fixed)}
        columns |= {"mcse": ("MC error", error_text), "lower": (lower, fixed), "upper": (upper, fixed)}
        note = "Differences are in standard deviations of the item." if len(shown) else ""
        if hidden := len(self.parameters) - len(shown):
            note = sentences(note, f"{hidden} have a probability under {WORTH_SHOWING}; -v lists them.")
        return frame_table("Parameters that may differ", shown, columns, note)

    def to_dict(self) -> dict[str, Any]:
        """`steps` has the ladder's, and `partial` the models that free what differs."""
        models = self.steps.reset_index().to_dict("records")
        content = {
            "command": "invariance",
            **self.posterior.problem.to_dict(),
            "seed": self.seed,
            "level": self.level,
            "steps": [model for model in models if not model["name"].startswith("partial")],
            "partial": [model for model in models if model["name"].startswith("partial")],
            "supported": self.supported,
            "differing": self.differing,
            "parameters": self.parameters.to_dict("index"),
            "final": {"name": self.final, **self.options},
            "reference": self.reference,
            "latent_means": self.means.reset_index().to_dict("records"),
            "conclusions": self.conclusions,
            "notes": self.notes,
            "warnings": self.warnings,
        }
        return plain(content)
