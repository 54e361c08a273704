"""A schema change, on the reviewer's page, in Chromium."""

from contextlib import closing

import pytest
from playwright.sync_api import expect

from safety_ledger import Client
from support.browsing import confirm, follow
from support.migrations import Shop

TITLE = "Drop the column users.fax, create the index by_mood, and update 2 users"


@pytest.fixture
def shop(world, postgres, site, over_the_socket):
    with closing(Shop(world, postgres)) as shop:
        shop.agent = Client(site, world.tokens[f"builder-{shop.name}"])
        shop.propose("ALTER TABLE users DROP fax; CREATE INDEX by_mood ON users (mood)")
        yield shop


def test_the_page_shows_the_objects_and_the_values_that_would_go(shop, browse):
    page = browse("reviewer")
    follow(page, TITLE, "link")
    expect(page.locator(".risks")).to_contain_text("It loses 2 values of users.fax")
    expect(page.locator("#changes")).to_contain_text('1 "2"')
    page.locator(".tabs").get_by_role("link", name="(schema)").click()
    expect(page.locator("#changes")).to_contain_text("CREATE INDEX by_mood")

    confirm(page, "Approve")
    expect(page.locator("#status")).to_have_text("Executed")
    assert shop.db.one("SELECT to_regclass('by_mood')::text") == "by_mood"
