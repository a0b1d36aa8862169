-- Times are Unix milliseconds. `owner` is a digest of tenant and user.

CREATE TABLE owners (
    owner    TEXT PRIMARY KEY,
    tenant   TEXT NOT NULL,
    user_id  TEXT NOT NULL,
    revision BIGINT NOT NULL,
    -- When a session was last deleted, so that every replica clears its files of the text.
    erased_at BIGINT
) WITHOUT ROWID;
CREATE INDEX owners_erased ON owners (erased_at) WHERE erased_at IS NOT NULL;

-- One row per revision: what a search index reads to catch up. A row whose item is gone is that
-- item's tombstone.
CREATE TABLE changes (
    owner      TEXT NOT NULL,
    revision   BIGINT NOT NULL,
    nonce      BIGINT NOT NULL,
    item_key   BIGINT NOT NULL,
    -- The first turn to index again; 0 also drops the turns indexed before.
    turns_from BIGINT,
    PRIMARY KEY (owner, revision)
) WITHOUT ROWID;

CREATE TABLE summary_items (
    item_key         INTEGER PRIMARY KEY AUTOINCREMENT,
    owner            TEXT NOT NULL,
    namespace        TEXT NOT NULL,
    item_id          TEXT NOT NULL,
    session_id       TEXT NOT NULL,
    title            TEXT,
    metadata         TEXT NOT NULL DEFAULT '{}',
    turn_count       BIGINT NOT NULL DEFAULT 0,
    text_bytes       BIGINT NOT NULL DEFAULT 0,
    -- From the turns' timestamps, or from their arrival if none has one.
    started_at       BIGINT NOT NULL DEFAULT 0,
    ended_at         BIGINT NOT NULL DEFAULT 0,
    dated            BIGINT NOT NULL DEFAULT 0,
    -- How often turns were changed other than by appending.
    turns_version    BIGINT NOT NULL DEFAULT 0,
    -- The owner's revision when the tree was last saved (0: no tree yet), and when vectors were.
    tree_version     BIGINT NOT NULL DEFAULT 0,
    vectors_version  BIGINT NOT NULL DEFAULT 0,
    -- How many turns the tree was written for, and how many of those are still the same.
    summarized_turns BIGINT NOT NULL DEFAULT 0,
    intact_turns     BIGINT NOT NULL DEFAULT 0,
    next_node        BIGINT NOT NULL DEFAULT 1,
    -- JSON: the last failure to summarize, and what the strategy keeps between calls.
    error            TEXT,
    state            TEXT,
    UNIQUE (owner, item_id)
);
CREATE INDEX summary_items_by_time ON summary_items (owner, namespace, ended_at, item_key);
CREATE INDEX summary_items_by_session ON summary_items (owner, session_id);

-- Node 0 is an item's root.
CREATE TABLE summary_nodes (
    item_key       BIGINT NOT NULL REFERENCES summary_items ON DELETE CASCADE,
    node           BIGINT NOT NULL,
    parent         BIGINT,
    level          BIGINT NOT NULL,
    title          TEXT NOT NULL,
    summary        TEXT NOT NULL,
    keywords       TEXT NOT NULL,
    span_start     BIGINT,
    span_end       BIGINT,
    ts_start       BIGINT,
    ts_end         BIGINT,
    engine         TEXT NOT NULL,
    model          TEXT,
    prompt_version TEXT,
    generated_at   BIGINT NOT NULL,
    -- The owner's revision when this row was written.
    revision       BIGINT NOT NULL,
    PRIMARY KEY (item_key, node)
);

-- A node's embedding, then one for each of `turns` (JSON), at a signed byte a dimension.
CREATE TABLE node_vectors (
    item_key BIGINT NOT NULL,
    node     BIGINT NOT NULL,
    model    TEXT NOT NULL,
    -- That of the node's row when it was embedded.
    revision BIGINT NOT NULL,
    turns    TEXT NOT NULL,
    vectors  BLOB NOT NULL,
    PRIMARY KEY (item_key, node),
    FOREIGN KEY (item_key, node) REFERENCES summary_nodes ON DELETE CASCADE
);

