"""How long `graph` takes on 200 variables."""

import time
from itertools import combinations

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.markdown import table
from dmgpy import graph

SIZE = 200


def random_edges(arrow: str, count: int, seed: int, size: int = SIZE) -> list[str]:
    pairs = np.random.default_rng(seed).permutation(list(combinations(range(size), 2)))[:count]
    return [f"v{first} {arrow} v{second}" for first, second in pairs]


def cases() -> dict[str, list[str]]:
    """Each has the edge v100 -> v199, whose total effect is asked about."""
    sparse, arcs = random_edges("->", 400, 1), random_edges("<->", 100, 2)
    others = [f"v{k}" for k in range(SIZE - 1) if k != 100]
    doors = [(others[k], others[k + 1]) for k in range(0, len(others), 2)]
    return {
        "400 arrows": sparse,
        "2,000 arrows": random_edges("->", 2000, 1),
        "400 arrows, 100 `<->` and 20 latents": [*sparse, *arcs, f"latent {' '.join(others[::10])}"],
        "the same with 20 arrows back, and no latents": [
            *sparse,
            *arcs,
            *(" ".join(edge.split()[::-1]) for edge in sparse[:20]),
        ],
        "2,000 arrows and 1,000 `<->`": [*random_edges("->", 2000, 1), *random_edges("<->", 1000, 2)],
        "400 arrows, 100 `<->` and a bow": [*sparse, *arcs, "v100 <-> v199", *(f"{v} -> v199" for v in others)],
        "one back-door path of 198": [f"{a} -> {b}" for a, b in zip(others, [*others[1:], "v199"], strict=True)]
        + ["v0 -> v100"],
        "99 back-door paths: 2^99 sets": [e for u, v in doors for e in (f"{u} -> v100", f"{u} -> {v}", f"{v} -> v199")],
    }


def measure(lines: list[str], data: pd.DataFrame | None = None) -> list[str]:
    text = "\n".join([*(f"v{k} <-> v{k}" for k in range(SIZE)), *lines])
    start = time.process_time()
    result = graph(f"{text}\nv100 -> v199", data, source="v100", target="v199")
    result.to_dict()
    seconds, effect = time.process_time() - start, result.effect
    counts = [f"{len(found):,}" for found in (result.independences, effect.adjustment_sets, effect.instruments)]
    return [*counts, "yes" if effect.identified else "no", f"{seconds:.2f}"]


@threadpool_limits.wrap(1)
def tables() -> str:
    graph("a -> b", source="a", target="b")
    rows = [[name, *measure(lines)] for name, lines in cases().items()]
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(1000, SIZE))).add_prefix("v")
    rows.append(["400 arrows, with tests on 1,000 rows", *measure(cases()["400 arrows"], noise)])
    return f"""## What a graph implies

`python -m benchmarks graph`. CPU-seconds of `dmgpy.graph` on {SIZE} variables, from the text to all its answers, with
a source and a target. One thread; start-up is not counted.
Lists of adjustment sets are cut at 100.

{table(["graph", "independences", "adjustment sets", "instruments", "identified", "seconds"], rows)}
"""
