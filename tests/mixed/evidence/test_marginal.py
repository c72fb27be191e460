"""The marginal likelihood against closed forms, and on tiny tables against the likelihood's mean over the prior."""

import math
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from scipy.special import logsumexp

from dmgpy import InputError, Model, gibbs
from dmgpy.covariance.normalizer import Effort
from dmgpy.mixed.evidence import marginal
from dmgpy.mixed.evidence.bidirected import score_bidirected
from dmgpy.mixed.evidence.marginal import marginal_likelihood
from dmgpy.mixed.evidence.multimodal import log_volume
from dmgpy.mixed.evidence.prior_normalizer import independent_errors
from dmgpy.mixed.evidence.simulation import sample_prior
from dmgpy.mixed.problem import build_problem
from dmgpy.sampling.diagnostics import Diagnostics
from dmgpy.sampling.estimates import Estimate
from tests.harness import Z_LIMIT
from tests.mixed.cases import load, log_densities

TESTS = load("examples/abilities")[1]
TINY = pd.DataFrame({"a": [0.3, -1.2, 0.9, 1.6], "b": [1.1, -0.8, 0.2, 2.4], "c": [-0.4, -0.9, 1.3, 0.7]})
GAPS = TINY.mask(np.eye(4, 3, dtype=bool))
MEANS = "_INT -> a 0.3 0.5\n_INT -> b 0.5 0.5\n_INT -> c 0 0.5\n"
FACTOR = "F -> a\nF -> b\nF -> c\n"
MIRRORED = FACTOR + "F <-> F = 1", MEANS + "F -> a 0 1\nF -> b 0 1\nF -> c 0 1", TINY
CASES = {
    "default prior, far from the origin": ("a -> b", "", TINY[["a", "b"]] * [100, 0.1] + 1e4),
    "latent with a marker": (FACTOR + "a <-> b", MEANS + "F -> b 1 0.5\nF -> c 1 0.5", TINY),
    "latent with a free sign": MIRRORED,
    "latent under df": (FACTOR + "F <-> F = 1", "df 3 per-district", TINY),
    "missing cells": (FACTOR, MEANS + "F -> b 1 0.5\nF -> c 1 0.5", GAPS),
    "missing cells, default prior": ("a -> b", "", GAPS[["a", "b"]] + 5),
    "cycle": ("cyclic\na -> b\nb -> c\nc -> a", MEANS + "a -> b 0 0.3\nb -> c 0 0.3\nc -> a 0 0.3", TINY),
    "ties": ("a -> b = k\na -> c = k\nb <-> b = v\nc <-> c = v\nb <-> c", MEANS + "a -> b 0.5 0.5", TINY),
    "tied intercepts": ("a -> b\n_INT -> a = m\n_INT -> b = m", "df 3\n_INT -> a 0.4 1", TINY[["a", "b"]]),
    "fixed variance": ("correlated a b c\nb <-> b = 2", MEANS, TINY),
    "fixed variance under df": ("a <-> b\nb <-> c\nb <-> b = 1", "df 3 per-district\na <-> a 3\nc <-> c 3", TINY),
    "fixed covariance": ("a <-> b = 0.5\nb <-> c", MEANS, TINY),
    "tied covariances": ("a <-> b = r\nb <-> c = r", MEANS, TINY),
    "default loadings": (FACTOR, MEANS, TINY),
    "default loadings of a standardised factor": (FACTOR + "F <-> F = 1", MEANS, TINY),
    "a factor of factors": ("F -> a\nF -> b\nG -> F\nG -> c\nF <-> c", MEANS, TINY),
    "a path of latent errors": ("F -> a\nG -> b\nF <-> G\nG <-> c", MEANS, TINY),
    "two parents": ("a -> c\nb -> c\na <-> b", MEANS, TINY),
    "default feedback": ("cyclic\na -> b\nb -> c\nc -> b\nb <-> c", MEANS, TINY.assign(c=[1.3, 0.7, -0.4, 0.9])),
    "uneven degrees": ("a <-> b\nb <-> c", MEANS, TINY),
    "growth": ("".join(f"I -> {y} = 1\nS -> {y} = {t}\n" for t, y in enumerate("abc", 11)) + "I <-> S", MEANS, TINY),
    "variance of zero": ("F -> a\nF -> b\na <-> a = 0", "df 3\nF -> a 1 1 true", TINY[["a", "b"]]),
}


def run(graph, priors, frame, steps=1500):
    return gibbs(Model(graph, priors), frame, steps, chains=4, seed=1)


def z_against_the_prior(found, problem):
    is_wide = problem.prior.regressions or any(gaussian.centred for gaussian in problem.prior.gaussians.values())
    values = sample_prior(problem, 200_000 if is_wide else 20_000, seed=2).values
    logs = log_densities(problem, values).sum(axis=0)
    mean = logsumexp(logs) - math.log(len(logs))
    error = math.hypot(stats.sem(np.exp(logs - mean).reshape(50, -1).mean(axis=1)), found.standard_error)
    assert error < 0.2
    return abs(found.value - mean) / error


