"""Where prior and data conflict, by power scaling (Kallioinen and others, 2024), from draws already made.

Raise the prior p to a power alpha. At alpha = 1, the posterior mean of any f changes at the rate Cov(f, log p).
With z a parameter in posterior standard deviations from its mean,

    shift = Cov(z, log p)             how far the prior has moved the mean, to first order
    share = -Cov(z^2, log p)          the prior's share of the posterior precision

For a Gaussian prior and likelihood whose centres differ by d standard deviations of that difference,
shift = d sqrt(share (1 - share)). So a shift past 1 means that they are over 2 apart, and that it matters.
"""

import numpy as np
import pandas as pd

from dmgpy.errors import listing
from dmgpy.mixed.model.prior_density import log_prior
from dmgpy.mixed.model.priors import District
from dmgpy.mixed.problem import Problem
from dmgpy.sampling.diagnostics import batch_error, batches_of

CONFLICT_SHIFT = 1.0
MISSED_MEAN = 5.0
"""In standard errors of a column's mean."""
LEAST_DRAWS = 64


def conflict_warnings(problem: Problem, draws: np.ndarray) -> list[str]:
    """Name the parameters on which prior and data conflict. `draws` has the shape (chain, draw, quantity)."""
    if not (names := conflicts(problem, draws.reshape(-1, draws.shape[2]))):
        return []
    counts_all = problem.specification.degrees and not problem.specification.degrees.per_district
    hint = " `df` counts every variable of the model, so it is stronger than it looks." * bool(counts_all)
    return [
        f"The prior and the data conflict on {listing(names)}, so the prior decides much of these estimates."
        f"{hint} `dmgpy prior` shows how far it moves each; a wider prior, or more rows, would move them less."
    ]


def conflicts(problem: Problem, values: np.ndarray) -> list[str]:
    """Worst first. The default prior of a district takes its size from the data, so it has no part in this."""
    if len(values) < LEAST_DRAWS:
        return []
    given = [district for district in problem.prior.districts if np.isfinite(district.u.diagonal()).any()]
    table = power_scaling(problem, values, given, 1e8)
    least = (table["shift"].abs() - 3 * table["shift_mcse"]).sort_values(ascending=False)
    pulled = [name for name in least.index[least > CONFLICT_SHIFT] if name not in problem.unidentified]
    return list(dict.fromkeys([*_missed_means(problem, values), *pulled]))


def power_scaling(problem: Problem, values: np.ndarray, districts: list[District], work: float) -> pd.DataFrame:
    """From as many evenly spaced draws as `work`, in about nanoseconds, pays for."""
    each = 100 * values.shape[1] + sum(len(district.vertices) ** 3 for district in districts)
    values = values[:: -(-len(values) // max(2 * LEAST_DRAWS, int(work / each)))]
    kept = np.isfinite(values).all(axis=0) & (values != values[0]).any(axis=0)
    names, own = pd.Index(list(problem.columns), name="parameter")[kept], values[:, kept]
    table = pd.DataFrame({"mean": own.mean(axis=0), "sd": own.std(axis=0)}, index=names)
    z, density = (own - own.mean(axis=0)) / own.std(axis=0), log_prior(problem, values, districts)
    density -= density.mean()
    for name, feature in {"shift": z, "share": 1 - z**2}.items():
        batches = zip(batches_of(density), batches_of(feature), strict=True)
        table[name] = density @ feature / len(values)
        table[f"{name}_mcse"] = batch_error(np.array([weights @ part / len(part) for weights, part in batches]))
    return table


def _missed_means(problem: Problem, values: np.ndarray) -> list[str]:
    """The intercepts whose priors hold them far from their columns' means.

    The error variance then swells to cover the gap, after which a small change of the prior moves nothing. Where
    every column has its own free intercept, only the prior can cause such a gap.
    """
    specification, (observations,) = problem.specification, problem.observations
    sample, shown = observations.moments, observations.sample_statistics()
    alone = {tie[0] for tie in specification.free_ties() if len(tie) == 1}
    continuous = {k: name for k, name in enumerate(specification.observed) if (name, "mean") in shown}
    if not all(specification.intercept(name) in alone for name in continuous.values()):
        return []
    few = values[:: -(-len(values) // 200)]
    means = problem.equations.mean(few)
    gaps = np.abs(np.median(means[:, : len(sample.mean)], axis=0) - sample.mean) / sample.sd
    # The mean of a column with missing cells is not the population's, which may be a standard deviation or two away.
    limits = MISSED_MEAN / np.sqrt(sample.n) + 3 * (observations.counts < sample.n)
    return [specification.intercept(name).name for k, name in continuous.items() if (gaps > limits)[k]]
