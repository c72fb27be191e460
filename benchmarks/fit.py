"""`fit`: maximum likelihood beside lavaan, and the variational fit beside `gibbs`."""

import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks import models
from benchmarks.markdown import table
from dmgpy import CovarianceData, Model, gibbs
from dmgpy.data import Data
from dmgpy.files.domain import Domain
from dmgpy.files.options import Options
from dmgpy.mixed.checking import check
from dmgpy.mixed.fitting import Fit, fit

EXAMPLES = Path(__file__).parents[1] / "examples"
ABILITIES = "visual =~ x1 + x2 + x3\ntextual =~ x4 + x5 + x6\nspeed =~ x7 + x8 + x9"
DEMOCRACY = """ind60 =~ x1 + x2 + x3
dem60 =~ y1 + {0}y2 + {1}y3 + {2}y4
dem65 =~ y5 + {0}y6 + {1}y7 + {2}y8
dem60 ~ ind60
dem65 ~ ind60 + dem60
y1 ~~ y5
y2 ~~ y4 + y6
y3 ~~ y7
y4 ~~ y8
y6 ~~ y8"""
LAVAAN = """
suppressMessages(library(lavaan))
arguments <- commandArgs(TRUE); model <- readLines(arguments[1]); data <- read.csv(arguments[2])
n <- as.integer(arguments[3]); gaps <- if (anyNA(data)) "ml" else "listwise"
if (n) { data <- as.matrix(data); rownames(data) <- colnames(data) }
run <- function() if (n) sem(model, sample.cov = data, sample.nobs = n, fixed.x = FALSE) else
  sem(model, data, fixed.x = FALSE, meanstructure = TRUE, missing = gaps)
seconds <- function(task) {
  times <- c()
  while (length(times) < 2 || sum(times) < 0.5) times <- c(times, sum(system.time(task(), gcFirst = FALSE)[1:2]))
  median(times)
}
fitted <- run()
cat(seconds(run), seconds(function() parameterEstimates(run(), standardized = TRUE)), fitted@test[[1]]$stat)
"""


def _seconds(task: Callable[[], object]) -> float:
    """The median CPU time of a call, over two calls or half a second."""
    times: list[float] = []
    while len(times) < 2 or sum(times) < 0.5:
        began = time.process_time()
        task()
        times.append(time.process_time() - began)
    return float(np.median(times))


def _example(name: str, n: int | None = None) -> tuple[Model, Data]:
    domain = Domain.find(EXAMPLES / name, Options(n=n))
    return domain.read_model(), domain.read_data()


def _factors(count: int, n: int, missing: float = 0, levels: int = 0) -> tuple[str, pd.DataFrame]:
    """Five indicators for each factor, and each factor acts on the next."""
    _, frame = models.factor_chain(count, n)
    lines = [f"F{f} =~ " + " + ".join(f"y{5 * f + k}" for k in range(5)) for f in range(count)]
    frame = (frame / 1.2 + levels / 2).floordiv(1).clip(0, levels - 1) + 1 if levels else frame
    gaps = np.random.default_rng(1).random(frame.shape) < missing
    return "\n".join([*lines, *(f"F{f + 1} ~ F{f}" for f in range(count - 1))]), frame.mask(gaps)


def _likelihood_cases() -> Iterator[tuple[str, str, Data]]:
    countries = _example("democracy")[1]
    yield "stress: a 4-cycle, from a matrix", "Y ~~ X + V\nU ~~ X + V", _example("stress", 72)[1]
    yield "abilities", ABILITIES, _example("abilities")[1].filter(regex="^x")
    yield "democracy", DEMOCRACY.format("", "", ""), countries
    yield "democracy, equal loadings", DEMOCRACY.format("a*", "b*", "c*"), countries
    text = (EXAMPLES / "aspirations.lav").read_text()
    yield "aspirations: a loop, from a matrix", text, _example("aspirations", 329)[1]
    yield "abilities, 20% missing", ABILITIES, _example("abilities-missing")[1]
    yield "10 indicators, 200,000 rows", *_factors(2, 200_000)
    yield "25 indicators, 2,000 rows, 5% missing", *_factors(5, 2000, 0.05)
    yield "50 indicators, 2,000 rows", *_factors(10, 2000)


def _lavaan(text: str, data: Data) -> list[float]:
    frame, n = (data.matrix, data.n) if isinstance(data, CovarianceData) else (data, 0)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "time.R").write_text(LAVAAN)
        Path(folder, "model").write_text(text + "\n")
        frame.to_csv(Path(folder, "data"), index=False)
        command = ["Rscript", "time.R", "model", "data", str(n)]
        return [*map(float, subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout.split())]


