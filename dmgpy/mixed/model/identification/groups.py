"""Identification in many groups, at the cost of a few."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from dmgpy.mixed.model.identification.rank import Identification, identify
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.specification import Specification


def identify_groups(specification: Specification, samples: Sequence[Moments] = ()) -> Identification:
    """`identify`, where parameters that wiggle count as equal.

    Groups are alike if they have the same parameters, fixed values, ties and pairs of columns seen together. If a model
    with one group of each likeness is identified, so is each in which another stands in for one, and so is the whole.
    """
    if specification.approximate_ties:
        exact = specification.with_exact_ties()
        found = identify_groups(exact, samples)
        original = dict(zip(exact.parameters, specification.parameters, strict=True))
        return replace(found, unseen_move={original[parameter]: move for parameter, move in found.unseen_move.items()})
    if not specification.group:
        return identify(specification, samples)
    blocks = specification.blocks
    in_blocks = Counter(label for label, _ in {(p.label, p.block) for p in specification.parameters})
    chosen: dict[object, int] = {}
    for k, block in enumerate(blocks):
        parameters = block.parameters
        local = {p.label: p.written_name for p in parameters if p.label and in_blocks[p.label] == 1}
        pattern = tuple((p.written_name, p.value, local.get(p.label or "", p.label)) for p in parameters)
        chosen.setdefault((pattern, samples[k].together.tobytes() if samples else None), k)
    if len(chosen) == len(blocks):
        return identify(specification, samples)
    few = _subset(specification, {blocks[k].name for k in chosen.values()})
    found = identify(few, [samples[k] for k in chosen.values()] if samples else ())
    return identify(specification, samples, full_rank=found.rank is not None and not found.nullity)


def _subset(specification: Specification, groups: set[str]) -> Specification:
    def kept(names: list[str]) -> list[str]:
        return [name for name in names if specification.block_of(name) in groups]

    return replace(
        specification,
        graph=specification.graph.subgraph(kept(specification.variables)),
        observed=kept(specification.observed),
        latent=kept(specification.latent),
        ordinal={name: specification.ordinal[name] for name in kept(list(specification.ordinal))},
        definitions=[],
        parameters=[parameter for parameter in specification.parameters if parameter.block in groups],
    )
