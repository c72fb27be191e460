"""Structure learning: which graph the data support, and how sure each edge is."""

from dmgpy.learning.results import LearnedGraph
from dmgpy.learning.structure import learn

__all__ = ["LearnedGraph", "learn"]
