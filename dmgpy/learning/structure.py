"""`learn`: from data and background knowledge to a graph, by the method that suits its kind."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dmgpy.arguments import check_choice, checked
from dmgpy.data import Data, as_data, numeric_columns, numeric_values, place
from dmgpy.errors import InputError, listing
from dmgpy.learning.averaging import BATCHES, average, prior_probability
from dmgpy.learning.bidirected import GraphSampler
from dmgpy.learning.bowfree import BowFreeGraphs
from dmgpy.learning.constraints import Constraints, constrain
from dmgpy.learning.homogeneous import MOST_EXACT, HomogeneousGraphs
from dmgpy.learning.inputs import Standardized, standardize
from dmgpy.learning.results import LearnedGraph
from dmgpy.learning.search import perturb_edges, search
from dmgpy.learning.summaries import sampled_fields, searched_fields
from dmgpy.missing_codes import Missing
from dmgpy.sampling.chains import choose_seed
from dmgpy.sampling.workers import workers
from dmgpy.syntax.knowledge import Rule, Tier, parse_knowledge
from dmgpy.syntax.statements import DIRECTED, Edge

MOST_VARIABLES = {"bidirected": 1000, "homogeneous": 300, "mixed": 100}
_RANGES = {
    "fdr": (0, 1),
    "error": (1e-4, 0.5),
    "sweeps": (BATCHES, 10**9),
    "chains": (1, 64),
    "restarts": (1, 1000),
    "penalty": (0, 10**6),
}


@checked
def learn(
    data: object,
    kind: str = "bidirected",
    *,
    missing: Missing = None,
    knowledge: str | Iterable[Rule | Tier] = "",
    ignore: str | Sequence[str] | None = None,
    fdr: float | None = None,
    error: float | None = None,
    sweeps: int | None = None,
    chains: int | None = None,
    restarts: int | None = None,
    penalty: float | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[str, float, float], None] | None = None,
) -> LearnedGraph:
    """Learn a graph on the numeric columns of a table, and say how sure each edge is.

    Parameters
    ----------
    data : DataFrame or CovarianceData
        Rows, or their covariance matrix. Only "bidirected" allows missing values.
    kind : str
        "bidirected" samples covariance graphs under a spike-and-slab prior. "homogeneous" searches for the best exact
        marginal likelihood, and "mixed" for the best extended BIC among acyclic mixed graphs without bows.
    missing : str, number, list or dict, optional
        Codes that stand for missing values, as `--missing` takes them, or a dict of them by column.
    knowledge : str
        Required and forbidden edges, and tiers, as the text of a `.knowledge` file.
    ignore : str or list of str, optional
        Columns to leave out. Ids and running numbers are left out unasked, with a warning.
    fdr : float, optional
        For "bidirected": choose the most edges whose expected share of false ones is within this. By default, choose
        those of probability over 1/2.
    error : float, optional
        For "bidirected": sample until no edge's probability has a larger Monte Carlo error. By default 0.02.
    sweeps : int, optional
        For "bidirected": run each chain for so many sweeps instead.
    chains : int, optional
        For "bidirected": by default 4.
    restarts : int, optional
        For the searches: by default 8.
    penalty : float, optional
        For the searches: an edge's cost in log score, beyond what the marginal likelihood or BIC charges. By default 0
        for "homogeneous", and the log of the number of variables for "mixed".
    seed : int, optional
        The same seed gives the same result. By default one is chosen, and the result records it.
    jobs : int, optional
        Workers to use; by default one for each core. The result does not depend on it.
    scheduler : str, optional
        The address of a Dask scheduler to run on.
    progress : callable, optional
        Called with a description, the work done and its total.

    Returns
    -------
    LearnedGraph

    References
    ----------
    Wang (2015), "Scaling it up: stochastic search structure learning in graphical models", Bayesian Analysis.
    Nowzohour, Maathuis, Evans and Buhlmann (2017), "Distributional equivalence and structure learning for bow-free
    acyclic path diagrams", Electronic Journal of Statistics.
    """
    check_choice(kind, MOST_VARIABLES, "kind of graph")
    data = as_data(data, missing)
    lines = parse_knowledge(knowledge) if isinstance(knowledge, str) else list(knowledge)
    required = {
        name for line in lines if isinstance(line, Rule) and line.required for name in (line.source, line.target)
    }
    sample = standardize(data, ignore, MOST_VARIABLES[kind], required)
    given = {"fdr": fdr, "error": error, "sweeps": sweeps, "chains": chains, "restarts": restarts, "penalty": penalty}
    options = _options(kind, given, len(sample.names))
    constraints = constrain(lines, sample.names, sample.skipped, kind == "mixed")
    seed, show = choose_seed(seed), progress or (lambda *_: None)

    with workers(jobs, scheduler) as executor:
        if kind == "bidirected":
            sampler = GraphSampler.of(sample, constraints)
            length = options["sweeps"], options["error"], options["chains"]
            fields = sampled_fields(sample, constraints, options, average(sampler, *length, seed, executor, show))
            prior = prior_probability(sampler, seed)
            fields["details"] |= {"prior_edge_probability": prior[0], "prior_edge_probability_mcse": prior[1]}
        else:
            space = _space(kind, data, sample, constraints, options["penalty"])
            if isinstance(space, HomogeneousGraphs) and len(sample.names) <= MOST_EXACT:
                space.start()  # refuses knowledge that no forest fits
                options["restarts"], found = None, perturb_edges(space, space.best(), np.random.SeedSequence(0))
            else:
                found = search(space, options["restarts"], seed, executor, show)
            fields = searched_fields(kind, sample, constraints, options, found, space.marks(found.graph))
    result = LearnedGraph(
        kind=kind,
        variables=sample.names,
        skipped=sample.skipped,
        n=sample.n,
        seed=seed,
        options=options | {"ignore": ignore},
        **fields,
    )
    warnings = sample.warnings + constraints.warnings + result.warnings
    return replace(result, warnings=warnings, anchor=_anchor(result, data))


def _options(kind: str, given: dict[str, Any], size: int) -> dict[str, Any]:
    """The kind's options, with their defaults."""
    options: dict[str, Any] = {"restarts": 8, "penalty": math.log(size) if kind == "mixed" else 0.0}
    if kind == "bidirected":
        options = {"fdr": None, "error": 0.02, "sweeps": None, "chains": 4}
    for name, value in given.items():
        if value is not None:
            least, most = _RANGES[name]
            if name not in options:
                raise InputError(f"--{name} does not apply to --kind {kind}", "Leave it out")
            if not least <= value <= most:
                raise InputError(f"--{name} is {value:g}", f"Give a number from {least:g} to {most:,}")
            options[name] = value
    return options


