"""Finding the kind of judgment in a file, and the column that holds each role.

A role is a part of a judgment, such as the winner or the annotator. The manual calls it a field.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from typing import Literal

from daemon_eval.corpus import DataRow
from daemon_eval.corpus.fields import columns_of, columns_with_names, simplified
from daemon_eval.util.errors import UserError, unknown

Kind = Literal["pairwise", "ratings", "mqm"]
# The first of each role's names is the one that the manual and the messages use.
NAMES: Mapping[str, Sequence[str]] = {
    "a": ("model_a", "system_a", "generator_1"),
    "b": ("model_b", "system_b", "generator_2"),
    "winner": ("winner", "preference"),
    "system": ("system", "model"),
    "rating": ("rating", "score"),
    "severity": ("severity",),
    "category": ("category",),
    "annotator": ("annotator", "annotator_id", "rater", "rater_id", "worker", "worker_id", "judge"),
    "item": ("item", "item_id", "question_id", "prompt_id", "seg_id", "global_seg_id", "HITId"),
    "turn": ("turn",),
    "doc": ("doc",),
    "trait": ("trait", "aspect", "criterion"),
    "document": ("document",),
    "prompt": ("prompt", "source", "instruction"),
    "reference": ("reference",),
    "text": ("text", "target", "output"),
    "text_a": ("text_a", "output_a", "response_a", "output_1"),
    "text_b": ("text_b", "output_b", "response_b", "output_2"),
}
# The last of each kind's roles holds the answer.
REQUIRED_ROLES: Mapping[Kind, Sequence[str]] = {
    "pairwise": ("a", "b", "winner"),
    "mqm": ("system", "item", "severity"),
    "ratings": ("system", "rating"),
}
_IGNORED_ROLES: Mapping[Kind, Collection[str]] = {
    "pairwise": ("system", "rating", "severity", "text"),
    "mqm": ("a", "b", "winner", "rating", "text_a", "text_b"),
    "ratings": ("a", "b", "winner", "severity", "text_a", "text_b"),
}
_PREFIXES = ("", "Input.", "Answer.")  # Mechanical Turk puts these before a column's name.
_SPELLINGS = {
    role: [prefix + name for name in names for prefix in _PREFIXES] for role, names in NAMES.items()
}
KNOWN_COLUMNS = tuple(chain(*_SPELLINGS.values()))


def roles_of(fields: Mapping[str, str]) -> dict[str, str]:
    """Return the user's columns by role. A field may go by any of its usual names."""
    roles = {simplified(name): role for role, names in NAMES.items() for name in names}
    for name in fields:
        if simplified(name) not in roles:
            raise unknown("field", name, (names[0] for names in NAMES.values()))
    return {roles[simplified(name)]: column for name, column in fields.items()}


def find_columns(rows: Sequence[DataRow], given: Mapping[str, str]) -> tuple[Kind, dict[str, str]]:
    """Return the kind, and each role's column. A role that is given as "" is not read."""
    header = DataRow(dict.fromkeys(chain.from_iterable(rows)), rows[0].where)
    named = {role: _find_named(name, header) for role, name in given.items() if name}
    free = [c for c in header if c not in {named.get(role) for role in NAMES}]
    candidates = {
        role: columns_with_names(free, _SPELLINGS[role]) for role in NAMES if role not in given
    }
    candidates |= {role: [column] for role, column in named.items()}
    # A HIT shows one text or one pair, so the prompt joins more of an item's judgments.
    for last_resort, better in (("HITId", ("item", "prompt")), ("global_seg_id", ("item",))):
        weak = columns_with_names(free, [last_resort])
        if "item" not in given and any(set(candidates.get(r, ())) - set(weak) for r in better):
            candidates["item"] = [column for column in candidates["item"] if column not in weak]
    kind = _detect_kind({role for role, columns in candidates.items() if columns}, named, header)
    return kind, {
        role: _choose_column(role, candidates[role], header.where)
        for role in dict.fromkeys([*NAMES, *named])
        if candidates.get(role) and role not in _IGNORED_ROLES[kind]
    }


def as_field_flags(found: Mapping[str, str]) -> str:
    """List the columns as `--field` would name them."""
    names = {role: NAMES.get(role, [role])[0] for role in found}
    return ", ".join(c if c == names[role] else f"{names[role]}={c}" for role, c in found.items())


def _find_named(name: str, header: DataRow) -> str:
    found = [name] if name in header else columns_with_names(header, [name])
    if len(found) != 1:
        raise unknown(f"column of {header.where},", name, header)
    return found[0]


def _detect_kind(present: Collection[str], named: Collection[str], header: DataRow) -> Kind:
    asked = [kind for kind, needed in REQUIRED_ROLES.items() if needed[-1] in named]
    kinds = [kind for kind in asked or REQUIRED_ROLES if set(REQUIRED_ROLES[kind]) <= set(present)]
    if not kinds:
        raise UserError(
            f"{header.where} is not a judgment. {columns_of(header)} Pairs need model_a, model_b "
            "and winner; ratings need system and rating; MQM needs system, seg_id and severity. "
            "Name each column with --field, as in --field rating=COLUMN."
        )
    if len(kinds) > 1:
        choices = " or ".join(f"--field {REQUIRED_ROLES[kind][-1]}=COLUMN" for kind in kinds)
        raise UserError(
            f"{header.where} could be read as {' or as '.join(kinds)}. {columns_of(header)} "
            f"Name the one that holds the answer, with {choices}."
        )
    return kinds[0]


def _choose_column(role: str, columns: Sequence[str], where: str) -> str:
    name = NAMES[role][0] if role in NAMES else role
    # An exact name settles it, but `system` may be a system prompt, and `rating` a metric's score.
    exact = [] if role in ("system", "rating") else columns_with_names(columns, [name])
    if len(found := exact or columns) > 1:
        raise UserError(
            f"{where}: the {name} could be {' or '.join(map(repr, found))}. Choose with "
            f"--field {name}=COLUMN, or rename the other."
        )
    return found[0]
