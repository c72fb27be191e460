"""Risk studies: the mean loss of estimators over data sets simulated from a known Sigma."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from dmgpy.arguments import check_choice, checked, whole_number
from dmgpy.covariance import estimators
from dmgpy.covariance.districts import split
from dmgpy.covariance.inputs import covariance_graph
from dmgpy.covariance.matrices import as_floats, as_symmetric, is_positive_definite
from dmgpy.covariance.orders import decomposable_order, layered_order
from dmgpy.covariance.recipes import Recipe
from dmgpy.covariance.trials import Trials
from dmgpy.covariance.wishart import no_closed_form
from dmgpy.data import CovarianceData, expand_columns
from dmgpy.errors import InputError, listing
from dmgpy.graphs import classes
from dmgpy.graphs.inputs import GraphLike
from dmgpy.results import Result, plain
from dmgpy.sampling.chains import choose_seed
from dmgpy.sampling.diagnostics import batch_error
from dmgpy.sampling.workers import workers
from dmgpy.tables import Table, number

SLIDES_SIGMA = ((1, 0.4, 0, 0.5), (0.4, 1, 0, 0.5), (0, 0, 1, 0.7), (0.5, 0.5, 0.7, 2))
SLIDES_SIZES = (5, 7, 10, 20, 25, 30, 40)
SLIDES_ALPHAS = ("alpha1:5", "alpha2:5", "alpha1:8", "alpha2:8", "alpha1:11", "alpha2:11")
ESTIMATOR_WORK, TASK_WORK = 5e8, 2e7
"""For one estimator and sample size, in about nanoseconds: by default in all, and in each task."""
MOST_RUNS, MOST_SWEEPS, MOST_ROWS = 1_000_000, 100_000, 10**12


@dataclass(repr=False, eq=False)
class RiskStudy(Result):
    """The risks of estimators: their mean losses over simulated data sets.

    Attributes
    ----------
    table : DataFrame
        A row for each estimator and n, with the `risk` and its Monte Carlo error `mcse`. The risk is NaN where there is
        no estimate, and infinite where it is known to be. `reduction` is the share of maximum likelihood's risk that is
        saved on the same data sets, and `reduction_mcse` is its error.
    loss : str
        The loss function.
    runs : int
        The data sets of each size.
    seed : int
        The seed that repeats the study.
    variables : list of str
        The names of Sigma's rows.
    warnings : list of str
        Reasons to doubt the result.
    """

    table: pd.DataFrame
    loss: str
    runs: int
    seed: int
    variables: list[str]
    warnings: list[str]

    def tables(self, in_full: bool = False) -> list[Table]:
        """A row for each estimator, and then what the best saves on maximum likelihood or, in full, what each does."""
        labels, sizes = self.table.index.unique("estimator"), self.table.index.unique("n")
        rows, bayes = [[label, *(self._risk_text(label, n) for n in sizes)] for label in labels], labels[2:]
        if in_full:
            rows += [[f"reduction: {label}", *(self._reduction_text(label, n) for n in sizes)] for label in bayes]
        elif len(bayes):
            best = {n: self.table.risk.xs(n, level="n")[bayes].fillna(math.inf).idxmin() for n in sizes}
            rows.append(["best reduction", *(self._reduction_text(best[n], n) for n in sizes)])
        title = f"Risk under {self.loss} loss (Monte Carlo error), over {self.runs:,} data sets; seed {self.seed}"
        return [Table(title, ["estimator", *(f"n = {n}" for n in sizes)], rows)]

    def to_dict(self) -> dict[str, Any]:
        rows = self.table.assign(infinite=np.isinf(self.table.risk)).reset_index().to_dict("records")
        settings = {name: getattr(self, name) for name in ("loss", "runs", "seed", "variables")}
        return plain({"command": "covariance simulate", **settings, "risks": rows, "warnings": self.warnings})

    def _risk_text(self, label: str, n: int) -> str:
        risk, mcse = self.table.loc[(label, n), ["risk", "mcse"]]
        if not math.isfinite(risk):
            return "-" if math.isnan(risk) else "infinite"
        return f"{number(risk, 10 * mcse)} ({number(mcse, 10 * mcse)})"

    def _reduction_text(self, label: str, n: int) -> str:
        reduction, mcse = self.table.loc[(label, n), ["reduction", "reduction_mcse"]]
        return "-" if math.isnan(reduction) else f"{100 * reduction:.1f}% ({100 * mcse:.1f})"


@checked
def simulate(
    sigma: object = None,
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
    """Compare the risks of the sample covariance, maximum likelihood and Bayes estimators, on the same simulated data.

    Parameters
    ----------
    sigma : array_like or DataFrame, optional
        The true covariance matrix; rows are drawn from N(0, sigma), whose mean is known. Without it, the defaults of
        all the arguments are table 1 of Khare and Rajaratnam's slides.
    graph : str or networkx.Graph, optional
        The graph that the estimators assume. By default, that of sigma's zeros.
    sizes : list of int, optional
        The rows in a data set.
    scales, alphas : list of str, optional
        Priors, as `fit` takes them. Each pair gives one Bayes estimator; by default there is only `fit`'s prior.
    shrink : str or list of str, optional
        The variables that "star:C" shrinks harder.
    loss : str
        "squared", "entropy", "precision" or "stein".
    runs : int, optional
        The data sets of each size: by default 10,000, or fewer where estimates are slow.
    sweeps : int
        The Gibbs sweeps that an estimate averages where it has no closed form.
    seed : int, optional
        The same seed gives the same result. By default one is chosen, and the result records it.
    jobs : int, optional
        Workers to use; by default one for each core. The result does not depend on it.
    scheduler : str, optional
        The address of a Dask scheduler to run on.
    progress : callable, optional
        Called with the tasks done and their total.

    Returns
    -------
    RiskStudy

    References
    ----------
    Khare and Rajaratnam (2011), "Wishart distributions for decomposable covariance graph models", Annals of Statistics.
    """
    check_choice(loss, estimators.BAYES_ESTIMATOR, "loss")
    sizes = [] if sizes is None else list(sizes)
    if sigma is None:
        sigma, sizes = SLIDES_SIGMA, sizes or SLIDES_SIZES
        scales, alphas = scales or ["trace"], alphas or SLIDES_ALPHAS
    truth, model, warnings = _truth(sigma, graph)
    size, districts = len(model), split(model, layered_order(model) if classes.is_decomposable(model) else None)
    sizes = list(dict.fromkeys(sizes or [size // 2 + 3, size + 10, 2 * size + 20, 4 * size + 40]))
    for n in sizes:
        whole_number(n, "sample size", most=MOST_ROWS)
    whole_number(sweeps, "number of sweeps", most=MOST_SWEEPS)
    if runs is not None:
        whole_number(runs, "number of runs", 2, MOST_RUNS)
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
    if absent := _cases(table, table.risk.isna()):
        warnings.append(f"Too few rows or too weak a prior leave no estimate for {absent}.")
    if heavy := _cases(table, table.pop("heavy")):
        warnings.append(f"The loss has such heavy tails that the risk and its standard error are rough for {heavy}.")
    return RiskStudy(table=table, loss=loss, runs=runs, seed=seed, variables=list(model), warnings=warnings)


def _cases(table: pd.DataFrame, chosen: pd.Series) -> str:
    return listing(f"{label} at n = {n}" for label, n in table.index[chosen])


def _truth(sigma: object, graph: GraphLike | None) -> tuple[np.ndarray, nx.Graph, list[str]]:
    if isinstance(sigma, pd.DataFrame):
        frame = sigma
    elif isinstance(sigma, CovarianceData):
        frame = sigma.matrix
    else:
        values = np.atleast_2d(as_floats(sigma, "Sigma"))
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
    columns = {"risk": risk, "mcse": error, "reduction": 1 - ratio, "reduction_mcse": ratio_error}
    return pd.DataFrame(columns | {"heavy": heavy}, trials.labels)
