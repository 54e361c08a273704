from datetime import timedelta

import httpx2
import pytest

from safety_ledger.api.console.site import AREAS
from safety_ledger.api.root import open_ledger
from safety_ledger.api.server.app import create_app
from safety_ledger.domain.errors import Unauthenticated
from support.clock import StoppedClock

UPDATE = "UPDATE customers SET n = 1 WHERE id = 1"


def addresses(method):
    routes = [route for area in AREAS for route in area.pages.routes if method in route.methods]
    private = [route for route in routes if not route.path.startswith("/sign-in")]
    return [
        route.path_format.format_map(dict.fromkeys(route.param_convertors, "x"))
        for route in private
    ]


class TestOnEachStore:
    @pytest.fixture
    def store_url(self, each_store):
        return each_store

    def test_a_session_holds_on_any_server_and_opens_nothing_but_the_console(
        self, world, shop, visitor, serve
    ):
        reviewer, action = visitor("reviewer"), world.propose(UPDATE)
        with (
            open_ledger(world.home, world.store_url) as other,
            serve(create_app(other)) as elsewhere,
        ):
            assert action.id in reviewer.get(f"{elsewhere}/").text
            assert reviewer.submit(f"{elsewhere}/actions/{action.id}/reject").status_code == 200
            assert reviewer.get(f"{elsewhere}/v1/actions").status_code == 401
            assert reviewer.post(f"{elsewhere}/mcp", json={}).status_code == 401
            as_token = {"Authorization": f"Bearer {reviewer.cookies['sl_session']}"}
            assert reviewer.get(f"{elsewhere}/v1/me", headers=as_token).status_code == 401

            world.admin.revoke_tokens("reviewer")
            assert reviewer.get(f"{elsewhere}/").headers["location"] == "/sign-in"
        assert world.admin.action(action.id).status == "rejected"

    def test_a_link_signs_in_once(self, world, site):
        link = f"{site}/sign-in/{world.ledger.sessions.link_for(world.tokens['admin'])}"
        with httpx2.Client(follow_redirects=True) as first:
            assert "<h1>Queue</h1>" in first.get(link).text
        again = httpx2.get(link)
        assert (again.status_code, dict(again.cookies)) == (401, {})


def test_the_cookie_is_hidden_from_scripts_and_the_store_cannot_sign_anyone_in(world, visitor):
    admin = visitor("admin")
    cookie, secret = admin.signed_in.headers["set-cookie"], admin.cookies["sl_session"]
    assert "HttpOnly" in cookie
    assert "SameSite=lax" in cookie
    assert world.tokens["admin"] not in cookie
    [row] = world.ledger.store.db.execute("SELECT * FROM console_sessions")
    assert not {secret, world.tokens["admin"]} & set(row)


def test_behind_tls_the_cookie_is_secure(world, site):
    browser = {"Origin": "https://ledger.example.com", "Sec-Fetch-Site": "same-origin"}
    reply = httpx2.post(f"{site}/sign-in", data={"token": world.tokens["admin"]}, headers=browser)
    assert "Secure" in reply.headers["set-cookie"]


def test_signing_out_ends_a_copy_of_the_cookie_too(site, visitor):
    admin = visitor("admin")
    copy = {"Cookie": f"sl_session={admin.cookies['sl_session']}"}
    assert httpx2.get(site, headers=copy).status_code == 200
    admin.submit("/sign-out")
    assert httpx2.get(site, headers=copy).status_code == 303


def test_sessions_and_links_lapse_and_so_do_their_tokens(world, monkeypatch):
    sessions, clock = world.ledger.sessions, StoppedClock(monkeypatch)
    brief = world.admin.issue_token("reviewer", expires_at=clock.now + timedelta(hours=1)).token
    short, full = sessions.begin(brief), sessions.begin(world.tokens["admin"])
    link = sessions.link_for(world.tokens["admin"])
    with pytest.raises(Unauthenticated):
        sessions.caller(link)
    clock.tick(2 * 3_600)
    assert sessions.caller(full).name == "admin"
    with pytest.raises(Unauthenticated, match="token has expired"):
        sessions.caller(short)
    with pytest.raises(Unauthenticated, match="link"):
        sessions.begin_by_link(link)
    clock.tick(10 * 3_600)
    with pytest.raises(Unauthenticated, match="ended"):
        sessions.caller(full)


def test_every_page_needs_a_session_and_every_form_its_own_token(site, visitor):
    admin, other = visitor("admin"), visitor("admin")
    with httpx2.Client(base_url=site) as stranger:
        for method in ("GET", "POST"):
            for address in addresses(method):
                reply = stranger.request(method, address)
                assert reply.headers["location"].startswith("/sign-in"), address
                assert "default-src 'none'" in reply.headers["content-security-policy"]
    for address in addresses("POST"):
        for csrf in ("", other.csrf, "é"):
            assert "another session" in admin.submit(address, csrf=csrf).json()["detail"], address


@pytest.mark.parametrize(
    "headers",
    [{"Sec-Fetch-Site": "same-site"}, {"Origin": "http://other.example"}, {"Origin": "null"}],
)
def test_a_form_from_another_site_is_refused(world, visitor, headers):
    admin = visitor("admin")
    assert admin.post("/freeze", data={"csrf": admin.csrf}, headers=headers).status_code == 403
    assert list(world.admin.freezes()) == []
    signing_in = admin.post("/sign-in", data={"token": world.tokens["agent"]}, headers=headers)
    assert signing_in.status_code == 403


def test_signing_in_leads_back_only_to_this_site(world, site):
    def led_to(wanted):
        fields = {"token": f" {world.tokens['admin']}\n", "next": wanted}
        return httpx2.post(f"{site}/sign-in", data=fields).headers["location"]

    assert led_to("/runs/a%2Fb?cursor=3") == "/runs/a%2Fb?cursor=3"
    elsewhere = ("//other.example", "/\\other.example", "https://other.example", "/\t/x")
    assert {led_to(address) for address in elsewhere} == {"/"}
    wrong = httpx2.post(f"{site}/sign-in", data={"token": "sl_wrong"})
    assert wrong.status_code == 401
    assert "unknown or revoked" in wrong.text
