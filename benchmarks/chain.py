"""Chain graphs: speed against the paper's formulas, memory, the paper's study, and the worth of an optimal design."""

import json
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.linalg import solve_continuous_are
from threadpoolctl import threadpool_limits

from benchmarks import markdown
from benchmarks.covariance import both_ways, seconds
from dmgpy import chain
from dmgpy.chain import Guess, Prior, Settings, Study, simulate
from dmgpy.chain.experiments.problem import Problem
from dmgpy.chain.experiments.search import Box, Candidates
from dmgpy.chain.laplace import laplace
from dmgpy.chain.matrices import unvech, vec
from dmgpy.chain.model import ConjugatePosterior, Regression
from dmgpy.chain.simulation.networks import MODELS, network
from dmgpy.chain.simulation.study import PRIORS, study_prior

K, N = 50, 200
COMMAND_SIZES = {
    "fit, default prior": (5, 50),
    "fit, MGIG prior": (5, 50),
    "fit, independent prior with a known zero": (5, 20),
    "bound": (5, 50, 500),
    "design in a box": (5, 50, 200),
    "design from the rows as candidates": (5, 50, 200),
    "simulate one model at one size, 4 times": (5, 50, 500),
}
REFERENCE = Path(__file__).parents[1] / "tests" / "chain" / "reference.json"


