"""What `fit` returns."""

import math
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dmgpy.arguments import checked
from dmgpy.chain.coding import Coding
from dmgpy.chain.discoveries import Discoveries
from dmgpy.chain.guess import Guess
from dmgpy.chain.laplace import CRITERIA, Criterion, Laplace
from dmgpy.chain.model import Hyperparameters
from dmgpy.chain.parameters import Parameters, precision_names
from dmgpy.chain.priors import Prior
from dmgpy.chain.tables import MOST_ROWS_SHOWN, fit_facts, fit_tables
from dmgpy.covariance.matrices import standardized
from dmgpy.errors import InputError
from dmgpy.results import Result, matrix_dict, plain, rows_dict
from dmgpy.sampling.chains import Run
from dmgpy.sampling.diagnostics import Diagnostics, summarize
from dmgpy.sampling.draws import Draws
from dmgpy.tables import Table

MOST_FOR_LAPLACE_MATRIX = 100


class IndependentDraws(Diagnostics):
    """Diagnostics that need no estimating: each independent draw counts as one, and there is no R-hat."""

    def __init__(self, draws: np.ndarray, jobs: int | None) -> None:
        super().__init__(draws, jobs)
        count = draws.shape[0] * draws.shape[1]
        self.rhat = np.full(len(self.sd), np.nan)
        self.ess_bulk = self.ess_tail = np.full(len(self.sd), float(count))
        self.mcse = self.sd / math.sqrt(count)


