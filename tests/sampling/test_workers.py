"""Counts of any numeric type, and what differs on Windows."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from types import SimpleNamespace

import numpy as np
import pytest

import dmgpy
from dmgpy.errors import InputError
from dmgpy.sampling import clock, workers
from dmgpy.sampling.chains import RunLength
from tests.mixed.cases import load


def test_whole_numbers_of_any_type_give_the_same_run():
    model, frame = load("examples/abilities")
    plain = dmgpy.gibbs(model, frame, 100, 10, 2, chains=2, seed=1, jobs=2)
    typed = dmgpy.gibbs(model, frame, 1e2, np.int8(10), 2.0, chains=np.float32(2), seed=1.0, jobs=2.0)
    np.testing.assert_array_equal(typed.values, plain.values)
    assert json.dumps([typed.run.seed, asdict(typed.run.length)]) == json.dumps([1, asdict(plain.run.length)])
    assert RunLength(ess=np.int64(400)).ess == 400


@pytest.mark.parametrize(
    ("keyword", "value", "cause"),
    [
        ("n_samples", 100.5, "`n_samples` is 100.5"),
        ("n_samples", float("inf"), "`n_samples` is inf"),
        ("burn_in", None, "`burn_in` is None"),
        ("step", [1], r"`step` is \[1\]"),
        ("chains", True, "`chains` is True"),
        ("chains", 1e4, "number of chains is 10,000. Give at most 1,000"),
        ("seed", "1", "seed`? is '1'"),
        ("seed", -1, "seed is -1. Give 0 or more"),
        ("jobs", True, "jobs`? is True"),
        ("jobs", 0, "number of jobs is 0"),
        ("ess", None, "`ess` is None"),
        ("ess", float("nan"), "target ESS is nan"),
        ("scheduler", True, "scheduler`? is True"),
    ],
)
def test_other_values_are_refused_by_name(keyword, value, cause):
    with pytest.raises(InputError, match=cause):
        dmgpy.gibbs(*load("examples/abilities"), **{keyword: value})


@pytest.mark.parametrize(("platform", "expected"), [("win32", 61), ("linux", 128)])
def test_a_process_pool_is_no_larger_than_the_system_allows(monkeypatch, platform, expected):
    sizes = []

    def pool(size, *_, **__):
        sizes.append(size)
        return ThreadPoolExecutor(1)

    monkeypatch.setattr(workers, "sys", SimpleNamespace(platform=platform, modules=sys.modules))
    monkeypatch.setattr(workers, "ProcessPoolExecutor", pool)
    with workers.workers(128, processes=True):
        assert sizes == [expected]


@pytest.mark.parametrize(
    ("tick", "wall", "cpu", "expected"),
    [(1 / 64, 0.004, 0, 0.004), (1 / 64, 0.004, 1 / 64, 0.004), (1 / 64, 2, 1, 1 + 1 / 64), (0, 2, 1, 1)],
)
def test_cpu_time_is_right_to_within_a_tick_and_exact_for_a_busy_thread(monkeypatch, tick, wall, cpu, expected):
    clocks = SimpleNamespace(perf_counter=iter([0, wall]).__next__, thread_time=iter([0, cpu]).__next__)
    monkeypatch.setattr(clock, "time", clocks)
    monkeypatch.setattr(clock, "CPU_TICK", tick)
    assert clock.Stopwatch().cpu_seconds() == expected
