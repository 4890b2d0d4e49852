"""These intervals and significance tests work on arrays, and know nothing of a run."""
