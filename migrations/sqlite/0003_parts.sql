-- JSON: where each text, call and result lies in `text`. Null where the marks in `text` say it all.
ALTER TABLE turns ADD COLUMN parts TEXT;
