"""The files of `dmgpy learn`: knowledge to read, and a graph, its picture, estimate and summary to write."""

import hashlib
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

from dmgpy.files.domain import Domain
from dmgpy.files.ledger import changing
from dmgpy.files.options import Options
from dmgpy.files.output import with_suffix, write_bytes, write_estimate
from dmgpy.files.saved import FORMAT_VERSION, LEARN
from dmgpy.files.saving import save_summary
from dmgpy.files.text import read_text
from dmgpy.learning import LearnedGraph
from dmgpy.syntax.knowledge import Line, parse_knowledge


def read_knowledge(domain: Domain, path: Path | None) -> tuple[list[Line], dict[str, Any]]:
    """The lines of this file, or else of DOMAIN.knowledge, and the provenance of all that `learn` reads."""
    if path is None and (usual := with_suffix(domain.stem, ".knowledge")).is_file():
        path = usual
    lines = []
    if path is not None:
        lines = parse_knowledge(read_text(path), str(path))
        domain = replace(domain, paths=domain.paths | {"knowledge": path})
    return lines, domain.provenance("data", "names", "knowledge", "test")


def learned_json(result: LearnedGraph, provenance: dict[str, Any], options: Options) -> dict[str, Any]:
    """What `learn --json` prints, and PREFIX.json holds."""
    return {
        "format_version": FORMAT_VERSION,
        "version": metadata.version("dmgpy"),
        **result.to_dict(),
        "options": result.options | options.about("data"),
        **provenance,
        "graph_sha256": hashlib.sha256(result.text.encode()).hexdigest(),
    }


def save_learned(prefix: Path, result: LearnedGraph, summary: dict[str, Any], svg: str | None) -> list[Path]:
    """Write PREFIX.graph, .cov, .svg and .json. PREFIX.summary.json is left to `gibbs --graph PREFIX.graph`."""
    graph, picture = with_suffix(prefix, ".graph"), with_suffix(prefix, ".svg")
    write_bytes(graph, result.text.encode())
    estimate = write_estimate(prefix, result.covariance)
    report = save_summary(prefix.with_suffix(""), LEARN, summary)
    if svg is None:
        with changing(prefix.parent) as ledger:
            ledger.remove([picture])  # it would show an earlier graph
        return [graph, estimate, report]
    write_bytes(picture, svg.encode())
    return [graph, estimate, picture, report]
