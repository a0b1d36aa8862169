//! The figures in docs/benchmarks.md. Each is measured through the HTTP API of the real binary,
//! beside its baseline from the same run: `cargo bench --bench measure -- NAME`.

mod against_claude;
mod append_cost;
mod append_rate;
mod archive_size;
mod cards;
mod clearing;
mod compaction_speed;
mod daily_use;
mod dashboard;
mod data;
mod delete_cost;
mod done_stays_done;
mod facts;
mod finding_work;
mod fts5;
mod heavy_input;
mod hook_cost;
mod import_speed;
mod llm_edge;
mod many_owners;
mod needed_later;
mod neighbours;
mod paraphrases;
mod preparing;
mod probes;
mod prose;
mod proxy;
mod references;
mod replay;
mod search_quality;
mod search_speed;
mod server;
mod spend;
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
    LlmEdge {
        /// Further flags for the server
        #[arg(long, allow_hyphen_values = true)]
        flag: Vec<String>,
    },
    /// How many of the identifiers that an agent goes on to use a summary keeps
    NeededLater {
        /// A JSON list of tau-bench runs
        #[arg(long)]
        tau_bench: Option<PathBuf>,
        /// Claude Code or Codex logs
        #[arg(long, num_args = 1..)]
        logs: Vec<PathBuf>,
    },
    /// How many of the actions that /compact evicts its summary still names, and whether it keeps what the user answers
    DoneStaysDone { tau_bench: PathBuf },
    /// Files, symbols and requests in a summary, beside Claude Code's own at its compactions
    AgainstClaude {
        #[arg(required = true)]
        logs: Vec<PathBuf>,
    },
    /// How many long sessions clear_results alone halves, and whether each result is read back
    Clearing {
        #[arg(required = true)]
        logs: Vec<PathBuf>,
    },
    /// With prepare and a model that takes 2 s: the call that crosses the budget, beside ordinary ones
    Preparing { tau_bench: PathBuf },
    /// The proxy's time to first byte on a long history, and its rate with 256 streams, beside the provider's own
    Proxy { tau_bench: PathBuf },
    /// The input cost that the proxy saves on the ten longest Claude Code logs, beside their own compactions
    Replay {
        #[arg(required = true)]
        logs: Vec<PathBuf>,
        #[arg(long, default_value = "100000")]
        budget: usize,
    },
    /// /compact on 200,000 and 2,000,000 tokens, beside counting them
    CompactionSpeed {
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
    Probes {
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
    ArchiveSize {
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
    Finding { locomo: PathBuf },
    /// LoCoMo's questions with a typo, and asked of an owner who has no answer
    Forgiving { locomo: PathBuf },
    /// Whether commit subjects, titles and digests lead to their coding sessions, beside FTS5
    FindingWork {
        /// A folder with `logs/` and `labels.json`
        coding: PathBuf,
    },
    /// Whether questions in a person's own words lead to their coding sessions, and when a search says `weak`
    Paraphrases {
        /// JSON Lines: a `session_id` and its `question`
        references: PathBuf,
        /// Two folders with `logs/`, from different repositories
        coding: PathBuf,
        varied: PathBuf,
    },
    /// Whether a pasted error finds its runs, and whether words that are spelled right are left alone
    Pasted { tau_bench: PathBuf, qmsum: PathBuf },
    /// With no service: a second import beside the first, a search beside grep; and an MCP search's tokens
    DailyUse {
        /// A folder with `logs/` and `labels.json`
        coding: PathBuf,
    },
    /// Whether QMSum's questions lead to their meetings and spans, beside FTS5
    Locating { qmsum: PathBuf },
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
    Dashboard { locomo: PathBuf, qmsum: PathBuf, tau_bench: PathBuf },
    /// 5,000 small owners under a limit of 1,024 open files
    ManyOwners,
    /// Single-turn appends from 64 clients, beside a plain loop of SQLite commits
    AppendRate,
    /// One owner's small /compact while others send heavy work, beside its time on an idle server
    Neighbours,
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
        Benchmark::LlmEdge { flag } => llm_edge::run(&flag).await,
        Benchmark::NeededLater { tau_bench, logs } => needed_later::run(tau_bench.as_deref(), &logs).await,
        Benchmark::DoneStaysDone { tau_bench } => done_stays_done::run(&tau_bench).await,
        Benchmark::AgainstClaude { logs } => against_claude::run(&logs).await,
        Benchmark::Clearing { logs } => clearing::run(&logs).await,
        Benchmark::Preparing { tau_bench } => preparing::run(&tau_bench).await,
        Benchmark::Proxy { tau_bench } => proxy::run(&tau_bench).await,
        Benchmark::Replay { logs, budget } => replay::run(&logs, budget).await,
        Benchmark::CompactionSpeed { tau_bench } => compaction_speed::run(&tau_bench).await,
        Benchmark::Topics { tau_bench, tiage, locomo, qmsum } => {
            topics::run(&tau_bench, &tiage, &locomo, &qmsum).await
        }
        Benchmark::Facts { coding, varied, tau_bench } => facts::run(&coding, &varied, &tau_bench).await,
        Benchmark::Cards { references, sets } => cards::run(&references, &sets).await,
        Benchmark::Probes { references, sets } => probes::run(&references, &sets).await,
        Benchmark::Spend { sets } => spend::run(&sets).await,
        Benchmark::ArchiveSize { sessions, keep } => archive_size::run(sessions, keep.as_deref()).await,
        Benchmark::ImportSpeed { logs } => import_speed::run(&logs).await,
        Benchmark::HookCost { sessions } => hook_cost::run(sessions).await,
        Benchmark::AppendCost { locomo } => append_cost::run(&locomo).await,
        Benchmark::Finding { locomo } => search_quality::finding(&locomo).await,
        Benchmark::Forgiving { locomo } => search_quality::forgiving(&locomo).await,
        Benchmark::Paraphrases { references, coding, varied } => {
            paraphrases::run(&references, &[coding, varied]).await
        }
        Benchmark::Pasted { tau_bench, qmsum } => paraphrases::pasted(&tau_bench, &qmsum).await,
        Benchmark::FindingWork { coding } => finding_work::run(&coding).await,
        Benchmark::DailyUse { coding } => daily_use::run(&coding).await,
        Benchmark::Locating { qmsum } => search_quality::locating(&qmsum).await,
        Benchmark::SearchSpeed { locomo, qmsum, keep } => {
            search_speed::run(&locomo, &qmsum, keep.as_deref()).await
        }
        Benchmark::Themes { tau_bench } => dashboard::themes(&tau_bench).await,
        Benchmark::Dashboard { locomo, qmsum, tau_bench } => {
            dashboard::speed(&locomo, &qmsum, &tau_bench).await
        }
        Benchmark::ManyOwners => many_owners::run().await,
        Benchmark::AppendRate => append_rate::run().await,
        Benchmark::Neighbours => neighbours::run().await,
        Benchmark::HeavyInput => heavy_input::run().await,
        Benchmark::DeleteCost => delete_cost::run().await,
        Benchmark::MockProvider { millis } => llm_edge::mock_provider(Duration::from_millis(millis)).await,
    }
}
