-- The same as in ../sqlite, where the columns are explained.
ALTER TABLE owners ADD COLUMN deletions BIGINT NOT NULL DEFAULT 0;
ALTER TABLE owners ADD COLUMN user_deletion BIGINT NOT NULL DEFAULT 0;
UPDATE deleted_sessions SET deletions = 0;
ALTER TABLE deleted_sessions ADD COLUMN blocks_logs BIGINT NOT NULL DEFAULT 1;
ALTER TABLE deleted_sessions ADD COLUMN turn_keys TEXT;

ALTER TABLE summary_items ADD COLUMN parent_session_id TEXT COLLATE "C";
CREATE INDEX summary_items_by_parent ON summary_items (owner, parent_session_id)
    WHERE parent_session_id IS NOT NULL;
CREATE INDEX summary_items_by_write ON summary_items (written_at);

CREATE TABLE conversation_ends (
    item_key BIGINT NOT NULL REFERENCES summary_items ON DELETE CASCADE,
    history  TEXT COLLATE "C" NOT NULL,
    system   TEXT NOT NULL,
    PRIMARY KEY (item_key, history)
);
CREATE INDEX conversation_ends_by_history ON conversation_ends (history, item_key);

CREATE TABLE upgrades (
    name      TEXT PRIMARY KEY,
    next_item BIGINT NOT NULL
);

DELETE FROM checkpoints WHERE kind = 'recorded';
