"""The fixed split of a corpus into examples for fitting and examples for evaluation.

`partition` reads the corpus once, and deals its documents into two reservoirs of bounded size.
`draw` takes examples from a reservoir's documents in turn. `make_split` does both, keeps copies
of fitting text out of evaluation, and lets a side that is short borrow from the other.
"""

from daemon_eval.corpus.split.builder import DEFAULT_SIZE, FEWEST_EXAMPLES
from daemon_eval.corpus.split.splitting import Split, make_split, skipped_note

__all__ = ["DEFAULT_SIZE", "FEWEST_EXAMPLES", "Split", "make_split", "skipped_note"]
