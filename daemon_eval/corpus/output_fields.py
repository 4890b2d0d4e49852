"""Which columns of a table hold the prompt, the generated text, the reference and the system."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from daemon_eval.corpus.fields import USUAL_NAMES, Field, Row, columns_of, find_field, simplified
from daemon_eval.util.errors import UserError
from daemon_eval.util.words import words

# Instruction sets keep the human answer under these names, so they do not say whose a text is.
_EITHER_SIDE = ("output", "text")
_ANSWER = re.compile("generat|pred|output|respon|completion|continuation|answer|hypothes|reply")
_INPUT = re.compile("context|input|instruction|question|query|passage|source|system|title|topic")
_SYSTEM = re.compile("(system|model|decoder|decoding|generator|method|sampler|strategy)(name|id)?")
_DRAW = re.compile("seed|sample(?!r)|draw|repeat|index|idx")
_ROWS_LOOKED_AT = 100
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Fields:
    """The columns that the user named. An empty name says that there is no such column."""

    prompt: str | None = None
    reference: str | None = None
    text: str | None = None
    document: str | None = None
    by: str | None = None


@dataclass(frozen=True)
class OutputLayout:
    """The columns that are read."""

    text: Field
    prompt: Field | None
    reference: Field | None
    document: Field | None
    by: Field | None

    @classmethod
    def of(cls, rows: Sequence[Row], named: Fields) -> "OutputLayout":
        """Find the columns that were not named, and ask wherever there are two readings."""
        given = {role: _named(rows, role, name) for role, name in vars(named).items() if name}
        free = _example_row(rows)
        for field in given.values():
            free = Row(Field(field.path[:1]).removed_from(free), free.where)
        prompt = _take(free, "prompt") if named.prompt is None else given.get("prompt")
        text = given.get("text") or _take_text(free, _example_row(rows), named.reference is None)
        reference = _take(free, "reference") if named.reference is None else given.get("reference")
        if prompt is None and named.prompt is None and any(map(_is_prose, free.values())):
            raise UserError(
                f"{free.where} has no column for the prompt. {columns_of(_example_row(rows))} "
                "Name one with --prompt-field, or give --prompt-field '' if there is none."
            )
        return cls(text, prompt, reference, given.get("document"), given.get("by"))

    def __str__(self) -> str:
        roles = {"generated text": self.text, "prompt": self.prompt, "reference": self.reference}
        optional = {"document": self.document, "system": self.by}
        roles |= {role: field for role, field in optional.items() if field}
        return ", ".join(f"the {r} from {f}" if f else f"no {r}" for r, f in roles.items())

    def pooled_columns(self, rows: Sequence[Row], source: str) -> Iterator[str]:
        """Name the columns that may tell systems apart. One that surely does is an error."""
        # A file with no prompts may still repeat its references, or a batch's ids.
        key = self.prompt or self.reference or Field(("custom_id",))
        prompts = list(map(key.text, rows))
        distinct = len(set(prompts))
        used = {field.path[0] for field in vars(self).values() if field}
        for column in (column for column in _example_row(rows) if column not in used):
            name = simplified(column)
            is_named = bool(_SYSTEM.fullmatch(name))
            if not is_named and (distinct in (1, len(rows)) or _DRAW.search(name)):
                continue
            prompts_of = defaultdict[str, Counter[str]](Counter)
            for row, prompt in zip(rows, prompts, strict=True):
                if isinstance(value := row.get(column), str | int | float) and value != "":
                    prompts_of[str(value)][prompt] += 1
            is_crossed = all(_covers(own, distinct) for own in prompts_of.values())
            if len(prompts_of) < 2 or not (is_named or is_crossed):
                continue
            values = ", ".join(repr(value[:40]) for value in list(prompts_of)[:3])
            finding = f"the column {column!r} has {len(prompts_of)} values, such as {values}"
            remedy = f"For a row each, give --by {column!r}."
            if is_crossed and (is_named or not all(value.isdecimal() for value in prompts_of)):
                raise UserError(
                    f"{source} seems to hold several systems' texts: {finding}. {remedy} "
                    "To pool them, give --by ''."
                )
            yield f"{finding}, which are pooled. {remedy}"


def _covers(counts: Counter[str], prompts: int) -> bool:
    """A system answers most prompts, each equally often. An outcome, such as `stop`, does not."""
    equally_often = max(Counter(counts.values()).values())
    return 2 * len(counts) > prompts and equally_often >= _NEARLY_ALL * len(counts)


def _example_row(rows: Sequence[Row]) -> Row:
    """Every column with its longest value, since the first row may be a failed request."""
    cells: dict[str, object] = {}
    for row in rows[:_ROWS_LOOKED_AT]:
        for name, value in row.items():
            if cells.get(name) is None or len(str(value or "")) > len(str(cells[name])):
                cells[name] = value
    return Row(cells, rows[0].where)


def _named(rows: Sequence[Row], role: str, name: str) -> Field:
    for field in (Field((name,)), Field(tuple(name.split(".")))):
        if not all(map(field.is_missing, rows)):
            return field
    if role == "by":
        raise UserError(f"{rows[0].where} has no column {name!r} for --by. {columns_of(rows[0])}")
    return find_field(rows[0], role, name)


def _with_usual_name(row: Row, role: str) -> list[str]:
    usual = set(map(simplified, USUAL_NAMES[role]))
    return [column for column in row if simplified(column) in usual]


def _take(free: Row, role: str) -> Field | None:
    """Remove from `free` the column that has a usual name for the role, if there is one."""
    if not _with_usual_name(free, role):
        return None
    field = find_field(free, role)
    del free[field.path[0]]
    return field


def _take_text(free: Row, whole: Row, needs_reference: bool) -> Field:
    """Remove from `free` the column of generated text, unless another could as well be it."""
    usual = _with_usual_name(free, "output") or _with_usual_name(free, "text")
    if not usual:
        raise UserError(
            f"{free.where} has no column for the text. {columns_of(whole)} "
            "Name one with --text-field."
        )
    rivals = usual[1:]
    if simplified(usual[0]) in _EITHER_SIDE:
        references = _with_usual_name(free, "reference")
        # With no reference beside it, a column named after a model may hold the generated text.
        is_alone = needs_reference and not references
        rivals += [
            column
            for column, value in free.items()
            if column not in usual
            and not simplified(column).startswith("reference")
            and (_is_prose(value) or (needs_reference and column in references))
            and (_ANSWER.search(column.lower()) or (is_alone and not _INPUT.search(column.lower())))
        ]
    if rivals:
        raise UserError(
            f"{free.where}: the generated text could be "
            f"{' or '.join(map(repr, [usual[0], *rivals]))}. Name the model's column with "
            "--text-field, and the human one, if there is one, with --reference-field."
        )
    del free[usual[0]]
    return Field((usual[0],))


def _is_prose(value: object) -> bool:
    return isinstance(value, str) and len(words(value)) > 2
