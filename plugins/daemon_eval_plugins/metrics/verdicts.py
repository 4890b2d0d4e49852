"""Reading a judge's answer. Whatever could be read in two ways is not read at all."""

import re

_NUMBER = r"(?<![\w.])-?\d+(?:\.\d+)?(?!\w|[.,]\d)"
_NAMED = re.compile(
    rf"\b(?:score|rating|rate|give)\b(?:\W|\b(?:is|of|it|a|an|as|the|this|text)\b)*?({_NUMBER})"
)
_LEADING = re.compile(rf"\A\W*?({_NUMBER})\W*?(?:\n|\Z)")
_SEVERITIES = {"major": 5.0, "minor": 1.0}  # as in MQM
_LISTED = re.compile(rf"[\W\d]*({'|'.join(_SEVERITIES)})(?: errors?)?[ *_]*[:)\]–—-]\W*(.*)")
_NONE = re.compile(
    r"\W*(?:none|n/a|0|(?:there are |the text has )?no[ -](?:major |minor )?(?:errors?|issues?))"
    r"(?: (?:were )?found)?\W*"
)
_UNSAID = re.compile(r"[\W\d]*|what is wrong\W*")  # a count, or the question's own example


def score_in(answer: str, scale: int) -> float | None:
    """A number from 1 to `scale` that is called the score, or that stands alone at the start."""
    answer = re.sub(rf"\b1 ?(?:to|[-–]) ?{scale}\b", " ", answer.casefold().replace("*", ""))
    answer = re.sub(rf"(?<=\d) ?(?:/|out of) ?{scale}(?!\d)", " ", answer)
    answer = re.sub(r"(?m)^ *\d+[.)] +(?=\w)", "item ", answer)  # a list's numbers are no scores
    found = [*_NAMED.finditer(answer), *_LEADING.finditer(answer)]
    # As in "3 or 4", "4, 2, 5", or "4/10" on another scale.
    if any(re.match(r" *(?:[-–/,]|out of|to|or|and) ?\d", answer[each.end(1) :]) for each in found):
        return None
    scores = {float(each[1]) for each in found}
    return scores.pop() if len(scores) == 1 and 1 <= min(scores) <= scale else None


def penalty_in(answer: str) -> float | None:
    """The sum over lines such as `major: what is wrong`. Any other line must be a heading."""
    weights = []
    for line in filter(str.strip, answer.casefold().splitlines()):
        listed = _LISTED.fullmatch(line.strip())
        if _NONE.fullmatch(listed[2] if listed else line):
            weights.append(0.0)
        elif listed and not _UNSAID.fullmatch(listed[2]):
            weights.append(_SEVERITIES[listed[1]])
        elif not line.rstrip(" *").endswith(":"):
            return None
    return sum(weights) if weights else None
