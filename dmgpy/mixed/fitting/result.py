"""What `fit` returns."""

import math
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Literal

import networkx as nx
import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.special import chdtrc, ndtr, ndtri, stdtr

from dmgpy.arguments import checked
from dmgpy.mixed import estimates, intraclass, robust
from dmgpy.mixed.estimates import covariance_table, parameter_tables
from dmgpy.mixed.fitting import indices
from dmgpy.mixed.fitting.indices import ChiSquare
from dmgpy.mixed.fitting.variational import Trust
from dmgpy.mixed.jackknife import Jackknife, degrees_of_freedom, jackknife_of, t_ratio
from dmgpy.mixed.model.orientation import implied_sd, oriented_scales
from dmgpy.mixed.model.standardized import standardize
from dmgpy.mixed.model_warnings import bound_warnings, estimate_warnings
from dmgpy.mixed.observation.fit_check import FitCheck
from dmgpy.mixed.problem import Problem
from dmgpy.results import Result, matrix_dict, plain
from dmgpy.sampling.diagnostics import check_level
from dmgpy.sampling.draws import Draws
from dmgpy.tables import Table

Method = Literal["ml", "map", "variational"]
_STATISTICS = ["method", "converged", "seed", "loglik", "chisq", "df", "pvalue", "rmsea", "cfi", "tli", "srmr"]
_STATISTICS += ["chisq_scaled", "pvalue_scaled", "scaling_factor", "aic", "bic", "n_parameters"]
NEAR = 1e-4
"""In standard errors: how far the values in `Fit.values` are from the estimates."""


