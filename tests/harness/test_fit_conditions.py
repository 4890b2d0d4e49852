"""A saved fit is used again wherever it holds, and refused elsewhere."""

import pytest

import daemon_eval
import tiny
from daemon_eval import Conditions, Model, UserError

DAEMON = "daemon:candidates=4"


@pytest.fixture
def saved(fitting, tmp_path):
    daemon_eval.fit(DAEMON, **fitting, out=tmp_path / "mu.json")
    return f"daemon:fit={tmp_path / 'mu.json'}"


def test_a_saved_fit_gives_the_row_that_fitting_in_the_run_gives(small, saved, sampled):
    reused = daemon_eval.run(**small | {"decoders": [saved]})[saved]
    assert len(sampled) == 1
    assert reused.metrics == daemon_eval.run(**small)[DAEMON].metrics


def test_a_saved_fits_documents_stay_out_of_evaluation(small, saved):
    reordered = small | {"decoders": [saved], "data": small["data"][::-1][3:]}
    results = daemon_eval.run(**reordered)
    assert not set(results[saved].fit.documents) & {text["document"] for text in results.texts}


def test_generate_takes_its_model_and_length_from_the_fit(saved, sampled):
    one, again = daemon_eval.generate(["the ship", "the ship"], saved, progress=False)
    assert (sampled[0].max_new_tokens, sampled[0].count, sampled[0].stop_at_eos) == (8, 4, False)
    assert one != again
    assert daemon_eval.generate("the ship", saved, progress=False) == one


def test_a_fit_is_refused_where_it_does_not_hold(small, saved, tmp_path):
    for change, message in [
        ({"max_new_tokens": 9}, "--max-new-tokens 8, not 9"),
        ({"model": tiny.save(tmp_path / "other", seed=1)}, "fit is for the model"),
        ({"constraints": ["diversity"]}, "constrains tok-rep-8, exp-entropy"),
        ({"evaluator": tiny.save(tmp_path / "judge", seed=2)}, "--evaluator has changed"),
        ({"decoders": [f"{saved},candidates=5"]}, "does not match its fit"),
        ({"data": [(text, " a ship") for text in small["data"]]}, "documents, not prompt"),
    ]:
        with pytest.raises(UserError, match=message):
            daemon_eval.run(**small | {"decoders": [saved]} | change)


def test_generating_with_no_fit_says_how_to_get_one(tiny_folder):
    with pytest.raises(UserError, match="daemon-eval fit"):
        daemon_eval.generate("the", "daemon", model=tiny_folder)


def test_two_fits_are_two_rows(small, fitting):
    fits = [daemon_eval.fit(**fitting, seed=seed) for seed in (0, 1)]
    rows = daemon_eval.run(**small | {"decoders": fits}).rows[1:]
    assert [(row.name, row.fit) for row in rows] == [("daemon", fits[0]), ("daemon (2)", fits[1])]


def test_an_edit_to_a_plugins_neighbour_spoils_its_fit(fitting, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from daemon_eval import hookimpl\nfrom my_neighbour import size\n"
        "@hookimpl\ndef register_metrics(register): register('size', size)"
    )
    (tmp_path / "my_neighbour.py").write_text("def size(prompt, text): return len(text)")
    plugins = [tmp_path / "mine.py"]
    fit = daemon_eval.fit(**fitting | {"constraints": ["size"]}, plugins=plugins)
    assert daemon_eval.generate("the", fit, plugins=plugins)
    (tmp_path / "my_neighbour.py").write_text("def size(prompt, text): return -len(text)")
    with pytest.raises(UserError, match="its code"):
        daemon_eval.generate("the", fit, plugins=plugins)


def test_a_new_chat_template_is_a_new_revision():
    module = tiny.model()
    assert len({Model((module, tiny.tokenizer(chat_template=t))).revision for t in "aba"}) == 2


def test_a_new_vocabulary_file_is_a_new_revision_and_spoils_no_fit_that_lacks_it(tmp_path):
    def conditions():
        return Conditions("m", Model(tmp_path).revision, 8, False, False, None, None, None, None)

    unrecorded = conditions()
    (tmp_path / "vocab.txt").write_text("a")
    recorded = conditions()
    (tmp_path / "vocab.txt").write_text("b")
    assert unrecorded.same_model(conditions()) and not recorded.same_model(conditions())
