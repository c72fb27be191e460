"""`assess`: how well a mixed graph model fits, and where it does not."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from dmgpy.mixed.analysis import deviance
from dmgpy.mixed.analysis.modification_indices import COLUMNS, ScoreTests, central_point, why_untested
from dmgpy.mixed.analysis.pairwise import check_pairs
from dmgpy.mixed.analysis.summaries import Tabular, check_draws, correlations, describe, spread_draws
from dmgpy.mixed.model.identification import pair_counts
from dmgpy.mixed.observation.likelihood import Likelihood, Maximum
from dmgpy.mixed.observation.precision import is_sparse
from dmgpy.mixed.posterior import Posterior
from dmgpy.mixed.problem import Problem
from dmgpy.sampling.diagnostics import batch_error, batches_of, check_level
from dmgpy.sampling.estimates import Unavailable, mean_error

INDICES = {
    "ppp": "Posterior predictive p-value",
    "ppp_tables": "Posterior predictive p-value of the pairwise tables",
    "rmsea": "Bayesian RMSEA",
    "cfi": "Bayesian CFI",
    "srmr": "SRMR",
}
_ALWAYS = ["ppp", "rmsea", "cfi", "srmr"]
MOST_SHOWN, MOST_LISTED = 10, 50_000
_FIGURES = ["mean", "mcse", "sd", "lower", "upper"]


@dataclass(repr=False)
class Assessment(Tabular):
    """A model's fit.

    `indices` has the rows ppp, rmsea, cfi and srmr, and for an ordinal model ppp_tables; one that is NaN has its
    reason in `undefined`. `residuals` has a row for each pair of columns, largest first: the data's correlation less
    the implied one. `pairs`, for an ordinal model, has each pair's posterior predictive p-value, worst first.
    `absent_edges` has the score tests, largest first, unless `untested` says why there are none.
    """

    level: float
    observed: list[str]
    df: int
    r_squared: pd.DataFrame
    indices: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(np.nan, _ALWAYS, _FIGURES))
    undefined: dict[str, str] = field(default_factory=dict)
    residuals: pd.DataFrame = field(default_factory=pd.DataFrame)
    pairs: pd.DataFrame = field(default_factory=pd.DataFrame)
    absent_edges: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=COLUMNS, dtype=float))
    untested: str | None = None
    effective_parameters: float | None = None
    draws: int = 0
    warnings: list[str] = field(default_factory=list)

    @property
    def residual_correlations(self) -> pd.DataFrame:
        """The posterior means of `residuals`, as a matrix. It is NaN where a pair has none."""
        matrix, names = np.where(np.eye(len(self.observed)), 0, np.nan), pd.Index(self.observed)
        if len(self.residuals):
            i, j = (names.get_indexer(self.residuals.index.get_level_values(k)) for k in (0, 1))
            matrix[i, j] = matrix[j, i] = self.residuals["mean"]
        return pd.DataFrame(matrix, names, names)

    @property
    def wanted_edges(self) -> pd.DataFrame:
        """The first of `absent_edges`, if their p-values are under 0.05."""
        return self.absent_edges[self.absent_edges["p_value"] < 0.05].head(MOST_SHOWN)

    def to_dict(self) -> dict[str, Any]:
        """What `dmgpy assess --json` prints."""
        indices = {name: None if name in self.undefined else row for name, row in self.indices.to_dict("index").items()}
        return {
            "command": "assess",
            **{key: getattr(self, key) for key in ("level", "draws", "df", "effective_parameters")},
            **indices,
            "undefined": self.undefined,
            "r_squared": self.r_squared.to_dict("index"),
            "residual_correlations": self.residual_correlations.to_dict("index"),
            "residuals": self.residuals.head(MOST_LISTED).reset_index().to_dict("records"),
            "pairs": self.pairs.reset_index().to_dict("records"),
            "absent_edges": self.absent_edges.head(10 * MOST_SHOWN).reset_index().to_dict("records"),
            "untested": self.untested,
            "warnings": self.warnings,
        }

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {
            "Fit": self.indices.drop(index=list(self.undefined), errors="ignore").rename(index=INDICES),
            "R-squared": self.r_squared,
            "Largest residual correlations": self.residuals.head(MOST_SHOWN),
            "Pairs that fit worst": self.pairs.head(MOST_SHOWN),
            "Absent edges that the data most ask for": self.wanted_edges,
        }

    def _notes(self) -> list[str]:
        notes = [f"{INDICES[name]} is undefined: {why}." for name, why in self.undefined.items()]
        return [*notes, *[f"No absent edge is tested: {self.untested}."] * bool(self.untested), *self.warnings]


def assess(posterior: Posterior, *, level: float = 0.95) -> Assessment:
    """Judge a model's fit from its draws. docs/reporting.md defines each figure."""
    check_level(level)
    problem = posterior.problem
    check_draws(posterior.values, "fit cannot be judged")
    result = Assessment(level, problem.specification.observed, problem.identification.df, _r_squared(posterior, level))
    result.untested = why_untested(problem)
    (_assess_ordinal if problem.specification.ordinal else _assess_continuous)(posterior, result)
    if (result.r_squared["mean"] < 0).any():
        result.warnings.append(
            "An R-squared is below 0: it is 1 less the error's share of the variance, and with feedback or an error "
            "that correlates with a parent, that share can be over 1."
        )
    return result


