"""The public Python functions behave alike."""

import inspect
import json
from functools import cache
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import polars
import pytest

import dmgpy
from dmgpy import CovarianceData, InputError, chain, covariance, learn, make_report, report
from dmgpy.data.value_labels import record_labels
from dmgpy.graphs.mixed import MixedGraph
from dmgpy.results import Result
from tests.chain.cases import pilot_data

FRAME = pilot_data()
XS, YS = ["fibre", "antibiotic", "protein"], list(FRAME)[3:]
EDGE, QUICK = f"{YS[0]} <-> {YS[1]}", {"seed": 1, "jobs": 1}
EFFECTS = pd.DataFrame(1.0 + np.eye(3, len(YS)), XS, YS)
GUESS = chain.Guess(pd.DataFrame(np.eye(len(YS)), YS, YS), chain.Prior(direct_effects=EFFECTS, effect_scale=0.1))
STUDY = chain.Settings("ar1", "random", "mgig-certain", responses=2, sizes=8, repetitions=2)
MODEL = {"model": f"{XS[0]} -> {YS[0]}\n{YS[0]} -> {YS[1]}", "data": FRAME}
FACTOR, GROUPED = f"F =~ {' + '.join(YS[:3])}", FRAME.assign(half=np.arange(len(FRAME)) % 2)
TRUTH = "X -> Y = 0.5\nX <-> X = 1\nY <-> Y = 1"
SATURATED = f"{MODEL['model']}\n{XS[0]} -> {YS[1]}"


class Deferred:
    """An argument that is another function's result, which is computed when a test first needs it."""

    def __init__(self, function, changes=None):
        self.result = cache(lambda: call(function, **changes or {}))


POSTERIOR = Deferred(dmgpy.gibbs)
CALLS = {
    chain.fit: {"data": FRAME, "predictors": XS, "responses": YS, "ess": 20, **QUICK},
    chain.bound: {"guess": GUESS, "runs": 6},
    chain.design: {"guess": GUESS, "runs": 4, "bounds": (-1, 1), "starts": 1, "repetitions": 2, **QUICK},
    chain.simulate: {"settings": STUDY, **QUICK},
    covariance.fit: {"graph": EDGE, "data": FRAME[YS], "n_samples": 20, "chains": 2, **QUICK},
    covariance.simulate: {"sigma": np.eye(2), "sizes": [9], "runs": 3, **QUICK},
    covariance.maximum_likelihood: {"graph": nx.path_graph(3), "sample_covariance": np.eye(3) + 0.2},
    covariance.log_normalizer: {"graph": nx.path_graph(3), "a": 9},
    learn: {"data": FRAME[YS], "sweeps": 20, "chains": 2, **QUICK},
    dmgpy.gibbs: {**MODEL, "ess": 200, **QUICK},
    dmgpy.fit: MODEL,
    dmgpy.invariance: {"model": FACTOR, "data": GROUPED, "group": "half", "ess": 20, **QUICK},
    dmgpy.check: MODEL,
    dmgpy.prior_predictive: {**MODEL, "n_draws": 50, **QUICK},
    dmgpy.score_bidirected: {"model": EDGE, "data": FRAME[YS], **QUICK},
    dmgpy.compare: {"posteriors": [POSTERIOR, POSTERIOR], "names": ["one", "other"], **QUICK},
    **dict.fromkeys([dmgpy.assess, dmgpy.effects], {"posterior": POSTERIOR}),
    **dict.fromkeys([dmgpy.marginal_likelihood, dmgpy.cross_validate, dmgpy.sensitivity], {"posterior": POSTERIOR}),
    dmgpy.predict: {"posterior": POSTERIOR, "frame": FRAME[XS]},
    dmgpy.anova: {"fits": [Deferred(dmgpy.fit), Deferred(dmgpy.fit, {"model": SATURATED})]},
    dmgpy.power: {"model": "X -> Y", "truth": TRUTH, "n": [30], "repetitions": 3, "method": "ml", **QUICK},
}
OTHERS = {
    chain.Prior: {},
    chain.Settings: {},
    chain.Guess: {"precision": GUESS.precision, "prior": GUESS.prior},
    covariance.CovarianceWishart: {"graph": nx.path_graph(2), "scale": np.eye(2), "alpha": 8},
    covariance.loss: {"name": "stein", "estimate": np.eye(2), "truth": np.eye(2)},
    report.path_diagram: {"graph": MixedGraph(["a"], [], [])},
    report.diagram_panels: {"diagrams": {"a": report.path_diagram(MixedGraph(["a"], [], []))}},
    report.interval_plot: {"table": EFFECTS.T},
    report.residual_plot: {"matrix": GUESS.precision},
    report.trace_plot: {"draws": {"a": [1, 2]}},
}
ON_DATA = [chain.fit, covariance.fit, learn]


def name_of(function):
    return f"{function.__module__.split('.')[1]}.{function.__name__}"


def call(function, **changes):
    return function(**{name: resolved(value) for name, value in (CALLS | OTHERS)[function].items()} | changes)


def resolved(argument):
    if isinstance(argument, list):
        return list(map(resolved, argument))
    return argument.result() if isinstance(argument, Deferred) else argument


@cache
def result_of(function):
    return call(function)


def numbers(result):
    return {key: value for key, value in result.to_dict().items() if key != "sampling_cpu_seconds"}


@pytest.mark.parametrize("function", CALLS, ids=name_of)
def test_a_result_has_tables_and_strict_json(function):
    result = result_of(function)
    assert isinstance(result, Result) and isinstance(result.warnings, list)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False)) == result.to_dict()
    assert result.tables()[0].to_text() in repr(result) and len(repr(result)) < 10_000
    assert result.tables()[0].to_html() in result._repr_html_()
    assert len(result.to_text(in_full=True)) >= len(result.to_text()) and "nan" not in result.to_text().split()


