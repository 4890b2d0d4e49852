"""Loading turns settings into a context and examples, and refuses bad ones before long work."""

import math
import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from daemon_eval.api.chat_template import check_template_options
from daemon_eval.api.conversation import Conversation, with_stored_prompts
from daemon_eval.api.corpus import Corpus
from daemon_eval.api.goal import Constraints, Goal
from daemon_eval.api.model import Model
from daemon_eval.api.request import Request
from daemon_eval.api.tokenizer import HEADROOM
from daemon_eval.corpus.memory import corpus_of
from daemon_eval.corpus.split import DEFAULT_SIZE, Split, make_split
from daemon_eval.corpus.where import FilteredCorpus, read_where
from daemon_eval.harness.default_length import default_length
from daemon_eval.harness.settings import DEFAULTS, Settings
from daemon_eval.runtime.batch_cache import BatchCache
from daemon_eval.runtime.context import RunContext
from daemon_eval.runtime.presets import CONSTRAINTS, ENDING_CONSTRAINT, FILE_CORPUS
from daemon_eval.runtime.registry import Registry
from daemon_eval.runtime.workers import use_workers
from daemon_eval.util.code_hash import hash_harness
from daemon_eval.util.errors import UserError
from daemon_eval.util.spec import Spec

_CHAT_SETTINGS = ("chat", "system", "template_options")
_SPLIT_SETTINGS = ("prompt_tokens", "max_new_tokens", "fit_size", "eval_size", *_CHAT_SETTINGS)
_RULES = ("max_new_tokens", "stop_at_eos", *_CHAT_SETTINGS)


def open_context(
    settings: Settings, registry: Registry | None = None, named: Sequence[Any] = ()
) -> RunContext:
    """Build the run's context, without reading any model or corpus.

    `named` lists the constraints that the caller spelled out, as opposed to the default ones.
    If the model can neither count tokens nor score, `settings` gains the model that does.
    """
    registry, out = registry or Registry(settings["plugins"]), settings["out"]
    registry.models = {"evaluator": settings["evaluator"], "encoder": settings["encoder"]}
    registry.featurisers = settings["featurisers"]
    constraints = _constraints(registry, settings["constraints"])
    spelled_out = _constraints(registry, named).specs
    # A goal may ask for texts that end otherwise than people's.
    has_defaults = set(CONSTRAINTS) <= set(constraints.specs) and not constraints.goals
    ending = (
        ENDING_CONSTRAINT if has_defaults and ENDING_CONSTRAINT not in constraints.specs else None
    )
    context = RunContext(
        Model(settings["model"]),
        Request(settings["max_new_tokens"], seed=settings["seed"]),
        backend_spec=specs(registry, "backend", [settings["backend"]])[0],
        pinned_tokenizer=settings["tokenizer"],
        constraints=replace(constraints, named=spelled_out, ending=ending),
        registry=registry,
        cache=BatchCache(None if out is None else Path(out), settings["progress"]),
    )
    if context.backend.chat_only:  # Building the backend also checks its name and options.
        settings["tokenizer"] = settings["tokenizer"] or DEFAULTS["model"]
        settings["evaluator"] = settings["evaluator"] or DEFAULTS["model"]
        registry.models = {**registry.models, "evaluator": settings["evaluator"]}
        context = replace(context, pinned_tokenizer=settings["tokenizer"])
    for spec in context.constraints.specs:
        context.metric(spec)
    if settings["workers"] or settings["ray"]:
        use_workers(context, settings["model"], settings["workers"], settings["ray"])
    return context


def backend_notes(context: RunContext, given: Settings) -> list[str]:
    """Return the backend's notes, and say where the default model has stood in for the run's."""
    jobs = {"tokenizer": "counts lengths", "evaluator": "is the evaluator"}
    unset = [name for name in jobs if context.backend.chat_only and not given.get(name)]
    note = (
        f"The model is known only by its name, so {DEFAULTS['model']} "
        f"{' and '.join(map(jobs.__getitem__, unset))}. "
        f"To choose another, add {' and '.join(f'--{name} ID' for name in unset)}."
    )
    return [note] * bool(unset) + context.backend.notes()


