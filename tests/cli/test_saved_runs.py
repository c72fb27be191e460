"""A saved run answers only for its files, and no command loses a run or an edited file."""

import os
import shutil
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dmgpy
from dmgpy.arguments import flag
from dmgpy.files.options import Options
from dmgpy.sampling.cluster import ClusterError
from tests.chain.cases import EXAMPLES

GRAPH = "F -> x1\nF -> x2\nF -> x3\n"
READERS = ["assess", "effects", "predict", "report"]
CHAIN_FIT = "chain fit pilot --predictors fibre:protein --responses bact:rum --seed 1 --ess 100"
DESIGN = "chain design --from-fit pilot --runs 8 --bounds 0 1 --repetitions 0 --starts 1 --out next"


def table(rows, seed=1):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(rows, 1)) + 0.5 * rng.normal(size=(rows, 3)), columns=["x1", "x2", "x3"])


@pytest.fixture
def run(cli):
    """Runs a command line, among the tables a (50 rows) and b (60 rows), and the models m and a."""
    table(50).to_csv("a.train", index=False)
    table(60).to_csv("b.train", index=False)
    Path("m.graph").write_text(GRAPH)
    Path("a.graph").write_text(GRAPH)
    return lambda line: cli(*line.split())


def rows_predicted(run, arguments):
    return len(run(f"predict {arguments} --json").json["rows"])


def test_two_tables_with_one_model_each_keep_their_run(run):
    run("gibbs a 30 --graph m.graph")
    run("predict a --graph m.graph")
    assert "is kept at m.run-a" in run("gibbs b 40 --graph m.graph").err
    assert (len(pd.read_csv("m.run-a.predict.csv")), Path("m.predict.csv").exists()) == (50, False)
    assert [rows_predicted(run, f"{name} --graph m.graph") for name in "ab"] == [50, 60]
    assert [len(dmgpy.read_mcmc(name, graph="m.graph")) for name in "ab"] == [30, 40]
    assert [len(dmgpy.load_posterior(name, graph="m.graph").values) for name in "ab"] == [30, 40]
    assert "Sampling" not in run("compare a --graph m.graph").err
    assert run("report a --graph m.graph --json").json["files"] == ["m.run-a.html"]

    run("gibbs a 35 --graph m.graph")
    assert sorted(path.name for path in Path().glob("*.mcmc")) == ["m.mcmc", "m.run-b.mcmc"]
    assert [len(dmgpy.read_mcmc(name, graph="m.graph")) for name in "ab"] == [35, 40]


def test_a_domain_keeps_its_run_when_another_table_borrows_its_model(run):
    run("gibbs a 30")
    run("gibbs b 30 --graph a.graph")
    assert [rows_predicted(run, name) for name in ("a", "b --graph a.graph", "a.mcmc")] == [50, 60, 60]


def test_a_run_stands_for_the_files_that_it_was_given(run):
    run("gibbs a 30")
    run("gibbs a 30 --data b.train")
    assert [rows_predicted(run, name) for name in ("a", "a --data b.train", "a.train")] == [60, 60, 50]
    assert "from the run of b.train and a.graph" in run("effects a").err


@pytest.mark.parametrize(
    ("change", "name", "cause"),
    [
        (lambda: Path("a.lav").write_text("x1 ~ x2 + x3"), "a.lav", "is of a.train and a.graph, not of a.lav"),
        (lambda: Path("a.priors").write_text("F -> x2 0 1"), "a", "a.priors is new since this run"),
        (lambda: table(50, seed=2).to_csv("a.train", index=False), "a", "a.train changed since this run"),
        (lambda: Path("a.train").rename("a.csv"), "a", "this run read a.train, which is gone"),
    ],
)
def test_every_reader_refuses_a_run_of_other_files(run, change, name, cause):
    run("gibbs a 30")
    change()
    for command in READERS:
        outcome = run(f"{command} {name}")
        assert outcome.status == 2 and cause in outcome.err
    for read in (dmgpy.load_posterior, dmgpy.read_mcmc):
        with pytest.raises(dmgpy.InputError, match=cause):
            read(name)
    assert len(dmgpy.read_mcmc("a.mcmc")) == 30
    assert cause in run(f"prior {name} --draws 10").err
    assert cause in run(f"compare {name} --ess 10").err


