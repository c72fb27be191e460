"""The log posterior density in unconstrained coordinates: its arrays, its metric and the search for its modes."""
