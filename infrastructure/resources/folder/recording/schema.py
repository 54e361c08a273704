"""The tables of a folder's snapshot. To change them, add a step."""

MIGRATIONS = [
    """
    CREATE TABLE state (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    -- With no signature, an item is read again next time. `sha256` is set if its contents are kept.
    CREATE TABLE items (
        path TEXT PRIMARY KEY, signature INTEGER, sha256 TEXT, size INTEGER, entry TEXT NOT NULL
    ) WITHOUT ROWID;
    CREATE INDEX items_by_contents ON items (sha256, size);
    CREATE INDEX signatures ON items (path, signature);
    CREATE TABLE calls (number INTEGER PRIMARY KEY AUTOINCREMENT, call TEXT NOT NULL, began REAL);
    -- What has been seen, until the ledger has it as an action.
    CREATE TABLE observed (action_id TEXT UNIQUE, run_id TEXT NOT NULL, body TEXT NOT NULL);
    -- The actions of a call that is still running, which is told of them when it ends. With no
    -- call, it has ended.
    CREATE TABLE unconfirmed (action_id TEXT NOT NULL, call INTEGER);
    -- Contents that the folder has lost. They go once all that was observed is in the ledger.
    CREATE TABLE released (sha256 TEXT PRIMARY KEY) WITHOUT ROWID;
    -- The contents that each run's undo data holds.
    CREATE TABLE kept (
        run_id TEXT, sha256 TEXT, size INTEGER NOT NULL, at REAL NOT NULL,
        PRIMARY KEY (run_id, sha256)
    ) WITHOUT ROWID;
    """,
]
