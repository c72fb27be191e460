"""Latent scores and missing cells, with intervals that carry the uncertainty of the parameters too."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from dmgpy.data import column_names, place
from dmgpy.errors import InputError, listing
from dmgpy.mixed.analysis.summaries import Tabular, check_draws, mean_error, spread_draws
from dmgpy.mixed.posterior import Posterior
from dmgpy.mixed.problem import Problem
from dmgpy.mixed.scores import SWEEPS, Conditionals, Rows
from dmgpy.sampling.diagnostics import check_level
from dmgpy.spelling import suggestion

_CELLS_AT_ONCE = 2_000_000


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
    laws, rng = _conditionals(problem, draws), posterior.rng(3)
    figures = {j: np.full((5, n), np.nan) for j in hidden}
    step = max(1, _CELLS_AT_ONCE // (len(draws) * problem.equations.size))
    for first in range(0, n, step):
        for j, own, means, sds in laws.moments(Rows(values[first : first + step]), rng):
            summary = _levels(means, sds, laws.cuts[j], level) if j in laws.cuts else _mixture(means, sds, level)
            figures[j][:, first + own] = summary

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


def _conditionals(problem: Problem, draws: np.ndarray) -> Conditionals:
    """Those of all the draws, made a few at a time, so that only their precisions take much memory."""
    laws, done = Conditionals(problem, draws[:1]), 0
    names = ["mean", "sd", "precision", "gain", "leftover"]
    arrays = {name: np.empty((len(draws), *getattr(laws, name).shape[1:])) for name in names}
    for batch in problem.equations.batches(draws):
        own = Conditionals(problem, batch)
        for name, array in arrays.items():
            array[done : done + len(batch)] = getattr(own, name)
        done += len(batch)
    vars(laws).update(arrays, cuts=problem.cuts(draws))
    return laws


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


def _mixture(means: np.ndarray, sds: np.ndarray, level: float) -> np.ndarray:
    """The mean, sd, interval and Monte Carlo error of each column's equal mixture of Gaussians."""
    mean = means.mean(axis=0)
    offsets = means - mean
    sd = np.sqrt((offsets**2 + sds**2).mean(axis=0))
    unit = np.where(sd > 0, sd, 1.0)
    centres, widths, tail = offsets / unit, (sds / unit).clip(1e-9), (1 - level) / 2
    lower, upper = _lower_quantile(centres, widths, tail), -_lower_quantile(-centres, widths, tail)
    return np.array([mean, sd, mean + sd * lower, mean + sd * upper, mean_error(offsets)])


def _lower_quantile(centres: np.ndarray, widths: np.ndarray, tail: float) -> np.ndarray:
    """For mixtures of mean 0 and variance 1: Newton's method from the Gaussian's quantile, kept within a bracket
    that starts at Cantelli's bounds. It ends within about 0.001."""
    size = centres.shape[1]
    x, low, high = np.full(size, ndtri(tail)), np.full(size, -(tail**-0.5)), np.ones(size)
    open_ = np.arange(size)
    for _ in range(60):
        z = (x[open_] - centres) / widths
        miss = ndtr(z).mean(axis=0) - tail
        step = miss / ((np.exp(-0.5 * z**2) / widths).mean(axis=0) / np.sqrt(2 * np.pi) + 1e-200)
        low[open_], high[open_] = np.where(miss < 0, x[open_], low[open_]), np.where(miss < 0, high[open_], x[open_])
        newton, ends = x[open_] - step, (low[open_], high[open_])
        near = (np.abs(step) < 0.02) & (np.abs(miss) < 0.05 * tail)
        inside = (ends[0] < newton) & (newton < ends[1]) & (np.abs(step) > 1e-4)
        x[open_] = np.where(near | inside, newton, (ends[0] + ends[1]) / 2)
        if not (going := ~near & (ends[1] - ends[0] > 1e-3)).any():
            break
        open_, centres, widths = open_[going], centres[:, going], widths[:, going]
    return x


def _levels(means: np.ndarray, sds: np.ndarray, cuts: np.ndarray, level: float) -> np.ndarray:
    """For ordinal cells: the most probable level, its probability, the interval and the probability's error."""
    below = ndtr((cuts[:, :, None] - means[:, None]) / sds[:, None])
    shares, cumulative = np.diff(below, axis=1), below.mean(axis=0)[1:-1]
    best = shares.mean(axis=0).argmax(axis=0)
    own = shares[:, best, np.arange(len(best))]
    lower, upper = ((cumulative < tail).sum(axis=0) for tail in ((1 - level) / 2, (1 + level) / 2))
    return np.array([best, own.mean(axis=0), lower, upper, mean_error(own)])
