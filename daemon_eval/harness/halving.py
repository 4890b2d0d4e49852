"""Successive halving tries a grid's settings on a few prompts, and only the better on more.

A budget is a number of texts. It is spread evenly over the rounds, and each round doubles the
prompts. See Jamieson and Talwalkar (2016).
"""

from collections.abc import Sequence

_MOST_ROUNDS = 4
_FEWEST_PROMPTS = 16
_SHARE_OF_GRID = 0.3
_SETTINGS_IN_FULL = 4  # The smallest budget can try this many settings on every prompt.


def round_sizes(prompts: int) -> list[int]:
    """Return the number of prompts that the remaining settings have had after each round."""
    halved = (prompts >> times for times in range(_MOST_ROUNDS - 1, 0, -1))
    return [*(size for size in halved if size >= _FEWEST_PROMPTS), prompts]


def budget(settings: int, prompts: int) -> int:
    """Return the number of texts that may be spent on a grid of this many settings."""
    sizes = round_sizes(prompts)
    first_two = settings * sizes[min(1, len(sizes) - 1)]
    return max(int(_SHARE_OF_GRID * settings * prompts), _SETTINGS_IN_FULL * prompts, first_two)


def affordable(left: int, sizes: Sequence[int]) -> int:
    """Return how many settings can go on, after the first of the rounds of these sizes."""
    step, to_the_end = sizes[1] - sizes[0], sizes[-1] - sizes[0]
    even_share = left // (len(sizes) - 1) // step
    leaving_enough_for_two = 2 + (left - 2 * to_the_end) // step
    return max(2, left // to_the_end, min(even_share, leaving_enough_for_two))
