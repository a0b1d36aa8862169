//! The service's settings. Each is a flag and a `RECAP_` variable.

use std::{
    net::SocketAddr,
    num::NonZeroU32,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;
use clap::{
    ArgAction, ArgGroup, Args, FromArgMatches, ValueEnum,
    builder::{BoolishValueParser, PathBufValueParser, TypedValueParser},
    value_parser,
};
use secrecy::{ExposeSecret, SecretString};
use sqlx::sqlite::SqliteConnectOptions;

use crate::{
    error::Error,
    model::{Digest, TenantId, UserId},
    repository::{self, Exclusions, Repository},
};

#[derive(Args, Clone, Debug)]
pub struct Settings {
    /// Address to listen on
    ///
    /// An address other than loopback needs an API key (see `recap key create`) or --trust-headers. With
    /// neither, the service also refuses requests whose Host header names another machine.
    #[arg(long, env = "RECAP_LISTEN", default_value = "127.0.0.1:8080")]
    pub listen: SocketAddr,

    #[command(flatten)]
    pub store: StoreSettings,

    /// Allow a non-loopback address without keys, behind a gateway that sets the identity headers
    ///
    /// The dashboard then shows only the owner that the headers name, and `all_users` is refused.
    #[arg(long, env = "RECAP_TRUST_HEADERS", default_value = "false", num_args = 0..=1,
          default_missing_value = "true", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    pub trust_headers: bool,

    /// Origins that may call from a browser, such as https://app.example.com, or *; separate them with commas
    ///
    /// /mcp answers 403 to any other Origin, except its own and loopback.
    #[arg(long, env = "RECAP_CORS_ORIGINS", value_name = "ORIGIN", value_delimiter = ',')]
    pub cors_origins: Vec<String>,

    /// How long to wait for a slow or idle client
    ///
    /// A client is disconnected if it takes this long to send its headers, if its body falls this far behind
    /// a rate of 64 KiB a second, or if it reads nothing of a response for this long. Idle connections are
    /// also closed after this time.
    #[arg(long, env = "RECAP_CLIENT_TIMEOUT", default_value = "30s", value_parser = duration)]
    pub client_timeout: Duration,

    /// How long a stopping service waits for responses in progress
    ///
    /// On SIGTERM or Ctrl-C, the service stops accepting connections, waits up to this long for responses,
    /// and gives other work 8 s. If deleted text is still on disk, it then takes up to a minute to remove it.
    /// A second signal stops the service at once.
    ///
    /// Unfinished jobs resume at the next start, or within 30 s after the process was killed.
    #[arg(long, env = "RECAP_SHUTDOWN_GRACE", default_value = "2m", value_parser = duration)]
    pub shutdown_grace: Duration,

    /// MiB of large request bodies in progress at once; further requests get 503
    ///
    /// Only bodies over 64 KiB count. They can take about five times this much memory. The body of a proxied
    /// request counts until its response has ended.
    #[arg(long, env = "RECAP_BODY_BUDGET_MB", default_value = "128", value_parser = value_parser!(u32).range(64..=1_000_000))]
    pub body_budget_mb: u32,

    /// Requests in progress at once; further requests get 503
    #[arg(long, env = "RECAP_MAX_REQUESTS", default_value = "2048", value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub max_requests: u32,

    /// How log lines are written to standard error
    #[arg(long, env = "RECAP_LOG_FORMAT", default_value = "text")]
    pub log_format: LogFormat,

    /// Idle time before a changed session is summarized, or `never` [default: 2s; 5m with an LLM]
    ///
    /// A session that keeps changing is still summarized within two hours of a change.
    #[arg(long, env = "RECAP_SUMMARIZE_AFTER", value_parser = quiet_time)]
    pub summarize_after: Option<QuietTime>,

    /// How long a web page's summary is cached
    #[arg(long, env = "RECAP_PAGE_TTL", default_value = "30m", value_parser = duration)]
    pub page_ttl: Duration,

    /// Delete a session, memory or run this long after its last write, such as 90d [default: keep it]
    ///
    /// The time counts from the last change to the item's turns, title or metadata. Reads and summaries do
    /// not reset it. An old log counts from its import, and an item stored before database format 3 counts
    /// from the upgrade.
    ///
    /// A service deletes an item within a minute of its expiry. Without a service, the next command or hook
    /// that has this setting deletes it.
    ///
    /// If an expired session continues, only its new turns are stored. To tell them from the old ones, recap
    /// keeps a hash of each turn of its log. `recap import PATH` brings the whole log back.
    #[arg(long, env = "RECAP_RETENTION", value_parser = retention)]
    pub retention: Option<Duration>,

    /// Mask credentials before they are stored, indexed or sent to a model
    ///
    /// These are replaced by `[REDACTED]`:
    ///
    /// - Keys with a well-known shape (OpenAI, Anthropic, AWS, Google, GitHub, GitLab, Slack, Stripe, recap's
    ///   own and others), JWTs and private keys.
    ///
    /// - Bearer and basic tokens, and cookies that could identify someone. A cookie such as theme=dark is
    ///   kept.
    ///
    /// - Values beside names such as password, secret, token or api_key, or the word for password in about 25
    ///   other languages. They are found in assignments, Markdown labels and tables, XML, HTML and name/value
    ///   pairs.
    ///
    /// - A plain word that is set as a password ("password: swordfish"), and a password in an English
    ///   sentence ("the password is …", "set the password to …").
    ///
    /// - Passwords in code: string literals that are assigned, compared or passed, as in setPassword("…") or
    ///   login("ann", "…"), and SQL's IDENTIFIED BY and PASSWORD.
    ///
    /// - Passwords in connection strings: URLs of any scheme, ODBC, ADO.NET, JDBC, libpq and Go's
    ///   user:…@tcp(…).
    ///
    /// - Passwords in the arguments of well-known commands, such as mysql -p, curl -u, sshpass -p, docker
    ///   login -p and redis-cli -a, and after flags such as --db-password.
    ///
    /// Secrets are also found in tool output, between terminal colour codes, in JSON-escaped tool arguments
    /// and in `pinned` text. A restored export is masked too, with its summaries and checkpoints. The
    /// messages that /compact returns unchanged are not masked.
    ///
    /// Commit hashes and UUIDs are kept. So are values that look like code, prose or a placeholder:
    /// "password: String", "password = request.password", "${DB_PASSWORD}", "the password is required". Word
    /// lists make this distinction, so a password that is such a word ("password: required") is kept, and a
    /// rare word about a password may be masked. A secret that has neither a known shape nor one of these
    /// contexts is not found; use --redact-patterns for it.
    #[arg(long, env = "RECAP_REDACT", default_value = "true", num_args = 0..=1,
          default_missing_value = "true", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    pub redact: bool,

    /// Extra regular expressions to mask: repeat the flag, or give one per line
    ///
    /// The first capture group is masked, or the whole match if there is no group. Run `recap redact` to
    /// apply a new pattern to stored data.
    #[arg(long, env = "RECAP_REDACT_PATTERNS", value_delimiter = '\n', hide_env_values = true)]
    pub redact_patterns: Vec<String>,

    #[command(flatten, next_help_heading = "Watched folders")]
    pub watch: WatchSettings,

    #[command(flatten, next_help_heading = "Model")]
    pub llm: LlmSettings,

    #[command(flatten, next_help_heading = "Semantic search")]
    pub embed: EmbedSettings,

    #[command(flatten, next_help_heading = "Proxy")]
    pub proxy: ProxySettings,
}

#[derive(Args, Clone, Debug)]
pub struct ProxySettings {
    /// Upstream for /v1/chat/completions and /v1/responses, ending in /v1 [default: they answer 404]
    ///
    /// The rules below also apply to --proxy-anthropic-url.
    ///
    /// Forwarding: A request within the token budget is forwarded byte for byte. Otherwise only its message
    /// list changes. A body in gzip, deflate, brotli or zstd is forwarded decompressed. All headers are
    /// forwarded, except recap's own and Cookie. The provider's key is never stored or logged. A message that
    /// recap cannot parse is counted and stored as JSON, and left for the provider to judge.
    ///
    /// Routing: Only these settings choose the upstream host, and a redirect is returned to the client. Other
    /// paths under /v1/ are forwarded unread. They go to the Anthropic upstream if they start with
    /// /v1/messages or have an anthropic-version header, and to the OpenAI upstream otherwise.
    ///
    /// Streams: A stream is forwarded as it arrives, at the client's pace, and a client that disconnects ends
    /// the upstream call. Only the first events of a Responses stream may be held, for up to 250 ms, because
    /// a context overflow is reported right after them. recap parses streams as standard server-sent events,
    /// and stores an answer only if it is complete.
    ///
    /// Errors: The client gets the upstream's errors unchanged, and a broken connection if the upstream
    /// breaks off. If the upstream cannot be reached, the client gets recap's own error, which also has an
    /// `error` object in the provider's format.
    ///
    /// Sessions: X-Session-Id names the session. Without it, recap uses Claude Code's session id or Codex's
    /// thread id. A Claude Code subagent becomes SESSION-agent-ID, or agent-ID if its log was imported first.
    /// A request with no id continues the stored conversation whose whole history it extends, or else starts
    /// a new session named chat-…. So conversations with the same opening get separate sessions, and so does
    /// an edited or trimmed history. The body's `user`, `safety_identifier` or `metadata.user_id` also
    /// separates conversations, as does the system prompt when several could match.
    ///
    /// Side requests: A request outside the conversation, such as one for a title, is forwarded, is not
    /// stored, and is answered with X-Recap-Side-Request: true. Codex marks its own side requests. Otherwise
    /// a side request has at most three messages, no tools and no earlier answer, and comes from Claude Code,
    /// from opencode, or from a session that has had tools. A side request that includes the whole history is
    /// stored as a branch.
    ///
    /// Storage: Each message is stored once, even if the client trims its history or rewrites the beginning.
    /// A repeated request adds only its answer, and only if that differs from the last one. If the client
    /// edits or removes a message, the old messages stay searchable but are marked as taken back: facts,
    /// briefings and /context leave them out until a history includes them again. A turn that a hook or an
    /// import has stored is not stored again, and keeps the form in which it was first seen. If the session
    /// was deleted or has expired, only the turns after its last turn are stored.
    ///
    /// Metadata: The session has `source`, `model`, the sums of the reported `input_tokens` and
    /// `output_tokens`, and for a subagent `subagent` and `parent_session_id`. Its `spend` has the cost and
    /// an estimate of the saving.
    #[arg(long = "proxy-openai-url", env = "RECAP_PROXY_OPENAI_URL", value_name = "URL", hide_env_values = true,
          value_parser = web_address)]
    pub openai_url: Option<reqwest::Url>,

    /// Upstream for /v1/messages, ending in /v1 [default: it answers 404]
    ///
    /// Current Claude models refuse thinking blocks that were written before a compaction. When that happens,
    /// recap retries without them, and leaves them out from then on. Other models keep their thinking.
    #[arg(long = "proxy-anthropic-url", env = "RECAP_PROXY_ANTHROPIC_URL", value_name = "URL", hide_env_values = true,
          value_parser = web_address)]
    pub anthropic_url: Option<reqwest::Url>,

    /// Maximum input tokens of a proxied request; the X-Token-Budget header overrides it
    ///
    /// Leave room in the model's context window for its answer. /v1/messages/count_tokens and
    /// /v1/responses/input_tokens count the compacted list. The summary mentions the recall tools only if the
    /// request includes them.
    ///
    /// If the provider counts more tokens than recap, the session's later requests use the provider's count
    /// plus 3%. A count that sums several passes over the prompt is ignored. To get this count from a chat
    /// stream, recap asks for usage once a request passes a quarter of the budget, and removes the usage from
    /// the client's copy. These corrections are kept in memory, so the first request after a restart uses
    /// recap's own count.
    ///
    /// If the upstream says that the prompt is too long, in tokens or bytes, recap retries once with about
    /// two thirds of the tokens. If that works, the session keeps the lower budget. A rate limit is not
    /// retried.
    ///
    /// If the upstream cuts the prompt and still answers 200, as Ollama does, recap sees that in the reported
    /// count, logs a warning, and keeps the session's later requests below that count. Set the budget to the
    /// server's context window to avoid the first cut requests.
    ///
    /// If the system prompt, tools and rule files take over half of the budget, the session will be compacted
    /// often. recap logs a warning once per session; raise the budget.
    #[arg(long = "proxy-token-budget", env = "RECAP_PROXY_TOKEN_BUDGET", default_value = "100000",
          value_parser = value_parser!(u32).range(10..))]
    pub token_budget: u32,

    /// How long to wait for a database write before forwarding a request unchanged
    ///
    /// Raise it for a distant database. While the database is unavailable, a request whose key cannot be
    /// checked gets 503. A service that had no keys when it last reached the database continues without keys.
    #[arg(long = "proxy-database-timeout", env = "RECAP_PROXY_DATABASE_TIMEOUT", default_value = "600ms",
          value_parser = duration)]
    pub database_timeout: Duration,

    /// Replace old tool results with short references before summarizing anything
    ///
    /// This is the `clear_results` option of /compact. An agent can read a cleared result again only if it
    /// has the recall tools.
    #[arg(long = "proxy-clear-results", env = "RECAP_PROXY_CLEAR_RESULTS", default_value = "false", num_args = 0..=1,
          default_missing_value = "true", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    pub clear_results: bool,

    /// Have the model write the next summary before it is needed
    ///
    /// This is the `prepare` option of /compact.
    ///
    /// Without a prepared summary, a request waits up to 20 s for recap's model, and is then forwarded
    /// unchanged. For a minute after such a failure, requests wait only 1 s. A later request uses the summary
    /// that arrived late.
    #[arg(long = "proxy-prepare", env = "RECAP_PROXY_PREPARE", default_value = "false", num_args = 0..=1,
          default_missing_value = "true", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    pub prepare: bool,

    /// Use an extractive summary if the model fails
    ///
    /// This is the `fallback` option of /compact.
    #[arg(long = "proxy-fallback", env = "RECAP_PROXY_FALLBACK", default_value = "false", num_args = 0..=1,
          default_missing_value = "true", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    pub fallback: bool,
}

