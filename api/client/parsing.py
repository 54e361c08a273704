"""Reads the server's answers, which may come from a later release than this client."""

from contextlib import suppress
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, cast, get_args, get_origin

from pydantic import BaseModel, TypeAdapter, ValidationError

M = TypeVar("M", bound=BaseModel)


def parse(shape: type[M], answer: Any) -> M:
    """Unknown fields are left out. An unknown value, such as a new status, is kept as it came."""
    try:
        return shape.model_validate(answer, extra="ignore")
    except ValidationError as error:
        if any(fault["type"] != "literal_error" for fault in error.errors()):
            raise
    return cast(M, _with_unknown_values(shape, answer))


def _with_unknown_values(annotation: Any, value: Any) -> Any:
    """Validate each part that is valid, and assemble the others around their unknown values."""
    with suppress(ValidationError):
        return TypeAdapter(annotation).validate_python(value, extra="ignore")
    origin, members = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType, Annotated):
        return _with_unknown_values(next(it for it in members if it is not NoneType), value)
    if origin in (list, tuple):
        return origin(_with_unknown_values(members[0], it) for it in value)
    if origin is dict:
        return {key: _with_unknown_values(members[1], it) for key, it in value.items()}
    if origin is Literal:
        return value
    known = {name: it.annotation for name, it in annotation.model_fields.items() if name in value}
    return annotation.model_construct(
        **{it: _with_unknown_values(known[it], value[it]) for it in known}
    )
