"""`sensitivity`: how much the prior decides of each estimate. `mixed.power_scaling` has the method."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dmgpy.arguments import checked
from dmgpy.mixed.posterior import Posterior
from dmgpy.mixed.power_scaling import LEAST_DRAWS, conflict_warnings, conflicts, power_scaling
from dmgpy.results import Result, rows_dict
from dmgpy.tables import Table, fixed, number

CONFLICT, SENSITIVE, STRONG = "conflict", "sensitive", "strong prior"
SENSITIVE_SHIFT, STRONG_SHARE = 0.3, 0.5


@dataclass(frozen=True, repr=False)
class Sensitivity(Result):
    """How far the prior moved each estimate.

    Attributes
    ----------
    table : DataFrame
        A row for each quantity that varies: its `mean` and `sd`, its `shift` and `share` with their Monte Carlo errors
        (`shift_mcse`, `share_mcse`), and a `diagnosis`: "conflict", "strong prior", "sensitive" or empty. That must
        hold by two of those errors, and a conflict by three. A run too short to judge gives no rows.
    """

    table: pd.DataFrame
    warnings: list[str]

    def tables(self, in_full: bool = False) -> list[Table]:
        if self.table.empty:
            return []
        figures = ("shift", "shift_mcse", "share", "share_mcse")
        rows = [
            [
                str(name),
                *(number(row[key], row["sd"]) for key in ("mean", "sd")),
                *(fixed(row[key], 2) for key in figures),
                row["diagnosis"],
            ]
            for name, row in self.table.to_dict("index").items()
        ]
        title = "Power scaling: the prior's shift of each mean, in standard deviations, and its share of the precision"
        return [Table(title, ["", "mean", "sd", "shift", "MC error", "share", "MC error", ""], rows)]

    def to_dict(self) -> dict[str, Any]:
        return {"sensitivity": rows_dict(self.table), "warnings": self.warnings}


@checked
def sensitivity(posterior: Posterior) -> Sensitivity:
    """Find how much of each estimate the prior decides, by power scaling of the draws already made.

    Parameters
    ----------
    posterior : Posterior
        From `gibbs` or `load_posterior`.

    Returns
    -------
    Sensitivity

    Raises
    ------
    InputError
        If the run was saved under an earlier default prior.
    """
    problem = posterior.problem
    problem.prior.require_current("its sensitivity to that prior")
    table = power_scaling(problem.prior, posterior.values, 2e9)
    diagnoses = {
        CONFLICT: table.index.isin(conflicts(problem, posterior.values)),
        STRONG: table["share"] - 2 * table["share_mcse"] > STRONG_SHARE,
        SENSITIVE: table["shift"].abs() - 2 * table["shift_mcse"] > SENSITIVE_SHIFT,
    }
    table["diagnosis"] = np.select(list(diagnoses.values()), list(diagnoses), "")
    warnings = [*conflict_warnings(problem, posterior.run.draws), *posterior.run.warnings]
    if len(posterior.values) < LEAST_DRAWS:
        table = table.iloc[:0]
        warnings.append(f"To see how far the prior moves each estimate, keep at least {LEAST_DRAWS} draws.")
    return Sensitivity(table, warnings)
