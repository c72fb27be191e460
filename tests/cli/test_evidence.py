import json
from pathlib import Path

import pandas as pd
import pytest

from tests.mixed.cases import load

FACTOR = "F -> x4\nF -> x5\nF -> x6\n"


@pytest.fixture
def study(cli):
    load("examples/abilities")[1][["x4", "x5", "x6"]][:60].to_csv("study.train", index=False)
    Path("study.graph").write_text(FACTOR)
    Path("chain.graph").write_text("x4 -> x5\nx5 -> x6\n")
    return cli


def test_score_prints_and_writes_its_figure(cli):
    cli("example", "stress")
    found = cli("score-bidirected", "stress", "--n", 72, "--seed", 1, "--json").json
    assert found["method"] == "bridge sampling"
    assert 0 < found["standard_error"] < 0.02
    assert found == json.loads(Path("stress.score-bidirected.json").read_text())
    shown = cli("score-bidirected", "stress", "--n", 72, "--seed", 1, "--jobs", 1).out
    assert f"{found['log_marginal_likelihood']:.3f} (standard error" in shown
    longer = cli("score-bidirected", "stress", 40_000, "--n", 72, "--seed", 1, "--json").json
    assert longer["standard_error"] < found["standard_error"]


def test_score_refuses_a_directed_edge_by_its_line(study):
    outcome = study("score-bidirected", "study")
    assert outcome.status == 2
    assert "study.graph, line 1: F -> x4 is a directed edge" in outcome.err


def test_compare_samples_once_and_then_reads_back(study):
    first = study("compare", "study", "--graph", "study.graph", "--graph", "chain.graph", "--seed", 1, "--json")
    assert "Sampling study" in first.err
    assert "Sampling chain" in first.err
    log = Path("chain.mcmc").read_bytes()
    again = study("compare", "study", "chain", "--json")
    assert "Sampling" not in again.err
    assert Path("chain.mcmc").read_bytes() == log
    assert [model["domain"] for model in again.json["models"]] == ["study", "chain"]
    for before, after in zip(first.json["models"], again.json["models"], strict=True):
        for key in ("log_marginal_likelihood", "standard_error", "elpd_loo"):
            assert after[key] == pytest.approx(before[key], rel=1e-6)

    Path("chain.graph").write_text("x4 -> x5\nx4 -> x6\n")
    changed = study("compare", "study", "chain")
    assert "Sampling chain: chain.graph changed since this run." in changed.err
    assert "Sampling study" not in changed.err
    assert "log Bayes factor" in changed.out


def test_compare_keeps_a_runs_options_and_never_replaces_a_good_run(study):
    study("gibbs", "study", 1000, "--std-lv", "--seed", 1)
    log = Path("study.mcmc").read_bytes()
    assert "Sampling" not in study("compare", "study").err
    Path("tight.priors").write_text("F -> x5 1 0.01\n")
    other = study("compare", "study", "--priors", "tight.priors", "--seed", 1)
    assert "differs in priors" in other.err
    assert "with 1 given" in other.out
    assert Path("study.mcmc").read_bytes() == log
    Path("tight.priors").rename("study.priors")
    assert "study.priors is new" in study("compare", "study", "--seed", 1).err


def test_compare_refuses_other_columns_before_sampling(study):
    Path("short.graph").write_text("x4 -> x5\n")
    outcome = study("compare", "study", "--graph", "study.graph", "--graph", "short.graph")
    assert outcome.status == 2
    assert "only one has x6" in outcome.err
    assert not list(Path().glob("*.mcmc"))


def test_compare_gives_reasons_in_place_of_figures(study):
    study("gibbs", "study", 50, "--seed", 1)
    (model,) = study("compare", "study", "--json").json["models"]
    assert model["log_marginal_likelihood"] is model["elpd_loo"] is None
    assert "too few" in model["reasons"]["log_marginal_likelihood"]
    assert "No marginal likelihood for study: 50 draws are too few" in study("compare", "study").out


def test_prior_draws_before_a_run_and_scales_after_it(study):
    Path("study.priors").write_text("F -> x5 -2 0.01\nF -> x6 3 0.02\n")
    before = study("prior", "study", "--draws", 500, "--seed", 1)
    assert "What the prior expects" in before.out
    assert "run `dmgpy gibbs` first" in before.err
    assert pd.read_csv("study.prior.csv").shape == (500, 3)
    assert len(pd.read_csv("study.prior.mcmc", sep=r"\s+")) == 500
    Path("study.priors").write_text("F -> x5 0.2 0.01\n")
    study("gibbs", "study", 4000, "--seed", 1)
    assert study("prior", "study", "--json").json["sensitivity"]["F -> x5"]["diagnosis"] == "conflict"
    assert "Power scaling" in study("prior", "study").out


def test_names_stay_text_in_the_simulated_rows(cli):
    Path("odd.train").write_text("=1+1,b\n1,2\n2,1\n4,5\n")
    Path("odd.graph").write_text('"=1+1" -> b\n')
    assert cli("prior", "odd", "--draws", 5).status == 0
    assert not Path("odd.prior.csv").read_text().startswith("=")
