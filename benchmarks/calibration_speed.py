"""The CPU time of 1,000 repetitions of the abilities model, and of 1,000 fits by lavaan: see docs/calibration.md.

python -m benchmarks.calibration_speed

Ours is the whole command. lavaan's is its calls of `cfa` alone, after a first, on tables that it has simulated before.
"""

import subprocess
import tempfile
from pathlib import Path

from benchmarks.processes import dmgpy

LAVAAN = """
suppressMessages(library(lavaan))
model <- "visual =~ x1 + x2 + x3; textual =~ x4 + x5 + x6; speed =~ x7 + x8 + x9"
implied <- fitted(cfa(model, HolzingerSwineford1939))$cov
set.seed(1)
tables <- replicate(1000, as.data.frame(MASS::mvrnorm(301, rep(0, 9), implied)), simplify = FALSE)
cat(sum(system.time(for (table in tables) suppressWarnings(cfa(model, table)))[1:2]))
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for command in ("example abilities", "gibbs abilities --seed 1"):
            dmgpy(command, Path(folder))
        ours = dmgpy("power abilities --from-fit --n 301 --repetitions 1000 --seed 1 --jobs 1", Path(folder))
    theirs = float(subprocess.run(["Rscript", "-e", LAVAAN], check=True, capture_output=True, text=True).stdout)
    print(f"dmgpy power: {ours.cpu_seconds:.1f} CPU seconds. lavaan: {theirs:.1f}.")


if __name__ == "__main__":
    main()
