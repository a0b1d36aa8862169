//! The databases and exports of earlier releases, in `tests/formats`.

use std::path::Path;

use rusqlite::types::Value as Cell;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::{Data, TestApp};

pub fn stored_format_path(path: &str) -> String {
    format!("{}/tests/formats/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// A service on a copy of that folder's database.
pub async fn app_on_stored_format(folder: &str) -> TestApp {
    TestApp::on(data_of(folder).await, &[]).await
}

/// The fixture's database, or its rows on PostgreSQL as the same release would have left them there.
async fn data_of(folder: &str) -> Data {
    let (data, copy) = (Data::new().await, Data::sqlite());
    let is_postgres = data.url().starts_with("postgres");
    let file = if is_postgres { &copy } else { &data }.folder.path().join("summarization.db");
    std::fs::copy(stored_format_path(&format!("{folder}/summarization.db")), &file).unwrap();
    if is_postgres {
        copy_to_postgres(&file, &data.url()).await;
    }
    data
}

async fn copy_to_postgres(file: &Path, url: &str) {
    let (sqlite, mut postgres) =
        (rusqlite::Connection::open(file).unwrap(), PgConnection::connect(url).await.unwrap());
    let version: i64 =
        sqlite.query_row("SELECT MAX(version) FROM _sqlx_migrations", [], |row| row.get(0)).unwrap();
    recap::store::migrations::postgres().run_to(version, &mut postgres).await.unwrap();
    let literal = |value: Cell| match value {
        Cell::Integer(number) => number.to_string(),
        Cell::Text(text) => format!("'{}'", text.replace('\'', "''")),
        Cell::Blob(bytes) => format!("'\\x{}'", hex::encode(bytes)),
        Cell::Null | Cell::Real(_) => "NULL".into(),
    };
    let mut script = String::new();
    let mut tables = sqlite
        .prepare(
            "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB '*sql*' ORDER BY rowid",
        )
        .unwrap();
    for table in tables.query_map([], |row| row.get::<_, String>(0)).unwrap().map(Result::unwrap) {
        let mut select = sqlite.prepare(&format!("SELECT * FROM {table}")).unwrap();
        let (columns, count) = (select.column_names().join(", "), select.column_count());
        let values = |row: &rusqlite::Row| {
            (0..count).map(|at| row.get(at).map(literal)).collect::<Result<Vec<_>, _>>()
        };
        for values in select.query_map([], values).unwrap() {
            script += &format!(
                "INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE VALUES ({});",
                values.unwrap().join(", ")
            );
        }
    }
    for (table, key) in [("summary_items", "item_key"), ("jobs", "id"), ("llm_calls", "id")] {
        script += &format!("SELECT setval(pg_get_serial_sequence('{table}', '{key}'), 1000);");
    }
    sqlx::raw_sql(AssertSqlSafe(script)).execute(&mut postgres).await.unwrap();
}
