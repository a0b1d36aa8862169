//! The service in the test's own process, and its data.

use std::{
    ops::Deref,
    path::{Path, PathBuf},
    sync::Arc,
};

use clap::{CommandFactory, FromArgMatches};
use recap::{
    app::App,
    cli::{Cli, Command},
    http::server,
    model::Owner,
};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;
use tokio::{net::TcpListener, task::JoinHandle};

use super::{Client, CommandOutput, Server};

/// A flag that lets the proxy wait a minute for the database. On a busy machine a write can take
/// longer than the default allows, and the proxy would skip the request.
pub const LONG_PROXY_TIMEOUT: &str = "--proxy-database-timeout=1m";

/// The service in this process, on a loopback port, with data of its own. It summarizes only on
/// demand, unless a flag says otherwise.
pub struct TestApp {
    pub app: Arc<App>,
    client: Client,
    server: JoinHandle<()>,
    pub data: Data,
}

/// A data folder, and the flags that name it and its database.
pub struct Data {
    pub folder: TempDir,
    pub flags: Vec<String>,
}

impl Data {
    pub async fn new() -> Self {
        let Self { folder, mut flags } = Self::sqlite();
        if let Ok(server) = std::env::var("RECAP_TEST_POSTGRES_URL") {
            let name = format!("recap_test_{}", uuid::Uuid::new_v4().simple());
            let mut admin = PgConnection::connect(&server).await.unwrap();
            sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {name}")))
                .execute(&mut admin)
                .await
                .unwrap();
            let mut url: reqwest::Url = server.parse().unwrap();
            url.set_path(&name);
            flags.push(format!("--database-url={url}"));
        }
        Self { folder, flags }
    }

    /// Another folder on the same database.
    pub fn replica(&self) -> Self {
        let folder = TempDir::new().unwrap();
        let flags =
            vec![format!("--data-dir={}", folder.path().display()), format!("--database-url={}", self.url())];
        Self { folder, flags }
    }

    /// A folder with a SQLite database, whatever the other tests run on.
    pub fn sqlite() -> Self {
        let folder = TempDir::new().unwrap();
        Self { flags: vec![format!("--data-dir={}", folder.path().display())], folder }
    }

    pub fn url(&self) -> String {
        let url = self.flags.iter().find_map(|flag| flag.strip_prefix("--database-url="));
        url.map_or(format!("sqlite://{}/summarization.db", self.folder.path().display()), String::from)
    }

    /// `recap key` on this database.
    pub async fn key(&self, arguments: &[&str]) -> CommandOutput {
        CommandOutput::of(Server::command().arg("key").args(arguments).args(&self.flags)).await
    }

    /// The files in the folder that have `text` in them.
    pub fn files_with(&self, text: &str) -> Vec<PathBuf> {
        let files =
            walkdir::WalkDir::new(self.folder.path()).into_iter().flatten().map(walkdir::DirEntry::into_path);
        let pattern = regex::bytes::Regex::new(&regex::escape(text)).unwrap();
        files.filter(|file| std::fs::read(file).is_ok_and(|bytes| pattern.is_match(&bytes))).collect()
    }

    /// Changes the database behind the server's back, as the passing of time would.
    pub async fn sql(&self, statement: &'static str) {
        sqlx::any::install_default_drivers();
        sqlx::raw_sql(statement)
            .execute(&mut sqlx::AnyConnection::connect(&self.url()).await.unwrap())
            .await
            .unwrap();
    }
}

impl TestApp {
    pub async fn start() -> Self {
        Self::with(&[]).await
    }

    /// A service with the sessions in `examples/`, summarized.
    pub async fn with_examples() -> Self {
        let app = Self::start().await;
        for name in ["checkout-timeouts", "offsite-planning"] {
            app.put(&format!("/sessions/{name}"), super::example(&format!("{name}.json"))).await.ok();
            app.summarize(name).await;
        }
        app
    }

    pub async fn with(flags: &[&str]) -> Self {
        Self::on(Data::new().await, flags).await
    }

    pub async fn on(data: Data, flags: &[&str]) -> Self {
        let fixed = ["recap", "serve", "--summarize-after=never", "--embed-model=off", LONG_PROXY_TIMEOUT]
            .into_iter()
            .chain(data.flags.iter().map(String::as_str));
        // The developer's own RECAP_ variables must not reach a test.
        let command = Cli::command()
            .mut_subcommand("serve", |serve| serve.args_override_self(true).mut_args(|arg| arg.env(None)));
        let Command::Serve(settings) =
            Cli::from_arg_matches(&command.get_matches_from(fixed.chain(flags.iter().copied())))
                .unwrap()
                .command
        else {
            unreachable!("the command is `serve`")
        };
        let app = App::start(*settings).await.unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let client = Client::new(format!("http://{}", listener.local_addr().unwrap()));
        Self {
            server: tokio::spawn(server::serve(app.clone(), server::router(&app).unwrap(), listener)),
            app,
            client,
            data,
        }
    }

    pub async fn restart(self, flags: &[&str]) -> Self {
        self.restart_after(flags, |_| {}).await
    }

    /// Restarts the service, and gives `meanwhile` the data folder while no server has it.
    pub async fn restart_after(self, flags: &[&str], meanwhile: impl FnOnce(&Path)) -> Self {
        let data = self.stop().await;
        meanwhile(data.folder.path());
        Self::on(data, flags).await
    }

    pub async fn stop(self) -> Data {
        drop(self.client);
        self.app.stopping.cancel();
        self.server.await.unwrap();
        self.data
    }

    /// The texts of the notes that the agent's own log has on a session. No route shows them.
    pub async fn agent_notes(&self, session: &str) -> Vec<String> {
        let owner = Owner::new("acme".parse().unwrap(), "ann".parse().unwrap());
        let item = self.app.store.item(&owner, &session.parse().unwrap()).await.unwrap().unwrap();
        self.app.store.agent_notes(item.key).await.unwrap().into_iter().map(|note| note.text).collect()
    }

    pub fn data_dir(&self) -> &Path {
        self.data.folder.path()
    }
}

impl Deref for TestApp {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}
