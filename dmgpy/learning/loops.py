"""What the kernels of structure learning share."""

from collections.abc import Callable
from typing import cast

import numpy as np

from dmgpy.compiled import inner_kernel

as_int = cast(Callable[[int], int], np.intp)
"""Numba gives a literal or a narrow integer a type of its own, and would compile a callee once more for that."""


@inner_kernel
def copy(target: np.ndarray, source: np.ndarray) -> None:
    """Assigning to a slice would allocate."""
    for k in range(target.size):
        target.flat[k] = source.flat[k]
