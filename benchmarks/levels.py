"""Two-level models: the intervals' coverage with 30 clusters, and the sampler's cost as the rows grow.

python benchmarks/levels.py coverage [REPETITIONS]
python benchmarks/levels.py speed
python benchmarks/levels.py tutorial FOLDER    (after `Rscript tests/mixed/reference/levels.R tutorial FOLDER`)
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import dmgpy

MODEL = dmgpy.Model(
    "level: 1\nfw =~ y1 + y2 + y3\nfw ~ x\nlevel: 2\nfb =~ y1 + y2 + y3\nfb ~ w",
    cluster="cluster",
)
REGRESSION = dmgpy.Model("level: 1\ny1 ~ x\nlevel: 2\ny1 ~ w", cluster="cluster")
LOADINGS = np.array([1.0, 0.8, 0.7])


def simulate(sizes: np.ndarray, between: float, rng: np.random.Generator) -> pd.DataFrame:
    """The factor within has the variance 1, as has each error. `between` is the factor's between clusters."""
    cluster, count = np.repeat(np.arange(len(sizes)), sizes), len(sizes)
    x, w = rng.standard_normal(len(cluster)), rng.standard_normal(count)
    within = np.outer(0.5 * x + 0.75**0.5 * rng.standard_normal(len(x)), LOADINGS) + rng.standard_normal((len(x), 3))
    effects = np.outer(0.5 * w + 0.75**0.5 * rng.standard_normal(count), LOADINGS) + 0.5 * rng.standard_normal(
        (count, 3)
    )
    frame = pd.DataFrame(within + between**0.5 * effects[cluster], columns=["y1", "y2", "y3"])
    return frame.assign(x=x, w=w[cluster], cluster=cluster)


def truth(model: dmgpy.Model, between: float) -> dict[str, dict[str, float]]:
    """By kind, the true values of the model's parameters."""
    slope, items = 0.5 * between**0.5, list(enumerate(LOADINGS, 1))
    if model is REGRESSION:
        return {
            "within": {"x -> y1 @ within": 0.5, "y1 <-> y1 @ within": 1.75},
            "between coefficients": {"w -> y1 @ between": slope, "_INT -> y1 @ between": 0.0},
            "between variances": {"y1 <-> y1 @ between": between},
            "icc": {"y1": 1.25 * between / (2 + 1.25 * between)},
        }
    return {
        "within": {"x -> fw @ within": 0.5, "fw <-> fw @ within": 0.75}
        | {f"fw -> y{k} @ within": loading for k, loading in items[1:]}
        | {f"y{k} <-> y{k} @ within": 1.0 for k, _ in items},
        "between coefficients": {"w -> fb @ between": slope}
        | {f"fb -> y{k} @ between": loading for k, loading in items[1:]}
        | {f"_INT -> y{k} @ between": 0.0 for k, _ in items},
        "between variances": {"fb <-> fb @ between": 0.75 * between}
        | {f"y{k} <-> y{k} @ between": 0.25 * between for k, _ in items},
        "icc": {f"y{k}": (part := between * (b**2 + 0.25)) / (part + b**2 + 1) for k, b in items},
    }


def coverage(repetitions: int) -> None:
    for name, model in {"regression": REGRESSION, "factors": MODEL}.items():
        for between in (0.05, 0.5):
            rng, values, covered, converged = np.random.default_rng(1), truth(model, between), [], 0
            for seed in range(repetitions):
                frame = simulate(rng.integers(5, 16, 30), between, rng)
                posterior = dmgpy.gibbs(model, frame, 1000, chains=2, seed=seed, jobs=1)
                bounds = pd.concat([posterior.summary(), posterior.icc])
                converged += np.nanmax(bounds["rhat"]) < 1.05
                covered.append(
                    {
                        (kind, key): bounds.at[key, "lower"] <= value <= bounds.at[key, "upper"]
                        for kind, part in values.items()
                        for key, value in part.items()
                    }
                )
            table = pd.DataFrame(covered).rename(columns=lambda key: key[0])
            print(f"{name}, between {between}: R-hat under 1.05 in {converged} of {repetitions}")
            for kind in values:
                shares = table[[kind]].mean(axis=1)
                least = table[[kind]].mean().min()
                print(f"  {kind}: {shares.mean():.1%} (error {shares.sem():.1%}), least {least:.0%}", flush=True)


def speed() -> None:
    for clusters, scale in ((200, 1), (200, 1), (2000, 1), (2000, 40)):  # the first compiles
        frame = simulate(scale * np.resize([5, 10, 15, 20], clusters), 0.5, np.random.default_rng(1))
        posterior = dmgpy.gibbs(MODEL, frame, 2500, chains=4, seed=1, jobs=1)
        seconds, least = posterior.sampling_cpu_seconds, posterior.summary()["ess_bulk"].min()
        print(f"{len(frame):,} rows in {clusters:,} clusters: {seconds:.2f} CPU-seconds, least ESS {least:,.0f}")


def tutorial(folder: Path) -> None:
    theirs = json.loads((folder / "tutorial.json").read_text())
    ours = dmgpy.fit(dmgpy.Model(theirs["model"], cluster="cluster"), pd.read_csv(folder / "tutorial.csv"))
    expected = pd.DataFrame(theirs["parameters"], index=["estimate", "se"]).T
    print("Greatest differences:", (ours.summary()[["estimate", "se"]] - expected).abs().max().to_dict())
    print(f"log-likelihood {ours.loglik:.3f} and {theirs['logl']:.3f}")
    print(f"chi-square {ours.chisq:.3f} and {theirs['chisq']:.3f}")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["coverage", *count]:
            coverage(int(count[0]) if count else 100)
        case ["speed"]:
            speed()
        case ["tutorial", folder]:
            tutorial(Path(folder))
        case _:
            sys.exit(__doc__)
