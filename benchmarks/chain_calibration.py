"""Chain graphs: false discoveries on null and planted data, and a design's simulated loss against that of real fits.

MGP154_CSV names a copy of the gut microbiome counts that CARlasso ships, which may not be shipped here.
"""

import os
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks import markdown
from dmgpy import chain
from dmgpy.chain.matrices import unvech
from dmgpy.chain.mgig.distribution import stein_loss

NULL_SETS, PLANTED_SETS = 600, 200
TAXA, TREATMENTS, REFERENCE = "Alistipes:all_others", ["Age", "Gender", "Stratum", "Diet.Group", "BMI"], "all_others"
SIZES = 6, 12, 24, 48, 96
PILOT = Path(__file__).parents[1] / "examples" / "pilot.train"

Pairs = Collection[tuple[str, str]]
Fitter = Callable[[np.random.Generator], chain.Fit]


def _mean(values: list[float], form: str = ".1%") -> str:
    return f"{np.mean(values):{form}} ± {np.std(values) / len(values) ** 0.5:{form}}"


def _rates(fitter: Fitter, count: int, links: Pairs | None = (), effects: Pairs = ()) -> list[str]:
    """For links and for effects: the false discovery rate, and the share of true ones found. None: truth unknown."""
    fits, cells = [fitter(rng).discoveries for rng in np.random.default_rng(1).spawn(count)], []
    for family, truth in (("link_tests", links), ("effect_tests", effects)):
        if truth is None:
            cells += ["", ""]
            continue
        found = [set(fit.found(getattr(fit, family))[["a", "b"]].itertuples(index=False, name=None)) for fit in fits]
        cells.append(_mean([len(pairs - set(truth)) / max(len(pairs), 1) for pairs in found]))
        cells.append(_mean([len(pairs & set(truth)) / len(truth) for pairs in found]) if truth else "")
    return cells


def _gut_fit(frame: pd.DataFrame, draws: bool = False) -> chain.Fit:
    return chain.fit(frame, TREATMENTS, TAXA, log_ratio=REFERENCE, missing="none", draws=draws, seed=1, jobs=1)


def _simulated(parts: int, n: int, links: Pairs, effect: float, closed: bool, rng: np.random.Generator) -> chain.Fit:
    """Log-normal amounts with partial correlations of 0.35, as they are or counted to depths of about 20,000."""
    names = [str(part) for part in range(parts)]
    precision, x = pd.DataFrame(np.eye(parts), names, names), rng.standard_normal((n, 2))
    for a, b in links:
        precision.loc[a, b] = precision.loc[b, a] = -0.35
    sigma = np.linalg.inv(precision)
    values = np.outer(effect * x[:, 0], sigma[0]) + rng.multivariate_normal(np.zeros(parts), sigma, n)
    if closed:
        amounts = np.exp(values * rng.uniform(0.5, 2, parts) + rng.normal(0, 1.2, parts))
        values = rng.multinomial(rng.lognormal(10, 0.5, n).astype(int), amounts / amounts.sum(axis=1, keepdims=True))
    frame = pd.DataFrame(values, columns=names).assign(x=x[:, 0], z=x[:, 1])
    return chain.fit(frame, "x,z", names, log_ratio=names[-1] if closed else None, missing="none", draws=False)


