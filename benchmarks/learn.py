"""Structure learning on real data and random graphs, beside other methods; and the sweep's speed.

It needs causal-learn, and what `held_out` needs. If `SACHS_CSV` is the path of Sachs and others' (2005) table, beside
which `sachs_edges.csv` lists their network as `from,to`, it also runs on that.
"""

import contextlib
import io
import itertools
import math
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from scipy import stats
from threadpoolctl import threadpool_limits

from benchmarks import held_out, markdown, processes
from benchmarks.held_out import mean_and_error
from dmgpy.covariance import maximum_likelihood
from dmgpy.learning import learn
from dmgpy.learning.bidirected import GraphSampler
from dmgpy.learning.constraints import constrain
from dmgpy.learning.inputs import standardize
from tests.learning import plain

SEED = 2718
COVARIANCE_CASES = [
    (10, 0.2, 60, 40),
    (30, 0.08, 120, 40),
    (30, 0.08, 1000, 15),
    (30, 0.3, 300, 8),
    (60, 0.04, 40, 8),
    (100, 0.02, 200, 5),
    (200, 0.01, 150, 3),
]
"""Variables, the share of pairs joined, rows and data sets."""
MIXED_CASES = [(10, 200, 12), (10, 2000, 12), (20, 500, 5), (40, 1000, 2)]
DAG_CASES = [(8, 1.5, 500, 20), (10, 1.5, 1000, 20), (10, 1.8, 5000, 20), (20, 1.5, 1000, 4)]
"""Variables, edges for each, rows and data sets."""
TAILS = ["Gaussian", "t5", "lognormal"]


