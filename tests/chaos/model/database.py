"""A guarded database, and statements that do something more each time that they run."""

from collections import Counter
from itertools import count

from .tables import Tables
from .task import Task, difference

SHARERS = 3
"""How many tasks add to one account. They race, and stand in the way of each other's undo."""

_GENERATED_KEY = {
    "postgres": "bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
    "sqlite": "INTEGER PRIMARY KEY AUTOINCREMENT",
}
_SCRIPT = """
CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance INTEGER NOT NULL);
CREATE TABLE entries (id {key}, task TEXT NOT NULL);
CREATE TABLE parcels (id INTEGER PRIMARY KEY, bin INTEGER NOT NULL);
CREATE TABLE labels (id INTEGER PRIMARY KEY REFERENCES parcels ON DELETE CASCADE, words TEXT);
CREATE INDEX parcels_by_bin ON parcels (bin);
WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 2 * {stock} - 1)
INSERT INTO parcels SELECT i, i / 2 FROM n;
INSERT INTO labels SELECT id, 'label ' || id FROM parcels;
INSERT INTO accounts SELECT id, 1000 FROM parcels WHERE id < {stock};
"""
_COLUMNS = {
    "accounts": ("id", "balance"),
    "entries": ("task",),
    "parcels": ("id", "bin"),
    "labels": ("id", "words"),
}


class Database:
    def __init__(self, name, oracle, stock, tables):
        """`name` is the engine's. `stock` is how many tasks of each kind it has rows for."""
        self.name, self.oracle, self._stock = name, oracle, stock
        self._adds, self._entries, self._bins = count(), count(), count()
        oracle.write(_SCRIPT.format(key=_GENERATED_KEY[name], stock=stock))
        self.tables, self._numbers = Tables(name, oracle, tables), count()

    def new_task(self, chance):
        return chance.choice((self._add, self._enter, self._ship))() or self._enter()

    def addition(self, account, amount):
        statement = f"UPDATE accounts SET balance = balance + {amount} WHERE id = {account}"
        change = self.facts("accounts", {"id": account, "balance": amount})
        return self._task(f"add-{next(self._numbers)}", statement, change)

    def transaction(self, chance, account=None):
        """It adds, enters and ships, and takes one more statement back."""
        account = chance.randrange(self._stock) if account is None else account
        tasks = [it for it in (self.addition(account, 1_000), self._enter(), self._ship()) if it]
        statements, change = [it.params["statement"] for it in tasks], Counter()
        statements[1:1] = "SAVEPOINT s", "INSERT INTO entries (task) VALUES ('no')", "ROLLBACK TO s"
        for task in tasks:
            change.update(task.change)
        name, script = f"{self.name}-transaction-{next(self._numbers)}", ";\n".join(statements)
        return Task(name, self.name, "transaction", {"script": script}, change)

    def rivals(self, chance):
        """A transaction, and a task that then stands in the way of undoing one of its rows."""
        account = chance.randrange(self._stock)
        return self.transaction(chance, account), self.addition(account, 10_000)

    def keys(self):
        return dict(self.oracle.rows("SELECT task, id FROM entries"))

    def state(self):
        state = self.tables.state()
        for table, columns in _COLUMNS.items():
            for row in self.oracle.rows(f"SELECT {', '.join(columns)} FROM {table}"):
                state.update(self.facts(table, dict(zip(columns, row, strict=True))))
        return state

    def dump(self):
        rows = {(it, *row): 1 for it, rows in self.oracle.dump().items() for row in rows.items()}
        return rows | self.tables.definitions()

    def facts(self, table, row):
        if table == "accounts":
            return Counter({(table, str(row["id"])): int(row["balance"])})
        return Counter([(table, *(str(row[column]) for column in _COLUMNS[table]))])

    def _add(self):
        """Each sharer's amount is a digit of its own, so the sum shows how often each ran."""
        account, digit = divmod(next(self._adds), SHARERS)
        return self.addition(account, 10**digit) if account < self._stock else None

    def _enter(self):
        name = f"enter-{next(self._entries)}"
        statement = f"INSERT INTO entries (task) VALUES ('{name}')"
        return self._task(name, statement, self.facts("entries", {"task": name}))

    def _ship(self):
        """A bin holds two parcels, so a repeat would take the other."""
        if (bin := next(self._bins)) >= self._stock:
            return None
        statement = (
            f"DELETE FROM parcels WHERE id = (SELECT min(id) FROM parcels WHERE bin = {bin})"
        )
        row = {"id": 2 * bin, "bin": bin, "words": f"label {2 * bin}"}
        gone = self.facts("parcels", row) + self.facts("labels", row)
        return self._task(f"ship-{bin}", statement, difference(Counter(), gone))

    def _task(self, name, statement, change):
        return Task(f"{self.name}-{name}", self.name, "sql", {"statement": statement}, change)
