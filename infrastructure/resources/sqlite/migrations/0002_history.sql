-- An execution's marker names its action, and the attempt that has undone it, if one has.
ALTER TABLE _safety_ledger_markers ADD action TEXT;
ALTER TABLE _safety_ledger_markers ADD undone_by TEXT;
CREATE UNIQUE INDEX _safety_ledger_markers_by_action ON _safety_ledger_markers (action);
