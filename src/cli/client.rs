//! The commands' HTTP client. It calls a running service, or else the same routes in this process, on the
//! data folder.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use clap::Args;
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use tokio::{io::AsyncWriteExt, net::TcpStream};

use super::local::Local;
use crate::{
    config::{Settings, StoreSettings},
    error::{Code, Error, Result},
    model::{Owner, TenantId, UserId},
    runtime::data_folder::{DataFolder, LOCK_RETRY_PAUSE},
};

const LOCAL: &str = "local";
const TRIES_WHEN_OVERLOADED: usize = 30;
/// How long a service has to answer a request that costs it nothing.
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Args, Clone, Debug)]
pub struct Connection {
    /// URL of the service to use [default: a local one if it is running, or else the data folder]
    ///
    /// `recap --help` says how a command finds a local service.
    #[arg(long, env = "RECAP_URL", hide_env_values = true)]
    pub(super) url: Option<Url>,

    /// The service's API key, if it has keys
    #[arg(long, env = "RECAP_API_KEY", hide_env_values = true)]
    api_key: Option<SecretString>,

    /// Tenant that owns the data [default: the key's, or `local`]
    #[arg(long, env = "RECAP_TENANT")]
    tenant: Option<TenantId>,

    /// User who owns the data [default: the key's, or `local`]
    #[arg(long, env = "RECAP_USER")]
    user: Option<UserId>,

    #[command(flatten)]
    pub(super) store: StoreSettings,

    /// Flags of `recap serve`, for when the command does that work itself.
    #[arg(skip)]
    pub(super) service_flags: Vec<&'static str>,
}

/// What a command needs beside the database, if it works on the data folder itself.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Needs {
    Nothing,
    /// Nothing either, but an agent is waiting, so deleted text is left for the next command to sweep.
    QuickAnswer,
    /// The search index. Other commands that search wait until it is closed.
    Index,
    IndexAndEmbedder,
}

impl Needs {
    fn has_index(self) -> bool {
        matches!(self, Self::Index | Self::IndexAndEmbedder)
    }

    pub fn of_search(method: &str) -> Self {
        if method == "keyword" { Self::Index } else { Self::IndexAndEmbedder }
    }
}

/// Sends a command's requests to a service, or to `local` if none is running.
pub(super) struct Client {
    http: reqwest::Client,
    url: Url,
    pub connection: Connection,
    pub local: Option<Local>,
}

/// A session's id, in full and as the shortest prefix that no other id has.
pub(super) struct CompletedId {
    pub id: String,
    pub short_id: String,
}

impl Connection {
    /// The settings of a service that this process would run.
    pub(super) fn settings(&self) -> anyhow::Result<Settings> {
        Ok(Settings { store: self.store.clone(), ..Settings::from_variables_and(&self.service_flags)? })
    }

    /// This connection as environment variables, with absolute paths.
    pub(super) fn variables(&self) -> Vec<(String, String)> {
        let secret = |secret: &Option<SecretString>| secret.as_ref().map(|it| it.expose_secret().to_owned());
        let absolute = |path: &PathBuf| Some(std::path::absolute(path).ok()?.to_str()?.to_owned());
        let excluded: Vec<_> = self.store.exclude.iter().filter_map(absolute).collect();
        let variables = [
            ("RECAP_URL", self.url.as_ref().map(Url::to_string)),
            ("RECAP_API_KEY", secret(&self.api_key)),
            ("RECAP_TENANT", self.tenant.as_ref().map(TenantId::to_string)),
            ("RECAP_USER", self.user.as_ref().map(UserId::to_string)),
            ("RECAP_DATA_DIR", self.store.data_dir.as_ref().and_then(absolute)),
            ("RECAP_DATABASE_URL", secret(&self.store.database_url)),
            ("RECAP_EXCLUDE", (!excluded.is_empty()).then(|| excluded.join(","))),
        ];
        variables.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
    }

    /// Whether a recap answers at the usual address, and would be used.
    pub(super) async fn finds_service(&self) -> anyhow::Result<bool> {
        let usual = self.settings()?.listen;
        // A service there may have any data, so it cannot stand in for data that was named.
        Ok(usual.port() != 0 && !self.store.is_explicit() && is_recap(&url_of(usual)?).await)
    }

