"""`fit`, and its three methods."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, get_args

import numpy as np

from dmgpy.arguments import checked
from dmgpy.data import Missing
from dmgpy.errors import InputError, Unavailable, listing
from dmgpy.mixed.estimates import parameter_aliases
from dmgpy.mixed.fitting.geometry import Geometry
from dmgpy.mixed.fitting.limits import check_size
from dmgpy.mixed.fitting.result import Fit, Method
from dmgpy.mixed.fitting.sandwich import MOST_PARAMETERS, sandwich, scaling_factor
from dmgpy.mixed.fitting.uncertainty import STEP, from_expected_information, from_observed_information
from dmgpy.mixed.fitting.variational import approximate
from dmgpy.mixed.model.definitions import inequalities
from dmgpy.mixed.model.identification.rank import identify
from dmgpy.mixed.model.implied import BATCH_CELLS
from dmgpy.mixed.model.moments import block_diagonal
from dmgpy.mixed.observation.base import Observations
from dmgpy.mixed.observation.density import observed_density
from dmgpy.mixed.problem import Problem, build_problem
from dmgpy.mixed.target.explicit import Density
from dmgpy.mixed.target.maximum import Maximum, maximize
from dmgpy.mixed.target.readout import Readout
from dmgpy.sampling.chains import choose_seed
from dmgpy.sampling.diagnostics import check_level
from dmgpy.sampling.draws import Draws

TOLERANCE = 1e-11
N_DRAWS = 4000


@checked
def fit(
    model: Any,
    data: object,
    method: Method = "ml",
    *,
    level: float = 0.95,
    seed: int | None = None,
    ignore: str | Sequence[str] | None = None,
    missing: Missing = None,
) -> Fit:
    """Estimate a structural equation model without sampling. Rows with missing values are used, as in FIML.

    Maximum likelihood ignores priors, but not the values that a priors file fixes. Its standard errors come from the
    expected information on complete data and the observed information otherwise, and its Wald intervals are cut off at
    the parameter's bounds. A covariance matrix is rescaled from the divisor n - 1 to n.

    The posterior mode is that of the density in the coefficients, intercepts, variances and covariances. Where errors
    are correlated, that can grow without limit as V turns singular: the mode inside is reported, and the fit is refused
    if there is none. Its intervals are those of the normal approximation, truncated to the bounds.

    A variational fit is "good" if its `bend` is under 0.3, and "fair" under 0.5. It is "rough" otherwise, or if `k_hat`
    is over 0.7 while the `efficiency` is under 0.5.

    Parameters
    ----------
    model : Model, str, list of str or networkx graph
        A `Model`, or whatever it takes as its graph.
    data : DataFrame or CovarianceData
        The rows, as any table with named columns, or their covariance matrix.
    method : {"ml", "map", "variational"}, default "ml"
        Maximum likelihood over positive definite V, with the chi-square test; the posterior mode; or a Gaussian fitted
        to the posterior, which also takes ordinal columns.
    level : float, default 0.95
        That of the intervals which the result shows.
    seed : int, optional
        Only "variational" draws random numbers.
    ignore : str or list of str, optional
        Columns to leave out.
    missing : str, number, list or dict, optional
        Codes for missing values, for all columns or by column.

    Returns
    -------
    Fit
    """
    check_level(level)
    return fit_problem(build_problem(model, data, ignore, missing), method, seed, level)


def fit_problem(
    problem: Problem, method: Method = "ml", seed: int | None = None, level: float = 0.95, robust: bool = True
) -> Fit:
    """Unless `robust`, a maximum is spared its sandwich errors and scaled test."""
    if method not in get_args(Method):
        raise InputError(f"there is no method called {method}", "Choose ml, map or variational")
    if names := listing(name for block in problem.observations for name in block.imputed_categories):
        cause = f"`fit` is not available: FIML would take the missing categories of {names} as Gaussian and be biased"
        raise InputError(cause, "Use `dmgpy gibbs`, which imputes them as categories, or remove those rows")
    if reason := next((block.intractable for block in problem.observations if block.intractable), ""):
        raise InputError(f"`fit` is not available: {reason}", "Use `dmgpy gibbs`, or remove those rows")
    if method == "ml" and problem.specification.approximate_ties:
        remedy = "Use --method map or `dmgpy gibbs`, or leave out --wiggle"
        raise InputError("`wiggle` is a prior, and maximum likelihood has none", remedy)
    check_size(problem, method)
    result = _variational(problem, choose_seed(seed)) if method == "variational" else _maximum(problem, method, robust)
    result.level = level
    return result


def _density_to_maximize(problem: Problem, is_ml: bool) -> Density:
    try:
        return observed_density(problem.prior, problem.observations, "likelihood" if is_ml else "posterior")
    except Unavailable as reason:
        cause = f"{'maximum likelihood' if is_ml else 'the posterior mode'} is not offered, as {reason}"
        remedy = "Use --method variational for a quick fit, or `dmgpy gibbs` for the exact posterior"
        raise InputError(cause, remedy) from None


def _maximum(problem: Problem, method: Method, robust: bool) -> Fit:
    is_ml, specification = method == "ml", problem.specification
    density = _density_to_maximize(problem, is_ml)
    maximum = maximize(density, TOLERANCE)
    record = density.records(maximum.point[None])[0]
    geometries = [Geometry(density, record, block) for block in density.target.specification.blocks]
    _check_bounded(geometries, maximum, is_ml)
    boundary = [name for geometry in geometries for name in geometry.boundary(geometry.singular_directions)]
    if is_expected := is_ml and problem.information == "expected":
        root = from_expected_information(geometries, record, problem)
    else:
        root = from_observed_information(geometries, maximum)
    full_rank = is_expected and root.is_regular and not boundary
    problem = replace(problem, known=identify(specification, problem.moments, full_rank))
    nullity = problem.identification.nullity if is_ml and not boundary else 0
    root, flat = root.split(record, nullity)
    converged = maximum.converged and (bool(boundary) or root.is_level)

    linearize = partial(_linearize, problem, Readout(density.target), record)
    axes = root.overlaid(len(record), _defining_slots(density))
    slopes = np.vstack([linearize(part)[1] for part in np.array_split(axes, 1 + axes.size // BATCH_CELLS)])
    se = np.sqrt(np.einsum("ak,ak->k", slopes, slopes))
    alike, drifts = linearize(flat / 100)
    result = _result(problem, method, alike, se, converged)
    result.slopes = slopes
    if len(flat) > nullity:
        _mark_flat(result, np.abs(100 * drifts).max(axis=0) > 1e-2 * se + 1e-9 * np.abs(alike[0]))
    _mark_boundary(result, boundary)
    if robust and problem.has_rows and (problem.design or result.n_parameters <= MOST_PARAMETERS):
        if is_expected:
            root, _ = from_observed_information(geometries, maximum).split(record, nullity)
        moves = np.vstack([part.of_record(len(record)) for part in root.parts])
        parts = np.array_split(moves, 1 + moves.size // BATCH_CELLS)
        _add_sandwich(result, alike[0], np.vstack([linearize(part)[1] for part in parts]))

    implied = list(_implied_moments(problem, density, record))
    result.loglik = _loglik(result, implied)
    if is_ml:
        try:
            result.chisq = sum(block.chi_square(mean, covariance) for block, mean, covariance in implied)
        except Unavailable as reason:
            result.notes.append(f"There is no chi-square test, as {reason}.")
    if not converged:
        result.notes.append(
            "The search did not converge, so these are not the estimates: the maximum may lie at infinity, or "
            "columns be nearly collinear. Try another marker or --std-lv, simplify the model, or use `dmgpy gibbs`."
        )
    return result


def _add_sandwich(result: Fit, point: np.ndarray, axes: np.ndarray) -> None:
    """With clusters or weights, the robust errors take the place of the plain ones."""
    problem = result.problem
    keeps_prior = result.method == "map" and bool(problem.design)  # the rows' scores lack the prior's uncertainty
    slopes, trace = sandwich(problem, point, axes, least=1.0 if keeps_prior else 0.0)
    result.robust_se = np.where(np.isnan(result.se), np.nan, np.linalg.norm(slopes, axis=0))
    if problem.design:
        result.slopes, result.se = slopes, result.robust_se
    else:
        result.robust_slopes = slopes
    if result.method == "ml" and result.df > 0:
        try:
            result.scaling_factor = scaling_factor(problem, point, trace, result.df)
        except Unavailable as reason:
            if problem.design:
                ignored = f"The plain one does not allow for the {problem.design}."
                result.notes.append(f"There is no scaled chi-square, as {reason}. {ignored}")


def _defining_slots(density: Density) -> list[int]:
    """Those of the labelled parameters of single blocks, which a definition may combine."""
    specification = density.target.specification
    labelled = [tie for tie in specification.free_ties() if tie[0].label and len({p.block for p in tie}) == 1]
    return [density.target.layout.slot[tie[0]] for tie in labelled] if specification.definitions else []


def _loglik(fit: Fit, implied: Iterable[tuple[Observations, np.ndarray, np.ndarray]]) -> float:
    """Of the model's columns. Products are functions of those, and have no density."""
    problem = fit.problem
    if not problem.specification.products:
        return sum(block.loglik(mean, covariance) for block, mean, covariance in implied)
    values = problem.detached(fit.values[:1] if fit.draws is None else fit.values.mean(axis=0, keepdims=True))
    loglik = -float(problem.detached_log_densities.sum())
    for block in problem.observations:
        (mean,), (covariance,) = block.block.observed_moments(values)
        loglik += block.loglik(mean, covariance)
    return loglik


