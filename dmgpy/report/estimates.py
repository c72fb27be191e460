"""`table`: the estimates of a posterior or a fit, ready for a paper."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dmgpy.arguments import checked, whole_number
from dmgpy.errors import listing
from dmgpy.files.output import csv_bytes
from dmgpy.mixed.estimates import Sections, lavaan_names, parameter_tables
from dmgpy.mixed.fitting import Fit
from dmgpy.mixed.model.parameters import in_block
from dmgpy.mixed.model.ranks import describe_ranks
from dmgpy.mixed.posterior import Posterior
from dmgpy.report.latex import latex
from dmgpy.report.markdown import markdown
from dmgpy.report.word import word
from dmgpy.results import Result, plain
from dmgpy.tables import Table, estimate_titles, sentences

MOST_DIGITS = 10
_ARROWS = {" <-> ": " ↔ ", " -> ": " → "}
_OF_ONE_VARIABLE = re.compile(r"  (?:_INT -> (.*)|(.*) <-> \2)")


@dataclass(repr=False)
class EstimatesTable(Result):
    """Estimates by section, as a paper prints them.

    Attributes
    ----------
    frame : DataFrame
        The figures in full, with a row for each parameter in each group.
    note : str
        What the columns mean, and how far the figures can be trusted.
    """

    sections: Sections
    robust: list[Table]
    frame: pd.DataFrame
    level: float
    digits: int
    note: str
    warnings: list[str]

    def tables(self, in_full: bool = False) -> list[Table]:
        *tables, last = map(_typeset, parameter_tables(self.sections, self.level, self.digits))
        return [*tables, replace(last, note=self.note), *self.robust]

    def to_csv(self) -> str:
        """The `frame`. Text that a spreadsheet would run, such as `=~`, stands after an apostrophe."""
        return csv_bytes(self.frame).decode()

    def to_markdown(self) -> str:
        return markdown(self.tables())

    def to_latex(self) -> str:
        """A whole document, with `longtable` and `booktabs`."""
        return latex(self.tables())

    def to_docx(self) -> bytes:
        """The contents of a Word file."""
        return word(self.tables())

    def to_dict(self) -> dict[str, Any]:
        content = {"command": "table", "level": self.level, "rows": self.frame.to_dict("records"), "note": self.note}
        return plain(content | {"warnings": self.warnings})


@checked
def table(result: Posterior | Fit, *, level: float | None = None, digits: int = 3) -> EstimatesTable:
    """Make a table of estimates for a paper, with any groups side by side.

    Parameters
    ----------
    result : Posterior or Fit
        From `gibbs`, `load_posterior` or `fit`.
    level : float, optional
        The probability of the intervals; by default, the result's.
    digits : int, default 3
        Decimal places. A row whose spread they would hide gets more.

    Returns
    -------
    EstimatesTable
        Its `to_csv`, `to_markdown`, `to_latex` and `to_docx` give the contents of files.
    """
    whole_number(digits, "number of digits", 1, MOST_DIGITS)
    level = result.level if level is None else level
    sections = result.sections(level)
    frame = _frame(result, sections, level)
    robust = [_typeset(part) for part in result.robust_tables(level, in_full=True) if part.rows]
    return EstimatesTable(sections, robust, frame, level, digits, _note(result, frame, level), list(result.warnings))


def _frame(result: Posterior | Fit, sections: Sections, level: float) -> pd.DataFrame:
    rows = [
        {**row, "section": heading, "parameter": in_block(name, block)}
        for heading, part in sections.items()
        for name, blocks in part.items()
        for block, row in blocks.items()
    ]
    frame, names = pd.DataFrame(rows), lavaan_names(result.problem.specification).drop(columns="label")
    frame[names.columns] = names.loc[frame["parameter"]].to_numpy()
    figures = [name for key in estimate_titles(level) for name in (key, f"{key}_mcse") if name in frame]
    figures += [name for name in frame if "robust_" in str(name) and name not in figures]
    return frame[["section", "parameter", *names, "label", "status", *figures]].fillna({"status": ""})


def _typeset(table: Table) -> Table:
    """With true arrows and minus signs, and a variance or an intercept under its variable's name alone."""

    def name(text: str) -> str:
        if match := _OF_ONE_VARIABLE.fullmatch(text):
            return f"  {match[1] or match[2]}"
        return re.sub("|".join(_ARROWS), lambda arrow: _ARROWS[arrow[0]], text)

    k = table.n_labels
    rows = [[*map(name, row[:k]), *(cell.replace("-", "−") for cell in row[k:])] for row in table.rows]
    return replace(table, title=table.title or "Estimates", rows=rows)


def _note(result: Posterior | Fit, frame: pd.DataFrame, level: float) -> str:
    problem, facts, percent = result.problem, result.facts(), f"{100 * level:g}%"
    specification = problem.specification
    sizes = [f"{block.block.name} {block.moments.n:,}" for block in problem.observations if specification.group]
    method = result.method if isinstance(result, Fit) else "gibbs"
    positive = "P(>0) is the posterior probability of a positive value."
    columns = {
        "gibbs": f"Posterior means and standard deviations, with central {percent} credible intervals. {positive}",
        "variational": f"Variational posterior means and standard deviations, with {percent} intervals. {positive}",
        "map": f"Posterior modes, with standard deviations and {percent} intervals from the curvature. {positive}",
        "ml": f"Maximum likelihood, with standard errors, {percent} Wald intervals and two-sided p-values.",
    }
    dummies = listing(dict.fromkeys(map(specification.written_name, specification.dummies)))
    fit = "; ".join(facts[key] for key in ("Test", "Scaled", "Indices") if method == "ml" and key in facts)
    return sentences(
        f"N = {problem.n:,} ({listing(sizes)})." if sizes else f"N = {problem.n:,}.",
        f"The rows are in {problem.moments[-1].n:,} clusters." if specification.has_levels else "",
        columns[method],
        f"Intervals and tests allow for {problem.design_columns}." if problem.design else "",
        f"Ranked: {ranks}." if (ranks := describe_ranks(specification)) else "",
        "Standardised values give each variable the variance 1.",
        f"The coefficients of a dummy ({dummies}) are standardised by the outcome alone." if dummies else "",
        "The variance or covariance of a variable that has a parent is that of its error.",
        f"Fit: {fit}." if fit else "",
        _precision(frame),
        "THE RUN DID NOT CONVERGE." if result.converged is False else "",
    )


def _precision(frame: pd.DataFrame) -> str:
    """The greatest Monte Carlo errors, and the worst diagnostics."""
    if "mcse" not in frame:
        return ""
    free = frame[frame["sd"] > 0]
    bounds = {
        "Monte Carlo errors are at most {:.2g} standard deviations for a mean": (free["mcse"] / free["sd"]).max(),
        "{:.2g} for P(>0)": free["p_positive_mcse"].max(),
    }
    text = " and ".join(phrase.format(bound) for phrase, bound in bounds.items() if bound > 0)
    if "rhat" in free and np.isfinite(rhat := free["rhat"].max()):
        text += f"; R-hat is at most {rhat:.3f}, and the effective sample size at least {free['ess_bulk'].min():,.0f}"
    return f"{text}." if text else ""
