"""`check`: what a model's graph is, which priors it gets, and what data could determine."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dmgpy.arguments import checked
from dmgpy.data import Missing
from dmgpy.errors import InputError, listing
from dmgpy.graphs import classes
from dmgpy.mixed.model.defaults import describe_defaults
from dmgpy.mixed.model.export import graph_statements
from dmgpy.mixed.model.identification.groups import identify_groups
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.multiblock.equality import describe_equality
from dmgpy.mixed.model.multiblock.groups import as_samples, specify_model
from dmgpy.mixed.model.multiblock.levels import describe_levels
from dmgpy.mixed.model.ranks import describe_ranks, not_ranked, with_ranks
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.model.statements import Model
from dmgpy.mixed.observation.choose import from_moments
from dmgpy.mixed.problem import Problem, build_problem, model_prior
from dmgpy.results import Result, plain
from dmgpy.syntax import statements as syntax
from dmgpy.syntax.graph import format_graph
from dmgpy.syntax.statements import Edge
from dmgpy.syntax.tetrad import format_tetrad
from dmgpy.tables import Table, counted

MOST_PRIORS = 200


@dataclass(frozen=True, repr=False)
class Check(Result):
    """`cycle` is of the directed edges; the other witnesses, the orders and the districts are of the bi-directed ones.

    A witness is None if the graph is in its class, and an order if it is not. `induced_path` is a - u - v - b with no
    chord a - v or u - b. `df` is the moments that the data show less the combinations of parameters that they
    determine; it and `unidentified` are None for a model too large to check. `identified_by_prior` are those
    unidentified that an informative prior identifies. `priors` has each parameter's, in words.
    """

    model: Model
    specification: Specification
    has_header: bool
    has_rows: bool
    cycle: list[str] | None
    chordless_cycle: list[str] | None
    induced_path: list[str] | None
    districts: list[list[str]]
    elimination_order: list[str] | None
    hasse_order: list[str] | None
    unidentified: list[str] | None
    identified_by_prior: list[str]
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
        specification, path = self.specification, self.induced_path
        if path and specification.graph.bidirected.has_edge(path[0], path[-1]):
            homogeneous = _finding("chordless cycle", path, "<->")
        else:
            homogeneous = f"no: it has the induced path {' <-> '.join(path)}" if path else "yes"
        joined = [district for district in self.districts if len(district) > 1]
        members = {name for district in joined for name in district}
        districts = [f"{{{', '.join(district)}}}" for district in joined]
        if alone := len(self.districts) - len(joined):
            districts.append(f"{alone:,} of one variable")
        source = "" if self.has_header else " (no data: all but the `latent` lines)"
        return {
            "Clusters": specification.cluster or "",
            "Weights": specification.weights or "",
            "Groups": listing(block.name for block in specification.blocks) if specification.group else "",
            "Levels": describe_levels(specification),
            "Equal": describe_equality(specification),
            "Columns": listing(specification.written_names(specification.observed), 100) + source,
            "Skipped": listing(specification.skipped, 100),
            "Ordinal": listing(specification.written_names(not_ranked(specification)), 100),
            "Ranks": describe_ranks(specification),
            "Latents": listing(specification.written_names(specification.latent), 100),
            "Acyclic": _finding("directed cycle", self.cycle, "->"),
            "Decomposable": _finding("chordless cycle", self.chordless_cycle, "<->"),
            "Homogeneous": homogeneous,
            "Districts": "; ".join(districts),
            "Elimination order": ", ".join(name for name in self.elimination_order or () if name in members),
            "Hasse order": ", ".join(name for name in self.hasse_order or () if name in members),
            "Identified": self._identification(),
            **describe_defaults(specification),
            "Prior": self.prior,
        }

    def _identification(self) -> str:
        if self.df is None:
            return "not checked"
        if not self.unidentified:
            return f"yes, with {counted(self.df, 'degree')} of freedom"
        by_prior = set(self.identified_by_prior)
        undetermined = [name for name in self.unidentified if name not in by_prior]
        findings = {"no": undetermined, "only by the prior": self.identified_by_prior}
        return "; ".join(f"{finding}: {', '.join(names)}" for finding, names in findings.items() if names)

    def tables(self, in_full: bool = False) -> list[Table]:
        if len(self.priors) > MOST_PRIORS and not in_full:
            return [
                Table(f"-v or to_text(in_full=True) prints the priors of all {len(self.priors):,} parameters.", [], [])
            ]
        title = "Priors in force" if self.has_rows else "Priors in force, were the columns standardised"
        return [Table(f"{title}; N is N(mean, variance)", ["", "prior"], list(self.priors.items()), n_labels=2)]

    def to_dict(self) -> dict[str, Any]:
        specification = self.specification
        graph = ("acyclic", "cycle", "decomposable", "chordless_cycle", "homogeneous", "induced_path", "districts")
        rest = ("elimination_order", "hasse_order", "unidentified", "identified_by_prior", "df", "prior", "priors")
        return plain(
            {
                "command": "check",
                "variables": specification.numbering,
                **{key: getattr(specification, key) for key in ("observed", "latent", "skipped")},
                "defaults": specification.defaults.to_dict() if specification.defaults else None,
                **{key: getattr(self, key) for key in (*graph, *rest, "warnings")},
            }
        )

    def to_graph(self) -> str:
        """The model as a .graph text, which needs no data to say which names are latent, and no option but
        `occasions`."""
        return format_graph(syntax.as_written(graph_statements(self.specification)))

    def to_tetrad(self) -> str:
        """The graph alone, in Tetrad's text format, which has no place for labels, values or definitions."""
        lines = graph_statements(self.specification)
        return format_tetrad(line for line in lines if not (isinstance(line, Edge) and line.value == 0))


