"""A later server may send values and fields that this client has never heard of."""

import httpx2
import pytest
from pydantic import ValidationError

from safety_ledger import Client, NotExecuted
from safety_ledger.api.agent_tools import wording
from safety_ledger.api.cli.action_output import print_action
from safety_ledger.api.client.errors import error_about


def client_of(answer):
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, json=answer))
    return Client("http://ledger.invalid", "token", transport=transport)


@pytest.fixture
def action(world, shop):
    proposed = world.propose("DELETE FROM customers WHERE id = 1")
    return world.http("admin").get(f"/v1/actions/{proposed.id}").json()


def test_unknown_values_are_kept_at_any_depth_and_the_rest_is_typed(action, capsys):
    known = client_of(action).action("id")
    action |= {"status": "paused", "held_by": "quota", "new_field": 1}
    action["preview"]["reversibility"] = "partly"
    action["validation"]["validation_level"] = "doubtful"
    action["validation"]["risks"][0]["category"] = "privilege"

    found = client_of(action).action("id")

    assert (found.status, found.held_by, found.preview.reversibility) == (
        "paused",
        "quota",
        "partly",
    )
    assert found.validation.risks[0].category == "privilege"
    assert (found.proposed_at, found.preview.changes) == (known.proposed_at, known.preview.changes)
    assert '"status":"paused"' in found.model_dump_json()
    assert [*client_of({"items": [action], "next_cursor": None}).actions()] == [found]
    assert client_of(action).wait("id") == found
    assert type(error_about(found, "link")) is NotExecuted
    print_action(client_of({"items": [], "next_cursor": None}), found)
    assert "doubtful" in capsys.readouterr().out
    assert "paused" in wording.about_action(found, "link", to_wait="")


def test_a_grant_may_have_a_new_permission_and_a_new_field():
    grant = {"resource": "db", "permissions": ["read", "schema"], "columns": ["a"]}
    me = client_of({"name": "a", "role": "robot", "grants": [grant], "stage": "supervised"}).me()
    assert (me.role, me.grants[0].permissions, me.token) == ("robot", ("read", "schema"), None)


def test_an_answer_of_the_wrong_shape_is_still_an_error(action):
    with pytest.raises(ValidationError, match="proposed_at"):
        client_of(action | {"status": "paused", "proposed_at": "soon"}).action("id")
