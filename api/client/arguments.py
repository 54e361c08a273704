"""Turns a function's arguments into the JSON that a person approves, and back again.

The function is called with the approved JSON, so a reviewer's edit takes effect, and changing
an argument while the action waits does not.
"""

import inspect
import sys
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import Any

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import from_json, to_json

from ...domain.errors import InvalidOperation
from ...domain.plain_data import explain

_BINARY = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


class Arguments:
    def __init__(
        self, function: Callable[..., Any], name: str, unrecorded: Collection[str]
    ) -> None:
        self._function, self._name = function, name
        self.signature = inspect.signature(function)
        names = list(self.signature.parameters)
        if missing := set(unrecorded) - set(names):
            raise TypeError(f"'{name}' has no parameter '{min(missing)}' to leave unrecorded.")
        self.unrecorded = {*unrecorded, *({"self", "cls"} & set(names[:1]))}

    def split(
        self, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Returns the recorded parameters, defaults included, and the unrecorded arguments."""
        bound = self.signature.bind(*args, **kwargs)
        given = dict(bound.arguments)
        bound.apply_defaults()
        params = {}
        for name in self._adapters:
            try:
                params[name] = self._recorded(name, bound.arguments[name])
            except InvalidOperation:
                if name in given:  # A default such as a sentinel is left to the function.
                    raise
        return params, {name: value for name, value in given.items() if name in self.unrecorded}

    def local(self, given: Mapping[str, Any]) -> Mapping[str, Any]:
        """Check the unrecorded arguments for a call that is resumed or made by a model."""
        if extra := set(given) - self.unrecorded:
            raise TypeError(f"'{self._name}' has no unrecorded parameter '{min(extra)}'.")
        if missing := self.unrecorded - set(given) - self._optional():
            raise TypeError(f"Give '{self._name}' its argument '{min(missing)}' in `unrecorded`.")
        return given

    def joined(self, params: Mapping[str, Any], local: Mapping[str, Any]) -> inspect.BoundArguments:
        if extra := set(params) - set(self._adapters):
            raise InvalidOperation(f"'{self._name}' has no parameter '{min(extra)[:80]}'.")
        bound = self.signature.bind_partial()
        bound.arguments.update(local)
        bound.arguments.update({name: self._restored(name, params[name]) for name in params})
        bound.apply_defaults()
        if missing := set(self.signature.parameters) - set(bound.arguments):
            raise InvalidOperation(f"'{self._name}' needs the argument '{min(missing)}'.")
        return bound

    def schema(self) -> dict[str, Any]:
        """The JSON Schema of the parameters, for a model."""
        found, definitions = TypeAdapter.json_schemas(
            [(name, "validation", adapter) for name, adapter in self._adapters.items()]
        )
        return {
            "type": "object",
            "properties": {name: schema for (name, _), schema in found.items()},
            "required": [name for name in self._adapters if name not in self._optional()],
            **definitions,
        }

    def _optional(self) -> set[str]:
        defaulted = self.signature.bind_partial()
        defaulted.apply_defaults()
        return set(defaulted.arguments)

    def _recorded(self, name: str, value: Any) -> Any:
        try:
            plain = from_json(self._adapters[name].dump_json(value, warnings=False))
            if self._restored(name, plain) == value:
                return plain
        except (ValueError, TypeError, InvalidOperation):
            pass
        raise InvalidOperation(
            f"The argument '{name}' of '{self._name}' ({type(value).__name__}) would not come "
            "back the same from JSON. Annotate it with that type, or list it in `unrecorded`."
        )

    def _restored(self, name: str, plain: Any) -> Any:
        try:
            return self._adapters[name].validate_json(to_json(plain))
        except ValidationError as error:
            raise InvalidOperation(
                f"The arguments of '{self._name}' are wrong. {explain(error, [name])}."
            ) from None

    @cached_property
    def _adapters(self) -> dict[str, TypeAdapter[Any]]:
        """Built at the first call, when forward references in annotations can be resolved."""
        return {
            name: self._adapter(parameter)
            for name, parameter in self.signature.parameters.items()
            if name not in self.unrecorded
        }

    def _adapter(self, parameter: inspect.Parameter) -> TypeAdapter[Any]:
        hint: Any = Any if parameter.annotation is parameter.empty else parameter.annotation
        if isinstance(hint, str):
            # Not `get_type_hints`, which fails if any name is imported only for type checkers.
            try:
                hint = eval(hint, vars(sys.modules[self._function.__module__]))
            except (NameError, KeyError, AttributeError):
                hint = Any
        if parameter.kind is parameter.VAR_POSITIONAL:
            hint = tuple[hint, ...]
        elif parameter.kind is parameter.VAR_KEYWORD:
            hint = dict[str, hint]
        for config in (_BINARY, None):  # A model brings its own configuration.
            try:
                return TypeAdapter(hint, config=config)
            except PydanticUserError:
                continue
        return TypeAdapter(Any)