#[derive(Args, Clone, Debug)]
pub struct StoreSettings {
    /// Folder for summarization.db, index/ and models/ [default: the platform's data folder]
    ///
    /// On Linux the default is ~/.local/share/recap. Only one service can use a data folder at a time.
    ///
    /// The SQLite database with its -wal and -shm files, the index and every file that recap creates are
    /// readable only by their owner. recap also restricts an existing database or index when it opens it,
    /// even one that --database-url names. An existing data folder keeps its permissions.
    #[arg(long, env = "RECAP_DATA_DIR", global = true, value_parser = PathBufValueParser::new().map(expand_home))]
    pub(crate) data_dir: Option<PathBuf>,

    /// postgres://… to keep the data in PostgreSQL [default: SQLite in the data folder]
    ///
    /// Write it as postgres://user:password@host/database. recap creates its tables, and each process opens
    /// up to 16 connections. The search index stays in the data folder.
    #[arg(long, env = "RECAP_DATABASE_URL", global = true, hide_env_values = true)]
    pub database_url: Option<SecretString>,

    /// Folders whose sessions are never stored: repeat the flag, or separate them with commas
    ///
    /// A session is not stored if it ran in or under one of these folders, or in a worktree of a repository
    /// there. This applies to imports, hooks, --watch, restores, and API writes with such a `metadata.cwd`.
    /// The proxy forwards a request that names such a working folder without storing or compacting it.
    ///
    /// Sessions that were stored earlier stay until you delete them. So do the turns that a hook stored
    /// before the session moved into an excluded folder. A log that does not say where it ran cannot be
    /// excluded.
    #[arg(long, env = "RECAP_EXCLUDE", global = true, value_name = "DIR", value_delimiter = ',',
          value_parser = excluded_folder)]
    pub exclude: Vec<PathBuf>,
}

