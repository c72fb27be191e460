"""The functions on structural equation models take their arguments alike, and their results show themselves alike."""

import inspect
import json
from functools import cache

import numpy as np
import pandas as pd
import polars
import pytest

import dmgpy
from dmgpy import CovarianceData, InputError, Model, assess, compare, cross_validate, effects, fit, gibbs, predict
from dmgpy.results import Result
from tests.mixed.analysis import cases

FRAME = cases.table("mediation", 150)
TEXT = "F =~ a1 + k*a2 + a3\nb1 ~ F + x\na1 ~~ a3"
QUICK = {"n_samples": 200, "seed": 1, "jobs": 1}


@cache
def posterior():
    return gibbs(TEXT, FRAME, 400, chains=2, seed=1, jobs=1)


RESULTS = {
    "gibbs": posterior,
    "ml": lambda: fit(TEXT, FRAME),
    "variational": lambda: fit(TEXT, FRAME, "variational", seed=1),
    "assess": lambda: assess(posterior()),
    "effects": lambda: effects(posterior()),
    "predict": lambda: predict(posterior()),
    "compare": lambda: compare({"<b>": gibbs("x -> a1", FRAME, 1000, seed=1, jobs=1)}, jobs=1),
    "cross_validate": lambda: cross_validate(posterior()),
    "predictive_loglik": lambda: posterior().predictive_loglik(FRAME[:5]),
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_has_tables_and_strict_json(name):
    result = RESULTS[name]()
    assert isinstance(result, Result) and isinstance(result.warnings, list)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False)) == result.to_dict()
    assert result.tables()[0].to_text() in repr(result) and len(repr(result)) < 10_000
    assert result.tables()[0].to_html() in result._repr_html_() and "<b>" not in result._repr_html_()
    assert len(result.to_text(in_full=True)) >= len(result.to_text()) and "nan" not in result.to_text().split()
    assert isinstance(draws := getattr(result, "draws", None), pd.DataFrame) or draws is None


@pytest.mark.parametrize(
    "function", [gibbs, fit, assess, effects, predict, compare, cross_validate, dmgpy.Posterior.predictive_loglik]
)
def test_every_parameter_is_documented(function):
    lines = inspect.getdoc(function).partition("Parameters\n")[2].splitlines()
    documented = {name for line in lines if " : " in line for name in line.partition(" : ")[0].split(", ")}
    assert documented == set(inspect.signature(function).parameters) - {"self"}


def test_draws_answer_to_labels_and_to_lavaans_names():
    spellings = {
        "F -> a2": ["k", "F=~a2", "F =~ a2", "F->a2"],
        "x -> b1": ["b1~x", "b1 ~ x"],
        "F -> b1": ["b1 ~ F"],
        "a1 <-> a3": ["a3 <-> a1", "a1~~a3", "a3 ~~ a1"],
        "F <-> F": ["F~~F"],
        "_INT -> b1": ["b1~1", "b1 ~ 1"],
    }
    for draws in (posterior().draws, RESULTS["variational"]().draws):
        assert {name: {draws[key].name for key in keys} for name, keys in spellings.items()} == {
            n: {n} for n in spellings
        }
        assert "x ~ b1" not in draws and "x =~ b1" not in draws
    draws = gibbs("x -> u\nordinal u", FRAME.assign(u=FRAME["a1"] > 1), **QUICK).draws
    assert draws["u|t1"].name == "u | t1"


def test_missing_value_codes_are_refused_or_blanked_in_training_and_new_rows():
    blank = FRAME.assign(a2=FRAME["a2"].mask(FRAME.index % 10 == 0))
    coded = blank.fillna(-99)
    for call in (fit, gibbs):
        with pytest.raises(InputError, match="-99 looks like a code"):
            call(TEXT, coded)
    assert fit(TEXT, coded, missing=-99).loglik == fit(TEXT, blank).loglik
    run = gibbs(TEXT, coded, missing={"a2": -99}, **QUICK)
    assert run.predictive_loglik(coded[:2]).sum == run.predictive_loglik(blank[:2]).sum
    assert predict(run, coded[:2]).filled == predict(posterior(), coded[:2], missing=-99).filled == {"a2": 1}
    for call in (posterior().predictive_loglik, lambda rows: predict(posterior(), rows)):
        with pytest.raises(InputError, match="-99 looks like a code"):
            call(coded[:2])


