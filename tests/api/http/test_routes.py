import httpx2
import pytest

from safety_ledger import Client
from safety_ledger.api.http.in_process import InProcess
from safety_ledger.api.root import open_ledger
from safety_ledger.domain.principal import Caller
from support.processes import eventually, killed, server


@pytest.mark.parametrize("header", ["Bearer sl_wrong", "Basic YTpi", "Bearer", ""])
def test_a_wrong_token_is_never_taken_for_none(world, header):
    """The command line with no token acts as someone, and a mistyped token must not."""
    routes = InProcess(world.ledger, without_token=Caller.built_in("os:test"))
    request = httpx2.Request("GET", "http://ledger.invalid/v1/me")
    assert routes.handle_request(request).json()["name"] == "os:test"
    request.headers["Authorization"] = header
    assert routes.handle_request(request).json()["code"] == "UNAUTHENTICATED"


def test_a_token_in_use_stops_when_another_process_revokes_it(world):
    assert world.agent.me().name == "agent"
    with open_ledger(world.home) as other:
        InProcess(other).client(world.tokens["admin"]).revoke_tokens("agent")
    assert world.http("agent").get("/v1/me").status_code == 401


def test_lists_are_paged_by_cursor(world, shop):
    ids = [world.propose(f"INSERT INTO other VALUES ({n}, 'x')").id for n in range(5)]
    page = world.http("agent").get("/v1/actions?limit=2&status=pending").json()
    assert (set(page), [it["id"] for it in page["items"]]) == ({"items", "next_cursor"}, ids[:2])
    assert [it.id for it in world.agent.actions(limit=2)] == ids
    assert [it.id for it in world.agent.actions(limit=5, order="newest")] == ids[::-1]


@pytest.mark.parametrize("run_id", ["a/b", "../x", "50% ü?#&", "x/rollback", "[bold]"])
def test_a_run_id_is_the_callers_own_string(world, shop, run_id):
    world.do("DELETE FROM orders WHERE id = 10", run=run_id)
    assert world.agent.get_run(run_id).run_id == run_id
    assert world.roll_back(run_id).restored_count == 1


def test_a_real_server_serves_and_recovers_by_itself(world, shop):
    action = world.propose("DELETE FROM orders WHERE id = 10")
    apply = "infrastructure.resources.sqlite.resource:SqliteResource.apply"
    killed(
        world.environment("reviewer"),
        f"client.approve({action.id!r}, {action.preview.digest!r})",
        apply,
    )
    with server(world.environment()) as url, Client(url, world.tokens["reviewer"]) as client:
        eventually(lambda: client.action(action.id).status == "executed")
        assert client.rollback("run").restored_count == 1
        assert httpx2.get(f"{url}/v1/actions").status_code == 401
