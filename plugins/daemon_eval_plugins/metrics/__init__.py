"""The built-in metrics are plugins, and use only the public API."""