def test_a_gross_outlier_is_named():
    frame = FRAME.assign(a2=FRAME["a2"].mask(FRAME.index == 7, 431.7))
    assert any("431.7 is an outlier" in warning for warning in fit(TEXT, frame).warnings)


def test_other_forms_of_a_model_and_its_data_give_the_same_result():
    frame, expected = polars.DataFrame(FRAME.to_dict("list")), fit(Model.from_lavaan(TEXT), FRAME).loglik
    assert fit(TEXT.splitlines(), frame).loglik == fit(TEXT, FRAME.to_dict("list")).loglik == expected
    assert len(gibbs(TEXT, frame, n_samples=1e2, seed=np.int64(1), jobs=1).draws) == 100
    assert predict(posterior(), frame).table.equals(predict(posterior()).table)
    assert posterior().predictive_loglik(frame).sum == posterior().predictive_loglik(FRAME).sum


@pytest.mark.parametrize(
    "call",
    [
        lambda path: assess(FRAME),
        lambda path: effects(FRAME),
        lambda path: cross_validate(None),
        lambda path: compare([posterior(), fit(TEXT, FRAME)]),
        lambda path: compare(posterior()),
        lambda path: predict(posterior(), "rows.csv"),
        lambda path: predict(posterior(), level="95%"),
        lambda path: posterior().predictive_loglik(FRAME.to_numpy()),
        lambda path: posterior().predictive_loglik(CovarianceData(FRAME.cov(), 150)),
        lambda path: posterior().summary(95),
        lambda path: gibbs(TEXT, FRAME, n_samples=10.5),
        lambda path: gibbs(FRAME, TEXT),
        lambda path: fit(None, FRAME),
        lambda path: fit(TEXT, "rows.csv"),
        lambda path: fit(path, FRAME),
        lambda path: fit(TEXT, FRAME, method=1),
    ],
)
def test_an_argument_of_the_wrong_type_is_an_input_error(call, tmp_path):
    with pytest.raises(InputError):
        call(tmp_path / "model.lav")


def test_a_covariance_matrix_with_means_is_as_good_as_its_rows():
    frame, model = cases.table("growth", 200), cases.model("growth")
    matrix = CovarianceData(frame.cov(), 200, frame.mean()[::-1])
    rows, moments = fit(model, frame), fit(model, matrix)
    assert (moments.df, moments.chisq, moments.loglik) == pytest.approx((rows.df, rows.chisq, rows.loglik))
    pd.testing.assert_frame_equal(moments.summary(), rows.summary()[moments.summary().columns], atol=1e-6)
    assert "Intercepts" in moments.to_text()
    assert "Intercepts" not in fit(model, CovarianceData(frame.cov(), 200)).to_text()

    rows, moments = (gibbs(model, data, 2000, seed=1, jobs=1) for data in (frame, matrix))
    assert predict(moments, frame).table["s"].tolist() == pytest.approx(predict(rows).table["s"].tolist(), abs=0.02)
    assert assess(moments).indices["mean"].tolist() == pytest.approx(assess(rows).indices["mean"].tolist(), abs=0.02)
    with pytest.raises(InputError, match="no rows to leave out"):
        cross_validate(moments)
    with pytest.raises(InputError, match="no means to place new rows"):
        gibbs(model, CovarianceData(frame.cov(), 200), **QUICK).predictive_loglik(frame)


def test_ordinal_levels_of_text_need_their_order():
    levels = pd.qcut(FRAME["a1"], 3, ["low", "mid", "high"])
    with pytest.raises(InputError, match="Give their order"):
        gibbs("x -> u\nordinal u", FRAME.assign(u=pd.Categorical(levels.astype(str))))
    assert gibbs("x -> u\nordinal u", FRAME.assign(u=levels), **QUICK).to_dict()["levels"] == {
        "u": ["low", "mid", "high"]
    }
