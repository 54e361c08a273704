-- An execution's marker names its action, and the attempt that has undone it, if one has.
-- `rewritten_by` is the latest attempt to undo or redo any of it.
ALTER TABLE _safety_ledger_markers ADD action TEXT;
ALTER TABLE _safety_ledger_markers ADD undone_by TEXT;
ALTER TABLE _safety_ledger_markers ADD rewritten_by TEXT;
CREATE UNIQUE INDEX _safety_ledger_markers_by_action ON _safety_ledger_markers (action);
