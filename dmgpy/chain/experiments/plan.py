"""A guess and a number of runs, turned into a design problem."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dmgpy.chain.coding import Coding, complete_rows
from dmgpy.chain.experiments.covariates import Covariates
from dmgpy.chain.experiments.problem import Problem
from dmgpy.chain.guess import Guess
from dmgpy.chain.hyperparameters import Scales, hyperparameters, known_effects, stated_effects
from dmgpy.chain.labelled import as_positive_definite
from dmgpy.chain.matrices import vec
from dmgpy.chain.model import MOST_COLUMNS, Hyperparameters, Regression
from dmgpy.chain.parameters import design_matrix, effect_names, predictor_names
from dmgpy.chain.priors import Prior
from dmgpy.data import ROW_NAMES, column_names
from dmgpy.errors import InputError
from dmgpy.syntax.statements import INTERCEPT

RUN = "run"
"""The column of a sheet that numbers its runs."""
MOST_RUNS = 10**9
PILOT_DISCOUNT = 1e-8
"""The share of a pilot's precision that is kept, as a vague prior, when the pilot's rows will be fitted."""
_NO_DESIGN_HELPS = (
    "Under the {} prior no design helps: the network is known as well after any experiment as after as many runs with"
    " no treatment, so only more runs, or prior knowledge of the direct effects, can gain anything."
)
_PILOT_NOTE = (
    "The gain comes from taking the pilot's effects as the prior of a fit to the new runs alone. If the pilot has the"
    " same network, one fit to all the rows gains as much with any design; only outside knowledge, such as --zero, adds"
    " to that. Never use the pilot both as prior and as data."
)


@dataclass(frozen=True, eq=False)
class Plan:
    """With an intercept, the rows of `problem` are a 1 and then the predictors less `origin`.

    `fitting_prior` is the prior to give `fit`, and `belief` the one that says how far off the guess may be. It has
    the `weight` of so many rows.
    """

    problem: Problem
    fitting_prior: Prior
    belief: Hyperparameters
    weight: float
    covariates: Covariates
    responses: list[str]
    intercept: bool
    origin: np.ndarray
    warnings: list[str]

    @classmethod
    def of(
        cls, guess: Guess, covariates: Covariates, runs: int, existing: pd.DataFrame | None, middle: np.ndarray
    ) -> "Plan":
        """`middle` is a point near the new rows, about which an intercept is taken when no rows exist yet."""
        if not 1 <= runs <= MOST_RUNS:
            raise InputError(f"the number of runs is {runs:,}", f"Give 1 to {MOST_RUNS:,}")
        prior, responses, coding = _effective_prior(guess.prior), column_names(guess.precision), covariates.coding
        predictors, k = predictor_names(coding.predictors, guess.intercept), len(responses)
        if not 1 <= k <= MOST_COLUMNS or len(predictors) > MOST_COLUMNS:
            cause = f"the guess has {len(predictors):,} predictors and {k:,} responses"
            raise InputError(cause, f"Give 1 to {MOST_COLUMNS:,} of each")
        omega = as_positive_definite(guess.precision, list(dict.fromkeys(responses)), "the precision matrix")
        old, warnings = np.empty((0, len(middle))), list(guess.warnings)
        if existing is not None:
            existing, dropped = complete_rows(existing, coding.columns)
            old, warnings = coding.matrix(existing), warnings + dropped
        origin = np.zeros(len(middle))
        if guess.intercept:
            origin = old.mean(axis=0) if len(old) else middle
        n, scales = runs + len(old), Scales(omega, np.ones(len(predictors)), 1.0)

        if prior.kind == "flat" and n < len(predictors) + k:
            cause = f"{n} runs are too few for the flat prior, which needs one for each predictor and each response"
            raise InputError(cause, f"Give {len(predictors) + k} or more")
        belief, weight, prior_warnings = hyperparameters(prior, predictors, responses, scales, n, len(predictors))
        fitting_prior, design_prior = prior, belief
        if guess.from_pilot and existing is not None:
            fitting_prior = _without_pilot(prior, belief, coding.predictors, responses)
            weak = hyperparameters(fitting_prior, predictors, responses, scales, n, len(predictors))[0]
            design_prior = replace(belief, precision=belief.precision * PILOT_DISCOUNT, phi=weak.phi)
        elif prior.direct_effects is not None:
            effects = stated_effects(belief, coding.predictors, responses)
            fitting_prior = replace(effects, df=prior.df, phi=prior.phi, psi=prior.psi)
            if guess.from_pilot:
                warnings.append(_PILOT_NOTE)
        published_df = max(2 * k + 2 if prior.kind == "wishart" else k + 1, belief.df)
        design_prior = replace(design_prior, df=published_df if prior.df is None else prior.df)
        deviations = np.pad(covariates.deviations, ((0, 0), (int(guess.intercept), 0)))
        spread = deviations.T @ deviations / len(deviations)
        return cls(
            problem=Problem(design_prior, omega, runs, design_matrix(old, origin, guess.intercept), spread),
            fitting_prior=fitting_prior,
            belief=belief,
            weight=weight,
            covariates=covariates,
            responses=responses,
            intercept=guess.intercept,
            origin=origin,
            warnings=warnings + prior_warnings,
        )

    @property
    def helps(self) -> bool:
        return self.problem.prior.kind in ("mgig", "independent")

    def fitted_prior(self, data: Regression) -> Hyperparameters:
        """The numbers that `fit` makes of `fitting_prior` for these data. If it states the effects, only Phi varies."""
        prior, scales = self.fitting_prior, Scales.of(data)
        if not prior.has_uncertainty:
            predictors = predictor_names(self.covariates.coding.predictors, self.intercept)
            return hyperparameters(prior, predictors, self.responses, scales, data.n, data.rank)[0]
        return replace(self.belief, phi=scales.weak_phi(self.weight)) if prior.phi is None else self.belief

    def rows(self, x: np.ndarray) -> np.ndarray:
        return design_matrix(x, self.origin, self.intercept)

    @property
    def untreated(self) -> np.ndarray:
        """The row of "no experiment": X = 0 or, with an intercept, the existing rows' mean. Covariates have theirs."""
        return self.rows(self.covariates.completed(self.origin[None, ~self.covariates.mask]))[0]

    def criteria(self, rows: np.ndarray | None) -> pd.DataFrame:
        """Each criterion with no experiment, with these rows if any, and at the information bound."""
        problem, k = self.problem, len(self.responses)
        grams = {"no experiment": problem.runs * np.outer(self.untreated, self.untreated)}
        if rows is not None:
            grams["design"] = rows.T @ rows
        values = {name: problem.criteria(gram) for name, gram in grams.items()} | {"bound": problem.bound()}
        table = pd.DataFrame.from_dict(values, orient="index")
        return table.assign(D_factor=np.exp((table["D"] - values["no experiment"]["D"]) / (k * (k + 1) / 2)))

    def verdict(self, criteria: pd.DataFrame) -> str:
        """One sentence on what an experiment can gain."""
        if not self.helps:
            return _NO_DESIGN_HELPS.format("flat" if self.problem.prior.kind == "flat" else "Normal-Wishart")
        cuts = (1 - criteria["S"] / criteria["S"].iloc[0]).clip(lower=0)
        sentence = (
            f"Against {self.problem.runs:,} runs with no treatment, no design can cut S, the network's Stein loss"
        )
        sentence += f" to second order, by more than {cuts['bound']:.1%}"
        return sentence + (f", and this one cuts it by {cuts['design']:.1%}." if "design" in cuts else ".")


