"""`sensitivity`: how much the prior decides of each estimate. `mixed.power_scaling` has the method."""

import numpy as np
import pandas as pd

from dmgpy.mixed.posterior import Posterior
from dmgpy.mixed.power_scaling import LEAST_DRAWS, conflicts, power_scaling

CONFLICT, SENSITIVE, STRONG = "conflict", "sensitive", "strong prior"
SENSITIVE_SHIFT, STRONG_SHARE = 0.3, 0.5


def sensitivity(posterior: Posterior) -> pd.DataFrame:
    """A row for each quantity that varies: its `mean` and `sd`, its `shift` and `share` with their Monte Carlo errors
    (`shift_mcse`, `share_mcse`), and a `diagnosis`: "conflict", "strong prior", "sensitive" or empty. It must
    hold by two of those errors, and a conflict by three. A run too short to judge gives no rows."""
    problem = posterior.problem
    table = power_scaling(problem.prior, posterior.values, 2e9)
    diagnoses = {
        CONFLICT: table.index.isin(conflicts(problem, posterior.values)),
        STRONG: table["share"] - 2 * table["share_mcse"] > STRONG_SHARE,
        SENSITIVE: table["shift"].abs() - 2 * table["shift_mcse"] > SENSITIVE_SHIFT,
    }
    table["diagnosis"] = np.select(list(diagnoses.values()), list(diagnoses), "")
    return table if len(posterior.values) >= LEAST_DRAWS else table.iloc[:0]
