//! Stored text is its owner's only.

#![cfg(unix)]

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use serde_json::json;
use walkdir::WalkDir;

use crate::support::{Data, Server, TestApp, chat};

/// The files that another account could reach and read.
fn readable_by_others(folder: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(folder).into_iter().filter_entry(|entry| {
        entry.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o077 != 0)
    });
    let files = entries.flatten().filter(|entry| entry.file_type().is_file());
    // The test writes the server's log itself.
    files.filter(|file| file.file_name() != "log").map(walkdir::DirEntry::into_path).collect()
}

fn open_to_all(folder: &Path) {
    for entry in WalkDir::new(folder).into_iter().flatten() {
        let mode = if entry.file_type().is_dir() { 0o755 } else { 0o644 };
        fs::set_permissions(entry.path(), Permissions::from_mode(mode)).unwrap();
    }
}

#[tokio::test]
async fn new_and_existing_files_are_private_in_a_folder_that_is_not() {
    let data = Data::sqlite();
    open_to_all(data.folder.path());
    let server = Server::on(data, &[]).await;
    server.store("s1", &chat(&["Ferns"])).await;
    assert_eq!(server.find("ferns").await, json!(["s1"]));
    assert_eq!(readable_by_others(server.data.folder.path()), Vec::<PathBuf>::new());

    let data = server.crash().await;
    assert!(data.folder.path().join("summarization.db-wal").exists());
    open_to_all(data.folder.path());
    let server = Server::on(data, &[]).await;
    let mut readable = readable_by_others(server.data.folder.path());
    readable.retain(|file| file.metadata().unwrap().len() > 0 && !file.ends_with("service.json"));
    assert_eq!(readable, Vec::<PathBuf>::new());
    assert_eq!(server.data.folder.path().metadata().unwrap().permissions().mode() & 0o777, 0o755);
}

#[tokio::test]
async fn a_database_that_a_url_names_is_private_too() {
    let elsewhere = tempfile::TempDir::new().unwrap();
    fs::write(elsewhere.path().join("old one.db"), "").unwrap();
    open_to_all(elsewhere.path());
    std::os::unix::fs::symlink("old one.db", elsewhere.path().join("the link.db")).unwrap();
    for name in ["the%20link.db", "new.db?mode=rwc"] {
        let url = format!("--database-url=sqlite://{}/{name}", elsewhere.path().display());
        let app = TestApp::on(Data::sqlite(), &[&url]).await;
        app.store("s1", &chat(&["Ferns"])).await;
        assert_eq!(readable_by_others(elsewhere.path()), Vec::<PathBuf>::new(), "{name}");
    }
}
