-- Deletes are counted for each owner, so that work under way can tell whether one has come between.
-- `user_deletion` is the count at which the whole user was last erased, and a deleted session's
-- `deletions` is now the count at which it was deleted.
ALTER TABLE owners ADD COLUMN deletions BIGINT NOT NULL DEFAULT 0;
ALTER TABLE owners ADD COLUMN user_deletion BIGINT NOT NULL DEFAULT 0;
UPDATE deleted_sessions SET deletions = 0;
-- 0 for a session that has only expired: its log may go on.
ALTER TABLE deleted_sessions ADD COLUMN blocks_logs BIGINT NOT NULL DEFAULT 1;
-- JSON: hashes by which its turns are known when a log or a client brings them again.
ALTER TABLE deleted_sessions ADD COLUMN turn_keys TEXT;

-- Set for a subagent, from its metadata.
ALTER TABLE summary_items ADD COLUMN parent_session_id TEXT;
CREATE INDEX summary_items_by_parent ON summary_items (owner, parent_session_id)
    WHERE parent_session_id IS NOT NULL;
CREATE INDEX summary_items_by_write ON summary_items (written_at);

-- How each proxied conversation without an id ends, as digests of its messages and of its system prompt.
CREATE TABLE conversation_ends (
    item_key BIGINT NOT NULL REFERENCES summary_items ON DELETE CASCADE,
    history  TEXT NOT NULL,
    system   TEXT NOT NULL,
    PRIMARY KEY (item_key, history)
);
CREATE INDEX conversation_ends_by_history ON conversation_ends (history, item_key);

-- How far each upgrade of the stored items has come: the items before `next_item` are done.
CREATE TABLE upgrades (
    name      TEXT PRIMARY KEY,
    next_item BIGINT NOT NULL
);

DELETE FROM checkpoints WHERE kind = 'recorded';
