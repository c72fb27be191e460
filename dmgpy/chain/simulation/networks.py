"""The precision matrices of the simulation study."""

import numpy as np

from dmgpy.covariance.matrices import symmetrized
from dmgpy.errors import InputError, listing

MODELS = ("ar1", "ar2", "block", "star", "circle", "full")


def network(model: str, k: int) -> np.ndarray:
    """Omega for k responses. "block1" is "block" without its second block, which is what the paper's results used."""
    index = np.arange(k)
    lag, identity = np.abs(index - index[:, None]), np.eye(k)
    first = index < k // 2
    match model:
        case "ar1":
            omega = np.linalg.inv(0.7**lag) * (lag <= 1)
        case "ar2":
            omega = 0.5**lag * (lag <= 2)
        case "block" | "block1":
            together = first == first[:, None] if model == "block" else first & first[:, None]
            omega = np.linalg.inv(np.maximum(identity, 0.5 * together))
        case "star" if k <= 100:
            omega = np.maximum(identity, 0.1 * (np.minimum(index, index[:, None]) == 0))
        case "circle" if k >= 3:
            omega = 2 * identity + (lag == 1) + 0.9 * (lag == k - 1)
        case "full":
            omega = identity + 1
        case "star" | "circle":
            remedy = "The star needs 100 responses or fewer, and the circle 3 or more"
            raise InputError(f"the {model} model is not positive definite with {k} responses", remedy)
        case _:
            raise InputError(f"there is no model called {model}", f"Choose from {listing([*MODELS, 'block1'])}")
    return symmetrized(omega)
