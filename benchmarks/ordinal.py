"""Ordinal models: the cost of comparing them, whether the errors are honest, and RMSEA and CFI against lavaan's."""

import io
import subprocess
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.error_rates import covers, rate
from benchmarks.markdown import table
from dmgpy import CovarianceData, Model, assess, fit, gibbs
from dmgpy.mixed.evidence.comparison import compare
from tests.mixed.analysis.test_ordinal_fit import LIKERT, NAMES, TEXT, ask_lavaan, cut, underlying

SEEDS, TABLES, ROWS = 10, 20, 500
FIVE = "\n".join(f"{trait} =~ " + " + ".join(f"{trait}{k}" for k in range(1, 6)) for trait in "ACENO")
Result = TypeVar("Result")


def timed(function: Callable[[], Result]) -> tuple[Result, float]:
    start = time.process_time()
    return function(), time.process_time() - start


def bfi() -> pd.DataFrame:
    command = ["Rscript", "-e", "write.csv(psych::bfi, row.names = FALSE)"]
    return pd.read_csv(io.BytesIO(subprocess.run(command, check=True, capture_output=True).stdout))


def bfi_rows() -> Iterator[list[str]]:
    frame = bfi()
    models = [Model(text, ordinal="all") for text in (FIVE, FIVE + "\nN1 ~~ N2\nE =~ N4")]
    compare([gibbs(Model(TEXT, ordinal="all"), cut(underlying(0, 100)), seed=1, jobs=1)], jobs=1)  # compiles
    runs, sampling = timed(lambda: [gibbs(model, frame, seed=1, jobs=1) for model in models])
    found, comparing = timed(lambda: compare(runs, jobs=1).table.iloc[0])
    factor = f"{found['log_bayes_factor']:.2f} ({found['log_bayes_factor_mcse']:.2f})"
    yield [f"{sampling:.1f}", f"{comparing:.1f}", factor, f"{found['elpd_loo']:.1f} ({found['elpd_loo_mcse']:.1f})"]


def error_rows() -> Iterator[list[str]]:
    values = underlying(0.4, ROWS)
    strong = values.add(2 * values.sum(axis=1) / 3, axis=0)
    designs = {
        "four levels": (TEXT, cut(values)),
        "binary, with two correlated errors": (TEXT + "x3 ~~ x4\nx3 ~~ x5", cut(values, [0.3])),
        "binary, one factor, loadings near 0.9": ("f =~ " + " + ".join(NAMES), cut(strong, [1.0])),
        "binary, every error correlated near 0.8": ("correlated " + " ".join(NAMES), cut(strong, [1.0])),
    }
    columns = {"log_marginal_likelihood": "standard_error", "elpd_loo": "elpd_loo_mcse"}
    for name, (text, frame) in designs.items():
        runs = (gibbs(Model(text, ordinal="all"), frame, seed=seed, jobs=1) for seed in range(SEEDS))
        found = pd.concat([compare([run], jobs=1).table for run in runs])
        pairs = [(found[figure].std(), found[error].mean()) for figure, error in columns.items()]
        yield [name, *(f"{figure:.3f}" for pair in pairs for figure in pair)]


def index_rows() -> Iterator[list[str]]:
    for cross_loading in (0.0, 0.4):
        population = CovarianceData(underlying(cross_loading, 4_000_000).cov(), 4_000_000)
        truth = assess(fit(TEXT, population)).indices["mean"].where(lambda index: index > 0.005, 0.0)
        for levels, thresholds in {"4": LIKERT, "2": [0.3]}.items():
            frames = [cut(underlying(cross_loading, ROWS, seed), thresholds) for seed in range(1, TABLES + 1)]
            model, lavaan = Model(TEXT, ordinal="all"), ask_lavaan(frames).mean()
            found = [assess(gibbs(model, frame, 500, seed=1, jobs=1)).indices for frame in frames]
            ours = pd.concat(found).groupby(level=0)["mean"].mean()
            sources = [(truth, ""), (ours, ""), (lavaan, ".robust"), (lavaan, ".scaled")]
            cells = [f"{source[f'rmsea{kind}']:.3f}, {source[f'cfi{kind}']:.3f}" for source, kind in sources]
            coverage = rate([covers(indices.loc["rmsea"], truth["rmsea"]) for indices in found])
            yield [f"{cross_loading:g}", levels, *cells, coverage]


def tables() -> str:
    with threadpool_limits(1):
        errors = table(["six items", "evidence: spread", "reported", "LOO: spread", "reported"], error_rows())
        bfi = table(["sampling both", "`compare`", "log Bayes factor", "the first's elpd LOO"], bfi_rows())
        header = ["omitted loading", "levels", "population", "dmgpy", "lavaan, robust", "lavaan, scaled", "coverage"]
        indices = table(header, index_rows())
    return f"""## Ordinal models

Five factors on the bfi of R's psych (2,800 rows, 25 six-point items, missing values), against the same with a
correlated error and a cross-loading. CPU seconds, after compiling, for runs of the default length. `compare` gives the
evidence under three priors, LOO and WAIC. Monte Carlo errors are in brackets.

{bfi}

Over {SEEDS} runs on one table of {ROWS} rows, the spread of each figure should match its reported error.
With nan, the evidence was refused.

{errors}

RMSEA and CFI of two factors with three items each, averaged over {TABLES} tables of {ROWS} rows. The population's
are those of the underlying variables, and lavaan's are by WLSMV. The coverage is that of dmgpy's 95% interval for the
RMSEA.

{indices}
"""
