"""The tables of a guarded database that schema changes make, alter and drop. Each has one task."""

from collections import Counter
from itertools import count

from .task import Task, difference

_COLUMNS = {
    "postgres": """
        SELECT table_name, column_name, concat_ws(' ', data_type, is_nullable, column_default)
        FROM information_schema.columns WHERE table_name LIKE 'spare%' AND table_schema = 'public'
    """,
    "sqlite": """
        SELECT t.name, c.name, c.type || c."notnull" || c.pk || coalesce(c.dflt_value, '')
        FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.name LIKE 'spare%'
    """,
}


class Tables:
    def __init__(self, engine, oracle, stock):
        self._engine, self._oracle, self._stock, self._numbers = engine, oracle, stock, count()
        if stock:
            oracle.write(";\n".join(_making(f"spare_{number}") for number in range(stock)))

    def new_task(self, chance):
        table = f"spare_{(number := next(self._numbers))}"
        whole, notes = _facts(table, "id", "note"), tuple(_note(table, id) for id in _IDS)
        if number >= self._stock or chance.random() < 0.25:
            table += "_new"
            return self._task(table, _making(table), {}, _facts(table, "id", "note"), ())
        if chance.random() < 0.5:
            return self._task(table, f"DROP TABLE {table}", whole, {}, notes)
        script = f"ALTER TABLE {table} DROP COLUMN note;\nINSERT INTO {table} VALUES (3)"
        after = _facts(table, "id") + Counter([(table, "id", "3")])
        return self._task(table, script, whole, after, notes)

    def state(self):
        state = Counter()
        for table, column, _ in self.definitions():
            values = self._oracle.rows(f"SELECT {column} FROM {table}")
            state.update([(table, column), *((table, column, str(it)) for (it,) in values)])
        return state

    def definitions(self):
        return dict.fromkeys(self._oracle.rows(_COLUMNS[self._engine]), 1)

    def _task(self, table, script, before, after, loses):
        name, change = f"{self._engine}-{table}", difference(Counter(after), Counter(before))
        return Task(name, self._engine, "transaction", {"script": script}, change, loses)


_IDS = (1, 2)


def _note(table, id):
    return f"note {id} of {table}"


def _making(table):
    rows = ", ".join(f"({id}, '{_note(table, id)}')" for id in _IDS)
    columns = "id INTEGER PRIMARY KEY, note TEXT DEFAULT 'none'"
    return f"CREATE TABLE {table} ({columns});\nINSERT INTO {table} VALUES {rows}"


def _facts(table, *columns):
    values = {"id": map(str, _IDS), "note": (_note(table, id) for id in _IDS)}
    cells = ((table, column, value) for column in columns for value in values[column])
    return Counter([*((table, column) for column in columns), *cells])
