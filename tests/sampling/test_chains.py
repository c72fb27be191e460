from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from dmgpy.errors import InputError
from dmgpy.sampling import chains
from dmgpy.sampling.chains import Interrupted, RunLength, run_chains
from dmgpy.sampling.diagnostics import Diagnostics, rough_rhat


@dataclass
class Autoregression:
    """x <- correlation * x + noise, about a centre that is `apart` times a draw for each chain; and a counter."""

    correlation: float = 0.0
    apart: float = 0.0
    names = ("x", "step")

    def compile(self):
        pass

    def start(self, rng):
        return {"x": np.zeros(1), "centre": self.apart * rng.normal(), "steps": 0}

    def warm_up(self, state, rng):
        return True

    def advance(self, state, rng, n_draws, step):
        x, state["x"] = lfilter([1], [1, -self.correlation], rng.normal(size=n_draws * step), zi=state["x"])
        counts = state["steps"] + np.arange(1, len(x) + 1)
        state["steps"] += len(x)
        return np.column_stack([x + state["centre"], counts])[step - 1 :: step, : len(self.names)]


def run(sampler, length, progress=None, only_x=True):
    sampler.names = sampler.names[: 1 if only_x else 2]
    with ThreadPoolExecutor(2) as executor:
        return run_chains(sampler, length, executor, 1, progress)


def test_a_fixed_run_keeps_the_steps_after_the_burn_in():
    assert list(run(Autoregression(), RunLength(20, 5, 7), only_x=False).draws[0, :, 1]) == [6, 13, 20]


def test_a_slow_chain_is_run_longer_and_thinned():
    result = run(Autoregression(0.98), RunLength())
    assert result.converged
    assert result.diagnostics.ess_bulk[0] > 1000
    assert result.draws.shape[1] <= 10_000 < result.steps


def test_separate_modes_stop_the_run_early():
    result = run(Autoregression(apart=5), RunLength())
    assert result.converged is False
    assert result.steps < chains.MOST_STEPS / 10
    assert "disagree" in result.warnings[0]


def test_a_run_that_cannot_converge_stops_at_the_cap():
    result = run(Autoregression(0.99999), RunLength())
    assert result.converged is False
    assert result.steps == pytest.approx(chains.MOST_STEPS, rel=0.01)


def test_an_interrupt_carries_the_draws_so_far():
    def interrupt(progress):
        if progress.done:
            raise KeyboardInterrupt

    with pytest.raises(Interrupted) as stop:
        run(Autoregression(), RunLength(10**6, chains=2), interrupt)
    assert 0 < sum(map(len, stop.value.draws)) < 10**6


def test_too_large_a_run_is_refused_at_once():
    with pytest.raises(InputError, match="larger STEP"):
        run(Autoregression(), RunLength(10**10))


def test_diagnostics_equal_arviz_own_at_any_scale():
    draws = lfilter([1], [1, -0.5], np.random.default_rng(0).normal(size=(3, 400, 2)), axis=1)
    draws[:, 1::5] = draws[:, ::5]  # ties, as rejections leave
    ours, theirs = Diagnostics(draws * [1e-20, 1e20]), np.moveaxis(draws, 2, 0)
    np.testing.assert_allclose(ours.rhat, array_stats.rhat(theirs))
    np.testing.assert_allclose(ours.ess_bulk, array_stats.ess(theirs, method="bulk"))
    np.testing.assert_allclose(ours.ess_tail, array_stats.ess(theirs, method="tail", prob=(0.05, 0.95)))
    np.testing.assert_allclose(ours.mcse / [1e-20, 1e20], array_stats.mcse(theirs), rtol=1e-3)


def test_one_draw_has_no_error_estimate():
    assert np.isnan(Diagnostics(np.ones((1, 1, 1))).mcse[0])


def test_the_running_rhat_is_near_the_final_one():
    draws = np.random.default_rng(0).normal(size=(4, 2000, 1)) + np.array([0, 0, 0, 0.5])[:, None, None]
    with_constant = [np.column_stack([chain, np.full(2000, 0.1)]) for chain in draws]
    assert rough_rhat(with_constant) == pytest.approx(Diagnostics(draws).rhat[0], abs=0.01)


def test_the_error_of_an_sd_matches_its_spread_when_draws_are_antithetic():
    diagnostics = Diagnostics(lfilter([1], [1, 0.6], np.random.default_rng(0).normal(size=(1, 1000, 400)), axis=1))
    assert diagnostics.mcse_sd.mean() == pytest.approx(diagnostics.sd.std(), rel=4 / np.sqrt(800))
