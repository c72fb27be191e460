"""A mixed graph model as its user wrote it, before it meets any data."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from dmgpy.errors import InputError
from dmgpy.graphs.given import GraphLike, as_statements
from dmgpy.syntax import statements as syntax
from dmgpy.syntax.priors import parse_priors
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED, INTERCEPT, Edge, Statement


class Model:
    """A graph and its priors.

    `graph` is the text of a `.graph` file, a networkx DiGraph (directed edges) or Graph (bi-directed edges), a
    MixedGraph, or parsed statements. `priors` is the text of a `.priors` file. `ordinal` names binary or ordered
    columns. `std_lv` fixes the latents' variances at 1, in place of their markers' loadings. The default prior
    takes each variable's scale and centre from the data, except where `scales` and `centres` give them.
    """

    def __init__(
        self,
        graph: GraphLike,
        priors: str = "",
        *,
        ordinal: str | Sequence[str] | None = None,
        std_lv: bool = False,
        scales: Mapping[str, float] | None = None,
        centres: Mapping[str, float] | None = None,
    ) -> None:
        self.statements: list[Statement] = [*as_statements(graph), *(parse_priors(priors) if priors else ())]
        self.ordinal = ordinal
        self.std_lv = std_lv
        self.scales, self.centres = dict(scales or {}), dict(centres or {})
        self.numbering: list[str] | None = None
        """The variables in the order of their numbers in a log, where that is not the usual one."""

    @classmethod
    def from_lavaan(
        cls, text: str, priors: str = "", *, ordinal: str | Sequence[str] | None = None, std_lv: bool = False
    ) -> Self:
        """A model in lavaan's syntax, with the defaults of `sem(fixed.x = FALSE)`."""
        from dmgpy.syntax.lavaan import parse_lavaan

        return cls(parse_lavaan(text, std_lv=std_lv), priors, ordinal=ordinal)

    @classmethod
    def from_arrays(
        cls,
        names: Sequence[str],
        directed: ArrayLike | None = None,
        bidirected: ArrayLike | None = None,
        islatent: ArrayLike | None = None,
        prior_V: ArrayLike | None = None,
        df: float = 1,
        prior_mean: ArrayLike | None = None,
        prior_var: ArrayLike | None = None,
        fixed: ArrayLike | None = None,
    ) -> Self:
        """A model from the arguments of dmgBayes's R call, under its prior.

        `names` numbers the variables from 1, latents included. A row of `directed` is [child, parent]. The prior
        means, variances and fixed flags run over the children in order: each one's parents by number, then its
        intercept. They default to 0, 1 and false, and `prior_V` (the matrix U) to the identity.
        """
        names = list(names)
        if len(set(names)) < len(names):
            raise InputError("`names` has a name twice", "Give each variable its own")
        if not df > 0:
            raise InputError(f"df is {df}", "Give a positive number")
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
        model = cls(
            [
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
        )
        model.numbering = names
        return model

    def __repr__(self) -> str:
        return f"<dmgpy.Model with {sum(isinstance(line, Edge) for line in self.statements)} edges>"


def _array(name: str, given: ArrayLike | None, default: np.ndarray, wanted: str) -> np.ndarray:
    array = default if given is None else np.asarray(given, dtype=float)
    if array.shape != default.shape:
        raise InputError(f"`{name}` has the shape {array.shape}", f"Give {wanted}: the shape {default.shape}")
    if not np.isfinite(array).all():
        raise InputError(f"`{name}` has an entry that is not a finite number", "Replace it")
    return array


def _pairs(name: str, rows: ArrayLike | None, size: int) -> list[tuple[int, int]]:
    """Rows of two numbers from 1, as pairs from 0."""
    array = np.atleast_2d([] if rows is None else rows)
    if array.size and (array.shape[1:] != (2,) or not np.isin(array, np.arange(1, size + 1)).all()):
        raise InputError(f"`{name}` is not a list of edges", f"Give rows of two whole numbers from 1 to {size}")
    return [(int(first) - 1, int(second) - 1) for first, second in array.reshape(-1, 2)]
