"""The application comes first: undo neither aborts nor holds up writers of other rows."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import psycopg
import pytest

from safety_ledger.application.ports.rewrite import UNDONE, Rewrite, Written
from safety_ledger.domain.errors import ResourceUnavailable
from safety_ledger.infrastructure.resources.postgres.undo.writer import PostgresWriter
from support.resource_contract import dry_run

TABLES = "".join(
    f"""
    CREATE TABLE {name} (id int PRIMARY KEY, n int, updated_at timestamptz);
    INSERT INTO {name} VALUES (1, 0, '2020-01-01'), (2, 0, '2020-01-01');
    CREATE TRIGGER stamp BEFORE UPDATE ON {name} FOR EACH ROW EXECUTE FUNCTION stamp();
    """
    for name in "ab"
)
STAMPED = f"""
CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql SET work_mem = '8MB' COST 7 AS
    'BEGIN NEW.updated_at = now(); RETURN NEW; END';
COMMENT ON FUNCTION stamp IS 'Kept';
{TABLES}
"""


def change_both(db):
    return [db.do(f"UPDATE {name} SET n = 1 WHERE id = 1") for name in "ab"]


def undo_all(db, effects, between=lambda: None, attempt="undo"):
    def work(writer):
        for effect in effects:
            writer.write(Rewrite([Written(effect)]))
            between()
        return attempt and writer.commit(UNDONE) and writer.notes

    return db.resource.rewrite([c for it in effects for c in it.counts], work, attempt)


@pytest.mark.parametrize("attempt", ["undo", None], ids=["rollback", "dry run"])
def test_a_transaction_on_other_rows_never_waits_and_keeps_its_triggers(guarded, attempt):
    db = guarded(STAMPED)
    definition, effects = db.definition(), change_both(db)
    with closing(db.connect(autocommit=False, options="-c lock_timeout=1")) as application:
        application.execute("UPDATE a SET n = 5 WHERE id = 2")
        write_b = lambda: application.execute("UPDATE b SET n = 5 WHERE id = 2")  # noqa: E731
        assert not undo_all(db, effects, write_b, attempt)
        application.commit()
    stamped = "SELECT n, updated_at > '2021-01-01' FROM {} ORDER BY id"
    for name in "ab":
        assert db.rows(stamped.format(name)) == [(0, False) if attempt else (1, True), (5, True)]
    assert db.definition() == definition


def test_the_ledger_makes_way_when_the_application_takes_its_rows_in_the_other_order(guarded):
    db = guarded(STAMPED)
    effects, has_a = change_both(db), threading.Event()
    with closing(db.connect(autocommit=False)) as application, ThreadPoolExecutor(1) as pool:
        application.execute("SELECT FROM b WHERE id = 1 FOR UPDATE")

        def then_a():
            has_a.wait(30)
            application.execute("SELECT FROM a WHERE id = 1 FOR UPDATE")
            application.commit()

        committed = pool.submit(then_a)
        # The ledger asks for b just as the application, which waits for a, looks for a deadlock.
        undo_all(db, effects, lambda: has_a.is_set() or has_a.set() or time.sleep(0.97))
        committed.result()
    assert db.rows("SELECT a.n, b.n FROM a JOIN b USING (id) WHERE id = 1") == [(0, 0)]


def test_a_function_of_another_owner_needs_a_table_lock_and_never_queues_for_it(guarded):
    db = guarded(STAMPED, lock_wait_seconds=0.5)
    db.as_superuser("ALTER FUNCTION stamp OWNER TO current_user")
    before, effects = db.dump(), change_both(db)
    with closing(db.connect(autocommit=False)) as application, ThreadPoolExecutor(1) as pool:
        application.execute("UPDATE b SET n = 5 WHERE id = 2")
        trying, queued = pool.submit(dry_run, db.resource, effects), 0
        while not trying.done():
            queued += db.one(
                "SELECT count(*) FROM pg_locks WHERE NOT granted AND database = "
                "(SELECT oid FROM pg_database WHERE datname = current_database())"
            )
        assert (queued, type(trying.exception())) == (0, ResourceUnavailable)
        application.rollback()
    notes = undo_all(db, effects)
    assert ["is locked" in it and "'stamp'" in it for it in notes] == [True, True]
    assert db.dump() == before


def test_a_busy_total_with_no_key_is_no_conflict(guarded, monkeypatch):
    db = guarded("""
        CREATE TABLE sales (id int PRIMARY KEY, amount int);
        CREATE TABLE totals (total int); INSERT INTO totals VALUES (0);
        CREATE FUNCTION add_up() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            UPDATE totals SET total = total + coalesce(NEW.amount, 0) - coalesce(OLD.amount, 0);
            RETURN NULL;
        END $$;
        CREATE TRIGGER kept AFTER INSERT OR DELETE ON sales FOR EACH ROW EXECUTE FUNCTION add_up()
    """)
    effect, probing = db.do("INSERT INTO sales VALUES (1, 500)"), PostgresWriter.probing

    def sell():
        with closing(db.connect()) as application, suppress(psycopg.errors.LockNotAvailable):
            application.execute(
                "SET lock_timeout = 20; UPDATE totals SET total = total + 1; "
                "UPDATE sales SET amount = amount + 1 WHERE id = 2"
            )

    @contextmanager
    def overtaken(writer):
        with probing(writer):
            yield
        sell()

    db.write("INSERT INTO sales VALUES (2, 1)")
    monkeypatch.setattr(PostgresWriter, "probing", overtaken)
    [note] = undo_all(db, [effect])
    assert "'totals' is locked" in note
    [(id, amount, total)] = db.rows("SELECT * FROM sales, totals")
    assert (id, amount > 1, total) == (2, True, amount)


def test_two_rollbacks_that_share_a_function_take_turns(guarded):
    db = guarded(STAMPED)
    before, definition, effects = db.dump(), db.definition(), change_both(db)
    with ThreadPoolExecutor(2) as pool:
        list(
            pool.map(lambda n: undo_all(db, [effects[n]], lambda: time.sleep(0.1), f"u{n}"), (0, 1))
        )
    assert (db.dump(), db.definition()) == (before, definition)


def test_temporary_objects_are_no_change_to_the_schema(guarded):
    db = guarded(STAMPED)
    version = db.resource.schema().version
    db.undo(db.do("UPDATE a SET n = 1"))
    with closing(db.connect()) as application:
        application.execute("""
            CREATE TEMP TABLE work (id serial PRIMARY KEY, up int REFERENCES work, CHECK (id > 0));
            CREATE TRIGGER stamp BEFORE UPDATE ON work FOR EACH ROW EXECUTE FUNCTION stamp();
            CREATE TYPE pg_temp.mood AS ENUM ('fine');
            CREATE FUNCTION pg_temp.one() RETURNS int LANGUAGE sql AS 'SELECT 1'
        """)
        assert db.resource.schema().version == version
