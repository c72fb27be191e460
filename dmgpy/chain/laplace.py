"""P, the Laplace precision of vech Omega with B integrated out, and the design criteria built on it.

D = log det P and E = P's smallest eigenvalue should be large. A = tr P^-1 should be small, and so should
S = tr(Dk'(Sigma (x) Sigma)Dk P^-1)/2, the expected Stein loss to second order.
"""

import math
from functools import cached_property
from typing import Literal, Protocol

import numpy as np
from scipy.linalg import eigh, lapack, null_space

from dmgpy.chain.matrices import (
    cholesky,
    diagonalize,
    inverse,
    inverse_root,
    kronecker_form,
    log_det,
    multiplicity,
    pairs,
    solve,
    unvech,
    vech,
)
from dmgpy.chain.model import Hyperparameters, information_gain
from dmgpy.covariance.matrices import standardized, symmetrized

Criterion = Literal["S", "D", "A", "E"]
CRITERIA: tuple[Criterion, ...] = ("S", "D", "A", "E")
MOST_FOR_DENSE_EIGENVALUES = 12


class Laplace(Protocol):
    def value(self, criterion: Criterion) -> float: ...

    def gradient(self, criterion: Criterion) -> np.ndarray:
        """The criterion's derivative in G = X'X (for E at a tie, a supergradient)."""

    def matrix(self) -> np.ndarray:
        """P itself."""

    def variances(self) -> np.ndarray:
        """The diagonal of P^-1, laid out as Omega is."""


def laplace(prior: Hyperparameters, omega: np.ndarray, effects: np.ndarray, gram: np.ndarray, n: int) -> Laplace:
    """P for n rows with X'X = `gram`, at the given Omega and B. Only the independent prior looks at B."""
    c = prior.curvature(n)
    if prior.kind == "independent":
        return DenseLaplace(prior, c, omega, effects, gram)
    if prior.kind != "mgig":
        return SpectralLaplace(c, omega, prior.psi, np.zeros_like(prior.mean))
    offset, gain = information_gain(prior, gram, cholesky(gram + prior.precision))
    return SpectralLaplace(c, omega, prior.psi + gain, offset)


def information_bound(prior: Hyperparameters, omega: np.ndarray, effects: np.ndarray, n: int) -> dict[Criterion, float]:
    """The criteria's limits for n rows as every eigenvalue of G grows. No design passes them."""
    c = prior.curvature(n)
    if prior.kind == "independent":
        return _dense_bound(prior, c, omega, effects)
    gain = prior.mean.T @ prior.precision @ prior.mean if prior.kind == "mgig" else 0
    limit = SpectralLaplace(c, omega, prior.psi + gain, prior.mean)
    return {criterion: limit.value(criterion) for criterion in CRITERIA}


def base_precision(c: float, sigma: np.ndarray, m: np.ndarray) -> np.ndarray:
    """Dk' [Sigma (x) (c Sigma + Sigma M Sigma)] Dk."""
    return kronecker_form(sigma, c * sigma + sigma @ m @ sigma)


