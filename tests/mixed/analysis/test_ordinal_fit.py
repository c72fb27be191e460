"""An ordinal model's RMSEA and CFI, against lavaan's and against those of the underlying variables themselves.

`python -m tests.mixed.analysis.test_ordinal_fit` needs R, and prints the numbers in `LAVAAN`.
"""

import io
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dmgpy import Model, assess, fit, gibbs

TEXT = "f =~ x1 + x2 + x3\ng =~ x4 + x5 + x6\n"
NAMES = [f"x{j}" for j in range(1, 7)]
LIKERT = [-0.8, 0.1, 1.0]
LAVAAN = {0.0: (0.0149, 0.9988), 0.4: (0.1408, 0.9215)}
"""By the omitted cross-loading, lavaan 0.6.14's rmsea.robust and cfi.robust."""


def underlying(cross_loading, n=1500, seed=0):
    loadings = np.kron(np.eye(2), [[0.8], [0.7], [0.6]])
    loadings[2, 1] = cross_loading
    covariance = loadings @ [[1, 0.4], [0.4, 1]] @ loadings.T
    np.fill_diagonal(covariance, 1)
    normals = np.random.RandomState(seed).standard_normal((n, 6))  # its stream is frozen
    return pd.DataFrame(normals @ np.linalg.cholesky(covariance).T, columns=NAMES)


def cut(frame, thresholds=LIKERT):
    return frame.apply(lambda column: np.searchsorted(thresholds, column))


def assessed(text, frame, ordinal="all"):
    return assess(gibbs(Model(text, ordinal=ordinal), frame, 100, seed=1, jobs=1))


def ask_lavaan(frames):
    with tempfile.TemporaryDirectory() as folder:
        pd.concat(dict(enumerate(frames)), names=["table"]).droplevel(1).to_csv(Path(folder, "data.csv"))
        Path(folder, "model.lav").write_text(TEXT)
        command = ["Rscript", Path(__file__).with_name("ordinal_fit.R")]
        return pd.read_csv(io.BytesIO(subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout))


@pytest.mark.parametrize("cross_loading", LAVAAN)
def test_they_are_near_lavaans_robust_ones(cross_loading):
    """lavaan takes the same discrepancy at its least-squares estimates, where it is a little larger."""
    indices = assessed(TEXT, cut(underlying(cross_loading))).indices
    assert tuple(indices.loc[["rmsea", "cfi"], "mean"]) == pytest.approx(LAVAAN[cross_loading], abs=0.015)
    assert (indices.loc["rmsea", "lower"] > 0.05) == (cross_loading > 0)


def test_they_are_the_underlying_variables_with_binary_items_missing_values_and_covariates():
    values, text = underlying(0.4, 2500), TEXT + "f + g ~ u + v"
    rng = np.random.default_rng(0)
    values["u"] = 5 + values["x1"] + 3 * rng.standard_normal(len(values))
    values["v"] = values["u"] + rng.standard_normal(len(values))
    frame = values.assign(**cut(values[NAMES[:3]], [0.2]), **cut(values[NAMES[3:5]]))
    frame["x3"] = frame["x3"].mask(rng.random(len(frame)) < 0.3)
    found, wanted = assessed(text, frame, "x1:x5").indices, assess(fit(text, values)).indices
    for name in ("rmsea", "cfi"):
        assert found.loc[name, "lower"] < wanted.loc[name, "mean"] < found.loc[name, "upper"]
        assert found.loc[name, "upper"] - found.loc[name, "lower"] < 0.1


def test_thresholds_that_are_wrongly_tied_count_as_misfit():
    values = underlying(0, 1000)[NAMES[:3]].assign(x2=lambda table: table["x2"] + 0.4)
    text = "f =~ x1 + x2 + x3\nx1 | a*t1 + b*t2 + c*t3\nx2 | a*t1 + b*t2 + c*t3"
    assert assessed(text, cut(values)).indices.loc["rmsea", "lower"] > 0.1
    assert assessed(text, cut(values.assign(x2=values["x2"] - 0.4))).indices.loc["rmsea", "lower"] < 0.02


def test_a_tight_prior_leaves_its_parameter_uncounted():
    frame, text = cut(underlying(0, 1000), [0]), TEXT + "g =~ x1 + x2 + x3\nf =~ x5 + x6"
    priors = "".join(f"{edge} 0 0.0001\n" for edge in ("g -> x1", "g -> x2", "g -> x3", "f -> x5", "f -> x6"))
    run = gibbs(Model(text, priors, ordinal="all"), frame, 300, seed=1, jobs=1)
    check = run.problem.observations[0].check_fit(run.values[::2], run.values.mean(axis=0), run.rng(0))
    deviance = check.deviance(set())
    assert deviance.by_draw.mean() - deviance.at_centre == pytest.approx(13, abs=2.5)  # of 18 parameters


@pytest.mark.parametrize("parents", ["m + skewed", "m + dummy", "m + z + m:z"])
def test_covariates_that_are_not_gaussian_are_no_misfit(parents):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((2000, 3)), columns=["x", "z", "m"])
    frame = frame.assign(
        m=frame.m + frame.x / 2, skewed=rng.exponential(size=2000), dummy=2.0 * (rng.random(2000) < 0.2)
    )
    response = frame.eval(parents.replace(":", "*")) + rng.standard_normal(2000)
    found = assessed(f"m ~ x\nu ~ {parents}", frame.assign(u=np.searchsorted(LIKERT, response)), "u")
    assert found.indices.loc["ppp", "mean"] > 0.05 and found.indices.loc["rmsea", "lower"] == 0
    assert found.residuals["mean"].abs().max() < 0.045


if __name__ == "__main__":
    print(ask_lavaan([cut(underlying(cross_loading)) for cross_loading in LAVAAN]))
