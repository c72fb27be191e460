"""Coverage of robust intervals, false verdicts of misfit, and the time that robust figures add.

python -m benchmarks.robust coverage [DATA_SETS] [KINDS...]
python -m benchmarks.robust time
"""

import sys
import time
from collections.abc import Callable

import numpy as np
import pandas as pd

import dmgpy
from dmgpy.mixed.fitting import fit_problem

MODEL = "f =~ x1 + x2 + x3\ng =~ x4 + x5 + x6\ng ~ f"
LOADINGS, PATH, ERROR_VARIANCE = np.array([1, 0.8, 1.2, 1, 0.8, 1.2]), 0.5, 0.5
TRUTH = {f"{'fg'[j // 3]} -> x{j + 1}": LOADINGS[j] for j in (1, 2, 4, 5)} | {"f -> g": PATH}
VARIANCES = {f"x{j} <-> x{j}": ERROR_VARIANCE for j in range(1, 7)} | {"f <-> f": 1.0, "g <-> g": 1 - PATH**2}
N_ROWS, N_CLUSTERS, INTRACLASS = 300, 30, 0.3
KINDS = ["gaussian", "skewed", "t6", "unequal", "clusters"]


def simulate(kind: str, n: int, rng: np.random.Generator) -> pd.DataFrame:
    """The two latents' and six errors' sources all have the variance 1, and no correlation."""
    sources, cluster = rng.standard_normal((n, 8)), np.arange(n) % N_CLUSTERS
    if kind == "skewed":  # Fleishman's polynomial for skew 2 and excess kurtosis 7
        sources = np.polyval([0.05307227, 0.26002260, 0.76158527, -0.26002260], sources)
    elif kind == "t6":
        sources /= np.sqrt(rng.chisquare(6, (n, 1)) / 4)
    elif kind == "unequal":
        sources[:, 1:] *= np.sqrt((1 + sources[:, :1] ** 2) / 2)
    elif kind == "clusters":
        shared = rng.standard_normal((N_CLUSTERS, 8))[cluster]
        sources = np.sqrt(1 - INTRACLASS) * sources + np.sqrt(INTRACLASS) * shared
    latents = sources[:, :2] @ [[1, PATH], [0, np.sqrt(1 - PATH**2)]]
    values = latents.repeat(3, axis=1) * LOADINGS + np.sqrt(ERROR_VARIANCE) * sources[:, 2:]
    return pd.DataFrame(values, columns=[f"x{j}" for j in range(1, 7)]).assign(school=cluster)


def one_data_set(kind: str, seed: int) -> dict[str, float]:
    table = simulate(kind, N_ROWS, np.random.default_rng([KINDS.index(kind), seed]))
    model = dmgpy.Model(MODEL, cluster="school" if kind == "clusters" else None)
    posterior = dmgpy.gibbs(model, table, 2000, seed=seed, jobs=1)
    summary, assessment, figures = posterior.summary(), dmgpy.assess(posterior), {}
    for name, truth in {"coefficients": pd.Series(TRUTH), "variances": pd.Series(VARIANCES)}.items():
        rows, plain = summary.loc[truth.index], posterior.draws[truth.index].quantile([0.025, 0.975]).to_numpy()
        figures[f"{name}, plain"] = truth.between(*plain).mean()
        figures[f"{name}, robust"] = truth.between(rows["robust_lower"], rows["robust_upper"]).mean()
        figures[f"{name}, widening"] = ((rows["robust_upper"] - rows["robust_lower"]) / (plain[1] - plain[0])).mean()
    return figures | {
        "table shown": bool(posterior.robust_tables()),
        "misfit": assessment.indices.loc["ppp", "mean"] < 0.05,
        "an index": assessment.absent_edges["p_adjusted"].min() < 0.05,
    }


def coverage(count: int, kinds: list[str]) -> None:
    """Percentages, each with its Monte Carlo error over the data sets."""
    for kind in kinds:
        found = 100 * pd.DataFrame([one_data_set(kind, seed) for seed in range(count)]).astype(float)
        print(kind, *(f"{name} {found[name].mean():.1f} +- {found[name].sem():.1f}" for name in found), sep="\n  ")


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def added_time(table: pd.DataFrame, model: dmgpy.Model) -> str:
    posterior = dmgpy.gibbs(model, table, seed=1, jobs=1)
    plain = dmgpy.Posterior(posterior.problem, posterior.run)
    plain.to_text()
    plain = dmgpy.Posterior(posterior.problem, posterior.run)
    plain.jackknife = None
    of_gibbs = seconds(posterior.to_text) - seconds(plain.to_text)
    text = f"gibbs {of_gibbs:.2f} s, beside {posterior.sampling_cpu_seconds:.2f} s of sampling"
    if model.ordinal:
        return text
    without, robust = (seconds(fit_problem, posterior.problem, "ml", None, 0.95, wanted) for wanted in (False, True))
    return f"{text}; fit {robust - without:.2f} s"


def times() -> None:
    """CPU-seconds that the robust figures add."""
    rng = np.random.default_rng(0)
    dmgpy.fit(MODEL, simulate("t6", N_ROWS, rng))
    for n in (300, 10_000, 1_000_000):
        table = simulate("t6", n, rng)
        print(f"{n:,} rows:", added_time(table, dmgpy.Model(MODEL)))
        print(f"{n:,} rows in {N_CLUSTERS} clusters:", added_time(table, dmgpy.Model(MODEL, cluster="school")))
        if n <= 10_000:
            print(f"{n:,} incomplete rows:", added_time(table.mask(rng.random(table.shape) < 0.1), dmgpy.Model(MODEL)))
            print(f"{n:,} ordinal rows:", added_time(table.round().clip(-2, 2), dmgpy.Model(MODEL, ordinal="x1:x6")))


if __name__ == "__main__":
    if sys.argv[1:2] == ["time"]:
        times()
    else:
        coverage(int(sys.argv[2]) if sys.argv[2:] else 100, sys.argv[3:] or KINDS)
