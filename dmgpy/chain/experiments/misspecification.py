"""The Stein loss that `fit` gets on simulated experiments, whose true effects are as guessed or differ from that."""

from collections.abc import Iterator
from concurrent.futures import Executor
from functools import partial

import numpy as np
import pandas as pd

from dmgpy.chain.experiments.plan import Plan
from dmgpy.chain.independent import IndependentPosterior
from dmgpy.chain.matrices import cholesky, inverse_root, unvec
from dmgpy.chain.mgig.distribution import stein_loss
from dmgpy.chain.model import ConjugatePosterior, Regression
from dmgpy.chain.parameters import centred
from dmgpy.sampling.diagnostics import batch_error

SCENARIOS = (
    "as guessed",
    "off by the stated uncertainty",
    "off by 3 times that",
    "off by 30% of a typical effect",
    "half as large",
)


def default_repetitions(plan: Plan) -> int:
    """Fewer for large problems, where each costs more and varies less."""
    p, k = plan.belief.mean.shape
    if plan.belief.kind == "independent":
        return int(np.clip(3000 // (p * k + k * k // 2), 3, 60))
    return int(np.clip(2e7 // ((p + k) ** 2 * (plan.problem.n + p + k) // 20 + 1), 5, 200))


def simulated_losses(
    plan: Plan, rows: np.ndarray, rngs: list[np.random.Generator], executor: Executor
) -> Iterator[np.ndarray]:
    """For each generator, the Stein losses by scenario: with these rows, and with no experiment."""
    return executor.map(partial(_losses, plan, rows), rngs)


def loss_table(losses: np.ndarray) -> pd.DataFrame:
    """Mean losses, and `change`, the design's over no experiment's less 1, with their standard errors."""
    design, none = losses[:, :, 0], losses[:, :, 1]
    ratio = design.mean(axis=0) / none.mean(axis=0)
    columns = {
        "design": design.mean(axis=0),
        "design_mcse": batch_error(design),
        "no_experiment": none.mean(axis=0),
        "no_experiment_mcse": batch_error(none),
        "change": ratio - 1,
        "change_mcse": batch_error(design - ratio * none) / none.mean(axis=0),
    }
    return pd.DataFrame(columns, index=list(SCENARIOS))


def harm_warnings(if_wrong: pd.DataFrame | None) -> list[str]:
    if if_wrong is None or not (harmed := list(if_wrong.index[if_wrong["change"] > 3 * if_wrong["change_mcse"]])):
        return []
    return [f"The experiment does worse than none if the true effects are {', or '.join(harmed)}."]


def _losses(plan: Plan, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """All scenarios share their noise, so that their differences are precise."""
    problem, first, deviations = plan.problem, int(plan.intercept), plan.covariates.deviations
    root = inverse_root(cholesky(problem.omega))
    noise = rng.standard_normal((problem.n, len(root)))
    observed = np.pad(rng.choice(deviations, problem.runs), ((0, 0), (first, 0)))
    rows, untreated = rows + observed, plan.untreated + observed

    def loss(new: np.ndarray, effects: np.ndarray) -> float:
        x = np.vstack([problem.existing, new])
        return stein_loss(problem.omega, estimate(plan, x[:, first:], (x @ effects @ root + noise) @ root.T))

    truths = _truths(plan, rows, rng)
    distinct = truths if len(problem.existing) or plan.covariates.columns else truths[:1]  # else no effect shows
    losses = np.empty((len(truths), 2))
    losses[:, 0], losses[:, 1] = [loss(rows, b) for b in truths], [loss(untreated, b) for b in distinct]
    return losses


def _truths(plan: Plan, rows: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """True direct effects for each scenario. A typical effect is the root mean square, in standard units."""
    belief, omega, first = plan.belief, plan.problem.omega, int(plan.intercept)
    guess, (p, k) = belief.mean, belief.mean.shape
    stated, relative = np.zeros((2, p, k))
    if belief.free is None:
        root = inverse_root(cholesky(belief.precision[first:, first:]))
        stated[first:] = root @ rng.standard_normal((p - first, k)) @ cholesky(omega).T
    else:
        inner, entries = belief.free % p >= first, np.zeros(p * k)
        root = inverse_root(cholesky(belief.precision[inner][:, inner]))
        entries[belief.free[inner]] = root @ rng.standard_normal(len(root))
        stated = unvec(entries, k)
    x = np.vstack([plan.problem.existing, rows])[:, first:]
    spreads = np.ptp(x, axis=0) / 2 if plan.intercept else np.abs(x).max(axis=0)
    units = spreads[:, None] / np.sqrt(omega.diagonal())
    typical = np.sqrt(np.mean((guess[first:] * units) ** 2))
    np.divide(0.3 * typical * rng.standard_normal(units.shape), units, out=relative[first:], where=units > 0)
    return [guess, guess + stated, guess + 3 * stated, guess + relative, guess / 2]


def estimate(plan: Plan, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The posterior mean of Omega that `fit` gives for these rows, to a close approximation that needs no draws."""
    data = Regression.of_rows(*centred(x, y, plan.intercept)[:2])
    prior = plan.fitted_prior(data)
    if prior.kind == "independent":
        return IndependentPosterior(prior, data, prior.curvature(data.n)).approximate_mean()
    return ConjugatePosterior.of(prior, data).marginal.approximate_mean()
