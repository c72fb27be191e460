"""Made the runs beside it, but for `run`: `python make.py`, in this folder, with release 0.1.0 installed."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

ROWS = 40
rng = np.random.default_rng(1)
factor = rng.normal(size=ROWS)
table = pd.DataFrame({f"x{k}": factor + rng.normal(size=ROWS) for k in range(1, 5)}).round(2)
table.insert(0, "id", range(1, ROWS + 1))
table["b"] = (factor + rng.normal(size=ROWS) > 0).astype(int)
table["coded"] = table["x4"].mask(table["id"] % 8 == 0, -99)
table.to_csv("study.train", index=False)

MODELS = {
    "codes.graph": "x1 -> coded\n",
    "growth.lav": "i =~ 1*x1 + 1*x2 + 1*x3 + 1*x4\ns =~ 0*x1 + 1*x2 + 2*x3 + 3*x4\n",
    "pair.lav": "x1 ~~ x2\n",
    "ids.graph": "x1 <-> x2\n",
    "binary.graph": "b -> x1\nordinal b\n",
    "label.lav": "x3 ~ x1*x2\n",
    "covariates.graph": "x1 -> x3\nx2 -> x3\n",
}


def dmgpy(line):
    subprocess.run([sys.executable, "-m", "dmgpy", *line.split(), "--seed", "1", "--jobs", "1"], check=True)


for name, text in MODELS.items():
    Path(name).write_text(text)
    dmgpy(f"gibbs study 24 --graph {name}")
dmgpy("chain fit study --predictors b --responses x1,x2 --ess 20 --chains 1")
