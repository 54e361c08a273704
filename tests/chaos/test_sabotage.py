"""Each check can fail: a small campaign against a protocol that was broken on purpose."""

import pytest

from chaos import campaign
from chaos.inquest import CHECKS
from chaos.plan import Plan

EXECUTED = "execution: committed, not recorded (sqlite)"

# For each check: where to kill, so that the broken part has run, and what the check must say.
CASES = {
    "answers": (EXECUTED, "was answered with 500"),
    "recovery": ("rollback: went ahead", "is still being rolled back"),
    "acknowledged": (EXECUTED, "('refusal', "),
    "once": (EXECUTED, "and the log makes"),
    "undo data": ("execution: contents in the vault (folder)", "no intact copy"),
    "views": ("approval: recorded, not claimed", "only before a rebuild"),
    "reports": (EXECUTED, "was reported rolled back"),
    "first state": (EXECUTED, "In sqlite, "),
    "log": (EXECUTED, "does not match its hash"),
}


def killing_once_at(step, **more):
    resources = ("folder" if step.endswith("(folder)") else "sqlite",)
    return Plan(1, 0, "sqlite", resources, (step,), outages=False, idle_seconds=0.2, **more)


@pytest.mark.parametrize("check", CHECKS)
def test_a_broken_protocol_fails_its_check(tmp_path, check):
    step, words = CASES[check]
    plan = killing_once_at(step, sabotage=check, recovery_seconds=1 if check == "recovery" else 60)
    report = campaign.run(plan, tmp_path)
    assert any(words in finding for finding in report.findings.get(check, ())), str(report)
    assert not report.passed


def test_a_step_that_is_never_reached_fails_the_campaign(tmp_path):
    step = "execution: claimed (tool)"
    report = campaign.run(killing_once_at(step, overdue_seconds=0.3), tmp_path)
    assert (report.passed, report.shortfalls, report.findings) == (False, [step], {})