def _speed() -> str:
    rng, omega, identity = np.random.default_rng(1), network("ar1", K), np.eye(K)
    sigma, prior = np.linalg.inv(omega), study_prior("mgig-certain", omega, identity)
    x = rng.uniform(-1, 1, (N, K))
    y = x @ sigma + rng.standard_normal((N, K)) @ np.linalg.cholesky(sigma).T
    duplication = np.column_stack([vec(unvech(unit, K)) for unit in np.eye(K * (K + 1) // 2)])
    posterior = ConjugatePosterior.of(prior, Regression.of_rows(x, y))
    distribution, c = posterior.marginal, posterior.c
    dense = replace(prior, kind="independent", precision=1e3 * np.eye(K * K), free=np.arange(K * K))
    problem, box = Problem(prior, omega, N, x[:0]), Box(-np.ones(K), np.ones(K))
    candidates = Candidates(rng.uniform(-1, 1, (1000, K)))

    def kronecker() -> np.ndarray:
        gain = prior.precision - prior.precision @ np.linalg.solve(x.T @ x + prior.precision, prior.precision)
        return duplication.T @ np.kron(sigma, c * sigma + sigma @ (prior.psi + gain) @ sigma) @ duplication

    def ours(criterion: str) -> Callable[[], float]:
        return lambda: laplace(prior, omega, identity, x.T @ x, N).value(criterion)

    cases = [
        ("D from X", lambda: np.linalg.slogdet(kronecker())[1], ours("D"), 0.002),
        ("A from X", lambda: np.linalg.inv(kronecker()).trace(), ours("A"), 0.003),
        ("E from X", lambda: np.linalg.eigvalsh(kronecker())[0], ours("E"), 0.05),
        (
            "MGIG mode from the rows (peer: SciPy's Riccati solver alone)",
            lambda: solve_continuous_are(
                c * identity, np.linalg.cholesky(distribution.phi), distribution.psi, identity
            ),
            lambda: ConjugatePosterior.of(prior, Regression.of_rows(x, y)).mode[0],
            0.003,
        ),
        ("1,000 MGIG draws", None, lambda: distribution.roots(rng, distribution.start(rng), 1000), 4),
        ("one design start: D in a box", None, lambda: problem.search("D", box, rng), 1),
        ("one design start: E in a box", None, lambda: problem.search("E", box, rng), 20),
        ("one design start: D from 1,000 candidates", None, lambda: problem.search("D", candidates, rng), 1),
        ("D under the independent prior", None, lambda: laplace(dense, omega, identity, x.T @ x, N).value("D"), 3),
    ]
    rows = []
    for name, peer, task, goal in cases:
        own, other = seconds(task), seconds(peer) if peer else None
        if peer and not np.allclose(peer(), task(), rtol=1e-6, atol=1e-8):
            raise AssertionError(f"{name}: the peer gives another answer")
        rows.append(
            [name, f"{own:.2g}", f"{goal:g}", *([f"{other:.2g}", f"{other / own:,.0f}"] if other else ["", ""])]
        )
    return markdown.table(["task", "dmgpy (s)", "goal (s)", "peer (s)", "times faster"], rows)


def _inputs(k: int, n: int, folder: Path) -> dict[str, tuple[str, Callable[[], object]]]:
    """Write simulated files. Returns each command line, with the same work in Python."""
    rng, omega = np.random.default_rng([2, k]), network("ar2", k)
    xs, ys = ([f"{letter}{i + 1}" for i in range(k)] for letter in "xy")
    effects, x = np.eye(k) + rng.normal(size=(k, k)) * (rng.random((k, k)) < 2 / k), rng.normal(size=(n, k))
    y = np.linalg.solve(omega, (x @ effects + rng.normal(size=(n, k)) @ np.linalg.cholesky(omega).T).T).T
    rows, options = pd.DataFrame(np.hstack([x, y]), columns=xs + ys), {"seed": 1, "jobs": 1}
    prior = Prior(direct_effects=pd.DataFrame(effects, xs, ys), effect_scale=0.001)
    guess = Guess(pd.DataFrame(omega, ys, ys), prior)
    guess.precision.to_csv(folder / "omega.csv")
    prior.direct_effects.to_csv(folder / "b.csv")
    rows.to_csv(folder / "rows.csv", index=False)
    stated, run = "--direct-effects b.csv --effect-scale 0.001", "--seed=1 --jobs=1"
    fit, plan = f"fit rows --predictors x1:x{k} --responses y1:y{k} {run}", f"--precision omega.csv {stated} --runs {n}"
    study = Settings(["ar2"], responses=k, sizes=[n], repetitions=4)

    def fitted(prior: Prior | None) -> Callable[[], object]:
        return lambda: chain.fit(rows, xs, ys, prior, **options).summary()

    return {
        "fit, default prior": (fit, fitted(None)),
        "fit, MGIG prior": (f"{fit} {stated}", fitted(prior)),
        "fit, independent prior with a known zero": (f"{fit} --zero x1->y2", fitted(Prior(zeros=["x1 -> y2"]))),
        "bound": (f"bound {plan}", lambda: chain.bound(guess, runs=n)),
        "design in a box": (
            f"design {plan} --bounds -1 1 {run}",
            lambda: chain.design(guess, n, bounds=(-1, 1), **options),
        ),
        "design from the rows as candidates": (
            f"design {plan} --candidates rows.csv {run}",
            lambda: chain.design(guess, n, candidates=rows, **options),
        ),
        "simulate one model at one size, 4 times": (
            f"simulate --models ar2 --responses {k} --sizes {n} --repetitions 4 --no-plots {run}",
            lambda: simulate(study, **options),
        ),
    }


def _commands() -> str:
    rows = []
    for name, sizes in COMMAND_SIZES.items():
        for k in sizes:
            with tempfile.TemporaryDirectory() as folder:
                line, action = _inputs(k, n := max(40, 4 * k), Path(folder))[name]
                rows.append([name, k, n, *both_ways(f"chain {line}", action, Path(folder))])
    return markdown.table(["`dmgpy chain`", "k = p", "rows", "command (s)", "Python (s)", "command (MB)"], rows)


def whole_study() -> tuple[Study, float]:
    began = time.process_time()
    return simulate(Settings(repetitions=20), seed=1, jobs=1), time.process_time() - began


def _cell(row: pd.Series, mean: str = "mean", error: str = "mcse") -> str:
    return f"{row[mean]:{'+' * (mean == 'mean')}.3f} ± {row[error]:.3f}"


def _study() -> str:
    study, cost = whole_study()
    count, table = study.settings.repetitions, study.table.set_index(["model", "design", "prior", "n", "measure"])
    case, agree = json.loads(REFERENCE.read_text())["simulation"], []
    for (model, design, prior, n, measure), row in table.query("n in @case['n']").iterrows():
        cell = case["expected"][model][design][prior.replace("wishart", "nw").replace("-", "_")]
        mean, sd = (cell[f"{measure}_{name}"][case["n"].index(n)] for name in ("mean", "sd"))
        agree.append(abs(row["mean"] - mean) <= 4 * sd * np.sqrt(1 / count + 1 / 100) + 0.001)
    columns = [(n, measure) for measure in ("kl", "stein") for n in (200, 2200)]
    header = ["KL, n = 200", "KL, n = 2,200", "Stein, n = 200", "Stein, n = 2,200"]
    certain = [
        [model, design, *(_cell(table.loc[model, design, "mgig-certain", n, measure]) for n, measure in columns)]
        for model in MODELS
        for design in study.settings.designs
    ]
    spans = table["mean"].groupby(["prior", "n", "measure"]).agg(["min", "max"])
    others = [
        [prior, *("{:+.2f} to {:+.2f}".format(*spans.loc[prior, n, measure]) for n, measure in columns)]
        for prior in PRIORS
    ]
    one = Settings(["ar1"], ["random"], ["mgig-certain"], repetitions=20)
    far, wrong = (
        _cell(simulate(settings, seed=1, jobs=1).table.iloc[-1])
        for settings in (replace(one, sizes=[100_000]), replace(one, sizes=[2200], effect_error=0.1))
    )
    return "\n\n".join(
        [
            f"The whole grid at {count} repetitions took {cost:.0f} CPU seconds:"
            f" {cost / count / len(MODELS):.2f} for one repetition of one model (goal 0.5)."
            f" {sum(agree)} of {len(agree)} means agree with an independent"
            " implementation's, within four standard errors. Cells are mean log(design / no experiment) ± its standard"
            " error; a design gains when KL is above 0 and Stein loss below. Under the certain MGIG prior:",
            markdown.table(["model", "design", *header], certain),
            "The range of the means over all models and both designs:",
            markdown.table(["prior", *header], others),
            f"For ar1 with the random design and the certain MGIG prior, the Stein cell is {far} at n = 100,000. With"
            f" errors of standard deviation 0.1 in the guessed effects it is {wrong} at n = 2,200.",
        ]
    )


def _designs() -> str:
    rows, designs = [], ["specific", "random", "optimal"]
    for error in (0, 0.03):
        study = simulate(Settings(MODELS, designs, ["mgig-certain"], K, [N], 200, error), seed=1, jobs=1)
        table = study.table.query("measure == 'stein'").set_index(["model", "design"])
        for model in MODELS:
            cells = (_cell(table.loc[model, design], "value", "value_mcse") for design in designs)
            rows.append([model, f"{error:g}", f"{table.loc[model, 'random']['null_value']:.2f}", *cells])
    return markdown.table(
        ["model", "error in the guess (sd)", "no experiment", "specific", "random", "S-optimal"], rows
    )


def tables() -> str:
    with threadpool_limits(1):
        return "\n\n".join(
            [
                "## Chain graphs",
                "`python -m benchmarks chain`. CPU seconds on one thread, with k = 50 responses, p = 50 predictors and"
                " 200 rows. The peer for the criteria is equation 10 of Shen and Solis-Lemus (arXiv:2107.01306) as"
                " printed, with a dense Kronecker product and duplication matrix, in NumPy; it gives the same answers.",
                _speed(),
                "Whole commands with one job, from start-up to the written files, and their Python functions (not timed"
                " past 10 s). A fit runs to convergence, and a design makes five starts, its comparisons and its"
                " simulations of a wrong guess.",
                _commands(),
                "### The paper's study",
                _study(),
                "### The S-optimal design against the paper's",
                "Mean Stein loss ± its standard error over 200 experiments of 200 runs, under the certain MGIG prior"
                " with k = p = 50. The optimal design is one start in [-1, 1], with the true network as its guess.",
                _designs(),
            ]
        )
