import gc
import os

import freezegun
import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("support")
pytest_plugins = ["support.seeds"]

from support.certificates import write_certificate  # noqa: E402
from support.dovecot import Dovecot  # noqa: E402
from support.postgres_server import FOR_BRIEF_DATABASES, PostgresServer, database_for  # noqa: E402
from support.sqlite_oracle import SqliteFile  # noqa: E402
from support.world import World  # noqa: E402

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Each freeze searches every module for clocks. These are large, and tell the ledger no time.
freezegun.configure(
    extend_ignore_list=[
        *("google", "hypothesis", "langchain", "langgraph", "langsmith", "mcp", "playwright"),
        *("pygments", "rich", "schemathesis"),
    ]
)

SHOP = """
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL, email TEXT UNIQUE, n INT);
CREATE TABLE orders (
    id INTEGER PRIMARY KEY, customer_id INT REFERENCES customers ON DELETE CASCADE, total REAL
);
CREATE TABLE other (id INTEGER PRIMARY KEY, note TEXT);
INSERT INTO customers VALUES (1, 'one', '1@example.com', 0), (2, 'two', '2@example.com', 0),
    (3, 'three', NULL, 0);
INSERT INTO orders VALUES (10, 1, 9.5), (11, 1, 20.0), (12, 2, 1.0);
"""


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Everything that is imported now lives on, so the collector need never walk it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


def pytest_itemcollected(item):
    """Marks what `make test-postgres-versions` runs again."""
    given = item.callspec.params.values() if hasattr(item, "callspec") else ()
    engines = {it for it in given if it in ("sqlite", "postgresql")}
    has_a_server = "postgres" in item.fixturenames or hasattr(item.module, "PostgresServer")
    if "postgresql" in engines or (has_a_server and not engines):
        item.add_marker("postgres")


@pytest.fixture(scope="session", autouse=True)
def _one_trusted_certificate(tmp_path_factory):
    """No test needs the system's authorities, and each new HTTP client would parse them all."""
    folder = tmp_path_factory.mktemp("trust")
    write_certificate("Signs nothing", folder / "certificate.pem", folder / "key.pem")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(folder / "certificate.pem"))
        yield


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    """No test sees the developer's ledger or model key."""
    for name in list(os.environ):
        if name.startswith(("SAFETY_LEDGER_", "GEMINI_", "GOOGLE_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("SAFETY_LEDGER_HOME", str(tmp_path / "default-home"))


@pytest.fixture(scope="session")
def postgres():
    """Shared, so a test that stops a server starts one of its own."""
    server = PostgresServer(settings=FOR_BRIEF_DATABASES)
    yield server
    server.remove()


@pytest.fixture(scope="module")
def dovecot():
    server = Dovecot()
    yield server
    server.remove()


@pytest.fixture(params=["sqlite", "postgresql"])
def each_store(request):
    """A module runs on both engines by returning this from its own `store_url`."""
    return None if request.param == "sqlite" else database_for(request)


@pytest.fixture
def store_url():
    """Where the ledger is kept. None is SQLite, in the home."""


@pytest.fixture
def world(tmp_path, store_url):
    world = World(tmp_path / "home", store_url)
    yield world
    world.close()


@pytest.fixture
def guard(world, tmp_path):
    """Makes a SQLite file from a script, and adds it as a resource."""

    def guard(script, name="db"):
        file = SqliteFile(tmp_path / f"{name}.db", script)
        world.admin.add_resource(name, file.url)
        return file

    return guard


@pytest.fixture
def shop(guard):
    return guard(SHOP)
