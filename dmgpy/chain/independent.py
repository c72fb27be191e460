"""The posterior under the independent prior, which is log-concave but has no closed form."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dmgpy.chain.laplace import DenseLaplace, effects_factor
from dmgpy.chain.matrices import cholesky, inverse, inverse_root, log_det, multiplicity, solve, unvec, unvech, vec, vech
from dmgpy.chain.mgig.distribution import Mgig
from dmgpy.chain.model import Hyperparameters, Regression
from dmgpy.covariance.matrices import symmetrized
from dmgpy.errors import InputError

MOST_UNKNOWNS = 4000
"""The limit on p k + k (k+1)/2 for one Laplace precision: about 50 predictors and 50 responses."""
MOST_UNKNOWNS_ITERATED = 1500
"""The same limit for sampling and for design search, which need thousands of steps: about 30 of each."""
MOST_NEWTON_STEPS = 200
DIFFERENCE = 0.05
"""The step of finite differences, in posterior standard deviations."""


def check_size(p: int, k: int, limit: int) -> None:
    if (size := p * k + k * (k + 1) // 2) > limit:
        cause = (
            f"{p} predictors and {k} responses make {size:,} unknowns, and the independent prior's limit is {limit:,}"
        )
        raise InputError(cause, "Use the mgig prior, which needs no dense matrix, or fewer columns")


@dataclass(frozen=True)
class IndependentPosterior:
    """The log density c log|Omega| - tr(Omega (Phi + S + E'G E) + Psi Sigma)/2 - e' Lv e / 2.

    S is the residual scatter, E is B Sigma less the least-squares slopes, and e holds the free entries of B - B0.
    """

    prior: Hyperparameters
    data: Regression
    c: float

    @cached_property
    def _scatter(self) -> np.ndarray:
        return self.prior.phi + self.data.scatter

    @cached_property
    def _free_mean(self) -> np.ndarray:
        return vec(self.prior.mean)[self.prior.free]

    def effects(self, free: np.ndarray) -> np.ndarray:
        """B, from its free entries."""
        entries = self.prior.mean.T.flatten()
        entries[self.prior.free] = free
        return unvec(entries, len(self._scatter))

    def log_density(self, omega: np.ndarray, free: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Its value, and its gradients in vech Omega and in the free effects. Raises LinAlgError outside the cone."""
        chol = cholesky(omega)
        sigma = inverse(chol)
        marginal = self.effects(free) @ sigma
        error, shift = marginal - self.data.slopes, free - self._free_mean
        weighted, prior_term = self.data.gram @ error, self.prior.precision @ shift
        traces = np.vdot(omega, self._scatter + error.T @ weighted) + np.vdot(self.prior.psi, sigma)
        value = self.c * log_det(chol) - (traces + shift @ prior_term) / 2
        twice = sigma @ self.prior.psi @ sigma - self._scatter + symmetrized(weighted.T @ (marginal + self.data.slopes))
        in_omega = multiplicity(len(omega)) * vech(self.c * sigma + twice / 2)
        return float(value), in_omega, -vec(weighted)[self.prior.free] - prior_term

    def effects_given(self, omega: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean of the free effects given Omega, and the Cholesky factor of their precision."""
        sigma = inverse(cholesky(omega))
        chol = effects_factor(self.prior, sigma, self.data.gram)
        linear_term = vec(self.data.gram @ (self.data.slopes - self.prior.mean @ sigma))[self.prior.free]
        return self._free_mean + solve(chol, linear_term), chol

    def omega_given(self, effects: np.ndarray) -> Mgig:
        gram, slopes = self.data.gram, self.data.slopes
        psi, phi = self.prior.psi + effects.T @ gram @ effects, self._scatter + slopes.T @ gram @ slopes
        return Mgig(self.c + (len(phi) + 1) / 2, psi, phi)

    def laplace(self, omega: np.ndarray, effects: np.ndarray) -> DenseLaplace:
        return DenseLaplace(self.prior, self.c, omega, effects, self.data.gram)

    @cached_property
    def mode(self) -> tuple[np.ndarray, np.ndarray]:
        """The joint mode of Omega and B, by damped Newton steps on the density with B profiled out.

        The search starts from the better of two modes: with B held at B0, and with B left wholly to the data.
        """
        starts = [self.omega_given(self.prior.mean).mode(self.c), 2 * self.c * inverse(cholesky(self._scatter))]
        omega = max(starts, key=lambda start: self._profile(start)[0])
        value, gradient, free = self._profile(omega)
        for _ in range(MOST_NEWTON_STEPS):
            direction = solve(self.laplace(omega, self.effects(free)).chol, gradient)
            decrement, change = direction @ gradient, unvech(direction, len(omega))
            # Near the mode the full step is right, and the rise is too small to see.
            slack = 1e-9 * (1 + abs(value)) if decrement < 1e-4 else 0
            for halvings in range(40):
                trial = self._profile(moved := omega + change / 2**halvings)
                if trial[0] > value - slack:
                    omega, (value, gradient, free) = moved, trial
                    break
            if decrement < 1e-9:
                return omega, self.effects(free)
        raise np.linalg.LinAlgError("Newton's method found no mode")

    def _profile(self, omega: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        try:
            free = self.effects_given(omega)[0]
        except np.linalg.LinAlgError:
            return -math.inf, np.empty(0), np.empty(0)
        return *self.log_density(omega, free)[:2], free

    def near_mean(self) -> "IndependentPosterior":
        """This density with c raised by (k + 1 + q)/2, which moves its mode close to the posterior mean.

        q = tr(I - Hb^-1 Lv)/k counts the predictors whose effects the data decide. The match is exact when the
        posterior of Omega is a Wishart.
        """
        omega = self.mode[0]
        chol, k = self.effects_given(omega)[1], len(omega)
        n_determined = (len(chol) - float(np.vdot(inverse(chol), self.prior.precision))) / k
        return replace(self, c=self.c + (k + 1 + n_determined) / 2)

    def laplace_root(self) -> np.ndarray:
        """A matrix R whose R R' is the Laplace covariance of (vech Omega, the free effects) at the mode."""
        local = self.laplace(*self.mode)
        omega_root, effects_root = inverse_root(local.chol), inverse_root(local.chol_effects)
        return np.block(
            [[omega_root, np.zeros(local.regression.T.shape)], [local.regression @ omega_root, effects_root]]
        )

    def approximate_mean(self) -> np.ndarray:
        """E Omega, by one Newton step on E[gradient] = 0 from the mode of `near_mean`, with that density's curvature.

        The gradient's mean exceeds its value there by half of its second differences along the columns of R.
        """
        near = self.near_mean()
        (omega, effects), root, size = near.mode, near.laplace_root(), len(vech(near.mode[0]))
        centre = np.concatenate([vech(omega), vec(effects)[self.prior.free]])

        def gradient(density: IndependentPosterior, position: np.ndarray) -> np.ndarray:
            return np.concatenate(density.log_density(unvech(position[:size], len(omega)), position[size:])[1:])

        moved = np.mean([gradient(near, centre + step) for step in DIFFERENCE * np.vstack([root.T, -root.T])], axis=0)
        mean = gradient(self, centre) + len(root) * (moved - gradient(near, centre)) / DIFFERENCE**2
        return omega + unvech(root[:size] @ (root.T @ mean), len(omega))
