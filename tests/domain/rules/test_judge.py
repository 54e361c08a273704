import hashlib
from itertools import product
from typing import get_args

import pytest

from safety_ledger.domain.effect import SCHEMA
from safety_ledger.domain.facts import FindingKind, Hints
from safety_ledger.domain.principal import Caller
from safety_ledger.domain.rules.case import NoPreview
from safety_ledger.domain.rules.opinion import Opinion, with_opinion
from safety_ledger.domain.rules.policy import BUILT_IN_REVISION, Policy
from safety_ledger.domain.schema_change import Loss, SchemaChange, SchemaFacts
from support.cases import case, changing, found, risks_of, verdict_on

ONE_UPDATE, ONE_DELETE, TWO_DELETES = changing(updated=1), changing(deleted=1), changing(deleted=2)
MAIL = {"recency_matters": False, "unit": "message"}

LEVELS = {
    "nothing changes": (case(), "approved"),
    "one delete": (case(ONE_DELETE), "approved"),
    "ten deletes": (case(changing(deleted=10)), "approved"),
    "eleven deletes": (case(changing(deleted=11)), "warning"),
    "two that cannot be restored exactly": (
        case(TWO_DELETES, reversibility="compensable"),
        "warning",
    ),
    "one delete and its cascade": (case(ONE_DELETE, changing("notes", deleted=1)), "approved"),
    "one and a wide cascade": (case(ONE_DELETE, changing("notes", deleted=10)), "warning"),
    "eleven overwrites": (case(changing(updated=11, destructive=True)), "warning"),
    "a whole table": (case(changing(updated=5), facts={"out_of": 5}), "warning"),
    "a privilege": (case(TWO_DELETES, findings=[found("privilege", 1)]), "requires_review"),
    "100 items": (case(changing(updated=100)), "approved"),
    "101 items": (case(changing(inserted=101)), "requires_review"),
    "101 items in all": (case(ONE_UPDATE, changing("log", inserted=100)), "requires_review"),
    "recent": (case(ONE_DELETE, findings=[found("recent", 1)]), "warning"),
    "recent, but kept": (case(ONE_UPDATE, findings=[found("recent", 1)]), "approved"),
    "one recent mail": (case(ONE_DELETE, findings=[found("recent", 1)], facts=MAIL), "approved"),
    "two mails": (case(TWO_DELETES, facts=MAIL), "warning"),
    "still due": (case(ONE_DELETE, findings=[found("scheduled", 1)]), "warning"),
    "one linked": (case(ONE_DELETE, findings=[found("linked", 1)]), "requires_review"),
    "bulk and linked": (case(TWO_DELETES, findings=[found("linked", 1)]), "blocked"),
    "protected": (case(changing(updated=9), findings=[found("protected", 1)]), "requires_review"),
    "bulk and protected": (case(TWO_DELETES, findings=[found("protected", 1)]), "blocked"),
    "made by people": (case(ONE_UPDATE, findings=[found("human_made", 1)]), "requires_review"),
    "personal": (case(ONE_UPDATE, findings=[found("personal", 1)]), "warning"),
    "integration's row changed": (case(ONE_UPDATE, findings=[found("integration", 1)]), "warning"),
    "integration's row gone": (
        case(ONE_DELETE, findings=[found("integration", 1)]),
        "requires_review",
    ),
    "one value emptied": (case(ONE_UPDATE, findings=[found("blanked", 1)]), "approved"),
    "two emptied": (case(changing(updated=2), findings=[found("blanked", 1, 2)]), "warning"),
    "finding about nothing": (case(ONE_DELETE, findings=[found("linked")]), "approved"),
    "no filter": (case(ONE_UPDATE, facts={"unfiltered": True}), "requires_review"),
    "confident": (case(ONE_UPDATE, confidence=0.7), "approved"),
    "unsure": (case(ONE_UPDATE, confidence=0.69), "requires_review"),
    "no confidence at all": (case(ONE_UPDATE, confidence=0.0), "requires_review"),
    "unpinned": (case(ONE_UPDATE, unpinned=["rows.text"]), "requires_review"),
    "compensable": (case(changing(inserted=1), reversibility="compensable"), "approved"),
    "irreversible": (case(changing(inserted=1), reversibility="irreversible"), "requires_review"),
    "bulk and irreversible": (case(TWO_DELETES, reversibility="irreversible"), "blocked"),
}


