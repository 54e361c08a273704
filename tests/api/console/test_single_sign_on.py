import base64
import json
import re
import socket
from contextlib import ExitStack, closing
from datetime import timedelta

import httpx2
import pytest
from joserfc import jwt
from joserfc.jwk import RSAKey

from safety_ledger import InvalidState, Unauthenticated
from safety_ledger.api.console.site import add_console
from safety_ledger.api.http.app import create_api
from safety_ledger.api.root import open_ledger
from safety_ledger.api.server.app import create_app
from support.browsing import words
from support.clock import StoppedClock
from support.identity_provider import ITS_WARNINGS, running_provider
from support.world import World

pytestmark = ITS_WARNINGS

UPDATE = "UPDATE customers SET n = 1 WHERE id = 1"
DISCOVERY = "/.well-known/openid-configuration"
SETTINGS = """
{before}
[console.oidc]
issuer = "{issuer}"
client_id = "{client_id}"
client_secret = "${{OIDC_SECRET}}"
label = "Company login"
{more}

[console.oidc.groups]
platform = {{ role = "admin" }}
support = {{ role = "reviewer", grants = ["db"] }}
billing = {{ role = "reviewer", grants = ["shop:read,write:orders"] }}
compliance = {{ role = "auditor", grants = ["*"] }}
"""
DB = ("db", ("read", "write", "delete"), None)


@pytest.fixture(scope="module")
def shared_provider():
    with running_provider() as provider:
        yield provider


@pytest.fixture
def provider(shared_provider):
    shared_provider.rewrites.clear()
    return shared_provider


@pytest.fixture
def settings(provider, monkeypatch):
    monkeypatch.setenv("OIDC_SECRET", "any")

    def settings(more="", before="", issuer=provider.url, client_id="ledger"):
        return SETTINGS.format(issuer=issuer, client_id=client_id, more=more, before=before)

    return settings


@pytest.fixture
def world(tmp_path, store_url, settings):
    with closing(World(tmp_path / "home", store_url, settings())) as world:
        yield world


class Browser(httpx2.Client):
    def callback(self, subject, start="/sign-in/oidc", changed=None):
        """Goes to the provider and signs in there. Returns where it sends the browser."""
        there = httpx2.URL(self.get(start).headers["location"]).copy_merge_params(changed or {})
        return self.post(there, data={"sub": subject}).headers["location"]

    def submit(self, address, **fields):
        csrf = re.search(r'name="csrf" value="(\w+)"', self.get("/").text)[1]
        data = {"csrf": csrf, **fields}
        return self.post(address, data=data, headers={"Accept": "application/json"})

    def approve(self, action):
        return self.submit(f"/actions/{action.id}/approve", digest=action.preview.digest)

    @property
    def is_signed_in(self):
        return self.get("/").status_code == 200


@pytest.fixture
def console(world, serve, provider):
    """Serves the world as it is when a browser is opened, so a test can change the settings."""

    class Console:
        def browser(self):
            if world.ledger is not served.get("ledger"):
                add_console(app := create_api(world.ledger), world.ledger)
                served.update(ledger=world.ledger, url=cleanup.enter_context(serve(app)))
            return cleanup.enter_context(Browser(base_url=served["url"], timeout=100))

        def sign_in(self, subject="1", **claims):
            defaults = {"email": "reviewer@example.com", "groups": ["support"]}
            sent = {name: it for name, it in (defaults | claims).items() if it is not None}
            provider.set_user(subject, **sent)
            browser = self.browser()
            browser.reply = browser.get(browser.callback(subject))
            return browser

    served = {}
    with ExitStack() as cleanup:
        yield Console()


def standing(world, name="reviewer@example.com"):
    found = next(it for it in world.admin.principals() if it.name == name)
    return found.role, [(it.resource, tuple(it.permissions), it.scope) for it in found.grants]


def names(world):
    return {it.name for it in world.admin.principals()} - {"admin", "agent", "reviewer"}


def refusal(reply):
    assert "sl_session" not in reply.cookies
    assert 'name="token"' in reply.text
    said = re.search(r'role="alert">(.*?)</p>', reply.text, re.DOTALL)[1]
    return f"{reply.status_code} {words(httpx2.Response(200, text=said))}"


