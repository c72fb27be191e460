"""format1/ holds runs of simulated rows as release 0.1.0 wrote them. Never write them anew."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dmgpy
from dmgpy.files.delimited import EXACT_FLOATS
from dmgpy.mixed.evidence.marginal import marginal_likelihood

RUN = Path(__file__).parent / "format1" / "run"


@pytest.mark.parametrize("name", ["codes", "growth", "pair", "ids", "binary", "label", "covariates"])
def test_a_released_run_means_what_it_meant_though_its_files_now_read_otherwise(cli, name):
    shutil.copytree(RUN.parent, Path(), dirs_exist_ok=True)
    summary, posterior = json.loads(Path(f"{name}.summary.json").read_text()), dmgpy.load_posterior(name)
    written = pd.DataFrame(summary["parameters"]).T[["mean", "sd", "standardized"]].astype(float)
    pd.testing.assert_frame_equal(posterior.summary()[written.columns], written, rtol=1e-9, check_names=False)
    pd.testing.assert_frame_equal(posterior.implied_covariance, pd.DataFrame(summary["implied_covariance"]), rtol=1e-9)
    assert posterior.problem.prior.description == summary["prior"]
    assert cli("assess", "study", "--graph", summary["inputs"]["graph"]["file"]).status == 0


def test_only_the_released_run_itself_is_spared_the_new_checks(cli):
    shutil.copytree(RUN.parent, Path(), dirs_exist_ok=True)
    assert len(cli("predict", "growth", "--json").json["rows"]) == 40
    assert "Sampling" not in cli("compare", "codes").err
    assert cli("chain", "bound", "--from-fit", "study", "--runs", 10).status == 0
    assert "--missing" in cli("gibbs", "study", 24, "--graph", "codes.graph").err
    Path("codes.graph").write_text("x2 -> coded\n")
    assert "--missing" in cli("compare", "codes").err


def test_a_run_of_the_earlier_default_prior_says_why_it_has_no_sensitivity(cli):
    shutil.copytree(RUN.parent, Path(), dirs_exist_ok=True)
    with pytest.raises(dmgpy.InputError, match="earlier default prior"):
        dmgpy.sensitivity(dmgpy.load_posterior("run"))
    done = cli("prior", "run", "--draws", 50, "--json")
    assert done.json["sensitivity"] is None and "earlier default prior" in done.err
    assert done.json["prior"] != json.loads(Path("run.summary.json").read_text())["prior"]


def test_draws_are_not_attached_to_a_model_that_reads_otherwise(cli):
    shutil.copytree(RUN.parent, Path(), dirs_exist_ok=True)
    path = Path("run.summary.json")
    path.write_text(path.read_text().replace('"x -> m"', '"m -> x"'))
    with pytest.raises(dmgpy.InputError, match="with other parameters than the run had"):
        dmgpy.load_posterior("run")


def test_a_released_run_opens_whole():
    summary, posterior = json.loads(RUN.with_suffix(".summary.json").read_text()), dmgpy.load_posterior(RUN)
    log = pd.read_csv(RUN.with_suffix(".mcmc"), sep=r"\s+", **EXACT_FLOATS).set_axis(
        ["chain", *summary["parameters"]], axis=1
    )
    assert log["root"].isna().any()
    for draws in (dmgpy.read_mcmc(RUN), posterior.draws):
        pd.testing.assert_frame_equal(draws, log, check_exact=True)
    assert (posterior.run.seed, posterior.converged) == (2**128 - 1, False)
    (notice,) = [text for text in posterior.warnings if "earlier default prior" in text]
    assert [text[:50] for text in posterior.warnings if text != notice] == [text[:50] for text in summary["warnings"]]

    written = pd.DataFrame(summary["parameters"]).T.drop(columns="column").astype(float)
    # The two middle draws tie about their median, and rounding decides their folded ranks.
    np.testing.assert_allclose(posterior.summary()["rhat"], written.pop("rhat"), rtol=0.03)
    np.testing.assert_allclose(posterior.summary()[written.columns], written, rtol=1e-9, atol=1e-14)
    for key in ("implied_covariance", "implied_covariance_mcse"):
        np.testing.assert_allclose(getattr(posterior, key), pd.DataFrame(summary[key]), rtol=1e-9)


def test_commands_read_a_released_run(cli):
    shutil.copytree(RUN.parent, Path(), dirs_exist_ok=True)
    assert [cli(command, "run").status for command in ("assess", "effects", "report")] == [0, 0, 0]


def test_what_needs_a_released_runs_prior_samples_again_or_says_why_not(cli):
    shutil.copytree(RUN.parent, Path(), dirs_exist_ok=True)
    log = Path("covariates.mcmc").read_bytes()
    with pytest.raises(dmgpy.InputError, match="earlier default prior"):
        marginal_likelihood(dmgpy.load_posterior("covariates"))
    result = cli("compare", "covariates", "--json").json
    assert result["models"][0]["log_marginal_likelihood"] < 0 and "markers" in result["models"][0]["prior"]
    assert "sampled again" in result["warnings"][-1] and Path("covariates.mcmc").read_bytes() == log
    assert cli("report", "covariates").status == 0
    page = Path("covariates.html").read_text("utf-8")
    assert "sampled under an earlier default prior" in page and "Not shown, nor is their influence" in page
