"""Checking that a plugin gives the same results again, in the other order, and one at a time."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from daemon_eval.api.component import Component
from daemon_eval.api.request import Prompt
from daemon_eval.runtime.context import RunContext
from daemon_eval.util.errors import excerpt
from daemon_eval.util.spec import Spec

Draw = Callable[[Sequence[Prompt]], Sequence[Sequence[str]]]

_CHANGES: dict[str, Callable[[Any, Sequence[Any]], Sequence[Any]]] = {
    "when run again with the same seed": lambda compute, items: compute(items),
    "when its batch is reversed": lambda compute, items: compute(items[::-1])[::-1],
    "alone than in a batch": lambda compute, items: [compute([item])[0] for item in items],
}
_TRIALS = 12
# If this many of those trials change one prompt's text, the cause is more than rounding.
_TOO_MANY_IN_FLOAT32, _TOO_MANY = 2, 8


def check_values[Item](
    component: Component,
    items: Sequence[Item],
    compute: Callable[[Sequence[Item]], Sequence[float | None]],
    describe: Callable[[Item], str],
) -> None:
    """Raise the component's fault if a value changes by more than rounding."""
    first = compute(items)
    for change, repeat in _CHANGES.items():
        for item, one, other in zip(items, first, repeat(compute, items), strict=True):
            if one is None or other is None:
                is_same = one is other
            else:  # The tolerance allows for a model in half precision.
                is_same = math.isclose(one, other, rel_tol=0.02, abs_tol=1e-4)
            if not is_same:
                raise _fault(component, describe(item), change, one, other)


def check_draws(
    component: Component, prompts: Sequence[Prompt], draw: Draw, context: RunContext
) -> None:
    """Raise the component's fault if a text changes in trial after trial."""
    # Rounding differs between batches and now and then changes a token, so once proves nothing.
    is_float32 = Spec.parse(context.backend_spec).options.get("dtype") == "float32"
    first = draw(prompts)
    for change, repeat in _CHANGES.items():
        if not _differences(first, repeat(draw, prompts)):
            continue
        counts = Counter[tuple[int, int]]()
        for trial in range(_TRIALS):
            # Another id gives other random numbers. A search uses none, so it needs other words.
            start = "" if is_float32 else f"{trial + 1}. "
            others = [replace(p, id=f"{trial} {p.id}", text=start + p.text) for p in prompts]
            for place, texts in _differences(draw(others), repeat(draw, others)).items():
                counts[place] += 1
                if counts[place] == (_TOO_MANY_IN_FLOAT32 if is_float32 else _TOO_MANY):
                    raise _fault(component, excerpt(others[place[0]].text), change, *texts)


def _differences(
    first: Sequence[Sequence[str]], second: Sequence[Sequence[str]]
) -> dict[tuple[int, int], tuple[str, str]]:
    """Return the texts that changed, by the indices of their prompt and candidate."""
    return {
        (prompt, candidate): (one, other)
        for prompt, groups in enumerate(zip(first, second, strict=True))
        for candidate, (one, other) in enumerate(zip(*groups, strict=True))
        if one != other
    }


def _fault(component: Component, item: str, change: str, one: Any, other: Any) -> Exception:
    return component.fault(f"gives another result for {item} {change}: {other!r}, not {one!r}.")
