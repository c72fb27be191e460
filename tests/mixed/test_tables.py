"""Mixed graph models take any table, and stop at what is no measurement."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import dmgpy
from dmgpy.errors import InputError

RNG = np.random.default_rng(1)
FRAME = pd.DataFrame(RNG.normal(5, 1, (200, 1)) + RNG.normal(0, 0.7, (200, 3)), columns=["a", "b", "c"])
MODEL = "F -> a\nF -> b\nF -> c"


def with_cells(value, count):
    return FRAME.assign(b=FRAME["b"].mask(FRAME.index < count, value))


def test_a_settled_code_is_a_missing_value_in_any_kind_of_table():
    with pytest.raises(InputError, match="column 'b': -99 looks like a code"):
        dmgpy.fit(MODEL, with_cells(-99, 6))
    expected = dmgpy.fit(MODEL, with_cells(np.nan, 6)).summary()
    for table in (with_cells(-99, 6), pl.DataFrame(with_cells(-99, 6).to_dict("list"))):
        pd.testing.assert_frame_equal(dmgpy.fit(MODEL, table, missing=-99).summary(), expected)


@pytest.mark.parametrize("function", [dmgpy.fit, dmgpy.gibbs, dmgpy.check, dmgpy.prior_predictive])
def test_what_is_no_table_of_rows_is_refused(function):
    for data in (FRAME.cov(), FRAME.to_numpy(), "d.csv"):
        with pytest.raises(InputError):
            function(MODEL, data)


def test_new_rows_have_the_codes_of_the_training_rows_and_are_checked_for_others():
    posterior = dmgpy.gibbs(MODEL, with_cells(-99, 6), 100, seed=1, missing=-99)
    assert dmgpy.predict(posterior, {"a": [5], "b": [-99], "c": [5]}).filled == {"b": 1}
    with pytest.raises(InputError, match="999 looks like a code"):
        dmgpy.predict(posterior, {"a": [5], "b": [999], "c": [5]})


def test_an_outlier_is_named_and_unordered_levels_are_refused():
    assert any("7750 is an outlier" in warning for warning in dmgpy.check(MODEL, with_cells(7750, 1)).warnings)
    unordered = FRAME.assign(c=pd.Categorical(pd.qcut(FRAME["c"], 3, ["low", "mid", "high"]).astype(str)))
    with pytest.raises(InputError, match="Give their order"):
        dmgpy.gibbs(f"{MODEL}\nordinal c", unordered)
