"""`fit`, and its three methods."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import get_args

import numpy as np

from dmgpy.data import Data
from dmgpy.errors import InputError, listing
from dmgpy.graphs.given import GraphLike
from dmgpy.mixed.fitting.geometry import Geometry
from dmgpy.mixed.fitting.limits import check_size
from dmgpy.mixed.fitting.result import Fit, Method
from dmgpy.mixed.fitting.uncertainty import STEP, expected_spread, observed_spread
from dmgpy.mixed.fitting.variational import approximate
from dmgpy.mixed.model.identification import identify
from dmgpy.mixed.model.implied import BATCH_CELLS
from dmgpy.mixed.model.priors import Gaussian
from dmgpy.mixed.model.statements import Model
from dmgpy.mixed.observation.fiml import ObservedDensity
from dmgpy.mixed.observation.likelihood import Likelihood
from dmgpy.mixed.observation.probit import ProbitDensity
from dmgpy.mixed.problem import Problem, pose
from dmgpy.mixed.target.density import Target
from dmgpy.mixed.target.explicit import Density
from dmgpy.mixed.target.modes import Summit, maximize
from dmgpy.mixed.target.readout import Readout
from dmgpy.sampling.chains import choose_seed
from dmgpy.sampling.estimates import Unavailable

TOLERANCE = 1e-11
DRAWS = 4000


def fit(
    model: Model | GraphLike,
    data: Data,
    method: Method = "ml",
    *,
    seed: int | None = None,
    ignore: str | Sequence[str] | None = None,
) -> Fit:
    """Estimate a mixed graph model without sampling, given a table or a `CovarianceData`.

    "ml" maximises the likelihood over positive definite V, and tests the model; "map" finds the posterior mode; and
    "variational" fits a Gaussian to the posterior, also for ordinal columns. All three use rows with missing cells.
    Only "variational" draws random numbers, from `seed`.
    """
    return fit_problem(pose(model, data, ignore), method, seed)


def fit_problem(problem: Problem, method: Method = "ml", seed: int | None = None) -> Fit:
    _check(problem, method)
    return _variational(problem, choose_seed(seed)) if method == "variational" else _maximum(problem, method)


def _check(problem: Problem, method: str) -> None:
    specification = problem.specification
    if method not in get_args(Method):
        raise InputError(f"there is no method called {method}", "Choose ml, map or variational")
    if specification.ordinal and method != "variational":
        what = "maximum likelihood" if method == "ml" else "the posterior mode"
        cause = f"{what} is not offered for ordinal columns ({listing(specification.ordinal, 5)})"
        raise InputError(cause, "Use --method variational for a quick fit, or `dmgpy gibbs` for the exact posterior")
    check_size(problem, splits=method != "variational")


def _density(problem: Problem, target: Target) -> Density:
    return ObservedDensity(target, problem.sample) if problem.sample.n_missing else Density(target)


def _centred(problem: Problem) -> Problem:
    """With no prior to say otherwise, intercepts are found on the centred data, where they lose no digits."""
    gaussians, centred = problem.prior.gaussians, Gaussian(0.0, 1.0, centred=True)
    own = {p: centred for p in problem.specification.of_kind("intercept") if p in gaussians and not p.label}
    return Problem(problem.specification, problem.sample, replace(problem.prior, gaussians=gaussians | own))


def _maximum(problem: Problem, method: Method) -> Fit:
    is_ml, specification = method == "ml", problem.specification
    density = _density(problem, _centred(problem).target("likelihood") if is_ml else problem.target("posterior"))
    summit = maximize(density, TOLERANCE)
    record = density.records(summit.point[None])[0]
    geometry, p = Geometry(density, record), len(specification.observed)
    _check_bounded(geometry, summit, is_ml)
    is_expected = is_ml and density.is_complete
    spread = expected_spread(geometry) if is_expected else observed_spread(geometry, summit)
    full_rank = is_expected and spread.is_plain and not spread.boundary
    problem = replace(problem, known=identify(specification, problem.moments, full_rank))
    nullity = problem.identification.nullity if is_ml and not spread.boundary else 0
    axes, flat, is_level = spread.split(record, nullity)
    converged = summit.converged and is_level

    linearize = partial(_linearize, problem, Readout(density.target), record)
    parts = np.array_split(axes, 1 + axes.size // BATCH_CELLS)
    se = np.sqrt(sum((linearize(part)[1] ** 2).sum(axis=0) for part in parts))
    alike, drifts = linearize(flat / 100)
    result = _result(problem, method, alike, se, converged)
    if len(flat) > nullity:
        _mark_flat(result, np.abs(100 * drifts).max(axis=0) > 1e-2 * se + 1e-9 * np.abs(alike[0]))
    _mark_boundary(result, spread.boundary)

    result.loglik, result.chisq = _test(problem, density.target, geometry.mean[:p], geometry.covariance[:p, :p], is_ml)
    if is_ml and result.chisq is None:
        result.notes.append(
            "There is no chi-square test: with so few complete rows, or with collinear columns, the saturated model's "
            "likelihood has no maximum."
        )
    if not converged:
        result.notes.append(
            "The search did not converge, so these are not the estimates: the maximum may lie at infinity, or "
            "columns be nearly collinear. Try another marker or --std-lv, simplify the model, or use `dmgpy gibbs`."
        )
    return result


def _test(
    problem: Problem, target: Target, mean: np.ndarray, covariance: np.ndarray, saturate: bool
) -> tuple[float, float | None]:
    """The log-likelihood at observed moments in the target's units and, if asked for and it exists, the chi-square."""
    sample, likelihood, observed = problem.sample, Likelihood.of(problem), target.layout.observed
    scale, shift = target.scale[observed] / sample.sd, (target.centre[observed] - sample.mean) / sample.sd
    mean, covariance = (mean * scale + shift) * (sample.values is not None), covariance * scale * scale[:, None]
    fitted, chisq = float(likelihood.expect(mean[None], covariance[None])[0][0]), None
    if saturate and sample.n > likelihood.p * sample.is_complete:
        with suppress(Unavailable):
            chisq = max(2 * (float(likelihood.maximize((mean, covariance), 1e-9, 1e-13).loglik) - fitted), 0.0)
    counts = sample.n - (np.isnan(likelihood.table).sum(axis=0) if likelihood.table is not None else 0)
    return fitted - float(np.sum(counts * np.log(sample.sd * math.sqrt(2 * math.pi)))), chisq


