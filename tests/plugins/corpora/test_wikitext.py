import re

import pytest

from daemon_eval import Document, UserError
from daemon_eval_plugins.corpora.wikitext import WikiText, detokenise


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        ("a well @-@ known 1 @,@ 200 @.@ 5 km / h", "a well-known 1,200.5 km/h"),
        ("It 's Ann 's , isn 't it ?", "It's Ann's, isn't it?"),
        ('She said : " Go ( now ) ! " and " left " .', 'She said: "Go (now)!" and "left".'),
        ("the ships ' guns and the men 's hats", "the ships' guns and the men's hats"),
        ("the ships ' guns , or ' irons ' , fired", "the ships' guns, or 'irons', fired"),
        ("\" He said ' no ' \"", "\"He said 'no'\""),
        ("$ 5 , or 3 % , in 1990 – 91 at 08 : 30", "$5, or 3%, in 1990–91 at 08:30"),
        ("the ' 80s — [ sic ] ... a .5 share", "the '80s—[sic] ... a .5 share"),
    ],
)
def test_the_raw_spacing_is_undone(raw, text):
    assert detokenise(raw) == text


def test_one_raw_file_is_articles_without_headings(tmp_path):
    lines = [
        "",
        "= A ( b ) =",
        "",
        "If x",
        "= 1 and y =",
        "",
        "= = Part = =",
        "",
        "= C =",
        "",
        "Z .",
    ]
    (tmp_path / "a.raw").write_text("".join(f" {line} \n" for line in lines))
    corpus = WikiText(str(tmp_path / "a.raw"))
    first, second = corpus.read()
    assert first == Document("If x\n= 1 and y =", {"title": "A (b)"})
    assert second == Document("Z.", {"title": "C"})
    assert corpus.read_held_out() is None


def test_a_folder_without_the_raw_files_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"wiki\.valid\.raw"):
        list(WikiText(str(tmp_path)).read())


def test_each_real_split_has_sixty_clean_articles(test_data):
    corpus = WikiText(str(test_data))
    for articles in (list(corpus.read()), list(corpus.read_held_out())):
        assert len(articles) == 60
        text = "\n".join(article.text for article in articles)
        assert not re.search(r"@[-.,]@| [,;)] |\( | 's | \" |= =", text)


def test_it_depends_on_both_local_files_and_is_otherwise_read_afresh(tmp_path):
    corpus, seen = WikiText(str(tmp_path)), []
    for name, text in [("valid", "a"), ("test", "a"), ("test", "b"), ("valid", "b")]:
        (tmp_path / f"wiki.{name}.raw").write_text(text)
        seen.append(corpus.depends_on(None))
    assert seen[0] == WikiText().depends_on(None) == {}
    assert len(set(map(str, seen))) == 4
