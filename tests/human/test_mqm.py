import json

import pytest

from daemon_eval import UserError
from daemon_eval.human import rank


def test_the_published_mqm_scores_are_reproduced(test_data):
    published = json.loads((test_data / "mqm_published_scores.json").read_text())
    scores = {each.name: each.score for each in rank(test_data / "mqm_ted_ende.tsv").systems}
    assert list(scores) == [name.removesuffix(".A") for name in published]
    assert scores.pop("eTranslation") == pytest.approx(published.pop("eTranslation"), abs=0.01)
    assert [round(score, 2) for score in scores.values()] == list(published.values())


def test_mqm_weighs_errors_and_reads_quotes_as_text(tmp_path):
    spans = [
        "system doc seg_id rater target category severity",
        'x d 1 r1 "<v>a</v> Fluency/Punctuation Minor',
        'x d 1 r1 "a Fluency/Punctuation Major',
        'x d 1 r2 "a Style/Awkward Minor',
        "x e 1 r1 b No-error No-error",
        "y d 1 r1 c Non-translation! Major",
        "y e 1 r1 d Other Critical",
    ]
    (path := tmp_path / "mqm.tsv").write_text("\n".join(spans).replace(" ", "\t"))
    with pytest.raises(UserError, match="line 7: the severity 'Critical' has no weight"):
        rank(path)
    x, y = rank(path, weights={"critical": 10}).systems
    assert [x.score, y.score, x.low] == pytest.approx([(5.1 + 1) / 2 / 2, (25 + 10) / 2, 0])
