-- The same table as in ../sqlite, where the columns are explained.
CREATE TABLE facts (
    item_key      BIGINT PRIMARY KEY REFERENCES summary_items ON DELETE CASCADE,
    turn_count    BIGINT NOT NULL,
    turns_version BIGINT NOT NULL,
    rules         BIGINT NOT NULL,
    filterable    TEXT NOT NULL,
    tally         TEXT NOT NULL
);
