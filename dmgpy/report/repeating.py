"""The section on how to repeat a run: its command, its inputs' hashes and its model's text."""

from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import PurePath

from dmgpy.errors import listing
from dmgpy.files.options import command_line, option_value, option_words
from dmgpy.report.chapter import Block, Listing, Source
from dmgpy.results import Summary
from dmgpy.tables import Table


def length_arguments(length: Summary) -> tuple[list[object], dict[str, object]]:
    """A `RunLength` as the command line gives it."""
    numbers = [length[key] for key in ("n_samples", "burn_in", "step")] if length.get("n_samples") else []
    return numbers, {"chains": length.get("chains"), "ess": None if length.get("ess") == 1000 else length.get("ess")}


def repeating(
    command: str, summary: Summary, source: Source | None, options: Summary, numbers: Sequence[object] = ()
) -> list[Block]:
    """What is needed to repeat a run. An option that is None or False is left out."""
    options = {**options, "seed": summary.get("seed")}
    options = {key: value for key, value in options.items() if value is not None and value is not False}
    options = {key: value for key, value in options.items() if (key, value) != ("level", 0.95)}
    version = f"Made with dmgpy {summary.get('version') or metadata.version('dmgpy')}."
    if source is None:
        given = {"n_samples, burn_in, step": listing(numbers)} if numbers else {}
        rows = [[key, option_value(value)] for key, value in (given | options).items()]
        return [Table("Settings", ["", "value"], rows, version, n_labels=2)]
    inputs = summary.get("inputs", {})
    rows = [[role.replace("_", " "), entry["file"], entry["sha256"]] for role, entry in inputs.items()]
    files, domain = _file_options(inputs, source.name)
    options = files | options | source.options.for_command() | files  # the files come first, by their paths from here
    words = [domain, *map(str, numbers), *option_words(options)]
    return [
        Listing("In the folder of the outputs", f"dmgpy {command} {command_line(words)}"),
        Table("Inputs", ["", "file", "SHA-256"], rows, version, n_labels=3),
        *(Listing(name, text) for name, text in source.texts.items()),
    ]


def _file_options(inputs: Mapping[str, Mapping[str, str]], name: str) -> tuple[dict[str, str], str]:
    """The options that name the files which DOMAIN would not find by itself, and DOMAIN."""
    files = {role: entry["file"] for role, entry in inputs.items()}
    tables = [file for file in files.values() if file.endswith((".test", ".train", ".cov"))]
    domain = str(PurePath(files.pop("test", tables[0])).with_suffix("")) if tables else name
    usual = {"data": (".train", ".cov"), "graph": (".graph",), "priors": (".priors",), "knowledge": (".knowledge",)}
    files = {role: file for role, file in files.items() if file not in [domain + end for end in usual.get(role, ())]}
    if domain != name or "graph" in files:
        files["out"] = name
    return files, f"./{domain}" if domain.startswith("-") else domain
