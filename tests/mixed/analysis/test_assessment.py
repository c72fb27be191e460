import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dmgpy import CovarianceData, InputError, Model, fit, gibbs
from dmgpy.mixed.analysis import assess
from dmgpy.mixed.observation.gaussian.fiml import FimlLikelihood
from dmgpy.mixed.observation.ordinal import pairwise
from tests.harness import Z_LIMIT
from tests.mixed.analysis import cases

CONTINUOUS = ["mediation", "missing", "feedback", "growth"]


def run(graph, data, priors="", steps=400, **options):
    return gibbs(Model(graph, priors, **options), data, steps, seed=1, jobs=1)


def row_of(table, edge):
    other = " ".join(edge.split()[::-1]) if "<->" in edge else edge
    return next((table.loc[name] for name in (edge, other) if name in table.index), None)


@pytest.mark.parametrize("name", CONTINUOUS)
def test_fit_agrees_with_lavaan_at_large_n(name):
    result, lavaan = assess(cases.posterior(name)), cases.lavaan(name)
    assert result.df == lavaan["fit"]["df"]
    assert result.indices.loc["ppp", "mean"] < 0.001
    assert result.indices.loc["rmsea", "mean"] == pytest.approx(lavaan["fit"]["rmsea"], rel=0.005)
    assert 1 - result.indices.loc["cfi", "mean"] == pytest.approx(1 - lavaan["fit"]["cfi"], rel=0.01)
    assert result.r_squared["mean"].to_dict() == pytest.approx(lavaan["r_squared"], abs=0.001)
    residuals = {pair: result.residual_correlations.loc[*pair.split()] for pair in lavaan["residuals"]}
    assert residuals == pytest.approx(lavaan["residuals"], abs=0.001)
    srmr = fit(cases.model(name), cases.table(name)).srmr
    assert result.indices.loc["srmr", "mean"] == pytest.approx(srmr, abs=0.0003)


@pytest.mark.parametrize("name", CONTINUOUS)
def test_score_tests_are_lavaans_modification_indices(name):
    """They are taken at the posterior's centre. From 2,000 draws, the growth curve's least has an error of 1%."""
    steps = 16_000 if name == "growth" else 2000
    posterior = gibbs(cases.model(name), cases.table(name, cases.size(name)), steps, seed=1, jobs=1)
    edges, lavaan = assess(posterior).absent_edges, cases.lavaan(name)
    found = {edge: row for edge in lavaan["mi"] if (row := row_of(edges, edge)) is not None}
    assert len(found) >= (2 if name == "feedback" else 8)  # lavaan also tries edges into covariates
    assert edges["statistic"].iloc[0] == pytest.approx(max(lavaan["mi"].values()), rel=0.01)
    for edge, row in found.items():
        expected = [lavaan[part][edge] for part in ("mi", "epc", "sepc.all")]
        assert row[["statistic", "expected", "standardized"]].tolist() == pytest.approx(expected, rel=0.02), edge


@pytest.mark.parametrize("name", ["mediation", "missing"])
def test_the_baseline_is_lavaans(name):
    baseline, lavaan = fit(cases.model(name), cases.table(name)).baseline, cases.lavaan(name)["fit"]
    assert (baseline.statistic, baseline.df) == pytest.approx(
        (lavaan["baseline.chisq"], lavaan["baseline.df"]), rel=1e-5
    )


def test_ordinal_misfit_is_found_and_its_correlations_are_lavaans():
    posterior = cases.posterior("ordinal")
    result = assess(posterior)
    assert result.df == cases.lavaan("ordinal")["fit"]["df"]
    assert (result.indices.loc[["ppp", "ppp_tables"], "mean"] < 0.02).all()
    assert not result.undefined and result.indices.loc["rmsea", "lower"] > 0
    assert result.pairs.index[0] == result.residuals.index[0] == ("a3", "b2")
    assert result.absent_edges.index[0] == "a3 <-> b2"
    implied = posterior.implied_covariance
    seen = result.residual_correlations + implied / np.sqrt(np.outer(np.diag(implied), np.diag(implied)))
    for pair, value in cases.lavaan("ordinal")["correlations"].items():
        tolerance = 0.015 if "b3" in pair else 0.002  # a polyserial one is by moments here, and by likelihood there
        assert seen.loc[*pair.split()] == pytest.approx(value, abs=tolerance), pair


