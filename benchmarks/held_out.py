"""`learn` on real stock returns and gene expression, beside four estimators that are tuned by cross-validation.

It needs R with the packages glasso, huge (for its prices) and BDgraph (for its genes).
"""

import io
import itertools
import math
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks import markdown
from dmgpy.learning import learn
from dmgpy.learning.factors import fitted_loadings
from tests.learning import plain

SEED, TEST_DAYS = 1618, 250
STOCK_SPLIT = 0.35
"""The prices are not adjusted for stock splits. A daily log return beyond this is taken for one, and set to 0."""
PEERS = ["graphical lasso", "Ledoit-Wolf", "thresholding", "factor model"]


class Case(NamedTuple):
    source: str
    size: int
    n: int
    splits: int
    folds: int = 5


CASES = [
    Case("genes", 100, 45, 10),
    Case("stocks", 100, 60, 12),
    Case("stocks", 100, 250, 8),
    Case("stocks", 450, 1000, 3, folds=2),
    Case("stocks, later days", 100, 60, 8),
    Case("stocks, splits left in", 100, 60, 8),
]


def mean_and_error(values: Iterable[float], digits: int = 2) -> str:
    numbers = np.array(list(values))
    error = f" ± {numbers.std(ddof=1) / math.sqrt(len(numbers)):.{digits}f}" if len(numbers) > 1 else ""
    return f"{numbers.mean():.{digits}f}{error}"


def _from_r(package: str, name: str, matrix: str) -> np.ndarray:
    code = f"data({name}, package='{package}'); write.csv({matrix}, row.names=FALSE)"
    text = subprocess.run(["Rscript", "-e", code], capture_output=True, text=True, check=True).stdout
    return pd.read_csv(io.StringIO(text)).to_numpy()


def _source(name: str) -> np.ndarray:
    if name == "genes":
        return _from_r("BDgraph", "geneExpression", "geneExpression")
    returns = np.diff(np.log(_from_r("huge", "stockdata", "stockdata$data")), axis=0)
    return returns if "left in" in name else np.where(np.abs(returns) > STOCK_SPLIT, 0, returns)


def _split(case: Case, rows: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Training and test rows, in the training rows' standard units."""
    rows = rows[:, rng.permutation(rows.shape[1])[: case.size]]
    rows = rows[rng.integers(len(rows) - case.n - TEST_DAYS) :] if "later" in case.source else rng.permutation(rows)
    rows = (rows - rows[: case.n].mean(axis=0)) / rows[: case.n].std(axis=0, ddof=1)
    return rows[: case.n], rows[case.n : case.n + TEST_DAYS]


def _shrunk(correlation: np.ndarray) -> Iterable[np.ndarray]:
    """Ledoit and Wolf's linear shrinkage, at every intensity."""
    return ((1 - weight) * correlation + weight * np.eye(len(correlation)) for weight in np.linspace(0.04, 1, 25))


def _thresholded(correlation: np.ndarray) -> Iterable[np.ndarray]:
    """Soft thresholds, with a floor on the eigenvalues."""
    for threshold in (0.01, 0.03, 0.06, 0.1, 0.15, 0.2, 0.3, 0.4):
        soft = np.sign(correlation) * (np.abs(correlation) - threshold).clip(0) + threshold * np.eye(len(correlation))
        values, vectors = np.linalg.eigh(soft)
        yield from (vectors * values.clip(floor) @ vectors.T for floor in (0.1, 0.3, 0.5, 0.7))


def _factored(correlation: np.ndarray) -> Iterable[np.ndarray]:
    """Maximum likelihood factor models."""
    for count in (1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20):
        common = (loadings := fitted_loadings(correlation, count)) @ loadings.T
        yield common + np.diag((1 - common.diagonal()).clip(0.005))


def _tuned(family: Callable[[np.ndarray], Iterable[np.ndarray]], rows: np.ndarray, fold: np.ndarray) -> np.ndarray:
    scores = []
    for k in np.unique(fold):
        kept = rows[fold != k]
        held = (rows[fold == k] - kept.mean(axis=0)) / kept.std(axis=0, ddof=1)
        scores.append([plain.mean_loglik(fit, held.T @ held / len(held)) for fit in family(np.corrcoef(kept.T))])
    return next(itertools.islice(family(np.corrcoef(rows.T)), int(np.mean(scores, axis=0).argmax()), None))


def _graphical_lasso(rows: np.ndarray, fold: np.ndarray) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "rows.csv"), Path(folder, "estimate.csv")
        np.savetxt(given, np.column_stack([fold, rows]), delimiter=",")
        subprocess.run(["Rscript", Path(__file__).parent / "peers/glasso.R", given, found], check=True)
        return np.loadtxt(found, delimiter=",")


def _run(case: Case, rows: np.ndarray, rng: np.random.Generator) -> list[float]:
    train, test = _split(case, rows, rng)
    began = time.process_time()
    result = learn(plain.frame(train), missing="none", seed=1, jobs=1)
    seconds, fold = time.process_time() - began, rng.permutation(case.n) % case.folds
    fits = [result.covariance.to_numpy(), _graphical_lasso(train, fold)]
    fits += [_tuned(family, train, fold) for family in (_shrunk, _thresholded, _factored)]
    ours, *peers = (plain.mean_loglik(fit, test.T @ test / len(test)) for fit in fits)
    portfolio = fits[0].mean() / train.mean(axis=1).var(ddof=1)
    return [ours, *np.subtract(ours, peers), portfolio, result.details["factors"], seconds, bool(result.converged)]


def case_row(case: Case) -> list[object]:
    rows = _source(case.source)
    runs = [_run(case, rows, rng) for rng in np.random.default_rng([SEED, case.size, case.n]).spawn(case.splits)]
    ours, *leads, portfolio, factors, seconds, converged = np.array(runs).T
    figures = [f"{ours.mean():.1f}", *(mean_and_error(lead, 1) for lead in leads), mean_and_error(portfolio)]
    cost = [f"{seconds.mean():.1f} ({seconds.max():.1f})", int(converged.sum())]
    return [*case[:4], *figures, f"{factors.mean():.1f}", *cost]


def table() -> str:
    header = ["data", "columns", "rows", "splits", "dmgpy", f"lead on: {PEERS[0]}", *PEERS[1:], "variance of the sum"]
    return markdown.table([*header, "factors", "CPU s (most)", "converged"], [case_row(case) for case in CASES])