@pytest.mark.parametrize("name", LEVELS)
def test_the_level(name):
    about, level = LEVELS[name]
    verdict = verdict_on(about)
    assert (verdict.level, verdict.overridable) == (level, True)


def test_the_thresholds_are_settings():
    assert verdict_on(case(changing(updated=6)), review_above=5).level == "requires_review"
    assert verdict_on(case(ONE_UPDATE, confidence=0.5), min_confidence=0.4).level == "approved"


def test_a_risk_counts_each_target_once_and_names_every_source():
    findings = [found("linked", 1, 2, source="deals"), found("linked", 2, 3, source="invoices")]
    facts = {"noun": "contacts", "unit": "row"}
    verdict = verdict_on(case(changing("contacts", deleted=9), findings=findings, facts=facts))
    assert risks_of(verdict) == [("relationship_break", "high", 3)]
    assert verdict.reasoning == (
        "It removes 9 rows from contacts. 3 contacts are linked to deals and invoices. "
        "A bulk delete with a high risk is blocked."
    )


def test_evidence_that_cannot_be_traced_leaves_no_target_safe():
    findings = [found("recent", 1, untraced=2)]
    verdict = verdict_on(case(changing(deleted=9), findings=findings, facts={"can_narrow": True}))
    assert verdict.risks[0].description.startswith("Up to 3 items")
    assert [(it.action, it.safe_entity_ids) for it in verdict.alternatives] == [("schedule", ())]


@pytest.mark.parametrize("cause", ["irreversible", "linked", "uncapturable"])
def test_what_has_no_preview_is_blocked_for_good(cause):
    about = case(ONE_DELETE, effect=NoPreview(cause, "No."))
    verdict = verdict_on(about, rules=[{"name": "all", "resource": "db", "scratch": True}])
    assert (verdict.level, verdict.overridable, verdict.alternatives) == ("blocked", False, ())
    assert verdict.risks[0].category == (
        "relationship_break" if cause == "linked" else "irreversible"
    )


def test_beyond_its_grants_a_proposer_learns_nothing_of_the_data():
    about = case(TWO_DELETES, findings=[found("linked", 1)], beyond_grants="'delete' on 'rows'")
    verdict = verdict_on(about)
    assert (verdict.level, verdict.overridable) == ("blocked", False)
    assert (verdict.risks, verdict.alternatives) == ((), ())


@pytest.mark.parametrize(
    ("role", "stage", "reason", "flagged"),
    [
        ("agent", "supervised", None, True),
        ("agent", "supervised", "  ", True),
        ("agent", "supervised", "Asked to", False),
        ("agent", "monitored", None, False),
        ("reviewer", "supervised", None, False),
    ],
)
def test_a_missing_reason_is_noted_and_changes_no_level(role, stage, reason, flagged):
    verdict = verdict_on(case(ONE_UPDATE, proposer=Caller("a", role, (), stage), reason=reason))
    assert (verdict.level, "gave no reason" in verdict.reasoning) == ("approved", flagged)


def test_alternatives_come_gentlest_first_and_name_the_safe_targets():
    facts = {"can_narrow": True, "gentler": "archive"}
    findings = [found("recent", 1), found("dependants", 3)]
    about = case(changing(deleted=4), findings=findings, facts=facts)

    offers = verdict_on(about, recovery_days=7, delay_hours=1).alternatives

    assert [it.action for it in offers] == ["archive", "only_safe", "soft_delete", "schedule"]
    assert {it.safe_entity_ids for it in offers} == {("2", "4")}
    assert "after 7 days" in offers[2].description
    assert "in 1 hour " in offers[3].description


