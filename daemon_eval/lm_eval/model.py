"""The lm-eval model `daemon`, which runs any of our decoders on any generation task."""

import copy
import json
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import lm_eval.models  # noqa: F401 - Its own models load only into an empty registry.
import torch
from lm_eval.api.instance import Instance
from lm_eval.api.model import LM, CacheHook
from lm_eval.api.registry import register_model
from lm_eval.models.utils import normalize_gen_kwargs

from daemon_eval.harness.decoder_run import DecoderRun
from daemon_eval.harness.generating import Generator
from daemon_eval.harness.settings import Settings
from daemon_eval.lm_eval.arguments import merge_template_options, task_decoder, with_options
from daemon_eval.lm_eval.prompts import truncate_to_fit, with_empty_reasoning
from daemon_eval.runtime.context import RunContext
from daemon_eval.runtime.presets import FITTED_DECODER, LOCAL_BACKEND, PLAIN_SAMPLER
from daemon_eval.util.digest import digest
from daemon_eval.util.errors import UserError
from daemon_eval.util.spec import Spec
from daemon_eval.util.storage import to_json

_SIGNATURE_KEY = "daemon-eval signature"


class _Generator(Generator):
    # lm-eval applies the chat template itself, unless the decoder was fitted for chat.
    defaults: ClassVar[Settings] = {"chat": False}


