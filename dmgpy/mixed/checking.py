"""`check`: what a model's graph is, which priors it gets, and what data could determine."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dmgpy.errors import InputError
from dmgpy.graphs import classes
from dmgpy.graphs.given import GraphLike
from dmgpy.missing_codes import Missing
from dmgpy.mixed.model.defaults import describe_defaults
from dmgpy.mixed.model.group_identification import identify_groups
from dmgpy.mixed.model.groups import Samples, as_samples, specify_model
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.model.statements import Model
from dmgpy.mixed.observation.choose import from_moments
from dmgpy.mixed.problem import Problem, build_problem, model_prior
from dmgpy.syntax import statements as syntax
from dmgpy.syntax.graph import format_graph
from dmgpy.syntax.statements import BIDIRECTED, Edge, Statement
from dmgpy.syntax.tetrad import format_tetrad

_OF_GROUPS = syntax.Group | syntax.Equal | syntax.Free | syntax.Wiggle
_EXPORTED = (
    *(Edge, syntax.Threshold, syntax.Constraint, syntax.Definition, syntax.DistributionPrior, syntax.ClassPrior),
    *(syntax.Group, syntax.Equal, syntax.Free, syntax.Wiggle),
)
"""The statements that a .graph text keeps as they are."""


@dataclass(frozen=True, repr=False)
class Check:
    """`cycle` is of the directed edges; the other witnesses, the orders and the districts are of the bi-directed ones.

    A witness is None if the graph is in its class, and an order if it is not. `induced_path` is a - u - v - b with no
    chord a - v or u - b. `df` is the moments that the data show less the combinations of parameters that they
    determine; it and `unidentified` are None for a model too large to check. `priors` has each parameter's, in words.
    """

    model: Model
    specification: Specification
    has_rows: bool
    cycle: list[str] | None
    chordless_cycle: list[str] | None
    induced_path: list[str] | None
    districts: list[list[str]]
    elimination_order: list[str] | None
    hasse_order: list[str] | None
    unidentified: list[str] | None
    df: int | None
    prior: str
    priors: dict[str, str]
    warnings: list[str]

    @property
    def acyclic(self) -> bool:
        return self.cycle is None

    @property
    def decomposable(self) -> bool:
        return self.chordless_cycle is None

    @property
    def homogeneous(self) -> bool:
        return self.induced_path is None

    def facts(self) -> dict[str, str]:
        """The findings, in words."""

        def finding(what: str, witness: list[str] | None, arrow: str, closed: bool) -> str:
            return f"no: it has the {what} {f' {arrow} '.join(witness + witness[:closed])}" if witness else "yes"

        path = self.induced_path
        is_square = bool(path and self.specification.graph.bidirected.has_edge(path[0], path[-1]))
        joined = [district for district in self.districts if len(district) > 1]
        members, alone = {name for district in joined for name in district}, len(self.districts) - len(joined)
        singles = [f"{alone:,} of one variable"] * bool(alone)

        def order(names: list[str] | None) -> str:
            return ", ".join(name for name in names or () if name in members)

        identification = f"yes, with {self.df or 0:,} degrees of freedom" if self.df is not None else "not checked"
        return {
            "Acyclic": finding("directed cycle", self.cycle, "->", True),
            "Decomposable": finding("chordless cycle", self.chordless_cycle, "<->", True),
            "Homogeneous": finding("chordless cycle" if is_square else "induced path", path, "<->", is_square),
            "Districts": "; ".join([*(f"{{{', '.join(district)}}}" for district in joined), *singles]),
            "Elimination order": order(self.elimination_order),
            "Hasse order": order(self.hasse_order),
            "Identified": f"no: {', '.join(self.unidentified)}" if self.unidentified else identification,
            **describe_defaults(self.specification),
            "Prior": self.prior,
        }

    def to_graph(self) -> str:
        """The model as a .graph text that needs no option and no data to say which names are latent."""
        return format_graph(syntax.as_written(self._statements()))

    def to_tetrad(self) -> str:
        """The graph alone, in Tetrad's text format, which has no place for labels, values or definitions."""
        lines = self._statements()
        return format_tetrad(line for line in lines if not (isinstance(line, Edge) and line.value == 0))

    def _statements(self) -> list[Statement]:
        specification, graph = self.specification, self.specification.graph
        kept = [line for line in specification.statements if isinstance(line, _EXPORTED | _OF_GROUPS)]
        written = specification.written_name
        unjoined = (n for n in specification.observed if not (graph.directed.degree[n] or graph.bidirected[n]))
        alone, latent = (tuple(dict.fromkeys(map(written, names))) for names in (unjoined, specification.latent))
        lines: list[Statement] = [syntax.Latents(latent)] if latent else []
        lines += [syntax.Variables(tuple(alone))] * bool(alone) + [syntax.Cyclic()] * bool(self.cycle)
        by_levels: dict[tuple[str, ...], list[str]] = {}
        for name, levels in {written(name): levels for name, levels in specification.ordinal.items()}.items():
            by_levels.setdefault(levels, []).append(name)
        lines += [syntax.Ordinals(tuple(names), levels) for levels, names in by_levels.items()]
        units = dict.fromkeys(written(name) for name in specification.latent if specification.variance(name).by_default)
        return [*lines, *kept, *(Edge(name, BIDIRECTED, name, value=1.0) for name in units)]

    def __repr__(self) -> str:
        return "\n".join([*(f"{label}: {text}" for label, text in self.facts().items() if text), *self.warnings])


