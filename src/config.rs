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
    #[arg(long, env = "RECAP_LISTEN", default_value = "127.0.0.1:8080")]
    pub listen: SocketAddr,

    #[command(flatten)]
    pub store: StoreSettings,

    /// Allow an address beyond loopback without keys, behind a gateway that sets the identity headers
    #[arg(long, env = "RECAP_TRUST_HEADERS", default_value = "false", num_args = 0..=1,
          default_missing_value = "true", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    pub trust_headers: bool,

    /// Origins that may call from a browser, such as https://app.example.com, or *; separate them with commas
    #[arg(long, env = "RECAP_CORS_ORIGINS", value_name = "ORIGIN", value_delimiter = ',')]
    pub cors_origins: Vec<String>,

    /// Time a client has to send its headers, to fall behind 64 KiB a second with its body, or to read on in an answer
    #[arg(long, env = "RECAP_CLIENT_TIMEOUT", default_value = "30s", value_parser = duration)]
    pub client_timeout: Duration,

    /// How long a stopping server waits for the answers under way
    #[arg(long, env = "RECAP_SHUTDOWN_GRACE", default_value = "2m", value_parser = duration)]
    pub shutdown_grace: Duration,

    /// MiB of large request bodies under way at once; further ones get 503
    #[arg(long, env = "RECAP_BODY_BUDGET_MB", default_value = "128", value_parser = value_parser!(u32).range(64..=1_000_000))]
    pub body_budget_mb: u32,

    /// Requests under way at once; further ones get 503
    #[arg(long, env = "RECAP_MAX_REQUESTS", default_value = "2048", value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub max_requests: u32,

    /// How log lines are written to standard error
    #[arg(long, env = "RECAP_LOG_FORMAT", default_value = "text")]
    pub log_format: LogFormat,

    /// Quiet time before a changed session is summarized, or `never` [default: 2s; 5m with an LLM]
    #[arg(long, env = "RECAP_SUMMARIZE_AFTER", value_parser = quiet_time)]
    pub summarize_after: Option<QuietTime>,

    /// How long a web page's summary is kept
    #[arg(long, env = "RECAP_PAGE_TTL", default_value = "30m", value_parser = duration)]
    pub page_ttl: Duration,

    /// Delete a session, memory or run this long after its last write, such as 90d [default: keep it]
    #[arg(long, env = "RECAP_RETENTION", value_parser = retention)]
    pub retention: Option<Duration>,

    /// Mask credentials before storage and before any model call
    #[arg(long, env = "RECAP_REDACT", default_value = "true", num_args = 0..=1,
          default_missing_value = "true", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    pub redact: bool,

    /// Further regular expressions to mask: repeat the flag, or give one a line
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
    /// Where /v1/chat/completions and /v1/responses go, ending in /v1 [default: they answer 404]
    #[arg(long = "proxy-openai-url", env = "RECAP_PROXY_OPENAI_URL", value_name = "URL", hide_env_values = true,
          value_parser = web_address)]
    pub openai_url: Option<reqwest::Url>,

    /// Where /v1/messages goes, ending in /v1 [default: it answers 404]
    #[arg(long = "proxy-anthropic-url", env = "RECAP_PROXY_ANTHROPIC_URL", value_name = "URL", hide_env_values = true,
          value_parser = web_address)]
    pub anthropic_url: Option<reqwest::Url>,

    /// Input tokens that a request to an upstream may have, unless its X-Token-Budget says otherwise
    #[arg(long = "proxy-token-budget", env = "RECAP_PROXY_TOKEN_BUDGET", default_value = "100000",
          value_parser = value_parser!(u32).range(10..))]
    pub token_budget: u32,

    /// How long the database may take over a write before a request goes upstream without recap
    #[arg(long = "proxy-database-timeout", env = "RECAP_PROXY_DATABASE_TIMEOUT", default_value = "600ms",
          value_parser = duration)]
    pub database_timeout: Duration,

    /// Replace old tool results by pointers before summarizing anything
    #[arg(long = "proxy-clear-results", env = "RECAP_PROXY_CLEAR_RESULTS", default_value = "false", num_args = 0..=1,
          default_missing_value = "true", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    pub clear_results: bool,

    /// Have the model write the next summary before it is needed
    #[arg(long = "proxy-prepare", env = "RECAP_PROXY_PREPARE", default_value = "false", num_args = 0..=1,
          default_missing_value = "true", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    pub prepare: bool,

    /// Go on with an extractive summary if the model fails
    #[arg(long = "proxy-fallback", env = "RECAP_PROXY_FALLBACK", default_value = "false", num_args = 0..=1,
          default_missing_value = "true", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    pub fallback: bool,
}

