import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from dmgpy import CovarianceData, InputError, Model
from dmgpy.mixed.fitting import fit
from tests.mixed.cases import load

REFERENCE = json.loads(Path(__file__).with_name("reference.json").read_text())
ABILITIES = "visual =~ x1 + x2 + x3\ntextual =~ x4 + x5 + x6\nspeed =~ x7 + x8 + x9"
lavaan = Model.from_lavaan


def figures(result):
    return result.summary().select_dtypes("number").drop(columns="pvalue", errors="ignore")


@pytest.fixture(scope="module")
def pupils():
    return load("examples/abilities")[1]


def exactly(covariance, n=200):
    """Rows with this covariance, at the divisor n."""
    z = np.random.default_rng(0).standard_normal((n, len(covariance)))
    z -= z.mean(axis=0)
    z = np.linalg.solve(np.linalg.cholesky(z.T @ z / n), z.T)
    return pd.DataFrame((np.linalg.cholesky(covariance) @ z).T + 3, columns=list("abcd"[: len(covariance)]))


def with_gaps(frame, share=0.1):
    return frame.mask(np.random.default_rng(1).random(frame.shape) < share)


def assert_matches(result, case, means=True):
    """The widest gap is lavaan's: under equal loadings it stops at 1.44025, and with a tighter tolerance at 1.44012."""
    table = result.summary()
    for name, (estimate, se) in case["parameters"].items():
        if means or not name.startswith("_INT"):
            row = table.loc[name if name in table.index else " <-> ".join(name.split(" <-> ")[::-1])]
            assert [row["estimate"], row["se"]] == pytest.approx([estimate, se], rel=1e-4, abs=5e-5), name
    assert [result.loglik, result.chisq] == pytest.approx([case["loglik"], case["chisq"]], abs=1e-5)
    assert (result.df, result.converged, result.warnings) == (case["df"], True, [])


@pytest.mark.parametrize("case", REFERENCE.values(), ids=REFERENCE)
def test_maximum_likelihood_equals_lavaan_and_ggm(case):
    """The references take a matrix to have the divisor n, where ours has n - 1."""
    n = case["n"]
    if "graph" in case:
        model, data = Model(case["graph"]), CovarianceData(pd.DataFrame(case["covariance"], columns=case["names"]), n)
    else:
        model, data = lavaan(case["lavaan"]), load(f"examples/{case['example']}", n if n == 329 else None)[1]
    result = fit(model, CovarianceData(data.matrix * n / (n - 1), n) if isinstance(data, CovarianceData) else data)
    assert_matches(result, case)
    for name, value in case.get("measures", {}).items():
        assert getattr(result, name) == pytest.approx(value, rel=1e-5)


@pytest.mark.parametrize("name", ["hs", "democracy"])
def test_a_graph_on_a_covariance_matrix_gives_the_same(name):
    model, frame = load(f"examples/{REFERENCE[name]['example']}")
    result = fit(model, CovarianceData(frame.cov(numeric_only=True), len(frame)))
    assert_matches(result, REFERENCE[name], means=False)
    assert np.isnan(result.summary().loc["_INT -> x1", "estimate"])


# The numbers in the next three tests are lavaan 0.6.14's.
def test_definitions_by_the_delta_method(pupils):
    model = lavaan("x4 ~ a*x1\nx7 ~ b*x4 + c*x1\nindirect := a*b\nshare := indirect / (indirect + c)")
    found = fit(model, pupils).summary().loc[["indirect", "share"], ["estimate", "se", "standardized"]]
    np.testing.assert_allclose(found, [[0.0601515, 0.0229611, 0.0644522], [0.963931, 0.886496, 0.963931]], rtol=5e-5)


def test_fixed_latent_variances(pupils):
    table = fit(lavaan("visual =~ x1 + x2 + x3\ntextual =~ x4 + x5 + x6", std_lv=True), pupils).summary()
    found = table.loc[["visual -> x1", "x1 <-> x1", "visual <-> textual"], ["estimate", "se", "standardized"]]
    expected = [[0.906619, 0.0873781, 0.777886], [0.536412, 0.129096, 0.394894], [0.460629, 0.0640237, 0.460629]]
    np.testing.assert_allclose(found, expected, rtol=2e-5)


