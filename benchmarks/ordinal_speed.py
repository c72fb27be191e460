"""Ordinal models: a converged posterior beside lavaan's point estimate."""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import norm
from threadpoolctl import threadpool_limits

from benchmarks.markdown import table
from benchmarks.ordinal import FIVE, bfi
from dmgpy import Model, gibbs

SEEDS = 3
LAVAAN = """suppressMessages(library(lavaan)); data <- read.csv("data.csv"); text <- readLines("model.lav")
estimate <- function() cfa(text, data, ordered = TRUE, missing = if (anyNA(data)) "pairwise" else "listwise")
first <- sum(system.time(estimate())[1:2])
cat(if (first < 2) sum(system.time(estimate())[1:2]) else first)"""
Case = tuple[str, pd.DataFrame]


def items(rows: int, factors: int, cuts: np.ndarray, loadings: tuple[float, float] = (0.55, 0.85)) -> Case:
    """Factors that correlate 0.3, with an item for each row of `cuts`."""
    rng, each = np.random.default_rng(0), len(cuts) // factors
    scores = rng.multivariate_normal(np.zeros(factors), 0.3 + 0.7 * np.eye(factors), rows).repeat(each, axis=1)
    loading = rng.uniform(*loadings, len(cuts))
    underlying = scores * loading + rng.standard_normal(scores.shape) * np.sqrt(1 - loading**2)
    frame = pd.DataFrame((underlying[:, :, None] > cuts).sum(axis=2)).add_prefix("y")
    return "\n".join(f"f{k} =~ " + " + ".join(frame.columns[k * each : (k + 1) * each]) for k in range(factors)), frame


def likert(n_items: int, levels: int = 5) -> np.ndarray:
    return np.linspace(-1.3, 1.3, levels - 1) + np.linspace(-0.4, 0.4, n_items)[:, None]


def binary(n_items: int) -> np.ndarray:
    return np.linspace(-1.2, 1.2, n_items)[:, None]


def symptoms(n_items: int) -> np.ndarray:
    return norm.isf(np.geomspace(0.02, 0.32, n_items))[:, None]


def gaps(case: Case, share: float) -> Case:
    text, frame = case
    return text, frame.mask(np.random.default_rng(1).random(frame.shape) < share)


CASES: dict[str, Callable[[], Case]] = {
    "15 five-level items of 3 factors, 500 rows": lambda: items(500, 3, likert(15)),
    "bfi: 25 items, 2,800 rows": lambda: (FIVE, bfi().iloc[:, :25]),
    "40 binary items of one factor, 5,000 rows": lambda: items(5000, 1, binary(40), (0.4, 0.8)),
    "9 binary symptoms, present in 2 to 32% of 1,000 rows": lambda: items(1000, 1, symptoms(9), (0.6, 0.85)),
    "15 five-level items, 50,000 rows": lambda: items(50_000, 3, likert(15)),
    "8 four-level items of 2 factors, 150 rows": lambda: items(150, 2, likert(8, 4)),
    "48 seven-level items of 6 factors, 1,200 rows": lambda: items(1200, 6, likert(48, 7)),
    "20 binary symptoms of 2 factors, 3,000 rows": lambda: items(3000, 2, symptoms(20), (0.6, 0.85)),
    "24 five-level items, 30% missing, 2,000 rows": lambda: gaps(items(2000, 4, likert(24)), 0.3),
}


def lavaan_seconds(text: str, frame: pd.DataFrame) -> float:
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(Path(folder, "data.csv"), index=False)
        Path(folder, "model.lav").write_text(text + "\n")
        done = subprocess.run(["Rscript", "-e", LAVAAN], cwd=folder, check=True, stdout=subprocess.PIPE)
    return float(done.stdout)


def timed_run(text: str, frame: pd.DataFrame, seed: int) -> tuple[float, float]:
    start = time.process_time()
    posterior = gibbs(Model(text, ordinal="all"), frame, seed=seed, jobs=1)
    least = posterior.summary()["ess_bulk"].min()
    assert posterior.converged
    return time.process_time() - start, least


def rows() -> Iterator[list[str]]:
    timed_run(*items(100, 1, likert(4)), seed=0)  # compiles
    for name, make in CASES.items():
        case = make()
        seconds, least = zip(*(timed_run(*case, seed) for seed in range(SEEDS)), strict=True)
        ours, theirs = statistics.median(seconds), lavaan_seconds(*case)
        spread = f"{ours:.2f} ({min(seconds):.2f} to {max(seconds):.2f})"
        yield [name, spread, f"{min(least):,.0f}", f"{theirs:.2f}", f"{ours / theirs:.2f}"]


def tables() -> str:
    with threadpool_limits(1):
        times = table(["data", "dmgpy (by seed)", "least ESS", "lavaan", "ratio"], rows())
    return f"""## Ordinal items beside lavaan

CPU seconds for a converged `gibbs` with its summary, as the median of {SEEDS} seeds, and for lavaan's WLSMV estimate
with its standard errors and test. Neither counts starting up or reading. The sampler was tuned on the first five.

{times}
"""
