"""Effective draws per CPU-second of `gibbs`, beside Stan, MCMCpack and JAGS."""

import json
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import dmgpy
from benchmarks import groups, models
from benchmarks.markdown import table
from dmgpy.files.domain import Domain
from dmgpy.sampling.diagnostics import Diagnostics

HERE = Path(__file__).parent
SEEDS = (1, 2, 3)
DOMAINS = ["democracy", "abilities", "factors", "cycle", "missing"]
PROGRAMS = dict(zip(models.UNTUNED, ["growth", "second-order", "bifactor", "mediation", "district"], strict=True))


def ours(model: dmgpy.Model | str, data: pd.DataFrame, seed: int) -> list[float]:
    """Least bulk and tail ESS per CPU-second of a default run."""
    posterior = dmgpy.gibbs(model, data, seed=seed)
    assert posterior.converged
    diagnostics = posterior.run.diagnostics
    return [np.nanmin(ess) / posterior.sampling_cpu_seconds for ess in (diagnostics.ess_bulk, diagnostics.ess_tail)]


def stan(program: str, data: pd.DataFrame, *options: object) -> dict:
    with TemporaryDirectory() as folder:
        data.to_csv(f"{folder}/rows.csv", index=False)
        command = [sys.executable, HERE / "peers/stan.py", program, f"{folder}/rows.csv", *map(str, options)]
        return json.loads(subprocess.run(command, check=True, capture_output=True).stdout.splitlines()[-1])


def beside_stan(name: str, model: dmgpy.Model | str, data: pd.DataFrame, program: str, *options: str) -> list[str]:
    rates = []
    for seed in SEEDS:
        peer = stan(program, data, *options, "--seed", seed)
        rates.append(
            [*ours(model, data, seed), peer["ess_per_cpu_second"], peer["least_tail_ess"] / peer["cpu_seconds"]]
        )
    bulk, tail, stan_bulk, stan_tail = np.median(rates, axis=0)
    ratios = [rate[0] / rate[2] for rate in rates]
    ratio = f"**{bulk / stan_bulk:.1f}** ({min(ratios):.1f} to {max(ratios):.1f})"
    return [name, *_counts([bulk, stan_bulk]), ratio, *_counts([tail, stan_tail]), f"{tail / stan_tail:.1f}"]


def domain_row(name: str, is_stated: bool) -> list[str]:
    stem = HERE / "domains" / name.replace("missing", "abilities")
    domain = Domain.find(stem)
    data = (
        dmgpy.read_table(HERE.parent / "examples/abilities-missing.train") if name == "missing" else domain.read_data()
    )
    if is_stated:
        return beside_stan(name, domain.read_model(), data, f"{name}-stated")
    return beside_stan(name, stem.with_suffix(".graph").read_text(), data, name)


def simulated_row(name: str) -> list[str]:
    return beside_stan(name, *models.UNTUNED[name](), PROGRAMS[name])


def groups_row(count: int, metric: str) -> list[str]:
    text, frame = groups.simulate(count, factors=3, items=3)
    model = dmgpy.Model(text, group="group", equal="loadings,intercepts")
    return beside_stan(f"{count} groups", model, frame, "groups", "--metric", metric)


def r_peer(peer: str, items: pd.DataFrame, steps: int, tune: float = 0) -> float:
    with TemporaryDirectory() as folder:
        items.to_csv(f"{folder}/items.csv", index=False)
        command = ["Rscript", HERE / "peers/ordinal.R", peer, f"{folder}/items.csv", f"{folder}/draws.csv", steps, tune]
        seconds = float(subprocess.run(list(map(str, command)), check=True, capture_output=True).stdout.split()[-1])
        return np.nanmin(Diagnostics(pd.read_csv(f"{folder}/draws.csv").to_numpy()[None]).ess_bulk) / seconds


def beside_r(n: int, p: int, levels: int) -> list[str]:
    graph, values = models.simulate(models.loadings(1, p), {}, n)
    items = values.apply(lambda column: pd.qcut(column, levels, labels=False) + 1)
    model = dmgpy.Model(graph, ordinal=list(items), std_lv=True)
    rate = np.median([ours(model, items, seed)[0] for seed in SEEDS])
    tunes = [1.0] if levels == 2 else [0.5 / n**0.5, 1 / n**0.5, 2 / n**0.5]
    peers = max(r_peer("mcmcpack", items, 10_000, tune) for tune in tunes), r_peer("jags", items, 2000)
    return [f"{p} items of {levels} levels, {n:,} rows", *_counts([rate, *peers]), f"**{rate / max(peers):.1f}**"]


def _counts(values: Iterable[float]) -> list[str]:
    return [f"{float(f'{value:.3g}'):,g}" for value in values]


def tables() -> str:
    header = ["model", "bulk: dmgpy", "Stan", "ratio (by seed)", "tail: dmgpy", "Stan", "ratio"]
    domains = table(header, (domain_row(name, is_stated=False) for name in DOMAINS))
    stated = table(header, (domain_row(name, is_stated=True) for name in DOMAINS))
    untuned = table(header, map(simulated_row, models.UNTUNED))
    grouped = table(header, [groups_row(2, "dense_e"), groups_row(30, "diag_e")])
    sizes = [(1000, 6, 2), (300, 9, 4), (1000, 10, 6)]
    ordinal = table(["one factor", "dmgpy", "MCMCpack", "JAGS", "ratio to the faster"], (beside_r(*s) for s in sizes))
    return f"""## Sampling

The least effective sample size of any parameter, per CPU-second, as the median of 3 seeds. dmgpy makes its default run
of four chains, with set-up and warm-up counted. Stan runs the hand-tuned programs in `benchmarks/peers/`, with latents
integrated out, for 1,000 warm-up steps and 10,000 draws. Neither counts compiling. Both have the default prior, but
with complete data and one group Stan is spared the intercepts, which it draws afterwards under a flat prior. Those
draws are independent, so its least bulk ESS is at most their number, where dmgpy's draws are all anticorrelated. That
helps means and not tails: read both ratios. `missing` is the abilities model with a fifth of its values missing, where
Stan groups the rows by pattern.

{domains}

The same models under the priors that `benchmarks/domains/` states.

{stated}

Other kinds of model, simulated, under the default prior.

{untuned}

Scalar invariance of three factors with three items each, in groups of 300 rows, under the default prior in both.

{grouped}

Ordinal items, by bulk ESS. MCMCpack's `MCMCordfactanal` gets the best of three proposal widths and 10,000 draws; JAGS
has its `glm` module and 2,000 draws. Each has one seed. Their effective sizes are small,
so their rates are rough.

{ordinal}
"""
