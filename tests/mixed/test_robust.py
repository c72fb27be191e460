"""Robust intervals and tests, for rows that are not Gaussian or not independent."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest

import dmgpy
from dmgpy import InputError, Model, anova, assess, effects, fit, gibbs
from dmgpy.mixed import jackknife, robust
from tests.mixed.cases import ROOT, example_posterior

LAVAAN = json.loads((ROOT / "tests/mixed/reference/lavaan-robust.json").read_text())
FACTORS = LAVAAN["fits"]["factors"]["case"]["model"]
TWO_FACTORS = "f =~ x1 + x2 + x3\ng =~ x4 + x5 + x6\ng ~ f"


def abilities(missing=False):
    """As in reference/lavaan-robust.R."""
    table = pd.read_csv(ROOT / "examples/abilities.train", sep=" ")[[f"x{j}" for j in range(1, 10)]]
    row = np.arange(len(table))
    for j in range(1, 10, 2) if missing else ():
        table.loc[(row * j + j) % 11 == 0, f"x{j}"] = np.nan
    return table.assign(**{"class": row // 7, "half": np.where(row < 147, "a", "b")})


def regression(n, seed=1):
    """The error's standard deviation is |x|, so the slope's sampling variance is 3 times the Gaussian one."""
    x, error = np.random.default_rng(seed).standard_normal((2, n))
    return pd.DataFrame({"x": x, "y": x + x * error})


def indicators(n, seed, tails=None):
    rng = np.random.default_rng(seed)
    latents = rng.standard_normal((n, 2)) @ [[1, 0.6], [0, 0.8]]
    values = latents.repeat(3, axis=1) + 0.7 * rng.standard_normal((n, 6))
    if tails:
        values /= np.sqrt(rng.chisquare(tails, (n, 1)) / tails)
    return pd.DataFrame(values, columns=[f"x{j}" for j in range(1, 7)])


def copied(table, times=4):
    """Each cluster is copies of one row, so the data hold no more than the table does."""
    return table.loc[table.index.repeat(times)].rename_axis("family").reset_index()


@cache
def unequal_variances():
    return gibbs("y ~ b*x\ntwice := 2*b", regression(1000), seed=1)


@pytest.mark.parametrize("name", LAVAAN["fits"])
def test_fit_equals_lavaans_mlr(name):
    expected = LAVAAN["fits"][name]
    case = expected["case"]
    model = Model.from_lavaan(
        case["model"], group=case.get("group"), equal=case.get("group.equal"), cluster=case.get("cluster")
    )
    result = fit(model, abilities("missing" in case))
    summary = result.summary()
    names = summary["lhs"] + summary["op"] + summary["rhs"].str.replace(" ", "") + summary.get("group", "")
    found = dict(zip(names, summary["robust_se"], strict=True))
    assert {key: found[key] for key in expected["se"]} == pytest.approx(expected["se"], rel=5e-4)
    assert result.to_dict()["chisq_scaled"] == pytest.approx(expected["chisq_scaled"], rel=2e-4)
    assert summary["se"].equals(summary["robust_se"]) == ("cluster" in case)


def test_the_difference_test_equals_lavaans_with_clusters():
    texts = FACTORS, FACTORS.replace("x5 + x6", "a*x5 + a*x6")
    row = anova([fit(Model(text, cluster="class"), abilities()) for text in texts]).table.iloc[1]
    assert row["difference_scaled"] == pytest.approx(LAVAAN["difference"], rel=1e-3)
    assert row["pvalue"] == row["pvalue_scaled"]


def test_a_slope_gets_whites_error_in_its_definitions_and_effects():
    posterior, table = unequal_variances(), regression(1000)
    x, residuals = (
        table["x"] - table["x"].mean(),
        table["y"] - np.polyval(np.polyfit(table["x"], table["y"], 1), table["x"]),
    )
    summary, effect = posterior.summary(), effects(posterior).table.iloc[0]
    slope = summary.loc["x -> y"]
    assert slope["robust_sd"] == pytest.approx(np.linalg.norm(x * residuals) / (x @ x), rel=0.1)
    widening = (slope["robust_upper"] - slope["robust_lower"]) / (slope["upper"] - slope["lower"])
    assert widening == pytest.approx(slope["robust_sd"] / slope["sd"])
    assert summary.loc["twice", "robust_sd"] == pytest.approx(2 * slope["robust_sd"], rel=1e-4)
    for key in ("robust_lower", "standardized_robust_upper"):
        assert effect[key] == pytest.approx(slope[key], abs=0.1 * slope["sd"])
    assert "Robust intervals" in posterior.to_text()
    assert "Robust intervals" in effects(posterior).to_text()
    assert "Robust intervals" in dmgpy.table(posterior).to_text()


def test_a_sample_of_many_rows_stands_for_all_and_has_the_outlier():
    table = regression(10 * jackknife.UNITS)
    table.loc[12_345] = 9.0, -60.0
    posterior = gibbs("y ~ x", table, seed=1)
    expected = fit("y ~ x", table).summary()["robust_se"]
    summary = posterior.summary()
    assert (abs(summary["robust_sd"] - expected) < 3 * summary["robust_sd_mcse"] + 0.05 * expected).all()
    assert summary.loc["y <-> y", "robust_sd"] == pytest.approx(expected["y <-> y"], rel=0.1)
    assert posterior.influential_rows[0].place == "data, row 12345"


def test_gaussian_rows_show_nothing_more_and_an_outlier_is_named():
    table = indicators(300, 1)
    posterior = gibbs(TWO_FACTORS, table, seed=1)
    assert (posterior.robust_tables(), assess(posterior).allowance.factor) == ([], 1)
    table.loc[17, "x2"] = 9.0
    spoilt = gibbs(TWO_FACTORS, table, seed=1)
    ((place, parameter, shift),) = spoilt.influential_rows
    before, after = (run.summary().loc[parameter] for run in (posterior, spoilt))
    assert (place, parameter) == ("data, row 17", "x2 <-> x2")
    assert shift == pytest.approx((before["mean"] - after["mean"]) / after["sd"], rel=0.3)
    assert "x2 has skew" in spoilt.to_text()


def test_monte_carlo_noise_is_no_difference():
    problem, ratios = unequal_variances().problem, np.append(np.ones(99), 1.4)
    assert robust.differ_beyond_noise(problem, ratios, np.full(100, 0.02))
    assert not robust.differ_beyond_noise(problem, ratios, np.full(100, 0.12))


def test_a_covariance_matrix_has_no_robust_figures():
    posterior = example_posterior("aspirations")
    assert "robust_sd" not in posterior.summary()
    assert effects(posterior).table["robust_sd"].isna().all()
    assert fit(*posterior.problem.inputs[:2]).chisq_scaled is None


@pytest.mark.parametrize("kind", ["complete", "missing", "ordinal", "groups"])
def test_copies_of_a_row_add_nothing_as_a_cluster(kind):
    table, options = indicators(150, 2), {}
    if kind == "missing":
        table = table.mask(np.random.default_rng(0).random(table.shape) < 0.1)
    elif kind == "ordinal":
        table[["x2", "x3"]], options = np.digitize(table[["x2", "x3"]], [-0.5, 0.5]), {"ordinal": "x2,x3"}
    elif kind == "groups":
        table["half"], options = table.index % 2, {"group": "half", "equal": "loadings"}
    posterior = gibbs(Model(TWO_FACTORS, cluster="family", **options), copied(table), seed=1, ess=400)
    free = posterior.summary().query("sd > 0")
    assert (free["robust_sd"] / free["sd"]).median() == pytest.approx(2, rel=0.1)
    assert ((free["upper"] - free["lower"]) / free["sd"]).median() == pytest.approx(2 * 3.92, rel=0.1)
    result = assess(posterior)
    assert result.allowance.factor == pytest.approx(4, rel=0.2)
    assert result.indices.loc["ppp", "mean"] > 0.05
    assert result.absent_edges["statistic"].max() < 12  # that of the ordinal table without its copies is 10.8


def test_large_clusters_give_the_sandwich_error():
    table = regression(3000).assign(family=np.arange(3000) % 40)
    table["y"] += np.sin(table["family"]) * (1 + table["x"]) / 3
    drawn, maximum = (method("y ~ x\ncluster family", table, seed=1).summary() for method in (gibbs, fit))
    names = ["x -> y", "_INT -> y", "y <-> y"]
    assert drawn.loc[names, "robust_sd"].to_numpy() == pytest.approx(maximum.loc[names, "se"].to_numpy(), rel=0.1)


def test_a_cluster_counts_once_across_groups():
    """With the same rows in both groups, their difference has no sampling error."""
    table = copied(regression(200), 2).assign(half=[0, 1] * 200)
    model = Model("y ~ c(a, b)*x\ndifference := a - b\ntotal := a + b", group="half", cluster="family")
    se = fit(model, table).summary()["se"]
    assert se["difference"] < 1e-4 * se["total"]


def test_heavy_tails_are_no_misfit_but_a_missing_edge_is():
    table = indicators(2000, 3, tails=4)
    posterior = gibbs(TWO_FACTORS, table, seed=1)
    result, maximum = assess(posterior), fit(TWO_FACTORS, table)
    assert result.allowance.factor == pytest.approx(maximum.scaling_factor)
    assert result.indices.loc["ppp", "mean"] > 0.05
    assert result.absent_edges["p_adjusted"].min() > 0.05
    assert "allow for heavy tails" in " ".join(result.to_text().split())
    table["x5"] += 0.3 * table["x2"]
    assert assess(fit(TWO_FACTORS, table)).absent_edges.query("p_adjusted < 0.001").index.str.contains("x2").any()


def test_a_modification_index_is_the_generalised_score_test():
    table = copied(regression(120).assign(y=lambda t: t["y"] - 0.8 * t["x"]), 3)
    found = assess(fit("x <-> x\ny <-> y\ncluster family", table)).absent_edges["statistic"].iloc[0]
    products = ((table["x"] - table["x"].mean()) * (table["y"] - table["y"].mean())).groupby(table["family"]).sum()
    assert found == pytest.approx(products.sum() ** 2 / (products @ products) * 119 / 120, rel=1e-4)


def test_conditional_effects_allow_for_clusters():
    table = regression(150).assign(z=np.random.default_rng(2).standard_normal(150))
    model, table = Model("y ~ x + z + x:z", cluster="family"), copied(table)
    drawn, maximum = (effects(run, "x", "y").moderation for run in (gibbs(model, table, seed=1), fit(model, table)))
    for part in ("conditional", "curves"):
        found, expected = (getattr(result, part).eval("upper - lower").to_numpy() for result in (drawn, maximum))
        assert found == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize("method", ["map", "variational"])
def test_the_other_fits_allow_for_clusters(method):
    table = copied(regression(200))
    ml, other = (fit("y ~ x\ncluster family", table, way, seed=1).summary().loc["x -> y"] for way in ("ml", method))
    assert other["upper"] - other["lower"] == pytest.approx(ml["upper"] - ml["lower"], rel=0.12)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: t.assign(family=t["family"].mask(t.index == 5)), "row 5, column 'family': the row has no cluster"),
        (lambda t: t.assign(family=1), "in 1 cluster"),
        (lambda t: t.assign(family=t["family"] % 3), "in 3 clusters"),
        (lambda t: t.drop(columns="family"), "no column family"),
        (lambda t: dmgpy.CovarianceData(t.cov(), 100), "a covariance matrix has no rows"),
    ],
)
def test_bad_clusters_get_their_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        fit("y ~ x\ncluster family", change(copied(regression(40))))


def test_few_clusters_are_warned_of_and_likelihoods_refused():
    table = regression(100).assign(family=np.arange(100) % 10)
    posterior = gibbs("y ~ x\ncluster family", table, seed=1)
    assert any("The clusters are few" in warning for warning in posterior.warnings)
    with pytest.raises(InputError, match="cannot allow for the 10 clusters of family"):
        dmgpy.marginal_likelihood(posterior)
    assert dmgpy.graph("x -> y\nvariables z\ncluster family", table.assign(z=table["x"] ** 2)).tests is None
    with pytest.raises(InputError, match="cannot be in the model"):
        fit("y ~ x + family\ncluster family", table)


def test_more_quantities_than_draws_get_the_same_ratios():
    posterior = gibbs(TWO_FACTORS, abilities(), 100, seed=1)
    jackknife = posterior.jackknife
    values = posterior.values[jackknife.chosen]
    few, many = jackknife.ratios_with_errors(values), jackknife.ratios_with_errors(np.tile(values, len(values)))
    np.testing.assert_allclose(np.array(many)[:, : values.shape[1]], few, rtol=1e-3)
