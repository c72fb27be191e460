"""Fitting a chain graph to a table: the mode, the Laplace precision and exact draws."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from dmgpy.arguments import checked
from dmgpy.chain.coding import Coding, as_rows, as_runs, complete_rows, joined
from dmgpy.chain.compositions import count_warnings, log_ratios
from dmgpy.chain.discoveries import discover
from dmgpy.chain.hyperparameters import Scales, hyperparameters, known_effects
from dmgpy.chain.independent import MOST_UNKNOWNS_ITERATED, IndependentPosterior, check_size
from dmgpy.chain.labelled import solvable
from dmgpy.chain.laplace import laplace
from dmgpy.chain.model import MOST_COLUMNS, ConjugatePosterior, Regression
from dmgpy.chain.parameters import Parameters, centred, predictor_names
from dmgpy.chain.priors import Prior
from dmgpy.chain.results import Fit, IndependentDraws, Mode
from dmgpy.chain.samplers import ConjugateSampler, IndependentSampler
from dmgpy.data import (
    Missing,
    collinear_columns,
    column_names,
    data_warnings,
    expand_columns,
    numeric_values,
    place,
    select_columns,
)
from dmgpy.errors import InputError, listing
from dmgpy.sampling.chains import FIRST_ROUND_STEPS, MOST_VALUES, Progress, Run, RunLength, run_chains
from dmgpy.sampling.diagnostics import check_level
from dmgpy.sampling.workers import workers
from dmgpy.syntax.statements import INTERCEPT

MOST_QUANTITIES = 32_000
"""The limit on the quantities in a draw: about 100 predictors and 100 responses."""
LEAST_FOR_THREADS = 400
"""With fewer unknowns the independent sampler's time goes to Python, and threads only wait on each other."""

Columns = str | Sequence[str]


