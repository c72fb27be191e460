import json
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dmgpy.chain import fit
from dmgpy.chain.samplers import ConjugateSampler
from dmgpy.files.mcmc import read_mcmc
from tests.chain.cases import (
    EXAMPLES,
    FOUR_FRAME,
    REFERENCE,
    assert_close,
    design_case,
    expected,
    four_prior,
    pilot_data,
)

FIT = ("chain", "fit", "pilot", "--predictors", "fibre:protein", "--responses", "bact:rum", "--seed", 1)
STUDY = ("chain", "simulate", "--models", "ar1,full", "--responses", 4, "--sizes", "16:32:8", "--repetitions", 3)


@pytest.fixture
def pilot(cli):
    shutil.copy(EXAMPLES / "pilot.train", ".")


@pytest.fixture
def files(cli):
    """The options that state the reference design problem."""
    guess, given = design_case("design")
    guess.precision.to_csv("omega.csv")
    guess.prior.direct_effects.to_csv("b.csv")
    guess.prior.effect_scale.to_csv("scale.csv")
    given["candidates"].to_csv("runs.csv", index=False)
    return ["--precision=omega.csv", "--direct-effects=b.csv", "--effect-scale=scale.csv", "--psi=0.01", "--df=4"]


def test_fit_writes_a_log_that_pandas_loads_and_a_summary_that_names_it(cli, pilot):
    summary = cli(*FIT, "--json").json
    log = pd.read_csv("pilot.chain.mcmc", sep=r"\s+")
    assert summary == json.loads(Path("pilot.chain.summary.json").read_text())
    assert list(log) == ["chain", *(entry["column"] for entry in summary["parameters"].values())]
    assert summary["variables"][:4] == ["fibre", "antibiotic", "protein", "bact"] and summary["seed"] == 1
    assert summary["parameters"]["antibiotic -> bact"]["mean"] == pytest.approx(log["2.D.4"].mean())
    assert summary["inputs"]["data"]["file"] == "pilot.train"
    assert set(summary["map"]) >= {"precision", "direct_effects", "marginal_effects"}
    assert np.allclose(read_mcmc("pilot.chain"), fit(pilot_data(), "fibre:protein", "bact:rum", seed=1).draws)


def test_fit_takes_a_prior_from_files(cli):
    FOUR_FRAME.to_csv("four.csv", index=False)
    options = ["--df=4.5", "--no-intercept", "--mode-only", "--laplace"]
    for name, value in vars(four_prior("mgig")).items():
        if isinstance(value, pd.DataFrame):
            value.to_csv(f"{name}.csv")
            options.append(f"--{name.replace('_', '-')}={name}.csv")
    command = ("chain", "fit", "four", "--predictors", "a,b", "--responses", "y1:y3", *options)
    summary = cli(*command, "--json").json
    assert_close(pd.DataFrame(summary["map"]["direct_effects"]).T, expected("mgig")["B_map"])
    assert set(summary["inputs"]) == {"data", "direct_effects", "effect_scale", "phi", "psi"}
    assert pd.read_csv("four.chain.laplace.csv", index_col=0).shape == (6, 6)
    assert "Direct effects at the joint mode" in cli(*command).out


def test_ctrl_c_keeps_the_draws_so_far_and_the_earlier_run(cli, pilot, monkeypatch):
    assert "Partial correlations" in cli(*FIT).out
    earlier, advance, calls = Path("pilot.chain.mcmc").read_bytes(), ConjugateSampler.advance, iter(range(6))

    def interrupted(*arguments):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return advance(*arguments)

    monkeypatch.setattr(ConjugateSampler, "advance", interrupted)
    assert cli(*FIT, "--jobs", 1).status == 130
    partial = pd.read_csv("pilot.chain.mcmc.partial", sep=r"\s+")
    assert len(partial) > 0 and partial["bact -- bact"].gt(0).all()
    assert Path("pilot.chain.mcmc").read_bytes() == earlier