def _finding(what: str, cycle: list[str] | None, arrow: str) -> str:
    return f"no: it has the {what} {f' {arrow} '.join([*cycle, cycle[0]])}" if cycle else "yes"


@checked
def check(
    model: Any,
    data: object = None,
    *,
    ignore: str | Sequence[str] | None = None,
    missing: Missing = None,
) -> Check:
    """Describe a model without fitting it. A directed cycle, or a fault in the rows, is a finding and not an error.

    Parameters
    ----------
    model : Model, str, list of str or networkx graph
        A `Model`, or whatever it takes as its graph.
    data : DataFrame or CovarianceData, optional
        It may be a header alone. With none, each name that no `latent` line lists is a column. With rows, the priors
        are given in numbers, and identification takes account of pairs that are never observed together.
    ignore : str or list of str, optional
        Columns to leave out.
    missing : str, number, list or dict, optional
        Codes for missing values, for all columns or by column.

    Returns
    -------
    Check
    """
    model = model if isinstance(model, Model) else Model(model)
    data = None if data is None else as_samples(data, missing)
    lenient = model.with_statements([*model.statements, syntax.Cyclic()])
    if data is None:
        columns = specify_model(lenient, None, ignore).written_columns if model.ordinal or model.ranks else []
        lenient.statements.append(syntax.Ordinals(tuple(model.ordinal_columns(columns))))
        lenient.statements = with_ranks(model, lenient.statements, columns, None)
    specification, problem, warnings = specify_model(lenient, data, ignore), None, []
    if data is not None and not (isinstance(data, pd.DataFrame) and data.empty):
        try:
            problem = build_problem(lenient, data, ignore)
            specification = problem.specification
        except InputError as error:
            warnings.append(f"The model cannot be fitted to these data: {error}")
    has_rows = problem is not None
    if problem is None:
        problem = _without_rows(model, specification)
    found = problem.identification

    graph = specification.graph
    cycle = graph.directed_cycle()
    if cycle and not any(isinstance(line, syntax.Cyclic) for line in model.statements):
        warnings.append("To fit a graph with a directed cycle, add the line `cyclic`.")
    return Check(
        model=model,
        specification=specification,
        has_header=data is not None,
        has_rows=has_rows,
        cycle=cycle,
        chordless_cycle=classes.chordless_cycle(graph.bidirected),
        induced_path=classes.induced_path(graph.bidirected),
        districts=graph.districts(),
        elimination_order=classes.elimination_order(graph.bidirected),
        hasse_order=classes.hasse_order(graph.bidirected),
        unidentified=None if found.rank is None else problem.unidentified,
        identified_by_prior=problem.identified_by_prior,
        df=None if found.rank is None else found.df,
        prior=problem.prior.description,
        priors={name: text for name, text in problem.prior.describe() if name not in specification.auxiliary},
        warnings=[*problem.warnings, *warnings],
    )


def _without_rows(model: Model, specification: Specification) -> Problem:
    """The problem on standardised columns, which checks the priors' lines too."""
    sizes = [len(block.observed) for block in specification.blocks]
    standard = {p: Moments(0, np.zeros(p), np.ones(p), np.eye(p)) for p in set(sizes)}
    moments = [standard[p] for p in sizes]
    prior = model_prior(model, specification, moments)
    return Problem(specification, from_moments(specification, moments), prior, identify_groups(specification))
