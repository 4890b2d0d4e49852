import json

from daemon_eval.human import rank

PAIRS = "model_a,model_b,winner"


def counts(found):
    return [(p.a, p.b, p.wins, p.ties, p.losses) for p in found.pairs]


def test_the_published_pairwise_rates_are_reproduced(test_data):
    found = rank(test_data / "pairwise_cs_vs_cd.csv", by="domain")
    for domain, published in {"wikinews": [68.5, 2, 29.5], "wikitext": [65, 2, 33]}.items():
        ((a, _, *own),) = counts(found.groups[domain])
        assert (a, [100 * n / sum(own) for n in own]) == ("contrastive_search", published)
    assert (found.judgments, found.clusters) == (400, 100)


def test_rows_with_no_value_to_group_by_are_named(table):
    found = rank(table(f"{PAIRS},topic", [("x", "y", "x", "sea"), ("x", "y", "y", "")]), by="topic")
    assert list(found.groups) == ["sea", "(blank)"]


def test_clusters_that_all_agree_give_no_interval(table):
    rows = [(name, rating, item) for name, rating in (("x", 5), ("y", 1)) for item in range(3)]
    x, _ = rank(table("system,rating,item", rows)).systems
    assert (x.low, x.mean.value, x.mean.low) == (None, 5, None)


def test_an_interval_stays_within_the_scale_of_its_trait(table):
    ratings = {"wit": {"x": (2, 4), "y": (2, 3)}, "tact": {"x": (0, 60), "y": (70, 100)}}
    rows = [
        (trait, name, rating, item)
        for trait, systems in ratings.items()
        for name, own in systems.items()
        for item, rating in enumerate(own)
    ]
    found = rank(table("trait,system,rating,item", rows))
    for trait, ends in {"wit": (1, 5), "tact": (0, 100)}.items():
        assert [(s.mean.low, s.mean.high) for s in found.groups[trait].systems] == [ends] * 2
    assert any("from 1 to 5" in note for note in found.groups["wit"].notes)


def test_the_interval_of_an_adjusted_mean_stays_within_the_ratings(table):
    rows = [("x", 1, "p", 0), ("x", 5, "q", 1), ("y", 2, "r", 0), ("y", 3, "s", 1)]
    found = rank(table("system,rating,annotator,item", rows))
    assert not found.normalised
    assert [(each.low, each.score, each.high) for each in found.systems] == [(1, 3, 5), (1, 2.5, 5)]


def test_traits_are_ranked_apart_and_together_and_names_are_escaped(tmp_path):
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


def test_a_z_score_of_zero_has_no_rounding_error(table):
    rows = [(name, rating, name) for name, rating in (("x", 0.1), ("y", 0.2), ("z", 0.3))]
    found = rank(table("system,rating,item", rows))
    assert found.normalised and found.systems[1].score == 0
    assert "e-1" not in repr(found) and "-0.00" not in repr(found)
