"""Two-level models: the sampler beside Stan, and as the rows grow. Other studies are run by name:

python -m benchmarks.levels coverage [REPETITIONS]    the intervals' coverage with 30 clusters
python -m benchmarks.levels ordinal [REPETITIONS]     the same with ordinal items, and the bias
python -m benchmarks.levels misfit [REPETITIONS]      how often each level is called misfit
python -m benchmarks.levels tutorial FOLDER           after `Rscript tests/mixed/reference/levels.R tutorial FOLDER`
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import dmgpy
from benchmarks.markdown import table
from benchmarks.sampling import beside_stan, stan
from dmgpy.sampling.diagnostics import Diagnostics

FACTORS = "level: 1\nfw =~ {0}\nfw ~ {1}\nlevel: 2\nfb =~ {0}\nfb ~ {2}"
TUTORIAL = dmgpy.Model(FACTORS.format("y1 + y2 + y3", "x1 + x2 + x3", "w1 + w2"), cluster="cluster")
MODELS = {"regression": "level: 1\ny1 ~ x1\nlevel: 2\ny1 ~ w1", "factors": FACTORS.format("y1 + y2 + y3", "x1", "w1")}
LOADINGS = np.array([1.0, 0.8, 0.7, 0.9, 0.8])
THRESHOLDS = {"y1": [-1.0, 0.0, 1.2], "y2": [0.4]}


def simulate(
    sizes: np.ndarray, between: float, rng: np.random.Generator, items: int = 3, causes: tuple[int, int] = (1, 1)
) -> pd.DataFrame:
    """The factor within has the variance 1, as has each error. `between` is the factor's between clusters."""
    cluster, parts, columns = np.repeat(np.arange(len(sizes)), sizes), [], {}
    for letter, count, n, error in zip("xw", causes, (len(cluster), len(sizes)), (1.0, 0.5), strict=True):
        values = rng.standard_normal((count, n))
        factor = 0.5 * values.sum(axis=0) / count**0.5 + 0.75**0.5 * rng.standard_normal(n)
        parts.append(np.outer(factor, LOADINGS[:items]) + error * rng.standard_normal((n, items)))
        columns |= {f"{letter}{k}": each[cluster] if letter == "w" else each for k, each in enumerate(values, 1)}
    frame = pd.DataFrame(parts[0] + between**0.5 * parts[1][cluster], columns=[f"y{k + 1}" for k in range(items)])
    return frame.assign(**columns, cluster=cluster)


def truth(name: str, between: float) -> dict[str, dict[str, float]]:
    """By kind, the true values of one of the `MODELS`."""
    slope, items = 0.5 * between**0.5, list(enumerate(LOADINGS[:3], 1))
    if name == "regression":
        return {
            "within": {"x1 -> y1 @ within": 0.5, "y1 <-> y1 @ within": 1.75},
            "between coefficients": {"w1 -> y1 @ between": slope, "_INT -> y1 @ between": 0.0},
            "between variances": {"y1 <-> y1 @ between": between},
            "icc": {"y1": 1.25 * between / (2 + 1.25 * between)},
        }
    return {
        "within": {"x1 -> fw @ within": 0.5, "fw <-> fw @ within": 0.75}
        | {f"fw -> y{k} @ within": loading for k, loading in items[1:]}
        | {f"y{k} <-> y{k} @ within": 1.0 for k, _ in items},
        "between coefficients": {"w1 -> fb @ between": slope}
        | {f"fb -> y{k} @ between": loading for k, loading in items[1:]}
        | {f"_INT -> y{k} @ between": 0.0 for k, _ in items},
        "between variances": {"fb <-> fb @ between": 0.75 * between}
        | {f"y{k} <-> y{k} @ between": 0.25 * between for k, _ in items},
        "icc": {f"y{k}": (part := between * (b**2 + 0.25)) / (part + b**2 + 1) for k, b in items},
    }


