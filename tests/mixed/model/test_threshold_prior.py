"""The prior on how thresholds differ between groups."""

import math

import numpy as np
import pandas as pd
import pytest

import dmgpy
from dmgpy.mixed.observation.density import observed_density
from dmgpy.mixed.problem import build_problem
from tests.harness import Z_LIMIT, worst

CASES = {
    "all free": "",
    "one free": "a | c(s, s, s)*t1 + c(u, u, u)*t3",
    "one group free": "a | c(s, s, v)*t1 + c(t, t, w)*t2 + c(u, u, x)*t3",
    "one value free": "a | c(s, s, s)*t1 + c(t, t, w)*t2 + c(u, u, u)*t3",
    "one fixed": "a | -1*t1",
}


def rows(n=30, groups=3, shift=0.0):
    """In the last group, the second threshold of a is higher by `shift`."""
    rng, group = np.random.default_rng(0), np.repeat(range(groups), n)
    a, b, c = 0.7 * rng.standard_normal(len(group)) + 0.7 * rng.standard_normal((3, len(group)))
    levels = (a > -0.8).astype(int) + (a > shift * (group == groups - 1)) + (a > 0.8)
    return pd.DataFrame({"a": levels, "b": b, "c": c, "g": group})


def problem_of(lines):
    return build_problem(dmgpy.Model(f"f =~ b + c + a\n{lines}", group="g", ordinal="a"), rows())


@pytest.mark.parametrize("case", CASES)
def test_draws_and_the_normaliser_are_those_of_rejection(case):
    prior, rng = problem_of(CASES[case]).prior.thresholds, np.random.default_rng(0)
    order, is_free = prior.order, np.array([p.value is None for p in prior.order.distinct])
    precision = -np.array([prior.gradient(row) for row in np.eye(len(is_free))])[np.ix_(is_free, is_free)]
    proposed = np.tile([p.value or 0.0 for p in order.distinct], (200_000, 1))
    proposed[:, is_free] = rng.multivariate_normal(np.zeros(is_free.sum()), np.linalg.inv(precision), len(proposed))
    rising = np.all([(np.diff(proposed[:, order.numbers(name)]) > 0).all(axis=1) for name in order.by_variable], axis=0)
    free = proposed[:5, is_free]
    assert len(prior.items) == 1
    assert prior.log_density(proposed[:5]) == pytest.approx(-np.sum(free @ precision * free, axis=1) / 2)

    found = prior.log_normalizer(rng)
    expected = math.log(rising.mean()) - np.linalg.slogdet(precision / (2 * math.pi))[1] / 2
    assert abs(found.value - expected) < Z_LIMIT * math.hypot(found.standard_error, rising.sum() ** -0.5)

    def features(values):
        return np.hstack([values[:, is_free], np.diff(values[:, is_free]) ** 2])

    kept, drawn = features(proposed[rising]), features(prior.draw(2000, rng))
    errors = np.sqrt(kept.var(axis=0) / len(kept) + drawn.var(axis=0) / len(drawn))
    assert worst((kept.mean(axis=0) - drawn.mean(axis=0)) / errors) < Z_LIMIT


def test_check_says_how_groups_differ():
    priors = dict(problem_of(CASES["one free"]).prior.describe())
    assert priors["a | t1 @ 0"] == "N(0, 25), in order"
    assert priors["a | t2 @ 1"] == "any two groups differ by N(0, 0.32); their mean is N(0, 25), in order"


def test_the_marginal_density_has_the_priors_gradient():
    problem = problem_of("")
    density = observed_density(problem.prior, problem.observations)
    point, steps = density.start(), 1e-4 * np.eye(density.size)[density.target.size :]
    slopes = (density.values(point + steps) - density.values(point - steps)) / 2e-4
    assert density.evaluate(point[None])[1][0, density.target.size :] == pytest.approx(slopes, abs=1e-3)


@pytest.mark.parametrize(("shift", "sign"), [(0.0, -1), (0.3, 1)])
def test_the_bayes_factor_finds_a_threshold_that_differs(shift, sign):
    def evidence(free):
        model = dmgpy.Model("f =~ b + c + a", group="g", ordinal="a", equal="loadings,intercepts,thresholds", free=free)
        return dmgpy.marginal_likelihood(dmgpy.gibbs(model, rows(300, 2, shift), 500, chains=2, seed=1, jobs=1)).value

    assert sign * (evidence("a | t2") - evidence(None)) > 0.5
