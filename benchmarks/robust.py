"""Coverage of robust intervals, false verdicts of misfit, bias under weights, and the time that robust figures add."""

import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.special import ndtr
from threadpoolctl import threadpool_limits

import dmgpy
from benchmarks import models, processes
from benchmarks.markdown import table as markdown_table
from dmgpy.mixed.fitting import fit_problem

MODEL = "f =~ x1 + x2 + x3\ng =~ x4 + x5 + x6\ng ~ f"
LOADINGS, PATH, ERROR_VARIANCE = np.array([1, 0.8, 1.2, 1, 0.8, 1.2]), 0.5, 0.5
TRUTH = {f"{'fg'[j // 3]} -> x{j + 1}": LOADINGS[j] for j in (1, 2, 4, 5)} | {"f -> g": PATH}
VARIANCES = {f"x{j} <-> x{j}": ERROR_VARIANCE for j in range(1, 7)} | {"f <-> f": 1.0, "g <-> g": 1 - PATH**2}
N_ROWS, N_CLUSTERS, INTRACLASS = 300, 30, 0.3
N_DATA_SETS = 150
KINDS = {
    "gaussian": "Gaussian",
    "skewed": "skew 2, excess kurtosis 7",
    "t6": "multivariate t, 6 df",
    "unequal": "variances that grow with f squared",
    "clusters": "30 clusters, intraclass correlation 0.3",
}
FIGURES = {
    "coefficients, plain": "coefficients: the posterior's interval covers",
    "coefficients, robust": "coefficients: the robust interval covers",
    "coefficients, widening": "coefficients: its width, of the posterior's",
    "variances, plain": "variances: the posterior's interval covers",
    "variances, robust": "variances: the robust interval covers",
    "variances, widening": "variances: its width, of the posterior's",
    "misfit": "`assess` calls the true model misfit",
    "an index": "a modification index has an adjusted p under 0.05",
}
WEIGHTED = {"complete": 100, "in 30 clusters": 100, "with missing values": 60, "ordinal": 40}
"""Each kind's number of data sets."""
TEXT = """## Robust intervals

Two factors of three items and a path between them, on 150 data sets of 300 rows of each kind, with one chain of 2,000
draws. Intervals are of 95%, and ± is the Monte Carlo error over the data sets.

{coverage}

In a sparse path model of 500 Gaussian variables and 2,000 rows, robust intervals are on average {widening:.1%} wider.

Under informative sampling, about 300 rows are drawn with chances of 0.15 to 1 that grow with x1 + x4, and `--weights`
has the inverses. Missing values depend on x1 and x4, and ordinal items have four levels. Each run has 600 draws,
and the numbers of data sets are in brackets.

{weights}

CPU-seconds of a whole command for that model on t rows, and what the robust figures add to the rest of it.

{times}
"""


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
    table = simulate(kind, N_ROWS, np.random.default_rng([list(KINDS).index(kind), seed]))
    model = dmgpy.Model(MODEL, cluster="school" if kind == "clusters" else None)
    posterior = dmgpy.gibbs(model, table, 2000, seed=seed, jobs=1)
    summary, assessment, figures = posterior.summary(), dmgpy.assess(posterior), {}
    for name, truth in {"coefficients": pd.Series(TRUTH), "variances": pd.Series(VARIANCES)}.items():
        rows, plain = summary.loc[truth.index], posterior.draws[truth.index].quantile([0.025, 0.975]).to_numpy()
        figures[f"{name}, plain"] = truth.between(*plain).mean()
        figures[f"{name}, robust"] = truth.between(rows["robust_lower"], rows["robust_upper"]).mean()
        figures[f"{name}, widening"] = ((rows["robust_upper"] - rows["robust_lower"]) / (plain[1] - plain[0])).mean()
    return figures | {
        "misfit": assessment.indices.loc["ppp", "mean"] < 0.05,
        "an index": assessment.absent_edges["p_adjusted"].min() < 0.05,
    }


def percentages(found: dict[str, list[dict[str, float]]]) -> str:
    """A column for each kind, with each figure's mean over its data sets."""
    parts = [100 * pd.DataFrame(sets).astype(float) for sets in found.values()]
    rows = [
        [FIGURES.get(name, name), *(f"{part[name].mean():.1f} ± {part[name].sem():.1f}" for part in parts)]
        for name in parts[0]
    ]
    return markdown_table(["%", *found], rows)


def coverage_table() -> str:
    return percentages({title: [one_data_set(kind, k) for k in range(N_DATA_SETS)] for kind, title in KINDS.items()})


def survey(kind: str, rng: np.random.Generator) -> pd.DataFrame:
    """A row is sampled with a chance of 0.15 to 1, which grows with x1 + x4, and its weight is the inverse of that."""
    table = simulate("clusters" if kind == "in 30 clusters" else "gaussian", round(N_ROWS / 0.575), rng)
    chances = 0.15 + 0.85 * ndtr(table["x1"] + table["x4"])
    table = table.assign(w=1 / chances)[rng.random(len(table)) < chances]
    if kind == "with missing values":
        for lacking, cause in {"x2": "x1", "x3": "x4", "x5": "x4", "x6": "x1"}.items():
            table[lacking] = table[lacking].mask(rng.random(len(table)) < 0.5 * ndtr(-table[cause]))
    if kind == "ordinal":
        table.iloc[:, :6] = np.digitize(table.iloc[:, :6], [-1, 0, 1])
    return table


