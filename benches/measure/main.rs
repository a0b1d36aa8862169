//! The benchmarks behind docs/benchmarks.md: `cargo bench --bench measure -- NAME`.
//!
//! Each has a file named like its subcommand, and the doc comment of its `Args` is its method.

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

use std::time::Duration;

use clap::{Parser, Subcommand};

/// recap's benchmarks. `NAME --help` gives the method of each. Linux only
///
/// Each starts the real binary on SQLite, calls it over HTTP on loopback, and prints its baseline from the
/// same run. Settings are the defaults unless its help says otherwise, and there is no LLM unless one is
/// named. Of your own RECAP_ variables, only RECAP_EMBED_MODEL gets through. A server may have 1,024 files
/// open.
///
/// Server and client share the machine. A busy host lowers the speed ratios: the baselines run on one thread,
/// while a request to recap passes between several.
///
/// The benchmarks without arguments make their own input. docs/benchmarks.md names the others' data.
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
    SearchLocomo(search_locomo::Args),
    SearchQmsum(search_qmsum::Args),
    SearchTypos(search_typos::Args),
    SearchCoding(search_coding::Args),
    SearchParaphrases(search_paraphrases::Args),
    SearchErrors(search_errors::Args),
    SearchSpeed(search_speed::Args),
    CliSpeed(cli_speed::Args),
    ArchiveScaling(archive_scaling::Args),
    Spend(spend::Args),
    HookCost(hook_cost::Args),
    Themes(themes::Args),
    DashboardSpeed(dashboard_speed::Args),
    Facts(facts::Args),
    Cards(cards::Args),
    CompactProbes(compact_probes::Args),
    CompactIdentifiers(compact_identifiers::Args),
    CompactActions(compact_actions::Args),
    CompactVsClaude(compact_vs_claude::Args),
    CompactSpeed(compact_speed::Args),
    CompactClear(compact_clear::Args),
    CompactPrepare(compact_prepare::Args),
    ProxyOverhead(proxy_overhead::Args),
    ProxyReplay(proxy_replay::Args),
    Topics(topics::Args),
    ImportSpeed(import_speed::Args),
    AppendCost(append_cost::Args),
    AppendRate(append_rate::Args),
    ManyOwners(many_owners::Args),
    DeleteCost(delete_cost::Args),
    NoisyNeighbours(noisy_neighbours::Args),
    HeavyInput(heavy_input::Args),
    LlmOverhead(llm_overhead::Args),
    #[command(hide = true)]
    MockProvider {
        millis: u64,
    },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    match Arguments::parse().benchmark {
        Benchmark::SearchLocomo(args) => search_locomo::run(args).await,
        Benchmark::SearchQmsum(args) => search_qmsum::run(args).await,
        Benchmark::SearchTypos(args) => search_typos::run(args).await,
        Benchmark::SearchCoding(args) => search_coding::run(args).await,
        Benchmark::SearchParaphrases(args) => search_paraphrases::run(args).await,
        Benchmark::SearchErrors(args) => search_errors::run(args).await,
        Benchmark::SearchSpeed(args) => search_speed::run(args).await,
        Benchmark::CliSpeed(args) => cli_speed::run(args).await,
        Benchmark::ArchiveScaling(args) => archive_scaling::run(args).await,
        Benchmark::Spend(args) => spend::run(args).await,
        Benchmark::HookCost(args) => hook_cost::run(args).await,
        Benchmark::Themes(args) => themes::run(args).await,
        Benchmark::DashboardSpeed(args) => dashboard_speed::run(args).await,
        Benchmark::Facts(args) => facts::run(args).await,
        Benchmark::Cards(args) => cards::run(args).await,
        Benchmark::CompactProbes(args) => compact_probes::run(args).await,
        Benchmark::CompactIdentifiers(args) => compact_identifiers::run(args).await,
        Benchmark::CompactActions(args) => compact_actions::run(args).await,
        Benchmark::CompactVsClaude(args) => compact_vs_claude::run(args).await,
        Benchmark::CompactSpeed(args) => compact_speed::run(args).await,
        Benchmark::CompactClear(args) => compact_clear::run(args).await,
        Benchmark::CompactPrepare(args) => compact_prepare::run(args).await,
        Benchmark::ProxyOverhead(args) => proxy_overhead::run(args).await,
        Benchmark::ProxyReplay(args) => proxy_replay::run(args).await,
        Benchmark::Topics(args) => topics::run(args).await,
        Benchmark::ImportSpeed(args) => import_speed::run(args).await,
        Benchmark::AppendCost(args) => append_cost::run(args).await,
        Benchmark::AppendRate(args) => append_rate::run(args).await,
        Benchmark::ManyOwners(args) => many_owners::run(args).await,
        Benchmark::DeleteCost(args) => delete_cost::run(args).await,
        Benchmark::NoisyNeighbours(args) => noisy_neighbours::run(args).await,
        Benchmark::HeavyInput(args) => heavy_input::run(args).await,
        Benchmark::LlmOverhead(args) => llm_overhead::run(args).await,
        Benchmark::MockProvider { millis } => {
            support::mock_provider::serve(Duration::from_millis(millis)).await
        }
    }
}
