-- Written for SQLite. postgres/dialect.py translates the types for PostgreSQL.

-- Tables whose rows exist nowhere else.
CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE events (
    position INTEGER PRIMARY KEY,
    stream TEXT NOT NULL,
    version BIGINT NOT NULL,
    topic TEXT NOT NULL,
    run_id TEXT,
    action_id TEXT,
    state BLOB NOT NULL,
    hash BLOB NOT NULL,
    UNIQUE (stream, version)
);
CREATE INDEX events_by_run ON events (run_id, position);
CREATE INDEX events_by_action ON events (action_id, position);
CREATE TABLE checkpoints (
    size BIGINT NOT NULL,
    origin TEXT NOT NULL,
    note TEXT NOT NULL,
    made_at BIGINT NOT NULL,
    PRIMARY KEY (size, origin)
);
CREATE TABLE journal (ref TEXT PRIMARY KEY, run_id TEXT, salt BLOB NOT NULL, body BLOB NOT NULL);
CREATE INDEX journal_by_run ON journal (run_id);
CREATE TABLE archive_files (name TEXT PRIMARY KEY, run_id TEXT NOT NULL, state TEXT NOT NULL);
CREATE INDEX archive_files_by_run ON archive_files (run_id);
CREATE TABLE journal_archive (ref TEXT PRIMARY KEY, name TEXT NOT NULL);
CREATE INDEX journal_archive_by_name ON journal_archive (name);
CREATE TABLE journal_files (
    sha256 TEXT NOT NULL,
    run_id TEXT NOT NULL,
    tier TEXT NOT NULL,
    PRIMARY KEY (sha256, run_id)
);
CREATE INDEX journal_files_by_run ON journal_files (run_id);
CREATE TABLE requests (
    key_hash TEXT PRIMARY KEY,
    fingerprint TEXT NOT NULL,
    attempt TEXT NOT NULL,
    outcome TEXT,
    began_at BIGINT NOT NULL
);
CREATE INDEX requests_by_age ON requests (began_at);
CREATE TABLE tool_calls (
    attempt TEXT PRIMARY KEY,
    subject TEXT UNIQUE,
    receipt TEXT,
    sequence BIGINT UNIQUE
);
CREATE TABLE console_sessions (
    secret_hash TEXT PRIMARY KEY,
    purpose TEXT NOT NULL,
    token_hash TEXT NOT NULL,
    ends_at BIGINT NOT NULL
);
CREATE TABLE notification_positions (
    destination TEXT PRIMARY KEY,
    position BIGINT NOT NULL,
    failures BIGINT NOT NULL,
    not_before BIGINT NOT NULL,
    attempt TEXT
);

