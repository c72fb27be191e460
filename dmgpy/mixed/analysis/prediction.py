"""Latent scores and missing cells, with intervals that carry the uncertainty of the parameters too."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dmgpy.data import column_names, place
from dmgpy.errors import InputError, listing
from dmgpy.mixed.analysis.mixtures import describe_levels, describe_mixtures
from dmgpy.mixed.analysis.summaries import Tabular, check_draws, spread_draws
from dmgpy.mixed.observation.conditionals import SWEEPS, Conditionals, Rows
from dmgpy.mixed.observation.row_densities import IN_CACHE
from dmgpy.mixed.posterior import Posterior
from dmgpy.mixed.problem import Problem
from dmgpy.sampling.diagnostics import check_level
from dmgpy.spelling import suggestion

_CELLS_AT_ONCE = 8_000_000


@dataclass(repr=False)
class Prediction(Tabular):
    """`table` has the input's rows, in their order, and five columns for each latent and each column with a gap.

    They are X (the posterior mean, or the cell itself where it is known), X_sd, X_lower, X_upper and X_mcse. For an
    ordinal column, X is the most probable level, X_probability replaces X_sd, and X_mcse is that figure's error.
    """

    table: pd.DataFrame
    latent: list[str]
    filled: dict[str, int]
    """The number of cells predicted in each column."""
    level: float
    draws: int
    warnings: list[str]

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"Predictions": self.table}


def predict(posterior: Posterior, frame: pd.DataFrame | None = None, *, level: float = 0.95) -> Prediction:
    """Predict the latents and the missing cells of some rows, by default the training rows.

    Columns are matched by name, and one that is absent is predicted whole. Under each draw a hidden value is Gaussian;
    the figures are those of the mixture over the draws. New rows do not update the parameters.
    """
    check_level(level)
    problem, specification = posterior.problem, posterior.problem.specification
    if problem.sample.values is None:
        cause = "the model was fitted to a covariance matrix, so it has no rows, and no means to place new ones by"
        raise InputError(cause, "Fit it to the table of rows")
    check_draws(posterior.values, "predictions cannot be made")
    warnings: list[str] = []
    if frame is None:
        values, index = problem.sample.values, pd.Index(problem.sample.kept)
    else:
        values, index = problem.code(_with_every_column(problem, frame, warnings)), frame.index
    (n, p), gaps = values.shape, np.isnan(values).sum(axis=0)
    hidden = [*range(p, len(specification.variables)), *np.flatnonzero(gaps).tolist()]
    if not hidden:
        cause = "there is nothing to predict: the model has no latent variable, and the rows have no missing cell"
        raise InputError(cause, "Leave blank, or leave out, the column that you want predicted")
    warnings += _warnings(problem, values)

    work = gaps.sum() + n * (len(specification.latent) + p / 8 + SWEEPS * len(specification.ordinal))
    draws = spread_draws(posterior.values, work + problem.equations.size**3 / 100)
    laws, rng = Conditionals(problem, draws, gaps.any()), posterior.rng(3)
    figures = {j: np.full((5, n), np.nan) for j in hidden}
    step = max(1, min(_CELLS_AT_ONCE // problem.equations.size, 2 * IN_CACHE) // len(draws))
    for first in range(0, n, step):
        for j, own, means, sds in laws.moments(Rows(values[first : first + step]), rng):
            figures[j][:, first + own] = (
                describe_levels(means, sds, laws.cuts[j], level)
                if j in laws.cuts
                else describe_mixtures(means, sds, level)
            )

    names: list[str] = []
    columns: list = []
    for j, own in figures.items():
        name, parts = specification.variables[j], list(own)
        if j < p:
            own[0] = np.where(np.isnan(values[:, j]), own[0], values[:, j])
        for k in (0, 2, 3) if j in laws.cuts else ():
            codes = np.nan_to_num(own[k], nan=-1).astype(int)
            parts[k] = pd.Categorical.from_codes(codes, problem.sample.levels[name], ordered=True)
        names += [name + end for end in ("", "_probability" if j in laws.cuts else "_sd", "_lower", "_upper", "_mcse")]
        columns += parts
    table = pd.DataFrame(dict(enumerate(columns)), index, copy=False).set_axis(names, axis=1)
    filled = {name: int(count) for name, count in zip(specification.observed, gaps, strict=True) if count}
    return Prediction(table, specification.latent, filled, level, len(draws), warnings)


def _with_every_column(problem: Problem, frame: pd.DataFrame, warnings: list[str]) -> pd.DataFrame:
    specification, present = problem.specification, column_names(frame)
    covariates = list(specification.covariates.levels)
    needed = [name for name in specification.observed if name not in _dummies(problem)] + covariates
    absent = [name for name in needed if name not in present]
    if len(absent) == len(needed):
        raise InputError("the table has none of the model's columns", f"They are {listing(needed)}", place(frame))
    strangers = [name for name in present if name not in needed and name not in specification.skipped]
    for name in absent:
        if near := suggestion(name, strangers):
            remedy = f"Rename {near} if that is meant, or add an empty column {name} to have it predicted"
            raise InputError(f"there is no column {name}", remedy, place(frame))
    if not absent:
        return frame
    warnings.append(f"The table lacks {listing(absent)}, which is predicted for every row.")
    whole = pd.concat([frame, pd.DataFrame(np.nan, frame.index, absent)], axis=1)
    whole.attrs = frame.attrs
    return whole


def _dummies(problem: Problem) -> list[str]:
    starts = tuple(f"{name}[" for name in problem.specification.covariates.levels)
    return [name for name in problem.specification.observed if name.startswith(starts)]


def _warnings(problem: Problem, values: np.ndarray) -> list[str]:
    gaps, index, warnings = np.isnan(values), problem.specification.graph.index, []
    if empty := gaps.all(axis=1).sum():
        warnings.append(f"Rows with no value in any of the model's columns get the population's figures: {empty:,}.")
    if lacking := [name for name in _dummies(problem) if gaps[:, index[name]].any()]:
        warnings.append(f"The model takes {listing(lacking)} as Gaussian, so its predictions may fall outside 0 to 1.")
    if problem.unidentified:
        warnings.append("The model is not identified, so the prior sets the origin, units or meaning of some scores.")
    return warnings
