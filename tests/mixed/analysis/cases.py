"""Large simulated tables whose models are a little wrong, and lavaan's answers for them.

`python -m tests.mixed.analysis.cases` needs R, and writes lavaan.json again.
"""

import json
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from dmgpy import Model, gibbs

HERE = Path(__file__).parent
MEDIATION = """
F =~ a1 + a2 + a3
G =~ b1 + b2 + b3
F ~ a*x + z
G ~ b*F + c*x
indirect := a*b
total := a*b + c
"""
MODELS = {
    "mediation": MEDIATION.replace("a2 + a3", "l*a2 + l*a3"),
    "missing": MEDIATION,
    "ordinal": "F =~ a1 + a2 + a3\nG =~ b1 + b2 + b3\nG ~ F",
    "feedback": """
        u ~ a*v + c*x + w
        v ~ b*u + z
        u ~~ v
        total := c / (1 - a*b)
        indirect := c / (1 - a*b) - c
    """,
    "growth": """
        i =~ 1*t0 + 1*t1 + 1*t2 + 1*t3
        s =~ 0*t0 + 1*t1 + 2*t2 + 3*t3
        t0 ~ 0*1; t1 ~ 0*1; t2 ~ 0*1; t3 ~ 0*1; i ~ 1; s ~ 1
        t0 ~~ e*t0; t1 ~~ e*t1; t2 ~~ e*t2; t3 ~~ e*t3
    """,
}


def ordinal_columns(name):
    return ["a1", "a2", "a3", "b1", "b2"] if name == "ordinal" else []


def table(name, n=20_000, misfit=1.0, seed=0):
    random = np.random.RandomState(seed)  # its stream is frozen
    e = random.standard_normal((12, n))
    x, z = e[0], 0.4 * e[0] + e[1]
    if name == "feedback":
        w = e[2]
        shocks = [0.6 * x + 0.5 * w + e[3], 0.7 * z + 0.25 * misfit * w + 0.3 * e[3] + e[4]]
        u, v = np.linalg.solve([[1, -0.4], [-0.3, 1]], shocks)
        return pd.DataFrame({"u": u, "v": v, "x": x, "z": z, "w": w})
    if name == "growth":
        times = {f"t{t}": 5 + e[0] + t * (1 + 0.4 * z) + 0.05 * misfit * t**2 + e[2 + t] for t in range(4)}
        return pd.DataFrame(times)
    f = 0.5 * x + 0.3 * z + e[2]
    g = 0.6 * f + 0.2 * x + e[3]
    columns = {"a1": f + e[4], "a2": 0.8 * f + e[5], "a3": 0.8 * f + e[6]}
    columns |= {"b1": 3 + g + e[7], "b2": 0.7 * g + e[8] + 0.3 * misfit * e[6], "b3": 12 * g + 10 * e[9]}
    frame = pd.DataFrame(columns | {"x": 2 + x, "z": z})
    if name == "missing":  # at random, given x
        for k, column in enumerate(["a2", "b1", "b2"]):
            frame[column] = frame[column].mask(x + random.standard_normal(n) > 0.6 + 0.3 * k)
    for column, cuts in zip(ordinal_columns(name), [[0.8], [-1, 0, 1], [-1, 0.5], [2, 3, 4, 5], [0]], strict=False):
        frame[column] = np.searchsorted(cuts, frame[column])
    return frame


def size(name):
    return 4000 if name == "ordinal" else 20_000


def model(name):
    return Model.from_lavaan(MODELS[name], ordinal=ordinal_columns(name))


@cache
def posterior(name):
    return gibbs(model(name), table(name, size(name)), 600 if name == "ordinal" else 2000, seed=1, jobs=1)


@cache
def lavaan(name):
    return json.loads((HERE / "lavaan.json").read_text())[name]


def ask_lavaan(name):
    with tempfile.TemporaryDirectory() as folder:
        table(name, size(name)).to_csv(Path(folder, "data.csv"), index=False)
        Path(folder, "model.lav").write_text(f"{MODELS[name]}\n")
        command = ["Rscript", HERE / "lavaan.R", *ordinal_columns(name)]
        lines = subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    answers = {}
    for part, key, value in (line.split("\t") for line in lines):
        answers.setdefault(part, {})[key] = float(value)
    return answers


if __name__ == "__main__":
    lines = [f'"{name}": {json.dumps(ask_lavaan(name))}' for name in MODELS]
    (HERE / "lavaan.json").write_text('{"origin": "lavaan 0.6.14, by lavaan.R",\n' + ",\n".join(lines) + "}\n")
