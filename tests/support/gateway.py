"""A guarded PostgreSQL database behind a gateway in this process, shared by a module's tests."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import psycopg
import pytest

from safety_ledger.api.gateway.listener import Gateway, listen

from .live_database import LivePostgres
from .processes import eventually
from .world import ALL, World

SHOP = """
CREATE TABLE users (id serial PRIMARY KEY, name text UNIQUE, joined_at timestamptz DEFAULT now());
CREATE TABLE orders (
    id serial PRIMARY KEY, user_id int REFERENCES users DEFERRABLE INITIALLY DEFERRED, note text);
CREATE TABLE secrets (id int PRIMARY KEY, word text);
"""
ROWS = """
TRUNCATE users, orders, secrets RESTART IDENTITY;
INSERT INTO users (name, joined_at) VALUES ('a', '2020-01-01'), ('b', '2020-01-01');
INSERT INTO orders (user_id, note) VALUES (1, 'one'), (2, 'two'), (2, 'three');
INSERT INTO secrets VALUES (1, 'hunter2');
"""
CONSOLE = "http://ledger.invalid"

_NUMBERS = itertools.count()


class Gate:
    """For one test: fresh rows, and an agent at each of two stages, `agent` and `trusted`."""

    def __init__(self, world, db, port):
        self.world, self.db, self.port, self._number = world, db, port, next(_NUMBERS)
        self.run, self._cleanup = f"run-{self._number}", ExitStack()
        self._pool = self._cleanup.enter_context(ThreadPoolExecutor())
        db.write(ROWS)
        self.add("agent")
        self.add("trusted", stage="autonomous")

    def add(self, who, permissions=ALL, scope=None, **more):
        grant = {"resource": "shop", "permissions": permissions, "scope": scope}
        return self.world.principal(self.name(who), grants=[grant], **more)

    def name(self, who):
        return f"{who}{self._number}"

    def run_of(self, who):
        return f"{self.run}-{who}"

    def url(self, who="trusted", run=None):
        token = self.world.tokens[self.name(who)]
        return f"postgresql://{run or self.run_of(who)}:{token}@127.0.0.1:{self.port}/shop"

    def connect(self, who="trusted", run=None, **more):
        connection = psycopg.connect(self.url(who, run), **{"autocommit": True} | more)
        return self._cleanup.enter_context(closing(connection))

    def meanwhile(self, call, *arguments):
        """Returns a future."""
        return self._pool.submit(call, *arguments)

    def actions(self, who="trusted", **filters):
        return list(self.world.admin.actions(principal=self.name(who), **filters))

    def held(self, who="agent"):
        return eventually(lambda: self.actions(who, status="pending"))[-1]

    def close(self):
        self._cleanup.close()


@contextmanager
def relaying(world):
    """Yields the port."""
    listener = listen("127.0.0.1", 0)
    with Gateway(world.ledger, listener, CONSOLE).running():
        yield listener.getsockname()[1]


@contextmanager
def shop_behind_a_gateway(folder, server, settings="", schema="", url_options=""):
    """Yields what `Gate` takes. `schema` is added to the shop's."""
    db, world = LivePostgres(server), World(folder / "home", settings=settings)
    try:
        db.write(SHOP + schema)
        world.admin.add_resource("shop", db.url + url_options)
        with relaying(world) as port:
            yield world, db, port
    finally:
        world.close()
        db.close()
        db.drop()


@pytest.fixture(scope="module")
def gateway(request, tmp_path_factory, postgres):
    """A module can have `SETTINGS`, and a `SCHEMA` of its own beside the shop's."""
    own = (getattr(request.module, name, "") for name in ("SETTINGS", "SCHEMA"))
    with shop_behind_a_gateway(tmp_path_factory.mktemp("gateway"), postgres, *own) as parts:
        yield parts


@pytest.fixture
def gate(gateway):
    with closing(Gate(*gateway)) as gate:
        yield gate


def refusal(call, *arguments, **more):
    """The call must be refused. Returns the message and the hint, as one text."""
    with pytest.raises(psycopg.Error) as refused:
        call(*arguments, **more)
    assert refused.value.sqlstate == "42501", refused.value
    diag = refused.value.diag
    assert "othing was committed" in diag.message_primary
    return f"{diag.message_primary} {diag.message_hint or ''}"
