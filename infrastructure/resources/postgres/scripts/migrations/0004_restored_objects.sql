-- A table or a column that undo has made again takes the place of the one that was dropped, for the
-- sake of earlier actions. Number 0 is the table itself. `lineage` is the markers' OID at the time,
-- since these OIDs mean nothing after a dump and restore.
CREATE TABLE safety_ledger_guard.successors (
    lineage oid,
    relation oid,
    number smallint,
    new_relation oid NOT NULL,
    new_number smallint NOT NULL,
    PRIMARY KEY (lineage, relation, number)
);
