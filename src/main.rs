//! The `recap` binary: it sets up the memory allocators, and runs the command.

/// The global allocator. Rows and documents are allocated on one thread and freed on another, which glibc
/// does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    give_large_blocks_back();
    recap::cli::main()
}

/// Makes glibc return large freed blocks to the system. SQLite allocates from glibc, which would keep freed
/// blocks of up to 32 MiB for each connection.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code)]
fn give_large_blocks_back() {
    for threshold in [libc::M_MMAP_THRESHOLD, libc::M_TRIM_THRESHOLD] {
        // SAFETY: the call takes two numbers, and no other thread runs yet.
        unsafe { libc::mallopt(threshold, 4 << 20) };
    }
}
