import asyncio
import json
import re
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from mcp.types import ListToolsResult, Tool
from typer.testing import CliRunner

import support
from safety_ledger import InvalidSettings, LedgerError
from safety_ledger.api.cli.main import app
from safety_ledger.api.mcp.roots import Roots
from safety_ledger.api.mcp.wrapped import WrappedServer
from safety_ledger.infrastructure.settings.mcp import Wrapped
from support.mcp_host import field, over_stdio, text_of
from support.processes import eventually
from support.served import Scene

pytestmark = pytest.mark.extended

SERVER = Path(support.__file__).with_name("notes_server.py")
SETTINGS = """
[mcp.wrap.RESOURCE]
reads = ["list_*"]
errors_change_nothing = ["check_in"]
withhold = ["PRIVATE_*"]
wait_seconds = 0.2
inverses.add_note.tool = "remove_note"
inverses.add_note.arguments = { id = "{result.id}", why = "undo {text}" }
"""


def wrapping(scene, folder, settings=SETTINGS):
    (folder / "mcp.toml").write_text(settings.replace("RESOURCE", scene.tools))
    return [
        "--wrap",
        "--settings",
        folder / "mcp.toml",
        "--",
        sys.executable,
        SERVER,
        folder / "calls",
    ]


@contextmanager
def proxy(scene, folder, who="agent", settings=SETTINGS, mode="auto"):
    env = scene.environment(who) | {"NOTES_KEY": "theirs", "PRIVATE_KEY": "ours"}
    env["HEADER"] = f"Bearer {scene.token(who)}"
    with over_stdio(env, *wrapping(scene, folder, settings), mode=mode) as host:
        (folder / "calls").touch()
        host.scene = scene
        host.made = lambda: [json.loads(it) for it in (folder / "calls").read_text().splitlines()]
        yield host


@pytest.fixture(scope="module")
def shared(served, tmp_path_factory):
    folder = tmp_path_factory.mktemp("proxy")
    with proxy(Scene(*served, folder), folder) as host:
        yield host, folder / "calls"


@pytest.fixture
def host(shared):
    shared[1].write_text("")
    return shared[0]


def held(host, tool, **arguments):
    told = host.say(tool, **arguments)
    assert told.startswith("HELD"), told
    return host.scene.agent.action(field("action_id", told))


def outcome(host, tool, **arguments):
    """As a model that repeats its call for as long as it is held."""
    while text_of(result := host.call(tool, **arguments)).startswith(("HELD", "IN PROGRESS")):
        pass
    return result


def test_reads_resources_and_prompts_pass_through(host):
    before = host.scene.actions()
    notes = host.call("list_notes").structured_content["result"]
    assert host.ask("read_resource", "notes://count").contents[0].text == str(len(notes))
    assert [it.name for it in host.ask("list_prompts").prompts] == ["summary"]
    prompt = host.ask("get_prompt", "summary", {"style": "briefly"})
    assert prompt.messages[0].content.text == "Sum up the notes, briefly."
    assert host.client.instructions.startswith("Keeps notes.")
    assert host.scene.actions() == before


def test_the_wrapped_server_gets_its_own_keys_and_none_of_the_ledgers(host):
    variables = host.call("list_variables").structured_content
    assert variables["NOTES_KEY"] == "theirs"
    assert not [name for name in variables if name.startswith(("SAFETY_LEDGER", "PRIVATE"))]
    assert host.scene.token("agent") not in json.dumps(variables)


def test_a_call_runs_once_however_often_it_is_repeated_while_it_waits(host):
    action = held(host, "add_note", text="once")
    repeats = [host.begin("add_note", text="once") for _ in range(3)]
    assert {field("action_id", text_of(it.result())) for it in repeats} == {action.id}
    assert (host.made(), action.preview.reversibility) == ([], "compensable")
    host.scene.approve(action)
    eventually(lambda: host.scene.agent.action(action.id).status == "executed")
    result = host.call("add_note", text="once")
    assert (result.is_error, list(result.structured_content)) == (False, ["id"])
    assert host.made() == [["add_note", {"text": "once"}]]
    # The model has had its result, so the same call is now a new question.
    assert held(host, "add_note", text="once").id != action.id


def test_a_result_that_was_rolled_back_before_it_was_collected_is_not_handed_over(host):
    action = host.scene.approve(held(host, "add_note", text="regretted"))
    eventually(lambda: host.scene.agent.action(action.id).status == "executed")
    host.scene.world.roll_back(action.run_id, only=action.id)
    assert host.say("add_note", text="regretted").startswith("UNDONE")


def test_a_servers_own_hint_does_not_make_a_tool_a_read(host):
    tools = {tool.name: tool for tool in host.ask("list_tools").tools}
    assert tools["shred"].annotations.read_only_hint is False
    action = held(host, "shred")
    assert action.preview.reversibility == "irreversible"
    host.scene.world.reviewer.reject(action.id, "Keep them")
    for _ in range(2):
        told = host.say("shred")
        assert (field("action_id", told), told[:8]) == (action.id, "REJECTED")
    assert host.made() == []


