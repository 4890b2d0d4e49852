"""Most papers since SimCTG (Su et al. 2022) report diversity by this convention."""

from collections.abc import Sequence

from daemon_eval import Context, Estimate, Register, SelfContained, SetMetric, Text, hookimpl
from daemon_eval_plugins.metrics.loops import words_and_loops

# Past this many words for each piece between spaces, splitting at spaces would mislead.
_MAX_WORDS_PER_PIECE = 1.25


class PooledDiversity(SelfContained, SetMetric):
    """Diversity by SimCTG's convention, for comparing with published figures."""

    def score(self, texts: Sequence[Text], context: Context) -> Estimate:
        whole = [text.uncut or text.continuation for text in texts]
        split = list(map(str.split, whole))
        if sum(len(words_and_loops(text)) for text in whole) > _MAX_WORDS_PER_PIECE * sum(
            map(len, split)
        ):
            return Estimate(None, note="it splits at spaces, which much of this text lacks")
        diversity = 100.0
        for n in (2, 3, 4):
            # The convention leaves out each text's last n-gram, pools the counts, and rounds.
            grams = [[tuple(pieces[i : i + n]) for i in range(len(pieces) - n)] for pieces in split]
            total = sum(map(len, grams))
            if total == 0:
                return Estimate(None, note=f"no text has more than {n} words")
            diversity *= 1 - round(100 * (1 - sum(len(set(g)) for g in grams) / total), 2) / 100
        return Estimate(diversity)


@hookimpl
def register_metrics(register: Register) -> None:
    register("diversity-simctg", PooledDiversity)
