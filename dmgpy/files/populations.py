"""For a study of power: a domain's model, the population to simulate from, and the prefix of the outputs."""

from pathlib import Path

from dmgpy.files.domain import Domain
from dmgpy.files.options import Options
from dmgpy.files.runs import domain_of, restore_posterior
from dmgpy.files.saved import find_run
from dmgpy.files.text import read_text
from dmgpy.mixed.model.multiblock.groups import specify_model
from dmgpy.mixed.model.statements import Model
from dmgpy.mixed.power.population import Population, posterior_population, read_population, truth_defaults
from dmgpy.syntax.statements import Latents
from dmgpy.syntax.texts import is_lavaan, parse_model_text


def from_truth_file(domain: Path, options: Options, truth: Path) -> tuple[Model, Population, Path]:
    """If the domain has data, they say which of the model's names are latent, and nothing more."""
    files = Domain.find(domain, options)
    model, text = files.read_model(), read_text(truth)
    if (data := files.read_any_data()) is not None:
        specification = specify_model(model, data, options.ignore)
        model.statements.append(Latents(tuple(dict.fromkeys(map(specification.written_name, specification.latent)))))
    lavaan = truth.suffix.lower() == ".lav" or is_lavaan(text)
    statements = parse_model_text(text, str(truth), truth_defaults(model), lavaan=lavaan)
    return model, read_population(statements, str(truth), model), files.prefix


def from_finished_run(domain: Path, options: Options) -> tuple[Model, Population, Path]:
    run = find_run(domain, options)
    return domain_of(run).read_model(), posterior_population(restore_posterior(run)), run.prefix