@pytest.mark.parametrize("case", CASES)
def test_it_is_the_mean_of_the_likelihood_over_the_prior(case):
    posterior = run(*CASES[case])
    assert z_against_the_prior(marginal_likelihood(posterior), posterior.problem) < Z_LIMIT


def test_that_check_catches_a_forgotten_mirror_image():
    posterior = run(*MIRRORED)
    found = marginal_likelihood(posterior)
    assert len(marginal.Evidence(posterior, np.random.default_rng(0))._joint._sides) == 1
    assert z_against_the_prior(found - Estimate(math.log(2)), posterior.problem) > Z_LIMIT


@pytest.mark.parametrize("priors", ["df 3", ""])
def test_it_is_the_score_when_the_intercepts_are_the_means(priors):
    frame = TESTS[[f"x{k}" for k in range(1, 7)]]
    graph = nx.cycle_graph(frame.columns[:5])
    fixed = "".join(f"\n_INT -> {name} {mean!r} 1 true" for name, mean in frame.mean().items())
    found = marginal_likelihood(run(graph, priors + fixed, frame))
    score = score_bidirected(Model(graph, priors), frame, seed=1)
    gap = found.value - score.log_marginal_likelihood
    assert abs(gap) < Z_LIMIT * math.hypot(found.standard_error, score.standard_error) < 0.1


@pytest.mark.parametrize("strength", [1, 0.5, 2, 0.05])
def test_a_regression_has_its_conjugate_evidence(strength):
    """Given the variances, both columns are Gaussian. At the weakest prior reweighting fails, and it samples anew."""
    frame = TESTS[["x1", "x2"]][:30]
    posterior = run("x1 -> x2\nx1 <-> x1 = 1.5", "df 3\n_INT -> x1 4 9\n_INT -> x2 3 4\nx1 -> x2 0.2 0.5", frame)
    x, y, one = frame["x1"].to_numpy(), frame["x2"].to_numpy(), np.ones((30, 30))
    first = stats.multivariate_normal.logpdf(x, np.full(30, 4), 1.5 * np.eye(30) + 9 / strength * one)
    spread = (4 * one + 0.5 * np.outer(x, x)) / strength
    variances = np.linspace(0.1, 8, 200)
    logs = [stats.multivariate_normal.logpdf(y, 3 + 0.2 * x, spread + v * np.eye(30)) for v in variances]
    prior = stats.invgamma.pdf(variances, 2.5 * strength, scale=0.5 * strength)
    exact = first + math.log(integrate.trapezoid(np.exp(logs) * prior, variances))
    found = marginal_likelihood(posterior, strength=strength)
    assert abs(found.value - exact) < Z_LIMIT * found.standard_error < 0.5


def test_reweighting_and_sampling_anew_agree(monkeypatch):
    posterior = run("F -> x1\nF -> x2\nF -> x3\nF -> x4\nx2 <-> x3", "", TESTS)
    assert marginal.Evidence(posterior, posterior.rng(0))._reweighted(
        replace(posterior.problem, prior=posterior.problem.prior.with_strength(2))
    )
    reweighted = marginal_likelihood(posterior, strength=2)
    monkeypatch.setattr(marginal, "MOST_REWEIGHTING_ERROR", 0)
    gap = reweighted - marginal_likelihood(posterior, strength=2)
    assert abs(gap.value) < Z_LIMIT * gap.standard_error


def test_a_restricted_prior_has_one_normaliser_by_importance_and_by_chain():
    (part,) = independent_errors(build_problem("a <-> b = r\nb <-> c = r", TINY * [1, 3, 0.5]).prior)
    effort, rng = Effort(target_error=0.05), np.random.default_rng(0)
    gap = part.log_normalizer(effort, rng) - log_volume(part.target(), effort, rng)
    assert abs(gap.value) < Z_LIMIT * gap.standard_error


def test_a_model_with_nothing_free_but_its_mean_is_exact():
    found = marginal_likelihood(run("a <-> a = 2", "_INT -> a 1 3", TINY[["a"]], 100))
    assert found.value == pytest.approx(stats.multivariate_normal.logpdf(TINY["a"], np.ones(4), 2 * np.eye(4) + 3))


def test_it_says_why_it_cannot_be_had():
    with pytest.raises(InputError, match="too few"):
        marginal_likelihood(gibbs("x1 -> x2", TESTS, 100, seed=1))
    posterior = run("x1 -> x2", "", TESTS, 300)
    posterior.run.draws[0] *= 2
    posterior.run = replace(posterior.run, diagnostics=Diagnostics(posterior.run.draws))
    with pytest.raises(InputError, match="chains disagree"):
        marginal_likelihood(posterior)
