//! Tests of finding a folder's repository, on disk and from its path alone.

use std::{collections::BTreeMap, fs, path::PathBuf};

use tempfile::TempDir;

use super::{Repository, add_repository};

/// A made-up disk, whose home folder is `ann`. `@` in a file stands for its root.
struct Disk {
    root: PathBuf,
    _folder: TempDir,
}

impl Disk {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for (name, content) in files {
            fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            fs::write(root.join(name), content.replace('@', root.to_str().unwrap())).unwrap();
        }
        Self { root, _folder: folder }
    }

    #[track_caller]
    fn assert(&self, folders: &[&str], path: &str, name: &str) {
        for folder in folders {
            let found = Repository::find_with_home(
                self.root.join(folder).to_str().unwrap(),
                Some(&self.root.join("ann")),
            );
            assert_eq!(found.path, self.root.join(path).to_str().unwrap(), "{folder}");
            assert_eq!(found.name.as_deref(), Some(name), "{folder}");
        }
    }
}

#[test]
fn subfolders_worktrees_and_links_lead_to_the_main_worktree() {
    let disk = Disk::with(&[
        ("shop/.git/HEAD", ""),
        ("shop/src/deep/main.rs", ""),
        ("shop/.git/worktrees/login/commondir", "../..\n"),
        ("login/.git", "gitdir: @/shop/.git/worktrees/login\n"),
        ("login/src/main.rs", ""),
        ("relative/.git", "gitdir: ../shop/.git/worktrees/login\r\n"),
        ("ann/.codex/worktrees/4f2a/store/.git", "gitdir: @/shop/.git/worktrees/login"),
        ("pruned/.git", "gitdir: @/shop/.git/worktrees/pruned"),
        ("shop/vendor/other/.git/HEAD", ""),
        ("shop/notes/.git", "not a link"),
    ]);
    std::os::unix::fs::symlink(disk.root.join("shop/src"), disk.root.join("link")).unwrap();
    let present =
        ["shop", "shop/", "shop/src/deep", "shop/src/..", "shop/.git", "shop/notes", "link", "link/deep"];
    let worktrees = ["login", "login/src", "relative", "pruned", "ann/.codex/worktrees/4f2a/store"];
    let removed = ["shop/build/out", "link/gone", "shop/.claude/worktrees/x/src", "shop.worktrees/x"];
    disk.assert(&[&present[..], &worktrees, &removed].concat(), "shop", "shop");
    disk.assert(&["shop/vendor/other"], "shop/vendor/other", "other");
}

#[test]
fn a_submodule_is_one_repository_in_every_worktree() {
    let disk = Disk::with(&[
        ("shop/.git/modules/lib/HEAD", ""),
        ("shop/.git/modules/lib/config", "[core]\n\tbare = false\n\tworktree = ../../../lib\n"),
        ("shop/lib/.git", "gitdir: ../.git/modules/lib"),
        ("shop/lib/src/lib.rs", ""),
        ("shop/.git/modules/lib/worktrees/fix/commondir", "../.."),
        ("fix/.git", "gitdir: @/shop/.git/modules/lib/worktrees/fix"),
        ("shop/.git/worktrees/login/commondir", "../.."),
        ("shop/.git/worktrees/login/modules/lib/HEAD", ""),
        ("login/.git", "gitdir: @/shop/.git/worktrees/login"),
        ("login/lib/.git", "gitdir: ../../shop/.git/worktrees/login/modules/lib"),
    ]);
    disk.assert(&["shop/lib", "shop/lib/src", "fix", "login/lib"], "shop/lib", "lib");
}

