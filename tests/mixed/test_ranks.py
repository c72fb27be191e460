"""Ranked columns in `gibbs`, and in all that reads its draws."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import dmgpy
from dmgpy import InputError, Model
from dmgpy.syntax.graph import parse_graph
from tests.harness import Z_LIMIT, worst, z_between

PATH = "x -> m\nm -> y\n"
FACTOR = "f =~ a + b + c + d"
A, B = 0.6, 0.5


def gaussian_path(n, seed=0):
    x, first, second = np.random.default_rng(seed).normal(size=(3, n))
    m = A * x + np.sqrt(1 - A**2) * first
    return pd.DataFrame({"x": x, "m": m, "y": B * m + np.sqrt(1 - B**2) * second})


def skewed(table):
    """A skewed column, a count and a floor of zeros."""
    return table.assign(x=np.exp(table.x), m=np.floor(np.exp(1 + 0.7 * table.m)), y=table.y.clip(0) ** 2)


def items(n, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(0.8 * rng.normal(size=(n, 1)) + 0.6 * rng.normal(size=(n, 4)), columns=list("abcd"))


def run(model, table, steps=400, **options):
    return dmgpy.gibbs(Model(model, **options), table, steps, chains=2, seed=1, jobs=1)


@pytest.fixture(scope="module")
def at_random():
    """y is missing in a third of the rows: mostly where m is high."""
    truth = gaussian_path(1500)
    table = skewed(truth).assign(y=np.exp(truth.y))
    table["y"] = table["y"].mask(truth.m.rank() > 1000)
    return truth, table, run(PATH, table, 200, ranks="all")


def test_an_increasing_transform_gives_the_same_draws():
    table = items(60).round(1).assign(c=lambda t: t.c > 0).mask(np.eye(60, 4, dtype=bool))
    other = table.assign(a=np.exp(9 * table.a), b=table.b**3 - 1e6)
    first, second = (run(FACTOR, each, 50, ranks="a,b", ordinal="c") for each in (table, other))
    assert np.array_equal(first.values, second.values) and first.warnings == second.warnings
    assert dmgpy.assess(first).to_text() == dmgpy.assess(second).to_text()


def test_ties_and_missing_values_do_not_weaken_the_paths(at_random):
    for posterior in (at_random[2], run(PATH, skewed(gaussian_path(1500)), 200, ranks="all")):
        rows = posterior.summary().loc[["x -> m", "m -> y"]]
        sd = (rows["standardized_upper"] - rows["standardized_lower"]) / 4
        assert (sd < 0.04).all() and (abs(rows["standardized"] - [A, B]) < 2.5 * sd).all()


def test_two_levels_of_ranks_are_a_probit():
    """But for the threshold's weak prior. Ordinal columns have other kernels."""
    table = gaussian_path(200).assign(y=lambda t: (t.y > 0.3) * 1)
    priors = "m -> y 0 1"
    draws = [run(PATH, table, 2000, priors=priors, **{kind: "y"}).draws["m -> y"] for kind in ("ranks", "ordinal")]
    assert worst(z_between(*(each.to_numpy().reshape(2, -1, 1) for each in draws))) < Z_LIMIT


def test_the_default_prior_does_not_shrink_a_close_fit():
    x, error = np.random.default_rng(0).normal(size=(2, 100))
    table = pd.DataFrame({"x": x, "y": np.exp(x + 0.15 * error)})
    row = run("x -> y", table, ranks="y").summary().loc["x -> y"]
    assert abs(row["mean"] - 1 / (0.15 * error.std())) < 2 * row["sd"]


def test_predictions_are_in_the_columns_units(at_random):
    truth, table, posterior = at_random
    found, lacking = dmgpy.predict(posterior, plausible=10).table, table.y.isna()
    assert (found.y[~lacking] == table.y[~lacking]).all() and found.y_pv1.isin(table.y.dropna()).all()
    found, y, m = found[lacking], np.exp(truth.y[lacking]), truth.m[lacking]
    assert ((found.y_lower < y) & (y < found.y_upper)).mean() == pytest.approx(0.95, abs=0.03)
    # Normal quantiles of the observed values would put these a quarter too low.
    assert found.y.mean() == pytest.approx(np.exp(B * m + (1 - B**2) / 2).mean(), rel=0.12)
    assert np.log(found.filter(like="y_pv")).mean().mean() == pytest.approx(np.log(y).mean(), abs=0.15)


