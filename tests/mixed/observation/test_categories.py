from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from dmgpy import InputError, Model, fit, gibbs, predict
from dmgpy.mixed.evidence.comparison import compare
from dmgpy.mixed.evidence.marginal import marginal_likelihood
from dmgpy.mixed.problem import build_problem
from tests.harness import Z_LIMIT


def plain(n, seed=0):
    """A rare binary covariate, which is missing more often where y is high."""
    rng = np.random.default_rng(seed)
    d = rng.random(n) < 0.2
    x = 0.5 * d + rng.standard_normal(n)
    y = 2.0 * d + 0.5 * x + rng.standard_normal(n)
    return pd.DataFrame({"d": np.where(rng.random(n) < special.expit(y - 1), np.nan, d), "x": x, "y": y})


def enumerated_coefficients(dummies, y, cells, prior_counts):
    """The posterior mean of y's coefficients, summed over every completion, with the cells' probabilities Dirichlet,
    an error variance of 1, and N(0, 4) for the intercept and each coefficient."""
    options = [np.flatnonzero((np.isnan(row) | (cells == row)).all(axis=1)) for row in dummies]
    logs, means = [], []
    for completion in map(list, product(*options)):
        x = np.column_stack([np.ones(len(y)), cells[completion]])
        covariance = np.eye(len(y)) + 4 * x @ x.T
        urn = special.gammaln(np.bincount(completion, minlength=len(cells)) + prior_counts).sum()
        logs.append(urn + stats.multivariate_normal.logpdf(y, cov=covariance))
        means.append(4 * x.T[1:] @ np.linalg.solve(covariance, y))
    return special.softmax(logs) @ means


@pytest.mark.parametrize("kind", ["one factor", "two binary columns"])
def test_the_chain_agrees_with_enumeration(kind):
    y = np.array([0.1, -0.6, 0.4, -0.2, 0.9, 3.1, 2.4, -2.2, -2.9, 3.6, 1.5, -1.4, 2.0, -3.0, 0.3])
    if kind == "one factor":
        frame, names = pd.DataFrame({"g": [*"aaaaabbcc", *[None] * 6], "y": y}), ["g[b]", "g[c]"]
        cells, prior_counts, parents = np.eye(3)[:, 1:], 1.5 * np.array([5, 2, 2]) / 9, ["g"]
    else:
        a, b = [0, 0, 0, 0, 1, 1, 1, 0, 0, *[None] * 4, 0, 1], [0, 0, 0, 0, 1, 0, 0, 1, 1, 0, 0, *[None] * 3, 1]
        frame, names = pd.DataFrame({"a": a, "b": b, "y": y}), ["a", "b"]
        cells, parents = np.array(list(product([0, 1], [0, 1]))), names
        prior_counts = 2 * np.where(cells, frame[names].mean(), 1 - frame[names].mean()).prod(axis=1)
    priors = [f"{name} -> y 0 4" for name in [*parents, "_INT"]]
    posterior = gibbs(Model([*(f"{name} -> y" for name in parents), "y <-> y = 1"], priors), frame, 15_000, seed=1)
    dummies = posterior.problem.observations[0].values[:, :2]
    found = posterior.summary().loc[[f"{name} -> y" for name in names]]
    exact = enumerated_coefficients(dummies, y, cells, prior_counts)
    assert (abs(found["mean"] - exact) < Z_LIMIT * found["mcse"]).all() and found["mcse"].max() < 0.01


def test_a_rare_binary_covariate_is_unbiased_and_predicted_as_a_probability():
    frame = plain(4000)
    posterior = gibbs("d -> y\nx -> y", frame, 400, seed=1)
    summary = posterior.summary().loc[["d -> y", "x -> y", "_INT -> d"]]
    assert (abs(summary["mean"] - [2, 0.5, 0.2]) < 3 * summary["sd"]).all()

    new = pd.DataFrame({"d": np.nan, "x": [0.0, 0.0, 1.0, 0.0], "y": [-2.0, 1.5, 6.0, np.nan]})
    log_odds = np.log(0.25) + 0.5 * (new["x"] - 0.25) + (2 * (new["y"] - 0.5 * new["x"] - 1)).fillna(0)
    table = predict(posterior, new).table
    np.testing.assert_allclose(table["d"], special.expit(log_odds), atol=0.04)
    assert table["d"].between(0, 1).all() and table["d_upper"].tolist() == [0, 1, 1, 1]
    assert table["y"].iloc[3] == pytest.approx(2 * special.expit(log_odds[3]), abs=0.15)

    densities = [
        p * stats.norm.pdf(new["x"], 0.5 * d) * stats.norm.pdf(new["y"], 2 * d + 0.5 * new["x"])
        for d, p in enumerate([0.8, 0.2])
    ]
    assert posterior.predictive_loglik(new[1:2]).sum == pytest.approx(np.log(sum(densities)[1]), abs=0.1)


def test_what_takes_the_covariate_as_gaussian_says_so():
    frame = plain(150)
    runs = [gibbs(graph, frame, 2000, chains=2, seed=1) for graph in ("d -> y\nx -> y", "d -> y\nx -> y = 0")]
    with pytest.raises(InputError, match="imputed as categories"):
        marginal_likelihood(runs[0])
    table = compare(runs).table
    assert table["elpd_diff"].iloc[1] < -5 and table["p_loo"].max() < 8
    with pytest.raises(InputError, match="missing categories of d as Gaussian"):
        fit("d -> y", frame)


def test_dmgbayes_prior_keeps_its_gaussian_columns():
    assert build_problem("d -> y", plain(50)).observations[0].imputed_categories == ["d"]
    assert build_problem(Model("d -> y", "df 3"), plain(50)).observations[0].imputed_categories == []


def test_categories_are_imputed_in_groups_and_beside_ordinal_columns():
    frame = plain(1200).assign(school=["a", "b"] * 600)
    frame = frame.assign(u=np.digitize(frame["y"] + np.random.default_rng(1).standard_normal(1200), [0, 1]))
    posterior = gibbs("d -> y\nx -> y\ny -> u\nordinal u\ngroup school", frame, 200, seed=1)
    summary = posterior.summary().loc[["d -> y @ a", "d -> y @ b"]]
    assert (abs(summary["mean"] - 2) < 3 * summary["sd"]).all()
    assert predict(posterior, frame[:12]).table["d"].between(0, 1).all()
