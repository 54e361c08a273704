"""The call that offsets a wrapped tool's, as the settings spell it out."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mcp import types

from ...application.tools.messages import CompensationRequest
from ...domain.errors import InvalidSettings
from ...infrastructure.settings.mcp import PLACEHOLDER, Inverse
from ..client.errors import NothingChanged
from .results import text_of


def require_workable(tool: str, inverse: Inverse, offered: Mapping[str, types.Tool]) -> None:
    """Check at startup, since having an inverse can let a tool run unattended."""
    for name in (tool, inverse.tool):
        if name not in offered:
            raise InvalidSettings(
                f"The inverse of '{tool}' names '{name}', which the wrapped server lacks. "
                f"It has: {', '.join(sorted(offered))}."
            )
    if wrong := inverse.needs - set(offered[tool].input_schema.get("properties", ())):
        raise InvalidSettings(
            f"The inverse of '{tool}' uses {{{min(wrong)}}}, which is not one of its "
            "arguments. A part of its result is written {result.NAME}."
        )
    schema, given = offered[inverse.tool].input_schema, set(inverse.arguments)
    # A server may ignore an argument that it does not know, and then delete with no filter.
    if not schema.get("additionalProperties") and (
        unknown := given - set(schema.get("properties", given))
    ):
        raise InvalidSettings(
            f"'{inverse.tool}', the inverse of '{tool}', has no argument '{min(unknown)}'."
        )
    if missing := set(schema.get("required", ())) - given:
        raise InvalidSettings(
            f"'{inverse.tool}', the inverse of '{tool}', needs the argument '{min(missing)}'."
        )


def arguments_for(inverse: Inverse, call: CompensationRequest) -> dict[str, Any]:
    """Raises `NothingChanged` if the original call lacks a value that the inverse needs."""
    result = _value_of(call.result) if call.reported else None
    return dict(_filled(inverse.arguments, {**call.arguments, "result": result}))


def _value_of(recorded: Any) -> Any:
    """The structured result, or else the text, as JSON if that is what it is."""
    if recorded is None:
        return None
    result = types.CallToolResult.model_validate(recorded)
    if result.structured_content is not None:
        return result.structured_content
    with suppress(ValueError):
        return json.loads(text_of(result))
    return text_of(result)


def _filled(template: Any, values: Mapping[str, Any]) -> Any:
    """A string that is just a placeholder takes the value's type."""
    if isinstance(template, dict):
        return {name: _filled(member, values) for name, member in template.items()}
    if isinstance(template, list):
        return [_filled(member, values) for member in template]
    if not isinstance(template, str):
        return template
    if whole := PLACEHOLDER.fullmatch(template):
        return _part(whole[1], values)
    return PLACEHOLDER.sub(lambda it: _as_text(_part(it[1], values)), template)


def _part(path: str, value: Any) -> Any:
    for step in path.split("."):
        if isinstance(value, list) and step.isdecimal():
            value = value[int(step)] if int(step) < len(value) else None
        else:
            value = value.get(step) if isinstance(value, Mapping) else None
    if value is None:  # Without its ID, a delete might mean everything.
        raise NothingChanged(f"The inverse needs {{{path}}}, which this call does not have.")
    return value


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
