//! Opening and migrating the database.

use std::{
    ffi::c_int,
    sync::{Arc, Once},
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use secrecy::ExposeSecret;
use sqlx::{
    AnyPool, ConnectOptions,
    any::{AnyConnectOptions, AnyPoolOptions},
    migrate::{MigrateError, Migrator},
    sqlite::SqliteConnectOptions,
};
use tokio::sync::broadcast;

use super::{Namespaces, Store, clean_pages, migrations, writer::Writer};
use crate::{
    config::StoreSettings,
    runtime::{data_folder::DataFolder, private},
};

const SQLITE_PRAGMAS: &str = "PRAGMA busy_timeout = 10000; PRAGMA journal_mode = WAL; \
    PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON; \
    PRAGMA journal_size_limit = 67108864";

impl Store {
    /// Opens the database, and migrates it.
    pub async fn open(settings: &StoreSettings) -> anyhow::Result<Self> {
        sqlx::any::install_default_drivers();
        let url = match &settings.database_url {
            Some(url) => url.expose_secret().to_owned(),
            None => SqliteConnectOptions::new()
                .filename(settings.sqlite_file()?)
                .create_if_missing(true)
                .to_url_lossy()
                .into(),
        };
        let options: AnyConnectOptions = url.parse().context("RECAP_DATABASE_URL is not a URL")?;
        let options = options.disable_statement_logging();
        let (pool, writer) = match options.database_url.scheme() {
            "sqlite" => {
                configure_sqlite();
                let _open_lock = match &settings.database_url {
                    None => Some(DataFolder(settings.data_dir()?).lock_open().await?),
                    Some(_) => None,
                };
                let for_writes = sqlite_pool(options.clone(), pool_options(1)).await?;
                restrict_files(&for_writes).await?;
                migrate(&migrations::sqlite(), &for_writes).await?;
                (sqlite_pool(options, pool_options(8)).await?, Writer::queued(for_writes)?)
            }
            "postgres" | "postgresql" => {
                let pool = pool_options(16).connect_with(options).await.context("cannot reach PostgreSQL")?;
                migrate(&migrations::postgres(), &pool).await?;
                (pool.clone(), Writer::Concurrent(pool))
            }
            other => {
                bail!("RECAP_DATABASE_URL starts with `{other}:`; recap supports postgres:// and sqlite://")
            }
        };
        let (written, _) = broadcast::channel(4096);
        Ok(Self {
            namespaces: Namespaces::default(),
            embedding_model: None,
            pool,
            writer: Arc::new(writer),
            readiness: Arc::default(),
            written,
            guard_counts: Default::default(),
        })
    }
}

fn configure_sqlite() {
    /// A savepoint copies the pages that its write changes. One fold's exceed SQLite's default of 64 KiB,
    /// past which they go through a temporary file. SQLite writes that file in pieces of this size,
    /// and takes a piece of 128 KiB or more for a full disk.
    const SAVEPOINT_BYTES: c_int = 127 << 10;
    static BEFORE_ANY_CONNECTION: Once = Once::new();
    #[expect(unsafe_code)]
    BEFORE_ANY_CONNECTION.call_once(|| {
        // SAFETY: the option takes one int, and no connection is opened until this has returned.
        unsafe {
            libsqlite3_sys::sqlite3_config(libsqlite3_sys::SQLITE_CONFIG_STMTJRNL_SPILL, SAVEPOINT_BYTES)
        };
    });
}

fn pool_options(size: u32) -> AnyPoolOptions {
    AnyPoolOptions::new().max_connections(size).acquire_timeout(Duration::from_secs(10))
}

async fn sqlite_pool(options: AnyConnectOptions, pool: AnyPoolOptions) -> anyhow::Result<AnyPool> {
    ensure!(
        options.database_url.query_pairs().all(|(name, _)| name != "vfs"),
        "RECAP_DATABASE_URL must not name a `vfs`: recap needs its own, to take deleted text off the disk"
    );
    let pool = clean_pages::connect(pool.test_before_acquire(false), options, SQLITE_PRAGMAS);
    pool.await.context("cannot open the SQLite database")
}

/// Makes the database's files their owner's only. SQLite gives those that it adds later the database's mode.
async fn restrict_files(pool: &AnyPool) -> anyhow::Result<()> {
    // SQLite has resolved the URL and any symbolic link. A database in memory has no name.
    let query = sqlx::query_scalar("SELECT file FROM pragma_database_list WHERE name = 'main'");
    let file: String = query.fetch_one(pool).await.context("cannot open the SQLite database")?;
    for suffix in ["", "-wal", "-shm"].into_iter().filter(|_| !file.is_empty()) {
        private::restrict(format!("{file}{suffix}").as_ref());
    }
    Ok(())
}

async fn migrate(migrator: &Migrator, pool: &AnyPool) -> anyhow::Result<()> {
    match migrator.run(pool).await {
        Err(MigrateError::VersionMissing(version)) => {
            bail!("this database has migration {version}, from a newer release of recap: upgrade recap")
        }
        outcome => outcome.context("cannot migrate the database"),
    }
}
