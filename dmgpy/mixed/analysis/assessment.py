"""`assess`: a model's fit indices, R-squared, residual correlations and modification indices."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from dmgpy.arguments import checked
from dmgpy.errors import Unavailable
from dmgpy.mixed.analysis.modification_indices import COLUMNS, central_point, modification_indices
from dmgpy.mixed.analysis.summaries import check_draws, describe
from dmgpy.mixed.observation.fit_check import Deviance, FitCheck
from dmgpy.mixed.posterior import Posterior
from dmgpy.mixed.problem import Problem
from dmgpy.results import Result, matrix_dict, plain
from dmgpy.sampling.diagnostics import batch_error, batches_of, check_level
from dmgpy.sampling.estimates import mean_error, spread_draws
from dmgpy.tables import Table, bounds_header, counted, error_text, fixed, frame_table, number, sentences

INDICES = {
    "ppp": "Posterior predictive p-value",
    "ppp_tables": "Posterior predictive p-value of the pairwise tables",
    "rmsea": "Bayesian RMSEA",
    "cfi": "Bayesian CFI",
    "srmr": "SRMR",
}
MOST_SHOWN, MOST_LISTED = 10, 50_000
_ALWAYS = ["ppp", "rmsea", "cfi", "srmr"]
_FIGURES = ["mean", "mcse", "sd", "lower", "upper"]


@dataclass(repr=False)
class Assessment(Result):
    """A model's fit.

    Attributes
    ----------
    indices : DataFrame
        The rows ppp, rmsea, cfi and srmr, and for an ordinal model ppp_tables. One that is NaN has its reason in
        `undefined`.
    r_squared : DataFrame
        A row for each variable that has a parent.
    residuals : DataFrame
        For each pair of columns, largest first, the data's correlation less the implied one.
    pairs : DataFrame
        For an ordinal model, each pair's posterior predictive p-value, worst first.
    absent_edges : DataFrame
        The modification indices, largest first, unless `untested` says why there are none.
    """

    level: float
    n_draws: int
    observed: list[str]
    df: int
    r_squared: pd.DataFrame
    pairs: pd.DataFrame
    indices: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(np.nan, _ALWAYS, _FIGURES))
    undefined: dict[str, str] = field(default_factory=dict)
    residuals: pd.DataFrame = field(default_factory=pd.DataFrame)
    absent_edges: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=COLUMNS, dtype=float))
    untested: str | None = None
    effective_parameters: float | None = None
    warnings: list[str] = field(default_factory=list)

    @property
    def residual_correlations(self) -> pd.DataFrame:
        """The posterior means of `residuals`, as a matrix. It is NaN where a pair has none."""
        matrix, names = np.where(np.eye(len(self.observed)), 0, np.nan), pd.Index(self.observed)
        if len(self.residuals):
            i, j = (names.get_indexer(self.residuals.index.get_level_values(k)) for k in (0, 1))
            matrix[i, j] = matrix[j, i] = self.residuals["mean"]
        return pd.DataFrame(matrix, names, names)

    def to_dict(self) -> dict[str, Any]:
        indices = {name: None if name in self.undefined else row for name, row in self.indices.to_dict("index").items()}
        content = {
            "command": "assess",
            "level": self.level,
            "draws": self.n_draws,
            "df": self.df,
            "effective_parameters": self.effective_parameters,
            **indices,
            "undefined": self.undefined,
            "r_squared": self.r_squared.to_dict("index"),
            "residuals": self.residuals.head(MOST_LISTED).reset_index().to_dict("records"),
            "pairs": self.pairs.reset_index().to_dict("records"),
            "absent_edges": self.absent_edges.head(10 * MOST_SHOWN).reset_index().to_dict("records"),
            "untested": self.untested,
            "warnings": self.warnings,
        }
        return plain(content) | {"residual_correlations": matrix_dict(self.residual_correlations)}

    def tables(self, in_full: bool = False) -> list[Table]:
        lower, upper = bounds_header(self.level)
        error, most = {"mcse": ("MC error", error_text)}, None if in_full else MOST_SHOWN
        columns = {"mean": ("mean", fixed), **error, "lower": (lower, fixed), "upper": (upper, fixed)}
        of_pairs = {"ppp": ("p-value", fixed), **error, "discrepancy": ("discrepancy", _one_decimal)}
        of_pairs["replicated"] = "in replicates", _one_decimal
        note = "The data's correlation less the implied one. The interval takes the former as exact, so it is no test."
        title = f"Fit, with {counted(self.df, 'degree')} of freedom"
        indices = self.indices.astype(object)
        indices.loc[list(self.undefined), "mean"] = "undefined"
        tables = [
            frame_table(title, indices.rename(index=INDICES), columns, self._fit_note()),
            frame_table("R-squared", self.r_squared, columns),
            frame_table("Largest residual correlations", self.residuals.iloc[:most], columns, note),
            frame_table("Pairs that fit worst", self.pairs.iloc[:most], of_pairs),
        ]
        return [*(table for table in tables if table.rows), self._modification_table(most)]

    def _fit_note(self) -> str:
        reasons: dict[str, list[str]] = {}
        for name, reason in self.undefined.items():
            reasons.setdefault(reason, []).append(INDICES[name])
        guide = "" if "ppp" in self.undefined else "A p-value near 0.5 is good fit, and one under 0.05 is misfit."
        return sentences(*(f"{', '.join(names)}: undefined, as {why}." for why, names in reasons.items()), guide)

    def _modification_table(self, most: int | None) -> Table:
        tried, edges = len(self.absent_edges), self.absent_edges[self.absent_edges["p_value"] < 0.05].iloc[:most]
        columns = {"statistic": ("score test", _one_decimal), "mcse": ("MC error", error_text)}
        columns |= {"p_value": ("p", _p_value), "p_adjusted": ("adjusted p", _p_value)}
        columns |= {"expected": ("expected change", number), "standardized": ("standardised", fixed)}
        if edges["mcse"].isna().all():
            del columns["mcse"]
        note = f"The adjusted p allows for the {tried:,} edges tried. Each is tested alone: free one, and fit again."
        if self.untested:
            note = f"None is computed: {self.untested}."
        elif not tried:
            note = "The data could determine no more edges."
        elif edges.empty:
            note = f"None of the {tried:,} has a p-value under 0.05."
        return frame_table("Modification indices", edges, columns, note)


def _one_decimal(value: float) -> str:
    return fixed(value, 1)


def _p_value(value: float) -> str:
    return f"{value:.2g}" if value > 1e-16 else "<1e-16"


@checked
def assess(posterior: Posterior, *, level: float = 0.95) -> Assessment:
    """Judge a model's fit from its draws. docs/reporting.md defines each figure.

    Parameters
    ----------
    posterior : Posterior
        From `gibbs` or `load_posterior`.
    level : float, default 0.95
        The probability of the credible intervals.

    Returns
    -------
    Assessment
    """
    check_level(level)
    check_draws(posterior.values, "fit cannot be judged")
    problem, rng = posterior.problem, posterior.rng(4)
    draws = spread_draws(posterior.values, sum(block.check_work for block in problem.observations))
    centre = central_point(problem, posterior.values)
    checks = [block.check_fit(draws, centre, rng) for block in problem.observations]
    pairs = pd.concat([check.pair_checks() for check in checks])
    pairs = pairs.iloc[np.lexsort([pairs["replicated"] - pairs["discrepancy"], pairs["ppp"]])]
    observed, df = problem.specification.observed, problem.identification.df
    result = Assessment(level, len(draws), observed, df, _r_squared(posterior, level), pairs)

    with _or_undefined(result, "ppp"):
        by_block = [check.discrepancies() for check in checks]
        for name in by_block[0]:
            p_value = reduce(operator.add, (block[name] for block in by_block)).p_value()
            result.indices.loc[name, ["mean", "mcse"]] = p_value.value, p_value.standard_error
    with _or_undefined(result, "rmsea", "cfi"):
        _add_rmsea_and_cfi(result, problem, reduce(operator.add, (check.deviance() for check in checks)))
    with _or_undefined(result, "srmr"):
        _add_residuals(result, checks)
    result.indices = result.indices.loc[[name for name in INDICES if name in result.indices.index]]
    try:
        result.absent_edges = modification_indices(problem, centre, [check.score_residuals() for check in checks])
    except Unavailable as reason:
        result.untested = str(reason)
    if (result.r_squared["mean"] < 0).any():
        result.warnings.append(
            "An R-squared is below 0: it is 1 less the error's share of the variance, and with feedback or an error "
            "that correlates with a parent, that share can be over 1."
        )
    return result


@contextmanager
def _or_undefined(result: Assessment, *names: str) -> Iterator[None]:
    try:
        yield
    except Unavailable as reason:
        result.undefined |= dict.fromkeys(names, str(reason))


def _r_squared(posterior: Posterior, level: float) -> pd.DataFrame:
    """1 - V_ii / Sigma_ii, for each variable that has a parent."""
    specification, equations = posterior.problem.specification, posterior.problem.equations
    graph, draws = specification.graph, spread_draws(posterior.values, equations.size**2 / 4)
    children = [name for name in graph.vertices if graph.directed.pred[name]]
    errors = draws[:, [specification.position[specification.variance(name)] for name in children]]
    variances = equations.summed_covariance(draws)[1][:, [graph.index[name] for name in children]]
    return pd.DataFrame(describe(1 - errors / variances, level), pd.Index(children, name="variable"))


def _add_rmsea_and_cfi(result: Assessment, problem: Problem, deviance: Deviance) -> None:
    """Garnier-Villarreal and Jorgensen's (2020), from each draw's deviance D.

    With p* moments and pD effective parameters, RMSEA^2 = (D - p*) / (n (p* - pD)) and CFI = 1 - (D - p*) / (X0 - df0).
    """
    # Priors that a user gives may leave fewer effective parameters (Spiegelhalter and others, 2002) than free ones.
    specification, moments, df, by_draw = problem.specification, deviance.n_moments, result.df, deviance.by_draw
    has_priors = specification.degrees or any(parameter.prior for parameter in specification.parameters)
    is_shrunk = has_priors and 0 < by_draw.mean() - deviance.at_centre < moments - df - 3 * mean_error(by_draw)

    def effective(deviances: np.ndarray) -> float:
        return float(deviances.mean() - deviance.at_centre if is_shrunk else moments - df)

    def rmsea(deviances: np.ndarray) -> np.ndarray:
        return np.sqrt((deviances - moments).clip(0) / (problem.n * max(moments - effective(deviances), 0.5)))

    result.effective_parameters = effective(by_draw)
    if df <= 0 and not (problem.unidentified and moments - result.effective_parameters >= 1):
        raise Unavailable("the model has no degrees of freedom")
    _add_index(result, "rmsea", rmsea(by_draw))
    result.indices.loc["rmsea", "mcse"] = batch_error(np.array([rmsea(batch).mean() for batch in batches_of(by_draw)]))
    if deviance.baseline > deviance.baseline_df > 0:
        _add_index(result, "cfi", (1 - (by_draw - moments) / (deviance.baseline - deviance.baseline_df)).clip(0, 1))
    else:
        result.undefined["cfi"] = "independent columns fit the data, so there is no misfit to improve on"


def _add_index(result: Assessment, name: str, values: np.ndarray) -> None:
    result.indices.loc[name] = [figure[0] for figure in describe(values[:, None], result.level).values()]


def _add_residuals(result: Assessment, checks: list[FitCheck]) -> None:
    """The SRMR is Bollen's, of the mean residuals: the mean of each draw's would add the posterior's spread to it."""
    tables, by_draw = [], np.zeros(result.n_draws)
    for check in checks:
        residuals = check.residual_correlations()
        tables.append(pd.DataFrame(describe(residuals, result.level), check.pairs))
        by_draw += residuals @ tables[-1]["mean"].to_numpy()
    if (table := pd.concat(tables)).empty:
        raise Unavailable("no pair of columns is seen together")
    result.residuals = table.sort_values("mean", key=np.abs, ascending=False, kind="stable")
    size = len(table) + len(result.observed)
    srmr = np.sqrt((table["mean"] ** 2).sum() / size)
    result.indices.loc["srmr", ["mean", "mcse"]] = srmr, mean_error(by_draw) / (size * srmr or 1)