def _r_squared(posterior: Posterior, level: float) -> pd.DataFrame:
    """1 - V_ii / Sigma_ii, for each variable that has a parent."""
    specification, equations = posterior.problem.specification, posterior.problem.equations
    graph, names = specification.graph, list(posterior.problem.columns)
    children = [name for name in graph.vertices if graph.directed.pred[name]]
    own, errors = [graph.index[n] for n in children], [names.index(specification.variance(n).name) for n in children]
    draws = spread_draws(posterior.values, equations.size**2 / 4)
    shares = draws[:, errors] / equations.summed_covariance(draws)[1][:, own]
    return pd.DataFrame(describe(1 - shares, level), pd.Index(children, name="variable"))


def _assess_continuous(posterior: Posterior, result: Assessment) -> None:
    problem, likelihood = posterior.problem, Likelihood.of(posterior.problem)
    upper = np.triu_indices(likelihood.p, 1)
    draws = spread_draws(posterior.values, likelihood.work + 10 * len(upper[0]))  # each pair's draws are kept
    by_district = is_sparse(problem) and not (problem.sample.n_missing or problem.specification.latent)
    logliks = [deviance.sparse_logliks(problem, draws)] if by_district else []
    shown = likelihood.pair_counts()[upper] > 1
    seen, implied, done = (upper[0][shown], upper[1][shown]), np.empty((len(draws), shown.sum())), 0
    for means, covariances in deviance.standard_moments(problem, draws):
        if not by_district:
            logliks.append(likelihood.expect(means, covariances)[0])
        implied[done : done + len(means)] = correlations(covariances)[:, *seen]
        done += len(means)
    result.draws, point = len(draws), central_point(problem, posterior.values)
    (centre,) = deviance.standard_moments(problem, point[None])
    (at_centre,), (shift,), (products,) = likelihood.expect(*centre)
    if not result.untested:
        tests, unit = ScoreTests(problem, point, False), np.sqrt(centre[1][0].diagonal())
        result.absent_edges = tests.table(products / unit / unit[:, None] - tests.correlation, shift / unit)
    truth = centre[0][0], centre[1][0]
    try:
        saturated = likelihood.maximize(truth)
    except Unavailable as reason:
        result.undefined |= dict.fromkeys(_ALWAYS, str(reason))
        if not problem.sample.n_missing:
            del result.undefined["srmr"]
            _add_residuals(result, np.subtract(problem.sample.correlation[seen], implied, out=implied), shown)
        return
    _add_residuals(result, np.subtract(correlations(saturated.covariance)[seen], implied, out=implied), shown)

    observed = 2 * (saturated.loglik - np.concatenate(logliks))
    if problem.sample.values is None:  # what free means would add, so that the figures are those of the rows
        observed += posterior.rng(5).chisquare(likelihood.p, len(observed))
    try:
        replicated = deviance.replicate_deviances(likelihood, truth, posterior.rng(4))
        exceeds = 1 - np.searchsorted(np.sort(replicated), observed) / len(replicated)
        among_replicates = (np.searchsorted(np.sort(observed), replicated) / len(observed)).var() / len(replicated)
        error = max(np.hypot(mean_error(exceeds), among_replicates**0.5), 1 / len(replicated))
        result.indices.loc["ppp", ["mean", "mcse"]] = exceeds.mean(), error
    except Unavailable as reason:
        result.undefined["ppp"] = str(reason)

    floor = 2 * (saturated.loglik - at_centre)
    _add_rmsea_and_cfi(result, problem, likelihood, saturated, observed, floor)


