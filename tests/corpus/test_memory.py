import pytest

from daemon_eval import Document, Pair, UserError
from daemon_eval.corpus.memory import corpus_of


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        (["a", None], [Document("a"), Document("")]),
        ([("a", " b")], [Pair("a", " b")]),
        ([{"Prefix": "a", "completion": " b", "id": 1}], [Pair("a", " b", {"id": 1})]),
        ([Document("a", {"id": 1})], [Document("a", {"id": 1})]),
    ],
)
def test_a_generator_can_be_read_twice(items, expected):
    corpus = corpus_of(item for item in items)
    assert list(corpus.read()) == list(corpus.read()) == expected


def test_data_frames_and_datasets_are_read_with_their_missing_values():
    import datasets
    import pandas as pd

    columns = {"text": ["a", None], "id": [1, 2]}
    frame = pd.DataFrame(columns)
    for table in (frame, frame.convert_dtypes(), datasets.Dataset.from_dict(columns)):
        assert list(corpus_of(table).read()) == [Document("a", {"id": 1}), Document("", {"id": 2})]
    assert list(corpus_of(frame["text"]).read()) == [Document("a"), Document("")]


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ({"train": ["a"]}, "is a dict"),
        ([("a", "b", "c")], "Item 0"),
        (["a", ("b", "c")], "Item 1 of the data mixes"),
        ([{"words": "a"}], "Its columns: 'words'"),
    ],
)
def test_data_of_another_shape_is_refused(items, message):
    with pytest.raises(UserError, match=message):
        corpus_of(items)
