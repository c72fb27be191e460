"""Latents and missing values given a row, with or without an intervention; and new rows."""
