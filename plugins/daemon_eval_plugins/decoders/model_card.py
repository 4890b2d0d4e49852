"""The sampler `model-card`, which follows the checkpoint's own generation config."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from annotated_types import Ge

from daemon_eval import Context, Spec, UserError
from daemon_eval_plugins.decoders.stack import Sample

# These give the option of `sample` for each setting. `generate()` truncates only if it samples.
_PENALTIES = {"repetition_penalty": "repetition_penalty", "no_repeat_ngram_size": "no_repeat_ngram"}
_TRUNCATIONS = {
    **{name: name for name in ("top_h", "top_k", "top_p", "min_p")},
    **{"typical_p": "typical", "epsilon_cutoff": "epsilon", "eta_cutoff": "eta"},
}


@dataclass(kw_only=True)
class ModelCard(Sample):
    """Decodes as transformers' generate() would with the checkpoint's own generation config.

    Attributes:
        temperature: A temperature in place of the checkpoint's. It also turns sampling on.
    """

    temperature: Annotated[float, Ge(0)] | None = None  # type: ignore[assignment]

    def defaults(self, context: Context) -> Mapping[str, Any]:
        # On the hub, a server's short name may belong to quite another model.
        if context.backend.chat_only and "/" not in context.model.name:
            raise UserError(f"{context.model.name} is a server's name, with no generation config.")
        config = dict(context.model.generation_settings)
        samples, temperature = config.pop("do_sample"), config.pop("temperature")
        if self.temperature is not None:
            temperature = self.temperature
        elif not samples:
            temperature = 0.0
        options = _PENALTIES | (_TRUNCATIONS if temperature else {})
        found = {"temperature": temperature} | {
            options[k]: config[k] for k in options if k in config
        }
        if refused := [name for name in config if name not in _PENALTIES | _TRUNCATIONS]:
            raise UserError(
                f"The generation config of {context.model.name} sets {' and '.join(refused)}, "
                f"which model-card cannot follow. For its other settings, use {_spec(found)}."
            )
        try:
            checked = context.decoder(str(_spec(found)))
        except UserError as error:
            raise UserError(
                f"The generation config of {context.model.name} cannot be followed. {error}"
            ) from error
        return {name: getattr(checked, name) for name in found}

    def check(self, context: Context) -> None:
        super().check(context)
        settings, label, name = self.settings(context), self.identity.label, context.model.name
        if self.processors:
            settings["processors"] = self.processors
        note = f"{label} stands for {_spec(settings)}, by the generation config of {name}."
        if not settings["temperature"] and self.temperature is None:
            penalised = "" if settings.keys() == {"temperature"} else f" ({_spec(settings)})"
            note = (
                f"{label} is greedy decoding{penalised}, since the generation config of {name} "
                "does not turn sampling on. To sample, give it a temperature."
            )
        warnings.warn(note, stacklevel=1)


def _spec(settings: Mapping[str, Any]) -> Spec:
    return Spec("sample", {name.replace("_", "-"): value for name, value in settings.items()})
