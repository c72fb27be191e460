"""`dmgpy learn`: which graph the data support, and how sure each edge is."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from dmgpy.cli import options, screen
from dmgpy.errors import InputError, listing
from dmgpy.tables import aligned

if TYPE_CHECKING:
    import pandas as pd

    from dmgpy.learning import LearnedGraph

MOST_ROWS_SHOWN, MOST_RUNNERS_UP, RUNNER_UP, SURE = 100, 10, 0.2, 0.9

Kind = Annotated[str, Option("--kind", metavar="KIND", help="bidirected, homogeneous or mixed.")]
Knowledge = Annotated[
    Path | None, Option("--knowledge", metavar="FILE", help="Knowledge to use in place of DOMAIN.knowledge.")
]
Fdr = Annotated[float | None, Option("--fdr", metavar="Q", help="Keep the expected share of false edges within Q.")]
Error = Annotated[
    float | None, Option("--error", metavar="E", help="Sample until each probability's error is within E; 0.02.")
]
Sweeps = Annotated[int | None, Option("--sweeps", metavar="N", help="Run each chain for N sweeps instead.")]
Chains = Annotated[int | None, Option("--chains", metavar="N", help="Chains to run; 4.")]
Restarts = Annotated[int | None, Option("--restarts", metavar="N", help="Starts of a search; 8.")]
Penalty = Annotated[
    float | None, Option("--penalty", metavar="X", help="An edge's extra cost in a search; 0, or log(m) if mixed.")
]


def register(app: typer.Typer) -> None:
    app.command()(learn)


@options.with_options
def learn(
    domain: options.Domain,
    kind: Kind = "bidirected",
    *,
    given: options.ForData,
    knowledge: Knowledge = None,
    fdr: Fdr = None,
    error: Error = None,
    sweeps: Sweeps = None,
    chains: Chains = None,
    restarts: Restarts = None,
    penalty: Penalty = None,
    seed: options.Seed = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    out: options.Out = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
    verbose: options.Verbose = 0,
) -> None:
    """Learn a graph from data, and say how sure each edge is.

    Reads DOMAIN.train and, if present, DOMAIN.knowledge. Writes DOMAIN.learn.graph, which `dmgpy gibbs` runs,
    DOMAIN.learn.svg and DOMAIN.learn.json.
    """
    from dmgpy import learning
    from dmgpy.files.domain import Domain
    from dmgpy.files.learned import learned_json, read_knowledge, save_learned
    from dmgpy.files.output import check_writable, to_json, with_suffix

    if domain.suffix == ".knowledge" and domain.is_file():
        domain, knowledge = domain.with_suffix(""), knowledge or domain
    files = Domain.find(domain, given, out)
    table, prefix = files.read_data(), with_suffix(files.prefix, ".learn")
    lines, provenance = read_knowledge(files, knowledge)
    check_writable(prefix)

    with screen.progress_bar(quiet) as show:
        result = learning.learn(
            table,
            kind,
            knowledge=lines,
            ignore=given.ignore,
            fdr=fdr,
            error=error,
            sweeps=sweeps,
            chains=chains,
            restarts=restarts,
            penalty=penalty,
            seed=seed,
            jobs=jobs,
            scheduler=scheduler,
            progress=show,
        )
    summary = learned_json(result, provenance, given)
    written = save_learned(prefix, result, summary, _picture(result))

    print(to_json(summary) if json else _text(result, verbose > 0))
    screen.warn(result.warnings)
    if not quiet:
        words = replace(given, graph=written[0]).arguments()
        screen.note(f"Wrote {', '.join(map(str, written))}.")
        screen.note(f"To fit this graph: {shlex.join(['dmgpy', 'gibbs', str(domain), *words])}")
        if priors := files.paths.get("priors"):
            screen.note(f"That reads {priors} too: if it is for another graph, name others with --priors.")
    if result.converged is False and sweeps is None:
        raise typer.Exit(3)


def _picture(result: "LearnedGraph") -> str | None:
    """An edge is dashed if it is in doubt, and its label has a question mark if its kind or direction is."""
    from dmgpy.report.diagram import path_diagram

    labels, dashed = {}, []
    for name, edge in result.chosen.to_dict("index").items():
        open_kind = bool(set(edge.get("alike", ())) - {"absent"})
        sureness = edge.get("adjacency", edge["probability"])
        labels[str(name)] = f"{sureness:.2f}" + " ?" * open_kind
        dashed += [str(name)] * (open_kind or sureness < SURE)
    try:
        return str(path_diagram(result.graph, labels=labels, dashed=dashed))
    except InputError as error:
        screen.note(f"No picture was drawn: {error}")
        return None


def _text(result: "LearnedGraph", in_full: bool) -> str:
    details, chosen = result.details, result.chosen
    missing = f" Missing cells: {details['missing_cells']:,}." if details.get("missing_cells") else ""
    lines = [
        f"Rows: {result.n:,}.{missing} Seed: {result.seed}.",
        f"Variables: {listing(result.variables)}." + f" Skipped: {listing(result.skipped)}." * bool(result.skipped),
        _method(result),
        "",
        f"Chosen edges: {len(chosen):,}.",
    ]
    lines += [_table(chosen, len(chosen) if in_full else MOST_ROWS_SHOWN, True)] if len(chosen) else []
    others = result.edges[~result.edges["chosen"]]
    if result.kind != "bidirected":  # the likeliest edge of each pair that the graph leaves unjoined
        pairs = result.edges["source"].combine(result.edges["target"], lambda *ends: frozenset(ends))
        others = result.edges[~pairs.isin(pairs[chosen.index]) & ~pairs.duplicated()]
    if len(others := others[others.get("adjacency", others["probability"]) >= RUNNER_UP]):
        lines += ["", "Not chosen, but plausible:", _table(others, len(others) if in_full else MOST_RUNNERS_UP, False)]
    if result.kind == "bidirected":
        expected = f"{details['expected_false_edges']:.1f} false and {details['expected_missed_edges']:.1f} missed"
        lines += ["", f"Expected errors in the chosen graph: {expected}."]
    if result.kind == "mixed" and len(chosen):
        lines += [
            "",
            "An edge with anything under `scores alike as` is an arbitrary pick: do not read it as causal.",
            "One that holds is causal only if the model is right: linear, acyclic and without bows.",
        ]
    return "\n".join(lines)


def _method(result: "LearnedGraph") -> str:
    details, settings = result.details, result.options
    if result.kind == "bidirected":
        rule = "probability over 0.5" if settings["fdr"] is None else f"a false discovery rate of {settings['fdr']:g}"
        prior = f"{details['prior_edge_probability']:.2g} +- {details['prior_edge_probability_mcse']:.1g}"
        return (
            f"Covariance graphs: {settings['chains']} x {details['sweeps']:,} sweeps, chosen by {rule}."
            + f"\nPrior probability of an edge: {prior}." * ("nan" not in prior)
        )
    how = f"{details['restarts_at_best']} of {settings['restarts']} restarts came near it"
    if result.kind == "mixed":
        return f"Best mixed graph found ({how}): log-likelihood {details['loglik']:.2f}, BIC {details['bic']:.2f}."
    how = "of all" if details["exact"] else f"found ({how})"
    return f"Best homogeneous graph {how}: log marginal likelihood {details['log_marginal_likelihood']:.3f}."


def _table(edges: "pd.DataFrame", most: int, chosen: bool) -> str:
    searched = "alike" in edges
    header = ["support", "scores alike as"][: 1 + chosen] if searched else ["probability", "MC error"]

    def cells(edge: dict) -> list[str]:
        sureness = "required" if edge["required"] else f"{edge.get('adjacency', edge['probability']):.3f}"
        return [sureness, ", ".join(edge["alike"]) or "(holds)"] if searched else [sureness, f"{edge['mcse']:.4f}"]

    rows = [[str(name), *cells(edge)[: len(header)]] for name, edge in edges.head(most).to_dict("index").items()]
    hidden = len(edges) - len(rows)
    return aligned(["edge", *header], rows) + f"\n... and {hidden:,} more, which -v shows." * bool(hidden)
