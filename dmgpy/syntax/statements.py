"""What a model or priors text says, whatever its syntax. A statement's place takes no part in comparisons."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from dmgpy.errors import Place

INTERCEPT = "_INT"
DIRECTED = "->"
BIDIRECTED = "<->"
THRESHOLD = "|"
LEVELS = ("within", "between")


@dataclass(frozen=True, kw_only=True)
class Statement:
    place: Place | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Position:
    """A group by its order in the data, as in lavaan's `c(a, b)*`: the `number`-th, from 1, of `count`."""

    number: int
    count: int


@dataclass(frozen=True, kw_only=True)
class ParameterStatement(Statement):
    """What is said of one parameter: in the `group` or level with this name or position, or else in every one."""

    group: str | Position | None = None


@dataclass(frozen=True)
class Edge(ParameterStatement):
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
    is_regression: bool = field(default=False, compare=False, kw_only=True)
    """Whether a lavaan text wrote it with `~`, so that its target is no indicator of its source."""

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
class Threshold(ParameterStatement):
    """`u | t1`: the `number`-th threshold, from 1, of an ordinal variable. The settings are those of an `Edge`."""

    variable: str
    number: int
    label: str | None = None
    value: float | None = None
    free: bool = False


@dataclass(frozen=True)
class Constraint(Statement):
    """`a + 2*b == 3`: the sum of each label's parameter times its weight is `value`. No weight is 0."""

    weights: tuple[tuple[str, float], ...]
    value: float


@dataclass(frozen=True)
class Independent(Statement):
    """Covariates that are meant to be independent."""

    names: tuple[str, ...]


@dataclass(frozen=True)
class Group(Statement):
    """The column whose values divide the rows into groups."""

    column: str


@dataclass(frozen=True)
class Cluster(Statement):
    """The column whose values mark rows that may depend on each other."""

    column: str


@dataclass(frozen=True)
class Weights(Statement):
    """The column of sampling weights."""

    column: str


@dataclass(frozen=True)
class Equal(Statement):
    """The kinds of parameter that are equal across groups, in the words of lavaan's `group.equal`."""

    kinds: tuple[str, ...]


@dataclass(frozen=True)
class Free(Statement):
    """A parameter that `equal` leaves out. The threshold `u | t1` has the source t1 and the target u."""

    source: str
    arrow: str
    target: str


@dataclass(frozen=True)
class Wiggle(Statement):
    """What `equal` names may differ between groups, with this prior standard deviation in standard units."""

    sd: float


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
class Ranks(Ordinals):
    """Columns of which only the order counts: ordinal ones with a level for each value, and no thresholds."""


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
    """`operator` is one of + - * / ^ < > <= >=, "neg", or the name of a function."""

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
class CoefficientPrior(ParameterStatement):
    """`X -> Y mean variance [true]`; the source may be `_INT`."""

    source: str
    target: str
    mean: float
    variance: float
    fixed: bool = False
    arrow: ClassVar[str] = DIRECTED


@dataclass(frozen=True)
class ScalePrior(ParameterStatement):
    """`X <-> Y value [true]`: an entry of U or, when `fixed`, of V itself."""

    source: str
    target: str
    value: float
    fixed: bool = False
    arrow: ClassVar[str] = BIDIRECTED


def as_written(statements: Sequence[Statement]) -> list[Statement]:
    """With an `independent` line for the covariates that have no `<->`, which would otherwise be free to correlate."""
    edges = [line for line in statements if isinstance(line, Edge) and line.source != INTERCEPT]
    bound = {edge.target for edge in edges if not edge.is_variance} | {e.source for e in edges if e.is_covariance}
    bound |= {name for line in statements if isinstance(line, Latents) for name in line.names}
    names = tuple(dict.fromkeys(edge.source for edge in edges if edge.arrow == DIRECTED and edge.source not in bound))
    return [*statements, Independent(names)] if len(names) > 1 else list(statements)


@dataclass(frozen=True)
class Distribution:
    """A prior in Stan's parameters, such as `gamma(1, 0.5)[sd]`. For a variance, it is `on` its sd, var or prec."""

    family: str
    arguments: tuple[float, ...]
    on: str | None = None

    def __str__(self) -> str:
        text = f"{self.family}({', '.join(repr(float(number)).removesuffix('.0') for number in self.arguments)})"
        return f"{text}[{self.on}]" if self.on else text


@dataclass(frozen=True)
class DistributionPrior(ParameterStatement):
    """`X -> Y normal(0, 0.1)`, or `prior()` in lavaan syntax. That of a covariance is for its correlation."""

    source: str
    arrow: str
    target: str
    distribution: Distribution


@dataclass(frozen=True)
class ClassPrior(Statement):
    """`loadings normal(0, 1)`: the prior of each free parameter of a `kind` that has no other."""

    kind: str
    distribution: Distribution


def ranked_names(statements: Sequence[Statement]) -> list[str]:
    """The names on the `ranks` lines."""
    return [name for line in statements if isinstance(line, Ranks) for name in line.names]
