"""Covariance graphs: the block Gibbs sampler, maximum likelihood, normalising constants and the risk studies."""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks import markdown, processes
from dmgpy import covariance
from dmgpy.covariance.districts import split
from dmgpy.covariance.sampler import DistrictSampler
from dmgpy.data import CovarianceData

ROOT = Path(__file__).parents[1]
GGM = """
suppressMessages(library(ggm))
S <- as.matrix(read.csv("S.csv")); A <- as.matrix(read.csv("A.csv"))
dimnames(S) <- dimnames(A) <- list(colnames(S), colnames(S))
seconds <- replicate(3, system.time(for (k in 1:REPEATS) fit <<- fitCovGraph(A, S, 1))[["user.self"]] / REPEATS)
cat(min(seconds), format(fit$dev, digits = 15))
"""


def seconds(action: Callable[[], object], repeats: int = 3) -> float:
    """The least CPU time of several runs."""
    times = []
    for _ in range(repeats):
        began = time.process_time()
        action()
        times.append(time.process_time() - began)
    return min(times)


def both_ways(line: str, action: Callable[[], object], folder: Path) -> list[str]:
    """A command's CPU seconds, its Python function's unless that is slow, and the command's megabytes."""
    cost = processes.dmgpy(line, folder)
    inside = seconds(action, 2 if cost.cpu_seconds < 3 else 1) if cost.cpu_seconds < 10 else None
    return [f"{cost.cpu_seconds:.1f}", "-" if inside is None else f"{inside:.2g}", f"{cost.megabytes:.0f}"]


def sigma_of(graph: nx.Graph) -> np.ndarray:
    adjacent = nx.to_numpy_array(graph)
    degrees = np.maximum(adjacent.sum(axis=1), 1)
    return np.eye(len(graph)) + 0.9 * adjacent / np.sqrt(np.outer(degrees, degrees))


def sample_of(graph: nx.Graph, n: int) -> np.ndarray:
    rows = np.linalg.cholesky(sigma_of(graph)) @ np.random.default_rng(1).standard_normal((len(graph), n))
    return rows @ rows.T / n


def band(size: int) -> nx.Graph:
    return nx.power(nx.path_graph(size), 3)


def posterior(graph: nx.Graph, scatter: np.ndarray, n: int) -> DistrictSampler:
    (district,) = split(graph)
    return DistrictSampler(district, district.block(scatter), 2.0 * district.n_earlier + 5 + n, gibbs=True)


def numpy_mean(adjacent: np.ndarray, scale: np.ndarray, alpha: np.ndarray, burn_in: int, n_draws: int) -> np.ndarray:
    """The same sweep in plain numpy."""
    size, rng = len(scale), np.random.default_rng(1)
    later = [v + np.flatnonzero(adjacent[v, v:]) for v in range(size)]
    blocks = [np.ix_(rows, rows) for rows in later]
    lower, variances, total = np.eye(size), np.diag(scale) / alpha, np.zeros_like(scale)
    for sweep in range(burn_in + n_draws):
        whitener = np.linalg.inv(lower)
        omega, rest = whitener.T / variances @ whitener, scale.copy()
        for v, rows in enumerate(later[:-1]):
            q, g = rest[v, v], rest[v, v + 1 :]
            precision = q * omega[blocks[v]]
            noise = np.linalg.cholesky(precision) @ rng.standard_normal(len(rows))
            lower[rows, v] = np.linalg.solve(precision, omega[rows, v + 1 :] @ g + noise)
            change = np.outer(lower[v + 1 :, v], g - q / 2 * lower[v + 1 :, v])
            rest[v + 1 :, v + 1 :] -= change + change.T
        variances = np.diag(rest) / rng.chisquare(alpha - 2)
        if sweep >= burn_in:
            total += lower * variances @ lower.T
    return total / n_draws


def gibbs_table() -> str:
    pattern = pd.read_csv(ROOT / "examples" / "fifty.cov", index_col=0).to_numpy() != 0
    graphs = {"the 50-vertex example": nx.from_numpy_array(pattern & ~np.eye(50, dtype=bool))}

    def row(name: str, graph: nx.Graph) -> list[str]:
        sampler = posterior(graph, 100 * sigma_of(graph), 100)
        district, rng, means = sampler.district, np.random.default_rng(1), {}
        exact = district.block(sigma_of(graph)) * 100 / 101

        def ours() -> None:
            sampler.advance(state := sampler.start(rng), 1, 1000)
            means["ours"] = district.matrix(sampler.advance(state, 1000).mean(axis=0))

        def plain() -> None:
            means["plain"] = numpy_mean(district.adjacent, 101 * exact, sampler.alpha, 1000, 1000)

        fast, slow = seconds(ours), seconds(plain, 2)
        errors = (np.linalg.norm(mean - exact, 2) / np.linalg.norm(exact, 2) for mean in means.values())
        return [name, f"{fast:.3f}", f"{slow:.2f}", f"{slow / fast:.0f}", *(f"{error:.3f}" for error in errors)]

    graphs |= {"star": nx.star_graph(49), "complete": nx.complete_graph(50)}
    header = ["50 vertices", "dmgpy (s)", "numpy (s)", "times faster", "error, dmgpy", "error, numpy"]
    return markdown.table(header, [row(*item) for item in graphs.items()])


