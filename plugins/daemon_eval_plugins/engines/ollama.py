"""Ollama's options. It has two runners, which apply the same options differently."""

from typing import Literal

from daemon_eval import Request
from daemon_eval_plugins.engines.engine import PENALTIES, Engine, Inexpressible, length_limit

Runner = Literal["llama.cpp", "ollama"]

_RUNNERS: dict[Runner, Engine] = {
    "llama.cpp": Engine(
        "Ollama's llama.cpp runner",
        (*PENALTIES, "top_k", "typical_p", "top_p", "min_p", "temperature"),
        has_window=True,
        penalizes_prompt=True,
    ),
    # It accepts the other options, and ignores them.
    "ollama": Engine("Ollama's own runner", ("top_k", "temperature", "top_p", "min_p")),
}
# Ollama passes -1 on to llama.cpp, whose sampler takes it to mean no tokens at all.
_WHOLE_TEXT = 2**18


def ollama_options(request: Request, runner: Runner | None = None) -> dict[str, object]:
    """Return the `options` of a request to /api/chat, which are also a Modelfile's parameters.

    Args:
        request: How to sample.
        runner: The runner that serves the model. By default the options must be right on both.
    """
    if request.bias or not request.stop_at_eos:
        raise Inexpressible("Ollama", "a bias" if request.bias else "a ban on ending the text")
    if runner:
        return _options(request, runner)
    found, refusals = dict[Runner, dict[str, object]](), list[Inexpressible]()
    for each in _RUNNERS:
        try:
            found[each] = _options(request, each)
        except Inexpressible as refusal:
            refusals.append(refusal)
    if not found:
        setting = refusals[0].setting
        others = [str(each) for each in refusals if each.setting != setting]
        raise Inexpressible("Ollama", setting, *others)
    if refusals or found["llama.cpp"] != found["ollama"]:
        setting = refusals[0].setting if refusals else "min-p and a temperature"
        raise Inexpressible(
            "Ollama",
            f"{setting} in the same way on both of its runners",
            f"Name the runner, as in --to ollama:runner={next(iter(found))}, if it is the model's. "
            "Ollama 0.24 runs architectures such as llama and qwen2 on the runner llama.cpp, and "
            "newer ones such as qwen3 and gemma3 on the runner ollama.",
        )
    return found["ollama"]


def _options(request: Request, runner: Runner) -> dict[str, object]:
    request = _RUNNERS[runner].restate(request)
    window = _WHOLE_TEXT if request.penalty_window is None else request.penalty_window
    return {
        "num_predict": length_limit(request) or -1,
        "temperature": request.temperature,
        "top_k": request.top_k or 0,
        "top_p": request.top_p or 1.0,
        "min_p": request.min_p or 0.0,
        "typical_p": request.typical_p or 1.0,
        "repeat_penalty": request.repetition_penalty,
        "presence_penalty": request.presence_penalty,
        "frequency_penalty": request.frequency_penalty,
        "repeat_last_n": window if set(PENALTIES) & set(request.rules) else 0,
        "seed": -1,
        # An empty list would remove the stops that the model's chat template needs.
        **({"stop": list(request.stops)} if request.stops else {}),
    }
