"""Data augmentation: the table that a chain completes, and rows that are completed outside a chain."""