@checked
def fit(
    data: object,
    predictors: Columns | None,
    responses: Columns,
    prior: Prior | None = None,
    *,
    existing: object = None,
    missing: Missing = None,
    intercept: bool = True,
    factors: Columns | None = None,
    log_ratio: str | None = None,
    pseudocount: float | None = None,
    fdr: float = 0.05,
    draws: bool = True,
    ess: float = 1000,
    chains: int | None = None,
    level: float = 0.95,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> Fit:
    """Fit the Gaussian chain graph y ~ N(Sigma B' x, Sigma): the network among responses, and the direct effects B.

    Columns are given as a list, or as text such as "a,b" or "y1:y9".

    Parameters
    ----------
    data : DataFrame
        A row for each run. One that lacks a predictor is left out, with a warning.
    predictors : str or list of str or None
        The treatments and covariates, if any. Text columns are factors.
    responses : str or list of str
        The responses, which must be complete.
    prior : Prior, optional
        By default a weak Normal-Wishart.
    existing : DataFrame, optional
        Earlier runs, to be fitted together with these.
    missing : str, number, list or dict, optional
        Codes that stand for missing values, as `--missing` takes them, or a dict of them by column.
    intercept : bool
        Whether to estimate the responses' means.
    factors : str or list of str, optional
        Numeric predictors to code as factors.
    log_ratio : str, optional
        Take the responses as log-ratios to this column.
    pseudocount : float, optional
        What is added before taking those logs: by default 0.5 for counts.
    fdr : float
        The false discovery rate of the links, and that of the direct effects, that are reported.
    draws : bool
        Whether to sample. Without draws there are only the modes and the Laplace approximation.
    ess : float
        The bulk effective sample size that convergence needs. Where Omega's posterior is a Wishart, each chain has
        this many independent draws.
    chains : int, optional
        By default 4.
    level : float
        The probability of the central credible intervals.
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
    Fit

    References
    ----------
    Shen and Solis-Lemus, arXiv:2107.01306.
    Hamura, Irie and Sugasawa (2024), "Gibbs sampler for matrix generalized inverse Gaussian distributions".
    """
    check_level(level)
    if not 0 < fdr < 1:
        raise InputError(f"the false discovery rate is {fdr:g}", "Give a number between 0 and 1, such as 0.05")
    prior, length = (prior or Prior()).resolved("wishart"), RunLength(chains=chains, ess=ess)
    frame, roles, warnings = _rows(data, existing, missing, (predictors, responses, factors, log_ratio))
    coding, responses, reference = _columns_by_role(frame, roles, prior)
    if not (coding.columns or intercept):
        raise InputError("there is neither a predictor nor an intercept", "Leave out --no-intercept")
    names, k = predictor_names(coding.predictors, intercept), len(responses)
    if draws and prior.kind == "independent":
        check_size(len(names), k, MOST_UNKNOWNS_ITERATED)
    if draws and (size := k * k + 2 * k * len(names)) > MOST_QUANTITIES:
        cause = f"a draw would hold {size:,} quantities, and the limit is {MOST_QUANTITIES:,}"
        raise InputError(cause, "Use fewer columns, or --mode-only")
    if draws and (kept := size * length.n_chains * ess) > MOST_VALUES:
        raise InputError(f"the run would keep {kept:,.0f} numbers, and the limit is {MOST_VALUES:,}", "Lower --ess")
    if reference is not None:
        y, pseudocount = log_ratios(frame, responses, reference, pseudocount)
    elif pseudocount is not None:
        raise InputError("a pseudocount is given without --log-ratio", "Name the reference column, or leave it out")
    else:
        y = numeric_values(frame, responses)
        warnings += count_warnings(y) + data_warnings(frame, responses)

    with solvable():
        x, y, x_origin, y_origin = centred(coding.matrix(frame), y, intercept)
        parameters = Parameters(names, responses, x_origin, y_origin)
        regression = Regression.of_rows(x, y)
        warnings += _check_data(frame, regression, parameters, prior, (y * y).sum(axis=0))
        numbers, weight, more = hyperparameters(
            prior, names, responses, Scales.of(regression), regression.n, regression.rank
        )
        posterior: IndependentPosterior | ConjugatePosterior
        if numbers.kind == "independent":
            posterior, marginal_mode = IndependentPosterior(numbers, regression, numbers.curvature(regression.n)), None
        else:
            posterior = ConjugatePosterior.of(numbers, regression)
            marginal_mode = pd.DataFrame(posterior.marginal_mode, responses, responses)
        mode, local = (
            Mode.of(parameters, *posterior.mode),
            laplace(numbers, *posterior.mode, regression.gram, regression.n),
        )
        known = known_effects(numbers)[int(intercept) :]
        discoveries, untested = discover(x, y, coding.predictors, responses, reference, known, fdr)
        run = _sample(posterior, parameters, length, seed, jobs, scheduler, progress) if draws else None
    if weight > 1 and (prior.df is None or prior.phi is None):
        warnings.append(
            f"{regression.n} rows are few for {k} responses and {len(names)} predictors, so the prior weighs as much as"
            f" {weight:.0f} rows with no network among the responses."
        )
    warnings += data_warnings(frame, list(coding.ranges))
    warnings += coding.warnings + more + untested + (run.warnings if run else [])
    return Fit(
        n=regression.n,
        coding=coding,
        parameters=parameters,
        settings=coding.settings(frame),
        prior=numbers,
        stated_df=prior.df,
        discoveries=discoveries,
        log_ratio=reference,
        pseudocount=pseudocount,
        level=level,
        map=mode,
        marginal_mode=marginal_mode,
        laplace=local,
        run=run,
        warnings=warnings,
    )


def _rows(
    data: object, existing: object, missing: Missing, roles: Sequence[Columns | None]
) -> tuple[pd.DataFrame, list[list[str]], list[str]]:
    """The rows to fit; the names of the predictors, responses, factors and references; and warnings."""
    frame = as_rows(data, missing)
    predictors, responses, _, references = names = [expand_columns(role, column_names(frame)) for role in roles]
    if len(frame) and responses and all(column.isna().all() for column in select_columns(frame, responses)):
        raise InputError("the responses' columns are empty", "Fill in the measurements", place(frame))
    frame, warnings = complete_rows(frame, predictors)
    if existing is None:
        return frame, names, warnings
    earlier, dropped = complete_rows(as_runs(existing, missing), predictors)
    return joined([frame, earlier], predictors, responses + references), names, warnings + dropped


def _columns_by_role(frame: pd.DataFrame, roles: list[list[str]], prior: Prior) -> tuple[Coding, list[str], str | None]:
    """The predictors' coding, the responses, and the reference of their log-ratios."""
    predictors, responses, factors, references = roles
    if len(references) > 1:
        raise InputError(f"the log-ratios have {len(references)} references", "Name one column")
    if both := [name for name in predictors if name in responses + references]:
        raise InputError(f"{listing(both)} would be both predictor and response", "Give each column one role")
    if not_predictors := [name for name in factors if name not in predictors]:
        raise InputError(
            f"only a predictor can be a factor, and {listing(not_predictors)} is none", "Add it to the predictors"
        )
    responses = [name for name in responses if name not in references]
    guesses = [guess for guess in (prior.direct_effects, prior.marginal_effects) if guess is not None]
    coding = Coding.of(frame, predictors, factors, column_names(guesses[0].T) if guesses else [])
    for role, names, least in (("predictors", coding.predictors, 0), ("responses", responses, 1)):
        if not least <= len(names) <= MOST_COLUMNS:
            raise InputError(f"there are {len(names):,} {role}", f"Name {least} to {MOST_COLUMNS:,} with --{role}")
    variables = pd.Index([INTERCEPT, *coding.predictors, *responses])
    if len(repeated := variables[variables.duplicated()]):
        cause = f"{repeated[0]} is the name of a column, and of the intercept or a factor's level"
        raise InputError(cause, "Rename the column")
    return coding, responses, next(iter(references), None)


def _check_data(
    frame: pd.DataFrame, data: Regression, parameters: Parameters, prior: Prior, totals: np.ndarray
) -> list[str]:
    """Refuse data that leaves no posterior, and warn of effects that only a vague prior tells apart."""
    (p, k), where, warnings = data.slopes.shape, place(frame), []
    counted = f"{p} predictors (with the intercept)" if parameters.intercept else f"{p} predictors"
    if prior.kind == "flat" and data.n < p + k:
        cause = f"{data.n} rows are too few for the flat prior, which needs {p + k} for {counted} and {k} responses"
        raise InputError(cause, "Add rows, or use --prior wishart", where)
    if not prior.has_uncertainty and (tied := collinear_columns(data.gram, parameters.predictors)):
        fault = f"predictors {listing(tied)} are collinear" if len(tied) > 1 else f"predictor {tied[0]} is constant"
        if prior.kind == "flat":
            raise InputError(f"the {fault}, which the flat prior cannot resolve", f"Leave out {tied[-1]}", where)
        warnings.append(f"The {fault}, so the data cannot tell the effects apart, and their intervals are very wide.")
    residual_df = data.n - data.rank
    unexplained = data.scatter.diagonal() if residual_df else totals
    if len(explained := np.flatnonzero(unexplained <= 1e-22 * totals)):
        j = explained[0]
        cause = f"the response {parameters.responses[j]} is constant, or an exact function of the predictors"
        raise InputError(cause, "Leave it out", where)
    if residual_df >= k and (tied := collinear_columns(data.scatter, parameters.responses)):
        remedy = "Leave one out or, if they are shares of a whole, give --log-ratio"
        raise InputError(f"the responses {listing(tied)} are collinear, given the predictors", remedy, where)
    return warnings


def _sample(
    posterior: IndependentPosterior | ConjugatePosterior,
    parameters: Parameters,
    length: RunLength,
    seed: int | None,
    jobs: int | None,
    scheduler: str | None,
    progress: Callable[[Progress], None] | None,
) -> Run:
    sampler: IndependentSampler | ConjugateSampler
    if isinstance(posterior, IndependentPosterior):
        sampler = IndependentSampler(posterior, parameters)
        jobs = 1 if jobs is None and len(sampler.root) < LEAST_FOR_THREADS else jobs
    else:
        sampler = ConjugateSampler(posterior, parameters)
    if sampler.independent:
        length = RunLength(math.ceil(length.ess), chains=length.n_chains)
    cheap_steps = FIRST_ROUND_STEPS if isinstance(sampler, ConjugateSampler) else 0
    with workers(jobs, scheduler) as executor:
        run = run_chains(sampler, length, executor, seed, progress, cheap_steps, jobs)
    return replace(run, diagnostics=IndependentDraws(run.draws, jobs)) if sampler.independent else run