#[derive(Args, Clone, Debug)]
pub struct StoreSettings {
    /// Folder for summarization.db, index/ and models/ [default: the platform's data folder]
    #[arg(long, env = "RECAP_DATA_DIR", global = true, value_parser = PathBufValueParser::new().map(expand_home))]
    pub(crate) data_dir: Option<PathBuf>,

    /// postgres://… to keep the data in PostgreSQL [default: SQLite in the data folder]
    #[arg(long, env = "RECAP_DATABASE_URL", global = true, hide_env_values = true)]
    pub database_url: Option<SecretString>,

    /// Folders whose sessions are never stored: repeat the flag, or separate them with commas
    #[arg(long, env = "RECAP_EXCLUDE", global = true, value_name = "DIR", value_delimiter = ',',
          value_parser = excluded_folder)]
    pub exclude: Vec<PathBuf>,
}

pub const DEFAULT_EMBED_MODEL: &str = "Xenova/all-MiniLM-L6-v2";

#[derive(Args, Clone, Debug)]
pub struct EmbedSettings {
    /// A model's name on the Hugging Face hub, a folder, or `off`; with a URL, its name on that server
    #[arg(
        id = "embed_model",
        long = "embed-model",
        env = "RECAP_EMBED_MODEL",
        value_name = "MODEL",
        default_value = DEFAULT_EMBED_MODEL
    )]
    pub model: String,

    /// Base URL of an OpenAI-compatible embeddings server, ending in /v1 [default: embed in this process]
    #[arg(
        id = "embed_url",
        long = "embed-url",
        env = "RECAP_EMBED_URL",
        value_name = "URL",
        hide_env_values = true
    )]
    pub url: Option<reqwest::Url>,

    /// That server's API key
    #[arg(
        id = "embed_api_key",
        long = "embed-api-key",
        env = "RECAP_EMBED_API_KEY",
        value_name = "KEY",
        requires = "embed_url",
        hide_env_values = true
    )]
    pub api_key: Option<SecretString>,

    /// The hub that a model is downloaded from
    #[arg(
        long = "hub-url",
        env = "HF_ENDPOINT",
        value_name = "URL",
        default_value = "https://huggingface.co",
        hide_env_values = true
    )]
    pub hub: reqwest::Url,

    /// That hub's token, for a private model or a higher rate limit
    #[arg(long = "hub-token", env = "HF_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    pub hub_token: Option<SecretString>,
}

#[derive(Args, Clone, Debug)]
pub struct WatchSettings {
    /// Transcript folders to keep imported: repeat the flag, or separate them with commas
    #[arg(long = "watch", env = "RECAP_WATCH", value_name = "DIR", value_delimiter = ',',
          value_parser = PathBufValueParser::new().map(expand_home))]
    pub folders: Vec<PathBuf>,

    /// Time between two looks at them
    #[arg(long = "watch-interval", env = "RECAP_WATCH_INTERVAL", default_value = "30s", value_parser = duration)]
    pub interval: Duration,

    /// Tenant that owns their sessions
    #[arg(long, env = "RECAP_TENANT", default_value = "local")]
    pub tenant: TenantId,

    /// User who owns their sessions
    #[arg(long, env = "RECAP_USER", default_value = "local")]
    pub user: UserId,
}

