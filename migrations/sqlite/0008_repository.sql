-- The first 500 characters of `metadata.repository`, so that a repository's newest sessions are found
-- without reading the others.
ALTER TABLE summary_items ADD COLUMN repository TEXT;
UPDATE summary_items SET repository = substr(json_extract(metadata, '$.repository'), 1, 500)
    WHERE metadata LIKE '%"repository":%';
CREATE INDEX summary_items_by_repository ON summary_items (owner, namespace, repository, ended_at, item_key)
    WHERE repository IS NOT NULL;
