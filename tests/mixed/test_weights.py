"""Sampling weights: the weighted posterior, its intervals, and what each command does with them."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

import dmgpy
from dmgpy import InputError, Model, anova, assess, effects, fit, gibbs
from dmgpy.mixed.observation.density import observed_density
from dmgpy.mixed.observation.descriptives import descriptive_tables
from dmgpy.mixed.problem import build_problem
from tests.harness import Z_LIMIT, worst, z_between
from tests.mixed.cases import ROOT
from tests.mixed.test_robust import FACTORS, abilities, indicators, regression

LAVAAN = json.loads((ROOT / "tests/mixed/reference/lavaan-weights.json").read_text())
FACTOR = "f =~ x1 + x2 + x3"
ITEMS = ["x1", "x2", "x3"]


def weighted_abilities(missing=False):
    """As in reference/lavaan-weights.R."""
    row = np.arange(len(complete := abilities()))
    return abilities(missing).assign(w=(1 + row % 5 / 2 + complete["x1"] / 3) * np.where(row < 147, 1, 2))


def items(kind, n=240):
    table = indicators(n, 2)[ITEMS]
    if kind == "ordinal":
        table = table.round().clip(-1, 1)
    if kind != "complete":
        table.loc[::3, "x2"] = np.nan
    return table.assign(half=np.arange(n) // (n // 2))


def twins(table):
    """A weighted table, and one with no weights that has the same likelihood. Some rows stand twice in the second and
    have the weight 2 in the first; as many pairs stand once in the second, and twice with the weight 1/2 in the first.
    """
    order = np.argsort(table["x1"].to_numpy(), kind="stable")
    times, third = np.ones(len(table), dtype=int), len(table) // 3
    copies = times.copy()
    times[order[-third:]], copies[order[:third]] = 2, 2
    weighted = table.assign(w=7.0 * times / copies)
    return weighted.loc[table.index.repeat(copies)], table.loc[table.index.repeat(times)]


@cache
def survey():
    """Rows with a high y are sampled less often, in 40 clusters."""
    table = regression(400).assign(z=np.random.default_rng(5).standard_normal(400), family=np.arange(400) % 40)
    return table.assign(w=1 + 3 * stats.norm.cdf(table["y"]))


@cache
def survey_posterior(text="y ~ x + z", cluster=None):
    return gibbs(Model(text, weights="w", cluster=cluster), survey(), 1000, seed=1)


@pytest.mark.parametrize("name", LAVAAN["fits"])
def test_fit_equals_lavaan(name):
    expected = LAVAAN["fits"][name]
    case, measures = expected["case"], expected["measures"]
    options = {"group": case.get("group"), "equal": case.get("group.equal"), "cluster": case.get("cluster")}
    result = fit(Model.from_lavaan(case["model"], weights="w", **options), weighted_abilities("missing" in case))
    summary = result.summary()
    summary.index = summary["lhs"] + summary["op"] + summary["rhs"].str.replace(" ", "") + summary.get("group", "")
    for column in ("estimate", "se"):
        assert {key: summary.loc[key, column] for key in expected[column]} == pytest.approx(expected[column], rel=5e-4)
    found = {"logl": result.loglik, "chisq": result.chisq, "chisq.scaled": result.chisq_scaled, "rmsea": result.rmsea}
    assert found == pytest.approx(measures, rel=2e-5)


def test_the_difference_test_equals_lavaans():
    texts = FACTORS, FACTORS.replace("x5 + x6", "a*x5 + a*x6")
    row = anova([fit(Model(text, weights="w"), weighted_abilities()) for text in texts]).table.iloc[1]
    assert row["difference_scaled"] == pytest.approx(LAVAAN["difference"], rel=1e-3)
    assert row["pvalue"] == row["pvalue_scaled"]


@pytest.mark.parametrize("kind", ["complete", "missing", "ordinal"])
def test_the_density_is_that_of_repeated_rows(kind):
    weighted, repeated = twins(items(kind))
    ordinal = ITEMS if kind == "ordinal" else None
    problems = [
        build_problem(Model(FACTOR, ordinal=ordinal, group="half", weights=column), table)
        for column, table in (("w", weighted), (None, repeated))
    ]
    first, second = (observed_density(problems[1].prior, problem.observations) for problem in problems)
    points = second.start() + 0.1 * np.random.default_rng(0).standard_normal((3, second.size))
    (values, slopes), (expected, expected_slopes) = first.evaluate(points), second.evaluate(points)
    np.testing.assert_allclose(np.diff(values), np.diff(expected), atol=1e-3)
    np.testing.assert_allclose(slopes, expected_slopes, atol=0.02)


def test_a_heavy_groups_ordinal_density_is_the_same_without_its_gradient():
    table = items("ordinal").assign(w=lambda table: 1 + table["half"])
    problem = build_problem(Model(FACTOR, ordinal=ITEMS, group="half", weights="w"), table)
    density = observed_density(problem.prior, problem.observations)
    points = density.start()[None]
    np.testing.assert_allclose(density.values(points), density.evaluate(points)[0])


@pytest.mark.parametrize("kind", ["complete", "missing", "ordinal"])
def test_the_draws_are_those_of_repeated_rows_by_imputation(kind):
    weighted, repeated = twins(items(kind))
    ordinal = ITEMS if kind == "ordinal" else None
    found = gibbs(Model(FACTOR, ordinal=ordinal, weights="w"), weighted, 600, seed=1).run
    expected = gibbs(Model(FACTOR, ordinal=ordinal), repeated, 3000, seed=1).run
    varies = expected.diagnostics.varies
    assert worst(z_between(found.draws[..., varies], expected.draws[..., varies])) < Z_LIMIT


@pytest.mark.parametrize("kind", ["complete", "missing", "ordinal"])
def test_equal_weights_change_no_draw_and_rows_of_weight_zero_are_left_out(kind):
    table, ordinal = items(kind, 60), ITEMS if kind == "ordinal" else None
    padded = pd.concat([table.head(2).assign(w=0.0, x1=-999), table.assign(w=0.1)], ignore_index=True)
    weighted = gibbs(Model(FACTOR, ordinal=ordinal, weights="w"), padded, 50, seed=1)
    np.testing.assert_allclose(weighted.values, gibbs(Model(FACTOR, ordinal=ordinal), table, 50, seed=1).values)
    assert "Rows of weight 0 were left out: 2." in weighted.warnings
    assert weighted.problem.observations[0].rows("a test").index[0] == 2


@pytest.mark.parametrize(("missing", "options"), [(True, {}), (False, {"cluster": "class", "group": "half"})])
def test_the_intervals_are_those_of_the_sandwich(missing, options):
    table, model = weighted_abilities(missing), Model("x4 ~ x1 + x2\nx5 ~ x4 + x3", weights="w", **options)
    table["w"] **= 3
    found, expected = gibbs(model, table, 2000, seed=1).summary(), fit(model, table).summary()
    paths = found.index[found["op"] == "~"]
    found, expected = found.loc[paths], expected.loc[paths]
    assert found["lower"].equals(found["robust_lower"])
    assert (abs(found["mean"] - expected["estimate"]) < 0.4 * expected["se"]).all()
    assert (abs(found["robust_sd"] - expected["se"]) < 3 * found["robust_sd_mcse"] + 0.1 * expected["se"]).all()


def test_a_light_groups_interval_is_as_narrow_as_its_rows_allow():
    table = indicators(2000, 1).assign(half=np.arange(2000) % 2, w=lambda t: 1 + 9 * t["half"])
    weighted = gibbs(Model("x2 ~ x1", group="half", weights="w"), table, 2000, seed=1).summary().loc["x1 -> x2 @ 0"]
    plain = fit(Model("x2 ~ x1", group="half"), table).summary().loc["x1 -> x2 @ 0"]
    assert weighted["sd"] == pytest.approx(np.sqrt(5.5) * plain["se"], rel=0.1)
    assert weighted["upper"] - weighted["lower"] == pytest.approx(plain["upper"] - plain["lower"], rel=0.3)


def test_descriptives_moderators_and_scales_are_weighted():
    weighted, repeated = twins(indicators(90, 1).assign(x4=lambda t: (t["x4"] > 0) * 1.0))
    text = "x3 ~ x2 + x1 + x2:x1\nx4 ~ x3\nordinal x4"
    first, second = build_problem(Model(text, weights="w"), weighted), build_problem(text, repeated)
    tables = [[table.rows for table in descriptive_tables(problem.observations[0])] for problem in (first, second)]
    assert tables[0] == tables[1]
    assert first.prior.units.scales == pytest.approx(second.prior.units.scales)
    fits = fit(Model("x3 ~ x2 + x1 + x2:x1", weights="w"), weighted), fit("x3 ~ x2 + x1 + x2:x1", repeated)
    assert fits[0].loglik == pytest.approx(fits[1].loglik)
    slopes = [effects(each).moderation.conditional["mean"] for each in fits]
    pd.testing.assert_series_equal(*slopes, rtol=1e-5)


def test_held_covariates_keep_their_weighted_correlations():
    values = np.random.default_rng(1).standard_normal((240, 71))
    weighted, repeated = twins(
        pd.DataFrame(values, columns=[f"x{j}" for j in range(71)]).assign(x2=lambda t: t.x1 + t.x3)
    )
    text = [f"x{j} -> x0" for j in range(1, 71)]
    found = dmgpy.check(Model(text, weights="w"), weighted).specification.covariates.correlation
    pd.testing.assert_frame_equal(found, repeated.drop(columns="x0").corr())


@pytest.mark.parametrize("kind", ["complete", "ordinal"])
def test_assess_judges_the_weighted_rows(kind):
    """Only the rows of next to no weight have x1 and x4 alike."""
    table = indicators(900, 3).assign(w=np.repeat([1.0, 1e-4], [600, 300]))
    table.loc[600:, "x4"] = table["x1"]
    text, ordinal = "f =~ x1 + x2 + x3 + x4", ["x1", "x4"] if kind == "ordinal" else None
    if ordinal:
        table[ordinal] = table[ordinal].round().clip(-1, 1)
    found = assess(gibbs(Model(text, ordinal=ordinal, weights="w"), table, 200, seed=1))
    assert found.indices.loc["ppp", "mean"] > 0.05
    assert found.residuals["mean"].abs().max() < 0.06
    assert (found.allowance.reason, found.allowance.factor > 1) == ("weights", True)
    assert assess(gibbs(Model(text, ordinal=ordinal), table, 200, seed=1)).indices.loc["ppp", "mean"] < 0.05


def test_loo_equals_refitting_without_each_cluster():
    table = survey().head(120).assign(family=np.arange(120) % 20)
    model = Model("y ~ 1", weights="w", cluster="family", scales={"y": 2.0}, centres={"y": 0.0})
    found = dmgpy.cross_validate(gibbs(model, table, 4000, seed=1))
    assert found.unit == "cluster"
    weights = table["w"] / table["w"].mean()
    for family in range(3):
        out = table["family"] == family
        mean, variance = gibbs(model, table[~out], 4000, seed=2).draws[["_INT -> y", "y <-> y"]].to_numpy().T
        logs = stats.norm.logpdf(table.loc[out, ["y"]].to_numpy(), mean, np.sqrt(variance))
        assert found.loo.rows[family] == pytest.approx(weights[out] @ (logsumexp(logs, 1) - np.log(4000)), abs=0.05)


def test_compare_gives_loo_over_clusters_in_any_order_and_no_bayes_factor():
    full = survey_posterior(cluster="family")
    shuffled = gibbs(Model("y ~ x + z", weights="w", cluster="family"), survey().sample(frac=1, random_state=1), seed=1)
    found = dmgpy.compare({"full": full, "shuffled": shuffled, "null": survey_posterior("y ~ 0*x + z", "family")})
    assert found.table["log_bayes_factor"].isna().all()
    assert "cannot allow for the 40 clusters of family and the sampling weights in w" in found.to_text().replace(
        "\n", " "
    )
    assert len(found.row_scores["full"]) == 40
    assert np.quantile(abs(found.row_scores["full"] - found.row_scores["shuffled"]), 0.9) < 0.1
    assert found.table.loc["null", "elpd_diff"] < -3 * found.table.loc["null", "elpd_diff_se"]


@pytest.mark.parametrize(
    ("options", "change", "cause"),
    [
        ({}, {}, "differ in their clusters or weights"),
        ({"weights": "w"}, {"w": 1.0}, "the values of the weights differ"),
    ],
)
def test_models_under_other_weights_are_not_compared(options, change, cause):
    fits = [
        fit(Model("y ~ x + z", weights="w"), survey()),
        fit(Model("y ~ x + 0*z", **options), survey().assign(**change)),
    ]
    with pytest.raises(InputError, match=cause):
        anova(fits)


def test_test_rows_count_by_their_weights():
    posterior, test = survey_posterior(), survey().head(20)
    found, equal = posterior.predictive_loglik(test), posterior.predictive_loglik(test.drop(columns="w"))
    assert found.mean == pytest.approx(np.average(equal.rows, weights=test["w"]))
    assert equal.warnings == ["The test rows have no column w, so they count equally."]


def test_the_column_is_no_variable_and_has_no_codes():
    table = survey().assign(w=np.where(np.arange(400) % 4, 400.0, 999.0))[["x", "y", "w"]]
    result = fit("x <-> y\nweights w", table)
    assert (result.problem.specification.observed, result.to_dict()["weights"]) == (["x", "y"], "w")
    assert "weights w" in dmgpy.check("y ~ x\nweights w", table).to_graph()
    assert dmgpy.graph("x -> y\nvariables z\nweights w", survey()).tests is None


def with_weight(value):
    return lambda table: table.assign(w=table["w"].astype(object).mask(table.index == 5, value))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (with_weight(-2), "row 5, column 'w': the weight is -2"),
        (with_weight(np.nan), "row 5, column 'w': the row has no weight"),
        (with_weight("heavy"), "row 5, column 'w': 'heavy' is not a number"),
        (with_weight(np.inf), "row 5, column 'w': the value is infinite"),
        (with_weight(9999), "row 5, column 'w': this row has 91% of the weight"),
        (lambda t: t.assign(w=0), "every weight is 0"),
        (lambda t: t.drop(columns="w"), "no column w"),
        (lambda t: dmgpy.CovarianceData(t.cov(), 100), "a covariance matrix has no rows"),
    ],
)
def test_bad_weights_get_their_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        fit("y ~ x\nweights w", change(survey()))


def test_a_heavy_row_is_named():
    assert "row 5, column 'w': this row has 9%" in fit("y ~ x\nweights w", with_weight(100)(survey())).warnings[0]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda t: fit("y ~ x + w\nweights w", t), "cannot be in the model"),
        (lambda t: fit("y ~ x\nweights w\nweights z", t), "the weights are by both w and z"),
        (lambda t: fit(Model("y ~ x", weights=t["w"]), t), "Give the name of a column"),
        (lambda t: fit(Model("level: 1\ny ~ x\nlevel: 2\ny ~~ y", cluster="family", weights="w"), t), "two-level"),
        (lambda t: fit("y ~ x\nweights w\ngroup g", t.assign(g=t.index < 99, w=1 + 999 * (t.index < 99))), "weigh as"),
        (lambda t: dmgpy.invariance("f =~ x + y + z\nweights w", t, group="family"), "the model has weights"),
        (lambda t: dmgpy.power("y ~ x\nweights w", "x -> y = 1", n=50), "the model has weights"),
        (lambda t: dmgpy.score_bidirected("x <-> y\nweights w", t), "the model has weights"),
        (lambda t: dmgpy.covariance.fit("x <-> y\nweights w", t), "has no weights"),
        (lambda t: dmgpy.marginal_likelihood(survey_posterior()), "cannot allow for the sampling weights in w"),
    ],
)
def test_what_cannot_take_weights_says_so(call, cause):
    with pytest.raises(InputError, match=cause):
        call(survey())


def test_rare_binary_items_get_the_estimates_of_imputation():
    """Propagation alone would make their standardised loadings about 0.02 too low."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(0.9 * rng.normal(size=(3000, 1)) + 0.436 * rng.normal(size=(3000, 3)) > 0.5, columns=ITEMS)
    table = table.astype(int).assign(w=1 + 1e-9 * rng.random(3000))
    found, expected = (
        gibbs(Model(FACTOR, ordinal=ITEMS, weights=column), table, 250, seed=1).summary().loc[["f -> x1", "f -> x2"]]
        for column in ("w", None)
    )
    assert found["standardized"].to_numpy() == pytest.approx(expected["standardized"], abs=0.01)
