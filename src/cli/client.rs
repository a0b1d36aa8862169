//! The commands' way to a running service.

use std::{net::IpAddr, time::Duration};

use anyhow::{Context, ensure};
use clap::Args;
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use crate::{
    error::{Code, Error, Result},
    model::{TenantId, UserId},
};

const LOCAL: &str = "local";
const TRIES_WHEN_OVERLOADED: usize = 30;

#[derive(Args, Clone, Debug)]
pub struct Connection {
    /// Where the service runs
    #[arg(long, env = "RECAP_URL", default_value = "http://127.0.0.1:8080", hide_env_values = true)]
    url: Url,

    /// The service's API key, if it has keys
    #[arg(long, env = "RECAP_API_KEY", hide_env_values = true)]
    api_key: Option<SecretString>,

    /// Tenant that owns the data [default: the key's, or `local`]
    #[arg(long, env = "RECAP_TENANT")]
    tenant: Option<TenantId>,

    /// User who owns the data [default: the key's, or `local`]
    #[arg(long, env = "RECAP_USER")]
    user: Option<UserId>,
}

pub(super) struct Client {
    http: reqwest::Client,
    connection: Connection,
}

impl Client {
    /// Also gives the answer to `GET /status`, which proves that the service is there and takes us.
    pub async fn connect(connection: Connection) -> anyhow::Result<(Self, Value)> {
        let url = &connection.url;
        ensure!(matches!(url.scheme(), "http" | "https"), "RECAP_URL must start with http:// or https://");
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let mut http = reqwest::Client::builder().connect_timeout(Duration::from_secs(10));
        if host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback()) {
            http = http.no_proxy();
        }
        if url.scheme() == "http" {
            http = http.tls_certs_only([]);
        }
        let mut client = Self { http: http.read_timeout(Duration::from_secs(300)).build()?, connection };
        loop {
            let outcome = client.send(client.request(Method::GET, &["status"])).await;
            // A key may fix the tenant and the user, so the defaults are sent only when asked for.
            let Connection { tenant, user, url, .. } = &mut client.connection;
            match outcome {
                Ok(status) => return Ok((client, status)),
                Err(error) if error.code == Code::IdentityRequired && user.is_none() => {
                    *user = LOCAL.parse().ok()
                }
                Err(error) if error.code == Code::IdentityRequired && tenant.is_none() => {
                    *tenant = LOCAL.parse().ok();
                }
                Err(error) => {
                    return Err(error).context(format!("cannot use {}", url.origin().ascii_serialization()));
                }
            }
        }
    }

    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let Connection { url, api_key, tenant, user } = &self.connection;
        let mut url = url.clone();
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

    /// Null for an answer without a body.
    pub async fn send(&self, request: RequestBuilder) -> Result<Value> {
        let response = self.open(request).await?;
        let status = response.status();
        if status == StatusCode::NO_CONTENT {
            return Ok(Value::Null);
        }
        serde_json::from_slice(&response.bytes().await.map_err(lost)?).map_err(|_| foreign(status))
    }

    /// A successful answer, unread. An overloaded service is asked again for a while.
    pub async fn open(&self, request: RequestBuilder) -> Result<Response> {
        let mut tries_left = TRIES_WHEN_OVERLOADED;
        loop {
            let response = request.try_clone().expect("no body is a stream").send().await.map_err(lost)?;
            let status = response.status();
            if status.is_success() {
                return Ok(response);
            }
            let error: Error = serde_json::from_slice(&response.bytes().await.map_err(lost)?)
                .map_err(|_| foreign(status))?;
            tries_left -= 1;
            if error.code != Code::Overloaded || tries_left == 0 {
                return Err(error);
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

fn lost(cause: reqwest::Error) -> Error {
    let cause = anyhow::Error::new(cause.without_url());
    Error::internal(format!(
        "no answer ({}); start the service with `recap serve`, or name its address with --url or RECAP_URL",
        cause.root_cause()
    ))
}

fn foreign(status: StatusCode) -> Error {
    Error::internal(format!("the answer ({status}) is not recap's; check --url or RECAP_URL"))
}
