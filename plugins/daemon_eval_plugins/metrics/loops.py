"""A loop may have no spaces in it, as with `!!!!`, `-a-a-a` or a run of newlines."""

import re

from daemon_eval import words

_MIN_LOOP_CHARACTERS = 24
_LONG_RUN = re.compile(rf"(\S{{{_MIN_LOOP_CHARACTERS},}}|\s{{{_MIN_LOOP_CHARACTERS},}})")
# A loop has four or more copies of at least six characters. Shorter periods match by their
# multiples.
_LOOP = re.compile(r"(.{6,100}?)\1{3,}", re.DOTALL)
# People draw rules, tables and indents with these, up to about the width of a page.
_LAYOUT, _WIDEST_LAYOUT = frozenset("-=_*#~.+|: \t─━═–—"), 200


def words_and_loops(text: str) -> list[str]:
    """Split a text into words, and make each turn of a loop without spaces a word of its own."""
    units = words(text)
    lengths = list(map(len, units))
    spare_spaces = len(text) - sum(lengths) - len(units)
    has_long_word = max(lengths, default=0) >= _MIN_LOOP_CHARACTERS
    if not has_long_word and spare_spaces < _MIN_LOOP_CHARACTERS - 2 and text.isascii():
        return units
    units, position = [], 0
    for run in _LONG_RUN.finditer(text):
        for loop in _LOOP.finditer(text, *run.span()):
            turn = loop[1][: (2 * loop[1]).find(loop[1], 1)]
            is_layout = _LAYOUT.issuperset(turn) and len(loop[0]) <= _WIDEST_LAYOUT
            if not is_layout and len(words(loop[0])) <= 1:
                units += words(text[position : loop.start()]) + [turn] * (len(loop[0]) // len(turn))
                position = loop.end()
    return units + words(text[position:])
