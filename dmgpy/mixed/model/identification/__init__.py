"""Which parameters the data can determine: the rank of the moments' Jacobian, in exact arithmetic."""
