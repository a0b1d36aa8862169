//! Keeps stale copies of rows out of the SQLite file.
//!
//! `secure_delete` zeroes a deleted row, but not the copies that SQLite leaves in the unused middle
//! of a page when it rearranges one. So that space is zeroed whenever a page goes to the file, and
//! a delete need not rewrite anything else. See <https://sqlite.org/fileformat.html#b_tree_pages>.
//!
//! This is a SQLite VFS. It knows a page with rows by its first byte, which is safe only up to
//! [`MAX_PAGES`]. So it is not the default VFS, and only [`connect`] names it, which also sets that limit.

#![expect(unsafe_code)]

use std::{
    ffi::{CStr, c_char, c_int, c_void},
    ops::Range,
    ptr,
    sync::Once,
};

use libsqlite3_sys::{
    SQLITE_OK, SQLITE_OPEN_MAIN_DB, sqlite3_file, sqlite3_io_methods, sqlite3_vfs, sqlite3_vfs_find,
    sqlite3_vfs_register,
};
use sqlx::{
    AnyPool, AssertSqlSafe, Executor,
    any::{AnyConnectOptions, AnyPoolOptions},
};

const VFS_NAME: &CStr = c"recap";
/// The first byte of a page with rows.
const TABLE_LEAF: u8 = 13;
/// The most pages that a database may have. Overflow and free pages begin with a page's number, and up to
/// this limit none can pass for a leaf.
const MAX_PAGES: u32 = u32::from_be_bytes([TABLE_LEAF, 0, 0, 0]) - 1;

/// Opens a pool whose connections clean the pages that they write. Each first runs `pragmas`.
pub(super) async fn connect(
    pool: AnyPoolOptions,
    mut options: AnyConnectOptions,
    pragmas: &'static str,
) -> sqlx::Result<AnyPool> {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(register);
    options.database_url.query_pairs_mut().append_pair("vfs", &VFS_NAME.to_string_lossy());
    let pool = pool.after_connect(move |connection, _| {
        let pragmas = format!("{pragmas}; PRAGMA max_page_count = {MAX_PAGES}");
        Box::pin(async move { connection.execute(AssertSqlSafe(pragmas)).await.map(drop) })
    });
    pool.connect_with(options).await
}

/// The space between a leaf's list of rows and the rows themselves.
fn unused_middle(page: &[u8]) -> Option<Range<usize>> {
    let &[TABLE_LEAF, _, _, a, b, c, d, ..] = page else { return None };
    let rows = u16::from_be_bytes([a, b]);
    let content = u16::from_be_bytes([c, d]);
    Some(8 + 2 * usize::from(rows)..usize::from(content)).filter(|middle| page.get(middle.clone()).is_some())
}

/// A copy of one of SQLite's method tables with one function replaced, and a pointer to the original.
#[repr(C)]
struct WrappedMethods<T> {
    ours: T,
    system: *const T,
}

fn register() {
    // SAFETY: the default VFS lives as long as the process, and so does the leaked copy.
    unsafe {
        let system = sqlite3_vfs_find(ptr::null());
        let size = methods_offset(&*system) + size_of::<WrappedMethods<sqlite3_io_methods>>();
        let ours =
            sqlite3_vfs { zName: VFS_NAME.as_ptr(), szOsFile: size as c_int, xOpen: Some(open), ..*system };
        sqlite3_vfs_register(Box::into_raw(Box::new(WrappedMethods { ours, system })).cast(), 0);
    }
}

/// Where a file's [`WrappedMethods`] start: after the default VFS's own data for that file.
fn methods_offset(system: &sqlite3_vfs) -> usize {
    (system.szOsFile as usize).next_multiple_of(align_of::<WrappedMethods<sqlite3_io_methods>>())
}

unsafe extern "C" fn open(
    vfs: *mut sqlite3_vfs,
    name: *const c_char,
    file: *mut sqlite3_file,
    flags: c_int,
    granted: *mut c_int,
) -> c_int {
    // SAFETY: `vfs` is the one from `register`, and `file` has the size that it asked for.
    unsafe {
        let system = (*vfs.cast::<WrappedMethods<sqlite3_vfs>>()).system;
        let status =
            (*system).xOpen.expect("a VFS opens files")(system.cast_mut(), name, file, flags, granted);
        // The log's pages have checksums, and it is emptied after a delete.
        if status == SQLITE_OK && flags & SQLITE_OPEN_MAIN_DB != 0 {
            let methods =
                file.byte_add(methods_offset(&*system)).cast::<WrappedMethods<sqlite3_io_methods>>();
            let system = (*file).pMethods;
            methods.write(WrappedMethods {
                ours: sqlite3_io_methods { xWrite: Some(write), ..*system },
                system,
            });
            (*file).pMethods = methods.cast();
        }
        status
    }
}

/// Writes a page with its unused middle zeroed. SQLite writes a database a whole page at a time.
unsafe extern "C" fn write(file: *mut sqlite3_file, bytes: *const c_void, length: c_int, at: i64) -> c_int {
    // SAFETY: only `open` sets this method, and `bytes` holds `length` of them.
    unsafe {
        let mut page = std::slice::from_raw_parts(bytes.cast::<u8>(), length as usize).to_vec();
        if let Some(middle) = unused_middle(&page) {
            page[middle].fill(0);
        }
        let system = (*(*file).pMethods.cast::<WrappedMethods<sqlite3_io_methods>>()).system;
        (*system).xWrite.expect("a file can be written")(file, page.as_ptr().cast(), length, at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_connections_with_the_page_limit_use_the_vfs() {
        sqlx::any::install_default_drivers();
        let folder = tempfile::TempDir::new().unwrap();
        let url = format!("sqlite://{}/test.db?mode=rwc", folder.path().display());
        let pool =
            connect(AnyPoolOptions::new(), url.parse().unwrap(), "PRAGMA secure_delete = ON").await.unwrap();
        let limit: i64 = sqlx::query_scalar("PRAGMA max_page_count").fetch_one(&pool).await.unwrap();
        assert_eq!(limit, i64::from(MAX_PAGES));
        // SAFETY: there is always a default VFS, and its name lives as long as the process.
        let default = unsafe { CStr::from_ptr((*sqlite3_vfs_find(ptr::null())).zName) };
        assert_ne!(default, VFS_NAME);
    }
}
