"""What goes to a backend and what comes back, as plain data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, cast

from daemon_eval.api.step import Tilt
from daemon_eval.util.digest import digest

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from torch import Tensor

#: Something that a backend can do, as listed by `Backend.abilities` and `Decoder.needs`.
#: `sample`, `score`, `start`, `read`, `embeddings`, `last_states` and `mean_states` mean that it
#: has the method of that name. Each of the others means that it honours that field of a `Request`.
Ability = Literal[
    "sample",
    "score",
    "start",
    "read",
    "embeddings",
    "states",
    "last_states",
    "mean_states",
    "processors",
    "bias",
    "prompt_bias",
    "tilt",
    "order",
    "repetition_penalty",
    "presence_penalty",
    "frequency_penalty",
    "no_repeat_ngram",
    "dry",
    "top_n_sigma",
    "top_h",
    "p_less",
    "xtc",
    "mirostat",
]

# As in transformers, a processor maps the token ids so far and the logits to new logits.
LogitsProcessor = Callable[["Tensor", "Tensor"], "Tensor"]

_PENALTIES = (
    *("repetition_penalty", "presence_penalty", "frequency_penalty"),
    *("no_repeat_ngram", "dry", "processors"),
)
# Each engine's own rules are in its order. A rule that it lacks stands beside those most like it.
_ORDERS = {
    "transformers": (
        *(*_PENALTIES, "temperature", "top_n_sigma", "top_h", "top_k", "top_p", "min_p"),
        *("typical_p", "epsilon", "eta", "p_less", "xtc", "mirostat"),
    ),
    "llama.cpp": (
        *(*_PENALTIES, "top_n_sigma", "top_h", "top_k", "typical_p", "top_p", "min_p"),
        *("epsilon", "eta", "p_less", "xtc", "temperature", "mirostat"),
    ),
}
_OFF_AT_ONE = ("repetition_penalty", "temperature", "top_p", "typical_p")
# A backend honours these, or refuses them in `check_request`, without naming them as abilities.
_BASIC_RULES = ("temperature", "top_k", "top_p", "typical_p", "min_p", "epsilon", "eta")


@dataclass(frozen=True)
class Prompt:
    """A text for a decoder to continue. It holds nothing of the human reference.

    Attributes:
        id: A stable name, from which `Request.stream` derives the prompt's random numbers.
        text: The prompt, before any chat template is applied.
        columns: The other fields of the corpus's row.
        token_ids: Ids for `Backend.start` to read in place of the text, if there are any.
    """

    id: str
    text: str
    columns: Mapping[str, Any] = field(default_factory=dict)
    token_ids: Sequence[int] | None = None


@dataclass(frozen=True)
class Request:
    """How a backend is to sample.

    To make one, start from `Context.request` and use `dataclasses.replace`. The logits pass through
    the tilt and the biases, and then through each **rule** that is on, as `rules` lists them. A
    rule is off by default, and a truncation that is None is off. Each rule sees the distribution
    that the one before it left, and no truncation leaves it empty.

    The penalties, `no_repeat_ngram`, `dry` and the processors always come first, in that order.
    `order` arranges the rest:

    - `transformers`: temperature, top_n_sigma, top_h, top_k, top_p, min_p, typical_p, epsilon, eta,
      p_less, xtc, mirostat.
    - `llama.cpp`: top_n_sigma, top_h, top_k, typical_p, top_p, min_p, epsilon, eta, p_less, xtc,
      temperature, mirostat.

    A backend is given only the rules that its `abilities` allow, as `needs` explains.

    Attributes:
        max_new_tokens: The greatest length of a continuation, in the model's tokens.
        count: The number of candidates to draw for each prompt.
        temperature: The number that divides the logits. At 0 the likeliest token is taken.
        top_k: Keep only this many of the likeliest tokens.
        top_p: Keep the likeliest tokens, up to this total probability.
        typical_p: Keep the tokens whose surprise is nearest the entropy, up to this probability.
        min_p: Keep the tokens with at least this share of the likeliest one's probability.
        epsilon: Keep the tokens with at least this probability.
        eta: Keep the tokens with a probability of at least min(eta, √eta × exp(−entropy)).
        bias: A number to add to the logit of each of these token ids.
        stop_at_eos: Whether a text may end early. If not, no end-of-text token is ever drawn.
        stops: Strings that end a text, and are not part of it.
        chat: Whether the prompt is a user's message, which goes into the chat template.
        system: The system message of a chat.
        seed: The run's seed. Use it through `stream`.
        states: Whether a stepper must keep `Stepper.states`.
        processors: Functions that each make a logits processor, which maps `(input_ids, scores)` to
            new scores. Each batch makes its own, since a processor may keep state.
        prompt_bias: A function from prompts' texts to an array of shape [prompts, vocabulary],
            which is added to their logits at each step.
        tilt: A function from a `Step` to the logits that take the place of the model's.
        first_candidate: The number of the first candidate, where a prompt's candidates are drawn in
            several calls. `stream` allows for it.
        template_options: Variables for the chat template, such as `enable_thinking`.
        order: The engine in whose order the rules apply.
        repetition_penalty: The number that divides the positive logit of a token that has been
            seen, and multiplies a negative one. The prompt's tokens count as seen.
        presence_penalty: A number to subtract from the logit of each token that has been seen.
        frequency_penalty: A number to subtract from a token's logit for each time it was seen.
        penalty_window: How many of the latest tokens those three penalties see, or None for all.
            llama.cpp sees 64 by default, and transformers and vLLM see all.
        penalize_prompt: Whether the presence and frequency penalties see the prompt too. They do in
            llama.cpp, and do not in vLLM.
        no_repeat_ngram: Rule out a token that would repeat an n-gram of this size, from the prompt
            or the text.
        dry: DRY's multiplier. If the last n tokens also stand earlier in the prompt or the text,
            the token that followed them there loses dry × dry_base ^ (n − dry_allowed_length).
        dry_base: The factor by which DRY's penalty grows with each further token of a repeat.
        dry_allowed_length: The least n that DRY penalises.
        dry_window: How many of the latest tokens DRY sees, or None for all.
        dry_breakers: Single characters. A token that holds one is never part of a repeat.
        top_n_sigma: Keep the logits within this many standard deviations of the highest.
        top_h: Among the 100 likeliest tokens, keep the likeliest while their part of the entropy is
            at most this share of it.
        p_less: Whether to keep only the tokens with a probability of at least Σp².
        xtc: The chance, at each step, of dropping every token with a probability of at least
            `xtc_threshold`, except the least likely of them.
        xtc_threshold: The least probability of a token that XTC drops.
        mirostat: The target surprise τ of Mirostat 2, in bits. It keeps the tokens whose surprise
            is at most a limit, which starts at 2τ. llama.cpp runs it after the temperature alone,
            and skips every other rule, so that engine cannot run a stack with more.
        mirostat_rate: Mirostat's η. After each token, its limit falls by η × (surprise − τ).
    """

    max_new_tokens: int
    count: int = 1
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float | None = None
    typical_p: float | None = None
    min_p: float | None = None
    epsilon: float | None = None
    eta: float | None = None
    bias: Mapping[int, float] = field(default_factory=dict)
    stop_at_eos: bool = True
    stops: tuple[str, ...] = ()
    chat: bool = False
    system: str | None = None
    seed: int = 0
    states: bool = False
    processors: tuple[Callable[[], LogitsProcessor], ...] = ()
    prompt_bias: Callable[[Sequence[str]], NDArray[Any]] | None = None
    tilt: Tilt | None = None
    first_candidate: int = 0
    template_options: Mapping[str, Any] = field(default_factory=dict)
    order: Literal["transformers", "llama.cpp"] = "transformers"
    repetition_penalty: float = 1.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    penalty_window: int | None = None
    penalize_prompt: bool = False
    no_repeat_ngram: int | None = None
    dry: float = 0.0
    dry_base: float = 1.75
    dry_allowed_length: int = 2
    dry_window: int | None = None
    dry_breakers: tuple[str, ...] = ("\n", ":", '"', "*")
    top_n_sigma: float | None = None
    top_h: float | None = None
    p_less: bool = False
    xtc: float = 0.0
    xtc_threshold: float = 0.1
    mirostat: float | None = None
    mirostat_rate: float = 0.1

    @property
    def rules(self) -> tuple[str, ...]:
        """The names of the fields whose rules are on, in the order in which they apply.

        The temperature is among them unless it is 1. Nothing follows a temperature of 0.
        """
        rules = []
        for name in _ORDERS[self.order]:
            value = getattr(self, name)
            if value not in (None, 1) if name in _OFF_AT_ONE else value:
                rules.append(name)
            if name == "temperature" and value == 0:
                break
        return tuple(rules)

    @property
    def needs(self) -> set[Ability]:
        """The abilities that a backend must have for these `rules`.

        Each rule is the ability of its name, except the temperature, top_k, top_p, typical_p,
        min_p, epsilon and eta, which need none. `order` is needed where the rules are not in
        transformers' order, and `tilt` where there is one. A backend with a rule's ability honours
        its parameters too, such as `penalty_window`, or refuses them in `Backend.check_request`.
        """
        needed = {name for name in self.rules if name not in _BASIC_RULES}
        if self.rules != replace(self, order="transformers").rules:
            needed.add("order")
        if self.tilt:
            needed.add("tilt")
        return cast("set[Ability]", needed)

    @property
    def truncates(self) -> bool:
        """Whether some tokens are ruled out, so that some texts can never be drawn."""
        reweighting = {*_PENALTIES, "temperature", "xtc"} - {"no_repeat_ngram"}
        return self.temperature == 0 or self.xtc == 1 or not reweighting.issuperset(self.rules)

    def stream(self, prompt: Prompt, candidate: int | str) -> int:
        """Return a 60-bit seed for one candidate, which is the same in any batch or process.

        Args:
            prompt: The prompt that is continued.
            candidate: The candidate's index among the prompt's, from 0. For any other random
                choice, give a name such as `"resample"`.
        """
        name = candidate + self.first_candidate if isinstance(candidate, int) else candidate
        return int(digest(self.seed, prompt.id, name)[:15], 16)

    def part(self, first: int, count: int) -> Request:
        """Return the request for some of the candidates, which keep their random streams.

        :meta private:
        """
        return replace(self, count=count, first_candidate=self.first_candidate + first)

    def before_stop(self, text: str) -> str:
        """Return a text up to the first of the `stops` in it, or whole if it has none.

        Args:
            text: A generated text.
        """
        return text[: min((text.find(stop) for stop in self.stops if stop in text), default=None)]


@dataclass(frozen=True)
class Continuation:
    """A generated text. Only `text` is required.

    Attributes:
        text: What follows the prompt directly, with its leading space and no end-of-text token.
        token_ids: The text's ids, as the model drew them.
        logprob: The log-probability of `token_ids` under the model, with no temperature or
            truncation.
        proposal_logprob: The log-probability of drawing this text with the request that drew it. It
            includes the end-of-text token, if one was drawn.
        generated_tokens: All the tokens that were generated to get it, with those of discarded
            candidates. By default the run counts the text's own.
        details: Any plain data of the decoder's own, which `log_probability` gets back.
        log_ratio: For a trained model, its log-probability of the text less that of the run's
            model. The mean is reported as the KL divergence.
    """

    text: str
    token_ids: Sequence[int] | None = None
    logprob: float | None = None
    proposal_logprob: float | None = None
    generated_tokens: int | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    log_ratio: float | None = None

    def costing(self, candidates: Sequence[Continuation]) -> Continuation:
        """Return a copy whose `generated_tokens` counts all that was drawn in order to pick it.

        Args:
            candidates: The continuations that it was picked from, with itself among them.
        """
        return replace(self, generated_tokens=sum(c.generated_tokens or 0 for c in candidates))


@dataclass(frozen=True)
class Likelihood:
    """How likely a given text is after its prompt, as `Backend.score` reports it.

    Attributes:
        token_ids: The text's ids.
        logprob: Their log-probability under the model, with no temperature or truncation.
        ended: Whether `under` also counts an end-of-text token. It does if texts may end, and this
            one is shorter than the limit.
        under: The log-probability of drawing the text with each of the requests in the argument
            `under` of `Backend.score`.
    """

    token_ids: Sequence[int]
    logprob: float
    ended: bool
    under: Sequence[float]
