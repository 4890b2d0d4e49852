"""The built-in backends run a model locally, or on a server."""
