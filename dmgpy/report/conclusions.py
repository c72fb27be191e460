"""The tables of `assess` and `effects`, for the terminal and the page."""

from collections.abc import Iterator

import pandas as pd

from dmgpy.mixed.analysis.assessment import INDICES, MOST_SHOWN, Assessment
from dmgpy.mixed.analysis.total_effects import Effects
from dmgpy.tables import Table, bounds_header, error_text, first_rows, fixed, number


def fit_tables(result: Assessment) -> Iterator[Table]:
    header = ["", "mean", "MC error", *bounds_header(result.level)]
    rows = [
        [INDICES[name], "undefined", "", "", ""] if name in result.undefined else [INDICES[name], *cells]
        for name, *cells in _unit_free_rows(result.indices)
    ]
    reasons: dict[str, list[str]] = {}
    for name, reason in result.undefined.items():
        reasons.setdefault(reason, []).append(INDICES[name])
    notes = [f"{', '.join(names)}: undefined, as {reason}." for reason, names in reasons.items()]
    notes += ["A p-value near 0.5 is good fit, and one under 0.05 is misfit."] * ("ppp" not in result.undefined)
    freedom = f", with {result.df:,} degree{'s' * (result.df != 1)} of freedom"
    yield Table(f"Fit{freedom}", header, rows, " ".join(notes))
    if len(result.r_squared):
        yield Table("R-squared", header, _unit_free_rows(result.r_squared))
    if len(result.residuals):
        note = "The data's correlation less the implied one. The interval takes the former as exact, so it is no test."
        yield Table("Largest residual correlations", header, _unit_free_rows(result.residuals.head(MOST_SHOWN)), note)
    if len(result.pairs):
        rows = [
            [_label(pair), fixed(row.ppp), error_text(row.mcse), fixed(row.discrepancy, 1), fixed(row.replicated, 1)]
            for pair, row in result.pairs.head(MOST_SHOWN).iterrows()
        ]
        yield Table("Pairs that fit worst", ["", "p-value", "MC error", "discrepancy", "in replicates"], rows)
    yield _absent_edges(result)


def _absent_edges(result: Assessment) -> Table:
    edges, tried = result.wanted_edges, len(result.absent_edges)
    has_errors = bool(edges["mcse"].notna().any())
    header = ["", "score test", *["MC error"] * has_errors, "p", "adjusted p", "expected change", "standardised"]
    rows = [
        [
            str(name),
            fixed(row.statistic, 1),
            *[error_text(row.mcse)] * has_errors,
            *(f"{p:.2g}" if p > 1e-16 else "<1e-16" for p in (row.p_value, row.p_adjusted)),
            number(row.expected),
            fixed(row.standardized),
        ]
        for name, row in edges.iterrows()
    ]
    note = f"The adjusted p allows for the {tried:,} edges tried. Each is tested alone: add or free one, and fit again."
    if not rows:
        note = (
            f"None of the {tried:,} has a p-value under 0.05." if tried else "The data could determine no more edges."
        )
    if result.untested:
        note = f"None is tested: {result.untested}."
    return Table("Absent edges that the data most ask for", header, rows, note)


def effects_table(result: Effects, most: int, where: str, indirect_only: bool = False) -> Table:
    table, bounds = result.brief(), bounds_header(result.level)
    if indirect_only:
        pairs = table.index.droplevel("effect")
        table = table[pairs.isin(pairs[table.index.get_level_values("effect") == "indirect"])]
    rows, last = [], None
    for (source, target, effect), row in table.head(most).to_dict("index").items():
        cells = [number(row[key], row["sd"]) for key in ("mean", "sd", "lower", "upper")]
        cells = [cells[0], error_text(row["mcse"]), *(cells[1:] if row["sd"] else ["fixed", "", ""])]
        cells += [fixed(row[f"standardized{end}"]) for end in ("", "_lower", "_upper")]
        rows.append([f"{source} on {target}" * (last != (source, target)), effect, *cells])
        last = source, target
    header = ["", "", "mean", "MC error", "sd", *bounds, "standardised", *bounds]
    return Table("Effects", header, rows, first_rows(len(table), most, where), n_labels=2)


def _label(key: object) -> str:
    return ", ".join(key) if isinstance(key, tuple) else str(key)


def _unit_free_rows(table: pd.DataFrame) -> list[list[str]]:
    return [
        [_label(key), fixed(row["mean"]), error_text(row["mcse"]), fixed(row["lower"]), fixed(row["upper"])]
        for key, row in table.to_dict("index").items()
    ]