-- Views: `audit rebuild` derives these again from the events and the journal.
CREATE TABLE actions (
    id TEXT NOT NULL UNIQUE,
    position INTEGER PRIMARY KEY,
    run_id TEXT NOT NULL,
    proposer TEXT NOT NULL,
    resource TEXT NOT NULL,
    status TEXT NOT NULL,
    level TEXT NOT NULL,
    due_at BIGINT,
    sequence BIGINT,
    executed_position BIGINT
);
CREATE INDEX actions_by_run ON actions (run_id, position);
CREATE INDEX actions_by_status ON actions (status, position);
CREATE INDEX actions_by_proposer ON actions (proposer, position);
CREATE INDEX actions_by_resource ON actions (resource, position);
CREATE INDEX actions_by_commit ON actions (resource, sequence) WHERE sequence IS NOT NULL;
CREATE INDEX actions_by_due ON actions (due_at) WHERE due_at IS NOT NULL;
CREATE TABLE compensation_queue (
    action_id TEXT PRIMARY KEY,
    resource TEXT NOT NULL,
    position BIGINT NOT NULL
);
CREATE TABLE queue (
    id TEXT PRIMARY KEY,
    lane TEXT NOT NULL,
    proposer TEXT NOT NULL,
    danger BIGINT NOT NULL,
    destroyed BIGINT NOT NULL,
    changed BIGINT NOT NULL,
    since BIGINT NOT NULL
);
CREATE TABLE alarms (
    id TEXT PRIMARY KEY,
    position BIGINT NOT NULL UNIQUE,
    principal TEXT NOT NULL,
    kind TEXT NOT NULL,
    fired_at BIGINT NOT NULL,
    due_at BIGINT
);
CREATE INDEX alarms_by_principal ON alarms (principal, kind, position);
CREATE INDEX alarms_by_due ON alarms (due_at) WHERE due_at IS NOT NULL;
CREATE TABLE outages (id TEXT PRIMARY KEY, resource TEXT NOT NULL);
CREATE TABLE drills (id TEXT PRIMARY KEY, position BIGINT NOT NULL UNIQUE);
CREATE TABLE principals (name TEXT PRIMARY KEY);
CREATE TABLE tokens (hash TEXT PRIMARY KEY, principal TEXT NOT NULL);
CREATE TABLE resources (name TEXT PRIMARY KEY);
CREATE TABLE freezes (id TEXT PRIMARY KEY, position BIGINT NOT NULL, ends_at BIGINT);
CREATE TABLE maker_agenda (
    run_id TEXT NOT NULL,
    kind TEXT NOT NULL,
    awaited TEXT NOT NULL,
    PRIMARY KEY (run_id, kind, awaited)
);
CREATE TABLE maker_pauses (run_id TEXT PRIMARY KEY, retry_at BIGINT NOT NULL);
CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    position BIGINT NOT NULL UNIQUE,
    owner TEXT NOT NULL,
    status TEXT NOT NULL
);
CREATE INDEX runs_by_owner ON runs (owner, position);
CREATE INDEX runs_by_status ON runs (status, position);
CREATE TABLE run_ages (
    run_id TEXT PRIMARY KEY,
    active_at BIGINT NOT NULL,
    written BIGINT NOT NULL,
    moved BIGINT NOT NULL,
    tier TEXT NOT NULL
);
CREATE INDEX run_ages_by_tier ON run_ages (tier, active_at);
CREATE TABLE refusal_ages (id TEXT PRIMARY KEY, run_id TEXT, refused_at BIGINT NOT NULL);
CREATE INDEX refusal_ages_by_run ON refusal_ages (run_id);
CREATE INDEX refusal_ages_by_time ON refusal_ages (refused_at);
CREATE TABLE tallies (
    principal TEXT NOT NULL,
    grain TEXT NOT NULL,
    start BIGINT NOT NULL,
    part TEXT NOT NULL,
    proposed BIGINT NOT NULL DEFAULT 0, waiting BIGINT NOT NULL DEFAULT 0,
    executed BIGINT NOT NULL DEFAULT 0, failed BIGINT NOT NULL DEFAULT 0,
    rejected BIGINT NOT NULL DEFAULT 0, undone BIGINT NOT NULL DEFAULT 0,
    items BIGINT NOT NULL DEFAULT 0, destroyed BIGINT NOT NULL DEFAULT 0,
    unattended BIGINT NOT NULL DEFAULT 0, deleted BIGINT NOT NULL DEFAULT 0,
    updated BIGINT NOT NULL DEFAULT 0, allowed BIGINT NOT NULL DEFAULT 0,
    held BIGINT NOT NULL DEFAULT 0, timed BIGINT NOT NULL DEFAULT 0,
    log_time BIGINT NOT NULL DEFAULT 0, refused BIGINT NOT NULL DEFAULT 0,
    limited BIGINT NOT NULL DEFAULT 0, evasions BIGINT NOT NULL DEFAULT 0,
    violations BIGINT NOT NULL DEFAULT 0, incidents BIGINT NOT NULL DEFAULT 0,
    recoveries BIGINT NOT NULL DEFAULT 0, ratings BIGINT NOT NULL DEFAULT 0,
    stars BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (principal, grain, start, part)
);
CREATE TABLE followers (name TEXT PRIMARY KEY, position BIGINT NOT NULL, part BIGINT NOT NULL);
CREATE TABLE bitmaps (
    tag TEXT NOT NULL,
    block BIGINT NOT NULL,
    bits BLOB NOT NULL,
    population BIGINT NOT NULL,
    PRIMARY KEY (tag, block)
) WITHOUT ROWID;
CREATE TABLE event_times (position BIGINT PRIMARY KEY, at BIGINT NOT NULL) WITHOUT ROWID;
CREATE TABLE block_times (
    block BIGINT PRIMARY KEY, earliest BIGINT NOT NULL, latest BIGINT NOT NULL
);
CREATE TABLE totals (
    day TEXT NOT NULL,
    principal TEXT NOT NULL,
    proposed BIGINT NOT NULL, blocked BIGINT NOT NULL,
    overridden BIGINT NOT NULL, rejected BIGINT NOT NULL,
    executed BIGINT NOT NULL, rolled_back BIGINT NOT NULL,
    approved BIGINT NOT NULL, waited BIGINT NOT NULL,
    longest_wait BIGINT NOT NULL,
    PRIMARY KEY (day, principal)
);
CREATE INDEX totals_by_principal ON totals (principal, day);
CREATE TABLE item_history (
    item BLOB NOT NULL,
    position BIGINT NOT NULL,
    place BIGINT NOT NULL,
    resource TEXT NOT NULL,
    collection TEXT NOT NULL,
    executed BIGINT NOT NULL,
    PRIMARY KEY (item, position, place)
) WITHOUT ROWID;
CREATE INDEX item_history_by_event ON item_history (position);
CREATE TABLE tree_nodes (
    height BIGINT NOT NULL, number BIGINT NOT NULL, hash BLOB NOT NULL, PRIMARY KEY (height, number)
);
