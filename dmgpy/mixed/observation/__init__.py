"""How a block's rows are observed: complete, with missing values, ordinal, or as a covariance matrix."""
