import json
import shutil
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest

from dmgpy.cli import screen
from dmgpy.files.mcmc import read_mcmc
from dmgpy.sampling import chains
from tests.covariance.cases import EXAMPLES


@pytest.fixture(autouse=True)
def examples(tmp_path):
    for name in ("yeast", "stress", "fifty"):
        for path in EXAMPLES.glob(f"{name}.*"):
            shutil.copy(path, tmp_path)


def test_fit_writes_draws_and_their_summary(cli):
    summary = cli("covariance", "fit", "yeast", "--n", 134, "--seed", 1, "--json").json
    assert summary == json.loads(Path("yeast.covariance.summary.json").read_text())
    assert (summary["seed"], summary["converged"], summary["warnings"], len(summary["edges"])) == (1, True, [], 15)
    assert set(summary["inputs"]) == {"data", "graph"} and summary["options"]["prior"] == "default"
    assert summary["parameters"]["GAL4 <-> GAL80"]["column"] == "2.B.3" and summary["estimate"]["GAL4"]["GAL3"] == 0
    assert read_mcmc("yeast.covariance")["GAL4 <-> GAL80"].mean() == pytest.approx(summary["estimate"]["GAL80"]["GAL4"])


def test_the_estimate_is_scored_and_other_commands_read_it(cli):
    rows = pd.read_csv(EXAMPLES / "pilot.train")[["bact", "clos", "eub"]]
    rows[:20].to_csv("gut.train", index=False)
    rows[20:].to_csv("gut.test", index=False)
    Path("gut.graph").write_text("bact <-> clos\nclos <-> eub\n")
    summary = cli("covariance", "fit", "gut", "--json").json
    assert f"mean {summary['predictive_loglik']['mean']:.4f}" in cli("covariance", "fit", "gut").out
    again = cli("covariance", "fit", "gut", "--data=gut.covariance.estimate.cov", "--n=20", "--estimator=ml", "--json")
    assert again.json["estimate"]["bact"] == pytest.approx(summary["estimate"]["bact"])


def test_the_page_repeats_a_run_of_the_earlier_default_with_its_prior(cli):
    summary = cli("covariance", "fit", "fifty", "--n", 100, "--scale", "diagonal", "--no-draws", "--json").json
    del summary["options"]["scale"]
    summary["options"]["prior"] = "default"
    Path("fifty.covariance.estimate.json").write_text(json.dumps(summary))
    cli("report", "fifty")
    assert "--scale diagonal:1.0 --alpha alpha2:5.0" in Path("fifty.html").read_text("utf-8")


def test_the_yeast_deviances(cli):
    assert "32.63 on 13 df" in cli("covariance", "fit", "yeast", 300, 100, 2, "--n", 134).out
    assert pd.read_csv("yeast.covariance.mcmc", sep=r"\s+").shape == (100, 23)
    before = Path("yeast.covariance.summary.json").read_text()
    ml = ["covariance", "fit", "yeast", "--n", 134, "--estimator", "ml"]
    assert "9.79 on 9 df" in cli(*ml, "--graph", "yeast.dense.graph").out
    assert cli(*ml, "--json").json == json.loads(Path("yeast.covariance.ml.json").read_text())
    assert Path("yeast.covariance.summary.json").read_text() == before


def test_an_exact_fit_without_draws(cli):
    summary = cli("covariance", "fit", "fifty", "--n", 100, "--scale", "zero", "--no-draws", "--json").json
    assert summary["estimate"]["X50"]["X50"] == pytest.approx(0.99) and summary["log_marginal_likelihood"] is None
    text = cli("covariance", "fit", "fifty", "--n", 100, "--alpha", "star:10", "--shrink", "X46:X50", "--no-draws").out
    assert "Log marginal likelihood" in text and "356 more" in text
    assert not list(Path().glob("*.mcmc"))


def test_a_cycle_is_shown(cli):
    outcome = cli("covariance", "fit", "stress", "--n", 72)
    assert outcome.status == 2 and "Y <-> V <-> U <-> X <-> Y" in outcome.err and "dmgpy gibbs" in outcome.err


