"""From command to table on the examples: the first run ever, and later ones."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.markdown import table
from benchmarks.processes import dmgpy, python
from benchmarks.sampling import stan
from dmgpy import read_table

LIBRARIES = "numpy, scipy.optimize, pandas, networkx, lark, typer, rich.progress, numba"
COMMANDS = [
    "gibbs democracy",
    "gibbs abilities-ordinal",
    "check democracy",
    "fit democracy",
    "score-bidirected stress --n 72",
    "learn democracy",
    "covariance fit yeast --n 134",
    "chain fit pilot --predictors fibre:protein --responses bact:rum",
]


def tables() -> str:
    rows_of_democracy = read_table(Path(__file__).parent / "domains/democracy.train")
    stan("democracy", rows_of_democracy)  # installs CmdStan, if need be
    began = time.perf_counter()
    stan("democracy", rows_of_democracy, "--compile")
    stan_seconds = time.perf_counter() - began
    rows, firsts, laters = [], [], []
    with TemporaryDirectory() as name:
        folder = Path(name)
        for example in ("democracy", "abilities-ordinal", "stress", "yeast", "pilot"):
            dmgpy(f"example {example}", folder)
        imports = min(python("-c", f"import {LIBRARIES}", folder=folder).seconds for _ in range(3))
        for number, command in enumerate(COMMANDS):
            first, *later = (dmgpy(command, folder, DMGPY_CACHE=f"{name}/cache{number}") for _ in range(4))
            firsts.append(first.seconds)
            laters.append(sorted(cost.seconds for cost in later)[1])
            memory = [f"{cost.megabytes:.0f}" for cost in (first, later[0])]
            rows.append(
                [
                    f"`{' '.join(command.split()[:3]).removesuffix(' --n')}`",
                    f"{firsts[-1]:.1f}",
                    f"{laters[-1]:.1f}",
                    *memory,
                ]
            )
        help_seconds = min(dmgpy("--help", folder).seconds for _ in range(3))
    return f"""## Waiting

Seconds on the clock for the whole command: the first run with an empty cache, which compiles, and the median of
three more.

{table(["command", "first (s)", "later (s)", "first (MB)", "later (MB)"], rows)}

Stan compiles and runs the democracy model in {stan_seconds:.0f} s, so the first `gibbs democracy` takes
{firsts[0] / stan_seconds:.2f} of its time. Importing dmgpy's libraries takes {imports:.1f} s, and a later run
{laters[0] / imports:.2f} times that. `dmgpy --help` takes {help_seconds:.2f} s.
"""
