CREATE INDEX owners_by_tenant ON owners (tenant);

-- When its turns, title or metadata last changed, for the retention setting. That was not kept
-- before, so older items count from now.
ALTER TABLE summary_items ADD COLUMN written_at BIGINT NOT NULL DEFAULT 0;
UPDATE summary_items SET written_at = unixepoch() * 1000;

-- Browsers that are signed in. `digest` is of the cookie; tenant and user are as they were typed.
CREATE TABLE sign_ins (
    digest     TEXT PRIMARY KEY,
    key_digest TEXT NOT NULL,
    tenant     TEXT,
    user_id    TEXT,
    expires_at BIGINT NOT NULL
) WITHOUT ROWID;
