"""`power`: a model is fitted to many tables that are simulated from a population."""

import copy
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from dmgpy.arguments import check_choice, checked, whole_number
from dmgpy.errors import InputError, Place, listing
from dmgpy.graphs.inputs import as_statements
from dmgpy.mixed.estimates import parameter_aliases
from dmgpy.mixed.fitting import fit_problem
from dmgpy.mixed.fitting.result import Fit
from dmgpy.mixed.model.multiblock.groups import design_lines
from dmgpy.mixed.model.multiblock.levels import is_two_level
from dmgpy.mixed.model.statements import Model
from dmgpy.mixed.posterior import Posterior
from dmgpy.mixed.power.design import Design, read_cluster_sizes
from dmgpy.mixed.power.missingness import Missingness
from dmgpy.mixed.power.population import (
    Population,
    check_same_levels,
    fitted_population,
    posterior_population,
    read_population,
    truth_defaults,
)
from dmgpy.mixed.power.reach import LEAST_ROWS, find_size
from dmgpy.mixed.power.repetition import Experiment, Method, meanings
from dmgpy.mixed.power.results import PowerStudy, Reach, SampleSize
from dmgpy.mixed.power.truth import true_values
from dmgpy.mixed.problem import Problem
from dmgpy.sampling.chains import choose_seed
from dmgpy.sampling.diagnostics import check_level
from dmgpy.sampling.workers import workers
from dmgpy.spelling import respelling
from dmgpy.syntax.statements import Cluster, ranked_names

MOST_CELLS, MOST_FIGURES, MOST_LEVEL = 20_000_000, 200_000_000, 0.999
"""The limits on a simulated table, on the figures kept at one n, and on the intervals' level."""
LARGE_SAMPLE, FIRST_SIZE, FIRST_CLUSTERS = 10_000, 200, 30
REPETITIONS_IN_A_TASK = 10
FEW_REPETITIONS = 200
"""Up to so many run in threads, as starting processes would take longer."""

Report = Callable[[int, int, int], None]


