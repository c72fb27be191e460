"""Estimate a sparse covariance matrix from data."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import networkx as nx
import numpy as np
import pandas as pd

from dmgpy.arguments import check_choice, checked
from dmgpy.covariance.districts import District, join, split
from dmgpy.covariance.estimators import (
    AVERAGES,
    ESTIMATORS,
    check_estimable,
    exact_average,
    sampled_average,
)
from dmgpy.covariance.held_out import held_out_loglik, held_out_rows
from dmgpy.covariance.inputs import centred_scatter, covariance_graph
from dmgpy.covariance.matrices import is_positive_definite, standardized
from dmgpy.covariance.maxima import maximum_likelihood, standard_errors
from dmgpy.covariance.normalizer import LogConstant
from dmgpy.covariance.orders import decomposable_order, layered_order
from dmgpy.covariance.recipes import DefaultRecipe, Recipe
from dmgpy.covariance.results import CovarianceFit
from dmgpy.covariance.sampler import Entries
from dmgpy.covariance.wishart import CovarianceWishart, no_closed_form
from dmgpy.data import Data, Missing, as_data, collinear_columns, data_warnings, expand_columns
from dmgpy.errors import InputError, listing
from dmgpy.graphs.inputs import GraphLike
from dmgpy.graphs.variables import ModelVariables
from dmgpy.sampling.chains import Progress, RunLength, choose_seed, run_chains
from dmgpy.sampling.diagnostics import check_level, summarize
from dmgpy.sampling.workers import workers

MOST_DRAWN = 2000
"""With more parameters than this, draws that the estimate does not need are made only when asked for."""
MOST_TESTED = 100
"""The largest district for which a Bayesian fit runs maximum likelihood too, for the deviance."""
BATCHES = 20

Names = str | Sequence[str] | None


@checked
def fit(
    graph: GraphLike,
    data: object,
    *,
    test: object = None,
    missing: Missing = None,
    scale: str | None = None,
    alpha: str | None = None,
    shrink: Names = None,
    estimator: str = "mean",
    order: Names = None,
    ignore: Names = None,
    draws: bool | None = None,
    n_samples: int | None = None,
    burn_in: int = 0,
    step: int = 1,
    chains: int | None = None,
    ess: float = 1000,
    level: float = 0.95,
    marginal_likelihood: bool = False,
    restarts: int | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> CovarianceFit:
    """Estimate a covariance matrix Sigma that is zero at a graph's missing edges.

    The data is centred, and counts n - 1 rows. The default prior is weak, and free of units and of the order of
    the columns.

    Where the rows are few for a vertex's neighbours, the default gives the weight of w rows (`tau` in the result) to a
    target with the sample variances and, within a clique, a common correlation. Covariances then move a share
    w / (n + w) of the way to it. The edges of a path between two large cliques come out low: a shape that
    left them unbiased would inflate the variance of the vertex at which the path starts.

    Maximum likelihood fits S with the divisor n - 1, and its deviance is the likelihood ratio statistic of all n rows.
    For m variables, the p-value is withheld when m sqrt(df) > 2 n, where the chi-square test rejects true graphs. In a
    marginal likelihood, a U that is taken from the data counts as fixed.

    Parameters
    ----------
    graph : str or networkx.Graph
        The bi-directed edges, as the text of a `.graph` file or as a graph on the columns' names.
    data : DataFrame or CovarianceData
        Complete rows, or their covariance matrix. Every numeric column counts.
    test : DataFrame, optional
        Held-out rows, on which the estimate is scored.
    missing : str, number, list or dict, optional
        Codes that stand for missing values, as `--missing` takes them, or a dict of them by column.
    scale : str, optional
        The prior's U: "residual", "diagonal", "trace", "identity" or "zero". Add ":TAU" or ":empirical" for a multiple.
    alpha : str, optional
        The prior's shapes: "alpha1:C", "alpha2:C", "star:C", "reference" or "empirical".
    shrink : str or list of str, optional
        The variables that "star:C" shrinks harder.
    estimator : str
        "mean", "precision", "stein", "mode" or "mode-ld", on a decomposable graph; or "ml", on any graph.
    order : str or list of str, optional
        An elimination order. By default one is found.
    ignore : str or list of str, optional
        Columns to leave out.
    draws : bool, optional
        Whether to sample where the estimate needs no draws. By default, yes up to 2,000 parameters.
    n_samples : int, optional
        The steps in each chain, with the burn-in. By default the chains run until they converge.
    burn_in, step : int
        With `n_samples`: discard the first `burn_in` steps, and keep every `step`-th of the rest.
    chains : int, optional
        By default 4, or 1 with `n_samples`.
    ess : float
        The bulk effective sample size that convergence needs.
    level : float
        The probability of the central credible intervals.
    marginal_likelihood : bool
        Estimate it by Monte Carlo where it has no closed form. Where it has one, it comes unasked.
    restarts : int, optional
        Random starts in the search for a mode or for maximum likelihood.
    seed : int, optional
        The same seed gives the same result. By default one is chosen, and the result records it.
    jobs : int, optional
        Workers to use; by default one for each core. The result does not depend on it.
    scheduler : str, optional
        The address of a Dask scheduler to run on.
    progress : callable, optional
        Called with the state of the chains as they run.

    Returns
    -------
    CovarianceFit

    References
    ----------
    Khare and Rajaratnam (2011), "Wishart distributions for decomposable covariance graph models", Annals of Statistics.
    """
    check_choice(estimator, ESTIMATORS, "estimator")
    check_level(level)
    length, seed = RunLength(n_samples, burn_in, step, chains=chains, ess=ess), choose_seed(seed)
    data = as_data(data, missing)
    variables = covariance_graph(graph, data, ignore)
    graph, names, warnings = variables.graph.bidirected, variables.observed, variables.warnings
    recipe = Recipe.parse(scale, alpha, expand_columns(shrink, names))
    if shrink and recipe.family != "star":
        raise InputError("variables to shrink are named, and only alpha star:C uses them", "Use that, or name none")
    scatter, n = centred_scatter(data, names)
    warnings += data_warnings(data, names)
    held_out = None if test is None else held_out_rows(test, data, names)

    if estimator == "ml":
        return _fit_by_maximum_likelihood(variables, scatter, n, restarts, held_out)

    ordered = decomposable_order(graph, None if order is None else expand_columns(order, names))
    if order is None and isinstance(recipe, DefaultRecipe):
        ordered = layered_order(_by_correlation(graph, scatter))
    districts = split(graph, ordered)
    exact = all(district.is_hasse for district in districts)
    if recipe.is_empirical and not exact:
        raise no_closed_form(graph, "empirical Bayes", "Give c, as in alpha2:5")
    if recipe.scale == "zero":
        _check_full_rank(districts, scatter, n, "the posterior is improper", "a scale other than zero")
    chosen = recipe.hyperparameters(districts, scatter, n - 1)
    prior = CovarianceWishart(graph, chosen.scale, chosen.alpha, ordered)
    posterior = prior.update(scatter, n - 1)
    for part in posterior.parts():
        check_estimable(*part, estimator, "the posterior")
    warnings += chosen.warnings
    if recipe.scale in ("trace", "identity"):
        warnings += _strong_prior_warnings(names, chosen.scale, scatter)
    warnings += _collinearity_warnings(districts, scatter, n)
    evidence = (
        _log_marginal_likelihood(prior, scatter, n - 1, seed)
        if marginal_likelihood or (exact and prior.is_proper)
        else None
    )
    warnings += evidence.warnings if evidence else []

    sampler, needed, run = posterior.sampler(), estimator in AVERAGES and not exact, None
    if needed and draws is False:
        raise no_closed_form(graph, f"the {ESTIMATORS[estimator]} without draws", "Allow draws, or ask for the mode")
    if needed or draws or (draws is None and (n_samples or len(sampler.names) <= MOST_DRAWN)):
        with workers(jobs, scheduler) as executor:
            run = run_chains(sampler, length, executor, seed, progress, jobs=jobs)
        warnings += run.warnings
    elif draws is None:
        warnings.append(f"With {len(sampler.names):,} parameters there are no draws or intervals unless asked for.")

    if estimator in AVERAGES:
        estimate, errors = _average(posterior, estimator, sampler.entries, run.draws if run else None)
    else:
        (estimate, more), errors = posterior.search_mode(estimator, restarts), np.zeros_like(scatter)
        warnings += more
    matrix, parameters = _tables(names, sampler.entries, estimate, estimate_mcse=errors)
    if run:
        parameters = parameters.join(summarize(run.diagnostics, run.names, level))
    options = {"estimator": estimator, "prior": recipe.label, "c": chosen.c, "tau": chosen.tau, "shrink": recipe.shrink}
    options |= {"scale": recipe.scale, "level": level, **vars(length)}
    without_closed_form = "block Gibbs sampler" if needed else "iterative fitting"
    deviance, df = _deviance(graph, districts, scatter, n)
    return CovarianceFit(
        estimate=matrix,
        estimate_mcse=pd.DataFrame(errors, names, names),
        parameters=parameters,
        method="closed form" if exact else without_closed_form,
        graph=graph,
        n=n,
        skipped=variables.skipped,
        options=options,
        deviance=deviance,
        df=df,
        prior=prior,
        posterior=posterior,
        log_marginal_likelihood=evidence,
        predictive_loglik=None if held_out is None else held_out_loglik(held_out, estimate),
        run=run,
        warnings=warnings,
    )


def log_columns(graph: GraphLike, data: Data, ignore: Names = None) -> list[str]:
    """The header of a fit's log of draws."""
    return Entries(split(covariance_graph(graph, data, ignore).graph.bidirected)).log_columns