pub const DEFAULT_EMBED_MODEL: &str = "Xenova/all-MiniLM-L6-v2";

#[derive(Args, Clone, Debug)]
pub struct EmbedSettings {
    /// The embedding model: a name on the Hugging Face hub, a folder, or `off`; with --embed-url, its name on
    /// that server
    ///
    /// A hub model is downloaded once into models/ in the data folder, and again if that copy does not load.
    /// A failed download is retried at growing intervals. The default model is pinned to one revision and
    /// checked by SHA-256. Other models are checked against the hashes that the hub gives.
    ///
    /// A folder needs tokenizer.json, and one of model.onnx, onnx/model_quantized.onnx and onnx/model.onnx. A
    /// model that runs in this process must be a BERT-style sentence model with mean pooling. Quantized
    /// weights are used if it has them. The service starts at once and loads the model in the background.
    ///
    /// Background jobs embed the first 300 characters of every summary node, and of the eight longest spoken
    /// turns of each topic (one turn, if the topic has tool calls). For a session with tool calls, they also
    /// embed the title, the first 16 requests and answers, and the first 10 commit subjects. They start with
    /// the newest conversation, and use one core when it is otherwise idle. Until then, a session is found by
    /// keyword.
    ///
    /// Changing the model embeds everything again, so all replicas must use the same model.
    #[arg(
        id = "embed_model",
        long = "embed-model",
        env = "RECAP_EMBED_MODEL",
        value_name = "MODEL",
        default_value = DEFAULT_EMBED_MODEL
    )]
    pub model: String,

    /// Base URL of an OpenAI-compatible embeddings server, ending in /v1 [default: embed in this process]
    ///
    /// Its calls are redacted, audited and charged to the daily token budget like any model call. It is sent
    /// 32 texts at a time, or fewer if it refuses that many.
    #[arg(
        id = "embed_url",
        long = "embed-url",
        env = "RECAP_EMBED_URL",
        value_name = "URL",
        hide_env_values = true
    )]
    pub url: Option<reqwest::Url>,

    /// API key of the embeddings server
    #[arg(
        id = "embed_api_key",
        long = "embed-api-key",
        env = "RECAP_EMBED_API_KEY",
        value_name = "KEY",
        requires = "embed_url",
        hide_env_values = true
    )]
    pub api_key: Option<SecretString>,

    /// The Hugging Face hub, or a mirror of it, to download the embedding model from
    #[arg(
        long = "hub-url",
        env = "HF_ENDPOINT",
        value_name = "URL",
        default_value = "https://huggingface.co",
        hide_env_values = true
    )]
    pub hub: reqwest::Url,

    /// Token for a private model or a higher rate limit; it is sent only to --hub-url
    #[arg(long = "hub-token", env = "HF_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    pub hub_token: Option<SecretString>,
}

