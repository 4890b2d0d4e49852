import gc
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import pytest
from transformers import AutoModelForCausalLM

import daemon_eval
from daemon_eval import Generator, SavedFit, UserError
from daemon_eval.runtime.batch_cache import BatchCache


def test_the_fit_and_the_model_are_read_once(fitting, tmp_path):
    fit = daemon_eval.fit("daemon:candidates=2,temperature=1", **fitting, out=tmp_path / "mu.json")
    expected = daemon_eval.generate(["the", "a ship"], fit)
    load = AutoModelForCausalLM.from_pretrained
    with (
        patch.object(SavedFit, "load", wraps=SavedFit.load) as fits,
        patch.object(AutoModelForCausalLM, "from_pretrained", wraps=load) as models,
    ):
        generator = Generator(f"daemon:fit={tmp_path / 'mu.json'}")
        assert [generator.generate("the"), *generator.generate(["a ship"])] == expected
    assert (fits.call_count, models.call_count) == (1, 1)


def test_the_seed_decides_the_answer_in_any_thread(tiny_folder):
    generator = Generator(model=tiny_folder, max_new_tokens=6, seed=3)
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda seed: generator.generate("the", seed), range(4)))
    assert answers == [generator.generate("the", seed) for seed in range(4)]
    assert len(set(answers)) == 4
    assert generator.generate("the") == answers[3]


def test_nothing_is_kept_of_a_call(tiny_folder):
    def kept():
        return [repr(vars(each)) for each in gc.get_objects() if type(each) is BatchCache]

    generator = Generator(model=tiny_folder, max_new_tokens=4)
    gc.collect()
    before = kept()
    generator.generate("the")
    gc.collect()
    assert kept() == before


def test_bad_input_is_refused(tiny_folder):
    with pytest.raises(UserError, match="must be fitted first"):
        Generator("daemon", model=tiny_folder)
    with pytest.raises(UserError, match="no use for workers"):
        Generator(model=tiny_folder, workers=2)
    for prompts in (["the", None], None):
        with pytest.raises(UserError, match="A prompt is None"):
            Generator(model=tiny_folder).generate(prompts)
