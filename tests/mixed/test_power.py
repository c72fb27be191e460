"""`power`, against exact answers and against the fits that it stands for."""

import json
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from scipy import stats

import dmgpy
from dmgpy import InputError, Model, power

QUICK = {"seed": 1, "jobs": 1}
REGRESSION = "X -> Y = 0.3\nX <-> X = 1\nY <-> Y = 0.91"
FACTOR = "F =~ 0.8*a + 0.6*b + (-0.4)*c; F ~~ 1*F; F ~ 2*1; a ~~ 0.36*a; b ~~ 0.64*b; c ~~ 0.84*c"
ITEMS = FACTOR.replace("F ~ 2*1", "a | -0.5*t1 + 0.3*t2")


def once(model, truth, n=100, **options):
    return power(model, truth, n, 1, **QUICK, **options)


def truths(study, column="truth"):
    return study.summary()[column].droplevel("n")


@cache
def regression_study(method):
    return power("X -> Y", REGRESSION, 60, 150, method=method, **QUICK)


@pytest.mark.parametrize("method", ["gibbs", "ml"])
def test_a_regression_has_the_power_of_fishers_z(method):
    row = regression_study(method).summary().loc[60, "X -> Y"]
    exact = stats.norm.cdf(np.sqrt(57) * (np.arctanh(0.3) + 0.3 / 118) - 1.96)
    for prefix in ("", "standardized_"):
        assert row[f"{prefix}truth"] == pytest.approx(0.3)
        assert abs(row[f"{prefix}power"] - exact) < 3.5 * row[f"{prefix}power_mcse"]
        assert abs(row[f"{prefix}coverage"] - 0.95) < 3.5 * np.sqrt(0.95 * 0.05 / 150)
        assert abs(row[f"{prefix}bias"]) < 3.5 * row[f"{prefix}bias_mcse"]
    assert row["bias_mcse"] == pytest.approx(row["sd"] / np.sqrt(150))


def test_a_repetition_is_the_fit_that_gibbs_or_fit_gives():
    study = once("F =~ a + b + c", FACTOR, 1000)
    ours, theirs = study.summary().loc[1000], dmgpy.gibbs("F =~ a + b + c", study.simulate(), **QUICK).summary()
    theirs = theirs.loc[ours.index]
    assert (abs(ours["truth"] + ours["bias"] - theirs["mean"]) < 4 * theirs["sd"] / np.sqrt(200)).all()
    assert np.allclose(ours["width"], theirs["upper"] - theirs["lower"], rtol=0.2)
    ours = once("F =~ a + b + c", FACTOR, 1000, method="ml").summary().loc[1000]
    theirs = dmgpy.fit("F =~ a + b + c", study.simulate()).summary().loc[ours.index]
    assert np.allclose(ours["width"], theirs["upper"] - theirs["lower"])


def test_a_standardised_slope_has_the_standard_error_of_a_correlation():
    table = regression_study("ml").simulate(500)
    fit, r = dmgpy.fit("X -> Y", table), table.corr()["X"]["Y"]
    assert fit.standardized_se[list(fit.problem.columns).index("X -> Y")] == pytest.approx((1 - r**2) / 500**0.5, 1e-4)


def test_the_truth_is_carried_to_the_models_scale_and_origin():
    marked = once("F =~ a + b + c", FACTOR)
    assert truths(marked)[["F -> b", "F <-> F", "_INT -> a"]].tolist() == pytest.approx([0.75, 0.64, 1.6])
    assert truths(marked, "standardized_truth")[["F -> b", "a <-> a"]].tolist() == pytest.approx([0.6, 0.36])
    scaled = once(Model("F =~ c + a + b", std_lv=True), FACTOR)
    assert truths(scaled)[["F -> c", "F -> a"]].tolist() == pytest.approx([0.4, -0.8])
    assert truths(scaled, "standardized_truth")["F -> a"] == pytest.approx(-0.8)
    assert not marked.truth.violations and not scaled.truth.violations


