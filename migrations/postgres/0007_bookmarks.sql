-- Where `recap hook` goes on reading the file. The command writes and reads it; it holds no conversation text.
ALTER TABLE watched_files ADD COLUMN bookmark TEXT;
