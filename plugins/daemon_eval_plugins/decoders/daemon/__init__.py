"""DAEMON: its two fits, its resampler, and the proposal that it adjusts."""
