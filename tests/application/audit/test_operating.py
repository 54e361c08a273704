"""A real server: the live stream, checkpoints on a timer, metrics and logs."""

import json
import logging
from datetime import UTC, datetime, timedelta
from itertools import islice

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families

from safety_ledger import Client
from safety_ledger.api.server.logs import Lines
from safety_ledger.domain.errors import InvalidOperation, Unauthenticated
from support.processes import cli, eventually, server


def bearer(world, name):
    return {"Authorization": f"Bearer {world.tokens[name]}"}


def figures(world, url):
    text = httpx2.get(f"{url}/metrics", headers=bearer(world, "reviewer")).text
    return {
        (it.name.removeprefix("safety_ledger_"), *it.labels.values()): it.value
        for family in text_string_to_metric_families(text)
        for it in family.samples
    }


def test_a_server_at_work(world, shop, tmp_path, capfd):
    """One server for all three, since it is slow to start."""
    folder = tmp_path / "elsewhere"
    world.restart(f"[audit]\ncheckpoint_seconds = 0.1\ncheckpoint_folder = '{folder}'")
    with httpx2.Client(headers=bearer(world, "admin"), timeout=90) as client:
        with server(world.environment()) as url:
            check_metrics_logs_and_checkpoints(world, url, folder, capfd)
            check_the_stream_resumes_and_ends_with_its_token(world, url)
            stream = client.send(client.build_request("GET", f"{url}/v1/audit/stream"), stream=True)
        # The server did not wait for this stream. One that it had to cut off would raise.
        assert stream.read().startswith(b"retry: ")


def check_the_stream_resumes_and_ends_with_its_token(world, served):
    def connected(**headers):
        headers = bearer(world, "agent") | headers
        return httpx2.stream("GET", f"{served}/v1/audit/stream", headers=headers, timeout=90)

    def data(lines, count):
        found = (json.loads(line[6:]) for line in lines if line.startswith("data: "))
        return [event["position"] for event in islice(found, count)]

    world.do("UPDATE customers SET n = 1 WHERE id = 1", run="before")
    with connected() as stream:
        assert stream.headers["content-type"].startswith("text/event-stream")
        world.principal("not-the-agents-business")
        world.do("UPDATE customers SET n = 2 WHERE id = 1")
        seen = data(stream.iter_lines(), 3)
    world.do("UPDATE customers SET n = 3 WHERE id = 1")
    expected = [it.position for it in world.agent.events(run_id="run")]
    with connected(**{"Last-Event-ID": str(seen[-1])}) as stream:
        lines = stream.iter_lines()
        assert seen + data(lines, len(expected) - 3) == expected
        world.admin.revoke_tokens("agent")
        world.roll_back()
        assert data(lines, 1) == []
    with pytest.raises(Unauthenticated):
        next(Client(served, world.tokens["agent"]).follow_events())


def check_metrics_logs_and_checkpoints(world, served, folder, capfd):
    agent, admin = (Client(served, world.tokens[name]) for name in ("agent", "admin"))
    statement = {"statement": "UPDATE customers SET name = 's3cret' WHERE id = 1"}
    action = agent.propose("db", "sql", statement, run_id="run-7", reason="s3cret")
    assert figures(world, served)["actions", "pending"] == 1
    admin.approve(action.id, action.preview.digest, message="s3cret")
    with pytest.raises(InvalidOperation):
        agent.propose("db", "sql", {"statement": "s3cret"})
    assert list(admin.blame("db", "customers", "s3cret")) == []

    eventually(lambda: figures(world, served)["unsigned_events",] == 0)
    assert max(folder.glob("*.checkpoint")).read_text() == admin.latest_checkpoint().note
    now = figures(world, served)
    assert (now["actions", "pending"], now["actions", "executed"]) == (0, 1)
    assert now["events_total", "action.executed"] == now["errors_total", "INVALID_OPERATION"] == 1
    assert now["http_request_seconds_count", "POST", "/v1/actions/{id}/approve", "200"] == 1
    assert httpx2.get(f"{served}/metrics").status_code == 401
    assert httpx2.get(f"{served}/metrics", headers=bearer(world, "agent")).status_code == 403

    log = capfd.readouterr().err
    lines = [json.loads(line) for line in log.splitlines()]
    [executed] = (it for it in lines if it["message"] == "action.executed")
    assert (executed["run_id"], executed["action_id"]) == ("run-7", action.id)
    assert ("/v1/actions", 422, "agent") in {
        (it.get("route"), it.get("status"), it.get("principal")) for it in lines
    }
    assert not [it for it in ("s3cret", "example.com", *world.tokens.values()) if it in log]

    done = cli(
        "audit", "export", "-", env=world.environment("admin") | {"SAFETY_LEDGER_URL": served}
    )
    assert [json.loads(it)["type"] for it in done.stdout.splitlines()[1:]] == world.event_types()


def test_the_timer_signs_only_new_events_and_only_when_due(world, time_is):
    def sizes_after(seconds):
        with time_is(start + timedelta(seconds=seconds)):
            world.ledger.proof.checkpoint_if_due()
        return [int(it.name[:12]) for it in sorted((world.home / "checkpoints").glob("*"))]

    start = datetime.now(UTC)
    assert sizes_after(0) == [6]
    world.principal("new")
    assert (sizes_after(299), sizes_after(300), sizes_after(900)) == ([6], [6, 8], [6, 8])
    world.restart()
    world.principal("after-the-clock-was-put-back")
    assert sizes_after(-9_000) == [6, 8, 10]
    world.restart("[audit]\ncheckpoint_seconds = 0")
    world.principal("newer")
    assert sizes_after(9_000) == [6, 8, 10]


@pytest.mark.parametrize("as_text", [False, True])
def test_a_log_line_never_quotes_an_error_or_a_librarys_values(as_text):
    def line(name, message, *arguments, error=None):
        caught = error and (type(error), error, error.__traceback__)
        record = logging.LogRecord(name, logging.ERROR, "f.py", 1, message, arguments, caught)
        return Lines(as_text=as_text).format(record)

    error = RuntimeError("row (1, s3cret)")
    error.__cause__ = KeyError("s3cret")
    ours = line("safety_ledger.x", "Action %s broke.", "a1", error=error)
    assert all(it in ours for it in ("Action a1 broke.", "RuntimeError", "KeyError"))
    assert "s3cret" not in ours + line("sqlglot", "'s3cret' is odd") + line("lib", "%s", "s3cret")
