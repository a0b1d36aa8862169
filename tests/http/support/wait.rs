//! Waiting for what the service does in the background.

use std::fs;

use serde_json::json;

use super::{Client, Folder};

/// Polls until `probe` gives a value. The limit only turns a hang into a failure.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    for _ in 0..1200 {
        if let Some(value) = probe().await {
            return value;
        }
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    panic!("never happened: {what}");
}

/// Whether the process is gone, or is a zombie.
pub fn has_ended(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "))
}

/// The flags with which a service watches the folder, for tenant `acme` and user `ann`.
pub fn watch_flags(folder: &Folder) -> [&str; 5] {
    ["--watch", folder.path(), "--watch-interval=20ms", "--tenant=acme", "--user=ann"]
}

pub async fn until_turn_count(client: &Client, session: &str, turns: usize) {
    let path = format!("/sessions/{session}");
    eventually("the file is read", async || {
        (client.get(&path).await.json()["turn_count"] == turns).then_some(())
    })
    .await;
}

/// Waits until the watcher has scanned the folder again, by adding a session named `marker`.
/// Files are read in the order of their names, so the marker must sort last.
pub async fn until_next_scan(client: &Client, folder: &Folder, marker: &str) {
    folder.write(
        &format!("{marker}.json"),
        json!({"id": marker, "turns": [{"role": "user", "content": "Hi"}]}).to_string(),
    );
    until_turn_count(client, marker, 1).await;
}
