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
///
/// Start with `recap setup` to record your coding agents' sessions, or with `recap serve` to run the HTTP
/// service. `recap COMMAND --help` describes a command in full, and `-h` gives the short form.
///
/// The commands need no running service. Each uses the first of these that applies:
///
/// 1. The service at RECAP_URL.
///
/// 2. The service that has the data folder open, unless the command names another database. While that
///    service is stopping, commands that do not search use the folder directly.
///
/// 3. A recap service at RECAP_LISTEN (127.0.0.1:8080 by default), if no data folder and no database is
///    named. Whatever listens there is sent no key and no identity until it has answered as recap does.
///
/// 4. The data folder itself. The command then uses the same routes, keys and RECAP_ variables as a service.
///    It first applies RECAP_RETENTION, and removes deleted text from the disk.
///
/// Several commands can work on the data folder at once, and `recap serve` can start meanwhile. Only one
/// command has the search index open at a time, so a search waits while an import is indexing.
///
/// Every command and hook reads variables from settings.env in the platform's config folder, such as
/// ~/.config/recap, or from the file that RECAP_SETTINGS_FILE names. Flags and environment variables override
/// that file.
#[derive(Parser)]
#[command(name = "recap", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Add hooks and MCP to your coding agents, and import their logs
    ///
    /// Finds Claude Code and Codex, shows what it will change, and asks first. It adds `recap hook` to
    /// ~/.claude/settings.json and ~/.codex/hooks.json, and registers `recap mcp` as an MCP server. It then
    /// imports your existing logs, and offers to have your own `claude` write the summaries.
    ///
    /// The rest of each settings file is kept, with its comments and order. A file that cannot be parsed is
    /// reported and left unchanged. Hooks that you added yourself are not added twice.
    ///
    /// Codex runs the hooks only after you have trusted them in its /hooks screen. Cursor runs Claude Code's
    /// hooks.
    ///
    /// If a flag or a variable sets where your data is, the excluded folders, the redaction patterns or the
    /// embedding model, setup copies it to settings.env, so that the hooks use the same settings. The hooks
    /// hold the full path of this program, so run setup again after you move it.
    Setup(Box<setup::Setup>),
    /// Print what is set up, what is stored, and what is broken
    ///
    /// If something is broken, a `Problem` line says what to do, and the exit status is 1.
    Status(Box<status::Status>),
    /// Run the HTTP service
    ///
    /// The API is described at /docs, and the dashboard is at /ui. Each flag is also an environment variable.
    /// Write durations like 500ms, 30m or 2h.
    ///
    /// Logs go to standard error and contain no conversation text. RUST_LOG sets the log level (default:
    /// warn,recap=info).
    ///
    /// Before it serves, a new release migrates the database, which may read every turn once. If the process
    /// is killed, the next start continues the migration. Older sessions get their facts in the background,
    /// with no model call. A search index in an older format is rebuilt at its owner's next search. A SQLite
    /// file in format 1 is rewritten, which needs free disk space of twice its size. A database from a newer
    /// release is refused.
    ///
    /// The indexes, node summaries and vectors of the 128 most recent owners stay in memory. Another owner's
    /// are loaded again by that owner's next search. The dashboard and the filters by facts also keep session
    /// entries in memory, until ten minutes after their last use. Each connection takes one file descriptor.
    Serve(Box<Settings>),
    /// Import sessions from log files or folders; by default, from those of your coding agents
    ///
    /// An import is safe to repeat or interrupt. A file whose size and modification time have not changed
    /// since its last import is skipped, until you delete a session or upgrade recap. An unfinished last line
    /// is left for the next import.
    ///
    /// Without a running service, the command also summarizes, indexes and embeds the sessions, and downloads
    /// the embedding model the first time. Only `recap import` and `recap hook` download it. The turns are
    /// stored and searchable once the command has printed "Imported", and the next import finishes the work
    /// of an interrupted one.
    ///
    /// When a log has changed, an import only adds turns. Turns that the log has lost are kept, and so are
    /// turns that were appended through the API. New and edited turns go to the end of the session. These
    /// rules decide what is new:
    ///
    /// - A turn with a timestamp is not new if the session has it anywhere.
    ///
    /// - A turn without a timestamp is not new if the session has it and all the turns before it, in the same
    ///   order. After the first new turn, all later ones are new.
    ///
    /// - A reply that was half written, or a turn of which this release reads more, is completed in place,
    ///   and the session's facts are updated.
    ///
    /// - A notice of an interruption or an API error is not added if it comes before a stored turn, because
    ///   it would mislead at the end of the session.
    ///
    /// - A turn that the proxy or the `record` option of /compact has stored is not new if the session has
    ///   its words, calls and results, however they are wrapped or grouped.
    ///
    /// - A conversation without an id continues its session if it opens with a stored turn. Otherwise it
    ///   becomes a new session. It also becomes a new session if its file is renamed, even if you deleted the
    ///   old session.
    ///
    /// A bad line or file is reported with its location, the import continues, and the exit status is 1. A
    /// file that may be a log, but has an unknown format or compression, is listed with the reason; that is
    /// an error only if you named the file. JSON files that are clearly not conversations, and logs without
    /// messages, are counted. If you gave a path and there are at most ten, they are also named. Records and
    /// parts of an unknown kind are counted by format and kind, and an unknown block in a message's `content`
    /// is kept as JSON text. A message with empty content is left out and reported. Files with other
    /// extensions are ignored.
    ///
    /// Up to four files are sent at once, unless they may share a session. Memory use depends on the largest
    /// record, which is a line, or one entry or document of a JSON file. A record of more than 100 MiB or 5
    /// million JSON values is reported and left out. A turn over 60 MB is reported and cut to 8 million
    /// characters, two thirds of them from its start.
    Import(Box<import::Import>),
    /// Find sessions and the turns in them
    ///
    /// Prints the sessions that match best, each with its best turns. Matches are coloured on a terminal,
    /// unless NO_COLOR is set. The description of /summary_search in the API reference has the rules for
    /// queries and ranking.
    Search(Box<search::Search>),
    /// List the newest sessions
    ///
    /// Each line has a session's short id, its local date, its project, its title and how it ended. Subagents
    /// are counted on their parent's line.
    List(Box<list::List>),
    /// Report a period's work and its cost as Markdown; by default, the last seven days
    ///
    /// Subagents count as part of their parent session. If a session began before the period or ended after
    /// it, only the work inside the period is reported.
    ///
    /// The cost is that of the tokens in the agents' logs at standard list prices, so it is not what a
    /// subscription plan bills. Models without a known price are left out.
    Report(Box<report::Report>),
    /// Print a session's summary, a topic's turns, or the turns around one turn
    ///
    /// For a session, it prints the card (what was asked, the outcome and what is open), the facts and the
    /// topics.
    Show(Box<show::Show>),
    /// Print what recent sessions did and left open, as opening context for an agent
    Brief(Box<brief::Brief>),
    /// Print the command that reopens a session in its own agent, or continues it in another
    ///
    /// It can reopen sessions of Claude Code, Codex, Copilot CLI, Cursor, Gemini CLI, opencode, pi and Qwen
    /// Code. For a subagent, it prints the command for the parent session.
    Resume(Box<resume::Resume>),
    /// Serve the recall tools to an agent by MCP, over standard input and output
    ///
    /// `recap setup` registers this command with Claude Code and Codex. For Cursor, put {"mcpServers":
    /// {"recap": {"command": "recap", "args": ["mcp"]}}} in ~/.cursor/mcp.json.
    ///
    /// The command keeps no database or index open between calls. A tool's `project` argument may also be `.`
    /// here.
    Mcp(Box<mcp::Mcp>),
    /// Run as an agent's hook: import its log, and give it context when a session starts
    ///
    /// `recap setup` adds this command to the SessionStart, Stop and SessionEnd hooks of Claude Code and
    /// Codex. An entry looks like this: {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "recap
    /// hook"}]}]}}
    ///
    /// Every hook imports what is new in the logs of the session and its subagents, unless you have deleted
    /// the session. An import that takes over 2 s (0.7 s at SessionEnd) continues in the background. Without
    /// a running service, a hook summarizes and embeds only its own sessions, and the next search indexes
    /// them.
    ///
    /// When a session starts, the hook gives the agent up to 500 tokens about the other recent sessions in
    /// the same repository, and what they left open. A resumed session does not get this twice. After a
    /// compaction, the hook gives the agent a summary of the current session in up to 1,500 tokens. No model
    /// is called for either.
    ///
    /// The hook keeps a bookmark in each Claude Code or Codex log, and reads only what follows it. It reads
    /// the whole log once after the log was rewritten or rewound, after another writer changed the session,
    /// after any delete, and after an upgrade.
    ///
    /// If the hook cannot store a log, it prints a `systemMessage`, which the agent shows you. If the failure
    /// comes after the hook has returned, or the agent may discard the hook's output, the message is saved to
    /// hook-failure.txt in the data folder, and the next hook reports it. The turns are still in the log, so
    /// the session's next hook or `recap import` can store them.
    ///
    /// The hook always exits with status 0, and gives up after 4 s. After a compaction it waits up to 20 s,
    /// as long as the service or database answers.
    Hook(Box<hook::Hook>),
    /// Print all your data as JSON Lines, which `recap import` reads back
    ///
    /// An export has one owner's sessions, summaries, memories, runs and audit rows. Its last line is {"end":
    /// …}; an export without that line was cut short.
    ///
    /// You can import it into any recap, on SQLite or PostgreSQL. That calls no LLM and overwrites nothing.
    /// An item that is already stored with different turns is reported and left unchanged. An item that is
    /// stored with the same turns keeps its summary, title and metadata. Audit rows are not imported, and
    /// embeddings are computed again.
    Export(Box<export::Export>),
    /// Delete sessions permanently
    ///
    /// Prints how many sessions would be deleted, with their subagents, and asks first. Hooks and --watch do
    /// not bring a deleted session back, but `recap import PATH` does. The description of DELETE
    /// /sessions/{id} in the API reference says when the text leaves the disk, and what remains.
    Delete(Box<delete::Delete>),
    /// Mask secrets in data that is already stored
    ///
    /// New redaction rules and patterns apply only to new writes. This command applies them to stored data
    /// too, and cannot be undone.
    ///
    /// It covers every owner in the database, whether or not a service is running, so give it the same
    /// RECAP_REDACT_PATTERNS as the service. With RECAP_URL, it asks that service to mask only your own data.
    ///
    /// A secret that is found in a turn is also masked wherever that item's summaries repeat it. The old text
    /// leaves the disk as it does after a delete. A client that sends its history again still matches the
    /// stored turns.
    Redact(Box<redact::Redact>),
    /// Create, list and revoke API keys
    ///
    /// These commands work directly on the database, whether or not a service is running. Give them the
    /// service's --data-dir or --database-url. Only `recap key create` creates a database that does not
    /// exist.
    ///
    /// Once any key has been created, the service requires keys, even if all are revoked later. A change
    /// reaches every replica within a second. Only a hash of each key is stored.
    Key(Box<key::Key>),
    /// Print a completion script for a shell
    ///
    /// For example, in bash: source <(recap completions bash)
    Completions {
        /// The shell to print it for
        shell: clap_complete::Shell,
    },
}

pub fn main() -> ExitCode {
    crate::runtime::private::restrict_new_files();
    // A hook always exits with 0. Another status would show the agent an error, and clap's 2 would keep it
    // from stopping.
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
    // A closed pipe is no error: `head` may have read enough.
    let is_broken_pipe = |error: &anyhow::Error| {
        error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    };
    match outcome {
        Err(error) if !is_broken_pipe(&error) => {
            terminal::report_problem("recap", format_args!("{error:#}"));
            if is_hook { ExitCode::SUCCESS } else { ExitCode::FAILURE }
        }
        _ => ExitCode::SUCCESS,
    }
}
