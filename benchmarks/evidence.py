"""Model evidence: the calibration and cost of `score-bidirected`, and of what `compare` does."""

import math
import shutil
import tempfile
import time
from itertools import combinations
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy.special import logsumexp
from threadpoolctl import threadpool_limits

import dmgpy
from benchmarks import processes
from benchmarks.covariance import seconds
from benchmarks.markdown import table
from benchmarks.models import loadings, simulate
from dmgpy.covariance.normalizer import log_normalizer
from dmgpy.files.domain import Domain
from dmgpy.mixed.evidence.bidirected import score_bidirected
from dmgpy.mixed.evidence.crossvalidation import cross_validate
from dmgpy.mixed.evidence.marginal import marginal_likelihood
from dmgpy.mixed.power_scaling import conflict_warnings

ROOT = Path(__file__).parents[1]
SEEDS, PEER_DRAWS = 20, 4000


def correlated(n: int, m: int) -> pd.DataFrame:
    """Columns that share three factors, which no sparse graph fits."""
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((n, 3)) @ rng.standard_normal((3, m)) + 0.6 * rng.standard_normal((n, m))
    return pd.DataFrame(rows, columns=[str(k) for k in range(m)])


def by_rows(graph: nx.Graph, a: float, scale: np.ndarray, rng: np.random.Generator) -> tuple[float, float]:
    """log I_G(a, scale) and its apparent error, by importance sampling row by row (Silva and Ghahramani, 2009)."""
    adjacent = nx.to_numpy_array(graph) > 0
    v, logs = np.zeros((PEER_DRAWS, *scale.shape)), np.zeros(PEER_DRAWS)
    for i in range(len(scale)):
        spouses, later = np.flatnonzero(adjacent[i, :i]), adjacent[i, i:].sum()
        w = np.linalg.inv(v[:, :i, :i])[:, spouses]
        chol = np.linalg.cholesky(w @ scale[:i, :i] @ w.mT)
        half = np.linalg.solve(chol, w @ scale[:i, i, None])
        shape, rate = (a - 2 * later - len(spouses)) / 2 - 1, (scale[i, i] - (half**2).sum(axis=(1, 2))) / 2
        gamma = rate / rng.gamma(shape, size=PEER_DRAWS)
        beta = np.linalg.solve(chol.mT, half + np.sqrt(gamma)[:, None, None] * rng.standard_normal(half.shape))
        v[:, i, spouses] = v[:, spouses, i] = beta[:, :, 0]
        v[:, i, i] = gamma + (beta.mT @ w[:, :, spouses] @ beta)[:, 0, 0]
        logs += len(spouses) / 2 * math.log(2 * math.pi) - np.linalg.slogdet(chol)[1]
        logs += math.lgamma(shape) - shape * np.log(rate) - later * np.log(gamma)
    weights = np.exp(logs - logs.max())
    return logsumexp(logs) - math.log(PEER_DRAWS), weights.std() / weights.mean() / math.sqrt(PEER_DRAWS)


def peer_score(graph: nx.Graph, frame: pd.DataFrame, seed: int) -> tuple[float, float]:
    """Under `df 3`. The peer is given dmgpy's constant for the prior."""
    (n, m), a = frame.shape, 3 + 2 * frame.shape[1]
    value, error = by_rows(graph, a + n, np.eye(m) + (n - 1) * frame.cov().to_numpy(), np.random.default_rng(seed))
    before = log_normalizer(graph, a, seed=seed)
    return value - before.value - n * m / 2 * math.log(2 * math.pi), math.hypot(error, before.standard_error)


def calibration_table() -> str:
    rng = np.random.default_rng(1)
    noise = pd.DataFrame(rng.standard_normal((100, 4)), columns=list("0123"))
    cases = {
        "star of 8, forced to sample, n = 300": (nx.star_graph(7), correlated(300, 8)),
        "true 4-cycle, n = 100": (nx.cycle_graph(4), noise),
        "wrong graph of 20, n = 5,000": (nx.gnm_random_graph(20, 40, seed=1), correlated(5000, 20)),
    }
    rows = []
    for label, (graph, frame) in cases.items():

        def ours(priors: str, seed: int, graph: nx.Graph = graph, frame: pd.DataFrame = frame) -> tuple[float, float]:
            score = score_bidirected(dmgpy.Model(graph, priors), frame, monte_carlo=True, seed=seed, jobs=1)
            return score.log_marginal_likelihood, score.standard_error

        exact = score_bidirected(dmgpy.Model(graph, "df 3"), frame)
        if exact.method == "closed form":
            rows.append([label, "closed form, `df 3`", f"{exact.log_marginal_likelihood:.3f}", "", "", ""])
        for method in ("dmgpy, `df 3`", "importance sampling, `df 3`", "dmgpy, default prior"):
            began, priors = time.process_time(), "df 3" * ("df" in method)
            found = [ours(priors, k) if "dmgpy" in method else peer_score(graph, frame, k) for k in range(SEEDS)]
            (values, errors), cost = np.transpose(found), (time.process_time() - began) / SEEDS
            figures = f"{values.mean():.3f}", f"{values.std(ddof=1):.2g}", f"{errors.mean():.2g}", f"{cost:.2f}"
            rows.append([label, method, *figures])
    return table(["case", "method", "mean score", "spread", "reported error", "seconds"], rows)


