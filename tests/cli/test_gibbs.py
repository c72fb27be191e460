import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dmgpy
from dmgpy.cli.traces import Traces
from dmgpy.files.runs import load_posterior
from tests.harness import Z_LIMIT, worst, z_of_means
from tests.mixed import twins


@pytest.fixture
def abilities(cli):
    cli("example", "abilities")
    return lambda *arguments: cli("gibbs", "abilities", "--seed", 1, *arguments)


def test_the_table_says_what_was_used(abilities):
    result = abilities()
    assert result.status == 0
    for words in ("sex, ageyr, school", "visual (marker x1)", "the default", ": converged", "visual -> x2", "R-hat"):
        assert words in result.out
    assert "warning" not in result.err


def test_the_log_the_summary_and_python_agree(abilities):
    printed = abilities("--json").json
    assert printed == json.loads(Path("abilities.summary.json").read_text())
    assert (printed["n"], printed["converged"], printed["variables"][-3:]) == (
        301,
        True,
        ["visual", "textual", "speed"],
    )
    log, own = pd.read_csv("abilities.mcmc", sep=r"\s+"), printed["parameters"]["visual <-> speed"]
    assert (log.columns[0], own["column"]) == ("chain", "10.B.12")
    assert (log["10.B.12"].mean(), log["10.B.12"].quantile(0.975)) == pytest.approx((own["mean"], own["upper"]))
    assert (log["10.D.1"] == 1).all()
    posterior = dmgpy.gibbs(Path("abilities.graph").read_text(), dmgpy.read_table("abilities.train"), seed=1)
    pd.testing.assert_frame_equal(dmgpy.read_mcmc("abilities"), pd.DataFrame(posterior.draws))
    pd.testing.assert_frame_equal(load_posterior(Path("abilities")).summary(), posterior.summary())


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_the_log_loads_in_r(abilities):
    abilities(30, 10, 2)
    code = 'cat(dim(read.table("abilities.mcmc", header = TRUE)))'
    assert subprocess.run(["Rscript", "-e", code], capture_output=True, text=True).stdout == "10 36"


def test_three_numbers_and_a_test_file(cli):
    cli("example", "democracy-stated")
    printed = cli("gibbs", "democracy-stated.graph", 600, 100, 5, "--json").json
    log = pd.read_csv("democracy-stated.mcmc", sep=r"\s+")
    assert (len(log), printed["converged"], "chain" in log) == (100, None, False)
    assert printed["predictive_loglik"]["sum"] == pytest.approx(15 * printed["predictive_loglik"]["mean"])


def test_latents_have_their_conditional_means(abilities):
    assert abilities(200, "--latents").status == 0
    latents, posterior = pd.read_csv("abilities.latents.mcmc", sep=r"\s+"), load_posterior(Path("abilities"))
    assert list(latents) == ["draw", "row", "visual", "textual", "speed"]
    assert list(latents.iloc[-1, :2]) == [200, 301]
    moments, row = (
        [twins.moments(posterior.problem.specification, v) for v in posterior.values],
        posterior.problem.observations[0].values[6],
    )
    expected = [mean[9:] + cov[9:, :9] @ np.linalg.solve(cov[:9, :9], row - mean[:9]) for mean, cov in moments]
    assert worst(z_of_means((latents[latents.row == 7].to_numpy()[:, 2:] - expected)[None], 0)) < Z_LIMIT


