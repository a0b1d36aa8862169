-- The same as in ../sqlite, where the column is explained.
ALTER TABLE node_vectors ADD COLUMN passages BYTEA;