    /// Chooses where requests go: to a service's URL, or to the data folder, which it then opens.
    async fn find(&self, needs: Needs) -> anyhow::Result<(Url, Option<Local>)> {
        if let Some(url) = &self.url {
            return Ok((url.clone(), None));
        }
        let settings = self.settings()?;
        let folder = DataFolder(self.store.data_path()?);
        let usual = url_of(settings.listen)?;
        let mut may_ask = true;
        let indexing = loop {
            if let Some(service) = folder.service().await? {
                let has_our_data =
                    self.store.database_url.is_none() || service.database == self.store.database_digest()?;
                // A stopping service holds the folder but takes no connections. Only the indexes are its alone.
                if has_our_data && (needs.has_index() || is_listening(service.address).await) {
                    return Ok((url_of(service.address)?, None));
                }
                ensure!(
                    !needs.has_index(),
                    "a service with another database holds {}; give this database its own RECAP_DATA_DIR",
                    folder.0.display()
                );
            } else if std::mem::take(&mut may_ask) && self.finds_service().await? {
                return Ok((usual, None));
            }
            self.store.data_dir()?;
            if !needs.has_index() {
                break None;
            }
            // Whoever holds the lock may be a service that has only just started.
            match folder.try_lock_indexes()? {
                Some(lock) => break Some(lock),
                None => tokio::time::sleep(LOCK_RETRY_PAUSE).await,
            }
        };
        let local = Local::open(settings, indexing).await?;
        if needs != Needs::QuickAnswer {
            local.sweep().await;
        }
        if needs == Needs::IndexAndEmbedder {
            // A search then says why it goes by keyword.
            let _ = local.app.search.embedder.load(false).await;
        }
        Ok(("http://localhost".parse()?, Some(local)))
    }
}

/// The address at which this machine reaches a service that listens at `address`.
fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    address
}

fn url_of(address: SocketAddr) -> anyhow::Result<Url> {
    Ok(format!("http://{}", reachable(address)).parse()?)
}

/// Whether anything listens at `address`. A service that is slow to accept counts as listening.
async fn is_listening(address: SocketAddr) -> bool {
    !matches!(tokio::time::timeout(PROBE_TIMEOUT, TcpStream::connect(reachable(address))).await, Ok(Err(_)))
}

/// Whether a recap service answers at `url`. Any program may have that port, so it is sent no key and no
/// identity. recap refuses such a request with its own error codes.
async fn is_recap(url: &Url) -> bool {
    let ask = async {
        let answer =
            http_client(url)?.get(url.join("status")?).timeout(Duration::from_secs(2)).send().await?;
        anyhow::Ok(answer.json::<Error>().await?.code)
    };
    matches!(
        ask.await,
        Ok(Code::IdentityRequired | Code::Unauthorized | Code::Overloaded | Code::StoreUnavailable)
    )
}

fn http_client(url: &Url) -> anyhow::Result<reqwest::Client> {
    ensure!(matches!(url.scheme(), "http" | "https"), "RECAP_URL must start with http:// or https://");
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let mut http = reqwest::Client::builder().connect_timeout(Duration::from_secs(10));
    if host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback()) {
        http = http.no_proxy();
    }
    if url.scheme() == "http" {
        http = http.tls_certs_only([]);
    }
    Ok(http.read_timeout(Duration::from_secs(300)).build()?)
}

impl Client {
    /// Connects, and checks that the service answers and accepts this caller, by a request that costs it
    /// nothing.
    pub async fn connect(connection: Connection, needs: Needs) -> anyhow::Result<Self> {
        let (url, local) = connection.find(needs).await?;
        let mut client = Self { http: http_client(&url)?, url, connection, local };
        loop {
            let probe = client.request(Method::GET, &["audit"]).query(&[("limit", 1)]).timeout(PROBE_TIMEOUT);
            let outcome = client.send(probe).await;
            // A key may fix the tenant and the user, so the defaults are sent only when asked for.
            let Connection { tenant, user, .. } = &mut client.connection;
            match outcome {
                Ok(_) => return Ok(client),
                Err(error) if error.code == Code::IdentityRequired && user.is_none() => {
                    *user = LOCAL.parse().ok()
                }
                Err(error) if error.code == Code::IdentityRequired && tenant.is_none() => {
                    *tenant = LOCAL.parse().ok();
                }
                Err(error) => return Err(error).context(format!("cannot use {}", client.data_location()?)),
            }
        }
    }

    /// Fetches `/status`. That counts all that is stored, so its time grows with the archive.
    pub async fn status(&self) -> Result<Value> {
        self.send(self.request(Method::GET, &["status"])).await
    }

