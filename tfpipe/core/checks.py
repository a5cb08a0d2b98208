"""Settings declare their limits in their annotations. pydantic checks them, and this words its refusals."""

import dataclasses
import functools
import inspect
import math
import typing
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar, cast

import numpy as np
import pydantic
from annotated_types import Interval
from pydantic_core import core_schema

from tfpipe.core.errors import ConfigError

Function = TypeVar("Function", bound=Callable[..., Any])


def whole(least: int, most: int = 2**31 - 2) -> Interval:
    return Interval(ge=least, le=most)


def real(least: float = 0, below: float = math.inf) -> Interval:
    return Interval(ge=least, lt=below)


@functools.cache
def one_of(*choices: str) -> pydantic.GetPydanticSchema:
    """Unlike `Literal`, it lets a type checker pass any `str`."""
    return pydantic.GetPydanticSchema(lambda *_: core_schema.literal_schema(list(choices)))


Positive = Annotated[int, whole(1)]
Natural = Annotated[int, whole(0)]
Rate = Annotated[float, real(below=1)]
Flag = Annotated[bool, pydantic.Strict()]
Text = Annotated[str, pydantic.Strict()]


def check(name: str, value: Any, kind: Any) -> Any:
    """Returns the value, a NumPy scalar as Python's own, or raises a `ConfigError` if it is no `kind`."""
    adapter = _adapter(kind)
    try:
        return adapter.validate_python(value.item() if isinstance(value, np.generic) else value, strict=True)
    except pydantic.ValidationError as error:
        wanted = _in_words(adapter.json_schema(), error.errors()[0]["type"])
        raise ConfigError(f"{name} must be {wanted}, not {value!r}.") from None


def checked(function: Function) -> Function:
    """Checks the arguments whose types are `Annotated` or `Literal`."""
    signature = inspect.signature(function)
    kinds = {name: it.annotation for name, it in signature.parameters.items() if _has_limits(it.annotation)}

    @functools.wraps(function)
    def with_checks(*args: Any, **kwargs: Any) -> Any:
        try:
            call = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{function.__qualname__}(): {error}") from None
        for name, value in call.arguments.items():
            if name in kinds:
                call.arguments[name] = check(name, value, kinds[name])
        return function(*call.args, **call.kwargs)

    with_checks.__signature__ = signature  # type: ignore[attr-defined]  # Keras does not follow `wraps`.
    return cast(Function, with_checks)


def check_fields(settings: Any, spell: Callable[[str], str] = str) -> None:
    """Does the same for the fields of a dataclass. `spell` names one in a message."""
    for field in dataclasses.fields(settings):
        if _has_limits(field.type):
            value = check(spell(field.name), getattr(settings, field.name), field.type)
            object.__setattr__(settings, field.name, value)


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _has_limits(kind: Any) -> bool:
    return any(typing.get_origin(each) in (Annotated, Literal) for each in (kind, *typing.get_args(kind)))


@functools.cache
def _adapter(kind: Any) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(kind)


def _in_words(schema: dict[str, Any], fault: str) -> str:
    schema = schema.get("anyOf", [schema])[0]  # The other is None.
    if "enum" in schema or "const" in schema:
        return f"one of {', '.join(map(repr, schema.get('enum') or [schema['const']]))}"
    if fault == "less_than_equal":
        return f"at most {schema['maximum']:,}"
    if schema["type"] == "integer":
        return f"a whole number of at least {schema['minimum']:,}"
    if schema["type"] == "number":
        below = f" and below {schema['exclusiveMaximum']:g}" if "exclusiveMaximum" in schema else ""
        return f"a number of at least {schema['minimum']:g}{below}"
    return {"boolean": "true or false", "string": "text"}[schema["type"]]
