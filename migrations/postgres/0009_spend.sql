-- The same as in ../sqlite, where the columns are explained.
CREATE TABLE charges (
    owner          TEXT COLLATE "C" NOT NULL,
    id             BIGINT NOT NULL,
    item_key       BIGINT NOT NULL REFERENCES summary_items ON DELETE CASCADE,
    charged_at     BIGINT,
    model          TEXT NOT NULL,
    input          BIGINT NOT NULL,
    cache_read     BIGINT NOT NULL,
    cache_write    BIGINT NOT NULL,
    cache_write_1h BIGINT NOT NULL,
    output         BIGINT NOT NULL,
    cost           BIGINT,
    saved_tokens   BIGINT,
    saved          BIGINT,
    unmatched      BIGINT NOT NULL,
    PRIMARY KEY (owner, id)
);
CREATE INDEX charges_by_item ON charges (item_key, unmatched);

ALTER TABLE summary_items ADD COLUMN spend TEXT;

DELETE FROM watched_files;
