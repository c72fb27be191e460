"""Domains, tables, logs and JSON: the only code that touches the disk."""
