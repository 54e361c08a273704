"""An action's parameters as the fields of a form, and back."""

import json
from dataclasses import dataclass
from typing import Any

from ...application.messages.answers import ActionAnswer
from ...domain.errors import InvalidRequest
from .page_context import PageContext
from .rendering import is_plain

LONGEST = 200_000


@dataclass(frozen=True)
class Field:
    name: str
    text: str | None
    """None if it is too long to edit, and so stays as it is."""
    is_json: bool


def fields_of(action: ActionAnswer) -> list[Field]:
    """A text is edited as JSON if a browser would alter it, as it does a carriage return."""
    fields = []
    for name, value in (action.params or {}).items():
        if is_text := isinstance(value, str) and is_plain(value):
            text = value
        elif not is_plain(text := json.dumps(value, ensure_ascii=False, indent=_indent(value))):
            text = json.dumps(value, indent=_indent(value))
        fields.append(Field(name, text if len(text) <= LONGEST else None, not is_text))
    if action.operation == "sql" and action.params and "parameters" not in action.params:
        fields.append(Field("parameters", "", is_json=True))
    return fields


def params_from(ctx: PageContext, action: ActionAnswer) -> dict[str, Any]:
    """A JSON field that is left blank takes its parameter out."""
    params = dict(action.params or {})
    for at, field in enumerate(fields_of(action)):
        text = ctx.field(f"param-{at}")
        if f"param-{at}" not in ctx.form or text == field.text:
            continue
        if field.is_json and not text.strip():
            params.pop(field.name, None)
        else:
            params[field.name] = _parsed(field.name, text) if field.is_json else text
    if json.dumps(params) == json.dumps(action.params):
        raise InvalidRequest("Nothing was edited. Change something, or cancel.")
    return params


def _indent(value: Any) -> int | None:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 2 if any(isinstance(it, dict | list) for it in parts) else None


def _parsed(name: str, text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidRequest(f"'{name}' is not valid JSON: {error}.") from None
