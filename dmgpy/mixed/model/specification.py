"""The parameter table: every parameter of a model on its columns, and whether it is free, fixed or tied to others."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from operator import itemgetter

import numpy as np

from dmgpy.errors import InputError
from dmgpy.graphs.mixed import MixedGraph
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.constraints import Plane
from dmgpy.mixed.model.covariates import Covariates
from dmgpy.mixed.model.definitions import evaluate
from dmgpy.mixed.model.implied import Equations, JoinedEquations
from dmgpy.mixed.model.parameters import Parameter, in_block, without_block
from dmgpy.mixed.model.products import Products
from dmgpy.mixed.model.thresholds import ThresholdOrder
from dmgpy.syntax import statements as syntax
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED, INTERCEPT, LEVELS, THRESHOLD


@dataclass
class Specification:
    """A model matched to its columns.

    `parameters` are in the order of a draw, with the thresholds last. `graph` has the vertices `observed` and then
    `latent`, each block after block. `ordinal` maps a column to its levels: those declared, if any, until
    `with_thresholds` gives it those in the data, and adds the thresholds that no line names.
    """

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
    group: str | None = None
    """The column whose values are the blocks, if they are groups."""
    cluster: str | None = None
    """The column whose values mark rows that may depend on each other."""
    weights: str | None = None
    """The column of sampling weights."""
    has_levels: bool = False
    """Whether the blocks are the levels within and between the clusters."""
    counterparts: dict[str, list[str]] = field(default_factory=dict)
    """Each variable's names in the groups or at the occasions, under its written name in the first."""
    equal: list[str] = field(default_factory=list)
    """The kinds of parameter that are equal across those."""
    wiggle: float | None = None
    approximate_ties: list[list[Parameter]] = field(default_factory=list)
    """The parameters that `wiggle` lets differ, where they would be tied."""
    dummies: dict[str, float] = field(default_factory=dict)
    """The covariates that take two values in the data, each with the distance between those."""
    planes: list[Plane] = field(default_factory=list)
    """What the linear constraints allow."""

    @property
    def defaults(self) -> syntax.AppliedDefaults | None:
        """Which of lavaan's defaults the model has, if any, and what they added."""
        return next((line for line in self.statements if isinstance(line, syntax.AppliedDefaults)), None)

    @cached_property
    def ranked(self) -> list[str]:
        """Those of the `ordinal` variables of which only the order counts. They have no levels and no thresholds."""
        names = set(syntax.ranked_names(self.statements))
        return [name for name in self.ordinal if self.written_name(name) in names]

    def with_thresholds(self, levels: Mapping[str, list[str]]) -> "Specification":
        """The table with a row for each threshold between the levels of an ordinal variable."""
        for stated in self.of_kind("threshold"):
            if int(stated.source.removeprefix("t")) >= (count := len(levels[stated.target])):
                cause = f"the model has {stated.name}, but that column has {count} levels, so its last is t{count - 1}"
                remedy = "Remove the threshold, or list all the levels, as in `ordinal Q1 = 1 < 2 < 3`"
                raise InputError(cause, remedy, stated.place)
        thresholds = [
            self.find(f"t{k}", THRESHOLD, name) or Parameter(f"t{k}", THRESHOLD, name, block=self.block_of(name))
            for name in self.ordinal
            for k in range(1, len(levels[name]))
        ]
        others = [parameter for parameter in self.parameters if parameter.kind != "threshold"]
        ordinal = {name: tuple(levels[name]) for name in self.ordinal}
        return replace(self, ordinal=ordinal, parameters=[*others, *thresholds])

    @property
    def variables(self) -> list[str]:
        return self.graph.vertices

    @cached_property
    def blocks(self) -> list[Block]:
        members: dict[str, list[str]] = {}
        for name in self.variables:
            members.setdefault(self.block_of(name), []).append(name)
        columns: dict[str, list[int]] = {}
        for k, parameter in enumerate(self.parameters):
            columns.setdefault(parameter.block, []).append(k)
        blocks, latent = [], set(self.latent)
        for block, names in members.items():
            graph = self.graph if len(members) == 1 else self.graph.subgraph(names)
            observed = [name for name in names if name not in latent]
            hidden, held = names[len(observed) :], self.covariates.correlation
            coded = self.covariates.coded_products.items()
            factors = {in_block(name, block): tuple(in_block(each, block) for each in of) for name, of in coded}
            order = sorted(factors.keys() & graph.index, key=lambda name: len(graph.directed.pred[name]))
            products = {name: factors[name] for name in order}
            blocks.append(Block(block, graph, observed, hidden, self.parameters, columns[block], held, products))
        return blocks

    @cached_property
    def products(self) -> Products:
        return {name: factors for block in self.blocks for name, factors in block.products.items()}

    @cached_property
    def auxiliary(self) -> set[str]:
        """The names of the parameters that only describe the products. They are no part of the user's model."""
        return {parameter.name for parameter in self.parameters if parameter.target in self.products}

    @cached_property
    def equations(self) -> Equations:
        """The implied moments of all the variables. Those of two blocks are uncorrelated."""
        if len(self.blocks) == 1:
            return self.blocks[0].equations
        parts = [(block.equations, [self.graph.index[name] for name in block.graph.vertices]) for block in self.blocks]
        return JoinedEquations(self.graph, len(self.observed), self.parameters, parts)

    @cached_property
    def decomposed(self) -> list[tuple[str, str]]:
        """The two variables, within and between, whose sum is each column that is at both levels."""
        observed, columns = set(self.observed), map(self.written_name, self.observed if self.has_levels else [])
        pairs = ((in_block(column, LEVELS[0]), in_block(column, LEVELS[1])) for column in dict.fromkeys(columns))
        return [pair for pair in pairs if observed.issuperset(pair)]

    @cached_property
    def cluster_effects(self) -> set[str]:
        """The parts between of the `decomposed` columns: random intercepts, which the data show only with noise."""
        return {between for _, between in self.decomposed}

    @cached_property
    def exogenous(self) -> set[str]:
        """The covariates of all the blocks."""
        return {name for block in self.blocks for name in block.exogenous}

    def block_of(self, variable: str) -> str:
        return self.variance(variable).block

    def written_name(self, variable: str) -> str:
        """A variable's name without its block. Any other name stays as it is."""
        return without_block(variable, self.block_of(variable)) if variable in self.graph.index else variable

    def written_names(self, variables: Iterable[str]) -> list[str]:
        """Their names without their blocks, once each."""
        return list(dict.fromkeys(map(self.written_name, variables)))

    @property
    def written_columns(self) -> list[str]:
        """The observed variables as a table names them, once each."""
        return self.written_names(self.observed if self.has_levels else self.blocks[0].observed)

    def written_latents(self) -> list[str]:
        """For a table with a column for each latent, which needs every group to have the same. One at two levels keeps
        its level's name."""
        if self.has_levels:
            names = [self.written_name(name) for name in self.latent]
            return [name if names.count(name) == 1 else whole for name, whole in zip(names, self.latent, strict=True)]
        first, *others = ([self.written_name(name) for name in block.latent] for block in self.blocks)
        if any(names != first for names in others):
            raise InputError("the groups have different latents", "Get each row's scores from `dmgpy predict`")
        return first

    @cached_property
    def _occurrence(self) -> dict[str, tuple[str, int]]:
        return {name: (first, k) for first, names in self.counterparts.items() for k, name in enumerate(names)}

    def first_name(self, variable: str) -> str:
        """The written name of a variable's counterpart in the first group, or at the first occasion."""
        return self._occurrence.get(variable, (variable,))[0]

    def corresponding(self) -> list[list[Parameter]]:
        """The parameters, with those together that join the same counterparts, the same number of occasions apart."""
        sets: dict[object, list[Parameter]] = {}
        for p in self.parameters:
            ends = [self._occurrence.get(name, (name, None)) for name in (p.source, p.target)]
            (source, i), (target, j) = sorted(ends, key=itemgetter(0)) if p.arrow == BIDIRECTED else ends
            lag = None if i is None or j is None else j - i
            sets.setdefault((source, p.arrow, target, lag), []).append(p)
        order = {name: k for name, (_, k) in self._occurrence.items()}
        return [sorted(members, key=lambda p: order.get(p.target, 0)) for members in sets.values()]

    def with_exact_ties(self) -> "Specification":
        """The model that `wiggle` loosens."""
        first = {parameter: tie[0] for tie in self.approximate_ties for parameter in tie}
        labels = {p.label: tie[0].name for tie in self.approximate_ties for p in tie if p.label}
        parameters = [
            replace(p, label=first[p].name, value=first[p].value)
            if p in first
            else replace(p, label=labels.get(p.label or "", p.label))
            for p in self.parameters
        ]
        aliases = [syntax.Definition(label, tied) for label, tied in labels.items()]
        return replace(self, parameters=parameters, definitions=[*aliases, *self.definitions], approximate_ties=[])

    def restricted(self, graph: MixedGraph, parameters: list[Parameter]) -> "Specification":
        """The model of some variables alone, all taken as continuous and observed."""
        return replace(
            self,
            graph=graph,
            observed=graph.vertices,
            latent=[],
            numbering=graph.vertices,
            ordinal={},
            scale_entries=[],
            definitions=[],
            parameters=parameters,
        )

    @cached_property
    def position(self) -> dict[Parameter, int]:
        """Each parameter's place in a draw."""
        return {parameter: k for k, parameter in enumerate(self.parameters)}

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

    @cached_property
    def threshold_order(self) -> ThresholdOrder:
        by_variable: dict[str, list[Parameter]] = {name: [] for name in self.ordinal}
        for threshold in sorted(self.of_kind("threshold"), key=lambda p: int(p.source.removeprefix("t"))):
            by_variable[threshold.target].append(threshold)
        return ThresholdOrder(by_variable)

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

    def leaders(self) -> dict[Parameter, Parameter]:
        """The first of each parameter's tie."""
        return {parameter: tie[0] for tie in self.ties() for parameter in tie}

    def free_ties(self) -> list[list[Parameter]]:
        return [tie for tie in self.ties() if tie[0].value is None]

    @cached_property
    def untied(self) -> set[Parameter]:
        """The free parameters that are equal to no other, and in no linear constraint."""
        constrained = {label for plane in self.planes for label in plane.labels}
        return {first for first, *others in self.free_ties() if not others and first.label not in constrained}

    def constrained_ties(self) -> list[tuple[Plane, list[list[Parameter]]]]:
        """Each plane among these parameters, with the tie of each of its labels."""
        ties = {tie[0].label: tie for tie in self.ties()} if self.planes else {}
        return [(plane, [ties[label] for label in plane.labels]) for plane in self.planes if plane.labels[0] in ties]

    @property
    def constrained_districts(self) -> set[str]:
        """The variables of the districts that have a fixed or tied covariance."""
        ends = {parameter.source for parameter in self.of_kind("covariance") if parameter not in self.untied}
        return {name for district in self.graph.districts() if ends.intersection(district) for name in district}

    def is_saturated_and_exogenous(self, names: list[str]) -> bool:
        """Whether a district is of continuous columns with no parents, all of whose moments are free and untied."""
        members = set(names)
        return (
            members.isdisjoint([*self.latent, *self.ordinal, *chain(*self.decomposed)])
            and not any(self.graph.directed.pred[name] for name in names)
            and sum(p.target in members for p in self.untied) == math.comb(len(names), 2) + 2 * len(names)
        )

    @cached_property
    def columns(self) -> dict[str, str]:
        """Each quantity in a draw, with its column in a log: `x.D.y`, `.D.y`, `x.B.y`, `k.T.y` and then `.Q.k`."""
        number = {INTERCEPT: ""} | {name: str(k) for k, name in enumerate(self.numbering, 1)}
        letter = {DIRECTED: "D", BIDIRECTED: "B", THRESHOLD: "T"}
        columns = {}
        for parameter in self.parameters:
            source = parameter.source.removeprefix("t") if parameter.kind == "threshold" else number[parameter.source]
            columns[parameter.name] = f"{source}.{letter[parameter.arrow]}.{number[parameter.target]}"
        return columns | {definition.name: f".Q.{k}" for k, definition in enumerate(self.definitions, 1)}

    def with_definitions(self, values: np.ndarray) -> np.ndarray:
        """Draws of the parameters, with a column added for each definition."""
        if not self.definitions:
            return values
        labelled = {p.label: values[:, k] for k, p in enumerate(self.parameters) if p.label}
        defined = evaluate(self.definitions, labelled).values()
        return np.column_stack([values, *(np.broadcast_to(column, len(values)) for column in defined)])
