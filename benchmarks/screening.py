"""False alarms and power of the checks for missing-value codes, ids and outliers.

`python -m benchmarks.screening FOLDER...` also lists every alarm on the tables in those folders.
"""

import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.markdown import table
from dmgpy.data.measured import is_identifier
from dmgpy.data.outliers import gross_outliers
from dmgpy.data.suspected import suspected_codes
from dmgpy.files.tables import read_table

SAVE_DATA_SETS = """
for (package in c("datasets", "MASS", "psych")) for (item in data(package = package)$results[, "Item"]) {
  name <- sub(" .*", "", item)
  data(list = sub(".*[(](.*)[)]", "\\\\1", item), package = package)
  frame <- try(as.data.frame(get(name)), silent = TRUE)
  if (is.data.frame(frame)) saveRDS(frame, paste0(package, "-", name, ".rds"))
}
"""
SIZES = (10, 30, 100, 1000)
REPETITIONS = 2000

Draw = Callable[[np.random.Generator, int], np.ndarray]


def likert(low: int, high: int) -> Draw:
    """An item whose centre and spread vary from column to column."""

    def draw(rng: np.random.Generator, n: int) -> np.ndarray:
        centre, spread = rng.uniform(0.2, 0.8), rng.uniform(0.15, 0.35)
        return np.clip(np.round(low + (high - low) * rng.normal(centre, spread, n)), low, high)

    return draw


COLUMNS: dict[str, Draw] = {
    "normal": lambda rng, n: np.round(rng.normal(5, 1.2, n), 2),
    "item, 1 to 4": likert(1, 4),
    "item, 1 to 5": likert(1, 5),
    "item, 1 to 7": likert(1, 7),
    "item, 1 to 9": likert(1, 9),
    "item, 0 to 10": likert(0, 10),
    "item, -3 to 3": likert(-3, 3),
    "age": lambda rng, n: np.round(18 + 72 * rng.beta(2, 3, n)),
    "percentage": lambda rng, n: np.round(100 * rng.beta(rng.uniform(0.5, 5), rng.uniform(0.5, 5), n)),
    "Poisson count": lambda rng, n: rng.poisson(rng.uniform(0.5, 5), n).astype(float),
    "household size": lambda rng, n: 1.0 + rng.poisson(rng.uniform(0.5, 2.5), n),
    "binary": lambda rng, n: (rng.random(n) < rng.uniform(0.1, 0.9)).astype(float),
    "overdispersed count": lambda rng, n: rng.negative_binomial(0.5, 1 / rng.uniform(2, 40), n).astype(float),
    "log-normal, rounded": lambda rng, n: np.round(rng.lognormal(rng.uniform(0, 5), 1, n)),
    "difference score": lambda rng, n: np.round(rng.normal(rng.uniform(0, 20), rng.uniform(2, 30), n)),
}
PLANTED = [
    ("normal", -99),
    ("normal", 999),
    ("normal", -9),
    ("item, 1 to 4", -9),
    ("item, 1 to 5", 9),
    ("item, 1 to 5", -1),
    ("item, 1 to 7", 9),
    ("item, 0 to 10", 98),
    ("binary", 9),
    ("age", 999),
    ("age", 99),
    ("age", -1),
    ("percentage", -9),
    ("overdispersed count", 999),
    ("log-normal, rounded", -99),
]


def columns_in(folder: Path) -> Iterator[tuple[str, str, np.ndarray]]:
    for path in sorted(folder.iterdir()):
        for name, column in read_table(path).items():
            if column.dtype.kind in "iuf":
                yield path.stem, str(name), column.to_numpy(dtype=float, na_value=np.nan)


def alarms(folder: Path) -> str:
    columns = list(columns_in(folder))
    codes = [
        f"`{source}${name}` ({', '.join(f'{code:g}' for code in found)})"
        for source, name, numbers in columns
        if (found := suspected_codes(numbers))
    ]
    identifiers = [f"`{source}${name}`" for source, name, numbers in columns if is_identifier(name, numbers)]
    outliers = sum(len(gross_outliers(numbers)) > 0 for _, _, numbers in columns)
    return (
        f"{len(columns):,} numeric columns in {len({source for source, _, _ in columns})} tables.\n\n"
        f"- Codes: {', '.join(codes) or 'none'}.\n- Ids: {', '.join(identifiers) or 'none'}.\n"
        f"- Columns with a warning of a gross outlier: {outliers}."
    )


def false_alarms(draw: Draw, n: int, rng: np.random.Generator) -> str:
    return str(sum(bool(suspected_codes(draw(rng, n))) for _ in range(REPETITIONS)))


def power(draw: Draw, code: float, n: int, copies: int, rng: np.random.Generator) -> str:
    found = [code in suspected_codes(np.append(draw(rng, n - copies), [code] * copies)) for _ in range(400)]
    return f"{100 * np.mean(found):.0f}"


def tables() -> str:
    rng = np.random.default_rng(1)
    with TemporaryDirectory() as folder:
        subprocess.run(["Rscript", "-e", SAVE_DATA_SETS], cwd=folder, check=True, capture_output=True)
        real = alarms(Path(folder))
    ordinary = [[name, *(false_alarms(draw, n, rng) for n in SIZES)] for name, draw in COLUMNS.items()]
    shares = [(1, 30), (3, 30), (1, 300), (6, 300), (30, 300)]
    planted = [
        [name, code, *(power(COLUMNS[name], code, n, copies, rng) for copies, n in shares)] for name, code in PLANTED
    ]
    return f"""## Missing-value codes and ids

`python -m benchmarks screening`. The data sets of R's datasets, MASS and psych packages have {real}

False alarms of a code among {REPETITIONS:,} simulated ordinary columns. A count's standard error is about its root.

{table(["column", *(f"n = {n:,}" for n in SIZES)], ordinary)}

The percentage of 400 columns in which a planted code is found, with a standard error of 2.5 at most.

{table(["column", "code", *(f"{copies} in {n}" for copies, n in shares)], planted)}
"""


if __name__ == "__main__":
    print(*(alarms(Path(folder)) for folder in sys.argv[1:]), tables(), sep="\n\n")
