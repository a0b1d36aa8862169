-- The same as in ../sqlite, where the columns are explained.
CREATE INDEX owners_by_tenant ON owners (tenant);

ALTER TABLE summary_items ADD COLUMN written_at BIGINT NOT NULL
    DEFAULT CAST(EXTRACT(EPOCH FROM now()) * 1000 AS BIGINT);

CREATE TABLE sign_ins (
    digest     TEXT COLLATE "C" PRIMARY KEY,
    key_digest TEXT NOT NULL,
    tenant     TEXT,
    user_id    TEXT,
    expires_at BIGINT NOT NULL
);