def size_table() -> str:
    cases = {
        "cycle of 30, n = 10": (nx.cycle_graph(30), 10),
        "cycle of 100, n = 500": (nx.cycle_graph(100), 500),
        "complete graph of 100, n = 500": (nx.complete_graph(100), 500),
        "1,000 columns with no edge, n = 500": (nx.empty_graph(1000), 500),
    }
    rows = []
    for label, (graph, n) in cases.items():
        frame, began = correlated(n, len(graph)), time.process_time()
        score = score_bidirected(graph, frame, seed=1, jobs=1)
        rows.append([label, score.method, f"{score.standard_error:.2g}", f"{time.process_time() - began:.2f}"])
    return table(["default prior", "method", "standard error", "seconds"], rows)


def factor_model(n_factors: int, each: int, n: int) -> tuple[str, pd.DataFrame]:
    return simulate(
        loadings(n_factors, each), dict.fromkeys(combinations([f"F{k}" for k in range(n_factors)], 2), 0.3), n
    )


def plain_loo(posterior: dmgpy.Posterior) -> None:
    """Every row's weights through arviz-stats, on as many draws as dmgpy uses."""
    draws = posterior.values[:: math.ceil(len(posterior.values) / 4000)]
    (observations,) = posterior.problem.observations
    logs = np.concatenate([part for _, part in observations.training_densities().by_row(draws, posterior.rng(0))])
    logsumexp(array_stats.psislw(logs)[0] + logs, axis=1)


def python_table() -> str:
    domains = {name: Domain.find(ROOT / "examples" / name) for name in ("democracy", "abilities", "abilities-missing")}
    cases = {name: (domain.read_model(), domain.read_data()) for name, domain in domains.items()}
    cases |= {"50 indicators, n = 1,000": factor_model(10, 5, 1000), "n = 100,000": factor_model(3, 4, 100_000)}
    rows = []
    for label, (graph, frame) in cases.items():
        posterior = dmgpy.gibbs(graph, frame, seed=1, jobs=1)
        steps = [lambda run: conflict_warnings(run.problem, run.run.draws), marginal_likelihood, cross_validate]
        steps += [plain_loo] * (len(frame) <= 2000 and not posterior.problem.observations[0].n_missing)
        costs = [f"{seconds(lambda step=step, run=posterior: step(run), 2):.2f}" for step in steps]
        rows.append([label, f"{marginal_likelihood(posterior).standard_error:.2g}", *costs, "-"][:6])
    header = ["model", "standard error", "conflict warning", "marginal likelihood", "LOO and WAIC", "arviz-stats LOO"]
    return table(header, rows)


def commands_table(folder: Path) -> str:
    graph, frame = factor_model(3, 4, 100_000)
    (folder / "rows-100000.graph").write_text(graph)
    frame.to_csv(folder / "rows-100000.train", index=False)
    rows = []
    for name in ("democracy", "democracy-stated", "abilities", "abilities-missing", "rows-100000"):
        for path in (ROOT / "examples").glob(f"{name}.*"):
            shutil.copy(path, folder)
        processes.dmgpy(f"compare {name}", folder)  # compiles what this model needs
        runs = [processes.dmgpy(f"{command} {name} --seed 1", folder) for command in ("gibbs", "compare", "prior")]
        rows.append([name, *(f"{run.cpu_seconds:.1f} s, {run.megabytes:.0f} MB" for run in runs)])
    return table(["domain", "`gibbs`", "`compare`", "`prior`"], rows)


def tables() -> str:
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        score_bidirected(nx.cycle_graph(4), correlated(50, 4))
        parts = [
            "## Model evidence",
            f"CPU seconds, after compiling. `score-bidirected` over {SEEDS} seeds: the spread of the scores should "
            f"match their reported error. The peer is dmgBayes's method, importance sampling by rows, in numpy with "
            f"{PEER_DRAWS:,} draws and in the columns' order; a star with its hub last would suit it exactly.",
            calibration_table(),
            "Larger graphs, on correlated columns.",
            size_table(),
            "The parts of `compare`, in Python, on a finished run. The peer for LOO smooths every row's weights with "
            "arviz-stats; a dash is a case that it was not run on.",
            python_table(),
            "Whole commands, with their peak memory. `compare` and `prior` read the run back.",
            commands_table(Path(folder)),
        ]
    return "\n\n".join(parts) + "\n"
