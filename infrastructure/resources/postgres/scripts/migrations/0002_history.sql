-- An execution's marker names its action, and the attempt that has undone it, if one has.
-- `rewritten_by` is the latest attempt to undo or redo any of it.
ALTER TABLE safety_ledger_guard.markers ADD action text UNIQUE, ADD undone_by text,
    ADD rewritten_by text;

-- 1 for a statement's own rows and their cascades, and more for what triggers write.
ALTER TABLE safety_ledger_guard.captured ADD depth int;

DROP FUNCTION IF EXISTS safety_ledger_guard.changes, safety_ledger_guard.mark;
