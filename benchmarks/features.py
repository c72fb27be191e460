"""What each feature costs as a command and in Python: on a typical study, a large one, and ten times that.

`python -m benchmarks.features WORD ...` prints the rows of the inputs whose titles have one of the words.
"""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from subprocess import CalledProcessError
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyreadstat
from threadpoolctl import threadpool_limits

import dmgpy
from benchmarks import graph, groups, levels, models, moderation, ordinal_speed, processes, ranks, robust
from benchmarks.markdown import table
from dmgpy import chain

MOST_SECONDS, SLOW = 40, 10
TRUTH = "m ~ 0.5*x\ny ~ 0.3*m + 0.1*x\nx ~~ 1*x\nm ~~ 1*m\ny ~~ 1*y"
WRITERS = {"sav": pyreadstat.write_sav, "dta": pyreadstat.write_dta, "parquet": pd.DataFrame.to_parquet}


@dataclass
class Study:
    """The domain `d`: a model's text, its rows and any other files. `size` takes the place of {size} in a command."""

    text: str
    frame: pd.DataFrame | None = None
    files: dict[str, str] = field(default_factory=dict)
    formats: tuple[str, ...] = ()
    size: int = 0
    folder: Path = Path()

    def write(self) -> None:
        for name, text in (self.files | {"d.graph" if "->" in self.text else "d.lav": self.text}).items():
            (self.folder / name).write_text(text)
        if self.frame is not None:
            self.frame.round(5).to_csv(self.folder / "d.csv", index=False)
        for suffix in self.formats:
            WRITERS[suffix](self.frame, str(self.folder / f"rows.{suffix}"))

    @cached_property
    def run(self) -> dmgpy.Posterior:
        return dmgpy.gibbs(self.text, self.frame, seed=1)


def with_lines(case: models.Case, lines: str) -> Study:
    return Study(f"{case[0]}\n{lines}", case[1])


def survey(n: int, lines: str) -> Study:
    rng = np.random.default_rng(0)
    return with_lines((robust.MODEL, robust.simulate("clusters", n, rng).assign(w=rng.uniform(1, 4, n))), lines)


def two_levels(clusters: int, ordinal: bool = False) -> Study:
    frame = levels.simulate(np.resize([5, 10, 15, 20], clusters), 0.5, np.random.default_rng(1))
    lines = "cluster cluster"
    if ordinal:
        frame.iloc[:, :3] = np.digitize(frame.iloc[:, :3], [-1.5, 0, 1.5])
        lines += "\nordinal y1 y2 y3"
    return Study(f"{lines}\n{levels.MODELS['factors']}", frame)


def dense_graph(size: int) -> Study:
    """Five arrows and one `<->` for each variable, and every tenth is latent."""
    edges = [*graph.random_edges("->", 5 * size, 1, size), *graph.random_edges("<->", size, 2, size)]
    latents = " ".join(f"v{k}" for k in range(1, size - 1, 10))
    return Study("\n".join([*edges, f"v{size // 2} -> y", f"v{size - 1} -> x", "x -> y", f"latent {latents}"]))


def candidates(count: int) -> Study:
    """A pilot of 40 runs with 10 predictors and 10 responses, and candidates that cost 1 to 4."""
    rng, names = np.random.default_rng(0), [f"x{k}" for k in range(10)]
    pilot = pd.DataFrame(rng.normal(size=(40, 20)), columns=[*names, *(f"y{k}" for k in range(10))])
    runs = pd.DataFrame(rng.uniform(-1, 1, (count, 10)), columns=names).assign(price=rng.uniform(1, 4, count))
    return Study("", pilot, {"runs.csv": runs.to_csv(index=False)})


def design(study: Study) -> object:
    guess = chain.fit(study.frame, "x0:x9", "y0:y9", seed=1).guess()
    runs = pd.read_csv(study.folder / "runs.csv")
    return chain.design(guess, candidates=runs, cost="price", budget=100, seed=1)


def check_file(suffix: str, study: Study) -> object:
    return dmgpy.check(study.text, dmgpy.read_table(study.folder / f"rows.{suffix}"))


STEPS: dict[str, tuple[str, Callable[[Study], object]]] = {
    "gibbs": ("d --seed 1", lambda d: d.run.summary()),
    "assess": ("d", lambda d: dmgpy.assess(d.run)),
    "compare": ("d", lambda d: dmgpy.compare([d.run])),
    "predict": ("d", lambda d: dmgpy.predict(d.run)),
    "predict --do": ("F0=1 d", lambda d: dmgpy.predict(d.run, do="F0=1")),
    "predict --plausible": ("20 d", lambda d: dmgpy.predict(d.run, plausible=20)),
    "effects --at": ("z=-1sd,0,+1sd d", lambda d: dmgpy.effects(d.run, at="z=-1sd,0,+1sd")),
    "table": ("d --format docx", lambda d: dmgpy.table(d.run).to_docx()),
    "invariance": ("d --seed 1", lambda d: dmgpy.invariance(d.text, d.frame, seed=1)),
    "power": (
        "d --truth truth.lav --n {size} --repetitions 100 --seed 1",
        lambda d: dmgpy.power(d.text, TRUTH, d.size, 100, seed=1),
    ),
    "graph": ("d --from x --to y", lambda d: dmgpy.graph(d.text, source="x", target="y")),
    "learn --ranks": ("all d --seed 1", lambda d: dmgpy.learn(d.frame, ranks="all", seed=1)),
    "learn --factors": ("auto d --seed 1", lambda d: dmgpy.learn(d.frame, factors="auto", seed=1)),
    "chain fit": ("d --predictors x0:x9 --responses y0:y9", lambda d: chain.fit(d.frame, "x0:x9", "y0:y9")),
    "chain design --cost": ("price --budget 100 --candidates runs.csv --from-fit d --seed 1", design),
} | {f"check --data rows.{suffix}": ("d", partial(check_file, suffix)) for suffix in WRITERS}
"""By the start of a command: the rest of it, and the same work in Python."""

