"""From a model's text and its data to a graph and a scatter matrix."""

from collections.abc import Sequence

import numpy as np

from dmgpy.data import CovarianceData, Data, numeric_values
from dmgpy.errors import InputError
from dmgpy.graphs.inputs import GraphLike, as_statements
from dmgpy.graphs.variables import ModelVariables, choose_variables
from dmgpy.syntax import statements as syntax
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED, INTERCEPT, Edge, Statement

PRIORS = syntax.Degrees | syntax.CoefficientPrior | syntax.ScalePrior | syntax.DistributionPrior | syntax.ClassPrior


def covariance_graph(graph: GraphLike, data: Data, ignore: str | Sequence[str] | None = None) -> ModelVariables:
    """Match a graph of free bi-directed edges to the data's columns, and refuse any other model. Priors are unused."""
    statements = as_statements(graph)
    for line in statements:
        if cause := _beyond_covariance_graphs(line):
            raise InputError(cause, "Remove it, or use `dmgpy gibbs`, which takes any mixed graph model", line.place)
    variables = choose_variables([line for line in statements if not isinstance(line, PRIORS)], data, ignore)
    if any(isinstance(line, PRIORS) for line in statements):
        variables.warnings.append("The priors file is for other commands: here the scale and alpha set the prior.")
    return variables


def centred_scatter(data: Data, names: list[str]) -> tuple[np.ndarray, int]:
    """The sums of squares and products about the means, and the number of rows."""
    if isinstance(data, CovarianceData):
        return (data.n - 1) * data.matrix.loc[names, names].to_numpy(), data.n
    values = numeric_values(data, names)
    values -= values.mean(axis=0)
    return values.T @ values, len(values)


def _beyond_covariance_graphs(line: Statement) -> str | None:
    if isinstance(line, Edge):
        edge = f"{line.source} {line.arrow} {line.target}"
        absent = line.value == 0 and line.arrow == BIDIRECTED and line.source != line.target
        if line.arrow == DIRECTED and line.source != INTERCEPT:
            return f"a covariance graph has only bi-directed edges, and {edge} is directed"
        if line.label is not None or not (line.value is None or absent):
            return f"a covariance graph has only free parameters, and {edge} is labelled or fixed"
    if isinstance(line, syntax.Latents | syntax.Ordinals) and line.names:
        kind = {syntax.Latents: "latent", syntax.Ordinals: "ordinal", syntax.Ranks: "ranked"}[type(line)]
        return f"a covariance graph has only observed, continuous variables, and {line.names[0]} is {kind}"
    if isinstance(line, syntax.Definition):
        return f"a covariance graph has no defined quantities, and {line.name} is one"
    if isinstance(line, syntax.Threshold | syntax.Constraint):
        return "a covariance graph has no thresholds or constraints"
    if isinstance(line, syntax.Group | syntax.Equal | syntax.Free | syntax.Wiggle) or getattr(line, "group", None):
        return "a covariance graph has one group"
    if isinstance(line, syntax.Cluster):
        return "a covariance graph takes its rows as independent, and has no clusters"
    if isinstance(line, syntax.Weights):
        return "a covariance graph counts its rows equally, and has no weights"
    return None
