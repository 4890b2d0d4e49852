"""Each kind of server takes other settings, so the backend first finds out which kind it has."""

from contextlib import suppress

from daemon_eval_plugins.backends.connection import Connection, ReplyError
from daemon_eval_plugins.backends.openai.replies import Listing, ModelCard
from daemon_eval_plugins.backends.openai_chat.chat_model import ChatModel
from daemon_eval_plugins.backends.openai_chat.completions import LlamaCppModel, VllmModel
from daemon_eval_plugins.backends.openai_chat.hosted import HostedModel
from daemon_eval_plugins.backends.openai_chat.ollama import OllamaModel, Tags, Version

_BY_OWNER: dict[str, type[LlamaCppModel | VllmModel]] = {
    "llamacpp": LlamaCppModel,
    "vllm": VllmModel,
    "sglang": VllmModel,
}


def find_model(connection: Connection, name: str) -> ChatModel:
    cards: list[ModelCard] = []
    try:
        cards = connection.get("/models", Listing).data
    except ReplyError as error:
        # Some hosted APIs list no models, or not in this form, but a busy server is no such API.
        if error.status in (429, 503):
            raise
    if cards and (kind := _BY_OWNER.get(cards[0].owned_by or "")):
        # llama.cpp would answer to any name, so that one model could pass for another.
        if card := next((each for each in cards if each.id == name), None):
            return kind(connection, card)
        raise connection.error(_not_served(connection, name, [each.id for each in cards]))
    if (tags := _ollama_tags(connection)) is None:
        return _behind_a_gateway(connection, HostedModel(connection, name))
    for tag in tags.models:
        if tag.name.lower() in (name.lower(), f"{name.lower()}:latest"):
            return OllamaModel(connection, tag)
    raise connection.error(_not_served(connection, name, [tag.name for tag in tags.models]))


def _behind_a_gateway(connection: Connection, model: HostedModel) -> ChatModel:
    """Recognise by their replies the engines whose defaults would truncate a plain request."""
    if model.greeting.system_fingerprint == "fp_ollama":
        raise connection.error(
            "passes requests to Ollama's /v1 route, which applies the model's own top_k and "
            "repeat penalty to each. Give Ollama's own address as base_url."
        )
    return LlamaCppModel(connection, model.card) if model.greeting.timings else model


def _ollama_tags(connection: Connection) -> Tags | None:
    with suppress(ReplyError):
        connection.get(f"{connection.root}/api/version", Version)
        return connection.get(f"{connection.root}/api/tags", Tags)
    return None


def _not_served(connection: Connection, name: str, names: list[str]) -> str:
    served = connection.quote(", ".join(names)) if names else "no model"
    return f"serves {served}, not {name!r}. Give --model the server's name for the model."
