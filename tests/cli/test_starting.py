"""A command does not wait for libraries that it has no use for."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("line", "used", "unused"),
    [
        ("example democracy {folder}", "typer", {"numpy", "pandas"}),
        ("check {folder}/democracy", "pandas", {"numba", "scipy"}),
        ("gibbs {folder}/democracy 100", "numba", {"arviz_stats", "scipy.stats"}),
    ],
)
def test_what_a_command_imports(cli, pytestconfig, line, used, unused):
    cli("example", "democracy")
    words = [word.format(folder=Path.cwd()) for word in line.split()]
    command = [sys.executable, "-X", "importtime", "-m", "dmgpy", *words]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True, check=True)
    imported = {row.rpartition("|")[2].strip() for row in done.stderr.splitlines()}
    imported |= {name.partition(".")[0] for name in imported}
    assert used in imported and not unused & imported
