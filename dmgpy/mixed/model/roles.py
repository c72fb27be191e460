"""What each parameter is to a user: a loading or a regression, and lavaan's word for its class."""

from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.specification import Specification
from dmgpy.syntax.statements import Edge

_OF_LATENTS = {"intercept": "means", "variance": "lv.variances", "covariance": "lv.covariances"}
_OF_COLUMNS = {"intercept": "intercepts", "variance": "residuals", "covariance": "residual.covariances"}


def loadings_of(specification: Specification) -> set[Parameter]:
    """What lavaan syntax writes with `=~`, or in a graph the `loadings_by_shape`."""
    if specification.defaults is None:
        return loadings_by_shape(specification)
    name, lines = specification.written_name, specification.statements
    regressions = {(line.source, line.target) for line in lines if isinstance(line, Edge) and line.is_regression}
    edges = (edge for latent in specification.latent for edge in specification.loadings(latent))
    return {edge for edge in edges if (name(edge.source), name(edge.target)) not in regressions}


def loadings_by_shape(specification: Specification) -> set[Parameter]:
    """Each latent's edges to columns or, if it has none, to latents."""
    latent, found = set(specification.latent), set()
    for edges in map(specification.loadings, specification.latent):
        found.update([edge for edge in edges if edge.target not in latent] or edges)
    return found


def parameter_classes(specification: Specification) -> dict[Parameter, str]:
    """The word of `equal` for each parameter. Thresholds, products' equations and covariates' moments have none."""
    loadings, latent = loadings_of(specification), set(specification.latent)
    classes = {}
    for parameter in specification.parameters:
        if parameter.kind == "threshold" or parameter.target in specification.products:
            continue
        variables = [parameter.target] if parameter.kind == "intercept" else [parameter.source, parameter.target]
        if parameter.kind == "coefficient":
            classes[parameter] = "loadings" if parameter in loadings else "regressions"
        elif latent.issuperset(variables):
            classes[parameter] = _OF_LATENTS[parameter.kind]
        elif not specification.exogenous.issuperset(variables):
            classes[parameter] = _OF_COLUMNS[parameter.kind]
    return classes