@pytest.mark.parametrize("zeros", [(), ("--zero", "fibre -> bact")])
def test_from_pilot_to_design_to_the_next_fit(cli, pilot, zeros):
    cli(*FIT)
    quick = ("--runs", 12, "--starts", 1, "--repetitions", 3, "--bounds", 0, 1, "--range", "fibre=0:2")
    outcome = cli("chain", "design", "--from-fit", "pilot.train", *quick, *zeros, "--out", "next")
    sheet = pd.read_csv("next.design.csv")
    assert list(sheet) == ["run", *pilot_data()] and list(sheet["run"]) == list(range(1, 13))
    assert list(sheet.max()[1:4]) == [2, 1, 1] and sheet.iloc[:, 4:].isna().all().all()
    assert all(words in outcome.out for words in ("one at a time", "random", "ceiling", "half as large"))

    judged = cli("chain", "bound", "--from-fit", "pilot", "--design", "next.design.csv", *zeros, "--json").json
    assert judged["criteria"]["design"] == pytest.approx(
        json.loads(Path("next.design.json").read_text())["criteria"]["design"]
    )
    sheet.fillna(pilot_data(7)).to_csv("next.design.csv", index=False)
    summary = cli(*shlex.split(outcome.out.splitlines()[-1])[1:], "--mode-only", "--json").json
    assert summary["prior"]["kind"] == ("independent" if zeros else "mgig")
    assert (summary["map"]["direct_effects"]["fibre"]["bact"] == 0) == bool(zeros)


@pytest.mark.parametrize(
    "more", [(), ("--existing", "my gut.csv", "--zero", "diet -> bact"), ("--effect-scale", 2, "--df", 9)]
)
def test_the_printed_command_fits_the_filled_sheet_and_the_report_has_both(cli, more):
    def counts(seed):
        frame = pilot_data(seed).rename(columns={"fibre": "fibre, g"}).assign(diet=list("ab2") * 10)
        return frame.assign(**np.exp(frame.loc[:, "bact":"rum"]).round())

    counts(1).to_csv("my gut.csv", index=False)
    roles = ("--predictors", '"fibre, g",protein,diet', "--responses", "bact:rum", "--log-ratio", "rum")
    cli("chain", "fit", "my gut", *roles, "--seed", 1, "--ess", 200)
    Path("people.csv").write_text("subject,diet,price\n" + "".join(f"0{k},{'ab2'[k % 3]},{k + 1}\n" for k in range(20)))
    limits = ("--candidates", "people.csv", "--covariates", "diet,protein", "--cost", "price", "--budget", 80)
    design = cli("chain", "design", "--from-fit", "my gut", *limits, *more, "--starts=1", "--repetitions=2", "--seed=1")
    assert design.status == 0, design.err
    sheet = pd.read_csv("my gut.design.csv", dtype={"subject": str})
    assert sheet["subject"].is_unique and sheet["subject"].str.startswith("0").all() and sheet["price"].sum() <= 80
    sheet.fillna(counts(2)).to_csv("my gut.design.csv", index=False)
    summary = cli(*shlex.split(design.out.splitlines()[-1])[1:], "--mode-only", "--json").json
    assert summary["n"] == json.loads(Path("my gut.design.json").read_text())["n"]
    assert summary["options"]["log_ratio"] == "rum" and summary["options"]["df"] == (9 if "--df" in more else None)
    assert cli("report", "my gut", "--json").json["runs"] == ["chain", "chain-design"]
    assert cli("report", "my gut.design", "--json").json["runs"] == ["chain-mode", "chain-design"]
    assert f">{sheet['subject'][0]}<" in Path("my gut.html").read_text("utf-8")


def test_the_terminal_the_json_and_the_page_report_the_same_links(cli, pilot):
    words = ("chain", "fit", "pilot", "--responses", "bact:rum", "--seed", 1, "--ess", 100)
    text, links = cli(*words).out, cli(*words, "--json").json["links"]
    cli("report", "pilot", "--svg")
    title = f"Links: {len(links)} of 10, at a false discovery rate of 5%"
    assert links and title in text and title in Path("pilot.html").read_text("utf-8") and "df -" not in text
    diagram, responses = Path("pilot.report.diagram.svg").read_text("utf-8"), list(pilot_data())[3:]
    assert [[a, b] for a in responses for b in responses if f"{a} &lt;-&gt; {b}" in diagram] == sorted(links)


