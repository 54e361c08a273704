import pytest

SHOP = """
CREATE TABLE users (id {serial}, name text NOT NULL UNIQUE, order_count int NOT NULL DEFAULT 0);
CREATE TABLE orders (id {serial}, user_id int REFERENCES users, note text);
INSERT INTO users (name) VALUES ('a'), ('b'), ('c');
INSERT INTO orders (user_id, note) VALUES (1, 'one'), (2, 'two'), (2, 'three'), (3, 'four');
"""


@pytest.fixture
def shop(db, live):
    return live(SHOP.format(serial=db.serial))


@pytest.fixture
def propose(world):
    """Takes a script, or statements, each as text or as text with its parameters."""

    def propose(given, *, by=None, run="run"):
        if isinstance(given, str):
            params = {"script": given}
        else:
            pairs = [(it, None) if isinstance(it, str) else it for it in given]
            params = {"statements": [{"statement": sql, "parameters": it} for sql, it in pairs]}
        return (by or world.agent).propose("db", "transaction", params, run_id=run)

    return propose
