"""Rows' densities against SciPy's, which takes one row and one draw at a time."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import log_ndtr, logsumexp

from dmgpy import gibbs
from dmgpy.mixed.kernels.truncated import normal_mass
from dmgpy.mixed.observation import row_densities
from dmgpy.mixed.observation.gaussian import precision
from dmgpy.mixed.problem import build_problem
from dmgpy.sampling.diagnostics import Diagnostics
from tests.harness import Z_LIMIT
from tests.mixed.cases import log_densities

P = 48
PATHS = [f"y{j} -> y{i}" for i in range(3, P) for j in {i // 2, i - 3}] + ["y0 <-> y1", "y9 <-> y20", "y20 <-> y4"]
FACTORS = [f"F{i % 6} -> y{i}" for i in range(P)] + [f"F0 -> F{k}" for k in range(1, 6)] + ["F2 <-> F4", "y1 <-> y2"]
SPARSE = {
    "paths": PATHS,
    "a cycle": [*PATHS, "cyclic", "y6 -> y0"],
    "a latent among paths": [*PATHS, "F -> y1", "F -> y2", "F -> y5", "y0 -> F"],
    "factors": FACTORS,
    "a cycle of factors": [*FACTORS, "cyclic", "F1 -> F0"],
}
DENSE = {"an exact indicator": [*FACTORS, "y0 <-> y0 = 0"], "few columns": ["F -> y0", "F -> y1", "F -> y47"]}
UNITS = np.logspace(-6, 8, P)


def table(n):
    values = np.random.default_rng(n).standard_normal((n, P)) * UNITS + 1e4 * UNITS
    return pd.DataFrame(values, columns=[f"y{i}" for i in range(P)])


def some_draws(problem, count):
    """Random parameters in the data's units, with means near the data's."""
    rng, scales, centres, draws = np.random.default_rng(1), problem.prior.units.scales, problem.prior.units.centres, []
    for _ in range(count):
        values, edges = {}, problem.specification.of_kind("coefficient")
        for p in problem.specification.of_kind("coefficient", "variance", "covariance"):
            size = rng.uniform(0.8, 1.5) if p.kind == "variance" else rng.uniform(-0.4, 0.4)
            unit = scales[p.target] * scales[p.source] ** (-1 if p.kind == "coefficient" else 1)
            values[p] = size * unit if p.value is None else p.value
        for p in problem.specification.of_kind("intercept"):
            pulls = [values[e] * centres[e.source] for e in edges if e.target == p.target]
            values[p] = centres[p.target] - sum(pulls) + rng.normal() * scales[p.target] / 5
        draws.append([values[p] for p in problem.specification.parameters])
    return np.array(draws)


def plain_densities(problem, draws, rows):
    """In standard units, where SciPy can tell a covariance from a singular one."""
    logs, equations = np.zeros((len(rows), len(draws))), problem.equations
    sd = np.array([problem.prior.units.scales[name] for name in problem.specification.variables])
    draws, errors = equations.standardize(raw := draws, np.tile(sd, (len(draws), 1))), equations.errors
    draws[:, errors.columns] = raw[:, errors.columns] / sd[errors.sources] / sd[errors.targets]
    for d, (mean, covariance) in enumerate(zip(equations.mean(draws), equations.covariance(draws), strict=True)):
        for r, row in enumerate(rows):
            if len(k := np.flatnonzero(~np.isnan(row))):
                law = stats.multivariate_normal(mean[k], covariance[np.ix_(k, k)])
                logs[r, d] = law.logpdf(row[k] / sd[k]) - np.log(sd[k]).sum()
    return logs


@pytest.mark.parametrize("missing", [0, 0.2, 0.95])
@pytest.mark.parametrize("name", SPARSE | DENSE)
def test_densities_equal_scipys(name, missing, monkeypatch):
    monkeypatch.setattr(row_densities, "IN_CACHE", 20)
    monkeypatch.setattr(row_densities, "_DRAWS_AT_ONCE", 3)
    problem = build_problem("\n".join((SPARSE | DENSE)[name]), table(100))
    draws, rows, rng = some_draws(problem, 5), problem.observations[0].code(table(12)), np.random.default_rng(2)
    rows[(rng.random(rows.shape) < missing)[[0, 1, 2, 0, 0, 3, 4, 1, 5, 6, 7, 8]]] = np.nan
    rows[5] += np.nan if missing else 0
    found = log_densities(problem, draws, rows)
    exact = plain_densities(problem, draws, rows)
    assert precision.is_sparse(problem.specification.blocks[0], problem.moments[0]) == (name in SPARSE)
    tolerance = 1e-5 if "cycle" in name and missing > 0.9 else 1e-8  # a cycle's covariance comes by unscaled pivots
    assert np.array(found) == pytest.approx(exact, abs=tolerance)

    monkeypatch.setattr(row_densities, "_ROWS_AT_ONCE", 5)
    pooled = problem.observations[0].densities(rows).log_means(draws, rng, 1, np.ones(len(rows)))[0]
    assert pooled == pytest.approx(logsumexp(exact, axis=1) - np.log(len(draws)), abs=tolerance)


@pytest.mark.parametrize("name", DENSE)
def test_missing_values_are_integrated_over_several_strips_of_draws(name):
    problem = build_problem("\n".join(DENSE[name]), table(100))
    draws, rows = some_draws(problem, 150), problem.observations[0].code(table(3))
    rows[0, 1] = rows[2, :2] = np.nan
    assert log_densities(problem, draws, rows) == pytest.approx(plain_densities(problem, draws, rows), abs=1e-8)


@pytest.mark.parametrize(("low", "high"), [(-np.inf, 0.3), (-1, 2), (8, 9), (29.9, 30), (30.1, 30.2), (-np.inf, -900)])
def test_the_mass_between_bounds(low, high):
    near, far = log_ndtr(sorted([-abs(low), -abs(high)] if low * high > 0 else [low, high])[::-1])
    mass, exponent = normal_mass(float(low), float(high))
    assert np.log(mass) + exponent == pytest.approx(near + np.log1p(-np.exp(far - near)), abs=1e-7)


def test_many_ordinal_rows_on_few_draws_keep_their_error(monkeypatch):
    """With every draw the same, all the error is the simulator's, and quadrature gives the answer."""
    monkeypatch.setattr(row_densities, "ORDINAL_VALUES", 1)
    monkeypatch.setattr(row_densities, "LEAST_ORDINAL_DRAWS", 32)
    rng, grid = np.random.default_rng(0), np.linspace(-8, 8, 401)
    frame = pd.DataFrame(2 * rng.standard_normal((30_000, 1)) + rng.standard_normal((30_000, 4)) > 0, dtype=int)
    frame.columns = list("abcd")
    lines = [f"F -> {name} = 2" for name in frame] + ["F <-> F = 1", "ordinal a b c d"]
    posterior = gibbs("\n".join(lines), frame[:100], 1, seed=1, jobs=1)
    draws = np.tile(posterior.values, (1000, 1))
    signs, cuts = 2 * frame.to_numpy() - 1, draws[0, -4:]
    kinds, counts = np.unique(signs, axis=0, return_counts=True)
    shares = stats.norm.cdf(kinds[:, :, None] * (2 * grid - cuts[:, None])).prod(axis=1)
    exact = counts @ np.log(np.average(shares, axis=1, weights=stats.norm.pdf(grid)))

    def predictive_loglik(jobs):
        run = replace(posterior.run, diagnostics=Diagnostics(draws[None], jobs))
        return replace(posterior, run=run).predictive_loglik(frame)

    found, again = predictive_loglik(1), predictive_loglik(2)
    assert (found.rows == again.rows).all()
    assert abs(found.sum - exact) < Z_LIMIT * found.mcse
    monkeypatch.setattr(row_densities, "batch_error", lambda means: np.zeros(means.shape[1:]))
    short = predictive_loglik(1)
    assert exact - short.sum > Z_LIMIT * found.mcse
