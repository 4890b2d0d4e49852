import json

import pytest

from daemon_eval import Document, Pair, UserError
from daemon_eval_plugins.corpora.hub import Hub
from daemon_eval_plugins.corpora.wikitext import WikiText


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Lay out a dataset as the hub does, where `datasets` finds it by name. Requests are caught."""
    requests = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", False)
    monkeypatch.setattr("datasets.config.HF_UPDATE_DOWNLOAD_COUNTS", True)
    monkeypatch.setattr("datasets.load.get_session", lambda: requests.append("count"))

    def write(name, config, **splits):
        folder = tmp_path / name
        folder.mkdir(parents=True)
        for split, rows in splits.items():
            (folder / f"{split}.jsonl").write_text("\n".join(map(json.dumps, rows)))
        files = [{"split": split, "path": f"{split}.jsonl"} for split in splits]
        card = {"configs": [{"config_name": config, "data_files": files}]}
        (folder / "README.md").write_text(f"---\n{json.dumps(card)}\n---\n")
        return requests

    return write


def test_splits_and_fields_are_read_with_no_download_count(publish):
    train, test = [{"q": "a", "r": " b", "n": 1}], [{"q": "c", "r": " d", "n": 2}]
    requests = publish("lab/quiz", "easy", train=train, test=test)
    corpus = Hub("lab/quiz", "easy", eval_split="test", prompt_field="q", reference_field="r")
    assert list(corpus.read()) == [Pair("a", " b", {"n": 1})]
    assert list(corpus.read_held_out()) == [Pair("c", " d", {"n": 2})]
    assert Hub("lab/quiz").read_held_out() is None
    assert requests == []


@pytest.mark.parametrize(
    ("options", "message"),
    [({"split": "dev"}, "dev.*train"), ({"config": "hard"}, "hard.*easy"), ({}, "columns: 'q'")],
)
def test_a_wrong_name_lists_the_choices(publish, options, message):
    publish("lab/quiz", "easy", train=[{"q": "a"}])
    with pytest.raises(UserError, match=message):
        list(Hub("lab/quiz", **{"config": "easy", **options}).read())


def test_wikitext_fits_on_validation_and_evaluates_on_test(publish):
    def lines(title):
        return [{"text": line} for line in ["", f" = {title} = \n", "", f" {title} is big . \n"]]

    publish("Salesforce/wikitext", "wikitext-2-raw-v1", validation=lines("A"), test=lines("B"))
    assert list(WikiText().read()) == [Document("A is big.", {"title": "A"})]
    assert list(WikiText().read_held_out()) == [Document("B is big.", {"title": "B"})]


def test_a_dataset_is_streamed_and_only_download_keeps_a_copy(publish, tmp_path):
    publish("lab/notes", "all", train=[{"text": f"note {n}"} for n in range(600)])
    assert len(list(Hub("lab/notes").read())) == 600
    assert list(Hub("lab/notes", rows=2).read()) == [Document("note 0"), Document("note 1")]
    assert not list(tmp_path.glob("cache/**/*.arrow"))
    Hub("lab/notes").download()
    assert list(tmp_path.glob("cache/**/*.arrow"))
    assert list(Hub("lab/notes", split="train[599:]").read()) == [Document("note 599")]


def test_the_revision_is_asked_for(publish, monkeypatch):
    import datasets

    publish("lab/notes", "all", train=[{"text": "a"}])
    asked, load = [], datasets.load_dataset

    def recording(*arguments, revision, **options):
        asked.append(revision)
        return load(*arguments, **options)

    monkeypatch.setattr(datasets, "load_dataset", recording)
    assert list(Hub("lab/notes", revision="v1").read()) == [Document("a")]
    assert asked == ["v1"]
    assert Hub("lab/far", revision="a" * 40).depends_on(None)
    assert not Hub("lab/far", revision="main").depends_on(None)


def test_messages_whose_keys_differ_are_read(publish):
    question = {"role": "user", "content": [{"type": "text", "text": "Why?"}], "name": "Ann"}
    reply = {"role": "assistant", "content": "42"}
    publish("lab/chats", "all", train=[{"messages": [question, reply]}] * 2)
    assert list(Hub("lab/chats").read()) == [Pair("Why?", "42")] * 2