def _by_correlation(graph: nx.Graph, scatter: np.ndarray) -> nx.Graph:
    """The graph with its vertices listed by their squared correlations, so that no tie goes by the columns' order."""
    vertices, strengths = list(graph), np.square(standardized(scatter)[0]).sum(axis=0).round(6)
    listed = nx.empty_graph([vertices[k] for k in np.argsort(strengths, kind="stable")])
    listed.add_edges_from(graph.edges)
    return listed


def _fit_by_maximum_likelihood(
    variables: ModelVariables, scatter: np.ndarray, n: int, restarts: int | None, held_out: np.ndarray | None
) -> CovarianceFit:
    graph = variables.graph.bidirected
    districts = split(graph)
    _check_full_rank(districts, scatter, n, "there is no maximum likelihood estimate", "a Bayes estimator")
    best = maximum_likelihood(graph, scatter / (n - 1), restarts=restarts)
    errors = join(districts, [standard_errors(one, one.block(best.covariance), n - 1) for one in districts])
    matrix, parameters = _tables(variables.observed, Entries(districts), best.covariance, se=errors)
    method = "closed form" if all(district.is_hasse for district in districts) else "iterative fitting"
    return CovarianceFit(
        estimate=matrix,
        parameters=parameters,
        method=method,
        graph=graph,
        n=n,
        skipped=variables.skipped,
        options={"estimator": "ml", "restarts": restarts},
        deviance=None if best.deviance_per_row is None else n * best.deviance_per_row,
        df=best.df,
        predictive_loglik=None if held_out is None else held_out_loglik(held_out, best.covariance),
        warnings=variables.warnings + best.warnings,
    )


