"""Agent definitions and plan files, as people save them."""

import codecs

import pytest

from safety_ledger.domain.errors import InvalidRequest
from safety_ledger.infrastructure.makers.plan_file import read_plan
from safety_ledger.infrastructure.makers.team_files import TeamFolders, files_in, team_from

BOSS = """\
---
name: boss
description: Runs the café
tier: controller
domain: data
specialization: clean-up
delegates_to:
  - data:helper
reports_to: []
model: inherit
tools: [describe]
---
Coordinate.
"""
HELPER = """\
---
name: helper
description: Helps
tier: execution
domain: data
specialization: impact
delegates_to: []
reports_to: [data:boss]
model: inherit
tools: [describe, stale]
color: red
---
Help.

---
More.
"""
PLAN = """\
objective: Tidy the café
resource: db
steps:
  - id: a
    operation: update
    params: {table: t, ids: [1], set: {country: DE}}
"""
MANY = [f"set.c{n}" for n in range(101)]
MANY_EDGES = f"""\
  - {{id: c, kind: control, prompt: p, edges: {{to: b, params: {MANY}}}}}
  - {{id: b, operation: update}}
"""

SAVED = {
    "byte order mark": lambda text: codecs.BOM_UTF8 + text.encode(),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "blank lines around": lambda text: f"\n\n{text}\n\n".encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "spaces after dashes": lambda text: text.replace("---\n", "---  \n", 2).encode(),
    "tools on a line": lambda text: text.replace("[describe, stale]", "describe, stale").encode(),
    "no-break spaces": lambda text: text.replace("  ", "\xa0 ").replace(": ", ":\xa0", 4).encode(),
    "empty fields": lambda text: text.replace(": []", ":").encode(),
}


def load(boss=BOSS, helper=HELPER):
    return team_from("t", {"boss.md": boss, "helper.md": helper})


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_file_reads_the_same_however_it_is_saved(tmp_path, save):
    for name, text in (("boss.md", BOSS), ("helper.md", HELPER), ("plan.yaml", PLAN)):
        (tmp_path / name).write_bytes(save(text))
    (tmp_path / "README.md").write_text("About this team.")
    (tmp_path / "._boss.md").write_bytes(b"\0\xff")
    assert team_from("t", files_in(tmp_path)) == load()
    assert read_plan(tmp_path / "plan.yaml").objective == "Tidy the café"


def test_a_definition_is_read_whole():
    text = HELPER.replace("Helps", "Use when: it is #1").replace("red", "#ff0000")
    helper = load(helper=text).members[1]
    assert (helper.description, helper.color) == ("Use when: it is #1", "#ff0000")
    assert (helper.tools, helper.instructions) == (("describe", "stale"), "Help.\n\n---\nMore.")


def test_what_we_do_not_have_loads_with_a_warning():
    team = load(BOSS.replace("inherit", "opus\nmood: fine").replace("[describe]", "Task, describe"))
    assert [warning.split(",")[0] for warning in team.warnings] == [
        "boss.md: mood: there is no such field.",
        "boss.md: model: there is no model 'opus'",
        "boss.md: tools: there is no tool 'Task'",
    ]
    assert team.controller(None).own_model is None


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("tier: controller", "tier: chief", "boss.md: tier: Input should be"),
        ("name: boss\n", "", "boss.md: name: Field required"),
        ("data:helper", "helper", "boss.md: delegates_to: write 'helper' as domain:name"),
        ("data:helper", "data:nobody", "boss.md: delegates_to: no file defines 'data:nobody'"),
        ("data:helper", "data:boss", "boss.md: delegates_to: 'data:boss' is a controller"),
        ("  - data:helper\n", "", "boss.md: delegates_to: a controller needs"),
        ("tier: controller", "tier: execution", "boss.md: delegates_to: only a controller"),
        ("name: boss", "name: helper", "helper.md: name: 'data:helper' is also defined in boss.md"),
        ("domain: data", "domain: data\ndomain: x", "boss.md: line 6: 'domain' is given twice"),
        ("  - data", "\t- data", "boss.md: line 8: .* Indent with spaces"),
        ("---\nname", "name", "boss.md: it must start with front matter"),
    ],
)
def test_a_fault_names_the_file_and_the_field(old, new, words):
    with pytest.raises(InvalidRequest, match=words):
        load(BOSS.replace(old, new))


def test_the_shipped_team_is_clean_and_a_broken_one_is_listed_with_its_fault(world):
    (world.home / "teams/mine").mkdir(parents=True)
    (world.home / "teams/mine/boss.md").write_text(BOSS)
    shipped, mine = world.agent.teams()
    assert (shipped.name, len(shipped.members), shipped.warnings) == ("data-cleanup", 6, [])
    assert "no file defines 'data:helper'" in mine.error
    (world.home / "teams/mine/helper.md").write_text(HELPER)
    assert TeamFolders(world.home / "teams").named("mine").members == load().members


def test_a_plan_can_come_with_its_code_fence(tmp_path):
    (tmp_path / "plan.yaml").write_text(f"```yaml\n{PLAN}```\n")
    assert read_plan(tmp_path / "plan.yaml").steps[0].id == "a"


def test_values_in_a_plan_stay_what_they_look_like(tmp_path):
    values = "a: NO, b: 007, c: 12:30, d: 2024-01-31, on: 1e3, 5: true, e: null, f: -1.5"
    (tmp_path / "plan.yaml").write_text(PLAN.replace("country: DE", values))
    assert read_plan(tmp_path / "plan.yaml").steps[0].params["set"] == {
        "a": "NO", "b": "007", "c": "12:30", "d": "2024-01-31", "on": "1e3", "5": True,
        "e": None, "f": -1.5,
    }  # fmt: skip


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "steps: a plan is a mapping"),
        (PLAN.replace("operation", "operaton"), "steps.0.operaton: no such field"),
        (PLAN.replace("    operation: update\n", ""), "steps.0: .* needs 'operation'"),
        (PLAN.replace("objective", "goal"), "goal: no such field"),
        (PLAN.replace("DE}}", "DE}"), "line 7"),
        (PLAN.replace("DE", "!!python/name:os.getcwd ''"), "line 6"),
        (PLAN.replace("DE", "!!bool maybe"), "it has a value that does not fit its tag"),
        (PLAN.replace("DE", "D\x1bE"), r"line 6: it has the control character U\+001B"),
        (PLAN + MANY_EDGES, "Edges override more than 100 parameters of 'b'"),
        (PLAN.replace("DE", "&loop [*loop]"), "it stands for more than"),
        (f"{PLAN}---\n{PLAN}", "it holds several YAML documents"),
        (PLAN.replace("db", "hr"), "resource: it names 'hr', and not 'db'"),
    ],
    ids=range(12),
)
def test_a_fault_in_a_plan_names_the_file_and_the_place(tmp_path, text, words):
    (tmp_path / "plan.yaml").write_text(text)
    with pytest.raises(InvalidRequest, match=rf"plan\.yaml: {words}"):
        read_plan(tmp_path / "plan.yaml", "db")
