"""`ordinal="all"`, which is lavaan's `ordered = TRUE`."""

import numpy as np
import pandas as pd
import pytest

from dmgpy import InputError, Model, check
from dmgpy.mixed.problem import build_problem

TABLE = pd.DataFrame(np.random.default_rng(0).integers(1, 4, (60, 6)), columns=[*"abcmx", "unused"])
TEXT = "F =~ a + b + c\nF ~ m\nm ~ x"


def ordinal(text, table=TABLE, listed="all", **options):
    specification = build_problem(Model(text, ordinal=listed, **options), table).specification
    return list(specification.ordinal)


def test_it_is_every_column_of_the_model_but_the_exogenous_predictors():
    assert ordinal(TEXT) == [*"abcm"]
    assert ordinal("a ~~ b") == [*"ab"]
    assert ordinal("a <-> b", TABLE[[*"abc"]]) == [*"abc"]
    assert ordinal(TEXT, TABLE.assign(x=np.where(TABLE["x"] > 1, "yes", "no"))) == [*"abcm"]


def test_it_needs_no_data():
    assert list(check(Model(TEXT, ordinal="all")).specification.ordinal) == [*"abcm"]


def test_it_holds_in_each_group_and_spares_the_grouping_column():
    found = ordinal("F =~ a + b + c", TABLE.assign(unused=[1, 2] * 30), group="unused")
    assert found == [f"{name} @ {group}" for group in "12" for name in "abc"]


def test_a_column_called_all_is_not_misread():
    table, text = TABLE.rename(columns={"a": "all"}), "F =~ all + b + c"
    with pytest.raises(InputError, match="also the name of a column.*all:all"):
        ordinal(text, table)
    assert ordinal(text, table, "all:all") == ordinal(text, table, ["all"]) == ["all"]
