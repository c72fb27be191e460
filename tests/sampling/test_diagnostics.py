"""The diagnostics against ArviZ's and numpy's, which are their slow twins."""

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from dmgpy.sampling import diagnostics
from dmgpy.sampling.diagnostics import Diagnostics, quantiles_of, summarize


def every_kind(n_chains, n_draws):
    """From antithetic to stuck, so that the sum of autocorrelations ends at every stage; with ties, and apart."""
    rng = np.random.default_rng(n_draws)
    correlations = np.repeat([-0.95, -0.5, 0, 0.3, 0.7, 0.9, 0.97, 0.995, 1], 3)
    smooth = np.stack([lfilter([1], [1, -c], rng.normal(size=(n_chains, n_draws))) for c in correlations], axis=2)
    apart = smooth + np.arange(n_chains)[:, None, None]
    return np.concatenate([smooth, np.round(3 * smooth), np.exp(smooth / 30), apart], axis=2)


@pytest.mark.parametrize("shape", [(1, 8), (2, 9), (4, 11), (3, 18), (4, 67), (1, 500), (4, 2001)])
def test_every_statistic_equals_arviz(shape):
    draws = every_kind(*shape)
    draws = draws[:, :, np.ptp(draws, axis=(0, 1)) > 0]
    ours, theirs = Diagnostics(draws), np.moveaxis(draws, 2, 0)
    np.testing.assert_allclose(ours.ess_bulk, array_stats.ess(theirs, method="bulk"), rtol=1e-9)
    np.testing.assert_allclose(ours.ess_tail, array_stats.ess(theirs, method="tail", prob=(0.05, 0.95)), rtol=1e-9)
    np.testing.assert_allclose((ours.sd / ours.mcse) ** 2, array_stats.ess(theirs, method="mean"), rtol=1e-9)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(ours.rhat, array_stats.rhat(theirs), rtol=1e-9)


def test_a_summary_does_not_depend_on_blocks_or_jobs_and_leaves_the_draws_alone(monkeypatch):
    draws = every_kind(2, 300)
    names, before = list(map(str, range(draws.shape[2]))), draws.copy()
    whole = summarize(Diagnostics(draws), names)
    monkeypatch.setattr(diagnostics, "_BLOCK_VALUES", 4000)
    pd.testing.assert_frame_equal(summarize(Diagnostics(draws, jobs=2), names), whole, rtol=1e-12)
    summarize(Diagnostics(one := draws[:, :, :1].copy()), ["x"])
    assert (draws == before).all() and (one == before[:, :, :1]).all()


def test_constant_and_undefined_quantities_have_no_diagnostics():
    draws = np.random.default_rng(0).normal(size=(2, 50, 4))
    draws[:, :, 0], draws[0, 3, 1], draws[1, 3, 2] = 0.1, np.nan, np.inf
    summary = summarize(Diagnostics(draws), ["fixed", "undefined", "infinite", "free"])
    assert list(summary.loc["fixed", ["mean", "mcse", "sd", "lower", "upper"]]) == [0.1, 0, 0, 0.1, 0.1]
    assert summary[["ess_bulk", "ess_tail", "rhat"]].iloc[:3].isna().all(axis=None)
    assert summary.loc["undefined"].isna().all() and summary.loc["free"].notna().all()


@pytest.mark.parametrize("n", [1, 2, 101, 1000])
def test_quantiles_equal_numpy(n):
    pooled, probabilities = np.random.default_rng(0).normal(size=(n, 3)), [0.001, 0.05, 0.5, 0.975]
    pooled[0, 0] = np.nan
    np.testing.assert_allclose(quantiles_of(pooled, probabilities), np.quantile(pooled, probabilities, axis=0))
