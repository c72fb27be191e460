"""The examples and benchmark domains, and outside answers for them."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from dmgpy import Model, gibbs
from dmgpy.files.domain import Domain
from dmgpy.files.options import Options

ROOT = Path(__file__).parents[2]


def load(path, n=None):
    domain = Domain.find(ROOT / path, Options(n=n))
    return Model(domain.read_statements()), domain.read_data()


@cache
def example_posterior(name):
    return gibbs(*load(f"examples/{name}", 329 if name == "aspirations" else None), seed=1)


def reference(name):
    content = json.loads((ROOT / f"tests/mixed/reference/{name}.json").read_text())
    table = pd.DataFrame.from_dict(content["parameters"], orient="index", columns=content["columns"])
    table.attrs["model"] = content.get("model")
    return table


def chains_of(posterior, names):
    return posterior.run.draws[:, :, [list(posterior.run.names).index(name) for name in names]]


def log_densities(problem, draws, rows=None):
    """By row and draw; by default, of the training rows."""
    (observations,) = problem.observations
    densities = observations.training_densities() if rows is None else observations.densities(rows)
    logs = np.full((len(densities.rows), len(draws)), np.nan)
    for members, part in densities.by_row(draws, np.random.default_rng(0)):
        logs[members] = part
    return logs
