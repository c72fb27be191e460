"""`anova`: chi-square difference tests between nested models, fitted by maximum likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from dmgpy.arguments import checked
from dmgpy.errors import InputError, listing
from dmgpy.mixed.evidence.alignment import match_data
from dmgpy.mixed.fitting import Fit
from dmgpy.results import Result, plain
from dmgpy.tables import Table, fixed, frame_table


@dataclass(repr=False)
class Differences(Result):
    """`table` has a row for each model, the freest first. `chisq_difference`, `df_difference` and `pvalue` test it
    against the one above. `difference_scaled` and `pvalue_scaled` allow for heavy tails, clusters and weights (Satorra
    and Bentler, 2001), and with either of those two `pvalue` is the latter."""

    table: pd.DataFrame
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        return plain(
            {"command": "anova", "models": self.table.reset_index().to_dict("records"), "warnings": self.warnings}
        )

    def tables(self, in_full: bool = False) -> list[Table]:
        def whole(value: float) -> str:
            return fixed(value, 0)

        columns = {"df": ("df", whole), "aic": ("AIC", fixed), "bic": ("BIC", fixed), "chisq": ("chi-square", fixed)}
        columns |= {"chisq_difference": ("difference", fixed), "df_difference": ("in df", whole)}
        columns["pvalue"] = "p", lambda value: "" if np.isnan(value) else f"{value:.3g}"
        if self.table["difference_scaled"].notna().any():
            columns |= {"difference_scaled": ("scaled", fixed), "pvalue_scaled": columns["pvalue"]}
            if self.table["pvalue"].equals(self.table["pvalue_scaled"]):  # a design has no plain test
                del columns["pvalue"]
        note = "Each model is tested against the one above. The test holds only if it is that one with constraints."
        return [frame_table("Chi-square difference tests", self.table, columns, note)]


@checked
def anova(fits: Sequence[Fit], *, names: Sequence[str] | None = None) -> Differences:
    """Test nested models against each other by their likelihood ratios, as lavaan's `anova` does.

    Parameters
    ----------
    fits : list of Fit
        Two or more, by maximum likelihood, of the same rows and columns, in any order.
    names : list of str, optional
        A name for each. By default "model 1", "model 2" and so on.

    Returns
    -------
    Differences
    """
    names = [f"model {k}" for k in range(1, len(fits) + 1)] if names is None else list(names)
    if len(fits) < 2:
        raise InputError("a difference test needs two or more models", "Give a model and one that constrains it")
    if not len(fits) == len(names) == len(set(names)):
        raise InputError(
            f"{len(fits)} models have {len(set(names))} different names", "Give each model once, with one name"
        )
    warnings = []
    for name, fit in zip(names, fits, strict=True):
        if fit.method != "ml":
            raise InputError(f"{name} is not fitted by maximum likelihood", "Fit it by the method ml, or use `compare`")
        if not fit.converged:
            warnings.append(f"The fit of {name} did not converge, so its tests may be wrong.")
        elif fit.boundary:
            warnings.append(f"The maximum of {name} is on the boundary, where the chi-square distribution is rough.")
    match_data(names, [fit.problem for fit in fits])

    figures = {key: [getattr(fit, key) for fit in fits] for key in ("df", "loglik", "aic", "bic", "chisq")}
    table = (
        pd.DataFrame(figures, pd.Index(names, name="name")).astype({"chisq": float}).sort_values("df", kind="stable")
    )
    loss, steps = -2 * table["loglik"].diff(), table["df"].diff()
    is_tested = (steps > 0) & (loss > -1e-3)
    table["chisq_difference"], table["df_difference"] = loss, steps
    factors = pd.Series([fit.scaling_factor if fit.df else 0.0 for fit in fits], names, float)[table.index]
    factor = (table["df"] * factors).diff() / steps
    table["difference_scaled"] = (loss.clip(lower=0) / factor).where(is_tested & (factor > 0))
    table["pvalue_scaled"] = chdtrc(steps, table["difference_scaled"])
    table["pvalue"] = chdtrc(steps, loss.clip(lower=0)).where(is_tested)
    if design := fits[0].problem.design:
        table["pvalue"] = table["pvalue_scaled"]
        if lacking := listing(table.index[is_tested & table["pvalue"].isna()]):
            warnings.append(f"No test of {lacking} allows for the {design}, as its scaling factor is not positive.")
    for freer, name in pairwise(table.index):
        if not is_tested[name]:
            reason = "it fits better with fewer parameters" if steps[name] else "they have the same degrees of freedom"
            warnings.append(f"{name} is not nested in {freer}, as {reason}. Judge them by AIC, BIC or `compare`.")
    return Differences(table, warnings)
