"""Templates. Whatever goes into one is escaped, and has its invisible characters spelt out."""

import hashlib
import json
import re
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from . import values, wording

STATIC = Path(__file__).with_name("static")

# Controls, and what hides or reorders text. Joiners stay, since scripts and emoji need them.
_INVISIBLE = re.compile(
    "[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u061c\u180e\u200b\u200e\u200f\u2028-\u202e"
    "\u2060-\u206f\ufeff\ufff9-\ufffb\ud800-\udfff\U000e0000-\U000e007f]|\r(?!\n)"
)


def render(template: str, /, **context: Any) -> str:
    return _environment().get_template(template).render(context)


def run_address(run_id: str) -> str:
    return f"/runs/{quote(run_id, safe='')}"


def agent_address(name: str) -> str:
    return f"/agents/{quote(name, safe='')}"


def is_plain(text: str) -> bool:
    """Whether a form's field would give this text back exactly."""
    return "\r" not in text and not _INVISIBLE.search(text)


def _visible(value: Any) -> Any:
    if value is None:
        return ""
    if isinstance(value, str) and not isinstance(value, Markup):
        return _INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], value)
    return value


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


@cache
def _static(name: str) -> str:
    """The address changes with the file, so that an upgrade never meets an old copy."""
    return f"/static/{name}?v={hashlib.sha256((STATIC / name).read_bytes()).hexdigest()[:10]}"


def _utc(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "static": _static,
        "wording": wording,
        "value_of": values.value_of,
        "change_of": values.change_of,
        "changed_words": values.changed_words,
    }
    environment.filters |= {
        "number": "{:,}".format,
        "counted": wording.counted,
        "label": wording.label,
        "tone": wording.tone,
        "run_address": run_address,
        "agent_address": agent_address,
        "as_text": _as_text,
        "as_json": json.dumps,
        "utc": _utc,
    }
    return environment
