"""Matching a model to its data: the defaults, the warnings and the refusals."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from dmgpy import InputError, Model
from dmgpy.mixed.problem import build_problem
from tests.mixed import twins

FRAME = twins.noise(["a", "b", "c", "income", "E1"], 30).assign(town=["x", "y", "z"] * 10, one=1.0)
FRAME["total"] = FRAME.a + 2 * FRAME.b
NUMBERS = FRAME[["a", "b", "c", "income"]]
FACTOR = "F -> a\nF -> b\nF -> c\n"


@pytest.mark.parametrize(
    ("graph", "priors", "words"),
    [
        ("a -> b\nb -> c\n\nc -> a", "", ["graph, line 4", "a -> b -> c -> a", "`cyclic`"]),
        ("a -> a", "", ["line 1", "a <-> a"]),
        ("a -> b\nIncome -> b", "", ["line 2", "Write income", "latent Income"]),
        ("a -> b\nincme -> b", "", ["line 2", "Write income"]),
        ("a -> b\nb -> wealth", "", ["line 2", "no observed descendant"]),
        ("a -> b\nlatent c", "", ["line 2", "is a column"]),
        ("a -> b", "b -> a 0 1", ["priors, line 1", "no such edge", "The graph has a -> b"]),
        ("a -> b", "\nA -> b 0 1", ["priors, line 2", "Write a"]),
        ("a -> b", "a <-> b 0.5", ["line 1", "no bi-directed edges connect"]),
        ("a <-> b", "df 1\na <-> b 2", ["line 2", "not positive definite on a, b"]),
        ("a <-> b", "a <-> b 0.5", ["whole diagonal", "a <-> a"]),
        ("a <-> b", "df 1\na <-> a -1", ["line 2"]),
        ("a -> b = 1\na -> b = 2", "", ["line 2", "Keep one"]),
        ("a -> b = k\nc <-> c = k", "", ["line 2", "one kind"]),
        ("a -> b = k\nd := k * j", "", ["line 2", "j is neither a label"]),
        ("a <-> b\nb <-> b = 0", "", ["line 2", "fixed at 0"]),
    ],
)
def test_a_bad_model_is_refused_with_its_place_cause_and_remedy(graph, priors, words):
    with pytest.raises(InputError) as refusal:
        build_problem(Model(graph, priors), NUMBERS)
    assert [word for word in words if word not in str(refusal.value)] == []


@pytest.mark.parametrize(
    ("graph", "words"),
    [
        ("a -> town", ["'town'", "text"]),
        ("one -> a", ["'one'", "constant"]),
        ("F -> a\nF -> b\nF -> c\nF -> total", ["a, b, total are exactly collinear"]),
        ("a -> town\nordinal town", ["ordinal town = x < y < z"]),
        ("a -> town\nordinal town = x < y", ["'z' is not one of the levels"]),
    ],
)
def test_bad_columns_are_named(graph, words):
    with pytest.raises(InputError) as refusal:
        build_problem(graph, FRAME)
    assert [word for word in words if word not in str(refusal.value)] == []


def test_collinear_columns_are_found_among_gaps_and_allowed_when_unjoined():
    gappy = FRAME.assign(a=FRAME.a.mask(FRAME.index < 5))
    with pytest.raises(InputError, match="collinear"):
        build_problem("a -> total\nb -> total", gappy)
    assert build_problem("a -> b\nc -> total", FRAME).specification.observed == ["a", "b", "c", "total"]


def test_which_columns_count():
    frame = FRAME.drop(columns=["one", "total"])
    named = build_problem("F1 -> c\nF1 -> a\nF1 -> b", frame).specification
    assert (named.variables, named.skipped, named.markers) == (
        ["a", "b", "c", "F1"],
        ["income", "E1", "town"],
        {"F1": "c"},
    )
    assert build_problem(Model("a -> b", "df 1"), frame, ignore="E1").specification.observed == [
        "a",
        "b",
        "c",
        "income",
    ]
    assert build_problem(nx.Graph([("a", "b")]), frame).specification.skipped == ["town"]


def test_the_default_prior_follows_the_scales():
    prior = build_problem(Model(FACTOR + "a <-> b\nb <-> c\nincome -> F", "F -> b 4 1 true"), NUMBERS).prior
    s, by_name = NUMBERS.std(), {parameter.name: gaussian for parameter, gaussian in prior.gaussians.items()}
    assert prior.units.scales["F"] == pytest.approx(s.b / 4)
    (direction,), (regression,) = prior.directions, prior.regressions
    assert [p and p.name for p in direction.parameters] == ["F -> a", "F -> c", None]
    assert direction.weights == pytest.approx([1 / 3] * 3)
    assert (regression.variance, regression.child) == (1, direction)
    assert by_name["_INT -> c"].variance == pytest.approx(100 * s.c**2)
    assert "_INT -> F" not in by_name
    assert prior.exponents == {"a": 6, "b": 8, "c": 6}


def test_dmgbayes_defaults_fix_nothing_and_a_loose_scale_is_named():
    problem = build_problem(Model(FACTOR, "df 2"), NUMBERS)
    assert all(parameter.value is None for parameter in problem.specification.parameters)
    assert {(gaussian.mean, gaussian.variance) for gaussian in problem.prior.gaussians.values()} == {(0, 1)}
    assert set(problem.prior.exponents.values()) == {2 + 2 * 5}
    assert "Nothing fixes the scale of the latent F" in problem.warnings[0]


def test_under_df_an_entry_of_u_between_districts_has_no_effect():
    given, plain = (build_problem(Model("a -> b", f"df 3{line}"), NUMBERS).prior for line in ("\na <-> b 1", ""))
    assert list(given.describe()) == list(plain.describe())


def test_a_misspelling_is_only_a_warning_under_dmgbayes_prior():
    assert "but income is" in build_problem(Model("Income -> a", "df 1"), NUMBERS).warnings[0]


def test_ordinal_levels_and_empty_ones():
    frame = NUMBERS.assign(b=[1, 2, 4, 5, np.nan] * 6, c=["low", "high", "high"] * 10, a=[0.5, 10, 20] * 10)
    problem = build_problem(Model(FACTOR + "ordinal c = low < mid < high", ordinal="a:b"), frame)
    assert problem.to_dict()["levels"] == {"a": ["0.5", "10", "20"], "b": ["1", "2", "4", "5"], "c": ["low", "high"]}
    assert [warning[:29] for warning in problem.warnings] == [
        "No row has b at the level 3, ",
        "No row has c at the level mid",
    ]
    assert problem.columns["b | t3"] == "3.T.2"


def test_a_negative_zero_is_the_level_zero():
    assert build_problem("a -> b\nordinal b", NUMBERS.assign(b=[-0.0, 0.0, 1.0] * 10)).to_dict()["levels"] == {
        "b": ["0", "1"]
    }


def test_undeclared_items_empty_rows_and_pairs_never_seen_together():
    frame = pd.DataFrame(
        {"a": [1, 2, 3, np.nan] * 8, "b": [np.nan] * 31 + [0.5], "c": NUMBERS.c[:32].reindex(range(32))}
    )
    frame.loc[3, "b"], frame.loc[7, "c"] = 1.5, np.nan
    problem = build_problem(FACTOR + "a <-> b", frame)
    assert problem.n == 31
    assert all(
        any(words in w for w in problem.warnings) for words in ("left out: 1", "continuous: a.", "both ends of a <-> b")
    )
