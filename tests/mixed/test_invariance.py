import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dmgpy
from dmgpy import CovarianceData, InputError, Model
from dmgpy.mixed.invariance.runs import Runs
from dmgpy.mixed.invariance.steps import Steps
from dmgpy.sampling.chains import RunLength

ONE = "f =~ a + b + c + d + e"


def rows(groups=2, n=600, loading=0.0, intercept=0.0):
    """Each group's latent is 0.5 higher. In the last, the marker's loading and the intercept of b differ."""
    rng, parts = np.random.default_rng(0), []
    for g in range(groups):
        last, latent = g == groups - 1, rng.normal(0.5 * g, 1 + 0.1 * g, (n, 1))
        items = latent * (0.7 - last * loading * np.eye(5)[0]) + last * intercept * np.eye(5)[1]
        parts.append(pd.DataFrame(items + rng.normal(0, 0.7, (n, 5)), columns=list("abcde")).assign(g=f"G{g}"))
    return pd.concat(parts, ignore_index=True)


def loosened(model, data):
    runs = Runs(Steps(model, data, None), RunLength(1000, chains=2), seed=1)
    parameters, steps = runs.loosen()
    return parameters[parameters["probability"] > 0.75], runs, steps[-1]


def test_the_schools_are_metric_but_for_two_intercepts(cli):
    cli("example", "abilities")
    outcome = cli("invariance", "abilities", "--group", "school", "--seed", 1, "--json")
    found = outcome.json
    assert [step["name"] for step in found["steps"]] == ["configural", "metric", "scalar", "strict"]
    assert (found["supported"], found["differing"]) == ("metric", ["_INT -> x3", "_INT -> x7"])
    configural, metric, scalar, _ = (step["log_marginal_likelihood"] for step in found["steps"])
    assert max(configural, scalar) + 3 < metric < found["partial"][0]["log_marginal_likelihood"] - 3
    # lavaan's partial scalar model has 0.576 / sqrt(0.870) for textual.
    assert found["latent_means"][1]["mean"] == pytest.approx(0.617, abs=0.03)
    assert "rests on x8, x9 alone" in found["conclusions"][2]
    assert "textual, Grant-White" in Path("abilities.invariance.svg").read_text("utf-8")
    advised = shlex.split(outcome.err.partition("dmgpy gibbs")[2].splitlines()[0])
    assert cli("fit", *advised, "--json").json["chisq"] == pytest.approx(129.422, abs=1e-3)


def test_a_marker_that_differs_is_named_and_does_not_bias_the_means():
    named, runs, final = loosened(Model(ONE, group="g"), rows(3, loading=0.4, intercept=0.4))
    assert list(named.index) == ["f -> a", "_INT -> b"]
    assert (named["lowest"].iloc[0], named["highest"].iloc[1]) == ("G2", "G2")
    assert ((named["lower"] < 0.42) & (named["upper"] > 0.38)).all()
    np.testing.assert_allclose(runs.measurement(final).latent_means()["mean"], np.array([0.5, 1]) / 1.1, atol=0.12)


def test_nothing_is_named_where_nothing_differs_or_the_user_has_freed_it():
    assert loosened(Model(ONE, group="g", free="b ~ 1"), rows(4, intercept=0.5))[0].empty


def test_occasions():
    rng = np.random.default_rng(0)
    latents, lasting = rng.multivariate_normal([0, 0.5], [[1, 0.6], [0.6, 1]], 500), rng.normal(0, 0.4, (500, 4))
    waves = [0.7 * latents[:, [t]] + lasting + rng.normal(0, 0.6, (500, 4)) + [0.4 * t, 0, 0, 0] for t in (0, 1)]
    frame = pd.DataFrame(np.hstack(waves), columns=[f"{item}{t}" for t in (1, 2) for item in "abcd"])
    text = "F1 =~ a1 + b1 + c1 + d1\nF2 =~ a2 + b2 + c2 + d2\n"
    assert list(loosened(Model(text, occasions="F1,F2"), frame)[0].index) == ["_INT -> a1"]
    by_hand = "F1 =~ a1 + p*b1 + q*c1 + r*d1\nF2 =~ a2 + p*b2 + q*c2 + r*d2\nF2 ~ 1\n"
    by_hand += "".join(f"{item}1 ~~ {item}2\n{item}1 + {item}2 ~ i{item}*1\n" for item in "abcd")
    ours = dmgpy.fit(Model(text, occasions=["F1", "F2"], equal="loadings,intercepts"), frame)
    assert (ours.chisq, ours.df) == (pytest.approx(dmgpy.fit(by_hand, frame).chisq), 21)


