"""A PostgreSQL server of the tests' own, on a free loopback port, from the machine's binaries."""

import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psycopg

from .needs import need
from .processes import reserved_port

PASSWORD = "owner-s3cret"


def binaries(version=None):
    """The machine's own, or those of one major version, which POSTGRES_18_BIN or such can name."""
    folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda p: float(p.parent.name))
    if shutil.which("pg_config"):
        folders.append(Path(_output("pg_config", "--bindir")))
    if version and (named := os.environ.get(f"POSTGRES_{version}_BIN")):
        folders.append(Path(named).resolve())
    found = [folder for folder in folders if (folder / "initdb").exists()]
    if version:
        found = [it for it in found if f"(PostgreSQL) {version}." in _output(it / "initdb", "-V")]
    return need(found, f"PostgreSQL {version}" if version else "PostgreSQL")[-1]


def _output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


class PostgresServer:
    def __init__(self, *, durable=False, prefix="test", version=None):
        """Only a `durable` server waits for the disk when it commits, as a real one does."""
        self.bin, self._durable, self._held = binaries(version), durable, ExitStack()
        self.port = self._held.enter_context(reserved_port())
        self.folder = Path(tempfile.mkdtemp(prefix="safety-ledger-pg-"))
        self._prefix, self._numbers = prefix, itertools.count(1)
        self._user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        self._own(self.folder)
        options = "-D data -U postgres -A trust -E UTF8 --no-locale --no-sync"
        self._run("initdb", *options.split())
        (self.folder / "data" / "pg_hba.conf").write_text(
            "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        )
        self.start()

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c max_connections=300"
        options += f" -c fsync={'on' if self._durable else 'off'}"
        options += " -c password_encryption=scram-sha-256"
        self._run("pg_ctl", "-D", "data", "-l", "log", "-w", "-o", options, "start")

    def stop(self, mode="fast"):
        self._run("pg_ctl", "-D", "data", "-m", mode, "-w", "stop")

    def remove(self):
        if (self.folder / "data" / "postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self.folder)
        self._held.close()

    def superuser_url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def new_database(self, owner_options="CREATEROLE"):
        """The URL of an empty database, as an owner who is not a superuser."""
        name = f"{self._prefix}_{next(self._numbers)}"
        with psycopg.connect(self.superuser_url(), autocommit=True) as db:
            db.execute(f"CREATE ROLE {name} LOGIN {owner_options} PASSWORD '{PASSWORD}'")
            db.execute(f"CREATE DATABASE {name} OWNER {name}")
        return f"postgresql://{name}:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def move_database(self, name, folder):
        """Keep its tables in this new folder, and so on that folder's disk."""
        folder.mkdir(mode=0o700)
        self._own(folder)
        with psycopg.connect(self.superuser_url(), autocommit=True) as db:
            db.execute(f"CREATE TABLESPACE {name} OWNER {name} LOCATION '{folder}'")
            db.execute(f"ALTER DATABASE {name} SET TABLESPACE {name}")

    def _own(self, folder):
        if self._user:
            shutil.chown(folder, self._user)

    def _run(self, program, *arguments):
        subprocess.run(
            [self.bin / program, *arguments],
            cwd=self.folder,
            user=self._user,
            check=True,
            stdout=subprocess.DEVNULL,
        )
