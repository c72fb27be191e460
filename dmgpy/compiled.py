"""How hot loops are compiled."""

from collections.abc import Callable
from importlib import import_module
from typing import TypeVar, cast

import numpy as np

from dmgpy.kernel_cache import KernelCache

numba = import_module("numba")  # untyped, as its stubs lack the options used here

Function = TypeVar("Function", bound=Callable)

# Sums may be reordered and fused, so that loops vectorise. Unlike `fastmath=True`, this keeps NaN and infinity.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}

as_int = cast(Callable[[int], int], np.intp)
"""Numba gives a literal or a narrow integer a separate type, and would compile a callee once more for that."""
as_index = cast(Callable[[int], int], np.uint32)
"""Unsigned, which spares compiled code a test for negative indices."""


def kernel(function: Function) -> Function:
    """Compile a function with numba on its first call; it releases the GIL, and dividing by zero gives infinity.

    Callees are always inlined. Otherwise a first run would use one copy and later runs another, which may round
    differently, and a seed would not fix the draws.
    """
    return _compile(function, forceinline=True)


def bare_kernel(function: Function) -> Function:
    """A kernel that allocates nothing and so needs no reference counts, which dominate loops over small arrays."""
    return _compile(function, forceinline=True, _nrt=False)


def inner_kernel(function: Function) -> Function:
    """A large bare kernel that only kernels call. Going without a wrapper for Python halves its compiling."""
    return _compile(function, forceinline=True, _nrt=False, no_cpython_wrapper=True)


def inlined(function: Function) -> Function:
    """A part of the kernels that call it, for one that mostly calls others. As a kernel, it would have all their
    machine code made once more."""
    return cast(Function, numba.njit(inline="always")(function))


def outer_kernel(function: Function) -> Function:
    """A large bare kernel that only Python calls. Not being inlined into its wrapper halves its compiling."""
    return _compile(function, _nrt=False)


def _compile(function: Function, **options: bool) -> Function:
    jit = numba.njit(nogil=True, error_model="numpy", fastmath=_FAST_MATH, no_cfunc_wrapper=True, **options)
    compiled = jit(function)
    if not numba.config.DISABLE_JIT:
        compiled._cache = KernelCache(compiled)
    return cast(Function, compiled)
