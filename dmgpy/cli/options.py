"""Arguments and options that mean the same in every command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option


def _prefix(text: str) -> Path:
    if text.replace("\\", "/").rpartition("/")[2] in ("", ".", ".."):
        raise BadParameter(f"{text!r} names a folder. Add the start of the files' names, as in {Path(text, 'run')}")
    return Path(text)


Domain = Annotated[Path, Argument(metavar="DOMAIN", help="A path without its extension, or one of its files.")]
Data = Annotated[Path | None, Option("--data", metavar="FILE", help="A table to use in place of DOMAIN.train.")]
Rows = Annotated[int | None, Option("--n", metavar="N", help="The data is a covariance matrix (DOMAIN.cov) of N rows.")]
Graph = Annotated[Path | None, Option("--graph", metavar="FILE", help="A model to use in place of DOMAIN.graph.")]
Priors = Annotated[Path | None, Option("--priors", metavar="FILE", help="Priors to use in place of DOMAIN.priors.")]
Ignore = Annotated[str | None, Option("--ignore", metavar="A,B", help="Columns to leave out.")]
Ordinal = Annotated[str | None, Option("--ordinal", metavar="A,B", help="Binary or ordered columns; Q1:Q9 is a range.")]
StdLv = Annotated[bool, Option("--std-lv", help="Fix every latent's variance at 1, in place of a marker's loading.")]

Chains = Annotated[int | None, Option("--chains", metavar="N", help="Chains to run: 4, or 1 with N_SAMPLES.")]
Ess = Annotated[float, Option("--ess", metavar="N", help="Run until every bulk effective sample size is over N.")]
Seed = Annotated[int | None, Option("--seed", metavar="N", help="The same seed gives the same result.")]
Jobs = Annotated[int | None, Option("--jobs", metavar="N", help="Workers to use; by default one a core.")]
Scheduler = Annotated[str | None, Option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler.")]

Out = Annotated[
    Path | None, Option("--out", metavar="PREFIX", parser=_prefix, help="Where output files go, without the extension.")
]
Json = Annotated[bool, Option("--json", help="Print JSON in place of tables.")]
Level = Annotated[float, Option("--level", metavar="P", help="The probability of intervals.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress.")]
Verbose = Annotated[int, Option("--verbose", "-v", count=True, show_default=False, help="Say more; -vv says most.")]
