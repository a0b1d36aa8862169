//! This process's Prometheus metrics. No label names a tenant, a user or a session.

use std::{
    sync::{LazyLock, atomic::AtomicU64},
    time::Duration,
};

use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

/// The HTTP methods that get a label of their own. A client can make up methods, and each would be a series.
const METHODS: &[&str] = &["GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS"];

const DURATION_BUCKETS: [f64; 11] = [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0];

type Labels = Vec<(&'static str, String)>;
type Durations = Family<Labels, Histogram, fn() -> Histogram>;

pub struct Metrics {
    registry: Registry,
    requests: Family<Labels, Counter>,
    request_times: Durations,
    model_calls: Family<Labels, Counter>,
    model_times: Durations,
    tokens: Family<Labels, Counter>,
    proxy_skips: Family<Labels, Counter>,
    proxy_events: Family<Labels, Counter>,
    jobs: Family<Labels, Gauge>,
    index_lag: Gauge<f64, AtomicU64>,
}

/// The tokens that one model call took.
pub struct CallTokens {
    pub input: usize,
    pub output: usize,
}

/// How many jobs one lane has in one state.
pub struct QueueLength {
    pub lane: String,
    pub state: String,
    pub count: i64,
}

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.iter().map(|(name, value)| (*name, (*value).to_owned())).collect()
}

impl Metrics {
    fn new() -> Self {
        let durations = || Durations::new_with_constructor(|| Histogram::new(DURATION_BUCKETS));
        let mut all = Self {
            registry: Registry::with_prefix("recap"),
            requests: Family::default(),
            request_times: durations(),
            model_calls: Family::default(),
            model_times: durations(),
            tokens: Family::default(),
            proxy_skips: Family::default(),
            proxy_events: Family::default(),
            jobs: Family::default(),
            index_lag: Gauge::default(),
        };
        let registry = &mut all.registry;
        registry.register("http_requests", "Requests answered", all.requests.clone());
        registry.register("http_request_duration_seconds", "Time to an answer", all.request_times.clone());
        registry.register(
            "llm_calls",
            "Attempts to call a model or an embeddings server",
            all.model_calls.clone(),
        );
        registry.register("llm_call_duration_seconds", "Time of one attempt", all.model_times.clone());
        registry.register("llm_tokens", "Tokens spent", all.tokens.clone());
        registry.register(
            "proxy_skipped",
            "Requests that went upstream as they came",
            all.proxy_skips.clone(),
        );
        registry.register(
            "proxy_events",
            "What else an operator should know of proxied requests",
            all.proxy_events.clone(),
        );
        registry.register("jobs", "Background jobs in the database, of all replicas", all.jobs.clone());
        registry.register(
            "index_lag_seconds",
            "Age of this process's oldest write that is not indexed",
            all.index_lag.clone(),
        );
        all
    }

    /// Records an answered request. `route` is a pattern, never a path.
    pub fn request(&self, method: &str, route: &str, status: u16, took: Duration) {
        let method = if METHODS.contains(&method) { method } else { "other" };
        let status = status.to_string();
        self.requests
            .get_or_create(&labels([("method", method), ("route", route), ("status", &status)]))
            .inc();
        self.request_times.get_or_create(&labels([("route", route)])).observe(took.as_secs_f64());
    }

    pub fn model_call(&self, purpose: &str, outcome: &str, took: Duration, spent: CallTokens) {
        self.model_calls.get_or_create(&labels([("purpose", purpose), ("outcome", outcome)])).inc();
        self.model_times.get_or_create(&labels([("purpose", purpose)])).observe(took.as_secs_f64());
        for (direction, tokens) in [("input", spent.input), ("output", spent.output)] {
            self.tokens
                .get_or_create(&labels([("purpose", purpose), ("direction", direction)]))
                .inc_by(tokens as u64);
        }
    }

    pub fn proxy_skip(&self, reason: &str) {
        self.proxy_skips.get_or_create(&labels([("reason", reason)])).inc();
    }

    pub fn proxy_event(&self, event: &str) {
        self.proxy_events.get_or_create(&labels([("event", event)])).inc();
    }

    /// All metrics in the text format.
    pub fn render(&self, jobs: &[QueueLength], index_lag: Duration) -> String {
        self.jobs.clear();
        for QueueLength { lane, state, count } in jobs {
            self.jobs.get_or_create(&labels([("lane", lane), ("state", state)])).set(*count);
        }
        self.index_lag.set(index_lag.as_secs_f64());
        let mut text = String::new();
        encode(&mut text, &self.registry).expect("a string takes any text");
        text
    }
}
