"""How often warnings, modification indices and intervals are right, on simulated tables."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.markdown import table
from dmgpy import CovarianceData, Model, Posterior, assess, fit, gibbs

REPETITIONS, STEPS = 200, 1500
NAMES = [f"x{j}" for j in range(1, 10)]
THREE = Model.from_lavaan("f =~ x1 + x2 + x3\ng =~ x4 + x5 + x6\nh =~ x7 + x8 + x9")
ONE = Model.from_lavaan("f =~ x1 + x2 + x3")
TWO = Model.from_lavaan("f =~ x1 + x2\ng =~ x3 + x4")
LOADING, CORRELATION = 0.7, 0.4


def population(cross_loading: float = 0.0) -> np.ndarray:
    loadings = np.kron(np.eye(3), np.full((3, 1), LOADING))
    loadings[8, 0] = cross_loading
    factors = CORRELATION + (1 - CORRELATION) * np.eye(3)
    return loadings @ factors @ loadings.T + (1 - LOADING**2) * np.eye(9)


def samples(covariance: np.ndarray, n: int, count: int = REPETITIONS) -> Iterator[pd.DataFrame]:
    rng, p = np.random.default_rng([n, len(covariance)]), len(covariance)
    for _ in range(count):
        yield pd.DataFrame(rng.multivariate_normal(np.zeros(p), covariance, n), columns=NAMES[:p])


def sample(model: Model, frame: pd.DataFrame, seed: int) -> Posterior:
    return gibbs(model, frame, STEPS, seed=seed, jobs=1)


def rate(events: Sequence[float]) -> str:
    """With its Monte Carlo error. Each table gives an event, or the share of several."""
    return f"{np.mean(events):.1%} ({100 * np.std(events) / math.sqrt(len(events)):.1f})"


def covers(row: pd.Series, truth: float) -> bool:
    return bool(row["lower"] <= truth <= row["upper"])


def warning_rows() -> Iterator[list[str]]:
    heywood = np.array([[1, 0.8, 0.8], [0.8, 1, 0.5], [0.8, 0.5, 1]])
    overlapping = np.where(np.kron(np.eye(2), np.ones((2, 2))), 0.4, 0.5) + 0.6 * np.eye(4)
    designs = {
        "r12 = r13 = 0.8, r23 = 0.5, n = 200": (ONE, heywood, 200),
        "two factors that would correlate 1.25, n = 200": (TWO, overlapping, 200),
        "one factor on independent columns, n = 200": (ONE, np.eye(3), 200),
        "the true model, n = 50": (THREE, population(), 50),
        "the true model, n = 100": (THREE, population(), 100),
        "the true model, n = 300": (THREE, population(), 300),
    }
    for name, (model, covariance, n) in designs.items():
        frames = enumerate(samples(covariance, n, REPETITIONS // 2))
        said = [(sample(model, frame, seed).warnings, fit(model, frame).warnings) for seed, frame in frames]
        yield [
            name,
            *(
                rate([any(words in warning for warning in both[k]) for both in said])
                for words in ("boundary", "is empty")
                for k in (0, 1)
            ),
        ]


def assessment_rows() -> Iterator[list[str]]:
    for cross_loading, n in [(0.0, 200), (0.0, 1000), (0.3, 200), (0.3, 1000)]:
        covariance, size = population(cross_loading), 10**8
        limit = fit(THREE, CovarianceData(pd.DataFrame(covariance, NAMES, NAMES), size))
        omega = assess(limit).reliability.loc[("g", "omega"), "mean"]
        events: dict[str, list[list[bool]]] = {"`gibbs`": [], "`fit`": []}
        for seed, frame in enumerate(samples(covariance, n)):
            for found, result in zip(events.values(), (sample(THREE, frame, seed), fit(THREE, frame)), strict=True):
                assessment = assess(result)
                indices = [covers(assessment.indices.loc[name], getattr(limit, name)) for name in ("rmsea", "cfi")]
                reliability = covers(assessment.reliability.loc["g", "omega"], omega)
                found.append([bool(assessment.tables()[-1].rows), *indices, reliability])
        for method, found in events.items():
            yield [f"{limit.rmsea:.3f}", f"{n:,}", method, *map(rate, zip(*found, strict=True))]


def mode_sentence() -> str:
    names, below, covered = [f"{name} <-> {name}" for name in NAMES], [], []
    for frame in samples(population(), 50):
        summary = fit(THREE, frame, "map").summary()
        variances = summary.loc[[*names, "f <-> f", "g <-> g", "h <-> h"], ["lower", "upper"]].dropna()
        below.append((variances["lower"] < 0).any())
        covered.append(np.mean([covers(row, 1 - LOADING**2) for name, row in variances.iterrows() if name in names]))
    return (
        f"With `fit --method map` at n = 50, a variance's interval goes below 0 in {rate(below)} of the fits. The "
        f"items' error variances that are not on the boundary are covered {rate(covered)} of the time."
    )


def tables() -> str:
    with threadpool_limits(1):
        warnings = table(
            ["Data", "boundary: `gibbs`", "boundary: `fit`", "empty: `gibbs`", "empty: `fit`"], list(warning_rows())
        )
        header = [
            "Population RMSEA",
            "n",
            "From",
            "Lists an absent edge",
            "RMSEA covered",
            "CFI covered",
            "Omega covered",
        ]
        assessments, mode = table(header, list(assessment_rows())), mode_sentence()
    return f"""## Error rates of warnings and of `assess`

`python -m benchmarks error_rates`. The true model has three factors that correlate {CORRELATION}, each with
three loadings of {LOADING}. Each `gibbs` run is one chain of {STEPS:,} steps.
Monte Carlo errors are in brackets, in points.

The share of {REPETITIONS // 2} tables that get each warning:

{warnings}

{REPETITIONS} tables for each row, with 95% intervals. Where the population's RMSEA is not 0,
the model lacks a cross-loading of 0.3.

{assessments}

{mode}
"""
