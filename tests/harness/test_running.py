import json
import math

import numpy as np
import pytest

import daemon_eval
import tiny
from daemon_eval import Decoder, Document, UserError
from daemon_eval.harness.loading import open_context, read_split
from daemon_eval.harness.metric_suite import MetricSuite
from daemon_eval.harness.settings import complete
from daemon_eval_plugins.backends.transformers import Transformers

DAEMON, DELTA = "daemon:candidates=4", "delta-ref:metrics=[tok-rep-8,exp-entropy]"


def texts_of(results, row):
    return [each["text"] for each in results.texts if each["row"] == row]


def test_the_table_follows_from_the_stored_texts(small, tmp_path):
    daemon_eval.run(**small, out=tmp_path)
    results = json.loads((tmp_path / "results.json").read_text())
    texts = [json.loads(line) for line in (tmp_path / "texts.jsonl").read_text().splitlines()]
    assert [row["name"] for row in results["rows"]] == ["reference", "nucleus", DAEMON]
    figures = {}
    for row in results["rows"]:
        scores = [text["scores"] for text in texts if text["row"] == row["name"]]
        repeats, entropy = (np.mean([s[m] for s in scores]) for m in ("tok-rep-8", "exp-entropy"))
        figures[row["name"]] = np.array([100 * repeats, math.exp(entropy)])
        assert row["metrics"]["exp-entropy"]["value"] == pytest.approx(math.exp(entropy))
        assert (row["texts"], row["mean_length"]) == (12, 8)
    _, nucleus, daemon = results["rows"]
    gaps = np.abs(figures["nucleus"] - figures["reference"])
    assert nucleus["metrics"][DELTA]["value"] == pytest.approx(gaps.mean())
    assert (nucleus["generated_tokens"], daemon["generated_tokens"]) == (12 * 8, 4 * 12 * 8)
    assert (nucleus["fitted"], daemon["fitted"]) == ([], small["metrics"])
    assert nucleus["perplexity"] is None
    assert daemon["perplexity"].keys() >= {"base", "ebm", "sir_bound"}
    assert results["human_floor"]["p95"] > results["human_floor"]["mean"] > 0
    assert not set(daemon["fit"]["documents"]) & {text["document"] for text in texts}


def test_no_tilt_gives_the_base_perplexity_three_times(small):
    results = daemon_eval.run(**small | {"decoders": ["sample", "sir:mu=[0,0]"]})
    reference = results["reference"].metrics["exp-entropy"].value
    for row in results.rows[1:]:
        found = row.perplexity
        assert [found.ebm.value, found.sir_bound.value] == pytest.approx([found.base.value] * 2)
        assert 0.97 * reference < found.base.value < reference  # the end of text is ruled out


def test_other_evaluation_references_leave_the_fit_identical(small):
    prompts = tiny.documents(24, 5)

    def fit_with(seed):
        references = [" " + text for text in tiny.documents(12, 6, seed)]
        data = [(prompt, " the old ship in the town") for prompt in prompts[:12]]
        held_out = list(zip(prompts[12:], references, strict=True))
        return daemon_eval.run(**small | {"data": data, "eval_data": held_out})

    one, other = fit_with(1), fit_with(2)
    assert one["reference"].metrics != other["reference"].metrics
    assert one[DAEMON].fit.fit == other[DAEMON].fit.fit
    assert texts_of(one, DAEMON) == texts_of(other, DAEMON)


def test_the_seed_changes_the_sampling_and_the_columns_change_nothing(small):
    first, reseeded = daemon_eval.run(**small), daemon_eval.run(**small, seed=1)
    assert texts_of(first, "reference") == texts_of(reseeded, "reference")
    assert texts_of(first, DAEMON) != texts_of(reseeded, DAEMON)
    other_columns = daemon_eval.run(**small | {"metrics": ["seq-rep-1"]})
    assert texts_of(first, DAEMON) == texts_of(other_columns, DAEMON)


class Mute(Decoder):
    def generate(self, prompts, context):
        return ["" if n % 2 else " the ship" * 50 for n in range(len(prompts))]


def test_empty_texts_are_counted_and_long_ones_cut(small):
    results = daemon_eval.run(**small | {"decoders": [Mute]})
    row = results["Mute"]
    assert (row.empty, row.metrics["tok-rep-8"].missing, row.mean_length) == (6, 6, 4)
    assert "6 for tok-rep-8" in repr(results)