def specs(registry: Registry, kind: str, wanted: Sequence[Any]) -> list[str]:
    """Return each plugin's SPEC once. An object of the caller's is registered to get one."""
    named = (each if isinstance(each, str) else registry.adopt(kind, each) for each in wanted)
    return list(dict.fromkeys(named))


def _constraints(registry: Registry, wanted: Sequence[Any]) -> Constraints:
    """Divide each constraint's SPEC into its metric and its goal."""
    metrics, goals = [], dict[str, Goal]()
    for spec in specs(registry, "metric", wanted):
        own = registry.find("metric", Spec.parse(spec).name).options
        metric, goal = Goal.split(spec, [option.name for option in own])
        if goal and goals.setdefault(metric, goal) != goal:
            raise UserError(f"{metric} has two goals. For a range, write at-least=A,at-most=B.")
        metrics.append(metric)
    return Constraints(list(dict.fromkeys(metrics)), goals)


def with_rules(context: RunContext, settings: Settings, pairs: bool) -> RunContext:
    """Return the context with its rules for generating: the chat, the end of text, the length.

    A window of a document runs to its full length. With `pairs`, a text may end sooner, and may
    be a chat's reply.
    """
    chat, system, options = settings["chat"], settings["system"], settings["template_options"] or {}
    own, chat_only = context.backend.tokenizer, context.backend.chat_only
    has_template = chat_only or (own is not None and own.has_chat_template)
    if chat_only and (chat is False or not pairs):
        raise UserError(
            f"The backend {Spec.parse(context.backend_spec).name} only replies to messages. Give "
            "chats, or prompt and reference pairs, as --data, and leave out --no-chat."
        )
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
    # The options are checked even with no chat, since lm-eval applies the template itself.
    if options and not chat_only:
        if own is None or not has_template:
            raise UserError(
                f"{context.model.name} has no chat template. Leave out --template-option."
            )
        check_template_options(own.inner, options)
    request = replace(
        context.request, stop_at_eos=pairs, chat=chat, system=system, template_options=options
    )
    if not chat_only and (own is None or own.is_like(context.tokenizer)):
        return replace(context, request=request)
    # The model's own tokens may be shorter than those that count the length.
    longer = replace(request, max_new_tokens=math.ceil(HEADROOM * request.max_new_tokens))
    return replace(context, request=longer, pinned_limit=request.max_new_tokens)


