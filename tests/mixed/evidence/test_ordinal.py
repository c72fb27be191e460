"""Ordinal models' evidence and LOO, against quadrature over the factors and over the parameters or the prior."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp, ndtr

from dmgpy import InputError, Model, gibbs
from dmgpy.mixed.evidence.comparison import compare
from dmgpy.mixed.evidence.crossvalidation import cross_validate
from dmgpy.mixed.evidence.marginal import marginal_likelihood
from dmgpy.mixed.evidence.simulation import sample_prior
from dmgpy.mixed.model.prior.thresholds import THRESHOLD_VARIANCE
from dmgpy.mixed.observation.ordinal import likelihood as probit_likelihood
from dmgpy.mixed.posterior import sample_posterior
from dmgpy.mixed.problem import build_problem
from dmgpy.sampling.chains import RunLength
from tests.harness import Z_LIMIT

ITEMS = list("abcdef")
N, LOADING, SLOPE, CUT = 300, 1.6, 0.6, 0.4
NODES, WEIGHTS = np.linspace(-5, 5, 41), stats.norm.pdf(np.linspace(-5, 5, 41)) / 4


def simulated(n_factors):
    """Binary items with strong loadings, where propagation is at its worst."""
    rng = np.random.default_rng(n_factors)
    f = rng.standard_normal((N, 1))
    g = SLOPE * f + rng.standard_normal((N, 1)) if n_factors == 2 else f
    responses = LOADING * np.hstack([f, f, f, g, g, g]) + rng.standard_normal((N, 6))
    return pd.DataFrame(responses > CUT, columns=ITEMS, dtype=float).mask(rng.random((N, 6)) < 0.05)


@cache
def posterior(n_factors, groups=False):
    """Two parameters are free: the items' threshold, and their loading or, with two factors, the slope."""
    if n_factors == 1:
        graph, priors = "".join(f"F -> {item} = k\n" for item in ITEMS), "F -> a 0 4"
    else:
        graph = "".join(f"{factor} -> {item} = {LOADING}\n" for factor, item in zip("FFFGGG", ITEMS, strict=True))
        graph, priors = graph + "F -> G = k\nG <-> G = 1\n", "F -> G 0 4"
    graph += "F <-> F = 1" + "".join(f"\n{item} | t1 = t" for item in ITEMS)
    model = Model(graph, priors, ordinal="all", group="half" if groups else None)
    return gibbs(model, simulated(n_factors).assign(half=np.arange(N) // (N / 2)), 2000, seed=1, jobs=1)


@cache
def quadrature(n_factors, strength=1.0):
    """The log evidence, and each row's LOO: minus the log of the posterior mean of 1 / p."""
    coefficients, cuts = np.linspace(-0.7, 0.7, 25) + (LOADING if n_factors == 1 else SLOPE), np.linspace(-0.3, 1.2, 25)
    rows, distinct = np.unique(simulated(n_factors).fillna(-1), axis=0, return_inverse=True)

    def given_factor(items, responses):
        ones, zeros = ((items == level).sum(axis=1)[:, None] for level in (1, 0))
        return ndtr(responses) ** ones * ndtr(-responses) ** zeros

    def densities(coefficient, cut):
        if n_factors == 1:
            return given_factor(rows, coefficient * NODES - cut) @ WEIGHTS
        g = np.linspace(-8, 8, 65)
        of_f, of_g = given_factor(rows[:, :3], LOADING * NODES - cut), given_factor(rows[:, 3:], LOADING * g - cut)
        return np.sum(of_f * WEIGHTS @ stats.norm.pdf(g - coefficient * NODES[:, None]) * of_g, axis=1) / 4

    logs = np.log([densities(coefficient, cut) for coefficient in coefficients for cut in cuts])[:, distinct.ravel()]
    prior = stats.norm.logpdf(coefficients, 0, math.sqrt(4 / strength))[:, None]
    prior = prior + stats.norm.logpdf(cuts, 0, math.sqrt(THRESHOLD_VARIANCE / strength))
    mirror_images = 2 if n_factors == 1 else 1
    joint = logs.sum(axis=1) + prior.ravel() + math.log(mirror_images * np.diff(coefficients)[0] * np.diff(cuts)[0])
    return logsumexp(joint), logsumexp(joint) - logsumexp(joint[:, None] - logs, axis=0)


def z_scores(n_factors, groups=False):
    evidence, loo = quadrature(n_factors)
    found, scores = marginal_likelihood(posterior(n_factors, groups)), cross_validate(posterior(n_factors, groups))
    assert found.standard_error < 0.1 and scores.loo.mcse < 0.25
    assert np.abs(scores.loo.rows - loo).max() < 0.03
    of_totals = [(elpd.total - loo.sum()) / elpd.mcse for elpd in (scores.loo, scores.waic)]
    return np.abs([(found.value - evidence) / found.standard_error, *of_totals])


@pytest.mark.parametrize(("n_factors", "groups"), [(1, False), (2, False), (1, True)])
def test_evidence_loo_and_waic_agree_with_quadrature(n_factors, groups):
    """With every parameter tied, two groups are the same model as one."""
    assert z_scores(n_factors, groups).max() < Z_LIMIT


def test_that_check_rejects_propagation_without_its_correction(monkeypatch):
    simulate = probit_likelihood.ProbitLikelihood.simulate

    def without_correction(*arguments):
        logs, ratios = simulate(*arguments)
        return logs, np.ones_like(ratios)

    monkeypatch.setattr(probit_likelihood.ProbitLikelihood, "simulate", without_correction)
    assert z_scores(1).min() > Z_LIMIT


def test_a_weaker_prior_widens_that_of_the_thresholds_too():
    found = marginal_likelihood(posterior(1), strength=0.5)
    assert abs(found.value - quadrature(1, 0.5)[0]) < Z_LIMIT * found.standard_error


TINY = pd.DataFrame({"a": [0, 1, 2, 1, 2], "b": [0, 0, 1, np.nan, 1], "y": [9.1, np.nan, 12.5, 10.2, 11.0]})


def tiny_logliks(draws, spouses):
    """By row and draw, for F -> a, b and y. A covariance c of a and b is a second factor, with loadings of root |c|."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(11)
    weights = weights / weights.sum()
    extra, extra_weights = (nodes[:, None], weights[:, None]) if spouses else (np.zeros((1, 1)), np.ones((1, 1)))
    at = {name: column.to_numpy()[:, None, None] for name, column in draws.items()}
    shared = at["a <-> b"] if spouses else 0.0
    for _, row in TINY.iterrows():
        mean, variance, density = 0.0, at["F <-> F"], np.ones((len(draws), 1, 1))
        if not np.isnan(row["y"]):
            total, residual = at["F -> y"] ** 2 * variance + at["y <-> y"], row["y"] - at["_INT -> y"]
            mean, variance = variance * at["F -> y"] * residual / total, variance * at["y <-> y"] / total
            density = stats.norm.pdf(residual, scale=np.sqrt(total))
        cuts = {"a": [-np.inf, at["a | t1"], at["a | t2"], np.inf], "b": [-np.inf, at["b | t1"], np.inf]}
        for name, level in row[["a", "b"]].dropna().astype(int).items():
            sign = np.sign(shared) if name == "b" else 1
            centre = at[f"F -> {name}"] * (mean + np.sqrt(variance) * nodes) + sign * np.sqrt(abs(shared)) * extra
            low, high = ((cut - centre) / np.sqrt(1 - abs(shared)) for cut in cuts[name][level : level + 2])
            density = density * (ndtr(high) - ndtr(low))
        yield np.log((density * weights * extra_weights).sum(axis=(1, 2)).clip(1e-300))


@pytest.mark.parametrize("spouses", [False, True])
def test_the_evidence_is_the_likelihoods_mean_over_the_prior(spouses):
    """With free thresholds, a continuous column, missing values, and perhaps correlated errors."""
    graph = "F -> a\nF -> b\nF -> y\nordinal a b" + ("\na <-> b" if spouses else "")
    problem = build_problem(Model(graph, "_INT -> y 10.5 1"), TINY)
    problem = replace(problem, prior=replace(problem.prior, threshold_variance=1.5))  # or few draws would count
    run, draws = sample_posterior(problem, RunLength(12_000), 1, jobs=1), sample_prior(problem, 10_000, seed=2).values
    likelihoods = np.exp(sum(tiny_logliks(pd.DataFrame(draws, columns=list(run.problem.columns)), spouses)))
    found = marginal_likelihood(run)
    error = math.hypot(stats.sem(likelihoods) / likelihoods.mean(), found.standard_error)
    assert abs(found.value - math.log(likelihoods.mean())) < Z_LIMIT * error < 0.6


def test_rows_with_correlated_errors_are_corrected_to_their_exact_densities():
    """Items that have no noise of their own, and correlate strongly."""
    rng = np.random.default_rng(0)
    values = rng.standard_normal((200, 3)) + 1.5 * rng.standard_normal((200, 1))
    frame = pd.DataFrame(np.searchsorted([-1, 1], values), columns=[*"abc"])
    problem = build_problem(Model("correlated a b c", ordinal="all"), frame)
    given = {"coefficient": 0, "intercept": 0, "variance": 1, "covariance": 0.8}
    draw = [given.get(p.kind, -0.5 if p.source == "t1" else 0.5) for p in problem.specification.parameters]
    draws, densities = np.array([draw]), problem.observations[0].training_densities()
    cuts = np.array([-np.inf, -0.5, 0.5, np.inf])[:, None] - math.sqrt(0.8) * NODES
    exact = np.log(np.diff(ndtr(cuts / math.sqrt(0.2)), axis=0)[frame.to_numpy()].prod(axis=1) @ WEIGHTS).sum()
    smooth = sum(logs.sum() for _, logs in densities.by_row(draws, rng))
    correction, error = densities.correction(draws, rng)
    assert abs(smooth + correction.sum() - exact) < Z_LIMIT * error < abs(smooth - exact)


def test_a_probit_regression_is_scored_given_its_covariates():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": 5 + rng.standard_normal(100), "z": rng.standard_normal(100)})
    frame["y"] = (frame["x"] + rng.standard_normal(100) > 5).astype(int)
    runs = [gibbs(Model(text, ordinal="all"), frame, 500, seed=1, jobs=1) for text in ("y ~ x", "y ~ z")]
    table, draws = compare(runs, jobs=1).table, pd.DataFrame(runs[0].values, columns=list(runs[0].problem.columns))
    above = ndtr(np.outer(frame["x"], draws["x -> y"]) - draws["y | t1"].to_numpy())
    exact = -np.log(np.mean(1 / np.where(frame[["y"]], above, 1 - above), axis=1)).sum()
    assert abs(table["elpd_loo"].iloc[0] - exact) < Z_LIMIT * table["elpd_loo_mcse"].iloc[0] < 1
    assert -10 < table["log_marginal_likelihood"].iloc[0] - exact < 0
    assert table["log_bayes_factor"].iloc[1] < -10

    with pytest.raises(InputError, match="whether y is ordinal, and a probability is not a density"):
        compare([runs[0], gibbs("y ~ x", frame, 10, seed=1)])


def test_a_binary_covariate_that_is_missing_is_summed_over_its_levels():
    rng = np.random.default_rng(0)
    x = (rng.random(60) < 0.3).astype(float)
    frame = pd.DataFrame({"x": np.where(np.arange(60) < 5, np.nan, x), "y": 3 * x + rng.standard_normal(60) > 1})
    problem = build_problem(Model("y ~ x", ordinal="all"), frame.astype(float))
    given = {"x -> y": 3, "y | t1": 1, "y <-> y": 1, "x <-> x": 0.21, "_INT -> x": 0.3}
    draws = np.array([[given.get(name, 0.0) for name in problem.columns]])
    ((members, logs),) = problem.observations[0].training_densities().by_row(draws, rng)
    above = 0.3 * ndtr(2) + 0.7 * ndtr(-1)
    exact = np.log(np.where(frame["y"][:5], above, 1 - above))
    assert logs[np.argsort(members)[:5], 0] == pytest.approx(exact)
