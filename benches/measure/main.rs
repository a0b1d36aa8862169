//! The figures in docs/benchmarks.md. Each is measured through the HTTP API of the real binary,
//! beside its baseline from the same run: `cargo bench --bench measure -- NAME`.

mod llm_edge;
mod server;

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
    #[command(hide = true)]
    MockProvider,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    match Arguments::parse().benchmark {
        Benchmark::LlmEdge { flag } => llm_edge::run(&flag).await,
        Benchmark::MockProvider => llm_edge::mock_provider().await,
    }
}
