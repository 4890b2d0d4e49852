"""Working out which judgments are of the same item, and which are not independent."""

from collections.abc import Sequence
from itertools import chain
from unicodedata import normalize

from pandas import DataFrame, Series

from daemon_eval.util.errors import UserError

_QUESTION = ("doc", "document", "item")  # The items' numbers may start again in each document.
ITEM = (*_QUESTION, "turn")


def number_items(table: DataFrame, notes: list[str]) -> DataFrame:
    """Put each pair in one order, and number the items, the units and the clusters."""
    table = table.reset_index(drop=True)
    swapped = table["a"] > table["b"]
    for one, other in (("a", "b"), ("text_a", "text_b")):
        table.loc[swapped, [one, other]] = table.loc[swapped, [other, one]].to_numpy()
    table["value"] = table["raw"] = table["value"].where(~swapped, -table["value"]).astype(float)

    def numbered(*columns: str) -> Series:
        return table.groupby(list(columns), sort=False).ngroup()

    # A row with no item, prompt or text counts as an item of its own.
    is_known = (table[["item", "prompt", "text", "text_a", "text_b"]] != "").any(axis=1)
    texts = (table["text"] + table["text_a"] + table["text_b"]).where(is_known, table["where"])
    table["fallback"] = texts.where((table["item"] == "") & (table["prompt"] == ""), "")
    table["cluster"] = table.get("cluster", table["document"])
    if unplaced := int((table[["item", "prompt", "cluster"]] == "").all(axis=1).sum()):
        notes.append(
            f"{unplaced:,} judgments name no item or prompt, so the intervals and tests take them "
            "for different prompts. If they share any, name the column with --field item=COLUMN."
        )
    # The turns of a question are items of their own, but they are not independent.
    has_turns = (table["item"] != "") & (table["turn"] != "")
    questions = numbered(*_QUESTION) + len(table)
    table["same_prompt"] = table["prompt"].map(first_spellings(table, "prompt"))
    for where in table["where"][differs_within(table, ITEM, "same_prompt") & (table["item"] != "")][
        :1
    ]:
        notes.append(
            f"Rows that name one item but have different prompts count as different items, "
            f"as at {where}."
        )
    table["item"] = numbered(*ITEM, "same_prompt", "fallback")
    table["unit"] = numbered("item", "trait", "system", "a", "b", "text", "text_a", "text_b")
    table["fallback"] = questions.where(has_turns, table["item"]).where(table["cluster"] == "", -1)
    table["cluster"] = numbered("cluster", "fallback")
    for where in table["where"][differs_within(table, ["item"], "cluster")]:
        raise UserError(
            f"{where}: --cluster would split this item's judgments, which are not independent. "
            "Name a column that groups whole items, such as their document."
        )
    return table.drop(columns=["fallback", "same_prompt"])


def first_spellings(table: DataFrame, *columns: str) -> dict[str, str]:
    """Map each spelling of a name or a prompt to the first, since people type them variously."""
    first: dict[str, str] = {}
    return {
        name: first.setdefault(folded(name), name)
        for name in chain.from_iterable(table[column].unique() for column in columns)
    }


def folded(name: str) -> str:
    """Return what the spellings of a name share. The sheet's script folds raters' names alike."""
    return " ".join(normalize("NFKC", name).casefold().split()).rstrip(".")


def differs_within(table: DataFrame, groups: Sequence[str], column: str) -> Series:
    """Say for each row whether its cell differs from that of the first row in its group."""
    return table[column] != table.groupby(list(groups))[column].transform("first")
