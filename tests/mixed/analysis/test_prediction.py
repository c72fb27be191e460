import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dmgpy import CovarianceData, InputError, Model, gibbs
from dmgpy.mixed.analysis import predict
from dmgpy.mixed.kernels.quantiles import TOLERANCE
from dmgpy.mixed.observation.prediction import factor_scores
from dmgpy.mixed.observation.prediction.factor_scores import describe_mixtures
from tests.harness import Z_LIMIT
from tests.mixed.analysis import cases

FACTOR = "F -> a1\nF -> a2\nF -> a3"


@pytest.fixture(scope="module")
def posterior():
    return gibbs(Model(FACTOR), cases.table("mediation", 25), 500, seed=1, jobs=1)


def test_predictions_are_the_mixture_of_the_conditional_gaussians(posterior):
    rows = pd.DataFrame({"a3": [2, np.nan, 1, np.nan], "a1": [1, 3, -4, np.nan], "a2": [0, np.nan, np.nan, np.nan]})
    result = predict(posterior, rows.set_axis(list("dcba")), level=0.9)
    assert list(result.table.index) == list("dcba")
    assert result.filled == {"a1": 1, "a2": 3, "a3": 2}
    equations, names = posterior.problem.equations, posterior.problem.specification.variables
    mean, covariance = equations.mean(posterior.values), equations.covariance(posterior.values)
    for (_, found), row in zip(result.table.iterrows(), rows.reindex(columns=names).to_numpy(), strict=True):
        k = np.flatnonzero(~np.isnan(row))
        gain = np.linalg.solve(covariance[:, k[:, None], k], covariance[:, k])
        centres = (mean + ((row[k] - mean[:, k])[:, None] @ gain)[:, 0]) * np.sign(posterior.scales)
        variances = np.diagonal(covariance - covariance[:, :, k] @ gain, axis1=1, axis2=2)
        for j, name in enumerate(names):
            if j in k:
                assert found[name] == row[j]
                assert np.isnan(found[f"{name}_sd"])
                continue
            assert found[name] == pytest.approx(centres[:, j].mean())
            assert found[f"{name}_sd"] ** 2 == pytest.approx(centres[:, j].var() + variances[:, j].mean())
            law = stats.norm(centres[:, j], np.sqrt(variances[:, j]))
            tails = [law.cdf(found[f"{name}_{end}"]).mean() for end in ("lower", "upper")]
            assert tails == pytest.approx([0.05, 0.95], abs=2e-4)


def test_quantiles_of_point_masses_and_of_two_modes():
    rng = np.random.default_rng(0)
    points = rng.exponential(size=(1001, 1))
    assert describe_mixtures(points, 0 * points, 0.9)[2:4, 0] == pytest.approx(
        np.quantile(points, [0.05, 0.95]), abs=2e-3
    )
    modes = np.repeat([[-50.0], [50.0]], 10, axis=0)
    assert describe_mixtures(modes, 1 + 0 * modes, 0.5)[2:4, 0] == pytest.approx([-50, 50], abs=0.06)
    assert describe_mixtures(0 * modes + 3, 0 * modes, 0.9)[:, 0].tolist() == [3, 0, 3, 3, 0]


@pytest.mark.parametrize("level", [0.5, 0.95, 0.9999])
def test_intervals_near_a_gaussian_and_far_from_it_are_within_the_tolerance(level):
    """The means are skewed, and the sds go with them, so that the expansion's errors do not cancel."""
    skewed, sizes = np.random.default_rng(0).gamma(3, size=(100, 1)) - 3, np.geomspace(1e-3, 0.3, 40)
    means = skewed * np.concatenate([sizes, sizes, 0 * sizes, -sizes])
    sds = np.exp(skewed * np.concatenate([0 * sizes, sizes, sizes, sizes]) / 3)
    _, sd, lower, upper, _ = describe_mixtures(means, sds, level)
    for end, share in ((lower, (1 - level) / 2), (upper, (1 + level) / 2)):
        below, above = (stats.norm.cdf(end + sign * TOLERANCE * sd, means, sds).mean(axis=0) for sign in (-1, 1))
        assert ((below < share) & (share < above)).all()


def test_complete_rows_get_the_same_scores_beside_one_with_a_missing_value(posterior):
    rows = cases.table("mediation", 20)
    alone = predict(posterior, rows[1:]).table
    rows.loc[0, "a1"] = np.nan
    pd.testing.assert_frame_equal(predict(posterior, rows).table[list(alone)][1:], alone, rtol=1e-9)


def test_intervals_and_probabilities_are_calibrated_on_new_ordinal_rows():
    truth = cases.table("ordinal", 800, misfit=0, seed=5)
    table = predict(cases.posterior("ordinal"), truth.assign(a2=np.nan, b3=np.nan), level=0.8).table
    inside = truth["b3"].between(table["b3_lower"], table["b3_upper"]).mean()
    assert abs(inside - 0.8) < Z_LIMIT * np.sqrt(0.16 / 800)
    right = (table["a2"].astype(int) == truth["a2"]).mean()
    assert abs(right - table["a2_probability"].mean()) < Z_LIMIT * np.sqrt(0.25 / 800)
    assert truth["a2"].between(table["a2_lower"].astype(int), table["a2_upper"].astype(int)).mean() > 0.8


def test_rows_in_several_pieces_keep_their_order(posterior, monkeypatch):
    rows = cases.table("missing", 30, seed=2)
    whole = predict(posterior, rows).table
    monkeypatch.setattr(factor_scores, "_VALUES_AT_ONCE", 14_000)
    pd.testing.assert_frame_equal(predict(posterior, rows[::-1]).table[::-1], whole)


def test_an_absent_column_is_predicted_unless_it_is_misspelt(posterior):
    rows = cases.table("mediation", 3)
    result = predict(posterior, rows.drop(columns="a2"))
    assert result.filled == {"a2": 3}
    assert "lacks a2" in result.warnings[0]
    with pytest.raises(InputError, match="no column a2. Rename A2"):
        predict(posterior, rows.rename(columns={"a2": "A2"}))
    with pytest.raises(InputError, match="none of the model's columns"):
        predict(posterior, rows[["x"]])


def test_covariates_and_what_cannot_be_predicted():
    frame = cases.table("mediation", 90).assign(group=list("pqr") * 30)
    regression = gibbs(Model("group -> a1"), frame, 200, seed=1, jobs=1)
    found, draws = predict(regression, pd.DataFrame({"group": ["r", "p", None]})), regression.draws.mean()
    assert found.table["a1"][:2].tolist() == pytest.approx(
        [draws["_INT -> a1"] + draws["group[r] -> a1"], draws["_INT -> a1"]]
    )
    assert found.table.loc[2, ["group[q]", "group[r]"]].tolist() == pytest.approx([1 / 3, 1 / 3], abs=0.02)
    assert not any("as Gaussian" in warning for warning in found.warnings)
    with pytest.raises(InputError, match="nothing to predict"):
        predict(regression)
    with pytest.raises(InputError, match="covariance matrix"):
        predict(gibbs(Model(FACTOR), CovarianceData(frame[["a1", "a2", "a3"]].cov(), 90), 50, seed=1), frame)