def likelihood_table() -> str:
    def row(name: str, graph: nx.Graph) -> list[str]:
        sample = sample_of(graph, 3 * len(graph))
        with tempfile.TemporaryDirectory() as folder:
            pd.DataFrame(sample).to_csv(Path(folder, "S.csv"), index=False)
            pd.DataFrame(nx.to_numpy_array(graph)).to_csv(Path(folder, "A.csv"), index=False)
            script = GGM.replace("REPEATS", "1" if len(graph) > 50 else "50")
            output = subprocess.run(["Rscript", "-e", script], cwd=folder, capture_output=True, text=True, check=True)
        peer, deviance = map(float, output.stdout.split())
        gap = covariance.maximum_likelihood(graph, sample).deviance_per_row - deviance
        one, default = (
            seconds(lambda k=k: covariance.maximum_likelihood(graph, sample, restarts=k)) for k in (0, None)
        )
        return [name, f"{peer:.4f}", *(f"{own:.4f} ({peer / own:.1f}x)" for own in (one, default)), f"{gap:.0e}"]

    graphs = {
        "100-cycle": nx.cycle_graph(100),
        "100 vertices, 5% of edges": nx.gnp_random_graph(100, 0.05, 1),
        "100 vertices, 30% of edges": nx.gnp_random_graph(100, 0.3, 1),
        "band of 100": band(100),
        "8-cycle": nx.cycle_graph(8),
    }
    header = ["graph", "ggm (s)", "dmgpy, one start", "dmgpy, with its default restarts", "gap in deviance per row"]
    return markdown.table(header, [row(*item) for item in graphs.items()])


def sweep_seconds(graph: nx.Graph) -> float:
    sampler = posterior(graph, 200 * sample_of(graph, 200) + np.eye(len(graph)), 200)
    state, count = sampler.start(np.random.default_rng(1)), 10**8 // len(graph) ** 2
    return seconds(lambda: sampler.advance(state, count), 5) / count


def growth_table() -> str:
    sizes, rows = [125, 250, 500, 1000], []
    for name, make in {"band": band, "random tree": lambda size: nx.random_labeled_tree(size, seed=1)}.items():
        times = [sweep_seconds(make(size)) for size in sizes]
        powers = np.polyfit(np.log(sizes), np.log(times), 1)[0], np.log2(times[-1] / times[-2])
        rows.append([name, *(f"{1000 * each:.3f}" for each in times), *(f"{power:.2f}" for power in powers)])
    code = "from benchmarks.covariance import *; sweep_seconds(band(1000))"
    peak = processes.python("-c", code, folder=ROOT).megabytes
    table = markdown.table(
        ["ms a sweep", *(f"m = {size}" for size in sizes), "fitted power of m", "at the last step"], rows
    )
    return f"{table}\n\nA process that sweeps the 1,000-vertex band peaks at {peak:.0f} MB."