@register_model("daemon")
class DaemonLM(LM):  # type: ignore[misc]
    """A decoder as an lm-eval model. Its arguments are flat, since lm-eval splits them at commas.

    Args:
        pretrained: A Hugging Face id, a folder or a loaded model.
        decoder: The decoder. With no decoder and no options, the task's own arguments choose one.
        plugin: Python files to load as plugins, as a list or separated by semicolons.
        backend: The backend's SPEC.
        tokenizer: The tokenizer for a backend that has none.
        dtype: The precision of a local model.
        seed: The seed for sampling. By default it is lm-eval's `--seed`.
        template_options: The chat template's variables.
        chat_template_args: The same variables, under the name that lm-eval's `hf` model uses.
        enable_thinking: The template's variable of that name.
        device: The device of a local model.
        batch_size: The batch size for log-likelihoods. Generation goes by the free memory.
        max_batch_size: The limit of an automatic batch size for log-likelihoods.
        **options: The decoder's options, such as `p=0.9` or `fit=FILE`.
    """

    def __init__(
        self,
        pretrained: Any = None,
        decoder: Any = None,
        plugin: str | Sequence[str] = (),
        backend: str = LOCAL_BACKEND,
        tokenizer: str | None = None,
        dtype: str | None = None,
        seed: int | None = None,
        template_options: Mapping[str, Any] | None = None,
        chat_template_args: Mapping[str, Any] | None = None,
        enable_thinking: bool | None = None,
        device: str | None = None,
        batch_size: int | str = 1,
        max_batch_size: int = 64,
        **options: object,
    ) -> None:
        super().__init__()
        for name in options.keys() & {"revision", "max_length", "trust_remote_code", "peft"}:
            raise UserError(
                f"{name}= is for lm-eval's hf model. Give daemon a model's id or folder."
            )
        if "think_end_token" in options:
            raise UserError("daemon finds the end of reasoning itself. Leave out think_end_token=.")
        self.follows_task = decoder is None and not options
        if decoder is None or isinstance(decoder, str):
            decoder = with_options(
                decoder or (FITTED_DECODER if "fit" in options else PLAIN_SAMPLER), options
            )
        if Spec.parse(backend).name == LOCAL_BACKEND:
            # cuda:0 is lm-eval's default, which it sends on machines with no GPU too.
            placement = {"dtype": dtype, "device": None if device == "cuda:0" else device}
            backend = with_options(backend, {k: v for k, v in placement.items() if v})
        plugins = plugin.split(";") if isinstance(plugin, str) else plugin
        settings: Settings = {"backend": backend, "plugins": plugins}
        if variables := merge_template_options(
            template_options, chat_template_args, enable_thinking=enable_thinking
        ):
            settings["template_options"] = variables
        if tokenizer is not None:
            settings["tokenizer"] = tokenizer
        if pretrained is not None:
            settings["model"] = pretrained
        self.generator = _Generator(decoder, **settings)
        self.decoder_run, self.seed = self.generator.decoder_run, seed
        self.backend_options = Spec.parse(backend).options
        self.truncated_prompts = 0
        self.batching = {"batch_size": batch_size, "max_batch_size": max_batch_size}
        self._hf_model: Any = None

    @property
    def context(self) -> RunContext:
        """The run's context, with the seed that holds now."""
        # lm-eval gives its seed only to torch, and may do so after this model is made.
        context = self.generator.context
        seed = torch.initial_seed() if self.seed is None else self.seed
        return context.with_seed(seed)

    def generate_until(self, requests: Sequence[Instance]) -> list[str]:
        groups = defaultdict(list)
        for index, request in enumerate(requests):
            groups[to_json(request.args[1])].append(index)
        texts: dict[int, str] = {}
        for indices in groups.values():
            texts.update(zip(indices, self._generate([requests[i] for i in indices]), strict=True))
        return [texts[index] for index in range(len(requests))]

    def loglikelihood(self, requests: Sequence[Instance]) -> Any:
        prompts = with_empty_reasoning([request.args[0] for request in requests], self.context)
        return self._load_hf_model().loglikelihood(
            [
                replace(request, arguments=(prompt, *request.args[1:]))
                for prompt, request in zip(prompts, requests, strict=True)
            ]
        )

    def loglikelihood_rolling(self, requests: Sequence[Instance]) -> Any:
        return self._load_hf_model().loglikelihood_rolling(requests)

    @property
    def tokenizer_name(self) -> str:
        """The name under which lm-eval caches templated prompts. It covers all that shapes them."""
        model, options = self.context.model, self.context.request.template_options
        return f"{model.name.replace('/', '__')}-{digest(model.tokenizer_revision, options)[:8]}"

    def get_model_info(self) -> dict[str, int]:
        """Return what lm-eval should store with its results."""
        return {"truncated_prompts": self.truncated_prompts}

    def apply_chat_template(
        self, chat_history: list[dict[str, str]], add_generation_prompt: bool = True
    ) -> str:
        if self.context.request.chat:
            raise UserError(
                "This fit applies the template itself. Leave out --apply_chat_template."
            )
        model, options = self.context.model, self.context.request.template_options
        if not model.tokenizer.has_chat_template:
            raise UserError(f"{model.name} has no chat template. Leave out --apply_chat_template.")
        return model.tokenizer.apply_chat_template(chat_history, options, add_generation_prompt)

    def set_cache_hook(self, cache_hook: CacheHook) -> None:
        """Refuse another model's or decoder's cache, since lm-eval's keys leave the model out."""
        # lm-eval never replays a task's own sampling, so there the seed doesn't matter.
        context = self.generator.context if self.follows_task else self.context
        signature = digest(to_json([self.follows_task, self.decoder_run.signature(context)]))
        stored = cache_hook.dbdict
        if len(stored) and stored.get(_SIGNATURE_KEY) != signature:
            raise UserError(
                "--use_cache holds another model's or decoder's answers. Name a new one."
            )
        stored[_SIGNATURE_KEY] = signature

    def _generate(self, requests: Sequence[Instance]) -> list[str]:
        """Answer requests that share their generation arguments."""
        arguments = normalize_gen_kwargs(requests[0].args[1])
        limit, stops = arguments["max_gen_toks"], tuple(filter(None, arguments["until"]))
        wanted = replace(self.context.request, max_new_tokens=limit, stops=stops)
        decoder_run = self.decoder_run
        context = replace(self.context, request=wanted, pinned_limit=None)
        if self.follows_task:
            decoder_run = DecoderRun.of(task_decoder(arguments), context)
            decoder_run.check(context)
        elif decoder_run.saved:
            # A fit keeps its own rules. If it needs its own length too, texts are cut afterwards.
            self._check_fit(requests, limit)
            context = self.context
            if decoder_run.saved.fit.is_per_token:
                request = replace(context.request, max_new_tokens=limit, stops=stops)
                context = replace(context, request=request, pinned_limit=None)
        prompts = self._truncate_prompts([request.args[0] for request in requests], context)
        texts = self.generator.continue_texts(prompts, decoder_run, context)
        if limit < context.limit:
            texts = [context.tokenizer.cut(text, limit) for text in texts]
        return [wanted.before_stop(text) for text in texts]

    def _truncate_prompts(self, whole: Sequence[str], context: RunContext) -> list[str]:
        prompts = [truncate_to_fit(prompt, context) for prompt in whole]
        if truncated := sum(a != b for a, b in zip(prompts, whole, strict=True)):
            self.truncated_prompts += truncated
            warnings.warn(
                f"{truncated} of {len(whole)} prompts lose their start, as on lm-eval's own "
                f"models, to leave room for {context.request.max_new_tokens} new tokens. Lower "
                "max_gen_toks or --num_fewshot, or use a model with a longer context.",
                stacklevel=1,
            )
        return prompts

    def _check_fit(self, requests: Sequence[Instance], limit: int) -> None:
        """Refuse a fit that is for shorter texts, or that has seen the task's documents."""
        saved = self.decoder_run.saved
        assert saved is not None
        docs = [request.doc for request in requests if "daemon_eval" in (request.doc or {})]
        if docs:  # Our tasks ask for more tokens than they score.
            limit = min(limit, json.loads(docs[0]["daemon_eval"])["max_new_tokens"])
        if limit > (fitted := saved.conditions.max_new_tokens) and not saved.fit.is_per_token:
            raise UserError(
                f"The task wants {limit} tokens, and this fit holds for {fitted}. Fit with "
                f"--max-new-tokens {limit}, or pass --gen_kwargs max_gen_toks={fitted}."
            )
        if set(saved.documents) & {doc["document"] for doc in docs}:
            raise UserError("This fit has seen some of the task's documents. Fit on other text.")

    def _load_hf_model(self) -> Any:
        """Load lm-eval's `hf` model once, so that the log-likelihoods are exactly its own."""
        if self._hf_model is None:
            from lm_eval.models.huggingface import HFLM

            model, about = self.context.model, self.context.backend.depends_on(self.context)
            if self.context.backend.chat_only or str(about.get("revision")).startswith("server:"):
                raise UserError(
                    "This task wants log-likelihoods, which would come from local weights and not "
                    "from the server's. Run it with lm-eval's own --model local-completions."
                )
            dtype = str(self.backend_options.get("dtype", "auto"))
            base = model.base or model  # An adapter's folder holds only the adapter.
            weights = base.name if model.loaded is None else copy.deepcopy(model.loaded)
            if isinstance(weights, torch.nn.Module) and dtype != "auto":
                weights.to(getattr(torch, dtype))  # HFLM takes a loaded model as it is.
            self._hf_model = HFLM(
                weights,
                tokenizer=copy.deepcopy(model.tokenizer.inner),
                device=str(self.backend_options.get("device") or about.get("device") or "cpu"),
                dtype=dtype,
                peft=model.name if model.base else None,
                **self.batching,
            )
        return self._hf_model
