"""Intervals and significance tests over documents: arrays in, arrays out."""
