"""Diversity as most papers since SimCTG (Su et al. 2022) report it."""

from collections.abc import Sequence

from daemon_eval import Context, Estimate, Register, SelfContained, SetMetric, Text, hookimpl


class PooledDiversity(SelfContained, SetMetric):
    """Diversity by SimCTG's convention, for comparing with published figures."""

    def score(self, texts: Sequence[Text], context: Context) -> Estimate:
        split = [(text.uncut or text.continuation).split() for text in texts]
        diversity = 100.0
        for n in (2, 3, 4):
            # The convention leaves out each text's last n-gram, pools the counts, and rounds.
            grams = [[tuple(words[i : i + n]) for i in range(len(words) - n)] for words in split]
            total = sum(map(len, grams))
            if total == 0:
                return Estimate(None, note=f"no text has more than {n} words")
            diversity *= 1 - round(100 * (1 - sum(len(set(g)) for g in grams) / total), 2) / 100
        return Estimate(diversity)


@hookimpl
def register_metrics(register: Register) -> None:
    register("diversity-simctg", PooledDiversity)
