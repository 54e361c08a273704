import inspect
import subprocess
import sys
from typing import get_args

import safety_ledger
from safety_ledger.domain import errors

SERVER_SIDE = {
    *("apsw", "eventsourcing", "fastapi", "google", "imapclient", "jinja2", "langgraph", "mcp"),
    *("psycopg", "pydantic_settings", "starlette", "typer", "uvicorn"),
}


def loaded_by(code):
    script = f"{code}\nimport sys\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_the_public_names_load_no_server_code():
    loaded = loaded_by("from safety_ledger import *; Client('http://127.0.0.1', 'token')")
    assert "safety_ledger.api.client.toolbox" in loaded
    assert not loaded & SERVER_SIDE
    ours = {name.removeprefix("safety_ledger.") for name in loaded if "safety_ledger." in name}
    assert not [name for name in ours if name.startswith("infrastructure")]
    assert {name.split(".")[1] for name in ours if name.startswith("api.")} == {"client"}
    assert not ours & {
        "application.common.lookups",
        "application.ledger",
        "application.ports.store",
    }


def test_a_server_and_the_command_line_start_without_the_mcp_sdk():
    loaded = loaded_by(
        "import safety_ledger.api.cli.main\n"
        "from safety_ledger.api.server.app import create_app\n"
        "from safety_ledger.api.root import open_ledger\n"
        "create_app(open_ledger())"
    )
    assert "safety_ledger.api.mcp.over_http" in loaded
    assert not loaded & {"mcp", "mcp_types", "langgraph"}


def test_every_refusal_can_be_caught_by_a_public_name():
    kinds = [it for it in vars(errors).values() if isinstance(it, type) and hasattr(it, "code")]
    assert errors.Frozen in kinds
    for kind in kinds:
        assert getattr(safety_ledger, kind.__name__) is kind


def test_every_model_that_the_client_takes_or_gives_has_a_public_name():
    methods = inspect.getmembers(safety_ledger.Client, inspect.isfunction)
    hints = [it for name, f in methods if name[0] != "_" for it in f.__annotations__.values()]
    for hint in hints:
        hints += get_args(hint)
    models = {it for it in hints if isinstance(it, type) and hasattr(it, "model_fields")}
    assert safety_ledger.ReportCard in models
    assert {it for it in models if getattr(safety_ledger, it.__name__, None) is not it} == set()


def test_a_name_that_is_not_public_is_missing():
    assert not hasattr(safety_ledger, "Connection")


def test_a_program_that_freezes_time_can_use_the_client(scene):
    script = f"""
import safety_ledger
from freezegun import freeze_time
with freeze_time("2030-01-01"):  # It reads every name that each module lists.
    pass
client = safety_ledger.Client()
with freeze_time("2030-01-01"):
    print(client.propose({scene.db!r}, "delete", dict(table="notes", ids=[3])).status)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], env=scene.environment())
    assert printed == b"pending\n"
