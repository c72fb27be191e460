"""Symmetric matrices: vech and its calculus, and thin calls to LAPACK, whose wrappers cost more than small solves.

vec stacks columns; vech takes (1,1), (1,2), (2,2), (1,3), ...; the duplication matrix has Dk vech(H) = vec(H).
"""

from functools import lru_cache

import numpy as np
from scipy.linalg import lapack


@lru_cache(maxsize=8)
def pairs(k: int) -> tuple[np.ndarray, np.ndarray]:
    """The indices i <= j of vech's entries."""
    later, earlier = np.tril_indices(k)
    return earlier, later


def vec(matrix: np.ndarray) -> np.ndarray:
    return matrix.T.ravel()


def unvec(vector: np.ndarray, k: int) -> np.ndarray:
    return vector.reshape(k, -1).T


def vech(matrices: np.ndarray) -> np.ndarray:
    i, j = pairs(matrices.shape[-1])
    return matrices[..., i, j]


def unvech(vectors: np.ndarray, k: int) -> np.ndarray:
    i, j = pairs(k)
    matrices = np.empty((*vectors.shape[:-1], k, k))
    matrices[..., i, j] = matrices[..., j, i] = vectors
    return matrices


@lru_cache(maxsize=8)
def multiplicity(k: int) -> np.ndarray:
    """How often each entry of vech stands in the matrix, so that Dk' vec(H) = multiplicity * vech(H)."""
    return np.where(np.equal(*pairs(k)), 1.0, 2.0)


def kronecker_form(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Dk' (left (x) right) Dk for symmetric k x k matrices, without the Kronecker product."""
    i, j = pairs(len(left))
    half = multiplicity(len(left)) / 2
    form = sum(left[a][:, c] * right[b][:, d] for a, b in ((i, j), (j, i)) for c, d in ((i, j), (j, i)))
    return form * half * half[:, None]


def cholesky(matrix: np.ndarray) -> np.ndarray:
    """The lower factor C of A = C C'. Raises LinAlgError unless A is positive definite."""
    factor, failed = lapack.dpotrf(matrix, lower=True)
    if failed:
        raise np.linalg.LinAlgError("a matrix is not positive definite")
    return factor


def solve(chol: np.ndarray, right: np.ndarray) -> np.ndarray:
    """A^-1 right, from A's factor."""
    return lapack.dpotrs(chol, right, lower=True)[0] if len(chol) else right


def inverse_root(chol: np.ndarray) -> np.ndarray:
    """C^-T, a square root of A^-1."""
    return lapack.dtrtri(chol, lower=True)[0].T if len(chol) else chol


def inverse(chol: np.ndarray) -> np.ndarray:
    """A^-1, from A's factor."""
    root = inverse_root(chol)
    return root @ root.T


def diagonalize(matrix: np.ndarray, metric: np.ndarray, product: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """V and d, ascending, with V' B V = I and A V = B V diag(d) or, with `product`, A B V = V diag(d).

    A is positive semidefinite. Raises LinAlgError unless B, the `metric`, is positive definite.
    """
    values, vectors, failed = lapack.dsygvd(matrix, metric, itype=2 if product else 1)
    if failed:
        raise np.linalg.LinAlgError("a matrix is not positive definite")
    return vectors, np.maximum(values, 0)


def log_det(chol: np.ndarray) -> float:
    return 2 * float(np.log(chol.diagonal()).sum())
