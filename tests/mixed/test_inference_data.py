"""`to_arviz`."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from dmgpy import Model, cross_validate, gibbs
from dmgpy.mixed import inference_data
from tests.mixed.cases import example_posterior


@cache
def frame():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"site": rng.choice(["north", "south"], 150), "row": rng.normal(size=150)})
    table["y/x"] = (table.row + 10 * (table.site == "north") + rng.normal(size=150)).where(table.index % 10 > 0)
    return table.assign(u=np.digitize(table.row + rng.normal(size=150), [0, 1]))


@cache
def grouped():
    return gibbs(Model('row -> "y/x"', group="site"), frame(), 250, chains=4, seed=1)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_finds_the_same_loo():
    import arviz

    loo = arviz.loo(grouped().to_arviz())
    assert (loo.elpd_loo if arviz.__version__.startswith("0.") else loo.elpd) == pytest.approx(
        cross_validate(grouped()).loo.total, abs=0.02
    )


def test_rows_keep_their_order_and_their_groups():
    data, seen = grouped().to_arviz(), frame().dropna()
    assert list(data.constant_data["site"].values) == list(frame().site)
    assert list(data.observed_data["y∕x"].values) == list(seen["y/x"])
    assert list(data.observed_data["row_"].values) == list(frame().row)
    replicated = data.posterior_predictive["y∕x"].mean(["chain", "draw"])
    np.testing.assert_allclose(replicated, seen.groupby("site")["y/x"].transform("mean"), atol=0.4)
    held_out = grouped().predictive_loglik(frame()).rows
    np.testing.assert_allclose(np.log(np.exp(data.log_likelihood["rows"]).mean(["chain", "draw"])), held_out)


def test_ordinal_columns_are_replicated_as_levels():
    data = gibbs(Model("row -> u", ordinal="u"), frame(), 200, seed=1).to_arviz()
    shares = np.bincount(data.posterior_predictive["u"].values.ravel()) / (200 * 150)
    np.testing.assert_allclose(shares, np.bincount(data.observed_data["u"].values) / 150, atol=0.03)


def test_many_rows_get_fewer_draws(monkeypatch):
    monkeypatch.setattr(inference_data, "MOST_VALUES", 150 * 4 * 50)
    data = grouped().to_arviz()
    assert [data[group].sizes["draw"] for group in ("posterior", "log_likelihood", "posterior_predictive")] == [
        250,
        50,
        25,
    ]
    monkeypatch.setattr(inference_data, "MOST_VALUES", 150 * 4 * 10)
    with pytest.warns(UserWarning, match=r"log_likelihood is left out.*draws=25"):
        assert not hasattr(grouped().to_arviz(), "log_likelihood")
    assert grouped().to_arviz(draws=25).log_likelihood.sizes["draw"] == 25


def test_a_matrix_has_only_its_posterior():
    data = example_posterior("aspirations").to_arviz()
    assert hasattr(data, "posterior") and not hasattr(data, "observed_data")