def test_an_intervention_is_in_the_columns_units(at_random):
    truth, table, posterior = at_random
    found = dmgpy.predict(posterior, table[:300], do={"x": np.exp(1.0)}).table
    expected = skewed(truth.assign(m=truth.m + A * (1 - truth.x))).m[:300]
    assert found.m.mean() == pytest.approx(expected.mean(), rel=0.08) and np.corrcoef(found.m, expected)[0, 1] > 0.95
    with pytest.raises(InputError, match="no scale beyond its values"):
        dmgpy.predict(posterior, do={"x": 1e4})


def test_new_rows_may_have_new_values(at_random):
    found = dmgpy.predict(at_random[2], pd.DataFrame({"x": [1e-4, np.exp(-1), 1, np.e, 1e3], "y": np.nan})).table
    assert found.m.is_monotonic_increasing and found.m_lower.min() == 0
    count = np.arange(1, 200)
    assert found.m[2] == pytest.approx(ndtr((1 - np.log(count)) / 0.7 / np.sqrt(1 - A**2)).sum(), rel=0.08)


def test_assess_tells_a_true_model_from_a_false_one():
    table = skewed(gaussian_path(800))
    true, false = (dmgpy.assess(run(model, table, 150, ranks="all")) for model in (PATH, "x -> m\nx -> y"))
    assert true.indices.loc["ppp", "mean"] > 0.1 and true.absent_edges["p_adjusted"].min() > 0.05
    assert false.indices.loc["ppp", "mean"] < 0.02 and false.absent_edges["p_adjusted"].min() < 1e-6
    assert false.residual_correlations.loc["m", "y"] == pytest.approx(B * (1 - A**2), abs=0.08)


def test_reliability_is_that_of_the_normal_scores():
    found = dmgpy.assess(run(FACTOR, np.exp(items(400)), 100, ranks="all")).reliability["mean"]
    assert found["f", "omega"] == pytest.approx(3.2**2 / (3.2**2 + 4 * 0.36), abs=0.03)


def test_each_group_has_its_own_transform():
    table = gaussian_path(80).assign(g=[1, 2] * 40)
    other = table.assign(y=np.where(table.g == 1, np.exp(table.y), table.y - 50))
    first, second = (run(PATH, each, 20, ranks="y", group="g") for each in (table, other))
    assert np.array_equal(first.values, second.values) and "within each group" in first.facts()["Ranks"]


def test_graph_tests_independence_on_normal_scores():
    table = gaussian_path(300)
    plain, ranked = dmgpy.graph(PATH, table).tests, dmgpy.graph(Model(PATH, ranks="all"), np.exp(3 * table)).tests
    assert ranked["r"][0] == pytest.approx(plain["r"][0], abs=0.02)
    assert dmgpy.graph(Model(PATH, ranks="all"), skewed(table)).tests["p"].isna().all()


@pytest.mark.parametrize(
    ("model", "ranked"),
    [
        (Model(PATH, ranks="x:m"), "xm"),
        (Model(PATH + "ranks y x"), "xy"),
        (Model(PATH + "ranks all", ranks="m"), "m"),
        (Model.from_lavaan("y ~ x + m\nranks all"), "xmy"),
        (Model.from_lavaan("y ~ x + text + binary", ranks="all"), "xy"),
        (Model("x -> y\nx -> binary\nordinal binary", ranks="all"), "xy"),
        (Model("x -> y\nx -> binary", ranks="y", ordinal="all"), "y"),
        (Model("x <-> y\nordinal binary", ranks="all"), "xmy"),
    ],
)
def test_which_columns_are_ranked(model, ranked):
    table = gaussian_path(30).assign(text=list("uvw") * 10, binary=[0, 1] * 15)
    found = dmgpy.check(model, table)
    assert found.specification.ranked == list(ranked) and not found.warnings and not found.unidentified
    assert dmgpy.check(parse_graph(found.to_graph(), "graph"), table).specification.ranked == list(ranked)


