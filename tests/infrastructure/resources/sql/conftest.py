import pytest

from support.live_database import LivePostgres, LiveSqlite


@pytest.fixture(params=["sqlite", "postgresql"])
def db(request, tmp_path):
    """Empty, and not yet guarded."""
    if request.param == "sqlite":
        yield LiveSqlite(tmp_path / "live.db", "VACUUM")
        return
    database = LivePostgres(request.getfixturevalue("postgres"))
    yield database
    database.close()
    database.drop()


@pytest.fixture
def live(db, world):
    """Runs a script, adds triggers, and guards the database."""

    def live(script, *triggers):
        db.write(script)
        db.add_triggers(*triggers)
        world.admin.add_resource("db", db.url)
        return db

    return live


@pytest.fixture
def refused(db, world):
    """A rollback must change nothing. Returns its first conflict."""

    def refused(run="run", **how):
        now = db.dump()
        assert world.roll_back(run, dry_run=True, **how).status == "conflict"
        report = world.roll_back(run, **how)
        assert (report.status, db.dump()) == ("conflict", now)
        return report.conflicts[0]

    return refused


@pytest.fixture
def undone(world):
    """A rollback must go through, verified. Returns its report."""

    def undone(run="run"):
        report = world.roll_back(run)
        assert (report.status, report.conflicts) == ("rolled_back", [])
        assert [it.verification for it in report.actions if not it.verified] == []
        return report

    return undone
