import pytest

from support.migrations import SqliteShop

SHOP = """
CREATE TABLE users (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, fax TEXT DEFAULT 'none',
    photo BLOB, shout TEXT AS (upper(name)));
CREATE TABLE orders (
    id INTEGER PRIMARY KEY, user_id INT REFERENCES users ON DELETE CASCADE, total REAL, note,
    CONSTRAINT positive CHECK (total > 0));
CREATE TABLE visits (page TEXT, seconds INT);
CREATE TABLE "odd ""one"" here" (a TEXT, [b c] INT, v, PRIMARY KEY (a, [b c])) WITHOUT ROWID;
CREATE INDEX by_user ON orders (user_id) WHERE total > 0;
CREATE VIEW spenders AS
    SELECT name, sum(total) FROM users u JOIN orders ON user_id = u.id GROUP BY 1;
INSERT INTO users (name, fax, photo)
    VALUES ('a', '1 "2"', x'00ff'), ('b', NULL, NULL), ('c', '', x''), ('gone', NULL, NULL);
DELETE FROM users WHERE name = 'gone';
INSERT INTO orders VALUES (10, 1, 1.25, 1), (11, 2, 7, '1'), (12, 2, 0.5, 1.0);
INSERT INTO visits VALUES ('home', 3), ('home', 3), ('away', NULL);
INSERT INTO "odd ""one"" here" VALUES ('x', 1, 9e999), ('x', 2, NULL);
"""


@pytest.fixture
def shop(world):
    return SqliteShop(world, SHOP)


@pytest.fixture
def rebuild():
    """The script that SQLite's own documentation gives, for the table `orders`."""

    def rebuild(columns, selected="*", where=""):
        return f"""
        PRAGMA foreign_keys = OFF;
        BEGIN;
        CREATE TABLE new_orders (id INTEGER PRIMARY KEY,
            user_id INT REFERENCES users ON DELETE CASCADE, {columns},
            CONSTRAINT positive CHECK (total > 0));
        INSERT INTO new_orders SELECT {selected} FROM orders {where};
        DROP VIEW spenders;
        DROP TABLE orders;
        ALTER TABLE new_orders RENAME TO orders;
        CREATE INDEX by_user ON orders (user_id) WHERE total > 0;
        CREATE VIEW spenders AS
            SELECT name, sum(total) FROM users u JOIN orders ON user_id = u.id GROUP BY 1;
        PRAGMA foreign_key_check;
        COMMIT;
        PRAGMA foreign_keys = ON;
        """

    return rebuild
