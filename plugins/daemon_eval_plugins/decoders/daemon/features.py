"""The built-in token features, from which `daemon` makes its calibrated proposal."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from daemon_eval import PADDING, Context, Register, Step, Tables, TokenFeature, Tokens, hookimpl
from daemon_eval_plugins.decoders.daemon.embeddings import principal_axes, projected
from daemon_eval_plugins.decoders.daemon.sentence_ends import has_ended_sentence, sentence_tables

if TYPE_CHECKING:
    from torch import Tensor

_PROBES = 512
_LONG_REPEAT = 7
_FEWEST_COUNTED = 30_000
_WINDOWS = (3, 8, 32)


class Confidence(TokenFeature):
    """Sharpens or flattens the model's distribution, by its entropy and the place in the text."""

    rate = 0.01

    def fit_tables(self, counts: Tensor, context: Context) -> Tables:
        return _longest(counts, context)

    def values(self, step: Step, tokens: Tokens, tables: Tables) -> Tensor:
        return _stacked(1, step.entropy, _log_place(step, tables))

    def weights_per_value(self, tables: Tables) -> int:
        return 2

    def score(self, values: Tensor, weights: Tensor, tokens: Tokens, tables: Tables) -> Tensor:
        linear, quadratic = (values @ weights).unbind(2)
        return (linear / 4).addcmul(quadratic / 48, tokens.log_ratios) * tokens.log_ratios


class TokenBias(TokenFeature):
    """Favours the tokens that people use more than the model expects."""

    ridge, rate, is_whitened = 1.5, 0.03, False

    def load_tables(self, saved: Tables, context: Context) -> Tables:
        import torch

        return {"size": torch.tensor(context.model.config.get_text_config().vocab_size)}

    def values(self, step: Step, tokens: Tokens, tables: Tables) -> Tensor:
        return _stacked(1, step.written == 0)

    def weights_per_value(self, tables: Tables) -> int:
        return int(tables["size"])

    def score(self, values: Tensor, weights: Tensor, tokens: Tokens, tables: Tables) -> Tensor:
        anywhere, at_first = map(tokens.take, weights)
        return anywhere.addcmul(values[..., 1], at_first)


class LowRankMap(TokenFeature):
    """Moves the logits along the embeddings' main axes, by what the model expects next."""

    ridge, rate = 15_000.0, 0.00012

    def fit_tables(self, counts: Tensor, context: Context) -> Tables:
        probes = counts.argsort(descending=True, stable=True)[:_PROBES]
        return {"probes": probes.int(), **principal_axes(context)}

    def load_tables(self, saved: Tables, context: Context) -> Tables:
        return {"probes": saved["probes"].long(), "vectors": projected(saved, context)}

    def values(self, step: Step, tokens: Tokens, tables: Tables) -> Tensor:
        # These are linear in the model's last state, which a logits processor cannot see.
        logits = step.logits[:, tables["probes"]]
        logits = (logits - logits.amax(1, keepdim=True)).clamp_(min=-50)
        return (logits - logits.mean(1, keepdim=True))[:, None]

    def weights_per_value(self, tables: Tables) -> int:
        return tables["vectors"].shape[1]

    def score(self, values: Tensor, weights: Tensor, tokens: Tokens, tables: Tables) -> Tensor:
        return tokens.dot(values[:, 0] @ weights, tables["vectors"])


class Seen(TokenFeature):
    """Weighs a token by where it stood before, and by the n-gram that it would repeat."""

    settings: ClassVar[Mapping[str, int]] = {"repetition": 4}

    def fit_tables(self, counts: Tensor, context: Context) -> Tables:
        return {"rarity": _rarity(counts), **_longest(counts, context)}

    def support(self, step: Step, tables: Tables) -> Tensor:
        return step.history.clamp(min=0)

    def values(self, step: Step, tokens: Tokens, tables: Tables) -> Tensor:
        import torch

        history, in_prompt = step.history, step.age > step.written
        # A text that outgrows the fitting texts would otherwise count ever more tokens as seen.
        in_text = ~in_prompt & (step.age <= tables["longest"])
        places = [in_prompt, in_text, *(step.age <= size for size in _WINDOWS)]
        extends = [in_prompt | in_text]  # The nth marks what followed the last n tokens before.
        before = torch.nn.functional.pad(history, (_LONG_REPEAT, 0), value=PADDING)
        for back in range(1, _LONG_REPEAT + 1):
            earlier = before[:, _LONG_REPEAT - back : -back]
            extends.append(extends[-1] & (earlier == before[:, -back, None]) & (earlier != PADDING))
        places += [*extends[1:4], *(extends[n] & in_text for n in (1, 3, _LONG_REPEAT))]
        counts, long = _counts(history, _stacked(*places), tokens.ids).tensor_split([-1], 2)
        log_count = counts[..., :2].sum(2, keepdim=True).clamp_(min=1).log_()
        loops = (counts[..., -1:] - 1).clamp_(min=0) + 2 * long.sign()
        return torch.cat([counts.clamp(max=1), log_count, loops], 2)

    def weights_per_value(self, tables: Tables) -> int:
        return 3

    def score(self, values: Tensor, weights: Tensor, tokens: Tokens, tables: Tables) -> Tensor:
        plain, if_rare, if_likely = (values[..., :-1] @ weights[:-1]).unbind(2)
        rarity, likeliness = tokens.take(tables["rarity"]) - 0.5, tokens.log_ratios / 4 + 1
        # Human text has no loops to learn from, so the cost of continuing one is fixed.
        return plain + if_rare * rarity + if_likely * likeliness.clamp(min=-1) - values[..., -1]


