"""Losses, and the Bayes estimator for each. X estimates Sigma, and Omega is Sigma^-1."""

import numpy as np

from dmgpy.arguments import check_choice, checked
from dmgpy.covariance import homogeneous
from dmgpy.covariance.districts import District, block
from dmgpy.covariance.matrices import as_floats, inverse, log_determinant, standardized, symmetrized
from dmgpy.covariance.normalizer import check_proper, shape_shortfall
from dmgpy.errors import InputError

AVERAGES = {
    "mean": "posterior mean",
    "precision": "inverse of the posterior mean precision",
    "stein": "Bayes estimate under Stein's loss",
}
MODES = {"mode": "posterior mode of Sigma", "mode-ld": "posterior mode of (L, D)"}
ESTIMATORS = AVERAGES | MODES | {"ml": "maximum likelihood"}
BAYES_ESTIMATOR = {"squared": "mean", "entropy": "mean", "precision": "precision", "stein": "stein"}


@checked
def loss(name: str, estimate: object, truth: object) -> np.ndarray:
    """The loss of an estimate X of Sigma, where Omega is Sigma^-1 and m counts the variables.

        squared: sum (X - Sigma)^2 over all entries       entropy: tr(X^-1 Sigma) - log|X^-1 Sigma| - m
        precision: sum (X^-1 - Omega)^2                   stein: tr(X Omega) - log|X Omega| - m

    Parameters
    ----------
    name : str
        "squared", "entropy", "precision" or "stein".
    estimate : array_like
        X, or a stack of estimates.
    truth : array_like
        Sigma.

    Returns
    -------
    ndarray
        The loss of each estimate.
    """
    check_choice(name, BAYES_ESTIMATOR, "loss")
    estimate, truth = as_floats(estimate, "the estimate"), as_floats(truth, "Sigma")
    if truth.ndim != 2 or truth.shape != truth.T.shape or estimate.shape[-2:] != truth.shape:
        cause = f"the estimate has the shape {estimate.shape}, and Sigma {truth.shape}"
        raise InputError(cause, "Give square matrices of one size")
    if name in ("squared", "precision"):
        error = estimate - truth if name == "squared" else inverse(estimate) - inverse(truth)
        return np.square(error).sum(axis=(-2, -1))
    top, bottom = (estimate, truth) if name == "stein" else (truth, estimate)
    return (top * inverse(bottom)).sum(axis=(-2, -1)) - log_determinant(top) + log_determinant(bottom) - len(truth)


def check_estimable(district: District, scale: np.ndarray, alpha: np.ndarray, estimator: str, what: str) -> None:
    """E[Sigma] is finite if each alpha_i > n_i + 4; the other estimators need only a proper distribution."""
    check_proper(district, scale, alpha, what)
    if estimator == "mean" and (shortfall := shape_shortfall(district, alpha, mean=True)).max() >= 0:
        verdict = "has no mean" if district.is_hasse else "is not known to have a mean"
        cause = f"{what} {verdict}: its shape is too small at {district.names[shortfall.argmax()]}"
        raise InputError(cause, f"Raise the shape by more than {shortfall.max():g}, or use another estimator")


def exact_average(district: District, scale: np.ndarray, alpha: np.ndarray, estimator: str) -> np.ndarray:
    """One of AVERAGES in closed form, under a Hasse order. `scale` may be a stack."""
    if estimator == "mean":
        return homogeneous.mean(district, scale, alpha)
    return _from_precision(district, homogeneous.mean_precision(district, scale, alpha), estimator)


def sampled_average(district: District, entries: np.ndarray, estimator: str) -> np.ndarray:
    """One of AVERAGES from draws of the district's free entries."""
    mean = district.matrix(entries.mean(axis=0))
    if estimator == "mean":
        return mean
    from dmgpy.covariance.sweeps import Sweeps  # loads numba

    units = standardized(mean)[1]
    return (
        _from_precision(district, Sweeps(district).mean_precision(entries / units[district.entries]), estimator) * units
    )


def _from_precision(district: District, precision: np.ndarray, estimator: str) -> np.ndarray:
    """K = E[Omega] gives K^-1 or, within the graph, L D L': L[C, v] = -K[C, C]^-1 K[C, v] and 1 / D_v = (L' K L)_vv."""
    if estimator == "precision":
        return inverse(precision)
    (unit, units), root = standardized(precision), np.zeros_like(precision)
    for vertex in range(len(district)):
        family = vertex + np.flatnonzero(district.closed[vertex, vertex:])
        column = np.linalg.solve(block(unit, family, family), np.eye(len(family))[0])  # D_v times L's column
        root[..., family, vertex] = column / np.sqrt(column[..., :1])
    return symmetrized(root @ root.mT) / units