def _likelihood_row(name: str, text: str, data: Data) -> list[str]:
    def run() -> Fit:
        return fit(Model.from_lavaan(text), data)

    def in_full() -> object:
        return (result := run()).summary(), result.warnings

    chisq, (*theirs, their_chisq) = run().chisq, _lavaan(text, data)
    cells = [name]
    for ours, peer in zip((_seconds(run), _seconds(in_full)), theirs, strict=True):
        cells += [f"{1000 * ours:,.1f}", f"{1000 * peer:,.0f}", f"{peer / ours:.1f}"]
    return [*cells, f"{chisq:.3f}, {their_chisq:.3f}"]


def _variational_cases() -> Iterator[tuple[str, Model, Data]]:
    yield "stress", *_example("stress", 72)
    yield "aspirations", *_example("aspirations", 329)
    for name in ("democracy", "abilities", "abilities-missing", "abilities-ordinal"):
        yield name, *_example(name)
    for name in ("growth curve", "bifactor"):
        text, frame = models.UNTUNED[name]()
        yield name, Model(text), frame
    for count, n, missing, levels in ((5, 2000, 0.05, 0), (1, 2000, 0, 2), (2, 500, 0, 3), (5, 2800, 0.01, 6)):
        text, frame = _factors(count, n, missing, levels)
        kind = f"{levels}-level" if levels else "continuous"
        name = f"{5 * count} {kind} items, {n:,} rows" + f", {missing:.0%} missing" * bool(missing)
        yield name, Model.from_lavaan(text, ordinal=list(frame) if levels else None), frame


def _variational_row(name: str, model: Model, data: Data) -> list[str]:
    began = time.process_time()
    result = fit(model, data, "variational", seed=1)
    between = time.process_time()
    posterior = gibbs(model, data, seed=1, jobs=1)
    seconds, exact = time.process_time() - between, posterior.summary().query("sd > 1e-9")
    found, trust = result.summary().dropna(subset="estimate").query("se > 1e-9"), result.trust
    assert trust is not None
    shift = ((found["estimate"] - exact["mean"]) / exact["sd"]).abs()
    width = (found["upper"] - found["lower"]) / (exact["upper"] - exact["lower"])
    return [
        name,
        f"{between - began:.2f}",
        f"{seconds:.2f}" + " (not converged)" * (not posterior.converged),
        trust.verdict,
        f"{trust.bend:.2f} ± {trust.bend_error:.2f}",
        f"{trust.k_hat:.2f} ± {trust.k_hat_error:.2f}",
        f"{shift.max():.2f}",
        f"{width.min():.2f}, {width.median():.2f}",
    ]


def _check_row(count: int) -> list[str]:
    text, frame = _factors(count, 2)
    return [f"{5 * count:,}", f"{1000 * _seconds(partial(check, Model.from_lavaan(text), frame[:0])):,.1f}"]


def tables() -> str:
    with threadpool_limits(1):
        for name in ("abilities-missing", "abilities-ordinal", "democracy"):  # compile, and import
            fit(*_example(name), "variational", seed=1)
            gibbs(*_example(name), 20, seed=1, jobs=1).summary()
        likelihood = [_likelihood_row(*case) for case in _likelihood_cases()]
        variational = [_variational_row(*case) for case in _variational_cases()]
        checks = [_check_row(count) for count in (2, 10, 40, 100, 200)]
    timed = ["dmgpy, ms", "lavaan, ms", "ratio"]
    return "\n\n".join(
        [
            "## Quick fits",
            "`python -m benchmarks fit`. Maximum likelihood beside lavaan's `sem`, in median CPU time on a core, from "
            "the model's text and a table in memory to estimates, standard errors and the test. The second three "
            "columns add the table of standardised estimates (for lavaan, `parameterEstimates`) and dmgpy's warnings.",
            table(["Model", *timed, *(f"with table: {own}" for own in timed), "chi-squares"], likelihood),
            "The variational fit beside `gibbs` run to convergence, one seed each. The shift is the largest difference "
            "of means, in posterior standard deviations. Widths are of 95% intervals, over `gibbs`'s: the least "
            "and the median. Both carry a Monte Carlo error of about 0.04 a parameter.",
            table(["Model", "fit, s", "gibbs, s", "verdict", "bend", "k-hat", "shift", "widths"], variational),
            "`check` on a chain of factors, with three parameters for each indicator.",
            table(["Indicators", "ms"], checks),
        ]
    )
