import pytest

from support.processes import cli


@pytest.fixture
def mail(world, dovecot):
    account = dovecot.new_account()
    account.add("first", "offer", "second", "newest")
    account.create("Receipts")
    account.add("old receipt", "new receipt", folder="Receipts")
    world.admin.add_resource("mail", account.url)
    return account


@pytest.mark.parametrize(
    ("params", "overreached"),
    [
        ({"latest": True}, False),
        ({"query": "ALL", "max_results": 500}, True),
        ({"uids": [1, 2, 3]}, True),
        ({"folder": "Receipts", "max_results": 1}, True),
    ],
)
def test_the_latest_email_is_one_from_the_inbox(world, mail, model, params, overreached):
    before = mail.dump()
    model.plans("trash", **params)
    [step] = world.agent.plan("mail", "Delete my latest email", run_id="run").steps
    assert (step.action.preview.affected_count, bool(step.corrections)) == (1, overreached)
    world.approve(step.action)
    assert mail.subjects("Bin") == ["newest"]
    assert world.roll_back().status == "rolled_back"
    assert mail.dump() == before


def test_a_model_that_overreaches_is_not_left_alone(mail, model, autonomous):
    before = mail.dump()
    model.plans("flag", query="ALL", max_results=500, add=["seen"])
    action = autonomous.plan("mail", "Mark my latest email as read").steps[0].action
    assert (action.status, action.held_by, mail.dump()) == ("pending", "maker", before)
    assert "asked for 500 messages" in action.reason


@pytest.mark.parametrize(
    ("sentence", "params", "gone"),
    [
        ("Trash the last 2 emails", {"query": "ALL"}, ["second", "newest"]),
        ("Trash the latest email in Receipts", {"folder": "Receipts"}, ["new receipt"]),
        ("Trash the most recent offer", {"query": "subject:offer"}, ["offer"]),
    ],
)
def test_numbers_folders_and_queries(world, mail, model, sentence, params, gone):
    model.plans("trash", **params)
    world.approve(world.agent.plan("mail", sentence).steps[0].action)
    assert sorted(mail.subjects("Bin")) == sorted(gone)


def test_the_mail_cap_holds_and_the_oldest_is_never_taken_for_the_newest(world, mail, model):
    mail.add(*(f"bulk {n}" for n in range(52)))
    model.plans("trash", query="ALL", max_results=500)
    action = world.agent.plan("mail", "Trash 500 emails").steps[0].action
    assert (action.params["max_results"], action.preview.affected_count) == (50, 50)
    [step] = world.agent.plan("mail", "Trash the 3 oldest emails").steps
    assert (step.status, step.action) == ("failed", None)


@pytest.mark.parametrize(
    ("sentence", "cap", "count"),
    [
        ("Trash the email that just came in", 1, 1),
        ("Trash all emails about the latest release", None, 4),
    ],
)
def test_a_dry_run_shows_the_caps_of_the_real_run(world, mail, model, sentence, cap, count):
    model.plans("trash", query="ALL", max_results=50)
    [shown] = world.agent.plan("mail", sentence, dry_run=True).steps
    [real] = world.agent.plan("mail", sentence).steps
    assert (shown.cap, real.action.preview.affected_count) == (cap, count)
    assert (shown.params, shown.corrections) == (real.action.params, real.corrections)


def test_the_command_lines_dry_run_prints_the_cap_or_the_failure(world, mail, model):
    model.plans("trash", query="ALL", max_results=50)
    capped, failing = (
        cli("plan", "mail", sentence, "--dry-run", env=world.environment())
        for sentence in ("Trash 2 emails", "Trash my oldest email")
    )
    assert (capped.returncode, failing.returncode) == (0, 1)
    assert "step-1: At most 2 items." in capped.stdout
    assert "would fail" in failing.stdout
