"""The prior as a function of a log's draws: its density, and the coordinates that it is stated in."""

from collections.abc import Iterable

import numpy as np

from dmgpy.mixed.kernels.log_density import THRESHOLD_VARIANCE
from dmgpy.mixed.model import priors
from dmgpy.mixed.model.implied import BATCH_CELLS
from dmgpy.mixed.model.priors import District
from dmgpy.mixed.problem import Problem


def log_prior(problem: Problem, values: np.ndarray, districts: Iterable[District]) -> np.ndarray:
    """The log density of the coefficients, intercepts, thresholds and these districts' errors, up to a constant,
    against a measure under which posterior means follow the data.

    That measure is flat in the coefficients, and dV prod D_i^-deg_i in the errors, where D_i is the variance of i given
    the vertices of lower degree. On a complete graph it gives E[V] = scatter / (n - 4). Against dV itself, which
    inflates V by n / (n - 2m - 2), any sound prior on a large district would seem to pull hard. A latent has half
    that power, which is neutral in its scale: the data often allow a variance near zero.
    """
    specification, prior = problem.specification, problem.prior
    column = {parameter: k for k, parameter in enumerate(specification.parameters)}
    centred = values - origins(problem, values)
    leaders = {tie[0] for tie in specification.free_ties()}
    total = -0.5 * (centred[:, threshold_columns(problem)] ** 2).sum(axis=1) / THRESHOLD_VARIANCE
    for parameter, gaussian in prior.gaussians.items():
        if parameter in leaders:
            own = (centred if gaussian.centred else values)[:, column[parameter]]
            total -= 0.5 * (own - gaussian.mean) ** 2 / gaussian.variance
    for district in districts:
        variances = [specification.variance(name) for name in district.vertices]
        if variances[0].value != 0:
            leads = np.array([variance in leaders for variance in variances])
            parts = np.array_split(values, min(len(values), 1 + len(values) * len(variances) ** 2 // BATCH_CELLS))
            total += np.concatenate([_log_district(problem, district, leads, part) for part in parts])
    return total


def _log_district(problem: Problem, district: District, leads: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The terms of `Target._errors`, and those of the measure."""
    degrees, scale = spouse_counts(problem, district), standard_scale(problem, district)
    errors = error_block(problem, district.vertices, values)
    precision, log_variances = np.linalg.inv(errors), np.log(np.diagonal(errors, axis1=1, axis2=2))
    order = np.argsort(degrees, kind="stable")
    log_roots = np.log(np.diagonal(np.linalg.cholesky(errors[:, order[:, None], order]), axis1=1, axis2=2))
    powers = degrees * np.where(np.isin(district.vertices, problem.specification.latent), 1, 2)
    nu, learnt = district.a - 2 - degrees, np.isnan(scale.diagonal())
    halves = np.diagonal(precision, axis1=1, axis2=2) / 2 + leads / nu
    return (
        log_roots @ (powers[order] - district.a)
        - np.einsum("dij,ij->d", precision, np.nan_to_num(scale)) / 2
        - np.log(halves) @ (learnt * (nu / 2 + leads))
        + log_variances @ (learnt & ~leads)
    )


def spouse_counts(problem: Problem, district: District) -> np.ndarray:
    return np.array([len(problem.specification.graph.bidirected[name]) for name in district.vertices])


def standard_scale(problem: Problem, district: District) -> np.ndarray:
    """U in standard units."""
    scales = np.array([problem.prior.scales[name] for name in district.vertices])
    return district.u / scales / scales[:, None]


def error_block(problem: Problem, vertices: list[str], values: np.ndarray) -> np.ndarray:
    """Each draw's V on a district, in standard units."""
    errors, index = problem.equations.errors, problem.specification.graph.index
    position = np.full(len(index), -1)
    position[[index[name] for name in vertices]] = range(len(vertices))
    inside = position[errors.sources] >= 0
    i, j = position[errors.sources[inside]], position[errors.targets[inside]]
    scales = np.array([problem.prior.scales[name] for name in vertices])
    block = np.zeros((len(values), len(vertices), len(vertices)))
    block[:, i, j] = block[:, j, i] = values[:, errors.columns[inside]] / (scales[i] * scales[j])
    return block


def threshold_columns(problem: Problem) -> slice:
    end = len(problem.specification.parameters)
    return slice(end - len(problem.equations.thresholds.columns), end)


def origins(problem: Problem, values: np.ndarray) -> np.ndarray:
    """What a log's intercepts and thresholds exceed those of the centred variables by: c - B c and c.

    c is a variable's centre. For one whose intercept is 0 both on the centred data and in a log, c = B c. Only the
    coefficients in `values` are read.
    """
    specification, equations = problem.specification, problem.equations
    edges, intercepts, names = equations.coefficients, equations.intercepts, specification.variables
    movable = priors.movable(specification, problem.prior)
    given = np.array([problem.prior.centres[name] for name in names])
    alone = values.copy()
    alone[:, intercepts.columns] = np.where(movable, 0.0, given)[intercepts.targets]
    alone[:, edges.columns[~movable[edges.targets]]] = 0.0
    centres = equations.mean(alone)
    offsets = centres.copy()
    for column, source, target in zip(edges.columns, edges.sources, edges.targets, strict=True):
        offsets[:, target] -= values[:, column] * centres[:, source]
    found = np.zeros_like(values)
    found[:, intercepts.columns] = offsets[:, intercepts.targets]
    found[:, threshold_columns(problem)] = centres[:, equations.thresholds.targets]
    return found
