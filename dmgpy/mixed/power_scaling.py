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
from dmgpy.mixed.model.prior.joint import Prior
from dmgpy.mixed.problem import Problem
from dmgpy.mixed.target.density import Target
from dmgpy.mixed.target.readout import Readout
from dmgpy.sampling.diagnostics import batch_error, batches_of
from dmgpy.sampling.estimates import thinned
from dmgpy.tables import sentences

CONFLICT_SHIFT = 1.0
MISSED_MEAN = 5.0
"""In standard errors of a column's mean."""
LEAST_DRAWS = 64


def conflict_warnings(problem: Problem, draws: np.ndarray) -> list[str]:
    """Name the parameters on which prior and data conflict. `draws` has the shape (chain, draw, quantity)."""
    if problem.prior.is_retired:
        return ["This run has an earlier default prior, so it is not checked for conflict with the data. Run it again."]
    if not (names := conflicts(problem, draws.reshape(-1, draws.shape[2]))):
        return []
    finding = f"The prior and the data conflict on {listing(names)}, so the prior decides much of these estimates."
    remedy = "`dmgpy prior` shows how far it moves each; a wider prior, or more rows, would move them less."
    return [sentences(finding, problem.prior.caution, remedy)]


def conflicts(problem: Problem, values: np.ndarray) -> list[str]:
    """Worst first. The errors' default prior takes its size from the data, so it has no part in this."""
    if len(values) < LEAST_DRAWS:
        return []
    table = power_scaling(problem.prior.without_default_errors(), values, 1e8)
    least = (table["shift"].abs() - 3 * table["shift_mcse"]).sort_values(ascending=False)
    unopposed = set(problem.unidentified) - {parameter.name for parameter in problem.prior.informative}
    pulled = [name for name in least.index[least > CONFLICT_SHIFT] if name not in unopposed]
    return list(dict.fromkeys([*_missed_means(problem, values), *pulled]))


def power_scaling(prior: Prior, values: np.ndarray, work: float) -> pd.DataFrame:
    """From as many evenly spaced draws as `work`, in about nanoseconds, pays for."""
    each = 100 * values.shape[1] + sum(len(district.vertices) ** 3 for district in prior.districts)
    values = thinned(values, max(2 * LEAST_DRAWS, int(work / each)))
    kept = np.isfinite(values).all(axis=0) & (values != values[0]).any(axis=0)
    quantities = pd.Index(list(prior.basis.written.columns), name="parameter")
    kept &= ~quantities.isin(prior.basis.written.auxiliary)
    names, varying = quantities[kept], values[:, kept]
    table = pd.DataFrame({"mean": varying.mean(axis=0), "sd": varying.std(axis=0)}, index=names)
    z, density = (varying - varying.mean(axis=0)) / varying.std(axis=0), log_prior(prior, values)
    density -= density.mean()
    for name, feature in {"shift": z, "share": 1 - z**2}.items():
        batches = zip(batches_of(density), batches_of(feature), strict=True)
        table[name] = density @ feature / len(values)
        table[f"{name}_mcse"] = batch_error(np.array([weights @ part / len(part) for weights, part in batches]))
    return table


def log_prior(prior: Prior, values: np.ndarray) -> np.ndarray:
    """Each draw's log density, up to a constant, against a measure under which posterior means follow the data.

    That measure is flat in the prior's canonical form, and dV prod D_i^-deg_i in an inverse Wishart's errors. On a
    complete graph it gives E[V] = scatter / (n - 4). Against dV itself, which inflates V by n / (n - 2m - 2), any sound
    prior on a large district would seem to pull hard. A latent has half that power, which is neutral in its scale: the
    data often allow a variance near zero.
    """
    target = Target(prior, [], "posterior")
    specification, layout, records = target.specification, target.layout, Readout(target).records(values)
    exponents, latent = prior.exponents, set(specification.latent)
    for name in exponents:
        degree = len(specification.graph.bidirected[name])
        target.terms.errors.pivot_power[layout.row[name]] += degree if name in latent else 2 * degree
    covariances = specification.of_kind("covariance")
    stated = {p.target for p in covariances if p in prior.stated}
    read = {name for district in layout.districts if stated.intersection(district) for name in district}
    read |= {*exponents, *target.direct}
    unread = [p for p in covariances if p.target not in read]
    records[:, [layout.slot[parameter] for parameter in unread]] = 0.0  # which spares factorising them
    thresholds = prior.thresholds.log_density(records[:, layout.n_slots :])
    return target.evaluate(target.new_work(), target.points(records))[0] + thresholds


def _missed_means(problem: Problem, values: np.ndarray) -> list[str]:
    """The intercepts whose priors hold them far from their columns' means.

    The error variance then swells to cover the gap, after which a small change of the prior moves nothing. Where
    every column has an untied free intercept, only the prior can cause such a gap.
    """
    specification, few, missed = problem.specification, thinned(values, 200), []
    for observations in problem.observations:
        block, sample, shown = observations.block, observations.moments, observations.sample_statistics()
        intercepts = {
            k: specification.intercept(name)
            for k, name in enumerate(block.observed)
            if (name, "mean") in shown and name not in block.products
        }
        if specification.untied.issuperset(intercepts.values()):
            means = np.median(block.equations.mean(few)[:, : len(block.observed)], axis=0)
            limits = MISSED_MEAN / np.sqrt(sample.n) + observations.selection_bias
            is_missed = np.abs(means - sample.mean) > limits * sample.sd
            missed += [intercept.name for k, intercept in intercepts.items() if is_missed[k]]
    return missed
