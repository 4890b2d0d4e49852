import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from daemon_eval import Spec, UserError


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("x", {}),
        ("x:a=1, b_c = two words", {"a": "1", "b-c": "two words"}),
        ("x:proposal=nucleus:p=0.9,n=4", {"proposal": "nucleus:p=0.9", "n": "4"}),
        ("x:proposal=(nucleus:p=0.9,temperature=2)", {"proposal": "nucleus:p=0.9,temperature=2"}),
        ("x:a=[1,(y:b=2,c=[3,4]),'5,6']", {"a": ["1", "y:b=2,c=[3,4]", "5,6"]}),
        ("x:a='it''s, (so',b=\"'\"", {"a": "it's, (so", "b": "'"}),
        (
            r"x:path=C:\Ann's files (old)\a.txt,b=1",
            {"path": r"C:\Ann's files (old)\a.txt", "b": "1"},
        ),
    ],
)
def test_nested_quoted_and_listed_values_are_parsed(text, options):
    assert Spec.parse(text) == Spec("x", options)


@pytest.mark.parametrize(
    ("text", "message"),
    [("x:0.9", "key=value"), ("x:a=1,a=2", "twice"), ("x:a=[1", "]"), ("x:a='b", "closing '")],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(UserError, match=message):
        Spec.parse(text)


@pytest.mark.parametrize("text", ["x:http://me:secret@host", "x:url=http://me:a,secret@host"])
def test_a_mistake_repeats_no_password(text):
    with pytest.raises(UserError, match="key=value") as caught:
        Spec.parse(text)
    assert "secret" not in str(caught.value) and caught.value.__context__ is None


awkward = st.text("a1 ,=:'\"()[]\\\né")


@settings(derandomize=True, max_examples=300)
@given(st.dictionaries(st.sampled_from(["a", "b-c"]), awkward | st.lists(awkward)))
def test_any_spec_survives_being_written_and_nested(options):
    spec = Spec("x", options)
    outer = Spec.parse(str(Spec("y", {"inner": str(spec)})))
    assert Spec.parse(outer.options["inner"]) == spec
