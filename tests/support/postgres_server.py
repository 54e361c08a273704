"""A PostgreSQL server of the tests' own, on a free loopback port, from the machine's binaries."""

import hashlib
import hmac
import itertools
import os
import shutil
import subprocess
import tempfile
from base64 import b64encode
from contextlib import ExitStack
from pathlib import Path

import psycopg

from .needs import need
from .processes import reserved_port

PASSWORD = "owner-s3cret"
FOR_BRIEF_DATABASES = (
    "autovacuum=off",
    "bgwriter_lru_maxpages=0",
    "full_page_writes=off",
    "max_wal_senders=0",
    "wal_level=minimal",
)
"""Without the upkeep that only pays in a database that lasts, or on a server that may crash."""


def binaries(version=None):
    """Those of one major version, which POSTGRES_18_BIN or such can name.

    By default, that is POSTGRES_VERSION, or else the machine's own.
    """
    version = version or os.environ.get("POSTGRES_VERSION")
    folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda p: float(p.parent.name))
    if shutil.which("pg_config"):
        folders.append(Path(_output("pg_config", "--bindir")))
    if version and (named := os.environ.get(f"POSTGRES_{version}_BIN")):
        folders.append(Path(named).resolve())
    found = [folder for folder in folders if (folder / "initdb").exists()]
    if version:
        found = [it for it in found if f"(PostgreSQL) {version}." in _output(it / "initdb", "-V")]
    return need(found, f"PostgreSQL {version}" if version else "PostgreSQL")[-1]


def database_for(request):
    """The URL of an empty database on the shared server, dropped when this fixture ends."""
    server = request.getfixturevalue("postgres")
    url = server.new_database()
    request.addfinalizer(lambda: server.drop_database(url.rpartition("/")[2]))
    return url


def _output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def _verifier(password):
    """For SCRAM, as in RFC 5803. Given the password itself, each login would take 4,096 rounds."""
    salt = b"for the tests"
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, iterations=1)
    client, server = (hmac.digest(salted, it, "sha256") for it in (b"Client Key", b"Server Key"))
    parts = salt, hashlib.sha256(client).digest(), server
    return "SCRAM-SHA-256$1:{}${}:{}".format(*(b64encode(it).decode() for it in parts))


class PostgresServer:
    def __init__(self, *, durable=False, prefix="test", version=None, settings=()):
        """Only a `durable` server waits for the disk when it commits, as a real one does."""
        self.bin, self._durable, self._held = binaries(version), durable, ExitStack()
        self.port = self._held.enter_context(reserved_port())
        self.folder = Path(tempfile.mkdtemp(prefix="safety-ledger-pg-"))
        self._prefix, self._numbers = prefix, itertools.count(1)
        self._settings, self._superuser = settings, None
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
        options += "".join(f" -c {setting}" for setting in self._settings)
        self._run("pg_ctl", "-D", "data", "-l", "log", "-w", "-o", options, "start")

    def stop(self, mode="fast"):
        if self._superuser:
            self._superuser.close()
        self._run("pg_ctl", "-D", "data", "-m", mode, "-w", "stop")

    def remove(self):
        if (self.folder / "data" / "postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self.folder)
        self._held.close()

    def use_tls(self, certificate, key):
        for source, name in ((certificate, "server.crt"), (key, "server.key")):
            self._own(copy := Path(shutil.copy(source, self.folder / "data" / name)))
            copy.chmod(0o600)
        self._settings = (*self._settings, "ssl=on")
        self.stop()
        self.start()

    def superuser_url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def new_database(self, owner_options="CREATEROLE"):
        """The URL of an empty database, as an owner who is not a superuser."""
        name = f"{self._prefix}_{next(self._numbers)}"
        db = self._as_superuser()
        quickly = "STRATEGY FILE_COPY" if db.info.server_version >= 15_00_00 else ""
        db.execute(f"CREATE ROLE {name} LOGIN {owner_options} PASSWORD '{_verifier(PASSWORD)}'")
        db.execute(f"CREATE DATABASE {name} OWNER {name} {quickly}")
        return f"postgresql://{name}:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def drop_database(self, name):
        self._as_superuser().execute(f"DROP DATABASE {name} WITH (FORCE)")

    def move_database(self, name, folder):
        """Keep its tables in this new folder, and so on that folder's disk."""
        folder.mkdir(mode=0o700)
        self._own(folder)
        with psycopg.connect(self.superuser_url(), autocommit=True) as db:
            db.execute(f"CREATE TABLESPACE {name} OWNER {name} LOCATION '{folder}'")
            db.execute(f"ALTER DATABASE {name} SET TABLESPACE {name}")

    def _as_superuser(self):
        if self._superuser is None or self._superuser.closed:
            self._superuser = psycopg.connect(self.superuser_url(), autocommit=True)
        return self._superuser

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