def coding_of(guess: Guess, table: pd.DataFrame | None) -> Coding:
    """The fit's predictors; else the rows of the guessed effects; else, with no guess, the table's columns."""
    if guess.coding is not None:
        return guess.coding
    if guess.prior.direct_effects is None:
        others = {ROW_NAMES, RUN, *column_names(guess.precision)}
        return Coding([] if table is None else [name for name in column_names(table) if name not in others])
    names = list(dict.fromkeys(column_names(guess.prior.direct_effects.T)))
    if INTERCEPT in names:
        raise InputError(f"the guessed effects have a row {INTERCEPT}", "Remove it, and give --intercept")
    return Coding(names)


def _effective_prior(prior: Prior) -> Prior:
    """The resolved prior. Under the flat and Wishart priors nothing about the effects matters, so it is dropped."""
    if prior.kind in ("flat", "wishart"):
        return Prior(prior.kind, df=prior.df).resolved("wishart")
    prior = prior.resolved("mgig")
    if prior.direct_effects is None:
        raise InputError("there is no guess of the direct effects", "Give --direct-effects or --from-fit")
    return prior


def _without_pilot(prior: Prior, belief: Hyperparameters, predictors: list[str], responses: list[str]) -> Prior:
    """The runs that exist are the pilot's, and count as rows. So the prior keeps only the effects known to be 0."""
    zeros = (known_effects(belief) & (belief.mean == 0))[-len(predictors) :]
    if not zeros.any():
        cause = "no design helps when the pilot's runs are added to and nothing else is known of the direct effects"
        remedy = (
            "State outside knowledge with --zero, or with --direct-effects and its uncertainty; or leave out --existing"
        )
        raise InputError(cause, remedy)
    names = [name for name, zero in zip(effect_names(predictors, responses), vec(zeros), strict=True) if zero]
    return Prior("independent", zeros=names, df=prior.df, phi=prior.phi, psi=prior.psi)
