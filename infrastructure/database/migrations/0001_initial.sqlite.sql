-- The log and its checkpoints are append-only. REPLACE deletes a row without firing the trigger on
-- deletes, so inserts are checked too.
CREATE TRIGGER events_guard_update BEFORE UPDATE ON events WHEN 1
BEGIN SELECT RAISE(ABORT, 'events is append-only'); END;
CREATE TRIGGER events_guard_delete BEFORE DELETE ON events WHEN 1
BEGIN SELECT RAISE(ABORT, 'events is append-only'); END;
CREATE TRIGGER events_guard_insert BEFORE INSERT ON events
WHEN EXISTS (SELECT 1 FROM events WHERE (position) = (new.position))
    OR EXISTS (SELECT 1 FROM events WHERE (stream, version) = (new.stream, new.version))
BEGIN SELECT RAISE(ABORT, 'events is append-only'); END;
CREATE TRIGGER checkpoints_guard_update BEFORE UPDATE ON checkpoints WHEN 1
BEGIN SELECT RAISE(ABORT, 'checkpoints is append-only'); END;
CREATE TRIGGER checkpoints_guard_delete BEFORE DELETE ON checkpoints WHEN 1
BEGIN SELECT RAISE(ABORT, 'checkpoints is append-only'); END;
CREATE TRIGGER checkpoints_guard_insert BEFORE INSERT ON checkpoints
WHEN EXISTS (SELECT 1 FROM checkpoints WHERE (size, origin) = (new.size, new.origin))
BEGIN SELECT RAISE(ABORT, 'checkpoints is append-only'); END;
