"""Other sessions keep writing while a run is previewed, executed and undone. None loses a write.

The statements are seeded and the interleaving is not, so the checks hold for any interleaving.
"""

import itertools
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg

from safety_ledger.application.ports.resource import UndoConflict
from safety_ledger.domain.errors import InvalidOperation, ResourceUnavailable, StalePreview

SCRIPT = """
CREATE TABLE items (
    uid int PRIMARY KEY, code int UNIQUE, note text, hits int DEFAULT 0, at timestamptz
);
CREATE TABLE tags (
    name text PRIMARY KEY, code int REFERENCES items (code) ON DELETE CASCADE ON UPDATE CASCADE
);
CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN NEW.at = clock_timestamp(); RETURN NEW; END $$;
CREATE TRIGGER stamp BEFORE UPDATE ON items FOR EACH ROW EXECUTE FUNCTION stamp();
"""
ROWS, WRITERS = 60, 2
FRESH = f"""
DELETE FROM items; INSERT INTO items SELECT n, n, '' FROM generate_series(1, {ROWS}) n;
INSERT INTO tags SELECT 'first ' || n, n FROM generate_series(1, {ROWS}, 5) n
"""
WRITES = {
    "hit": "UPDATE items SET hits = hits + 1 WHERE uid = %(uid)s",
    "note": "UPDATE items SET note = %(word)s WHERE uid = %(uid)s",
    "tag": "INSERT INTO tags SELECT %(word)s, code FROM items WHERE uid = %(uid)s",
}


def read(db):
    items = db.rows(
        "SELECT uid, code, note, hits, ARRAY(SELECT name FROM tags t WHERE t.code = i.code) "
        "FROM items i"
    )
    return {uid: (code, note, hits, set(tags)) for uid, code, note, hits, tags in items}


class Writers:
    """Each has its own rows, so that the log has each row's writes in their true order."""

    def __init__(self, db, seed):
        self.db, self.seed, self.log, self.stop = db, seed, [], threading.Event()
        self.kinds = ["hit"] if seed % 2 else ["hit"] * 4 + ["note", "tag"]
        self.turns, self.pause = threading.Semaphore(0), [threading.Lock() for _ in range(WRITERS)]

    def write(self, writer):
        dice = random.Random(f"{self.seed} {writer}")
        with self.db.connect() as session:
            for n in itertools.count():
                self.turns.acquire()
                if self.stop.wait(dice.uniform(0, 0.02)):
                    return
                kind, uid = dice.choice(self.kinds), dice.randrange(writer, ROWS + 4, WRITERS)
                lost_race = (psycopg.errors.DeadlockDetected, psycopg.errors.ForeignKeyViolation)
                with self.pause[writer], suppress(*lost_race):
                    word = f"{writer} {n}"
                    if session.execute(WRITES[kind], {"uid": uid, "word": word}).rowcount:
                        self.log.append((kind, uid, word))

    def burst(self):
        """A fixed number of writes for each step, however slow the machine is."""
        self.turns.release(4)

    def moment(self):
        with self.pause[0], self.pause[1]:
            return read(self.db), len(self.log)


def replayed(state, log):
    """A row that someone wrote to is in the result, even if it is not in `state`."""
    state = dict(state)
    for kind, uid, word in log:
        code, note, hits, tags = state.get(uid) or (None, None, 0, set())
        tags = tags | {word} if kind == "tag" else tags
        state[uid] = code, word if kind == "note" else note, hits + (kind == "hit"), tags
    return state


def statements(dice):
    for n in range(1, 4):
        where = f"WHERE uid % 10 = {dice.randrange(10)}"
        yield dice.choice(
            [
                f"UPDATE items SET note = 'agent {n}' {where}",
                f"UPDATE items SET code = code + 1000 {where}",
                f"DELETE FROM items {where}",
                f"INSERT INTO items VALUES ({ROWS + n}, {-n}, 'new')",
            ]
        )


def play(db, seed):
    db.write(FRESH)
    first, writers, effects = read(db), Writers(db, seed), []
    with ThreadPoolExecutor(WRITERS) as pool:
        working = [pool.submit(writers.write, n) for n in range(WRITERS)]
        try:
            for statement in statements(random.Random(seed)):
                writers.burst()
                with suppress(StalePreview, InvalidOperation, ResourceUnavailable):
                    effects.append(db.do(statement))
            middle, so_far = writers.moment()
            with suppress(UndoConflict, ResourceUnavailable):
                while effects:
                    writers.burst()
                    db.undo(effects[-1])
                    effects.pop()
        finally:
            writers.stop.set()
            writers.turns.release(WRITERS)
    for writer in working:
        writer.result()
    last = read(db)
    if not effects:
        assert last == replayed(first, writers.log), seed
    # However far the undo got, whatever was written while it went on is still there.
    late = writers.log[so_far:]
    for kind, uid, word in late:
        _, note, hits, _ = replayed(middle, late)[uid]
        assert uid in last, seed
        assert last[uid][2] >= hits, seed
        assert {"note": last[uid][1] == note, "tag": word in last[uid][3], "hit": True}[kind], seed
    return Counter(undone=not effects, refused=bool(effects), writes=len(writers.log))


def test_no_undo_loses_a_concurrent_write(guarded):
    db = guarded(SCRIPT)
    totals = sum((play(db, seed) for seed in range(24)), Counter())
    assert totals["undone"] >= 6
    assert totals["writes"] > 48
