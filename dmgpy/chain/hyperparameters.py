"""From a prior as users state it to its hyperparameters, with weak unit-free values for the rest, and back."""

import unicodedata
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dmgpy.chain.independent import MOST_UNKNOWNS, check_size
from dmgpy.chain.labelled import as_positive_definite, matched_by_name
from dmgpy.chain.matrices import cholesky, inverse, solve, unvec, vec
from dmgpy.chain.model import Hyperparameters, Regression
from dmgpy.chain.parameters import effect_names
from dmgpy.chain.priors import Prior
from dmgpy.errors import InputError, listing
from dmgpy.syntax.statements import INTERCEPT

VAGUENESS = 1e4
"""How many times a weak prior's variance exceeds the largest square that an effect could have."""
CONFLICT_SDS = 2.5
"""An effect that is stated to be zero gets a warning if its guess is this many standard deviations away."""


@dataclass(frozen=True)
class Scales:
    """What a weak prior is measured against.

    `omega` is a rough Omega, `spreads` each predictor's mean square, and `strength` the largest ratio of a response's
    mean square to its variance given all else.
    """

    omega: np.ndarray
    spreads: np.ndarray
    strength: float

    @classmethod
    def of(cls, data: Regression) -> "Scales":
        """From least squares, as far as there are rows for it."""
        k, residual_df = len(data.scatter), data.n - data.rank
        totals = (data.scatter + data.slopes.T @ data.gram @ data.slopes).diagonal() / data.n
        if residual_df >= k + 2:
            diagonal = inverse(cholesky(data.scatter / residual_df)).diagonal()
        else:
            diagonal = 1 / (data.scatter.diagonal() / residual_df if residual_df >= 2 else totals)
        spreads = np.where(data.gram.diagonal() > 0, data.gram.diagonal() / data.n, 1)
        return cls(np.diag(diagonal), spreads, max(1.0, float((totals * diagonal).max())))

    def weak_phi(self, weight: float) -> np.ndarray:
        """So many rows' worth of the variances 1 / Omega_jj."""
        return np.diag(weight / self.omega.diagonal())


def hyperparameters(
    prior: Prior, predictors: list[str], responses: list[str], scales: Scales, n: int, rank: int
) -> tuple[Hyperparameters, float, list[str]]:
    """The numbers of a resolved prior for n rows whose predictors have this rank; w, below; and warnings.

    An intercept, which comes first, has the limit of a vague prior. So have all effects, unless their uncertainty is
    stated. By default Psi is 0, Phi is w rows' worth of the variances 1 / Omega_jj, and df leaves the posterior
    n + w degrees of freedom, less one for each predictor with a vague prior; w is 1, or the least that leaves a mode.
    """
    assert prior.kind is not None
    p, k, first = len(predictors), len(responses), int(predictors[:1] == [INTERCEPT])
    mean, zero = np.zeros((p, k)), np.zeros((k, k))
    if prior.kind == "flat":
        return Hyperparameters("flat", 0.0, zero, zero, mean, np.zeros((p, p))), 0, []
    for guess in (prior.direct_effects, prior.marginal_effects):
        if guess is not None:
            prior.require_uncertainty()
            mean[first:] = matched_by_name(guess, predictors[first:], responses, "the guessed effects")
    if prior.effect_scale is None:
        scale = np.diag(VAGUENESS * scales.strength / scales.spreads[first:])
    else:
        scale = as_positive_definite(prior.effect_scale, predictors[first:], "the effect scale")

    free, warnings = None, list[str]()
    vague: float = first if prior.has_uncertainty else rank
    if prior.kind == "independent":
        check_size(p, k, MOST_UNKNOWNS)
        covariance = _effect_covariance(prior, predictors[first:], responses, scales.omega, scale)
        mean[first:], covariance, warnings = _given_zeros(
            prior, predictors[first:], responses, mean[first:], covariance
        )
        free, precision = _free_precision(covariance, p, k)
        vague = min(vague, len(free) / k)
    else:
        precision = np.zeros((p, p))
        precision[first:, first:] = inverse(cholesky(scale))

    weight = max(1.0, k + 2 + vague - n + (vague if prior.kind == "independent" else p))
    weak_df = {"wishart": weight - vague, "mgig": (weight - vague) / 2, "independent": weight / 2 - vague}[prior.kind]
    phi = scales.weak_phi(weight) if prior.phi is None else as_positive_definite(prior.phi, responses, "Phi")
    psi = zero if prior.psi is None else as_positive_definite(prior.psi, responses, "Psi", zero_rows=True)
    result = Hyperparameters(prior.kind, weak_df if prior.df is None else prior.df, phi, psi, mean, precision, free)
    if (c := result.curvature(n)) <= 0:
        least = result.df - (2 * c if prior.kind == "wishart" else c)
        cause = f"{result.df:g} degrees of freedom leave no mode with {n} rows, {p} predictors and {k} responses"
        raise InputError(cause, f"Give --df above {least:g}, or add rows")
    return result, weight, warnings


