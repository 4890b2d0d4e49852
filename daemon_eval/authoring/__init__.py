"""Tools for those who write plugins."""
