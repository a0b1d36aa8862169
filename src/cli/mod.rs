//! The `recap` command.

mod client;
mod export;
mod facts;
mod import;
mod key;
mod search;
mod serve;
mod show;
mod terminal;

use std::{io, process::ExitCode, time::Duration};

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
    /// Find sessions and the turns in them
    Search(Box<search::Search>),
    /// Print a session's topics, a topic's turns, or the turns around one turn
    Show(Box<show::Show>),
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
                Command::Search(search) => search::run(*search).await,
                Command::Show(show) => show::run(*show).await,
                Command::Export(export) => export::run(*export).await,
                Command::Key(key) => key::run(*key).await,
            }
        });
        // The grace period is over: a long computation must not keep the process alive.
        runtime.shutdown_timeout(Duration::from_millis(200));
        outcome
    });
    // As when `head` has read enough.
    let reader_left = |error: &anyhow::Error| {
        error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    };
    match outcome {
        Err(error) if !reader_left(&error) => {
            eprintln!("recap: {}", terminal::printable(&format!("{error:#}")));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