def check(
    model: Model | GraphLike,
    data: Samples | None = None,
    *,
    ignore: str | Sequence[str] | None = None,
    missing: Missing = None,
) -> Check:
    """Describe a model without fitting it. A directed cycle, or a fault in the rows, is a finding and not an error.

    `data` may be a header alone. With none, each name that no `latent` line lists is a column. With rows, the priors
    are given in numbers, and identification takes account of pairs that are never observed together.
    """
    model = model if isinstance(model, Model) else Model(model)
    data = None if data is None else as_samples(data, missing)
    lenient = copy.copy(model)
    lenient.statements = [*model.statements, syntax.Cyclic()]
    if data is None:
        ordinal = model.ordinal_columns(specify_model(lenient, None, ignore).written_columns) if model.ordinal else []
        lenient.statements.append(syntax.Ordinals(tuple(ordinal)))
    specification, problem, warnings = specify_model(lenient, data, ignore), None, []
    if data is not None and not (isinstance(data, pd.DataFrame) and data.empty):
        try:
            problem = build_problem(lenient, data, ignore)
            specification = problem.specification
        except InputError as error:
            warnings.append(f"The model cannot be fitted to these data: {error}")
    has_rows, problem = problem is not None, problem or _without_rows(model, specification)
    found = problem.identification

    graph = specification.graph
    cycle = graph.directed_cycle()
    if cycle and not any(isinstance(line, syntax.Cyclic) for line in model.statements):
        warnings.append("To fit a graph with a directed cycle, add the line `cyclic`.")
    return Check(
        model,
        specification,
        has_rows,
        cycle,
        classes.chordless_cycle(graph.bidirected),
        classes.induced_path(graph.bidirected),
        graph.districts(),
        classes.elimination_order(graph.bidirected),
        classes.hasse_order(graph.bidirected),
        None if found.rank is None else problem.unidentified,
        None if found.rank is None else found.df,
        problem.prior.description,
        dict(problem.prior.describe()),
        [*problem.warnings, *warnings],
    )


def _without_rows(model: Model, specification: Specification) -> Problem:
    """The problem on standardised columns, which checks the priors' lines too."""
    p = len(specification.written_columns)
    moments = [Moments(0, np.zeros(p), np.ones(p), np.eye(p))] * len(specification.blocks)
    prior = model_prior(model, specification, moments)
    return Problem(specification, from_moments(specification, moments), prior, identify_groups(specification))