def test_a_right_ordinal_model_passes_though_cells_are_missing_at_random():
    frame = cases.table("ordinal", 1500, misfit=0)
    frame["b1"] = frame["b1"].mask(frame["b3"] > 3)
    result = assess(gibbs(cases.model("ordinal"), frame, 200, seed=1, jobs=1))
    assert result.indices.loc[["ppp", "ppp_tables"], "mean"].between(0.05, 0.95).all()
    assert result.pairs["ppp"].min() > 0.01
    assert result.absent_edges["p_adjusted"].min() > 0.05


def test_cells_are_the_bivariate_normals():
    down, across, rho = np.array([[-1.0, 0, 2]]), np.array([[0, 0.7]]), np.array([-0.6])
    cells, slopes = pairwise._cells(down, across, rho)
    edges = [np.r_[-9, own[0], 9] for own in (down, across)]
    law = stats.multivariate_normal(cov=[[1, -0.6], [-0.6, 1]])
    below = np.array([[law.cdf([h, k]) for k in edges[1]] for h in edges[0]])
    assert cells[0] == pytest.approx(np.diff(np.diff(below, axis=0), axis=1), abs=1e-5)
    assert slopes == pytest.approx((pairwise._cells(down, across, rho + 1e-7)[0] - cells) / 1e-7, abs=1e-5)


def slow_deviance(rows):
    """At the standard normal, by the definition."""
    fitted = stats.multivariate_normal(rows.mean(axis=0), np.cov(rows.T, bias=True))
    return 2 * (fitted.logpdf(rows).sum() - stats.norm.logpdf(rows).sum())


def test_replicates_have_the_distribution_of_the_deviance_in_small_samples():
    rng, truth = np.random.default_rng(0), (np.zeros(4), np.eye(4))
    slow = [slow_deviance(rng.standard_normal((9, 4))) for _ in range(1000)]
    fast = FimlLikelihood(rng.standard_normal((9, 4))).replicate_deviances(truth, rng)
    assert stats.ks_2samp(slow, fast).pvalue > 0.001
    assert stats.kstest(slow, stats.chi2(14).cdf).pvalue < 1e-10  # the large-sample law would not pass


def test_replicates_with_missing_values_have_the_closed_form_of_disjoint_blocks():
    rng, truth = np.random.default_rng(0), (np.zeros(4), np.eye(4))
    rows = rng.standard_normal((20, 4))
    rows[:10, :2] = rows[10:, 2:] = np.nan
    likelihood = FimlLikelihood(rows)
    assert likelihood.n_moments == 10
    slow = [sum(slow_deviance(rng.standard_normal((10, 2))) for _ in range(2)) for _ in range(500)]
    assert stats.ks_2samp(slow, likelihood.replicate_deviances(truth, rng)).pvalue > 0.001


def test_the_p_value_is_that_of_replicated_tables():
    posterior = run("variables a1\na2 -> a3", cases.table("mediation", 14, seed=4))
    rows, equations, rng = (
        posterior.problem.observations[0].values,
        posterior.problem.equations,
        np.random.default_rng(0),
    )
    exceeds = []
    for mean, covariance in zip(equations.mean(posterior.values), equations.covariance(posterior.values), strict=True):
        white = np.linalg.solve(np.linalg.cholesky(covariance), (rows - mean).T).T
        exceeds.append(
            np.mean([slow_deviance(rng.standard_normal(rows.shape)) > slow_deviance(white) for _ in range(2)])
        )
    found = assess(posterior).indices.loc["ppp"]
    assert abs(found["mean"] - np.mean(exceeds)) < Z_LIMIT * np.std(exceeds) / np.sqrt(len(exceeds))


