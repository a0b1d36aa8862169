//! An HTTP client for the service.

use reqwest::{Method, header::HeaderMap};
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, net::TcpStream};

use super::eventually;

/// A caller of the service: its address, and the headers of each request.
#[derive(Clone)]
pub struct Client {
    pub url: String,
    http: reqwest::Client,
    headers: Vec<(&'static str, String)>,
}

/// A response, with its whole body.
#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Reply {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    #[track_caller]
    pub fn ok(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text);
        self.json()
    }

    /// The body, after checking that it is an error of that status and code in the error format.
    #[track_caller]
    pub fn problem(&self, status: u16, code: &str) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        assert_eq!(self.headers["content-type"], "application/problem+json");
        let problem = self.json();
        assert_eq!((&problem["status"], &problem["code"]), (&json!(status), &json!(code)), "{problem}");
        assert_eq!(problem["request_id"], self.headers["x-request-id"].to_str().unwrap());
        assert!(problem["title"].is_string() && problem["detail"].is_string(), "{problem}");
        problem
    }

    /// Checks that it is a 400 with that `detail`.
    #[track_caller]
    pub fn invalid(&self, detail: &str) {
        assert_eq!(self.problem(400, "invalid_request")["detail"], detail);
    }

    /// Checks that it is a 400 whose `detail` names the field. This is for wording that belongs to a library.
    #[track_caller]
    pub fn invalid_mentioning(&self, field: &str) {
        let problem = self.problem(400, "invalid_request");
        assert!(problem["detail"].as_str().unwrap().contains(field), "`{field}` is not named in {problem}");
    }
}

impl Client {
    /// A client for tenant `acme`, user `ann`, session `s1` and run `r1`.
    pub fn new(url: String) -> Self {
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Self { url, http, headers: Vec::new() }
            .as_owner("acme", "ann")
            .in_session("s1")
            .with("X-Run-Id", "r1")
    }

    pub fn with(&self, header: &'static str, value: &str) -> Self {
        let mut client = self.without(header);
        client.headers.push((header, value.to_owned()));
        client
    }

    pub fn without(&self, header: &str) -> Self {
        let mut client = self.clone();
        client.headers.retain(|(name, _)| *name != header);
        client
    }

    pub fn as_owner(&self, tenant: &str, user: &str) -> Self {
        self.with("X-Tenant-Id", tenant).with("X-User-Id", user)
    }

    pub fn in_session(&self, session: &str) -> Self {
        self.with("X-Session-Id", session)
    }

    /// The same client with a key, and without the headers that name the owner.
    pub fn with_key(&self, key: &str) -> Self {
        self.without("X-Tenant-Id")
            .without("X-User-Id")
            .with("Authorization", &format!("Bearer {}", key.trim()))
    }

    /// The same caller, at another server.
    pub fn at(&self, url: &str) -> Self {
        Self { url: url.to_owned(), ..self.clone() }
    }

    pub async fn send(&self, method: Method, path: &str, body: impl Into<reqwest::Body>) -> Reply {
        self.try_send(method, path, body).await.unwrap()
    }

    pub fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.url));
        self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value))
    }

    pub async fn try_send(
        &self,
        method: Method,
        path: &str,
        body: impl Into<reqwest::Body>,
    ) -> reqwest::Result<Reply> {
        let response = self.request(method, path).body(body).send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Ok(Reply { status, headers, text: response.text().await? })
    }

    /// A connection on which `start` has been sent, for what no HTTP client would do.
    pub async fn raw(&self, start: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.url.trim_start_matches("http://")).await.unwrap();
        let identity = "\r\nHost: localhost\r\nX-Tenant-Id: acme\r\nX-User-Id: ann\r\nX-Session-Id: s1\r\n";
        stream.write_all(start.replacen("\r\n", identity, 1).as_bytes()).await.unwrap();
        stream
    }

    pub async fn get(&self, path: &str) -> Reply {
        self.send(Method::GET, path, "").await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        self.send(Method::POST, path, body.to_string()).await
    }

    pub async fn put(&self, path: &str, body: Value) -> Reply {
        self.send(Method::PUT, path, body.to_string()).await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        self.send(Method::DELETE, path, "").await
    }

    pub async fn store(&self, session: &str, turns: &[Value]) {
        self.put(&format!("/sessions/{session}"), json!({"turns": turns})).await.ok();
    }

    pub async fn summarize(&self, session: &str) -> Value {
        self.post(&format!("/sessions/{session}/summary"), json!({})).await.ok()
    }

    /// The ids of the items that a summary search finds, best first.
    pub async fn find(&self, query: &str) -> Value {
        super::column(
            &self.post("/summary_search", json!({"query": query})).await.ok()["candidate_items"],
            "item_id",
        )
    }

    /// All turns of any durable item, whole.
    pub async fn turns_of(&self, item: &str) -> Value {
        let request = json!({"session_id": item, "message_index": 0, "span": 1000, "max_chars": 0});
        self.post("/session_expand", request).await.ok()["turns"].take()
    }

    /// The value of one series in `/metrics`, named with its labels.
    pub async fn metric(&self, series: &str) -> Option<f64> {
        let metrics = self.get("/metrics").await.text;
        metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    pub async fn until_idle(&self) -> Value {
        let idle = async || Some(self.get("/status").await.ok()).filter(|status| status["pending_jobs"] == 0);
        eventually("the jobs are done", idle).await
    }
}