@dataclass(frozen=True)
class Mode:
    """The joint posterior mode of the network and the direct effects, and what follows from it.

    Attributes
    ----------
    precision, partial_correlations : DataFrame
        Omega, and -Omega_ab / sqrt(Omega_aa Omega_bb).
    direct_effects, marginal_effects : DataFrame
        B and B Sigma, with a row for each predictor and a column for each response.
    """

    precision: pd.DataFrame
    partial_correlations: pd.DataFrame
    direct_effects: pd.DataFrame
    marginal_effects: pd.DataFrame

    @classmethod
    def of(cls, parameters: Parameters, omega: np.ndarray, effects: np.ndarray) -> "Mode":
        predictors, responses = parameters.predictors, parameters.responses
        partial = np.where(np.eye(len(omega)), 1, -standardized(omega)[0])
        squares = (pd.DataFrame(matrix, responses, responses) for matrix in (omega, partial))
        tables = (pd.DataFrame(matrix, predictors, responses) for matrix in parameters.restore(omega, effects))
        return cls(*squares, *tables)

    def to_dict(self) -> dict[str, Any]:
        return {name: matrix_dict(matrix) for name, matrix in vars(self).items()}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Result):
    """A chain graph's posterior.

    Attributes
    ----------
    links, effects : list of (str, str)
        The pairs of responses that are reported as linked, and the direct effects as (predictor, response).
    discoveries : Discoveries
        The tests behind those. In a composition they cover its reference too.
    draws : DataFrame or None
        A row for each draw, with columns such as "a -- b" and "a -- b (partial)", in either order, "x -> a" and
        "x -> a (marginal)".
    map : Mode
        The joint mode.
    marginal_mode : DataFrame or None
        The mode of Omega with the effects integrated out, which the independent prior lacks.
    converged : bool or None
        None for one Markov chain, or with no draws.
    n : int
        The number of rows fitted.
    coding : Coding
        The factors' levels and the other predictors' ranges.
    settings : DataFrame
        The predictors of the rows that were fitted.
    prior : Hyperparameters
        The prior, with its defaults filled in.
    log_ratio, pseudocount : str or None, float or None
        The reference column of the responses' log-ratios, and what was added before taking logs.
    level : float
        The probability of the central credible intervals.
    warnings : list of str
        Reasons to doubt the result.
    """

    n: int
    coding: Coding
    parameters: Parameters
    settings: pd.DataFrame
    prior: Hyperparameters
    stated_df: float | None
    discoveries: Discoveries
    log_ratio: str | None
    pseudocount: float | None
    level: float
    map: Mode
    marginal_mode: pd.DataFrame | None
    laplace: Laplace
    run: Run | None
    warnings: list[str]

    @property
    def links(self) -> list[tuple[str, str]]:
        return self._pairs(self.discoveries.link_tests)

    @property
    def effects(self) -> list[tuple[str, str]]:
        return self._pairs(self.discoveries.effect_tests)

    @property
    def independent_draws(self) -> bool:
        return isinstance(self._run.diagnostics, IndependentDraws)

    @property
    def converged(self) -> bool | None:
        return None if self.run is None else self.independent_draws or self.run.converged

    @property
    def draws(self) -> Draws | None:
        return None if self.run is None else self._draws

    @checked
    def summary(self, level: float | None = None) -> pd.DataFrame:
        """A row for each quantity, with credible intervals at this `level`, or else at the fit's."""
        return summarize(self._run.diagnostics, self.parameters.names, self.level if level is None else level)

    def criteria(self) -> dict[Criterion, float]:
        """The design criteria of the rows that were fitted, at the mode."""
        return {criterion: self.laplace.value(criterion) for criterion in CRITERIA}

    def laplace_sd(self) -> pd.DataFrame:
        """Laplace standard deviations of Omega's entries. They run low with few rows: take intervals from the draws."""
        return pd.DataFrame(np.sqrt(self.laplace.variances()), self.parameters.responses, self.parameters.responses)

    def laplace_precision(self) -> pd.DataFrame:
        """The Laplace precision of Omega's distinct entries at the mode, with the effects integrated out."""
        if (k := len(self.parameters.responses)) > MOST_FOR_LAPLACE_MATRIX:
            cause = f"the Laplace precision is written out for {MOST_FOR_LAPLACE_MATRIX} responses at most, not {k}"
            raise InputError(cause, "Use its criteria and standard deviations, which need no such matrix")
        names = precision_names(self.parameters.responses)
        return pd.DataFrame(self.laplace.matrix(), names, names)

    @checked
    def guess(self, prior: Prior | None = None) -> Guess:
        """This fit as the guess for a design. Whatever `prior` states takes the place of the fit's."""
        guess = Guess.from_draws(self._draws, self.coding, self.parameters.responses, self.parameters.intercept, prior)
        return replace(guess, log_ratio=self.log_ratio, pseudocount=self.pseudocount, settings=self.settings)

    def facts(self) -> dict[str, str]:
        return fit_facts(self._overview(), 0 if self.run is None else self.run.draws.shape[1])

    def tables(self, in_full: bool = False) -> list[Table]:
        estimates = {"map": self.map.to_dict()} if self.run is None else {"parameters": rows_dict(self._quantities)}
        return fit_tables(self._overview() | estimates, None if in_full else MOST_ROWS_SHOWN)

    def to_dict(self) -> dict[str, Any]:
        summary = self._overview() | {
            "map": self.map.to_dict(),
            "marginal_mode": None if self.marginal_mode is None else matrix_dict(self.marginal_mode),
            "laplace": {"criteria": plain(self.criteria()), "sd": matrix_dict(self.laplace_sd())},
        }
        if self.run is not None:
            summary["parameters"] = rows_dict(self._quantities)
        return summary | {"warnings": list(self.warnings)}

    def _overview(self) -> dict[str, Any]:
        """The summary without the estimates."""
        overview = {
            "n": self.n,
            "prior": {"kind": self.prior.kind, "df": None if self.prior.kind == "flat" else self.prior.df},
            "variables": self.parameters.variables,
            "predictors": self.parameters.predictors,
            "responses": self.parameters.responses,
            "coding": asdict(self.coding),
            "options": {
                "log_ratio": self.log_ratio,
                "pseudocount": self.pseudocount,
                "level": self.level,
                "fdr": self.discoveries.fdr,
                "df": self.stated_df,
            },
            "links": self.links,
            "effects": self.effects,
            "discoveries": self.discoveries.to_dict(),
        }
        if self.run is not None:
            overview |= {
                "seed": self.run.seed,
                "chains": len(self.run.draws),
                "independent_draws": self.independent_draws,
                "converged": self.converged,
                "sampling_cpu_seconds": self.run.cpu_seconds,
            }
        return plain(overview)

    def _pairs(self, tests: pd.DataFrame) -> list[tuple[str, str]]:
        found = self.discoveries.found(tests)
        return [(a, b) for a, b in zip(found["a"], found["b"], strict=True) if b != self.log_ratio]

    @cached_property
    def _quantities(self) -> pd.DataFrame:
        return self.summary().assign(column=self.parameters.columns)

    @cached_property
    def _draws(self) -> Draws:
        return Draws.of_chains(self._run.draws, self.parameters.names)

    @property
    def _run(self) -> Run:
        if self.run is None:
            raise InputError("the fit has no draws", "Fit again without draws=False")
        return self.run