@pytest.mark.parametrize(("shift", "year"), [(0, 0), (1e7, 0), (0, 2001)])
def test_a_growth_curve_whatever_its_origins(pupils, shift, year):
    frame = pd.DataFrame({"y0": pupils.x4, "y1": pupils.x5 - 1, "y2": pupils.x6 + 1.5, "y3": pupils.x1 - 1}) + shift
    lines = [f"I -> y{t} = 1\nS -> y{t} = {year + t}\n_INT -> y{t} = 0" for t in range(4)]
    result = fit("\n".join(["I <-> S", "_INT -> I", "_INT -> S", *lines]), frame)
    found = result.summary().loc[["_INT -> S", "S <-> S", "y0 <-> y0"], ["estimate", "se"]]
    np.testing.assert_allclose(found, [[0.301333, 0.0206588], [0.0313878, 0.0165963], [0.236993, 0.0662044]], rtol=1e-4)
    assert (result.chisq, result.df, result.warnings) == (pytest.approx(35.28076, abs=1e-4), 5, [])


@pytest.mark.parametrize("method", ["ml", "map"])
@pytest.mark.parametrize("name", ["abilities", "abilities-missing"])
def test_units_change_nothing(name, method):
    model, frame = load(f"examples/{name}")
    plain, odd = (fit(model, own, method) for own in (frame, frame.assign(x1=frame.x1 + 1e8, x2=frame.x2 * 1e-6)))
    for parameter, unit in {"visual -> x2": 1e-6, "x2 <-> x2": 1e-12, "visual -> x3": 1}.items():
        np.testing.assert_allclose(figures(odd).loc[parameter][:4] / unit, figures(plain).loc[parameter][:4], 1e-5)
    assert odd.summary().loc["_INT -> x1", "se"] == pytest.approx(plain.summary().loc["_INT -> x1", "se"], rel=1e-4)


HEYWOOD = exactly([[1, 0.8, 0.7], [0.8, 1, 0.4], [0.7, 0.4, 1]])
OVERLAPPING = exactly([[1, 0.5, 0.6, 0.6], [0.5, 1, 0.6, 0.6], [0.6, 0.6, 1, 0.5], [0.6, 0.6, 0.5, 1]])


@pytest.mark.parametrize("frame", [HEYWOOD, with_gaps(HEYWOOD, 0.03)], ids=["complete", "gaps"])
def test_a_negative_variance_becomes_the_boundary(frame):
    """With no error in a, the factor is a itself, and the fit is that of two regressions."""
    result, same = fit(lavaan("F =~ a + b + c"), frame), fit("a -> b\na -> c", frame)
    table = result.summary()
    assert result.boundary == ["a <-> a"] and "boundary at a <-> a" in result.warnings[-1]
    assert table.loc["a <-> a", "estimate"] == 0 and np.isnan(table.loc["a <-> a", "se"])
    assert result.loglik == pytest.approx(same.loglik, abs=1e-4)
    np.testing.assert_allclose(figures(result).loc["F -> b"], figures(same).loc["a -> b"], rtol=1e-4)


@pytest.mark.parametrize("line", ["", "F ~~ 0.5625*G"])
@pytest.mark.parametrize("frame", [OVERLAPPING, with_gaps(OVERLAPPING, 0.03)], ids=["complete", "gaps"])
def test_a_correlation_over_one_becomes_the_boundary(frame, line):
    result = fit(lavaan(f"F =~ a + b\nG =~ c + d\n{line}"), frame)
    assert (result.boundary, result.converged, result.unidentified) == (["F <-> G"], True, [])
    assert result.summary().loc["F <-> G", "standardized"] == pytest.approx(1, abs=1e-4)
    if not line:
        same = fit(lavaan("F =~ a + b + c + d"), frame)
        assert result.loglik == pytest.approx(same.loglik, abs=1e-4)
        np.testing.assert_allclose(figures(result).loc["F -> b"], figures(same).loc["F -> b"], rtol=1e-3)


def test_a_tiny_variance_that_the_data_show_is_no_boundary():
    result = fit("a -> b", exactly([[1, 1], [1, 1 + 1e-10]]))
    assert result.summary().loc["b <-> b", "estimate"] == pytest.approx(1e-10, rel=1e-4)
    assert result.warnings == []


@pytest.mark.parametrize("gap", [1e-4, 1e-6, 1e-8, 1e-10])
def test_nearly_collinear_columns_give_the_maximum_or_say_so(gap):
    result = fit("correlated a b c", exactly([[1, 1, 0.5], [1, 1 + gap, 0.5], [0.5, 0.5, 1]]))
    assert result.converged == (result.chisq < 1e-3)
    assert result.converged or gap < 1e-6