#[derive(Args, Clone, Debug)]
#[command(group = ArgGroup::new("llm").args(["llm_model", "provider"]).multiple(true))]
pub struct LlmSettings {
    /// Model name; setting it makes `llm` the engine [default: haiku with claude-code]
    #[arg(
        id = "llm_model",
        long = "llm-model",
        env = "RECAP_LLM_MODEL",
        default_value_if("provider", CLAUDE_CODE, "haiku")
    )]
    pub model: Option<String>,

    /// `openai` covers any compatible server, and `claude-code` runs your own `claude`
    #[arg(long = "llm-provider", env = "RECAP_LLM_PROVIDER", default_value = "openai",
          requires_ifs([("openai", "llm_model"), ("anthropic", "llm_model")]))]
    pub provider: Provider,

    /// Base URL, ending in /v1 [default: the provider's own]
    #[arg(long = "llm-url", env = "RECAP_LLM_URL", requires = "llm", hide_env_values = true)]
    pub url: Option<reqwest::Url>,

    /// The provider's API key
    #[arg(long = "llm-api-key", env = "RECAP_LLM_API_KEY", requires = "llm", hide_env_values = true)]
    pub api_key: Option<SecretString>,

    /// The model's context window; longer input is summarized in parts
    #[arg(long = "llm-context-tokens", env = "RECAP_LLM_CONTEXT_TOKENS", default_value = "32000",
          requires = "llm", value_parser = value_parser!(u32).range(1000..))]
    pub context_tokens: u32,

    /// Time allowed for one attempt; 3m with claude-code
    #[arg(long = "llm-timeout", env = "RECAP_LLM_TIMEOUT", default_value = "60s", requires = "llm",
          default_value_if("provider", CLAUDE_CODE, "3m"),          value_parser = duration)]
    pub timeout: Duration,

    /// Model calls under way at once; 4 with claude-code
    #[arg(long = "llm-concurrency", env = "RECAP_LLM_CONCURRENCY", default_value = "64", requires = "llm",
          default_value_if("provider", CLAUDE_CODE, "4"),          value_parser = value_parser!(u32).range(1..=100_000))]
    pub concurrency: u32,

    /// Calls of one tenant that may wait for a free place; further ones get 503 [default: 16 × concurrency]
    #[arg(long = "llm-queue", env = "RECAP_LLM_QUEUE", requires = "llm")]
    pub queue: Option<u32>,

    /// Model calls a minute, per tenant [default: no limit]
    #[arg(long = "llm-calls-per-minute", env = "RECAP_LLM_CALLS_PER_MINUTE", requires = "llm")]
    pub calls_per_minute: Option<NonZeroU32>,

    /// Sampling temperature [default: none is sent]
    #[arg(long = "llm-temperature", env = "RECAP_LLM_TEMPERATURE", requires = "llm")]
    pub temperature: Option<f64>,

    /// Name of the output cap on an OpenAI-compatible server [default: max_completion_tokens for OpenAI itself]
    #[arg(long = "llm-cap-field", env = "RECAP_LLM_CAP_FIELD", requires = "llm")]
    pub cap_field: Option<CapField>,

    /// Input plus output tokens a tenant may spend in a UTC day [default: no limit; 500000 with claude-code]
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
    /// `None` for a program.
    pub fn protocol(self) -> Option<Protocol> {
        match self {
            Self::Openai => Some(Protocol::Openai),
            Self::Anthropic => Some(Protocol::Anthropic),
            Self::ClaudeCode => None,
        }
    }
}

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

/// `None` for `never`.
#[derive(Clone, Copy, Debug)]
pub struct QuietTime(pub Option<Duration>);

/// The quiet time of summaries that cost no tokens.
pub const SHORT_QUIET: Duration = Duration::from_secs(2);

const SQLITE_FILE: &str = "summarization.db";

impl StoreSettings {
    pub fn data_path(&self) -> anyhow::Result<PathBuf> {
        let platform = || Some(directories::ProjectDirs::from("", "", "recap")?.data_dir().to_owned());
        self.data_dir.clone().or_else(platform).context("this account has no home folder: set RECAP_DATA_DIR")
    }

    /// Creates it if need be, for this account alone.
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

    /// A digest of the database's place, without its password, to tell whether two processes use the same.
    pub fn database_digest(&self) -> anyhow::Result<String> {
        let file_name = |file: &Path| {
            let folder = std::path::absolute(file)?.parent().and_then(|folder| folder.canonicalize().ok());
            anyhow::Ok(
                folder.unwrap_or_default().join(file.file_name().unwrap_or_default()).display().to_string(),
            )
        };
        let place = match self.database_url.as_ref().map(ExposeSecret::expose_secret) {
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
        Ok(Digest::default().text(&place).hex())
    }

    /// For messages: a URL may hold a password.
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

    /// What gives the repository of a folder that a caller names. Callers on other machines have
    /// other folders, and must learn nothing of this one's.
    pub(crate) fn repository_locator(&self) -> fn(&str) -> Repository {
        if self.is_local() { Repository::find } else { Repository::guess }
    }

    /// For a command that does a service's work itself.
    pub fn from_variables_and(flags: &[&str]) -> Result<Self, clap::Error> {
        let command = Self::augment_args(clap::Command::new("recap").no_binary_name(true));
        Self::from_arg_matches(&command.try_get_matches_from(flags)?)
    }

    pub fn quiet_time(&self) -> QuietTime {
        let default = if self.llm.model.is_some() { Duration::from_secs(300) } else { SHORT_QUIET };
        self.summarize_after.unwrap_or(QuietTime(Some(default)))
    }
}

/// No shell has done it for a file of settings, or after `=` or a comma.
pub(crate) fn expand_home(path: PathBuf) -> PathBuf {
    let in_home = path.strip_prefix("~").ok().zip(std::env::home_dir());
    in_home.map(|(rest, home)| home.join(rest)).unwrap_or(path)
}

/// A relative path would name another folder for each hook.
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
