"""In this KV cache, a prompt's candidates share its keys and values."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from daemon_eval_plugins.backends.transformers.attention import AttentionOptions, attention_bias
from daemon_eval_plugins.backends.transformers.prefill import Prefill, PromptLayer

# A CPU multiplies by a whole buffer twice as fast as by a part, so buffers grow as they fill.
_ROOM_AT_ONCE = 16
_LIVE_SHARE_TO_SHRINK = 0.7  # Dropping prompts copies their keys and values, so several go at once.


@dataclass
class _LayerCache:
    prompt: PromptLayer
    keys: Tensor  # The shape is [rows, heads, room, size], with zeros in the spare room.
    values: Tensor


class SharedPromptCache:
    """A KV cache that holds each prompt once, and the generated tokens of each row."""

    def __init__(self, prefill: Prefill, count: int, max_new_tokens: int) -> None:
        """Make `count` rows for each prompt."""
        self.is_token, self.max_new_tokens = prefill.is_token, max_new_tokens
        self.length = self.room = 0  # The length counts the new tokens, with the one being added.
        prompts = torch.arange(len(self.is_token), device=self.is_token.device)
        self._assign(prompts.repeat_interleave(count))
        self.layers = {
            module: _LayerCache(layer, self._no_room(layer.keys), self._no_room(layer.values))
            for module, layer in prefill.layers.items()
        }
        # For each row and step, this names the row that computed what is stored there.
        self.writers = _row_indices(len(self.prompt_of_row), max_new_tokens, prompts.device)
        self.biases: dict[int | None, Tensor] = {}

    def advance(self) -> Tensor:
        """Make room for one more token in each row, and return those tokens' positions."""
        if self.length == self.max_new_tokens:
            raise IndexError(f"the request left room for {self.length} steps only")
        if self.length == self.room:
            self.reserve(min(self.room + _ROOM_AT_ONCE, self.max_new_tokens))
        self.length += 1
        self.biases.clear()
        return self.prompt_lengths + (self.length - 1)

    def reserve(self, room: int) -> None:
        """Grow each row to this many tokens."""
        more, self.room = (0, 0, 0, room - self.room), room
        for layer in self.layers.values():
            layer.keys, layer.values = pad(layer.keys, more), pad(layer.values, more)

    def select(self, rows: Tensor) -> None:
        """Keep these rows, copying only what differs, since a search's rows share most steps."""
        wanted, grows = self.writers[rows, : self.length], len(rows) > len(self.writers)
        missing = wanted >= 0 if grows else wanted != self.writers[: len(rows), : self.length]
        into, steps = missing.nonzero(as_tuple=True)

        def reordered(buffer: Tensor) -> Tensor:
            kept = buffer.new_zeros(len(rows), *buffer.shape[1:]) if grows else buffer[: len(rows)]
            kept[into, :, steps] = buffer[rows[into], :, steps]
            return kept

        for layer in self.layers.values():
            layer.keys, layer.values = reordered(layer.keys), reordered(layer.values)
        self.writers = _row_indices(len(rows), self.max_new_tokens, rows.device)
        self.writers[:, : self.length] = wanted
        prompt_of_row = self.prompt_of_row[rows]
        live, among_live = prompt_of_row.unique(return_inverse=True)
        if len(live) <= _LIVE_SHARE_TO_SHRINK * len(self.is_token):
            self.is_token, prompt_of_row = self.is_token[live], among_live
            for layer in self.layers.values():
                layer.prompt = layer.prompt.part(live)
        self._assign(prompt_of_row)

    def attend(
        self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, how: AttentionOptions
    ) -> Tensor:
        layer = self.layers[module]
        prompt, width = layer.prompt, layer.prompt.keys.shape[2]
        layer.keys[:, :, self.length - 1 : self.length] = key
        layer.values[:, :, self.length - 1 : self.length] = value
        # Query heads that share a key head become rows of one product.
        grouped = (query * how.scale).to(layer.keys.dtype).reshape(*key.shape[:2], -1, key.shape[3])
        on_prompt = self._with_prompts(grouped, prompt.keys.mT)
        scores = torch.cat([on_prompt, grouped @ layer.keys.mT], -1)
        weights = how.weights(scores.view(*query.shape[:3], -1), self._bias(prompt)).view_as(scores)
        output = weights[..., width:].contiguous() @ layer.values
        output += self._with_prompts(weights[..., :width], prompt.values)
        return output.view(*query.shape[:3], -1)

    def _bias(self, prompt: PromptLayer) -> Tensor:
        """Return this step's `attention_bias`, which the layers of one window size share."""
        if prompt.window not in self.biases:
            in_prompt = self.is_token[self.prompt_of_row, -prompt.keys.shape[2] :]
            is_token = pad(in_prompt, (0, self.length), value=True)
            bias = attention_bias(is_token, 1, prompt.window, prompt.keys)
            self.biases[prompt.window] = pad(bias, (0, self.room - self.length), value=-torch.inf)
        return self.biases[prompt.window]

    def _no_room(self, like: Tensor) -> Tensor:
        return like.new_zeros(len(self.prompt_of_row), like.shape[1], 0, like.shape[3])

    def _assign(self, prompt_of_row: Tensor) -> None:
        """Number each row among the rows of its prompt."""
        self.prompt_of_row, self.prompt_lengths = prompt_of_row, self.is_token.sum(1)[prompt_of_row]
        in_prompt = nn.functional.one_hot(prompt_of_row, len(self.is_token))
        self.slot_of_row = (in_prompt.cumsum(0) * in_prompt).sum(1) - 1
        self.slots = int(self.slot_of_row.max()) + 1
        every_slot = torch.arange(len(self.is_token) * self.slots, device=prompt_of_row.device)
        self.is_in_order = torch.equal(prompt_of_row, every_slot // self.slots)

    def _with_prompts(self, rows: Tensor, matrices: Tensor) -> Tensor:
        """Multiply rows of shape [rows, heads, group, size] by their own prompts' matrices."""
        if self.is_in_order:
            slotted = torch.unflatten(rows, 0, (-1, self.slots)).transpose(1, 2).contiguous()
        else:
            slotted = rows.new_zeros(len(matrices), rows.shape[1], self.slots, *rows.shape[2:])
            slotted[self.prompt_of_row, :, self.slot_of_row] = rows
        product = torch.unflatten(slotted.flatten(2, 3) @ matrices, 2, (self.slots, -1))
        if self.is_in_order:
            return product.transpose(1, 2).flatten(0, 1)
        return product[self.prompt_of_row, :, self.slot_of_row]


def _row_indices(rows: int, steps: int, device: torch.device) -> Tensor:
    return torch.arange(rows, device=device)[:, None].repeat(1, steps)
