"""The Gaussian that matches a density's draws and its gradients at them."""

import numpy as np


def geometric_mean_root(wide: np.ndarray, steep: np.ndarray, least: float) -> np.ndarray:
    """R such that R'R is the geometric mean of `wide`, the draws' scatter, and the inverse of `steep`, the gradients'.

    On a Gaussian their sampling errors cancel, so few draws are enough. The eigenvalues of their product are taken to
    be at least `least`.
    """
    chol = np.linalg.cholesky(wide)
    ratios, turn = np.linalg.eigh(chol.T @ steep @ chol)
    return (chol @ turn / ratios.clip(least) ** 0.25).T
