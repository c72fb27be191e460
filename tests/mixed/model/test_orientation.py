"""The standardised solution does not depend on the marker."""

import numpy as np
import pandas as pd
import pytest

from dmgpy import Model, effects, gibbs, predict


def table(n=300):
    rng = np.random.default_rng(3)
    f, g = rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], n).T
    items = {
        name: 0.85 * latent + 0.53 * rng.standard_normal(n)
        for name, latent in zip("abcde", [f, f, f, g, g], strict=True)
    }
    return pd.DataFrame(items | {"z": rng.standard_normal(n)})


@pytest.mark.parametrize(("ordinal", "link"), [("", "G ~ F"), ("zabc", "G ~~ F")])
def test_a_noise_item_as_the_marker_changes_nothing(ordinal, link):
    frame = table()
    frame[list(ordinal)] = np.digitize(frame[list(ordinal)], [-0.5, 0.5])
    weak, strong = (
        gibbs(Model.from_lavaan(f"F =~ {items}\nG =~ d + e\n{link}", ordinal=list(ordinal)), frame, 3000, seed=1)
        for items in ("z + a + b + c", "a + z + b + c")
    )
    assert 0.05 < (weak.draws["F -> a"] < 0).mean() < 0.95
    columns = ["standardized", "standardized_lower", "standardized_upper"]
    found, expected = (run.summary()[columns].filter(regex="^[FG]", axis=0).sort_index() for run in (weak, strong))
    np.testing.assert_allclose(found, expected, atol=0.03)
    assert found.loc["F -> b", "standardized"] == pytest.approx(0.85, abs=0.06)
    total = effects(weak).table.loc[("F", "b", "total"), columns]
    np.testing.assert_allclose(total, found.loc["F -> b"])
    scores, reference = (predict(run, frame.head(20), plausible=1).table for run in (weak, strong))
    assert np.corrcoef(scores["F"], reference["F"])[0, 1] > 0.99
    np.testing.assert_allclose(scores["G"], reference["G"], atol=0.05)
    assert np.mean(np.abs(scores["F"]) / scores["F_sd"]) > 0.6


def test_a_strong_marker_keeps_its_sign_against_the_other_items():
    frame = table()
    summary = gibbs("F -> a\nF -> b\nF -> c", frame.assign(a=-frame.a), 300, seed=1).summary()
    assert np.sign(summary.loc[["F -> a", "F -> b", "F -> c"], "standardized"]).tolist() == [1, -1, -1]


def test_a_prior_on_the_loadings_decides_the_sign_against_a_reversed_first_item():
    rng = np.random.default_rng(0)
    values = rng.standard_normal((300, 1)) * [-0.7, 0.7, 0.7, 0.7, 0.7] + 0.7 * rng.standard_normal((300, 5))
    model = Model.from_lavaan("f =~ a + b + c + d + e", "loadings normal(0.7, 0.4)", std_lv=True)
    posterior = gibbs(model, pd.DataFrame(values, columns=list("abcde")), seed=1)
    assert posterior.converged
    assert posterior.draws["f -> a"].max() < 0 < posterior.draws["f -> b"].min()
