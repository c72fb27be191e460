"""Ranked columns in `learn`."""

import numpy as np
import pandas as pd
import pytest

import dmgpy
from dmgpy import InputError, Model
from dmgpy.learning.imputation import Imputation
from dmgpy.learning.inputs import standardize

KINDS = ["bidirected", "homogeneous", "mixed"]


def two_pairs(n):
    """a and b correlate 0.6, and c and d -0.5."""
    a, c, first, second = np.random.default_rng(0).normal(size=(4, n))
    return pd.DataFrame({"a": a, "b": 0.6 * a + 0.8 * first, "c": c, "d": -0.5 * c + np.sqrt(0.75) * second})


def learn(table, kind="bidirected", **options):
    length = {"sweeps": 400, "chains": 2} if kind == "bidirected" else {}
    return dmgpy.learn(table, kind, seed=1, jobs=1, **length, **options)


@pytest.mark.parametrize("kind", KINDS)
def test_the_copulas_graph_and_correlations_are_found(kind):
    z = two_pairs(800)
    table = z.assign(b=np.exp(z.b).mask(z.a > 0.5), c=z.c.clip(0.3) ** 2, d=np.exp(z.d) // 1)
    found = learn(table, kind, ranks="b:d")
    assert {frozenset(pair) for pair in found.chosen[["source", "target"]].to_numpy()} == set(
        map(frozenset, ["ab", "cd"])
    )
    # Normal scores would give 0.47 and -0.3.
    assert found.covariance.to_numpy() == pytest.approx(z.corr().to_numpy(), abs=0.08)
    assert dmgpy.check(Model(found.text), table).specification.ranked == list("bcd")
    assert "only their order counts" in found.to_text() and "Score" not in found.to_text()


@pytest.mark.parametrize(("kind", "options"), [(kind, {}) for kind in KINDS] + [("bidirected", {"factors": 1})])
def test_an_increasing_transform_changes_nothing(kind, options):
    table = two_pairs(50).round(1)
    first, second = (learn(each, kind, ranks="all", **options) for each in (table, np.exp(9 * table)))
    assert first.to_dict() == second.to_dict()


def test_floors_of_zeros_give_no_false_edges():
    tables = (pd.DataFrame((np.random.default_rng(seed).normal(size=(200, 8)) - 1).clip(0)) for seed in range(8))
    assert sum(len(learn(table.add_prefix("x"), "mixed", ranks="all", restarts=1).chosen) for table in tables) <= 1


def test_underlying_values_stay_standardised_in_a_long_chain():
    table = (two_pairs(30) - 1).clip(0)
    imputation, rng = Imputation(standardize(table, [], 4, set(), "all")), np.random.default_rng(0)
    for _ in range(300):
        imputation.redraw(np.eye(4), rng)
    np.testing.assert_allclose(imputation.rows.values.mean(axis=0), 0, atol=1e-9)
    np.testing.assert_allclose(imputation.rows.values.std(axis=0, ddof=1), 1)


def test_held_out_rows_are_not_scored():
    found = learn(two_pairs(30), "homogeneous", ranks="a", test=two_pairs(10))
    assert found.predictive_loglik is None and "not scored" in found.warnings[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"ranks": "z"}, "no column z"),
        ({"ranks": "text"}, "holds text"),
        ({"ranks": "a", "ignore": "a"}, "both ranked and ignored"),
        ({"ranks": "all", "knowledge": "intervene a when text = u"}, "pooled from several interventions"),
    ],
)
def test_bad_input_gets_its_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        learn(two_pairs(30).assign(text=list("uvw") * 10), "mixed", **options)


def test_a_covariance_matrix_has_no_ranks():
    with pytest.raises(InputError, match="cannot be ranked in a covariance matrix"):
        learn(dmgpy.CovarianceData(two_pairs(30).cov(), 30), ranks="all")
