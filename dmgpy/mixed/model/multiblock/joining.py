"""Models side by side, as the blocks of one."""

from collections.abc import Mapping
from dataclasses import replace

from dmgpy.graphs.mixed import MixedGraph
from dmgpy.mixed.model.parameters import Parameter, in_block
from dmgpy.mixed.model.specification import Specification


def join_blocks(parts: Mapping[str, Specification]) -> Specification:
    """The variables and parameters of all the parts, with each variable called `X @ block`. The rest is the first's."""

    def source(parameter: Parameter, block: str) -> str:
        is_variable = parameter.kind not in ("intercept", "threshold")
        return in_block(parameter.source, block) if is_variable else parameter.source

    first = next(iter(parts.values()))
    observed, latent, numbering = [], [], []
    directed, bidirected, parameters, scale_entries = [], [], [], []
    for block, part in parts.items():
        observed += [in_block(name, block) for name in part.observed]
        latent += [in_block(name, block) for name in part.latent]
        numbering += [in_block(name, block) for name in part.numbering]
        directed += [(in_block(a, block), in_block(b, block)) for a, b in part.graph.directed.edges]
        bidirected += [(in_block(a, block), in_block(b, block)) for a, b in part.graph.bidirected.edges]
        parameters += [
            replace(p, source=source(p, block), target=in_block(p.target, block), block=block) for p in part.parameters
        ]
        scale_entries += [
            replace(entry, source=in_block(entry.source, block), target=in_block(entry.target, block))
            for entry in part.scale_entries
        ]
    return replace(
        first,
        graph=MixedGraph([*observed, *latent], directed, bidirected),
        observed=observed,
        latent=latent,
        numbering=numbering,
        ordinal={in_block(name, block): first.ordinal[name] for block in parts for name in first.ordinal},
        scale_entries=scale_entries,
        parameters=parameters,
    )
