"""`assess`, `effects`, `predict` and `report`."""

import html
import json
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.mixed.analysis import cases

GRAPH = 'x -> F\nF -> a1\nF -> a2\nF -> "=1+1"\n'
COMMANDS = ["assess", "effects", "predict", "report"]


@pytest.fixture
def frame(cli):
    frame = cases.table("missing", 80).rename(columns={"a3": "=1+1"}).assign(id=[f"@{k}" for k in range(80)])
    frame.loc[3, ["x", "a1", "a2", "=1+1"]] = None
    frame.to_csv("d.train", index=False)
    Path("d.graph").write_text(GRAPH)
    assert cli("gibbs", "d", 200, "--seed", 1, "--jobs", 1).status == 0
    return frame


def test_each_command_prints_and_writes(cli, frame):
    assert "Bayesian RMSEA" in cli("assess", "d").out
    assert cli("assess", "d.mcmc", "--json").json == json.loads(Path("d.assess.json").read_text())

    assert re.search(r"x on a2 +indirect", cli("effects", "d").out)
    assert "'=1+1" in pd.read_csv("d.effects.csv")["target"].tolist()
    rows = cli("effects", "d", "--from", "x", "--to", "a1", "--json").json["effects"]
    assert [row["effect"] for row in rows] == ["indirect", "via F", "total"]

    assert "Latents         F\n" in cli("predict", "d", "--keep", "id").out
    training = pd.read_csv("d.predict.csv")
    assert training["row"].tolist() == list(range(1, 81))
    assert training["id"].tolist() == ["'" + own for own in frame["id"]]
    assert "'=1+1_lower" in training
    frame.iloc[::-1, ::-1].to_csv("new.csv", index=False, sep=";", decimal=",")
    rows = cli("predict", "d", "new.csv", "--json", "--out", "other").json["rows"]
    assert [row["F"] for row in rows[::-1]] == pytest.approx(training["F"].tolist())
    Path("gap.csv").write_text("x,a1\n1,2\nNA,NA\n3,4\n")
    gap = cli("predict", "d", "gap.csv", "--json").json
    assert [row["line"] for row in gap["rows"]] == [2, 4]
    assert "match rows by the column `line`" in gap["warnings"][-1]
    assert "replace their own input" in cli("predict", "d", "d.predict.csv").err

    files = cli("report", "d", "--svg", "--json").json["files"]
    assert files[:2] == ["d.html", "d.report.diagram.svg"]
    assert Path(files[1]).read_text() in Path("d.html").read_text()


def test_the_diagram_takes_positions_and_is_written_for_print(cli, frame):
    def diagram(*arguments):
        outcome = cli("report", "d", "--svg", *arguments)
        assert outcome.status == 0, outcome.err
        return Path("d.report.diagram.svg").read_text(), outcome.err

    plain, _ = diagram("--png", "--pdf")
    assert Path("d.report.diagram.png").read_bytes()[1:4] == b"PNG"
    assert Path("d.report.diagram.pdf").read_bytes()[1:4] == b"PDF"
    Path("places.csv").write_text("name;x;y\nx;0;0\nF;0;999\nG;5;5\n")
    Path("places.txt").write_text('dag { x [pos="0,0"] F [pos="0,1"] }')
    moved, warnings = diagram("--positions", "places.csv")
    assert plain != moved == diagram("--positions", "places.txt")[0] and "no diagram has: G" in warnings
    Path("places.csv").write_text("name,left,top\nx,0,0\n")
    assert "columns name, x and y" in cli("report", "d", "--positions", "places.csv").err


def test_a_diagram_shows_loadings_that_are_all_fixed_as_their_values(cli, frame):
    Path("e.graph").write_text("F -> a1 = 1\nF -> a2 = 2\nF -> x = 3\n")
    assert cli("gibbs", "d", 60, "--graph", "e.graph", "--seed", 1, "--jobs", 1).status == 0
    assert cli("report", "d", "--graph", "e.graph", "--svg").status == 0
    assert "<title>F -&gt; a2 2</title>" in Path("e.report.diagram.svg").read_text()


def test_a_changed_input_or_no_run_is_named(cli, frame):
    Path("d.graph").write_text(GRAPH + "a1 <-> a2\n")
    Path("e.graph").write_text(GRAPH)
    for command in COMMANDS:
        changed, unrun = cli(command, "d"), cli(command, "d", "--graph", "e.graph")
        assert (changed.status, unrun.status) == (2, 2)
        assert "d.graph changed since this run" in changed.err
        assert "no finished run" in unrun.err


