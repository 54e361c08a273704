"""Fills in a request template. A value is only ever data: it cannot add a path, field or header."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

from ....domain.errors import InvalidOperation
from ...settings.environment import with_variables
from ...settings.tools import PLACEHOLDER, RequestTemplate

_ABSENT: Any = object()


@dataclass(frozen=True)
class Rendered:
    method: str
    url: str
    headers: dict[str, str]
    body: Any


def render(
    template: RequestTemplate, values: Mapping[str, Any], default_body: Any = None
) -> Rendered:
    url = _filled(template.url, values, _url_piece)
    if query := _json(template.query, values):
        pairs = {k: [*map(_text, v)] if isinstance(v, list) else _text(v) for k, v in query.items()}
        url += ("&" if "?" in url else "?") + urlencode(pairs, doseq=True)
    headers = {name: _filled(text, values, _header) for name, text in template.headers.items()}
    body = default_body if template.body is None else _json(template.body, values)
    return Rendered(template.method, url, headers, None if body is _ABSENT else body)


def has_value(name: str, values: Mapping[str, Any]) -> bool:
    """A field of the earlier state may rightly be null. Nothing else may."""
    value = _look_up(name, values)
    return value is not _ABSENT and (value is not None or name.startswith("before."))


def _json(template: Any, values: Mapping[str, Any]) -> Any:
    """A string that is just a placeholder takes the value's type, and goes if there is none."""
    if isinstance(template, dict):
        filled = {name: _json(member, values) for name, member in template.items()}
        return {name: value for name, value in filled.items() if value is not _ABSENT}
    if isinstance(template, list):
        return [value for member in template if (value := _json(member, values)) is not _ABSENT]
    if not isinstance(template, str):
        return template
    whole = PLACEHOLDER.fullmatch(template)
    if whole and not whole["secret"]:
        return _look_up(whole["name"], values)
    return _filled(template, values, lambda _, text: text)


def _filled(text: str, values: Mapping[str, Any], spell: Callable[[str, str], str]) -> str:
    def fill(placeholder: re.Match[str]) -> str:
        if placeholder["secret"]:
            return with_variables(placeholder[0])
        value = _look_up(placeholder["name"], values)
        if value is _ABSENT or value is None:
            raise InvalidOperation(
                f"The request needs '{placeholder['name']}', which has no value."
            )
        return spell(placeholder["name"], _text(value))

    # One pass, so that nothing inside a value is taken for a placeholder.
    return PLACEHOLDER.sub(fill, text)


def _look_up(name: str, value: Any) -> Any:
    for step in name.split("."):
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            value = value.get(step, _ABSENT) if isinstance(value, Mapping) else _ABSENT
    return value


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _url_piece(name: str, text: str) -> str:
    # Some servers decode an escaped slash before they route, so dots are refused in any segment.
    if not text or {".", ".."} & set(re.split(r"[/\\]", text)):
        raise InvalidOperation(f"'{name}' goes in the URL, so it cannot be empty, '.' or '..'.")
    return quote(text, safe="")


def _header(name: str, text: str) -> str:
    if not (text.isascii() and text.isprintable()) or text != text.strip():
        raise InvalidOperation(f"'{name}' goes in a header, so it must be one line of ASCII.")
    return text
