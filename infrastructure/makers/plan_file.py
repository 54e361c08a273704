"""A plan, as a YAML file."""

from pathlib import Path
from typing import Any

from ...application.makers.requests import NewPlan
from ...domain.errors import InvalidRequest, LedgerError
from ...domain.makers.steps import order_of
from ..settings.table import cause_of
from ..settings.text_files import decode
from .yaml_text import parse

_FIELDS = ("objective", "resource", "steps")


def read_plan(path: Path, resource: str | None = None) -> NewPlan:
    try:
        fields = _given(parse(decode(path.read_bytes())))
        if resource and fields.setdefault("resource", resource) != resource:
            raise ValueError(f"resource: it names '{fields['resource']}', and not '{resource}'")
        plan = NewPlan.model_validate(fields)
        order_of(plan.steps or ())
    except (OSError, ValueError, LedgerError) as error:
        raise InvalidRequest(f"{path}: {cause_of(error, 'field').rstrip('.')}.") from None
    return plan


def _given(document: Any) -> dict[str, Any]:
    if not isinstance(document, dict):
        raise ValueError("steps: a plan is a mapping with a list of steps")
    if unknown := [name for name in document if name not in _FIELDS]:
        raise ValueError(f"{unknown[0][:80]}: no such field. A plan has {', '.join(_FIELDS)}")
    if not isinstance(steps := document.get("steps"), list):
        raise ValueError("steps: a plan needs a list of them")
    # A field with nothing after its colon is one that was left out.
    return {**_filled(document), "steps": [_filled(it) for it in steps]}


def _filled(fields: Any) -> Any:
    if not isinstance(fields, dict):
        return fields
    return {name: value for name, value in fields.items() if value is not None}
