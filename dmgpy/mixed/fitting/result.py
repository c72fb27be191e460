"""What `fit` returns."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from statistics import NormalDist
from typing import Literal

import networkx as nx
import numpy as np
import pandas as pd

from dmgpy.mixed.fitting.variational import Trust
from dmgpy.mixed.model_warnings import review
from dmgpy.mixed.problem import Problem
from dmgpy.sampling.diagnostics import check_level

Method = Literal["ml", "map", "variational"]


@dataclass(repr=False)
class Fit:
    """Estimates of a model's parameters. The arrays follow `problem.columns`, and are NaN where the data cannot tell.

    `se` is a standard error, or an approximate posterior standard deviation. `loglik` is at the estimates, and is None
    for ordinal data. `chisq` compares maximum likelihood with the saturated model, on `df` degrees of freedom.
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
    """The method's own warnings."""
    boundary: list[str] = field(default_factory=list)
    loglik: float | None = None
    chisq: float | None = None
    draws: np.ndarray | None = None
    mcse: np.ndarray | None = None
    trust: Trust | None = None
    seed: int | None = None

    @cached_property
    def warnings(self) -> list[str]:
        columns = {"mean": self._values[0], "median": self._values[0], "standardized": self.standardized}
        summary = pd.DataFrame(columns, index=list(self.problem.columns))
        doubts = review(self.problem, summary, self.implied_covariance.to_numpy())
        if self.draws is None:
            doubts = (doubt.replace("in some draws", "at the estimates") for doubt in doubts)
        return [*self.problem.warnings, *doubts, *self.notes]

    @cached_property
    def _covariances(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.problem.equations.covariance(self._values)

    @cached_property
    def _standardized(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.problem.specification.standardize(
                self._values, np.sqrt(np.diagonal(self._covariances, axis1=1, axis2=2))
            )

    @cached_property
    def standardized(self) -> np.ndarray:
        """The estimates with every variable scaled to unit variance. They are NaN where that variance is in doubt."""
        values, specification = self._standardized, self.problem.specification
        lost = np.isnan(self.estimate) | (np.ptp(np.nan_to_num(values, posinf=0, neginf=0), axis=0) > 1e-6)
        if self.method != "ml" and self.unidentified:
            own = list(zip(specification.parameters, lost, strict=False))
            loose = {end for p, gone in own if gone and p.kind != "intercept" for end in (p.source, p.target)}
            loose = {name for layer in nx.bfs_layers(specification.graph.directed, loose) for name in layer}
            loose -= set(specification.observed).difference(specification.ordinal)
            lost[: len(own)] |= [p.source in loose or p.target in loose for p, _ in own]
        return np.where(lost, np.nan, np.where(self.estimate == 0, 0.0, values[0]) if self.boundary else values[0])

    @cached_property
    def pvalue(self) -> float | None:
        from scipy.special import chdtrc

        return None if self.chisq is None or self.df < 1 else float(chdtrc(self.df, self.chisq))

    @property
    def rmsea(self) -> float | None:
        """sqrt(max(chisq / df - 1, 0) / n)"""
        if self.chisq is None or self.df < 1:
            return None
        return math.sqrt(max(self.chisq / self.df - 1, 0) / self.problem.sample.n)

    @property
    def aic(self) -> float | None:
        return self._penalized(2.0)

    @property
    def bic(self) -> float | None:
        return self._penalized(math.log(self.problem.sample.n))

    def _penalized(self, penalty: float) -> float | None:
        return None if self.method != "ml" or self.loglik is None else penalty * self.n_parameters - 2 * self.loglik

    @property
    def implied_covariance(self) -> pd.DataFrame:
        """The observed variables' covariance at the estimates; for an ordinal one, its underlying variable's."""
        names = self.problem.specification.observed
        return pd.DataFrame(self._covariances[0, : len(names), : len(names)], index=names, columns=names)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each parameter. `lower` and `upper` bound a Wald interval, or the variational central interval."""
        check_level(level)
        columns = {"estimate": self.estimate, "se": self.se}
        if self.draws is None or self.mcse is None:
            reach = NormalDist().inv_cdf((1 + level) / 2) * self.se
            columns |= {"lower": self.estimate - reach, "upper": self.estimate + reach}
        else:
            with np.errstate(invalid="ignore"):
                lower, upper = np.quantile(self.draws, [(1 - level) / 2, (1 + level) / 2], axis=0) + 0 * self.estimate
            columns |= {"lower": lower, "upper": upper, "mcse": self.mcse}
        return pd.DataFrame(columns | {"standardized": self.standardized}, index=list(self.problem.columns))

    def facts(self) -> dict[str, str]:
        """The method and how well it did, in words."""
        source = "observed" if self.problem.sample.n_missing else "expected"
        lines = {
            "Method": {
                "ml": f"maximum likelihood, with standard errors from the {source} information",
                "map": "posterior mode, with standard deviations from the curvature there",
                "variational": f"variational Gaussian: posterior means and standard deviations, seed {self.seed}",
            }[self.method]
            + ": NOT CONVERGED" * (not self.converged)
        }
        if self.loglik is not None:
            lines["Fit"] = f"log-likelihood {self.loglik:.3f}, {self.n_parameters:,} parameters"
            lines["Fit"] += "" if self.aic is None else f", AIC {self.aic:.3f}, BIC {self.bic:.3f}"
        if self.chisq is not None:
            lines["Test"] = f"chi-square {self.chisq:.3f} on {self.df:,} degrees of freedom"
            lines["Test"] += "" if self.pvalue is None else f", p = {self.pvalue:.3g}, RMSEA {self.rmsea:.3f}"
        if trust := self.trust:
            lines["Trust"] = (
                f"{trust.verdict}: Pareto k-hat {trust.k_hat:.2f} (Monte Carlo error {trust.k_hat_error:.2f}), "
                f"bend {trust.bend:.2f} ({trust.bend_error:.2f})"
            )
        return lines

    def __repr__(self) -> str:
        table = self.summary().to_string(float_format="{:.4g}".format, na_rep="")
        return "\n".join([*self.facts().values(), table, *self.warnings])

    def _repr_html_(self) -> str:
        notes = pd.DataFrame({"": [*self.facts().values(), *self.warnings]})
        with pd.option_context("display.max_colwidth", None):
            head = notes.to_html(index=False, header=False)
            return head + self.summary().to_html(float_format="{:.4g}".format, na_rep="")
