"""What a model or priors text says, whatever its syntax. A statement's place takes no part in comparisons."""

from dataclasses import dataclass, field

from dmgpy.errors import Place

INTERCEPT = "_INT"
DIRECTED = "->"
BIDIRECTED = "<->"


@dataclass(frozen=True, kw_only=True)
class Statement:
    place: Place | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Edge(Statement):
    """A coefficient (`X -> Y`), intercept (`_INT -> Y`), error covariance (`X <-> Y`) or variance (`Y <-> Y`).

    Parameters with one `label` are equal. `value` fixes the parameter. `free` keeps it from being fixed by default,
    as a marker's loading and a latent's intercept are.
    """

    source: str
    arrow: str
    target: str
    label: str | None = None
    value: float | None = None
    free: bool = False


@dataclass(frozen=True)
class Variables(Statement):
    """Columns that belong to the model even with no edge."""

    names: tuple[str, ...]


@dataclass(frozen=True)
class Latents(Statement):
    """Names confirmed as latent."""

    names: tuple[str, ...]


@dataclass(frozen=True)
class Ordinals(Statement):
    """Binary or ordered columns; `levels`, when given, are their values from lowest to highest."""

    names: tuple[str, ...]
    levels: tuple[str, ...] = ()


@dataclass(frozen=True)
class Cyclic(Statement):
    """Directed cycles are allowed."""


@dataclass(frozen=True)
class Operation:
    """`operator` is one of + - * / ^, "neg", or a function: exp, log, sqrt or abs."""

    operator: str
    operands: tuple["Expression", ...]


Expression = float | str | Operation
"""A number, a label or an earlier definition's name, or an operation."""


@dataclass(frozen=True)
class Definition(Statement):
    """A quantity computed for each draw: `name := expression`."""

    name: str
    expression: Expression


@dataclass(frozen=True)
class Degrees(Statement):
    """`df N [per-district]`: dmgBayes's prior."""

    df: float
    per_district: bool = False


@dataclass(frozen=True)
class CoefficientPrior(Statement):
    """`X -> Y mean variance [true]`; the source may be `_INT`."""

    source: str
    target: str
    mean: float
    variance: float
    fixed: bool = False


@dataclass(frozen=True)
class ScalePrior(Statement):
    """`X <-> Y value [true]`: an entry of U or, when `fixed`, of V itself."""

    source: str
    target: str
    value: float
    fixed: bool = False
