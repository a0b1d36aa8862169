//! Keeps stale copies of rows out of the SQLite file.
//!
//! `secure_delete` zeroes a deleted row, but not the copies that SQLite leaves in the unused middle
//! of a page when it rearranges one. So that space is zeroed whenever a page goes to the file, and
//! a delete need not rewrite anything else. See <https://sqlite.org/fileformat.html#b_tree_pages>.

use std::{
    ffi::{c_char, c_int, c_void},
    ops::Range,
    ptr,
};

use libsqlite3_sys::{
    SQLITE_OK, SQLITE_OPEN_MAIN_DB, sqlite3_file, sqlite3_io_methods, sqlite3_vfs, sqlite3_vfs_find,
    sqlite3_vfs_register,
};

/// The first byte of a page with rows.
const TABLE_LEAF: u8 = 13;
/// Overflow and free pages begin with a page's number. Up to here, none can pass for a leaf.
pub(super) const MOST_PAGES: u32 = u32::from_be_bytes([TABLE_LEAF, 0, 0, 0]) - 1;

/// The space between a leaf's list of rows and the rows themselves.
fn unused_middle(page: &[u8]) -> Option<Range<usize>> {
    let &[TABLE_LEAF, _, _, a, b, c, d, ..] = page else { return None };
    let (rows, content) = (u16::from_be_bytes([a, b]), u16::from_be_bytes([c, d]));
    Some(8 + 2 * usize::from(rows)..usize::from(content)).filter(|middle| page.get(middle.clone()).is_some())
}

/// The system's own, behind a copy in which one function is ours.
#[repr(C)]
struct Wrapped<T> {
    ours: T,
    system: *const T,
}

/// Makes it apply to every database that is opened from now on. Call it once.
pub(super) fn install() {
    // SAFETY: the default VFS lives as long as the process, and so does the leaked copy.
    unsafe {
        let system = sqlite3_vfs_find(ptr::null());
        let size = methods_offset(&*system) + size_of::<Wrapped<sqlite3_io_methods>>();
        let ours =
            sqlite3_vfs { zName: c"recap".as_ptr(), szOsFile: size as c_int, xOpen: Some(open), ..*system };
        sqlite3_vfs_register(Box::into_raw(Box::new(Wrapped { ours, system })).cast(), 1);
    }
}

/// A file's methods lie behind what the system keeps of it.
fn methods_offset(system: &sqlite3_vfs) -> usize {
    (system.szOsFile as usize).next_multiple_of(align_of::<Wrapped<sqlite3_io_methods>>())
}

unsafe extern "C" fn open(
    vfs: *mut sqlite3_vfs,
    name: *const c_char,
    file: *mut sqlite3_file,
    flags: c_int,
    granted: *mut c_int,
) -> c_int {
    // SAFETY: `vfs` is the one from `install`, and `file` has the size that it asked for.
    unsafe {
        let system = (*vfs.cast::<Wrapped<sqlite3_vfs>>()).system;
        let status =
            (*system).xOpen.expect("a VFS opens files")(system.cast_mut(), name, file, flags, granted);
        // The log's pages have checksums, and it is emptied after a delete.
        if status == SQLITE_OK && flags & SQLITE_OPEN_MAIN_DB != 0 {
            let methods = file.byte_add(methods_offset(&*system)).cast::<Wrapped<sqlite3_io_methods>>();
            let system = (*file).pMethods;
            methods.write(Wrapped { ours: sqlite3_io_methods { xWrite: Some(write), ..*system }, system });
            (*file).pMethods = methods.cast();
        }
        status
    }
}

/// SQLite writes a database a whole page at a time.
unsafe extern "C" fn write(file: *mut sqlite3_file, bytes: *const c_void, length: c_int, at: i64) -> c_int {
    // SAFETY: only `open` sets this method, and `bytes` holds `length` of them.
    unsafe {
        let mut page = std::slice::from_raw_parts(bytes.cast::<u8>(), length as usize).to_vec();
        if let Some(middle) = unused_middle(&page) {
            page[middle].fill(0);
        }
        let system = (*(*file).pMethods.cast::<Wrapped<sqlite3_io_methods>>()).system;
        (*system).xWrite.expect("a file can be written")(file, page.as_ptr().cast(), length, at)
    }
}