def test_what_is_blocked_is_offered_only_the_steps_that_can_go_ahead():
    def offered(verdict):
        return [it.action for it in verdict.alternatives]

    facts = {"can_narrow": True, "gentler": "archive"}
    linked = case(changing(deleted=4), findings=[found("linked", 1)], facts=facts)
    recent = case(changing(deleted=4), findings=[found("recent", 1)], facts=facts)
    no_deletes = {"name": "a", "level": "blocked", "changes": ["deleted"]}
    objection = Opinion(level="blocked", risks=(), reasoning="No.")

    assert offered(verdict_on(linked)) == ["archive", "only_safe", "soft_delete"]
    assert verdict_on(linked).alternatives[2].description.endswith("if an admin lets that through")
    assert "schedule" not in offered(with_opinion(verdict_on(recent), objection))
    assert offered(verdict_on(recent, rules=[no_deletes])) == ["archive"]
    assert offered(verdict_on(recent, rules=[{"name": "a", "level": "blocked"}])) == []


@pytest.mark.parametrize(
    ("targets", "linked", "offered"),
    [(10_000, [1], True), (10_001, [1], False), (2, [1, 2], False), (2, [], False)],
)
def test_only_safe_needs_a_whole_list_that_leaves_some_out(targets, linked, offered):
    findings, facts = [found("linked", *linked)], {"can_narrow": True}
    verdict = verdict_on(case(changing(deleted=targets), findings=findings, facts=facts))
    assert ("only_safe" in [it.action for it in verdict.alternatives]) == offered


def test_the_version_follows_the_settings():
    rule = {"name": "a", "level": "blocked"}
    policies = [
        Policy(),
        Policy(review_above=99),
        Policy(bulk_above=9),
        Policy(rules=[rule]),
        Policy(rules=[rule | {"min_count": 2}]),
        Policy().versioned_with({}, 30),
        Policy().versioned_with({}, 31),
        Policy().versioned_with({"db": Hints(protected=("users",))}, 30),
    ]
    assert len({policy.version for policy in policies}) == len(policies)
    assert Policy(recovery_days=30).version == Policy().version
    assert verdict_on(case()).policy_version == Policy().version


def test_the_revision_rises_when_the_built_in_rules_decide_otherwise():
    """If this fails on purpose, raise BUILT_IN_REVISION and record the new fingerprint."""
    batches = [ONE_UPDATE, changing(updated=2), ONE_DELETE, TWO_DELETES, changing(deleted=101)]
    cases = [about for about, _ in LEVELS.values()] + [
        case(batch, findings=[found(kind, 1)])
        for batch, kind in product(batches, get_args(FindingKind))
    ]
    changes = product(("table", "trigger"), ("created", "altered", "dropped"))
    schemas = [SchemaFacts((SchemaChange(object=a, name="x", change=b),)) for a, b in changes]
    schemas += [SchemaFacts(losses=(Loss("1 row", 1),)), SchemaFacts(is_reset=True)]
    schemas += [SchemaFacts(unchecked=("x",)), SchemaFacts(untried="It cannot be tried")]
    cases += [case(changing(SCHEMA, inserted=1), facts={"schema": it}) for it in schemas]
    decided = [(verdict.level, risks_of(verdict)) for verdict in map(verdict_on, cases)]
    fingerprint = hashlib.sha256(repr(decided).encode()).hexdigest()[:12]
    assert (BUILT_IN_REVISION, fingerprint) == (4, "1432da585402")


@pytest.mark.parametrize(("rows", "risk"), [(10, "low"), (11, "medium")])
def test_a_wide_update_is_approved_at_a_medium_risk(rows, risk):
    verdict = verdict_on(case(changing(updated=rows)))
    assert (verdict.level, verdict.risk) == ("approved", risk)