class TestOnEachStore:
    @pytest.fixture
    def store_url(self, each_store):
        return each_store

    def test_another_server_finishes_the_sign_in_and_the_record_says_who_came_as_what(
        self, world, console, provider, serve, settings, monkeypatch
    ):
        address = "http://localhost:1"  # A balancer in front of both. Nothing connects to it.
        client_id, secret = provider.register(f"{address}/sign-in/oidc/callback")
        monkeypatch.setenv("OIDC_SECRET", secret)
        before = f'[notifications]\nconsole_url = "{address}"'
        world.restart(settings(before=before, client_id=client_id))
        provider.set_user("1", email="reviewer@example.com", groups=["support", "unmapped"])
        browser = console.browser()
        assert f'href="{address}/sign-in/oidc?next=%2F"' in browser.get("/sign-in").text
        callback = browser.callback("1", "/sign-in/oidc?next=/runs%3Fstatus%3Dopen")
        with open_ledger(world.home, world.store_url) as other, serve(create_app(other)) as second:
            reply = browser.get(callback.replace(address, second))
        assert (reply.headers["location"], browser.is_signed_in) == ("/runs?status=open", True)

        [event] = world.admin.events(type="account.signed_in", principal="reviewer@example.com")
        assert {it: event.data[it] for it in ("issuer", "subject", "role", "groups")} == {
            "issuer": provider.url, "subject": "1", "role": "reviewer", "groups": ["support"]
        }  # fmt: skip
        assert standing(world) == ("reviewer", [DB])
        assert "account.signed_in" in browser.get("/audit?type=account.signed_in").text
        assert world.admin.verify().ok


@pytest.mark.parametrize(
    ("groups", "role", "grants"),
    [
        ("support", "reviewer", [DB]),
        (["billing", "support"], "reviewer", [DB, ("shop", ("read", "write"), ("orders",))]),
        (["compliance", "support"], "reviewer", [DB]),
        (["compliance"], "auditor", [("*", ("read",), None)]),
        (["support", "platform"], "admin", [("*", ("read", "write", "delete"), None)]),
    ],
)
def test_the_highest_role_comes_with_only_its_own_groups_grants(
    world, console, groups, role, grants
):
    assert console.sign_in(groups=groups).is_signed_in
    assert standing(world) == (role, grants)


@pytest.mark.parametrize("groups", [None, [], ["Support", "support-2"], [["support"]], "sup"])
def test_someone_in_no_mapped_group_is_refused_on_the_record(world, console, groups):
    said = refusal(console.sign_in(groups=groups).reply)
    assert said.startswith("403 The identity provider knows you as 'reviewer@example.com', but")
    assert (names(world), world.refusals()) == (set(), [("sign_in", "FORBIDDEN")])


def test_changed_groups_reach_every_session_and_token_at_the_next_sign_in(world, shop, console):
    first, action = console.sign_in(groups=["platform"]), world.propose(UPDATE)
    token = world.routes.client(world.admin.issue_token("reviewer@example.com").token)
    console.sign_in(groups=["compliance"])
    assert (first.approve(action).status_code, token.me().role) == (403, "auditor")

    assert refusal(console.sign_in(groups=["unmapped"]).reply).startswith("403")
    assert not first.is_signed_in
    with pytest.raises(Unauthenticated):
        token.me()
    assert standing(world) == ("auditor", [("*", ("read",), None)])

    assert console.sign_in().approve(action).status_code == 200
    assert not first.is_signed_in


def test_a_session_ends_when_it_is_revoked_and_after_its_hours(
    world, console, settings, monkeypatch
):
    clock = StoppedClock(monkeypatch)
    world.restart(settings("session_hours = 2"))
    revoked = console.sign_in()
    world.admin.revoke_tokens("reviewer@example.com")
    again = console.sign_in()
    assert (revoked.is_signed_in, again.is_signed_in) == (False, True)
    clock.now += timedelta(hours=2)
    assert not again.is_signed_in


def test_tokens_keep_working_and_only_their_grants_can_be_set_by_hand(world, console):
    browser = console.sign_in()
    with pytest.raises(InvalidState, match="follow its groups"):
        world.admin.set_grants("reviewer@example.com", [])
    [event] = world.admin.events(type="account.signed_in")
    assert browser.post("/sign-in", data={"token": event.data["token_hash"]}).status_code == 401
    world.admin.set_grants("reviewer", [{"resource": "db", "permissions": ["read"]}])
    browser = console.browser()
    browser.post("/sign-in", data={"token": world.tokens["reviewer"]})
    assert browser.is_signed_in


@pytest.mark.parametrize(
    "name", ["admin", "ADMIN", "agent", "ledger", "local", "os:root", "<b>a b</b>", "kept"]
)
def test_a_name_at_the_provider_never_opens_another_principal(world, console, settings, name):
    world.restart(settings('name_claim = "nickname"\npeople = { other = "kept" }'))
    reply = console.sign_in(nickname=name).reply
    assert refusal(reply).startswith("403")
    assert f"'{name.lower()}'" in refusal(reply)
    assert (names(world), world.admin.me().role) == (set(), "admin")
    [event] = world.admin.events(type="refusal.recorded")
    assert event.actor.startswith("account:")