#[derive(Args, Clone, Debug)]
pub struct WatchSettings {
    /// Log folders to keep imported: repeat the flag, or separate them with commas
    ///
    /// The service reads the files whose size or modification time has changed, and all files once after an
    /// upgrade. It skips recap's own exports. Removing a file deletes nothing, and a session that you delete
    /// stays deleted until `recap import PATH` brings it back.
    ///
    /// Conversations that ended over a day ago get an extractive summary. Newer ones are summarized by the
    /// default engine.
    #[arg(long = "watch", env = "RECAP_WATCH", value_name = "DIR", value_delimiter = ',',
          value_parser = PathBufValueParser::new().map(expand_home))]
    pub folders: Vec<PathBuf>,

    /// Time between two scans of the watched folders
    #[arg(long = "watch-interval", env = "RECAP_WATCH_INTERVAL", default_value = "30s", value_parser = duration)]
    pub interval: Duration,

    /// Tenant that owns the watched sessions
    ///
    /// On a service without keys, this is also the tenant of the dashboard, and of proxied requests that name
    /// none.
    #[arg(long, env = "RECAP_TENANT", default_value = "local")]
    pub tenant: TenantId,

    /// User who owns the watched sessions
    ///
    /// On a service without keys, this is also the user of the dashboard, and of proxied requests that name
    /// none.
    #[arg(long, env = "RECAP_USER", default_value = "local")]
    pub user: UserId,
}

