import itertools
import json

import evalica
import numpy as np
import pytest
from pandas import DataFrame
from scipy.stats import binomtest, ttest_1samp

from daemon_eval import UserError
from daemon_eval.cli import main
from daemon_eval.human import rank, ranking
from daemon_eval.human.rates import sign_flip_p

PAIRS = "model_a,model_b,winner"
SPANS = "system,seg_id,rater,category,severity"
ERRORS = [("x", 1, "p", "Style", "Major"), ("x", 1, "p", "Accuracy", "Minor")]


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    monkeypatch.setattr(ranking, "_STRENGTH_DRAWS", 60)
    monkeypatch.setattr(ranking, "_ELO_DRAWS", 20)


def counts(found):
    return [(p.a, p.b, p.wins, p.ties, p.losses) for p in found.pairs]


def test_the_published_pairwise_rates(test_data):
    found = rank(test_data / "pairwise_cs_vs_cd.csv", by="domain")
    for domain, published in {"wikinews": [68.5, 2, 29.5], "wikitext": [65, 2, 33]}.items():
        ((a, _, *own),) = counts(found.groups[domain])
        assert (a, [100 * n / sum(own) for n in own]) == ("contrastive_search", published)
    assert (found.judgments, found.clusters) == (400, 100)


def test_the_published_mqm_scores(test_data):
    published = json.loads((test_data / "mqm_published_scores.json").read_text())
    scores = {each.name: each.score for each in rank(test_data / "mqm_ted_ende.tsv").systems}
    assert list(scores) == [name.removesuffix(".A") for name in published]
    assert scores.pop("eTranslation") == pytest.approx(published.pop("eTranslation"), abs=0.01)
    assert [round(score, 2) for score in scores.values()] == list(published.values())


