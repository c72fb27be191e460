import math
from functools import cache

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import stats

from dmgpy import CovarianceData, InputError, Model, gibbs
from dmgpy.mixed.evidence.comparison import compare
from dmgpy.mixed.evidence.crossvalidation import cross_validate
from dmgpy.mixed.observation import row_densities
from tests.harness import Z_LIMIT
from tests.mixed.cases import load

TESTS = load("examples/abilities")[1][["x4", "x5", "x6"]]
FACTOR = "F -> x4\nF -> x5\nF -> x6"


def run(graph, frame=TESTS, seed=1):
    return gibbs(graph, frame, 600, chains=4, seed=seed)


@cache
def factor():
    return run(FACTOR)


def test_loo_agrees_with_refitting_row_by_row():
    frame = TESTS[:20].copy()
    frame.iloc[[2, 7], 1] = np.nan
    units = {"scales": dict.fromkeys(frame, 1.2), "centres": dict.fromkeys(frame, 3.0)}
    model = Model(FACTOR, "F -> x5 1 0.1\nF -> x6 1 0.1", **units)
    found = cross_validate(gibbs(model, frame, 1000, chains=4, seed=1))
    refits = [gibbs(model, frame.drop(row), 3000, seed=row).predictive_loglik(frame.loc[[row]]) for row in frame.index]
    error = math.hypot(found.loo.mcse, *(one.mcse for one in refits))
    assert abs(found.loo.total - sum(one.sum for one in refits)) < Z_LIMIT * error < found.loo.parameters / 3


def test_loo_and_waic_agree_with_a_plain_computation(monkeypatch):
    monkeypatch.setattr(row_densities, "_DENSITIES_AT_ONCE", 100_000)
    posterior = factor()
    means, covariances = (
        f(posterior.values) for f in (posterior.problem.equations.mean, posterior.problem.equations.covariance)
    )
    logs = np.array(
        [stats.multivariate_normal.logpdf(TESTS, m[:3], c[:3, :3]) for m, c in zip(means, covariances, strict=True)]
    ).T
    found = cross_validate(posterior)
    assert 0 < np.isnan(found.pareto_k).sum() < len(TESTS)
    smoothed = np.exp(array_stats.psislw(logs)[0])
    np.testing.assert_allclose(found.loo.rows, np.log((smoothed * np.exp(logs)).sum(axis=1)), atol=1e-3)
    np.testing.assert_allclose(found.waic.rows, np.log(np.exp(logs).mean(axis=1)) - logs.var(axis=1, ddof=1))


def test_the_monte_carlo_error_of_loo_matches_its_spread():
    found = [cross_validate(gibbs("x4 -> x5", TESTS[:40], 600, seed=seed)) for seed in range(16)]
    for scores in ([one.loo for one in found], [one.waic for one in found]):
        assert 0.5 < np.std([one.total for one in scores], ddof=1) / np.mean([one.mcse for one in scores]) < 1.7


def test_a_wild_row_is_named():
    frame = TESTS[:60].copy()
    frame.iloc[9, 0] = 1e4
    found = cross_validate(run("x4 -> x5", frame))
    assert np.isfinite(found.loo.total)
    assert "row 10 " in found.warnings[0]


def test_a_model_against_itself_on_shuffled_rows_and_columns_is_a_draw():
    shuffled = TESTS.sample(frac=1, random_state=0).iloc[:, ::-1]
    result = compare({"one": factor(), "other": run(FACTOR, shuffled, seed=2)})
    loser = result.table.drop(result.reference).iloc[0]
    for key in ("log_bayes_factor", "log_bayes_factor_weaker", "log_bayes_factor_stronger"):
        assert abs(loser[key]) < Z_LIMIT * loser[f"{key}_mcse"] < 0.3
    assert 0 < result.table["elpd_diff_se"].max() < 0.2


def test_the_better_model_wins_whatever_the_jobs():
    posteriors = [run("x4 -> x5\nvariables x6"), factor()]
    result = compare(posteriors)
    worse = result.table.loc["model 1"]
    assert result.reference == "model 2"
    assert worse["log_bayes_factor"] < -50
    assert worse["elpd_diff"] < -4 * worse["elpd_diff_se"]
    assert result.table.equals(compare(posteriors, jobs=1).table)


def test_a_weaker_prior_favours_the_smaller_model_by_half_log_two_a_coefficient():
    frame = TESTS[["x4", "x5"]]
    expected = math.log(2) / 2 - frame.corr().iloc[0, 1] ** 2 / 4  # of N(0, 1) to N(0, 2), at the standardised slope
    table = compare([run("x4 -> x5", frame), run("variables x4 x5", frame)]).table.iloc[1]
    assert table["log_bayes_factor_weaker"] - table["log_bayes_factor"] == pytest.approx(expected, abs=0.1)


def test_a_figure_that_is_not_available_has_its_reason():
    result = compare({"<b>": run(FACTOR, CovarianceData(TESTS.cov(), 301))})
    assert np.isfinite(result.table["log_marginal_likelihood"]).all()
    assert result.table["elpd_loo"].isna().all()
    assert "No LOO or WAIC for <b>: a covariance matrix has no rows" in repr(result)
    assert "<b>" not in result._repr_html_()


@pytest.mark.parametrize(
    ("graph", "data", "cause"),
    [
        ("x4 -> x5", TESTS, "different columns: only one has x6"),
        (FACTOR, TESTS[1:], "different rows: 301 and 300"),
        (FACTOR, TESTS * [1, 2, 1], "the values of x5 differ"),
        (FACTOR, TESTS.assign(x6=TESTS["x6"].to_numpy()[::-1]), "the values of x6 differ"),
        (FACTOR, CovarianceData(TESTS.cov(), 301), "covariance matrix"),
        (FACTOR + "\nordinal x6", TESTS.assign(x6=TESTS["x6"] > 2), "whether x6 is ordinal"),
    ],
)
def test_other_data_is_refused(graph, data, cause):
    with pytest.raises(InputError, match=cause):
        compare([factor(), gibbs(graph, data, 10, seed=1)])
