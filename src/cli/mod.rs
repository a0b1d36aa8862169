//! The `recap` command.

mod client;
mod export;
mod import;
mod key;
mod serve;

use std::{process::ExitCode, time::Duration};

use clap::{Parser, Subcommand};

use crate::config::Settings;

/// Summarizes AI agents' conversations and runs, and finds things in them again
#[derive(Parser)]
#[command(name = "recap", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the service
    Serve(Box<Settings>),
    /// Send transcript files or folders to a running service
    Import(Box<import::Import>),
    /// Print all of an owner's data as JSON Lines, which `recap import` reads back
    Export(Box<export::Export>),
    /// Make, list and revoke API keys
    Key(Box<key::Key>),
}

pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    let outcome = tokio::runtime::Runtime::new().map_err(anyhow::Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(async {
            match command {
                Command::Serve(settings) => serve::run(*settings).await,
                Command::Import(import) => import::run(*import).await,
                Command::Export(export) => export::run(*export).await,
                Command::Key(key) => key::run(*key).await,
            }
        });
        // The grace period is over: a long computation must not keep the process alive.
        runtime.shutdown_timeout(Duration::from_millis(200));
        outcome
    });
    outcome.map_or_else(
        |error| {
            eprintln!("recap: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
