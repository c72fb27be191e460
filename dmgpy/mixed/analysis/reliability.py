"""The reliability of the sum of each latent's items, and the average variance that the latent extracts from them.

With C the covariance that some latents give the items, and Sigma their implied covariance, omega is 1'C1 / 1'Sigma1
(McDonald's). An ordinal item is scored 0, 1, 2 and so on, and both matrices are then those of the scores (Green and
Yang's).

For omega C is from all the items' latents, and for hierarchical omega from this latent alone. A latent's items are its
childless observed children, less those that a lavaan text regresses on it; one with none takes those of the factors
that measure it. Growth factors and latents with one item are left out.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.roles import loadings_of
from dmgpy.mixed.model.specification import Specification

MEASURES = {"omega": "omega", "omega_hierarchical": "hierarchical omega", "ave": "AVE"}
MOST_TERMS = 200
OPPOSED = -0.3
"""An item runs against the rest if its standardised loading, with the sign that most have as positive, is lower."""


@dataclass(frozen=True)
class Scale:
    """A latent, its `items`, and by draw each of the `MEASURES`. Items that load against most of them are `opposed`."""

    latent: str
    items: list[str]
    measures: dict[str, np.ndarray]
    opposed: list[str]


def work_per_draw(specification: Specification) -> float:
    """A covariance matrix for each latent, and the terms of each threshold's series."""
    matrices = sum(len(block.latent) * block.equations.size**2 for block in specification.blocks)
    return matrices + MOST_TERMS * len(specification.of_kind("threshold"))


def scales(specification: Specification, values: np.ndarray) -> Iterator[Scale]:
    """Each latent that has two or more items, or else two or more factors that have: a second-order factor."""
    all_loadings = loadings_of(specification)
    for block in specification.blocks:
        measured = {
            name: [p.target for p in specification.loadings(name) if p.value != 0 and p in all_loadings]
            for name in block.latent
        }
        items = {
            name: [child for child in children if child not in measured and not block.graph.children(child)]
            for name, children in measured.items()
            if not _is_growth_factor(specification, block, name)
        }
        for name, columns in items.items():
            factors = [child for child in measured[name] if items.get(child)]
            if not columns and len(factors) > 1:
                columns = list(dict.fromkeys(item for factor in factors for item in items[factor]))
            if len(columns) > 1:
                is_ranked = np.isin(columns, specification.ranked)
                parts = [_measures(block, name, columns, is_ranked, batch) for batch in block.equations.batches(values)]
                *measures, loadings = (np.concatenate(part) for part in zip(*parts, strict=True))
                majority = np.where(np.sign(loadings).sum(axis=1, keepdims=True) >= 0, 1.0, -1.0)
                is_opposed = (majority * loadings).mean(axis=0) < OPPOSED
                opposed = [item for item, against in zip(columns, is_opposed, strict=True) if against]
                yield Scale(name, columns, dict(zip(MEASURES, measures, strict=True)), opposed)


def _is_growth_factor(specification: Specification, block: Block, name: str) -> bool:
    """Whether its loadings are all fixed, on variables that another latent has too."""
    loadings = specification.loadings(name)
    parents = {parent for loading in loadings for parent in block.graph.parents(loading.target)}
    return all(loading.value is not None for loading in loadings) and len(parents.intersection(block.latent)) > 1


def _measures(
    block: Block, latent: str, items: list[str], is_ranked: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, ...]:
    """By draw: omega, for all the items' latent parents; hierarchical omega, for this latent alone; its share of
    the items' summed variances, an ordinal one's taken as 1; and its standardised loadings. A ranked item counts as its
    normal score."""
    equations, index, p = block.equations, block.graph.index, len(block.observed)
    rows, k = np.array([index[item] for item in items]), index[latent]
    covariance, edges = equations.covariance(values), equations.coefficients
    sd = np.sqrt(covariance[:, rows, rows])
    direct = np.zeros((len(values), equations.size, equations.size - p))
    is_loading = edges.sources >= p
    direct[:, edges.targets[is_loading], edges.sources[is_loading] - p] = values[:, edges.columns[is_loading]]
    on_latents = direct[:, rows] / sd[:, :, None]
    if latent in block.graph.parents(items[0]):
        loadings = on_latents[:, :, k - p]
    else:
        loadings = np.einsum("dif,df->di", on_latents, direct[:, p:, k - p])
    loadings = loadings * np.sqrt(covariance[:, k, k, None].clip(0))

    cuts, mean = block.cuts(values), equations.mean(values)
    thresholds = {
        j: (cuts[row][:, 1:-1] - mean[:, [row]]) / sd[:, [j]] for j, row in enumerate(rows.tolist()) if row in cuts
    }
    score_sd = np.where(is_ranked, 1.0, sd)
    scores = _Scores(score_sd, thresholds)
    between = covariance[:, rows[:, None], rows] / sd[:, None] / sd[:, :, None] * (1 - np.eye(len(rows)))
    total = scores.summed_covariance(between) + scores.variances.sum(axis=1)
    omega = scores.summed_covariance(on_latents @ covariance[:, p:, p:] @ on_latents.mT) / total
    hierarchical = scores.summed_covariance(loadings[:, None] * loadings[:, :, None]) / total
    weights = np.where([row in cuts for row in rows.tolist()], 1.0, score_sd**2)
    return omega, hierarchical, np.average(loadings**2, axis=1, weights=weights), loadings


class _Scores:
    """The items' scores, as functions of standard normal variables. `thresholds` has the ordinal ones', by draw.

    Where two such variables correlate rho, the scores have the covariance sum_k a_k b_k rho^k (Mehler's formula), with
    a and b their coefficients on the orthonormal Hermite polynomials h_k. A continuous item has only a_1, its standard
    deviation. An ordinal one has a_k = sum_t phi(t) h_{k-1}(t) / sqrt(k) over its thresholds t.
    """

    def __init__(self, sd: np.ndarray, thresholds: dict[int, np.ndarray]) -> None:
        self.variances, self._coefficients = sd**2, np.zeros((MOST_TERMS if thresholds else 1, *sd.shape))
        self._coefficients[0] = sd
        for j, cuts in thresholds.items():
            below = ndtr(cuts)
            pairs = np.minimum(below[:, None], below[:, :, None]) - below[:, None] * below[:, :, None]
            self.variances[:, j] = pairs.sum(axis=(1, 2))
            last, term = np.zeros_like(cuts), np.exp(-(cuts**2) / 2) / np.sqrt(2 * np.pi)
            for k in range(1, MOST_TERMS + 1):
                self._coefficients[k - 1, :, j] = term.sum(axis=1) / np.sqrt(k)
                last, term = term, (cuts * term - np.sqrt(k - 1) * last) / np.sqrt(k)

    def summed_covariance(self, correlation: np.ndarray) -> np.ndarray:
        """By draw, the sum over all pairs of items."""
        total, power = np.zeros(len(correlation)), correlation
        for coefficients in self._coefficients:
            total += (coefficients[:, None] @ power @ coefficients[:, :, None])[:, 0, 0]
            power = power * correlation.clip(-1, 1)
            if np.abs(power).max() < 1e-5:
                break
        return total