def _add_rmsea_and_cfi(
    result: Assessment,
    problem: Problem,
    likelihood: Likelihood,
    saturated: Maximum,
    observed: np.ndarray,
    floor: float,
) -> None:
    """Garnier-Villarreal and Jorgensen's (2020), from each draw's deviance D and the `floor`, D at the centre.

    With p* moments and pD effective parameters, RMSEA^2 = (D - p*) / (n (p* - pD)) and CFI = 1 - (D - p*) / (X0 - df0).
    """
    # Priors that a user gives may leave fewer effective parameters (Spiegelhalter and others, 2002) than free ones.
    specification, moments, df = problem.specification, deviance.count_moments(likelihood), result.df
    has_priors = specification.degrees or any(parameter.prior for parameter in specification.parameters)
    is_shrunk = has_priors and 0 < observed.mean() - floor < moments - df - 3 * mean_error(observed)

    def effective(own: np.ndarray) -> float:
        return float(own.mean() - floor if is_shrunk else moments - df)

    def rmsea(own: np.ndarray) -> np.ndarray:
        return np.sqrt((own - moments).clip(0) / (likelihood.n * max(moments - effective(own), 0.5)))

    result.effective_parameters = effective(observed)
    if df <= 0 and not (problem.unidentified and moments - result.effective_parameters >= 1):
        result.undefined |= dict.fromkeys(["rmsea", "cfi"], "the model has no degrees of freedom")
        return
    _add_index(result, "rmsea", rmsea(observed))
    result.indices.loc["rmsea", "mcse"] = batch_error(np.array([rmsea(own).mean() for own in batches_of(observed)]))
    chi_square, baseline_df = deviance.baseline(problem, likelihood, saturated)
    if baseline_df and chi_square > baseline_df:
        _add_index(result, "cfi", (1 - (observed - moments) / (chi_square - baseline_df)).clip(0, 1))
    else:
        result.undefined["cfi"] = "independent columns fit the data, so there is no misfit to improve on"


def _assess_ordinal(posterior: Posterior, result: Assessment) -> None:
    problem, p = posterior.problem, len(result.observed)
    why = "the saturated model's likelihood has no closed form for ordinal data"
    result.undefined |= dict.fromkeys(["rmsea", "cfi"], why)
    if p < 2:
        result.undefined |= dict.fromkeys(["ppp", "srmr"], "the model has no pair of columns")
        return
    check, upper = check_pairs(problem, posterior.values, posterior.rng(4)), np.triu_indices(p, 1)
    shown, result.draws = pair_counts(problem.sample.rows("fit"))[upper] > 1, len(check.observed)
    totals = np.column_stack([own[:, shown].sum(axis=1) for own in (check.observed, check.replicated)])
    result.indices = result.indices.reindex(list(INDICES))
    for name, both in {"ppp": check.distances, "ppp_tables": totals}.items():
        exceeds = (both[:, 1] >= both[:, 0]).astype(float)
        result.indices.loc[name, ["mean", "mcse"]] = exceeds.mean(), _share_error(exceeds)
    _add_residuals(result, (check.correlation - check.implied)[:, shown], shown)
    each = (check.replicated >= check.observed).astype(float)
    figures = {"ppp": each.mean(axis=0), "mcse": _share_error(each)}
    figures |= {"discrepancy": check.observed.mean(axis=0), "replicated": check.replicated.mean(axis=0)}
    pairs = pd.DataFrame(figures, _pairs(result.observed))[shown]
    result.pairs = pairs.iloc[np.lexsort([pairs["replicated"] - pairs["discrepancy"], pairs["ppp"]])]
    if result.untested:
        return

    tests = ScoreTests(problem, central_point(problem, posterior.values), True)
    matrices = np.zeros((1 + len(check.strays), p, p))
    matrices[:, *upper] = np.vstack([check.correlation - tests.correlation[upper], check.strays])
    matrices += matrices.mT
    result.absent_edges = tests.table(matrices[0], np.zeros(p), matrices[1:])


def _share_error(events: np.ndarray) -> np.ndarray:
    """A share of 0 or 1 is not exact: its error is at least one draw's worth."""
    return np.maximum(mean_error(events), 1 / len(events))


def _pairs(names: list[str]) -> pd.MultiIndex:
    ends = [np.array(names, dtype=object)[own] for own in np.triu_indices(len(names), 1)]
    return pd.MultiIndex.from_arrays(ends, names=["first", "second"])


def _add_index(result: Assessment, name: str, values: np.ndarray) -> None:
    result.indices.loc[name] = [own[0] for own in describe(values[:, None], result.level).values()]


def _add_residuals(result: Assessment, residuals: np.ndarray, shown: np.ndarray) -> None:
    """From the residual correlations by draw and `shown` pair. The SRMR is Bollen's, of their means: the mean of each
    draw's own would add the posterior's spread to the misfit."""
    if not shown.any():
        result.undefined["srmr"] = "no pair of columns is seen together"
        return
    table = pd.DataFrame(describe(residuals, result.level), _pairs(result.observed)[shown])
    result.residuals = table.sort_values("mean", key=np.abs, ascending=False, kind="stable")
    mean, size = table["mean"].to_numpy(), shown.sum() + len(result.observed)
    srmr = np.sqrt(mean @ mean / size)
    result.indices.loc["srmr", ["mean", "mcse"]] = srmr, mean_error(residuals @ mean) / (size * srmr or 1)