def command_table() -> str:
    def row(name: str, graph: nx.Graph) -> list[object]:
        n, names = 2 * len(graph) + 100, [f"y{k}" for k in graph]
        sample, sigma = (pd.DataFrame(own, names, names) for own in (sample_of(graph, n), sigma_of(graph)))
        text = "\n".join(f"y{a} <-> y{b}" for a, b in graph.edges)
        if name.startswith("fit"):
            line, matrix = f"fit d --n {n} --estimator ml", sample
            action = partial(covariance.fit, text, CovarianceData(sample, n), estimator="ml")
        else:
            line, matrix = f"simulate d --sizes {n} --runs 2", sigma
            action = partial(covariance.simulate, sigma, sizes=[n], runs=2)
        with tempfile.TemporaryDirectory() as folder:
            matrix.to_csv(Path(folder, "d.cov"))
            Path(folder, "d.graph").write_text(text)
            cells = both_ways(f"covariance {line} --seed=1 --jobs=1", partial(action, seed=1, jobs=1), Path(folder))
        return [name, len(graph), *cells]

    graphs = {
        "fit, maximum likelihood on a cycle": nx.cycle_graph,
        "simulate 2 data sets, stars of 5": lambda size: nx.disjoint_union_all([nx.star_graph(4)] * (size // 5)),
        "simulate 2 data sets, a band": band,
    }
    rows = [row(name, make(size)) for name, make in graphs.items() for size in (10, 100, 1000)]
    return markdown.table(["`dmgpy covariance`", "vertices", "command (s)", "Python (s)", "command (MB)"], rows)


def constant_table() -> str:
    def row(name: str, graph: nx.Graph) -> list[str]:
        a, found = 2 * max(degree for _, degree in graph.degree) + 4, []
        covariance.log_normalizer(graph, a, n_samples=1)
        cost = seconds(lambda: found.extend(covariance.log_normalizer(graph, a, seed=k) for k in range(20)), 1) / 20
        values, errors, shares = np.transpose(
            [(f.value, f.standard_error, f.effective_size / f.n_samples) for f in found]
        )
        return [name, f"{cost:.2f}", f"{errors.mean():.4f}", f"{values.std(ddof=1):.4f}", f"{shares.mean():.0%}"]

    graphs = {f"20 vertices, {share:.0%} of edges": nx.gnp_random_graph(20, share, 2) for share in (0.2, 0.5, 0.8)}
    graphs |= {"50-cycle": nx.cycle_graph(50), "6 x 6 grid": nx.grid_2d_graph(6, 6)}
    graphs |= {"50 vertices, 10% of edges": nx.gnp_random_graph(50, 0.1, 2)}
    header = ["graph", "seconds", "reported standard error", "spread over 20 seeds", "effective share of samples"]
    return markdown.table(header, [row(*item) for item in graphs.items()])


def first_study() -> str:
    reference = json.loads((ROOT / "tests" / "covariance" / "reference.json").read_text())["table1"]
    began, table = time.process_time(), covariance.simulate(seed=1, jobs=1).table
    cost, rows, apart = time.process_time() - began, [], []
    for name, published in reference["rows"].items():
        label = "maximum likelihood" if name == "MLE" else f"trace, alpha{name[1]}:{name[3:-1]}"
        rows.append([label])
        for n, slide in zip(reference["n"], published["slide"], strict=True):
            risk, error = table.loc[(label, n), ["risk", "mcse"]]
            rows[-1].append(f"{risk:.3f} / {slide}".replace("inf", "infinite"))
            if not abs(risk - slide) < 3 * np.sqrt(2) * error:
                apart.append(f"{label} at n = {n}")
    return (
        f"Table 1 of Khare and Rajaratnam's slides takes {cost:.1f} s. Cells are ours / theirs, each from 10,000 runs. "
        f"All agree within three standard errors of the difference, but for: {'; '.join(apart) or 'none'}.\n\n"
        + markdown.table(["squared error", *(f"n = {n}" for n in reference["n"])], rows)
    )


def second_study() -> str:
    graph = nx.compose_all(nx.complete_graph([*range(k, k + 100), *range(300, 400)]) for k in (0, 100, 200))
    sizes, began = [300, 410, 850, 1600], time.process_time()
    priors = {"scales": ["trace", "identity"], "alphas": ["star:10", "star:14", "star:18"]}
    slides, default = (
        covariance.simulate(sigma_of(graph), sizes=sizes, **prior, runs=20, seed=1, jobs=1).table
        for prior in (priors, {})
    )
    table = pd.concat([slides, default.loc[["default"]]])
    cells = table.apply(lambda row: "-" if np.isnan(row.risk) else f"{row.risk:.1f} ({row.mcse:.1f})", axis=1)
    rows = [[label, *cells[label]] for label in table.index.unique("estimator")]
    return (
        "A study like their table 2, whose graph is not given: 400 vertices in three cliques of 100, each joined to a "
        f"fourth. With 20 runs it takes {time.process_time() - began:.0f} s. Standard errors are in brackets.\n\n"
        + markdown.table(["squared error", *(f"n = {n}" for n in sizes)], rows)
    )


def tables() -> str:
    with threadpool_limits(1):
        parts = [
            "## Covariance graphs",
            "CPU seconds on one thread, after compiling. The block Gibbs sampler discards 1,000 sweeps and averages "
            "1,000, beside the same sweep in plain numpy. The error is the mean's relative distance from the closed "
            "form, in the spectral norm.",
            gibbs_table(),
            "Maximum likelihood beside R's `ggm::fitCovGraph`, which makes one start, on 3m simulated rows.",
            likelihood_table(),
            "One sweep on sparse graphs of m vertices.",
            growth_table(),
            "Whole commands on a covariance matrix, and their Python functions (not timed past 10 s).",
            command_table(),
            "The G-inverse-Wishart's normalising constant at U = I and a = 2 max(degree) + 4, to a standard error "
            "of 0.01.",
            constant_table(),
            first_study(),
            second_study(),
        ]
    return "\n\n".join(parts) + "\n"
