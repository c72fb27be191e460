"""A fit's facts and tables. They are made from its summary, so that a saved run has them too."""

from collections.abc import Mapping
from dataclasses import replace
from heapq import nlargest

from dmgpy.errors import listing
from dmgpy.results import Summary
from dmgpy.syntax.statements import INTERCEPT
from dmgpy.tables import Table, estimates_table, fixed, number, run_text, sentences

MOST_ROWS_SHOWN = 40
MOST_MATRIX_COLUMNS = 12
_TITLES = {"R": "Partial correlations", "D": "Direct effects", "M": "Marginal effects", "P": "Precision matrix"}
_FAMILIES = {"links": "Links", "effects": "Direct effects"}
_MATRICES = {"R": "partial_correlations", "D": "direct_effects", "M": "marginal_effects", "P": "precision"}


def fit_facts(summary: Summary, n_draws: int) -> dict[str, str]:
    """`n_draws` counts each chain's."""
    prior, options = summary["prior"], summary["options"]
    factors = (f"{name}, against {levels[0]}" for name, levels in summary["coding"]["factors"].items())
    facts = {
        "Rows": f"{summary['n']:,}",
        "Predictors": listing(summary["predictors"], 100),
        "Factors": "; ".join(factors),
        "Responses": listing(summary["responses"], 100),
    }
    if options.get("log_ratio"):
        facts["Log-ratios"] = f"to {options['log_ratio']}, with the pseudocount {options['pseudocount']:g}"
    facts["Prior"] = prior["kind"] if options.get("df") is None else f"{prior['kind']}, df {prior['df']:g}"
    if summary.get("independent_draws"):
        facts["Run"] = f"{summary['chains'] * n_draws:,} independent draws, seed {summary['seed']}"
    elif n_draws:
        facts["Run"] = run_text(summary["chains"], n_draws, summary["seed"], summary["converged"])
    return facts


def fit_tables(summary: Summary, most: int | None) -> list[Table]:
    """The discoveries, and then the posterior's summaries or, with no draws, its mode."""
    options, tables = summary["options"], _discovery_tables(summary, most)
    if "parameters" not in summary:
        return [*tables, *_mode_tables(summary["map"], most)]
    note = ""
    if options.get("log_ratio"):
        note = "These are of the log-ratios, which closure alone ties together. Read the network from Links."
    return [*tables, *_posterior_tables(summary["parameters"], options.get("level", 0.95), most, note)]


def _discovery_tables(summary: Summary, most: int | None) -> list[Table]:
    tables, options = [], summary["options"]
    for key, family in summary.get("discoveries", {}).items():
        if not family["tested"]:
            continue
        title = f"{_FAMILIES[key]}{' beyond closure' if options['log_ratio'] else ''}"
        title += f": {len(family['found']):,} of {family['tested']:,}"
        title += f", at a false discovery rate of {100 * options['fdr']:g}%"
        rows = [[name, fixed(row["partial"]), f"{row['q']:.2g}"] for name, row in family["found"].items()]
        tables.append(
            Table(title, ["", "partial correlation", "q"], rows).head(most or len(rows), "the JSON has them all")
        )
    return tables


def _posterior_tables(parameters: Mapping[str, Summary], level: float, most: int | None, caveat: str) -> list[Table]:
    """A table for each kind of quantity. One of over `most` rows keeps those that lie most clearly apart from 0."""
    tables = []
    for letter, title in _TITLES.items():
        rows = {name: row for name, row in parameters.items() if row["column"].split(".")[1] == letter}
        note = ""
        if most is not None and len(rows) > most:
            note = f"These are the {most} of {len(rows):,} that lie most clearly apart from 0; -v shows them all."
            rows = dict(nlargest(most, rows.items(), key=lambda item: _distance_from_zero(*item)))
        if rows:
            table = estimates_table(title, rows, level, sentences(note, caveat if letter == "R" else ""), most=None)
            short = [
                [name.removesuffix(" (partial)").removesuffix(" (marginal)"), *cells] for name, *cells in table.rows
            ]
            tables.append(replace(table, rows=short))
    return tables


def _distance_from_zero(name: str, row: Summary) -> float:
    """In posterior standard deviations. Intercepts come last."""
    return abs(row["mean"] / row["sd"]) if row["sd"] and not name.startswith(f"{INTERCEPT} ") else 0.0


def _mode_tables(mode: Summary, most: int | None) -> list[Table]:
    """The matrices or, if they are too wide and `most` is given, so many of their largest entries."""
    tables, responses = [], list(mode["precision"])
    for letter, key in _MATRICES.items():
        title, matrix = f"{_TITLES[letter]} at the joint mode", mode[key]
        if most is None or len(responses) <= MOST_MATRIX_COLUMNS:
            rows = [[name, *map(number, row.values())] for name, row in matrix.items()]
            tables.append(Table(title, ["", *responses], rows))
            continue
        if letter in "RP":
            entries = {f"{a} -- {b}": matrix[a][b] for k, a in enumerate(responses) for b in responses[k + 1 :]}
        else:
            entries = {f"{x} -> {y}": row[y] for x, row in matrix.items() for y in responses}
        largest = nlargest(most, entries.items(), key=lambda entry: abs(entry[1]))
        note = f"These are the largest {len(largest)} of {len(entries):,}; -v shows the matrix."
        tables.append(Table(title, ["", "estimate"], [[name, number(value)] for name, value in largest], note))
    return tables
