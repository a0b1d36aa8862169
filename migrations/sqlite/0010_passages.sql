-- On a root's row: the vectors of its session's title, requests, answers and commit subjects, one after another.
-- Null until they are made, and empty for a session without tool calls.
ALTER TABLE node_vectors ADD COLUMN passages BLOB;
