"""How often the Bayes factor finds thresholds that differ between two groups: python -m benchmarks.thresholds [N]

Four items have five levels and latent responses with a standard deviation of 1. The second group has another latent
mean and variance. A model with equal thresholds and loadings is set against one that frees the first item's second
threshold. And the first two steps of `invariance` are set against each other: all thresholds free, and all equal.
"""

import sys

import numpy as np
import pandas as pd

import dmgpy

ROWS, ITEMS, CUTS = 300, ["a", "b", "c", "d"], np.array([-1.2, -0.4, 0.4, 1.2])
PLANTED = {"none": (0, 0.0), "one threshold by 0.3": (1, 0.3), "one in every item by 0.3": (4, 0.3)}
"""The number of items whose second threshold is higher in the second group, and by how much."""
MODELS = {
    "equal": {"equal": "thresholds,loadings"},
    "one free": {"equal": "thresholds,loadings", "free": "a | t2"},
    "all free": {},
    "only thresholds equal": {"equal": "thresholds", "free": [f"{item} ~ 1" for item in ITEMS]},
}
PAIRS = [("one free", "equal"), ("all free", "only thresholds equal")]


def simulate(n_items: int, shift: float, rng: np.random.Generator) -> pd.DataFrame:
    parts = []
    for group, (mean, sd) in enumerate([(0.0, 1.0), (0.3, 1.1)]):
        responses = 0.7 * rng.normal(mean, sd, ROWS) + np.sqrt(0.51) * rng.standard_normal((len(ITEMS), ROWS))
        cuts = np.tile(CUTS, (len(ITEMS), 1))
        cuts[:n_items, 1] += group * shift
        levels = dict(zip(ITEMS, map(np.searchsorted, cuts, responses), strict=True))
        parts.append(pd.DataFrame(levels).assign(group=group))
    return pd.concat(parts, ignore_index=True)


def posterior(options: dict, table: pd.DataFrame, seed: int) -> dmgpy.Posterior:
    model = dmgpy.Model(f"f =~ {' + '.join(ITEMS)}", group="group", ordinal=ITEMS, **options)
    return dmgpy.gibbs(model, table, ess=200, seed=seed, jobs=1)


def main(repetitions: int) -> None:
    for name, planted in PLANTED.items():
        evidence = []
        for seed in range(repetitions):
            table = simulate(*planted, np.random.default_rng(seed))
            runs = {model: posterior(options, table, seed) for model, options in MODELS.items()}
            evidence.append({model: dmgpy.marginal_likelihood(run).value for model, run in runs.items()})
        found = pd.DataFrame(evidence)
        factors = pd.DataFrame({free: found[free] - found[tied] for free, tied in PAIRS})
        columns = {"mean log Bayes factor": factors.mean(), "its error": factors.sem(), "wins": (factors > 0).mean()}
        print(f"Differing: {name}\n{pd.DataFrame(columns).round(2)}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10)
