"""The built-in plugins. They use only what `daemon_eval` offers to any other plugin."""
