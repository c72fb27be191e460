"""Linear equality constraints, and the probability of an inequality."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dmgpy import InputError, Model, check, fit, gibbs, marginal_likelihood
from dmgpy.mixed.problem import build_problem
from dmgpy.mixed.target import maximum
from tests.harness import Z_LIMIT, worst, z_of_means
from tests.mixed.cases import chains_of

REGRESSION = "y ~ a*x1 + b*x2 + c*x3\n"
MARKED = "f =~ x1 + x2 + x3 + y"
EFFECTS_CODED = """f =~ NA*x1 + a*x1 + b*x2 + c*x3 + d*y
x1 ~ i*1; x2 ~ j*1; x3 ~ k*1; y ~ l*1; f ~ 1
a + b + c + d == 4
i == 0 - j - k - l
"""


def table(n=200, level=0.0, unit=1.0):
    rng = np.random.default_rng(2)
    values = rng.standard_normal((n, 1)) * [0.8, 0.6, 1.0, 0.9] + 0.7 * rng.standard_normal((n, 4)) + [1, 2, 3, 4]
    return pd.DataFrame(level + unit * values, columns=["x1", "x2", "x3", "y"]).assign(g=np.arange(n) % 2)


def lavaan(text, **options):
    return Model.from_lavaan(text, **options)


def test_maximum_likelihood_is_restricted_least_squares():
    frame = table()
    result, design = fit(lavaan(REGRESSION + "a + 2*b - c == 0.5"), frame), frame[["x1", "x2", "x3"]] - frame.mean()[:3]
    x, y, row = design.to_numpy(), frame["y"] - frame["y"].mean(), np.array([1, 2, -1])
    inverse = np.linalg.inv(x.T @ x)
    free, gain = inverse @ x.T @ y, inverse @ row / (row @ inverse @ row)
    held = free - gain * (row @ free - 0.5)
    variances = [np.mean((y - x @ slopes) ** 2) for slopes in (held, free)]
    found = result.summary().loc[["x1 -> y", "x2 -> y", "x3 -> y"]]
    assert found["estimate"].to_numpy() == pytest.approx(held, abs=1e-6)
    errors = np.sqrt(variances[0] * (inverse - np.outer(gain, row @ inverse)).diagonal())
    assert found["se"].to_numpy() == pytest.approx(errors, rel=1e-4)
    assert (result.chisq, result.df) == (pytest.approx(200 * math.log(variances[0] / variances[1])), 1)


def test_stated_priors_are_conditional_on_the_constraint():
    frame, slopes = table(20), "x1 -> y = a\nx2 -> y = b\n_INT -> y = 0\ny <-> y = 1\na + b == 1\nbigger := a > b"
    posterior = gibbs(Model(slopes, "x1 -> y 0 0.04\nx2 -> y 0.5 0.12"), frame, ess=2000, seed=1)
    prior_mean, prior_variance = 0.5 * 0.04 / 0.16, 0.04 * 0.12 / 0.16
    x, y = frame["x1"] - frame["x2"], frame["y"] - frame["x2"]
    variance = 1 / (x @ x + 1 / prior_variance)
    mean = variance * (x @ y + prior_mean / prior_variance)
    draws = chains_of(posterior, ["x1 -> y", "x2 -> y"])
    assert worst(z_of_means(draws, [mean, 1 - mean])) < Z_LIMIT

    exact = stats.multivariate_normal(prior_mean * x, np.eye(20) + prior_variance * np.outer(x, x)).logpdf(y)
    fixed = gibbs(Model("x1 -> y = 0.5\nx2 -> y = 0.5\n_INT -> y = 0\ny <-> y = 1"), frame, ess=2000, seed=1)
    gap = marginal_likelihood(posterior) - marginal_likelihood(fixed)
    assert abs(gap.value - exact + stats.norm.logpdf(y - 0.5 * x).sum()) < Z_LIMIT * gap.standard_error


def test_the_mean_of_an_inequality_is_its_probability():
    posterior = gibbs(lavaan(REGRESSION + "bigger := a > b\ncertain := c > -5"), table(), seed=1)
    summary, draws = posterior.summary(), posterior.draws
    assert summary.at["bigger", "mean"] == pytest.approx((draws["x1 -> y"] > draws["x2 -> y"]).mean())
    assert 0 < summary.at["bigger", "mcse"] < 0.03
    assert summary.at["certain", "mean"] == 1
    assert not posterior.warnings and "all draws" in posterior.to_text()


def test_a_point_estimate_gives_an_inequality_no_probability():
    summary = fit(lavaan(REGRESSION + "bigger := a > b\ngap := a - b"), table()).summary()
    assert summary.loc["bigger", ["estimate", "se", "lower", "robust_se"]].isna().all()
    assert summary.at["gap", "se"] > 0 and summary.at["gap", "robust_se"] > 0


@pytest.mark.parametrize(("level", "unit"), [(0, 1), (5000, 100)])
def test_effects_coding_is_the_same_model_on_the_items_scale(level, unit):
    frame = table(level=level, unit=unit)
    coded, marked = fit(lavaan(EFFECTS_CODED), frame), fit(lavaan(MARKED), frame)
    assert (coded.chisq, coded.df, coded.unidentified) == (pytest.approx(marked.chisq), 2, [])
    estimates = coded.summary()
    assert estimates.at["_INT -> f", "estimate"] == pytest.approx(frame.iloc[:, :4].to_numpy().mean())
    posterior = gibbs(lavaan(EFFECTS_CODED), frame, seed=1)
    names = ["f -> x1", "f -> y", "_INT -> f", "_INT -> x2"]
    assert worst((posterior.summary()["mean"] - estimates["estimate"])[names] / estimates["se"][names]) < 0.3
    assert posterior.draws[["a", "b", "c", "d"]].sum(axis=1).to_numpy() == pytest.approx(4)
    assert not posterior.warnings


def test_a_graph_with_effects_coding_gets_no_marker_and_is_written_with_it():
    graph = "F -> x1 = a\nF -> x2 = b\nF -> x3 = c\na + b + c == 3"
    for text in (graph, check(graph, table()).to_graph()):
        problem = build_problem(text, table())
        assert (problem.specification.markers, problem.unidentified) == ({}, [])


def test_a_constraint_may_span_groups():
    result = fit(lavaan("group g\ny ~ c(a, b)*x1\na == 2*b"), table())
    first, second = result.summary().loc[["x1 -> y @ 0", "x1 -> y @ 1"], "estimate"]
    assert (first, result.df) == (pytest.approx(2 * second), 1)


@pytest.mark.parametrize("method", ["ml", "map"])
def test_groups_searched_one_by_one_reach_the_same_maximum(method, monkeypatch):
    model, frame = lavaan(f"{MARKED}\ngroup g\nequal loadings"), table().assign(g=np.arange(200) % 4)
    together = fit(model, frame, method)
    monkeypatch.setattr(maximum, "MOST_DENSE", 0)
    monkeypatch.setattr(maximum, "_update", None)  # which only the other search uses
    assert fit(model, frame, method).estimate == pytest.approx(together.estimate, abs=1e-5)


def test_constraints_that_leave_one_value_fix_it_and_a_repeated_one_counts_once():
    result = fit(lavaan(REGRESSION + "a + b == 0.3\na - b == 0.1\n2*a + 2*b == 0.6"), table())
    assert (result.summary().loc[["x1 -> y", "x2 -> y"], "estimate"].tolist(), result.df) == ([0.2, 0.1], 2)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("a + b == 1\n2*a + 2*b == 3", "line 5.*contradicts the others"),
        ("x3 -> y = 2\na + b == 1\na + b + c == 1", "or the fixing of c at 2"),
        ("a + bb == 1", "bb, which is not a parameter's label"),
        ("y <-> y = v\na + v == 1", "only coefficients and intercepts"),
    ],
)
def test_constraints_that_cannot_be_are_refused(lines, message):
    with pytest.raises(InputError, match=message):
        build_problem("x1 -> y = a\nx2 -> y = b\nx3 -> y = c\n" + lines, table())
