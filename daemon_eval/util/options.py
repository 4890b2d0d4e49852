"""Reading a plugin's options from its signature, and checking values against its annotations."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Annotated, Any, get_type_hints

from daemon_eval.util.errors import UserError, unknown

REQUIRED = inspect.Parameter.empty


@dataclass(frozen=True)
class Option:
    """A parameter of a plugin that a SPEC can set. With no default, `default` is `REQUIRED`."""

    parameter: str
    annotation: Any
    default: Any

    @property
    def name(self) -> str:
        """The option's name in a SPEC."""
        return self.parameter.replace("_", "-")

    def takes(self, value: object) -> bool:
        """Tell whether a value is valid for this option."""
        try:
            self.convert(value, "")
        except UserError:
            return False
        return True

    def convert(self, value: object, owner: str) -> object:
        """Return a value as the option's type, or raise a `UserError` that names `owner`."""
        from pydantic import ConfigDict, TypeAdapter, ValidationError

        annotation = self.annotation
        if annotation is REQUIRED:
            annotation = _guess_type(self.default)
        config = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)
        try:
            return TypeAdapter(annotation, config=config).validate_python(value)
        except ValidationError as error:
            reason = error.errors()[0]["msg"]
            raise UserError(f"{owner}: {self.name}={value} is not valid. {reason}.") from error


def _guess_type(default: object) -> Any:
    """Infer an unannotated parameter's type from its default. A default of 1 admits 1.5."""
    from pydantic import Field

    if isinstance(default, bool | float | str):
        return type(default)
    if isinstance(default, list | tuple):
        return list[_guess_type(default[0] if default else None)]  # type: ignore[misc]
    choices = int | float if isinstance(default, int) else int | float | str
    return Annotated[choices, Field(union_mode="left_to_right")]


def options_of(target: Callable[..., Any], skip: int, hide: Collection[str] = ()) -> list[Option]:
    """Return the named parameters of `target` after the first `skip`, except those in `hide`."""
    namespace = getattr(inspect.getmodule(target), "__dict__", {})
    return [
        Option(p.name, _resolved(p.annotation, namespace), p.default)
        for p in list(inspect.signature(target).parameters.values())[skip:]
        if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD) and p.name not in hide
    ]


def _resolved(annotation: Any, namespace: dict[str, Any]) -> Any:
    """Evaluate a string annotation. One that only a type checker can resolve counts as absent."""
    if not isinstance(annotation, str):
        return annotation
    try:
        return get_type_hints(
            SimpleNamespace(__annotations__={"x": annotation}), namespace, include_extras=True
        )["x"]
    except NameError:
        return REQUIRED


def check_options(
    owner: str, options: Collection[Option], given: Mapping[str, object]
) -> dict[str, object]:
    """Check a SPEC's options, and return them as keyword arguments of the right types."""
    by_name = {option.name: option for option in options}
    for name in given:
        if name not in by_name:
            raise unknown(f"option of {owner},", name, by_name)
    for name, option in by_name.items():
        if option.default is REQUIRED and name not in given:
            raise UserError(f"{owner} needs the option {name}. Write {owner}:{name}=VALUE.")
    return {by_name[name].parameter: by_name[name].convert(v, owner) for name, v in given.items()}
