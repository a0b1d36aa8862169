-- The same as in ../sqlite, where the column is explained. PostgreSQL reads no JSON that has a NUL.
ALTER TABLE summary_items ADD COLUMN repository TEXT COLLATE "C";
UPDATE summary_items SET repository = left(replace(metadata, '\u0000', '\ufffd')::json ->> 'repository', 500)
    WHERE metadata LIKE '%"repository":%';
CREATE INDEX summary_items_by_repository ON summary_items (owner, namespace, repository, ended_at, item_key)
    WHERE repository IS NOT NULL;
