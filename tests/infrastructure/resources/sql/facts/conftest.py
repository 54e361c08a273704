import pytest

from support.databases import ENGINES, Database, day

CRM = """
CREATE TABLE contacts (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, email TEXT, status TEXT NOT NULL,
    created_at TIMESTAMP NOT NULL, archived_at TIMESTAMP
);
CREATE TABLE deals (
    id INTEGER PRIMARY KEY, contact_id INTEGER REFERENCES contacts ON DELETE {on_delete},
    amount INTEGER, created_at TIMESTAMP
);
CREATE TABLE notes (
    id INTEGER PRIMARY KEY, contact_id INTEGER NOT NULL REFERENCES contacts ON DELETE CASCADE,
    body TEXT, created_at TIMESTAMP
);
CREATE TABLE tasks (
    id INTEGER PRIMARY KEY, contact_id INTEGER NOT NULL REFERENCES contacts ON DELETE CASCADE,
    created_at TIMESTAMP, due_at TIMESTAMP
);
"""


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.param


@pytest.fixture
def database(engine, request, world):
    def database(script):
        made = Database.fresh(engine, request, script)
        world.admin.add_resource("db", made.url)
        return made

    return database


@pytest.fixture
def crm(database):
    """Contacts 1 to 50 are cold and 51 to 60 active. The arguments say which have what."""

    def crm(deals=range(1, 6), notes=range(6, 16), tasks=(16, 17), age=3, on_delete="SET NULL"):
        rows = [
            f"contacts VALUES ({n}, 'Company {n}', 'c{n}@example.com', "
            f"'{'cold' if n <= 50 else 'active'}', {day(-400)}, NULL)"
            for n in range(1, 61)
        ]
        rows += [f"deals VALUES ({at}, {n}, 900, {day(-2)})" for at, n in enumerate([*deals, 51])]
        rows += [
            f"notes VALUES ({at}, {n}, 'Asked for a quote', {day(-age)})"
            for at, n in enumerate([*notes, *notes[:2], 52])
        ]
        rows += [f"tasks VALUES ({n}, {n}, {day(-1)}, {day(7)})" for n in tasks]
        inserts = ";".join(f"INSERT INTO {row}" for row in rows)
        return database(CRM.format(on_delete=on_delete) + inserts)

    return crm
