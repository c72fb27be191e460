"""How the time and memory of `gibbs` grow with the number of groups."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

import dmgpy
from benchmarks.markdown import table

MODELS = {"configural": {}, "scalar": {"equal": "loadings,intercepts"}}
MODELS["wiggle 0.1"] = MODELS["scalar"] | {"wiggle": 0.1}
RUNS = [("scalar", 10), ("scalar", 30), ("scalar", 100), ("configural", 100), ("wiggle 0.1", 50)]


def simulate(groups: int, factors: int = 4, items: int = 5, rows: int = 300) -> tuple[str, pd.DataFrame]:
    """A model's text, and rows with scalar invariance whose groups are in the column `group`."""
    rng, factor = np.random.default_rng(groups), np.repeat(range(factors), items)
    loadings, parts = rng.uniform(0.6, 0.8, len(factor)), []
    for group in range(groups):
        latents = np.sqrt(0.6) * rng.standard_normal((rows, factors)) + np.sqrt(0.4) * rng.normal(size=(rows, 1))
        latents = latents * rng.uniform(0.8, 1.2, factors) + rng.normal(0, 0.3, factors)
        values = latents[:, factor] * loadings + np.sqrt(1 - loadings**2) * rng.standard_normal((rows, len(factor)))
        parts.append(pd.DataFrame(values).add_prefix("y").assign(group=group))
    lines = (f"f{j} =~ " + " + ".join(f"y{i}" for i in np.flatnonzero(factor == j)) for j in range(factors))
    return "\n".join(lines), pd.concat(parts, ignore_index=True)


def measure(name: str, groups: int) -> list[str]:
    text, frame = simulate(2)
    dmgpy.gibbs(dmgpy.Model(text, group="group"), frame, 20).to_text()  # loads the kernels
    text, frame = simulate(groups)
    start = time.process_time()
    posterior = dmgpy.gibbs(dmgpy.Model(text, group="group", **MODELS[name]), frame, seed=1)
    _ = posterior.to_text(), posterior.to_dict()
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    ess, sampling = np.nanmin(posterior.run.diagnostics.ess_bulk), posterior.sampling_cpu_seconds
    assert posterior.converged
    return [name, str(groups), f"{seconds:.1f}", f"{sampling:.1f}", f"{ess:,.0f}", f"{peak:,.0f}"]


def tables() -> str:
    rows = []
    for name, groups in RUNS:
        with ProcessPoolExecutor(1) as executor:
            rows.append(executor.submit(measure, name, groups).result())
    return f"""## Many groups

Each group has 300 rows of 20 items on 4 correlated factors. Each run is a default one, in a process of its own, and
includes its tables.

{table(["model", "groups", "CPU (s)", "of which sampling", "least ESS", "MB"], rows)}
"""