def test_an_edited_call_runs_as_edited_and_the_model_is_told(host):
    action = held(host, "add_note", text="rude")
    host.scene.approve(host.scene.world.reviewer.edit(action.id, params={"text": "polite"}))
    assert "A person changed the arguments" in text_of(outcome(host, "add_note", text="rude"))
    assert host.made() == [["add_note", {"text": "polite"}]]


def test_nobody_is_asked_about_a_call_that_cannot_work(host):
    before = host.scene.actions()
    assert "'text' is a required property" in host.say("add_note")
    assert "There is no tool 'add'" in host.say("add")
    assert host.scene.actions() == before


def test_an_error_is_unknown_and_is_not_repeated_until_a_person_has_looked(host):
    action = host.scene.approve(held(host, "publish"))
    assert "The printer jammed" in text_of(outcome(host, "publish"))
    assert host.say("publish").startswith("UNKNOWN")
    assert len(host.made()) == 1
    host.scene.world.reviewer.settle(action.id, took_effect=False, message="Nothing printed")
    assert held(host, "publish").id != action.id


def test_an_error_is_a_failure_where_the_settings_say_that_it_changes_nothing(host):
    action = host.scene.approve(held(host, "check_in"))
    assert outcome(host, "check_in").is_error
    assert host.scene.agent.action(action.id).status == "failed"


def test_a_rollback_calls_the_inverse_and_never_with_a_part_missing(scene, tmp_path):
    patient = SETTINGS.replace("0.2", "200")
    with proxy(scene, tmp_path, "trusted", patient, mode="legacy") as host:
        for text in ("no id", "{result.id}", "last"):
            assert not host.call("add_note", text=text).is_error
        report = scene.world.roll_back(scene.actions()[0].run_id)
        assert host.call("list_notes").structured_content == {"result": ["no id"]}
    assert host.made()[3:] == [
        ["remove_note", {"id": 3, "why": "undo last"}],
        ["remove_note", {"id": 2, "why": "undo {result.id}"}],
    ]
    assert report.status == "partial"
    assert "needs {result.id}" in report.conflicts[0].reason


def test_a_new_proxy_takes_up_a_waiting_call_and_a_crash_is_unknown(scene, tmp_path):
    action = scene.approve(scene.agent.propose(scene.tools, "crash", run_id=f"{scene.tools}-old"))
    with proxy(scene, tmp_path) as host:
        later = held(host, "shred")
        told = text_of(outcome(host, "crash"))
        assert (field("action_id", told), told[:7]) == (action.id, "UNKNOWN")
        assert "has stopped answering" in host.say("crash")
        scene.approve(later)
        assert text_of(outcome(host, "shred")).startswith("FAILED")
    assert (host.made(), scene.statuses()) == ([["crash", {}]], ["unknown", "failed"])


def start(scene, arguments):
    return CliRunner().invoke(app, ["mcp", *map(str, arguments)], env=scene.environment())


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ("reads =", "read =", "read: no such setting"),
        ('"list_*"', '"*"', "`reads` must not match"),
        ("wrap.RESOURCE", "wrap.other", "has no table"),
        ('"remove_note"', '"drop_note"', "names 'drop_note'"),
        ("{result.id}", "{reslt.id}", "uses {reslt}"),
    ],
)
def test_wrong_settings_stop_the_start_and_name_the_cause(scene, tmp_path, right, wrong, cause):
    error = start(scene, wrapping(scene, tmp_path, SETTINGS.replace(right, wrong))).exception
    assert isinstance(error, InvalidSettings)
    assert cause in error.detail


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"id": "{result.ids[0]}"}, "{result.ids[0]} is not a placeholder"),
        ({"id": "{{result.id}}"}, "{{result.id}} is not a placeholder"),
        ({"id": 1, "WHY": "{text}"}, "has no argument 'WHY'"),
        ({"why": "{text}"}, "needs the argument 'id'"),
    ],
)
def test_an_inverse_that_could_not_work_is_refused(arguments, cause):
    async def list_tools(**_):
        schema = {"type": "object", "properties": {"text": {}, "id": {}, "why": {}}}
        tools = [Tool(name=it, input_schema=schema | {"required": ["id"]}) for it in ("do", "undo")]
        return ListToolsResult(tools=tools)

    def handlers():
        settings = Wrapped(inverses={"do": {"tool": "undo", "arguments": arguments}})
        server = WrappedServer(SimpleNamespace(list_tools=list_tools), "notes", settings, Roots())
        asyncio.run(server.handlers())

    with pytest.raises((InvalidSettings, ValueError), match=re.escape(cause)):
        handlers()


@pytest.mark.parametrize("command", [["no-such-program"], [sys.executable, "-c", "pass"]])
def test_a_command_that_is_no_server_is_named(scene, command):
    error = start(scene, ["--wrap", "--", *command]).exception
    assert isinstance(error, LedgerError)
    assert f"'{command[0]}' did not start" in error.detail


@pytest.mark.parametrize("arguments", [["--wrap"], ["--", "server"], ["--resource", "notes"]])
def test_half_a_command_is_a_wrong_call(scene, arguments):
    assert start(scene, arguments).exit_code == 2
