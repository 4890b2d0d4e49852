"""From settings to checked objects, with every refusal made before any long work."""

import math
import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from daemon_eval.api.chat_template import check_options
from daemon_eval.api.corpus import Corpus
from daemon_eval.api.goal import Constraints, Goal
from daemon_eval.api.model import Model
from daemon_eval.api.request import Request
from daemon_eval.api.tokenizer import HEADROOM
from daemon_eval.corpus.memory import corpus_of
from daemon_eval.corpus.split import Split, make_split
from daemon_eval.corpus.split_builder import DEFAULT_SIZE
from daemon_eval.harness.settings import Settings
from daemon_eval.runtime.batch_cache import BatchCache
from daemon_eval.runtime.context import RunContext
from daemon_eval.runtime.presets import FILE_CORPUS
from daemon_eval.runtime.registry import Registry
from daemon_eval.runtime.workers import spread
from daemon_eval.util.code_hash import hash_harness
from daemon_eval.util.errors import UserError
from daemon_eval.util.spec import Spec

_OF_THE_CHAT = ("chat", "system", "template_options")
_OF_THE_SPLIT = ("prompt_tokens", "max_new_tokens", "fit_size", "eval_size", *_OF_THE_CHAT)
_RULES = ("max_new_tokens", "stop_at_eos", *_OF_THE_CHAT)


def open_context(
    settings: Settings, registry: Registry | None = None, named: Sequence[Any] = ()
) -> RunContext:
    """No model or file of text is read yet. `named` are the constraints that were spelled out."""
    registry, out = registry or Registry(settings["plugins"]), settings["out"]
    registry.models = {"evaluator": settings["evaluator"], "encoder": settings["encoder"]}
    constraints = _constraints(registry, settings["constraints"])
    spelled_out = _constraints(registry, [each for each in named if isinstance(each, str)]).specs
    context = RunContext(
        Model(settings["model"]),
        Request(settings["max_new_tokens"], seed=settings["seed"]),
        backend_spec=specs(registry, "backend", [settings["backend"]])[0],
        pinned_tokenizer=settings["tokenizer"],
        constraints=replace(constraints, named=spelled_out),
        registry=registry,
        cache=BatchCache(None if out is None else Path(out), settings["progress"]),
    )
    for spec in context.constraints.specs:
        context.metric(spec)
    context.backend  # noqa: B018 - building it checks its name and options
    if settings["workers"] or settings["ray"]:
        spread(context, settings["model"], settings["workers"], settings["ray"])
    return context


def specs(registry: Registry, kind: str, wanted: Sequence[Any]) -> list[str]:
    """Each once, in order, with the caller's own objects registered under a name."""
    named = (each if isinstance(each, str) else registry.adopt(kind, each) for each in wanted)
    return list(dict.fromkeys(named))


def _constraints(registry: Registry, wanted: Sequence[Any]) -> Constraints:
    metrics, goals = [], dict[str, Goal]()
    for spec in specs(registry, "metric", wanted):
        own = registry.find("metric", Spec.parse(spec).name).options
        metric, goal = Goal.split(spec, [option.name for option in own])
        if goal and goals.setdefault(metric, goal) != goal:
            raise UserError(f"{metric} has two goals. For a range, write at-least=A,at-most=B.")
        metrics.append(metric)
    return Constraints(list(dict.fromkeys(metrics)), goals)


def with_rules(context: RunContext, settings: Settings, pairs: bool) -> RunContext:
    """Windows of documents run to their full length. A pair's text may end, and may be a chat."""
    chat, system, options = settings["chat"], settings["system"], settings["template_options"] or {}
    own = context.backend.tokenizer
    has_template = own is not None and own.has_chat_template
    if chat is None:
        chat = system is not None or (pairs and has_template)
    if system is not None and not chat:
        raise UserError("--system needs the chat template. Leave out --no-chat.")
    if chat and not has_template:
        raise UserError(
            f"{context.model.name} has no chat template. Leave out --chat and --system."
        )
    if chat and not pairs:
        raise UserError("--chat and --system need prompt and reference pairs as --data.")
    if options:  # with no chat too, since lm-eval applies the template itself
        if own is None or not has_template:
            raise UserError(
                f"{context.model.name} has no chat template. Leave out --template-option."
            )
        check_options(own.inner, options)
    request = replace(
        context.request, stop_at_eos=pairs, chat=chat, system=system, template_options=options
    )
    if own is None or own.is_like(context.tokenizer):
        return replace(context, request=request)
    longer = replace(request, max_new_tokens=math.ceil(HEADROOM * request.max_new_tokens))
    return replace(context, request=longer, pinned_limit=request.max_new_tokens)


