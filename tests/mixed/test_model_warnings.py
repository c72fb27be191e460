"""What `gibbs` and `fit` say of bounds, empty factors and independence, and what they leave unsaid."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dmgpy import CovarianceData, Model, assess, effects, fit, gibbs
from tests.mixed.cases import load

PUPILS = load("examples/abilities")[1]
THREE = "visual =~ x1 + x2 + x3\ntextual =~ x4 + x5 + x6\nspeed =~ x7 + x8 + x9\n"
HEYWOOD = CovarianceData(pd.DataFrame([[1, 0.8, 0.8], [0.8, 1, 0.5], [0.8, 0.5, 1]], *[["x1", "x2", "x3"]] * 2), 200)
NOISE = pd.DataFrame(np.random.default_rng(0).standard_normal((300, 3)), columns=["x1", "x2", "x3"])


def sample(model, data):
    return gibbs(model, data, 2000, seed=1)


@pytest.mark.parametrize("estimate", [sample, fit])
@pytest.mark.parametrize(
    ("text", "data", "words"),
    [
        ("f =~ x1 + x2 + x3", HEYWOOD, "boundary at x1 <-> x1:"),
        ("a =~ x4 + x1; b =~ x5 + x3", PUPILS, "boundary at a <-> b:"),
        ("f =~ x1 + x2 + x3", NOISE, "factor f is empty"),
    ],
    ids=["variance", "correlation", "empty"],
)
def test_a_bound_or_an_empty_factor_is_named(estimate, text, data, words):
    first, *others = estimate(Model.from_lavaan(text), data).warnings
    assert words in first
    assert not any("marker of" in warning or "barely" in warning for warning in others)


@pytest.mark.parametrize("estimate", [sample, fit])
@pytest.mark.parametrize("extra", ["", "visual ~~ 0*speed; textual ~~ 0*speed"])
def test_an_ordinary_model_and_a_stated_zero_raise_no_warning(estimate, extra):
    assert estimate(Model.from_lavaan(THREE + extra), PUPILS).warnings == []


def test_intervals_about_a_mode_stay_within_bounds():
    near = HEYWOOD.matrix.replace(0.5, 0.7)
    row = fit(Model.from_lavaan("f =~ x1 + x2 + x3"), CovarianceData(near, 50), "map").summary().loc["x1 <-> x1"]
    assert row["estimate"] < 1.5 * row["se"]
    laplace = stats.truncnorm(-row["estimate"] / row["se"], np.inf, row["estimate"], row["se"])
    assert row[["lower", "upper"]].tolist() == pytest.approx(laplace.interval(0.95))


def test_absent_edges_are_listed_by_their_adjusted_p():
    result = assess(fit(Model.from_lavaan(THREE), PUPILS))
    assert (result.absent_edges["p_value"] < 0.05).sum() > 10
    listed = [row[0] for row in result.tables()[-1].rows]
    assert listed == ["visual -> x9", "x7 <-> x8", "visual -> x7", "x8 <-> x9"]


@pytest.mark.parametrize("estimate", [sample, fit])
def test_each_effect_says_whether_it_is_identified(estimate):
    """Past the bow, the total effect of x1 is the slope of a regression, though neither of its parts is determined."""
    result = effects(estimate("x1 -> x2\nx2 -> x3\nx1 -> x3\nx2 <-> x3", PUPILS), "x1,x2", "x2,x3")
    table = result.table
    known = [("x1", "x2", "direct"), ("x1", "x2", "total"), ("x1", "x3", "total")]
    assert list(table.index[table["identified"]]) == list(table.index[table["standardized_identified"]]) == known
    assert table.loc[known[-1], "mean"] == pytest.approx(np.polyfit(PUPILS.x1, PUPILS.x3, 1)[0], abs=0.02)
    assert [row[2] == "unidentified" for row in result.tables()[0].rows] == [False, True, True, True, False, True]
    assert result.to_dict()["effects"][-1]["identified"] is False


def test_a_latent_with_no_scale_has_only_standardised_effects():
    table = effects(fit("F -> x4 = free\nF -> x5 = free\nF -> x6 = free", PUPILS)).table
    assert not table["identified"].any() and table["standardized_identified"].all()


def test_an_effect_that_a_narrow_prior_identifies_is_shown_and_marked():
    model = Model("x1 -> x2\nx2 -> x3\nx1 -> x3\nx2 <-> x3", "x1 -> x3 0 0.001")
    result = effects(sample(model, PUPILS), "x2", "x3")
    assert result.table["by_prior"].all() and not result.table["identified"].any()
    assert result.tables()[0].rows[0][1] == "direct, by the prior" and "unidentified" not in repr(result)
