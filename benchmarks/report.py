"""From a finished run to conclusions: `assess`, `effects`, `predict`, `report` and `compare`, beside `gibbs`."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import dmgpy
from benchmarks import models, processes
from benchmarks.covariance import seconds
from benchmarks.markdown import table
from dmgpy.files.runs import load_posterior
from dmgpy.mixed.analysis import assess, effects, predict
from dmgpy.report.page import make_report

ROOT = Path(__file__).parents[1]
COMMANDS = ["assess", "effects", "predict", "report", "compare"]
DOMAINS = {
    "examples/democracy": [],
    "examples/abilities": [],
    "examples/abilities-missing": [],
    "examples/abilities-ordinal": [],
    "examples/aspirations": ["--n", "329"],
    "benchmarks/domains/factors": [],
}
LAVAAN = """
suppressMessages(library(lavaan))
fit <- suppressWarnings(sem(readLines("peer.lav"), read.csv("peer.csv"), missing = "MISSING", ordered = ORDERED))
time <- function(work) min(replicate(2, sum(system.time(suppressWarnings(work()))[1:2])))
cat(time(function() list(fitMeasures(fit), resid(fit, "cor"), inspect(fit, "r2"), modindices(fit))),
    time(function() lavPredict(fit, se = if (ORDERED) "none" else "standard")))
