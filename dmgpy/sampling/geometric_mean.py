"""The Gaussian that matches a density's draws and its gradients at them."""

import numpy as np


def geometric_mean_root(draw_scatter: np.ndarray, gradient_scatter: np.ndarray, least: float) -> np.ndarray:
    """R such that R'R is the geometric mean of `draw_scatter` and the inverse of `gradient_scatter`.

    On a Gaussian their sampling errors cancel, so few draws are enough. The eigenvalues of their product are taken to
    be at least `least`.
    """
    chol = np.linalg.cholesky(draw_scatter)
    ratios, rotation = np.linalg.eigh(chol.T @ gradient_scatter @ chol)
    return (chol @ rotation / ratios.clip(least) ** 0.25).T
