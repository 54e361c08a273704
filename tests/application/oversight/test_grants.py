import pytest

from safety_ledger.domain import errors
from support.agents import Agent
from support.world import ALL

TEN = "2031-03-03T10:00:00Z"


def scoped(world, *scope, permissions=ALL, **more):
    grant = {"resource": "db", "permissions": permissions, "scope": scope or None, **more}
    return Agent(world, "bot", "autonomous", [grant])


@pytest.mark.parametrize(
    ("statement", "needs"),
    [
        ("DELETE FROM customers WHERE id = 2", "'delete' on 'orders'"),
        ("UPDATE customers SET n = 1 WHERE id = 3", "'write' on 'other'"),
        ("UPDATE customers SET name = (SELECT max(total) FROM orders) WHERE id = 1", "on 'orders'"),
    ],
    ids=["cascade", "trigger", "read"],
)
def test_the_scope_applies_to_the_real_effect(world, shop, statement, needs):
    shop.write(
        "CREATE TRIGGER log AFTER UPDATE OF n ON customers "
        "BEGIN INSERT INTO other (note) VALUES ('changed'); END"
    )
    before, bot = shop.dump(), scoped(world, "cust*")
    action = bot.sql(statement)
    assert (action.status, action.validation.overridable) == ("blocked", False)
    assert needs in action.validation.reasoning
    with pytest.raises(errors.Blocked):
        world.approve(action)
    assert shop.dump() == before
    assert bot.sql("UPDATE customers SET name = 'x' WHERE id = 3").status == "executed"


def test_the_scope_applies_to_reads(world, shop):
    shop.write("CREATE VIEW customer_totals AS SELECT total FROM orders")
    bot = scoped(world, "cust*")
    assert bot.client.query("db", "SELECT count(*) FROM customers")["rows"] == [[3]]
    for query in (
        "SELECT * FROM orders",
        "SELECT count(*) FROM orders",
        "SELECT name FROM customers WHERE id IN (SELECT customer_id FROM orders)",
        "SELECT * FROM customer_totals",
    ):
        with pytest.raises(errors.Forbidden):
            bot.client.query("db", query)
    with pytest.raises(errors.Forbidden):
        list(bot.client.changes(bot.sql("DELETE FROM customers WHERE id = 1").id))


def test_each_permission_is_its_own(world, db):
    bot = scoped(world, permissions=["write"])
    assert (bot.insert().status, bot.delete().status) == ("executed", "blocked")
    with pytest.raises(errors.Forbidden, match="read"):
        bot.client.query("db", "SELECT 1")


def test_a_grant_expires_even_for_approved_work_and_that_is_no_evasion(clock, world, db):
    bot = scoped(world, expires_at=TEN)
    clock.tick(3599)
    approved = bot.delete(execute="manual")
    clock.tick(1)
    for call in (
        bot.insert,
        lambda: bot.client.execute(approved.id),
        lambda: bot.client.query("db", "SELECT 1"),
    ):
        with pytest.raises(errors.Forbidden):
            call()
    assert (db.one("SELECT count(*) FROM records"), bot.card.stage) == (1206, "autonomous")


def test_a_token_expires_and_can_be_revoked_at_once(clock, world):
    brief = world.principal("brief", token_expires_at=TEN)
    lasting = world.routes.client(world.admin.issue_token("brief").token)
    clock.tick(3599)
    assert list(brief.actions()) == []
    clock.tick(1)
    with pytest.raises(errors.Unauthenticated, match="expired"):
        list(brief.actions())
    assert list(lasting.actions()) == []
    world.admin.revoke_tokens("brief")
    with pytest.raises(errors.Unauthenticated, match="revoked"):
        list(lasting.actions())


def test_an_agent_sees_only_its_own(world, bot, novice):
    world.restart("[oversight.triggers.recovery_requests]\nabove = 0")
    action = bot.insert()
    world.reviewer.allow("run", 5)
    world.roll_back()
    other = novice.client
    for call in (
        lambda: other.action(action.id),
        lambda: list(other.changes(action.id)),
        lambda: other.get_run("run"),
        lambda: other.rollback("run", dry_run=True),
        lambda: other.allowance("run"),
    ):
        with pytest.raises(errors.NotFound):
            call()
    lists = other.actions(), other.runs(), other.triggers(), other.triggers("bot"), other.freezes()
    assert [list(it) for it in lists] == [[]] * 5
    assert {event.actor for event in other.events()} <= {"novice"}
    assert len(list(bot.client.triggers())) == 1
