"""Timing whole processes."""

import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

MOST_SECONDS = 300


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float
    out: str


def python(*arguments: object, folder: Path, cpu_limit: int = MOST_SECONDS, **environment: str) -> Cost:
    """Run Python in `folder`. Its memory is read from GNU time, as a child's own figure starts at its parent's."""
    command = ["/usr/bin/time", "-f", "%U %S %M", "prlimit", f"--cpu={cpu_limit}", sys.executable, *map(str, arguments)]
    environment["PYTHONDONTWRITEBYTECODE"] = ""  # an installed package has its bytecode
    began = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, text=True)
    done.check_returncode()
    user, system, kilobytes = map(float, done.stderr.split()[-3:])
    return Cost(time.perf_counter() - began, user + system, kilobytes / 1024, done.stdout)


def dmgpy(line: str, folder: Path, cpu_limit: int = MOST_SECONDS, **environment: str) -> Cost:
    return python("-m", "dmgpy", *line.split(), folder=folder, cpu_limit=cpu_limit, **environment)


def outcome(failure: subprocess.CalledProcessError, cpu_limit: int = MOST_SECONDS) -> str:
    """What a table shows for a command that gave no result. A crash is raised again."""
    outcomes = {2: "refused", 3: "not converged", 128 + signal.SIGKILL: f"over {cpu_limit} s"}
    if failure.returncode not in outcomes:
        raise RuntimeError(failure.stderr) from failure
    return outcomes[failure.returncode]
