"""Each check can fail: small campaigns against a protocol that was broken on purpose."""

import pytest

from chaos import campaign
from chaos.inquest import CHECKS
from chaos.plan import Plan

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


def killing_once_at(steps, **more):
    resources = ("folder" if VAULTED in steps else "sqlite",)
    return Plan(1, 0, "sqlite", resources, steps, outages=False, idle_seconds=0.2, **more)


def test_every_check_has_a_case():
    assert {check for _, expected in CASES for check in expected} == CHECKS.keys()


@pytest.mark.parametrize(("steps", "expected"), CASES, ids=[", ".join(it) for _, it in CASES])
def test_a_broken_protocol_fails_its_check(tmp_path, steps, expected):
    seconds = 1 if "recovery" in expected else 60
    plan = killing_once_at(steps, sabotage=tuple(expected), recovery_seconds=seconds)
    report = campaign.run(plan, tmp_path)
    for check, words in expected.items():
        assert any(words in finding for finding in report.findings.get(check, ())), str(report)
    assert not report.passed


def test_a_step_that_is_never_reached_fails_the_campaign(tmp_path):
    step = "execution: claimed (tool)"
    report = campaign.run(killing_once_at((step,), overdue_seconds=0.3), tmp_path)
    assert (report.passed, report.shortfalls, report.findings) == (False, [step], {})
