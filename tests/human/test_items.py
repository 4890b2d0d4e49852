from daemon_eval.human import rank

PAIRS = "model_a,model_b,winner"


def test_items_are_numbered_within_their_document(table):
    rows = [("x", "y", winner, 1, who, name) for name, winner in ("dx", "ey") for who in "pq"]
    found = rank(table(f"{PAIRS},item,annotator,document", rows), drop_disagreements=True)
    assert (found.dropped, found.agreement.items, found.agreement.same) == (0, 2, 100)


def test_two_spellings_of_a_name_are_one_annotator(table):
    rows = [("x", 1, "Ann"), ("y", 2, "ann"), ("z", 3, "ANN.")]
    found = rank(table("system,rating,annotator", rows))
    assert [each.score for each in found.systems] == [1, 0, -1]


def test_two_spellings_of_a_prompt_are_one_item(table):
    rows = [("x", "y", "x", 1, prompt) for prompt in ("a b", "a\xa0b ", "c")]
    found = rank(table(f"{PAIRS},item,prompt", rows))
    assert found.clusters == 2 and "line 4" in found.notes[0]


def test_an_item_is_a_question_and_its_turn(table):
    rows = [
        (question, "x", "y", winner, judge, turn, f"prompt {question} {turn}")
        for question in range(5)
        for turn, winner in ((1, "model_a"), (2, "model_b"))
        for judge in "pq"
    ]
    header = "question_id,model_a,model_b,winner,judge,turn"
    for path in (table(header, [row[:-1] for row in rows]), table(f"{header},prompt", rows)):
        found = rank(path, drop_disagreements=True)
        assert (found.dropped, found.agreement.items, found.clusters) == (0, 10, 5)
