"""How often `invariance` finds a planted difference, and how often it names a false one.

    python -m benchmarks.invariance [DATA_SETS [DESIGN ...]]

Each item has a standard deviation of 1 in the first group, of 500 rows. The others have other latent means and
variances, and in the last one intercept and one loading, of different factors and chosen at random, differ by 0.3.
"""

import sys
import time
from dataclasses import dataclass

import numpy as np
import pandas as pd

import dmgpy
from dmgpy.mixed.invariance.result import NAMED
from dmgpy.mixed.invariance.runs import Runs
from dmgpy.mixed.invariance.steps import Steps
from dmgpy.sampling.chains import RunLength

ROWS, PLANTED = 500, 0.3


@dataclass(frozen=True)
class Design:
    groups: int
    factors: int
    items: int
    planted: float = PLANTED

    @property
    def text(self) -> str:
        names = np.arange(self.factors * self.items).reshape(self.factors, -1)
        return "\n".join(f"f{j} =~ " + " + ".join(f"y{i}" for i in row) for j, row in enumerate(names))


DESIGNS = {
    "2 groups, 3 x 3 items": Design(2, 3, 3),
    "2 groups, 2 x 6 items": Design(2, 2, 6),
    "4 groups, 2 x 4 items": Design(4, 2, 4),
    "2 groups, 3 x 4 items, none planted": Design(2, 3, 4, 0.0),
}


def simulate(design: Design, rng: np.random.Generator) -> tuple[pd.DataFrame, list[str]]:
    """The rows, and the names of the intercept and the loading that differ."""
    p, factor = design.factors * design.items, np.repeat(range(design.factors), design.items)
    loadings, parts = rng.uniform(0.6, 0.8, p), []
    shifted, weakened = rng.permutation(design.factors)[:2] * design.items + rng.integers(design.items, size=2)
    for group in range(design.groups):
        latents = np.sqrt(0.6) * rng.standard_normal((ROWS, design.factors)) + np.sqrt(0.4) * rng.normal(size=(ROWS, 1))
        if group:
            latents = latents * rng.uniform(0.9, 1.2, design.factors) + rng.normal(0, 0.3, design.factors)
        change = design.planted if group == design.groups - 1 else 0.0
        values = latents[:, factor] * (loadings - change * (np.arange(p) == weakened))
        values += np.sqrt(1 - loadings**2) * rng.standard_normal((ROWS, p)) + change * (np.arange(p) == shifted)
        parts.append(pd.DataFrame(values).add_prefix("y").assign(group=group))
    planted = [f"_INT -> y{shifted}", f"f{factor[weakened]} -> y{weakened}"]
    return pd.concat(parts, ignore_index=True), planted if design.planted else []


def differing(design: Design, frame: pd.DataFrame, seed: int) -> list[str]:
    """`invariance(...).differing`, without the comparison of the steps, which takes most of its time."""
    steps = Steps(dmgpy.Model(design.text, group="group"), frame, None)
    parameters, _ = Runs(steps, RunLength(), seed, jobs=1).loosen()
    return list(parameters.index[parameters["probability"] > NAMED])


def main(repetitions: int, names: list[str]) -> None:
    print("design | intercepts found | loadings found | data sets with a false one | CPU-seconds each")
    for name in (name for name in DESIGNS if not names or any(word in name for word in names)):
        rng, outcomes, start = np.random.default_rng(1), [], time.process_time()
        for seed in range(repetitions):
            frame, planted = simulate(DESIGNS[name], rng)
            named = differing(DESIGNS[name], frame, seed)
            found = [parameter in named for parameter in planted] or [np.nan, np.nan]
            outcomes.append([*found, bool(set(named) - set(planted))])
        shares = np.mean(outcomes, axis=0)
        cells = [f"{share:.0%} ({np.sqrt(share * (1 - share) / repetitions):.0%})" for share in shares]
        print(" | ".join([name, *cells, f"{(time.process_time() - start) / repetitions:.1f}"]), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100, sys.argv[2:])
