-- What happened in a session's first `turn_count` turns. It is derived, and made anew if the item's
-- `turns_version` or the code's `rules` are not these.
CREATE TABLE facts (
    item_key      INTEGER PRIMARY KEY REFERENCES summary_items ON DELETE CASCADE,
    turn_count    BIGINT NOT NULL,
    turns_version BIGINT NOT NULL,
    rules         BIGINT NOT NULL,
    -- JSON: what lists show and filter by; and all the facts, with what it takes to read on.
    filterable    TEXT NOT NULL,
    tally         TEXT NOT NULL
);