def test_ordinal_columns_are_cut_at_their_thresholds():
    graph = "latent F\nF -> a = 0.8\nF -> b = 0.6\nF -> c = -0.4\nF <-> F = 1\na <-> a = 0.36\nb <-> b = 0.64\n"
    graph += "c <-> c = 0.84\na | t1 = -0.5\na | t2 = 0.3"
    for truth in (ITEMS, graph):
        study = once("F =~ a + b + c\nordinal a = low < mid < high", truth, 200)
        shares = study.simulate(20_000)["a"].value_counts(normalize=True)[["low", "mid", "high"]]
        assert shares.cumsum()[:2].tolist() == pytest.approx(stats.norm.cdf([-0.5, 0.3]), abs=0.012)
        assert truths(study)[["a | t1", "F <-> F"]].tolist() == pytest.approx([-0.5 / 0.6, (0.8 / 0.6) ** 2])
        assert truths(study, "standardized_truth")["a | t2"] == pytest.approx(0.3)


def test_a_binary_covariate_acts_by_its_observed_value():
    truth = "y ~ 0.5*g + 0.4*x + 0.3*h; y ~~ 1*y; x ~~ 1*x + 0.5*g; g ~~ 0.4*h; g | 0.5*t1; h | 0*t1"
    study = once("y ~ g + x + h", truth, 100_000, method="ml")
    summary = study.summary()
    assert set(study.simulate(50)["g"]) == {0, 1}
    for prefix in ("", "standardized_"):
        assert (abs(summary[f"{prefix}bias"]) <= summary[f"{prefix}width"] + 1e-9).all()


def test_a_product_is_that_of_its_factors():
    truth = "m ~ 1*x; y ~ 0.5*m:z; x ~~ 1*x; z ~~ 1*z; m ~~ 1*m; y ~~ 1*y"
    table = once("m ~ x; y ~ m + z", truth, method="ml").simulate(20_000)
    assert np.polyfit(table["m"] * table["z"], table["y"], 1)[0] == pytest.approx(0.5, abs=0.02)


def test_groups_have_their_values_and_their_shares():
    model = Model("Y ~ c(a, b)*X; gap := b - a", group="arm")
    study = once(model, "Y ~ c(0.2, 0.7)*X; X ~~ 1*X; Y ~~ 1*Y", 20_000, method="ml", missing_rate={"Y": 0.1})
    assert truths(study)["gap"] == pytest.approx(0.5) and (abs(study.summary()["bias"]) < 0.05).all()
    again = once(model, dmgpy.fit(model, study.simulate(400)[100:]), method="ml")
    assert again.simulate(90)["arm"].value_counts(sort=False).tolist() == [30, 60]


def test_a_wrong_model_is_said_to_be_so():
    truth = "m ~ 0.5*x; y ~ 0.4*m + 0.2*x; x ~~ 1*x; m ~~ 1*m; y ~~ 1*y"
    study = once("m ~ a*x; y ~ b*m; ab := a*b", truth, method="ml")
    assert "it lacks x -> y" in study.warnings[0] and truths(study)["ab"] == pytest.approx(0.2)
    assert "it ties" in once("m ~ a*x; y ~ a*m + x", truth, method="ml").warnings[0]


def test_missing_values_have_their_rate_and_their_cause():
    table = once("X -> Y", REGRESSION, missing_rate=0.3, missing_given="X").simulate(10_000)
    assert table.isna().mean().tolist() == pytest.approx([0, 0.3], abs=0.015)
    assert table["X"][table["Y"].isna()].mean() == pytest.approx(0.7 * stats.norm.pdf(0.5244) / 0.3, abs=0.05)


def test_failed_repetitions_are_counted_and_detect_nothing():
    study = power("X -> Y", REGRESSION, 5, 20, method="ml", missing_rate={"Y": 0.8}, **QUICK)
    (result,) = study.to_dict()["results"]
    row = result["parameters"]["X -> Y"]
    assert 5 < result["failed"] <= 20 - row["intervals"] and row["power"] <= row["intervals"] / 20
    assert any(f"{result['failed']} failed" in warning for warning in study.warnings)


def test_the_size_that_reaches_a_power():
    study = power("X -> Y", REGRESSION, 400, 80, method="ml", reach=0.8, for_="Y~X", **QUICK)
    assert len(study.sizes) > 1 and abs(study.reach.n - 85) < 3 * study.reach.n_mcse < 45


