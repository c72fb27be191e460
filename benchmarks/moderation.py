"""Bias and coverage of conditional indirect effects, with no options: python -m benchmarks.moderation [repetitions]"""

import sys

import numpy as np
import pandas as pd

import dmgpy

MODEL, ROWS, VALUES = "m ~ x\ny ~ x + m + z + m:z", 200, [3.0, 4.0, 5.0]
A, B, C = 0.5, -0.6, 0.25
TRUTH = np.array([*(A * (B + C * z) for z in VALUES), A * C])
NAMES = [*(f"indirect at z = {z:g}" for z in VALUES), "index"]


def simulate(rng: np.random.Generator, missing_given: str | None, n: int = ROWS) -> pd.DataFrame:
    """If z has missing values, they are about a quarter, and more where the column `missing_given` is high."""
    x = rng.normal(2, 1, n)
    z = 3.4 + 0.3 * x + rng.normal(size=n)
    m = 1 + A * x + rng.normal(size=n)
    table = pd.DataFrame({"x": x, "z": z, "m": m, "y": 0.2 * x + (B + C * z) * m - 0.3 * z + rng.normal(size=n)})
    if missing_given:
        column = table[missing_given]
        table["z"] = table["z"].mask((column - column.mean()) / column.std() + rng.normal(size=n) > 0.95)
    return table


def figures(table: pd.DataFrame, seed: int) -> np.ndarray:
    found = dmgpy.effects(dmgpy.gibbs(MODEL, table, seed=seed, jobs=1), "x", "y", at={"z": VALUES}).moderation
    assert found is not None
    rows = pd.concat([found.conditional, found.indices])
    return rows.loc[rows["effect"] == "indirect", ["mean", "lower", "upper"]].to_numpy().T


def main(repetitions: int) -> None:
    for missing_given in (None, "x", "y"):
        runs = [figures(simulate(np.random.default_rng(seed), missing_given), seed) for seed in range(repetitions)]
        means, lower, upper = np.moveaxis(runs, 1, 0)
        covers, root = (lower < TRUTH) & (upper > TRUTH), np.sqrt(repetitions)
        columns = {"truth": TRUTH, "bias": means.mean(axis=0) - TRUTH, "bias error": means.std(axis=0) / root}
        columns |= {"coverage": covers.mean(axis=0), "coverage error": covers.std(axis=0) / root}
        print(f"z missing given {missing_given}" if missing_given else "complete rows")
        print(pd.DataFrame(columns, NAMES).round(3), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 300)
