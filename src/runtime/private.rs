//! File permissions that keep files from the machine's other accounts. Windows has no modes; there a user's
//! folders are private.

use std::{fs::DirBuilder, io, path::Path};

/// Makes every file that this process creates its owner's only, from the first moment.
pub fn restrict_new_files() {
    #[cfg(unix)]
    rustix::process::umask(rustix::fs::Mode::RWXG | rustix::fs::Mode::RWXO);
}

/// Creates the folder and those above it, each for its owner only. One that exists stays as it is.
pub fn create_folder(path: &Path) -> io::Result<()> {
    let mut folder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
    folder.recursive(true).create(path)
}

/// Takes all access to a file or folder from everyone but its owner, if it exists.
///
/// It does not open the file, since closing it again would drop the locks that SQLite holds on it.
#[cfg(unix)]
pub fn restrict(path: &Path) {
    use std::{fs, os::unix::fs::PermissionsExt};
    let Ok(mode) = path.metadata().map(|metadata| metadata.permissions().mode()) else { return };
    // Only the owner may change a mode, and some mounted file systems have none. Neither should lock a user out.
    if mode & 0o077 != 0
        && let Err(error) = fs::set_permissions(path, fs::Permissions::from_mode(mode & !0o077))
    {
        tracing::warn!(%error, path = %path.display(), "cannot keep other accounts from reading this");
    }
}

#[cfg(not(unix))]
pub fn restrict(_: &Path) {}