"""
EVERYTHING = """
import sys
from pathlib import Path
from dmgpy.files.runs import load_posterior
from dmgpy.mixed.analysis import assess, effects, predict
from dmgpy.mixed.evidence.comparison import compare
from dmgpy.report.page import make_report
posterior = load_posterior(Path(sys.argv[1]))
assess(posterior), effects(posterior), compare([posterior], jobs=1), make_report(posterior).html
posterior.problem.unobserved or predict(posterior)
"""


def least_seconds(*arguments: object, folder: Path) -> float:
    return min(processes.python(*arguments, folder=folder, OPENBLAS_NUM_THREADS="1").cpu_seconds for _ in range(2))


def commands_table(folder: Path) -> str:
    rows = []
    for path, options in DOMAINS.items():
        name = Path(path).name
        for file in ROOT.glob(f"{path}.*"):
            shutil.copy(file, folder)
        whole = least_seconds("-m", "dmgpy", "gibbs", name, "--seed", 1, *options, folder=folder)
        times = {
            command: least_seconds("-m", "dmgpy", command, name, folder=folder)
            for command in COMMANDS
            if not (command == "predict" and "--n" in options)
        }
        totals = sum(times.values()), least_seconds("-c", EVERYTHING, name, folder=folder), times["report"]
        cells = [f"{times[command]:.2f}" if command in times else "-" for command in COMMANDS]
        rows.append([name, f"{whole:.2f}", *cells, *(f"{total / whole:.1f}" for total in totals)])
    return table(["model", "gibbs", *COMMANDS, "five commands", "one process", "`report` alone"], rows)


def python_table(folder: Path) -> str:
    from threadpoolctl import threadpool_limits

    rows = []
    for name in ("democracy", "abilities-missing", "abilities-ordinal", "factors"):
        posterior = load_posterior(folder / name)
        with threadpool_limits(1):
            works = assess, effects, predict, lambda own: make_report(own).html
            times = [seconds(lambda work=work, own=posterior: work(own), 2) for work in works]  # type: ignore[misc]
        rows.append([name, *(f"{own:.3f}" for own in [*times, *_lavaan(folder, posterior)])])
    header = ["model", "assess", "effects", "predict", "make_report", "lavaan's fit figures", "lavPredict"]
    return table(header, rows)


def _lavaan(folder: Path, posterior: dmgpy.Posterior) -> list[float]:
    specification, sample = posterior.problem.specification, posterior.problem.observations[0]
    lines = [f"{a} ~~ {b}" for a, b in specification.graph.bidirected.edges]
    for a, b in specification.graph.directed.edges:
        lines.append(f"{a} =~ {b}" if b in specification.observed else f"{b} ~ {a}")
    (folder / "peer.lav").write_text("\n".join([*lines, ""]))
    pd.DataFrame(sample.values, columns=specification.observed).to_csv(folder / "peer.csv", index=False)
    script = LAVAAN.replace("MISSING", "ml" if sample.n_missing else "listwise")
    script = script.replace("ORDERED", str(bool(specification.ordinal)).upper())
    done = subprocess.run(["Rscript", "-"], input=script, cwd=folder, capture_output=True, text=True, check=True)
    return list(map(float, done.stdout.split()))


def large_table(folder: Path) -> str:
    rng, n, rows = np.random.default_rng(0), 100_000, []
    for label, factors in [("50 columns", 10), ("50 columns, 5% missing", 10), ("15 five-level columns", 3)]:
        latents = rng.standard_normal((n, factors)) @ np.triu(0.5 ** np.abs(np.subtract.outer(*[range(factors)] * 2)))
        values = latents.repeat(5, axis=1) + rng.standard_normal((n, 5 * factors))
        lines = [f"f{k // 5} -> y{k}" for k in range(5 * factors)] + [f"f{k} -> f{k + 1}" for k in range(factors - 1)]
        if "missing" in label:
            values[rng.random(values.shape) < 0.05] = np.nan
        if "level" in label:
            values, lines = np.searchsorted([-1.5, -0.5, 0.5, 1.5], values), [*lines, "ordinal y0:y14"]
        pd.DataFrame(values).add_prefix("y").to_csv(folder / "large.train", index=False, float_format="%.4f")
        (folder / "large.graph").write_text("\n".join(lines))
        lines = ["gibbs large 200 --seed 1", *(f"{command} large" for command in COMMANDS[:4])]
        runs = [processes.dmgpy(line, folder) for line in lines]
        rows.append([label, *(f"{run.cpu_seconds:.1f} s, {run.megabytes:.0f} MB" for run in runs)])
    return table(["100,000 rows", "gibbs, 200 steps", *COMMANDS[:4]], rows)


def wide_table(folder: Path) -> str:
    rows, commands = [], [*COMMANDS, "fit"]
    for factors, missing in [(20, 0.0), (20, 0.05), (100, 0.0)]:
        graph, frame = models.factor_chain(factors, 2000)
        (folder / "d.graph").write_text(graph)
        frame.mask(np.random.default_rng(0).random(frame.shape) < missing).to_csv(folder / "d.train", index=False)
        runs = [processes.dmgpy(line, folder) for line in ["gibbs d 1000 --seed 1", *(f"{own} d" for own in commands)]]
        label = f"{5 * factors} columns" + f", {missing:.0%} missing" * bool(missing)
        rows.append([label, *(f"{run.cpu_seconds:.1f} s, {run.megabytes:.0f} MB" for run in runs)])
    return table(["2,000 rows", "gibbs, 1,000 steps", *commands], rows)


def tables() -> str:
    with tempfile.TemporaryDirectory() as name:
        parts = [
            "## Fit, effects, predictions and the report",
            "CPU seconds of whole commands, imports included: the least of two runs, with one BLAS thread. A "
            "covariance matrix has no rows to predict. The last three columns are multiples of `gibbs`, where the aim "
            "is 3 at most: the five commands, each with its own start; the same five results from one Python process, "
            "which writes no file, and in which the page computes its figures a second time; and `report`, whose page "
            "has the fit, indirect effects, sensitivity, marginal likelihood and LOO, but no predictions and no weaker "
            "or stronger prior.",
            commands_table(Path(name)),
            "The same from Python, after imports. lavaan 0.6.14 works at one estimate, already fitted, where dmgpy "
            "works over the draws. Its fit figures are `fitMeasures`, `resid`, R-squared and `modindices`.",
            python_table(Path(name)),
            "CPU time and peak memory of whole commands on a chain of factors with five indicators each.",
            large_table(Path(name)),
            wide_table(Path(name)),
        ]
    return "\n\n".join(parts)
