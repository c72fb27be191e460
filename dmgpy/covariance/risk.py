"""Risk studies: the mean loss of estimators over data sets simulated from a known Sigma."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dmgpy.covariance import estimators
from dmgpy.covariance.districts import split
from dmgpy.covariance.inputs import covariance_graph
from dmgpy.covariance.matrices import as_symmetric, is_positive_definite
from dmgpy.covariance.recipes import Recipe
from dmgpy.covariance.trials import Trials
from dmgpy.covariance.wishart import decomposable_order, no_closed_form
from dmgpy.data import CovarianceData, expand_columns
from dmgpy.errors import InputError, listing
from dmgpy.graphs import classes
from dmgpy.graphs.given import GraphLike
from dmgpy.sampling.chains import choose_seed
from dmgpy.sampling.diagnostics import batch_error
from dmgpy.sampling.workers import workers

SLIDES_SIGMA = ((1, 0.4, 0, 0.5), (0.4, 1, 0, 0.5), (0, 0, 1, 0.7), (0.5, 0.5, 0.7, 2))
SLIDES_SIZES = (5, 7, 10, 20, 25, 30, 40)
SLIDES_ALPHAS = ("alpha1:5", "alpha2:5", "alpha1:8", "alpha2:8", "alpha1:11", "alpha2:11")
ESTIMATOR_WORK, TASK_WORK = 5e8, 2e7
"""For one estimator and sample size, in about nanoseconds: by default in all, and in each task."""
MOST_RUNS, MOST_SWEEPS, MOST_ROWS = 1_000_000, 100_000, 10**12


@dataclass
class RiskStudy:
    """`table` has a row for each estimator and n, with the `risk` and its `standard_error`.

    `reduction` is the share of maximum likelihood's risk that is saved, on the same data sets, and `reduction_error`
    is its standard error. The risk is NaN where there is no estimate, and infinite where it is known to be.
    """

    table: pd.DataFrame
    loss: str
    runs: int
    seed: int
    variables: list[str] = field(repr=False)
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        rows = self.table.assign(infinite=np.isinf(self.table.risk)).reset_index().to_dict("records")
        settings = {name: getattr(self, name) for name in ("loss", "runs", "seed", "variables")}
        return {"command": "covariance simulate", **settings, "risks": rows, "warnings": self.warnings}


def simulate(
    sigma: ArrayLike | None = None,
    graph: GraphLike | None = None,
    *,
    sizes: Sequence[int] | None = None,
    scales: Sequence[str] | None = None,
    alphas: Sequence[str] | None = None,
    shrink: str | Sequence[str] | None = None,
    loss: str = "squared",
    runs: int | None = None,
    sweeps: int = 1000,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> RiskStudy:
    """The risks of the sample covariance, maximum likelihood and the Bayes estimator under each scale and alpha.

    Each of `runs` data sets has n rows from N(0, sigma), whose mean is known. The graph is by default that of sigma's
    zeros. Where there is no closed form, an estimate averages `sweeps` Gibbs sweeps. With no `sigma`, the defaults are
    table 1 of Khare and Rajaratnam's slides; otherwise they are the prior of `fit`, and 10,000 runs or fewer.
    """
    estimators.check_choice(loss, estimators.BAYES_ESTIMATOR, "loss")
    sizes = [] if sizes is None else list(sizes)
    if sigma is None:
        sigma, sizes = SLIDES_SIGMA, sizes or SLIDES_SIZES
        scales, alphas = scales or ["trace"], alphas or SLIDES_ALPHAS
    truth, model, warnings = _truth(sigma, graph)
    size, districts = len(model), split(model)
    sizes = list(dict.fromkeys(sizes or [size // 2 + 3, size + 10, 2 * size + 20, 4 * size + 40]))
    for name, counts, most in (("a sample size", sizes, MOST_ROWS), ("the number of sweeps", [sweeps], MOST_SWEEPS)):
        for count in counts:
            if not (1 <= count <= most and count % 1 == 0):
                raise InputError(f"{name} is {count}", f"Give a whole number from 1 to {most:,}")
    if runs is not None and not 2 <= runs <= MOST_RUNS:
        raise InputError(f"the number of runs is {runs}", f"Give from 2 to {MOST_RUNS:,}")
    recipes = _recipes(model, scales, alphas, expand_columns(shrink, model), warnings)
    trials = Trials(truth, districts, recipes, loss, sweeps)
    cost = trials.cost(min(sizes))
    runs = runs or int(np.clip(float(f"{ESTIMATOR_WORK / cost:.1g}"), 20, 10_000))

    seed, batch = choose_seed(seed), max(1, int(TASK_WORK / cost))
    tasks = [(int(n), min(batch, runs - done), (seed, int(n), done)) for n in sizes for done in range(0, runs, batch)]
    losses: dict[int, list[np.ndarray]] = {n: [] for n in sizes}
    with workers(jobs, scheduler) as executor:
        for done, future in enumerate([executor.submit(trials.losses, *task) for task in tasks]):
            losses[tasks[done][0]].append(future.result())
            if progress:
                progress(done + 1, len(tasks))
    tables = {n: _summarize(trials, n, np.concatenate(losses[n], axis=1)) for n in sizes}
    table = pd.concat(tables, names=["n", "estimator"]).swaplevel().loc[trials.labels]
    for column, text in (
        (table.risk.isna(), "Too few rows or too weak a prior leave no estimate for"),
        (table.pop("heavy"), "The loss has such heavy tails that the risk and its standard error are rough for"),
    ):
        if affected := [f"{label} at n = {n}" for label, n in table.index[column]]:
            warnings.append(f"{text} {listing(affected)}.")
    return RiskStudy(table, loss, runs, seed, list(model), warnings)


def _truth(sigma: ArrayLike, graph: GraphLike | None) -> tuple[np.ndarray, nx.Graph, list[str]]:
    if isinstance(sigma, pd.DataFrame):
        frame = sigma
    else:
        values = np.atleast_2d(np.asarray(sigma, dtype=float))
        names = list(graph) if isinstance(graph, nx.Graph) else [f"X{k + 1}" for k in range(len(values))]
        frame = pd.DataFrame(as_symmetric(values, names, "Sigma"), names, names)
    data = CovarianceData(frame, len(frame) + 1)
    variables = covariance_graph(nx.from_pandas_adjacency(data.matrix != 0) if graph is None else graph, data)
    truth, found = data.matrix.to_numpy(), variables.graph.bidirected
    if not is_positive_definite(truth):
        raise InputError("Sigma is not positive definite", "Check it for a typo")
    if outside := np.count_nonzero(np.triu(truth, 1) * (nx.to_numpy_array(found) == 0)):
        variables.warnings.append(f"Sigma is not zero at {outside:,} of the graph's missing edges: the model is wrong.")
    return truth, found, variables.warnings


def _recipes(
    graph: nx.Graph, scales: Sequence[str] | None, alphas: Sequence[str] | None, shrink: list[str], warnings: list[str]
) -> list[Recipe]:
    if not (scales or alphas or classes.is_decomposable(graph)):
        warnings.append("The graph is not decomposable, so it has no Wishart prior and no Bayes estimator here.")
        return []
    decomposable_order(graph)
    pairs = ((scale, alpha) for alpha in alphas or [""] for scale in scales or [""])
    recipes = [Recipe.parse(None if alpha == "reference" else scale, alpha, shrink) for scale, alpha in pairs]
    if any(recipe.is_empirical for recipe in recipes) and not classes.is_homogeneous(graph):
        raise no_closed_form(graph, "empirical Bayes", "Give c, as in alpha2:5")
    return list({recipe.label: recipe for recipe in recipes}.values())


def _summarize(trials: Trials, n: int, losses: np.ndarray) -> pd.DataFrame:
    runs, risk, error = losses.shape[1], losses.mean(axis=1), batch_error(losses.T)
    # One run holds over half of the variance.
    heavy = (np.square(losses - risk[:, None]).max(axis=1) > (error * runs) ** 2 / 2) & (runs >= 200)
    spare = math.inf  # the degrees of freedom that decide which moments maximum likelihood's loss has
    if trials.loss == "squared" and trials.inverted_size and np.isfinite(risk[1]):
        spare = n - trials.inverted_size
    heavy[1] = spare > 3 and (heavy[1] or spare <= 7)
    ratio = risk / risk[1] if spare > 3 else np.full_like(risk, np.nan)
    ratio_error = batch_error((losses - ratio[:, None] * losses[1]).T) / risk[1]
    if spare <= 3:
        risk[1], error[1] = math.inf, math.nan
    columns = {"risk": risk, "standard_error": error, "reduction": 1 - ratio, "reduction_error": ratio_error}
    return pd.DataFrame(columns | {"heavy": heavy}, trials.labels)