def test_an_address_that_is_given_to_someone_else_does_not_bring_its_principal(world, console):
    first = console.sign_in("1")
    assert "belongs to another principal" in refusal(
        console.sign_in("2", groups=["platform"]).reply
    )
    assert (first.is_signed_in, standing(world)) == (True, ("reviewer", [DB]))


def test_one_person_is_one_approver_under_a_new_name_and_with_their_token(
    world, shop, console, settings
):
    before_the_link = console.sign_in()
    rule = '[[checker.rules]]\nname = "Two people"\ncollections = ["customers"]\napprovers = 2'
    people = 'people = { "Reviewer@example.com" = "reviewer", "bot@example.com" = "agent" }'
    world.restart(settings(people, before=rule))
    action = world.propose(UPDATE)
    world.reviewer.approve(action.id, action.preview.digest)
    for address in ("reviewer@example.com", "renamed@example.com"):
        assert console.sign_in(email=address).approve(action).status_code == 200
        assert world.admin.action(action.id).status == "pending"
    assert (standing(world, "reviewer"), names(world)) == (
        ("reviewer", [DB]),
        {"reviewer@example.com"},
    )
    assert not console.browser().get("/", headers=cookie_of(before_the_link)).is_success
    assert "is an agent" in refusal(console.sign_in("3", email="bot@example.com").reply)

    console.sign_in("2", email="second@example.com").approve(action)
    assert world.admin.action(action.id).status == "executed"


def cookie_of(browser):
    return {"Cookie": f"sl_session={browser.cookies['sl_session']}"}


@pytest.mark.parametrize(
    ("claims", "said"),
    [
        ({"email_verified": False}, "Verify your email"),
        ({"email": None}, "no name in 'email'"),
        ({"groups": None, "_claim_names": {"groups": "src1"}}, "more groups than"),
    ],
)
def test_claims_that_say_too_little_sign_nobody_in(world, console, claims, said):
    assert said in refusal(console.sign_in(**claims).reply)
    assert names(world) == set()


@pytest.mark.parametrize(
    ("claim", "claims"),
    [
        ("realm_access.roles", {"realm_access": {"roles": ["support"]}}),
        ("https://example.com/groups", {"https://example.com/groups": ["support"]}),
    ],
)
def test_groups_can_come_from_any_claim(world, console, settings, claim, claims):
    world.restart(settings(f'groups_claim = "{claim}"'))
    console.sign_in(groups=["platform"], **claims)
    assert standing(world) == ("reviewer", [DB])


def test_groups_that_only_userinfo_has_count_if_it_is_about_the_same_person(
    world, console, provider
):
    provider.rewrites["/userinfo"] = lambda it: it | {"groups": ["platform"], "sub": "2"}
    assert refusal(console.sign_in(groups=None).reply).startswith("401")
    provider.rewrites["/userinfo"] = lambda it: it | {"groups": ["support"]}
    assert console.sign_in(groups=None).is_signed_in


def test_an_answer_counts_once_and_only_in_the_browser_that_asked(world, console, provider):
    provider.set_user("1", email="reviewer@example.com", groups=["support"])
    asked, other = console.browser(), console.browser()
    first_tab, second_tab = asked.callback("1"), asked.callback("1", "/sign-in/oidc?next=//a.test")
    others_state = httpx2.URL(other.callback("1")).params["state"]
    assert "another browser" in refusal(other.get(first_tab))
    assert "another browser" in refusal(other.get("/sign-in/oidc/callback"))
    stolen = httpx2.URL(asked.callback("1")).copy_set_param("state", others_state)
    assert "invalid_grant" in refusal(other.get(stolen))
    unverifiable = asked.callback("1", changed={"code_challenge": "x" * 43})
    assert "invalid_grant" in refusal(asked.get(unverifiable))
    assert "nonce" in refusal(asked.get(asked.callback("1", changed={"nonce": "another"})))
    assert names(world) == set()

    cookies = "; ".join(f"{name}={value}" for name, value in asked.cookies.items())
    assert [asked.get(it).headers["location"] for it in (second_tab, first_tab)] == ["/", "/"]
    assert "invalid_grant" in refusal(other.get(first_tab, headers={"Cookie": cookies}))


