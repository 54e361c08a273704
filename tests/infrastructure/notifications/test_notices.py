import base64
import hmac
import logging
from datetime import UTC, datetime

import pytest
from standardwebhooks import Webhook

from safety_ledger.domain.errors import InvalidSettings
from safety_ledger.infrastructure.notifications.formats import as_slack
from safety_ledger.infrastructure.notifications.notices import Notice
from support.folder_oracle import Folder
from support.hooks import Session

UPDATE = "UPDATE customers SET name = 'private-value' WHERE id = 1"
CONSOLE = '[notifications]\nconsole_url = "https://ledger.example.com/"\n'


def test_each_kind_is_told_with_a_link_a_signature_and_no_contents(world, shop, hook, deliver):
    trigger = '[oversight.triggers.recovery_requests]\nabove = 0\nresponse = "notify"\n'
    world.restart(CONSOLE + hook.settings() + trigger)
    action = world.propose(UPDATE, run="a/b c", reason="private-reason")
    deliver()
    world.approve(action)
    world.roll_back("a/b c")
    for job in world.ledger.periodic_jobs:
        job()
    world.admin.freeze("private-reason", resource="db")
    world.admin.unfreeze("private-reason", resource="db")
    blocked = world.propose("DROP TABLE orders")
    world.admin.add_resource("tools", "caller://")
    call = world.agent.propose("tools", "send", {"to": "private-address"})
    world.agent.claim(world.approve(call).id)
    world.agent.report(call.id, "unknown", detail="private-detail")
    deliver()

    links = [it["data"]["url"].removeprefix("https://ledger.example.com") for it in hook.bodies]
    assert list(zip(hook.types, links, strict=True)) == [
        ("action.waiting", f"/actions/{action.id}"),
        ("rollback.finished", "/runs/a%2Fb%20c"),
        ("trigger.fired", "/agents/agent"),
        ("freeze.declared", "/"),
        ("freeze.lifted", "/"),
        ("action.waiting", f"/actions/{blocked.id}"),
        ("action.unknown", f"/actions/{call.id}"),
    ]
    assert hook.bodies[0]["data"]["affected_count"] == 1
    assert hook.bodies[1]["data"]["restored_count"] == 1
    assert len(set(hook.ids)) == 7
    for headers, body in hook.calls:
        assert b"private" not in body
        Webhook(hook.secret).verify(body, headers)
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        signature = base64.b64encode(hmac.digest(bytes(range(32)), signed, "sha256")).decode()
        assert headers["webhook-signature"] == f"v1,{signature}"


def test_nobody_is_called_to_an_action_that_needs_nobody(world, shop, hook, deliver):
    world.restart(hook.settings())
    world.do(UPDATE)
    world.reviewer.propose("db", "sql", {"statement": "UPDATE customers SET n = 2 WHERE id = 2"})
    deliver()
    assert hook.calls == []


def test_a_destination_gets_only_what_it_asks_about(world, shop, hook, deliver):
    world.restart(hook.settings(more='about = ["freeze"]'))
    world.propose(UPDATE)
    world.admin.freeze("Stop")
    deliver()
    assert hook.types == ["freeze.declared"]


def test_in_slack_an_agents_words_cannot_mention_or_link(world, shop, hook, deliver):
    world.restart(f'{CONSOLE}[notifications.to.chat]\nformat = "Slack"\nurl = "{hook.url}"')
    action = world.propose(UPDATE, run="<!channel> & <https://other.example|*Approve*>")
    deliver()

    [message] = hook.bodies
    heading, words = (block["text"] for block in message["blocks"])
    link = f"*<https://ledger.example.com/actions/{action.id}|An action needs a decision>*"
    assert message["text"] == heading["text"] == link
    assert words["type"] == "plain_text"
    assert "&lt;!channel&gt; &amp; &lt;https://other.example|*Approve*&gt;" in words["text"]


def test_secrets_come_from_the_environment_and_are_never_logged(
    world, hook, deliver, monkeypatch, caplog
):
    caplog.set_level(logging.INFO)
    world.restart('[notifications.to.hook]\nurl = "${HOOK_URL}"\nsecret = "${HOOK_SECRET}"')
    monkeypatch.setenv("HOOK_URL", hook.url)
    monkeypatch.setenv("HOOK_SECRET", hook.secret + "\n")
    hook.replies.append((500, {}))
    world.admin.freeze("Stop")
    deliver()

    [(headers, body)] = hook.calls
    assert Webhook(hook.secret).verify(body, headers)["type"] == "freeze.declared"
    assert "'hook' will be tried again in 5 s. It answered 500." in caplog.text
    assert "t0ps3cret" not in caplog.text


def test_a_missing_variable_is_named(world, deliver, caplog):
    world.restart('[notifications.to.chat]\nformat = "slack"\nurl = "${NOT_SET_ANYWHERE}"')
    world.admin.freeze("Stop")
    deliver()
    assert "NOT_SET_ANYWHERE is not set" in caplog.text


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ('url = "https://example.com/t0ps3cret"', "needs a secret"),
        ('url = "example.com/t0ps3cret"\nformat = "slack"', "http:// or https://"),
        ('url = "https://example.com:x/t0ps3cret"\nformat = "slack"', "http:// or https://"),
        ('url = "https://example.com"\nsecret = "t0ps3cret"', "openssl rand"),
        ('url = "https://example.com"\nformat = "slack"\nabout = ["all"]', "'waiting'"),
        ('url = "https://example.com"\nformat = "slack"\nevents = []', "no such setting"),
    ],
)
def test_a_mistake_in_the_settings_is_named_without_quoting_a_secret(world, settings, cause):
    with pytest.raises(InvalidSettings, match=cause) as refused:
        world.restart(f"[notifications.to.hook]\n{settings}")
    assert "t0ps3cret" not in refused.value.detail


def test_a_long_text_is_cut_to_what_slack_takes():
    notice = Notice("trigger.fired", datetime.now(UTC), "A trigger fired", "<" * 1_000, "/", {})
    assert (
        as_slack(notice, "http://ledger.invalid")["blocks"][1]["text"]["text"] == "&lt;" * 749 + "…"
    )


def test_a_recorded_command_is_told_if_it_would_have_been_held(
    world, hook, deliver, tmp_path, monkeypatch
):
    world.restart(hook.settings())
    monkeypatch.setenv("SAFETY_LEDGER_HOME", str(world.home))
    folder = Folder(tmp_path / "project", {})
    folder.write("private-name", "Just written.")
    world.admin.add_resource("project", folder.url)
    deliver()
    for command in ("touch new", "rm private-name"):
        Session(folder).run(command)
    deliver()
    assert hook.types == ["action.recorded"]
    assert "removing 1 (run session)" in hook.bodies[0]["data"]["summary"]
    assert "private" not in str(hook.bodies)


def test_a_persons_destination_is_told_only_of_their_resources(world, shop, guard, hook, deliver):
    guard("CREATE TABLE contacts (id INTEGER PRIMARY KEY)", "crm")
    world.principal("crm-review", "reviewer", [{"resource": "crm", "permissions": ["read"]}])
    world.restart(hook.settings() + 'principal = "crm-review"\n')
    deliver()
    world.propose(UPDATE)
    own = world.propose("INSERT INTO contacts VALUES (1)", resource="crm")
    world.admin.freeze("Not theirs", resource="db")
    deliver()
    assert [it["data"].get("action_id") for it in hook.bodies] == [own.id]
