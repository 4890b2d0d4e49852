"""The pipeline that turns a plan into a table. `run`, `score` and `tune` all use it."""

from daemon_eval.harness.failures import Failures
from daemon_eval.harness.plan import Plan
from daemon_eval.harness.table_builder import TableBuilder
from daemon_eval.results.results import Results


def evaluate(plan: Plan) -> Results:
    """Fit, generate, score, compare and save what a command has loaded and checked.

    A decoder that fails is left out. The other rows are saved, and then `DecodersFailed` is raised.
    """
    if results := plan.finished_results():
        return results
    context, failures, fitted = plan.context, Failures(), []
    asked = plan.questions.examples if plan.questions else ()
    with context.cache.executor, context.tokenizer_model.cached_if_offline():
        # Fit every system before any generates, since a fit may yet refuse its targets.
        for system in plan.systems:
            system.check_fit(plan.fit_examples, context)
        for system in plan.systems:
            with failures.of(system):
                fitted.append(system.fit(plan.fit_examples, plan.metrics, context))

        # Score the human texts, then generate and score each system's.
        table = TableBuilder(plan.metrics, plan.examples, context, plan.references, plan.questions)
        for system in fitted:
            with failures.of(system):
                generations = system.generate(plan.examples, context, plan.seeds)
                replies = system.answer(asked, context, plan.seeds) if asked else {}
                table.score(system.name, generations, replies)

        # Test the rows against each other, give the verdict, and save the table.
        results = table.compare(plan.record, plan.notes, plan.fit_size, failures.messages)
        plan.save(results)
    failures.raise_any(results)
    return results