@pytest.mark.parametrize("function", ON_DATA, ids=name_of)
def test_the_report_has_the_results_tables(function):
    result = result_of(function)
    page = make_report(result)
    assert page.warnings == result.warnings
    assert result.tables() and all(table.to_html() in page.html for table in result.tables())


def test_a_report_needs_no_chi_square_test():
    rows = pd.DataFrame(np.random.default_rng(1).standard_normal((10, 8))).add_prefix("v")
    assert "too few rows for a chi-square test" in make_report(covariance.fit("v0 <-> v1", rows, draws=False)).html


def test_a_wide_mode_is_shown_by_its_largest_entries():
    rows = pd.DataFrame(np.random.default_rng(1).standard_normal((60, 16))).add_prefix("v")
    fit = chain.fit(rows, "v0", "v1:v15", draws=False)
    partial = np.triu(fit.map.partial_correlations, 1)
    assert float(fit.tables()[2].rows[0][1]) == pytest.approx(partial.flat[np.abs(partial).argmax()], rel=1e-3)
    assert len(fit.tables(in_full=True)[2].header) == 16 and fit.draws is None


def test_draws_have_one_layout():
    fitted, drawn = result_of(chain.fit).draws, result_of(covariance.fit).draws
    assert fitted.columns[0] == drawn.columns[0] == "chain"
    assert drawn[f"{YS[1]} <-> {YS[0]}"].equals(drawn[EDGE])
    assert fitted[f"{YS[1]} -- {YS[0]} (partial)"].equals(fitted[f"{YS[0]} -- {YS[1]} (partial)"])


@pytest.mark.parametrize("function", CALLS | OTHERS, ids=name_of)
def test_every_argument_refuses_a_path_or_another_result(function):
    for name in inspect.signature(function).parameters:
        for wrong in (Path("study.csv"), result_of(covariance.log_normalizer)):
            if name != "missing" or function in ON_DATA:  # without a table, it is not read
                with pytest.raises(InputError):
                    call(function, **{name: wrong})


@pytest.mark.parametrize("function", ON_DATA, ids=name_of)
def test_equal_values_of_other_types_give_the_same_result(function):
    given = CALLS[function]
    table = polars.DataFrame(given["data"].to_dict("list"))
    plain, other = call(function, chains=2), call(function, data=table, chains=2.0, seed=np.int64(1))
    assert numbers(plain) == numbers(other)
    for changes in ({"data": given["data"].to_numpy()}, {"chains": 2.5}, {"chains": "2"}, {"seed": -1}):
        with pytest.raises(InputError):
            call(function, **changes)


def test_a_chain_graph_needs_rows():
    with pytest.raises(InputError, match="needs rows"):
        call(chain.fit, data=CovarianceData(FRAME.cov(), 30))


def test_missing_value_codes_stop_each_function_until_they_are_settled():
    def with_first_rows(name, value):
        return FRAME.assign(**{name: np.where(np.arange(len(FRAME)) < 3, value, FRAME[name])})

    for function, name, columns in [(chain.fit, "fibre", list(FRAME)), (learn, YS[0], YS)]:
        coded, blank = (with_first_rows(name, value)[columns] for value in (-999, np.nan))
        with pytest.raises(InputError, match="-999"):
            call(function, data=coded)
        assert numbers(call(function, data=coded, missing=-999)) == numbers(call(function, data=blank))
    coded = with_first_rows(YS[0], -999)[YS]
    with pytest.raises(InputError, match="-999"):
        call(covariance.fit, data=coded)
    with pytest.raises(InputError, match="complete rows"):
        call(covariance.fit, data=coded, missing=-999)
    with pytest.raises(InputError, match="-999"):
        call(chain.design, existing=with_first_rows("fibre", -999))
    assert call(chain.bound, existing=with_first_rows("fibre", -999), missing=-999).n == len(FRAME) - 3 + 6


def test_a_design_is_taken_for_neither_codes_nor_covariances():
    assert chain.bound(GUESS, FRAME[XS].assign(fibre=[-999, *FRAME["fibre"][1:]])).n == len(FRAME)
    assert "design" in chain.bound(GUESS, pd.DataFrame(np.eye(3) + 0.5, columns=XS)).criteria.index


@pytest.mark.parametrize("function", [covariance.fit, learn], ids=name_of)
def test_an_id_is_left_out_and_said_so(function):
    result = call(function, data=FRAME[YS].assign(id=np.arange(1, len(FRAME) + 1)))
    assert result.skipped == ["id"] and any("running number: id" in warning for warning in result.warnings)


@pytest.mark.parametrize("function", ON_DATA, ids=name_of)
def test_a_gross_outlier_is_named(function):
    data = CALLS[function]["data"].copy()
    data.loc[4, YS[2]] = 431.7
    assert any("431.7" in warning for warning in call(function, data=data).warnings)


def test_value_labels_name_a_factors_levels():
    data = FRAME.assign(diet=np.arange(len(FRAME)) % 3 + 1.0)
    record_labels(data, {"diet": {1: "usual", 2: "high", 3: "low"}}, [])
    fit = chain.fit(data, "diet", YS, draws=False)
    means = data.groupby("diet")[YS[0]].mean()
    assert fit.coding.factors == {"diet": ["usual", "high", "low"]}
    assert fit.map.marginal_effects.loc["diet[low]", YS[0]] == pytest.approx(means[3] - means[1], abs=1e-3)
