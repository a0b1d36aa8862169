//! Forwarding a request to the upstream that the operator has configured.

use std::time::Duration;

use axum::{
    body::{Body, Bytes, HttpBody},
    http::{HeaderMap, HeaderName, Uri, header, request::Parts},
};
use reqwest::{Client, Response, Url};

use super::{headers::TOKEN_BUDGET, protocol::Protocol};
use crate::{
    config::ProxySettings,
    error::{Code, Error, Result, Upstream, UpstreamKind},
    http::{api::access, peer::Peer},
    llm::describe_transport_error,
};

const TIME_TO_CONNECT: Duration = Duration::from_secs(30);
/// How long an upstream may be silent. It is longer than the SDKs wait.
const READ_TIMEOUT: Duration = Duration::from_secs(900);
/// The headers that apply to one connection, and are not forwarded.
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "expect",
];
/// The headers that are meant for recap, and are not forwarded. The cookie may be that of recap's dashboard.
const RECAP_HEADERS: [&str; 7] =
    ["host", "cookie", access::TENANT, access::USER, access::SESSION, access::RUN, TOKEN_BUDGET];

/// The configured upstreams, and the HTTP client that calls them.
pub(super) struct Upstreams {
    client: Client,
    openai: Option<Url>,
    anthropic: Option<Url>,
}

impl Upstreams {
    pub fn new(settings: &ProxySettings) -> anyhow::Result<Self> {
        let (openai, anthropic) = (settings.openai_url.clone(), settings.anthropic_url.clone());
        // A redirect would carry the conversation, and the provider's key, to another host.
        let client = Client::builder().redirect(reqwest::redirect::Policy::none());
        // Reading the system's certificates takes a while.
        let client = if openai.is_none() && anthropic.is_none() { client.tls_certs_only([]) } else { client };
        Ok(Self {
            client: client.connect_timeout(TIME_TO_CONNECT).read_timeout(READ_TIMEOUT).build()?,
            openai,
            anthropic,
        })
    }

    /// The upstream URL for a request, which gives only what comes after `/v1`.
    pub fn url(&self, protocol: Protocol, uri: &Uri) -> Result<Url> {
        let (base, setting) = match protocol {
            Protocol::Messages => (&self.anthropic, "RECAP_PROXY_ANTHROPIC_URL"),
            Protocol::Chat | Protocol::Responses => (&self.openai, "RECAP_PROXY_OPENAI_URL"),
        };
        let base = base.as_ref().ok_or_else(|| {
            Error::not_found(format!("the proxy has no upstream for this route: set {setting}"))
        })?;
        let mut url = base.clone();
        let rest = uri.path().strip_prefix("/v1").unwrap_or_default();
        url.set_path(&format!("{}{rest}", base.path().trim_end_matches('/')));
        // Some servers take an escaped slash for a slash.
        if !url.path().ends_with(rest) || rest.to_lowercase().replace("%2e", ".").contains("..") {
            return Err(Error::invalid("the path must stay within /v1"));
        }
        let query: Vec<_> = [base.query(), uri.query()].into_iter().flatten().collect();
        url.set_query((!query.is_empty()).then(|| query.join("&")).as_deref());
        Ok(url)
    }

    /// Forwards a request with `json` as its body. The answer comes uncompressed, so that it can be read.
    pub async fn send_json(&self, url: Url, request: &Parts, json: Bytes, peer: &Peer) -> Result<Response> {
        let mut headers = forwarded_headers(&request.headers);
        headers.remove(header::CONTENT_LENGTH);
        headers.insert(header::ACCEPT_ENCODING, header::HeaderValue::from_static("identity"));
        send(self.client.post(url).headers(headers).body(json), peer).await
    }

    /// Forwards a request with its own body, as a stream.
    pub async fn forward(&self, url: Url, request: &Parts, body: Body, peer: &Peer) -> Result<Response> {
        let onward =
            self.client.request(request.method.clone(), url).headers(forwarded_headers(&request.headers));
        let has_body = !body.is_end_stream();
        send(
            if has_body { onward.body(reqwest::Body::wrap_stream(body.into_data_stream())) } else { onward },
            peer,
        )
        .await
    }
}

async fn send(request: reqwest::RequestBuilder, peer: &Peer) -> Result<Response> {
    tokio::select! {
        answer = request.send() => answer.map_err(transport_error),
        () = peer.hangs_up() => Err(Error::invalid("the client hung up")),
    }
}

fn transport_error(cause: reqwest::Error) -> Error {
    let code = if cause.is_timeout() { Code::LlmTimeout } else { Code::LlmFailed };
    let upstream =
        Upstream { kind: UpstreamKind::Unavailable, status: None, message: describe_transport_error(cause) };
    let detail = "the proxy's upstream did not answer; try again, or check the RECAP_PROXY_ settings";
    Error { upstream: Some(Box::new(upstream)), ..Error::new(code, detail) }
}

/// `headers` without the hop-by-hop ones.
pub(super) fn end_to_end(headers: &HeaderMap) -> HeaderMap {
    let mut kept = headers.clone();
    let named = headers
        .get_all(header::CONNECTION)
        .iter()
        .flat_map(|names| names.to_str().unwrap_or_default().split(','));
    for name in named.map(str::trim).chain(HOP_BY_HOP) {
        kept.remove(name);
    }
    kept
}

fn forwarded_headers(headers: &HeaderMap) -> HeaderMap {
    let is_ours = |name: &HeaderName| {
        name.as_str().starts_with("x-recap-")
            || RECAP_HEADERS.iter().any(|ours| name.as_str().eq_ignore_ascii_case(ours))
    };
    let headers = end_to_end(headers);
    headers
        .iter()
        .filter(|(name, _)| !is_ours(name))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}
