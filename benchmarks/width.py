"""How each command grows with rows, variables, missingness patterns, draws and test rows, from reading to writing."""

import json
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from subprocess import CalledProcessError
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import dmgpy
from benchmarks import models, processes
from benchmarks.markdown import table
from dmgpy.files.mcmc import write_mcmc

SIZES: dict[str, Callable[[], models.Case]] = {
    "1,000 rows": lambda: models.factor_chain(2, 1000),
    "100,000 rows": lambda: models.factor_chain(2, 100_000),
    "1,000,000 rows": lambda: models.factor_chain(2, 1_000_000),
    "100 variables": lambda: models.sparse_paths(100, 2000),
    "1,000 variables": lambda: models.sparse_paths(1000, 2000),
}
SLOW = 30


def commands(folder: Path, graph: str, frame: pd.DataFrame) -> dict[str, Callable[[], object]]:
    """Each command line, and the same work in Python."""
    path, run = (folder / "b.graph").read_text(), cache(lambda: dmgpy.load_posterior(folder / "d"))
    x, y = ",".join(frame.columns[:3]), ",".join(frame.columns[3:53])
    return {
        "gibbs d --json": lambda: dmgpy.gibbs(graph, frame).summary(),
        "check d": lambda: dmgpy.check(graph, frame),
        "fit d": lambda: dmgpy.fit(graph, frame),
        "assess d": lambda: dmgpy.assess(run()),
        "effects d": lambda: dmgpy.effects(run()),
        "predict d d.train": lambda: dmgpy.predict(run(), frame),
        "compare d": lambda: dmgpy.compare({"d": run()}),
        "report d": lambda: dmgpy.make_report(run()).html,
        "learn d": lambda: dmgpy.learn(frame),
        "score-bidirected d --graph b.graph": lambda: dmgpy.score_bidirected(path, frame),
        "covariance fit d --graph b.graph": lambda: dmgpy.covariance.fit(path, frame).to_dict(),
        f"chain fit d --predictors {x} --responses {y}": lambda: dmgpy.chain.fit(frame, x, y).summary(),
    }