class SpectralLaplace:
    """P = Dk' [Sigma (x) (c Sigma + Sigma M Sigma)] Dk, the form under the conjugate priors, in O(k^3).

    Let V' Omega V = I and V' M V = diag(m), and put W = Omega V. A change W Z W' in Omega makes P
    diagonal: Var Z_ii = r_ii and Var Z_ij = r_ij / 2, where r_ij = 1 / (c + (m_i + m_j)/2). A derivative Gam in M
    is K Gam K' in G, with K the `offset`.
    """

    def __init__(self, c: float, omega: np.ndarray, m: np.ndarray, offset: np.ndarray) -> None:
        self.c, self.omega, self.m, self.offset, self.k = c, omega, m, offset, len(omega)
        self.v, spectrum = diagonalize(m, omega)
        self.r = 1 / (c + (spectrum + spectrum[:, None]) / 2)

    @cached_property
    def w(self) -> np.ndarray:
        return self.omega @ self.v

    def value(self, criterion: Criterion) -> float:
        k, r = self.k, self.r
        if criterion == "D":
            log_r = (np.log(r).sum() + np.log(r.diagonal()).sum()) / 2
            return float(k * (k - 1) / 2 * math.log(2) - (k + 1) * log_det(cholesky(self.omega)) - log_r)
        if criterion == "S":
            return float(r.sum() + r.trace()) / 4
        if criterion == "A":
            inner, squares = self.w.T @ self.w, self.w**2
            lengths = inner.diagonal()
            return float(np.vdot(r, np.outer(lengths, lengths) + inner**2 + 2 * squares.T @ squares)) / 4
        return 1 / self._largest_variance[0]

    def gradient(self, criterion: Criterion) -> np.ndarray:
        r, rotated = self.r, self.offset @ self.v
        if criterion == "D":
            return rotated * (r.diagonal() + r.sum(axis=1)) @ rotated.T / 2
        if criterion == "S":
            return -rotated * (r.diagonal() ** 2 + (r * r).sum(axis=1)) @ rotated.T / 4
        if criterion == "A":
            inner = self.w.T @ self.w
            middle = (inner * r) @ (inner * r) + inner * (r * inner.diagonal() @ r)
            for f in self._r_factors:  # sum_aj W_ai W_al W_aj^2 r_ij r_jl
                middle += 2 * (self.w * f).T @ (self.w * (self.w**2 * f @ r))
            return -rotated @ middle @ rotated.T / 4
        # Sigma H Sigma H Sigma, with vech H the unit eigenvector
        half = rotated @ (self.v.T @ unvech(self._largest_variance[1], self.k) @ self.v)
        return half @ half.T

    def matrix(self) -> np.ndarray:
        return base_precision(self.c, self.v @ self.v.T, self.m)

    def variances(self) -> np.ndarray:
        """Var Omega_ab = sum_ij r_ij (W_ai^2 W_bj^2 + W_ai W_bi W_aj W_bj) / 2."""
        squares = self.w**2
        return (squares @ self.r @ squares.T + sum((self.w * f @ self.w.T) ** 2 for f in self._r_factors)) / 2

    @cached_property
    def _r_factors(self) -> np.ndarray:
        """Rows f with r = sum f f', to rounding. A Cauchy matrix needs few, so sums over four indices cost O(k^3)."""
        chol, order, rank, _ = lapack.dpstrf(standardized(self.r)[0])
        return np.triu(chol[:rank])[:, np.argsort(order)] * np.sqrt(self.r.diagonal())

    def _covariance_times(self, vectors: np.ndarray) -> np.ndarray:
        spread = unvech(vectors / multiplicity(self.k), self.k)
        return vech(self.w @ (self.w.T @ spread @ self.w * self.r) @ self.w.T)

    @cached_property
    def _largest_variance(self) -> tuple[float, np.ndarray]:
        """The largest eigenvalue of P^-1 and its unit eigenvector."""
        size = len(multiplicity(self.k))
        if self.k <= MOST_FOR_DENSE_EIGENVALUES:
            return _largest_eigenpair(self._covariance_times(np.eye(size)))
        from scipy.sparse.linalg import LinearOperator, eigsh

        start = vech(np.eye(self.k))  # the eigenvector is a positive semidefinite matrix, so it has a share in this
        unit = np.abs(self._covariance_times(start)).max()  # ARPACK's tolerance is absolute for tiny eigenvalues
        operator = LinearOperator((size, size), lambda vector: self._covariance_times(vector) / unit, dtype=float)
        values, vectors = eigsh(operator, 1, which="LA", v0=start, tol=1e-9, ncv=40)
        return float(values[0] * unit), vectors[:, 0]


