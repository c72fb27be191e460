"""Scatter matrices of Gaussian rows, drawn without the rows."""

import numpy as np


def wishart_root(n: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """At most `size` rows whose scatter is distributed as that of n standard normal rows (Bartlett)."""
    count = min(n, size)
    root = np.triu(rng.standard_normal((count, size)))
    root[range(count), range(count)] = np.sqrt(rng.chisquare(n - np.arange(count)))
    return root