def test_a_missing_extra_gives_the_install_command(cli, frame, monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    assert 'pip install ".[report]"' in cli("report", "d").err
    assert cli("assess", "d").status == 0


RUNS = {
    "gibbs my.train 60 10 2 --graph other.graph --std-lv --chains 2 --level 0.9": "other.mcmc",
    "gibbs my --graph other.graph --out sub/run 40": "sub/run.mcmc",
    "covariance fit my 50 --ignore x,z --scale trace:2 --alpha alpha2:7 --draws": "my.covariance.mcmc",
    "chain fit my --predictors x,z --responses a1:a3 --no-intercept --prior flat --ess 50": "my.chain.mcmc",
    "learn my --kind homogeneous --ignore b1:z --penalty 2": "my.learn.graph",
}


@pytest.mark.parametrize(("command", "output"), RUNS.items())
def test_the_pages_command_repeats_the_run(cli, monkeypatch, command, output):
    cases.table("mediation", 60).to_csv("my.train", index=False)
    Path("my.graph").write_text("a1 <-> a2\na2 <-> a3")
    Path("other.graph").write_text("F -> a1\nF -> a2\nF -> a3")
    Path("sub").mkdir()
    assert cli(*command.split(), "--jobs", 1).status == 0
    monkeypatch.chdir(Path(output).parent)
    output = Path(Path(output).name)
    name, first = output.name.split(".")[0], output.read_bytes()
    assert cli("report", name).status == 0
    line = re.search("<pre>dmgpy (.*?)</pre>", Path(f"{name}.html").read_text())[1]
    output.unlink()
    assert cli(*shlex.split(html.unescape(line)), "--jobs", 1).status == 0
    assert output.read_bytes() == first


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("covariance fit d --no-draws", ["--names a,b,c,d,e,f,g,h", "--missing none"]),
        ("gibbs d 20 --graph waves.lav", ["--occasions F1,F2 --occasions G1,G2", "--free 'b ~ 1, f ~ 1'"]),
    ],
)
def test_the_pages_command_has_the_options_as_they_were_given(cli, command, options):
    np.savetxt("d.train", np.random.default_rng(1).standard_normal((40, 8)))
    Path("d.graph").write_text("a <-> b")
    Path("waves.lav").write_text("F1 =~ a + b; F2 =~ c + d; G1 =~ e + f; G2 =~ g + h; equal loadings intercepts")
    words = shlex.split(f"{command} --names a,b,c,d,e,f,g,h --jobs 1 {' '.join(options)}")
    assert cli(*words).status == 0
    name = "waves" if "gibbs" in command else "d"
    assert cli("report", name).status == 0
    line = html.unescape(re.search("<pre>dmgpy (.*?)</pre>", Path(f"{name}.html").read_text())[1])
    assert [option for option in options if option not in line] == []


def test_one_page_covers_all_of_a_domains_runs(cli):
    cases.table("mediation", 60).iloc[:, :3].to_csv("d.train", index=False)
    Path("d.graph").write_text("a1 <-> a2")
    for command in ["gibbs d 50", "covariance fit d --no-draws", "covariance fit d --estimator ml"]:
        assert cli(*command.split(), "--jobs", 1).status == 0
    assert cli("chain", "fit", "d", "--predictors", "a1", "--responses", "a2,a3", "--mode-only").status == 0
    assert cli("report", "d", "--json").json["runs"] == ["gibbs", "covariance-estimate", "covariance-ml", "chain-mode"]
    assert cli("report", "d.chain", "--json").json["runs"] == ["chain-mode"]

    Path("d.graph").write_text("a1 <-> a3")
    left = cli("report", "d", "--json").json
    assert left["runs"] == ["chain-mode"]
    assert sum("d.graph changed" in warning for warning in left["warnings"]) == 3
    Path("d.chain.mode.json").write_text("[]")
    assert "damaged" in cli("report", "d", "--only", "chain").err


def test_the_page_has_the_evidence_that_compare_gives(cli, frame, monkeypatch):
    assert cli("gibbs", "d", 1500, "--seed", 1, "--jobs", 1).status == 0
    (model,) = cli("compare", "d", "--json", "--jobs", 1).json["models"]
    assert cli("report", "d").status == 0
    page = Path("d.html").read_text()
    assert f">{model['log_marginal_likelihood']:.3f}<" in page
    assert f">{model['elpd_loo']:.2f}<" in page
    monkeypatch.setattr("dmgpy.report.evidence.MOST_PARAMETERS", 3)
    assert cli("report", "d").status == 0
    assert "gives the marginal likelihood" in Path("d.html").read_text()


def test_a_few_draws_are_not_passed_off_as_certainty(cli, frame):
    assert "nan" not in cli("gibbs", "d", 1, "--seed", 1, "--jobs", 1).out
    for command in ("assess", "effects", "predict"):
        assert "from 1 draw. Keep at least 20" in cli(command, "d").err
    assert cli("report", "d").status == 0
    assert "Not shown: effects cannot be estimated" in Path("d.html").read_text()

    assert cli("gibbs", "d", 25, "--seed", 1, "--jobs", 1).status == 0
    for command in ("assess", "effects", "predict"):
        assert "effective draws" in cli(command, "d", "--json").json["warnings"][-1]
    prior = cli("prior", "d", "--draws", 50, "--jobs", 1)
    assert "Power scaling" not in prior.out
    assert "at least 64 draws" in prior.err


def test_a_definition_with_no_value_is_called_undefined(cli, frame):
    Path("d.graph").write_text(GRAPH.replace("x -> F", "x -> F = p") + "big := 1 / (p - p)\nbad := log(0 - p^2)\n")
    out = cli("gibbs", "d", 30, "--seed", 1, "--jobs", 1).out
    assert re.search(r"big +undefined\n +bad +undefined", out)