def _check_full_rank(districts: Sequence[District], scatter: np.ndarray, n: int, cause: str, other: str) -> None:
    for district in districts:
        if n <= len(district):
            cause += f": {n} rows are too few for the {len(district)} connected variables {listing(district.names, 4)}"
            raise InputError(cause, f"Use {other}, or more rows than variables")
        if collinear := collinear_columns(district.block(scatter), district.names):
            raise InputError(f"{cause}: {listing(collinear)} are collinear", f"Drop one of them, or use {other}")


def _collinearity_warnings(districts: Sequence[District], scatter: np.ndarray, n: int) -> list[str]:
    """A proper prior hides an exact relation, such as a copied column. With too few rows there always is one."""
    singular = (one for one in districts if n > len(one) and not is_positive_definite(one.block(scatter)))
    return [
        f"{listing(collinear)} are collinear, and only the prior keeps them apart. Drop one of them."
        for one in singular
        if (collinear := collinear_columns(one.block(scatter), one.names))
    ]


def _strong_prior_warnings(names: list[str], scale: np.ndarray, scatter: np.ndarray) -> list[str]:
    if outweighed := [names[k] for k in np.flatnonzero(np.diag(scale) > np.diag(scatter))]:
        return [
            f"The prior's scale outweighs the data on {listing(outweighed)}, and at least doubles the variance. "
            "The scale `diagonal` follows each column's units."
        ]
    return []


def _log_marginal_likelihood(prior: CovarianceWishart, scatter: np.ndarray, n: int, seed: int) -> LogConstant:
    try:
        return prior.log_marginal_likelihood(scatter, n, seed=seed)
    except InputError as error:
        if not prior.is_proper:
            raise
        remedy = "That happens when the graph fits badly. `dmgpy score-bidirected` scores any graph"
        raise InputError(error.cause, remedy) from error


def _average(
    posterior: CovarianceWishart, estimator: str, entries: Entries, draws: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The estimate, and its Monte Carlo error from the spread over batches of draws."""
    estimates, errors = [], []
    for (district, scale, alpha), places in zip(posterior.parts(), entries.of_district, strict=True):
        if district.is_hasse or draws is None:
            estimates.append(exact_average(district, scale, alpha, estimator))
            errors.append(np.zeros_like(scale))
            continue
        pooled = draws[:, :, places].reshape(-1, len(places))
        estimates.append(sampled_average(district, pooled, estimator))
        batches = np.array_split(pooled, count := min(BATCHES, len(pooled)))
        squares = sum((sampled_average(district, batch, estimator) - estimates[-1]) ** 2 for batch in batches)
        errors.append(np.sqrt(squares / (count * (count - 1))) if count > 1 else np.full_like(scale, np.nan))
    return join(posterior.districts, estimates), join(posterior.districts, errors)


def _tables(
    names: list[str], entries: Entries, estimate: np.ndarray, **errors: np.ndarray
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The estimate as a matrix, and as a table of parameters."""
    columns = {key: matrix[entries.rows, entries.columns] for key, matrix in {"estimate": estimate, **errors}.items()}
    parameters = pd.DataFrame({"column": entries.log_columns, **columns}, pd.Index(entries.names, name="parameter"))
    return pd.DataFrame(estimate, names, names), parameters


def _deviance(
    graph: nx.Graph, districts: Sequence[District], scatter: np.ndarray, n: int
) -> tuple[float | None, int | None]:
    if n > len(graph) and max(map(len, districts)) <= MOST_TESTED and is_positive_definite(scatter):
        with suppress(InputError):  # too near to singular for maximum likelihood, though not for the posterior
            best = maximum_likelihood(graph, scatter / (n - 1))
            return None if best.deviance_per_row is None else n * best.deviance_per_row, best.df
    return None, None
