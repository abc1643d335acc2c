"""From the values of a JSON or TOML file to frozen dataclasses, whose annotations are the schema.

>>> @dataclass(frozen=True)
... class Room:
...     size: tuple[float, float]
...     people: Annotated[int, Within(1, 9)] = 1
>>> parse(Room, {"size": [4, 2.5]})
Room(size=(4, 2.5), people=1)
>>> parse(Room, {"size": [4, 2.5], "people": 10}, "room")
Traceback (most recent call last):
soundmhpe.refimpl.errors.UserError: room.people must be from 1 to 9, not 10
"""

import json
import reprlib
import sys
from dataclasses import MISSING, dataclass, fields, is_dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, cast, get_args, get_origin

from .errors import UserError

T = TypeVar("T")
_WORDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a finite number",
    str: "text",
    list: "a list",
    dict: "a table",
    NoneType: "null",
}


@dataclass(frozen=True)
class Within:
    """The least and the greatest value of a number, or of the length of a tuple."""

    least: float
    most: float

    def require(self, value: Any, key: str) -> None:
        if isinstance(value, tuple | list):
            value, key = len(value), f"the length of {key}"
        if value is not None and not self.least <= value <= self.most:
            raise UserError(f"{key} must be from {self.least:,} to {self.most:,}, not {value}")


def require_limits(instance: Any) -> None:
    """For a dataclass's `__post_init__`, so that a value that can be made can also be read back."""
    for field in fields(instance):
        if get_origin(field.type) is Annotated:
            get_args(field.type)[1].require(getattr(instance, field.name), field.name)


def parse(kind: type[T], value: object, key: str = "") -> T:
    """`value` as a `kind`, or a `UserError` that names the faulty key, beginning with `key`."""
    return cast(T, _parse(kind, value, key))


def parse_header(kind: type[T], text: str | bytes, name: str, newest: int) -> T:
    """The JSON header of a file of the format `name`, of any version up to `newest`."""
    try:
        header = _require(dict, json.loads(text), "the header")
    except RecursionError as error:
        raise UserError("its header is nested too deeply") from error
    if (found := header.pop("format", None)) != name:
        raise UserError(f"its format is {reprlib.repr(found)}, not {name!r}")
    version = _parse(Annotated[int, Within(1, 1000)], header.pop("version", None), "version")
    if version > newest:
        raise UserError(f"it is of version {version}, and this reads up to {newest}: upgrade")
    return parse(kind, header)


def _parse(kind: Any, value: Any, key: str) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    if kind is Any:
        return value
    if is_dataclass(kind):
        return _dataclass(kind, _require(dict, value, key or "the file"), key)
    if origin is Annotated:
        value = _parse(parts[0], value, key)
        parts[1].require(value, key)
        return value
    if origin in (Union, UnionType):
        return _first_that_fits(parts, value, key)
    if origin is Literal:
        if not any(type(value) is type(part) and value == part for part in parts):
            raise _mismatch(key, " or ".join(map(repr, parts)), value)
        return value
    if origin is dict:
        items = _require(dict, value, key).items()
        return {name: _parse(parts[1], item, f"{key}.{name}") for name, item in items}
    if origin in (list, tuple):
        if origin is list or parts[-1] is ...:
            parts = parts[:1] * len(_require(list, value, key))
        if len(_require(list, value, key)) != len(parts):
            raise _mismatch(key, f"a list of {len(parts)}", value)
        return origin(_parse(parts[i], item, f"{key}[{i}]") for i, item in enumerate(value))
    return _require(kind, value, key)


def _dataclass(kind: Any, table: dict[str, Any], key: str) -> Any:
    prefix, known = key and f"{key}.", {field.name: field for field in fields(kind)}
    if unknown := [name for name in table if name not in known]:
        raise UserError(f"{prefix}{unknown[0]} is not a known key: use {', '.join(known)}")
    for name, field in known.items():
        if name not in table and field.default is field.default_factory is MISSING:
            raise UserError(f"{prefix}{name} is missing")
    values = {name: _parse(known[name].type, item, prefix + name) for name, item in table.items()}
    try:
        return kind(**values)
    except UserError as error:  # from its `__post_init__`
        raise UserError(f"in {key}, {error}" if key else str(error)) from error


def _first_that_fits(kinds: tuple[Any, ...], value: Any, key: str) -> Any:
    errors = []
    for kind in kinds:
        try:
            return _parse(kind, value, key)
        except UserError as error:
            errors.append(error)
    raise errors[0]


def _require(kind: type, value: Any, key: str) -> Any:
    """As in JSON, 2 and 2.0 are one number. True is no number."""
    if kind in (int, float):
        number = type(value) in (int, float) and abs(value) <= sys.float_info.max
        if number and (kind is float or value == int(value)):
            return value if kind is float else int(value)
    elif type(value) is kind or (kind is list and type(value) is tuple):
        return value
    raise _mismatch(key, _WORDS[kind], value)


def _mismatch(key: str, wanted: str, value: Any) -> UserError:
    return UserError(f"{key} must be {wanted}, not {reprlib.repr(value)}")
