import numpy as np
import pandas as pd
import pytest

import dmgpy
from dmgpy import InputError, Model, gibbs
from dmgpy.mixed.checking import check
from dmgpy.mixed.model.statements import parse_model
from dmgpy.mixed.problem import build_problem


def regression(n, k, r, slope):
    rng = np.random.default_rng(0)
    x = np.sqrt(r) * rng.standard_normal((n, 1)) + np.sqrt(1 - r) * rng.standard_normal((n, k))
    frame = pd.DataFrame(x, columns=[f"x{j}" for j in range(k)])
    return [f"{name} -> y" for name in frame], frame.assign(y=slope * x.sum(axis=1) + rng.standard_normal(n))


LINES, FRAME = regression(60, 3, 0.3, 0.5)
GRAPH = "\n".join(LINES)


def covariances(model, frame=FRAME):
    return {p.name for p in build_problem(model, frame).specification.of_kind("covariance")}


def least_squares_r2(frame):
    return 1 - 1 / np.linalg.inv(frame.corr())[-1, -1]


def test_r_squared_counts_the_correlations_of_covariates():
    lines, frame = regression(2000, 6, 0.15, 0.252)  # R² is 0.40, and would be 0.28 with independent covariates
    posterior = gibbs(lines, frame, 500, seed=1)
    assert 1 - posterior.summary().loc["y <-> y", "standardized"] == pytest.approx(least_squares_r2(frame), abs=0.005)
    assert least_squares_r2(frame) == pytest.approx(0.40, abs=0.03)
    assert posterior.facts()["Covariates"] == "x0, x1, x2, x3, x4, x5, free to correlate"
    assert "x0 <-> " not in posterior.to_text() and "_INT -> x0" not in posterior.to_text()
    assert {"x0 <-> x1", "_INT -> x0"} <= posterior.to_dict()["parameters"].keys()


@pytest.mark.parametrize("n", [50, 400])
def test_many_covariates_keep_their_sample_correlations(n):
    _, frame = regression(n, 80, 0.5, 0)
    frame["y"] += frame["x0"] + frame["x1"] + frame["x2"]
    lines = [*LINES, *(f"x{j} -> y{j}" for j in range(3, 80))]
    noise = pd.DataFrame(np.random.default_rng(1).standard_normal((n, 77)), columns=[f"y{j}" for j in range(3, 80)])
    posterior = gibbs(lines, pd.concat([frame, noise], axis=1), 200, seed=1)
    assert not posterior.problem.specification.of_kind("covariance")
    expected = least_squares_r2(frame[["x0", "x1", "x2", "y"]])
    assert 1 - posterior.summary().loc["y <-> y", "standardized"] == pytest.approx(expected, abs=1.5 / n)
    assert posterior.implied_covariance.loc["x9", "y"] == pytest.approx(frame["x9"].cov(frame["y"]), rel=0.25)


def test_which_covariates_are_joined():
    assert covariances(GRAPH) == {"x0 <-> x1", "x0 <-> x2", "x1 <-> x2"}
    assert covariances(f"{GRAPH}\nx0 <-> y") == {"x0 <-> y", "x1 <-> x2"}
    for text in (GRAPH, "y ~ x0 + x1 + x2"):
        assert covariances(f"{text}\nindependent x0 x1") == {"x0 <-> x2", "x1 <-> x2"}
    assert not covariances("x0 -> y\ntwice -> x1", FRAME.assign(twice=2 * FRAME["x0"]))
    frame = FRAME.assign(g=list("abc") * 20)
    assert covariances("g -> y\nx0 -> y", frame) == {"x0 <-> g[b]", "x0 <-> g[c]", "g[b] <-> g[c]"}
    assert covariances("g -> y\nx0 -> y\nindependent g x0", frame) == {"g[b] <-> g[c]"}


@pytest.mark.parametrize(
    "model",
    [
        Model(GRAPH, "df 3"),
        parse_model(GRAPH, "old.graph", legacy=True),
        "dag { x0 -> y; x1 -> y }",
        "Graph Nodes:\nx0;x1;y\n\nGraph Edges:\n1. x0 --> y\n2. x1 --> y",
    ],
)
def test_literal_graphs_gain_no_edge(model):
    assert not covariances(model)


@pytest.mark.parametrize("model", [GRAPH, f"{GRAPH}\nindependent x0 x1", "dag { x0 -> y; x1 -> y }"])
def test_an_exported_model_is_the_same(model):
    assert covariances(check(model, FRAME).to_graph()) == covariances(model)


def test_a_learned_graph_stays_as_it_was_learned():
    learned = dmgpy.learn(regression(500, 2, 0.0, 1.0)[1], kind="mixed", seed=1)
    assert learned.graph.parents("y") == ["x0", "x1"]
    assert not covariances(learned.text) and not covariances(learned.graph)


@pytest.mark.parametrize(
    ("line", "cause"), [("independent x0 y", "y has the parent"), ("independent x0 z", "z is not")]
)
def test_independent_takes_only_covariates(line, cause):
    with pytest.raises(InputError, match=cause):
        build_problem(f"{GRAPH}\n{line}", FRAME)


def test_variances_that_the_defaults_fix_at_zero_are_explained():
    with pytest.raises(InputError, match="Without `auto.var`, `--defaults lavaan` fixes variances at 0"):
        build_problem(Model("x0 ~~ x1", defaults="lavaan"), FRAME)
