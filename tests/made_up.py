"""This table of invented figures and texts has all that a report can show."""

from dataclasses import replace

from daemon_eval import Estimate, Profile, Results, Row
from daemon_eval.results.profile import Term, TraitGap
from daemon_eval.results.results import Comparison, Floor, Verdict

NEAR, FAR = (f"nucleus:p={p},temperature=0.9" for p in (0.95, 0.8))
HOSTILE = "</script><img src=x onerror=\"document.title='run'\"><b>&amp; $x$ %{y} {{ 1 }} <!--"
LOOP = "It’s a fine day, it's a fine day, it's a fine day"  # noqa: RUF001
PROMPTS = 30
COLUMNS = {
    "loops": {"direction": "human", "unit": "%", "axis": "x"},
    "topic": {"direction": "human", "axis": "y"},
    "gap": {"direction": "lower", "parts": "loops, topic"},
    "right": {"direction": "higher", "role": "accuracy", "unit": "%"},
    "distance": {"direction": "lower", "role": "nearness", "floor": "0.0"},
    **{f"trait-{n}": {"direction": "human", "role": "trait"} for n in range(6)},
}
# These are each row's figures in the first columns.
FIGURES = {
    "reference": (0, 50),
    "greedy": (40, 70, 300, 80, 60),
    FAR: (2, 55, 4, 70, 20),
    NEAR: (1, 52, 2, 75, 10),
    HOSTILE: (1, 52, 2, 75, 10),
}


def record(row, example):
    text = {("greedy", 25): LOOP, (FAR, 3): "this is abc", (FAR, 4): "so “This IS a” it"}.get(
        (row, example), HOSTILE if row == HOSTILE else f"words by {row[:9]}"
    )
    shown = {"loops": 90.0 * (text == LOOP), "topic": 50.0 + example, "trait-0": -float(example)}
    if example == 7:
        del shown["topic"]
    about = {"row": row, "seed": None if row == "reference" else 0, "example": example}
    return about | {
        "prompt": f"<i>ask {example}</i>",
        "text": text,
        "scores": shown,
        "shown": shown,
    }


def table(figures=FIGURES, prompts=PROMPTS, **changes):
    profile = Profile(
        [TraitGap("trait-0", 1.0, 3.0, -1.5, True), TraitGap("trait-1", 2.0, 1.0, 0.1, False)],
        overused_phrases=[Term("is a", 40, 5, 6)],
        underused_words=[Term("words", 0.31, 30, -6)],
    )
    rows = [
        Row(
            name,
            texts=prompts,
            empty=0,
            mean_length=8.0,
            metrics={key: Estimate(x, x - 1, x + 2) for key, x in zip(COLUMNS, own, strict=False)},
            generated_tokens=None if name == "reference" else 8 * prompts,
            flaws=["falls into loops"] * (name == "greedy"),
            profile=profile if name == FAR else None,
        )
        for name, own in figures.items()
    ]
    results = Results(
        signature="version=1",
        human_floor=None,
        rows=rows,
        columns={
            key: {"heading": key, "signature": key, "description": f"What <u>{key}</u> means."} | x
            for key, x in COLUMNS.items()
        },
        settings={"documents": prompts, "model": "m", "data": "d", "seeds": [0]},
        versions={},
        examples="",
        comparisons=[
            Comparison("distance", FAR, NEAR, 10, 0.0001, 0.004, 20),
            Comparison("right", NEAR, FAR, -5, 0.2, 0.6, 1234),
        ],
        texts=[record(name, example) for name in figures for example in range(prompts)],
        floors={"gap": Floor(1.0, 2.5)},
        verdict=Verdict([NEAR], f"{NEAR} is the nearest to human text. Passed over: greedy."),
        answers=[
            record(name, n) | {"reference": "<b>four</b>", "shown": {"right": 100.0 * (n != 2)}}
            for name in list(figures)[1:]
            for n in range(3)
        ],
    )
    return replace(results, **changes)


def without(*keys):
    """Return the table without these columns."""
    whole = table()
    columns, floors = (
        {key: x for key, x in each.items() if key not in keys}
        for each in (whole.columns, whole.floors)
    )
    return replace(whole, columns=columns, floors=floors)
