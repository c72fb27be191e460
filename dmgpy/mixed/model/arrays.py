"""The arguments of dmgBayes's R call, as statements."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from dmgpy.errors import InputError
from dmgpy.syntax import statements as syntax
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED, INTERCEPT, Edge, Statement


def array_statements(
    names: Sequence[str],
    directed: ArrayLike | None,
    bidirected: ArrayLike | None,
    islatent: ArrayLike | None,
    prior_V: ArrayLike | None,
    df: float,
    prior_mean: ArrayLike | None,
    prior_var: ArrayLike | None,
    fixed: ArrayLike | None,
) -> list[Statement]:
    """`Model.from_arrays` says what the arguments are."""
    names = list(names)
    if len(set(names)) < len(names):
        raise InputError("`names` has a name twice", "Give each variable a different name")
    if not (isinstance(df, Real) and df > 0):
        raise InputError(f"df is {df!r}", "Give a positive number")
    size = len(names)
    arrows = sorted(set(_pairs("directed", directed, size)))
    latent = _array("islatent", islatent, np.zeros(size), "an entry for each name")
    scale = _array("prior_V", prior_V, np.eye(size), "a row and a column for each name")
    if not np.allclose(scale, scale.T, atol=0):
        raise InputError("`prior_V` is not symmetric", "Give a symmetric positive definite matrix")
    slots = sorted([*arrows, *((child, size) for child in range(size))])
    each = "an entry for each directed edge and each intercept"
    means = _array("prior_mean", prior_mean, np.zeros(len(slots)), each)
    variances = _array("prior_var", prior_var, np.ones(len(slots)), each)
    flags = _array("fixed", fixed, np.zeros(len(slots)), each) != 0
    if (variances[~flags] <= 0).any():
        raise InputError("`prior_var` has a variance that is not positive", "Give a positive one, or fix the entry")

    sources = [*names, INTERCEPT]
    return [
        syntax.Variables(tuple(name for name, hidden in zip(names, latent, strict=True) if not hidden)),
        syntax.Latents(tuple(name for name, hidden in zip(names, latent, strict=True) if hidden)),
        *(Edge(names[parent], DIRECTED, names[child]) for child, parent in arrows),
        *(Edge(names[i], BIDIRECTED, names[j]) for i, j in _pairs("bidirected", bidirected, size)),
        syntax.Degrees(float(df)),
        *(
            syntax.CoefficientPrior(sources[parent], names[child], means[k], variances[k], bool(flags[k]))
            for k, (child, parent) in enumerate(slots)
        ),
        *(syntax.ScalePrior(names[i], names[j], scale[i, j]) for i, j in np.argwhere(np.triu(scale, 1))),
        *(syntax.ScalePrior(name, name, scale[i, i]) for i, name in enumerate(names)),
    ]


def _as_floats(name: str, given: ArrayLike) -> np.ndarray:
    try:
        return np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"`{name}` is not an array of numbers", "Give numbers, in rows of one length") from None


def _array(name: str, given: ArrayLike | None, default: np.ndarray, wanted: str) -> np.ndarray:
    array = default if given is None else _as_floats(name, given)
    if array.shape != default.shape:
        raise InputError(f"`{name}` has the shape {array.shape}", f"Give {wanted}: the shape {default.shape}")
    if not np.isfinite(array).all():
        raise InputError(f"`{name}` has an entry that is not a finite number", "Replace it")
    return array


def _pairs(name: str, rows: ArrayLike | None, size: int) -> list[tuple[int, int]]:
    """Rows of two numbers from 1, as pairs from 0."""
    array = np.atleast_2d([] if rows is None else _as_floats(name, rows))
    if array.size and (array.shape[1:] != (2,) or not np.isin(array, np.arange(1, size + 1)).all()):
        raise InputError(f"`{name}` is not a list of edges", f"Give rows of two whole numbers from 1 to {size}")
    return [(int(first) - 1, int(second) - 1) for first, second in array.reshape(-1, 2)]
