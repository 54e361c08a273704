"""The commands in docs/how-to/postgresql-hosting.md, run as they are written."""

import os
import re
import subprocess
from pathlib import Path

import psycopg
import pytest

from support.postgres_server import FOR_BRIEF_DATABASES, PostgresServer
from support.processes import COMMAND

pytestmark = pytest.mark.extended

PAGE = (Path(__file__).parents[4] / "docs/how-to/postgresql-hosting.md").read_text()
DUMP, RESTORE, COPY, UNGUARD = re.findall(r"(?s)```sh\n(.*?)```", PAGE.partition("## Dumping")[2])
CRM = """
CREATE TABLE t (id serial PRIMARY KEY, n int); INSERT INTO t (n) VALUES (0), (0);
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
"""
BUMP = "UPDATE t SET n = n + 1 WHERE id = 1"
N = "SELECT n FROM t WHERE id = 1"


@pytest.fixture(scope="module")
def elsewhere():
    server = PostgresServer(prefix="elsewhere", settings=FOR_BRIEF_DATABASES)
    yield server
    server.remove()


@pytest.fixture
def crm(world, database):
    db = database(CRM)
    world.restart("[resources.crm]\nrow_security_policies = true")
    world.admin.add_resource("crm", db.url)
    world.do(BUMP, resource="crm")
    world.do("DELETE FROM t WHERE id = 2", resource="crm")
    return db


@pytest.fixture
def follow(world, crm, tmp_path):
    def follow(commands, **urls):
        path = f"{crm.server.bin}:{Path(COMMAND).parent}:{os.environ['PATH']}"
        done = subprocess.run(
            ["bash", "-ec", commands.replace("safety_ledger_crm", crm.login)],
            env=world.environment("admin") | {"PATH": path, "URL": crm.url, **urls},
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr

    follow(DUMP)
    return follow


def test_a_restore_on_a_new_server_keeps_its_undo(world, crm, follow, database, elsewhere):
    moved = database(server=elsewhere)
    follow(RESTORE, NEW_URL=moved.url)
    world.do(BUMP, resource="crm")
    assert world.roll_back().status == "rolled_back"
    assert (moved.rows("TABLE t ORDER BY id"), crm.rows("TABLE t")) == ([(1, 0), (2, 0)], [(1, 1)])


@pytest.mark.parametrize("is_beside_it", [False, True])
def test_a_staging_copy_is_guarded_by_itself(world, crm, follow, database, elsewhere, is_beside_it):
    staging = database(server=crm.server if is_beside_it else elsewhere)
    copy = COPY.partition("\n")[2] if is_beside_it else COPY
    follow(copy, STAGING_URL=staging.url)
    world.do(BUMP, resource="staging", run="trial")
    assert (staging.one(N), crm.one(N)) == (2, 1)
    [(user, password)] = crm.rows("SELECT login, password FROM safety_ledger_guard.installation")
    with pytest.raises(psycopg.Error), staging.connect(user=user, password=password) as intruder:
        intruder.execute("TABLE t")

    staging.close()
    staging.drop()
    with psycopg.connect(staging.server.superuser_url(), autocommit=True) as server:
        server.execute(f"CREATE DATABASE {staging.name} OWNER {staging.name}")
    follow(f"{copy.strip()} --replace", STAGING_URL=staging.url)
    world.do(BUMP, resource="staging", run="again")
    assert (world.roll_back("again").status, staging.one(N)) == ("rolled_back", 1)

    follow(UNGUARD)
    assert "safety_ledger" not in staging.definition()
    assert (world.roll_back().status, crm.one(N), staging.one(N)) == ("rolled_back", 0, 1)
