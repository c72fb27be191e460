"""The simulation study of Shen and Solis-Lemus (arXiv:2107.01306): what a design gains over no experiment."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from dmgpy.arguments import check_fields, checked
from dmgpy.chain.experiments.problem import Problem
from dmgpy.chain.experiments.search import Box
from dmgpy.chain.matrices import cholesky, inverse, inverse_root
from dmgpy.chain.mgig.distribution import Mgig, divergence, stein_loss
from dmgpy.chain.model import ConjugatePosterior, Hyperparameters, Regression
from dmgpy.chain.simulation.networks import MODELS, network
from dmgpy.errors import InputError, listing
from dmgpy.results import Result, plain
from dmgpy.sampling.chains import choose_seed
from dmgpy.sampling.diagnostics import check_level
from dmgpy.sampling.workers import workers
from dmgpy.tables import Table

DESIGNS = ("null", "random", "specific", "optimal")
PRIORS = ("wishart-certain", "wishart-vague", "mgig-certain", "mgig-vague")
MEASURES = ("kl", "stein")
EFFECT_SCALES = {"certain": 1e-3, "vague": 1e3}
HYPER_SCALE = 1e-3
"""Phi and Psi are this multiple of the identity."""
LIMITS = {"responses": 500, "repetitions": 10_000, "sizes": 1_000, "rows": 1_000_000}
CHUNK = 10_000
_TITLES = {"kl": "KL divergence (above 0: the design gains)", "stein": "Stein loss (below 0: the design gains)"}


@dataclass(frozen=True)
class Settings:
    """What the simulation study covers: by default, all that the paper does.

    There are as many predictors as responses, k, and B is the identity. Each design is compared with X = 0.

    Parameters
    ----------
    models : list of str
        The networks: "ar1", "ar2", "block", "block1", "star", "circle" and "full".
    designs : list of str
        "random" is 4k rows of random signs and then uniform rows on (-1, 1). "specific" repeats 3 I. "optimal" repeats
        the 4k rows in [-1, 1] that are S-optimal under "mgig-certain".
    priors : list of str
        "wishart-certain", "wishart-vague", "mgig-certain" and "mgig-vague".
    responses : int
        k.
    sizes : list of int
        The row counts at which one growing data set is fitted: by default 4k, 5k, ..., 44k.
    repetitions : int
        The data sets for each model and design.
    effect_error : float
        The standard deviation of errors that are added to the priors' guess of B.

    References
    ----------
    Shen and Solis-Lemus, arXiv:2107.01306.
    """

    models: Sequence[str] = MODELS
    designs: Sequence[str] = ("random", "specific")
    priors: Sequence[str] = PRIORS
    responses: int = 50
    sizes: Sequence[int] = ()
    repetitions: int = 100
    effect_error: float = 0.0

    def __post_init__(self) -> None:
        check_fields(self)

    def resolved(self) -> "Settings":
        k = self.responses
        sizes = self.sizes or range(4 * k, 44 * k + 1, max(k, 1))
        counts = {"responses": k, "repetitions": self.repetitions, "sizes": len(sizes)}
        for name, count in counts.items():
            _check_count(name, count, 2 if name == "repetitions" else 1)
        for size in (min(sizes), max(sizes)):
            _check_count("rows", size, k + 1)
        if not 0 <= self.effect_error < 1e6:
            raise InputError(
                f"the error in the effects is {self.effect_error:g}", "Give a standard deviation, such as 0.1"
            )
        for name, chosen, known in (
            ("model", self.models, (*MODELS, "block1")),
            ("design", self.designs, DESIGNS[1:]),
            ("prior", self.priors, PRIORS),
        ):
            if unknown := [item for item in chosen or ["''"] if item not in known]:
                raise InputError(f"the study has no {name} called {listing(unknown)}", f"Choose from {listing(known)}")
        models, designs, priors = (list(dict.fromkeys(items)) for items in (self.models, self.designs, self.priors))
        return replace(self, models=models, designs=designs, priors=priors, sizes=sorted(set(sizes)))


@dataclass(frozen=True, repr=False, eq=False)
class Study(Result):
    """What each design gains over no experiment.

    Attributes
    ----------
    table : DataFrame
        A row for each model, design, prior, size `n` and measure ("kl" or "stein"). `mean`, its Monte Carlo error
        `mcse`, `sd`, `lower` and `upper` describe log(design's value / null design's value) over the repetitions.
        `value` and `value_mcse` give the mean of the design's value, and `null_value` that of the null design's.
    settings : Settings
        What was run, with the defaults filled in.
    level : float
        The share of the repetitions between `lower` and `upper`.
    seed : int
        The seed that repeats the study.
    warnings : list of str
        Reasons to doubt the result.
    """

    table: pd.DataFrame
    settings: Settings
    level: float
    seed: int
    warnings: list[str]

    def facts(self) -> dict[str, str]:
        size = f"{self.settings.repetitions:,} repetitions with {self.settings.responses} responses"
        return {"Study": f"{size}, seed {self.seed}", "Shown": "mean log ratios of a design to no experiment"}

    def tables(self, in_full: bool = False) -> list[Table]:
        """The smallest and the largest data set or, in full, all of them."""
        sizes, tables = self.settings.sizes, []
        shown = self.table if in_full else self.table[self.table["n"].isin([sizes[0], sizes[-1]])]
        for measure, title in _TITLES.items():
            groups = shown[shown["measure"] == measure].groupby(["model", "design", "n"], sort=False)
            rows = [
                [f"{model}, {design}, n = {n}", *(f"{row.mean:+.3f} +- {row.mcse:.3f}" for row in priors.itertuples())]
                for (model, design, n), priors in groups
            ]
            tables.append(Table(title, ["", *self.settings.priors], rows))
        return tables

    def to_dict(self) -> dict[str, Any]:
        settings, table = asdict(self.settings), self.table.to_dict("records")
        return plain({"seed": self.seed, "settings": settings, "table": table, "warnings": self.warnings})


@checked
def simulate(
    settings: Settings | None = None,
    *,
    level: float = 0.95,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Study:
    """Run the simulation study of Shen and Solis-Lemus, or a part of it.

    KL is KL(prior || posterior) of Omega, which is approximate under the MGIG prior. Stein loss is that of the joint
    mode under the Wishart prior and of Omega's marginal mode under the MGIG prior, as in the authors' code.

    Beside the paper, only a certain MGIG prior gains from an experiment, as it says, and the vague priors first do
    harm. But the gain is independent of the rows only for the specific design: the random one's shrinks, as the bound
    requires. The KL gains reproduce in sign and trend but not in size, because the authors' code passes Phi as the
    Wishart's scale and estimates the MGIG constants from prior draws. Under these diffuse priors KL measures the size
    of Y: a wrong guess leaves it alone, while Stein loss turns from gain to harm. And maximising |X'X + Lambda^-1| is
    not D-optimal for Omega, since it ignores B0 and Omega.

    Where the preprint and a finite-difference Hessian disagree, this follows the Hessian. "block" has two blocks
    ("block1" is the authors'), "circle" has 0.9 only in its corners, "star" keeps a unit diagonal, and the Wishart
    prior is centred on B Sigma.

    Parameters
    ----------
    settings : Settings, optional
        The models, designs, priors and sizes. Each one's result does not depend on which others are run.
    level : float
        The share of the repetitions that the intervals hold.
    seed : int, optional
        The same seed gives the same result. By default one is chosen, and the result records it.
    jobs : int, optional
        Workers to use; by default one for each core. The result does not depend on it.
    scheduler : str, optional
        The address of a Dask scheduler to run on.
    progress : callable, optional
        Called with the repetitions done and their total.

    Returns
    -------
    Study

    References
    ----------
    Shen and Solis-Lemus, arXiv:2107.01306.
    """
    settings, seed = (settings or Settings()).resolved(), choose_seed(seed)
    check_level(level)
    for model in settings.models:
        network(model, settings.responses)
    repetitions, tables = settings.repetitions, list[pd.DataFrame]()
    with workers(jobs, scheduler, processes=_worth_processes(settings)) as executor:
        optima = list(executor.map(partial(_optimal_rows, settings, seed), settings.models))
        tasks = [
            [executor.submit(_repetition, settings, seed, model, optimum, number) for number in range(repetitions)]
            for model, optimum in zip(settings.models, optima, strict=True)
        ]
        for model in settings.models:
            values = []
            for task in tasks.pop(0):
                values.append(task.result())
                if progress:
                    progress(len(tables) * repetitions + len(values), len(settings.models) * repetitions)
            tables.append(_summary(settings, model, np.array(values), level))
    few = f"{repetitions} repetitions are too few to place the ends of a {level:.0%} interval."
    warnings = [few] if repetitions * (1 - level) < 1 - 1e-9 else []
    return Study(pd.concat(tables, ignore_index=True), settings, level, seed, warnings)


def study_prior(name: str, omega: np.ndarray, guess: np.ndarray) -> Hyperparameters:
    """One of `PRIORS`, centred on these direct effects: the Wishart prior takes them as marginal effects."""
    kind, certainty = name.split("-")
    k = len(omega)
    small, precision = HYPER_SCALE * np.eye(k), np.eye(k) / EFFECT_SCALES[certainty]
    if kind == "wishart":
        return Hyperparameters(
            "wishart", 2 * k + 2, small, np.zeros_like(small), guess @ inverse(cholesky(omega)), precision
        )
    return Hyperparameters("mgig", k + 1, small, small, guess, precision)


def _check_count(name: str, count: int, least: int) -> None:
    if not least <= count <= LIMITS[name]:
        raise InputError(f"the number of {name} is {count:,}", f"Give {least} to {LIMITS[name]:,}")


def _worth_processes(settings: Settings) -> bool:
    """True from about two seconds of work, which repays starting them."""
    n_fits = len(settings.models) * (len(settings.designs) + 1) * len(settings.priors) * len(settings.sizes)
    return n_fits * settings.repetitions * max(0.3, (settings.responses / 50) ** 2) > 4000


def _rng(seed: int, model: str, *key: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=((*MODELS, "block1").index(model), *key)))


def _optimal_rows(settings: Settings, seed: int, model: str) -> np.ndarray | None:
    if "optimal" not in settings.designs:
        return None
    k = settings.responses
    omega = network(model, k)
    problem = Problem(study_prior("mgig-certain", omega, np.eye(k)), omega, 4 * k, np.empty((0, k)))
    return problem.search("S", Box(-np.ones(k), np.ones(k)), _rng(seed, model))[1]


def _design_rows(
    design: str, numbers: np.ndarray, k: int, optimum: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    if design == "random":
        uniform = rng.uniform(-1, 1, (len(numbers), k))
        return np.where(numbers[:, None] < 4 * k, np.sign(uniform), uniform)
    block = {"null": np.zeros((1, k)), "specific": 3 * np.eye(k), "optimal": optimum}[design]
    assert block is not None
    return block[numbers % len(block)]


def _repetition(settings: Settings, seed: int, model: str, optimum: np.ndarray | None, number: int) -> np.ndarray:
    """Values by design (the null first), prior, size and measure. Each design has separate noise."""
    k = settings.responses
    omega = network(model, k)
    root = inverse_root(cholesky(omega))
    guess = np.eye(k) + settings.effect_error * _rng(seed, model, number).standard_normal((k, k))
    priors = [study_prior(name, omega, guess) for name in settings.priors]
    marginals = [Mgig(k + 1, prior.psi, prior.phi) for prior in priors]
    moments = marginals[0].wishart_moments()
    values = np.empty((1 + len(settings.designs), len(priors), len(settings.sizes), len(MEASURES)))
    for design, outcomes in zip(("null", *settings.designs), values, strict=True):
        treatments, noise = _rng(seed, model, number, DESIGNS.index(design)).spawn(2)
        products, done = np.zeros((2 * k, 2 * k)), 0
        for place, size in enumerate(settings.sizes):
            for start in range(done, size, CHUNK):
                x = _design_rows(design, np.arange(start, min(start + CHUNK, size)), k, optimum, treatments)
                rows = np.hstack([x, (x @ root + noise.standard_normal(x.shape)) @ root.T])
                products += rows.T @ rows
            data, done = Regression.of_products(size, products[:k, :k], products[:k, k:], products[k:, k:]), size
            for prior, marginal, outcome in zip(priors, marginals, outcomes, strict=True):
                posterior = ConjugatePosterior.of(prior, data)
                estimate = posterior.marginal_mode if prior.kind == "mgig" else posterior.marginal.mode(posterior.c)
                outcome[place] = divergence(marginal, posterior.marginal, moments), stein_loss(omega, estimate)
    return values


def _summary(settings: Settings, model: str, values: np.ndarray, level: float) -> pd.DataFrame:
    count = len(values)
    ratios = pd.DataFrame(np.log(values[:, 1:] / values[:, :1]).reshape(count, -1))
    outcomes = pd.DataFrame(values[:, 1:].reshape(count, -1))
    conditions = product([model], settings.designs, settings.priors, settings.sizes, MEASURES)
    return pd.DataFrame(list(conditions), columns=["model", "design", "prior", "n", "measure"]).assign(
        mean=ratios.mean(),
        mcse=ratios.std() / math.sqrt(count),
        sd=ratios.std(),
        lower=ratios.quantile((1 - level) / 2),
        upper=ratios.quantile((1 + level) / 2),
        value=outcomes.mean(),
        value_mcse=outcomes.std() / math.sqrt(count),
        null_value=np.tile(values[:, 0].mean(axis=0).ravel(), len(settings.designs)),
    )