@dataclass(repr=False)
class Fit(Result):
    """Estimates of a model's parameters. The arrays follow `problem.columns`, and are NaN where the data cannot tell.

    `se` is a standard error, or an approximate posterior standard deviation. `loglik` is at the estimates, and is None
    for ordinal data. `chisq` compares maximum likelihood with the saturated model, on `df` degrees of freedom, and
    `rmsea`, `cfi`, `tli` and `srmr` come with it.
    Where the data have rows, `robust_se` and `chisq_scaled` do not rely on Gaussian ones: they are lavaan's MLR. With
    clusters or weights, a maximum's `se` is the robust one.
    `boundary` names the parameters that make V singular. A variational fit has `draws`, `mcse`, `trust` and `seed`.
    """

    problem: Problem
    method: Method
    _values: np.ndarray
    """The estimates with none hidden, and then values nearby that fit as well."""
    estimate: np.ndarray
    se: np.ndarray
    converged: bool
    n_parameters: int
    df: int
    unidentified: list[str]
    notes: list[str] = field(default_factory=list)
    """The method's warnings."""
    boundary: list[str] = field(default_factory=list)
    loglik: float | None = None
    chisq: float | None = None
    slopes: np.ndarray | None = None
    """For the delta method: moves of the estimates, one a row, whose squares sum to any one block's covariance."""
    robust_se: np.ndarray | None = None
    robust_slopes: np.ndarray | None = None
    """Moves whose squares sum to the robust covariance, where the `slopes` do not."""
    scaling_factor: float | None = None
    draws: Draws | None = None
    mcse: np.ndarray | None = None
    trust: Trust | None = None
    seed: int | None = None
    level: float = 0.95

    @cached_property
    def warnings(self) -> list[str]:  # type: ignore[override]
        columns = {"mean": self._values[0], "median": self._values[0], "standardized": self.standardized}
        summary = pd.DataFrame(columns, index=list(self.problem.columns))
        has_draws = self.draws is not None
        warnings = [*self.problem.warnings, *estimate_warnings(self.problem, summary, self._covariances, has_draws)]
        if has_draws:
            warnings += bound_warnings(self.problem, self.values, self.scales)
        return [*warnings, *self.notes]

    @cached_property
    def values(self) -> np.ndarray:
        """What stands for a posterior's draws: those of a variational fit; or else the estimates, with none hidden, and
        then a point `NEAR` them along each of the `slopes` and `robust_slopes`."""
        if self.draws is not None:
            return np.ascontiguousarray(self.draws.to_numpy())
        assert self.slopes is not None
        moves = self.slopes if self.robust_slopes is None else np.vstack([self.slopes, self.robust_slopes])
        return np.vstack([self._values[0], self._values[0] + NEAR * moves])

    @cached_property
    def scales(self) -> np.ndarray:
        """For each row of `values`, what standardises each variable, as `Posterior.scales`."""
        specification = self.problem.specification
        sd = implied_sd(specification, self.values)
        return sd if self.draws is None else oriented_scales(specification, self.values, sd)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """The standard error of each column of something computed from `values`."""
        if self.draws is not None:
            return (values - values[0]).std(axis=0)
        assert self.slopes is not None
        return np.linalg.norm(values[1 : 1 + len(self.slopes)] - values[0], axis=0) / NEAR

    def robust_spread(self, values: np.ndarray) -> np.ndarray | None:
        """`spread`, without relying on independent Gaussian rows. None if there is no `robust_se`."""
        if self.jackknife:
            return self.spread(values) * self.jackknife.ratios(values[self.jackknife.chosen])
        if self.robust_slopes is None:
            return None if self.robust_se is None else self.spread(values)
        return np.linalg.norm(values[len(values) - len(self.robust_slopes) :] - values[0], axis=0) / NEAR

    @cached_property
    def jackknife(self) -> Jackknife | None:
        """Of a variational fit's draws."""
        return None if self.draws is None else jackknife_of(self.problem, self.values, self.seed or 0)

    @cached_property
    def _covariances(self) -> list[np.ndarray]:
        """Each block's, of its observed variables."""
        blocks = [(block.equations, len(block.observed)) for block in self.problem.specification.blocks]
        points = self._values[:1] if self.draws is None else self.values
        with np.errstate(all="ignore"):
            return [equations.summed_covariance(points)[0][:p, :p] / len(points) for equations, p in blocks]

    @cached_property
    def standardized_se(self) -> np.ndarray:
        """The standard errors of `standardized`."""
        with np.errstate(all="ignore"):
            se = self.spread(standardize(self.problem.specification, self.values, self.scales))
        return np.where(np.isnan(self.se + self.standardized), np.nan, se)

    @cached_property
    def standardized(self) -> np.ndarray:
        """The estimates with every variable scaled to unit variance. NaN where that variance is unidentified."""
        specification = self.problem.specification
        with np.errstate(all="ignore"):
            if self.draws is None:
                values = standardize(specification, self._values, implied_sd(specification, self._values))
            else:
                values = standardize(specification, self.values, self.scales).mean(axis=0, keepdims=True)
        lost = np.isnan(self.estimate) | (np.ptp(np.nan_to_num(values, posinf=0, neginf=0), axis=0) > 1e-6)
        if self.method != "ml" and self.unidentified:
            pairs = list(zip(specification.parameters, lost, strict=False))
            loose = {end for p, gone in pairs if gone and p.kind != "intercept" for end in (p.source, p.target)}
            loose = {name for layer in nx.bfs_layers(specification.graph.directed, loose) for name in layer}
            loose -= {name for block in self.problem.observations for name, _ in block.sample_statistics()}
            lost[: len(pairs)] |= [p.source in loose or p.target in loose for p, _ in pairs]
        return np.where(lost, np.nan, np.where(self.estimate == 0, 0.0, values[0]) if self.boundary else values[0])

    @cached_property
    def pvalue(self) -> float | None:
        return None if self.chisq is None or self.df < 1 else float(chdtrc(self.df, self.chisq))

    @property
    def chisq_scaled(self) -> float | None:
        return None if self.chisq is None or self.scaling_factor is None else self.chisq / self.scaling_factor

    @property
    def pvalue_scaled(self) -> float | None:
        return None if self.chisq_scaled is None else float(chdtrc(self.df, self.chisq_scaled))

    @property
    def rmsea(self) -> float | None:
        if self.chisq is None or self.df < 1:
            return None
        return float(indices.rmsea(self.problem, self.chisq - self.df, self.df))

    @property
    def cfi(self) -> float | None:
        if self.chisq is None:
            return None
        return float(indices.cfi(ChiSquare(self.chisq, self.df).noncentrality, self.baseline))

    @property
    def tli(self) -> float | None:
        return None if self.chisq is None else indices.tli(ChiSquare(self.chisq, self.df), self.baseline)

    @property
    def srmr(self) -> float | None:
        return None if self.chisq is None else indices.srmr(self.problem, self.checks).value

    @property
    def srmr_by_level(self) -> dict[str, float]:
        """Within and between, if the model has two levels. `srmr` is their sum."""
        if self.chisq is None or not self.problem.specification.has_levels:
            return {}
        found = zip(self.checks, indices.block_srmrs(self.problem, self.checks), strict=True)
        return {check.block.name: srmr.value for check, srmr in found}

    @cached_property
    def baseline(self) -> ChiSquare:
        """The test of independent columns, against which CFI and TLI measure."""
        deviance = indices.total_deviance(self.problem, self.checks)
        return ChiSquare(deviance.baseline, deviance.baseline_df)

    @cached_property
    def checks(self) -> list[FitCheck]:
        """Each block's data against the estimates. No figure that a fit takes from them is random."""
        rng = np.random.default_rng(0)
        return [block.check_fit(self._values[:1], self._values[0], rng) for block in self.problem.observations]

    @property
    def aic(self) -> float | None:
        return self._penalized(2.0)

    @property
    def bic(self) -> float | None:
        return self._penalized(math.log(self.problem.n))

    def _penalized(self, penalty: float) -> float | None:
        return None if self.method != "ml" or self.loglik is None else penalty * self.n_parameters - 2 * self.loglik

    @property
    def implied_covariance(self) -> pd.DataFrame:
        """The observed variables' covariance at the estimates; for an ordinal one, its underlying variable's."""
        names = self.problem.specification.observed
        return pd.DataFrame(block_diag(*self._covariances), index=names, columns=names)

    @property
    def icc(self) -> pd.DataFrame:
        """The intraclass correlation of each column that is at both of two levels."""
        values = intraclass.intraclass_values(self.problem.specification, self.scales)
        estimate = values.iloc[0] if self.draws is None else values.mean()
        return pd.DataFrame({"estimate": estimate, "se": self.spread(values.to_numpy())})

    @checked
    def summary(self, level: float | None = None) -> pd.DataFrame:
        """A row for each parameter.

        Parameters
        ----------
        level : float, optional
            That of the Wald interval, or variational credible interval, from `lower` to `upper`; by default, the fit's.

        Returns
        -------
        DataFrame
            Maximum likelihood has the two-sided `pvalue` of a Wald test, and the other methods `p_positive`, the
            probability of a positive value. `lhs`, `op` and `rhs` are lavaan's.
        """
        level = self.level if level is None else level
        check_level(level)
        columns = {"estimate": self.estimate, "se": self.se}
        if self.draws is None or self.mcse is None:
            columns["lower"], columns["upper"] = self._intervals(level, self.se)
        else:
            with np.errstate(invalid="ignore"):
                bounds = np.quantile(self.draws.to_numpy(), [(1 - level) / 2, (1 + level) / 2], axis=0)
            lower, upper = np.where(np.isfinite(self.estimate), bounds, np.nan)
            columns |= {"lower": lower, "upper": upper, "mcse": self.mcse}
        columns["standardized"] = self.standardized
        columns["standardized_lower"], columns["standardized_upper"] = self._standardized_intervals(
            level, self.standardized_se
        )
        names = estimates.lavaan_names(self.problem.specification)
        summary = pd.DataFrame(columns | self._signs(), index=names.index)
        return self._with_robust_columns(summary, level).join(names)

    def _with_robust_columns(self, summary: pd.DataFrame, level: float) -> pd.DataFrame:
        if self.robust_se is None:
            return summary
        with np.errstate(all="ignore"):
            standardized = standardize(self.problem.specification, self.values, self.scales)
        if self.jackknife:
            plain = summary.rename(columns={"estimate": "mean", "se": "sd"})
            plain["median"] = np.median(self.values, axis=0)
            found = robust.robust_summary(self.problem, self.jackknife, self.values, standardized, plain, level)
            names = {"mean": "estimate", "sd": "se", "robust_sd": "robust_se", "robust_sd_mcse": "robust_se_mcse"}
            return found.rename(columns=names).drop(columns=["median", "standardized_mcse"], errors="ignore")
        summary["robust_se"] = self.robust_se
        summary["robust_lower"], summary["robust_upper"] = self._intervals(
            level, self.no_narrower(self.robust_se, self.se)
        )
        with np.errstate(all="ignore"):
            se = np.where(np.isnan(self.standardized_se), np.nan, np.asarray(self.robust_spread(standardized)))
        summary["standardized_robust_lower"], summary["standardized_robust_upper"] = self._standardized_intervals(
            level, self.no_narrower(se, self.standardized_se)
        )
        return summary

    def no_narrower(self, robust_se: np.ndarray, se: np.ndarray) -> np.ndarray:
        """What sets a robust interval's width. A sampling error lacks the uncertainty that a prior leaves."""
        return robust_se if self.method == "ml" else np.maximum(robust_se, se)

    def _signs(self) -> dict[str, np.ndarray]:
        signed = estimates.is_signed(self.problem.specification) & (self.se > 0)
        if self.draws is not None:
            positive = np.where(signed, (self.values > 0).mean(axis=0), np.nan)
            return {"p_positive": positive, "p_positive_mcse": np.sqrt(positive * (1 - positive) / len(self.values))}
        z = self.estimate / np.where(signed, self.se, np.nan)
        df = degrees_of_freedom(self.problem)
        return {"pvalue": 2 * stdtr(df, -np.abs(z))} if self.method == "ml" else {"p_positive": stdtr(df, z)}

    def _standardized_intervals(self, level: float, se: np.ndarray) -> np.ndarray:
        """Of the draws; or else by the delta method, cut off at the bounds of variances and correlations."""
        specification, shares = self.problem.specification, np.array([1 - level, 1 + level]) / 2
        if self.draws is not None:
            with np.errstate(all="ignore"):
                bounds = np.quantile(standardize(specification, self.values, self.scales), shares, axis=0)
            return np.where(np.isnan(self.standardized), np.nan, bounds)
        bounds = self.standardized + np.outer(ndtri(shares), t_ratio(self.problem, level) * se)
        for kind, (least, most) in {"variance": (0.0, np.inf), "covariance": (-1.0, 1.0)}.items():
            columns = [specification.position[parameter] for parameter in specification.of_kind(kind)]
            bounds[:, columns] = bounds[:, columns].clip(least, most)
        return bounds

    def _intervals(self, level: float, se: np.ndarray) -> np.ndarray:
        """Wald's, cut off at the bounds. About a posterior mode, those of the normal truncated to the bounds.
        With clusters or weights they have Student's quantiles."""
        se = se * t_ratio(self.problem, level)
        specification, (least, most) = self.problem.specification, np.outer([-1, 1], np.full(len(self.se), np.inf))
        for k, parameter in enumerate(specification.parameters):
            if parameter.kind == "variance":
                least[k] = 0.0
            elif parameter.kind == "covariance":
                first, second = (specification.variance(name).value for name in (parameter.source, parameter.target))
                if first and second:
                    least[k], most[k] = -math.sqrt(first * second), math.sqrt(first * second)
        shares = np.array([[1 - level], [1 + level]]) / 2
        if self.method == "map":
            with np.errstate(over="ignore"):
                below, above = ndtr((np.array([least, most]) - self.estimate) / se.clip(1e-300))
            shares = below + shares * (above - below)
        return (self.estimate + se * ndtri(shares.clip(1e-16, 1 - 1e-16))).clip(least, most)

    def facts(self) -> dict[str, str]:
        method = {
            "ml": f"maximum likelihood, with standard errors from the {self.problem.information} information",
            "map": "posterior mode, with standard deviations from the curvature there",
            "variational": f"variational Gaussian: posterior means and standard deviations, seed {self.seed}",
        }[self.method]
        if self.problem.design and self.draws is None:
            kind = "cluster-robust" if self.problem.is_clustered else "robust"
            method = f"{method.partition(',')[0]}, with {kind} standard errors"
        lines = self.problem.facts() | {"Method": method if self.converged else f"{method}: NOT CONVERGED"}
        if self.loglik is not None:
            lines["Fit"] = f"log-likelihood {self.loglik:.3f}, {self.n_parameters:,} parameters"
        if self.method == "ml":
            del lines["Prior"]
            lines["Fit"] += f", AIC {self.aic:.3f}, BIC {self.bic:.3f}"
        if self.chisq is not None:
            lines["Test"] = f"chi-square {self.chisq:.3f} on {self.df:,} degrees of freedom"
        if self.pvalue is not None:
            lines["Test"] += f", p = {self.pvalue:.3g}, RMSEA {self.rmsea:.3f}"
            if self.chisq_scaled is not None:
                allowing = f"the {self.problem.design}" if self.problem.design else "heavy tails"
                lines["Scaled"] = (
                    f"chi-square {self.chisq_scaled:.3f}, p = {self.pvalue_scaled:.3g}, allowing for {allowing} by the "
                    f"factor {self.scaling_factor:.3f}"
                )
            srmr = ", ".join(f"{value:.3f} {level}" for level, value in self.srmr_by_level.items())
            lines["Indices"] = f"CFI {self.cfi:.3f}, TLI {self.tli:.3f}, SRMR {srmr or f'{self.srmr:.3f}'}"
        if trust := self.trust:
            lines["Trust"] = (
                f"{trust.verdict}: Pareto k-hat {trust.k_hat:.2f} (Monte Carlo error {trust.k_hat_error:.2f}), "
                f"bend {trust.bend:.2f} ({trust.bend_error:.2f})"
            )
        return lines

    def _titled_summary(self, level: float | None) -> pd.DataFrame:
        names = {} if self.method == "ml" else {"se": "sd"}
        return self.summary(level).rename(columns=names if self.draws is None else names | {"robust_se": "robust_sd"})

    def robust_tables(self, level: float | None = None, in_full: bool = False) -> list[Table]:
        """The robust intervals beside the plain ones, if they differ beyond noise."""
        summary = self.summary(level).loc[estimates.shown_names(self.problem)]
        return robust.robust_tables(
            self.problem, summary, level or self.level, (), None if in_full else robust.MOST_SHOWN
        )

    def sections(self, level: float | None = None) -> estimates.Sections:
        """The rows of the table of estimates."""
        summary = self._titled_summary(level)
        hidden = set(summary.index[np.isnan(self.estimate)]).intersection(self.unidentified)
        return estimates.sections(self.problem, summary.to_dict("index"), hidden, self.boundary)

    def tables(self, in_full: bool = False) -> list[Table]:
        tables = [*parameter_tables(self.sections(), self.level), *self.robust_tables(in_full=in_full)]
        tables += intraclass.intraclass_tables(self.icc, self.level)
        return [*tables, covariance_table("Implied covariance", self.implied_covariance)] if in_full else tables

    def to_dict(self) -> dict[str, Any]:
        return {
            "command": "fit",
            **plain({key: getattr(self, key) for key in _STATISTICS}),
            **{f"srmr_{level}": value for level, value in self.srmr_by_level.items()},
            "trust": plain(asdict(self.trust) | {"verdict": self.trust.verdict}) if self.trust else None,
            **self.problem.to_dict(),
            "unidentified": self.unidentified,
            "boundary": self.boundary,
            "level": self.level,
            "parameters": plain(self.summary().to_dict("index")),
            **intraclass.intraclass_dict(self.icc),
            "implied_covariance": matrix_dict(self.implied_covariance),
            "warnings": self.warnings,
        }
