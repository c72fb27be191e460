"""What a page says of a mixed graph model's evidence, and of its prior."""

from collections.abc import Iterator, Sequence

import numpy as np

from dmgpy.errors import InputError, Unavailable, listing
from dmgpy.mixed.evidence.conditioning import common_covariates, variables_of
from dmgpy.mixed.evidence.crossvalidation import header, leave_one_out
from dmgpy.mixed.evidence.marginal import marginal_likelihood
from dmgpy.mixed.evidence.sensitivity import sensitivity
from dmgpy.mixed.posterior import Posterior
from dmgpy.mixed.problem import Problem
from dmgpy.tables import MOST_ROWS, Table, error_text, fixed

MOST_SENSITIVE = 10
MOST_PARAMETERS, MOST_DENSITY_WORK, MOST_CELLS = 500, 10_000, 500_000
"""Past these, the evidence would take far longer than the rest of the page, and is left to `compare`."""


def evidence_table(posterior: Posterior, warnings: list[str]) -> Table:
    """The marginal likelihood, LOO and WAIC, or why each is absent. Their warnings are added to `warnings`."""
    problem, rows, notes = posterior.problem, list[Sequence[str]](), []
    covariates = common_covariates([problem])
    is_large = len(problem.specification.free_ties()) > MOST_PARAMETERS
    is_large |= sum(block.density_work for block in problem.observations) > MOST_DENSITY_WORK
    try:
        if is_large:
            notes.append("For a model or data this large, `dmgpy compare` gives the marginal likelihood.")
        else:
            found = marginal_likelihood(posterior, given=covariates)
            rows.append(["Log marginal likelihood", fixed(found.value), error_text(found.standard_error), "", ""])
    except InputError as error:
        notes.append(f"Not shown, as {error.cause}.")
    try:
        blocks = [] if problem.specification.has_levels else problem.observations
        if sum(block.training_densities().rows.size for block in blocks) > MOST_CELLS or is_large:
            notes.append("For a model or data this large, `dmgpy compare` gives LOO and WAIC.")
        else:
            scores = leave_one_out(posterior, variables_of(problem, covariates))
            warnings += scores.warnings
            rows += scores.tables()[0].rows
    except Unavailable as reason:
        notes.append(f"Not shown, as cross-validation is not available: {reason}.")
    except InputError as error:
        notes.append(f"Not shown, as {error.cause}.")
    if rows and covariates:
        notes.append(f"These are conditional on {listing(covariates)}.")
    if rows:
        notes.append("Higher is better, among models of the same rows and columns.")
    return Table("Marginal likelihood and cross-validation", header(problem.unit), rows, " ".join(notes))


def sensitivity_tables(posterior: Posterior) -> Iterator[Table]:
    if posterior.problem.prior.is_retired or (table := sensitivity(posterior).table).empty:
        return
    order = np.lexsort([-table["shift"].abs(), table["diagnosis"] == ""])
    shown = table.iloc[order[: min(MOST_ROWS, max(MOST_SENSITIVE, (table["diagnosis"] != "").sum()))]]
    rows = [
        [
            name,
            row["diagnosis"],
            *(f for key in ("shift", "share") for f in (fixed(row[key], 2), error_text(row[f"{key}_mcse"]))),
        ]
        for name, row in shown.to_dict("index").items()
    ]
    note = (
        "By power scaling. The shift is how far the prior moves the mean, in posterior standard deviations; the share "
        "is the prior's part of the posterior precision."
    )
    yield Table("Where the prior matters most", ["", "", "shift", "MC error", "share", "MC error"], rows, note, 2)


def prior_tables(problem: Problem) -> Iterator[Table]:
    """Free parameters with the same prior share a row."""
    if problem.prior.is_retired:
        note = "Not shown, nor is their influence: the run has an earlier default prior. Run `dmgpy gibbs` again."
        yield Table("Priors in force", [], [], note)
        return
    sharing: dict[str, list[str]] = {}
    left_out = problem.unobserved | {p.name for p in problem.specification.parameters if p.value is not None}
    for name, text in problem.prior.describe():
        if name not in left_out:
            sharing.setdefault(text, []).append(name)
    rows = [[listing(names, 200), text] for text, names in sharing.items()]
    note = "N is N(mean, variance). dmgpy's manual defines the others."
    yield Table("Priors in force", ["", "prior"], rows, note, n_labels=2).head(MOST_ROWS, "dmgpy check prints them all")
