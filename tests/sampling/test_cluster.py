"""A real Dask scheduler and two workers on loopback, each in a folder of its own."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import chdir
from itertools import product

import numpy as np
import pytest

import dmgpy
from dmgpy.sampling import workers
from tests.mixed.cases import load

COMMANDS = [
    "gibbs abilities 200 --chains 2",
    "compare democracy",
    "learn stress --n 72 --sweeps 200",
    "covariance simulate yeast --sizes 30 --runs 4 --sweeps 20",
    "chain simulate --responses 3 --sizes 20 --repetitions 2 --models ar1 --no-plots",
]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    processes = []

    def dask(*arguments):
        folder, command = tmp_path_factory.mktemp("dask"), [sys.executable, "-m", "dask", *arguments]
        options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(folder)}
        processes.append(subprocess.Popen(command + options, cwd=folder, env=environment, stderr=subprocess.DEVNULL))
        return folder

    try:
        file = dask("scheduler", "--port", "0", "--scheduler-file", "address.json") / "address.json"
        deadline = time.monotonic() + 60
        while not (file.exists() and file.read_text().endswith("}")) and time.monotonic() < deadline:
            time.sleep(0.05)
        address = json.loads(file.read_text())["address"]
        for _ in range(2):
            dask("worker", address, "--nthreads", "1", "--no-nanny")
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def without_times(printed):
    return {key: value for key, value in printed.items() if "seconds" not in key}


def test_commands_give_the_local_results_also_when_a_worker_is_killed(cluster, cli):
    address, processes = cluster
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


def test_an_unreachable_scheduler_is_a_clear_error(cli, monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.2)
    cli("example", "abilities")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        outcome = cli("gibbs", "abilities", "--scheduler", f"127.0.0.1:{closed.getsockname()[1]}")
    assert outcome.status == 2
    assert "no Dask scheduler answers" in outcome.err