def _timed(task: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    began = time.process_time()
    return task(*arguments, **options), time.process_time() - began


def _ahead(peers: Sequence[str], **figures: np.ndarray) -> str:
    """Where a peer's mean beats ours. Each figure has a row a method, ours first, and lower is better."""
    wins = [
        f"{peer} ({name})"
        for name, rows in figures.items()
        for peer, row in zip(peers, rows[1:], strict=True)
        if row.mean() < rows[0].mean()
    ]
    return ", ".join(wins) or "none"


def _f1(found: np.ndarray, truth: np.ndarray) -> float:
    return 2 * (found & truth).sum() / max(found.sum() + truth.sum(), 1)


def random_covariance(rng: np.random.Generator, size: int, share: float) -> np.ndarray:
    """Edges of size 0.3 to 0.6 and either sign, on a diagonal raised until the least eigenvalue is 0.2."""
    pairs = rng.choice(math.comb(size, 2), round(share * math.comb(size, 2)), replace=False)
    edges = np.zeros((size, size))
    edges[tuple(np.array(np.triu_indices(size, 1))[:, pairs])] = rng.uniform(0.3, 0.6, len(pairs))
    edges *= rng.choice([-1, 1], edges.shape)
    edges += edges.T
    return edges + max(1, 0.2 - np.linalg.eigvalsh(edges)[0]) * np.eye(size)


def _fisher(sample: np.ndarray, n: int) -> np.ndarray:
    upper, sd = np.triu_indices(len(sample), 1), np.sqrt(sample.diagonal())
    z = np.arctanh((sample / np.outer(sd, sd))[upper]) * math.sqrt(n - 3)
    joined = np.zeros(sample.shape, bool)
    joined[upper] = stats.false_discovery_control(2 * stats.norm.sf(np.abs(z))) <= 0.05
    return joined | joined.T


def _fit(joined: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Maximum likelihood. A ridge of 0.1% makes it exist where a district has more variables than there are rows."""
    ridged = sample + 1e-3 * np.diag(sample.diagonal())
    return maximum_likelihood(nx.from_numpy_array(joined), ridged, restarts=0).covariance


def _greedy_bic(sample: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Stepwise BIC, and its fit: at each vertex take the best change of spouse with the rest held, until none gains."""
    size = len(sample)
    joined, matrix = np.zeros((size, size), bool), np.diag(sample.diagonal())
    for _ in range(30):
        before, precision = joined.copy(), np.linalg.inv(matrix)
        for i in range(size):
            inverse = precision - np.outer(precision[i], precision[i]) / precision[i, i]
            product, spouses = inverse @ sample, np.flatnonzero(joined[i])
            for changing in (True, False):
                gram = product[spouses] @ inverse
                spread = np.linalg.inv(gram[:, spouses])
                beta = spread @ product[spouses, i]
                residual = sample[i, i] - beta @ product[spouses, i]
                if changing:
                    with np.errstate(divide="ignore", invalid="ignore"):
                        room = (product * inverse).sum(axis=1) - (gram * (spread @ gram)).sum(axis=0)
                        gains = -n * np.log1p(-((product[:, i] - beta @ gram) ** 2) / room / residual) - math.log(n)
                    gains[spouses] = math.log(n) - n * np.log1p(beta**2 / spread.diagonal() / residual)
                    gains[i], j = 0, None
                    if np.nanmax(gains) > 0 and (joined[i, j := np.nanargmax(gains)] or len(spouses) < n / 4):
                        joined[i, j] = joined[j, i] = not joined[i, j]
                    spouses = np.flatnonzero(joined[i])
            row = -beta @ inverse[spouses]
            matrix[i] = matrix[:, i] = 0
            matrix[i, spouses] = matrix[spouses, i] = beta
            matrix[i, i], row[i] = residual - beta @ row[spouses], 1
            precision = inverse + np.outer(row, row) / residual
        if (joined == before).all():
            break
    return joined, matrix


def _covariance_graphs() -> str:
    rows, claims = [], []
    for size, share, n, count in COVARIANCE_CASES:
        runs = []
        for rng in np.random.default_rng([SEED, size, n]).spawn(count):
            truth = random_covariance(rng, size, share)
            data, edges = plain.draw_rows(rng, truth, n), (truth != 0) & ~np.eye(size, dtype=bool)
            sample, new = np.cov(data.T, ddof=0), truth + np.outer(data.mean(axis=0), data.mean(axis=0))
            result, seconds = _timed(learn, plain.frame(data), seed=1, jobs=1)
            fisher, (greedy, greedy_fit) = _fisher(sample, n), _greedy_bic(sample, n)
            f1 = [_f1(found, edges) for found in (plain.marks_of(result) > 0, fisher, greedy)]
            fits = result.covariance.to_numpy(), _fit(fisher, sample), greedy_fit
            losses = [plain.mean_loglik(truth, new) - plain.mean_loglik(fit, new) for fit in fits]
            runs.append([*f1, f1[0] - f1[1], *losses, seconds, result.converged])
            ends = [result.edges[end].map(result.graph.index) for end in ("source", "target")]
            claims.append(np.column_stack([result.edges["probability"], edges[ends[0], ends[1]]]))
        columns = np.array(runs, float).T
        rows.append(
            [size, n, count, *map(mean_and_error, columns[:7]), f"{columns[7].mean():.1f}", int(columns[8].sum())]
        )
        rows[-1].append(_ahead(["Fisher", "greedy BIC"], F1=-columns[:3], loss=columns[4:7]))
    header = ["variables", "rows", "data sets", "F1: dmgpy", "Fisher", "greedy BIC", "F1 gain on Fisher"]
    header += ["loss: dmgpy", "Fisher", "greedy BIC", "CPU s", "converged", "peers ahead"]
    claimed, true = np.concatenate(claims).T
    edges = [0, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 1.001]
    bins = [
        (f"{low:g} to {min(high, 1):g}", (low <= claimed) & (claimed < high)) for low, high in itertools.pairwise(edges)
    ]
    calibration = [[name, at.sum(), f"{claimed[at].mean():.3f}", mean_and_error(true[at], 3)] for name, at in bins]
    return (
        markdown.table(header, rows)
        + "\n\nCalibration over all those data sets, whose graphs do not come from the prior:\n\n"
        + markdown.table(["probability", "pairs", "mean probability", "share that are edges"], calibration)
    )


def _tails() -> str:
    """Sparse graphs of 30 variables and 120 rows, and of 10 and 200."""
    rows = []
    for tails in TAILS:
        claims, with_factors = [], 0
        for number, rng in enumerate(np.random.default_rng(SEED).spawn(60)):
            size, share, n = (30, 0.08, 120) if number % 2 else (10, 0.2, 200)
            truth = random_covariance(rng, size, share)
            result = learn(plain.frame(plain.heavy_rows(rng, truth, n, tails)), sweeps=200, chains=2, seed=1, jobs=1)
            ends = [result.edges[end].map(result.graph.index) for end in ("source", "target")]
            claims.append(np.column_stack([result.edges["probability"], truth[ends[0], ends[1]] != 0]))
            with_factors += result.loadings is not None
        claimed, true = np.concatenate(claims).T
        bands = [(low <= claimed) & (claimed < high) for low, high in itertools.pairwise([0.5, 0.9, 0.99, 1.001])]
        cells = [f"{claimed[at].mean():.3f} / {mean_and_error(true[at], 3)} ({at.sum():,})" for at in bands]
        rows.append([tails, *cells, with_factors])
    return markdown.table(["rows", "0.5 to 0.9", "0.9 to 0.99", "0.99 to 1", "data sets given a factor"], rows)


def _null() -> str:
    rows = []
    for tails, size, n in [*((tails, 10, 100) for tails in TAILS), ("Gaussian", 14, 20)]:
        found = []
        for rng in np.random.default_rng([SEED, n]).spawn(200):
            table = plain.frame(plain.heavy_rows(rng, np.eye(size), n, tails))
            results = learn(table, sweeps=200, chains=1, seed=1, jobs=1), learn(table, "homogeneous", jobs=1)
            found.append([*(not result.chosen.empty for result in results), _fisher(np.cov(table.T), n).any()])
        rows.append([tails, size, n, *(mean_and_error(100 * column, 1) for column in np.transpose(found))])
    return markdown.table(["rows", "variables", "n", "bidirected", "homogeneous", "Fisher"], rows)


def random_mixed(rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Marks and covariance: 1.2 edges a variable, 30% of them bi-directed, with parameters of size 0.3 to 0.8."""
    pairs = np.array(np.triu_indices(size, 1))[:, rng.choice(math.comb(size, 2), round(1.2 * size), replace=False)]
    marks, order = np.zeros((size, size), np.int8), rng.permutation(size)
    marks[tuple(pairs)] = rng.choice([1, 3], pairs.shape[1], p=[0.7, 0.3])
    values = rng.uniform(0.3, 0.8, marks.shape) * rng.choice([-1, 1], marks.shape)
    errors = values * (marks == 3) + (values * (marks == 3)).T
    errors += max(1, 0.2 - np.linalg.eigvalsh(errors)[0]) * np.eye(size)
    total = np.linalg.inv(np.eye(size) - (values * (marks == 1)).T)
    marks += np.array([0, 2, 1, 3], np.int8)[marks].T
    return marks[np.ix_(order, order)], (total @ errors @ total.T)[np.ix_(order, order)]


def _peers(data: np.ndarray) -> list[tuple[np.ndarray, float]]:
    """FCI's and GES's graphs as marks, with their CPU seconds."""
    from causallearn.search.ConstraintBased.FCI import fci
    from causallearn.search.ScoreBased.GES import ges
    from causallearn.utils.PDAG2DAG import pdag2dag

    with contextlib.redirect_stdout(io.StringIO()):
        (pag, _), fci_seconds = _timed(fci, data, "fisherz", 0.01, show_progress=False)
        found, ges_seconds = _timed(ges, data)
    dag = pdag2dag(found["G"]).graph == -1
    return [(_member(pag.graph), fci_seconds), (dag + 2 * dag.T, ges_seconds)]


def _member(pag: np.ndarray) -> np.ndarray:
    """A graph to fit for FCI's class (Zhang, 2008): o-> becomes ->, and o-o is directed with no new collider where
    that can be. `pag[i, j]` is the mark at i: 1 for a head. An edge that would close a cycle becomes <->."""
    heads, marks = pag == 1, np.zeros(pag.shape, np.int8)
    circles, rank = (pag != 0) & ~heads & ~heads.T, np.full(len(pag), len(pag))
    for place in range(len(pag)):  # maximum cardinality search
        rank[np.where(rank < place, -1, circles[:, rank < place].sum(axis=1)).argmax()] = place
    marks[heads & heads.T], directed = 3, nx.empty_graph(len(pag), nx.DiGraph)
    for i, j in np.argwhere((heads.T & ~heads) | (circles & (rank[:, None] < rank))):
        marks[i, j], marks[j, i] = (3, 3) if nx.has_path(directed, j, i) else (1, 2)
        directed.add_edges_from([(i, j)] if marks[i, j] == 1 else [])
    return marks


def _all_three(data: np.ndarray) -> tuple[Any, list[tuple[np.ndarray, float]]]:
    result, seconds = _timed(learn, plain.frame(data), "mixed", seed=1, jobs=1)
    return result, [(plain.marks_of(result), seconds), *_peers(data)]


def _mixed_graphs() -> str:
    rows = []
    for size, n, count in MIXED_CASES:
        runs, held, right = [], 0, 0
        for rng in np.random.default_rng([SEED, size, n]).spawn(count):
            marks, truth = random_mixed(rng, size)
            data = plain.draw_rows(rng, truth, n)
            sample, new = np.cov(data.T, ddof=0), truth + np.outer(data.mean(axis=0), data.mean(axis=0))
            result, found = _all_three(data)
            fits = [plain.mean_loglik(plain.fit_mixed(graph, sample), new) for graph, _ in found]
            f1, losses = (
                [_f1(graph > 0, marks > 0) for graph, _ in found],
                plain.mean_loglik(truth, new) - np.array(fits),
            )
            runs.append([*f1, *losses, *(seconds for _, seconds in found)])
            for edge in result.chosen[result.chosen["alike"].map(len) == 0].itertuples():
                pair = result.graph.index[edge.source], result.graph.index[edge.target]
                held, right = held + 1, right + (marks[pair] == found[0][0][pair])
        columns = np.array(runs).T
        figures = [*map(mean_and_error, columns[:3]), *(mean_and_error(loss, 3) for loss in columns[3:6])]
        rows.append([size, n, count, *figures, *(f"{times.mean():.2f}" for times in columns[6:]), f"{right} of {held}"])
        rows[-1].append(_ahead(["FCI", "GES"], F1=-columns[:3], loss=columns[3:6], time=columns[6:]))
    header = ["variables", "rows", "data sets", "F1: dmgpy", "FCI", "GES", "loss: dmgpy", "FCI", "GES"]
    return markdown.table([*header, "CPU s: dmgpy", "FCI", "GES", "edges that hold and are right", "peers ahead"], rows)


def _dags() -> str:
    rows = []
    for size, edges_each, n, count in DAG_CASES:
        runs = []
        for rng in np.random.default_rng([SEED, size, n]).spawn(count):
            marks, truth = plain.random_dag(rng, size, edges_each)
            result, seconds = _timed(learn, plain.frame(plain.draw_rows(rng, truth, n)), "mixed", seed=1, jobs=1)
            held = np.triu(plain.holding(result))
            wrong = np.count_nonzero(held[held != marks])
            runs.append([len(result.chosen), np.count_nonzero(held), wrong, result.details["stable"], seconds])
        *counts, seconds = np.sum(runs, axis=0)
        rows.append([size, n, count, *map(int, counts), f"{seconds / count:.1f}"])
    return markdown.table(
        ["variables", "rows", "data sets", "edges", "hold", "of those, wrong", "stable", "CPU s"], rows
    )


def _sachs_seeds(values: pd.DataFrame) -> str:
    rows = []
    for seed in (1, 2, 3):
        result, seconds = _timed(learn, values, "mixed", seed=seed, jobs=1)
        held, details = result.chosen.index[result.chosen["alike"].map(len) == 0], result.details
        near = f"{details['restarts_at_best']} of {details['restarts_run']}"
        rows.append(
            [seed, len(result.chosen), f"{details['bic']:,.0f}", near, ", ".join(held) or "none", f"{seconds:.0f}"]
        )
    return markdown.table(["seed", "edges", "BIC", "restarts near the best", "edges that hold", "CPU s"], rows)


def _sachs(path: Path) -> str:
    table, network = pd.read_csv(path), pd.read_csv(path.with_name("sachs_edges.csv"))
    values, rows = np.log(table.select_dtypes("number")), []
    truth = nx.to_numpy_array(nx.Graph(network.to_numpy().tolist()), list(values.columns)) > 0
    first = table["condition"] == table["condition"].iloc[0]
    for name, part in {"the first condition": values[first], "all conditions": values}.items():
        train, test = np.array_split(np.random.default_rng(SEED).permutation(part.to_numpy()), 2)
        centred = test - train.mean(axis=0)
        sample, new = np.cov(train.T, ddof=0), centred.T @ centred / len(test)
        for method, (marks, seconds) in zip(["dmgpy", "FCI", "GES"], _all_three(train)[1], strict=True):
            counts = [(marks > 0).sum() // 2, ((marks > 0) & truth).sum() // 2, f"{_f1(marks > 0, truth):.2f}"]
            fit = plain.mean_loglik(plain.fit_mixed(marks, sample), new)
            rows.append([f"{name} ({len(train):,} rows)", method, *counts, f"{fit:.3f}", f"{seconds:.1f}"])
    return (
        f"### Sachs and others (2005)\n\nLogarithms of 11 protein levels, split in half at random, against the "
        f"{truth.sum() // 2} adjacencies of the accepted network.\n\n"
        + markdown.table(
            ["data", "method", "edges", "in the network", "F1", "held-out log-likelihood a row", "CPU s"], rows
        )
        + f"\n\nOn all {len(values):,} rows, by seed:\n\n{_sachs_seeds(values)}"
    )


def _sparse_table(size: int, spouses: float) -> pd.DataFrame:
    rng = np.random.default_rng([SEED, size])
    return plain.frame(plain.draw_rows(rng, random_covariance(rng, size, spouses / (size - 1)), 4 * size))


def _sweep_seconds(size: int, spouses: float, plainly: bool = False) -> float:
    sample, rng = standardize(_sparse_table(size, spouses), None, size), np.random.default_rng(SEED)
    sampler = GraphSampler.of(sample, constrain([], sample.names, [], False))
    state, count = sampler.start(rng), max(10, 10**8 // size**3)
    sampler.sweep(state, rng, 10)
    if plainly:
        return _timed(plain.sweep, rng, state.joined, state.matrix, sample.scatter, sample.n - 1)[1]
    return _timed(sampler.sweep, state, rng, count)[1] / count


def _speed() -> str:
    rows, sizes = [], [30, 50, 100, 200, 500, 1000]
    joined, apart = ([_sweep_seconds(size, spouses) for size in sizes] for spouses in (2.3, 0.8))
    for size, fast, other in zip(sizes, joined, apart, strict=True):
        slow = size <= 200 and _sweep_seconds(size, 2.3, plainly=True)
        peer = [f"{1e3 * slow:.0f}", f"{slow / fast:.0f}"] if slow else ["-", "-"]
        rows.append([size, f"{1e3 * fast:.3g}", *peer, f"{1e3 * other:.3g}"])
    with tempfile.TemporaryDirectory() as folder:
        _sparse_table(200, 2.3).to_csv(Path(folder, "wide.csv"), index=False)
        cost = processes.dmgpy("learn wide --seed=1", Path(folder))
    powers = [np.polyfit(np.log(sizes[2:]), np.log(times[2:]), 1)[0] for times in (joined, apart)]
    return (
        markdown.table(["variables", "dmgpy (ms)", "plain NumPy (ms)", "times faster", "small districts (ms)"], rows)
        + f"\n\nFrom 100 variables on, the time grows as m^{powers[0]:.1f}, and as m^{powers[1]:.1f} with small "
        f"districts. The whole command on those 200 variables takes "
        f"{cost.cpu_seconds:.0f} CPU-seconds and {cost.megabytes:.0f} MB."
    )


def tables() -> str:
    sachs = os.environ.get("SACHS_CSV")
    warm = plain.frame(np.random.default_rng(0).standard_normal((20, 3)))
    learn(warm, sweeps=20), learn(warm, "mixed", restarts=1)
    with threadpool_limits(1):
        parts = [
            "## Structure learning",
            "`python -m benchmarks learn`, with default settings on one core. F1 is that of the adjacencies. The loss "
            "is the expected log-likelihood of a new row under the true covariance less that under the estimate, so "
            "lower is better. Figures are means over data sets, ± their standard errors.",
            "### Real data",
            "Daily log returns of S&P 500 stocks (R's huge) and gene expression (BDgraph), with columns and rows drawn "
            "at random for each split. The figures are the Gaussian log-likelihood of a held-out row in the training "
            "rows' standard units, and dmgpy's lead on each peer. Five-fold cross-validation (two-fold for 450 stocks) "
            "chooses the graphical lasso's penalty and whether it bears on the diagonal, Ledoit and Wolf's intensity, "
            "the soft threshold with a floor on the eigenvalues, and the number of factors. The variance of the "
            "columns' sum is the estimate's over the training rows'. Returns beyond 0.35 are unadjusted stock splits, "
            "and are set to 0 but in the last row. `later days` tests on the 250 days after the training days.",
            held_out.table(),
            "### Covariance graphs",
            "The peers are Fisher's z with Benjamini-Hochberg at 0.05, refitted by maximum likelihood, and stepwise "
            "BIC with conditional fitting. dmgpy gives the median graph and the model-averaged covariance. "
            "Stepwise BIC overfits to a nearly singular matrix when there are fewer rows than variables.",
            _covariance_graphs(),
            "Under heavy tails and skew, on 60 sparse graphs of 10 or 30 variables with 400 sweeps in all. Each cell "
            "has the mean probability, the share that are edges, and the number of pairs:",
            _tails(),
            "The percentage of 200 tables of uncorrelated columns that get any edge, with one chain of 200 sweeps:",
            _null(),
            "### One sweep",
            "Sparse graphs with 2.3 spouses a variable, which joins most of them in one district. The plain version "
            "solves each conditional afresh. The last column has 0.8 spouses a variable.",
            _speed(),
            "### Mixed graphs",
            "The peers are causal-learn's FCI (Fisher's z at 0.01) and GES (BIC). Every graph is refitted by maximum "
            "likelihood; for a peer, that is one member of the class that it returns. FCI aims at the ancestral graph, "
            "which can have more adjacencies than the true one.",
            _mixed_graphs(),
            "Denser directed acyclic graphs, with 1.5 or 1.8 edges a variable:",
            _dags(),
            *([_sachs(Path(sachs))] if sachs else []),
        ]
    return "\n\n".join(parts) + "\n"
