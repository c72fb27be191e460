"""The coverage of the default prior's 95% intervals, with maximum likelihood beside it: see docs/calibration.md.

python -m benchmarks.calibration FOLDER [--repetitions 400] [--seed 1] [--jobs N] [DESIGN ...]

Each design's result is saved in FOLDER as it ends, and is not computed again.
"""

import argparse
import json
import re
import time
from pathlib import Path
from typing import Any

import pandas as pd
from scipy.stats import binom

import dmgpy
from benchmarks.calibration_designs import GROUPED, HELD_OUT, PILOTED, Design
from benchmarks.markdown import table

TARGET = 0.90


def run(design: Design, folder: Path, repetitions: int, seed: int, jobs: int | None) -> dict[str, Any]:
    """By method, the study's one result. Both methods fit the same tables."""
    path = folder / f"{re.sub(r'[^a-z0-9]+', '-', design.name.lower())}.{repetitions}.{seed}.json"
    if not path.exists():
        results = {}
        for method in ("gibbs",) if re.search(r"\||wiggle", design.text) else ("gibbs", "ml"):
            start, options = time.process_time(), {"method": method, "seed": seed, "jobs": jobs, **design.options}
            study = dmgpy.power(design.model, design.population, design.n, repetitions, **options)
            assert not study.truth.violations and not study.problem.unidentified, study.warnings
            results[method] = study.to_dict()["results"][0] | {"cpu_seconds": time.process_time() - start}
        path.write_text(json.dumps(results))
    return json.loads(path.read_text())


def coverages(result: dict[str, Any]) -> pd.DataFrame:
    """A row for each raw and each standardised quantity. A standardised one that is constant, as the variance of an
    exogenous variable is 1, is left out."""
    rows = {}
    for name, row in result["parameters"].items():
        for prefix, label in (("", name), ("standardized_", f"{name}, std.")):
            if (row[f"{prefix}width"] or 0) > 1e-9 or not prefix:
                rows[label] = {key: row[prefix + key] for key in ("coverage", "coverage_mcse", "intervals")}
    return pd.DataFrame(rows, dtype=float).T


def compare(results: dict[str, Any]) -> pd.DataFrame:
    """`short` is under both 90% and maximum likelihood. `p` is the chance that any of so many quantities would fall as
    far below that goal if each truly met it, by Bonferroni's bound."""
    both = coverages(results["gibbs"])
    both["ml"] = coverages(results["ml"])["coverage"] if "ml" in results else float("nan")
    goal = both["ml"].clip(upper=TARGET).fillna(TARGET)
    covered = (both["coverage"] * both["intervals"]).round()
    both["short"] = both["coverage"] < goal - 1e-9
    both["p"] = (len(both) * binom.cdf(covered, both["intervals"], goal)).clip(max=1)
    return both.sort_values("coverage")


def percent(share: float) -> str:
    return "" if pd.isna(share) else f"{100 * share:.1f}"


def design_row(design: Design, results: dict[str, Any]) -> list[object]:
    both = compare(results)
    worst, lost = both.iloc[0], " / ".join(str(row["failed"] + row["not_converged"]) for row in results.values())
    least = f"{percent(worst['coverage'])} ± {percent(worst['coverage_mcse'])}"
    bayes = [percent(both["coverage"].mean()), least, f"`{both.index[0]}`"]
    ml = [percent(share) for share in (worst["ml"], both["ml"].mean(), both["ml"].min())]
    return [design.name, design.n, len(both), *bayes, *ml, int(both["short"].sum()), lost]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("designs", nargs="*", help="parts of the names of the designs to run; by default all")
    parser.add_argument("--repetitions", type=int, default=400)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int)
    given = parser.parse_intermixed_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    header = ["Design", "n", "Quantities", "Mean", "Least", "Of", "ML there", "ML mean", "ML least", "Short", "Lost"]
    print(table(header, []))
    shortfalls = []
    for design in [*PILOTED, *HELD_OUT, *GROUPED]:
        if any(part in design.name for part in given.designs or [""]):
            results = run(design, given.folder, given.repetitions, given.seed, given.jobs)
            print(table(header, [design_row(design, results)]).splitlines()[-1], flush=True)
            for name, row in compare(results).query("short").iterrows():
                figures = [percent(row["coverage"]), percent(row["ml"]), f"{row['p']:.2g}"]
                shortfalls.append([design.name, f"`{name}`", *figures])
    print("\n" + table(["Design", "Quantity", "Covers", "ML", "p"], shortfalls))


if __name__ == "__main__":
    main()
