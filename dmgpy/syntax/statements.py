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
    as a marker's loading and a latent's intercept are. `added_by` names the switch of lavaan's, such as `auto.var`,
    that added or fixed the parameter, if the text did not.
    """

    source: str
    arrow: str
    target: str
    label: str | None = None
    value: float | None = None
    free: bool = False
    added_by: str | None = field(default=None, compare=False, kw_only=True)

    @property
    def name(self) -> str:
        return f"{self.source} {self.arrow} {self.target}"

    @property
    def is_variance(self) -> bool:
        return self.arrow == BIDIRECTED and self.source == self.target

    @property
    def is_covariance(self) -> bool:
        return self.arrow == BIDIRECTED and self.source != self.target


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
class Defaults(Statement):
    """`defaults growth` or `defaults lavaan,auto.var`: the lavaan function whose defaults apply, and any switches."""

    choice: str


@dataclass(frozen=True)
class Orthogonal(Statement):
    """The defaults add no covariance between latents."""


@dataclass(frozen=True)
class AppliedDefaults(Statement):
    """A record that lavaan's defaults have been applied: whose, and each parameter that they added or fixed."""

    name: str
    added: tuple[Edge, ...]

    def to_dict(self) -> dict[str, object]:
        added = [{"parameter": edge.name, "value": edge.value, "switch": edge.added_by} for edge in self.added]
        return {"name": self.name, "added": added}


@dataclass(frozen=True)
class NotAColumn(Statement):
    """The text was read on the assumption that `name` is no column. If it is one, `cause` and `remedy` say why not."""

    name: str
    cause: str
    remedy: str


@dataclass(frozen=True)
class Operation:
    """`operator` is one of + - * / ^, "neg", or the name of a function."""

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
