"""The Markov chain of a mixed graph model: its moves and its warm-up."""
