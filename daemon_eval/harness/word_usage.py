"""Finding the words and phrases that a row uses more, or less, than people do.

A term counts once for each text that contains it, so a text that loops counts no more than another.
"""

import random
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from daemon_eval.results.profile import Profile, Term
from daemon_eval.stats.paired import paired_z, two_sided_p
from daemon_eval.stats.significance import ALPHA, holm
from daemon_eval.util.words import words

_LISTED = 10
_LONGEST_PHRASE = 4
_FEWEST_DOCUMENTS = 8  # A rarer term could hardly pass, and testing it would cost the others power.
_MAX_WORDS = 1_000_000  # A larger row is sampled, which bounds the time and the memory.
_INNER = "'.,-"  # These belong to a word such as don't, u.s, 1,000 or well-known.
_OUTER = re.compile(rf"[{_INNER}](?:(?!\w)|(?<!\w.)|(?<=\D,))")
Record = Mapping[str, Any]  # This is one entry of `Results.texts`.
Integers = NDArray[np.int64]


def word_usage(own: Sequence[Record], human: Mapping[int, Record]) -> Profile:
    """Return a profile with a row's lists of words and phrases, and no gaps.

    Args:
        own: The row's texts.
        human: The human text of each prompt, by its number.
    """
    pairs = _PairedTexts(own, human)
    ngrams = pairs.frequent_ngrams()
    if not ngrams:
        return Profile()
    tested = [pairs.test(starts, size) for size, starts in enumerate(ngrams, start=1)]
    lists = []
    for candidates in (tested[0], [each for longer in tested[1:] for each in longer]):
        p_values = two_sided_p(np.array([candidate.term.z for candidate in candidates]))
        adjusted = holm(p_values.tolist()) if candidates else []
        clear = [each for each, p in zip(candidates, adjusted, strict=True) if p <= ALPHA]
        lists += [_clearest(clear, sign, ngrams) for sign in (1, -1)]
    return Profile([], *lists)


@dataclass(frozen=True)
class _Candidate:
    """A term with its number of words, and its id among the n-grams of that size."""

    term: Term
    size: int
    id: int


class _PairedTexts:
    """A row's texts and their human counterparts, in turn, as one array of word ids."""

    def __init__(self, own: Sequence[Record], human: Mapping[int, Record]) -> None:
        vocabulary = defaultdict[str, int](count().__next__)
        ids: list[int] = []
        clauses: list[int] = []
        lengths: list[int] = []
        self.prompts: list[int] = []
        self.documents: list[str] = []
        for text in random.Random(0).sample(own, len(own)):
            if len(ids) > _MAX_WORDS:
                break
            sides = [_clauses(each["text"]) for each in (text, human[text["example"]])]
            # Without this cut, a row of longer texts would seem to overuse every word.
            length = min(_MAX_WORDS // 100, *(sum(map(len, side)) for side in sides))
            for side in sides:
                end = len(ids) + length
                for clause in side:
                    kept = clause[: end - len(ids)]
                    ids += map(vocabulary.__getitem__, kept)
                    clauses.append(len(kept))
                lengths.append(length)
            self.prompts.append(text["example"])
            self.documents.append(text["document"])
        self.vocabulary, self.ids = list(vocabulary), np.array(ids, dtype=np.int64)
        self.text_at = np.repeat(np.arange(len(lengths)), lengths)
        self.clause_at = np.repeat(np.arange(len(clauses)), clauses)

    def frequent_ngrams(self) -> list[Integers]:
        """Return, for each size, the id of the n-gram that starts at each word, or -1 if rare."""
        document_at = np.unique(self.documents, return_inverse=True)[1][self.text_at // 2]
        found: list[Integers] = []
        places, keys = np.arange(len(self.ids)), self.ids
        while len(found) < _LONGEST_PHRASE and places.size:
            keys = np.unique(keys, return_inverse=True)[1]
            documents = _presence(keys, document_at[places]).sum(axis=1)
            frequent = documents[keys] >= _FEWEST_DOCUMENTS
            if not frequent.any():
                break
            places = places[frequent]
            found.append(starts := np.full(len(self.ids), -1))
            starts[places] = np.unique(keys[frequent], return_inverse=True)[1]
            # Only a frequent n-gram can start a longer one that is frequent.
            places = places[places + len(found) < len(self.ids)]
            places = places[self.clause_at[places] == self.clause_at[places + len(found)]]
            keys = starts[places] * len(self.vocabulary) + self.ids[places + len(found)]
        return found

    def test(self, starts: Integers, size: int) -> list[_Candidate]:
        """Compare how many texts on each side contain each of the n-grams of one size."""
        places = np.flatnonzero(starts >= 0)
        firsts = places[np.unique(starts[places], return_index=True)[1]]
        present = _presence(self.text_at[places], starts[places])
        present.resize(2 * len(self.prompts), len(firsts))
        own, human = present[0::2], present[1::2]
        z = paired_z(own, human, self.prompts, self.documents)
        percents = (100 * side.sum(axis=0) / len(self.prompts) for side in (own, human))
        return [
            _Candidate(Term(self._spelled(first, size), *map(float, figures)), size, at)
            for at, (first, *figures) in enumerate(zip(firsts, *percents, z, strict=True))
        ]

    def _spelled(self, start: int, size: int) -> str:
        parts = [self.vocabulary[word] for word in self.ids[start : start + size]]
        return unspaced if words(unspaced := "".join(parts)) == parts else " ".join(parts)


def _clearest(candidates: Sequence[_Candidate], sign: int, ngrams: list[Integers]) -> list[Term]:
    """List the clearest terms of one direction, less those that mostly overlap an earlier one."""
    listed: list[Term] = []
    covered = np.zeros(len(ngrams[0]), dtype=bool)
    for candidate in sorted(candidates, key=lambda c: (-round(sign * c.term.z, 6), -c.size)):
        term = candidate.term
        if len(listed) == _LISTED or sign * term.z < 0:
            break
        starts = np.flatnonzero(ngrams[candidate.size - 1] == candidate.id)
        spans = starts[:, None] + np.arange(candidate.size)
        # The test weighs documents equally, so it can point the other way than the shares do.
        agrees = sign * (term.percent - term.human_percent) > 0
        if agrees and covered[spans].any(axis=1).mean() < 0.5:
            listed.append(term)
            covered[spans] = True
    return listed


def _presence(rows: Integers, columns: Integers) -> Any:
    """Return a sparse matrix with a 1 at each of these places, however often it is given."""
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(rows)), (rows, columns))).sign()


class _Breaks(dict[int, str]):
    """A table for `str.translate`, which turns punctuation and symbols into line breaks."""

    def __missing__(self, code: int) -> str:
        is_break = unicodedata.category(chr(code))[0] in "PS" and chr(code) not in _INNER
        return self.setdefault(code, "\n" if is_break else chr(code))


_BREAKS = _Breaks()


def _clauses(text: str) -> list[list[str]]:
    """Return the words between each two marks of punctuation, which no phrase may cross."""
    broken = _OUTER.sub("\n", text.lower().replace("\u2019", "'")).translate(_BREAKS)
    return [clause for line in broken.splitlines() if (clause := words(line))]
