"""format1/ holds a run of simulated rows as release 0.1.0 wrote it. Never write it anew."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

import dmgpy

RUN = Path(__file__).parent / "format1" / "run"


def test_a_released_run_opens_whole():
    summary, posterior = json.loads(RUN.with_suffix(".summary.json").read_text()), dmgpy.load_posterior(RUN)
    log = pd.read_csv(RUN.with_suffix(".mcmc"), sep=r"\s+").set_axis(["chain", *summary["parameters"]], axis=1)
    assert log["root"].isna().any()
    for draws in (dmgpy.read_mcmc(RUN), posterior.draws):
        pd.testing.assert_frame_equal(draws, log, check_exact=True)
    assert (posterior.run.seed, posterior.converged) == (2**128 - 1, False)
    assert [own[:50] for own in posterior.warnings] == [own[:50] for own in summary["warnings"]]

    written = pd.DataFrame(summary["parameters"]).T.drop(columns="column").astype(float)
    # The two middle draws tie about their median, and rounding decides their folded ranks.
    np.testing.assert_allclose(posterior.summary()["rhat"], written.pop("rhat"), rtol=0.03)
    np.testing.assert_allclose(posterior.summary()[written.columns], written, rtol=1e-9, atol=1e-14)
    for key in ("implied_covariance", "implied_covariance_mcse"):
        np.testing.assert_allclose(getattr(posterior, key), pd.DataFrame(summary[key]), rtol=1e-9)


def test_commands_read_a_released_run(cli):
    shutil.copytree(RUN.parent, Path(), dirs_exist_ok=True)
    assert [cli(command, "run").status for command in ("assess", "effects", "report")] == [0, 0, 0]
