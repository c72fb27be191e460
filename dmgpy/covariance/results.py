"""What `fit` returns, and its facts and tables. Those are made from its summary, so that a saved run has them too."""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import networkx as nx
import pandas as pd

from dmgpy.covariance.estimators import ESTIMATORS
from dmgpy.covariance.held_out import describe_held_out
from dmgpy.covariance.normalizer import LogConstant
from dmgpy.covariance.wishart import CovarianceWishart
from dmgpy.errors import listing
from dmgpy.results import Result, Summary, column_facts, matrix_dict, plain, rows_dict
from dmgpy.sampling.chains import Run
from dmgpy.sampling.draws import Draws
from dmgpy.tables import Table, estimates_table, run_text, with_mcse

MOST_ROWS_SHOWN = 100


@dataclass(repr=False, eq=False, kw_only=True)
class CovarianceFit(Result):
    """An estimate of Sigma, in the data's units and column order. What was not computed is None.

    Attributes
    ----------
    estimate, estimate_mcse : DataFrame
        The matrix, and the Monte Carlo error of each entry.
    parameters : DataFrame
        A row for each variance and edge: the `estimate` with its `estimate_mcse`, and the summary of the draws or, for
        maximum likelihood, the standard error `se`.
    draws : DataFrame
        A row for each draw, and a column such as "a <-> b" for each parameter, in either order.
    method : str
        How the estimate was found.
    graph : networkx.Graph
        The graph on the columns used.
    n : int
        The number of rows.
    skipped : list of str
        The columns that were not used.
    options : dict
        The estimator, the prior's hyperparameters and the run's length.
    deviance, df, p_value : float
        The likelihood ratio test of the graph against the complete one, always at maximum likelihood.
    prior, posterior : CovarianceWishart
        The distributions of Sigma before and after the data.
    log_marginal_likelihood : LogConstant
        Of the n - 1 centred rows.
    predictive_loglik : dict
        The Gaussian log-likelihood of the held-out `rows` under the estimate, as `sum` and `mean`.
    converged : bool
        None for one chain, or with no draws.
    warnings : list of str
        Reasons to doubt the result.
    """

    estimate: pd.DataFrame
    parameters: pd.DataFrame
    method: str
    graph: nx.Graph
    n: int
    skipped: list[str]
    options: dict[str, Any]
    warnings: list[str]
    deviance: float | None = None
    df: int | None = None
    prior: CovarianceWishart | None = None
    posterior: CovarianceWishart | None = None
    log_marginal_likelihood: LogConstant | None = None
    predictive_loglik: dict[str, float] | None = None
    estimate_mcse: pd.DataFrame | None = None
    run: Run | None = None

    @property
    def converged(self) -> bool | None:
        return None if self.run is None else self.run.converged

    @cached_property
    def draws(self) -> Draws | None:
        return None if self.run is None else Draws.of_chains(self.run.draws, self.run.names)

    @property
    def p_value(self) -> float | None:
        """Of the deviance's chi-square test. None once the statistic's bias, about df m / 3n, is half its spread."""
        from scipy.special import chdtrc

        if not self.df or self.deviance is None or len(self.graph) * self.df**0.5 > 2 * self.n:
            return None
        return float(chdtrc(self.df, self.deviance))

    def facts(self) -> dict[str, str]:
        return fit_facts(self._overview())

    def tables(self, in_full: bool = False) -> list[Table]:
        most = None if in_full else MOST_ROWS_SHOWN
        return [parameter_table(self._overview() | {"parameters": rows_dict(self.parameters[:most])}, most)]

    def to_dict(self) -> dict[str, Any]:
        estimates = {"estimate": matrix_dict(self.estimate), "parameters": rows_dict(self.parameters)}
        return self._overview() | estimates | {"warnings": list(self.warnings)}

    def _overview(self) -> dict[str, Any]:
        """The summary without the estimates, which may be a million numbers."""
        run, prior, evidence, names = self.run, self.prior, self.log_marginal_likelihood, list(self.graph)
        overview = {
            "command": "covariance fit",
            "n": self.n,
            "variables": names,
            "skipped": self.skipped,
            "edges": list(self.graph.edges),
            "options": self.options,
            "method": self.method,
            "order": prior.order if prior else None,
            "prior": _prior_summary(prior) if prior else None,
            "seed": run.seed if run else None,
            "chains": len(run.draws) if run else 0,
            "draws": run.draws.shape[1] if run else 0,
            "converged": self.converged,
            "sampling_cpu_seconds": run.cpu_seconds if run else None,
            "log_marginal_likelihood": evidence.value if evidence else None,
            "standard_error": evidence.standard_error if evidence else None,
            "deviance": self.deviance,
            "df": self.df,
            "p_value": self.p_value,
        }
        if self.predictive_loglik:
            overview["predictive_loglik"] = self.predictive_loglik
        return plain(overview)


def _prior_summary(prior: CovarianceWishart) -> dict[str, dict]:
    by_vertex = {"scale": prior.scale.diagonal(), "alpha": prior.alpha}
    return {key: dict(zip(prior.graph, values, strict=True)) for key, values in by_vertex.items()}


def fit_facts(summary: Summary, most_names: int = 12) -> dict[str, str]:
    options = summary["options"]
    facts = column_facts(summary, most_names) | {"Edges": f"{len(summary['edges']):,}"}
    if summary["prior"]:
        facts["Prior"] = f"{options['prior']} (c = {options['c']:.4g}, tau = {options['tau']:.4g})"
        facts["Order"] = listing(summary["order"], most_names)
    facts["Estimate"] = f"{ESTIMATORS[options['estimator']]} ({summary['method']})"
    if summary["chains"]:
        facts["Run"] = run_text(summary["chains"], summary["draws"], summary["seed"], summary["converged"])
    if (evidence := summary["log_marginal_likelihood"]) is not None:
        facts["Evidence"] = with_mcse(f"Log marginal likelihood {evidence:.3f}", summary["standard_error"])
    if summary["df"] and summary["deviance"] is not None:
        test = "too few rows for a chi-square test" if summary["p_value"] is None else f"p = {summary['p_value']:.2g}"
        facts["Deviance"] = f"{summary['deviance']:.2f} on {summary['df']:,} df at maximum likelihood, {test}"
    return facts | {"Test": describe_held_out(summary.get("predictive_loglik"))}


def parameter_table(summary: Summary, most: int | None) -> Table:
    """The estimate and its error stand in place of the draws' mean and its error."""
    rows = {}
    for name, row in islice(summary["parameters"].items(), most):
        rows[name] = {key: value for key, value in row.items() if key != "mean"}
        rows[name]["mcse"] = row.get("estimate_mcse") or None
    hidden = len(summary["variables"]) + len(summary["edges"]) - len(rows)
    note = f"The JSON has {hidden:,} more, which -v shows." if hidden else ""
    return estimates_table("Variances and covariances", rows, summary["options"].get("level", 0.95), note, most=None)
