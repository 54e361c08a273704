import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest

import support
from support.mcp_host import over_http, over_stdio, text_of
from support.processes import eventually
from support.served import BUMP

pytestmark = pytest.mark.extended


def test_a_client_hears_of_progress_while_it_waits(scene, tmp_path):
    """All the ways in wait together, since the first notification takes five seconds."""
    server = Path(support.__file__).with_name("rooted_server.py")
    env, token, heard, waits = scene.environment(), scene.token("agent"), {}, []
    held = {"action_id": scene.agent.propose(scene.db, "sql", BUMP).id, "seconds": 90}
    ways = {
        "http": (over_http(scene.url, token), "wait_for_decision", held),
        "older http": (over_http(scene.url, token, mode="legacy"), "wait_for_decision", held),
        "stdio": (over_stdio(env), "wait_for_decision", held),
        "proxy": (over_stdio(env, "--wrap", "--", sys.executable, server, "older"), "write", {}),
    }

    async def note(way, progress, *_):
        heard[way] = progress

    with ExitStack() as stack:
        for way, (opening, *call) in ways.items():
            host = stack.enter_context(opening)
            waits.append(
                host.portal.start_task_soon(host.client.call_tool, *call, None, partial(note, way))
            )
        eventually(lambda: heard.keys() == ways.keys())
        assert not any(it.done() for it in waits)
        for action in scene.actions():
            scene.approve(action)
        assert [text_of(it.result())[:8] for it in waits] == ["EXECUTED"] * 3 + ["anywhere"]
