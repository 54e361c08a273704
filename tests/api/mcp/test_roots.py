import sys
from pathlib import Path

import pytest
from mcp.types import ListRootsResult, Root

import support
from support.mcp_host import over_stdio, text_of

pytestmark = pytest.mark.extended

SERVER = Path(support.__file__).with_name("rooted_server.py")


def proxy(scene, folder, server, **options):
    (settings := folder / "mcp.toml").write_text(f'[mcp.wrap.{scene.tools}]\nreads = ["list_*"]')
    arguments = "--wrap", "--settings", settings, "--", sys.executable, SERVER, server
    return over_stdio(scene.environment(), *arguments, **options)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("server", ["older", "newer"])
def test_the_wrapped_server_gets_the_clients_roots_as_they_change(scene, tmp_path, server, mode):
    roots = ["file:///project"]

    async def list_roots(_):
        return ListRootsResult(roots=[Root(uri=it) for it in roots])

    with proxy(scene, tmp_path, server, mode=mode, list_roots_callback=list_roots) as host:
        assert host.say("list_roots") == "file:///project"
        roots[:] = ["file:///project/docs", "file:///notes"]
        writing = host.begin("write")
        scene.approve()
        assert text_of(writing.result()) == "file:///project/docs file:///notes"
    assert scene.statuses() == ["executed"]


@pytest.mark.parametrize(("server", "mode"), [("older", "auto"), ("newer", "legacy")])
def test_no_roots_are_offered_for_a_client_that_has_none(scene, tmp_path, server, mode):
    with proxy(scene, tmp_path, server, mode=mode) as host:
        assert host.say("list_roots") == "anywhere"
