-- The column `repository` holds a digest of the path. The upgrade of items works it out, so it must run again.
DELETE FROM upgrades;
