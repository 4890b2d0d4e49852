"""A judge's answer is parsed here. An answer that could be read in two ways has no value."""

import re

_NUMBER = r"(?<![\w.])-?\d+(?:\.\d+)?(?!\w|[.,]\d)"
_NAMED = re.compile(
    rf"\b(?:score|rating|rate|give)\b(?:\W|\b(?:is|of|it|a|an|as|the|this|text)\b)*?({_NUMBER})"
)
_LEADING = re.compile(rf"\A\W*?({_NUMBER})\W*?(?:\n|\Z)")
_SEVERITIES = {"major": 5.0, "minor": 1.0}  # These are the weights of MQM.
_LISTED = re.compile(rf"[\W\d]*({'|'.join(_SEVERITIES)})(?: errors?)?[ *_]*[:)\]–—-]\W*(.*)")
_NONE = re.compile(
    r"\W*(?:none|n/a|0|(?:there are |the text has )?no[ -](?:major |minor )?(?:errors?|issues?))"
    r"(?: (?:were )?found)?\W*"
)
# A count is no error, and nor is the question's own example.
_NOT_AN_ERROR = re.compile(r"[\W\d]*|what is wrong\W*")


def parse_score(answer: str, scale: int) -> float | None:
    """Find a number from 1 to `scale` that is called the score, or stands alone at the start."""
    answer = re.sub(rf"\b1 ?(?:to|[-–]) ?{scale}\b", " ", answer.casefold().replace("*", ""))
    answer = re.sub(rf"(?<=\d) ?(?:/|out of) ?{scale}(?!\d)", " ", answer)
    # The numbers of a list's items are not scores.
    answer = re.sub(r"(?m)^ *\d+[.)] +(?=\w)", "item ", answer)
    found = [*_NAMED.finditer(answer), *_LEADING.finditer(answer)]
    # Answers such as "3 or 4", "4, 2, 5", or "4/10" on another scale are ambiguous.
    if any(re.match(r" *(?:[-–/,]|out of|to|or|and) ?\d", answer[each.end(1) :]) for each in found):
        return None
    scores = {float(each[1]) for each in found}
    return scores.pop() if len(scores) == 1 and 1 <= min(scores) <= scale else None


def parse_penalty(answer: str) -> float | None:
    """Sum the penalties of lines such as `major: what is wrong`. Other lines must be headings."""
    weights = []
    for line in filter(str.strip, answer.casefold().splitlines()):
        listed = _LISTED.fullmatch(line.strip())
        if _NONE.fullmatch(listed[2] if listed else line):
            weights.append(0.0)
        elif listed and not _NOT_AN_ERROR.fullmatch(listed[2]):
            weights.append(_SEVERITIES[listed[1]])
        elif not line.rstrip(" *").endswith(":"):
            return None
    return sum(weights) if weights else None