def test_a_fit_is_a_population_whose_covariates_are_resampled():
    rows = regression_study("ml").simulate(90).assign(school=["a", "b", "c"] * 30)
    fit = dmgpy.fit("Y ~ X + school", rows)
    study = once("Y ~ X + school", fit, method="ml")
    table = study.simulate()
    assert set(table["school"]) == {"a", "b", "c"} and set(table["X"]) <= set(rows["X"])
    assert truths(study)["school[c] -> Y"] == fit.summary()["estimate"]["school[c] -> Y"]


def test_a_weighted_fit_is_the_population_that_its_weights_describe():
    rows = regression_study("ml").simulate(400).assign(g=["a", "b"] * 200)
    rows["w"] = np.where(rows["X"] > 0, 4, 1) * np.where(rows["g"] == "a", 3, 1)
    fit = dmgpy.fit(Model("X -> Y\ngroup g\nweights w"), rows)
    table = once("X -> Y\ngroup g", fit, method="ml").simulate(20_000)
    for name, group in rows.groupby("g"):
        drawn = table.loc[table["g"] == name, "X"]
        assert len(drawn) / len(table) == pytest.approx(group["w"].sum() / rows["w"].sum(), abs=1 / len(rows))
        assert abs(drawn.mean() - np.average(group["X"], weights=group["w"])) < 4 * drawn.sem()


def test_processes_give_the_same_result_in_a_script_with_no_guard(tmp_path):
    call = f"dmgpy.power('X -> Y', {REGRESSION!r}, 60, 12, method='ml', seed=1, jobs=2)"
    script = "import dmgpy, json, dmgpy.mixed.power.study as study\nstudy.FEW_REPETITIONS = 0\n"
    (tmp_path / "script.py").write_text(f"{script}print(json.dumps({call}.to_dict()))")
    printed = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, check=True).stdout
    assert json.loads(printed) == power("X -> Y", REGRESSION, 60, 12, method="ml", **QUICK).to_dict()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"truth": "X -> Y = 0.3"}, "no value for X <-> X, Y <-> Y"),
        ({"truth": f"{REGRESSION}\nX <-> Y"}, "no value for X <-> Y"),
        ({"truth": f"{REGRESSION}\nX <-> Y = 1"}, "not positive definite"),
        ({"truth": f"{REGRESSION}\nY | t2 = 1"}, "does not follow"),
        ({"truth": f"{REGRESSION}\nY | t1 = 0", "model": "X -> Y\nordinal Y", "method": "ml"}, "gibbs"),
        ({"model": "X -> Y\nordinal Y"}, "no thresholds"),
        ({"model": "X -> Z"}, "Z is not"),
        ({"n": []}, "no sample size"),
        ({"n": 10**9}, "at most"),
        ({"reach": 0.8}, "go together"),
        ({"reach": 80, "for_": "X -> Y"}, "such as 0.8"),
        ({"reach": 0.8, "for_": "Y -> X"}, "X -> Y"),
        ({"reach": 0.8, "for_": "X -> Y", "truth": REGRESSION.replace("0.3", "0")}, "is 0 in the population"),
        ({"missing_rate": 10}, "such as 0.1"),
        ({"missing_rate": {"Z": 0.1}}, "Z is not a column"),
    ],
)
def test_bad_input_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        power(**{"model": "X -> Y", "truth": REGRESSION, "n": 50, "repetitions": 1, **QUICK} | changes)


def test_tied_thresholds_give_a_later_groups_items_their_scale():
    items = "".join(f"{y} ~~ 0.5*{y}; {y} | -1*t1 + 0*t2 + 1*t3; " for y in "abc")
    model = Model("F =~ a + b + c", ordinal="all", group="site", equal="thresholds,loadings")
    study = power(model, items + "F =~ 0.7*a + 0.7*b + 0.7*c; F ~~ 1*F", 200, 2, seed=1, jobs=1)
    assert study.truth.violations == []


def test_a_wiggle_has_the_truth_of_equal_parameters():
    truth = "F =~ 0.7*a + 0.8*b + 0.6*c; F ~~ 1*F; F ~ c(1, 2)*1; a ~~ 1*a; b ~~ 1*b; c ~~ 1*c"
    models = (Model("F =~ a + b + c", group="site", equal="loadings,intercepts", wiggle=sd) for sd in (None, 0.1))
    exact, near = (power(model, truth, 200, 2, seed=1, jobs=1).truth.raw for model in models)
    assert near == pytest.approx(exact)
