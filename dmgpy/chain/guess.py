"""What a design assumes: a guess of the network, and a guess of the direct effects with its uncertainty."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dmgpy.arguments import check_fields
from dmgpy.chain.coding import Coding
from dmgpy.chain.independent import MOST_UNKNOWNS, check_size
from dmgpy.chain.labelled import solvable
from dmgpy.chain.matrices import cholesky, inverse, solve, unvech, vec
from dmgpy.chain.parameters import effect_names, precision_names
from dmgpy.chain.priors import Prior
from dmgpy.covariance.matrices import symmetrized
from dmgpy.errors import InputError


@dataclass(frozen=True, eq=False)
class Guess:
    """What a design assumes of the network and the direct effects. `Fit.guess` makes one from a pilot.

    Parameters
    ----------
    precision : DataFrame
        Omega, with the responses' names on its rows and columns.
    prior : Prior
        The direct effects and their uncertainty. Its kind is "mgig" by default.
    intercept : bool
        Whether the analysis will estimate the responses' means.
    coding : Coding, optional
        From a pilot: its factors' levels and its predictors' ranges.
    from_pilot : bool
        Whether the effects' uncertainty is a pilot's posterior.
    warnings : tuple of str
        Passed on to the design.
    log_ratio, pseudocount : str, float, optional
        The reference of the responses' log-ratios, and what is added before taking logs.
    settings : DataFrame, optional
        The pilot's predictors, which show how covariates vary.
    """

    precision: pd.DataFrame
    prior: Prior
    intercept: bool = False
    coding: Coding | None = None
    from_pilot: bool = False
    warnings: tuple[str, ...] = ()
    log_ratio: str | None = None
    pseudocount: float | None = None
    settings: pd.DataFrame | None = None

    def __post_init__(self) -> None:
        check_fields(self)

    @classmethod
    def from_draws(
        cls, draws: pd.DataFrame, coding: Coding, responses: list[str], intercept: bool, prior: Prior | None = None
    ) -> "Guess":
        """The posterior means of a fit, and its uncertainty about the direct effects, for what `prior` leaves out."""
        prior, predictors, k = prior or Prior(), coding.predictors, len(responses)
        if not predictors:
            raise InputError("the fit has no predictor, so there is nothing to design", "Fit it with --predictors")
        omega = unvech(draws[precision_names(responses)].mean().to_numpy(), k)
        guess = cls(pd.DataFrame(omega, responses, responses), prior, intercept, coding)
        if prior.direct_effects is not None or prior.kind in ("flat", "wishart"):
            return guess
        names = effect_names(predictors, responses)
        entries = draws[names].to_numpy()
        fixed = np.ptp(entries, axis=0) == 0
        means = np.where(fixed, entries[0], entries.mean(axis=0))
        if prior.kind != "mgig" and (zeros := [names[entry] for entry in np.flatnonzero(fixed & (means == 0))]):
            prior = replace(prior, zeros=[*zeros, *(prior.zeros or ())])
        mean, errors = means.reshape(k, -1).T, entries - means
        prior = replace(prior, direct_effects=pd.DataFrame(mean, predictors, responses)).resolved("mgig")
        if prior.has_uncertainty:
            advice = "The pilot's estimates of the effects are used with your uncertainty in place of the pilot's."
            return replace(guess, prior=prior, warnings=(f"{advice} If yours is smaller, the gain is overstated.",))
        with solvable():
            if prior.kind == "mgig":
                scale = _effect_scale(mean, errors.reshape(len(errors), k, -1).mT, inverse(cholesky(omega)))
                prior = replace(prior, effect_scale=pd.DataFrame(scale, predictors, predictors))
            else:
                check_size(len(predictors) + intercept, k, MOST_UNKNOWNS)
                prior = replace(prior, effect_covariance=pd.DataFrame(_effect_covariance(errors), names, names))
        return replace(guess, prior=prior, from_pilot=True)


def _effect_scale(mean: np.ndarray, errors: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """Lambda such that Omega (x) Lambda stands for the spread of draws of B - `mean`, allowing for Omega's uncertainty.

    The posterior's Q^-1 would not do: it is the spread given Omega, and strong effects vary mostly with Omega.
    Lambda = E[(B - B0) Sigma (B - B0)'] / k is right on average over directions. It is then widened to cover the one
    that a design leans on most, the effects' overall size tr(B0' Lambda^-1 B Sigma), whose variance can be double.
    """
    scale = symmetrized(np.tensordot(errors @ sigma, errors, axes=([0, 2], [0, 2]))) / (len(errors) * len(sigma))
    direction = solve(cholesky(scale), mean) @ sigma
    sizes = errors.mT.reshape(len(errors), -1) @ vec(direction)
    return scale * max(1.0, float(sizes.var() / np.vdot(direction, mean)))


def _effect_covariance(errors: np.ndarray) -> np.ndarray:
    """The draws' covariance, with the divisor that leaves its inverse unbiased."""
    count, size = errors.shape
    if count < 2 * size + 4:
        cause = f"the fit's {count:,} draws are too few for the covariance of {size:,} effects"
        raise InputError(cause, f"Fit again with --ess {2 * size + 4}")
    return errors.T @ errors / (count - size - 2)
