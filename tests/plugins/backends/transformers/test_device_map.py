"""A model is spread over main memory and disk, which needs no GPU."""

import pytest

import tiny
from daemon_eval import Model, Request, UserError
from daemon_eval.runtime.context import RunContext

PLAIN = "transformers:device=cpu,dtype=float32"
MAPPED = "transformers:device=cpu,device-map=auto"


@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_a_mapped_model_decodes_and_scores_as_a_whole_one_does(architecture, tmp_path):
    module = tiny.model(architecture, num_hidden_layers=4, n_layer=4)
    module.save_pretrained(tmp_path)
    tiny.shared_tokenizer().save_pretrained(tmp_path)
    whole, mapped = (
        RunContext(Model(tmp_path), Request(6, stop_at_eos=False), spec)
        for spec in (PLAIN, f"{MAPPED},cpu-gib={0.8 * module.get_memory_footprint() / 2**30}")
    )
    assert set(mapped.backend.runner.module.hf_device_map.values()) == {"cpu", "disk"}
    prompts, texts = tiny.prompts("the ship", "a small town near the river"), [" of", " was old"]
    for spec in ("nucleus", "beam", "contrastive-search"):
        ours, theirs = (each.decoder(spec).generate(prompts, each) for each in (mapped, whole))
        assert [x.text for x in ours] == [x.text for x in theirs]
    ours, theirs = (each.backend.score(texts, texts, each.request) for each in (mapped, whole))
    assert [x.logprob for x in ours] == pytest.approx([x.logprob for x in theirs], abs=1e-4)
    ours, theirs = (each.backend.last_states(texts, 8) for each in (mapped, whole))
    assert ours == pytest.approx(theirs, abs=1e-4)


def test_a_map_that_cannot_work_is_refused(tiny_folder):
    for model, spec, message in [
        (tiny_folder, f"{MAPPED},cpu-gib=0", "no room on cpu"),
        (tiny_folder, "transformers:gpu-gib=20", "Add device-map=auto"),
        ((tiny.model(), tiny.shared_tokenizer()), MAPPED, "id or folder"),
    ]:
        with pytest.raises(UserError, match=message):
            RunContext(Model(model), Request(2), spec).sample(tiny.prompts("the"), Request(2))
