from contextlib import closing

import pytest
from playwright.sync_api import expect

from support.browsing import confirm, follow
from support.identity_provider import ITS_WARNINGS, running_provider
from support.world import World

pytestmark = [pytest.mark.extended, ITS_WARNINGS, pytest.mark.usefixtures("over_the_socket")]

SETTINGS = """
[console.oidc]
issuer = "{issuer}"
client_id = "ledger"
client_secret = "any"
label = "Company login"
groups.support = {{ role = "reviewer", grants = ["db"] }}
"""


@pytest.fixture
def provider():
    with running_provider() as provider:
        yield provider


@pytest.fixture
def issuer(provider):
    """Another site than the console's, so that the cookies must survive coming back from it."""
    return provider.url.replace("127.0.0.1", "localhost")


@pytest.fixture
def world(tmp_path, issuer):
    with closing(World(tmp_path / "home", settings=SETTINGS.format(issuer=issuer))) as world:
        yield world


def test_a_reviewer_follows_a_link_signs_in_and_approves(
    world, shop, site, provider, issuer, chromium
):
    provider.set_user("1", email="Reviewer@Example.com", groups=["support", "unmapped"])
    action = world.propose("UPDATE customers SET n = 7 WHERE id = 1")
    with closing(chromium.new_context(base_url=site)) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        # The provider's page takes its style from the internet.
        page.route(lambda url: not url.startswith((site, issuer)), lambda route: route.abort())
        page.goto(f"/actions/{action.id}")
        follow(page, "Sign in with Company login", "link")
        assert page.url.startswith(issuer)
        page.locator("input[name=sub]").first.fill("1")
        with page.expect_navigation():
            page.keyboard.press("Enter")
        assert page.url == f"{site}/actions/{action.id}"
        expect(page.locator(".who")).to_contain_text("reviewer@example.com")
        confirm(page, "Approve")
        assert [it["name"] for it in context.cookies() if "sign_in" in it["name"]] == []
    assert shop.one("SELECT n FROM customers WHERE id = 1") == 7
    assert [it.actor for it in world.admin.events(type="action.approved")] == [
        "reviewer@example.com"
    ]