def test_json_has_strengths_as_evalica_gives_them(table, capsys):
    random = np.random.default_rng(0)
    sides = [random.permutation(3)[:2] for _ in range(300)]
    winners = [
        "tie" if random.random() < 0.1 else "model_" + "ab"[int(random.normal(b - a) > 0)]
        for a, b in sides
    ]
    rows = [(f"s{a}", f"s{b}", winner) for (a, b), winner in zip(sides, winners, strict=True)]
    assert main(["human", "rank", str(table(PAIRS, rows)), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    xs, ys, _ = zip(*rows, strict=True)
    outcomes = [evalica.Winner(["tie", "model_a", "model_b"].index(each)) for each in winners]
    expected = evalica.bradley_terry(xs, ys, outcomes).scores
    assert [each["name"] for each in found["systems"]] == ["s2", "s1", "s0"]
    assert [each["score"] for each in found["systems"]] == pytest.approx(list(expected), rel=1e-4)
    assert all(each["low"] < each["score"] < each["high"] for each in found["systems"])
    assert found["systems"][0]["elo"]["low"] > 1000 > found["systems"][2]["elo"]["high"]
    assert sum(p["wins"] + p["ties"] + p["losses"] for p in found["pairs"]) == 300


def test_copies_of_a_judgment_add_no_certainty(table):
    rows = [("x", "y", "x" if n < 14 else "y", n) for n in range(20)]
    once, often = (rank(table(f"{PAIRS},item", rows * copies)) for copies in (1, 10))
    assert once.pairs[0].p == pytest.approx(binomtest(14, 20).pvalue)
    assert often.pairs[0].p == pytest.approx(once.pairs[0].p)
    assert often.systems[0].low == pytest.approx(once.systems[0].low, rel=1e-4)
    assert rank(table(PAIRS, [row[:3] for row in rows * 10])).pairs[0].p < 1e-6


def test_the_sign_test_is_exact():
    sums = np.array([3, -1, 2, 2, 0, 4, -2, 1])
    flipped = np.array(list(itertools.product([1, -1], repeat=8))) @ sums
    assert sign_flip_p(sums) == pytest.approx(np.mean(abs(flipped) >= sums.sum()))
    assert sign_flip_p(np.zeros(3, int)) == 1


def test_agreement_and_dropping_disagreements(table):
    said = [
        ["x", "x", "x"],
        ["x", "y", None],
        ["y", "y", "tie"],
        ["y", None, "y"],
        ["x", None, None],
    ]
    rows = [
        (*("xy" if who else "yx"), winner, item, who)
        for item, own in enumerate(said)
        for who, winner in enumerate(own)
        if winner
    ]
    found = rank(table(f"{PAIRS},item,annotator", rows), drop_disagreements=True)
    assert found.agreement.alpha == pytest.approx(evalica.alpha(DataFrame(said).T).alpha)
    assert (found.agreement.items, found.dropped) == (4, 2)
    assert counts(found) == [("x", "y", 4, 0, 2)]
    assert "Dropped 2 of 5 items, with 5 judgments" in repr(found)


def test_agreement_does_not_depend_on_the_systems_names(table):
    def alpha(best, middle, worst):
        said = ["aa", "aa", "aa", "ab", "bb"]
        rows = [
            (*pair, winner, f"{pair}{item}", who)
            for pair in [(best, middle), (middle, worst)]
            for item, own in enumerate(said)
            for who, winner in enumerate(own)
        ]
        return rank(table(f"{PAIRS},item,annotator", rows)).agreement.alpha

    assert alpha(*"xyz") == pytest.approx(alpha(*"xzy"))


def test_items_are_numbered_within_their_document(table):
    rows = [("x", "y", winner, 1, who, name) for name, winner in ("dx", "ey") for who in "pq"]
    found = rank(table(f"{PAIRS},item,annotator,document", rows), drop_disagreements=True)
    assert (found.dropped, found.agreement.items, found.agreement.same) == (0, 2, 100)


def test_rows_with_no_value_to_group_by_are_named(table):
    found = rank(table(f"{PAIRS},topic", [("x", "y", "x", "sea"), ("x", "y", "y", "")]), by="topic")
    assert list(found.groups) == ["sea", "(blank)"]


def test_systems_never_beaten_or_never_compared(table):
    rows = [("top", "x", "top")] * 3 + [("x", "y", "x"), ("x", "y", "y"), ("p", "q", "p")]
    found = rank(table(PAIRS, rows))
    assert "Never beaten by the rest: top. Never beat the rest: x, y." in repr(found)
    assert "no common scale: p, q; top, x, y." in repr(found)
    top, *_, p, q = found.systems
    assert (top.name, p.score, q.score) == ("top", None, None)
    assert top.score > 1 and (top.low, top.high, top.elo.high) == (None, None, None)
    assert {each.score for each in rank(table(PAIRS, rows[-2:])).systems} == {None}


def test_a_winner_is_a_side_or_a_name(table):
    by_name = [("B", "A", "A"), ("C", "A", "A"), ("B", "C", "C"), ("A", "B", ""), ("A", "A", "tie")]
    found = rank(table(PAIRS, by_name))
    assert counts(found) == [("A", "C", 1, 0, 0), ("A", "B", 1, 0, 0), ("C", "B", 1, 0, 0)]
    assert "Left out 2 rows" in found.notes[0]
    by_side = [("x", "y", "Model A"), ("y", "x", " B"), ("x", "y", "tie (bothbad)")]
    assert counts(rank(table("Model A,Model B,Winner", by_side))) == [("x", "y", 2, 1, 0)]


def test_ratings_are_normalised_for_each_annotator(table):
    # The generous annotator saw mostly the worse system, which then has the higher raw mean.
    harsh = [("good", 3), ("good", 3), ("good", 2), ("bad", 1)]
    generous = [("good", 9), ("bad", 8), ("bad", "7,0"), ("bad", 7)]
    people = {"harsh": harsh, "generous": generous, "asleep": [("good", 1), ("bad", 1)]}
    rows = [(*rating, who) for who, own in people.items() for rating in own]
    found = rank(table("system,rating,annotator", rows))
    good, bad = found.systems
    z = np.array([0.75, 0.75, -0.25, 1.25, 0]) / np.std([3, 3, 2, 1], ddof=1)
    assert (good.name, good.score) == ("good", pytest.approx(z.mean()))
    assert (good.low, good.high) == pytest.approx(ttest_1samp(z, 0).confidence_interval())
    assert good.mean.value < bad.mean.value
    assert found.judgments == 10


def test_clusters_that_all_agree_give_no_interval(table):
    rows = [(name, rating, item) for name, rating in (("x", 5), ("y", 1)) for item in range(3)]
    x, _ = rank(table("system,rating,item", rows)).systems
    assert (x.low, x.mean.value, x.mean.low) == (None, 5, None)


def test_one_annotator_under_two_spellings(table):
    rows = [("x", 1, "Ann"), ("y", 2, "ann"), ("z", 3, "ANN.")]
    found = rank(table("system,rating,annotator", rows))
    assert [each.score for each in found.systems] == [1, 0, -1]


def test_one_prompt_under_two_spellings(table):
    rows = [("x", "y", "x", 1, prompt) for prompt in ("a b", "a\xa0b ", "c")]
    found = rank(table(f"{PAIRS},item,prompt", rows))
    assert found.clusters == 2 and "line 4" in found.notes[0]


def test_ratings_agree_within_a_tolerance(table):
    said = [[1, 2], [5, 5], [1, 4], [2, 1], [4, 4], [5, 1]]
    rows = [
        ("xy"[n % 2], n // 2, who, x) for n, own in enumerate(said) for who, x in enumerate(own)
    ]
    found = rank(table("system,item,rater,score", rows), drop_disagreements=True, tolerance=1)
    z = DataFrame(said).apply(lambda own: (own - own.mean()) / own.std())
    assert found.agreement.alpha == pytest.approx(evalica.alpha(z.T, "interval").alpha)
    assert (found.dropped, len(found.pairs)) == (2, 1)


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


def test_traits_are_apart_and_together_and_names_stay_text(tmp_path):
    name = "[red]x\x1b[2J"
    rows = [
        {"model_a": name, "model_b": "y", "winner": winner, "trait": trait, "item": item}
        for trait, winner in (("wit", "model_a"), ("tact", "model_b"))
        for item in range(3)
    ]
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    found = rank([path, tmp_path])
    assert (found.judgments, found.clusters, found.agreement) == (6, 3, None)
    assert [own.systems[0].name for own in found.groups.values()] == [name, "y"]
    assert "[red]x\\x1b[2J" in repr(found)
    assert rank(path, trait="tact").judgments == 3


def test_an_error_cannot_drive_the_terminal(table, capsys):
    path = table(f"{PAIRS},trait", [("x", "y", "x", "\x1b[2J")])
    assert main(["human", "rank", str(path), "--trait=wit"]) == 2
    assert "Choices: \\x1b[2J." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("header", "rows", "options", "message"),
    [
        (PAIRS, [("x", "y", "x"), ("x", "y", "z")], {}, "line 3: the winner 'z' is neither"),
        (PAIRS, [("A", "B", "A"), ("B", "A", "A")], {}, "line 3: .* a side or a system"),
        (PAIRS, [("x", "", "x")], {}, "line 2 has no model_b"),
        (PAIRS, [], {}, "no judgments"),
        (PAIRS, [("x", "y", "")], {}, "No judgment can be used"),
        (PAIRS, [("x", "y", "x")], {"by": "domain"}, "Unknown column"),
        (PAIRS, [("x", "y", "x")], {"trait": "wit"}, "Unknown trait"),
        ("system,rating", [("x", 1), ("X", 2)], {}, "line 3: 'X' and 'x' may be one system"),
        ("system,rating", [("x", "1,000")], {}, "'1,000' is not a number"),
        (SPANS, ERRORS, {"weights": {"major": -5}}, "0 or more"),
        (SPANS, ERRORS, {"by": "category"}, "line 3: --by would split"),
        (SPANS, ERRORS, {"weights": {"Majr": 10}}, "Did you mean 'Major'"),
        (SPANS, [*ERRORS, ("y", 1, "q", "", "Minor")], {"cluster": "rater"}, "line 4: --cluster"),
        ("left,right", [("x", "y")], {}, "Pairs need model_a"),
    ],
)
def test_bad_input_is_named(table, header, rows, options, message):
    with pytest.raises(UserError, match=message):
        rank(table(header, rows), **options)
