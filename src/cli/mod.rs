//! The `recap` command.

mod agents;
mod brief;
mod client;
mod config_file;
mod delete;
mod export;
mod facts;
mod filter;
mod hook;
mod import;
mod key;
mod list;
mod local;
mod mcp;
mod project;
mod redact;
mod report;
mod resume;
mod search;
mod serve;
mod settings_file;
mod setup;
mod show;
mod status;
mod summarizer;
mod terminal;

use std::{
    io::{self, Write},
    process::ExitCode,
    time::Duration,
};

use clap::{CommandFactory, Parser, Subcommand};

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
    /// Add hooks and MCP to your coding agents, and import their logs
    Setup(Box<setup::Setup>),
    /// Print what is set up, what is stored, and what is broken
    Status(Box<status::Status>),
    /// Run the service
    Serve(Box<Settings>),
    /// Store the sessions in transcript files or folders; by default, those of your coding agents
    Import(Box<import::Import>),
    /// Find sessions and the turns in them
    Search(Box<search::Search>),
    /// Print the newest sessions, a line each
    List(Box<list::List>),
    /// Print a period's work and its cost as Markdown; by default, the last seven days'
    Report(Box<report::Report>),
    /// Print a session's topics, a topic's turns, or the turns around one turn
    Show(Box<show::Show>),
    /// Print what was done lately and what was left open, for an agent's opening context
    Brief(Box<brief::Brief>),
    /// Print the command that reopens a session in its own agent, or carries it on in another
    Resume(Box<resume::Resume>),
    /// Offer the recall tools to an agent, by MCP over standard input and output
    Mcp(Box<mcp::Mcp>),
    /// For an agent's hooks: import its log, and give it context when a session starts
    Hook(Box<hook::Hook>),
    /// Print all of an owner's data as JSON Lines, which `recap import` reads back
    Export(Box<export::Export>),
    /// Delete sessions for good
    Delete(Box<delete::Delete>),
    /// Mask the secrets that today's rules find in what is already stored
    Redact(Box<redact::Redact>),
    /// Make, list and revoke API keys
    Key(Box<key::Key>),
    /// Print a shell's completions
    Completions {
        /// The shell that is to read them
        shell: clap_complete::Shell,
    },
}

pub fn main() -> ExitCode {
    crate::runtime::private::restrict_new_files();
    // Another status would show the agent an error, and clap's 2 would keep it from stopping.
    let is_hook = std::env::args_os().nth(1).is_some_and(|command| command == "hook");
    let settings = settings_file::load(Cli::command);
    let command = match Cli::try_parse() {
        Ok(cli) => cli.command,
        Err(error) if is_hook => {
            let _ = error.print();
            if error.use_stderr() {
                hook::report_usage(&error.to_string());
            }
            return ExitCode::SUCCESS;
        }
        Err(error) => error.exit(),
    };
    let outcome = tokio::runtime::Runtime::new().map_err(anyhow::Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(async {
            match command {
                Command::Status(status) => status::run(*status, settings).await,
                Command::Hook(_) if settings.is_err() => {
                    settings.inspect_err(|error| hook::report_usage(&format!("{error:#}")))
                }
                _ if settings.is_err() => settings,
                Command::Setup(setup) => setup::run(*setup).await,
                Command::Serve(settings) => serve::run(*settings).await,
                Command::Import(import) => import::run(*import).await,
                Command::Search(search) => search::run(*search).await,
                Command::Show(show) => show::run(*show).await,
                Command::List(list) => list::run(*list).await,
                Command::Report(report) => report::run(*report).await,
                Command::Delete(delete) => delete::run(*delete).await,
                Command::Brief(brief) => brief::run(*brief).await,
                Command::Resume(resume) => resume::run(*resume).await,
                Command::Mcp(mcp) => mcp::run(*mcp).await,
                Command::Hook(hook) => hook::run(*hook).await,
                Command::Completions { shell } => {
                    let mut script = Vec::new();
                    clap_complete::generate(shell, &mut Cli::command(), "recap", &mut script);
                    Ok(io::stdout().write_all(&script)?)
                }
                Command::Export(export) => export::run(*export).await,
                Command::Redact(redact) => redact::run(*redact).await,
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
            terminal::report_problem("recap", format_args!("{error:#}"));
            if is_hook { ExitCode::SUCCESS } else { ExitCode::FAILURE }
        }
        _ => ExitCode::SUCCESS,
    }
}
