"""A mixed graph model as its user wrote it, before it meets any data."""

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, Self, TypeAlias

from numpy.typing import ArrayLike

from dmgpy.data import expand_columns
from dmgpy.errors import InputError
from dmgpy.graphs.inputs import GraphLike, as_statements, as_text
from dmgpy.graphs.variables import mentioned_names
from dmgpy.mixed.model.arrays import array_statements
from dmgpy.mixed.model.covariates import exogenous_predictors
from dmgpy.syntax import statements as syntax
from dmgpy.syntax.defaults import DefaultsOptions
from dmgpy.syntax.groups import parse_equal, parse_free
from dmgpy.syntax.statements import Edge, Statement
from dmgpy.syntax.texts import parse_model_text, parse_priors_text

Names: TypeAlias = str | Sequence[str] | None


class Model:
    """A structural equation model and its priors.

    Parameters
    ----------
    graph : str, list of str, or networkx graph
        The text or the lines of a `.graph` file, of lavaan syntax or of a Tetrad graph; or a networkx DiGraph (directed
        edges) or Graph (bi-directed edges).
    priors : str or list of str, optional
        The text or the lines of a `.priors` file.
    ordinal : str or list of str, optional
        The binary or ordered columns: a list, "Q1,Q2" or a range such as "Q1:Q9"; or "all", for each of the model's
        columns but the exogenous predictors.
    ranks : str or list of str, optional
        The columns of which only the order counts, as in a Gaussian copula: named as for `ordinal`; or "all", for each
        numeric column of the model that is not ordinal. As for `ordinal`, a binary predictor is used as observed.
    std_lv : bool, default False
        Fix the latents' variances at 1, in place of their markers' loadings.
    defaults : str, optional
        The lavaan function whose defaults complete the model: "sem", "cfa", "growth" or "lavaan", then any switches,
        as in "lavaan,auto.var,int.ov.free". Without it, lavaan syntax gets those of "sem", and a graph gets none.
    orthogonal : bool, default False
        Leave exogenous latents uncorrelated.
    group : str, optional
        The column whose values divide the rows into groups, which are in order of first appearance.
    cluster : str, optional
        The column whose values mark rows that may depend on each other, such as a school's. Intervals and tests then
        allow for that.
    weights : str, optional
        The column of sampling weights, on any scale. The estimates are then of the population that the weights
        describe, and intervals and tests allow for them.
    occasions : str or list of str, optional
        In place of groups: the latents that are one construct at successive occasions, as in "F1,F2,F3"; a list has
        such a text for each construct. Their indicators correspond in order, and each one's errors covary over time.
    equal : str or list of str, optional
        What is equal across the groups or occasions, as in lavaan's `group.equal`: "loadings", "intercepts",
        "thresholds", "means", "regressions", "residuals", "residual.covariances", "lv.variances" or "lv.covariances".
    free : str or list of str, optional
        The parameters that `equal` leaves out, in either syntax: "x3 ~ 1" or "visual -> x2".
    wiggle : float, optional
        Let what `equal` names differ between two groups, with this prior standard deviation in standard units.
    scales, centres : dict of str to float, optional
        Variables' scales and centres for the default prior, which otherwise takes them from the data.

    Raises
    ------
    InputError
        If a text cannot be read, or if `defaults` is not given for one that reads as written for `growth()` or
        `lavaan()`.
    """

    def __init__(
        self,
        graph: GraphLike,
        priors: str | Sequence[str] = "",
        *,
        ordinal: str | Sequence[str] | None = None,
        ranks: str | Sequence[str] | None = None,
        std_lv: bool = False,
        defaults: str | None = None,
        orthogonal: bool = False,
        group: str | None = None,
        cluster: str | None = None,
        weights: str | None = None,
        occasions: Names = None,
        equal: Names = None,
        free: Names = None,
        wiggle: float | None = None,
        scales: Mapping[str, float] | None = None,
        centres: Mapping[str, float] | None = None,
    ) -> None:
        if ordinal is not None and not isinstance(ordinal, Iterable):
            raise InputError(f"`ordinal` is {ordinal!r}", 'Name the columns, as in ["Q1", "Q2"], "Q1:Q9" or "all"')
        if ranks is not None and not isinstance(ranks, Iterable):
            raise InputError(f"`ranks` is {ranks!r}", 'Name the columns, as in ["A", "B"], "A:E" or "all"')
        self.defaults = DefaultsOptions(defaults, orthogonal, std_lv)
        self.statements: list[Statement] = as_statements(graph, self.defaults)
        if priors:
            self.statements += parse_priors_text(as_text(priors, "priors"), "priors")
        self.statements = with_group_options(self.statements, group, cluster, weights, equal, free, wiggle)
        self.occasions = occasion_names(occasions)
        self.ordinal, self.ranks = ordinal, ranks
        if ranks is None and syntax.Ranks(("all",)) in self.statements:
            self.ranks = "all"
        if self.ranks is not None:
            self.statements = [line for line in self.statements if not isinstance(line, syntax.Ranks)]
        self.scales, self.centres = _numbers_by_name("scales", scales), _numbers_by_name("centres", centres)
        self.numbering: list[str] | None = None
        """The variables in the order of their numbers in a log, where that is not the usual one."""
        self.legacy = False
        """Whether to match the model to the data as for a saved run of format 1: "every numeric column" includes ids
        and holds for lavaan syntax too, a binary predictor stays ordinal, and no label or comment is questioned."""

    def with_statements(self, statements: Iterable[Statement]) -> Self:
        """A copy that has these in place of its statements, and the same options."""
        model = copy.copy(self)
        model.statements = list(statements)
        return model

    @property
    def is_all_ordinal(self) -> bool:
        return isinstance(self.ordinal, str) and self.ordinal.strip() == "all" and not self.legacy

    def ordinal_columns(self, columns: Sequence[str]) -> list[str]:
        """Those of a table's columns that `ordinal` stands for."""
        if not self.is_all_ordinal:
            return expand_columns(self.ordinal, columns)
        if "all" in columns:
            cause = "the ordinal columns are given as `all`, which is also the name of a column"
            raise InputError(cause, "For that column write the range all:all, and for every item give their names")
        named = mentioned_names(self.statements).keys() - exogenous_predictors(self.statements)
        ranked = [] if self.is_all_ranked else expand_columns(self.ranks, columns)
        ranked += expand_columns(syntax.ranked_names(self.statements), columns)
        return [name for name in columns if name in named and name not in ranked]

    @property
    def is_all_ranked(self) -> bool:
        return isinstance(self.ranks, str) and self.ranks.strip() == "all"

    @classmethod
    def from_lavaan(
        cls,
        text: str | Sequence[str],
        priors: str | Sequence[str] = "",
        *,
        ordinal: str | Sequence[str] | None = None,
        ranks: str | Sequence[str] | None = None,
        std_lv: bool = False,
        defaults: str | None = None,
        orthogonal: bool = False,
        group: str | None = None,
        cluster: str | None = None,
        weights: str | None = None,
        occasions: Names = None,
        equal: Names = None,
        free: Names = None,
        wiggle: float | None = None,
    ) -> Self:
        """A model in lavaan's syntax.

        Parameters
        ----------
        text : str or list of str
            The model's formulas, and any keyword lines such as `ordinal Q1 Q2` or `defaults growth`.
        priors, ordinal, ranks, std_lv, defaults, orthogonal, group, cluster, weights, occasions, equal, free, wiggle
            As for `Model`.

        Returns
        -------
        Model
        """
        options = DefaultsOptions(defaults, orthogonal, std_lv)
        statements = parse_model_text(as_text(text, "model"), "model", options, lavaan=True)
        statements = with_group_options(statements, group, cluster, weights, equal, free, wiggle)
        return cls(statements, priors, ordinal=ordinal, ranks=ranks, std_lv=std_lv, occasions=occasions)

    @classmethod
    def from_arrays(
        cls,
        names: Sequence[str],
        directed: ArrayLike | None = None,
        bidirected: ArrayLike | None = None,
        islatent: ArrayLike | None = None,
        prior_V: ArrayLike | None = None,
        df: float = 1,
        prior_mean: ArrayLike | None = None,
        prior_var: ArrayLike | None = None,
        fixed: ArrayLike | None = None,
    ) -> Self:
        """A model from the arguments of dmgBayes's R call, under its prior.

        Parameters
        ----------
        names : list of str
            The variables, latents included, which this numbers from 1.
        directed : array of shape (edges, 2), optional
            A row [child, parent] for each directed edge.
        bidirected : array of shape (edges, 2), optional
            A row for each bi-directed edge.
        islatent : array of shape (variables,), optional
            1 for a latent and 0 for a column. By default all are columns.
        prior_V : array of shape (variables, variables), optional
            The scale matrix U of the error covariances' prior. By default the identity.
        df : float, default 1
            That prior's degrees of freedom.
        prior_mean, prior_var, fixed : arrays of shape (directed edges + variables,), optional
            The coefficients' prior means and variances, and whether each is fixed at its mean: by default 0, 1 and
            false. They run over the children in order: each one's parents by number, and then its intercept.

        Returns
        -------
        Model
        """
        model = cls(array_statements(names, directed, bidirected, islatent, prior_V, df, prior_mean, prior_var, fixed))
        model.numbering = list(names)
        return model

    def __repr__(self) -> str:
        return f"<dmgpy.Model with {sum(isinstance(line, Edge) for line in self.statements)} edges>"


