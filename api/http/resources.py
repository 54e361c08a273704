"""/v1/resources"""

from typing import Any

from ...application.messages.answers import Page, ResourceAnswer, ScriptAnswer
from ...application.messages.requests import NewResource
from .calls import Get, Post
from .routing import router_for

router = router_for("resources", prefix="/v1/resources")

_REMEMBER = ResourceAnswer.model_dump_json
_RECALL = ResourceAnswer.model_validate_json


@router.post("", status_code=201)
def add_resource(call: Post, request: NewResource) -> ResourceAnswer:
    return call.once(
        request, lambda: call.ledger.registrations.add(call.caller, request), _RECALL, _REMEMBER
    )


@router.post("/script")
def setup_script(call: Post, request: NewResource) -> ScriptAnswer:
    """What adding this resource would set up, for an administrator to run instead."""
    return ScriptAnswer(script=call.ledger.registrations.script(call.caller, request))


@router.get("")
def list_resources(call: Get) -> Page[ResourceAnswer]:
    return Page(items=call.ledger.resources.visible_to(call.caller))


@router.get("/{name}")
def describe_resource(call: Get, name: str) -> dict[str, Any]:
    """Its operations and its schema, within the caller's grants."""
    return call.ledger.resources.describe(call.caller, name)


@router.post("/{name}/query")
def query(call: Post, name: str, params: dict[str, Any]) -> dict[str, Any]:
    """A bounded read, such as `{"statement": "SELECT …"}`."""
    return call.ledger.resources.query(call.caller, name, params)


@router.get("/{name}/gaps")
def list_gaps(call: Get, name: str) -> Page[str]:
    """What is not guarded, and why."""
    return Page(items=call.ledger.resources.diagnose(call.caller, name, fix=False))


@router.post("/{name}/fix")
def fix_gaps(call: Post, name: str) -> Page[str]:
    """Guard what can be guarded, and list what is left."""
    return Page(items=call.ledger.resources.diagnose(call.caller, name, fix=True))


@router.post("/{name}/remove")
def remove_resource(call: Post, name: str) -> ResourceAnswer:
    """Stop guarding it. Its past actions can no longer be rolled back."""
    return call.once(
        None, lambda: call.ledger.registrations.remove(call.caller, name), _RECALL, _REMEMBER
    )
