"""`assess`: a model's fit indices, R-squared, reliability, residual correlations and modification indices."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from dmgpy.arguments import checked
from dmgpy.errors import Unavailable, listing
from dmgpy.mixed.analysis.central_point import central_point
from dmgpy.mixed.analysis.level_fit import FIGURES, level_fit, level_fit_table
from dmgpy.mixed.analysis.modification_indices import COLUMNS, modification_indices
from dmgpy.mixed.analysis.reliability import MEASURES, scales, work_per_draw
from dmgpy.mixed.analysis.robust_checks import Allowance, allowance, robust_residuals
from dmgpy.mixed.analysis.summaries import Estimates, describe
from dmgpy.mixed.fitting import Fit, indices
from dmgpy.mixed.fitting.indices import ChiSquare
from dmgpy.mixed.model.orientation import implied_sd, oriented_scales
from dmgpy.mixed.observation.fit_check import Deviance, FitCheck
from dmgpy.mixed.posterior import Posterior
from dmgpy.mixed.problem import Problem
from dmgpy.results import Result, matrix_dict, plain
from dmgpy.sampling.diagnostics import batch_error, batches_of
from dmgpy.sampling.estimates import mean_error, spread_draws
from dmgpy.tables import Table, bounds_header, counted, error_text, fixed, frame_table, number, sentences

INDICES = {
    "ppp": "Posterior predictive p-value",
    "ppp_tables": "Posterior predictive p-value of the pairwise tables",
    "rmsea": "RMSEA",
    "cfi": "CFI",
    "tli": "TLI",
    "srmr": "SRMR",
}
MOST_SHOWN, MOST_LISTED = 10, 50_000
_ALWAYS = ["ppp", "rmsea", "cfi", "srmr"]
NO_FREEDOM = "the model has no degrees of freedom"
_FIGURES = ["mean", "mcse", "sd", "lower", "upper"]


@dataclass(repr=False)
class Assessment(Result):
    """A model's fit.

    Attributes
    ----------
    indices : DataFrame
        The rows ppp, rmsea, cfi and srmr, and for an ordinal model ppp_tables; for a maximum, tli in place of ppp.
        One that is NaN has its reason in `undefined`.
    by_level : DataFrame
        For a two-level model, each level's chisq, df, pvalue, rmsea and cfi with the other saturated, and its srmr.
    r_squared : DataFrame
        A row for each variable that has a parent.
    reliability : DataFrame
        By latent and measure: omega, omega_hierarchical and ave.
    residuals : DataFrame
        For each pair of columns, largest first, the data's correlation less the implied one.
    pairs : DataFrame
        For an ordinal model, each pair's posterior predictive p-value, worst first.
    absent_edges : DataFrame
        The modification indices, largest first, unless `untested` says why there are none.
    """

    method: str
    level: float
    n_draws: int
    """0 for a maximum, whose `mean` columns hold estimates, with their standard errors in `sd`."""
    blocks: list[list[str]]
    """Each one's observed variables."""
    df: int
    r_squared: pd.DataFrame
    reliability: pd.DataFrame
    pairs: pd.DataFrame
    indices: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(np.nan, _ALWAYS, _FIGURES))
    undefined: dict[str, str] = field(default_factory=dict)
    by_level: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=FIGURES, dtype=float))
    residuals: pd.DataFrame = field(default_factory=pd.DataFrame)
    absent_edges: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=COLUMNS, dtype=float))
    untested: str | None = None
    effective_parameters: float | None = None
    allowance: Allowance = field(default_factory=Allowance)
    """What the figures allow for heavy tails or clusters."""
    warnings: list[str] = field(default_factory=list)

    @property
    def observed(self) -> list[str]:
        return [name for names in self.blocks for name in names]

    @property
    def residual_correlations(self) -> pd.DataFrame:
        """The posterior means of `residuals`, as a matrix. It is NaN where a pair has none."""
        matrix, names = np.where(np.eye(len(self.observed)), 0, np.nan), pd.Index(self.observed)
        if len(self.residuals):
            i, j = (names.get_indexer(self.residuals.index.get_level_values(k)) for k in (0, 1))
            matrix[i, j] = matrix[j, i] = self.residuals["mean"]
        return pd.DataFrame(matrix, names, names)

    def to_dict(self) -> dict[str, Any]:
        rows = {name: None if name in self.undefined else row for name, row in self.indices.to_dict("index").items()}
        reliability: dict[str, dict[str, Any]] = {}
        for (latent, measure), row in self.reliability.to_dict("index").items():
            reliability.setdefault(latent, {})[measure] = row
        content = {
            "command": "assess",
            "method": self.method,
            "level": self.level,
            "draws": self.n_draws,
            "df": self.df,
            "effective_parameters": self.effective_parameters,
            "scaling_factor": self.allowance.factor,
            "scaled_for": self.allowance.reason or None,
            **rows,
            "undefined": self.undefined,
            **({"by_level": self.by_level.to_dict("index")} if len(self.by_level) else {}),
            "r_squared": self.r_squared.to_dict("index"),
            "reliability": reliability,
            "residuals": self.residuals.head(MOST_LISTED).reset_index().to_dict("records"),
            "pairs": self.pairs.reset_index().to_dict("records"),
            "absent_edges": self.absent_edges.head(10 * MOST_SHOWN).reset_index().to_dict("records"),
            "untested": self.untested,
            "warnings": self.warnings,
        }
        matrix, by_row = self.residual_correlations, dict[str, Any]()
        for names in self.blocks:
            by_row |= matrix_dict(matrix.loc[names, names])
        return plain(content) | {"residual_correlations": by_row}

    def tables(self, in_full: bool = False) -> list[Table]:
        lower, upper = bounds_header(self.level)
        error, most = {"mcse": ("MC error", error_text)}, None if in_full else MOST_SHOWN
        columns = {"mean": ("mean", fixed), **error, "lower": (lower, fixed), "upper": (upper, fixed)}
        if not self.n_draws:
            columns = {"mean": ("estimate", fixed), "lower": (lower, fixed), "upper": (upper, fixed)}
        of_pairs = {"ppp": ("p-value", fixed), **error, "discrepancy": ("discrepancy", _one_decimal)}
        of_pairs["replicated"] = "in replicates", _one_decimal
        note = "The data's correlation less the implied one. The interval takes the former as exact, so it is no test."
        of_residuals = columns
        if not self.n_draws:
            of_residuals, note = {"mean": columns["mean"]}, "The data's correlation less the implied one."
        title = f"Fit, with {counted(self.df, 'degree')} of freedom"
        shown = self.indices.astype(object)
        titles = INDICES | {"rmsea": "Bayesian RMSEA", "cfi": "Bayesian CFI"} if self.n_draws else INDICES
        shown.loc[list(self.undefined), "mean"] = "undefined"
        tables = [
            frame_table(title, shown.rename(index=titles), columns, self._fit_note()),
            level_fit_table(self.by_level),
            frame_table("R-squared", self.r_squared, columns),
            frame_table("Reliability", self._distinct_reliability().rename(index=MEASURES, level=1), columns),
            frame_table("Largest residual correlations", self.residuals.iloc[:most], of_residuals, note),
            frame_table("Pairs that fit worst", self.pairs.iloc[:most], of_pairs),
        ]
        return [*(table for table in tables if table.rows), self._modification_table(most)]

    def _distinct_reliability(self) -> pd.DataFrame:
        """A hierarchical omega that would only repeat omega is left out."""
        repeats = self.reliability["mean"].diff().abs() < 1e-9
        return self.reliability[~(repeats & self.reliability.index.isin(["omega_hierarchical"], level=1))]

    def _fit_note(self) -> str:
        reasons: dict[str, list[str]] = {}
        for name, reason in self.undefined.items():
            reasons.setdefault(reason, []).append(INDICES[name])
        has_p_value = self.indices.filter(like="ppp", axis=0)["mean"].notna().any()
        guide = "A p-value near 0.5 is good fit, and one under 0.05 is misfit." if has_p_value else ""
        if self.allowance.reason and round(self.allowance.factor, 2) == 1:
            guide += f" The modification indices allow for {self.allowance.reason}; these figures need no correction."
        elif self.allowance.reason:
            guide += (
                f" These figures and the modification indices allow for {self.allowance.reason}: a true model's misfit "
                f"would be {self.allowance.factor:.2f} times that in independent Gaussian rows."
            )
        undefined = (f"{', '.join(names)}: undefined, as {why}." for why, names in reasons.items())
        return sentences(*undefined, guide.strip())

    def _modification_table(self, most: int | None) -> Table:
        tried, edges = len(self.absent_edges), self.absent_edges[self.absent_edges["p_adjusted"] < 0.05].iloc[:most]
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
            note = f"None of the {tried:,} has an adjusted p-value under 0.05."
        return frame_table("Modification indices", edges, columns, note)