    /// Fetches the entry of the session whose id starts with `typed`.
    pub async fn session(&self, typed: &str) -> anyhow::Result<Value> {
        let id = self.complete_id(typed).await?.id;
        match self.send(self.request(Method::GET, &["sessions", &id])).await {
            Err(error) if error.code == Code::NotFound => {
                bail!("there is no session `{id}`; `recap list` shows them")
            }
            entry => Ok(entry?),
        }
    }

    /// Copies an answer to standard output as it comes.
    pub async fn print(&self, request: RequestBuilder) -> anyhow::Result<()> {
        let mut response = self.open(request).await?;
        let mut out = tokio::io::stdout();
        let cut_short = "the output was cut short, and is not whole; the service's log says why";
        while let Some(chunk) =
            response.chunk().await.map_err(reqwest::Error::without_url).context(cut_short)?
        {
            out.write_all(&chunk).await?;
        }
        Ok(out.flush().await?)
    }

    /// Whose data the requests to `local` are about.
    pub async fn owner(&self, local: &Local) -> anyhow::Result<Owner> {
        let Connection { api_key, tenant, user, .. } = &self.connection;
        let key = api_key.as_ref().map(ExposeSecret::expose_secret);
        let grant = local.app.keyring.grant(key).await?.unwrap_or_default();
        let tenant = grant.tenant.or(tenant.clone()).or(LOCAL.parse().ok());
        let user = grant.user.or(user.clone()).or(LOCAL.parse().ok());
        tenant.zip(user).map(|(tenant, user)| Owner::new(tenant, user)).context("no owner is named")
    }

    /// Where the data is, for messages.
    pub fn data_location(&self) -> anyhow::Result<String> {
        match self.local {
            Some(_) => self.connection.store.database_name(),
            None => Ok(self.url.origin().ascii_serialization()),
        }
    }

    /// Closes the data folder, if it is open. Call this before printing, which can block for as long as a
    /// pager is open.
    pub async fn close(self) {
        if let Some(local) = self.local {
            local.close().await;
        }
    }

    /// Expands a prefix of a session's id.
    pub async fn complete_id(&self, id: &str) -> Result<CompletedId> {
        let ids = self.send(self.request(Method::GET, &["complete_id"]).query(&[("id", id)])).await?;
        let field = |key: &str| ids[key].as_str().unwrap_or(id).to_owned();
        Ok(CompletedId { id: field("id"), short_id: field("short_id") })
    }

    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let Connection { api_key, tenant, user, .. } = &self.connection;
        let mut url = self.url.clone();
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(path);
        let mut request = self.http.request(method, url);
        let owner = [
            ("X-Tenant-Id", tenant.as_ref().map(TenantId::as_str)),
            ("X-User-Id", user.as_ref().map(UserId::as_str)),
        ];
        for (header, id) in owner {
            if let Some(id) = id.or(api_key.is_none().then_some(LOCAL)) {
                request = request.header(header, id.as_bytes());
            }
        }
        match api_key {
            Some(key) => request.bearer_auth(key.expose_secret()),
            None => request,
        }
    }

    /// Sends a request and parses the JSON response. Null for a response without a body.
    pub async fn send(&self, request: RequestBuilder) -> Result<Value> {
        let response = self.open(request).await?;
        let status = response.status();
        if status == StatusCode::NO_CONTENT {
            return Ok(Value::Null);
        }
        serde_json::from_slice(&response.bytes().await.map_err(transport_error)?)
            .map_err(|_| not_recap_error(status))
    }

    /// Sends a request and returns a successful response with its body unread. It retries for a while if the
    /// service is overloaded.
    pub async fn open(&self, request: RequestBuilder) -> Result<Response> {
        let mut tries_left = TRIES_WHEN_OVERLOADED;
        loop {
            let request = request.try_clone().expect("no body is a stream");
            let response = match &self.local {
                Some(local) => local.handle(request.build().map_err(transport_error)?).await?,
                None => request.send().await.map_err(transport_error)?,
            };
            let status = response.status();
            if status.is_success() {
                return Ok(response);
            }
            let error: Error = serde_json::from_slice(&response.bytes().await.map_err(transport_error)?)
                .map_err(|_| not_recap_error(status))?;
            tries_left -= 1;
            if error.code != Code::Overloaded || tries_left == 0 {
                return Err(error);
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

fn transport_error(cause: reqwest::Error) -> Error {
    let cause = anyhow::Error::new(cause.without_url());
    Error::internal(format!(
        "no answer ({}); start the service with `recap serve`, or name its address with --url or RECAP_URL",
        cause.root_cause()
    ))
}

fn not_recap_error(status: StatusCode) -> Error {
    Error::internal(format!("the answer ({status}) is not recap's; check --url or RECAP_URL"))
}
