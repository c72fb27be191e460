"""`learn`: from data and background knowledge to a graph, by the method that suits its kind."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dmgpy.arguments import check_choice, checked
from dmgpy.covariance.held_out import held_out_loglik, held_out_rows
from dmgpy.data import (
    Data,
    Missing,
    as_data,
    column_names,
    expand_columns,
    missing_codes,
    numeric_columns,
    numeric_values,
    place,
)
from dmgpy.errors import InputError
from dmgpy.learning.averaging import BATCHES
from dmgpy.learning.constraints import constrain, named_variables, needs_its_variables
from dmgpy.learning.inputs import standardize
from dmgpy.learning.interventions import observational_rows
from dmgpy.learning.methods import Task, learn_bidirected, learn_homogeneous, learn_mixed
from dmgpy.learning.results import LearnedGraph
from dmgpy.learning.tails import with_copula
from dmgpy.sampling.chains import choose_seed
from dmgpy.sampling.workers import workers
from dmgpy.syntax.knowledge import Intervention, Line, parse_knowledge
from dmgpy.syntax.statements import DIRECTED, Edge

METHODS = {"bidirected": learn_bidirected, "homogeneous": learn_homogeneous, "mixed": learn_mixed}
MOST_VARIABLES = {"bidirected": 1000, "homogeneous": 300, "mixed": 100}
_RANGES = {
    "factors": (0, 100),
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
    knowledge: str | Iterable[Line] = "",
    ignore: str | Sequence[str] | None = None,
    ranks: str | Sequence[str] | None = None,
    test: object = None,
    factors: int | str | None = None,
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

    The prior of "bidirected", on standardised data, makes an edge's covariance N(0, 0.4^2), a variance exponential with
    mean 2, and the share of pairs joined uniform, with five times the weight on the empty graph. Only positive definite
    matrices count, which favours sparse graphs. Past 500 variables, at most 10 m of the m variables' pairs may
    correlate above sqrt(2 log m / n) beyond the factors.

    "mixed" scores the maximum log-likelihood less log(n) / 2 + `penalty` for each edge. The odds of a pair's support
    are exp(the best score with an edge there - the best without), and graphs score alike within 3.5 + log(m) of the
    best, or 3 for "homogeneous". That kind is searched exhaustively up to 18 variables.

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
        Required and forbidden edges, tiers and interventions, as the text of a `.knowledge` file.
    ignore : str or list of str, optional
        Columns to leave out. Ids and running numbers are left out unasked, with a warning.
    ranks : str or list of str, optional
        The columns of which only the order counts, as in a Gaussian copula; or "all". Edges and the estimate are then
        of the standard normal variables that underlie them, and every kind allows missing values.
    test : DataFrame, optional
        Held-out rows, to score under the estimated covariance matrix.
    factors : int or "auto", optional
        For "bidirected": the number of common factors beside the graph. By default "auto": as many as it takes to
        reproduce the data's leading eigenvalues.
    fdr : float, optional
        For "bidirected": choose the most edges whose expected share of false ones is within this. By default, choose
        those of probability over 1/2.
    error : float, optional
        For "bidirected": sample until no edge's probability has a larger Monte Carlo error. By default 0.02, which
        a few edges of a large graph may miss.
    sweeps : int, optional
        For "bidirected": run each chain for so many sweeps instead.
    chains : int, optional
        For "bidirected": by default 4.
    restarts : int, optional
        For the searches: the starts in each round; by default 8.
    penalty : float, optional
        For the searches: an edge's cost in log score, beyond what the marginal likelihood or BIC charges. For
        "homogeneous", the default gives an edge to 5% of tables of independent columns. For "mixed", it is the log of
        the number of variables.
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
    interventions = [line for line in lines if isinstance(line, Intervention)]
    ignored = expand_columns(ignore, column_names(data))
    labels = [line.column for line in interventions if line.column in column_names(data)]
    named = {name for line in lines if needs_its_variables(line) for name in named_variables(line)}
    sample = standardize(data, [*ignored, *labels], MOST_VARIABLES[kind], named, ranks)
    sampling = {"factors": _factors(factors), "fdr": fdr, "error": error, "sweeps": sweeps, "chains": chains}
    options = _options(kind, sampling | {"restarts": restarts, "penalty": penalty})
    constraints = constrain(lines, sample.names, sample.skipped, kind == "mixed", ignored)
    if sample.ranked and interventions:
        cause = "ranks stand for Gaussian variables, which rows pooled from several interventions do not have"
        raise InputError(cause, "Transform the columns, as by a logarithm, in place of ranks", interventions[0].place)
    if sample.ranked and test is not None:
        sample.warnings.append("The held-out rows are not scored: with ranked columns, no row has a density.")
        test = None
    held_out = None if test is None else _held_out(test, data, sample.names, interventions)
    seed, show = choose_seed(seed), progress or (lambda *_: None)
    sample = with_copula(sample)

    with workers(jobs, scheduler) as executor:
        found = METHODS[kind](Task(data, sample, constraints, interventions, options, seed, executor, show))
    result = LearnedGraph(
        kind=kind,
        variables=sample.names,
        skipped=sample.skipped,
        n=sample.n,
        seed=seed,
        options=found.options | {"ignore": ignore, "ranks": ranks},
        **found.fields,
    )
    if held_out is not None:
        score = held_out_loglik(held_out - found.shift * sample.sd, result.covariance.to_numpy())
        result = replace(result, predictive_loglik=score)
    warnings = sample.warnings + constraints.warnings + result.warnings
    return replace(result, warnings=warnings, anchor=_anchor(result, data))


def _factors(given: int | str | None) -> int | str | None:
    if not isinstance(given, str) or given == "auto":
        return given
    if not given.isdecimal() or len(given) > 9:
        raise InputError(f"--factors is {given}", "Give a whole number, or auto")
    return int(given)


def _options(kind: str, given: dict[str, Any]) -> dict[str, Any]:
    """The kind's options, with the defaults that do not depend on the data."""
    options: dict[str, Any] = {"restarts": 8, "penalty": None}
    if kind == "bidirected":
        options = {"factors": "auto", "fdr": None, "error": None, "sweeps": None, "chains": 4}
    for name, value in given.items():
        if value is not None:
            least, most = _RANGES[name]
            if name not in options:
                raise InputError(f"--{name} does not apply to --kind {kind}", "Leave it out")
            if value != "auto" and not least <= value <= most:
                raise InputError(f"--{name} is {value:g}", f"Give a number from {least:g} to {most:,}")
            options[name] = value
    return options


def _held_out(test: object, data: Data, names: list[str], interventions: list[Intervention]) -> np.ndarray:
    """The centred rows to score. The estimate is that of rows with no intervention, so only those count."""
    table = as_data(test, missing_codes(data))
    rows = held_out_rows(table, data, names)
    if isinstance(table, pd.DataFrame) and not len(rows := rows[observational_rows(table, interventions)]):
        remedy = "Hold out rows with no intervention, or none at all"
        raise InputError("every held-out row is from an intervention", remedy, place(table))
    return rows


def _anchor(result: LearnedGraph, data: Data) -> Edge | None:
    """With no directed edge `gibbs` reads every numeric column, and it would refuse some that were ignored here."""
    left_out = [name for name in numeric_columns(data) if name in result.skipped]
    has_paths = result.loadings is not None or (result.chosen["arrow"] == DIRECTED).any()
    if left_out and isinstance(data, pd.DataFrame) and not has_paths:
        try:
            numeric_values(data, left_out, missing=True)
        except InputError:
            return Edge(result.variables[0], DIRECTED, result.variables[1], value=0.0)
    return None