@checked
def power(
    model: Any,
    truth: Any,
    n: Sequence[int] = (),
    repetitions: int = 500,
    *,
    clusters: Sequence[int] = (),
    cluster_size: int | str | Sequence[int | str] = (),
    method: Method = "gibbs",
    level: float = 0.95,
    reach: float | None = None,
    for_: str | None = None,
    missing_rate: float | Mapping[str, float] = 0.0,
    missing_given: str | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Report | None = None,
) -> PowerStudy:
    """Estimate the bias, coverage and power of a model's estimates by simulation.

    Parameters
    ----------
    model : Model, str, list of str or networkx graph
        The model to fit, with its priors. In a graph, `latent` lines name the latents.
    truth : Model, str, list of str, Posterior or Fit
        The population: a model with every value given, in either syntax; or a fit, at its estimates.
    n : int or list of int
        The sample sizes, over all groups. With `reach` they are optional, and the search starts from them.
    repetitions : int, default 500
        The tables to simulate at each size.
    clusters : int or list of int
        For a two-level model, in place of `n`: the numbers of clusters. `reach` then finds that number.
    cluster_size : int, str or list of them
        The rows in a cluster, or a range such as "5-15" over which the sizes are spread evenly. Each is tried with each
        number of clusters. If the population is a fit, they are by default those of its clusters.
    method : {"gibbs", "ml"}, default "gibbs"
        Posterior means and credible intervals, or maximum likelihood and Wald intervals.
    level : float, default 0.95
        That of the intervals. Power is how often one excludes 0.
    reach : float, optional
        Find the n at which the quantity `for_` has this power.
    for_ : str, optional
        A parameter by its name, its label or lavaan's name, or a definition.
    missing_rate : float or dict of str to float, default 0
        The share of values that are missing, in every column or by column.
    missing_given : str, optional
        A column where high values make the others likelier to be missing. By default they are missing completely at
        random.
    seed : int, optional
        The result depends on it alone, whatever the `jobs` or the `scheduler`.
    jobs : int, optional
        Workers to use; by default, one for each core.
    scheduler : str, optional
        The address of a Dask scheduler to run on.
    progress : callable, optional
        It is called with the current n, the repetitions done at it, and their total.

    Returns
    -------
    PowerStudy
    """
    check_choice(method, get_args(Method), "method")
    check_level(level)
    if level > MOST_LEVEL:
        raise InputError(f"the intervals' level is {level:g}", f"Give at most {MOST_LEVEL}")
    model = _with_cluster_column(model if isinstance(model, Model) else Model(model))
    _check_unranked(model, truth)
    population = _as_population(truth, model)
    check_same_levels(population.specification.statements, model, None)
    most_rows = MOST_CELLS // len(population.specification.variables)
    if population.specification.has_levels:
        designs = _cluster_designs(n, clusters, cluster_size, population, reach, most_rows)
    else:
        designs = _row_designs(n, bool(clusters or cluster_size), reach, most_rows)
    missingness = Missingness.of(missing_rate, missing_given, population.columns)
    experiment = Experiment(model, population, missingness, method, level, choose_seed(seed))
    problem = _large_sample(experiment, min(LARGE_SAMPLE, most_rows))
    names = list(problem.columns)
    whole_number(repetitions, "number of repetitions", most=MOST_FIGURES // (6 * len(names)))
    study = PowerStudy(experiment, problem, true_values(problem.specification, population), repetitions, [])
    goal = _goal(study, reach, for_)

    with workers(jobs, scheduler, processes=repetitions * len(designs) > FEW_REPETITIONS) as executor:

        def run(count: int) -> SampleSize:
            return _run_size(study, replace(designs[0], count=count), executor, progress)

        study.sizes += [_run_size(study, design, executor, progress) for design in designs]
        if goal:
            study.reach = find_size(goal, study.sizes, run, level, repetitions, int(most_rows / designs[0].mean_size))
    study.sizes.sort(key=lambda size: (size.design.mean_size, size.design.count))
    return study


def _with_cluster_column(model: Model) -> Model:
    """A two-level model needs no data here, so it need not name one."""
    lines, is_nested = design_lines(model.statements), is_two_level(model.statements)
    for what, line in lines.items():
        if not is_nested:
            cause = f"a study of power at one level simulates a simple random sample, but the model has {what}"
            remedy = f"Leave out the {what}, and multiply the sample size found by the design effect that you expect"
            raise InputError(cause, remedy, line.place)
    if is_nested and "clusters" not in lines:
        model = copy.copy(model)
        model.statements = [*model.statements, Cluster("cluster")]
    return model


def _row_designs(n: Sequence[int], has_clusters: bool, reach: float | None, most_rows: int) -> list[Design]:
    if has_clusters:
        raise InputError("clusters are given, but the model has one level", "Give --n (in Python, n=) in their place")
    if not n and reach is None:
        raise InputError("there is no sample size", "Give --n, as in 100,200 (in Python, n=[100, 200]), or --reach")
    counts = sorted({whole_number(size, "sample size", LEAST_ROWS, most_rows) for size in n})
    return [Design(count) for count in counts or [FIRST_SIZE]]


def _cluster_designs(
    n: Sequence[int],
    clusters: Sequence[int],
    cluster_size: int | str | Sequence[int | str],
    population: Population,
    reach: float | None,
    most_rows: int,
) -> list[Design]:
    remedy = "Give --clusters 30,60 and --cluster-size 10 (in Python, clusters=[30, 60], cluster_size=10)"
    all_sizes = read_cluster_sizes(cluster_size) or [population.cluster_sizes]
    if n:
        raise InputError("the model has two levels, so a number of rows does not say how large a study is", remedy)
    if not all_sizes[0] or (not clusters and reach is None):
        raise InputError(f"the {'number' if all_sizes[0] else 'size'} of the clusters is not given", remedy)
    if reach is not None and len(all_sizes) > 1:
        raise InputError("a power to reach is for one cluster size, and several are given", "Give one at a time")
    most = int(most_rows / max(Design(1, sizes).mean_size for sizes in all_sizes))
    counts = sorted(
        {whole_number(count, "number of clusters", LEAST_ROWS, most) for count in clusters or [FIRST_CLUSTERS]}
    )
    return [Design(count, sizes) for sizes in all_sizes for count in counts]


def _check_unranked(model: Model, truth: Any) -> None:
    is_from_ranks = isinstance(truth, Posterior) and truth.problem.specification.ranked
    if model.ranks or ranked_names(model.statements) or is_from_ranks:
        cause = "a study of power simulates Gaussian columns, so it cannot show what ties in ranked ones would cost"
        remedy = "Leave out the ranks: without ties, power is about the same. Give heavily tied columns thresholds"
        raise InputError(cause, remedy)


def _as_population(truth: Any, model: Model) -> Population:
    if isinstance(truth, Population):
        return truth
    if isinstance(truth, Posterior):
        return posterior_population(truth)
    if isinstance(truth, Fit):
        if not truth.converged or truth.unidentified:
            cause = "the fit did not converge, or does not determine every parameter"
            raise InputError(cause, "Give the posterior of an identified model, or write the population's values")
        return fitted_population(truth.problem, truth.estimate, "the fit's estimates")
    statements = truth.statements if isinstance(truth, Model) else as_statements(truth, truth_defaults(model))
    return read_population(statements, "truth", model)


def _large_sample(experiment: Experiment, n: int) -> Problem:
    """The model on a large, complete table. What is wrong with it here would be wrong in every repetition."""
    population = experiment.population
    design = Design(n // 5, (5,)) if population.specification.has_levels else Design(n)
    problem = experiment.problem(population.simulate(design, np.random.default_rng(0)))
    estimated = set(meanings(problem.specification))
    thresholds = {meaning for meaning in meanings(population.specification) if len(meaning) > 1}
    ordinal = {name for name, *levels in estimated if levels}
    if rare := sorted({name for name, *_ in thresholds - estimated} & ordinal):
        cause = f"a level of {listing(rare)} is too rare to occur in {n:,} rows"
        raise InputError(cause, "Remove its threshold from the population", Place(population.description))
    if experiment.method == "ml":
        try:
            fit_problem(problem, "ml", robust=False)
        except InputError as error:
            raise InputError(error.cause, "Use the default method, gibbs") from None
    return problem


def _goal(study: PowerStudy, reach: float | None, spelling: str | None) -> Reach | None:
    specification, names = study.problem.specification, study.names
    if reach is None and spelling is None:
        return None
    if reach is None or spelling is None:
        remedy = 'Give both, as in --reach 0.8 --for "X -> Y" (in Python, reach=0.8, for_="X -> Y")'
        raise InputError("a power to reach and the quantity that it is for go together", remedy)
    if not 1 - study.experiment.level < reach < 1:
        cause = f"the power to reach is {reach:g}"
        raise InputError(cause, f"Give a number between {1 - study.experiment.level:g} and 1, such as 0.8")
    name = parameter_aliases(specification).get("".join(spelling.split()), spelling.strip())
    if name not in names:
        remedy = respelling(name, names, f"Choose one of {listing(names)}")
        raise InputError(f"{name} is not a quantity that the model estimates", remedy)
    if name in {variance.name for variance in specification.of_kind("variance")}:
        raise InputError(f"{name} is a variance, whose credible interval never holds 0", "Choose another quantity")
    if study.truth.raw[list(specification.columns).index(name)] == 0 and not study.truth.violations:
        raise InputError(f"{name} is 0 in the population, so no n gives it power", "Give it the value to detect")
    return Reach(name, reach, unit="clusters" if specification.has_levels else "rows")


def _run_size(study: PowerStudy, design: Design, executor: Executor, progress: Report | None) -> SampleSize:
    """The first repetition runs alone, so that only one worker compiles."""
    wanted, total, run = meanings(study.problem.specification), study.repetitions, study.experiment.run
    outcomes = executor.submit(run, design, range(1), wanted).result()
    parts = [range(total)[first : first + REPETITIONS_IN_A_TASK] for first in range(1, total, REPETITIONS_IN_A_TASK)]
    for task in [executor.submit(run, design, part, wanted) for part in parts]:
        outcomes += task.result()
        if progress:
            progress(design.n, len(outcomes), total)
    return SampleSize.of(design, outcomes, study.truth, list(study.problem.columns))
