import html
import json
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

from dmgpy.files.domain import Domain
from dmgpy.files.models import read_problem
from dmgpy.files.options import Options
from dmgpy.files.tables import read_covariance

NAMES = ["my age", "<b>#1", "variables", "alone"]


@pytest.fixture
def study(cli):
    rows = np.random.default_rng(0).standard_normal((200, 4))
    rows[:, 1] += rows[:, 0] + rows[:, 2]
    table = pd.DataFrame(rows, columns=NAMES)
    table.assign(site="north").to_csv("study.train", index=False)
    return table


def model_for_gibbs():
    problem = read_problem(Domain.find("study", Options(graph="study.learn.graph")))[0]
    return problem.specification.observed, set(problem.columns)


@pytest.mark.parametrize("kind", ["bidirected", "homogeneous", "mixed"])
def test_the_graph_is_one_that_gibbs_takes(cli, study, kind):
    Path("study.graph").write_text("mine")
    summary = cli("learn", "study", "--kind", kind, "--seed", 1, "--json").json
    assert summary == json.loads(Path("study.learn.json").read_text())
    assert (summary["command"], summary["kind"], summary["skipped"]) == ("learn", kind, ["site"])
    assert [{edge["source"], edge["target"]} - {"<b>#1"} for edge in summary["graph_edges"]] in (
        [{"my age"}, {"variables"}],
        [{"variables"}, {"my age"}],
    )
    assert summary["edges"].keys() == summary["edges_mcse"].keys() >= set(summary["graph"])
    observed, parameters = model_for_gibbs()
    assert observed == NAMES and parameters >= set(summary["graph"])
    assert "&lt;b&gt;#1" in Path("study.learn.svg").read_text() and Path("study.graph").read_text() == "mine"
    shown = cli("learn", "study", "--kind", kind, "--seed", 1)
    assert all(name in shown.out for name in summary["graph"]) and "--graph study.learn.graph" in shown.err
    assert not list(Path().glob("*.bak*"))


def test_an_ignored_column_that_gibbs_would_refuse_stays_out(cli, study):
    study.assign(wave=1).to_csv("study.train", index=False)
    assert cli("learn", "study", "--ignore", "wave").status == 0
    assert model_for_gibbs()[0] == NAMES


def test_an_edited_graph_and_a_fits_summary_are_kept(cli, study):
    cli("learn", "study")
    Path("study.learn.graph").write_text("edited")
    Path("study.learn.summary.json").write_text('{"command": "gibbs"}')
    assert "study.learn.graph.bak" in cli("learn", "study", "-q").err
    assert Path("study.learn.graph.bak").read_text() == "edited"
    assert Path("study.learn.summary.json").read_text() == '{"command": "gibbs"}'
    Path("study.learn.json").write_text("[1]")
    assert "study.learn.json.bak" in cli("learn", "study", "-q").err
    assert Path("study.learn.json.bak").read_text() == "[1]"


def test_knowledge_is_found_and_applied_or_refused(cli, study):
    study.cov().to_csv("study.cov")
    Path("study.knowledge").write_text('require alone <-> "my age"\n')
    summary = cli("learn", "study", "--n", 200, "--fdr", 0.001, "--json").json
    assert len(summary["graph"]) == 3 and summary["edges"]["my age <-> alone"] == 1
    assert {role: entry["file"] for role, entry in summary["inputs"].items()} == {
        "data": "study.cov",
        "knowledge": "study.knowledge",
    }
    before = Path("study.learn.graph").read_text()
    Path("other").write_text("require alone <-> variables\nforbid variables -- alone\n")
    outcome = cli("learn", "study", "--knowledge", "other")
    assert outcome.status == 2 and "other, line 2" in outcome.err and "line 1 `require" in outcome.err
    assert Path("study.learn.graph").read_text() == before


def test_without_the_report_extra_there_is_a_graph_and_no_stale_picture(cli, study, monkeypatch):
    Path("study.learn.svg").write_text("old")
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    outcome = cli("learn", "study")
    assert outcome.status == 0 and ".[report]" in outcome.err
    assert Path("study.learn.graph").exists() and not Path("study.learn.svg").exists()


def test_a_run_that_meets_its_cap_exits_with_3(cli, study, monkeypatch):
    monkeypatch.setattr("dmgpy.learning.averaging.MOST_WORK", 1)
    outcome = cli("learn", "study", "--error", 0.0001)
    assert outcome.status == 3 and "Monte Carlo error" in outcome.err and Path("study.learn.graph").exists()


@pytest.mark.parametrize("kind", ["bidirected", "homogeneous", "mixed"])
def test_held_out_rows_are_scored_under_the_matrix_that_is_written(cli, study, kind):
    (held_out := study[:30] + 0.5).to_csv("study.test", index=False)
    summary = cli("learn", "study", "--kind", kind, "--json").json
    matrix = read_covariance("study.learn.cov", 200).matrix
    exact = multivariate_normal(study.mean(), matrix).logpdf(held_out)
    assert summary["predictive_loglik"] == pytest.approx({"sum": exact.sum(), "mean": exact.mean(), "rows": 30})
    assert cli("check", "study", "--graph", "study.learn.graph", "--data", "study.learn.cov", "--n", 200).status == 0


def test_the_report_has_the_terminals_figures_and_its_note_on_causality(cli, study):
    study[:30].to_csv("study.test", index=False)
    shown = cli("learn", "study", "--kind", "mixed", "--seed", 1).out
    assert cli("report", "study.learn").status == 0
    page = html.unescape(next(Path().glob("study*.html")).read_text("utf-8"))
    figures = re.findall(r"\d+\.\d{2,}", shown)
    assert (
        "1.000" in figures and all(figure in page for figure in figures) and "0.500" not in page.split("<caption>")[1]
    )
    assert "do not read it as causal" in page and "do not read it as causal" in " ".join(shown.split())


def test_wide_data_get_factors_and_no_advice_to_refit(cli):
    rows = np.random.default_rng(0).standard_normal((30, 41))
    pd.DataFrame(rows[:, 1:] + rows[:, :1]).add_prefix("x").to_csv("wide.train", index=False)
    outcome = cli("learn", "wide", "--sweeps", 20, "--seed", 1)
    assert "1 common factor" in outcome.out and "wide.learn.cov" in outcome.err
    assert "gibbs" not in outcome.err and "mixed" not in outcome.err
    assert cli("learn", "wide", "--sweeps", 20, "--factors", 2, "--json").json["loadings"].keys() == {"F1", "F2"}
    assert cli("report", "wide.learn").status == 0
