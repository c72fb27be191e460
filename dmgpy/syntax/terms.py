"""One parameter of a lavaan formula, with all that is said of it."""

from dataclasses import dataclass, replace

from dmgpy.errors import InputError, Place
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED, INTERCEPT, THRESHOLD, Distribution, Position

Key = tuple[str, str, str]


@dataclass(frozen=True)
class Term:
    """One parameter of a formula. In `y ~ 1`, `right` is `_INT`; in `f =~ 0`, which only declares f, it is f.

    `free` is lavaan's `NA*`. `added_by` names the switch that added or fixed the parameter, if the text did not.
    `by_group` has what `c(a, b)*` says of each group; a term for one of them, or for a level, has that `group`.
    """

    left: str
    operator: str
    right: str
    place: Place | None
    label: str | None = None
    value: float | None = None
    free: bool = False
    start: float | None = None
    added_by: str | None = None
    prior: Distribution | None = None
    by_group: tuple["Term", ...] = ()
    group: str | Position | None = None

    def in_group(self, group: str | Position | None) -> "Term":
        if not (self.by_group and isinstance(group, Position)):
            return self
        if len(self.by_group) != group.count:
            cause = f"`{self}` has settings for {len(self.by_group)} groups, but an earlier term has {group.count}"
            raise InputError(cause, "Give every `c()` one entry for each group", self.place)
        return merge(replace(self, by_group=()), self.by_group[group.number - 1])

    @property
    def ends(self) -> Key:
        """The source, the arrow and the target of its edge."""
        if self.operator == "~":
            return self.right, DIRECTED, self.left
        if self.operator == THRESHOLD:
            return self.right, THRESHOLD, self.left
        return self.left, DIRECTED if self.operator == "=~" else BIDIRECTED, self.right

    @property
    def key(self) -> Key:
        """The same for every way to write one parameter."""
        source, arrow, target = self.ends
        return (target, arrow, source) if arrow == BIDIRECTED and target < source else (source, arrow, target)

    @property
    def is_regression(self) -> bool:
        return self.operator == "~" and self.right != INTERCEPT

    @property
    def is_variance(self) -> bool:
        return self.operator == "~~" and self.left == self.right

    @property
    def is_covariance(self) -> bool:
        return self.operator == "~~" and self.left != self.right

    def __str__(self) -> str:
        return f"{self.left} {self.operator} {'1' if self.right == INTERCEPT else self.right}"


def merge(term: Term, again: Term) -> Term:
    """One parameter that is mentioned twice, as in `NA*x + a*x`."""
    labels = {term.label, again.label} - {None}
    values = {term.value, again.value} - {None}
    free = term.free or again.free
    if len(labels) > 1 or len(values) > 1 or (values and free):
        remedy = "Give it one label at most, and one value or NA"
        if len(labels) > 1 and term.is_regression:
            remedy += ". An interaction is written `x:z`"
        raise InputError(f"`{again}` has modifiers that conflict", remedy, again.place)
    if term.prior and again.prior and term.prior != again.prior:
        raise InputError(f"`{again}` has the priors {term.prior} and {again.prior}", "Keep one", again.place)
    start = term.start if again.start is None else again.start
    by_group = term.by_group or again.by_group
    if term.by_group and again.by_group:
        count = len(by_group)
        by_group = tuple(merge(one, again.in_group(Position(k, count))) for k, one in enumerate(by_group, 1))
    label, value = next(iter(labels), None), next(iter(values), None)
    return replace(
        term, label=label, value=value, free=free, start=start, prior=term.prior or again.prior, by_group=by_group
    )