def with_given_rules(context: RunContext, settings: Settings, pairs: bool = True) -> RunContext:
    """For texts that exist already, so that nothing is asked of the model."""
    request = replace(
        context.request,
        max_new_tokens=settings["max_new_tokens"],
        stop_at_eos=pairs,
        chat=any(map(settings.get, _OF_THE_CHAT)),
        system=settings["system"],
        template_options=settings["template_options"] or {},
    )
    return replace(context, request=request)


def read_split(
    context: RunContext,
    settings: Settings,
    fit: bool,
    evaluate: bool,
    exclude: Collection[str] = (),
    usual_fit_size: int = DEFAULT_SIZE,
) -> tuple[RunContext, Split]:
    """The examples, and the context with the rules that they call for."""
    from pydantic import TypeAdapter

    held_out, encoding = settings["eval_data"], settings["encoding"]
    data = _corpus(context, settings["data"], encoding)
    eval_data = None if held_out is None else _corpus(context, held_out, encoding)

    def read() -> tuple[RunContext, Split]:
        wanted = settings["prompt_tokens"] + settings["max_new_tokens"]
        try:
            split = make_split(
                data,
                eval_data,
                context.tokenizer,
                prompt_tokens=settings["prompt_tokens"],
                max_new_tokens=settings["max_new_tokens"],
                fit_size=settings["fit_size"] if fit else 0,
                eval_size=settings["eval_size"] if evaluate else 0,
                exclude=exclude,
                usual_fit_size=usual_fit_size,
            )
        except UserError:
            # Too little text may only be the symptom of a length that no run could have.
            context.backend.check_length([""], replace(context.request, max_new_tokens=wanted - 1))
            raise
        ruled = with_rules(context, settings, split.pairs)
        if settings["template_options"] and not ruled.request.chat:
            raise UserError("--template-option needs a chat: pairs as --data, and no --no-chat.")
        if split.pairs and not ruled.request.chat:
            split = split.spaced(context.tokenizer, ruled.limit)
        prompts = [example.prompt for example in split.fit + split.evaluation]
        context.backend.check_length(prompts, ruled.request)
        return ruled, split

    def as_data() -> object:
        ruled, split = read()
        return {rule: getattr(ruled.request, rule) for rule in _RULES}, ruled.pinned_limit, split

    corpora = [_contents(corpus, context) for corpus in (data, eval_data) if corpus is not None]
    if not all(corpora):
        return read()
    with context.backend.blamed("to say what it depends on"):
        reader = [context.tokenizer_model.tokenizer_revision, context.backend.signature(context)]
    wishes = [fit, evaluate, sorted(exclude), usual_fit_size, *map(settings.get, _OF_THE_SPLIT)]
    stored = context.stored("split", [hash_harness(), corpora, reader, wishes], as_data)
    rules, limit, split = stored
    ruled = replace(context, request=replace(context.request, **rules), pinned_limit=limit)
    return ruled, TypeAdapter(Split).validate_python(split)


def _contents(corpus: Corpus, context: RunContext) -> object:
    """What a stored split is known by. A corpus that doesn't say is read afresh each time."""
    with corpus.blamed("to read"):
        facts = context.folder and corpus.depends_on(context)
    return facts and [corpus.identity.spec, corpus.identity.source(), facts]


def _is_a_path(item: object) -> bool:
    return isinstance(item, Path) or (isinstance(item, str) and os.path.isfile(item))  # noqa: PTH113


def _corpus(context: RunContext, data: Any, encoding: str | None) -> Corpus:
    if isinstance(data, Corpus | type):
        data = context.registry.adopt("corpus", data)
    if isinstance(data, list | tuple) and data and all(map(_is_a_path, data)):
        raise UserError("The data is a list of paths. Give one path, which may be a folder.")
    if not isinstance(data, str | Path):
        return corpus_of(data)
    names = context.registry.entries["corpus"]
    if isinstance(data, Path) or data.partition(":")[0] not in names:
        if not Path(data).expanduser().exists():
            raise UserError(
                f"There is no file or folder {str(data)!r}, and no corpus of that name. "
                f"Check the path, or choose from: {', '.join(sorted(names))}."
            )
        data = Spec(FILE_CORPUS, {"path": str(Path(data).expanduser())})
    if encoding:
        spec = Spec.parse(data) if isinstance(data, str) else data
        if "encoding" in (option.name for option in names[spec.name].options):
            data = Spec(spec.name, {"encoding": encoding, **spec.options})
    corpus: Corpus = context.registry.build("corpus", data)
    corpus.check(context)
    return corpus
