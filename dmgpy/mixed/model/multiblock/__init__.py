"""Models of several groups, occasions or levels: the table of each part, and the ties that join them."""
