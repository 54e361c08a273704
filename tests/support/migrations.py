"""A guarded database whose schema an agent may change. The oracle is pg_dump, or `sqlite3`."""

import itertools
import re

from .live_database import LivePostgres
from .sqlite_oracle import SqliteFile
from .world import ALL

SHOP = """
CREATE TYPE mood AS ENUM ('fine', 'cross');
CREATE TABLE users (
    id serial PRIMARY KEY, name varchar(20) NOT NULL UNIQUE, fax text DEFAULT 'none', mood mood,
    kind varchar(8) NOT NULL DEFAULT 'new' CHECK (kind IN ('new', 'old')), tags text[],
    shout text GENERATED ALWAYS AS (upper(name)) STORED);
CREATE TABLE orders (
    id int GENERATED ALWAYS AS IDENTITY (START 10 INCREMENT 5) PRIMARY KEY,
    user_id int REFERENCES users DEFERRABLE INITIALLY DEFERRED, total numeric(10, 2), note json);
CREATE TABLE visits (page text, seconds int);
CREATE INDEX by_user ON orders (user_id) WHERE total > 0;
CREATE VIEW spenders AS
    SELECT name, sum(total) FROM users u JOIN orders ON user_id = u.id GROUP BY 1;
CREATE FUNCTION note_visit() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO visits VALUES ('order', NEW.id); RETURN NULL; END $$;
CREATE TRIGGER noted AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION note_visit();
COMMENT ON TABLE orders IS 'What''s bought'; COMMENT ON COLUMN users.fax IS 'Hardly used';
COMMENT ON INDEX by_user IS 'For the list';
GRANT SELECT, UPDATE (fax) ON users TO PUBLIC;
GRANT SELECT ON orders TO pg_monitor WITH GRANT OPTION;
CREATE POLICY own ON orders USING (user_id > 0);
INSERT INTO users (name, fax, mood, tags)
    VALUES ('a', '1 "2"', 'fine', '{x,"y z"}'), ('b', NULL, NULL, '{}'), ('c', '', 'cross', NULL);
INSERT INTO orders (user_id, total, note)
    VALUES (1, 1.25, '{"a":  1}'), (2, 7, NULL), (2, 0.5, 'null');
INSERT INTO visits VALUES ('home', 3), ('home', 3);
"""
MAY_MIGRATE = [*ALL, "schema"]
_TABLE = re.compile(r"(?ms)^(CREATE (?:UNLOGGED )?TABLE \S+ \(\n)(.*?)(\n\))")
_NUMBERS = itertools.count()


def state_of(db):
    """The schema and the rows, with each table's columns in any order."""

    def in_order(found):
        return (
            found[1] + "\n".join(sorted(it.rstrip(",") for it in found[2].split("\n"))) + found[3]
        )

    tables = db.rows(
        "SELECT oid::regclass::text FROM pg_class WHERE relkind = 'r' AND oid > 16383 "
        "AND relnamespace <> 'safety_ledger_guard'::regnamespace"
    )
    rows = {
        name: sorted(it for (it,) in db.rows(f"SELECT to_jsonb(t.*)::text FROM ONLY {name} t"))
        for (name,) in tables
    }
    return _TABLE.sub(in_order, db.definition()).split("\n"), rows


class Shop:
    def __init__(self, world, server, script=SHOP, load=LivePostgres.write):
        load(db := LivePostgres(server), script)
        self.guard(world, db)

    def guard(self, world, db):
        self.world, self.db, self.name = world, db, f"shop{next(_NUMBERS)}"
        world.admin.add_resource(self.name, self.db.url)
        self.agent = self.add("builder")

    def add(self, who, permissions=MAY_MIGRATE, scope=None, **more):
        grant = {"resource": self.name, "permissions": permissions, "scope": scope}
        return self.world.principal(f"{who}-{self.name}", grants=[grant], **more)

    def propose(self, script, run="run", agent=None):
        run_id = f"{run}-{self.name}"
        return (agent or self.agent).propose(
            self.name, "transaction", {"script": script}, run_id=run_id
        )

    def do(self, script, run="run"):
        action = self.propose(script, run)
        action = action if action.status == "executed" else self.world.approve(action)
        assert action.status == "executed", action.error
        return action

    def roll_back(self, run="run", **how):
        return self.world.roll_back(f"{run}-{self.name}", **how)

    def redo(self, run="run"):
        return self.world.reviewer.redo(f"{run}-{self.name}")

    def undone(self, run="run"):
        report = self.roll_back(run)
        assert (report.status, report.conflicts) == ("rolled_back", [])
        assert [it.verification for it in report.actions if not it.verified] == []
        return report

    def refused(self, run="run"):
        """A rollback must change nothing. Returns its first conflict's reason."""
        now, report = self.state(), self.roll_back(run)
        assert (report.status, self.state()) == ("conflict", now)
        return report.conflicts[0].reason

    def state(self):
        return state_of(self.db)

    def close(self):
        self.db.close()
        self.db.drop()


class SqliteShop(Shop):
    def __init__(self, world, script):
        self.guard(world, SqliteFile(world.home.parent / f"shop{next(_NUMBERS)}.db", script))

    def state(self):
        """A rename that is taken back leaves its names in quotes, so those do not count."""
        objects = self.db.rows(
            "SELECT type, name, sql FROM sqlite_master WHERE sql NOT NULL "
            "AND name NOT GLOB '_safety_ledger*' AND name NOT GLOB 'sqlite_*' ORDER BY 1, 2"
        )
        assert self.db.one("PRAGMA integrity_check") == "ok"
        counted = any("AUTOINCREMENT" in sql for *_, sql in objects)
        return (
            [(kind, name, re.sub(r'["`\[\]]', "", sql)) for kind, name, sql in objects],
            self.db.contents(),
            self.db.one("PRAGMA user_version"),
            sorted(self.db.rows("SELECT * FROM sqlite_sequence")) if counted else [],
        )


def changes(action):
    return sorted(str(it) for it in action.preview.schema_changes)
