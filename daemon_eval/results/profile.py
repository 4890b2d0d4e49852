"""A profile says how a row's texts differ from the human ones."""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class TraitGap:
    """How far a row is from the human texts in one trait.

    Attributes:
        trait: The trait's column, as a key of `Results.columns`.
        mean: The row's mean, in table units.
        human_mean: The mean of the human texts.
        gap: The first mean less the second, in standard deviations of the human texts. It is None
            if every human text has the same value.
        significant: Whether the difference passes a paired test over documents at the 5% level,
            after Holm's correction for the number of traits.
    """

    trait: str
    mean: float
    human_mean: float
    gap: float | None
    significant: bool


@dataclass(frozen=True)
class Term:
    """A word or a phrase that a row uses more, or less, than people do.

    Each text and its human counterpart are first cut to the length of the shorter.

    Attributes:
        text: The word or phrase, in lower case.
        percent: The percentage of the row's texts that contain it.
        human_percent: The percentage of the human texts that do.
        z: The statistic of a paired test over documents. It is positive for overuse.
    """

    text: str
    percent: float
    human_percent: float
    z: float


@dataclass(frozen=True)
class Profile:
    """How a row's texts differ from the human ones.

    Each list of terms has the clearest first, and holds only those that pass a paired test at
    the 5% level, after Holm's correction for the number of words or of phrases.

    Attributes:
        gaps: The gap in each trait for which both sides have values. The largest is first.
        overused_words: Up to ten words that are in more of the row's texts than of the human ones.
        underused_words: Up to ten that are in fewer.
        overused_phrases: Up to ten phrases of two to four words that are in more of them.
        underused_phrases: Up to ten that are in fewer.
    """

    gaps: Sequence[TraitGap] = field(default_factory=list)
    overused_words: Sequence[Term] = field(default_factory=list)
    underused_words: Sequence[Term] = field(default_factory=list)
    overused_phrases: Sequence[Term] = field(default_factory=list)
    underused_phrases: Sequence[Term] = field(default_factory=list)
