"""Products of columns, such as `x:z`, as parents.

A product is one more observed variable. Its *auxiliary* equation regresses it on its factors, their observed ancestors,
the covariates and the earlier products. That equation has free parameters and an independent error, and no product
leads back to a factor. So the likelihood is the model's times the auxiliary equations', which leave the model's
parameters alone, and give the product the covariances that it has with a mediator as with a covariate.

The auxiliary parameters, such as `m -> m:z`, are in the draws and the JSON but not in the tables. Log-likelihoods and
the criteria built on them leave those equations out. With both main effects in the model, the default prior does not
depend on the factors' origins.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, permutations

import networkx as nx

from dmgpy.data import CovarianceData, Data, column_names
from dmgpy.errors import InputError, Place, listing
from dmgpy.graphs.variables import mentioned_names
from dmgpy.spelling import respelling
from dmgpy.syntax import statements as syntax
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED, INTERCEPT, Edge, Statement

Products = dict[str, tuple[str, ...]]
"""Each product's factors."""

ADDED_BY = "product"
MOST_FACTORS = 4


def find_products(statements: list[Statement], data: Data | None) -> tuple[list[Statement], Products]:
    """The statements with each product spelt as it first is, and the products. A column called `x:z` is none."""
    mentions, columns = mentioned_names(statements), None if data is None else column_names(data)
    declared = {name for line in statements if isinstance(line, syntax.Latents) for name in line.names}
    taken = {*declared, *(columns or ())}
    products: Products = {}
    spellings: dict[str, str] = {}
    for name, place in mentions.items():
        factors = tuple(name.split(":"))
        if len(factors) < 2 or name in taken or not any(factor in taken or factor in mentions for factor in factors):
            continue
        for factor in factors:
            if factor in declared or (columns is not None and factor not in columns):
                raise _not_a_column(name, factor, factor in mentions, columns or [], place)
        if isinstance(data, CovarianceData):
            cause = f"the product {name} cannot be formed from a covariance matrix"
            raise InputError(cause, f"Give the table of rows, or a matrix that has a row and a column {name}", place)
        if len(factors) > MOST_FACTORS:
            cause = f"{name} has {len(factors)} factors, and the limit is {MOST_FACTORS}"
            raise InputError(cause, "Add the product to the data as a column", place)
        if name not in spellings:
            spellings |= {other: name for other in map(":".join, permutations(factors)) if other not in taken}
            products[name] = factors
    return [_respelt(line, spellings) for line in statements], products


def _not_a_column(name: str, factor: str, is_latent: bool, columns: list[str], place: Place | None) -> InputError:
    if not is_latent:
        remedy = respelling(factor, columns, "Check its spelling against the data's header")
        return InputError(f"in the product {name}, {factor} is not a column of the data", remedy, place)
    remedy = f"Use a column that measures {factor}, such as its items' mean; or, for a moderator with levels, --group"
    return InputError(
        f"{name} is a product with the latent {factor}, and only columns can be multiplied", remedy, place
    )


def _respelt(line: Statement, spellings: dict[str, str]) -> Statement:
    if isinstance(line, Edge | syntax.CoefficientPrior | syntax.DistributionPrior | syntax.Free):
        source, target = (spellings.get(name, name) for name in (line.source, line.target))
        return replace(line, source=source, target=target)
    if isinstance(line, syntax.Variables):
        return replace(line, names=tuple(spellings.get(name, name) for name in line.names))
    return line


def link_factors(statements: list[Statement], products: Products) -> list[Statement]:
    """With an edge from each factor to its product, in place of the lines on a product's moments, which are free."""
    if not products:
        return statements
    places = mentioned_names(statements)
    links = [
        Edge(factor, DIRECTED, name, added_by=ADDED_BY, place=places[name])
        for name, factors in products.items()
        for factor in dict.fromkeys(factors)
    ]
    arrows = _arrows([*statements, *links])
    for name, factors in products.items():
        if looped := [factor for factor in factors if nx.has_path(arrows, name, factor)]:
            cause = f"{name} affects its factor {looped[0]}, and feedback through a product has no Gaussian likelihood"
            raise InputError(cause, f"Remove an edge on the way from {name} to {looped[0]}", places[name])
    moments = {line for line in statements if isinstance(line, Edge) and _is_about_moments(line, products, arrows)}
    kept: list[Statement] = []
    for line in statements:
        if isinstance(line, syntax.AppliedDefaults):
            kept.append(replace(line, added=tuple(e for e in line.added if products.keys().isdisjoint(_ends(e)))))
        elif line not in moments:
            kept.append(line)
    return [*kept, *links]


