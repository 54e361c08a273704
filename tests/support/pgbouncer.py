"""A PgBouncer in transaction mode, on a free loopback port, before the tests' PostgreSQL."""

import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import psycopg
import pytest

from .needs import need
from .processes import eventually, reserved_port

TENANT = ".abcdefghijklmnopqrst"
_SETTINGS = """
[databases]
* = host=127.0.0.1 port={server.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
logfile = log
auth_type = scram-sha-256
auth_file = users
auth_query = SELECT usename, passwd FROM pg_shadow WHERE usename || '{tenant}' = $1
pool_mode = transaction
server_round_robin = 1
server_login_retry = 0
"""


class PgBouncer:
    def __init__(self, server, tenant="", users=None, **settings):
        """With a `tenant`, each user name must end in it, as at Supabase.

        With `users`, it knows those passwords alone, and does not ask the server for any.
        """
        settings |= {} if users else {"auth_user": "postgres"}
        program = need(shutil.which("pgbouncer", path=f"{os.defpath}:/usr/sbin"), "PgBouncer")
        self._held, self._server, self._tenant = ExitStack(), server, tenant
        self.port = self._held.enter_context(reserved_port())
        self.folder = Path(self._held.enter_context(tempfile.TemporaryDirectory()))
        lines = [_SETTINGS.format(server=server, port=self.port, tenant=tenant)]
        lines += [f"{name} = {value}\n" for name, value in settings.items()]
        (self.folder / "pgbouncer.ini").write_text("".join(lines))
        known = users or {"postgres": "trusted"}
        (self.folder / "users").write_text("".join(f'"{it}" "{known[it]}"\n' for it in known))
        user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        if user:
            shutil.chown(self.folder, user)
        self._process = subprocess.Popen(
            [program, "-q", "pgbouncer.ini"], cwd=self.folder, user=user
        )
        self._held.callback(self._process.wait)
        self._held.callback(self._process.kill)
        log = self.folder / "log"
        eventually(lambda: log.exists() and "process up" in log.read_text(), 20)

    def url_for(self, db):
        at_pooler = db.url.replace(f":{self._server.port}/", f":{self.port}/")
        return at_pooler.replace(f"//{db.name}:", f"//{db.name}{self._tenant}:")

    def open_sessions(self, db, count=3):
        """For the owner and the agents' login, so that no two transactions in a row share one."""
        [(login, password)] = db.rows(
            "SELECT login, password FROM safety_ledger_guard.installation"
        )
        with ExitStack() as stack:
            for who in [{}, {"user": login + self._tenant, "password": password}] * count:
                stack.enter_context(psycopg.connect(self.url_for(db), **who)).execute("SELECT")

    def close(self):
        self._held.close()


@pytest.fixture(scope="module")
def pooler(postgres):
    with closing(PgBouncer(postgres)) as pooler:
        yield pooler
