"""Each check can fail: small campaigns against a protocol that was broken on purpose."""

import pytest

from chaos import campaign
from chaos.inquest import CHECKS
from chaos.plan import Plan
from chaos.sabotage import SABOTAGES
from chaos.steps import BEGUN
from support.postgres_server import binaries

pytestmark = pytest.mark.extended

EXECUTED = "execution: committed, not recorded (sqlite)"
APPROVED = "approval: recorded, not claimed"
VAULTED = "execution: contents in the vault (folder)"

# Where to kill, so that the broken parts have run, and what each check must then say. Faults that
# cannot be taken for each other share a campaign.
CASES = [
    (
        (EXECUTED, APPROVED),
        {
            "acknowledged": "('refusal', ",
            "once": "and the log makes",
            "views": "only before a rebuild",
            "log": "does not match its hash",
        },
    ),
    ((VAULTED,), {"undo data": "no intact copy"}),
    ((EXECUTED,), {"reports": "was reported rolled back"}),
    ((EXECUTED,), {"first state": "In sqlite, "}),
    ((EXECUTED,), {"answers": "was answered with 500"}),
    (("rollback: went ahead",), {"recovery": "is still being rolled back"}),
]


def heard(status):
    """Three reports, since another reviewer's rollback can remove the evidence of one."""
    return lambda witness: sum(it[1] == status for it in [*witness.promises]) >= 3


def part(name, step, expected, *, marks=(), **more):
    """`expected` has, for each sabotage, the check that must fail and what it must say."""
    return pytest.param(name, step, expected, more, marks=marks, id=", ".join(expected))


PART_CASES = [
    part(
        "transactions",
        "transaction: committed, not recorded (sqlite)",
        {"transactions": ("once", "of ('entries', 'no')")},
    ),
    part(
        "gateway",
        "gateway: recorded, not answered (postgres)",
        {"gateway": ("gateway", "was told that it was committed")},
        resources=("postgres",),
        enough=lambda witness: any([*witness.commits.values()]),
    ),
    part(
        "schema changes",
        "schema undo: committed, not recorded (sqlite)",
        {"schema changes": ("once", "of ('spare_")},
    ),
    part(
        "partial undo",
        "partial undo: recorded",
        {"partial undo": ("partial undo", "and sqlite has")},
        enough=heard("partial"),
    ),
    part(
        "redo",
        "redo: recorded, not answered",
        {"redo": ("redo", "is still undone")},
        enough=heard("redone"),
    ),
    part(
        "recorded changes",
        BEGUN,
        {"recorded changes": ("recorded changes", "has no action for it")},
        enough=lambda witness: witness.calls,
    ),
    part(
        "store copy",
        EXECUTED,
        {"store copy": ("store copy", "table requests")},
    ),
    part("migration", EXECUTED, {"migration": ("migration", "table topics")}),
    part(
        "restores",
        APPROVED,
        {
            "database restore": ("database restore", "is not conflict"),
            "ledger restore": ("ledger restore", "had run, and the restored ledger ran it again"),
        },
    ),
]


def killing_once_at(steps, resources=None, **more):
    resources = resources or ("folder" if VAULTED in steps else "sqlite",)
    return Plan(1, 0, "sqlite", resources, steps=steps, outages=False, idle_seconds=0.2, **more)


def test_every_check_has_a_case():
    by_name = {check for _, expected in CASES for check in expected}
    of_parts = {name: it[0] for case in PART_CASES for name, it in case.values[2].items()}
    assert by_name | {*of_parts.values()} == CHECKS.keys()
    assert by_name | of_parts.keys() == SABOTAGES.keys()


@pytest.mark.parametrize(("steps", "expected"), CASES, ids=[", ".join(it) for _, it in CASES])
def test_a_broken_protocol_fails_its_check(tmp_path, steps, expected):
    seconds = 1 if "recovery" in expected else 60
    plan = killing_once_at(steps, sabotage=tuple(expected), recovery_seconds=seconds)
    report = campaign.run(plan, tmp_path)
    for check, words in expected.items():
        assert any(words in finding for finding in report.findings.get(check, ())), str(report)
    assert not report.passed


@pytest.mark.parametrize(("name", "step", "expected", "more"), PART_CASES)
def test_a_broken_part_fails_its_check(name, step, expected, more, tmp_path):
    plan = killing_once_at((step,), parts=(name,), sabotage=tuple(expected), **more)
    if plan.needs_postgres:
        binaries()
    report = campaign.run(plan, tmp_path)
    for check, words in expected.values():
        assert any(words in finding for finding in report.findings.get(check, ())), str(report)


def test_a_step_that_is_never_reached_fails_the_campaign(tmp_path):
    step = "execution: claimed (tool)"
    report = campaign.run(killing_once_at((step,), overdue_seconds=0.3), tmp_path)
    assert (report.passed, report.shortfalls, report.findings) == (False, [step], {})