def _implied_moments(
    problem: Problem, density: Density, record: np.ndarray
) -> Iterator[tuple[Observations, np.ndarray, np.ndarray]]:
    """Each of the problem's samples, with its mean and covariance at a record, in the data's units."""
    target, means, covariances = density.target, {}, {}
    for k, observations in enumerate(problem.observations):
        (mean,), (covariance,) = density.moments(k, record[None])
        rows = [target.layout.row[name] for name in observations.block.observed]
        scale, name = target.scale[rows], observations.block.name
        means[name], covariances[name] = target.centre[rows] + scale * mean, covariance * scale * scale[:, None]
    for observations in problem.samples:
        names = [block.name for block in observations.likelihood_blocks]
        mean = np.concatenate([means[name] for name in names])
        yield observations, mean, block_diagonal([covariances[name] for name in names])


def _linearize(
    problem: Problem, readout: Readout, record: np.ndarray, moves: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For the delta method: the values at `record` and a `STEP` along each move, and their slopes along the moves.

    The parameters are nearly linear in a record. A definition may not be, so it is differenced over a shorter step.
    An inequality is left undefined, as a point gives it no probability.
    """
    count, first = len(moves), len(problem.specification.parameters)
    values = readout(record + STEP * np.vstack([np.zeros_like(record), moves, -moves]))
    with np.errstate(invalid="ignore", over="ignore"):
        slopes = (values[1 : count + 1] - values[count + 1 :]) / (2 * STEP)
        if problem.specification.definitions:
            define, step = problem.specification.with_definitions, 5e-4 * slopes[:, :first]
            up, down = define(values[0, :first] + step), define(values[0, :first] - step)
            slopes[:, first:] = (up - down)[:, first:] / 1e-3
            undefined = np.isin(list(problem.columns), inequalities(problem.specification.definitions))
            values[:, undefined] = slopes[:, undefined] = np.nan
    return values[: count + 1], slopes


def _check_bounded(geometries: list[Geometry], maximum: Maximum, is_ml: bool) -> None:
    """Refuse a density that still rises at a bound, or whose search is lost in following rows too few to span Sigma."""
    density = geometries[0].density
    rising = [density.ties[k][0].name for k in maximum.rising]
    for geometry, sample in zip(geometries, density.target.moments, strict=True):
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
    if not names:
        return
    specification = result.problem.specification
    for tie in specification.ties():
        if any(p.name in names and p.name not in result.unidentified for p in tie):
            result.boundary += [p.name for p in tie if p.name in names or p.kind == "variance"]
    for k, parameter in enumerate(specification.parameters):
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
    density = observed_density(problem.prior, problem.observations)
    rng, readout = np.random.default_rng(seed), Readout(density.target)
    found = approximate(density, rng)
    records = density.records(found.draw(N_DRAWS // 2, rng))
    draws = readout(records[np.isfinite(records).all(axis=1)])
    with np.errstate(invalid="ignore", over="ignore"):
        centred = draws - draws[0]
        mean, sd = draws[:1] + centred.mean(axis=0), centred.std(axis=0)
    result = _result(problem, "variational", mean, sd, found.converged)
    result.draws = Draws.of_chains(draws[None], list(problem.columns), parameter_aliases(problem.specification))
    result.trust, result.seed = found.trust, seed
    result.mcse = result.se * math.sqrt(found.noise**2 + 1 / len(draws))
    if result.jackknife:
        result.robust_se = result.se * result.jackknife.ratios(draws[result.jackknife.chosen])
    with suppress(Unavailable):
        implied = _implied_moments(problem, density, np.nanmean(records, axis=0))
        result.loglik = _loglik(result, implied)
    if not found.converged:
        result.notes.append("The variational fit did not settle. Use `dmgpy gibbs`.")
    elif found.trust.verdict == "rough":
        result.notes.append(
            "The variational fit is rough: the posterior is far from Gaussian, so some intervals are too narrow. "
            "Use `dmgpy gibbs` for results to report."
        )
    return result


def _result(problem: Problem, method: Method, values: np.ndarray, se: np.ndarray, converged: bool) -> Fit:
    """What the methods share. Unidentified quantities are hidden, unless the user's prior identifies them."""
    specification, found, estimate = problem.specification, problem.identification, values[0].copy()
    hidden = set(problem.unidentified if method == "ml" else problem.undetermined)
    hidden |= {p.name for p in specification.parameters if p.value is None and p.name in problem.unobserved}
    if hidden:
        lost = np.array([name in hidden for name in problem.columns])
        estimate[lost] = se[lost] = math.nan
    count = found.moments - found.df - len(specification.auxiliary)
    return Fit(problem, method, values, estimate, se, bool(converged), count, found.df, list(problem.unidentified))
