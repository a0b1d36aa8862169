-- The same tables as in ../sqlite, where the columns are explained.

CREATE TABLE owners (
    owner    TEXT COLLATE "C" PRIMARY KEY,
    tenant   TEXT COLLATE "C" NOT NULL,
    user_id  TEXT COLLATE "C" NOT NULL,
    revision BIGINT NOT NULL,
    erased_at BIGINT
);
CREATE INDEX owners_erased ON owners (erased_at) WHERE erased_at IS NOT NULL;

CREATE TABLE changes (
    owner      TEXT COLLATE "C" NOT NULL,
    revision   BIGINT NOT NULL,
    nonce      BIGINT NOT NULL,
    item_key   BIGINT NOT NULL,
    turns_from BIGINT,
    PRIMARY KEY (owner, revision)
);

CREATE TABLE summary_items (
    item_key         BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    owner            TEXT COLLATE "C" NOT NULL,
    namespace        TEXT COLLATE "C" NOT NULL,
    item_id          TEXT COLLATE "C" NOT NULL,
    session_id       TEXT COLLATE "C" NOT NULL,
    title            TEXT,
    metadata         TEXT NOT NULL DEFAULT '{}',
    turn_count       BIGINT NOT NULL DEFAULT 0,
    text_bytes       BIGINT NOT NULL DEFAULT 0,
    started_at       BIGINT NOT NULL DEFAULT 0,
    ended_at         BIGINT NOT NULL DEFAULT 0,
    dated            BIGINT NOT NULL DEFAULT 0,
    turns_version    BIGINT NOT NULL DEFAULT 0,
    tree_version     BIGINT NOT NULL DEFAULT 0,
    vectors_version  BIGINT NOT NULL DEFAULT 0,
    summarized_turns BIGINT NOT NULL DEFAULT 0,
    intact_turns     BIGINT NOT NULL DEFAULT 0,
    next_node        BIGINT NOT NULL DEFAULT 1,
    error            TEXT,
    state            TEXT,
    UNIQUE (owner, item_id)
);
CREATE INDEX summary_items_by_time ON summary_items (owner, namespace, ended_at, item_key);
CREATE INDEX summary_items_by_session ON summary_items (owner, session_id);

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
    revision       BIGINT NOT NULL,
    PRIMARY KEY (item_key, node)
);

CREATE TABLE node_vectors (
    item_key BIGINT NOT NULL,
    node     BIGINT NOT NULL,
    model    TEXT NOT NULL,
    revision BIGINT NOT NULL,
    turns    TEXT NOT NULL,
    vectors  BYTEA NOT NULL,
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

CREATE TABLE checkpoints (
    item_key BIGINT NOT NULL REFERENCES summary_items ON DELETE CASCADE,
    kind     TEXT COLLATE "C" NOT NULL,
    digest   TEXT COLLATE "C" NOT NULL,
    payload  TEXT NOT NULL,
    PRIMARY KEY (item_key, kind, digest)
);

CREATE TABLE deleted_sessions (
    owner      TEXT COLLATE "C" NOT NULL,
    session_id TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (owner, session_id)
);

-- Each watched file as it was when last read. `file_key` is a digest of its path.
CREATE TABLE watched_files (
    owner       TEXT COLLATE "C" NOT NULL,
    file_key    TEXT COLLATE "C" NOT NULL,
    bytes       BIGINT NOT NULL,
    modified_at BIGINT NOT NULL,
    PRIMARY KEY (owner, file_key)
);

CREATE TABLE jobs (
    id         BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    owner      TEXT COLLATE "C" NOT NULL,
    item_key   BIGINT NOT NULL REFERENCES summary_items ON DELETE CASCADE,
    kind       TEXT COLLATE "C" NOT NULL,
    lane       TEXT NOT NULL,
    state      TEXT NOT NULL,
    attempts   BIGINT NOT NULL DEFAULT 0,
    generation BIGINT NOT NULL DEFAULT 0,
    due_at     BIGINT NOT NULL,
    quiet_at   BIGINT NOT NULL,
    latest_at  BIGINT NOT NULL,
    lease      BIGINT,
    error      TEXT,
    UNIQUE (item_key, kind)
);
CREATE INDEX jobs_by_owner ON jobs (owner, id);
CREATE INDEX jobs_due ON jobs (lane, owner, due_at) WHERE state <> 'failed';

CREATE TABLE daily_usage (
    tenant        TEXT COLLATE "C" NOT NULL,
    day           TEXT COLLATE "C" NOT NULL,
    llm_calls     BIGINT NOT NULL DEFAULT 0,
    input_tokens  BIGINT NOT NULL DEFAULT 0,
    output_tokens BIGINT NOT NULL DEFAULT 0,
    reserved      BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (tenant, day)
);

CREATE TABLE llm_calls (
    id            BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    owner         TEXT COLLATE "C" NOT NULL,
    called_at     BIGINT NOT NULL,
    session_id    TEXT COLLATE "C",
    run_id        TEXT,
    purpose       TEXT NOT NULL,
    model         TEXT NOT NULL,
    input_tokens  BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    latency_ms    BIGINT NOT NULL,
    outcome       TEXT NOT NULL
);
CREATE INDEX llm_calls_by_owner ON llm_calls (owner, id);

CREATE TABLE secrets (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

CREATE TABLE api_keys (
    id         TEXT COLLATE "C" PRIMARY KEY,
    digest     TEXT COLLATE "C" NOT NULL UNIQUE,
    tenant     TEXT,
    user_id    TEXT,
    read_only  BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    revoked_at BIGINT
);
