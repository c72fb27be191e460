"""How each command grows with rows, variables, missingness patterns, draws and test rows, from reading to writing."""

import json
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import dmgpy
from benchmarks import models, processes
from benchmarks.markdown import table
from dmgpy.files.mcmc import write_mcmc

ROWS = (1000, 100_000, 1_000_000)
ON_ROWS = [
    "gibbs d",
    "check d",
    "fit d",
    "assess d",
    "effects d",
    "predict d d.train",
    "compare d",
    "report d",
    "learn d",
    "score-bidirected d --graph b.graph",
    "covariance fit d --graph b.graph",
    "chain fit d --predictors y0:y2 --responses y3:y9",
]


def write_table(path: Path, frame: pd.DataFrame) -> None:
    write_mcmc(path, list(frame), [frame.to_numpy().round(5)])


def write_domain(folder: Path, graph: str, frame: pd.DataFrame) -> None:
    write_table(folder / "d.train", frame)
    (folder / "d.graph").write_text(graph)
    (folder / "b.graph").write_text("\n".join(f"y{k} <-> y{k + 1}" for k in range(frame.shape[1] - 1)))


def by_rows(folder: Path) -> str:
    cells: dict[str, list[str]] = {line: [] for line in ON_ROWS}
    for n in (100, *ROWS):  # the first compiles
        write_domain(folder, *models.factor_chain(2, n))
        for line, own in cells.items():
            cost = processes.dmgpy(f"{line} --json" if line != "report d" else line, folder)
            own.append(f"{cost.seconds:.1f} s, {cost.megabytes:.0f} MB")
    rows = ([f"`{line.partition(' d')[0]}`", *own[1:]] for line, own in cells.items())
    return table(["command", *(f"{n:,} rows" for n in ROWS)], rows)


def with_gaps(n: int, share: float) -> models.Case:
    graph, frame = models.factor_chain(4, n)
    return graph, frame.mask(np.random.default_rng(0).random(frame.shape) < share)


def gibbs_cases() -> Iterator[tuple[str, models.Case, int | None, int]]:
    """A name, a model with its data, a number of steps and a number of test rows."""
    for n in ROWS:
        yield f"{n:,} rows", models.factor_chain(2, n), None, 0
    for p in (10, 100, 1000):
        yield f"{p:,} variables, sparse paths", models.sparse_paths(p, 2000), None, 0
    for p in (50, 500):
        yield f"{p:,} indicators of {p // 5} factors", models.factor_chain(p // 5, 2000), None, 0
    for n, share in ((200, 0.02), (2000, 0.05), (5000, 0.17)):
        case = with_gaps(n, share)
        yield f"{len(case[1].isna().drop_duplicates()):,} missingness patterns", case, None, 0
    for steps in (10_000, 100_000, 1_000_000):
        yield f"{steps:,} draws", models.factor_chain(2, 1000), steps, 0
    for rows in (1000, 10_000, 100_000):
        yield f"{rows:,} test rows", models.factor_chain(2, 1000), None, rows


def by_size(folder: Path) -> Iterator[list[str]]:
    for name, (graph, frame), steps, n_test in gibbs_cases():
        write_domain(folder, graph, frame)
        test = models.factor_chain(2, n_test)[1]
        if n_test:
            write_table(folder / "d.test", test)
        cost = processes.dmgpy(f"gibbs d {steps or ''} --seed 1 --json", folder)
        began = time.perf_counter()
        posterior = dmgpy.gibbs(graph, frame, steps, seed=1)
        posterior.summary()
        if n_test:
            posterior.predictive_loglik(test)
        seconds = [cost.seconds, time.perf_counter() - began, cost.cpu_seconds]
        sampling = json.loads(cost.out)["sampling_cpu_seconds"]
        yield [name, *(f"{own:.1f}" for own in seconds), f"{sampling:.2f}", f"{cost.megabytes:.0f}"]
        (folder / "d.test").unlink(missing_ok=True)


def tables() -> str:
    with TemporaryDirectory() as name:
        folder = Path(name)
        dmgpy.gibbs(*with_gaps(100, 0.1), 10).summary()  # compiles
        rows = by_rows(folder)
        header = ["input", "command (s)", "Python (s)", "command's CPU (s)", "of which sampling", "MB"]
        sizes = table(header, by_size(folder))
        write_domain(folder, *with_gaps(5000, 0.17))
        one, two = (processes.dmgpy(f"gibbs d 3000 --chains 4 --seed 1 --jobs {k}", folder).seconds for k in (1, 2))
    return f"""## Width

Each command from reading to writing, on a model of two factors and ten indicators. `predict` scores every row.

{rows}

`gibbs` on simulated models, with its default run unless the number of draws is given. Python's time is that of `gibbs`
and `summary` on a DataFrame, with no imports or files.

{sizes}

A run of {one:.1f} s on one core takes {two:.1f} s on two: {one / two:.2f} times as fast.
"""
