"""From a posterior to a paper: tables, ArviZ, plausible values and interventions."""

import time
from collections.abc import Callable

from threadpoolctl import threadpool_limits

import dmgpy
from benchmarks import models
from benchmarks.markdown import table

SIZES = {
    "15 columns, 300 rows": (3, 300),
    "15 columns, 100,000 rows": (3, 100_000),
    "500 columns, 1,000 rows": (100, 1000),
}
STEPS: dict[str, Callable[[dmgpy.Posterior], object]] = {
    "table as CSV": lambda posterior: dmgpy.table(posterior).to_csv(),
    "as LaTeX": lambda posterior: dmgpy.table(posterior).to_latex(),
    "as Word": lambda posterior: dmgpy.table(posterior).to_docx(),
    "`to_arviz`": lambda posterior: posterior.to_arviz(),
    "`predict`": dmgpy.predict,
    "with 20 plausible values": lambda posterior: dmgpy.predict(posterior, plausible=20),
    "with `do`": lambda posterior: dmgpy.predict(posterior, do={"F0": 1}),
}


def measure(n_factors: int, n: int) -> list[str]:
    posterior = dmgpy.gibbs(*models.factor_chain(n_factors, n), 500, chains=4, seed=1, jobs=1)
    posterior.to_dict()
    seconds = []
    for step in STEPS.values():
        start = time.process_time()
        step(posterior)
        seconds.append(f"{time.process_time() - start:.2f}")
    return seconds


@threadpool_limits.wrap(1)
def tables() -> str:
    measure(2, 50)  # imports and compiles
    rows = [[name, *measure(*size)] for name, size in SIZES.items()]
    return f"""## Tables, ArviZ and interventions

`python -m benchmarks paper`. CPU-seconds in Python on one thread, from a summarised posterior of 2,000 draws of a
chain of factors. The intervention sets the first factor, and so changes every variable.

{table(["", *STEPS], rows)}
"""
