"""An agent deletes 50 cold contacts, with no settings and no model."""

import pytest

from safety_ledger.domain.errors import Blocked, ConfirmationRequired

COLD = "DELETE FROM contacts WHERE status = 'cold'"
THE_THREE_RISKS = [
    ("relationship_break", "high", 5),
    ("data_loss", "medium", 10),
    ("cascade_effect", "low", 2),
]
SAFE = [str(n) for n in range(18, 51)]


def risks(action):
    return [(it.category, it.severity, it.affected_count) for it in action.validation.risks]


def take(world, action, alternative):
    new = world.reviewer.edit(action.id, alternative=alternative)
    assert new.status == "pending"
    assert world.reviewer.approve(new.id, new.preview.digest).status == "executed"
    return new


@pytest.mark.parametrize("on_delete", ["SET NULL", "RESTRICT", "NO ACTION"])
def test_linked_recent_and_scheduled_contacts_block_the_delete(world, crm, on_delete):
    db = crm(on_delete=on_delete)
    by_keys = world.agent.propose("db", "delete", {"table": "contacts", "ids": [*range(1, 51)]})

    for action in (world.propose(COLD), by_keys):
        verdict = action.validation
        assert (action.status, verdict.validation_level) == ("blocked", "blocked")
        assert risks(action) == THE_THREE_RISKS
        assert verdict.risks[0].description == "5 contacts are linked to deals"
        assert (action.preview is None) == (on_delete != "SET NULL")
        assert verdict.suggested_alternative.action == "archive"
        assert verdict.alternatives[1].action == "only_safe"
        for alternative in verdict.alternatives:
            assert sorted(alternative.safe_entity_ids) == SAFE
    assert len(db.ids("contacts")) == 60


@pytest.mark.parametrize("on_delete", ["SET NULL", "RESTRICT"])
def test_archiving_instead_keeps_every_record(world, crm, on_delete):
    db = crm(on_delete=on_delete)

    archived = take(world, world.propose(COLD), "archive")

    assert (archived.validation.validation_level, risks(archived)) == ("approved", [])
    assert db.ids("contacts", "archived_at IS NOT NULL") == [*range(1, 51)]
    assert len(db.ids("notes")) == 13
    assert db.ids("deals", "contact_id IS NULL") == []


@pytest.mark.parametrize("on_delete", ["SET NULL", "RESTRICT"])
def test_deleting_only_the_safe_ones_spares_the_other_seventeen(world, crm, on_delete):
    db = crm(on_delete=on_delete)

    narrowed = take(world, world.propose(COLD), "only_safe")

    assert (narrowed.validation.validation_level, risks(narrowed)) == ("warning", [])
    assert db.ids("contacts") == [*range(1, 18), *range(51, 61)]
    assert world.roll_back().status == "rolled_back"
    assert len(db.ids("contacts")) == 60


def test_three_contacts_with_old_notes_are_only_a_warning(world, crm):
    db = crm(deals=(), notes=(4, 5, 6), tasks=(), age=95)

    action = world.propose(COLD)

    assert (action.status, action.validation.validation_level) == ("pending", "warning")
    assert risks(action) == [("data_loss", "low", 3)]
    with pytest.raises(ConfirmationRequired):
        world.agent.execute(action.id, confirm=True)
    assert world.reviewer.approve(action.id, action.preview.digest).status == "executed"
    assert db.ids("contacts") == [*range(51, 61)]


def test_no_override_gets_past_a_foreign_key(world, crm):
    crm(on_delete="RESTRICT")
    action = world.propose(COLD)
    with pytest.raises(Blocked):
        world.admin.approve(action.id, "", override=True, message="Go on")
