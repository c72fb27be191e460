"""The compiled loops of mixed graph models, and the arrays that they work on."""
