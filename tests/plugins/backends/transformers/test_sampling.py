"""The sampling loop follows its request, whatever else is in the batch."""

from dataclasses import replace

import pytest
import torch
import transformers

import tiny
from daemon_eval import Request, UserError

PROMPTS = tiny.prompts("the old ship", "a", "north of the long stone bridge", "good morning")


@pytest.fixture(scope="module")
def backend():
    return tiny.backend(tiny.model())


def scripted(*tokens):
    """Return a processor that forces these tokens in turn."""

    def make():
        script = iter(tokens)
        return lambda ids, scores: torch.full_like(scores, -torch.inf).index_fill(
            1, torch.tensor([next(script)], device=scores.device), 0
        )

    return (make,)


@pytest.mark.parametrize("batch_size", [1, 2, 7])
@pytest.mark.parametrize("bias", [{}, {2: 4.0}], ids=["long", "ending early"])
def test_batch_size_and_order_leave_the_draws_alone(backend, batch_size, bias):
    request = Request(12, count=3, top_p=0.9, bias=bias)
    together = backend.sample(PROMPTS, request)
    apart = replace(backend, batch_size=batch_size).sample(PROMPTS[::-1], request)[::-1]
    assert [[c.token_ids for c in g] for g in apart] == [[c.token_ids for c in g] for g in together]
    assert len({c.text for group in together for c in group}) > 6
    assert not bias or len({len(c.token_ids) for group in together for c in group}) > 3


def test_another_seed_draws_other_text(backend):
    one, other = (backend.sample(PROMPTS, Request(8, seed=seed))[0][0].text for seed in (0, 1))
    assert one != other


def test_greedy_is_that_of_generate_beside_a_longer_prompt(backend):
    drawn = backend.sample(PROMPTS, Request(12, temperature=0, stop_at_eos=False))
    for prompt, (ours,) in zip(PROMPTS, drawn, strict=True):
        ids = torch.tensor([tiny.shared_tokenizer().encode(prompt.text)])
        theirs = backend.model.loaded.generate(ids, min_new_tokens=12, max_new_tokens=12)
        assert ours.token_ids == theirs[0, ids.shape[1] :].tolist()


def test_the_checkpoints_own_top_k_is_not_applied():
    module = tiny.model(initializer_range=1e-3)
    module.generation_config.top_k = 50
    (drawn,) = tiny.backend(module).sample(PROMPTS[:1], Request(100, 60, stop_at_eos=False))
    reached = {token for each in drawn for token in each.token_ids}
    assert reached == set(range(module.config.vocab_size)) - {2}


def test_any_of_several_eos_ids_ends_the_text():
    module = tiny.model()
    module.generation_config.eos_token_id = [2, 3]
    request = Request(4, processors=scripted(5, 3, 7, 7))
    ((drawn,),) = tiny.backend(module).sample(PROMPTS[:1], request)
    assert (drawn.token_ids, drawn.generated_tokens) == ([5], 2)


def test_a_stop_string_ends_the_text_even_across_tokens(backend):
    ids = tiny.shared_tokenizer().encode(" good old ship in the town")
    request = Request(len(ids), stops=("d sh", "town"), processors=scripted(*ids))
    ((drawn,),) = backend.sample(PROMPTS[:1], request)
    assert (drawn.text, drawn.generated_tokens) == (" good ol", 3)


def test_scoring_agrees_with_sampling_on_a_text_that_ends(backend):
    request = Request(8, temperature=0.8)
    ids = tiny.shared_tokenizer().encode(" was near")
    plain = tiny.plain_logprobs(
        backend.model.loaded, tiny.shared_tokenizer().encode("a"), [*ids, 2]
    )
    (scored,) = backend.score(["a"], [" was near"], request, [request])
    assert scored.ended
    assert scored.under[0] == pytest.approx(
        tiny.total((plain / 0.8).log_softmax(-1), [*ids, 2]), 1e-4
    )


def test_processors_see_each_rows_own_tokens_and_no_padding(backend):
    def penalty():
        return transformers.RepetitionPenaltyLogitsProcessor(5.0)

    request = Request(12, temperature=0, stop_at_eos=False, processors=(penalty,))
    for prompt, (ours,) in zip(PROMPTS, backend.sample(PROMPTS, request), strict=True):
        ids = torch.tensor([tiny.shared_tokenizer().encode(prompt.text)])
        theirs = backend.model.loaded.generate(
            ids, min_new_tokens=12, max_new_tokens=12, repetition_penalty=5.0
        )
        assert ours.token_ids == theirs[0, ids.shape[1] :].tolist()


def test_prompts_of_any_length_share_a_batch_and_a_processors_rows_stay_in_place(
    backend, monkeypatch
):
    class Stateful:
        """It ends a text at a step that depends on its prompt's length and on its row."""

        before = None

        def __call__(self, ids, scores):
            if self.before is None:
                self.ends = 2 * ids.shape[1] + torch.arange(len(ids))
            else:
                assert torch.equal(ids[:, :-1], self.before)
            self.before = ids
            scores[:, 2] = torch.where(ids.shape[1] >= self.ends, 1000, -torch.inf)
            return scores

    batches, start = [], backend.runner.start
    monkeypatch.setattr(backend.runner, "start", lambda *x: batches.append(x) or start(*x))
    prompts = tiny.prompts("the old harbour of the town", "the", "the old ship")
    drawn = backend.sample(prompts, Request(24, count=2, processors=(Stateful,)))
    lengths = map(len, backend.tokenizer.encode([prompt.text for prompt in prompts]))
    assert [[len(x.token_ids) for x in group] for group in drawn] == [[n, n + 1] for n in lengths]
    assert len(batches) == 1


def with_nan_for(token):
    module = tiny.model(tie_word_embeddings=False)
    with torch.no_grad():
        module.transformer.wte.weight[token] = torch.nan
    return tiny.backend(module)


def test_a_pad_token_whose_embedding_is_nan_has_no_effect():
    request = Request(6, temperature=0, bias={0: -torch.inf})
    broken = with_nan_for(0)
    together = [group[0].token_ids for group in broken.sample(PROMPTS, request)]
    assert together == [broken.sample([p], request)[0][0].token_ids for p in PROMPTS]
    texts = [prompt.text for prompt in PROMPTS]
    together = [each.logprob for each in broken.score(texts, [" road"] * 4, request)]
    alone = [broken.score([text], [" road"], request)[0].logprob for text in texts]
    assert together == pytest.approx(alone, abs=1e-4)


@pytest.mark.parametrize("rule", [{}, {"temperature": 0}, {"top_p": 0.9}, {"typical_p": 0.9}])
def test_nan_at_a_real_token_names_the_prompt(rule):
    broken = with_nan_for(tiny.shared_tokenizer().encode(" stone")[0])
    with pytest.raises(UserError, match="north of the long"):
        broken.sample(PROMPTS, Request(1, **rule))
    with pytest.raises(UserError, match="north of the long"):
        broken.score([PROMPTS[2].text], [" road"], Request(4))


def test_a_length_beyond_the_context_is_refused(backend):
    with pytest.raises(UserError, match=r"context of 128 tokens.*--max-new-tokens"):
        backend.sample(PROMPTS, Request(126))


def test_less_free_memory_gives_a_smaller_batch():
    backend = tiny.backend(tiny.model())
    roomy = backend.batch_rows(["the"], Request(100))
    backend.runner.free_bytes = 2**20
    assert 1 <= backend.batch_rows(["the"], Request(100)) < roomy / 4
