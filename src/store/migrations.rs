//! The SQL migrations of both databases.
//!
//! They are listed here because `sqlx::migrate!` would have all of sqlx, with TLS and SQLite, compiled
//! a second time for the macro.

use sqlx::{
    SqlSafeStr,
    migrate::{Migration, MigrationType, Migrator},
};

/// One migration, with its SQL for each database.
struct Script {
    name: &'static str,
    sqlite: &'static str,
    postgres: &'static str,
}

macro_rules! scripts {
    ($($name:literal),* $(,)?) => {
        &[$(Script {
            name: $name,
            sqlite: include_str!(concat!("../../migrations/sqlite/", $name, ".sql")),
            postgres: include_str!(concat!("../../migrations/postgres/", $name, ".sql")),
        }),*]
    };
}

/// All migrations. A script's version is its place in this list, from 1.
const SCRIPTS: &[Script] = scripts![
    "0001_initial",
    "0002_deletions",
    "0003_parts",
    "0004_facts",
    "0005_dashboard",
    "0006_deletes",
    "0007_bookmarks",
    "0008_repository",
    "0009_spend",
    "0010_passages",
    "0011_repository_digest",
];

pub fn sqlite() -> Migrator {
    migrator(|script| script.sqlite)
}

pub fn postgres() -> Migrator {
    migrator(|script| script.postgres)
}

fn migrator(sql: fn(&Script) -> &'static str) -> Migrator {
    let migration = |(version, script): (i64, &Script)| {
        let description = script.name["0001_".len()..].replace('_', " ");
        Migration::new(version, description.into(), MigrationType::Simple, sql(script).into_sql_str(), false)
    };
    Migrator::with_migrations((1..).zip(SCRIPTS).map(migration).collect())
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[tokio::test]
    async fn the_list_has_every_file_as_sqlx_reads_it() {
        let entries = |migrator: Migrator| -> Vec<_> {
            migrator.iter().map(|it| (it.version, it.description.clone(), it.checksum.clone())).collect()
        };
        for (folder, listed) in [("migrations/sqlite", sqlite()), ("migrations/postgres", postgres())] {
            assert_eq!(entries(listed), entries(Migrator::new(Path::new(folder)).await.unwrap()));
        }
    }
}
