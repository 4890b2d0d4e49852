"""A user's own metrics, decoders, backends and models work in a whole run."""

from dataclasses import dataclass

import pytest
import torch
import transformers

import daemon_eval
import tiny
from daemon_eval import Backend, Continuation, Decoder, Sampler, UserError

CHAT = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}reply:"


def texts_of(results, row):
    return [each["text"] for each in results.texts if each["row"] == row]


def letters(prompt, continuation):
    return sum(character.isalpha() for character in continuation)


def test_a_function_is_a_column_and_a_constraint(small):
    chosen = {"decoders": ["sample", "daemon:candidates=24"], "metrics": [letters]}
    results = daemon_eval.run(**small | chosen | {"constraints": [letters], "eval_size": 40})
    human, plain, daemon = (row.metrics["letters"] for row in results.rows)
    assert human.low < human.value < human.high
    assert abs(daemon.value - human.value) < 0.6 * abs(plain.value - human.value)
    assert results.rows[2].fitted == ["letters"]


def test_a_metric_that_reads_the_reference_is_a_column_but_no_constraint(small):
    def same(prompt, continuation, reference):
        return len(reference)

    results = daemon_eval.run(**small | {"metrics": [same]})
    assert "same" not in results.rows[0].metrics and results.rows[1].metrics["same"].value > 8
    with pytest.raises(UserError, match="leak"):
        daemon_eval.run(**small | {"constraints": [same]})


def test_a_logits_processor_of_transformers_works_as_it_is_and_as_a_proposal(small, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from transformers import TopKLogitsWarper\nfrom daemon_eval import hookimpl\n"
        "@hookimpl\ndef register_decoders(register): register('mine', TopKLogitsWarper)"
    )
    pairs = [
        ("mine:top-k=3,temperature=2", "top-k:k=3,temperature=2"),
        ("daemon:proposal=mine:top-k=9", "daemon:proposal=top-k:k=9"),
        (transformers.TopKLogitsWarper(1), "greedy"),
    ]
    decoders = [decoder for pair in pairs for decoder in pair]
    results = daemon_eval.run(**small | {"decoders": decoders, "plugins": [tmp_path / "mine.py"]})
    for theirs, ours in zip(results.rows[1::2], results.rows[2::2], strict=True):
        assert texts_of(results, theirs.name) == texts_of(results, ours.name)
        assert theirs.perplexity is None


def test_a_transform_that_truncates_nothing_gets_its_own_perplexity(small):
    def halved(input_ids, scores):
        return scores / 2

    results = daemon_eval.run(**small | {"decoders": [halved, "sample:temperature=2"]})
    own, built_in = (row.perplexity.sir_bound.value for row in results.rows[1:])
    assert own == pytest.approx(built_in) != results.rows[1].perplexity.base.value


class ForkedGreedy(Decoder):
    def generate(self, prompts, context):
        search = context.search(prompts)
        rows = torch.arange(len(prompts))
        for _ in range(context.request.max_new_tokens):
            search.select(rows.repeat_interleave(2))
            search.step(search.logits[::2].topk(2).indices.flatten())
            search.select(2 * rows)
        return search.continuations()


def test_a_search_keeps_the_runs_rules_and_is_charged_for_its_forks(small):
    module = tiny.model(tie_word_embeddings=False)
    with torch.no_grad():  # so that the end of text is often likeliest
        module.lm_head.weight[2] *= 10
    small |= {"model": (module, tiny.shared_tokenizer()), "decoders": [ForkedGreedy, "greedy"]}
    pairs = [(text, " the ship") for text in tiny.documents(30, 4)]
    for data, full_length in [(small["data"], True), (pairs, False)]:
        results = daemon_eval.run(**small | {"data": data})
        assert texts_of(results, "ForkedGreedy") == texts_of(results, "greedy")
        assert (results["greedy"].mean_length == 8) == full_length
        assert results["ForkedGreedy"].generated_tokens == 2 * 8 * 12