def test_options_that_differ_from_the_runs_are_refused(run):
    run("gibbs a 30 --std-lv --missing -99,999")
    assert run("effects a --std-lv --missing -99,999").status == 0
    assert "differs in --missing, --ordinal" in run("effects a --missing 9 --ordinal x1").err


def test_a_log_and_its_summary_alone_still_give_the_draws(run):
    run("gibbs a 30")
    Path("a.train").rename("moved.csv")
    assert len(dmgpy.read_mcmc("a")) == 30
    assert "a.train, which is gone" in run("effects a").err
    assert rows_predicted(run, "a --data moved.csv") == 50


def test_a_page_drops_the_score_of_a_test_file_that_changed(run):
    table(5).to_csv("a.test", index=False)
    run("gibbs a 30")
    table(6).to_csv("a.test", index=False)
    assert "a.test changed since this run" in run("report a").err


def test_a_design_needs_a_current_pilot_and_keeps_a_filled_in_sheet(run):
    shutil.copy(EXAMPLES / "pilot.train", ".")
    assert [run(line).status for line in (CHAIN_FIT, DESIGN)] == [0, 0]
    pd.read_csv("next.design.csv").assign(bact=1.5).to_csv("next.design.csv", index=False)
    prior = Path("next.design.direct-effects.csv").read_bytes()
    assert "is kept as next.design.csv.bak" in run(DESIGN).err
    assert pd.read_csv("next.design.csv.bak")["bact"].tolist() == [1.5] * 8
    assert Path("next.design.direct-effects.csv.bak").read_bytes() == prior

    Path("pilot.train").write_text("".join(Path("pilot.train").read_text().splitlines(True)[:-1]))
    for line in (DESIGN, "chain bound --from-fit pilot.chain --runs 8"):
        assert "pilot.train changed since this run. Run `dmgpy chain fit` again" in run(line).err


@pytest.mark.parametrize(
    ("line", "output"),
    [
        ("gibbs a 30", "a.summary.json"),
        ("fit a", "a.fit.json"),
        ("effects a", "a.effects.csv"),
        ("prior a --draws 10", "a.prior.mcmc"),
        ("report a --svg", "a.html"),
        ("learn a --sweeps 20", "a.learn.svg"),
    ],
)
def test_an_edited_output_is_kept(run, line, output):
    run("gibbs a 30")
    run(line)
    Path(output).write_text("my notes")
    assert f"is kept as {output}.bak" in run(f"{line} -q").err
    assert Path(f"{output}.bak").read_text() == "my notes" != Path(output).read_text()


def test_what_was_made_from_a_run_does_not_stay_beside_the_next(run):
    for line in ("gibbs a 30 --latents", "assess a", "effects a", "predict a"):
        run(line)
    Path("a.html").write_text("another program's page")
    run("gibbs a 40")
    retired = ["a.assess.json", "a.effects.csv", "a.latents.mcmc", "a.predict.csv"]
    assert sorted(path.stem for path in Path().glob("*.old")) == retired
    assert [name for name in [*retired, "a.html"] if Path(name).exists()] == ["a.html"]


def test_a_page_does_not_stay_beside_a_newly_learned_graph(run):
    for line in ("learn a --sweeps 20", "report a", "learn a --sweeps 30"):
        run(line)
    assert [path.name for path in Path().glob("a.html*")] == ["a.html.old"]


def test_latents_have_a_modest_size_that_is_said_and_checked_first(run, monkeypatch):
    said = run("gibbs a --latents --ess 100 --seed 1").err
    latents = pd.read_csv("a.latents.mcmc", sep=r"\s+")
    assert said.startswith("The latents will be 200 draws of 50 rows, about 0.3 MB")
    assert Path("a.latents.mcmc").stat().st_size == pytest.approx(0.3e6, rel=0.2)
    assert latents.groupby("chain")["draw"].nunique().tolist() == [50] * 4
    run("gibbs a 30 --latent-draws 3")
    assert pd.read_csv("a.latents.mcmc", sep=r"\s+")["draw"].unique().tolist() == [1, 11, 21]

    monkeypatch.setattr("dmgpy.mixed.posterior.sample_posterior", None)
    assert "the latents would be 5,000,000,000 numbers" in run("gibbs a 100000000 --latents").err


