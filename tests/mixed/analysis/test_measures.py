"""Fit measures, reliability and difference tests against lavaan and semTools, whose numbers measures.R made."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dmgpy import InputError, Model, anova, assess, effects, fit, gibbs
from dmgpy.mixed.analysis.reliability import scales
from dmgpy.mixed.fitting import fit_problem, uncertainty
from dmgpy.mixed.problem import build_problem
from tests.mixed.analysis import cases
from tests.mixed.cases import load

REFERENCE = json.loads(Path(__file__).with_name("measures.json").read_text())
THREE = REFERENCE["fits"]["three"]["text"]
PUPILS = load("examples/abilities")[1]
lavaan = Model.from_lavaan


@pytest.fixture
def as_gaussian(monkeypatch):
    """The references are lavaan's for Gaussian rows, so `assess` must not allow for these pupils' heavy tails."""
    monkeypatch.setattr("dmgpy.mixed.analysis.robust_checks.LEAST_EXCESS", np.inf)


@pytest.mark.parametrize("name", REFERENCE["fits"])
def test_fit_measures_are_lavaans(name, as_gaussian):
    case, frame = REFERENCE["fits"][name], PUPILS.copy()
    if name == "missing":
        frame.loc[frame.index[::5], "x2"] = frame.loc[frame.index[1::7], "x6"] = np.nan
    result = fit(lavaan(case["text"]), frame)
    assert {key: result.to_dict()[key] for key in case["measures"]} == pytest.approx(case["measures"], abs=1e-4)
    indices = assess(result, level=0.9).indices
    assert indices["mean"].to_dict() == pytest.approx({key: case["measures"][key] for key in indices.index}, abs=1e-4)
    assert indices.loc["rmsea", ["lower", "upper"]].tolist() == pytest.approx(case["rmsea_90"], abs=1e-4)


@pytest.mark.parametrize("name", ["three", "growth", "written_covariance"])
def test_a_posterior_has_nearly_the_same_measures(name):
    case = REFERENCE["fits"][name]
    indices = assess(gibbs(lavaan(case["text"]), PUPILS, 2000, seed=1), level=0.9).indices
    for key in ("cfi", "srmr"):
        assert indices.loc[key, "mean"] == pytest.approx(case["measures"][key], abs=0.005, rel=0.03)
    assert indices.loc["rmsea", ["lower", "upper"]].tolist() == pytest.approx(case["rmsea_90"], abs=0.01)


@pytest.mark.parametrize("name", REFERENCE["scales"])
def test_reliability_is_that_of_semtools(name):
    case = dict(REFERENCE["scales"][name])
    found = assess(fit(lavaan(case.pop("text")), PUPILS)).reliability["mean"]
    for measure, by_latent in case.items():
        assert {latent: found[latent, measure] for latent in by_latent} == pytest.approx(by_latent, abs=1e-4)


def test_ordinal_reliability_is_that_of_semtools_at_its_estimates():
    case, frame = REFERENCE["ordinal"], PUPILS[["x4", "x5", "x6"]].apply(np.digitize, bins=[2, 3, 4])
    specification = build_problem(lavaan("f =~ x4 + x5 + x6", std_lv=True, ordinal=list(frame)), frame).specification

    def value(parameter):
        """From an underlying variance of 1 to an error variance of 1."""
        if parameter.value is not None:
            return parameter.value
        loading = case["estimates"][f"f=~{parameter.target}"]
        return case["estimates"].get(f"{parameter.target}|{parameter.source}", loading) / np.sqrt(1 - loading**2)

    (scale,) = scales(specification, np.array([[value(parameter) for parameter in specification.parameters]]))
    assert [scale.measures[key][0] for key in ("omega", "ave")] == pytest.approx([case["omega"], case["ave"]], abs=1e-5)


def test_a_maximum_and_a_posterior_agree_on_intervals_at_large_n():
    posterior, maximum = cases.posterior("mediation"), fit(cases.model("mediation"), cases.table("mediation"))
    for part in ("reliability", "r_squared"):
        sampled, delta = (getattr(assess(result), part) for result in (posterior, maximum))
        np.testing.assert_allclose(delta[["mean", "lower", "upper"]], sampled[["mean", "lower", "upper"]], atol=0.002)
    np.testing.assert_allclose(maximum.standardized_se[:6], posterior.standardized_values[:, :6].std(axis=0), rtol=0.1)


@pytest.mark.parametrize(("name", "target"), [("missing", "G"), ("feedback", "u")])
def test_a_fit_gives_lavaans_effects_and_modification_indices(name, target):
    result, reference = fit(cases.model(name), cases.table(name)), cases.lavaan(name)
    for kind in ("indirect", "total"):
        row = effects(result).table.loc[("x", target, kind), ["mean", "sd", "standardized"]]
        assert row.tolist() == pytest.approx([reference[key][kind] for key in ("est", "se", "std.all")], rel=1e-3)
    assert assess(result).absent_edges["statistic"].iloc[0] == pytest.approx(max(reference["mi"].values()), rel=0.01)


def test_a_variational_fit_of_ordinal_items_is_assessed():
    quick = assess(fit(cases.model("ordinal"), cases.table("ordinal", 4000), "variational", seed=1))
    exact = assess(cases.posterior("ordinal"))
    np.testing.assert_allclose(quick.reliability["mean"], exact.reliability["mean"], atol=0.01)


def test_a_reversed_item_is_named_beside_omega():
    (warning,) = assess(fit(lavaan("f =~ x4 + x5 + x6"), PUPILS.assign(x6=-PUPILS.x6))).warnings
    assert "x6 runs against" in warning


def test_the_difference_test_is_lavaans():
    free, orthogonal = fit(lavaan(THREE), PUPILS), fit(lavaan(THREE, orthogonal=True), PUPILS)
    row = anova([orthogonal, free]).table.loc["model 1"]
    assert row[list(REFERENCE["difference"])].to_dict() == pytest.approx(REFERENCE["difference"], rel=1e-4, abs=0)
    unrelated = anova([free, fit(lavaan(THREE.replace("x3", "_").replace("x9", "x3").replace("_", "x9")), PUPILS)])
    assert "not nested" in unrelated.warnings[0] and unrelated.table["pvalue"].isna().all()
    for other, words in [
        (fit(lavaan(THREE), PUPILS[1:]), "different rows"),
        (fit(lavaan(THREE), PUPILS, "map"), "maximum"),
    ]:
        with pytest.raises(InputError, match=words):
            anova([free, other])


def lookup(column, left, operator, right, group):
    names = [f"{left} -> {right}"] if operator == "=~" else [f"{left} <-> {right}", f"{right} <-> {left}"]
    names = [f"{name} @ {PUPILS.school.unique()[group - 1]}" for name in names]
    return next(column[name] for name in names if name in column)


def test_groups_are_pooled_as_in_lavaan(as_gaussian):
    result, case = fit(lavaan(THREE, group="school", equal="loadings"), PUPILS), REFERENCE["groups"]
    assert {key: getattr(result, key) for key in case["measures"]} == pytest.approx(case["measures"], abs=1e-4)
    assessment, se = assess(result), result.summary()["se"]
    for *parameter, expected in case["se"]:
        assert lookup(se, *parameter) == pytest.approx(expected, rel=1e-3)
    for *edge, expected in case["modification"]:
        assert lookup(assessment.absent_edges["statistic"], *edge) == pytest.approx(expected, rel=1e-3)
    np.testing.assert_allclose(assessment.reliability["mean"][:, "omega"], np.ravel(case["omega"]), atol=1e-4)
    loading = effects(result, "speed", "x8").table["sd"].iloc[-1]
    assert loading == pytest.approx(lookup(se, "speed", "=~", "x8", 2))


@pytest.mark.parametrize(
    "lines",
    [
        "F =~ a + c(k, k)*b + c; a ~~ c(e, e)*a",
        "F =~ a + c(k, k)*b + c(l, l)*c",
        "F =~ a + c(k, k)*b; c ~~ c(e, e)*c; b ~ c(m, m)*1",
    ],
    ids=["a tied variance on the boundary", "private variances on the boundary", "an unidentified tie"],
)
def test_the_information_by_blocks_equals_that_of_the_whole(lines, monkeypatch):
    rng, covariance = np.random.default_rng(0), [[1, 0.8, 0.8], [0.8, 1, 0.5], [0.8, 0.5, 1]]
    frame = pd.DataFrame(rng.multivariate_normal([0] * 3, covariance, 400), columns=list("abc"))
    problem = build_problem(lavaan(lines, group="g"), frame.assign(g=["1", "2"] * 200))
    by_blocks = fit_problem(problem)
    monkeypatch.setattr(uncertainty, "_sort_ties", lambda d, _: ({"1": [], "2": []}, list(range(len(d.ties)))))
    assert by_blocks.converged and (by_blocks.boundary or by_blocks.unidentified)
    pd.testing.assert_frame_equal(by_blocks.summary(), fit_problem(problem).summary(), rtol=1e-4, atol=1e-6)


def test_a_definition_across_groups_has_the_error_of_a_difference():
    model = lavaan("x4 ~ c(a, b)*x1; gap := a - b", group="school")
    se = fit(model, PUPILS).summary()["se"]
    assert se["gap"] == pytest.approx(np.hypot(*se.filter(like="x1 -> x4")), rel=1e-5)
