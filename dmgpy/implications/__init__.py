"""What a model's graph implies, before any fit."""
