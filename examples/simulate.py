"""Write the simulated tables of the examples that are not public data: `python examples/simulate.py`."""

from pathlib import Path

import numpy as np
import pandas as pd


def clinic(rng: np.random.Generator, n: int = 600) -> pd.DataFrame:
    """Skewed stress raises a count of symptoms, which raises costs. Two fifths of the patients have none."""
    stress, first, second = rng.normal(size=(3, n))
    symptoms = 0.6 * stress + 0.8 * first
    costs = 0.5 * symptoms + np.sqrt(0.75) * second
    columns = {
        "stress": np.exp(stress).round(2),
        "symptoms": np.exp(0.8 + 0.8 * symptoms).astype(int),
        "costs": (200 * np.expm1(1.2 * (costs + 0.25).clip(0))).round().astype(int),
    }
    return pd.DataFrame(columns)


def pupils(rng: np.random.Generator, n_schools: int = 60) -> pd.DataFrame:
    """Three tests of a factor at each level. Homework raises a pupil's, and funding a school's."""
    school, loadings = np.repeat(np.arange(n_schools), rng.integers(8, 25, n_schools)), np.array([1, 0.8, 0.7])
    homework, funding = rng.normal(size=len(school)), rng.normal(size=n_schools)
    within = np.outer(0.4 * homework + rng.normal(size=len(school)), loadings) + rng.normal(0, 0.8, (len(school), 3))
    between = np.outer(0.3 * funding + rng.normal(0, 0.5, n_schools), loadings) + rng.normal(0, 0.25, (n_schools, 3))
    tests = dict(zip(["maths", "science", "writing"], (5 + within + between[school]).T, strict=True))
    return pd.DataFrame({"school": school + 1, "funding": funding[school], "homework": homework, **tests}).round(2)


def reading(rng: np.random.Generator, n: int = 300) -> pd.DataFrame:
    """A linear growth curve whose slope is steeper with tutoring. Poor readers tend to miss the last wave."""
    tutored = rng.integers(2, size=n)
    intercept, slope = rng.multivariate_normal([20, 3], [[16, -1], [-1, 1]], n).T
    slope += 0.8 * tutored
    scores = {f"read{wave + 1}": intercept + wave * slope + rng.normal(0, 2, n) for wave in range(4)}
    scores["read4"][scores["read3"] + rng.normal(0, 5, n) < 20] = np.nan
    return pd.DataFrame({"tutored": tutored, **scores}).round(1)


def survey(rng: np.random.Generator, n: int = 1500) -> pd.DataFrame:
    """Pupils in 50 schools. Those who score under 50 are all sampled, and a quarter of the others."""
    school = np.arange(n) % 50
    interest, error = 0.85 * rng.normal(size=(2, n)) + 0.5 * rng.normal(size=(2, 50))[:, school]
    items = {f"q{k}": 5 + interest + rng.normal(0, 0.7, n) for k in (1, 2, 3)}
    score = 55 + 5 * interest + 8 * error
    weight = np.where(score < 50, 1, 4)
    table = pd.DataFrame({"school": school + 1, "weight": weight, **items, "score": score}).round(1)
    return table[rng.random(n) < 1 / weight].sort_values("school", kind="stable")


def training(rng: np.random.Generator, n: int = 250) -> pd.DataFrame:
    """A randomised course raises confidence, which raises performance, and more so with support."""
    course = rng.integers(2, size=n)
    support = rng.normal(size=n)
    confidence = 0.6 * course + rng.normal(size=n)
    performance = 0.1 * course + 0.4 * confidence + 0.2 * support + 0.25 * confidence * support + rng.normal(size=n)
    columns = {"course": course, "support": support, "confidence": confidence, "performance": performance}
    return pd.DataFrame(columns).round(2)


def wellbeing(rng: np.random.Generator, n: int = 400) -> pd.DataFrame:
    """Six skewed five-point items of two factors that correlate -0.5."""
    factors = rng.multivariate_normal([0, 0], [[1, -0.5], [-0.5, 1]], n)
    loadings = np.tile([0.8, 0.7, 0.6], 2)
    responses = np.repeat(factors, 3, axis=1) * loadings + rng.normal(size=(n, 6)) * np.sqrt(1 - loadings**2)
    return pd.DataFrame(1 + np.digitize(responses, [-0.5, 0.3, 0.9, 1.5]), columns=[f"q{k}" for k in range(1, 7)])


if __name__ == "__main__":
    for simulate in (clinic, pupils, reading, survey, training, wellbeing):
        table = simulate(np.random.default_rng(1))
        table.to_csv(Path(__file__).with_name(f"{simulate.__name__}.csv"), index=False, lineterminator="\n")
