"""Simulated rows in clusters, lavaan's fits to them, and a dense twin of a cluster's distribution."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import multivariate_normal

from dmgpy import Model
from tests.mixed import twins

REFERENCE = Path(__file__).parents[1] / "reference"
LAVAAN = json.loads((REFERENCE / "lavaan-levels.json").read_text())  # from levels.R, as are the simulated data
DATA = pd.read_csv(REFERENCE / "levels.csv")
INCOMPLETE = DATA.assign(
    y1=DATA.y1.mask(DATA.index % 5 == 0),
    y2=DATA.y2.mask(DATA.index % 7 == 0),
    x=DATA.x.mask(DATA.index % 11 == 1),
    w=DATA.w.mask(DATA.cluster % 4 == 0),
    z=DATA.z.mask(DATA.cluster % 10 == 0),
)
FACTORS = LAVAAN["factors"]["model"]
REGRESSION = "level: 1\ny1 ~ x\nlevel: 2\ny1 ~ w"


def model(text, **options):
    return Model(text, cluster="cluster", **options)


def dense_loglik(specification, values, frame):
    """Each cluster's values as one Gaussian vector."""
    (mean, covariance), index, total = twins.moments(specification, values), specification.graph.index, 0.0
    within = [specification.written_name(name) for name in specification.blocks[0].observed]
    for _, rows in frame.groupby("cluster"):
        cells = [(i, name) for name in specification.written_columns for i in range(len(rows) if name in within else 1)]
        seen = np.array([rows[name].iloc[i] for i, name in cells])
        a, b = (
            np.array([[other == f"{name} @ {level}" for other in index] for _, name in cells], dtype=float)
            for level in ("within", "between")
        )
        same_row = np.equal.outer(*[[i for i, _ in cells]] * 2)
        joint, kept = a @ covariance @ a.T * same_row + b @ covariance @ b.T, ~np.isnan(seen)
        total += multivariate_normal.logpdf(seen[kept], ((a + b) @ mean)[kept], joint[np.ix_(kept, kept)])
    return total
