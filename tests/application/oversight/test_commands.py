import json

import pytest

from safety_ledger.domain import errors
from support.processes import cli

QUICK = (
    "[oversight.budgets]\ndeleted_per_minute = 3\n[oversight.triggers.deletion_rate]\nheld = 2\n"
)


def test_a_drill_with_the_defaults_passes_in_a_new_home_and_is_recorded():
    done = cli("drill", "--json")
    drill = json.loads(done.stdout)
    assert (done.returncode, drill["passed"], drill["verified"]) == (0, True, True)
    assert (drill["trigger"], drill["limit_seconds"]) == ("deletion_rate", 60)
    assert 100 <= drill["deleted"] == drill["restored"] < 1206
    assert drill["detail"] in " ".join(cli("drills").stdout.split())


def test_a_drill_fails_when_the_settings_would_not_restore_the_data(world):
    world.restart(QUICK + 'response = "pause"')
    done = cli("drill", env=world.environment("reviewer"))
    assert done.returncode == 1
    assert "The drill failed" in done.stdout
    assert "deletion_rate fired, and did not restore them" in done.stdout
    [drill] = world.admin.drills()
    assert (drill.by, drill.verified, drill.restored) == ("reviewer", False, 0)


def test_a_drill_fails_when_recovery_is_too_slow_and_leaves_only_its_result(world):
    world.restart("[oversight]\ndrill_seconds = 0.000001\n" + QUICK)
    before = world.event_types()
    drill = world.admin.drill()
    assert (drill.passed, drill.verified, "Recovery took" in drill.detail) == (False, True, True)
    assert world.event_types() == [*before, "drill.recorded"]
    with pytest.raises(errors.Forbidden):
        world.agent.drill()


def test_a_trigger_fires_on_a_ledger_that_has_no_server(world, db, bot):
    world.restart(QUICK.replace("minute", "day"))
    for _ in range(5):
        bot.delete()
    statement = "DELETE FROM records WHERE id = 99"
    cli("propose", "db", "sql", json.dumps({"statement": statement}), env=world.environment("bot"))
    assert db.one("SELECT count(*) FROM records") == 1206

    shown = cli("agent", "show", "bot", env=world.environment()).stdout
    for words in ("bot is supervised, paused", "Run run: rolled_back, 3 items restored", "not met"):
        assert words in shown


def test_a_reviewer_allows_a_run_and_complains_and_words_stay_text(world, db, novice):
    reviewer = world.environment("reviewer")
    novice.delete()
    allowed = cli("allow", "run", "--items", 5, "--until", "2h", env=reviewer)
    assert "1 of 5 items spent" in allowed.stdout
    assert db.one("SELECT count(*) FROM records") == 1205
    world.reviewer.complain("novice", "[red]\x1b[2Jwiped")
    assert "[red]\\x1b[2Jwiped" in cli("agent", "show", "novice", env=reviewer).stdout


def test_with_no_token_a_stage_is_set_only_at_a_terminal(world, novice):
    command = ("agent", "stage", "novice", "autonomous", "--reason", "Proven", "--yes")
    assert cli(*command, env=world.environment()).returncode == 1
    assert novice.card.stage == "supervised"
    assert cli(*command, env=world.environment(), typed="yes\n").returncode == 0
    [change] = novice.card.stage_changes
    assert (change.stage, change.reason, change.by[:3]) == ("autonomous", "Proven", "os:")