def test_a_run_saved_without_tests_has_a_page_that_says_so(cli):
    for path in (Path(__file__).parents[1] / "files" / "format1").glob("study.*"):
        shutil.copy(path, ".")
    assert cli("report", "study").status == 0
    assert "To control false discoveries" in Path("study.html").read_text("utf-8")


def test_design_from_files(cli, files):
    summary = cli("chain", "design", *files, "--runs", 4, "--candidates", "runs.csv", "--criterion", "a", "--json").json
    assert_close(summary["criteria"]["design"]["A"], REFERENCE["design"]["expected"]["fresh"]["A"]["value"])
    assert pd.read_csv("chain.design.csv").shape == (4, 1 + 3 + 3)


def test_a_design_does_not_replace_the_runs_that_it_adds_to(cli, files):
    command = ("chain", "design", *files, "--runs", 4, "--bounds", -1, 1, "--repetitions", 0)
    assert cli(*command).status == 0
    sheet = Path("chain.design.csv").read_bytes()
    assert "would replace its own --existing" in cli(*command, "--existing", "chain.design.csv").err
    assert Path("chain.design.csv").read_bytes() == sheet


@pytest.mark.parametrize(
    ("kind", "words"), [("mgig", "by more than"), ("flat", "no design helps"), ("wishart", "no design helps")]
)
def test_bound_says_what_can_be_gained(cli, files, kind, words):
    assert words in cli("chain", "bound", *files[:3], "--runs", 24, "--prior", kind).out


def test_errors_name_the_file(cli, files, pilot):
    def error(*arguments):
        outcome = cli("chain", *arguments)
        assert outcome.status == 2
        return outcome.err

    assert "chain fit" in error("design", "--from-fit", "pilot", "--runs", 4)
    cli(*FIT)
    Path("pilot.chain.mcmc").write_text("chain\n1\n")
    assert "pilot.chain.mcmc. Run `dmgpy chain fit`" in error("bound", "--from-fit", "pilot", "--runs", 4)
    assert "NAME=LOW:HIGH" in error("design", *files, "--runs", 4, "--range", "a=1")
    assert "--runs or --design" in error("bound", *files)
    assert "sizes '9:1:1' cannot be read" in error("simulate", "--sizes", "9:1:1")
    Path("omega.csv").write_text(",y1,y2,y3\ny1,1,2,0\ny2,2,1,0\ny3,0,0,1\n")
    assert "omega.csv: the precision matrix is not positive definite" in error("bound", *files, "--runs", 4)


def test_simulate_writes_a_tidy_table_and_plots(cli):
    summary = cli(*STUDY, "--designs", "random", "--json").json
    table = pd.read_csv("chain.study.csv")
    assert len(table) == len(summary["table"]) == 2 * 4 * 3 * 2 and table.notna().all().all()
    assert Path("chain.study.stein-random.png").read_bytes().startswith(b"\x89PNG")


def test_simulate_keeps_its_table_without_matplotlib(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    outcome = cli(*STUDY)
    assert outcome.status == 0 and "Stein loss" in outcome.out and "`report` extra" in outcome.err
    assert Path("chain.study.csv").exists()


def test_options_take_names_with_quotes_or_with_accents_apart(cli):
    pilot_data(7).rename(columns={"fibre": "caf\u00e9 dose"}).to_csv("pilot.train", index=False)
    words = ("chain", "fit", "pilot", "--predictors", "cafe\u0301 dose", "--responses", "bact:rum")
    summary = cli(*words, "--zero", '"cafe\u0301 dose" -> "bact"', "--mode-only", "--json").json
    assert summary["map"]["direct_effects"]["caf\u00e9 dose"]["bact"] == 0
    cli(*words)
    design = ("chain", "design", "--from-fit", "pilot", "--runs", 4, "--starts", 1, "--repetitions", 0, "--range")
    assert cli(*design, "cafe\u0301 dose=0:3").status == 0
    assert pd.read_csv("pilot.design.csv")["caf\u00e9 dose"].max() == 3
    assert "NAME=LOW:HIGH" in cli(*design, "0:3").err


def test_a_prior_that_fixes_every_draw_shows_no_nan(cli, pilot):
    outcome = cli(*FIT, "--psi", 1e100)
    assert "draws, seed 1" in outcome.out and "nan" not in outcome.out
