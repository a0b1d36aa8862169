-- How often the session was deleted, so that work which began before a delete can tell.
ALTER TABLE deleted_sessions ADD COLUMN deletions BIGINT NOT NULL DEFAULT 1;