def clocked(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def write_table(path: Path, frame: pd.DataFrame) -> None:
    write_mcmc(path, list(frame), [frame.to_numpy().round(5)])


def write_domain(folder: Path, graph: str, frame: pd.DataFrame) -> None:
    write_table(folder / "d.train", frame)
    (folder / "d.graph").write_text(graph)
    (folder / "b.graph").write_text("\n".join(f"y{k} <-> y{k + 1}" for k in range(frame.shape[1] - 1)))


def every_command(folder: Path) -> str:
    cells: dict[str, list[str]] = defaultdict(list)
    for case in (lambda: models.factor_chain(2, 100), *SIZES.values()):  # the first compiles
        graph, frame = case()
        write_domain(folder, graph, frame)
        for line, action in commands(folder, graph, frame).items():
            row = cells[f"`{line.partition(' d')[0]}`"]
            try:
                cost = processes.dmgpy(line, folder)
            except CalledProcessError as failure:
                row.append(processes.outcome(failure))
                continue
            inside = f"{clocked(action):.2g}" if cost.seconds < SLOW else "-"
            row.append(f"{cost.seconds:.1f} / {inside} / {cost.megabytes:.0f}")
            if line.startswith("gibbs"):
                cells["its sampling, CPU s"].append(f"{json.loads(cost.out)['sampling_cpu_seconds']:.2f}")
    return table(["command", *SIZES], ([name, *row[1:]] for name, row in cells.items()))


def with_gaps(case: models.Case, share: float) -> models.Case:
    graph, frame = case
    return graph, frame.mask(np.random.default_rng(0).random(frame.shape) < share)


def gibbs_cases() -> Iterator[tuple[str, models.Case, int | None, int]]:
    """A name, a model with its data, a number of steps and a number of test rows."""
    for p in (10, 100, 1000):
        yield f"{p:,} indicators of {p // 5} factors", models.factor_chain(p // 5, 2000), None, 0
    for q, each in ((10, 10), (50, 20)):
        yield f"{q * each:,} indicators of {q} correlated factors", models.correlated_factors(q, each, 2000), None, 0
    for p in (100, 1000):
        yield f"{p:,} indicators of one factor", models.simulate(models.loadings(1, p), {}, 2000), None, 0
    for p in (100, 1000):
        yield f"{p:,} variables in feedback loops", models.feedback_pairs(p // 4, 2000), None, 0
    for p in (100, 1000):
        yield f"{p:,} variables, 1% missing", with_gaps(models.sparse_paths(p, 2000), 0.01), None, 0
    for n, share in ((200, 0.02), (2000, 0.05), (5000, 0.17)):
        case = with_gaps(models.factor_chain(4, n), share)
        yield f"{len(case[1].isna().drop_duplicates()):,} missingness patterns", case, None, 0
    for share in (0.9, 0.995):
        graph, frame = models.factor_chain(2, 2000)
        frame.loc[: int(share * len(frame)) - 1, "y2"] = np.nan
        yield f"10 indicators, one {share:.1%} missing", (graph, frame), None, 0
    yield "150 predictors, 100 rows", models.simulate({(f"x{k}", "y"): 0.1 for k in range(150)}, {}, 100), None, 0
    for steps in (10_000, 100_000, 1_000_000):
        yield f"{steps:,} draws", models.factor_chain(2, 1000), steps, 0
    for rows in (1000, 10_000, 100_000):
        yield f"{rows:,} test rows", models.factor_chain(2, 1000), None, rows


def gibbs_rows(folder: Path) -> Iterator[list[str]]:
    for name, (graph, frame), steps, n_test in gibbs_cases():
        write_domain(folder, graph, frame)
        test = models.factor_chain(2, n_test)[1]
        if n_test:
            write_table(folder / "d.test", test)
        cost = processes.dmgpy(f"gibbs d {steps or ''} --seed 1 --json", folder)
        inside = f"{clocked(partial(in_python, graph, frame, steps, test)):.1f}" if cost.seconds < SLOW else "-"
        yield [name, f"{cost.seconds:.1f}", inside, *shares(cost), f"{cost.megabytes:.0f}"]
        (folder / "d.test").unlink(missing_ok=True)


def in_python(graph: str, frame: pd.DataFrame, steps: int | None, test: pd.DataFrame) -> None:
    posterior = dmgpy.gibbs(graph, frame, steps, seed=1)
    posterior.summary()
    if len(test):
        posterior.predictive_loglik(test)


def shares(cost: processes.Cost) -> list[str]:
    return [f"{cost.cpu_seconds:.1f}", f"{json.loads(cost.out)['sampling_cpu_seconds']:.2f}"]


def on_cores(count: int, line: str, folder: Path) -> processes.Cost:
    """With no earlier log to replace. `--jobs 1` would not do, as a second thread helps to write."""
    (folder / "d.mcmc").unlink(missing_ok=True)
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:count])
    try:
        return processes.dmgpy(line, folder)
    finally:
        os.sched_setaffinity(0, cores)


def long_rows(folder: Path) -> Iterator[list[str]]:
    for name, case, steps in (
        ("3,115 missingness patterns, 10,000 steps", with_gaps(models.factor_chain(4, 5000), 0.17), 10_000),
        ("250 indicators, 12,000 steps", models.factor_chain(50, 2000), 12_000),
        ("1,000 sparse variables, 2,500 steps", models.sparse_paths(1000, 2000), 2500),
        ("10 indicators, 500,000 steps", models.factor_chain(2, 1000), 500_000),
    ):
        write_domain(folder, *case)
        one, two = (on_cores(count, f"gibbs d {steps} --chains 4 --seed 1 --json", folder) for count in (1, 2))
        yield [name, *shares(one), f"{one.seconds:.1f}", f"{two.seconds:.1f}", f"{one.seconds / two.seconds:.2f}"]


def tables() -> str:
    with TemporaryDirectory() as name:
        folder = Path(name)
        dmgpy.gibbs(*with_gaps(models.factor_chain(4, 100), 0.1), 10).summary()  # compiles
        rows = every_command(folder)
        header = ["input", "command (s)", "Python (s)", "command's CPU (s)", "of which sampling", "MB"]
        sizes = table(header, gibbs_rows(folder))
        header = ["four chains on", "CPU on one core (s)", "of which sampling", "one core (s)", "two (s)", "gain"]
        cores = table(header, long_rows(folder))
    return f"""## Width

Each cell has the command's seconds from reading to writing, its Python function's seconds (not timed past {SLOW} s),
and the command's megabytes. Rows vary on a model of two factors and ten indicators, and variables on a sparse path
model with 2,000 rows. That has no latent for `predict` to score, and its correlations are too dense for `learn`.
`chain fit` takes 3 predictors and up to 50 responses.

{rows}

`gibbs` on simulated models, with its default run unless the number of draws is given. Python's time is that of `gibbs`
and `summary` on a DataFrame, with no imports or files.

{sizes}

Long runs on one core and on two. What is not sampling is start-up, reading, diagnostics and writing. It grows with
the numbers kept, so it outweighs sampling on the models that are cheapest to sample. Start-up and the printing of
numbers use one core.

{cores}
"""
