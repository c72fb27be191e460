"""Measurement invariance across groups or occasions."""