def ordinal(frame, cuts=(-1, -0.3, 0.3, 0.9, 1.6)):
    return frame.assign(**{item: np.digitize(frame[item], cuts) for item in "abcde"})


def test_ordinal_items_show_a_threshold_and_an_intercept_that_differ():
    values = rows(intercept=0.5)
    frame = ordinal(values)
    frame.loc[(frame.g == "G1") & values.c.between(0.3, 0.75), "c"] = 2
    assert list(loosened(Model(ONE, group="g", ordinal="a:e"), frame)[0].index) == ["c | t3", "_INT -> b"]


@pytest.mark.parametrize(
    ("cuts", "expected"),
    [
        ([0], {"configural": 10, "metric": 14, "scalar": 18}),
        ([0, 1], {"configural": 10, "metric": 14, "scalar": 18, "strict": 23}),
        ([-1, 0, 1], {"configural": 10, "thresholds": 15, "metric": 19, "scalar": 23, "strict": 28}),
    ],
)
def test_the_ordinal_ladder_is_identified_at_every_step(cuts, expected):
    steps = Steps(Model(ONE, group="g", ordinal="a:e"), ordinal(rows(n=100), cuts), None)
    found = {step.name: steps.problem(step).identification for step in steps.ladder}
    assert {name: (each.df, each.names) for name, each in found.items()} == {k: (df, []) for k, df in expected.items()}


def test_an_empty_level_fits_with_equal_thresholds():
    frame = ordinal(rows(n=100))
    frame.loc[(frame.g == "G0") & (frame.a == 5), "a"] = 4
    steps = Steps(Model(ONE, group="g", ordinal="a:e"), frame, None)
    assert steps.ladder[0].name == "thresholds" and "no row of the group G0 has a at the level 5" in steps.warnings[0]
    draws = dmgpy.gibbs(Model(ONE, group="g", ordinal="a:e", equal="thresholds,loadings"), frame, 100, seed=1).draws
    assert (draws["a | t5 @ G0"] == draws["a | t5 @ G1"]).all() and draws["a | t5 @ G0"].std() > 0


def test_matrices_with_no_means_stop_at_the_loadings():
    matrices = {g: CovarianceData(part[list("abcde")].cov(), len(part)) for g, part in rows().groupby("g")}
    result = dmgpy.invariance(ONE, matrices, seed=1)
    assert (list(result.steps.index), result.supported) == (["configural", "metric"], "metric")
    assert result.means.empty and "give it no mean" in result.to_text()


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (ONE, {}, "no groups or occasions"),
        ("a ~ b", {"group": "g"}, "no latent"),
        ("f =~ a + b + c\nh =~ d + e", {"occasions": "f,h"}, "f has 3, h has 2"),
        (ONE, {"occasions": "f,k"}, "k is given as an occasion"),
    ],
)
def test_bad_input_gets_its_cause(model, options, cause):
    with pytest.raises(InputError, match=cause):
        dmgpy.invariance(model, rows(n=30), **options)


def test_loadings_that_labels_tie_are_not_found_to_differ():
    text = "f =~ NA*a + p*a + q*b + r*c\np + q + r == 3"
    found = dmgpy.invariance(text, rows(n=100), group="g", ess=100, seed=1, jobs=1)
    assert found.supported == "strict" and np.isnan(found.steps.loc["metric", "log_bayes_factor"])
    assert "labels make f -> a, f -> b, f -> c equal at every step" in found.warnings[0]


def test_a_wiggle_needs_a_latents_predictor_near_its_origin():
    frame = rows(n=50).assign(year=np.random.default_rng(0).normal(2000, 5, 100))
    model = Model(f"{ONE}\nf ~ year", group="g", equal="loadings,intercepts", wiggle=0.1)
    with pytest.raises(InputError, match="the mean of year is over 4 standard deviations from 0"):
        dmgpy.gibbs(model, frame)
    assert dmgpy.fit(model, frame.assign(year=frame.year - 2000), method="map").converged
