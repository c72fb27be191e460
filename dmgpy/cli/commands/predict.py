"""`dmgpy predict`: latent scores and missing cells from a finished run."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dmgpy.cli import finished, options, screen
from dmgpy.errors import InputError, Place, listing
from dmgpy.tables import aligned, number

if TYPE_CHECKING:
    from dmgpy.mixed.analysis import Prediction

ROWS_SHOWN, VARIABLES_SHOWN = 6, 4
MOST_JSON_CELLS = 1_000_000


def register(app: typer.Typer) -> None:
    app.command()(predict)


def predict(
    domain: options.Domain,
    file: Annotated[Path | None, typer.Argument(help="A table of new rows; by default, the training rows.")] = None,
    keep: Annotated[str | None, typer.Option(metavar="A,B", help="Columns to copy out too, such as an id.")] = None,
    graph: finished.Graph = None,
    level: options.Level = 0.95,
    out: options.Out = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Predict each row's latents and missing cells, with intervals.

    Reads the finished `gibbs` run. Writes DOMAIN.predict.csv, with a row for each of the input's, in the same order.
    """
    import pandas as pd

    from dmgpy.data import expand_columns, select_columns
    from dmgpy.files.mcmc import read_summary
    from dmgpy.files.output import to_json, with_suffix, write_csv
    from dmgpy.files.tables import read_table
    from dmgpy.mixed import analysis

    prefix = finished.find_prefix(domain, graph)
    posterior, warnings = finished.read_run(prefix, out)
    posterior.problem.sample.rows("predictions")
    source, path = (
        file or prefix.parent / read_summary(prefix)["inputs"]["data"]["file"],
        with_suffix(out or prefix, ".predict.csv"),
    )
    frame = read_table(source)
    if source.resolve() == path.resolve():
        raise InputError(
            "the predictions would replace their own input", "Choose another prefix with --out", Place(str(path))
        )
    kept = select_columns(frame, expand_columns(keep, frame.columns))
    result = analysis.predict(posterior, frame, level=level)
    result.warnings += warnings
    numbers = pd.DataFrame({"row": range(1, len(frame) + 1), "line": frame.index}, frame.index)
    if frame.index[-1] - frame.index[0] >= len(frame):
        result.warnings.append(f"Some lines of {source} hold no row of data: match rows by the column `line`.")
    table = pd.concat([numbers, *(own for own in kept if own.name not in result.filled), result.table], axis=1)
    write_csv(path, table)
    if json:
        summary = {key: getattr(result, key) for key in ("level", "draws", "latent", "filled", "warnings")}
        rows = table.to_dict("records") if table.size <= MOST_JSON_CELLS else None
        result.warnings += [f"The rows are too many for JSON, and are only in {path}."] * (rows is None)
        print(to_json({"command": "predict", "file": path, "rows": rows, **summary}))
    else:
        print(_render(result))
    screen.warn(result.warnings)
    if not quiet:
        screen.note(f"Wrote {path}.")


def _render(result: "Prediction") -> str:
    def cell(centre: float | str, spread: float, lower: float | str, upper: float | str) -> str:
        words = [own if isinstance(own, str) else number(own, 10 * spread) for own in (centre, lower, upper)]
        return "{} [{}, {}]".format(*words) if words[1] else words[0]

    table, shown = result.table, [*result.latent, *result.filled][:VARIABLES_SHOWN]
    rows = [
        [str(k), *(cell(*row[5 * j : 5 * j + 4]) for j in range(len(shown)))]
        for k, row in enumerate(table.head(ROWS_SHOWN).itertuples(index=False), 1)
    ]
    lines = [f"Rows: {len(table):,}."]
    lines += [f"Latents: {listing(result.latent)}."] * bool(result.latent)
    lines += [f"Missing cells: {sum(result.filled.values()):,}, in {listing(result.filled)}."] * bool(result.filled)
    title = f"The first rows, with {100 * result.level:g}% intervals from {result.draws:,} draws"
    return "\n".join([" ".join(lines), "", title, aligned(["row", *shown], rows)])
