-- What an agent's provider has counted for one answer. `id` is a digest of the answer's identity, so one that
-- several logs repeat is stored once. Amounts are billionths of a US dollar, and null without a known price.
-- Only the proxy's rows have a saving. They are `unmatched` until a log has reported the same answer.
CREATE TABLE charges (
    owner          TEXT NOT NULL,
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

-- JSON: the sum of the item's charges.
ALTER TABLE summary_items ADD COLUMN spend TEXT;

-- Each log is read once more, for its counts.
DELETE FROM watched_files;
