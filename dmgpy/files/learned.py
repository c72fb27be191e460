"""The files of `dmgpy learn`: knowledge to read, and a graph, its picture and its summary to write."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

import orjson

from dmgpy.files.domain import Domain
from dmgpy.files.drafts import back_up, replacing, writing
from dmgpy.files.mcmc import FORMAT_VERSION
from dmgpy.files.output import file_hash, with_suffix, write_json
from dmgpy.files.text import read_text
from dmgpy.learning import LearnedGraph
from dmgpy.syntax.knowledge import Rule, Tier, parse_knowledge


def read_knowledge(domain: Domain, path: Path | None) -> tuple[list[Rule | Tier], dict[str, dict[str, str]]]:
    """The lines of this file, or else of DOMAIN.knowledge, and the hashes of all that `learn` reads."""
    if path is None and (own := with_suffix(domain.stem, ".knowledge")).is_file():
        path = own
    lines = [] if path is None else parse_knowledge(read_text(path), str(path))
    hashed = replace(domain, graph_path=path, priors_path=None, test_path=None).inputs()
    return lines, {"knowledge" if role == "graph" else role: entry for role, entry in hashed.items()}


def learned_json(result: LearnedGraph, inputs: dict, n: int | None) -> dict[str, Any]:
    """What `learn --json` prints, and PREFIX.json holds."""
    return {
        "format_version": FORMAT_VERSION,
        "version": metadata.version("dmgpy"),
        **result.to_dict(),
        "options": result.options | {"n": n},
        "inputs": inputs,
        "graph_sha256": hashlib.sha256(result.text.encode()).hexdigest(),
    }


def save_learned(
    prefix: Path, result: LearnedGraph, summary: dict[str, Any], svg: str | None
) -> tuple[list[Path], dict[Path, Path]]:
    """Write PREFIX.graph, .svg and .json. PREFIX.summary.json is left to `gibbs --graph PREFIX.graph`.

    Returns the files written, and the backup of each earlier one that `learn` did not write, such as an edited graph.
    """
    graph, picture, report = (with_suffix(prefix, end) for end in (".graph", ".svg", ".json"))
    earlier, backups = _earlier_summary(report), {}
    foreign = {
        graph: graph.is_file() and file_hash(graph) not in (earlier.get("graph_sha256"), summary["graph_sha256"]),
        report: report.is_file() and earlier.get("command") != "learn",
    }
    for path in filter(foreign.get, foreign):
        with writing(path):
            backups[path] = back_up(path)
    with replacing(graph) as file:
        file.write(result.text.encode())
    write_json(report, summary)
    if svg is None:
        with writing(picture):
            picture.unlink(missing_ok=True)  # it would show an earlier graph
        return [graph, report], backups
    with replacing(picture) as file:
        file.write(svg.encode())
    return [graph, picture, report], backups


def _earlier_summary(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        return dict(orjson.loads(path.read_bytes()))
    return {}
