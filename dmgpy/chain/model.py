"""The chain graph in plain arrays: its data, its priors and its conjugate posteriors.

A row of k responses is y ~ N(Sigma B' x, Sigma), given p predictors x. B (p x k) holds the direct effects,
B Sigma the marginal effects, and Omega = Sigma^-1 the network. After Shen and Solis-Lemus (arXiv:2107.01306).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.linalg import lstsq

from dmgpy.chain.matrices import cholesky, solve
from dmgpy.chain.mgig.distribution import Mgig
from dmgpy.covariance.matrices import symmetrized

Kind = Literal["flat", "wishart", "mgig", "independent"]
RANK_TOLERANCE = 1e-10
MOST_COLUMNS = 1000
"""The limit on predictors, and on responses."""


@dataclass(frozen=True)
class Regression:
    """The sufficient statistics of n rows: G = X'X, least-squares slopes of Y on X, the residual scatter and rank X."""

    n: int
    gram: np.ndarray
    slopes: np.ndarray
    scatter: np.ndarray
    rank: int

    @classmethod
    def of_rows(cls, x: np.ndarray, y: np.ndarray) -> "Regression":
        norms = np.linalg.norm(x, axis=0)
        norms[norms == 0] = 1
        slopes, _, rank, _ = lstsq(x / norms, y, RANK_TOLERANCE, check_finite=False, lapack_driver="gelsy")
        slopes /= norms[:, None]
        residuals = y - x @ slopes
        return cls(len(x), x.T @ x, slopes, residuals.T @ residuals, int(rank))

    @classmethod
    def of_products(cls, n: int, xx: np.ndarray, xy: np.ndarray, yy: np.ndarray) -> "Regression":
        """From X'X, X'Y and Y'Y, which suits well-scaled data only."""
        slopes, _, rank, _ = lstsq(xx, xy, RANK_TOLERANCE, check_finite=False, lapack_driver="gelsy")
        return cls(n, xx, slopes, symmetrized(yy - xy.T @ slopes), int(rank))


@dataclass(frozen=True)
class Hyperparameters:
    """One of the four priors. B0 is `mean`, and `precision` is L = Lambda^-1, which is 0 for an intercept.

    flat         constant in (B, Omega)
    wishart      Omega ~ Wishart(df, Phi^-1),   vec B ~ N(vec(B0 Omega), Omega (x) Lambda)
    mgig         Omega ~ MGIG(df, Psi, Phi),    vec B ~ N(vec B0, Omega (x) Lambda)
    independent  Omega ~ MGIG(df, Psi, Phi); the entries of vec B listed in `free` are normal about B0's, with
                 `precision` as their precision matrix, and the others equal B0's
    """

    kind: Kind
    df: float
    phi: np.ndarray
    psi: np.ndarray
    mean: np.ndarray
    precision: np.ndarray
    free: np.ndarray | None = None

    def curvature(self, n: int) -> float:
        """c, the power of |Omega| in the joint posterior of n rows. A mode needs c > 0."""
        p, k = self.mean.shape
        twice = {
            "flat": n,
            "wishart": self.df + n - k - p - 1,
            "mgig": 2 * self.df + n - k - p - 1,
            "independent": 2 * self.df + n - k - 1,
        }
        return twice[self.kind] / 2


@dataclass(frozen=True)
class ConjugatePosterior:
    """The posterior under the flat, Wishart and MGIG priors.

    Omega ~ `marginal`, and vec B | Omega ~ N(vec(Theta Omega + K), Omega (x) Q^-1), where Q = G + L = chol_q chol_q',
    Theta is `slopes` and K is `offset`.
    """

    c: float
    marginal: Mgig
    slopes: np.ndarray
    offset: np.ndarray
    chol_q: np.ndarray

    @classmethod
    def of(cls, prior: Hyperparameters, data: Regression) -> "ConjugatePosterior":
        p, k = prior.mean.shape
        c, chol_q = prior.curvature(data.n), cholesky(data.gram + prior.precision)
        guess = prior.mean if prior.kind == "wishart" else 0
        shrinkage = solve(chol_q, prior.precision @ (guess - data.slopes))
        slopes = data.slopes + shrinkage
        phi = prior.phi + data.scatter + shrinkage.T @ data.gram @ shrinkage
        phi += (slopes - guess).T @ prior.precision @ (slopes - guess)
        offset, gain = information_gain(prior, data.gram, chol_q)
        return cls(c, Mgig(c + (k + p + 1) / 2, prior.psi + gain, symmetrized(phi)), slopes, offset, chol_q)

    @cached_property
    def mode(self) -> tuple[np.ndarray, np.ndarray]:
        """The joint mode of Omega and B."""
        omega = self.marginal.mode(self.c)
        return omega, self.slopes @ omega + self.offset

    @property
    def marginal_mode(self) -> np.ndarray:
        """The mode of Omega with B integrated out."""
        return self.marginal.mode(self.c + len(self.slopes) / 2)


def information_gain(prior: Hyperparameters, gram: np.ndarray, chol_q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """K = Q^-1 L B0 and sym(K' G B0), which a design adds to Psi. Both are 0 unless the prior is MGIG.

    The gain equals B0' (L - L Q^-1 L) B0, but does not cancel when Lambda is tiny.
    """
    if prior.kind != "mgig":
        return np.zeros_like(prior.mean), np.zeros_like(prior.psi)
    offset = solve(chol_q, prior.precision @ prior.mean)
    return offset, symmetrized(offset.T @ (gram @ prior.mean))
