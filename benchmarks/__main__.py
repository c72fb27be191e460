"""Measure, and rewrite docs/performance.md: `python -m benchmarks` for every section, or name some."""

import os
import platform
import re
import sys
from importlib import import_module, metadata
from pathlib import Path

SECTIONS = [
    "sampling",
    "ordinal_speed",
    "waiting",
    "width",
    "features",
    "groups",
    "levels",
    "reading",
    "screening",
    "fit",
    "evidence",
    "ordinal",
    "report",
    "error_rates",
    "robust",
    "ranks",
    "graph",
    "learn",
    "covariance",
    "covariance_prior",
    "chain",
    "chain_calibration",
]
PAGE = Path(__file__).parents[1] / "docs/performance.md"


def introduction() -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("numpy", "numba"))
    hardware = f"{os.cpu_count()} cores of an {processor[1] if processor else platform.machine()}"
    return f"""# Performance

Measured on {hardware}, with Python {platform.python_version()}, {versions}.
The machine is shared, and its speed varies by up to a third, so compare times within one table.
`python -m benchmarks` measures everything again and rewrites this page; `python -m benchmarks sampling` does one
section. It needs Linux, GNU time, the `dev` extra and the peers: `cmdstanpy` with micromamba, `causal-learn`, and R
with lavaan, psych, ggm, MCMCpack, rjags, glasso, huge and BDgraph. Two data sets may not be shipped:
set `SACHS_CSV` and `MGP154_CSV` to copies.
"""


def main(names: list[str]) -> None:
    for name in names or SECTIONS:
        measured = import_module(f"benchmarks.{name}").tables().strip()
        parts = re.split(r"\n<!-- (\w+) -->\n", PAGE.read_text("utf-8") if PAGE.exists() else "")
        sections = dict(zip(parts[1::2], parts[2::2], strict=True)) | {name: f"{measured}\n"}
        body = "".join(f"\n<!-- {key} -->\n{sections[key]}" for key in SECTIONS if key in sections)
        PAGE.write_text(introduction() + body, "utf-8")
        print(measured, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
