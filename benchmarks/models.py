"""Simulated models that the sampler was not tuned to, under the default prior."""

from collections.abc import Callable, Iterable
from itertools import combinations

import numpy as np
import pandas as pd

Case = tuple[str, pd.DataFrame]


def simulate(
    coefficients: dict[tuple[str, str], float],
    covariances: dict[tuple[str, str], float],
    n: int,
    fixed: Iterable[tuple[str, str]] = (),
    lines: str = "",
) -> Case:
    """A graph's text and n rows from it, with error variances of 1. Names in capitals are latent."""
    names = list(dict.fromkeys(name for edge in (*coefficients, *covariances) for name in edge))
    index, fixed = {name: k for k, name in enumerate(names)}, set(fixed)
    b, v = np.zeros((len(names), len(names))), np.eye(len(names))
    for (source, target), value in coefficients.items():
        b[index[target], index[source]] = value
    for (first, second), value in covariances.items():
        v[index[first], index[second]] = v[index[second], index[first]] = value
    root = np.linalg.solve(np.eye(len(names)) - b, np.linalg.cholesky(v))
    observed = [name for name in names if not name[0].isupper()]
    rows = np.random.default_rng(0).standard_normal((n, len(names))) @ root[[index[name] for name in observed]].T
    text = [f"{s} -> {t}" + f" = {value}" * ((s, t) in fixed) for (s, t), value in coefficients.items()]
    return "\n".join([*text, *(f"{s} <-> {t}" for s, t in covariances), lines]), pd.DataFrame(rows, columns=observed)


def loadings(n_factors: int, each: int) -> dict[tuple[str, str], float]:
    return {(f"F{f}", f"y{f * each + k}"): 1.0 + 0.3 * np.sin(k + f) for f in range(n_factors) for k in range(each)}


def growth(n: int = 400) -> Case:
    paths = {(latent, f"y{t}"): t if latent == "S" else 1 for latent in "IS" for t in range(6)}
    origins = "\n".join(["_INT -> I", "_INT -> S", *(f"_INT -> y{t} = 0" for t in range(6))])
    return simulate(paths | {("x", "I"): 0.5, ("x", "S"): 0.2}, {("I", "S"): 0.3}, n, paths, origins)


def second_order(n: int = 500) -> Case:
    return simulate(loadings(4, 4) | {("G", f"F{f}"): 0.9 for f in range(4)}, {}, n)


def bifactor(n: int = 800) -> Case:
    return simulate({("G", f"y{k}"): 1.2 + 0.4 * np.cos(2 * k) for k in range(16)} | loadings(4, 4), {}, n)


def mediation(n: int = 200) -> Case:
    paths = {(source, f"m{k}"): 0.4 for source in "xz" for k in range(3)} | {(f"m{k}", "y"): 0.3 for k in range(3)}
    errors = dict.fromkeys(combinations(["m0", "m1", "m2"], 2), 0.4)
    return simulate(paths | {("x", "y"): 0.2}, errors | {("x", "z"): 0.3}, n)


def dense_district(n: int = 300) -> Case:
    return simulate({}, {(f"y{i}", f"y{j}"): 0.5 ** (j - i) for i, j in combinations(range(30), 2)}, n)


def factor_chain(n_factors: int, n: int) -> Case:
    """A sparse model of any size: five indicators for each factor, and each factor acts on the next."""
    return simulate(loadings(n_factors, 5) | {(f"F{f}", f"F{f + 1}"): 0.5 for f in range(n_factors - 1)}, {}, n)


def correlated_factors(n_factors: int, each: int, n: int) -> Case:
    pairs = combinations([f"F{f}" for f in range(n_factors)], 2)
    return simulate(loadings(n_factors, each), dict.fromkeys(pairs, 0.3), n)


def sparse_paths(p: int, n: int) -> Case:
    """No latents: each variable has up to two parents, and one in five shares an error with the next."""
    rng = np.random.default_rng(0)
    paths = {(f"y{j}", f"y{i}"): 0.4 for i in range(3, p) for j in rng.integers(i - 1, size=2)}
    return simulate(paths, {(f"y{i}", f"y{i + 1}"): 0.3 for i in range(0, p - 1, 5)}, n)


def feedback_pairs(n_pairs: int, n: int) -> Case:
    """Pairs of variables that act on each other, each with its own instrument."""
    paths = {(f"y{k}", f"y{k ^ 1}"): 0.4 for k in range(2 * n_pairs)}
    return simulate(paths | {(f"x{k}", f"y{k}"): 0.8 for k in range(2 * n_pairs)}, {}, n, lines="cyclic")


UNTUNED: dict[str, Callable[[], Case]] = {
    "growth curve": growth,
    "second-order factor": second_order,
    "bifactor": bifactor,
    "mediation, correlated errors": mediation,
    "dense district of 30": dense_district,
}
