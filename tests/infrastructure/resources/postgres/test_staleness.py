"""An approval fixes what it can, and leaves open only clocks and made-up keys."""

import time

import pytest

from safety_ledger.application.ports.resource import NotPreviewable
from safety_ledger.domain.errors import StalePreview
from safety_ledger.domain.facts import Hints

SCRIPT = """
CREATE TABLE t (id int PRIMARY KEY, status text, n float, hits int DEFAULT 0);
INSERT INTO t SELECT n, CASE n WHEN 1 THEN 'cold' END, 1 FROM generate_series(1, 60) n;
CREATE TABLE events (
    id bigserial PRIMARY KEY, token uuid DEFAULT gen_random_uuid(), at timestamptz DEFAULT now(),
    second timestamp(0) DEFAULT now(), day date DEFAULT current_date, due timestamptz,
    epoch bigint DEFAULT extract(epoch FROM now()), rough timestamptz(0)
);
CREATE TABLE guests (id int GENERATED ALWAYS AS IDENTITY, event bigint REFERENCES events, copy int);
CREATE TABLE coarse (id int PRIMARY KEY, n int, at timestamp(0)); INSERT INTO coarse VALUES (1, 0);
CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN NEW.at = now(); RETURN NEW; END $$;
CREATE TRIGGER stamp BEFORE UPDATE ON coarse FOR EACH ROW EXECUTE FUNCTION stamp();
"""


@pytest.mark.parametrize(
    ("statement", "meanwhile"),
    [
        (
            "DELETE FROM t WHERE status = 'cold'",
            "UPDATE t SET status = CASE id WHEN 2 THEN 'cold' END",
        ),
        ("DELETE FROM t WHERE id = 1", "UPDATE t SET n = 2 WHERE id = 1"),
        ("UPDATE t SET n = 5 WHERE id = 1", "UPDATE t SET n = 2 WHERE id = 1"),
        ("UPDATE t SET n = 5 WHERE id = 1", "ALTER TABLE t ADD more int"),
        ("INSERT INTO guests (copy) SELECT sum(n) FROM t", "UPDATE t SET n = 2 WHERE id = 1"),
    ],
)
def test_another_effect_is_stale(guarded, statement, meanwhile):
    db = guarded(SCRIPT)
    preview = db.preview(statement)
    db.write(meanwhile)
    before = db.dump()
    with pytest.raises(StalePreview):
        db.apply(statement, preview)
    assert db.dump() == before


@pytest.mark.parametrize("hint", ["t.hits", "public.T.h*"])
def test_a_busy_column_does_not_make_it_stale(guarded, hint):
    db = guarded(SCRIPT, hints=Hints(ticking_columns=(hint,)))
    for statement in ("UPDATE t SET n = 5 WHERE id = 1", "DELETE FROM t WHERE id = 1"):
        preview = db.preview(statement)
        db.write("UPDATE t SET hits = hits + 1")
        effect = db.apply(statement, preview)
    db.undo(effect)
    assert db.one("SELECT hits FROM t WHERE id = 1") == 2


def test_clocks_and_made_up_keys_need_no_review_and_stay_fresh(guarded):
    db = guarded(SCRIPT)
    db.write(f"ALTER ROLE {db.name} SET TimeZone = 'Pacific/Kiritimati'; UPDATE coarse SET n = 0")
    db.resource.close()
    db.guard(db.config.home)
    statements = [
        "UPDATE coarse SET n = 1",
        "INSERT INTO events (due) VALUES (now() + interval '3 days'), ('now')",
        "INSERT INTO events (rough) VALUES (now() + interval '1 hour')",
        "WITH e AS (INSERT INTO events DEFAULT VALUES RETURNING id) "
        "INSERT INTO guests (event, copy) SELECT id, id FROM e",
    ]
    previews = [db.preview(statement) for statement in statements]
    assert [preview.unpinned for preview in previews] == [[]] * 4
    db.write("INSERT INTO events DEFAULT VALUES")
    time.sleep(1.1)
    before = db.dump()
    effects = [db.apply(*pair) for pair in zip(statements, previews, strict=True)]
    for effect in effects:
        db.undo(effect)
    assert db.dump() == before


@pytest.mark.parametrize(
    ("statement", "unpinned"),
    [
        ("UPDATE t SET n = random() * 10, status = 'x'", ["t.n"]),
        (
            "INSERT INTO events (due) VALUES (now() + random() * interval '9000 days')",
            ["events.due"],
        ),
        ("INSERT INTO events (id) SELECT random() * 1e15 FROM t", ["events.id"]),
    ],
)
def test_any_other_varying_value_is_shown_and_undone_from_the_real_run(shared, statement, unpinned):
    assert shared.preview(statement).unpinned == unpinned
    shared.round_trip(statement)


def test_a_random_choice_of_rows_has_no_preview(shared):
    refusal = shared.refusal("DELETE FROM t WHERE random() < 0.5", NotPreviewable)
    assert "different rows" in refusal.detail


def test_a_row_that_expires_between_the_two_dry_runs_is_no_random_choice(guarded, monkeypatch):
    from safety_ledger.infrastructure.resources.postgres.capture import masking

    db = guarded(SCRIPT)
    db.write("INSERT INTO events (due) VALUES (now()), (now() + interval '1 second')")
    monkeypatch.setattr(masking, "needs_a_tick", lambda *_: True)
    statement = "DELETE FROM events WHERE due < now()"
    assert db.counts(db.apply(statement, db.preview(statement))) == {"events": (0, 0, 2)}


def test_rows_that_the_clock_chooses_anew_each_time_have_no_preview(shared):
    odd = "get_bit(sha256((now()::text || id)::bytea), 0) = 1"
    assert "different rows" in shared.refusal(f"DELETE FROM t WHERE {odd}", NotPreviewable).detail


def test_a_write_between_the_two_dry_runs_is_not_taken_for_a_varying_value(guarded, monkeypatch):
    from safety_ledger.infrastructure.resources.postgres.capture import masking

    db = guarded(SCRIPT)
    monkeypatch.setattr(masking, "needs_a_tick", lambda *_: db.write("UPDATE t SET n = n + 1"))
    assert db.preview("INSERT INTO guests (copy) SELECT sum(n) FROM t").unpinned == []


def test_a_row_that_is_written_all_the_time_can_still_be_previewed(guarded, monkeypatch):
    from safety_ledger.infrastructure.resources.postgres.capture import masking

    db = guarded(SCRIPT)
    monkeypatch.setattr(
        masking, "needs_a_tick", lambda *_: db.write("UPDATE t SET hits = hits + 1")
    )
    statement = "UPDATE t SET status = left(now()::text, 2) WHERE id = 1"
    preview = db.preview(statement)
    assert preview.unpinned == []
    assert db.counts(db.apply(statement, preview)) == {"t": (0, 1, 0)}
