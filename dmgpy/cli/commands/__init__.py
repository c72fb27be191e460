"""One module a command. Each has `register(app)`, and imports the numeric stack only when its command runs."""