@pytest.mark.real
def test_the_paper_preset_gives_the_papers_split_and_decoders(test_data):
    """This runs on GPT-2, whose tokenizer and context GPT-2 XL shares."""
    given = {"preset": "paper", "model": "gpt2", "data": f"wikitext:path={test_data}"}
    assert complete({"preset": "paper"})["model"].endswith("gpt2-xl")
    settings = complete(given)
    context, split = read_split(open_context(settings), settings, fit=True, evaluate=True)
    assert (len(split.fit), len(split.evaluation), context.request.stop_at_eos) == (512, 512, False)
    example = split.evaluation[0]
    pair = context.tokenizer.encode_pair(example.prompt, example.reference)
    assert list(map(len, pair)) == [32, 256]
    metrics = MetricSuite(settings["metrics"], context)
    assert context.metric("coherence").effective_pooling == "pooler"
    assert "coherence" in metrics.parts["delta-ref"] and len(context.constraints.specs) == 9
    paper = [context.decoder(spec).identity.spec for spec in settings["decoders"]][-2]
    assert paper.startswith("daemon-paper:candidates=25")
    assert {"contrastive-search", "contrastive-decoding:amateur=gpt2"} < set(settings["decoders"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": "no-such.txt"}, "no file or folder 'no-such.txt'"),
        ({"model": "/no/such/model"}, "Cannot load the model"),
        ({"metrics": ["coherence:model=/no/such/model"]}, "Cannot load the model"),
        ({"decoders": ["greedy", "nucleas"]}, "Did you mean 'nucleus'"),
        ({"decoders": ["greedy", "nucleus:q=1"]}, "Choices: p, temperature"),
        ({"decoders": ["greedy", "nucleus:p=95"]}, "p=95 is not valid"),
        ({"decoders": ["greedy", "daemon:proposal=top-k:k=0"]}, "k=0 is not valid"),
        ({"decoders": ["greedy", "daemon:proposal=daemon"]}, "cannot be a proposal"),
        ({"decoders": ["greedy", "sir"]}, "needs the option mu"),
        ({"decoders": ["greedy", "sir:mu=[1]"]}, "one value of mu"),
        ({"decoders": ["greedy", "daemon:fit=no-such.json"]}, "Cannot read the fit"),
        ({"backend": "transformers:dtype=int4"}, "'float32'"),
        ({"backend": "transformers:device=abacus"}, "device=abacus"),
        ({"constraints": ["mauve"]}, "cannot be a constraint"),
        ({"data": ["too short"]}, "--max-new-tokens"),
        ({"eval_size": 10_000}, "--eval-size"),
        ({"max_new_tokens": 200}, "context of 128 tokens"),
        ({"max_new_tokens": 0}, "--max-new-tokens is 0"),
        ({"system": "Be brief."}, "no chat template"),
        ({"max_new_tokens": None}, "--max-new-tokens is None"),
        ({"data": [__file__]}, "list of paths"),
        ({"decoders": ["greedy", "nucleus:p=[0.5,7]"]}, "p=7 is not valid"),
        ({"decoders": ["greedy", "nucleus:tune=diversity"]}, "nothing to tune"),
        ({"decoders": ["greedy", "nucleus:p=[0.5,1],tune=nothing"]}, "Unknown metric"),
        ({"sede": 1}, "Did you mean 'seed'"),
    ],
)
def test_bad_input_is_refused_before_the_model_loads(small, monkeypatch, change, message):
    monkeypatch.setattr(Transformers, "runner", property(lambda _: pytest.fail("loaded")))
    with pytest.raises(UserError, match=message):
        daemon_eval.run(**small | change)


def test_a_keyword_that_a_command_would_ignore_is_refused():
    with pytest.raises(UserError, match="decoder="):
        daemon_eval.fit(decoders=["daemon-paper"])
    with pytest.raises(UserError, match="no use for data"):
        daemon_eval.generate("a", data="sotu")


def test_copies_under_other_names_stay_out_of_evaluation(small, fitting):
    named = [Document(text, document=f"a{n}") for n, text in enumerate(small["data"][:20])]
    fit = daemon_eval.fit(**fitting | {"data": named, "eval_data": named, "fit_size": 20})
    for change in ({"data": named, "eval_data": small["data"]}, {"decoders": [fit]}):
        results = daemon_eval.run(**small | change)
        evaluated = [t["prompt"] + t["text"] for t in results.texts if t["row"] == "reference"]
        assert not [text for text in evaluated if any(text in each.text for each in named)]
