"""A model matched to its columns: every parameter, and whether it is free, fixed or tied to others."""

from dataclasses import dataclass, field
from functools import cached_property

from dmgpy.errors import Place
from dmgpy.graphs.mixed import MixedGraph
from dmgpy.mixed.model.covariates import Covariates
from dmgpy.syntax import statements as syntax
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED, INTERCEPT


@dataclass(eq=False)
class Parameter:
    """A coefficient, intercept, variance or covariance.

    It is fixed at `value`, if it has one; `by_default` says that no line asked for that, and `free` that a line asked
    for it not to be. Parameters with one `label` are equal. `prior` is the Gaussian mean and variance, if given.
    """

    source: str
    arrow: str
    target: str
    value: float | None = None
    by_default: bool = False
    free: bool = False
    label: str | None = None
    prior: tuple[float, float] | None = None
    place: Place | None = None

    @property
    def name(self) -> str:
        return f"{self.source} {self.arrow} {self.target}"

    @property
    def kind(self) -> str:
        if self.arrow == DIRECTED:
            return "intercept" if self.source == INTERCEPT else "coefficient"
        return "variance" if self.source == self.target else "covariance"


@dataclass
class Specification:
    """`parameters` are in the order of a log's columns. `ordinal` maps a column to its declared levels, if any."""

    graph: MixedGraph
    observed: list[str]
    latent: list[str]
    skipped: list[str]
    numbering: list[str]
    ordinal: dict[str, tuple[str, ...]]
    covariates: Covariates
    degrees: syntax.Degrees | None
    scale_entries: list[syntax.ScalePrior]
    definitions: list[syntax.Definition]
    warnings: list[str]
    parameters: list[Parameter] = field(default_factory=list)
    statements: list[syntax.Statement] = field(default_factory=list)
    """The model's, with the defaults settled, before categorical covariates are coded."""

    @property
    def defaults(self) -> syntax.AppliedDefaults | None:
        """Which of lavaan's defaults the model has, if any, and what they added."""
        return next((line for line in self.statements if isinstance(line, syntax.AppliedDefaults)), None)

    @property
    def variables(self) -> list[str]:
        return self.graph.vertices

    @cached_property
    def _by_edge(self) -> dict[tuple[str, str, str], Parameter]:
        return {(p.source, p.arrow, p.target): p for p in self.parameters}

    def find(self, source: str, arrow: str, target: str) -> Parameter | None:
        reverse = self._by_edge.get((target, arrow, source)) if arrow == BIDIRECTED else None
        return self._by_edge.get((source, arrow, target), reverse)

    def intercept(self, name: str) -> Parameter:
        return self._by_edge[INTERCEPT, DIRECTED, name]

    def variance(self, name: str) -> Parameter:
        return self._by_edge[name, BIDIRECTED, name]

    def loadings(self, name: str) -> list[Parameter]:
        """A variable's outgoing coefficients, in the order in which they were written."""
        return [self._by_edge[name, DIRECTED, child] for child in self.graph.children(name)]

    def marker(self, name: str) -> Parameter | None:
        """A latent's first loading that is fixed and not zero, which gives the latent its units and sign."""
        return next((loading for loading in self.loadings(name) if loading.value), None)

    @property
    def markers(self) -> dict[str, str]:
        return {name: marker.target for name in self.latent if (marker := self.marker(name))}

    def of_kind(self, *kinds: str) -> list[Parameter]:
        return [parameter for parameter in self.parameters if parameter.kind in kinds]

    def ties(self) -> list[list[Parameter]]:
        """The parameters, with those that a label makes equal together."""
        ties: dict[object, list[Parameter]] = {}
        for parameter in self.parameters:
            ties.setdefault(parameter.label or parameter, []).append(parameter)
        return list(ties.values())

    def free_ties(self) -> list[list[Parameter]]:
        return [tie for tie in self.ties() if tie[0].value is None]

    def columns(self) -> dict[str, str]:
        """Each parameter's column in a log: `x.D.y`, `.D.y` or `x.B.y`."""
        number = {INTERCEPT: ""} | {name: str(k) for k, name in enumerate(self.numbering, 1)}
        letter = {DIRECTED: "D", BIDIRECTED: "B"}
        return {p.name: f"{number[p.source]}.{letter[p.arrow]}.{number[p.target]}" for p in self.parameters}
