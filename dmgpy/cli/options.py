"""Arguments and options that mean the same in every command."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_args

from typer import Argument, BadParameter, Option

from dmgpy.arguments import flag
from dmgpy.errors import InputError
from dmgpy.files.options import Options

MOST_SIZES = 1000


@dataclass(frozen=True)
class Takes:
    """Which fields of `Options` a command takes: those about these subjects, with some added or left out."""

    subjects: tuple[str, ...] = ()
    also: tuple[str, ...] = ()
    without: tuple[str, ...] = ()

    def includes(self, name: str, subject: str) -> bool:
        return name in self.also or (subject in self.subjects and name not in self.without)


ForModel = Annotated[Options, Takes(("file", "data", "model"))]
ForModels = Annotated[Options, Takes(("file", "data", "model"), without=("graph",))]
ForGraphAndPriors = Annotated[Options, Takes(("file", "data"))]
ForGraph = Annotated[Options, Takes(("file", "data"), without=("priors",))]
ForLearning = Annotated[Options, Takes(("data",), also=("data", "ranks"))]
ForRows = Annotated[Options, Takes(("data",), also=("data",), without=("n", "ignore"))]
ForDesign = Annotated[Options, Takes(also=("missing",))]

_OF_DESIGN = ("cluster", "weights")
"""A command that reads a table and lacks these says why."""


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of `Options` in place of a command's parameter `given`, which gets them as one object."""
    parameters = list(inspect.signature(command).parameters.values())
    position = [parameter.name for parameter in parameters].index("given")
    _, takes = get_args(parameters[position].annotation)
    taken = [field for field in fields(Options) if takes.includes(field.name, field.metadata["subject"])]
    expanded = []
    for field in taken:
        option = Option(flag(field.name), metavar=field.metadata["metavar"], help=field.metadata["help"])
        annotation = Annotated[field.type, option]  # type: ignore[name-defined]
        if field.name == "n":
            option.parser, annotation = _group_sizes, Annotated[object, option]
        expanded.append(parameters[position].replace(name=field.name, default=field.default, annotation=annotation))
    refused = [name for name in _OF_DESIGN if "data" in takes.subjects and not takes.includes(name, "model")]
    for name in refused:
        hidden: Any = Annotated[str | None, Option(flag(name), hidden=True)]
        expanded.append(parameters[position].replace(name=name, default=None, annotation=hidden))
    parameters[position : position + 1] = expanded

    @wraps(command)
    def run(**arguments: Any) -> None:
        for name in refused:
            if arguments.pop(name) is not None:
                cause = f"this command takes its rows as a simple random sample, so it cannot allow for {flag(name)}"
                raise InputError(cause, "Write the model as a graph, for `dmgpy gibbs`, `fit` or `compare`, which can")
        given = Options(**{field.name: arguments.pop(field.name) for field in taken})
        command(given=given, **arguments)

    signature = inspect.Signature([parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters])
    run.__signature__ = signature  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _group_sizes(text: str) -> int | list[int]:
    """One number, or one for each group. In 1,200 the comma may be for thousands: the matrices then show that."""
    try:
        sizes = [int(part) for part in text.split(",")]
    except ValueError:
        raise BadParameter(f"{text!r} is not a whole number, or several with commas between") from None
    return sizes if len(sizes) > 1 else sizes[0]


def each_model(domains: list[Path], graphs: list[Path] | None, given: Options) -> list[tuple[Path, Options]]:
    """The domain and options of each model that DOMAIN... and --graph name."""
    if not graphs:
        return [(domain, given) for domain in domains]
    if len(domains) > 1:
        raise InputError("--graph is given with several domains", "Give one domain and its graphs, or only domains")
    return [(domains[0], replace(given, graph=graph)) for graph in graphs]


def sample_sizes(text: str | None, what: str = "the sample sizes") -> list[int]:
    """The sizes of a simulation study: a list, or FIRST:LAST:STEP. 1,000 is refused, as no size starts with 0."""
    if text is None:
        return []
    size = r"\s*[1-9]\d{0,11}\s*"
    if re.fullmatch(f"{size}(,{size})*", text):
        return [int(word) for word in text.split(",")]
    if re.fullmatch(f"{size}:{size}:{size}", text):
        first, last, step = map(int, text.split(":"))
        if 0 < len(sizes := range(first, last + 1, step)) <= MOST_SIZES:
            return list(sizes)
    remedy = f"Write whole numbers, as in 100,200,1000, or up to {MOST_SIZES:,} steps, as in 200:2200:50"
    raise InputError(f"{what} {text!r} cannot be read", remedy)


def _prefix(text: str) -> Path:
    if text.replace("\\", "/").rpartition("/")[2] in ("", ".", ".."):
        raise BadParameter(f"{text!r} names a folder. Add the start of the files' names, as in {Path(text, 'run')}")
    return Path(text)


Domain = Annotated[Path, Argument(metavar="DOMAIN", help="A path without its extension, or one of its files.")]
Graph = Annotated[Path | None, Option("--graph", metavar="FILE", help="A model to use in place of DOMAIN.graph.")]

Samples = Annotated[int | None, Argument(metavar="[N_SAMPLES]", help="Steps in all; by default, until convergence.")]
BurnIn = Annotated[int, Argument(metavar="[BURN_IN]", help="Steps to discard first.")]
Step = Annotated[int, Argument(metavar="[STEP]", help="Keep every STEP-th.")]
Chains = Annotated[int | None, Option("--chains", metavar="N", help="Chains to run: 4, or 1 with N_SAMPLES.")]
Ess = Annotated[float, Option("--ess", metavar="N", help="Run until every bulk effective sample size is over N.")]
Seed = Annotated[int | None, Option("--seed", metavar="N", help="The same seed gives the same result.")]
Jobs = Annotated[int | None, Option("--jobs", metavar="N", help="Workers to use; by default one a core.")]
Scheduler = Annotated[str | None, Option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler.")]

Domains = Annotated[list[Path], Argument(metavar="DOMAIN...", help="Paths without their extensions.")]
Graphs = Annotated[
    list[Path] | None, Option("--graph", metavar="FILE", help="A model of the one DOMAIN's data; repeat it.")
]
Out = Annotated[
    Path | None, Option("--out", metavar="PREFIX", parser=_prefix, help="Where output files go, without the extension.")
]
Json = Annotated[bool, Option("--json", help="Print JSON in place of tables.")]
Level = Annotated[float, Option("--level", metavar="P", help="The probability of intervals.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress.")]
Verbose = Annotated[int, Option("--verbose", "-v", count=True, show_default=False, help="Say more; -vv says most.")]