CREATE TABLE turns (
    item_key    BIGINT NOT NULL REFERENCES summary_items ON DELETE CASCADE,
    position    BIGINT NOT NULL,
    fingerprint BIGINT NOT NULL,
    role        TEXT NOT NULL,
    name        TEXT,
    tools       TEXT,
    said_at     BIGINT,
    text        TEXT NOT NULL,
    PRIMARY KEY (item_key, position)
);

-- Results that a strategy finds again by the content they stand for.
CREATE TABLE checkpoints (
    item_key BIGINT NOT NULL REFERENCES summary_items ON DELETE CASCADE,
    kind     TEXT NOT NULL,
    digest   TEXT NOT NULL,
    payload  TEXT NOT NULL,
    PRIMARY KEY (item_key, kind, digest)
);

-- So that a watched folder does not bring a deleted session back.
CREATE TABLE deleted_sessions (
    owner      TEXT NOT NULL,
    session_id TEXT NOT NULL,
    PRIMARY KEY (owner, session_id)
) WITHOUT ROWID;

-- Each watched file as it was when last read. `file_key` is a digest of its path.
CREATE TABLE watched_files (
    owner       TEXT NOT NULL,
    file_key    TEXT NOT NULL,
    bytes       BIGINT NOT NULL,
    modified_at BIGINT NOT NULL,
    PRIMARY KEY (owner, file_key)
) WITHOUT ROWID;

CREATE TABLE jobs (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    owner      TEXT NOT NULL,
    item_key   BIGINT NOT NULL REFERENCES summary_items ON DELETE CASCADE,
    kind       TEXT NOT NULL,
    lane       TEXT NOT NULL,
    state      TEXT NOT NULL,
    attempts   BIGINT NOT NULL DEFAULT 0,
    -- Raised each time the job is asked for, so that a run can tell whether it is still the last.
    generation BIGINT NOT NULL DEFAULT 0,
    -- When it may next be claimed: the end of the quiet time, of the back-off, or of the lease.
    due_at     BIGINT NOT NULL,
    -- When the quiet time ends, and the latest that further changes may push it to.
    quiet_at   BIGINT NOT NULL,
    latest_at  BIGINT NOT NULL,
    lease      BIGINT,
    error      TEXT,
    UNIQUE (item_key, kind)
);
CREATE INDEX jobs_by_owner ON jobs (owner, id);
CREATE INDEX jobs_due ON jobs (lane, owner, due_at) WHERE state <> 'failed';

-- `reserved` is held for attempts under way, and stays if their process dies.
CREATE TABLE daily_usage (
    tenant        TEXT NOT NULL,
    day           TEXT NOT NULL,
    llm_calls     BIGINT NOT NULL DEFAULT 0,
    input_tokens  BIGINT NOT NULL DEFAULT 0,
    output_tokens BIGINT NOT NULL DEFAULT 0,
    reserved      BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (tenant, day)
) WITHOUT ROWID;

CREATE TABLE llm_calls (
    id            INTEGER PRIMARY KEY,
    owner         TEXT NOT NULL,
    called_at     BIGINT NOT NULL,
    session_id    TEXT,
    run_id        TEXT,
    purpose       TEXT NOT NULL,
    model         TEXT NOT NULL,
    input_tokens  BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    latency_ms    BIGINT NOT NULL,
    outcome       TEXT NOT NULL
);
CREATE INDEX llm_calls_by_owner ON llm_calls (owner, id);

-- Random values made once per database.
CREATE TABLE secrets (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
) WITHOUT ROWID;

-- A null tenant or user is taken from the request. A revoked key keeps its row.
CREATE TABLE api_keys (
    id         TEXT PRIMARY KEY,
    digest     TEXT NOT NULL UNIQUE,
    tenant     TEXT,
    user_id    TEXT,
    read_only  BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    revoked_at BIGINT
);