def test_check_needs_no_data():
    found = dmgpy.check(Model(PATH, ranks="all"))
    assert found.df == 1 and found.facts()["Ranks"].startswith("x, m, y:")


GROWTH = "i =~ 1*x + 1*m + 1*y\ns =~ 0*x + 1*m + 2*y"


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (PATH, {"ranks": "z"}, "no column z"),
        (PATH + "ranks z", {}, "no column z"),
        (PATH, {"ranks": True}, "`ranks` is True"),
        (PATH, {"ranks": "text"}, "holds text"),
        (PATH, {"ranks": "one"}, "constant"),
        (PATH, {"ranks": "g", "ordinal": "g"}, "both ordinal and ranked"),
        (PATH + "y | t1 = 0", {"ranks": "y"}, "both ordinal and ranked"),
        ("x -> cube", {"ranks": "all"}, "collinear"),
        (PATH, {"ranks": "y", "cluster": "g"}, "clusters or weights"),
        (PATH, {"ranks": "y", "weights": "g"}, "clusters or weights"),
        ("level: 1\ny ~ x\nlevel: 2\ny ~~ y", {"ranks": "y", "cluster": "g"}, "two levels"),
        (PATH, {"ranks": "y", "group": "g", "equal": "regressions"}, "share no scale"),
        (GROWTH, {"ranks": "all", "defaults": "growth"}, "no scale on which to grow"),
        ("y ~ x + 1", {"ranks": "y"}, "do not show the mean of y"),
        ("y ~ x + m + x:m", {"ranks": "all"}, "product with the ranked x"),
    ],
)
def test_bad_input_gets_its_cause(model, options, cause):
    table = gaussian_path(30).assign(text=list("uvw") * 10, one=1, g=[1, 2, 3] * 10, cube=lambda t: t.x**3)
    with pytest.raises(InputError, match=cause):
        run(model, table, **options)


def test_a_covariance_matrix_has_no_ranks():
    with pytest.raises(InputError, match="cannot be ranked in a covariance matrix"):
        run(PATH, dmgpy.CovarianceData(gaussian_path(30).cov(), 30), ranks="all")


def test_nothing_is_scored_by_likelihood():
    table, model = gaussian_path(40), Model(PATH, ranks="y")
    ranked, plain = run(PATH, table, 100, ranks="y"), run(PATH, table, 100)
    calls = [
        lambda: dmgpy.compare({"a": ranked, "b": plain}),
        lambda: dmgpy.compare({"a": plain, "b": ranked}),
        lambda: dmgpy.cross_validate(ranked),
        lambda: dmgpy.marginal_likelihood(ranked),
        lambda: ranked.predictive_loglik(table),
        lambda: dmgpy.fit(model, table),
        lambda: dmgpy.fit(model, table, method="variational"),
        lambda: dmgpy.score_bidirected(Model("x <-> y", ranks="y"), table),
    ]
    for call in calls:
        with pytest.raises(InputError, match="only the order of y|rank likelihood of y"):
            call()
    with pytest.raises(InputError, match="ties in ranked ones"):
        dmgpy.power(model, plain, n=[50])


def test_replicated_rows_are_in_the_columns_units(at_random):
    _, table, posterior = at_random
    groups = posterior.to_arviz(draws=5)
    assert not hasattr(groups, "log_likelihood") and np.array_equal(groups.observed_data["m"], table.m)
    assert float(groups.posterior_predictive["m"].mean()) == pytest.approx(table.m.mean(), rel=0.05)


def test_a_saved_run_answers_only_for_its_ranks(cli):
    table = skewed(gaussian_path(60))
    table.to_csv("d.csv", index=False)
    table.to_csv("d.test", index=False)
    Path("d.graph").write_text(PATH)
    outcome = cli("gibbs", "d", 100, "--ranks", "m,y", "--json")
    assert outcome.json["ranks"] == ["m", "y"] and outcome.json["predictive_loglik"] is None
    assert "held-out rows are not scored" in outcome.err
    assert "only their order counts" in cli("table", "d").out
    assert not cli("prior", "d", "--ranks", "m,y").err.count("rules out")
    refused = cli("effects", "d", "--ranks", "y")
    assert refused.status == 2 and "differs in --ranks" in refused.err
