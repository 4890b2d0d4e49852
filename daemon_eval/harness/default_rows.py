"""The default rows depend on whether the run is a chat, and on what its backend can do."""

from typing import Any

from daemon_eval.harness.decoder_run import DecoderRun
from daemon_eval.harness.settings import Settings, as_list
from daemon_eval.runtime.context import RunContext
from daemon_eval.runtime.presets import CHAT_DECODERS, DECODERS, PRESETS, SUBSTITUTES
from daemon_eval.util.code_hash import hash_harness
from daemon_eval.util.errors import UserError


def decoders_to_run(given: Settings, context: RunContext) -> tuple[list[Any], list[str]]:
    """Expand the word `default` into the rows that can run, and return notes on any others."""
    wanted = as_list(given.get("decoders", "default"))
    if "default" not in wanted:
        return wanted, []
    usual = CHAT_DECODERS if context.request.chat else DECODERS
    defaults = PRESETS[given.get("preset") or "quick"].get("decoders", usual)

    def refusals() -> dict[str, str]:
        found = {}
        for spec in defaults:
            run = DecoderRun.of(spec, context)
            try:
                run.check(context)
            except UserError as error:
                if run.needs_fit and "constraints" in given:  # The user has asked for this fit.
                    raise
                found[spec] = str(error)
        return found

    # The answer is stored, so that a finished run loads no model. A stored refusal is checked
    # again, since its cause may have been temporary.
    inputs = [hash_harness(), defaults, context.backend.signature(context), context.request]
    refused = context.stored("default rows", inputs, refusals) and refusals()
    if len(refused) == len(defaults):
        raise UserError(refused[defaults[0]])
    rows = (SUBSTITUTES.get(spec) if spec in refused else spec for spec in defaults)
    kept = list(filter(None, rows))
    notes = [f"The default row {spec} is left out: {why}" for spec, why in refused.items()]
    return [x for each in wanted for x in (kept if each == "default" else [each])], notes
