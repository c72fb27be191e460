"""The models of the ladder.

Ordinal items are identified as Wu and Estabrook (2016) show. Equal thresholds give an item's latent response one scale,
so its intercept and error variance are then free after the first group, until the scalar and the strict step fix them
again. Two thresholds only suffice for that, so they cannot be tested; and with one, the error variance stays at 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dmgpy.errors import InputError, listing
from dmgpy.mixed.model.multiblock.groups import Samples, column_line
from dmgpy.mixed.model.roles import loadings_of
from dmgpy.mixed.model.statements import Model
from dmgpy.mixed.problem import Problem, build_problem
from dmgpy.syntax import statements as syntax
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED, INTERCEPT, Edge, Group, Statement


@dataclass(frozen=True)
class Step:
    """`adds` is the kind of parameter that it is the first to make `equal`."""

    name: str
    adds: str
    equal: tuple[str, ...]
    free: tuple[syntax.Free, ...]


class Steps:
    """The `ladder` for a model and its data. `free` has the model's lines of that name."""

    def __init__(self, model: Model, data: Samples, ignore: str | Sequence[str] | None) -> None:
        if not (column_line(model.statements, Group) or model.occasions or isinstance(data, dict)):
            remedy = "Name their column with --group, or one construct's latents with --occasions F1,F2,F3"
            raise InputError("there are no groups or occasions to compare", remedy)
        self._model, self._data, self._ignore = model, data, ignore
        self.free = tuple(line for line in model.statements if isinstance(line, syntax.Free))
        self.warnings: list[str] = []
        if any(isinstance(line, syntax.Equal | syntax.Wiggle) for line in model.statements):
            self.warnings.append("The model's `equal` and `wiggle` are set aside: each step has its own.")
        kept = (s for s in model.statements if not isinstance(s, syntax.Equal | syntax.Wiggle | syntax.Free))
        self._lines: list[Statement] = list(kept)

        probe = self.problem(Step("", "", ("thresholds", "loadings"), self.free))
        specification = probe.specification
        if not any(names[0] in specification.latent for names in specification.counterparts.values()):
            remedy = "To compare regressions across groups, use `dmgpy compare` with and without --equal regressions"
            raise InputError("the model has no latent, so it has no measurement to compare", remedy)
        name, by_item = specification.written_name, specification.threshold_order.by_variable
        items = [item for names in specification.counterparts.values() for item in names if item in by_item]
        self._lines += dict.fromkeys(
            Edge(name(item), BIDIRECTED, name(item), value=1.0) for item in items if len(by_item[item]) == 1
        )
        locations = tuple(dict.fromkeys(syntax.Free(INTERCEPT, DIRECTED, name(item)) for item in items))
        self._by_name = {
            p.written_name: syntax.Free(name(p.source), p.arrow, name(p.target)) for p in specification.parameters
        }

        tied = ("thresholds",) if items else ()
        self.ladder = [Step("configural", "", tied, (*self.free, *locations))]
        if any(len(by_item[item]) > 2 for item in items):
            self._test_thresholds()
        self.ladder.append(Step("metric", "loadings", (*tied, "loadings"), (*self.free, *locations)))
        if not probe.unobserved:
            scalar = Step("scalar", "intercepts", (*tied, "loadings", "intercepts"), self.free)
            self.ladder.append(scalar)
            if len(items) < len(specification.observed) or any(len(by_item[item]) > 1 for item in items):
                self.ladder.append(Step("strict", "residuals", (*scalar.equal, "residuals"), self.free))
        self._warn_of_labels()

    def _warn_of_labels(self) -> None:
        specification = self.problem(self.ladder[0]).specification
        labels = {line.label for line in self._lines if isinstance(line, Edge) and line.label}
        loadings = loadings_of(specification)
        indicators = {loading.target for loading in loadings}
        tied = [
            first.written_name
            for first, *others in specification.corresponding()
            if first in loadings or (first.target in indicators and first.kind != "coefficient")
            if first.label in labels and any(other.label == first.label for other in others)
        ]
        if tied:
            self.warnings.append(
                f"The model's labels make {listing(tied)} equal at every step, so that is assumed and not tested. To "
                "test it, remove the labels."
            )

    def _test_thresholds(self) -> None:
        """Put a step with free thresholds first, unless a group lacks a level."""
        configural = Step("configural", "", (), self.free)
        self.ladder = [replace(self.ladder[0], name="thresholds", adds="thresholds")]
        try:
            self.problem(configural)
        except InputError as error:
            self.warnings.append(f"The thresholds are taken to be equal, and are not tested, since {error.cause}.")
        else:
            self.ladder.insert(0, configural)

    def freeing(self, step: Step, names: list[str]) -> Step:
        """The step, less the parameters with these written names."""
        if not names:
            return step
        return replace(step, name=f"partial {step.name}", free=(*step.free, *(self._by_name[name] for name in names)))

    def problem(self, step: Step) -> Problem:
        model = self._model.with_statements([*self._lines, syntax.Equal(step.equal), *step.free])
        return build_problem(model, self._data, self._ignore)