def with_given_rules(context: RunContext, settings: Settings, pairs: bool = True) -> RunContext:
    """Return the context with the rules for scoring existing texts. The model is not read."""
    request = replace(
        context.request,
        max_new_tokens=settings["max_new_tokens"],
        stop_at_eos=pairs,
        chat=any(map(settings.get, _CHAT_SETTINGS)),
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
    choose_length: bool = False,
) -> tuple[RunContext, Split]:
    """Split the corpus, and return the context with the rules that its examples call for.

    Both are stored in the output folder, so that a repeated run loads no tokenizer.

    Args:
        context: The run.
        settings: The completed settings.
        fit: Whether fitting examples are wanted.
        evaluate: Whether evaluation examples are wanted.
        exclude: The hashes of documents to keep out of evaluation.
        usual_fit_size: The most fitting examples to take if `fit_size` is not set.
        choose_length: Whether pairs get a length that suits their references, in place of
            `max_new_tokens`.
    """
    from pydantic import TypeAdapter

    held_out, encoding = settings["eval_data"], settings["encoding"]
    data = _corpus(context, settings["data"], encoding)
    eval_data = None if held_out is None else _corpus(context, held_out, encoding)

    where = read_where(settings["where"])

    def picked(corpus: Corpus, name: str) -> Corpus:
        return FilteredCorpus(corpus, where, name) if where else corpus

    def with_length(tokens: int, pairs: bool) -> RunContext:
        request = replace(context.request, max_new_tokens=tokens)
        return with_rules(replace(context, request=request), settings, pairs)

    def fits(prompts: Sequence[str], tokens: int) -> bool:
        request = with_length(tokens, pairs=True).request
        try:
            context.backend.check_length(prompts, request)
        except UserError:
            return False
        return True

    def read() -> tuple[RunContext, Split]:
        wanted = settings["prompt_tokens"] + settings["max_new_tokens"]
        chooser = partial(default_length, tokenizer=context.tokenizer, fits=fits)
        try:
            split = make_split(
                picked(data, "the data"),
                eval_data and picked(eval_data, "the evaluation data"),
                context.tokenizer,
                prompt_tokens=settings["prompt_tokens"],
                max_new_tokens=settings["max_new_tokens"],
                fit_size=settings["fit_size"] if fit else 0,
                eval_size=settings["eval_size"] if evaluate else 0,
                exclude=exclude,
                usual_fit_size=usual_fit_size,
                choose_length=chooser if choose_length else None,
            )
        except UserError:
            # Too little text may only be the symptom of a length that no run could have.
            context.backend.check_length([""], replace(context.request, max_new_tokens=wanted - 1))
            raise
        new_context = with_length(split.max_new_tokens, split.pairs)
        if settings["template_options"] and not new_context.request.chat:
            raise UserError("--template-option needs a chat: pairs as --data, and no --no-chat.")
        if split.pairs and not new_context.request.chat:
            split = split.spaced(context.tokenizer, new_context.limit)
        prompts = [example.prompt for example in split.fit + split.evaluation]
        context.backend.check_length(prompts, new_context.request)
        notes = [*split.notes, *conversation_notes(prompts, new_context.request)]
        return new_context, replace(split, notes=notes)

    def as_data() -> object:
        new_context, split = read()
        rules = {rule: getattr(new_context.request, rule) for rule in _RULES}
        return rules, new_context.pinned_limit, split

    corpora = [_corpus_signature(each, context) for each in (data, eval_data) if each is not None]
    if not all(corpora):  # Nothing would show that such a corpus has changed.
        return read()
    with context.backend.blamed("to say what it depends on"):
        reader = [context.tokenizer_model.tokenizer_revision, context.backend.signature(context)]
    options = [fit, evaluate, sorted(exclude), usual_fit_size, *map(settings.get, _SPLIT_SETTINGS)]
    options += [where, choose_length]
    stored = context.stored("split", [hash_harness(), corpora, reader, options], as_data)
    rules, pinned, plain = stored
    new_context = replace(context, request=replace(context.request, **rules), pinned_limit=pinned)
    split = TypeAdapter(Split).validate_python(plain)
    fitting = with_stored_prompts(split.fit, plain["fit"])
    evaluation = with_stored_prompts(split.evaluation, plain["evaluation"])
    return new_context, replace(split, fit=fitting, evaluation=evaluation)


def conversation_notes(prompts: Sequence[str], request: Request) -> list[str]:
    """Say where conversations do not reach the model as the user may expect."""
    conversations = [prompt for prompt in prompts if isinstance(prompt, Conversation)]
    if conversations and not request.chat:
        return [
            f"With no chat template in use, the model reads {len(conversations)} conversations as "
            "transcripts, and may write on past its own turn."
        ]
    own = sum(each.messages[0]["role"] == "system" for each in conversations)
    if own and request.system:
        return [f"{own} of {len(prompts)} prompts keep their own system turn in place of --system."]
    return []


def download_corpora(context: RunContext, settings: Settings) -> None:
    """Let each corpus fetch what it would otherwise read over the network."""
    for data in (settings["data"], settings["eval_data"]):
        if isinstance(data, str | Corpus):
            corpus = _corpus(context, data, settings["encoding"])
            with corpus.blamed("to download"):
                corpus.download()


def _corpus_signature(corpus: Corpus, context: RunContext) -> object:
    """Return what a corpus's text depends on, or a false value if the corpus does not say."""
    with corpus.blamed("to read"):
        facts = context.folder and corpus.depends_on(context)
    return facts and [corpus.identity.spec, corpus.identity.source(), facts]


def _is_a_path(item: object) -> bool:
    return isinstance(item, Path) or (isinstance(item, str) and os.path.isfile(item))  # noqa: PTH113


def _corpus(context: RunContext, data: Any, encoding: str | None) -> Corpus:
    """Build a corpus from a SPEC, a path, the caller's own corpus, or texts in memory."""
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