def _space(
    kind: str, data: Data, sample: Standardized, constraints: Constraints, penalty: float
) -> HomogeneousGraphs | BowFreeGraphs:
    if sample.incomplete is not None:
        incomplete = listing(np.array(sample.names)[np.isnan(sample.incomplete).any(axis=0)])
        cause = (
            f"--kind {kind} needs complete rows, and values are missing in {incomplete} ({sample.n_missing:,} in all)"
        )
        raise InputError(cause, "Remove the incomplete rows or those columns, or use --kind bidirected", place(data))
    if kind == "homogeneous":
        return HomogeneousGraphs(sample.scatter, sample.n - 1, penalty, constraints)
    if sample.n < len(sample.names) + 5:
        cause = f"--kind mixed needs 5 more rows than variables, and there are {sample.n} for {len(sample.names)}"
        raise InputError(cause, "Drop columns with --ignore, or use --kind bidirected", place(data))
    return BowFreeGraphs(sample.correlation, sample.n, math.log(sample.n) / 2 + penalty, constraints)


def _anchor(result: LearnedGraph, data: Data) -> Edge | None:
    """With no directed edge `gibbs` reads every numeric column, and it would refuse some that were ignored here."""
    left_out = [name for name in numeric_columns(data) if name in result.skipped]
    if left_out and isinstance(data, pd.DataFrame) and not (result.chosen["arrow"] == DIRECTED).any():
        try:
            numeric_values(data, left_out, missing=True)
        except InputError:
            return Edge(result.variables[0], DIRECTED, result.variables[1], value=0.0)
    return None
