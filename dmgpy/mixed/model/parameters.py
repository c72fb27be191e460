"""A row of the parameter table."""

from dataclasses import dataclass

from dmgpy.errors import Place
from dmgpy.syntax.statements import DIRECTED, INTERCEPT, THRESHOLD, Distribution


@dataclass(eq=False)
class Parameter:
    """A coefficient, intercept, variance, covariance or threshold, in the equation of its `target`.

    It is fixed at `value`, if it has one; `by_default` says that no line asked for that, and `free` that a line asked
    for it not to be. Parameters with one `label` are tied: they are equal. `prior` is the Gaussian mean and variance,
    or a variance's or covariance's distribution, if given.
    A threshold's `source` is t1, t2 and so on. In a named `block`, variables are called `X @ block`.
    """

    source: str
    arrow: str
    target: str
    value: float | None = None
    by_default: bool = False
    free: bool = False
    label: str | None = None
    prior: tuple[float, float] | Distribution | None = None
    place: Place | None = None
    block: str = ""

    @property
    def name(self) -> str:
        return in_block(self.written_name, self.block)

    @property
    def written_name(self) -> str:
        """Without its block."""
        left, right = (self.target, self.source) if self.arrow == THRESHOLD else (self.source, self.target)
        return f"{without_block(left, self.block)} {self.arrow} {without_block(right, self.block)}"

    @property
    def kind(self) -> str:
        if self.arrow == DIRECTED:
            return "intercept" if self.source == INTERCEPT else "coefficient"
        if self.arrow == THRESHOLD:
            return "threshold"
        return "variance" if self.source == self.target else "covariance"


def in_block(variable: str, block: str) -> str:
    """A variable's name in the whole model."""
    return f"{variable} @ {block}" if block else variable


def without_block(variable: str, block: str) -> str:
    """A variable's name as the model and the table write it."""
    return variable.removesuffix(f" @ {block}") if block else variable