#[derive(Args, Clone, Debug)]
#[command(group = ArgGroup::new("llm").args(["llm_model", "provider"]).multiple(true))]
pub struct LlmSettings {
    /// Model name; setting it makes `llm` the default engine [default: haiku with claude-code]
    ///
    /// The other --llm- settings are refused without a model, unless the provider is claude-code.
    ///
    /// A failed call is retried, and the request then fails with 502. `upstream.kind` in the error names the
    /// failure, and decides the number of attempts:
    ///
    /// - auth, quota, bad_request: 1 attempt.
    ///
    /// - rate_limited, unavailable: 6 attempts, with back-off and jitter or the provider's Retry-After. A
    ///   wait of over 60 s is passed on to the caller.
    ///
    /// - refused: 2 attempts. The request is reworded.
    ///
    /// - malformed: 4 attempts. The model is told what was wrong.
    ///
    /// - truncated, empty: 4 attempts. The output cap doubles as far as the context window allows, and the
    ///   model is told why. On an OpenAI-compatible server, the lists in the JSON schema are also limited to
    ///   8, 4 and then 2 entries. An answer that has only reasoning counts as empty. If reasoning used up the
    ///   cap, the cap triples and nothing else changes, and later calls start with the cap that was needed. A
    ///   part that fills the context window and is still truncated gets 4 more attempts with half of its
    ///   turns.
    ///
    /// - context_exceeded, input_cut: 6 attempts, each with half of the input. input_cut means that the
    ///   server answered 200, but reported under 70% of the prompt's tokens and at least 400 fewer.
    ///
    /// Reasoning that a server leaves in the answer is dropped, whether it is in a separate channel or
    /// between tags such as `<think>`, `<thought>` and `[THINK]`.
    #[arg(
        id = "llm_model",
        long = "llm-model",
        env = "RECAP_LLM_MODEL",
        default_value_if("provider", CLAUDE_CODE, "haiku")
    )]
    pub model: Option<String>,

    /// The model's API: `openai` for any compatible server, `anthropic`, or `claude-code` to run your own
    /// `claude`
    ///
    /// The provider sees each owner as a keyed hash, never as a tenant or user id. If a server refuses
    /// JSON-schema output, the name of the output cap or the user field, recap stops sending it until the
    /// next start.
    #[arg(long = "llm-provider", env = "RECAP_LLM_PROVIDER", default_value = "openai",
          requires_ifs([("openai", "llm_model"), ("anthropic", "llm_model")]))]
    pub provider: Provider,

    /// Base URL, ending in /v1 [default: the provider's own]
    #[arg(long = "llm-url", env = "RECAP_LLM_URL", requires = "llm", hide_env_values = true)]
    pub url: Option<reqwest::Url>,

    /// The provider's API key
    #[arg(long = "llm-api-key", env = "RECAP_LLM_API_KEY", requires = "llm", hide_env_values = true)]
    pub api_key: Option<SecretString>,

    /// The model's context window, at least 1000
    ///
    /// Longer input is summarized in parts, in order, and the summary is stored only if every part succeeds.
    /// If one turn is too large for a part, the model sees its beginning and end. The turn is still stored in
    /// full.
    #[arg(long = "llm-context-tokens", env = "RECAP_LLM_CONTEXT_TOKENS", default_value = "32000",
          requires = "llm", value_parser = value_parser!(u32).range(1000..))]
    pub context_tokens: u32,

    /// Time allowed for one attempt; 3m with claude-code
    ///
    /// This also limits the wait in the queue. After two attempts have timed out, the request fails with 504.
    #[arg(long = "llm-timeout", env = "RECAP_LLM_TIMEOUT", default_value = "60s", requires = "llm",
          default_value_if("provider", CLAUDE_CODE, "3m"),          value_parser = duration)]
    pub timeout: Duration,

    /// Model calls in progress at once in this process; 4 with claude-code
    #[arg(long = "llm-concurrency", env = "RECAP_LLM_CONCURRENCY", default_value = "64", requires = "llm",
          default_value_if("provider", CLAUDE_CODE, "4"),          value_parser = value_parser!(u32).range(1..=100_000))]
    pub concurrency: u32,

    /// Calls per tenant that may wait in the queue; further calls get 503 [default: 16 × concurrency]
    #[arg(long = "llm-queue", env = "RECAP_LLM_QUEUE", requires = "llm")]
    pub queue: Option<u32>,

    /// Model calls a minute, per tenant and process; further calls get 429 [default: no limit]
    #[arg(long = "llm-calls-per-minute", env = "RECAP_LLM_CALLS_PER_MINUTE", requires = "llm")]
    pub calls_per_minute: Option<NonZeroU32>,

    /// Sampling temperature [default: none is sent]
    ///
    /// Reasoning models refuse this parameter.
    #[arg(long = "llm-temperature", env = "RECAP_LLM_TEMPERATURE", requires = "llm")]
    pub temperature: Option<f64>,

    /// Name of the output cap on an OpenAI-compatible server [default: max_tokens; max_completion_tokens for
    /// OpenAI itself]
    #[arg(long = "llm-cap-field", env = "RECAP_LLM_CAP_FIELD", requires = "llm")]
    pub cap_field: Option<CapField>,

    /// Input plus output tokens a tenant may spend in a UTC day [default: no limit; 500000 with claude-code]
    ///
    /// Calls beyond the budget get 429. Before each attempt, recap reserves the output cap and the input plus
    /// a third, since tokenizers differ. Afterwards it charges the provider's own count. So a call may be
    /// refused while a little of the budget is left. An attempt that times out, or is cut off by a crash,
    /// stays charged in full.
    #[arg(long, env = "RECAP_DAILY_TOKEN_BUDGET", default_value_if("provider", CLAUDE_CODE, "500000"))]
    pub daily_token_budget: Option<usize>,
}