@pytest.mark.parametrize(
    ("file", "text", "arguments", "words"),
    [
        ("graph", "F -> x1\nF => x2", [], ["abilities.graph, line 2"]),
        ("graph", "x1 -> x2\nx2 -> x1", [], ["abilities.graph, line 2", "x1 -> x2 -> x1"]),
        ("graph", "x1 -> school", [], ["abilities.train, line 2", "school", "text"]),
        ("priors", "df 0", [], ["abilities.priors, line 1"]),
        ("priors", "\nvisual -> x2 0 -1", [], ["abilities.priors, line 2", "variance"]),
        ("priors", "visual -> x5 0 1", [], ["abilities.priors, line 1", "no such edge"]),
        ("test", "x1 x2\n1 2", [], ["abilities.test", "x3"]),
        ("priors", "", [100, 100, 1], ["burn-in of 100"]),
        ("priors", "", ["--level", 95], ["0.95"]),
        ("priors", "", ["--out", "absent/run"], ["absent", "cannot write"]),
        ("priors", "", ["--out", "results/"], ["names a folder"]),
        ("priors", "", ["--chains", 10**6], ["at most 1,000"]),
        ("priors", "", ["--ignore", "x1"], ["abilities.graph, line 1", "ignored"]),
    ],
)
def test_bad_input_is_named_and_loses_nothing(abilities, file, text, arguments, words):
    Path("abilities.mcmc").write_text("earlier")
    Path(f"abilities.{file}").write_text(text)
    result = abilities(*arguments)
    assert (result.status, result.out) == (2, "")
    assert [word for word in words if word not in result.err] == []
    assert Path("abilities.mcmc").read_text() == "earlier"


def test_a_run_that_does_not_converge_exits_with_3(cli):
    cli("example", "democracy")
    Path("democracy.priors").write_text("df 1")
    result = cli("gibbs", "democracy", "--seed", 1)
    assert result.status == 3
    assert "NOT CONVERGED" in result.out
    assert "several modes" in result.err


def test_unidentified_parameters_get_no_estimate(abilities):
    Path("abilities.graph").write_text("F -> x4\nF -> x5")
    rows = {line[:12].strip(): line[12:].split() for line in abilities(300).out.splitlines()}
    assert rows["F -> x5"] == ["unidentified"]


def test_a_changed_input_is_named_when_a_run_is_read_back(abilities):
    abilities(20)
    Path("abilities.graph").write_text("x1 -> x2")
    with pytest.raises(dmgpy.InputError, match="abilities.graph changed"):
        load_posterior(Path("abilities"))


def test_awkward_names_come_through(cli):
    names = ["=1+1", "<b>", "a b", "1.é", "数"]
    twins.noise(names, 40).to_csv("odd.csv", index=False)
    Path("odd.graph").write_text("".join(f'"$f$" -> "{name}"\n' for name in names), "utf-8")
    assert all(f"$f$ -> {name}" in cli("gibbs", "odd", 20, "--latents").out for name in names)
    assert {f"$f$ -> {name}" for name in names} < set(dmgpy.read_mcmc("odd"))
    assert pd.read_csv("odd.latents.mcmc", sep=r"\s+").columns[-1] == "$f$"


def test_verbosity(abilities):
    quiet, usual, most = (abilities(600, *flags).err for flags in (["-q"], [], ["-vv"]))
    assert (quiet, usual.count("\n"), most.count("chain 1:")) == ("", 1, 600)


def test_traces_put_chains_on_one_scale():
    traces = Traces()
    for chain, values in enumerate([[0, 1], [7, 8]]):
        traces.add(chain, ["fixed", "x"], np.array([[1, 1], values]).T)
    assert [line.split() for line in traces.lines()] == [["▁▂", "██", "x"]]


def test_an_example_never_replaces_the_users_file(cli):
    Path("democracy.graph").write_text("mine")
    assert cli("example", "democracy").status == 2
    assert [path.name for path in Path().iterdir()] == ["democracy.graph"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_keeps_the_draws_so_far_and_the_earlier_log(abilities, stop):
    abilities(20)
    earlier = Path("abilities.mcmc").read_bytes()
    command = [sys.executable, "-m", "dmgpy", "gibbs", "abilities", "100000000", "0", "1000", "-vv"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("chain 1:"))
        process.send_signal(stop)
        assert "abilities.mcmc.partial" in process.stderr.read()
    assert process.returncode == 130
    assert len(pd.read_csv("abilities.mcmc.partial", sep=r"\s+")) > 0
    assert Path("abilities.mcmc").read_bytes() == earlier


def test_help_imports_no_numeric_library():
    imports = subprocess.run([sys.executable, "-Ximporttime", "-m", "dmgpy", "--help"], capture_output=True, text=True)
    assert "gibbs" in imports.stdout
    assert not {"numpy", "pandas", "networkx"} & {line.split("|")[-1].strip() for line in imports.stderr.splitlines()}
