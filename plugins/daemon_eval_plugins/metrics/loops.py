"""Seeing a loop that has no spaces in it, such as `!!!!`, `-a-a-a` or a run of newlines."""

import re

from daemon_eval import words

_SHORTEST = 24  # characters
_LONG_RUN = re.compile(rf"(\S{{{_SHORTEST},}}|\s{{{_SHORTEST},}})")
# Four or more copies of at least six characters. Shorter periods match by their multiples.
_LOOP = re.compile(r"(.{6,100}?)\1{3,}", re.DOTALL)
# People draw rules, tables and indents with these, up to about the width of a page.
_LAYOUT, _WIDEST_LAYOUT = frozenset("-=_*#~.+|: \t─━═–—"), 200


def words_and_loops(text: str) -> list[str]:
    """Split a text into words, and make each turn of a loop without spaces a word of its own."""
    found = words(text)
    lengths = list(map(len, found))
    spare_spaces = len(text) - sum(lengths) - len(found)
    if max(lengths, default=0) < _SHORTEST and spare_spaces < _SHORTEST - 2 and text.isascii():
        return found
    found, done = [], 0
    for run in _LONG_RUN.finditer(text):
        for loop in _LOOP.finditer(text, *run.span()):
            turn = loop[1][: (2 * loop[1]).find(loop[1], 1)]
            is_layout = _LAYOUT.issuperset(turn) and len(loop[0]) <= _WIDEST_LAYOUT
            if not is_layout and len(words(loop[0])) <= 1:
                found += [*words(text[done : loop.start()]), *[turn] * (len(loop[0]) // len(turn))]
                done = loop.end()
    return found + words(text[done:])
