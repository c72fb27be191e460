import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dmgpy import Model, gibbs
from dmgpy.mixed.fitting import fit
from dmgpy.mixed.fitting.variational import pareto_shape
from dmgpy.mixed.observation.ordinal import likelihood as probit_likelihood
from tests.mixed.cases import load

FACTOR = "F -> a\nF -> b\nF -> c\nF -> d\nx -> F\n"


def table(ordinal, share):
    rng = np.random.default_rng(3)
    x = rng.standard_normal(1200)
    items = 0.9 * (0.6 * x + rng.standard_normal(len(x)))[:, None] + rng.standard_normal((len(x), 4)) + 0.3
    items[:, :ordinal] = items[:, :ordinal].round().clip(-1, [2, 1, 0][:ordinal]) + 2
    frame = pd.DataFrame(items, columns=list("abcd")).assign(x=3 * x + 10)
    return frame.mask(rng.random(frame.shape) < share)


@pytest.fixture(scope="module", params=[(0, 0), (0, 0.15), (3, 0.1)], ids=["complete", "gaps", "ordinal"])
def case(request):
    ordinal, share = request.param
    model, frame = Model(FACTOR + "ordinal a b c" * bool(ordinal)), table(ordinal, share)
    return model, frame, gibbs(model, frame, seed=1, jobs=1).summary().query("sd > 1e-9")


def test_near_gibbs_where_it_says_so(case):
    """Of 0.2 standard deviations, about 0.15 is the two runs' Monte Carlo error at three standard errors."""
    model, frame, exact = case
    result = fit(model, frame, "variational", seed=1)
    found = result.summary().loc[exact.index]
    assert result.converged and result.trust.verdict != "rough"
    assert ((found["estimate"] - exact["mean"]) / exact["sd"]).abs().max() < 0.2
    assert (found["se"] / exact["sd"]).between(0.85, 1.12).all()


def test_a_wrong_likelihood_would_show(monkeypatch):
    model, frame = Model(FACTOR + "ordinal a b c"), table(3, 0.1)[:300]
    right, propagate = fit(model, frame, "variational", seed=1), probit_likelihood.propagate
    monkeypatch.setattr(
        probit_likelihood, "propagate", lambda *given: propagate(*given[:6], 1.2 * given[6], *given[7:])
    )
    wrong = fit(model, frame, "variational", seed=1)
    assert np.nanmax(np.abs(wrong.estimate - right.estimate) / right.se.clip(1e-9)) > 0.2


def test_a_conjugate_posterior():
    """With a known mean under `df 3`, the variance is inverse gamma. The optimal q of its log is known too."""
    frame = table(0, 0)[["a"]][:40]
    result = fit(Model("variables a", "df 3\n_INT -> a 0 1 true"), frame, "variational", seed=1)
    shape, scale = (5 + 40) / 2 - 1, (1 + frame.a @ frame.a) / 2
    row = result.summary().loc["a <-> a"]
    assert abs(row["estimate"] - scale / shape * np.exp(1 / shape)) < 4.5 * row["mcse"]
    assert row["se"] / row["estimate"] == pytest.approx(np.expm1(1 / shape) ** 0.5, rel=0.06)
    assert result.trust.verdict == "good"


def test_a_skewed_posterior_is_called_rough():
    """Here `gibbs` gives speed -> x9 an interval over twice as wide."""
    result = fit(*load("examples/abilities-ordinal"), "variational", seed=2)
    assert result.trust.verdict == "rough" and "dmgpy gibbs" in result.warnings[-1]


def test_the_seed_fixes_the_result():
    first, again, other = (fit(FACTOR, table(0, 0), "variational", seed=seed).estimate for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).any()


def test_unidentified_parameters_are_marked():
    result = fit("F -> a\nF -> b", table(0, 0), "variational", seed=1)
    found = result.summary().select_dtypes("number")
    assert found.loc[["F -> b", "F <-> F"]].isna().all(axis=None) and np.isnan(found.loc["F -> a", "standardized"])
    assert found.loc["_INT -> a"].notna().all()


@pytest.mark.parametrize("k", [0.0, 0.5, 1.0])
def test_pareto_shape(k):
    assert pareto_shape(stats.genpareto(k).ppf((np.arange(2000) + 0.5) / 2000)) == pytest.approx(k, abs=0.02)