/// [`Provider::ClaudeCode`] as it is typed.
pub const CLAUDE_CODE: &str = "claude-code";

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Provider {
    Openai,
    Anthropic,
    ClaudeCode,
}

impl Provider {
    /// The provider's HTTP protocol. `None` for `claude`, which is run as a program.
    pub fn protocol(self) -> Option<Protocol> {
        match self {
            Self::Openai => Some(Protocol::Openai),
            Self::Anthropic => Some(Protocol::Anthropic),
            Self::ClaudeCode => None,
        }
    }
}

/// The HTTP API that a model's provider speaks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Openai,
    Anthropic,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum CapField {
    MaxTokens,
    MaxCompletionTokens,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// How long a changed session must be idle before it is summarized. `None` for `never`.
#[derive(Clone, Copy, Debug)]
pub struct QuietTime(pub Option<Duration>);

/// The quiet time of summaries that cost no tokens.
pub const SHORT_QUIET: Duration = Duration::from_secs(2);

const SQLITE_FILE: &str = "summarization.db";

impl StoreSettings {
    /// The path of the data folder, which may not exist.
    pub fn data_path(&self) -> anyhow::Result<PathBuf> {
        let platform = || Some(directories::ProjectDirs::from("", "", "recap")?.data_dir().to_owned());
        self.data_dir.clone().or_else(platform).context("this account has no home folder: set RECAP_DATA_DIR")
    }

    /// The data folder. It is created if it is missing, readable only by this account.
    pub fn data_dir(&self) -> anyhow::Result<PathBuf> {
        let path = self.data_path()?;
        crate::runtime::private::create_folder(&path)
            .with_context(|| format!("cannot use the data folder {}", path.display()))?;
        Ok(path)
    }

    pub fn sqlite_file(&self) -> anyhow::Result<PathBuf> {
        Ok(std::path::absolute(self.data_dir()?.join(SQLITE_FILE))?)
    }

    /// The SQLite file that opening the store would create. This creates nothing.
    pub fn missing_file(&self) -> anyhow::Result<Option<PathBuf>> {
        let file = match self.database_url.as_ref().map(ExposeSecret::expose_secret) {
            None => self.data_path()?.join(SQLITE_FILE),
            Some(url) if url.starts_with("sqlite:") => {
                let options: SqliteConnectOptions = url.parse().context("RECAP_DATABASE_URL is not a URL")?;
                options.get_filename().to_owned()
            }
            Some(_) => return Ok(None),
        };
        let exists = file.try_exists().with_context(|| format!("cannot look for {}", file.display()))?;
        Ok((!exists).then_some(std::path::absolute(file)?))
    }

    pub(crate) fn exclusions(&self) -> Exclusions {
        Exclusions::new(&self.exclude)
    }

    /// Whether a flag or a variable says where the data is.
    pub fn is_explicit(&self) -> bool {
        self.data_dir.is_some() || self.database_url.is_some()
    }

    /// A digest of the database's path or URL, without its password, to tell whether two processes use the
    /// same database.
    pub fn database_digest(&self) -> anyhow::Result<String> {
        let file_name = |file: &Path| {
            let folder = std::path::absolute(file)?.parent().and_then(|folder| folder.canonicalize().ok());
            anyhow::Ok(
                folder.unwrap_or_default().join(file.file_name().unwrap_or_default()).display().to_string(),
            )
        };
        let location = match self.database_url.as_ref().map(ExposeSecret::expose_secret) {
            None => file_name(&self.data_path()?.join(SQLITE_FILE))?,
            Some(url) if url.starts_with("sqlite:") => {
                let options: SqliteConnectOptions = url.parse().context("RECAP_DATABASE_URL is not a URL")?;
                file_name(options.get_filename())?
            }
            Some(url) => {
                let url: reqwest::Url = url.parse().context("RECAP_DATABASE_URL is not a URL")?;
                let options: Vec<_> = url.query_pairs().filter(|(name, _)| name != "password").collect();
                format!("{} {:?} {:?} {} {options:?}", url.username(), url.host_str(), url.port(), url.path())
            }
        };
        Ok(Digest::default().text(&location).hex())
    }

    /// The database's name for messages. It never quotes the URL, which may hold a password.
    pub fn database_name(&self) -> anyhow::Result<String> {
        match self.database_url {
            Some(_) => Ok("the database at RECAP_DATABASE_URL".into()),
            None => Ok(self.sqlite_file()?.display().to_string()),
        }
    }
}

impl Settings {
    /// Whether every caller is on this machine, and speaks for themselves.
    pub fn is_local(&self) -> bool {
        self.listen.ip().is_loopback() && !self.trust_headers
    }

    /// The function that finds the repository of a folder that a caller names. Callers on other machines have
    /// other folders, and must learn nothing of this one's.
    pub(crate) fn repository_locator(&self) -> fn(&str) -> Repository {
        if self.is_local() { Repository::find } else { Repository::guess }
    }

    /// Reads the settings from the environment and `flags`, for a command that does a service's work itself.
    pub fn from_variables_and(flags: &[&str]) -> Result<Self, clap::Error> {
        let command = Self::augment_args(clap::Command::new("recap").no_binary_name(true));
        Self::from_arg_matches(&command.try_get_matches_from(flags)?)
    }

    pub fn quiet_time(&self) -> QuietTime {
        let default = if self.llm.model.is_some() { Duration::from_secs(300) } else { SHORT_QUIET };
        self.summarize_after.unwrap_or(QuietTime(Some(default)))
    }
}

/// Expands a leading `~`. No shell has done that in a file of settings, or after `=` or a comma.
pub(crate) fn expand_home(path: PathBuf) -> PathBuf {
    let in_home = path.strip_prefix("~").ok().zip(std::env::home_dir());
    in_home.map(|(rest, home)| home.join(rest)).unwrap_or(path)
}

/// Parses a folder of `--exclude`. It must be absolute, since a relative path would name another folder for
/// each hook.
fn excluded_folder(text: &str) -> Result<PathBuf, Error> {
    let folder = expand_home(text.trim().into());
    match text.trim().is_empty() || repository::is_absolute(&folder.to_string_lossy()) {
        true => Ok(folder),
        false => Err(Error::invalid("RECAP_EXCLUDE takes whole paths, such as /srv/private or ~/clients")),
    }
}

fn duration(text: &str) -> Result<Duration, Error> {
    humantime::parse_duration(text)
        .map_err(|cause| Error::invalid(format!("{cause}; write it like 500ms, 30m or 2h")))
}

fn retention(text: &str) -> Result<Duration, Error> {
    let refusal =
        || Error::invalid("this would delete everything at once; leave it unset to keep everything");
    Some(duration(text)?).filter(|span| !span.is_zero()).ok_or_else(refusal)
}

fn web_address(text: &str) -> Result<reqwest::Url, Error> {
    let url = text.parse::<reqwest::Url>().ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| Error::invalid("write it like https://api.openai.com/v1"))
}

fn quiet_time(text: &str) -> Result<QuietTime, Error> {
    if text.eq_ignore_ascii_case("never") {
        Ok(QuietTime(None))
    } else {
        duration(text).map(Some).map(QuietTime)
    }
}