ROWS = (300, 10_000, 100_000)
AFTER_FACTORS = "gibbs, table, predict --do, predict --plausible"
INPUTS: dict[str, tuple[tuple[int, int, int], Callable[[int], Study], str]] = {
    "rows of 15 items": (ROWS, lambda n: Study(*models.factor_chain(3, n)), AFTER_FACTORS),
    "items in 1,000 rows": ((15, 50, 500), lambda p: Study(*models.factor_chain(p // 5, 1000)), AFTER_FACTORS),
    "groups of 300 rows, 9 items": (
        (2, 3, 30),
        lambda count: with_lines(groups.simulate(count, 3, 3), "group group"),
        "gibbs, assess, invariance",
    ),
    "rows of a growth curve": (ROWS, lambda n: Study(*models.growth(n)), "gibbs, predict"),
    "rows with a product": (
        ROWS,
        lambda n: Study(moderation.MODEL, moderation.simulate(np.random.default_rng(0), None, n)),
        "gibbs, effects --at",
    ),
    "rows with `--cluster`, `--weights`": (ROWS, lambda n: survey(n, "cluster school\nweights w"), "gibbs, assess"),
    "clusters at two levels": ((50, 1000, 10_000), two_levels, "gibbs, assess, predict"),
    "clusters of ordinal items": ((30, 100, 1000), partial(two_levels, ordinal=True), "gibbs, predict"),
    "rows of 4 ranked columns": (
        (300, 3000, 30_000),
        lambda n: Study(f"ranks all\n{ranks.MODEL}", np.exp(ranks.gaussian(n, np.random.default_rng(0)))),
        "gibbs, assess, learn --ranks",
    ),
    "rows of 10 five-level items": (
        (300, 1000, 10_000),
        lambda n: with_lines(ordinal_speed.items(n, 2, ordinal_speed.likert(10)), "ordinal y0:y9"),
        "gibbs, assess, compare",
    ),
    "rows of a planned mediation": (
        ROWS,
        lambda _: Study("m ~ a*x\ny ~ b*m + x\nab := a*b", files={"truth.lav": TRUTH}),
        "power",
    ),
    "variables of a dense graph": ((15, 30, 300), dense_graph, "graph"),
    "columns of 2 factors, 500 rows": (
        (10, 20, 200),
        lambda p: Study(*models.correlated_factors(2, p // 2, 500)),
        "learn --factors",
    ),
    "candidate runs": ((100, 2000, 20_000), candidates, "chain fit, chain design --cost"),
    "rows in a file": (
        ROWS,
        lambda n: Study(*models.factor_chain(3, n), formats=tuple(WRITERS)),
        ", ".join(f"check --data rows.{suffix}" for suffix in WRITERS),
    ),
}
"""By what grows: its three sizes, the study of a size, and the steps to take in turn."""


def cell(step: str, study: Study) -> str:
    rest, in_python = STEPS[step]
    try:
        cost = processes.dmgpy(f"{step} {rest.format(size=study.size)}", study.folder, cpu_limit=MOST_SECONDS)
    except CalledProcessError as failure:
        return processes.outcome(failure, MOST_SECONDS)
    if cost.cpu_seconds > SLOW and step != "gibbs":  # later steps need its run
        return f"{cost.cpu_seconds:.1f} / - / {cost.megabytes:.0f}"
    began = time.process_time()
    in_python(study)
    return f"{cost.cpu_seconds:.1f} / {time.process_time() - began:.2f} / {cost.megabytes:.0f}"


@contextmanager
def written(make: Callable[[int], Study], size: int) -> Iterator[Study]:
    with TemporaryDirectory() as folder:
        study = replace(make(size), size=size, folder=Path(folder))
        study.write()
        yield study


def rows(title: str) -> list[list[str]]:
    sizes, make, steps = INPUTS[title]
    cells: dict[str, list[str]] = {step: [] for step in steps.split(", ")}
    with written(make, sizes[0]) as study:
        for step in cells:
            STEPS[step][1](study)  # imports and compiles
    for size in sizes:
        with written(make, size) as study:
            for step, found in cells.items():
                found.append(cell(step, study))
    heading = [f"**{title}**", *(f"**{size:,}**" for size in sizes)]
    return [heading, *([f"`{step}`", *found] for step, found in cells.items())]


@threadpool_limits.wrap(1)
def tables() -> str:
    found = [row for title in INPUTS for row in rows(title)]
    return f"""## Features

`python -m benchmarks features`. Each cell has the command's CPU-seconds from start-up to the written files, its Python
function's CPU-seconds (not timed past {SLOW} s), and the command's megabytes. Settings are the defaults, with robust
intervals, but that `power` makes 100 repetitions. `table` writes Word, `--plausible` is 20, and `--do` sets the first
of a chain of factors, which changes every variable. A cluster at two levels has 5 to 20 rows.

{table(["input and command", "small", "large", "ten times large"], found)}
"""


if __name__ == "__main__":
    with threadpool_limits(1):
        for name in INPUTS:
            if any(word in name for word in sys.argv[1:]):
                print(*map(" | ".join, rows(name)), sep="\n", flush=True)