def _one_decimal(value: float) -> str:
    return fixed(value, 1)


def _p_value(value: float) -> str:
    return f"{value:.2g}" if value > 1e-16 else "<1e-16"


@checked
def assess(posterior: Posterior | Fit, *, level: float = 0.95) -> Assessment:
    """Judge a model's fit, and its latents' reliability.

    Let D be a draw's deviance from the saturated model, of the observed values alone, and p* the number of moments that
    the data show. pD counts the free parameters that the data determine or, where stated priors make that clearly
    smaller, is the mean of D less D at the posterior mean. X0 and df0 are the chi-square and degrees of freedom of
    independent columns, in which covariates stay correlated. With G groups, and averaging over the draws,

        ppp   = P(D of new data from the model > D)
        rmsea = sqrt(G max(D - p*, 0) / (n (p* - pD)))
        cfi   = 1 - (D - p*) / (X0 - df0), kept within 0 and 1

    A maximum with the chi-square X has X - df for D - p*, df for p* - pD, and tli = 1 - (X / df - 1) / (X0 / df0 - 1).
    The intervals come from the noncentral chi-square at the mean of D less pD, take X0 as exact, and are widened if
    need be to hold the mean. For ordinal columns, D's mean in simulated tables takes the place of p*.

    R-squared is 1 less the error's share of the variance. Neither it nor a reliability is given where it rests on an
    error variance that the data cannot determine.

    Parameters
    ----------
    posterior : Posterior or Fit
        From `gibbs`, `load_posterior` or `fit`.
    level : float, default 0.95
        The probability of the intervals.

    Returns
    -------
    Assessment
    """
    estimates = Estimates(posterior, level, "fit cannot be judged")
    problem, specification, maximum = estimates.problem, estimates.problem.specification, estimates.maximum
    if maximum:
        centre, checks, draws = maximum.values[0], maximum.checks, maximum.values[:0]
    else:
        rng = posterior.rng(4) if isinstance(posterior, Posterior) else np.random.default_rng([posterior.seed or 0, 4])
        draws = spread_draws(estimates.values, sum(block.check_work for block in problem.observations))
        centre = central_point(problem, estimates.values)
        checks = [block.check_fit(draws, centre, rng) for block in problem.observations]
    allowed = allowance(problem, centre, maximum)
    pairs = pd.concat([check.pair_checks(allowed.factor) for check in checks])
    result = Assessment(
        method=estimates.method,
        level=level,
        n_draws=len(draws),
        blocks=[block.observed for block in specification.blocks],
        df=problem.identification.df,
        r_squared=_r_squared(estimates),
        reliability=_reliability(estimates, warnings := estimates.warnings),
        pairs=pairs.iloc[np.lexsort([pairs["replicated"] - pairs["discrepancy"], pairs["ppp"]])],
        allowance=allowed,
        warnings=warnings,
    )
    if maximum:
        result.indices = result.indices.rename(index={"ppp": "tli"})
        with _or_undefined(result, "rmsea", "cfi", "tli"):
            _add_indices_at_maximum(result, maximum)
    else:
        with _or_undefined(result, "ppp"):
            _add_p_values(result, problem, checks)
        with _or_undefined(result, "rmsea", "cfi"):
            _add_rmsea_and_cfi(result, problem, indices.total_deviance(problem, checks))
    with _or_undefined(result, "srmr"):
        _add_residuals(result, problem, checks)
    if specification.has_levels and "srmr" not in result.undefined:
        try:
            result.by_level = level_fit(problem, checks)
        except Unavailable as reason:
            result.warnings.append(f"The levels are not tested one by one, as {reason}.")
    result.indices = result.indices.loc[[name for name in INDICES if name in result.indices.index]]
    points = np.vstack([centre, draws[:: 1 + len(draws) // 500]])
    signs = np.sign(oriented_scales(specification, points, implied_sd(specification, points))[0])
    try:
        residuals = [check.score_residuals() for check in checks]
        if result.allowance.reason:
            residuals = robust_residuals(problem, centre, residuals, result.allowance.factor)
        result.absent_edges = modification_indices(problem, centre, signs, residuals)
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


def _r_squared(estimates: Estimates) -> pd.DataFrame:
    """1 - V_ii / Sigma_ii, for each variable that has a parent, and an error variance that the data determine."""
    specification, undetermined = estimates.problem.specification, set(estimates.undetermined)
    graph = specification.graph
    values = estimates.thinned(sum(block.equations.size**2 for block in specification.blocks) / 4)
    children = [n for n in graph.vertices if graph.parents(n) and specification.variance(n).name not in undetermined]
    children = [name for name in children if name not in specification.products]
    errors = values[:, [specification.position[specification.variance(name)] for name in children]]
    sd = implied_sd(specification, values)[:, [graph.index[name] for name in children]]
    shares = 1 - errors / sd**2
    figures = estimates.describe(shares, np.where(shares[0] < 0, -np.inf, 0), 1)
    return pd.DataFrame(figures, pd.Index(children, name="variable"))


def _reliability(estimates: Estimates, warnings: list[str]) -> pd.DataFrame:
    specification, undetermined = estimates.problem.specification, set(estimates.undetermined)
    values, columns = estimates.thinned(work_per_draw(specification)), dict[tuple[str, str], np.ndarray]()
    for scale in scales(specification, values):
        if undetermined.isdisjoint(specification.variance(item).name for item in scale.items):
            columns |= {(scale.latent, name): column for name, column in scale.measures.items()}
            if scale.opposed:
                warnings.append(
                    f"The omega of {scale.latent} is that of its items' plain sum, in which {listing(scale.opposed)} "
                    "runs against the rest. If the scale is scored with that reversed, reverse it in the table."
                )
    figures = estimates.describe(np.array([*columns.values()]).reshape(-1, len(values)).T, 0, 1)
    return pd.DataFrame(figures, pd.MultiIndex.from_tuples([*columns], names=["latent", "measure"]))


def _add_p_values(result: Assessment, problem: Problem, checks: list[FitCheck]) -> None:
    """A saturated model fits any correlations. Where those are estimated, their "ppp" would show only how poorly."""
    by_block = [check.discrepancies() for check in checks]
    for name in by_block[0]:
        discrepancy = reduce(operator.add, (block[name] for block in by_block))
        if name == "ppp" and discrepancy.is_paired and result.df <= 0 and not problem.prior.stated:
            result.undefined[name] = NO_FREEDOM
            continue
        p_value = result.allowance.on_discrepancy(discrepancy).p_value()
        result.indices.loc[name, ["mean", "mcse"]] = p_value.value, p_value.standard_error


def _add_indices_at_maximum(result: Assessment, fit: Fit) -> None:
    deviance = result.allowance.on_deviance(indices.total_deviance(fit.problem, fit.checks), fit.df)
    if fit.df <= 0:
        raise Unavailable(NO_FREEDOM)
    test, baseline = ChiSquare(deviance.at_centre, fit.df), ChiSquare(deviance.baseline, deviance.baseline_df)
    result.indices.loc["rmsea", "mean"] = indices.rmsea(fit.problem, test.noncentrality, fit.df)
    result.indices.loc["cfi", "mean"] = indices.cfi(test.noncentrality, baseline)
    result.indices.loc["tli", "mean"] = indices.tli(test, baseline)
    _add_intervals(result, fit.problem, test, baseline)


def _add_intervals(result: Assessment, problem: Problem, test: ChiSquare, baseline: ChiSquare) -> None:
    """Confidence intervals for the population's RMSEA and CFI, from the test's noncentrality.

    The spread of the draws' indices would not do: it leaves out how the misfit varies from sample to sample.
    """
    interval = test.interval(result.level)
    for name, ends in {
        "rmsea": indices.rmsea(problem, interval, test.df),
        "cfi": indices.cfi(interval, baseline),
    }.items():
        if name not in result.undefined:
            points = [*ends, result.indices.loc[name, "mean"]]
            result.indices.loc[name, ["lower", "upper"]] = min(points), max(points)


def _add_rmsea_and_cfi(result: Assessment, problem: Problem, deviance: Deviance) -> None:
    """Garnier-Villarreal and Jorgensen's (2020), from each draw's deviance D.

    With p* moments and pD effective parameters, D - p* stands for the noncentrality, on p* - pD degrees of freedom.
    """
    # Priors that a user gives may leave fewer effective parameters (Spiegelhalter and others, 2002) than free ones.
    deviance = result.allowance.on_deviance(deviance, result.df)
    moments, df, by_draw = deviance.n_moments, result.df, deviance.by_draw
    is_shrunk = problem.prior.stated and 0 < by_draw.mean() - deviance.at_centre < moments - df - 3 * mean_error(
        by_draw
    )

    def effective(deviances: np.ndarray) -> float:
        return float(deviances.mean() - deviance.at_centre if is_shrunk else moments - df)

    def rmsea(deviances: np.ndarray) -> np.ndarray:
        return indices.rmsea(problem, deviances - moments, max(moments - effective(deviances), 0.5))

    result.effective_parameters = effective(by_draw)
    if df <= 0 and not (problem.unidentified and moments - result.effective_parameters >= 1):
        raise Unavailable(NO_FREEDOM)
    _add_index(result, "rmsea", rmsea(by_draw))
    result.indices.loc["rmsea", "mcse"] = batch_error(np.array([rmsea(batch).mean() for batch in batches_of(by_draw)]))
    baseline = ChiSquare(deviance.baseline, deviance.baseline_df)
    if baseline.statistic > baseline.df > 0:
        _add_index(result, "cfi", indices.cfi(by_draw - moments, baseline))
    else:
        result.undefined["cfi"] = "independent columns fit the data, so there is no misfit to improve on"
    freedom = max(moments - result.effective_parameters, 0.5)
    test = ChiSquare(by_draw.mean() - result.effective_parameters, freedom, deviance.scale)
    _add_intervals(result, problem, test, baseline)


def _add_index(result: Assessment, name: str, values: np.ndarray) -> None:
    result.indices.loc[name] = [figure[0] for figure in describe(values[:, None], result.level).values()]


def _add_residuals(result: Assessment, problem: Problem, checks: list[FitCheck]) -> None:
    tables = [pd.DataFrame(describe(check.residual_correlations(), result.level), check.pairs) for check in checks]
    if (table := pd.concat(tables)).empty:
        raise Unavailable("no pair of columns is seen together")
    if not result.n_draws:
        table[_FIGURES[1:]] = np.nan
    result.residuals = table.sort_values("mean", key=np.abs, ascending=False, kind="stable")
    srmr = indices.srmr(problem, checks)
    result.indices.loc["srmr", ["mean", "mcse"]] = srmr.value, srmr.standard_error
