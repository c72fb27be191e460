"""Names for the numbered columns of a log that dmgBayes wrote, which has no summary."""

from pathlib import Path

from dmgpy.data import numeric_columns
from dmgpy.errors import InputError, Place, listing
from dmgpy.files.domain import Domain
from dmgpy.files.options import Options
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED, INTERCEPT, Edge


def dmgbayes_names(prefix: Path, columns: list[str]) -> dict[str, str]:
    """Number the domain's variables as dmgBayes did, and accept that only if the log's columns then fit the graph."""
    where = Place(f"{prefix}.mcmc")
    cause = "the log has no summary that was written with it"
    remedy = "Run `dmgpy gibbs` again, or load the numbered columns with pandas.read_csv(path, sep=r'\\s+')"
    domain = Domain.find(prefix, Options(missing=["none"]))
    if not {"data", "graph"} <= domain.paths.keys():
        raise InputError(f"{cause}, and no data and graph beside it to name its columns", remedy, where)
    edges = [statement for statement in domain.read_model(legacy=True).statements if isinstance(statement, Edge)]
    mentioned = [name for edge in edges for name in (edge.source, edge.target) if name != INTERCEPT]
    variables = dict.fromkeys([*numeric_columns(domain.read_data()), *mentioned])
    numbers = {name: number for number, name in enumerate(variables, 1)}
    names = {f".D.{number}": f"{INTERCEPT} {DIRECTED} {name}" for name, number in numbers.items()}
    intercepts = set(names.values())
    for edge in [*edges, *(Edge(name, BIDIRECTED, name) for name in numbers)]:
        if edge.arrow == BIDIRECTED:
            first, second = sorted((edge.source, edge.target), key=numbers.__getitem__)
            i, j = numbers[first], numbers[second]
            names[f"{i}.B.{j}"] = names[f"{j}.B.{i}"] = f"{first} {BIDIRECTED} {second}"
        elif edge.source != INTERCEPT:
            names[f"{numbers[edge.source]}.D.{numbers[edge.target]}"] = f"{edge.source} {DIRECTED} {edge.target}"
    strangers = [column for column in columns if column not in names]
    if strangers := strangers or sorted(set(names.values()) - intercepts - {names[column] for column in columns}):
        raise InputError(f"{cause}, and differs from {domain.paths['graph']} in {listing(strangers)}", remedy, where)
    return names
