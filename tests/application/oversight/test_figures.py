"""The counts are right for any period, come back from a rebuild, and cost the same at any age."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from safety_ledger.domain import errors
from safety_ledger.domain.aggregate import Stamp
from safety_ledger.domain.oversight.rating import Rating
from safety_ledger.domain.principal import Principal
from safety_ledger.infrastructure.audit.views import SqlAuditViews
from support.agents import statuses


@pytest.fixture
def store_url(each_store):
    return each_store


def test_any_period_adds_up_to_what_happened_in_it(world):
    chance, start = random.Random(1), datetime(2031, 3, 3, 23, 59, 30, tzinfo=UTC)
    offsets = [chance.randrange(-reach, reach) for reach in (90, 5_000, 300_000) for _ in range(60)]
    ratings = [Rating(str(n)) for n in range(len(offsets))]
    for rating, offset in zip(ratings, offsets, strict=True):
        rating.give(Stamp("reviewer", start + timedelta(seconds=offset)), "agent", 1, None, None)
    world.ledger.store.save(*ratings)

    for edge in [*offsets, *(offset + 1 for offset in offsets), 30]:
        counted = world.ledger.alarms.oversight_views.since(
            "agent", start + timedelta(seconds=edge)
        ).ratings
        assert counted == sum(offset >= edge for offset in offsets)


def test_a_rebuild_gives_the_same_figures(clock, world, db, bot):
    world.restart(
        "[oversight.budgets]\ndeleted_per_day = 2\n[oversight.triggers.deletion_rate]\nheld = 1"
    )
    bot.fail(db)
    stale = bot.update(execute="manual")
    db.write("UPDATE records SET n = 7 WHERE id = 1206")
    clock.tick(70)
    bot.client.execute(stale.id)
    *_, held = (bot.delete() for _ in range(3))
    clock.tick(70)
    world.approve(held)
    world.reviewer.allow("run", 1)
    statuses(bot.delete, 3)
    for score in (1, 4):
        world.reviewer.rate("bot", score, action_id=held.id)
    db.path.unlink()
    with pytest.raises(errors.ResourceUnavailable):
        bot.client.query("db", "SELECT 1")
    store = world.ledger.store

    def everything():
        rows = sorted(row for row in store.db.execute("SELECT * FROM tallies") if any(row[4:]))
        return rows, bot.card, list(world.admin.circuits()), world.admin.allowance("run")

    before = everything()
    SqlAuditViews(store).rebuild(lambda *_: None)
    assert everything() == before
    assert (len(before[1].triggers), before[1].waiting, before[2][0].faults) == (1, 2, 1)


def test_an_unattended_action_is_two_commits_and_the_same_queries_at_any_age(
    clock, world, bot, monkeypatch
):
    store, seen = world.ledger.store, []

    def watch(owner, name):
        call = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: seen.append(name) or call(*a, **k))

    watch(store, "save")
    watch(store.db, "execute")

    def cost():
        seen.clear()
        assert bot.delete().status == "executed"
        return seen.count("save"), seen.count("execute")

    def least_cost():
        """Now and then the process must ask again for what it remembers."""
        return min(cost() for _ in range(4))

    early, version = least_cost(), store.load(Principal, "bot").version
    for _ in range(10):
        world.reviewer.rate("bot", 5, action_id=bot.insert().id)
    assert least_cost() == early
    assert (early[0], store.load(Principal, "bot").version) == (2, version)
