"""Model and prior texts, to plain statements and back."""
