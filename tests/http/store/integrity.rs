//! Cleaning SQLite's pages on their way to the file harms none of them.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::json;

use crate::support::{CommandOutput, Data, Server, TestApp, chat, column};

const SESSIONS: usize = 12;
const STEPS: usize = 200;

/// Rows that share a page, that just fill one, and that overflow. Some are full of the byte that marks a leaf.
fn turn(random: &mut Rng, session: usize) -> String {
    let bytes =
        [random.usize(1..200), random.usize(3900..4200), random.usize(5000..60_000)][random.usize(0..5) % 3];
    let filler = ["fern ", "\r", "é\r "][random.usize(0..3)];
    format!("marker{session}x {} {}", filler.repeat(bytes / filler.len()), random.u32(..))
}

#[tokio::test]
async fn random_writes_deletes_and_restarts_leave_a_sound_file() {
    let seeds = std::env::var("RECAP_TEST_SEEDS").map_or(2, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let (mut app, mut random) = (TestApp::on(Data::sqlite(), &[]).await, Rng::with_seed(seed));
        let mut stored: BTreeMap<usize, Vec<String>> = BTreeMap::new();
        for _ in 0..STEPS {
            let session = random.usize(0..SESSIONS);
            let path = format!("/sessions/s{session}");
            let texts: Vec<_> = (0..random.usize(1..5)).map(|_| turn(&mut random, session)).collect();
            let body = json!({"turns": chat(&texts.iter().map(String::as_str).collect::<Vec<_>>())});
            match random.usize(0..20) {
                0..10 => {
                    app.post(&format!("{path}/turns"), body).await.ok();
                    stored.entry(session).or_default().extend(texts);
                }
                10..13 => {
                    app.put(&path, body).await.ok();
                    stored.insert(session, texts);
                }
                13..17 => {
                    let status = if stored.remove(&session).is_some() { 204 } else { 404 };
                    assert_eq!(app.delete(&path).await.status, status, "seed {seed}");
                }
                // Pages reach the file only when the log is moved there.
                17..19 => drop(app.app.store.truncate_wal().await),
                _ => app = app.restart(&[]).await,
            }
        }
        let app = app.restart(&[]).await;
        let database = rusqlite::Connection::open(app.data_dir().join("summarization.db")).unwrap();
        let verdict: String = database.query_row("PRAGMA integrity_check", [], |row| row.get(0)).unwrap();
        assert_eq!(verdict, "ok", "seed {seed}");
        for session in 0..SESSIONS {
            match stored.get(&session) {
                Some(texts) => {
                    let turns = app.turns_of(&format!("s{session}")).await;
                    assert!(column(&turns, "text") == json!(texts), "seed {seed}, session {session}");
                }
                None => assert!(app.data.files_with(&format!("marker{session}x")).is_empty(), "seed {seed}"),
            }
        }
    }
}

#[tokio::test]
async fn a_database_url_cannot_choose_another_vfs() {
    let data = Data::sqlite();
    let url = format!("--database-url={}?mode=rwc&vfs=unix", data.url());
    CommandOutput::of(Server::command().args(["serve", &url]).args(&data.flags)).await.fails_with(
        "recap: RECAP_DATABASE_URL must not name a `vfs`: recap needs its own, to take deleted text off \
         the disk",
    );
}

/// Writes that share a commit get a savepoint each, and no client can make them share one.
#[tokio::test]
async fn a_savepoint_may_change_more_than_it_keeps_in_memory() {
    let app = TestApp::on(Data::sqlite(), &[]).await;
    app.store("s1", &chat(&[&" ".repeat(6_000_000)])).await;
    app.data
        .sql("PRAGMA secure_delete = ON; BEGIN IMMEDIATE; SAVEPOINT w; DELETE FROM turns; ROLLBACK")
        .await;
}
