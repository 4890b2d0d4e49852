"""Prompts of similar length share a batch."""

from daemon_eval_plugins.backends.transformers.batching import shortest_first


def test_short_prompts_are_not_padded_to_a_very_long_one():
    lengths = [1000, 8, 12, 8, 9]
    assert shortest_first(lengths, 8, 256) == [[1, 3, 4, 2], [0]]
    assert shortest_first(lengths, 3, 256) == [[1, 3, 4], [2], [0]]
    assert shortest_first(lengths, 8, 0) == [[1, 3], [4], [2], [0]]