def _discoveries(gut: pd.DataFrame) -> str:
    taxa = list(gut.loc[:, "Alistipes":REFERENCE])

    def taxa_shuffled(rng: np.random.Generator) -> chain.Fit:
        return _gut_fit(gut.assign(**{name: rng.permutation(gut[name]) for name in taxa}))

    def treatments_shuffled(rng: np.random.Generator) -> chain.Fit:
        return _gut_fit(gut[taxa].join(gut[TREATMENTS].sample(frac=1, random_state=rng).set_axis(gut.index)))

    rows = [
        ["mgp154, each taxon shuffled alone", len(gut), *_rates(taxa_shuffled, NULL_SETS)],
        ["mgp154, treatments shuffled", len(gut), *_rates(treatments_shuffled, NULL_SETS, links=None)],
    ]
    for parts, n in ((6, 60), (15, 30), (15, 160), (15, 2000)):
        rows.append([f"{parts} taxa, no links", n, *_rates(partial(_simulated, parts, n, (), 0, True), NULL_SETS)])
    pairs, path = ([(str(a), str(a + 1)) for a in range(0, 14, step)] for step in (2, 1))
    planted = [
        ("15 taxa, 7 pairs", 160, pairs, True),
        ("15 taxa, 7 pairs", 1000, pairs, True),
        ("15 taxa, a path", 160, path, True),
        ("15 taxa, a hub of 6", 160, [("0", str(b)) for b in range(1, 7)], True),
        ("15 Gaussian responses, a path", 160, path, False),
    ]
    for name, n, links, closed in planted:
        rows.append(
            [name, n, *_rates(partial(_simulated, 15, n, links, 0.5, closed), PLANTED_SETS, links, [("x", "0")])]
        )
    return markdown.table(
        ["data", "rows", "false links", "true links found", "false effects", "true effect found"], rows
    )


def _losses(guess: chain.Guess, runs: int, count: int) -> list[str]:
    plan, rng = chain.design(guess, runs, starts=1, repetitions=2 * count, seed=1, jobs=1), np.random.default_rng(runs)
    omega, k, losses = guess.precision.to_numpy(), len(guess.precision), []
    sigma, arguments = np.linalg.inv(omega), plan.fit_arguments | {"log_ratio": None, "pseudocount": None}
    means = guess.coding.matrix(plan.sheet) @ plan.prior.direct_effects.to_numpy() @ sigma
    for seed in range(count):
        responses = pd.DataFrame(
            means + rng.multivariate_normal(np.zeros(k), sigma, runs), columns=list(guess.precision)
        )
        fit = chain.fit(plan.sheet.join(responses), **arguments, missing="none", chains=1, ess=100, seed=seed, jobs=1)
        losses.append(stein_loss(omega, unvech(fit.run.draws[0, :, : k * (k + 1) // 2].mean(axis=0), k)))
    simulated = plan.if_wrong.loc["as guessed"]
    return [f"{simulated['design']:.3f} ± {simulated['design_mcse']:.3f}", _mean(losses, ".3f")]


def tables() -> str:
    gut = pd.read_csv(os.environ["MGP154_CSV"]).dropna()
    with threadpool_limits(1):
        real, pilot = _gut_fit(gut, draws=True), chain.fit(pd.read_csv(PILOT), "fibre:protein", "bact:rum", seed=1)
        guesses = [(real.guess(), 200), (pilot.guess(), 200), (pilot.guess(chain.Prior(zeros=["fibre -> bact"])), 50)]
        rows = [[runs, *(cell for guess, count in guesses for cell in _losses(guess, runs, count))] for runs in SIZES]
        header = [
            f"{name}: {source}" for name in ("mgp154", "pilot", "with a zero") for source in ("`design`", "`fit`")
        ]
        return "\n\n".join(
            [
                "### False discoveries of `chain fit`",
                "`MGP154_CSV=FILE python -m benchmarks chain_calibration`, with the gut counts of Claesson and others"
                " (2012) from CARlasso. The mean share of discoveries that are false, at a stated 5%, over"
                f" {NULL_SETS} null or {PLANTED_SETS} planted data sets. On null data that is the chance of any"
                " discovery. Simulated taxa are counts of log-normal amounts; planted links have partial"
                f" correlations of 0.35. The real counts have {len(real.links)} links and"
                f" {len(real.effects)} direct effect.",
                _discoveries(gut),
                "### A design's simulated loss against real fits",
                "The Stein loss that `design` gives for effects as guessed, and that of the mean of `fit`'s draws on"
                " other simulated runs of the same sheet: 200 fits each, or 50 with a known zero.",
                markdown.table(["runs", *header], rows),
            ]
        )
