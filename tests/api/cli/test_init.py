import json
import os
import re

from safety_ledger.infrastructure.settings.file import Settings, read_settings, write_template
from support.processes import cli


def test_init_makes_a_home_that_works_and_will_not_make_a_second_admin(tmp_path):
    home = tmp_path / "default-home"
    done = cli("init")
    token = re.search(r"SAFETY_LEDGER_TOKEN=(\S+)", done.stdout)[1]
    boss = os.environ | {"SAFETY_LEDGER_TOKEN": token}

    assert str(home / "safety-ledger.toml") in done.stdout
    assert read_settings(home) == Settings()
    assert cli("token", "create", "coder", "--role", "agent", env=boss).returncode == 0
    assert f"home is {home}" in cli("doctor").stderr

    again = cli("init", "--admin", "other")
    assert (again.returncode, again.stdout) == (1, "")
    assert "token issue admin" in again.stderr


def test_init_keeps_a_settings_file_that_is_there(tmp_path):
    (home := tmp_path / "default-home").mkdir()
    (home / "safety-ledger.toml").write_text("[limits]\napproval_hours = 1\n")
    made = json.loads(cli("init", "--admin", "boss", "--json").stdout)
    assert (made["home"], made["admin"], made["token"][:3]) == (str(home), "boss", "sl_")
    assert read_settings(home).limits.approval_hours == 1


def test_an_agent_cannot_use_init_to_make_itself_an_admin():
    agent = cli("token", "create", "coder", "--role", "agent").stdout
    for env in (None, os.environ | {"SAFETY_LEDGER_TOKEN": agent}):
        refused = cli("init", env=env)
        assert (refused.returncode, refused.stdout) == (1, "")


def test_the_template_gives_the_defaults_and_its_examples_load(tmp_path):
    write_template(tmp_path)
    path = tmp_path / "safety-ledger.toml"
    defaults, examples = re.sub(r"(?m)^# (?=\[|\w+ = )", "", path.read_text()).split("examples")

    path.write_text(defaults)
    assert read_settings(tmp_path).model_dump() == Settings().model_dump()
    assert len(read_settings(tmp_path).model_fields_set) == 5
    path.write_text(f"#{examples}")
    assert read_settings(tmp_path).resources["shop"].secret_columns
