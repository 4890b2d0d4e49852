"""The conformance check for each kind of plugin. Each raises `UserError` at the first fault."""

import math
from collections.abc import Sequence
from dataclasses import replace

from daemon_eval.api.example import Example
from daemon_eval.api.metric import DerivedMetric, GroupMetric, SetMetric, TextMetric
from daemon_eval.api.request import Prompt
from daemon_eval.api.text import Text
from daemon_eval.authoring.determinism import check_draws, check_values
from daemon_eval.harness.decoder_run import DecoderRun, decode
from daemon_eval.harness.scoring import score as score_texts
from daemon_eval.runtime.context import RunContext
from daemon_eval.util.errors import UserError, excerpt

_EXAMPLES = [
    Example(prompt, reference, document=prompt)
    for prompt, reference in [
        ("The ferry left the harbour", " and the gulls followed the boat."),
        ("Yes", ", it is, it is!"),
        ("In the winter of 1947, when the river froze, the town council", " met twice."),
        ("Café prices rose 3%", " in the north of the city."),
    ]
]
_EDGE_CASES = ["", " ", " word", " naïve 日本語 🙂\n\nNew paragraph.", " a" * 40]


def _check_metric(spec: str, context: RunContext) -> None:
    metric = context.metric(spec)
    texts = [example.as_text() for example in _EXAMPLES]
    texts += [replace(texts[0], continuation=text) for text in _EDGE_CASES]
    texts.append(replace(texts[0], prompt=""))
    with metric.blamed("its own check"):
        metric.check(context)
    if isinstance(metric, TextMetric):

        def score(batch: Sequence[Text]) -> list[float | None]:
            return metric.checked_scores(batch, context)

        check_values(metric, texts, score, lambda text: excerpt(text.continuation))
    elif isinstance(metric, GroupMetric):

        def score_groups(batch: Sequence[Text]) -> list[float | None]:
            groups = [[text, replace(text, continuation=" The ferry left.")] for text in batch]
            return metric.checked_scores(groups, context)

        check_values(metric, texts, score_groups, lambda text: excerpt(text.continuation))
    elif isinstance(metric, SetMetric):
        # Some metrics give no figure for a small set, so this one is made large enough.
        texts += [Text(f"{n}", f" {n} ships", f" {n % 7} boats") for n in range(100)]
        texts = [replace(text, document=text.prompt) for text in texts]
        if metric.checked_score(texts, context) != metric.checked_score(texts, context):
            raise metric.fault("gives another figure when it is run again.")
    elif isinstance(metric, DerivedMetric):
        with metric.blamed("to combine gaps"):
            near, far = (metric.combine([gap] * len(metric.parts)) for gap in (0.0, 1.0))
        if not (math.isfinite(near + far) and near < far):
            raise metric.fault("must be finite, and rise with the gaps.")
    else:
        raise metric.fault("must be a TextMetric, a GroupMetric, a SetMetric or a DerivedMetric.")


def _check_decoder(spec: str, context: RunContext) -> None:
    decoder_run = DecoderRun.of(spec, context)
    decoder_run.check(context)
    if decoder_run.needs_fit:
        decoder_run.make_fit(_EXAMPLES, context)
    decoder = decoder_run.fitted_decoder(context)

    def generate(batch: Sequence[Prompt]) -> list[list[str]]:
        return [[each.text] for each in decode(decoder, batch, context)]

    check_draws(decoder, _prompts(), generate, context)


def _check_backend(spec: str, context: RunContext) -> None:
    context = replace(context, backend_spec=spec)
    backend, request = context.backend, replace(context.request, count=3)

    def sample(batch: Sequence[Prompt]) -> list[list[str]]:
        return [[each.text for each in group] for group in context.sample(batch, request)]

    check_draws(backend, _prompts(), sample, context)
    groups = backend.sample(_prompts(), request)
    if all(len({each.text for each in group}) == 1 for group in groups):
        raise backend.fault("returns copies, not independent candidates.")
    for drawn in (each for group in groups for each in group):
        if len(drawn.token_ids or ()) > request.max_new_tokens:
            raise backend.fault(f"returns more than {request.max_new_tokens} tokens.")
        if not all(-math.inf < (x or 0) <= 0 for x in (drawn.logprob, drawn.proposal_logprob)):
            raise backend.fault(f"returns an impossible log-probability for {excerpt(drawn.text)}.")
    if "score" in backend.abilities:

        def score(batch: Sequence[Example]) -> list[float]:
            with backend.blamed("to score"):
                found = backend.score(
                    [e.prompt for e in batch], [e.reference for e in batch], request
                )
            return [each.logprob for each in found]

        check_values(backend, _EXAMPLES, score, lambda example: excerpt(example.reference))


def _check_reporter(spec: str, context: RunContext) -> None:
    def letters(prompt: str, continuation: str) -> float | None:
        return len(continuation) or None

    def overlap(prompt: str, continuation: str, reference: str) -> float:
        """The reference row has no figure for a metric that reads the reference."""
        return len(set(continuation) & set(reference))

    reporter, model = context.registry.build("reporter", spec), context.tokenizer_model
    prompts, references = [e.prompt for e in _EXAMPLES], [e.reference for e in _EXAMPLES]
    # The row of empty texts has a figure with no value.
    rows = {"odd": _EDGE_CASES[1:], "empty": [""] * len(prompts)}
    source = model.name if model.loaded is None else (model.loaded, model.tokenizer.inner)
    metrics = [letters, overlap]
    table = score_texts(rows, prompts, references, model=source, metrics=metrics, progress=False)
    human, odd, empty = table.rows
    marked = replace(odd, standings={"letters": "best"}, fitted=["letters"])
    tables = [replace(table, rows=[human, marked, empty])]
    reporter.checked_render(tables, texts=False)
    try:
        reporter.checked_render(tables, texts=True)
    except UserError as error:
        if error.__cause__:  # Without one, the format has refused on purpose.
            raise


def _prompts() -> list[Prompt]:
    return [*(example.as_prompt() for example in _EXAMPLES), Prompt("empty", "")]


CHECKS = {
    "metric": _check_metric,
    "decoder": _check_decoder,
    "backend": _check_backend,
    "reporter": _check_reporter,
}
