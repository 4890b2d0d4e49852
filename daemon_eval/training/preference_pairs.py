"""People's pairwise judgments, as pairs for `dpo`."""

import random
from itertools import cycle, islice

from daemon_eval.corpus.outputs.cleaning import answers_in, with_leading_spaces
from daemon_eval.corpus.split import FEWEST_EXAMPLES
from daemon_eval.harness.running import RunPlan
from daemon_eval.training.config import TrainingConfig
from daemon_eval.training.examples import TrainingExample
from daemon_eval.util.errors import UserError, excerpt
from daemon_eval.util.limits import check_prompt


def preference_pairs(
    config: TrainingConfig, plan: RunPlan, encoding: str
) -> tuple[list[list[TrainingExample]], list[str]]:
    """Return the shuffled (winner, loser) pairs, and their documents, which leave the plan."""
    from daemon_eval.human import read_judgments

    context = plan.context
    judgments = read_judgments(config.judgments, config.keys, trait=config.trait, encoding=encoding)
    if judgments.kind != "pairwise" or not judgments.table["has_texts"].all():
        raise UserError(
            "--judgments takes pairwise judgments with their texts: raters' answers to a sheet, or "
            "the columns prompt, text_a, text_b, model_a, model_b and winner."
        )
    rows = list(judgments.table.query("value != 0").itertuples())
    if not rows:
        raise UserError("Every judgment is a tie, so there is nothing to learn from them.")
    random.Random(context.request.seed).shuffle(rows)
    prompts, texts = [], []
    for row in rows:
        if not row.prompt.strip():
            raise UserError(f"{row.where} has no prompt for {excerpt(row.text_a)}. Fill it in.")
        check_prompt(row.prompt)
        prompts += [row.prompt] * 2
        texts += [row.text_a, row.text_b] if row.value > 0 else [row.text_b, row.text_a]
    context.backend.check_length(prompts, context.request)
    texts, remarks = answers_in(texts, prompts, echo=None, source="the judgments")
    if not context.request.chat:
        # The corpus's references show whether a text should start with a space.
        references = [each.reference for each in islice(cycle(plan.fit_examples), len(texts))]
        texts = with_leading_spaces(texts, prompts, references)
    cut = context.tokenizer.cut_all(texts, context.limit)
    if longer := sum(map(str.__ne__, cut, texts, strict=True)):
        remarks.append(f"{longer:,} of {len(cut):,} texts were cut to --max-new-tokens.")
    plan.notes.extend([*judgments.notes, *(f"In the judgments, {each}" for each in remarks)])
    documents = {row.document for row in rows} - {""}
    _hold_out({prompt.strip() for prompt in prompts}, documents, plan)
    examples: list[TrainingExample] = list(zip(prompts, cut, strict=True))
    return [examples[first : first + 2] for first in range(0, len(examples), 2)], sorted(documents)


def _hold_out(prompts: set[str], documents: set[str], plan: RunPlan) -> None:
    """Take the judged prompts and documents out of the evaluation, since they are trained on."""
    held = plan.examples
    unseen = [e for e in held if e.prompt.strip() not in prompts and e.document not in documents]
    if seen := len(held) - len(unseen):
        if len(unseen) < FEWEST_EXAMPLES:
            raise UserError(
                f"The judgments touch {seen} of the evaluation prompts or their documents, which "
                f"leaves {len(unseen)} to compare on. Give other text as --eval-data."
            )
        plan.notes.append(f"Left out {seen} evaluation prompts that the judgments touch.")
        plan.examples, plan.references = unseen, [example.as_text() for example in unseen]
        plan.record = {**plan.record, "eval_size": len(unseen)}
