"""Models with products of columns, and rows that lack a factor of one."""