def parse_model(
    text: str,
    source: str,
    priors: Iterable[Statement] = (),
    *,
    std_lv: bool = False,
    defaults: str | None = None,
    orthogonal: bool = False,
    legacy: bool = False,
    **others: Any,
) -> Model:
    """The model in the text of the file `source`, which is lavaan syntax if its name ends in .lav.

    The options are those of `Model`. `legacy` is for saved runs of format 1: it sets `Model.legacy`, and gives lavaan
    syntax the defaults of `sem` whatever it looks like.
    """
    lavaan = source.lower().endswith(".lav")
    options = DefaultsOptions("sem" if legacy and lavaan else defaults, orthogonal, std_lv)
    statements = [*parse_model_text(text, source, options, lavaan=lavaan), *priors]
    model = Model(statements, std_lv=std_lv, defaults=defaults, orthogonal=orthogonal, **others)
    model.legacy = legacy
    return model


def with_group_options(
    statements: list[Statement],
    group: str | None = None,
    cluster: str | None = None,
    weights: str | None = None,
    equal: Names = None,
    free: Names = None,
    wiggle: float | None = None,
) -> list[Statement]:
    """Each option that is given takes the place of the lines of its name."""
    lines: list[Statement] = []
    for kind, column in {syntax.Group: group, syntax.Cluster: cluster, syntax.Weights: weights}.items():
        if isinstance(column, str):
            lines.append(kind(column))
        elif column is not None:
            raise InputError(f"`{kind.__name__.lower()}` is {column!r:.70}", "Give the name of a column of the table")
    lines += map(parse_equal, _texts("equal", equal))
    lines += (line for text in _texts("free", free) for line in parse_free(text))
    if wiggle is not None:
        if isinstance(wiggle, bool) or not (isinstance(wiggle, Real) and 0 < float(wiggle) < math.inf):
            raise InputError(f"`wiggle` is {wiggle!r:.70}", "Give a positive standard deviation, such as 0.1")
        lines.append(syntax.Wiggle(float(wiggle)))
    replaced = {type(line) for line in lines}
    return [*(line for line in statements if type(line) not in replaced), *lines]


def _texts(name: str, given: Names) -> list[str]:
    if given is None:
        return []
    texts = list(given) if isinstance(given, list | tuple | set) else [given]
    if wrong := [text for text in texts if not isinstance(text, str)]:
        raise InputError(f"`{name}` has {wrong[0]!r:.70}", "Give text, or a list of texts")
    return [str(text) for text in texts]


def occasion_names(occasions: Names) -> list[list[str]]:
    """Each construct's latents. A list of single names is one construct's."""
    constructs = [[name.strip() for name in text.split(",")] for text in _texts("occasions", occasions)]
    if len(constructs) > 1 and all(len(names) == 1 for names in constructs):
        return [[name for (name,) in constructs]]
    if lone := [names[0] for names in constructs if len(names) == 1]:
        raise InputError(f"{lone[0]} is only one occasion", 'Give one construct\'s latents together, as in "F1,F2,F3"')
    return constructs


def _numbers_by_name(name: str, given: Mapping[str, float] | None) -> dict[str, float]:
    if given is None:
        return {}
    if not hasattr(given, "keys") or not all(isinstance(number, Real) for number in dict(given).values()):
        raise InputError(f"`{name}` is not a dict of numbers", 'Give them by variable, as in {"x1": 2.5}')
    return dict(given)