#[test]
fn the_worktrees_of_a_bare_repository_share_it() {
    let disk = Disk::with(&[
        ("shop.git/HEAD", ""),
        ("shop.git/objects/pack", ""),
        ("shop.git/worktrees/main/commondir", "../.."),
        ("main/.git", "gitdir: @/shop.git/worktrees/main"),
        ("shop.git/inside/.git", "gitdir: @/shop.git/worktrees/main"),
        ("tram/.git", "gitdir: ./.bare"),
        ("tram/.bare/HEAD", ""),
        ("tram/.bare/worktrees/main/commondir", "../.."),
        ("tram/main/.git", "gitdir: @/tram/.bare/worktrees/main"),
    ]);
    disk.assert(&["main", "shop.git", "shop.git/inside"], "shop.git", "shop");
    disk.assert(&["tram", "tram/main"], "tram", "tram");
}

#[test]
fn a_repository_at_or_above_home_claims_no_folder_under_it() {
    let disk = Disk::with(&[(".git/HEAD", ""), ("ann/.git/HEAD", ""), ("ann/alder/api/main.rs", "")]);
    disk.assert(&["ann"], "ann", "ann");
    disk.assert(&["ann/alder/api"], "ann/alder/api", "api");
    disk.assert(&["ann/gone"], "ann/gone", "gone");
}

#[test]
fn a_folder_that_is_not_here_is_judged_by_its_path() {
    for (folder, path, name) in [
        ("/w/clients/alder/api/", "/w/clients/alder/api", "api"),
        ("/w//shop/./src/..", "/w/shop", "shop"),
        ("/w/shop/.worktrees/ann/login/src", "/w/shop", "shop"),
        ("/w/shop/.claude/worktrees/x", "/w/shop", "shop"),
        ("/home/ann/.codex/worktrees/4f2a/shop/src", "/home/ann/.codex/worktrees/4f2a/shop", "shop"),
        ("/Users/ann/.cursor/worktrees/shop/x1/src", "/Users/ann/.cursor/worktrees/shop/x1", "shop"),
        ("/home/ann/.worktrees/login/shop", "/home/ann/.worktrees/login/shop", "shop"),
        (r"C:\w\shop.worktrees\login", r"C:\w\shop", "shop"),
        ("c:/w/shop/", r"C:\w\shop", "shop"),
        (r"\\?\C:\w\shop", r"C:\w\shop", "shop"),
        (r"\\?\UNC\files\w\shop", r"\\files\w\shop", "shop"),
        (r"\\files\w\shop\.claude\worktrees\x", r"\\files\w\shop", "shop"),
    ] {
        let guessed = Repository::guess(folder);
        assert_eq!((&*guessed.path, guessed.name.as_deref()), (path, Some(name)), "{folder}");
    }
    assert_eq!(Repository::find(r"c:\w\shop").path, r"C:\w\shop");
}

#[test]
fn only_a_folder_outside_git_may_be_part_of_one_above_it() {
    let candidates = |folder| Repository::guess(folder).candidates();
    assert_eq!(candidates("/home/bob/alder/api"), ["/home/bob/alder/api", "/home/bob/alder"]);
    assert_eq!(candidates(r"C:\Users\bob\alder\api"), [r"C:\Users\bob\alder\api", r"C:\Users\bob\alder"]);
    assert_eq!(candidates("/home/bob"), ["/home/bob"]);
    let disk = Disk::with(&[("work/shop/.git/HEAD", "")]);
    let shop = disk.root.join("work/shop").display().to_string();
    assert_eq!(Repository::find(&shop).candidates(), [shop]);
}

#[test]
fn a_stored_session_gets_its_repository_once() {
    let mut metadata = BTreeMap::from([("project".to_owned(), "shop".to_owned())]);
    assert!(!add_repository(&mut metadata, Repository::find));
    metadata.insert("cwd".into(), r"C:\w\shop\.worktrees\x".into());
    assert!(add_repository(&mut metadata, Repository::find));
    metadata.insert("cwd".into(), r"C:\w\tram".into());
    assert!(!add_repository(&mut metadata, Repository::find));
    assert_eq!(metadata["repository"], r"C:\w\shop");
}