def with_ordinal_items(frame: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """y1 has four levels and y2 two, while y3 stays continuous. A tenth of each is missing."""
    cut = frame.assign(**{name: np.digitize(frame[name], cuts) for name, cuts in THRESHOLDS.items()})
    return cut.mask((rng.random(frame.shape) < 0.1) & frame.columns.str.startswith("y"))


def coverage(repetitions: int, is_ordinal: bool) -> None:
    for name in ["factors"] if is_ordinal else MODELS:
        model = dmgpy.Model(MODELS[name] + ("\nordinal y1 y2" if is_ordinal else ""), cluster="cluster")
        for between in (0.05, 0.5):
            rng, kinds, runs = np.random.default_rng(1), truth(name, between), []
            if is_ordinal:
                cuts = ((item, k, cut) for item, values in THRESHOLDS.items() for k, cut in enumerate(values, 1))
                kinds["thresholds"] = {f"{item} | t{k} @ within": cut for item, k, cut in cuts}
            for seed in range(repetitions):
                frame = simulate(rng.integers(5, 16, 30), between, rng)
                frame = with_ordinal_items(frame, rng) if is_ordinal else frame
                posterior = dmgpy.gibbs(model, frame, 1000, chains=2, seed=seed, jobs=1)
                runs.append(pd.concat([posterior.summary(), posterior.icc]).query("sd > 0"))
            converged = sum(run["rhat"].max() < 1.05 for run in runs)
            print(f"{name}, between {between}: R-hat under 1.05 in {converged} of {repetitions}")
            for kind, values in kinds.items():
                print(f"  {kind}: {_coverage_and_bias(runs, pd.Series(values))}", flush=True)


def _coverage_and_bias(runs: list[pd.DataFrame], values: pd.Series) -> str:
    """The bias is that of the posterior median or, for an intraclass correlation, of the mean."""
    values = values[values.index.intersection(runs[0].index)]
    lower, upper, median, mean = (
        pd.DataFrame([run.loc[values.index, key].to_dict() for run in runs])
        for key in ("lower", "upper", "median", "mean")
    )
    covered, errors = (lower <= values) & (values <= upper), median.fillna(mean) - values
    shares, worst = covered.mean(axis=1), errors.mean().abs().idxmax()
    bias = f"{errors[worst].mean():+.3f} (error {errors[worst].sem():.3f}) on {values[worst]:.3f} for {worst}"
    return f"{shares.mean():.1%} (error {shares.sem():.1%}), least {covered.mean().min():.0%}; greatest bias {bias}"


def misfit(repetitions: int) -> None:
    """Five items of one factor at each level. A planted misfit is a second factor of y1 and y2 at one of them."""
    model = dmgpy.Model(FACTORS.format("y1 + y2 + y3 + y4 + y5", "x1", "w1"), cluster="cluster")
    designs = [(30, 0.05, ""), (30, 0.5, ""), (100, 0.5, ""), (100, 0.5, "within"), (100, 0.5, "between")]
    for count, between, planted in designs:
        rng, rejected = np.random.default_rng(1), []
        for seed in range(repetitions):
            frame = simulate(rng.integers(5, 16, count), between, rng, items=5)
            extra = {"within": rng.standard_normal(len(frame)), "between": rng.standard_normal(count)[frame["cluster"]]}
            frame = frame.assign(**{name: frame[name] + 0.6 * extra.get(planted, 0.0) for name in ("y1", "y2")})
            found = dmgpy.assess(dmgpy.gibbs(model, frame, 500, seed=seed, jobs=1))
            rejected.append({"overall": found.indices.at["ppp", "mean"], **found.by_level["pvalue"]})
        shares = pd.DataFrame(rejected).lt(0.05).where(pd.DataFrame(rejected).notna())
        rates = (
            f"{key} {each.mean():.1%} (error {each.sem():.1%}, of {each.count()})"
            for key, each in shares.astype(float).items()
        )
        print(f"{count} clusters, between {between}, misfit {planted or 'nowhere'}: {', '.join(rates)}", flush=True)


def tutorial(folder: Path) -> None:
    theirs = json.loads((folder / "tutorial.json").read_text())
    ours = dmgpy.fit(TUTORIAL, pd.read_csv(folder / "tutorial.csv"))
    expected = pd.DataFrame(theirs["parameters"], index=["estimate", "se"]).T
    print("Greatest differences:", (ours.summary()[["estimate", "se"]] - expected).abs().max().to_dict())
    print(f"log-likelihood {ours.loglik:.3f} and {theirs['logl']:.3f}")
    for key in ("chisq", "cfi", "tli", "rmsea", "srmr_within", "srmr_between"):
        print(f"{key} {ours.to_dict()[key]:.4f} and {theirs[key]:.4f}")


def greatest_disagreement(frame: pd.DataFrame) -> float:
    """Between Stan's posterior means and dmgpy's, in Monte Carlo errors, but for the intercepts."""
    names = []
    for factor, causes, level in (("fw", ["x1", "x2", "x3"], "within"), ("fb", ["w1", "w2"], "between")):
        edges = [f"{factor} -> y2", f"{factor} -> y3", *(f"{cause} -> {factor}" for cause in causes)]
        names += [
            f"{edge} @ {level}" for edge in [*edges, *(f"{name} <-> {name}" for name in ("y1", "y2", "y3", factor))]
        ]
    with TemporaryDirectory() as folder:
        stan("levels", frame, "--save", f"{folder}/draws.npy")
        theirs = np.load(f"{folder}/draws.npy")[None, :, : len(names)]
    ours = dmgpy.gibbs(TUTORIAL, frame, seed=1).summary().loc[names]
    return float(
        np.max(np.abs(ours["mean"] - theirs.mean(axis=(0, 1))) / np.hypot(ours["mcse"], Diagnostics(theirs).mcse))
    )


def tables() -> str:
    def sample(sizes: np.ndarray) -> pd.DataFrame:
        return simulate(sizes, 0.5, np.random.default_rng(1), causes=(3, 2))

    frames = {"4 sizes": sample(np.resize([5, 10, 15, 20], 200)), "20 sizes": sample(np.resize(np.arange(3, 23), 200))}
    disagreement = greatest_disagreement(frames["4 sizes"])
    rates, growth = [beside_stan(name, TUTORIAL, frame, "levels") for name, frame in frames.items()], []
    for clusters, multiple in ((200, 1), (2000, 1), (2000, 40)):
        frame = sample(multiple * np.resize([5, 10, 15, 20], clusters))
        posterior = dmgpy.gibbs(TUTORIAL, frame, 2500, chains=4, seed=1, jobs=1)
        seconds, least = posterior.sampling_cpu_seconds, posterior.summary()["ess_bulk"].min()
        growth.append([f"{len(frame):,}", f"{clusters:,}", f"{seconds:.2f}", f"{least:,.0f}"])
    return f"""## Two levels

The least effective sample size per CPU-second, as under Sampling, for the model of lavaan's two-level tutorial on
2,500 simulated rows in 200 clusters. Stan's program has the same prior, integrates out the factors and the cluster
effects, and takes the clusters of one size together. The posterior means differ by at most {disagreement:.1f} Monte
Carlo errors.

{table(["clusters of", "bulk: dmgpy", "Stan", "ratio (by seed)", "tail: dmgpy", "Stan", "ratio"], rates)}

With complete rows, the cost depends on the number of distinct sizes alone. These are 4 chains of 2,500 steps.

{table(["rows", "clusters", "CPU-seconds", "least ESS"], growth)}
"""


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["coverage" | "ordinal" as study, *count]:
            coverage(int(count[0]) if count else 100, is_ordinal=study == "ordinal")
        case ["misfit", *count]:
            misfit(int(count[0]) if count else 100)
        case ["tutorial", folder]:
            tutorial(Path(folder))
        case _:
            sys.exit(__doc__)
