"""One group measured several times: the same latent and indicators stand under other names at each occasion."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

from dmgpy.data import Data
from dmgpy.errors import InputError, listing
from dmgpy.mixed.model.matching import specify
from dmgpy.mixed.model.multiblock.equality import OF_EQUALITY, Equality, apply_equality
from dmgpy.mixed.model.roles import loadings_of
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.model.statements import Model
from dmgpy.spelling import respelling
from dmgpy.syntax.statements import BIDIRECTED, Edge


def specify_occasions(
    model: Model, data: Data | None, ignore: str | Sequence[str] | None, equality: Equality
) -> Specification:
    """An indicator's errors covary over the occasions, unless a line says what their covariance is."""
    alone = model.with_statements(line for line in model.statements if not isinstance(line, OF_EQUALITY))
    written = specify(alone, data, ignore)
    counterparts = _counterparts(written, model.occasions)
    stated = {frozenset((s.source, s.target)) for s in alone.statements if isinstance(s, Edge) and s.is_covariance}
    for names in counterparts.values():
        with_errors = [name for name in names if name in written.observed and written.variance(name).value != 0]
        pairs = (pair for pair in combinations(with_errors, 2) if frozenset(pair) not in stated)
        alone.statements += [Edge(one, BIDIRECTED, other) for one, other in pairs]
    specification = replace(specify(alone, data, ignore), counterparts=counterparts)
    specification.statements += [line for line in model.statements if isinstance(line, OF_EQUALITY)]
    apply_equality(specification, equality)
    return specification


def _counterparts(specification: Specification, occasions: list[list[str]]) -> dict[str, list[str]]:
    """The latents, and their indicators in the order in which each lists them, by their names at the first occasion."""
    loadings, sets = loadings_of(specification), []
    for latents in occasions:
        for name in latents:
            if name not in specification.latent:
                remedy = respelling(name, specification.latent, f"The latents are {listing(specification.latent)}")
                raise InputError(f"{name} is given as an occasion, but is no latent of the model", remedy)
        indicators = [[p.target for p in specification.loadings(name) if p in loadings] for name in latents]
        if len(set(map(len, indicators))) > 1:
            counts = listing(f"{name} has {len(names)}" for name, names in zip(latents, indicators, strict=True))
            remedy = "List the same indicators, in the same order, at every occasion"
            raise InputError(f"the occasions differ in their numbers of indicators: {counts}", remedy)
        sets += [tuple(latents), *zip(*indicators, strict=True)]
    seen: set[str] = set()
    for names in dict.fromkeys(sets):
        for name in names:
            if name in seen:
                remedy = "Give each occasion its own latent and columns, and list the indicators in one order"
                raise InputError(f"{name} stands for two indicators or occasions", remedy)
            seen.add(name)
        if len({name in specification.ordinal for name in names}) > 1:
            raise InputError(f"only some of {listing(names)} are ordinal", "List all of them as ordinal, or none")
    return {names[0]: list(names) for names in sets}
