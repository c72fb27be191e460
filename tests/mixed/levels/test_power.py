"""`power` over numbers of clusters and their sizes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import dmgpy
from dmgpy import InputError
from tests.harness import Z_LIMIT
from tests.mixed.levels.cases import DATA, FACTORS, model

TRIAL = "level: 1\ny ~~ y\nlevel: 2\ny ~ w"
TRUTH = "level: 1\ny ~~ 0.8*y\nlevel: 2\ny ~ 0.15*w\ny ~~ 0.2*y\nw ~~ 1*w"
SLOPE = "w -> y @ between"


def test_the_spread_and_the_power_are_those_of_a_regression_on_the_clusters_means():
    study = dmgpy.power(TRIAL, TRUTH, clusters=80, cluster_size=4, repetitions=100, method="ml", seed=1, jobs=1)
    row, sd = study.summary().loc[80, 4, SLOPE], np.sqrt((0.2 + 0.8 / 4) / (80 - 3))
    assert row["sd"] == pytest.approx(sd, rel=3 / np.sqrt(200)) and abs(row["bias"]) < 3 * row["bias_mcse"]
    assert abs(row["power"] - norm.cdf(0.15 / sd - 1.96)) < 3 * row["power_mcse"]


def test_the_true_values_are_in_the_models_units_and_origins():
    truth = "level: 1\nfw =~ 2*y1 + 1*y2 + 3*y3\nfw ~ 0.5*x\nx ~ 4*1\ny1 ~ 7*1\nfw ~~ 1*fw\nx ~~ 1*x\n{0}"
    truth += "level: 2\nfb =~ 0.5*y1 + 1*y2 + 1*y3\nfb ~ 1*w\nfb ~~ 2*fb\nw ~~ 1*w\n{0}"
    truth = truth.format("y1 ~~ 1*y1\ny2 ~~ 1*y2\ny3 ~~ 1*y3\n")
    study = dmgpy.power(FACTORS, truth, clusters=5, cluster_size="2-6", repetitions=1, method="ml", seed=1)
    found = dmgpy.fit(model(FACTORS), study.simulate(5000)).summary().loc[study.names]
    errors = found["estimate"] - study.summary().loc[5, "2-6"]["truth"]
    assert (errors.abs() < Z_LIMIT * found["se"]).all() and not study.truth.violations


def test_a_fit_lends_its_clusters_sizes_and_its_covariates():
    frame = DATA.assign(w=np.where(DATA.w > 1, "treated", "control"))
    fit = dmgpy.fit(model(FACTORS), frame)
    table = dmgpy.power(model(FACTORS), fit, clusters=60, repetitions=1, method="ml", seed=1).simulate()
    assert sorted(table.groupby("cluster").size()) == sorted(frame.groupby("cluster").size())
    assert set(table["w"]) == {"treated", "control"} and set(table["x"]) <= set(frame["x"])


def test_a_cluster_level_value_is_missing_in_its_whole_cluster():
    study = dmgpy.power(
        TRIAL, TRUTH, clusters=500, cluster_size=4, repetitions=1, method="ml", missing_rate=0.3, seed=1
    )
    shares = study.simulate().set_index("cluster").isna().groupby("cluster").mean()
    assert set(shares["w"]) == {0, 1} and shares["y"].nunique() == 5
    assert shares.mean().to_numpy() == pytest.approx(0.3, abs=0.07)


def test_the_command_crosses_clusters_with_sizes_and_finds_their_number(cli):
    Path("trial.lav").write_text(TRIAL)
    Path("truth.lav").write_text(TRUTH.replace("0.15", "0.3"))
    common = ("power", "trial", "--truth", "truth.lav", "--seed", 1, "--jobs", 1, "--json")
    results = cli(*common, "--clusters", "20,10", "--cluster-size", "3-5,2", "--repetitions", 1, "--table").json[
        "results"
    ]
    designs = [(result["clusters"], result["cluster_size"], result["n"]) for result in results]
    assert designs == [(10, 2, 20), (20, 2, 40), (10, "3-5", 40), (20, "3-5", 80)]
    assert "size 3-5" in Path("trial.power.svg").read_text() and len(pd.read_csv("trial.simulated.csv")) == 20
    reach = cli(
        *common, "--cluster-size", 4, "--reach", 0.8, "--for", SLOPE, "--repetitions", 20, "--method", "ml"
    ).json["reach"]
    assert reach["unit"] == "clusters" and abs(reach["n"] - 0.4 * (2.8 / 0.3) ** 2) < 3 * reach["n_mcse"]


@pytest.mark.parametrize(
    ("text", "truth", "options", "cause"),
    [
        (TRIAL, TRUTH, {"n": 100}, "a number of rows does not say"),
        (TRIAL, TRUTH, {"clusters": 30}, "the size of the clusters is not given"),
        (TRIAL, TRUTH, {"cluster_size": 5}, "the number of the clusters is not given"),
        (TRIAL, TRUTH, {"clusters": 4, "cluster_size": 5}, "number of clusters"),
        (TRIAL, TRUTH, {"clusters": 30, "cluster_size": 1}, "largest cluster"),
        (TRIAL, TRUTH, {"clusters": 30, "cluster_size": "many"}, "cannot be read"),
        (TRIAL, TRUTH, {"cluster_size": [5, 10], "reach": 0.8, "for_": SLOPE}, "for one cluster size"),
        ("y ~ w", TRUTH, {"n": 100}, "the population has two levels"),
        (TRIAL, "y ~ 1*w\ny ~~ 1*y\nw ~~ 1*w", {"n": 100}, "the model has two levels, and the population"),
        ("y ~ w", "y ~ 1*w\ny ~~ 1*y\nw ~~ 1*w", {"clusters": 30}, "the model has one level"),
    ],
)
def test_a_bad_design_gets_its_cause(text, truth, options, cause):
    with pytest.raises(InputError, match=cause):
        dmgpy.power(text, truth, **options)
