//! The commands' way to a running service.

use std::{net::IpAddr, time::Duration};

use anyhow::{Context, ensure};
use clap::Args;
use reqwest::{Method, RequestBuilder, Url};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use crate::{
    error::{Code, Error, Result},
    identity::{TenantId, UserId},
};

const LOCAL: &str = "local";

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

    pub async fn send(&self, request: RequestBuilder) -> Result<Value> {
        let lost = |cause: reqwest::Error| {
            let cause = anyhow::Error::new(cause.without_url());
            Error::internal(format!(
                "no answer ({}); start the service with `recap serve`, or name its address with --url or RECAP_URL",
                cause.root_cause()
            ))
        };
        let response = request.send().await.map_err(lost)?;
        let status = response.status();
        match serde_json::from_slice::<Value>(&response.bytes().await.map_err(lost)?) {
            Ok(answer) if status.is_success() => Ok(answer),
            answer => Err(answer.and_then(serde_json::from_value).unwrap_or_else(|_| {
                Error::internal(format!("the answer ({status}) is not recap's; check --url or RECAP_URL"))
            })),
        }
    }
}
