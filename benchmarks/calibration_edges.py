"""How often one more edge wins the Bayes factor, with BIC beside it: see docs/calibration.md.

python -m benchmarks.calibration_edges FOLDER [--repetitions 100] [--seed 1] [EDGE ...]

Each result is saved in FOLDER as it ends, and is not computed again.
"""

import argparse
import json
import math
import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

import dmgpy
from benchmarks.calibration_designs import THREE, Design, covariances, factor, factors, items, lines, variances
from benchmarks.markdown import table
from dmgpy.mixed.power import design
from dmgpy.mixed.power.results import share_error


@dataclass(frozen=True)
class Edge:
    """`line` has {} for the edge's value. At the `real` one, BIC finds it in some samples of 200 and not in others.

    The smaller model is the `base` with the line `absent`.
    """

    name: str
    base: str
    line: str
    real: float
    absent: str = ""


def path(names: list[str], value: float) -> str:
    return lines((covariances(pair, value) for pair in pairwise(names)), variances(names, 1))


TWO_FACTORS, CORRELATED = lines(factor("F", THREE), factor("G", THREE)), factors("FG", THREE, 0.4)
EDGES = [
    Edge("path between columns", lines("m ~ 0.5?x; y ~ 0.4?m", variances("xmy", 1)), "y ~ {}?x", 0.18),
    Edge("path between latents", TWO_FACTORS, "G ~ {}?F", 0.22, "F ~~ 0*G"),
    Edge("cross-loading", CORRELATED, "F =~ {}?g3", 0.2),
    Edge("residual covariance", CORRELATED, "f2 ~~ {}?g2", 0.12),
    Edge("factor covariance", TWO_FACTORS, "F ~~ {}?G", 0.22, "F ~~ 0*G"),
    Edge("chord in a bi-directed path of 12", path(items("v", 12), 0.2), "v4 ~~ {}?v8", 0.15),
    Edge(
        "tail on a clique of 6",
        lines(covariances(items("c", 6), 0.4), variances(items("c", 6), 1), path(items("t", 2), 0.3)),
        "c6 ~~ {}?t1",
        0.13,
    ),
]


def scores(model: dmgpy.Model, rows: pd.DataFrame, seed: int) -> list[float]:
    """The log marginal likelihood and its error, or NaN where it is refused; and BIC on the same scale."""
    posterior = dmgpy.gibbs(model, rows, 500, chains=2, seed=seed, missing="none", jobs=1)
    by_bic = -dmgpy.fit(model, rows, missing="none").bic / 2
    try:
        estimate = dmgpy.marginal_likelihood(posterior)
    except dmgpy.InputError:
        return [math.nan, math.nan, by_bic]
    return [estimate.value, estimate.standard_error, by_bic]


def run(edge: Edge, n: int, value: float, folder: Path, repetitions: int, seed: int) -> np.ndarray:
    """A row for each data set: the log Bayes factor for the edge, its Monte Carlo error, and BIC's version of it."""
    file = folder / f"{re.sub(r'[^a-z0-9]+', '-', edge.name)}.{n}.{value}.{seed}.json"
    found = json.loads(file.read_text()) if file.exists() else []
    larger = Design(edge.name, n, lines(edge.base, edge.line.format(value)))
    models, population = [larger.model, Design(edge.name, n, lines(edge.base, edge.absent)).model], larger.population
    for repetition in range(len(found), repetitions):
        rows = population.simulate(design.Design(n), np.random.default_rng([seed, n, repetition]))
        one, other = (scores(model, rows, repetition) for model in models)
        found.append([one[0] - other[0], math.hypot(one[1], other[1]), one[2] - other[2]])
        file.write_text(json.dumps(found))
    return np.array(found[:repetitions])


def wins(logs: np.ndarray) -> str:
    count, total = (logs > 0).sum(), np.isfinite(logs).sum()
    return f"{100 * count / total:.0f} ± {100 * share_error(count, total):.0f}"


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("edges", nargs="*", help="parts of the names of the edges to run; by default all")
    parser.add_argument("--repetitions", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_intermixed_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    header = ["Edge", "Null, 200", "BIC", "Null, 2,000", "BIC", "Real, 200", "BIC", "Gap", "Error", "Refused"]
    print(table(header, []))
    for edge in EDGES:
        if any(part in edge.name for part in given.edges or [""]):
            cases = [(200, 0.0), (2000, 0.0), (200, edge.real)]
            results = [run(edge, n, value, given.folder, given.repetitions, given.seed) for n, value in cases]
            bayes, error, bic = np.concatenate(results).T
            shares = [wins(result[:, column]) for result in results for column in (0, 2)]
            gap = f"{np.nanmedian(bayes - bic):+.1f}"
            row = [edge.name, *shares, gap, f"{np.nanmedian(error):.2f}", int(np.isnan(bayes).sum())]
            print(table(header, [row]).splitlines()[-1], flush=True)


if __name__ == "__main__":
    main()