def test_neither_units_nor_a_covariance_matrix_change_the_fit():
    frame, model = cases.table("mediation", 500), cases.model("missing")
    moved = frame.assign(x=frame["x"] + 1e8, a1=frame["a1"] * 1e-6, b3=frame["b3"] * 1e7)
    tables = frame, moved, CovarianceData(frame.cov(), len(frame))
    plain, *others = (assess(gibbs(model, data, 2000, seed=1, jobs=1)) for data in tables)
    for other in others:
        assert other.df == plain.df
        errors = np.hypot(other.indices["mcse"], plain.indices["mcse"])
        assert ((other.indices["mean"] - plain.indices["mean"]).abs() < Z_LIMIT * errors).all()
        statistics = other.absent_edges["statistic"][plain.absent_edges.index]
        assert statistics.tolist() == pytest.approx(plain.absent_edges["statistic"].tolist(), rel=0.05, abs=0.1)


def test_a_covariance_matrix_has_no_means_to_fit():
    frame = cases.table("growth", 300, misfit=0)
    posterior = gibbs(cases.model("growth"), CovarianceData(frame.cov(), 300), 2000, seed=1, jobs=1)
    result, implied = assess(posterior), posterior.problem.equations.covariance(posterior.values)[:, :4, :4]
    ratios = np.linalg.eigvals(np.linalg.solve(implied, frame.cov(ddof=0).to_numpy())).real
    rng, excess = np.random.default_rng(0), 300 * (ratios - 1 - np.log(ratios)).sum(axis=1) - 14
    expected = np.sqrt((excess + rng.chisquare(4, (50, 2000))).clip(0) / (300 * 6)).mean()
    assert result.df == 6
    assert abs(result.indices.loc["rmsea", "mean"] - expected) < Z_LIMIT * result.indices.loc["rmsea", "mcse"]


def test_what_is_undefined_says_why():
    frame = cases.table("mediation", 200)
    saturated = assess(run("x -> a1\nx -> a2\na1 -> a2", frame))
    assert saturated.undefined == dict.fromkeys(["rmsea", "cfi"], "the model has no degrees of freedom")
    assert saturated.absent_edges.empty
    assert saturated.to_dict()["rmsea"] is None
    assert 0.3 < saturated.indices.loc["ppp", "mean"] < 0.7

    short = assess(run("x -> a1\na1 -> a2\na2 -> a3\na3 -> b1", frame.head(5)))
    assert "too few rows" in short.undefined["ppp"]
    assert "srmr" not in short.undefined
    assert "too few rows" in short._repr_html_()

    noise = pd.DataFrame(np.linalg.qr(np.c_[np.ones(50), frame.iloc[:50, :3]])[0][:, 1:], columns=list("abc"))
    assert list(assess(run("a -> b\nb -> c", noise)).undefined) == ["cfi"]
    with pytest.raises(InputError, match="from 5 draws"):
        assess(run("a -> b", noise, steps=5))


def test_narrow_priors_count_as_fewer_parameters():
    graph, priors = "x -> a1\nx -> a2\nx -> a3\na1 -> a2\na2 -> a3", "a1 -> a2 0 1e-8\na2 -> a3 0 1e-8"
    frame = cases.table("mediation", 2000)
    narrow, without = assess(run(graph, frame, priors, 4000)), assess(run(graph.split("\na1")[0], frame, steps=4000))
    assert narrow.effective_parameters == pytest.approx(without.effective_parameters, abs=0.5)
    assert narrow.indices.loc["rmsea", "mean"] == pytest.approx(without.indices.loc["rmsea", "mean"], rel=0.08)
