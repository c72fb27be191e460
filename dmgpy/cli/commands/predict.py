"""`dmgpy predict`: latent scores and missing cells from a finished run."""

from dataclasses import replace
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


@options.with_options
def predict(
    domain: options.Domain,
    file: Annotated[Path | None, typer.Argument(help="A table of new rows; by default, the training rows.")] = None,
    keep: Annotated[str | None, typer.Option(metavar="A,B", help="Columns to copy out too, such as an id.")] = None,
    *,
    given: options.ForModel,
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
    from dmgpy.files.output import to_json, with_suffix, write_csv
    from dmgpy.files.runs import read_rows
    from dmgpy.files.tables import read_table
    from dmgpy.mixed import analysis

    # With a table of new rows, --names and --missing are about that table.
    saved = finished.open_run(domain, replace(given, names=None, missing=None) if file else given, out)
    saved.posterior.problem.sample.rows("predictions")
    source, path = file or saved.run.paths["data"], with_suffix(saved.prefix, ".predict.csv")
    if source.resolve() == path.resolve():
        raise InputError(
            "the predictions would replace their own input", "Choose another prefix with --out", Place(str(path))
        )
    frame, kept = read_rows(saved.run, file, given), []
    if keep:
        cells = read_table(source, names=given.names or saved.run.options.names, as_text=keep)
        kept = select_columns(cells, expand_columns(keep, cells.columns))
    result = analysis.predict(saved.posterior, frame, level=level)
    result.warnings += saved.warnings
    numbers = pd.DataFrame({"row": range(1, len(frame) + 1), "line": frame.index}, frame.index)
    if frame.index[-1] - frame.index[0] >= len(frame):
        result.warnings.append(f"Some lines of {source} hold no row of data: match rows by the column `line`.")
    copied = [column.reindex(frame.index) for column in kept if column.name not in result.filled]
    table = pd.concat([numbers, *copied, result.table], axis=1)
    write_csv(path, table)
    if json:
        summary = {key: getattr(result, key) for key in ("level", "draws", "latent", "filled", "warnings")}
        rows = table.to_dict("records") if table.size <= MOST_JSON_CELLS else None
        if rows is None:
            result.warnings.append(f"The rows are too many for JSON, and are only in {path}.")
        print(to_json({"command": "predict", "file": path, "rows": rows, **summary}))
    else:
        print(_render(result))
    screen.warn(result.warnings)
    if not quiet:
        saved.announce(path)


def _render(result: "Prediction") -> str:
    def cell(centre: float | str, spread: float, lower: float | str, upper: float | str) -> str:
        words = [value if isinstance(value, str) else number(value, 10 * spread) for value in (centre, lower, upper)]
        return "{} [{}, {}]".format(*words) if words[1] else words[0]

    table, shown = result.table, [*result.latent, *result.filled][:VARIABLES_SHOWN]
    rows = [
        [str(k), *(cell(*row[5 * j : 5 * j + 4]) for j in range(len(shown)))]
        for k, row in enumerate(table.head(ROWS_SHOWN).itertuples(index=False), 1)
    ]
    lines = [f"Rows: {len(table):,}."]
    if result.latent:
        lines.append(f"Latents: {listing(result.latent)}.")
    if result.filled:
        lines.append(f"Missing values: {sum(result.filled.values()):,}, in {listing(result.filled)}.")
    title = f"The first rows, with {100 * result.level:g}% intervals from {result.draws:,} draws"
    return "\n".join([" ".join(lines), "", title, aligned(["row", *shown], rows)])