class Topic(TokenFeature):
    """Favours the prompt's rare tokens, until the text has used them."""

    settings: ClassVar[Mapping[str, int]] = {"topic": 0}

    def fit_tables(self, counts: Tensor, context: Context) -> Tables:
        return {"rarity": _rarity(counts)}

    def support(self, step: Step, tables: Tables) -> Tensor:
        return step.history.clamp(min=0)

    def values(self, step: Step, tokens: Tokens, tables: Tables) -> Tensor:
        in_prompt = step.age > step.written
        counts = _counts(step.history, _stacked(in_prompt, ~in_prompt), tokens.ids)
        is_unused = (counts[..., 0] > 0) & (counts[..., 1] == 0)
        return (is_unused * tokens.take(tables["rarity"]))[..., None]


class End(TokenFeature):
    """Weighs ending the text, by its length and by whether it has just finished a sentence."""

    ridge, rate = 10.0, 0.02
    settings: ClassVar[Mapping[str, int]] = {"end": 0, "sentence-end": 1}

    def fit_tables(self, counts: Tensor, context: Context) -> Tables:
        eos = counts.new_tensor(context.model.eos_ids).long()
        return {"eos": eos, **sentence_tables(context.model), **_longest(counts, context)}

    def support(self, step: Step, tables: Tables) -> Tensor:
        return tables["eos"].expand(len(step.logits), -1)

    def values(self, step: Step, tokens: Tokens, tables: Tables) -> Tensor:
        ended, place = has_ended_sentence(step, tables), _log_place(step, tables)
        is_eos = (tokens.ids[..., None] == tables["eos"]).any(2, keepdim=True)
        return is_eos * _stacked(1, ended, place, ended * place)

    def weights_per_value(self, tables: Tables) -> int:
        return 2

    def score(self, values: Tensor, weights: Tensor, tokens: Tokens, tables: Tables) -> Tensor:
        plain, if_likely = (values @ weights).unbind(2)
        return plain + if_likely * (tokens.log_ratios / 4 + 1)


def _longest(like: Tensor, context: Context) -> Tables:
    return {"longest": like.new_tensor(context.request.max_new_tokens).long()}


def _log_place(step: Step, tables: Tables) -> Tensor:
    """Return the log of the place in the text. It stops rising where the fitting texts stop."""
    return step.written.minimum(tables["longest"]).log1p() - 3


def _rarity(counts: Tensor) -> Tensor:
    """Return 1 for a token that never occurs, and a half for one in a thousand."""
    # In little text a token's own occurrence would make it common, unlike one in a new text.
    return (1 + 1000 * counts / counts.sum().clamp(min=_FEWEST_COUNTED)).reciprocal()


def _stacked(*columns: Tensor | float) -> Tensor:
    """Broadcast some values together, and stack them as floats along a new last axis."""
    import torch

    like = next(each for each in columns if isinstance(each, torch.Tensor))
    tensors = (x if isinstance(x, torch.Tensor) else like.new_full((), x) for x in columns)
    broadcast = torch.broadcast_tensors(*tensors)
    return torch.stack([each.float() for each in broadcast], -1)


def _counts(history: Tensor, marks: Tensor, ids: Tensor) -> Tensor:
    """Sum the marks of each id's places in the history, without comparing every pair."""
    import torch

    ordered, order = history.contiguous().sort(1)
    totals = marks.gather(1, order[..., None].expand_as(marks)).cumsum(1)
    totals = torch.nn.functional.pad(totals, (0, 0, 1, 0))
    first, end = (
        torch.searchsorted(ordered, ids.contiguous(), side=side)[..., None]
        for side in ("left", "right")
    )
    return totals.take_along_dim(end, 1) - totals.take_along_dim(first, 1)


@hookimpl(trylast=True)
def register_features(register: Register) -> None:
    register("confidence", Confidence)
    register("token-bias", TokenBias)
    register("low-rank-map", LowRankMap)
    register("seen", Seen)
    register("topic", Topic)
    register("end", End)