def _linearize(
    problem: Problem, readout: Readout, record: np.ndarray, moves: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For the delta method: the values at `record` and a `STEP` along each move, and their slopes along the moves.

    The parameters are nearly linear in a record. A definition may not be, so it is differenced over a shorter step.
    """
    count, first = len(moves), len(problem.specification.parameters)
    values = readout(record + STEP * np.vstack([0 * record, moves, -moves]))
    with np.errstate(invalid="ignore", over="ignore"):
        slopes = (values[1 : count + 1] - values[count + 1 :]) / (2 * STEP)
        if problem.specification.definitions:
            up, down = (
                problem.specification.with_definitions(values[0, :first] + own * slopes[:, :first])
                for own in (5e-4, -5e-4)
            )
            slopes[:, first:] = (up - down)[:, first:] / 1e-3
    return values[: count + 1], slopes


def _check_bounded(geometry: Geometry, summit: Summit, is_ml: bool) -> None:
    """Refuse a density that still rises at a bound, or whose search is lost in following rows too few to span Sigma."""
    density, sample = geometry.density, geometry.density.target.sample
    rising = [density.ties[k][0].name for k in summit.rising]
    if is_ml and sample.n <= len(sample.mean) and not rising and np.abs(geometry.whitener).max() > 300:
        rising = geometry.boundary(np.linalg.eigh(geometry.errors)[1][:, :1])
    if rising:
        what = "likelihood" if is_ml else "posterior density"
        cause = f"the {what} has no maximum: it grows without limit as V turns singular at {listing(rising)}"
        raise InputError(cause, "Remove edges or add rows, or use --method variational or `dmgpy gibbs`")


def _mark_flat(result: Fit, drifts: np.ndarray) -> None:
    names = [name for name, drift in zip(result.problem.columns, drifts, strict=True) if drift]
    if names := [name for name in names if name not in result.unidentified]:
        result.estimate[drifts] = result.se[drifts] = math.nan
        result.unidentified += names
        result.notes.append(
            f"These data do not determine {listing(names)}: the fit is as good at other values. "
            "A loading or a correlation that the model relies on may be near zero (for a marker's, try --std-lv), or "
            "columns nearly collinear."
        )


def _mark_boundary(result: Fit, names: list[str]) -> None:
    """An unidentified parameter may be anywhere, so it does not count."""
    specification = result.problem.specification
    for tie in specification.ties() if names else ():
        if any(p.name in names and p.name not in result.unidentified for p in tie):
            result.boundary += [p.name for p in tie if p.name in names or p.kind == "variance"]
    for k, parameter in enumerate(specification.parameters if result.boundary else ()):
        if parameter.name in result.boundary and parameter.value is None:
            result.se[k] = math.nan
            if parameter.kind == "variance":
                result.estimate[k] = 0.0
    if result.boundary:
        result.notes.append(
            f"The maximum is on the boundary at {listing(result.boundary)}: a variance is 0, or errors are perfectly "
            "correlated, and a better fit would need an impossible value. Standard errors and the test take that as "
            "given. The model may be wrong or the sample small; `dmgpy gibbs` shows the whole posterior."
        )


def _variational(problem: Problem, seed: int) -> Fit:
    if not problem.specification.free_ties():
        raise InputError("the model has no free parameter, so it has no posterior", "Use --method ml to test it")
    density = ProbitDensity(problem) if problem.specification.ordinal else _density(problem, problem.target())
    rng, readout = np.random.default_rng(seed), Readout(density.target)
    found = approximate(density, rng)
    records = density.records(found.draw(DRAWS // 2, rng))
    draws = readout(records[np.isfinite(records).all(axis=1)])
    with np.errstate(invalid="ignore", over="ignore"):
        centred = draws - draws[0]
        mean, sd = draws[:1] + centred.mean(axis=0), centred.std(axis=0)
    result = _result(problem, "variational", mean, sd, found.converged)
    result.draws, result.trust, result.seed = draws, found.trust, seed
    result.mcse = result.se * math.sqrt(found.noise**2 + 1 / len(draws))
    if not problem.specification.ordinal:
        (mean,), (covariance,) = density.moments(0, np.nanmean(records, axis=0)[None])
        result.loglik, _ = _test(problem, density.target, mean, covariance, saturate=False)
    if not found.converged:
        result.notes.append("The variational fit did not settle. Use `dmgpy gibbs`.")
    elif found.trust.verdict == "rough":
        result.notes.append(
            "The variational fit is rough: the posterior is far from Gaussian, so some intervals are too narrow. "
            "Use `dmgpy gibbs` for results to report."
        )
    return result


def _result(problem: Problem, method: Method, values: np.ndarray, se: np.ndarray, converged: bool) -> Fit:
    """What the methods share. Unidentified quantities are hidden, unless dmgBayes's prior was asked to decide them."""
    specification, found, estimate = problem.specification, problem.identification, values[0].copy()
    hidden = set(problem.unidentified if method == "ml" or not specification.degrees else ())
    if problem.sample.values is None:
        hidden |= {own.name for own in specification.of_kind("intercept") if own.value is None}
    if hidden:
        lost = np.array([name in hidden for name in problem.columns])
        estimate[lost] = se[lost] = math.nan
    count = found.moments - found.df + len(specification.of_kind("threshold"))
    return Fit(problem, method, values, estimate, se, bool(converged), count, found.df, list(problem.unidentified))
