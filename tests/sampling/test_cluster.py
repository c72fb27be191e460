"""A real Dask scheduler and workers on loopback, each in a separate folder."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dmgpy
from dmgpy.sampling import cluster
from dmgpy.sampling.cluster import ClusterError
from dmgpy.sampling.workers import workers
from tests.mixed.cases import load

COMMANDS = [
    "gibbs abilities 200 --chains 2",
    "compare democracy",
    "learn stress --n 72 --sweeps 200",
    "covariance simulate yeast --sizes 30 --runs 4 --sweeps 20",
    "chain simulate --responses 3 --sizes 20 --repetitions 2 --models ar1 --no-plots",
]


DASK_WITHOUT_DMGPY = """
import sys
from dask.cli import run_cli

class Absent:
    def find_spec(self, name, *_):
        if name == "dmgpy":
            raise ModuleNotFoundError("No module named 'dmgpy'", name=name)

sys.meta_path.insert(0, Absent())
run_cli()
"""


class Dask:
    """A scheduler, which has no dmgpy, and its workers."""

    def __init__(self, new_folder):
        self.new_folder, self.processes = new_folder, []

    def start(self, *arguments, folder=None, has_dmgpy=True):
        folder = folder or self.new_folder("dask")
        program = ["-m", "dask"] if has_dmgpy else ["-c", DASK_WITHOUT_DMGPY]
        options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(folder)}
        command = [sys.executable, *program, *arguments, *options]
        self.processes.append(subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL))
        return self.processes[-1]

    def start_scheduler(self):
        file = self.new_folder("dask") / "address.json"
        self.scheduler = self.start("scheduler", "--port", "0", "--scheduler-file", file, has_dmgpy=False)
        deadline = time.monotonic() + 60
        while not (file.exists() and file.read_text().endswith("}")) and time.monotonic() < deadline:
            time.sleep(0.05)
        self.address = json.loads(file.read_text())["address"]

    def start_worker(self, **options):
        return self.start("worker", self.address, "--nthreads", "1", "--no-nanny", **options)


@pytest.fixture
def dask(tmp_path_factory):
    dask = Dask(tmp_path_factory.mktemp)
    try:
        dask.start_scheduler()
        yield dask
    finally:
        for process in dask.processes:
            process.kill()
            process.wait()


def without_times(printed):
    return {key: value for key, value in printed.items() if "seconds" not in key}


def test_results_are_the_local_ones_while_a_worker_is_left_and_the_draws_are_kept_after(dask, cli, monkeypatch):
    address, processes = dask.address, [dask.start_worker(), dask.start_worker()]
    for example, folder in product(["abilities", "democracy", "stress", "yeast"], ["local", "remote"]):
        cli("example", example, folder)

    def run(folder, command, *options):
        with chdir(folder):
            return cli(*command.split(), "--seed", 1, "--json", *options).json

    for command in COMMANDS:
        local, remote = run("local", command), run("remote", command, "--scheduler", address)
        assert without_times(remote) == without_times(local), command

    def kill_one(progress):
        if progress.done and processes[0].poll() is None:
            processes[0].kill()

    model, frame = load("examples/abilities-missing")
    remote = dmgpy.gibbs(model, frame, 3000, chains=4, seed=1, scheduler=address, progress=kill_one)
    assert processes[0].poll() is not None
    np.testing.assert_array_equal(remote.values, dmgpy.gibbs(model, frame, 3000, chains=4, seed=1).values)

    monkeypatch.setattr(cluster, "REPLACEMENT_SECONDS", 0.5)
    model, frame = load("examples/abilities")
    local = dmgpy.gibbs(model, frame, 100, seed=1).run.draws[0]

    def run_and_kill(process, cause):
        def kill(progress):
            if progress.done >= len(local):
                process.kill()

        with pytest.raises(ClusterError, match=cause) as caught:
            dmgpy.gibbs(model, frame, 1_000_000, seed=1, scheduler=dask.address, progress=kill)
        np.testing.assert_array_equal(caught.value.draws[0][: len(local)], local)

    run_and_kill(processes[1], "has lost its last worker")
    dask.start_worker()
    run_and_kill(dask.scheduler, "has stopped answering")


def test_a_command_on_a_broken_cluster_keeps_a_partial_log(cli, monkeypatch):
    class Breaking(ThreadPoolExecutor):
        def submit(self, work, sampler, chain, *counts):
            if chain.steps >= 50:
                raise ClusterError("the cluster broke", "Mend it")
            return super().submit(work, sampler, chain, *counts)

    monkeypatch.setattr("dmgpy.sampling.workers.cluster", lambda _: Breaking(1))
    cli("example", "abilities")
    outcome = cli("gibbs", "abilities", 1_000_000, "--seed", 1, "--scheduler", "mock")
    assert outcome.status == 2 and "the cluster broke" in outcome.err
    assert len(pd.read_csv("abilities.mcmc.partial", sep=r"\s+", comment="#")) >= 50


def test_a_worker_without_dmgpy_is_named(dask, cli):
    dask.start_worker(has_dmgpy=False)
    cli("example", "abilities")
    outcome = cli("gibbs", "abilities", "--scheduler", dask.address)
    assert outcome.status == 2
    assert re.search(r"worker at tcp://127.0.0.1:\d+ has no dmgpy", outcome.err)


def test_a_worker_that_joins_with_another_version_gives_no_result(dask, tmp_path):
    shutil.copytree(Path(dmgpy.__file__).parent, tmp_path / "dmgpy", ignore=shutil.ignore_patterns("__pycache__"))
    with (tmp_path / "dmgpy/errors.py").open("a") as source:
        source.write("CHANGED = True\n")
    first = dask.start_worker()
    with workers(scheduler=dask.address) as executor:
        assert executor.submit(abs, -1).result() == 1
        with pytest.raises(ValueError, match="invalid literal"):
            executor.submit(int, "a task's error is its caller's").result()
        dask.start_worker(folder=tmp_path)
        first.kill()
        with pytest.raises(ClusterError, match=r"worker at tcp://.* has another version of dmgpy"):
            executor.submit(abs, -1).result()


def test_an_unreachable_scheduler_is_a_clear_error(cli, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    cli("example", "abilities")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        outcome = cli("gibbs", "abilities", "--scheduler", f"127.0.0.1:{closed.getsockname()[1]}")
    assert outcome.status == 2
    assert "no Dask scheduler answers" in outcome.err
