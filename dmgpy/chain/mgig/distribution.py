"""The matrix generalised inverse Gaussian distribution, of which the Wishart is a case."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import digamma, multigammaln

from dmgpy.chain.matrices import cholesky, diagonalize, inverse, inverse_root, log_det
from dmgpy.covariance.matrices import bartlett

WARM_UP_SWEEPS = 20


@dataclass(frozen=True)
class Moments:
    """E Omega, E Omega^-1 and E log|Omega|."""

    mean: np.ndarray
    mean_inverse: np.ndarray
    mean_log_det: float


@dataclass(frozen=True)
class Mgig:
    """The distribution with density proportional to |Omega|^(nu - (k+1)/2) exp(-tr(Phi Omega + Psi Omega^-1)/2).

    With Psi = 0 it is the Wishart with 2 nu degrees of freedom and scale Phi^-1.
    """

    nu: float
    psi: np.ndarray
    phi: np.ndarray

    @property
    def is_wishart(self) -> bool:
        return not self.psi.any()

    @cached_property
    def _chol(self) -> np.ndarray:
        return cholesky(self.phi)

    @cached_property
    def basis(self) -> tuple[np.ndarray, np.ndarray]:
        """F and d, ascending, such that F^-1 Omega F^-T ~ MGIG(nu, diag(d), I)."""
        if self.is_wishart:
            return inverse_root(self._chol), np.zeros(len(self.phi))
        return diagonalize(self.psi, self.phi, product=True)

    def mode(self, c: float) -> np.ndarray:
        """The positive definite root of Omega Phi Omega - 2c Omega = Psi: the mode when c = nu - (k+1)/2."""
        f, d = self.basis
        root = f * np.sqrt(c + np.sqrt(c * c + d))
        return root @ root.T

    def approximate_mean(self) -> np.ndarray:
        """E Omega = 2 nu Phi^-1 + Phi^-1 Psi E Omega^-1, with E Omega^-1 from Laplace's method for the constant.

        In the `basis` it is diagonal: nu + s_i + d_i h_i / (2 s_i), with s and h as in `_laplace_expansion`.
        """
        f, d = self.basis
        s = np.sqrt(self.nu**2 + d)
        h = 1 / (2 * s) + (1 / (s + s[:, None])).sum(axis=1)
        return f * (self.nu + s + d * h / (2 * s)) @ f.T

    def start(self, rng: np.random.Generator) -> np.ndarray:
        """A state for `roots`, warmed up from a dispersed point."""
        k = len(self.phi)
        unit = np.eye(k) + np.tril(rng.standard_normal((k, k)), -1) / math.sqrt(k + abs(self.nu))
        self.roots(rng, unit, 1, WARM_UP_SWEEPS)
        return unit

    def roots(self, rng: np.random.Generator, state: np.ndarray, n_draws: int, step: int = 1) -> np.ndarray:
        """Matrices R whose R R' are a Markov chain that targets it, from `state`, which moves along."""
        from dmgpy.chain.mgig.sweep import sweeps  # numba is slow to import, and only sampling needs it

        f, d = self.basis
        return f @ sweeps(rng, self.nu, d, state, n_draws, step)

    def move(self, rng: np.random.Generator, omega: np.ndarray) -> np.ndarray:
        """One sweep from Omega."""
        back = self.basis[0].T @ self.phi
        chol = cholesky(back @ omega @ back.T)
        root = self.roots(rng, np.ascontiguousarray(chol / chol.diagonal()), 1)[0]
        return root @ root.T

    def wishart_roots(self, normals: np.random.Generator, gammas: np.random.Generator, n_draws: int) -> np.ndarray:
        """Matrices R whose R R' are independent draws when Psi = 0 (Bartlett), however the calls are batched."""
        return inverse_root(self._chol) @ bartlett(normals, gammas, 2 * self.nu, len(self.phi), n_draws)

    @cached_property
    def log_constant(self) -> float:
        """The log of the density's integral, for nu > (k-1)/2: exact for a Wishart, and otherwise approximate."""
        k = len(self.phi)
        wishart = self.nu * (k * math.log(2) - log_det(self._chol)) + multigammaln(self.nu, k)
        if self.is_wishart:
            return wishart
        return wishart + _laplace_expansion(self.nu, self.basis[1]) - _laplace_expansion(self.nu, np.zeros(k))

    def wishart_moments(self) -> Moments:
        """The moments at Psi = 0, which serve while tr(Phi Psi) / (2 nu - k - 1) is under 0.01."""
        k = len(self.phi)
        mean_log_det = k * math.log(2) - log_det(self._chol) + digamma(self.nu - np.arange(k) / 2).sum()
        return Moments(2 * self.nu * inverse(self._chol), self.phi / (2 * self.nu - k - 1), mean_log_det)


def divergence(first: Mgig, second: Mgig, moments: Moments) -> float:
    """KL(first || second), given the moments of the first distribution."""
    constants = second.log_constant - first.log_constant
    traces = np.vdot(second.phi - first.phi, moments.mean) + np.vdot(second.psi - first.psi, moments.mean_inverse)
    return float(constants + (first.nu - second.nu) * moments.mean_log_det + traces / 2)


def stein_loss(truth: np.ndarray, estimate: np.ndarray) -> float:
    """tr(Omega Estimate^-1) - log|Omega Estimate^-1| - k."""
    chol = cholesky(estimate)
    return float(np.vdot(truth, inverse(chol)) - log_det(cholesky(truth)) + log_det(chol) - len(truth))


def _laplace_expansion(nu: float, d: np.ndarray) -> float:
    """The terms that depend on d in a second-order Laplace expansion of MGIG(nu, diag(d), I)'s log integral."""
    s = np.sqrt(nu * nu + d)
    g = 1 / (s + s[:, None])
    e = g.diagonal()
    h, b = e + g.sum(axis=1), (g * g).sum(axis=1)
    first_order = (nu * np.log(nu + s) - s).sum() + (np.log(g).sum() + np.log(e).sum()) / 4
    volume = (len(d) * h - 2 * e).sum() / 24
    quartic = s @ (h * h + g @ h + e * h + b + 3 * e * e) / 24
    cubic = nu * nu * (np.vdot(g @ g, g) + e @ (3 * h * h + 3 * b + 4 * e * e)) / 12
    return float(first_order + volume - quartic + cubic)