class DenseLaplace:
    """P under the independent prior, which has no diagonal form: the base precision at M = Psi, plus Kv' A Jv.

    A = Sigma (x) G. Jv = (I (x) B Sigma) Dk is how vec B must follow vech Omega to hold the marginal effects fixed,
    and Kv is the part of that which the prior stops: Hb^-1 Lv Jv when every effect is free, with Hb = A + Lv.
    """

    def __init__(
        self, prior: Hyperparameters, c: float, omega: np.ndarray, effects: np.ndarray, gram: np.ndarray
    ) -> None:
        self.sigma = inverse(cholesky(omega))
        free, jv = prior.free, _effects_jacobian(effects @ self.sigma)
        self.chol_effects = effects_factor(prior, self.sigma, gram)
        self.kv = jv.copy()
        self.kv[free] = 0
        right = prior.precision @ jv[free] - _kronecker_times(self.sigma, gram, self.kv)[free]
        self.kv[free] = solve(self.chol_effects, right)
        self.regression = (jv - self.kv)[free]
        """How the free effects' conditional mean follows vech Omega."""
        design_term = self.kv.T @ _kronecker_times(self.sigma, gram, jv)
        self.precision = base_precision(c, self.sigma, prior.psi) + symmetrized(design_term)
        self.chol = cholesky(self.precision)

    @cached_property
    def _covariance(self) -> np.ndarray:
        return inverse(self.chol)

    def value(self, criterion: Criterion) -> float:
        return log_det(self.chol) if criterion == "D" else _from_covariance(criterion, self._covariance, self.sigma)

    def gradient(self, criterion: Criterion) -> np.ndarray:
        """sum_ab Sigma_ab [Kv Gp Kv']_ab over p x p blocks, where Gp is the derivative in P."""
        if criterion == "E":
            left = right = self.kv @ _largest_eigenpair(self._covariance)[1][:, None]
        else:
            right = self.kv @ self._covariance
            if criterion == "S":
                left = -right @ kronecker_form(self.sigma, self.sigma) / 2
            else:
                left = self.kv if criterion == "D" else -right
        k, p = len(self.sigma), len(self.kv) // len(self.sigma)
        mixed = (self.sigma @ right.reshape(k, -1)).reshape(k, p, -1)
        return symmetrized(np.sum(left.reshape(k, p, -1) @ mixed.mT, axis=0))

    def matrix(self) -> np.ndarray:
        return self.precision

    def variances(self) -> np.ndarray:
        return unvech(self._covariance.diagonal(), len(self.sigma))


def effects_factor(prior: Hyperparameters, sigma: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """The Cholesky factor of Hb = Sigma (x) G + Lv, the precision of the free effects given Omega."""
    assert prior.free is not None
    response, predictor = np.divmod(prior.free, len(gram))
    precision = sigma.take(response, 1)[response]
    precision *= gram.take(predictor, 1)[predictor]
    precision += prior.precision
    return cholesky(precision.T)


def _effects_jacobian(marginal: np.ndarray) -> np.ndarray:
    """(I (x) B Sigma) Dk."""
    p, k = marginal.shape
    i, j = pairs(k)
    jv = np.zeros((k, p, len(i)))
    jv[j, :, np.arange(len(i))] = marginal[:, i].T
    jv[i, :, np.arange(len(i))] = marginal[:, j].T
    return jv.reshape(k * p, -1)


def _kronecker_times(sigma: np.ndarray, gram: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """(Sigma (x) G) columns."""
    k = len(sigma)
    return (sigma @ (gram @ columns.reshape(k, len(gram), -1)).reshape(k, -1)).reshape(columns.shape)


def _largest_eigenpair(matrix: np.ndarray) -> tuple[float, np.ndarray]:
    values, vectors = eigh(matrix, subset_by_index=[len(matrix) - 1] * 2, check_finite=False)
    if not len(values):  # LAPACK's search for one eigenvalue can come back empty at a tie
        values, vectors = np.linalg.eigh(matrix)
    return float(values[-1]), vectors[:, -1]


def _from_covariance(criterion: Criterion, covariance: np.ndarray, sigma: np.ndarray) -> float:
    if criterion == "A":
        return float(covariance.trace())
    if criterion == "S":
        return float(np.vdot(kronecker_form(sigma, sigma), covariance)) / 2
    return 1 / _largest_eigenpair(covariance)[0] if covariance.any() else math.inf


def _dense_bound(prior: Hyperparameters, c: float, omega: np.ndarray, effects: np.ndarray) -> dict[Criterion, float]:
    """The design term tends to Jv' Lv Jv, and to infinity in the directions that move an effect known exactly."""
    assert prior.free is not None
    sigma = inverse(cholesky(omega))
    jv = _effects_jacobian(effects @ sigma)
    chol = cholesky(base_precision(c, sigma, prior.psi) + jv[prior.free].T @ prior.precision @ jv[prior.free])
    root = inverse_root(chol)
    pinned = np.delete(jv, prior.free, axis=0) @ root
    pinned = pinned[pinned.any(axis=1)]
    if len(pinned):
        root = root @ null_space(pinned / np.linalg.norm(pinned, axis=1, keepdims=True), rcond=1e-10)
    covariance, d = root @ root.T, math.inf if len(pinned) else log_det(chol)
    return {name: d if name == "D" else _from_covariance(name, covariance, sigma) for name in CRITERIA}
