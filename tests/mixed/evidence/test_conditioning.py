import math

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

from dmgpy import CovarianceData, InputError, gibbs
from dmgpy.mixed.evidence.alignment import align
from dmgpy.mixed.evidence.comparison import compare
from dmgpy.mixed.evidence.crossvalidation import leave_one_out
from dmgpy.mixed.evidence.marginal import marginal_likelihood
from dmgpy.mixed.problem import build_problem
from tests.harness import Z_LIMIT
from tests.mixed.cases import load

N = 200
RNG = np.random.default_rng(3)
X = RNG.multivariate_normal([1, 2], [[1, 0.9], [0.9, 1]], N)
FRAME = pd.DataFrame(X, columns=["x", "z"]).assign(y=X[:, 0] + 0.5 * RNG.standard_normal(N))
BOTH = "x -> y\nz -> y"


def run(graph, frame=FRAME):
    return gibbs(graph, frame, 400, chains=2, seed=1)


def regression_evidence(frame, y, covariates):
    """By quadrature over the error variance, under the default prior."""
    x, sd = (frame[covariates] - frame[covariates].mean()).to_numpy(), frame[y].std()
    spread, axes = np.linalg.eigh(100 + (len(x) - 1) * x @ np.linalg.solve(x.T @ x, x.T))
    z, logs = axes.T @ (frame[y] - frame[y].mean()) / sd, np.linspace(-4, 1, 500)
    heights = stats.norm.logpdf(z, scale=np.sqrt(spread + np.exp(logs)[:, None])).sum(axis=1)
    heights += stats.f.logpdf(np.exp(logs), 2, 2) + logs
    return heights.max() + math.log(integrate.trapezoid(np.exp(heights - heights.max()), logs)) - len(x) * math.log(sd)


def covariate_evidence(frame):
    """In closed form, under the inverse Wishart on k + 1 degrees of freedom with U the sample covariance."""
    n, k = frame.shape
    gammas = special.multigammaln((n + k) / 2, k) - special.multigammaln((k + 1) / 2, k)
    scatter = -(n - 1) / 2 * np.linalg.slogdet(math.pi * frame.cov())[1] - (n + k) * k / 2 * math.log(n)
    return gammas + scatter - np.log(2 * math.pi * 100 * n * frame.var()).sum() / 2


@pytest.mark.parametrize("smaller", ["x1 -> x2", "x1 -> x2\nvariables x4"])
def test_a_null_predictor_loses(smaller):
    frame = load("examples/abilities")[1]
    result = compare([run("x2 ~ x1 + x4", frame), run(smaller, frame)])
    exact = [regression_evidence(frame, "x2", covariates) for covariates in (["x1", "x4"], ["x1"])]
    assert (abs(result.table["log_marginal_likelihood"] - exact) < Z_LIMIT * result.table["standard_error"]).all()
    assert -3 < result.table["log_bayes_factor"].iloc[0] < -2
    assert abs(result.table["elpd_diff"].min()) < 1.5 and result.table["p_loo"].max() < 5
    assert result.to_dict()["given"] == ["x1", "x4"] and "x1, x4: every figure is conditional" in result.to_text()


def test_recoding_the_covariates_changes_nothing():
    recoded = FRAME.assign(x=100 * FRAME["x"] + 7, z=FRAME["z"] - 3 * FRAME["x"])
    gap = marginal_likelihood(run(BOTH), given=["x", "z"]) - marginal_likelihood(run(BOTH, recoded), given=["x", "z"])
    assert abs(gap.value) < Z_LIMIT * gap.standard_error < 0.1


def test_rows_with_no_outcome_add_nothing():
    posterior = run(BOTH, pd.concat([FRAME, FRAME.assign(y=np.nan)], ignore_index=True))
    found = marginal_likelihood(posterior, given=["x", "z"])
    assert found.value == pytest.approx(regression_evidence(FRAME, "y", ["x", "z"]), abs=Z_LIMIT * found.standard_error)
    np.testing.assert_allclose(leave_one_out(posterior, ["x", "z"]).loo.rows[N:], 0, atol=1e-9)


def test_a_null_predictor_gains_nothing_by_predicting_missing_values():
    frame = FRAME.assign(x=FRAME["x"].mask(FRAME.index % 3 == 0))
    table = compare([run(BOTH, frame), run("x -> y", frame)]).table
    assert -4 < table["log_bayes_factor"].iloc[0] < -1 and abs(table["elpd_diff"]).max() < 2


def test_a_covariate_that_is_an_outcome_elsewhere_is_scored():
    result = compare([run(BOTH), run("x -> y"), run("z -> x\nx -> y")])
    assert result.given == ["z"]
    evidence = result.table["log_marginal_likelihood"].to_numpy()
    of_y = [regression_evidence(FRAME, "y", covariates) for covariates in (["x", "z"], ["x"])]
    assert evidence[0] - evidence[1] == pytest.approx(of_y[0] - of_y[1], abs=0.15)
    assert evidence[2] == pytest.approx(of_y[1] + regression_evidence(FRAME, "x", ["z"]), abs=0.1)
    assert evidence[1] == pytest.approx(
        of_y[1] + covariate_evidence(FRAME[["x", "z"]]) - covariate_evidence(FRAME[["z"]]), abs=0.1
    )
    assert abs(result.table["elpd_diff"]).max() < 2


@pytest.mark.parametrize(
    ("graphs", "given"),
    [
        (["x -> y", "y -> x"], []),
        (["x <-> y", "variables x y"], []),
        ([BOTH, f"{BOTH}\nz <-> y"], ["x"]),
    ],
)
def test_only_what_is_always_exogenous_is_given(graphs, given):
    assert align(["a", "b"], [build_problem(graph, FRAME) for graph in graphs])[0] == given


def test_a_covariance_matrix_may_lack_a_covariate_too():
    matrix = CovarianceData(FRAME.cov(), N)
    expected = regression_evidence(FRAME, "y", ["x", "z"]) - regression_evidence(FRAME, "y", ["x"])
    table = compare([run(BOTH, matrix), run("x -> y", matrix)]).table
    assert table["log_bayes_factor"].iloc[0] == pytest.approx(expected, abs=0.1)


def test_each_group_is_scored_given_its_covariates():
    frame = FRAME.assign(school=["a", "b"] * (N // 2))
    result = compare([run(f"{graph}\ngroup school", frame) for graph in (BOTH, "x -> y")])
    parts = [FRAME[::2], FRAME[1::2]]
    expected = sum(regression_evidence(part, "y", ["x", "z"]) - regression_evidence(part, "y", ["x"]) for part in parts)
    assert result.given == ["x", "z"] and result.table["p_loo"].max() < 10
    assert result.table["log_bayes_factor"].iloc[0] == pytest.approx(expected, abs=0.3)


def test_an_outcome_cannot_be_given():
    with pytest.raises(InputError, match="y is not an exogenous"):
        marginal_likelihood(run(BOTH), given="y")


def test_a_disagreement_with_loo_is_said():
    residuals = FRAME["z"] - np.polyval(np.polyfit(FRAME["x"], FRAME["z"], 1), FRAME["x"])
    noise = FRAME["y"] - np.polyval(np.polyfit(residuals, FRAME["y"], 1), residuals)
    frame = FRAME.assign(y=noise + 2 * 0.5 / math.sqrt(N) * residuals / residuals.std())  # a t of 2
    result = compare({"large": gibbs(BOTH, frame, seed=1), "small": gibbs("x -> y", frame, seed=1)})
    assert any("favours small by" in text and "LOO favours large" in text for text in result.warnings)
