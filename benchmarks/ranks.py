"""Ranked columns, with no other option: bias, coverage and false alarms on a plain truth.

`python -m benchmarks.ranks REPETITIONS` prints a longer study. If `SACHS_CSV` is set, as `learn` describes, that table
is timed.
"""

import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr
from scipy.stats import poisson
from threadpoolctl import threadpool_limits

import dmgpy
from benchmarks.markdown import table

ROWS, REPETITIONS = 200, 20
MODEL = "f =~ a + b + c\nf ~ x"
TRUTH = pd.Series({"x -> f": 0.5, "f -> a": 0.9, "f -> b": 0.75, "f -> c": 0.6})


def gaussian(n: int, rng: np.random.Generator) -> pd.DataFrame:
    columns = {"x": rng.normal(size=n)}
    for edge, slope in TRUTH.items():
        parent, child = str(edge).split(" -> ")
        columns[child] = slope * columns[parent] + np.sqrt(1 - slope**2) * rng.normal(size=n)
    return pd.DataFrame(columns).drop(columns="f")


def missing_at_random(z: pd.DataFrame) -> pd.DataFrame:
    """a is missing where b is in its top third, and c where x is in its bottom third."""
    return np.exp(z.assign(a=z.a.mask(z.b > 0.43), c=z.c.mask(z.x < -0.43)))


MARGINS: dict[str, Callable[[pd.DataFrame], pd.DataFrame]] = {
    "lognormal": np.exp,
    "Poisson counts of mean 2": lambda z: z.apply(lambda column: poisson.ppf(ndtr(column), 2)),
    "60% zeros, then skewed": lambda z: np.expm1((z - 0.25).clip(0)),
    "lognormal, a third of two columns missing at random": missing_at_random,
}


def one_fit(margins: Callable[[pd.DataFrame], pd.DataFrame], seed: int) -> list[float]:
    """The mean error and the coverage of the standardised paths; and whether the run converged, or misfit was found."""
    rows = margins(gaussian(ROWS, np.random.default_rng(seed)))
    posterior = dmgpy.gibbs(dmgpy.Model(MODEL, ranks="all"), rows, seed=seed, jobs=1)
    found, fit = posterior.summary().loc[TRUTH.index], dmgpy.assess(posterior)
    covers = (found["standardized_lower"] < TRUTH) & (found["standardized_upper"] > TRUTH)
    alarms = fit.indices.loc["ppp", "mean"] < 0.05, fit.absent_edges["p_adjusted"].min() < 0.05
    return [(found["standardized"] - TRUTH).mean(), covers.mean(), bool(posterior.converged), *alarms]


def calibration(repetitions: int) -> Iterator[list[str]]:
    for name, margins in MARGINS.items():
        runs = np.array([one_fit(margins, seed) for seed in range(repetitions)])
        means, errors = runs.mean(axis=0), runs.std(axis=0, ddof=1) / np.sqrt(repetitions)
        bias, coverage = f"{means[0]:.3f} ± {errors[0]:.3f}", f"{100 * means[1]:.1f} ± {100 * errors[1]:.1f}"
        yield [name, bias, coverage, *(f"{count:.0f}" for count in runs[:, 2:].sum(axis=0))]


def sachs_sentence(path: Path) -> str:
    rows, edges = pd.read_csv(path).select_dtypes("number"), pd.read_csv(path.with_name("sachs_edges.csv"))
    model = "\n".join(["cyclic", *(f"{parent} -> {child}" for parent, child in edges.to_numpy())])
    dmgpy.learn(rows[:50], ranks="all", sweeps=20, jobs=1)  # compiles
    calls: dict[str, Callable[[], Any]] = {
        "gibbs": lambda: dmgpy.gibbs(dmgpy.Model(model, ranks="all"), rows, seed=1, jobs=1),
        "learn": lambda: dmgpy.learn(rows, ranks="all", seed=1, jobs=1),
    }
    times = []
    for name, call in calls.items():
        start, result = time.process_time(), call()
        verdict = "" if result.converged else " without converging"
        times.append(f"`{name}` takes {time.process_time() - start:.1f} CPU-seconds{verdict}")
    return f"On Sachs's {len(rows):,} rows of {rows.shape[1]} columns and their network, {' and '.join(times)}."


def calibration_table(repetitions: int) -> str:
    header = ["Columns", "Bias", "95% intervals cover", "Converged", "Called misfit", "An edge is suggested"]
    return table(header, calibration(repetitions))


def tables() -> str:
    with threadpool_limits(1):
        parts = [
            "## Ranks",
            f"`python -m benchmarks ranks`. A factor with three indicators and a cause, in {REPETITIONS} tables of "
            f"{ROWS} rows, fitted with `--ranks all`. Bias and coverage are means over the standardised paths, ± their "
            "standard errors. The last three columns count tables.",
            calibration_table(REPETITIONS),
        ]
        if sachs := os.environ.get("SACHS_CSV"):
            parts.append(sachs_sentence(Path(sachs)))
    return "\n\n".join(parts)


if __name__ == "__main__":
    with threadpool_limits(1):
        print(calibration_table(int(sys.argv[1])))
