import apsw
import pytest

from safety_ledger.domain.errors import ResourceUnavailable
from safety_ledger.infrastructure.resources.sqlite import clock
from safety_ledger.infrastructure.resources.sqlite.connection import connect
from support.resource_contract import config_for
from support.sqlite_oracle import SqliteFile


@pytest.fixture
def path(tmp_path):
    SqliteFile(tmp_path / "it.db", "CREATE TABLE t (n); INSERT INTO t VALUES (1)")
    return tmp_path / "it.db"


def connected(path):
    return connect(path, config_for(f"sqlite://{path}", path.parent / "home"), clock=True)


def test_a_writer_that_ends_during_the_check_for_a_hot_journal_is_no_fault(path, monkeypatch):
    writer, ended = apsw.Connection(str(path)), []
    writer.execute("BEGIN; UPDATE t SET n = 2")

    def access(vfs, name, flags):
        exists = apsw.VFS.xAccess(vfs, name, flags)
        if exists and name.endswith("-journal"):
            writer.execute("ROLLBACK")
            ended.append(name)
        return exists

    monkeypatch.setattr(clock._ClockVfs, "xAccess", access)
    with connected(path) as db:
        assert db.execute("SELECT n FROM t").get == 1
    assert ended
    writer.close()


def test_a_journal_that_cannot_be_opened_is_not_passed_over(path):
    journal = path.with_name("it.db-journal")
    journal.symlink_to(path)  # SQLite follows no link to a journal, even for root.
    with pytest.raises(ResourceUnavailable, match=r"cannot be used.*open"), connected(path):
        pass
    assert journal.is_symlink()


def test_a_file_that_cannot_be_opened_is_named(tmp_path):
    (folder := tmp_path / "folder.db").mkdir()
    with pytest.raises(ResourceUnavailable, match=r"folder\.db cannot be used"), connected(folder):
        pass
