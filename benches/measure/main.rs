//! The figures in docs/benchmarks.md. Each is measured through the HTTP API of the real binary,
//! beside its baseline from the same run: `cargo bench --bench measure -- NAME`.

mod append_cost;
mod append_rate;
mod archive_scaling;
mod cards;
mod cli_speed;
mod compact_actions;
mod compact_clear;
mod compact_identifiers;
mod compact_prepare;
mod compact_probes;
mod compact_speed;
mod compact_vs_claude;
mod dashboard_speed;
mod delete_cost;
mod facts;
mod heavy_input;
mod hook_cost;
mod import_speed;
mod llm_overhead;
mod many_owners;
mod noisy_neighbours;
mod proxy_overhead;
mod proxy_replay;
mod search_coding;
mod search_errors;
mod search_locomo;
mod search_paraphrases;
mod search_qmsum;
mod search_speed;
mod search_typos;
mod spend;
mod support;
mod themes;
mod topics;

use std::{path::PathBuf, time::Duration};

use clap::{Parser, Subcommand};

#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    benchmark: Benchmark,
    /// cargo passes this.
    #[arg(long, hide = true, global = true)]
    bench: bool,
}

#[derive(Subcommand)]
enum Benchmark {
    /// /summarize against a provider that takes 200 ms, beside calling that provider directly
    LlmOverhead {
        /// Further flags for the server
        #[arg(long, allow_hyphen_values = true)]
        flag: Vec<String>,
    },
    /// How many of the identifiers that an agent goes on to use a summary keeps
    CompactIdentifiers {
        /// A JSON list of tau-bench runs
        #[arg(long)]
        tau_bench: Option<PathBuf>,
        /// Claude Code or Codex logs
        #[arg(long, num_args = 1..)]
        logs: Vec<PathBuf>,
    },
    /// How many of the actions that /compact evicts its summary still names, and whether it keeps what the user answers
    CompactActions { tau_bench: PathBuf },
    /// Files, symbols and requests in a summary, beside Claude Code's own at its compactions
    CompactVsClaude {
        #[arg(required = true)]
        logs: Vec<PathBuf>,
    },
    /// How many long sessions clear_results alone halves, and whether each result is read back
    CompactClear {
        #[arg(required = true)]
        logs: Vec<PathBuf>,
    },
    /// With prepare and a model that takes 2 s: the call that crosses the budget, beside ordinary ones
    CompactPrepare { tau_bench: PathBuf },
    /// The proxy's time to first byte on a long history, and its rate with 256 streams, beside the provider's own
    ProxyOverhead { tau_bench: PathBuf },
    /// The input cost that the proxy saves on the ten longest Claude Code logs, beside their own compactions
    ProxyReplay {
        #[arg(required = true)]
        logs: Vec<PathBuf>,
        #[arg(long, default_value = "100000")]
        budget: usize,
    },
    /// /compact on 200,000 and 2,000,000 tokens, beside counting them
    CompactSpeed {
        /// A JSON list of tau-bench runs
        tau_bench: PathBuf,
    },
    /// Pk of the extractive engine's topics, on joined dialogues and on meetings
    Topics { tau_bench: PathBuf, tiage: PathBuf, locomo: PathBuf, qmsum: PathBuf },
    /// The facts of coding logs and of tau-bench's runs, beside what their calls and results say
    Facts {
        /// A folder with `logs/` and `labels.json`
        coding: PathBuf,
        /// The same, with each log's `agent`
        varied: PathBuf,
        tau_bench: PathBuf,
    },
    /// Titles, TL;DRs and cards of coding logs, beside the first request and the last answer
    Cards {
        /// JSON Lines: a `session_id`, with patterns for its `subject` and its `key` points
        references: PathBuf,
        /// Folders with `logs/`
        #[arg(required = true)]
        sets: Vec<PathBuf>,
    },
    /// What a summary answers at Claude Code's compactions, beside Claude Code's own
    CompactProbes {
        /// JSON Lines: a `session_id`, its `cut` and its `probes`
        references: PathBuf,
        /// Folders with `logs/`
        #[arg(required = true)]
        sets: Vec<PathBuf>,
    },
    /// Sessions' tokens beside a plain count in their logs; the length of a report
    Spend {
        /// Folders with `logs/`
        #[arg(required = true)]
        sets: Vec<PathBuf>,
    },
    /// A week's report and list, a search and the overview in a large archive, beside one of 1,000 sessions
    ArchiveScaling {
        #[arg(long, default_value = "100000")]
        sessions: usize,
        /// Keep the loaded data in this folder, and use it again if it is there
        #[arg(long)]
        keep: Option<PathBuf>,
    },
    /// Importing 300 MB of copies of some Claude Code or Codex logs, beside jq
    ImportSpeed {
        #[arg(required = true)]
        logs: Vec<PathBuf>,
    },
    /// The hook's CPU and memory for one more exchange in a long log and in a large archive, beside a short log alone
    HookCost {
        /// How many sessions the large archive has
        #[arg(long, default_value = "100000")]
        sessions: usize,
    },
    /// Ten more turns on a session of 10,000, beside one of 100
    AppendCost { locomo: PathBuf },
    /// Whether LoCoMo's questions lead to their sessions and turns, beside FTS5
    SearchLocomo { locomo: PathBuf },
    /// LoCoMo's questions with a typo, and asked of an owner who has no answer
    SearchTypos { locomo: PathBuf },
    /// Whether commit subjects, titles and digests lead to their coding sessions, beside FTS5
    SearchCoding {
        /// A folder with `logs/` and `labels.json`
        coding: PathBuf,
    },
    /// Whether questions in a person's own words lead to their coding sessions, and when a search says `weak`
    SearchParaphrases {
        /// JSON Lines: a `session_id` and its `question`
        references: PathBuf,
        /// Two folders with `logs/`, from different repositories
        coding: PathBuf,
        varied: PathBuf,
    },
    /// Whether a pasted error finds its runs, and whether words that are spelled right are left alone
    SearchErrors { tau_bench: PathBuf, qmsum: PathBuf },
    /// With no service: a second import beside the first, a search beside grep; and an MCP search's tokens
    CliSpeed {
        /// A folder with `logs/` and `labels.json`
        coding: PathBuf,
    },
    /// Whether QMSum's questions lead to their meetings and spans, beside FTS5
    SearchQmsum { qmsum: PathBuf },
    /// Searching a million turns, beside FTS5
    SearchSpeed {
        locomo: PathBuf,
        qmsum: PathBuf,
        /// Keep the loaded data in this folder, and use it again if it is there
        #[arg(long)]
        keep: Option<PathBuf>,
    },
    /// Whether tau-bench's runs of one task share a theme
    Themes { tau_bench: PathBuf },
    /// The overview and a search of 1,000 users, beside FTS5; a long session's page, beside a short one's
    DashboardSpeed { locomo: PathBuf, qmsum: PathBuf, tau_bench: PathBuf },
    /// 5,000 small owners under a limit of 1,024 open files
    ManyOwners,
    /// Single-turn appends from 64 clients, beside a plain loop of SQLite commits
    AppendRate,
    /// One owner's small /compact while others send heavy work, beside its time on an idle server
    NoisyNeighbours,
    /// Peak memory for a huge line in a file, and for a huge turn
    HeavyInput,
    /// Deleting a session among a million turns, beside among ten thousand
    DeleteCost,
    #[command(hide = true)]
    MockProvider { millis: u64 },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    match Arguments::parse().benchmark {
        Benchmark::LlmOverhead { flag } => llm_overhead::run(&flag).await,
        Benchmark::CompactIdentifiers { tau_bench, logs } => {
            compact_identifiers::run(tau_bench.as_deref(), &logs).await
        }
        Benchmark::CompactActions { tau_bench } => compact_actions::run(&tau_bench).await,
        Benchmark::CompactVsClaude { logs } => compact_vs_claude::run(&logs).await,
        Benchmark::CompactClear { logs } => compact_clear::run(&logs).await,
        Benchmark::CompactPrepare { tau_bench } => compact_prepare::run(&tau_bench).await,
        Benchmark::ProxyOverhead { tau_bench } => proxy_overhead::run(&tau_bench).await,
        Benchmark::ProxyReplay { logs, budget } => proxy_replay::run(&logs, budget).await,
        Benchmark::CompactSpeed { tau_bench } => compact_speed::run(&tau_bench).await,
        Benchmark::Topics { tau_bench, tiage, locomo, qmsum } => {
            topics::run(&tau_bench, &tiage, &locomo, &qmsum).await
        }
        Benchmark::Facts { coding, varied, tau_bench } => facts::run(&coding, &varied, &tau_bench).await,
        Benchmark::Cards { references, sets } => cards::run(&references, &sets).await,
        Benchmark::CompactProbes { references, sets } => compact_probes::run(&references, &sets).await,
        Benchmark::Spend { sets } => spend::run(&sets).await,
        Benchmark::ArchiveScaling { sessions, keep } => archive_scaling::run(sessions, keep.as_deref()).await,
        Benchmark::ImportSpeed { logs } => import_speed::run(&logs).await,
        Benchmark::HookCost { sessions } => hook_cost::run(sessions).await,
        Benchmark::AppendCost { locomo } => append_cost::run(&locomo).await,
        Benchmark::SearchLocomo { locomo } => search_locomo::run(&locomo).await,
        Benchmark::SearchTypos { locomo } => search_typos::run(&locomo).await,
        Benchmark::SearchParaphrases { references, coding, varied } => {
            search_paraphrases::run(&references, &[coding, varied]).await
        }
        Benchmark::SearchErrors { tau_bench, qmsum } => search_errors::run(&tau_bench, &qmsum).await,
        Benchmark::SearchCoding { coding } => search_coding::run(&coding).await,
        Benchmark::CliSpeed { coding } => cli_speed::run(&coding).await,
        Benchmark::SearchQmsum { qmsum } => search_qmsum::run(&qmsum).await,
        Benchmark::SearchSpeed { locomo, qmsum, keep } => {
            search_speed::run(&locomo, &qmsum, keep.as_deref()).await
        }
        Benchmark::Themes { tau_bench } => themes::run(&tau_bench).await,
        Benchmark::DashboardSpeed { locomo, qmsum, tau_bench } => {
            dashboard_speed::run(&locomo, &qmsum, &tau_bench).await
        }
        Benchmark::ManyOwners => many_owners::run().await,
        Benchmark::AppendRate => append_rate::run().await,
        Benchmark::NoisyNeighbours => noisy_neighbours::run().await,
        Benchmark::HeavyInput => heavy_input::run().await,
        Benchmark::DeleteCost => delete_cost::run().await,
        Benchmark::MockProvider { millis } => {
            support::mock_provider::serve(Duration::from_millis(millis)).await
        }
    }
}