def test_a_priors_file_is_not_passed_over_in_silence(cli):
    Path("stress.priors").write_text("df 3\n")
    assert "priors file is for other commands" in cli("covariance", "fit", "stress", "--n", 72, "--estimator", "ml").err


def test_a_run_that_does_not_converge(cli, monkeypatch):
    monkeypatch.setattr(chains, "MOST_STEPS", 100)
    monkeypatch.setattr(chains, "RHAT_LIMIT", 0.5)
    outcome = cli("covariance", "fit", "yeast", "--n", 134, "--seed", 1)
    assert outcome.status == 3 and "NOT CONVERGED" in outcome.out and Path("yeast.covariance.mcmc").exists()


def test_ctrl_c_keeps_the_draws(cli, monkeypatch):
    @contextmanager
    def interrupting(*_):
        def report(progress):
            if progress.done > 50:
                raise KeyboardInterrupt

        yield report

    monkeypatch.setattr(screen, "chain_progress", interrupting)
    assert cli("covariance", "fit", "yeast", 100_000, "--n", 134).status == 130
    draws = pd.read_csv("yeast.covariance.mcmc.partial", sep=r"\s+")
    assert len(draws) > 50 and list(draws)[:2] == ["1.B.1", "1.B.2"] and not Path("yeast.covariance.mcmc").exists()


def test_simulate(cli):
    text = cli("covariance", "simulate", "--runs", 50).out
    assert "trace, alpha2:11" in text and "n = 40" in text and "infinite" in text and "best reduction" in text
    options = ["--sizes", "25,100", "--scale", "trace,identity", "--alpha", "star:10", "--runs", 10, "--json"]
    risks = cli("covariance", "simulate", "fifty", *options).json["risks"]
    assert len(risks) == 8 and risks[2]["risk"] is None
    assert pd.read_csv("fifty.covariance.risks.csv").risk[7] == pytest.approx(risks[7]["risk"])
    assert "maximum likelihood" in cli("covariance", "simulate", "--sigma", "stress.cov", "--runs", 5, "-v").out


@pytest.mark.parametrize(
    ("arguments", "cause"), [(["--sizes", "ten"], "sample sizes"), (["--graph", "yeast.graph"], "without a covariance")]
)
def test_simulate_refuses(cli, arguments, cause):
    outcome = cli("covariance", "simulate", *arguments)
    assert outcome.status == 2 and cause in outcome.err


def test_the_report_repeats_the_n_of_a_matrix_under_any_name(cli):
    shutil.copy("yeast.cov", "matrix.csv")
    summary = cli("covariance", "fit", "yeast", "--data", "matrix.csv", "--n", 134, "--estimator", "ml", "--json").json
    assert summary["options"]["n"] == 134
    assert cli("report", "yeast").status == 0
    assert "--n 134" in Path("yeast.html").read_text("utf-8").replace("--n=", "--n ")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("fit yeast --n 134 --estimator ml --restarts 1000000000", "restarts is 1000000000. Give from 0 to 1,000"),
        ("fit yeast --n 134 --estimator mode --restarts -1", "restarts is -1"),
        ("simulate --sweeps 100000000000", "sweeps is 100,000,000,000. Give at most 100,000"),
    ],
)
def test_counts_past_their_limits_are_refused_at_once(cli, arguments, cause):
    outcome = cli("covariance", *arguments.split())
    assert outcome.status == 2 and cause in outcome.err


def test_a_copied_column_is_named_though_the_posterior_is_proper(cli):
    table = pd.DataFrame({"a": [1, 4, 2, 8, 5, 7], "b": [3, 1, 4, 1, 5, 9]})
    table.assign(c=2 * table.a).to_csv("copy.train", index=False)
    Path("copy.graph").write_text("a <-> b\na <-> c\n")
    (warning,) = cli("covariance", "fit", "copy", "--no-draws", "--json").json["warnings"]
    assert warning.startswith(("a, c are collinear", "c, a are collinear"))
