-- Row 0 holds the table's version, in the place of a receipt.
CREATE TABLE _safety_ledger_markers (sequence INTEGER PRIMARY KEY, attempt TEXT NOT NULL UNIQUE, receipt TEXT);
INSERT INTO _safety_ledger_markers VALUES (0, 'version', 0);