@pytest.mark.parametrize("gaps", [False, True])
def test_unidentified_parameters_are_marked_and_the_rest_are_right(pupils, gaps):
    frame = with_gaps(pupils[["x1", "x2", "x4", "x5", "x6"]], 0.1 * gaps)
    sound = "G -> x4\nG -> x5\nG -> x6\n"
    result = fit(sound + "F -> x1 = 1\nF -> x2 = k\nF <-> F = v\nproduct := k * v", frame)
    same, table = fit(sound + "x1 <-> x2", frame), figures(result)
    assert set(result.unidentified) == {"F -> x2", "x1 <-> x1", "x2 <-> x2", "F <-> F"}
    assert table.loc[result.unidentified].isna().all(axis=None) and np.isnan(table.loc["F -> x1", "standardized"])
    assert (result.chisq, result.df) == (pytest.approx(same.chisq, abs=1e-5), same.df)
    np.testing.assert_allclose(table.loc["product"][:2], figures(same).loc["x1 <-> x2"][:2], rtol=1e-3)
    np.testing.assert_allclose(table.loc["G -> x5"], figures(same).loc["G -> x5"], rtol=1e-4)


def test_what_these_data_cannot_determine_is_marked_too():
    result = fit(lavaan("F =~ a + b + c"), exactly([[1, 0.5, 0], [0.5, 1, 0], [0, 0, 1]]))
    assert set(result.unidentified) == {"F -> b", "a <-> a", "b <-> b", "F <-> F"}


def test_a_pair_never_observed_together_costs_a_degree_of_freedom():
    frame = OVERLAPPING.copy()
    frame.loc[:99, "a"] = frame.loc[100:, "b"] = np.nan
    assert fit(lavaan("F =~ a + b + c + d"), frame).df == 1
    saturated = fit("correlated a b c d", frame)
    assert (saturated.unidentified, saturated.df, saturated.chisq) == (["a <-> b"], 0, pytest.approx(0, abs=1e-5))


def test_a_model_with_nothing_free_is_tested():
    result = fit("a <-> a = 2\n_INT -> a = 3", HEYWOOD[["a"]])
    assert result.loglik == pytest.approx(stats.norm(3, 2**0.5).logpdf(HEYWOOD.a).sum())
    assert (result.chisq, result.df) == (pytest.approx(200 * (np.log(2) - 0.5)), 2)


def test_too_few_rows(pupils):
    result = fit(lavaan(ABILITIES), pupils[:8])
    assert result.chisq is None and any("no chi-square" in warning for warning in result.warnings)
    with pytest.raises(InputError, match="no maximum"):
        fit("correlated x1 x2 x3 x4", pupils[["x1", "x2", "x3", "x4"]][:4])


@pytest.mark.parametrize("gaps", [False, True])
def test_the_mode_is_that_of_the_stated_posterior(gaps):
    """Under `df 3` with two variables, each variance has the density v^-3.5 exp(-1 / 2v)."""
    frame = HEYWOOD[["a", "b"]][:30].copy()
    frame.loc[: 9 * gaps - 1, "b"] = np.nan

    def height(x):
        slope, first, second, variance, residual = x
        total = stats.norm(first, variance**0.5).logpdf(frame.a).sum() - x[:3] @ x[:3] / 2
        total += np.nansum(stats.norm.logpdf(frame.b, second + slope * frame.a, residual**0.5))
        return total - (3.5 * np.log(x[3:]) + 0.5 / x[3:]).sum()

    table = fit(Model("a -> b", "df 3"), frame, "map").summary()
    mode, sd = table.loc[["a -> b", "_INT -> a", "_INT -> b", "a <-> a", "b <-> b"], ["estimate", "se"]].to_numpy().T
    np.testing.assert_allclose(optimize.approx_fprime(mode, height, 1e-7), 0, atol=1e-3)
    hessian = optimize.approx_fprime(mode, lambda x: optimize.approx_fprime(x, height, 1e-5), 1e-5)
    np.testing.assert_allclose(sd, np.linalg.inv(-hessian).diagonal() ** 0.5, rtol=1e-3)


@pytest.mark.parametrize(
    ("graph", "method", "words"),
    [
        ("a -> b\nordinal b", "ml", "--method variational"),
        ("a -> b\nordinal b", "map", "--method variational"),
        ("a -> b", "bayes", "ml, map or variational"),
        ("a <-> b = 2\na <-> a = 1\nb <-> b = 1", "ml", "positive definite"),
    ],
)
def test_refusals(graph, method, words):
    with pytest.raises(InputError, match=words):
        fit(graph, HEYWOOD.round(), method, missing="none")


def test_a_fixed_intercept_needs_means():
    with pytest.raises(InputError, match="no means"):
        fit("a -> b\n_INT -> b = 2", CovarianceData(HEYWOOD.cov(), 200))


def test_a_notebook_shows_names_as_text():
    result = fit('"<i>" -> b', HEYWOOD.rename(columns={"a": "<i>"}))
    assert "&lt;i&gt; -&gt; b" in result._repr_html_() and "<i>" not in result._repr_html_()
    assert "chi-square" in repr(result)