def test_a_function_from_prompts_to_texts_is_a_decoder(small):
    def echo(prompts, max_new_tokens, times=2):
        return [f" {prompt.split()[-1]}" * (max_new_tokens // times) for prompt in prompts]

    row = daemon_eval.run(**small | {"decoders": [echo]})["echo"]
    assert row.metrics["tok-rep-8"].value == 75


@pytest.mark.parametrize(
    ("decoder", "message"),
    [
        (lambda prompts: prompts[1:], "one per prompt"),
        (lambda prompts: [None] * len(prompts), "not text"),
        (lambda prompts: 1 / 0, "ZeroDivisionError"),
        (lambda input_ids, scores: scores - torch.inf, "logits processor"),
        (lambda input_ids, scores: 1 / 0, "lambda .*ZeroDivisionError"),
    ],
)
def test_a_faulty_decoder_is_named(small, decoder, message):
    with pytest.raises(UserError, match=message):
        daemon_eval.run(**small | {"decoders": [decoder]})


@dataclass(kw_only=True)
class Tuned(Sampler):
    def fit(self, examples, context):
        return {"temperature": len(examples) / 24}


def test_a_strangers_decoder_gets_a_fit(small):
    results = daemon_eval.run(**small | {"decoders": [Tuned, "sample:temperature=0.5"]})
    assert texts_of(results, "Tuned") == texts_of(results, "sample:temperature=0.5")


@dataclass
class Counting(Backend):
    def sample(self, prompts, request):
        return [[Continuation(" a" * (n + 1)) for n in range(request.count)] for _ in prompts]


def test_a_backend_that_only_samples_runs_daemon_and_refuses_the_rest(small, tiny_folder):
    small |= {"backend": Counting, "evaluator": tiny_folder}
    assert daemon_eval.run(**small).rows[2].perplexity is None
    with pytest.raises(UserError, match="processors, which Counting lacks"):
        daemon_eval.run(**small | {"decoders": [transformers.TopKLogitsWarper(1)]})
    with pytest.raises(UserError, match="cannot score text"):
        daemon_eval.run(**small | {"evaluator": None})


def test_a_chat_model_gets_its_template_and_the_system_prompt(small):
    words, seen = tiny.tokenizer(chat_template=CHAT), []

    class Spy:
        def __call__(self, input_ids, scores):
            seen.append(words.decode(input_ids[0]))
            return scores

    data = [(text, "good morning") for text in tiny.documents(30, 3)]
    small |= {"model": (tiny.model(), words), "data": data, "decoders": [Spy]}
    daemon_eval.run(**small, system="be brief")
    assert seen[0].startswith("system: be brief\nuser: ") and seen[0].endswith("\nreply:")
    seen.clear()
    daemon_eval.run(**small, chat=False)
    assert seen[0] in dict(data)


def test_a_fit_in_memory_asks_for_its_model_and_its_metric(fitting):
    model = (tiny.model(), tiny.shared_tokenizer())
    fit = daemon_eval.fit(**fitting | {"model": model, "constraints": [letters]})
    with pytest.raises(UserError, match="Give the model"):
        daemon_eval.generate("the", fit)
    with pytest.raises(UserError, match="needs the metric 'letters'"):
        daemon_eval.generate("the", fit, model=model)
    assert daemon_eval.generate("the", fit, model=model, constraints=[letters])


def test_pinning_gives_two_models_the_same_reference_row(small, tiny_folder, tmp_path):
    words = tiny.tokenizer(sentencepiece=True)
    other = (tiny.model("llama", vocab_size=len(words)), words)
    small |= {"tokenizer": tiny_folder, "evaluator": tiny_folder, "decoders": ["sample"]}
    one, two = (daemon_eval.run(**small | {"model": model}) for model in (tiny_folder, other))
    assert (one["reference"], one.columns) == (two["reference"], two.columns)
    assert two["sample"].mean_length <= 8
    assert two["sample"].generated_tokens == 12 * 10  # in case its tokens are finer