def test_a_broken_cluster_leaves_the_draws_so_far(run, monkeypatch):
    def failing(problem, *_):
        error = ClusterError("the last worker died", "Start another")
        error.names, error.draws = list(problem.columns), [np.ones((7, len(problem.columns)))]
        raise error

    monkeypatch.setattr("dmgpy.mixed.posterior.sample_posterior", failing)
    outcome = run("gibbs a")
    assert outcome.status == 2 and "the last worker died" in outcome.err
    assert len(pd.read_csv("a.mcmc.partial", sep=r"\s+")) == 7


def test_names_and_missing_codes_reach_the_test_rows_and_the_readers(run):
    rows = table(60).round(3)
    rows.iloc[[3, 9, 20, 53], 1], rows.iloc[[5, 30, 41, 55], 2] = -99, 999
    clean = rows.mask(rows.isin([-99, 999]))
    for suffix, part in ((".train", slice(50)), (".test", slice(50, None))):
        rows[part].to_csv(f"coded{suffix}", index=False, header=False)
        clean[part].to_csv(f"a{suffix}", index=False)
    Path("coded.graph").write_text(GRAPH)
    Path("names.txt").write_text("x1 x2 x3\n")
    assert "--missing" in run("gibbs coded 30 --names x1,x2,x3").err
    coded = run("gibbs coded 30 --seed 1 --names names.txt --missing -99 --missing x3=999 --json").json
    plain = run("gibbs a 30 --seed 1 --json").json
    assert (coded["parameters"], coded["predictive_loglik"]) == (plain["parameters"], plain["predictive_loglik"])

    def scores(arguments):
        return [row["F"] for row in run(f"predict {arguments} --json").json["rows"]]

    assert scores("coded") == scores("a")
    assert scores("coded coded.test") == scores("a a.test")
    assert scores("a coded.test --names x1,x2,x3 --missing -99,999") == scores("a a.test")
    run("report coded")
    assert "--missing=-99 --missing x3=999" in Path("coded.html").read_text()
    Path("names.txt").write_text("x2 x1 x3\n")
    assert "names.txt changed" in run("effects coded").err


def test_kept_cells_are_copied_as_they_are(run):
    ids = ["00123", "1E5", "NA", "1234567890123456789", "-1.50"]
    table(5).assign(id=ids).to_csv("new.csv", index=False)
    run("gibbs a 30")
    assert run("predict a new.csv --keep id").status == 0
    assert pd.read_csv("a.predict.csv", dtype=str, keep_default_na=False)["id"].tolist() == ids


def test_the_models_options_are_used_and_read_back(run):
    Path("two.lav").write_text("i =~ 1*x1 + 1*x2 + 1*x3\ns =~ 0*x1 + 1*x2 + 2*x3\n")
    assert "--defaults" in run("gibbs a 30 --graph two.lav").err
    assert run("gibbs a 30 --graph two.lav --defaults growth --orthogonal").status == 0
    draws = dmgpy.load_posterior("two").draws
    assert draws["_INT -> s"].std() > 0 and (draws["_INT -> x2"] == 0).all() and "i <-> s" not in list(draws)


@pytest.mark.parametrize("command", ["gibbs", "fit", "check", "prior", "compare", *READERS])
def test_a_command_on_a_model_takes_every_option(run, command):
    shown = run(f"{command} --help").out
    assert [option.name for option in fields(Options) if f"{flag(option.name)} " not in shown] == []


@pytest.mark.parametrize("command", ["learn", "covariance fit", "chain fit", "score-bidirected"])
def test_a_command_on_a_table_takes_its_names_and_codes(run, command):
    shown = run(f"{command} --help").out
    assert "--names" in shown and "--missing" in shown and "--std-lv" not in shown


def test_piped_errors_are_in_utf_8(tmp_path):
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([sys.executable, "-m", "dmgpy", "example", "α"], env=environment, capture_output=True)
    assert "no example called α" in done.stderr.decode()


def test_a_weighted_run_answers_only_for_its_weights(run):
    table(50).assign(w=np.arange(50) % 3 + 1, v=1).to_csv("a.train", index=False)
    assert run("gibbs a 200 --weights w --json").json["weights"] == "w"
    assert run("assess a --json").json["scaled_for"] == "weights"
    assert "the saved run differs in --weights" in run("assess a --weights v").err
    for command in ("learn", "score-bidirected", "covariance fit"):
        assert "cannot allow for --weights" in run(f"{command} a --weights w").err
