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