def through_factors(statements: list[Statement], products: Products) -> list[Statement]:
    """The graph of what depends on what: in place of a product's edges, free ones from each of its factors."""
    edges = [line for line in statements if isinstance(line, Edge) and line.arrow == DIRECTED and line.value != 0]
    pairs = dict.fromkeys((factor, edge.target) for edge in edges for factor in products.get(edge.source, ()))
    kept: list[Statement] = []
    for line in link_factors(statements, products):
        if isinstance(line, syntax.Variables):
            kept.append(replace(line, names=tuple(name for name in line.names if name not in products)))
        elif not isinstance(line, Edge) or not (
            products.keys() & _ends(line) or (line.arrow == DIRECTED and _ends(line) in pairs)
        ):
            kept.append(line)
    return [*kept, *(Edge(factor, DIRECTED, child) for factor, child in pairs)]


def _ends(edge: Edge) -> tuple[str, str]:
    return edge.source, edge.target


def _is_about_moments(edge: Edge, products: Products, arrows: nx.DiGraph) -> bool:
    """Whether a line frees a product's moments, or joins it to a factor. Any other claim about it is refused."""
    names = [name for name in (_ends(edge) if edge.arrow == BIDIRECTED else [edge.target]) if name in products]
    if not names or edge.added_by:
        return bool(names)
    is_parent = edge.arrow == DIRECTED and edge.source not in (INTERCEPT, *products[names[0]])
    is_confounded = edge.is_covariance and not nx.descendants(arrows, names[0]).isdisjoint(_ends(edge))
    if is_parent or is_confounded or edge.label or edge.value is not None:
        cause = f"the model has {edge.name}, but {names[0]} is a product, and its factors alone decide it"
        raise InputError(cause, "Remove this line, or say it of a factor", edge.place)
    return True


def _arrows(statements: Iterable[Statement]) -> nx.DiGraph:
    edges = (line for line in statements if isinstance(line, Edge) and line.arrow == DIRECTED)
    return nx.DiGraph(_ends(edge) for edge in edges if edge.source != INTERCEPT)


def join_lone_factors(statements: list[Statement], free: Sequence[str]) -> list[Statement]:
    """lavaan's defaults do not see a covariate that stands only in a product. It correlates as the other `free` do."""
    if not any(isinstance(line, syntax.AppliedDefaults) for line in statements):
        return statements
    edges = [line for line in statements if isinstance(line, Edge)]
    lone = set(free) - {name for edge in edges if edge.added_by != ADDED_BY for name in _ends(edge)}
    apart = [set(line.names) for line in statements if isinstance(line, syntax.Independent)]
    pairs = [pair for pair in combinations(free, 2) if lone.intersection(pair)] if lone else []
    pairs = [pair for pair in pairs if not any(names.issuperset(pair) for names in apart)]
    return [*statements, *(Edge(one, BIDIRECTED, other, added_by="fixed.x") for one, other in pairs)]


def check_continuous(statements: list[Statement], products: Products, ordinal: Collection[str]) -> None:
    for name, factors in products.items():
        if factor := next((factor for factor in (name, *factors) if factor in ordinal), None):
            kind = "ranked" if factor in syntax.ranked_names(statements) else "ordinal"
            cause = f"{name} is a product with the {kind} {factor}, whose latent response is not observed"
            remedy = f"Do not list {factor} as {kind}: its numbers, or a dummy for each of its texts, are then used"
            raise InputError(cause, remedy, mentioned_names(statements)[name])


def main_effect_warnings(statements: list[Statement], products: Products) -> Iterator[str]:
    """A factor's origin changes the model, unless the product of the other factors is a parent too."""
    if not products:
        return
    arrows = _arrows(statements)
    for name, factors in products.items():
        for child in arrows.succ[name]:
            terms = [sorted(products.get(parent, [parent])) for parent in arrows.pred[child]]
            others = {factor: factors[:k] + factors[k + 1 :] for k, factor in enumerate(factors)}
            if lacking := {factor: ":".join(rest) for factor, rest in others.items() if sorted(rest) not in terms}:
                yield (
                    f"{child} has the parent {name} but not {listing(lacking.values())}, so the fit depends on the "
                    f"origin or reference level of {listing(lacking)}. Unless that is meant, add what it lacks."
                )


def auxiliary_edges(statements: list[Statement], products: Products, continuous: Sequence[str]) -> list[Edge]:
    """The edges into the products from the `continuous` columns. With fewer ancestors, a product comes earlier."""
    if not products:
        return []
    arrows, edges = _arrows(statements), []
    before = {name for name in arrows if not arrows.pred[name]}
    for name in sorted(products, key=lambda name: (len(nx.ancestors(arrows, name)), sorted(products[name]))):
        before |= nx.ancestors(arrows, name)
        edges += [Edge(parent, DIRECTED, name, added_by=ADDED_BY) for parent in continuous if parent in before]
        before.add(name)
    return edges


def causal_graph(directed: nx.DiGraph, products: Products) -> nx.DiGraph:
    """The directed edges, with only its factors as a product's parents."""
    graph = directed.copy()
    graph.remove_edges_from([edge for edge in directed.in_edges(products) if edge[0] not in products[edge[1]]])
    return graph