def known_effects(prior: Hyperparameters) -> np.ndarray:
    """Where B is known exactly."""
    known = np.full(prior.mean.size, prior.free is not None)
    if prior.free is not None:
        known[prior.free] = False
    return unvec(known, prior.mean.shape[1])


def stated_effects(prior: Hyperparameters, predictors: list[str], responses: list[str]) -> Prior:
    """The MGIG or independent prior on these predictors' effects, as `Prior` states it. An intercept is left out."""
    (p, k), first = prior.mean.shape, len(prior.mean) - len(predictors)
    effects = pd.DataFrame(prior.mean[first:], predictors, responses)
    if prior.free is None:
        scale = inverse(cholesky(prior.precision[first:, first:]))
        return Prior("mgig", effects, effect_scale=pd.DataFrame(scale, predictors, predictors))
    stated, covariance = prior.free % p >= first, np.zeros((p * k, p * k))
    covariance[np.ix_(prior.free[stated], prior.free[stated])] = inverse(cholesky(prior.precision[stated][:, stated]))
    kept, names = np.arange(p * k) % p >= first, effect_names(predictors, responses)
    return Prior("independent", effects, effect_covariance=pd.DataFrame(covariance[kept][:, kept], names, names))


def _effect_covariance(
    prior: Prior, predictors: list[str], responses: list[str], omega: np.ndarray, scale: np.ndarray
) -> np.ndarray:
    if prior.effect_covariance is not None:
        names = effect_names(predictors, responses)
        return as_positive_definite(prior.effect_covariance, names, "the effects' covariance", zero_rows=True)
    if prior.effect_sd is None:
        return np.kron(omega, scale)
    if isinstance(prior.effect_sd, pd.DataFrame):
        sds = vec(matched_by_name(prior.effect_sd, predictors, responses, "the effects' standard deviations"))
    else:
        sds = np.full(len(predictors) * len(responses), float(prior.effect_sd))
    if len(out_of_range := np.flatnonzero(~((sds == 0) | (sds >= 1e-50) & (sds <= 1e50)))):
        entry = out_of_range[0]
        cause = f"the standard deviation of {effect_names(predictors, responses)[entry]} is {sds[entry]:g}"
        raise InputError(cause, "Give a number from 1e-50 to 1e50, or 0 for an effect that is known exactly")
    return np.diag(sds**2)


def _given_zeros(
    prior: Prior, predictors: list[str], responses: list[str], mean: np.ndarray, covariance: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Condition the normal prior on the entries that are known to be 0."""
    names = effect_names(predictors, responses)
    named = sorted({entry for zero in prior.zeros or () for entry in _entries(zero, predictors, responses)})
    entries, sds = vec(mean).copy(), np.sqrt(covariance.diagonal())
    conflicting = [
        f"{names[entry]} ({entries[entry]:.3g})" for entry in named if abs(entries[entry]) > CONFLICT_SDS * sds[entry]
    ]
    if uncertain := [entry for entry in named if sds[entry] > 0]:
        weights = solve(cholesky(covariance[np.ix_(uncertain, uncertain)]), covariance[uncertain]).T
        entries, covariance = entries - weights @ entries[uncertain], covariance - weights @ covariance[uncertain]
    entries[named] = covariance[named] = covariance[:, named] = 0
    conflict = f"Effects stated to be zero are guessed over {CONFLICT_SDS} standard deviations from it"
    return unvec(entries, len(responses)), covariance, [f"{conflict}: {listing(conflicting)}."] if conflicting else []


def _entries(zero: str, predictors: list[str], responses: list[str]) -> list[int]:
    """The entries of vec B that "x -> y" names, with or without quotes. A factor stands for all its levels."""
    parts = (part.strip() for part in unicodedata.normalize("NFC", zero).partition("->"))
    x, _, y = (part if part in predictors + responses else part.strip('"') for part in parts)
    rows = [row for row, name in enumerate(predictors) if name == x or name.startswith(f"{x}[")]
    if not rows or y not in responses:
        remedy = f"Write PREDICTOR -> RESPONSE, with a predictor from {listing(predictors)}"
        raise InputError(f"{zero!r} names no direct effect", f"{remedy} and a response from {listing(responses)}")
    return [responses.index(y) * len(predictors) + row for row in rows]


def _free_precision(covariance: np.ndarray, p: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The entries of vec B that are not known exactly, and their precision, which is 0 for intercepts."""
    stated = np.arange(p * k) % p >= p - len(covariance) // k
    uncertain, is_free = covariance.diagonal() > 0, ~stated
    is_free[stated] = uncertain
    free = np.flatnonzero(is_free)
    precision = np.zeros((len(free), len(free)))
    precision[np.ix_(stated[free], stated[free])] = inverse(cholesky(covariance[np.ix_(uncertain, uncertain)]))
    return free, precision
