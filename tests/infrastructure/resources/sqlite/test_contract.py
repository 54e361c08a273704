import pytest

from safety_ledger.domain.operation import Operation
from safety_ledger.infrastructure.resources.sqlite.kind import SqliteKind
from support.resource_contract import ResourceContract, Subject, config_for
from support.sqlite_oracle import SqliteFile


class SqliteSubject(Subject):
    first = Operation("sql", {"statement": "UPDATE t SET n = n + 1 WHERE id < 3"})
    first_count = 2
    second = Operation("delete", {"table": "t", "ids": [1]})

    def __init__(self, folder, journal_mode):
        self.file = SqliteFile(
            folder / "it.db",
            f"PRAGMA journal_mode = {journal_mode}; CREATE TABLE t (id INTEGER PRIMARY KEY, n);"
            "INSERT INTO t VALUES (1, 0), (2, 0), (3, 0)",
        )
        self.resource = SqliteKind().open(config_for(self.file.url, folder / "home"))
        self.read = {"statement": "SELECT * FROM t"}

    def state(self):
        return self.file.dump()

    def change_what_first_would_do(self):
        self.file.write("UPDATE t SET n = 5 WHERE id = 2")

    change_what_first_did = change_what_first_would_do

    def change_something_else(self):
        self.file.write("UPDATE t SET n = 9 WHERE id = 3")

    def something_else_is_changed(self):
        return self.file.one("SELECT n FROM t WHERE id = 3") == 9


class TestSqlite(ResourceContract):
    @pytest.fixture(params=["DELETE", "WAL"])
    def subject(self, tmp_path, request):
        return SqliteSubject(tmp_path, request.param)