@pytest.mark.parametrize(
    ("changed", "said"),
    [
        ({}, None),
        ({"aud": "another"}, "aud"),
        ({"iss": "https://another.example.com"}, "iss"),
        ({"exp": 1}, "expired"),
        ({"nonce": "another"}, "nonce"),
        ("key", "signature"),
    ],
)
def test_an_id_token_must_be_the_providers_own_for_this_sign_in(console, provider, changed, said):
    published, unknown = (RSAKey.generate_key(2048, {"kid": "new"}) for _ in range(2))

    def signed_again(answer):
        claims = json.loads(base64.urlsafe_b64decode(answer["id_token"].split(".")[1] + "=="))
        claims, key = (claims, unknown) if changed == "key" else (claims | changed, published)
        return answer | {"id_token": jwt.encode({"alg": "RS256", "kid": "new"}, claims, key)}

    provider.rewrites["/jwks"] = lambda _: {"keys": [published.as_dict(private=False)]}
    provider.rewrites["/oauth2/token"] = signed_again
    browser = console.sign_in()
    assert browser.is_signed_in == (said is None)
    assert said is None or said in refusal(browser.reply)


def test_a_person_who_says_no_at_the_provider_is_told_so(console):
    browser = console.browser()
    there = httpx2.URL(browser.get("/sign-in/oidc").headers["location"])
    answer = {"state": there.params["state"], "error": "access_denied"}
    reply = browser.get("/sign-in/oidc/callback", params=answer)
    assert refusal(reply) == "401 The identity provider did not sign you in: access_denied"


@pytest.mark.parametrize(
    ("path", "answer", "said"),
    [
        (DISCOVERY, lambda it: ("Down", 503), "it answered 503"),
        (DISCOVERY, lambda it: "<html>", "not OpenID Connect"),
        (DISCOVERY, lambda it: it | {"issuer": "https://a.test"}, "calls itself https://a.test"),
        (DISCOVERY, lambda it: it | {"authorization_endpoint": "http://a.test"}, "no TLS"),
        ("/oauth2/token", lambda it: ("Down", 500), "it answered 500"),
        ("/jwks", lambda it: ("Down", 502), "it answered 502"),
    ],
)
def test_a_provider_that_fails_is_named_and_ends_no_session(console, provider, path, answer, said):
    earlier, browser = console.sign_in(), console.browser()
    callback = browser.callback("1")
    provider.rewrites[path] = answer
    assert re.match(f"502 .*{provider.url}.*{said}", refusal(browser.get(callback)))
    assert earlier.is_signed_in
    provider.rewrites.clear()
    assert console.sign_in().is_signed_in


def test_the_ledger_starts_and_takes_tokens_while_the_provider_hangs(world, console, settings):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        issuer = f"http://127.0.0.1:{silent.getsockname()[1]}"
        world.restart(settings("timeout_seconds = 0.1", issuer=issuer))
        browser = console.browser()
        assert re.match("502 .* did not answer", refusal(browser.get("/sign-in/oidc")))
    browser.post("/sign-in", data={"token": world.tokens["reviewer"]})
    assert browser.is_signed_in


def test_a_secret_that_is_wrong_or_missing_is_named(
    world, console, provider, settings, monkeypatch
):
    client_id, _ = provider.register("https://ledger.test/sign-in/oidc/callback")
    before = '[notifications]\nconsole_url = "https://ledger.test"'
    world.restart(settings(before=before, client_id=client_id))
    browser = console.browser()
    started = browser.get("/sign-in/oidc")
    cookie = started.headers["set-cookie"]
    assert {"HttpOnly", "Secure", "SameSite=lax"} <= set(cookie.split("; "))
    back = browser.post(started.headers["location"], data={"sub": "1"}).headers["location"]
    sent = {"Cookie": cookie.partition(";")[0]}
    assert "invalid_client" in refusal(browser.get(back.partition(".test")[2], headers=sent))
    monkeypatch.delenv("OIDC_SECRET")
    assert "OIDC_SECRET is not set" in refusal(browser.get("/sign-in/oidc"))


def test_a_person_sees_and_decides_only_within_their_groups_grants(world, shop, console):
    action = world.propose(UPDATE)
    insider = console.sign_in()
    outsider = console.sign_in("2", email="billing@example.com", groups=["billing"])
    assert (action.id in insider.get("/").text, action.id in outsider.get("/").text) == (
        True,
        False,
    )
    assert outsider.get(f"/actions/{action.id}").status_code == 404
    assert outsider.approve(action).status_code == 404
    exported = outsider.get("/audit/export").text
    assert "account.signed_in" in exported
    assert [it for it in (action.id, "reviewer@example.com", "support") if it in exported] == []
