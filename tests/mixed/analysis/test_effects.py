import numpy as np
import pytest

from dmgpy import InputError, Model, gibbs
from dmgpy.mixed.analysis import effects
from tests.mixed.analysis import cases


@pytest.mark.parametrize(("name", "target"), [("mediation", "G"), ("missing", "G"), ("feedback", "u")])
def test_effects_agree_with_lavaan_at_large_n(name, target):
    table, lavaan = effects(cases.posterior(name)).table, cases.lavaan(name)
    for kind in ("indirect", "total"):
        row, error = table.loc["x", target, kind], lavaan["se"][kind]
        assert row["mean"] == pytest.approx(lavaan["est"][kind], abs=0.15 * error)
        assert row["upper"] - row["lower"] == pytest.approx(3.92 * error, rel=0.1)
        assert row["standardized"] == pytest.approx(lavaan["std.all"][kind], abs=0.001)


def test_effects_equal_the_products_typed_by_hand():
    posterior = cases.posterior("mediation")
    table, summary = effects(posterior, "x", "G", level=0.8).table.loc["x", "G"], posterior.summary(0.8)
    columns = ["mean", "sd", "lower", "upper", "standardized", "standardized_lower", "standardized_upper"]
    assert list(table.index) == ["direct", "indirect", "via F", "total"]
    assert np.allclose(table[columns], summary.loc[["x -> G", "indirect", "indirect", "total"], columns])


def test_paths_add_up_and_a_covariate_stands_for_its_dummies():
    frame = cases.table("mediation", 300).assign(group=list("pqr") * 100)
    graph = "group -> a1\ngroup -> a2\na1 -> a2\na1 -> b1\na2 -> b1\nx -> a1"
    posterior = gibbs(Model(graph, "x -> a1 0 1 true"), frame, 200, seed=1, jobs=1)
    means = effects(posterior, "group", "b1").table["mean"]
    assert list(means.index.unique("source")) == ["group[q]", "group[r]"]
    own = means["group[q]"]["b1"]
    assert list(own.index) == ["indirect", "via a1", "via a2", "via a1 -> a2", "total"]
    assert own.iloc[1:4].sum() == pytest.approx(own["indirect"]) == own["total"]

    none = effects(posterior, "x")
    assert none.table.empty
    assert none.warnings == ["No directed path joins these variables."]
    with pytest.raises(InputError, match="A1 is not a variable of the model. The nearest is a1"):
        effects(posterior, "A1")


def test_feedback_that_does_not_die_out_is_named():
    priors = "u -> v 2 1 true\nv -> u 0.8 1 true"
    posterior = gibbs(Model("cyclic\nx -> u\nu -> v\nv -> u", priors), cases.table("feedback", 100), 100, seed=1)
    result = effects(posterior)
    assert "100% of the draws" in result.warnings[0]
    assert result.table.loc[("u", "v", "total"), "mean"] == pytest.approx(2 / (1 - 1.6))
    assert not effects(cases.posterior("feedback")).warnings