def one_survey(kind: str, seed: int) -> dict[str, float]:
    """An ordinal item's error has the variance 1, which sets the latents' unit."""
    table, is_ordinal = survey(kind, np.random.default_rng([list(WEIGHTED).index(kind), seed])), kind == "ordinal"
    options = {"ordinal": "x1:x6" if is_ordinal else None, "cluster": "school" if kind == "in 30 clusters" else None}
    posterior = dmgpy.gibbs(dmgpy.Model(MODEL, weights="w", **options), table, 600, seed=seed, jobs=1)
    variances = pd.Series(VARIANCES)[-2:] / ERROR_VARIANCE if is_ordinal else pd.Series(VARIANCES)
    summary, figures = posterior.summary(), {}
    for name, truth in {"coefficients": pd.Series(TRUTH), "variances": variances}.items():
        rows, plain = summary.loc[truth.index], posterior.draws[truth.index].quantile([0.025, 0.975]).to_numpy()
        figures[f"{name}: the weighted posterior's interval covers"] = truth.between(*plain).mean()
        figures[f"{name}: `lower` to `upper` covers"] = truth.between(rows["lower"], rows["upper"]).mean()
    unweighted = dmgpy.gibbs(dmgpy.Model(MODEL, ordinal=options["ordinal"]), table, 300, seed=seed, jobs=1)
    for name, run in {"with weights": posterior, "without": unweighted}.items():
        path = run.standardized_values[:, list(run.run.names).index("f -> g")].mean()
        figures[f"bias of the standardised path, {name}"] = path / PATH - 1
    return figures | {"`assess` calls the true model misfit": dmgpy.assess(posterior).indices.loc["ppp", "mean"] < 0.05}


def weights_table() -> str:
    found = {kind: [one_survey(kind, seed) for seed in range(count)] for kind, count in WEIGHTED.items()}
    return percentages({f"{kind} ({len(sets)})": sets for kind, sets in found.items()})


def seconds(work: Callable[..., object], *arguments: object) -> float:
    """With one BLAS thread, as a command has."""
    with threadpool_limits(1):
        start = time.process_time()
        work(*arguments)
        return time.process_time() - start


def added_time(table: pd.DataFrame, graph: str) -> list[str]:
    """Of `gibbs` and then `fit`. The robust figures are timed in this process, as the least of three tries."""
    run = dmgpy.gibbs(graph, table, seed=1, jobs=1)

    def gibbs_text(robust: bool) -> None:
        posterior = dmgpy.Posterior(run.problem, run.run)
        if not robust:
            posterior.jackknife = None
        posterior.to_text()

    def fit_text(robust: bool) -> None:
        fit_problem(run.problem, robust=robust).to_text()

    cells, commands = [], {"gibbs d --seed 1": gibbs_text} | ({} if "ordinal" in graph else {"fit d": fit_text})
    with TemporaryDirectory() as folder:
        table.round(4).to_csv(Path(folder, "d.csv"), index=False)
        Path(folder, "d.lav").write_text(graph)
        for line, work in commands.items():
            whole = processes.dmgpy(line, Path(folder)).cpu_seconds
            with_them, without = (min(seconds(work, robust) for _ in range(3)) for robust in (True, False))
            added = with_them - without
            cells += [f"{whole:.2f}", f"{added:z.2f} ({added / (whole - added):z.0%})"]
    return cells + [""] * (4 - len(cells))


def time_table() -> str:
    rng, rows = np.random.default_rng(0), []
    for n in (N_ROWS, 10_000, 1_000_000):
        table = simulate("t6", n, rng).assign(w=rng.uniform(1, 4, n))
        cases = {"complete": (table, MODEL), "30 clusters and weights": (table, f"{MODEL}\ncluster school\nweights w")}
        if n <= 10_000:
            cases["a tenth missing"] = table.mask(rng.random(table.shape) < 0.1), MODEL
        if n == N_ROWS:
            cases["ordinal"] = table.round().clip(-2, 2), f"{MODEL}\nordinal x1 x2 x3 x4 x5 x6"
        rows += [[f"{n:,}, {name}", *added_time(*case)] for name, case in cases.items()]
    return markdown_table(["Rows", "`gibbs`", "robust figures add", "`fit`", "robust figures add"], rows)


def wide_widening() -> float:
    """The robust intervals' mean width, over the posterior's, in Gaussian rows of 500 variables."""
    summary = dmgpy.gibbs(*models.sparse_paths(500, 2000), seed=1, jobs=1).summary().query("sd > 0")
    return ((summary["robust_upper"] - summary["robust_lower"]) / (summary["upper"] - summary["lower"])).mean()


def tables() -> str:
    figures = {"coverage": coverage_table(), "weights": weights_table(), "times": time_table()}
    return TEXT.format(widening=wide_widening() - 1, **figures)
