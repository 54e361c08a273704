"""Reads, writes and compares PostgreSQL databases with plain SQL, and so judges undo."""

import re
import subprocess
from collections import Counter

import psycopg
from psycopg import sql

_TABLES = """
SELECT n.nspname, c.relname, c.relkind, ARRAY(
    SELECT a.attname::text FROM pg_index i JOIN pg_attribute a
        ON a.attrelid = i.indrelid AND a.attnum = ANY (i.indkey)
    WHERE i.indrelid = c.oid AND i.indisprimary
)
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND n.nspname !~ '^pg_'
    AND n.nspname NOT IN ('information_schema', 'safety_ledger_guard')
"""


class PostgresDatabase:
    """A new database on the tests' server, whose owner is not a superuser."""

    def __init__(self, server, script="", owner_options="CREATEROLE"):
        self.server, self.url = server, server.new_database(owner_options)
        self.name = self.url.rpartition("/")[2]
        self.login = f"safety_ledger_{self.name}"
        self._db = None
        if script:
            self.write(script)

    def connect(self, **options):
        return psycopg.connect(self.url, **{"autocommit": True} | options)

    def write(self, script):
        """As someone who does not go through the ledger."""
        self._own().execute(script)

    def as_superuser(self, script):
        with psycopg.connect(self.server.superuser_url(self.name), autocommit=True) as db:
            cursor = db.execute(script)
            return cursor.fetchall() if cursor.description else None

    def psql(self, script, url=None):
        command = [self.server.bin / "psql", "-qX", "-v", "ON_ERROR_STOP=1", url or self.url]
        subprocess.run(command, input=script.encode(), check=True, stdout=subprocess.DEVNULL)

    def load_dump(self, text):
        """Without the lines that make a database, or give its objects to someone else."""
        foreign = r"ALTER .* OWNER TO .*|(DROP|CREATE) DATABASE .*|\\c .*"
        self.psql(re.sub(rf"(?m)^({foreign})$", "", text))

    def definition(self):
        """The schema as pg_dump writes it: triggers' states, constraints and privileges too."""
        command = [self.server.bin / "pg_dump", "-s", self.server.superuser_url(self.name)]
        dumped = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        return re.sub(r"(?m)^\\(un)?restrict .*$", "", dumped)

    def rows(self, query):
        return self._own().execute(query).fetchall()

    def one(self, query):
        [(value,)] = self.rows(query)
        return value

    def dump(self):
        """For each table, a row's text by its key. Without a key, twins are numbered."""
        db, found = self._own(), {}
        with db.transaction():
            db.execute(
                "SET LOCAL TimeZone = 'Asia/Tokyo'; SET LOCAL extra_float_digits = 3; "
                "SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = iso_8601"
            )
            for schema, name, kind, key in db.execute(_TABLES).fetchall():
                query = sql.SQL("SELECT ROW({})::text, (t.*)::text FROM {} {} t").format(
                    sql.SQL(", ").join(map(sql.Identifier, key)) if key else sql.SQL("t.*"),
                    sql.SQL("ONLY" if kind == "r" else ""),
                    sql.Identifier(schema, name),
                )
                rows, seen = {}, Counter()
                for identity, row in db.execute(query):
                    seen[identity] += 1
                    rows[identity, seen[identity]] = row
                found[name if schema == "public" else f"{schema}.{name}"] = rows
        return found

    def close(self):
        if self._db:
            self._db.close()

    def drop(self):
        """Files that have not reached the disk yet are much quicker to remove."""
        self.server.drop_database(self.name)

    def _own(self):
        if self._db is None or self._db.closed:
            self._db = self.connect(prepare_threshold=None)
        return self._db
